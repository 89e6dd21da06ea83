//! The pod garbage collector: it fails the pods that no kubelet will ever report on.

use serde_json::json;

use super::{Version, pod_status::set_condition};
use crate::{
    pod_api::is_terminal,
    server::{Key, Server},
};

/// How a node that was cut off is given up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NodeLoss {
    Deleted,
    OutOfService,
}

pub fn fail_if_unscheduled_and_deleted(server: &mut Server, key: &Key, version: Version) {
    let Some(pod) = server.objects.get(key) else { return };
    if pod["spec"]["nodeName"].is_null() && pod["metadata"]["deletionTimestamp"].is_string() {
        fail(server, key, version, false);
    }
}

/// The container statuses stay as the kubelet last reported them.
pub fn collect_from_lost_node(server: &mut Server, key: &Key, version: Version, loss: NodeLoss) {
    if loss == NodeLoss::OutOfService {
        // Only pods that are terminating are collected from such a node.
        server.delete(key);
    }
    fail(server, key, version, loss == NodeLoss::Deleted);
    server.delete_now(key);
}

fn fail(server: &mut Server, key: &Key, version: Version, with_condition: bool) {
    if server.objects.get(key).is_none_or(is_terminal) {
        return;
    }
    let time = server.time();
    let failed = server.update(key, |pod| {
        pod["status"]["phase"] = "Failed".into();
        if version == Version::V1_34 {
            pod["status"]["observedGeneration"] = pod["metadata"]["generation"].clone();
        }
        if with_condition {
            let message = "PodGC: node no longer exists";
            let condition =
                json!({"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC", "message": message});
            set_condition(&mut pod["status"], condition, &time);
        }
    });
    failed.unwrap();
}
