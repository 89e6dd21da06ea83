//! Commands under a stand-in for Kueue, which makes the requests of Kueue's Job integration in the same order.

use baton_cluster_tests::*;

const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
/// Marks a Job whose preemption is not complete.
const STOPPING: &str = "kueue.x-k8s.io/stopping";
/// The gate behind which topology-aware scheduling chooses a pod's node.
const TOPOLOGY_GATE: &str = "kueue.x-k8s.io/topology";

struct Kueue<'a> {
    ns: &'a Namespace,
    _webhook: Webhook,
}

/// A Job in the queue, with the template that it came with.
struct Workload {
    job: String,
    template: Value,
}

impl<'a> Kueue<'a> {
    /// Suspends each new Job that names a queue.
    fn start(ns: &'a Namespace) -> Self {
        let webhook = Webhook::mutating(ns, "jobs", |job| {
            if job["metadata"]["labels"][QUEUE_LABEL].is_string() {
                job["spec"]["suspend"] = true.into();
            }
        });
        Self { ns, _webhook: webhook }
    }

    /// Applies a Task whose one command, `a`, names a queue and has these fields.
    fn task(&self, fields: &str) -> Task<'a> {
        self.ns.task("queued", &format!("commands: [{{name: a, job: {{labels: {{{QUEUE_LABEL}: main}}}}, {fields}}}]"))
    }

    /// Waits until the Task's command is in the queue with another Job than `earlier`.
    fn next_workload(&self, task: &Task, earlier: Option<&Workload>) -> Workload {
        let status = task.wait("be queued", |status| {
            let command = &status["commands"]["a"];
            command["reason"] == "Queued" && earlier.is_none_or(|earlier| command["job"] != earlier.job)
        });
        let mut job = self.ns.get("jobs", text(&status["commands"]["a"]["job"]));
        assert!(self.ns.get("pods", name(&job)).is_null(), "a suspended Job has a pod");
        Workload { job: name(&job).into(), template: job["spec"]["template"].take() }
    }

    /// Resumes the Job with the placement of a flavor, which is the value of a node label.
    fn admit(&self, workload: &Workload, flavor: &str, more_gates: &[&str]) {
        let mut gates = items(&workload.template["spec"]["schedulingGates"]).to_vec();
        gates.extend(more_gates.iter().map(|gate| json!({"name": gate})));
        let template = json!({
            "metadata": {
                "labels": {"kueue.x-k8s.io/podset": "main"},
                "annotations": {"kueue.x-k8s.io/workload": workload.job},
            },
            "spec": {
                "nodeSelector": {"kubernetes.io/os": flavor},
                "tolerations": [{"key": flavor, "operator": "Exists"}],
                "schedulingGates": gates,
            },
        });
        api::patch(&self.path(workload), &json!({"spec": {"suspend": false, "template": template}}));
    }

    /// Suspends the Job, clears its start time, and undoes the placement. Returns the Job once it has no active pod,
    /// which is when Kueue gives its quota to another.
    fn preempt(&self, workload: &Workload) -> Value {
        let path = self.path(workload);
        api::patch(&path, &json!({"metadata": {"annotations": {STOPPING: "true"}}, "spec": {"suspend": true}}));
        let steps = [
            (format!("{path}/status"), json!([{"op": "add", "path": "/status/startTime", "value": null}])),
            (path, json!([{"op": "replace", "path": "/spec/template", "value": workload.template}])),
        ];
        for (path, patch) in steps {
            // Kueue repeats a step that is refused, until it succeeds or the Job has finished.
            eventually(&format!("{path} takes {patch}"), || {
                let answer = api::request("PATCH", &path, "application/json-patch+json", &patch);
                assert!(matches!(answer, Ok(_) | Err((422, _))), "{answer:?}");
                answer.is_ok() || is_finished(&self.ns.get("jobs", &workload.job))
            });
        }
        self.ns.wait("jobs", &workload.job, "be inactive", |job| job["status"]["active"].as_u64().unwrap_or(0) == 0)
    }

    /// Waits as `waitForPodsReady` does.
    fn await_ready_pod(&self, workload: &Workload) {
        self.ns.wait("jobs", &workload.job, "have a ready pod", |job| job["status"]["ready"] == 1);
    }

    fn path(&self, workload: &Workload) -> String {
        self.ns.path("jobs", &workload.job)
    }
}

