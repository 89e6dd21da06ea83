//! The Job and the input Secret of one attempt.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

use super::{
    Bundle, Data, Owner, Report,
    agent::{self, AgentImage},
    gate, push,
    script::{LAUNCHER, Script},
    stop_hook,
};
use crate::{
    agent::layout::SCRIPTS,
    api::{
        Command, Delivery, Kind, OutputSource, RetryCause, RunOn, TaskSpec, Workspace,
        keys::{self, Role},
    },
    spec::{Item, digest, references},
};

/// The most bytes that an input Secret can hold.
pub const MAX_INPUT_BYTES: usize = 1024 * 1024;

const INPUTS: &str = "/baton.run/inputs";
const REPORT_FOLDER: &str = "/baton.run/report";
const REPORT_FILE: &str = "report.json";
/// The launcher's file, beside the script's. No command's name has a dot.
const LAUNCHER_FILE: &str = "launcher.sh";

const EXCLUDE_FROM_BACKUP: &str = "velero.io/exclude-from-backup";
/// Keeps the node autoscalers from removing a pod's node.
pub(super) const DO_NOT_DISRUPT: [(&str, &str); 2] =
    [("karpenter.sh/do-not-disrupt", "true"), ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false")];

type Strings = BTreeMap<String, String>;

/// The operator's settings that reach into pods.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The image that holds the agent.
    pub agent: AgentImage,
    /// Whether pods get `TRACEPARENT`.
    pub traced: bool,
}

/// An input with its value.
#[derive(Clone, PartialEq)]
pub struct Delivered {
    /// The name of the variable, file or flag.
    pub name: String,
    /// Which of these it is.
    pub delivery: Delivery,
    /// The value.
    pub value: Vec<u8>,
}

/// One launch of a command or item.
pub struct Attempt<'a> {
    /// The Task.
    pub owner: &'a Owner,
    /// Its UID.
    pub uid: &'a str,
    /// Its namespace.
    pub namespace: &'a str,
    /// The run's spec.
    pub spec: &'a TaskSpec,
    /// The command, with `defaults` merged in.
    pub command: &'a Command,
    /// The record's key.
    pub key: &'a [u8; 32],
    /// The run's number.
    pub run: u32,
    /// The attempt's number, from 1.
    pub attempt: u32,
    /// The Job's number, from 1: it also counts those that were replaced before they started.
    pub launch: u32,
    /// The `forEach` item.
    pub item: Option<&'a Item>,
    /// The inputs.
    pub inputs: &'a [Delivered],
    /// The digest that `resume` compares.
    pub fingerprint: &'a str,
    /// The commands that have failed so far, comma-separated.
    pub failed: &'a str,
    /// The run so far, if the command is a handler.
    pub report: Option<&'a Report<'a>>,
    /// The workspace's claim.
    pub claim: Option<&'a str>,
}

/// The objects of an attempt, in the order of their creation.
#[derive(Clone, Debug)]
pub struct Rendered {
    /// The input Secret, if there is anything to put in it.
    pub secret: Option<Bundle>,
    /// The Job.
    pub job: Value,
}

