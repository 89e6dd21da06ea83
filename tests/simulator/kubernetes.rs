//! Models of the garbage collector, the Job controller, the scheduler and the kubelet.
//!
//! A command's `args` script its container: how many attempts fail, and how many seconds each takes.

use std::collections::BTreeMap;

use baton_operator::{
    agent::envelope::{self, Found, Report},
    render::agent::KEY_ENTRY,
};
use data_encoding::BASE64;
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    ledger::{Ledger, SECRET},
    server::{Key, Server, key_of, list, merge, remove_finalizer, text},
};

const TRACKING: &str = "batch.kubernetes.io/job-tracking";

#[derive(Default)]
pub struct Kubernetes {
    pub ledger: Ledger,
    /// When each running container will end, by pod, and whether that is on TERM.
    pub ends: BTreeMap<Key, (Timestamp, bool)>,
    /// The output of every attempt, in place of a random one.
    pub fixed_output: Option<String>,
    pub unreported: BTreeMap<Key, Vec<Value>>,
    /// Whatever the script says.
    pub even_items_succeed: bool,
    /// No termination message is cut short, so small outputs need no log.
    pub whole_messages: bool,
    /// Pods stay unscheduled.
    pub no_nodes: bool,
    /// Nothing at all happens.
    pub stopped: bool,
}

impl Kubernetes {
    /// Takes one object one step on.
    pub fn look_at(&mut self, server: &mut Server, key: &Key, rng: &mut Rng) {
        let Some(object) = server.objects.get(key).filter(|_| !self.stopped).cloned() else { return };
        let meta = &object["metadata"];
        let orphaned = list(&meta["ownerReferences"]).iter().any(|owner| {
            let found = server.objects.get(&(text(&owner["kind"]), key.1.clone(), text(&owner["name"])));
            found.is_none_or(|found| found["metadata"]["uid"] != owner["uid"])
        });
        if orphaned && meta["deletionTimestamp"].is_null() {
            server.delete(key);
        } else if list(&meta["finalizers"]).contains(&"foregroundDeletion".into()) {
            server.owned_by(&meta["uid"]).iter().for_each(|owned| server.delete(owned));
            server.update(key, |object| remove_finalizer(object, "foregroundDeletion")).unwrap();
        } else if orphaned && list(&meta["finalizers"]).contains(&TRACKING.into()) {
            server.update(key, |object| remove_finalizer(object, TRACKING)).unwrap();
        } else if key.0 == "Job" {
            job(server, &object, rng.u8(..10) == 0);
        } else if key.0 == "Pod" {
            self.pod(server, &object, rng);
        }
    }

