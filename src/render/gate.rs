//! The scheduling gate that every pod starts behind.
//!
//! Baton removes it once the Job's status names the pod. So a pod that no Job names has certainly not run.

use serde_json::{Value, json};

use super::json::push;
use crate::api::keys;

/// Puts a pod's spec behind the gate.
pub fn close(pod: &mut Value) {
    let node = pod.as_object_mut().and_then(|fields| fields.remove("nodeName"));
    if let Some(node) = node.filter(|node| node != "") {
        steer_to(pod, &node);
    }
    let gate = json!({"name": keys::POD_GATE});
    if !pod["schedulingGates"].as_array().is_some_and(|gates| gates.contains(&gate)) {
        push(&mut pod["schedulingGates"], gate);
    }
}

/// Kubernetes allows no gate beside `nodeName`, so the scheduler is left only that node. A pod
/// with `nodeName` is not kept off it by a cordon or another `NoSchedule` taint, and neither is this.
fn steer_to(pod: &mut Value, node: &Value) {
    let only = json!({"key": "metadata.name", "operator": "In", "values": [node]});
    let required = &mut pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    match required["nodeSelectorTerms"].as_array_mut().filter(|terms| !terms.is_empty()) {
        Some(terms) => terms.iter_mut().for_each(|term| push(&mut term["matchFields"], only.clone())),
        None => required["nodeSelectorTerms"] = json!([{"matchFields": [only]}]),
    }
    push(&mut pod["tolerations"], json!({"operator": "Exists", "effect": "NoSchedule"}));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_named_node_narrows_each_of_the_pods_own_terms() {
        let terms = |terms| json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
        let zone = json!([{"key": "zone", "operator": "Exists"}]);
        let mut pod = json!({"nodeName": "n", "affinity": terms(json!([{"matchExpressions": zone}, {}]))});
        close(&mut pod);
        let only = json!([{"key": "metadata.name", "operator": "In", "values": ["n"]}]);
        assert_eq!(
            pod["affinity"],
            terms(json!([{"matchExpressions": zone, "matchFields": only}, {"matchFields": only}]))
        );
        assert_eq!((&pod["nodeName"], &pod["schedulingGates"][0]["name"]), (&Value::Null, &keys::POD_GATE.into()));
    }
}