impl Attempt<'_> {
    /// The key that the agent in a Job's pod seals outputs with.
    pub fn seal_key(record_key: &[u8; 32], job: &str) -> [u8; 32] {
        digest::keyed(record_key, &[b"seal", job.as_bytes()])
    }

    /// Its Job and input Secret.
    pub fn render(&self, options: &Options) -> Rendered {
        let command = self.command;
        let name =
            self.owner.job_name(self.key, self.run, &command.name, self.item.map(|item| item.index), self.launch);
        let files: Vec<&str> = (command.outputs.iter().filter(|output| output.source == OutputSource::File))
            .map(|output| output.name.as_str())
            .collect();
        let script = command.script.as_deref().map(Script::new);
        let seal_key = (!files.is_empty()).then(|| Self::seal_key(self.key, &name));
        let data = self.data(script.as_ref(), seal_key);
        let secret_name = self.owner.input_name(self.key, self.run, &command.name, &name, &data);

        let mut pod = self.pod(&secret_name, options);
        if let Some(script) = &script {
            self.attach_script(&mut pod, script, &secret_name, &data);
        }
        if !files.is_empty() {
            agent::attach(&mut pod, &files, &secret_name, &options.agent);
        }
        if let Some(main) = pod["containers"].as_array_mut().and_then(|containers| containers.last_mut()) {
            stop_hook::attach(main);
        }
        // Foreground deletion removes what the Task owns at once, and these must outlive that.
        let owners =
            (!matches!(command.run_on, RunOn::Always | RunOn::Delete)).then(|| vec![self.owner.reference(self.uid)]);
        let labels = self.labels();
        let secret = (!data.is_empty()).then(|| {
            let mut meta = self.owner.private(Role::Input, secret_name, self.run);
            meta.labels.get_or_insert_default().extend(labels.clone());
            meta.owner_references.clone_from(&owners);
            Bundle { immutable: true, ..Bundle::new(Kind::SECRET, meta, data) }
        });

        let with_labels = |own: &Strings| own.clone().into_iter().chain(labels.clone()).collect::<Strings>();
        let mut job = json!({
            "apiVersion": Kind::JOB.api_version,
            "kind": Kind::JOB.name,
            "metadata": {
                "name": name,
                "labels": with_labels(&command.settings.job.labels),
                "annotations": self.job_annotations(secret.as_ref()),
            },
            "spec": {
                "managedBy": keys::MANAGER,
                "backoffLimit": 0,
                "template": {
                    "metadata": {"labels": with_labels(&command.settings.pod.labels), "annotations": self.pod_annotations()},
                },
            },
        });
        job["spec"]["template"]["spec"] = pod;
        if let Some(owners) = owners {
            job["metadata"]["ownerReferences"] = json!(owners);
        }
        Rendered { secret, job }
    }

    /// The labels of the Job, the pod and the input Secret. A pod that a backup brought back would run again.
    fn labels(&self) -> Strings {
        let mut labels = self.owner.labels(self.run, Some(&self.command.name));
        labels.insert(keys::ATTEMPT.into(), self.attempt.to_string());
        labels.extend(self.item.map(|item| (keys::INDEX.into(), item.index.to_string())));
        labels.insert(EXCLUDE_FROM_BACKUP.into(), "true".into());
        labels
    }

    /// What the Job and the pod both say, so that either tells of the attempt if the other is gone.
    fn shared_annotations(&self) -> [(String, String); 2] {
        [(keys::LAUNCH.into(), self.launch.to_string()), (keys::FINGERPRINT.into(), self.fingerprint.into())]
    }

    fn job_annotations(&self, secret: Option<&Bundle>) -> Strings {
        let mut annotations = self.command.settings.job.annotations.clone();
        annotations.extend(self.shared_annotations());
        annotations.insert(keys::TASK_UID.into(), self.uid.into());
        annotations.extend(secret.map(|secret| (keys::INPUT_SECRET.into(), secret.name().into())));
        annotations
    }

    fn pod_annotations(&self) -> Strings {
        let settings = &self.command.settings;
        let mut defaults = vec![("kubectl.kubernetes.io/default-container", keys::MAIN_CONTAINER)];
        if !settings.retry.covers(RetryCause::Disruption) {
            defaults.extend(DO_NOT_DISRUPT);
        }
        let mut annotations: Strings = defaults.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        annotations.extend(settings.pod.annotations.clone());
        annotations.extend(self.shared_annotations());
        annotations.extend(self.spec.lock.as_ref().map(|lock| (keys::LOCK.into(), lock.name.clone())));
        annotations
    }

    /// The content of the input Secret.
    fn data(&self, script: Option<&Script>, seal_key: Option<[u8; 32]>) -> Data {
        let inputs = self.inputs.iter().enumerate().map(|(position, input)| (entry(position), input.value.clone()));
        let mut data: Data = inputs.collect();
        data.extend(script.map(|script| ("script".into(), script.text().into())));
        data.extend(self.item.filter(|item| item.secret).map(|item| ("item".into(), item.value.clone().into())));
        data.extend(seal_key.map(|key| (agent::KEY_ENTRY.into(), key.into())));

        // The report and the launcher take only the room that is left, so they never make a command fail.
        let room = |data: &Data| MAX_INPUT_BYTES.saturating_sub(data.values().map(Vec::len).sum());
        if let Some(report) = self.report {
            data.insert(REPORT_FILE.into(), report.file(room(&data)));
        }
        if script.and_then(Script::launcher_shell).is_some() && LAUNCHER.len() <= room(&data) {
            data.insert(LAUNCHER_FILE.into(), LAUNCHER.as_bytes().into());
        }
        data
    }

    /// Makes `main` run the script. A launcher that the Secret had no room for goes on the command line.
    fn attach_script(&self, pod: &mut Value, script: &Script, secret: &str, data: &Data) {
        let (script_path, launcher_path) =
            (format!("{SCRIPTS}/{}", self.command.name), format!("{SCRIPTS}/{LAUNCHER_FILE}"));
        let mut items = vec![json!({"key": "script", "path": self.command.name})];
        let command = if data.contains_key(LAUNCHER_FILE) {
            items.push(json!({"key": LAUNCHER_FILE, "path": LAUNCHER_FILE}));
            script.command(&[&launcher_path], &script_path)
        } else {
            script.command(&["-c", &LAUNCHER, LAUNCHER_FILE], &script_path)
        };
        let source = json!({"secretName": secret, "items": items, "defaultMode": 0o555});
        push(&mut pod["volumes"], json!({"name": "baton-script", "secret": source}));
        let main = &mut pod["containers"][0];
        main["command"] = command.into_iter().map(escaped).collect();
        push(&mut main["volumeMounts"], json!({"name": "baton-script", "mountPath": SCRIPTS, "readOnly": true}));
    }

    fn pod(&self, secret: &str, options: &Options) -> Value {
        let settings = &self.command.settings;
        let mut volumes = settings.pod.spec.get("volumes").and_then(Value::as_array).cloned().unwrap_or_default();
        let mut shared = Vec::new();
        let files: Vec<Value> = (self.delivered(Delivery::File))
            .map(|(position, input)| json!({"key": entry(position), "path": input.name}))
            .collect();
        if !files.is_empty() {
            volumes.push(
                json!({"name": "baton-inputs", "secret": {"secretName": secret, "items": files, "defaultMode": 0o444}}),
            );
            shared.push(json!({"name": "baton-inputs", "mountPath": INPUTS, "readOnly": true}));
        }
        if self.report.is_some() {
            let items = [json!({"key": REPORT_FILE, "path": REPORT_FILE})];
            volumes.push(
                json!({"name": "baton-report", "secret": {"secretName": secret, "items": items, "defaultMode": 0o444}}),
            );
            shared.push(json!({"name": "baton-report", "mountPath": REPORT_FOLDER, "readOnly": true}));
        }
        if let Some(claim) = self.claim {
            volumes.push(json!({"name": "baton-workspace", "persistentVolumeClaim": {"claimName": claim}}));
            shared.push(json!({"name": "baton-workspace", "mountPath": "/workspace"}));
        }
        let variables = self.variables(secret, options);
        let equip = |container: &Value| equipped(container.clone(), &variables, &shared);

        let mut pod = Value::Object(settings.pod.spec.clone());
        pod["containers"] = json!([equip(&self.main())]);
        pod["restartPolicy"] = "Never".into();
        for sidecar in &settings.pod.sidecars {
            let mut sidecar = equip(sidecar);
            sidecar["restartPolicy"] = "Always".into();
            push(&mut pod["initContainers"], sidecar);
        }
        settings.pod.init_containers.iter().for_each(|container| push(&mut pod["initContainers"], equip(container)));
        if !volumes.is_empty() {
            pod["volumes"] = volumes.into();
        }
        gate::close(&mut pod);
        let named = |field: &str| pod[field].as_str().is_some_and(|name| !name.is_empty());
        if !named("serviceAccountName") && !named("serviceAccount") && pod["automountServiceAccountToken"].is_null() {
            pod["automountServiceAccountToken"] = false.into();
        }
        pod
    }

    fn main(&self) -> Value {
        let Value::Object(mut main) = json!(self.command.settings) else { return Value::Null };
        main.retain(|field, _| !["job", "pod", "retry", "startTimeout", "timeout"].contains(&field.as_str()));
        let mut main = Value::Object(main);
        main["name"] = keys::MAIN_CONTAINER.into();
        for (position, input) in self.delivered(Delivery::Flag) {
            push(&mut main["args"], format!("--{}=$(BATON_FLAG_{position})", input.name).into());
        }
        main
    }

    /// Baton's variables, each with whether it wins over a container's own of the same name.
    fn variables(&self, secret: &str, options: &Options) -> Vec<(Value, bool)> {
        let literal = |name: &str, value: &str| json!({"name": name, "value": escaped(value)});
        let stored =
            |name: &str, key: &str| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}});
        let mut weak = vec![
            literal("BATON_NAMESPACE", self.namespace),
            literal("BATON_TASK", &self.owner.name),
            literal("BATON_COMMAND", &self.command.name),
            literal("BATON_RUN", &self.run.to_string()),
            literal("BATON_ATTEMPT", &self.attempt.to_string()),
            literal("BATON_FAILED_COMMANDS", self.failed),
            literal("BATON_INPUTS", INPUTS),
        ];
        if let Some(report) = self.report {
            weak.push(json!({"name": "BATON_OUTCOME", "value": report.outcome}));
            weak.push(literal("BATON_REPORT", &format!("{REPORT_FOLDER}/{REPORT_FILE}")));
        }
        if options.traced {
            let (trace, span) = digest::trace_ids(&self.owner.id, self.run, Some(&self.command.name));
            let hex = |bytes: &[u8]| data_encoding::HEXLOWER.encode(bytes);
            weak.push(literal("TRACEPARENT", &format!("00-{}-{}-01", hex(&trace), hex(&span))));
        }
        let mut strong = Vec::new();
        if let Some(item) = self.item {
            strong.push(literal("BATON_INDEX", &item.index.to_string()));
            strong.push(if item.secret { stored("BATON_ITEM", "item") } else { literal("BATON_ITEM", &item.value) });
            strong.extend(item.variables.iter().map(|(name, value)| literal(name, value)));
        }
        strong.extend(self.delivered(Delivery::Env).map(|(position, input)| stored(&input.name, &entry(position))));
        strong.extend(self.delivered(Delivery::Flag).map(|(at, _)| stored(&format!("BATON_FLAG_{at}"), &entry(at))));
        let taken = names(&strong);
        weak.extend(
            self.spec.params.iter().filter(|(name, _)| !taken.contains(*name)).map(|(name, it)| literal(name, it)),
        );
        weak.into_iter().map(|it| (it, false)).chain(strong.into_iter().map(|it| (it, true))).collect()
    }

    fn delivered(&self, delivery: Delivery) -> impl Iterator<Item = (usize, &Delivered)> {
        self.inputs.iter().enumerate().filter(move |(_, input)| input.delivery == delivery)
    }
}

