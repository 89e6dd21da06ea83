//! One Job or CronJob as a Task with one command.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use serde_json::{Value, json};

use super::{Imported, take};
use crate::{
    api::{MAX_ITEMS, keys},
    cli::{manifest::LAST_APPLIED, view::text},
    spec::syntax,
};

/// The fields that a command has just as a container does.
const CONTAINER_FIELDS: [&str; 10] = [
    "args",
    "command",
    "env",
    "envFrom",
    "image",
    "imagePullPolicy",
    "resources",
    "securityContext",
    "volumeMounts",
    "workingDir",
];
/// The labels and annotations that the cluster puts on a Job.
const CLUSTER_KEYS: [&str; 4] = ["batch.kubernetes.io/", "controller-uid", "job-name", LAST_APPLIED];
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
const DEFAULT_BACKOFF_LIMIT: u32 = 6;

/// The Task for an object, unless it is a Job that a CronJob or a Task made.
pub fn convert(mut object: Value) -> Result<Option<Imported>> {
    let metadata = &object["metadata"];
    let name = metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or_default().to_owned();
    let origin = format!("{} {name}", object["kind"].as_str().unwrap_or_default());
    let owners = metadata["ownerReferences"].as_array().into_iter().flatten();
    if let Some(kind) = owners.filter_map(|owner| owner["kind"].as_str()).find(|it| ["CronJob", "Task"].contains(it)) {
        text::warn(format_args!("{origin}: left out, since a {kind} made it"));
        return Ok(None);
    }
    let is_cron = object["kind"] == "CronJob";
    object["apiVersion"] = "batch/v1".into();
    let shape = if is_cron { check::<CronJob>(&object) } else { check::<Job>(&object) };
    shape.with_context(|| format!("{origin} is not valid"))?;

    let mut task = Imported { origin, metadata: metadata_of(&object), spec: json!({}), notes: Vec::new() };
    for field in ["name", "generateName", "namespace"] {
        copy(&mut object["metadata"], field, &mut task.metadata, field);
    }
    let mut job = object["spec"].take();
    if is_cron {
        job = task.schedule(job);
    }
    let mut command = task.pod(job["template"].take())?;
    let label = name.replace('.', "-");
    command["name"] =
        Some(label.trim_end_matches('-')).filter(|it| syntax::dns_label(it).is_ok()).unwrap_or("main").into();
    task.job(job, &mut command)?;
    task.spec["commands"] = json!([command]);
    Ok(Some(task))
}

/// Makes sure that each field has the shape that the conversion takes for granted.
fn check<T: serde::de::DeserializeOwned>(object: &Value) -> Result<()> {
    // Kubernetes takes a bare number for a quantity, which these types do not.
    fn without_quantities(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|name, _| !["limits", "requests", "overhead", "sizeLimit", "divisor"].contains(&&**name));
                fields.values_mut().for_each(without_quantities);
            }
            Value::Array(entries) => entries.iter_mut().for_each(without_quantities),
            _ => {}
        }
    }
    let mut object = object.clone();
    without_quantities(&mut object);
    serde_path_to_error::deserialize::<_, T>(object)?;
    Ok(())
}

impl Imported {
    /// Takes what a CronJob's spec has, and returns its Job's.
    fn schedule(&mut self, mut cron: Value) -> Value {
        let mut schedule = json!({});
        copy(&mut cron, "schedule", &mut schedule, "cron");
        copy(&mut cron, "timeZone", &mut schedule, "timeZone");
        copy_seconds(&mut cron, "startingDeadlineSeconds", &mut schedule, "startingDeadline");
        self.spec["schedule"] = schedule;
        copy(&mut cron, "suspend", &mut self.spec, "suspend");
        match take(&mut cron, "concurrencyPolicy").filter(|policy| policy != "Allow") {
            Some(policy) => self.spec["concurrencyPolicy"] = policy,
            None => self.notes.push("concurrencyPolicy Allow becomes Queue: a Task's runs never overlap".into()),
        }
        let limits = ["successfulJobsHistoryLimit", "failedJobsHistoryLimit"].map(|field| take(&mut cron, field));
        if let Some(limit) = limits.iter().flatten().filter_map(Value::as_u64).max() {
            self.spec["historyLimit"] = limit.min(100).into();
        }
        let mut template = take(&mut cron, "jobTemplate").unwrap_or_default();
        self.lose("spec", &cron);
        self.lose("jobTemplate.metadata", &metadata_of(&template));
        template["spec"].take()
    }

