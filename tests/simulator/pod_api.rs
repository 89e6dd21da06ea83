//! What the API server does with pods: admission, defaults, and the grace period of a deletion.

use baton_operator::{cluster::Failure, plan::world::Refusal};
use serde_json::{Value, json};

use crate::server::{Server, list, text};

/// Why admission refuses every new pod.
#[derive(Clone, Copy, Debug)]
pub enum PodRefusal {
    Quota,
    NoServiceAccount,
}

pub fn is_terminal(pod: &Value) -> bool {
    matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
}

/// The seconds that a deletion gives an object. Only a pod that a kubelet may be running gets any.
pub fn grace_period(object: &Value) -> i64 {
    let running = object["spec"]["nodeName"].is_string() && !is_terminal(object);
    object["spec"]["terminationGracePeriodSeconds"].as_i64().filter(|_| running).unwrap_or(0)
}

impl Server {
    pub fn prepare_pod(&self, pod: &mut Value) -> Result<(), Failure> {
        if let Some(refusal) = self.pod_refusal {
            let why = match refusal {
                PodRefusal::Quota => "exceeded quota: pods, requested: pods=1, used: pods=0, limited: pods=0",
                PodRefusal::NoServiceAccount => {
                    "error looking up service account ns/default: serviceaccount \"default\" not found"
                }
            };
            let message = format!("pods {:?} is forbidden: {why}", text(&pod["metadata"]["name"]));
            return Err(Failure::Refused(Refusal { code: 403, message }));
        }
        let spec = &mut pod["spec"];
        spec["terminationGracePeriodSeconds"] = spec["terminationGracePeriodSeconds"].as_i64().unwrap_or(30).into();
        if let Some(container) = &self.injected_init_container {
            spec["initContainers"] = [std::slice::from_ref(container), list(&spec["initContainers"])].concat().into();
        }
        if let Some(container) = &self.injected_sidecar {
            spec["containers"] = [list(&spec["containers"]), std::slice::from_ref(container)].concat().into();
        }
        pod["status"] = json!({"phase": "Pending"});
        if !list(&pod["spec"]["schedulingGates"]).is_empty() {
            let time = self.time();
            pod["status"]["conditions"] = json!([{"type": "PodScheduled", "status": "False", "reason": "SchedulingGated", "lastTransitionTime": time}]);
        }
        Ok(())
    }
}
