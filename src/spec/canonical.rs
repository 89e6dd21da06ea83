//! What counts as a change: the spec in a form that is the same however it was spelled.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde_json::{Map, Value, json};

use super::{digest, merge::Merge};
use crate::api::{Command, Duration, RunOn, TaskSpec, defaults};

/// What only says how a command runs.
const HOW: [&str; 6] = ["imagePullPolicy", "job", "resources", "retry", "startTimeout", "timeout"];
/// What only says how or where a pod runs.
const POD_HOW: [&str; 18] = [
    "affinity",
    "annotations",
    "imagePullSecrets",
    "labels",
    "nodeName",
    "nodeSelector",
    "os",
    "overhead",
    "preemptionPolicy",
    "priority",
    "priorityClassName",
    "resources",
    "runtimeClassName",
    "schedulerName",
    "schedulingGates",
    "terminationGracePeriodSeconds",
    "tolerations",
    "topologySpreadConstraints",
];
/// Kubernetes' fields whose default is `false`.
const OFF: [&str; 9] = [
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "optional",
    "privileged",
    "readOnly",
    "readOnlyRootFilesystem",
    "setHostnameAsFQDN",
    "shareProcessNamespace",
];

/// Kubernetes' maps in which an empty value counts.
const LABEL_MAPS: [&str; 4] = ["annotations", "labels", "matchLabels", "nodeSelector"];

/// The two forms that are compared with the latest run's.
pub struct Forms {
    /// For a Task that succeeded: what it does.
    pub work: Value,
    /// For one that did not: everything but `suspend` and retention.
    pub whole: Value,
}

impl Forms {
    /// The forms of a spec.
    pub fn of(spec: &TaskSpec) -> Self {
        Self::of_merged(spec, &Merge::Exact.commands(spec))
    }

    /// The digests of `work` and of `whole`.
    pub(super) fn digests(&self) -> (String, String) {
        (digest::of_json(&self.work), digest::of_json(&self.whole))
    }

    pub(super) fn of_merged(spec: &TaskSpec, commands: &[Command]) -> Self {
        let (mut all, mut working) = (Map::new(), Map::new());
        for command in commands {
            let form = command_form(command);
            if command.run_on != RunOn::Delete {
                working.insert(command.name.clone(), without_how(form.clone()));
            }
            all.insert(command.name.clone(), form);
        }
        let mut whole = json!(spec);
        remove(&mut whole, &["defaults", "historyLimit", "suspend", "ttlAfterFinished"]);
        whole["commands"] = all.into();
        whole["trigger"] = json!(spec.trigger());
        respell(&mut whole, &["/deletionTimeout", "/schedule/startingDeadline", "/timeout"]);
        drop_default(&mut whole, "/deletionTimeout", spelled(defaults::DELETION_TIMEOUT));
        drop_default(&mut whole, "/lock/limit", json!(defaults::LOCK_LIMIT));
        drop_default(&mut whole, "/schedule/timeZone", json!("UTC"));
        drop_default(&mut whole, "/workspace/accessModes", json!(["ReadWriteOnce"]));
        sort(&mut whole, &["/allowDependentsFrom", "/dependsOn", "/rerunOn"]);
        let mut work = json!({"params": spec.params, "workspace": whole["workspace"]});
        work["commands"] = working.into();
        work.sort_all_objects();
        whole.sort_all_objects();
        Self { work, whole }
    }
}

/// The fields in which two specs differ, such as `params.VERSION` or `commands.migrate.image`.
/// With `work_only`, those that would run a Task that succeeded.
pub fn changes(old: &TaskSpec, new: &TaskSpec, work_only: bool) -> Vec<String> {
    let form = |spec| if work_only { Forms::of(spec).work } else { Forms::of(spec).whole };
    let mut paths = Vec::new();
    differences("", &form(old), &form(new), &mut paths);
    paths
}

fn differences(path: &str, old: &Value, new: &Value, paths: &mut Vec<String>) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                let inner = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                differences(&inner, old.get(key).unwrap_or(&Value::Null), new.get(key).unwrap_or(&Value::Null), paths);
            }
        }
        _ if old != new => paths.push(path.to_owned()),
        _ => {}
    }
}