/// Gives a container Baton's variables and mounts. They go first, so that its own can refer to them.
fn equipped(mut container: Value, variables: &[(Value, bool)], mounts: &[Value]) -> Value {
    let own = container["env"].as_array().cloned().unwrap_or_default();
    let has =
        |names: &HashSet<String>, variable: &Value| variable["name"].as_str().is_some_and(|it| names.contains(it));
    let hidden = set_before_use(&own);
    let mut env: Vec<Value> =
        variables.iter().filter(|(it, wins)| *wins || !has(&hidden, it)).map(|(it, _)| it.clone()).collect();
    let winners = names(variables.iter().filter(|(_, wins)| *wins).map(|(it, _)| it));
    env.extend(own.into_iter().filter(|variable| !has(&winners, variable)));
    container["env"] = env.into();
    for mount in mounts {
        let existing = container.get("volumeMounts").and_then(Value::as_array);
        if !existing.into_iter().flatten().any(|other| other["mountPath"] == mount["mountPath"]) {
            push(&mut container["volumeMounts"], mount.clone());
        }
    }
    container
}

/// The names that these variables set before any of them refers to that name. An earlier value of such a name is
/// never read, and Kubernetes warns of a name that is set twice.
fn set_before_use(variables: &[Value]) -> HashSet<String> {
    let (mut used, mut set) = (HashSet::new(), HashSet::new());
    for variable in variables {
        used.extend(references(variable["value"].as_str().unwrap_or_default()));
        set.extend(variable["name"].as_str().filter(|name| !used.contains(name)).map(str::to_owned));
    }
    set
}

fn names<'a>(variables: impl IntoIterator<Item = &'a Value>) -> HashSet<String> {
    variables.into_iter().filter_map(|variable| variable["name"].as_str().map(str::to_owned)).collect()
}

/// Kubernetes expands `$(NAME)` in a variable's value and in a command line, and reads `$$` as one `$`.
fn escaped(text: &str) -> String {
    text.replace('$', "$$")
}

fn entry(position: usize) -> String {
    format!("input-{position}")
}

/// The claim for a run's workspace.
pub fn claim(owner: &Owner, run: u32, workspace: &Workspace) -> Value {
    let modes =
        if workspace.access_modes.is_empty() { json!(["ReadWriteOnce"]) } else { json!(workspace.access_modes) };
    json!({
        "apiVersion": Kind::CLAIM.api_version,
        "kind": Kind::CLAIM.name,
        "metadata": owner.private(Role::Workspace, owner.claim_name(run), run),
        "spec": {
            "accessModes": modes,
            "storageClassName": workspace.storage_class_name,
            "resources": {"requests": {"storage": workspace.size}},
        },
    })
}