    fn pod(&mut self, server: &mut Server, pod: &Value, rng: &mut Rng) {
        let (key, meta, status, time) = (key_of(pod), &pod["metadata"], &pod["status"], server.time());
        let deleting = meta["deletionTimestamp"].is_string();
        let killed = deleting || pod["spec"]["activeDeadlineSeconds"] == 1;
        let each = |state: &dyn Fn(&Value) -> Value| -> Vec<Value> {
            list(&pod["spec"]["containers"])
                .iter()
                .map(|it| json!({"name": it["name"], "state": state(&it["name"])}))
                .collect()
        };
        let state = &list(&status["containerStatuses"]).last().unwrap_or(&Value::Null)["state"];
        let patch = if self.unreported.contains_key(&key) {
            if self.ends[&key].0 > server.now {
                return;
            }
            self.ends.remove(&key);
            json!({"status": {"containerStatuses": self.unreported.remove(&key)}})
        } else if is_terminal(pod) {
            let stopped = json!({"metadata": {"deletionTimestamp": time, "deletionGracePeriodSeconds": 0}});
            if meta["deletionGracePeriodSeconds"] == 30 { stopped } else { return }
        } else if pod["spec"]["nodeName"].is_null() {
            match (deleting, self.no_nodes || !list(&pod["spec"]["schedulingGates"]).is_empty()) {
                (true, _) => json!({"status": {"phase": "Failed"}}),
                (_, true) => return,
                _ => json!({"spec": {"nodeName": "node"}}),
            }
        } else if state["terminated"].is_object() {
            let succeeded = state["terminated"]["exitCode"] == 0;
            json!({"status": {"phase": if succeeded { "Succeeded" } else { "Failed" }, "observedGeneration": meta["generation"]}})
        } else if state["running"].is_object() {
            let (end, on_term) = self.ends.get_mut(&key).unwrap();
            if killed && !*on_term {
                (*end, *on_term) = ((*end).min(server.now + SignedDuration::from_millis(rng.i64(0..2000))), true);
            }
            if *end > server.now {
                return;
            }
            let (_, on_term) = self.ends.remove(&key).unwrap();
            let (code, message) = self.end(server, pod, on_term, rng);
            let ended = |name: &Value| match name.as_str() {
                Some("main") => json!({"terminated": {"exitCode": code, "finishedAt": time}}),
                _ => json!({"terminated": {"exitCode": 0, "finishedAt": time, "message": message}}),
            };
            if on_term && rng.bool() {
                // A busy kubelet can report the pod's phase one write before its containers' states.
                self.unreported.insert(key.clone(), each(&ended));
                self.ends.insert(key.clone(), (server.now + SignedDuration::from_secs(1), true));
                json!({"status": {"phase": "Failed", "observedGeneration": meta["generation"]}})
            } else {
                json!({"status": {"containerStatuses": each(&ended), "observedGeneration": meta["generation"]}})
            }
        } else if killed {
            let unknown = |_: &Value| json!({"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}});
            json!({"status": {"phase": "Failed", "containerStatuses": each(&unknown), "observedGeneration": meta["generation"]}})
        } else {
            let claims =
                list(&pod["spec"]["volumes"]).iter().filter_map(|it| it["persistentVolumeClaim"]["claimName"].as_str());
            if claims
                .into_iter()
                .any(|claim| !server.objects.contains_key(&crate::sim::key("PersistentVolumeClaim", claim)))
            {
                return;
            }
            let Some(env) = environment(server, pod) else { return };
            let takes = SignedDuration::from_secs(script(pod).1) + SignedDuration::from_millis(rng.i64(0..500));
            self.ends.insert(key.clone(), (server.now + takes, false));
            self.ledger.start(server, pod, env);
            json!({"status": {"phase": "Running", "startTime": time, "containerStatuses": each(&|_| json!({"running": {"startedAt": time}}))}})
        };
        server.update(&key, |pod| merge(pod, &patch)).unwrap();
    }

    /// The exit code, and the agent's termination message.
    fn end(&mut self, server: &mut Server, pod: &Value, on_term: bool, rng: &mut Rng) -> (i32, String) {
        let name = text(&pod["metadata"]["name"]);
        let start = self.ledger.starts.iter_mut().rfind(|start| start.pod == name).unwrap();
        let spared = self.even_items_succeed && start.index.is_some_and(|index| index % 2 == 0);
        // A program that shuts down cleanly exits 0 on TERM.
        let code =
            if on_term { [0, 143][rng.usize(..2)] } else { i32::from(start.attempt <= script(pod).0 && !spared) };
        start.end = Some((code, on_term));
        start.output = self.fixed_output.clone().unwrap_or_else(|| format!("{SECRET}{}", rng.u64(..)));
        if self.fixed_output.is_some() {
            let printed = format!("----- BEGIN OUTPUT -----\no={}\n----- END OUTPUT -----\n", start.output);
            server.logs.insert((name.clone(), "main".into()), printed);
        }
        let volume = list(&pod["spec"]["volumes"]).iter().find(|it| it["secret"]["items"][0]["key"] == KEY_ENTRY);
        let Some(key) = volume.and_then(|it| entry(server, pod, &it["secret"]["secretName"], KEY_ENTRY)) else {
            return (code, String::new());
        };
        let list = json!([start.output, "second", "third"]).to_string();
        let values = [("o", format!("{}\n", start.output)), ("list", list)]
            .map(|(name, it)| (name.into(), Found::Value(it.into())));
        let written = if code == 0 { values.into() } else { BTreeMap::new() };
        let sealed = envelope::seal(&key.try_into().unwrap(), &Report::Outputs(written)).unwrap();
        server.logs.insert((name, "baton-agent".into()), sealed.log);
        (code, if rng.u8(..4) == 0 && !self.whole_messages { "cut short".into() } else { sealed.message })
    }
}

fn job(server: &mut Server, job: &Value, makes_twin: bool) {
    let (key, status) = (key_of(job), &job["status"]);
    let pod_key = ("Pod".to_owned(), key.1.clone(), format!("{}-{}", key.2, text(&job["metadata"]["uid"])));
    let twin_key = (pod_key.0.clone(), pod_key.1.clone(), format!("{}-twin", pod_key.2));
    if job["spec"]["suspend"] == true || server.objects.get(&pod_key).is_none_or(is_terminal) {
        server.update(&twin_key, |twin| remove_finalizer(twin, TRACKING)).ok();
        server.delete(&twin_key);
    }
    let pod = server.objects.get(&pod_key);
    let condition = |kind: &str| json!({"conditions": [{"type": kind, "status": "True"}]});
    let new = match pod {
        Some(pod) if is_terminal(pod) && status["active"] == 0 => {
            return drop(server.update(&pod_key, |pod| remove_finalizer(pod, TRACKING)));
        }
        Some(pod) if is_terminal(pod) => {
            let (kind, count) =
                if pod["status"]["phase"] == "Succeeded" { ("Complete", "succeeded") } else { ("Failed", "failed") };
            json!({"conditions": condition(kind)["conditions"], "active": 0, count: 1})
        }
        Some(_) if status["active"].is_null() => json!({"active": 1}),
        Some(_) if job["spec"]["suspend"] == true => return server.delete(&pod_key),
        Some(_) => return,
        None if !status["active"].is_null() => return,
        None if job["spec"]["suspend"] == true => condition("Suspended"),
        None => {
            let mut pod = job["spec"]["template"].clone();
            let owners = json!([{"kind": "Job", "name": key.2, "uid": job["metadata"]["uid"]}]);
            let meta = json!({"name": pod_key.2, "namespace": key.1, "ownerReferences": owners, "labels": {"batch.kubernetes.io/job-name": key.2}});
            merge(&mut pod, &json!({"kind": "Pod", "metadata": meta, "spec": {"terminationGracePeriodSeconds": 30}}));
            pod["metadata"]["finalizers"].as_array_mut().unwrap().push(TRACKING.into());
            // A creation that got no answer is made again.
            let mut twin = pod.clone();
            server.create(pod).unwrap();
            twin["metadata"]["name"] = twin_key.2.into();
            return drop(makes_twin.then(|| server.create(twin)));
        }
    };
    server.update(&key, |job| merge(&mut job["status"], &new)).unwrap();
}

fn is_terminal(pod: &Value) -> bool {
    matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
}

fn main(pod: &Value) -> &Value {
    list(&pod["spec"]["containers"]).last().unwrap()
}

fn script(pod: &Value) -> (u32, i64) {
    let number = |position: usize| text(&main(pod)["args"][position]).parse().unwrap_or(0);
    (number(0), number(1).into())
}

/// `main`'s variables, unless a Secret is missing.
fn environment(server: &Server, pod: &Value) -> Option<BTreeMap<String, String>> {
    let variable = |variable: &Value| {
        let from = &variable["valueFrom"]["secretKeyRef"];
        let value = match variable["value"].as_str() {
            Some(value) => value.into(),
            None => String::from_utf8(entry(server, pod, &from["name"], &text(&from["key"]))?).unwrap(),
        };
        Some((text(&variable["name"]), value))
    };
    list(&main(pod)["env"]).iter().map(variable).collect()
}

fn entry(server: &Server, pod: &Value, secret: &Value, key: &str) -> Option<Vec<u8>> {
    let secret = server.objects.get(&("Secret".into(), key_of(pod).1, text(secret)))?;
    Some(BASE64.decode(secret["data"][key].as_str().unwrap().as_bytes()).unwrap())
}
