//! A Job's pod template as a command's settings.

use std::collections::BTreeSet;

use k8s_openapi::api::batch::v1::JobSpec;
use serde_json::{Value, json};

use super::{
    containers,
    fields::{entries, is_empty, name_of, put, seconds, take, take_list, walk},
    findings::{Loss, Notes},
    input::Original,
    metadata,
    rename::Renames,
};

const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";
/// The key of a pod's label and annotation that hold its index.
const INDEX_KEY: &str = "batch.kubernetes.io/job-completion-index";

pub fn is_indexed(job: &JobSpec) -> bool {
    job.completion_mode.as_deref() == Some("Indexed")
}

/// The settings of the command that the container called `main` becomes.
pub fn convert(original: &Original, main: &str, notes: &mut Notes) -> Value {
    let mut pod = original.pod.clone();
    if is_indexed(&original.job) {
        keep_index(&mut pod, notes);
    }
    note_job_references(&mut pod, notes);
    let renames = Renames::for_pod(&pod, main, notes);
    let position = entries(&pod["containers"]).iter().position(|container| name_of(container) == main);
    renames.apply_to_spec(&mut pod);

    let mut beside_main = take_list(&mut pod, "containers");
    let mut settings = containers::settings_of(beside_main.remove(position.unwrap_or(0)), notes);
    let init_containers = take_list(&mut pod, "initContainers");
    containers::arrange(&mut pod, init_containers, beside_main, notes);

    if let Some(limit) = take(&mut pod, "activeDeadlineSeconds").and_then(|limit| limit.as_i64()) {
        settings["timeout"] = json!(seconds(limit));
        notes.detail("the pod's activeDeadlineSeconds becomes timeout, which does not count the wait for an image");
    }
    notes.detail("a pod that cannot start, as without its image or a Secret, fails after 10m; startTimeout sets that");
    if pod["nodeName"].as_str().is_some_and(|node| !node.is_empty()) {
        notes.detail("the pod reaches the node in nodeName through the scheduler, so it waits if that node is full");
    }
    keep_api_token(&mut pod);
    take(&mut pod, "restartPolicy");
    if let Some(fields) = pod.as_object_mut() {
        fields.retain(|field, value| !is_default(field, value));
    }

    let written = original.job.template.metadata.clone().unwrap_or_default();
    metadata::note_finalizers(&written, notes);
    let annotations = renames.apply_to_annotations(metadata::written_by_user(&written.annotations), notes);
    put(&mut pod, "labels", json!(renames.apply_to_keys(metadata::written_by_user(&written.labels))));
    put(&mut pod, "annotations", json!(annotations));
    put(&mut settings, "pod", pod);
    settings
}

/// A Job's pod has the token of the account `default`. A command has one only if it names an account.
fn keep_api_token(pod: &mut Value) {
    let names = |field: &str| pod[field].as_str().is_some_and(|account| !account.is_empty());
    if !names("serviceAccountName") && !names("serviceAccount") && pod["automountServiceAccountToken"].is_null() {
        pod["serviceAccountName"] = "default".into();
    }
}

/// Whether the API server would have filled this in by itself.
fn is_default(field: &str, value: &Value) -> bool {
    match field {
        "dnsPolicy" => value == "ClusterFirst",
        "schedulerName" => value == "default-scheduler",
        "terminationGracePeriodSeconds" => value == 30,
        _ => is_empty(value),
    }
}

/// Gives every container its index, as the Job controller does.
fn keep_index(pod: &mut Value, notes: &mut Notes) {
    let index_variable = |name: &str| json!({"name": name, "value": "$(BATON_INDEX)"});
    for list in ["initContainers", "containers"] {
        for container in pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            let mut env = take_list(container, "env");
            for variable in env.iter_mut().filter(|variable| reads_index(&variable["valueFrom"])) {
                *variable = index_variable(name_of(variable));
            }
            if !env.iter().any(|variable| name_of(variable) == INDEX_VARIABLE) {
                env.push(index_variable(INDEX_VARIABLE));
            }
            container["env"] = env.into();
        }
    }
    let mut has_index_file = false;
    walk(pod, &mut |value| has_index_file |= reads_index(value));
    if has_index_file {
        notes.loss(Loss::PodIdentity, format!("the file with the pod's index will be empty; read ${INDEX_VARIABLE}"));
    }
    if pod["subdomain"].is_string() {
        notes.loss(Loss::PodIdentity, "the pods can no longer reach each other as <job>-<index>.<subdomain>");
    }
    notes.difference(format!("the index is in ${INDEX_VARIABLE}, but no longer in the pod's host name"));
}

fn reads_index(source: &Value) -> bool {
    source["fieldRef"]["fieldPath"].as_str().is_some_and(|path| path.contains(INDEX_KEY))
}

/// Notes what the pod reads of the labels and annotations that the Job controller gave it.
fn note_job_references(pod: &mut Value, notes: &mut Notes) {
    let mut paths = BTreeSet::new();
    walk(pod, &mut |value| paths.extend(value["fieldRef"]["fieldPath"].as_str().map(str::to_owned)));
    for path in paths {
        if path.ends_with("job-name']") || path.ends_with("controller-uid']") {
            notes.difference(format!("{path} differs for each attempt and item, since each is a Job of its own"));
        } else if path.ends_with("failure-count']") {
            notes.needs_action(format!("{path} will be empty; $BATON_ATTEMPT counts the attempts, from 1"));
        }
    }
}
