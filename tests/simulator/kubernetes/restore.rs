//! A backup and its restore into an empty cluster, as Velero makes them by default.

use serde_json::{Value, json};

use crate::{
    pod_api::is_terminal,
    server::{Server, merge},
};

/// What a backup holds of Jobs and pods.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backup {
    /// Neither.
    WithoutJobs,
    /// All that is not labelled to be left out.
    Default,
    /// The same, and Jobs whatever their labels say.
    WithEveryJob,
}

/// Empties the cluster. Gives the objects to create, in Velero's order.
pub fn back_up(server: &mut Server, backup: Backup) -> Vec<Value> {
    let all = std::mem::take(&mut server.objects).into_values();
    let mut objects: Vec<Value> = all.filter(|object| is_restored(object, backup)).map(reset).collect();
    let first = ["PersistentVolumeClaim", "Secret", "ConfigMap", "Pod"];
    objects.sort_by_key(|object| first.iter().position(|kind| object["kind"] == *kind).unwrap_or(first.len()));
    objects
}

fn is_restored(object: &Value, backup: Backup) -> bool {
    let excluded = object["metadata"]["labels"]["velero.io/exclude-from-backup"] == "true";
    let wanted = match (object["kind"].as_str(), backup) {
        (Some("Job" | "Pod"), Backup::WithoutJobs) => false,
        (Some("Job"), _) if object["status"]["completionTime"].is_string() => false,
        (Some("Job"), Backup::WithEveryJob) => true,
        (Some("Pod"), _) if is_terminal(object) => false,
        _ => !excluded,
    };
    wanted && object["metadata"]["deletionTimestamp"].is_null()
}

/// Labels, annotations and finalizers stay.
fn reset(mut object: Value) -> Value {
    merge(&mut object, &json!({"status": null, "metadata": {"ownerReferences": null}}));
    if object["kind"] == "Pod" {
        merge(&mut object, &json!({"spec": {"nodeName": null}}));
    }
    object
}
