//! The scheduler: a pod without gates gets a node.

use serde_json::json;

use super::pod_status::set_condition;
use crate::server::{Key, Server, list};

/// True if it gave the pod a node.
pub fn bind(server: &mut Server, key: &Key) -> bool {
    let Some(pod) = server.objects.get(key) else { return false };
    let waits = pod["spec"]["nodeName"].is_null() && pod["metadata"]["deletionTimestamp"].is_null();
    if !waits || !list(&pod["spec"]["schedulingGates"]).is_empty() {
        return false;
    }
    let mut pod = pod.clone();
    pod["spec"]["nodeName"] = "node".into();
    set_condition(&mut pod["status"], json!({"type": "PodScheduled", "status": "True"}), &server.time());
    // A binding is no update, and leaves the generation alone.
    server.store(pod);
    true
}