fn command_form(command: &Command) -> Value {
    let mut form = json!(command);
    let named_account = form["pod"]["serviceAccountName"].is_string();
    drop_default(&mut form, "/pod/automountServiceAccountToken", json!(named_account));
    // In a container, `false` is no default if it overrides the pod's `true`.
    let off = if form["pod"]["securityContext"]["runAsNonRoot"] == true { None } else { Some("runAsNonRoot") };
    for field in ["env", "envFrom", "pod", "resources", "securityContext", "volumeMounts", "workingDir"] {
        if form.get_mut(field).is_some_and(|value| prune(value, off)) {
            remove(&mut form, &[field]);
        }
    }
    sort(&mut form, &["/dependsOn", "/outputs", "/pod/volumes", "/successExitCodes", "/volumeMounts"]);
    // The order of variables matters only where one refers to another.
    if !form["env"].to_string().contains("$(") {
        sort(&mut form, &["/env"]);
    }
    let mut outputs: Vec<&str> = command.outputs.iter().map(|output| output.name.as_str()).collect();
    outputs.sort_unstable();
    for publish in form.get_mut("publish").and_then(Value::as_array_mut).into_iter().flatten() {
        sort(publish, &["/outputs"]);
        drop_default(publish, "/outputs", json!(outputs));
        drop_default(publish, "/type", json!("Opaque"));
    }
    respell(&mut form, &["/retry/backoff", "/retry/maxBackoff", "/startTimeout", "/timeout"]);
    if Duration::of(&command.settings.retry.backoff).is_none_or(|backoff| backoff < defaults::MAX_BACKOFF) {
        drop_default(&mut form, "/retry/maxBackoff", spelled(defaults::MAX_BACKOFF));
    }
    drop_default(&mut form, "/args", json!([]));
    drop_default(&mut form, "/successExitCodes", json!([0]));
    drop_default(&mut form, "/startTimeout", spelled(defaults::START_TIMEOUT));
    drop_default(&mut form, "/forEach/parallelism", json!(defaults::ITEM_PARALLELISM));
    drop_default(&mut form, "/retry/limit", json!(0));
    drop_default(&mut form, "/retry/backoff", spelled(defaults::BACKOFF));
    drop_default(&mut form, "/retry", json!({}));
    form
}

fn without_how(mut form: Value) -> Value {
    remove(&mut form, &HOW);
    if let Some(for_each) = form.get_mut("forEach") {
        remove(for_each, &["parallelism"]);
    }
    if let Some(pod) = form.get_mut("pod") {
        remove(pod, &POD_HOW);
        for list in ["initContainers", "sidecars"] {
            for container in pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                remove(container, &HOW);
            }
        }
    }
    drop_default(&mut form, "/pod", json!({}));
    form
}

/// Takes what is empty or a default out of Kubernetes' own fields. True if nothing is left.
/// `off` is one more field whose default is `false`.
fn prune(value: &mut Value, off: Option<&str>) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(entries) => {
            for entry in entries.iter_mut() {
                prune(entry, off);
            }
            entries.is_empty()
        }
        Value::Object(fields) => {
            fields.retain(|name, field| match field {
                Value::Object(labels) if LABEL_MAPS.contains(&name.as_str()) => !labels.is_empty(),
                Value::Bool(false) if off == Some(name) => false,
                _ => !prune(field, off) && !is_kubernetes_default(name, field),
            });
            fields.is_empty()
        }
        Value::Bool(_) | Value::Number(_) => false,
    }
}

fn is_kubernetes_default(name: &str, value: &Value) -> bool {
    match name {
        "enableServiceLinks" | "hostUsers" => value == true,
        "apiVersion" => value == "v1",
        "defaultMode" => value == 0o644,
        "dnsPolicy" => value == "ClusterFirst",
        "mountPropagation" => value == "None",
        "protocol" => value == "TCP",
        _ => value == false && OFF.contains(&name),
    }
}

fn remove(value: &mut Value, names: &[&str]) {
    if let Value::Object(fields) = value {
        fields.retain(|name, _| !names.contains(&name.as_str()));
    }
}

fn drop_default(value: &mut Value, pointer: &str, default: Value) {
    if value.pointer(pointer) == Some(&default)
        && let Some((parent, name)) = pointer.rsplit_once('/')
        && let Some(parent) = value.pointer_mut(parent)
    {
        remove(parent, &[name]);
    }
}

fn respell(value: &mut Value, pointers: &[&str]) {
    for pointer in pointers {
        if let Some(field) = value.pointer_mut(pointer)
            && let Some(length) = field.as_str().and_then(|text| Duration(text.into()).parse().ok())
        {
            *field = spelled(length);
        }
    }
}

/// A duration in its largest whole unit, so that `600s` is `10m`.
fn spelled(length: SignedDuration) -> Value {
    let nanos = length.as_nanos();
    let units = [(3_600_000_000_000, "h"), (60_000_000_000, "m"), (1_000_000_000, "s"), (1_000_000, "ms")];
    let (size, unit) = units.into_iter().find(|(size, _)| nanos % size == 0).unwrap_or((1, "ns"));
    format!("{}{unit}", nanos / size).into()
}

fn sort(value: &mut Value, pointers: &[&str]) {
    for pointer in pointers {
        if let Some(Value::Array(entries)) = value.pointer_mut(pointer) {
            entries.iter_mut().for_each(Value::sort_all_objects);
            entries.sort_by_cached_key(Value::to_string);
            entries.dedup();
        }
    }
}