    /// The command for a pod template.
    fn pod(&mut self, mut template: Value) -> Result<Value> {
        let mut pod = template["spec"].take();
        let mut others = list(take(&mut pod, "containers"));
        ensure!(!others.is_empty(), "{} has no container", self.origin);
        let mut metadata = metadata_of(&template);
        let chosen = metadata.get_mut("annotations").and_then(|annotations| take(annotations, DEFAULT_CONTAINER));
        let mut main = others.remove(others.iter().position(|it| it.get("name") == chosen.as_ref()).unwrap_or(0));

        let mut command = json!({});
        for field in CONTAINER_FIELDS {
            copy(&mut main, field, &mut command, field);
        }
        let name = take(&mut main, "name").unwrap_or_default();
        self.lose("container", &main);
        copy_seconds(&mut pod, "activeDeadlineSeconds", &mut command, "timeout");
        if take(&mut pod, "restartPolicy").is_some_and(|policy| policy == "OnFailure") {
            self.notes.push("restartPolicy OnFailure becomes retry: each attempt gets a new pod".into());
        }
        let (starters, is_sidecar) =
            (list(take(&mut pod, "initContainers")), |it: &Value| it["restartPolicy"] == "Always");
        if starters.iter().skip_while(|it| is_sidecar(it)).any(is_sidecar) {
            self.notes.push("sidecars now start before every init container".into());
        }
        let (mut sidecars, init): (Vec<_>, Vec<_>) = starters.into_iter().partition(is_sidecar);
        for name in others.iter().filter_map(|container| container["name"].as_str()) {
            self.notes.push(format!("container {name} becomes a sidecar: its exit code no longer counts"));
        }
        sidecars.extend(others);
        for sidecar in &mut sidecars {
            take(sidecar, "restartPolicy");
        }
        if ["serviceAccountName", "serviceAccount", "automountServiceAccountToken"].iter().all(|it| pod[it].is_null()) {
            self.notes.push("the pod gets no API token unless pod.serviceAccountName is set".into());
        }
        if let Some(fields) = pod.as_object_mut() {
            fields.retain(|field, value| !is_default(field, value));
        }
        for (field, containers) in [("sidecars", sidecars), ("initContainers", init)] {
            if !containers.is_empty() {
                pod[field] = containers.into();
            }
        }
        for field in ["labels", "annotations"] {
            copy(&mut metadata, field, &mut pod, field);
        }
        command["pod"] = pod;
        refer_to_main(&mut command, &name);
        Ok(command)
    }

    fn job(&mut self, mut job: Value, command: &mut Value) -> Result<()> {
        copy_seconds(&mut job, "activeDeadlineSeconds", &mut self.spec, "timeout");
        copy_seconds(&mut job, "ttlSecondsAfterFinished", &mut self.spec, "ttlAfterFinished");
        if take(&mut job, "suspend") == Some(true.into()) {
            self.spec["suspend"] = true.into();
        }
        let (whole, each) = (take(&mut job, "backoffLimit"), take(&mut job, "backoffLimitPerIndex"));
        let limit = each.as_ref().or(whole.as_ref()).map_or(Some(DEFAULT_BACKOFF_LIMIT.into()), Value::as_u64);
        if let Some(limit) = limit.filter(|limit| *limit > 0) {
            command["retry"] = json!({"limit": limit.min(1000)});
        }
        let is_indexed = take(&mut job, "completionMode").is_some_and(|mode| mode == "Indexed");
        let completions = take(&mut job, "completions").and_then(|number| number.as_u64());
        if let Some(total) = completions.filter(|total| is_indexed || *total != 1) {
            ensure!(total <= MAX_ITEMS as u64, "{} has {total} completions; forEach takes {MAX_ITEMS}", self.origin);
            let items: Vec<String> = (0..total).map(|index| index.to_string()).collect();
            let parallelism = take(&mut job, "parallelism").unwrap_or(1.into());
            command["forEach"] = json!({"items": items, "parallelism": parallelism});
            if each.is_none() && limit != Some(0) {
                self.notes.push("backoffLimit now counts for each item, not for all together".into());
            }
        }
        if is_indexed {
            let index = json!({"name": "JOB_COMPLETION_INDEX", "value": "$(BATON_INDEX)"});
            command["env"] = [index].into_iter().chain(list(take(command, "env"))).collect();
            self.notes.push("the index stays in $JOB_COMPLETION_INDEX, but not in the pod's hostname or labels".into());
        }
        for field in ["template", "selector", "manualSelector", "podReplacementPolicy"] {
            take(&mut job, field);
        }
        self.lose("spec", &job);
        Ok(())
    }

    /// Notes the fields that nothing has taken.
    fn lose(&mut self, place: &str, rest: &Value) {
        let lost = rest.as_object().into_iter().flatten().filter(|(field, value)| !is_default(field, value));
        self.notes.extend(lost.map(|(field, _)| format!("{place}.{field} is not carried over")));
    }
}

/// Whether the API server would have filled this in by itself.
fn is_default(field: &str, value: &Value) -> bool {
    match field {
        "dnsPolicy" => value == "ClusterFirst",
        "parallelism" => value == 1,
        "schedulerName" => value == "default-scheduler",
        "terminationGracePeriodSeconds" => value == 30,
        "terminationMessagePath" => value == "/dev/termination-log",
        "terminationMessagePolicy" => value == "File",
        _ => *value == json!({}) || *value == json!([]),
    }
}

/// The labels and annotations that the user put on an object.
fn metadata_of(object: &Value) -> Value {
    let mut metadata = json!({});
    for field in ["labels", "annotations"] {
        let mut entries = object["metadata"][field].as_object().cloned().unwrap_or_default();
        entries
            .retain(|key, _| !CLUSTER_KEYS.iter().any(|own| key == own || own.ends_with('/') && key.starts_with(own)));
        if !entries.is_empty() {
            metadata[field] = entries.into();
        }
    }
    metadata
}

fn copy(from: &mut Value, field: &str, to: &mut Value, name: &str) {
    if let Some(value) = take(from, field).filter(|value| *value != json!({})) {
        to[name] = value;
    }
}

fn copy_seconds(from: &mut Value, field: &str, to: &mut Value, name: &str) {
    if let Some(seconds) = take(from, field) {
        to[name] = format!("{seconds}s").into();
    }
}

fn list(value: Option<Value>) -> Vec<Value> {
    if let Some(Value::Array(entries)) = value { entries } else { Vec::new() }
}

/// Follows the container's new name in each `resourceFieldRef`.
fn refer_to_main(value: &mut Value, old: &Value) {
    if let Some(name) = value.pointer_mut("/resourceFieldRef/containerName").filter(|name| *name == old) {
        *name = keys::MAIN_CONTAINER.into();
    }
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| refer_to_main(field, old)),
        Value::Array(entries) => entries.iter_mut().for_each(|entry| refer_to_main(entry, old)),
        _ => {}
    }
}