fn is_finished(job: &Value) -> bool {
    ["Complete", "Failed"].iter().any(|end| condition(&job["status"], end)["status"] == "True")
}

#[test]
fn a_preempted_command_holds_its_quota_until_it_has_stopped_and_is_retried_through_the_queue() {
    let ns = Namespace::new();
    let kueue = Kueue::start(&ns);
    let script = "trap 'note stopping; hold stop; note stopped; exit 0' TERM; note began $BATON_ATTEMPT; hold $BATON_ATTEMPT & wait";
    let task = kueue.task(&format!(
        "script: {}, retry: {{limit: 1, backoff: 1ms}}, pod: {{terminationGracePeriodSeconds: 240}}",
        json!(script)
    ));
    let first = kueue.next_workload(&task, None);
    kueue.admit(&first, "linux", &[]);
    kueue.await_ready_pod(&first);
    ns.ledger.wait("began 1");

    std::thread::scope(|scope| {
        scope.spawn(|| {
            ns.ledger.wait("stopping");
            assert_eq!(ns.get("jobs", &first.job)["status"]["active"], 1);
            ns.ledger.open("stop");
        });
        let job = kueue.preempt(&first);
        assert_eq!(ns.ledger.lines(), ["began 1", "stopping", "stopped"]);
        assert_eq!(condition(&job["status"], "Failed")["reason"], "Disruption");
    });

    let second = kueue.next_workload(&task, Some(&first));
    ns.ledger.open("2");
    kueue.admit(&second, "linux", &[]);
    task.succeeds(1);
    ns.job_ends(&second.job, "Complete");
    assert_eq!(ns.ledger.lines(), ["began 1", "stopping", "stopped", "began 2"]);
}

#[test]
fn a_preempted_command_without_retry_fails_though_its_job_is_resumed() {
    let ns = Namespace::new();
    let kueue = Kueue::start(&ns);
    let task = kueue.task("script: note; hold never");
    let workload = kueue.next_workload(&task, None);
    kueue.admit(&workload, "linux", &[]);
    ns.ledger.wait("a");
    kueue.preempt(&workload);
    api::patch(&kueue.path(&workload), &json!({"spec": {"suspend": false}}));
    let status = task.fails(1);
    assert_commands(&status, &["a Failed Disruption"]);
    assert_mentions(message(&status, "a"), &["suspended"]);
    task.stays_at(1);
    assert_eq!((ns.ledger.lines(), task.jobs().len()), (vec!["a".into()], 1));
}

#[test]
fn a_command_that_is_preempted_before_it_starts_is_placed_anew_and_spends_no_attempt() {
    let ns = Namespace::new();
    let kueue = Kueue::start(&ns);
    let task = kueue.task("script: note a $BATON_ATTEMPT; echo v >$BATON_OUTPUTS/v, outputs: [{name: v}]");
    let first = kueue.next_workload(&task, None);
    kueue.admit(&first, "plan9", &[]);
    task.command_reason("a", "Unschedulable");
    kueue.preempt(&first);

    let second = kueue.next_workload(&task, Some(&first));
    kueue.admit(&second, "linux", &[TOPOLOGY_GATE]);
    let pod = ns.ungated(&second.job);
    assert_eq!(pod["spec"]["schedulingGates"], json!([{"name": TOPOLOGY_GATE}]));
    assert_eq!(pod["spec"]["nodeSelector"], json!({"kubernetes.io/os": "linux"}));
    assert!(items(&pod["spec"]["tolerations"]).iter().all(|toleration| toleration["key"] != "plan9"));
    // By these Kueue finds the pod to ungate, and knows that it need not queue the pod itself.
    assert_eq!(pod["metadata"]["annotations"]["kueue.x-k8s.io/workload"], second.job);
    assert_eq!(pod["metadata"]["ownerReferences"][0]["uid"], ns.get("jobs", &second.job)["metadata"]["uid"]);

    let node = name(&api::list(&api::path(None, "nodes"), "kubernetes.io/os=linux")[0]).to_owned();
    let placed = json!({"spec": {"schedulingGates": null, "nodeSelector": {"kubernetes.io/hostname": node}}});
    api::patch(&ns.path("pods", &second.job), &placed);
    task.succeeds(1);
    assert_eq!(ns.ledger.lines(), ["a 1"]);
}
