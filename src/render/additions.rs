//! What Baton adds to a command's pod, each with a way to take it out again, to find what a refusal is about.

use serde_json::Value;

use super::{job::DO_NOT_DISRUPT, json::containers_mut, steps::is_step};
use crate::api::keys;

/// One thing that Baton adds.
pub struct Addition {
    /// What it is, and what to do if it is refused.
    pub advice: &'static str,
    /// Takes it out of a pod or a pod template, given the name of the attempt's input Secret.
    remove: fn(&mut Value, Option<&str>),
}

impl Addition {
    /// The pod or Job without it, if it has it.
    pub fn removed_from(&self, object: &Value, input_secret: Option<&str>) -> Option<Value> {
        let mut without = object.clone();
        (self.remove)(pod_of(&mut without), input_secret);
        (without != *object).then_some(without)
    }
}

/// The agent's containers.
pub const AGENT: Addition = Addition {
    advice: "Baton adds the container baton-agent to carry out file outputs, and the pod is admitted only without it; \
        allow it and make room for it, or use outputs with source: Log",
    remove: remove_agent,
};

const ALL: [Addition; 6] = [
    AGENT,
    Addition {
        advice: "Baton adds variables for itself and for inputs, and the pod is admitted only without them; \
            allow them, or use inputs with as: File",
        remove: remove_variables,
    },
    Addition {
        advice: "Baton adds volumes named baton-* for the script, inputs, outputs and workspace, and the pod is \
            admitted only without them; allow them",
        remove: remove_volumes,
    },
    Addition {
        advice: "Baton adds a preStop hook to learn of a stop, and the pod is admitted only without it; allow it",
        remove: remove_stop_hook,
    },
    Addition {
        advice: "Baton adds annotations that keep autoscalers from evicting the pod, and it is admitted only without \
            them; allow them, or set them in pod.annotations",
        remove: remove_annotations,
    },
    Addition {
        advice: "Baton adds the scheduling gate baton.run/once so that nothing runs twice, and the pod is admitted \
            only without it; allow it",
        remove: remove_gate,
    },
];

/// The pod or Job without its first addition, then without the second too, and so on to the command's bare pod.
pub fn removed_in_turn(object: &Value, input_secret: Option<&str>) -> Vec<(Addition, Value)> {
    let mut stages: Vec<(Addition, Value)> = Vec::new();
    for addition in ALL {
        let before = stages.last().map_or(object, |(_, stage)| stage);
        if let Some(after) = addition.removed_from(before, input_secret) {
            stages.push((addition, after));
        }
    }
    stages
}

/// A pod itself, or a Job's template for one.
pub fn pod_of(object: &mut Value) -> &mut Value {
    if object["spec"]["template"].is_object() { &mut object["spec"]["template"] } else { object }
}

fn remove_agent(pod: &mut Value, _: Option<&str>) {
    for list in ["initContainers", "containers"] {
        remove(&mut pod["spec"], list, |container| keys::is_agent_container(name(container)));
    }
}

fn remove_variables(pod: &mut Value, input_secret: Option<&str>) {
    let is_input =
        |variable: &Value| input_secret.is_some_and(|it| variable["valueFrom"]["secretKeyRef"]["name"] == it);
    for container in containers_mut(&mut pod["spec"]) {
        remove(container, "env", |variable| name(variable).starts_with("BATON_") || is_input(variable));
    }
}

fn remove_volumes(pod: &mut Value, _: Option<&str>) {
    let is_baton_s = |volume: &Value| name(volume).starts_with("baton-");
    remove(&mut pod["spec"], "volumes", is_baton_s);
    containers_mut(&mut pod["spec"]).for_each(|container| remove(container, "volumeMounts", is_baton_s));
}

fn remove_stop_hook(pod: &mut Value, _: Option<&str>) {
    let has_hook = |container: &&mut Value| name(container) == keys::MAIN_CONTAINER || is_step(container);
    for container in containers_mut(&mut pod["spec"]).filter(has_hook).filter_map(Value::as_object_mut) {
        container.remove("lifecycle");
    }
}

fn remove_annotations(pod: &mut Value, _: Option<&str>) {
    if let Some(annotations) = pod.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, value| !DO_NOT_DISRUPT.contains(&(key, value.as_str().unwrap_or_default())));
    }
}

fn remove_gate(pod: &mut Value, _: Option<&str>) {
    remove(&mut pod["spec"], "schedulingGates", |gate| name(gate) == keys::POD_GATE);
}

fn remove(object: &mut Value, list: &str, is_added: impl Fn(&Value) -> bool) {
    let Some(fields) = object.as_object_mut() else { return };
    let Some(entries) = fields.get_mut(list).and_then(Value::as_array_mut).filter(|it| !it.is_empty()) else { return };
    entries.retain(|entry| !is_added(entry));
    if entries.is_empty() {
        fields.remove(list);
    }
}

fn name(entry: &Value) -> &str {
    entry["name"].as_str().unwrap_or_default()
}
