//! The status that a kubelet reports for a pod.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::worker::{Container, Exit, State, Stop, Worker};
use crate::server::{list, merge};

fn stamp(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// Adds or replaces a condition. Its time changes only with its status.
pub fn set_condition(status: &mut Value, mut condition: Value, time: &str) {
    let mut conditions = list(&status["conditions"]).to_vec();
    let old = conditions.iter().position(|it| it["type"] == condition["type"]);
    let unchanged = old.map(|old| &conditions[old]).filter(|old| old["status"] == condition["status"]);
    condition["lastTransitionTime"] = unchanged.map_or(time.into(), |old| old["lastTransitionTime"].clone());
    match old {
        Some(old) => conditions[old] = condition,
        None => conditions.push(condition),
    }
    status["conditions"] = conditions.into();
}

/// Brings the containers and conditions up to date. The phase stays short of a terminal one.
pub fn show_containers(status: &mut Value, worker: &Worker, time: &str) {
    let regular = || worker.containers.iter().filter(|it| !it.is_init);
    status["phase"] = if regular().any(Container::is_waiting) { "Pending" } else { "Running" }.into();
    status["startTime"] = stamp(worker.admitted_at).into();
    for (field, is_init) in [("initContainerStatuses", true), ("containerStatuses", false)] {
        let mut containers: Vec<_> = worker.containers.iter().filter(|it| it.is_init == is_init).collect();
        if !is_init {
            containers.sort_by_key(|it| &it.name);
        }
        if !containers.is_empty() {
            status[field] = containers.into_iter().map(|it| container_status(worker, it)).collect();
        }
    }
    let ready = regular().all(Container::is_running);
    let conditions = [
        ("PodReadyToStartContainers", worker.sandbox_at.is_some()),
        ("Initialized", worker.is_initialized()),
        ("Ready", ready),
        ("ContainersReady", ready),
        ("PodScheduled", true),
    ];
    for (kind, holds) in conditions {
        set_condition(status, json!({"type": kind, "status": if holds { "True" } else { "False" }}), time);
    }
}

fn container_status(worker: &Worker, container: &Container) -> Value {
    let id = |restarts: u32| format!("containerd://{}-{}-{restarts}", worker.uid, container.name);
    let state = match &container.state {
        State::Waiting(Some((reason, message))) => json!({"waiting": {"reason": reason, "message": message}}),
        State::Waiting(None) if worker.containers[0].is_init => json!({"waiting": {"reason": "PodInitializing"}}),
        State::Waiting(None) => json!({"waiting": {"reason": "ContainerCreating"}}),
        State::Running { since, .. } => json!({"running": {"startedAt": stamp(*since)}}),
        State::Ended(exit) => terminated(exit, &id(container.restarts)),
    };
    let mut status = json!({
        "name": container.name,
        "image": container.image,
        "ready": container.is_running(),
        "started": container.is_running(),
        "restartCount": container.restarts,
        "lastState": container.last.as_ref().map_or(json!({}), |exit| terminated(exit, &id(container.restarts - 1))),
    });
    status["state"] = state;
    if !container.is_waiting() {
        status["containerID"] = id(container.restarts).into();
    }
    status
}

fn terminated(exit: &Exit, id: &str) -> Value {
    let reason = match (exit.started_at, exit.code) {
        (None, _) => "StartError",
        (_, 0) => "Completed",
        _ => "Error",
    };
    let mut state = json!({
        "exitCode": exit.code,
        "reason": reason,
        "startedAt": stamp(exit.started_at.unwrap_or(Timestamp::UNIX_EPOCH)),
        "finishedAt": stamp(exit.finished_at),
        "containerID": id,
    });
    if !exit.message.is_empty() {
        state["message"] = exit.message.clone().into();
    }
    json!({"terminated": state})
}

/// Sets the terminal phase, and what the kubelet holds back until then: the reason and its own `DisruptionTarget`.
pub fn show_phase(status: &mut Value, worker: &Worker, stop: Stop, time: &str) {
    let succeeded = worker.containers.iter().filter(|it| !it.is_init).all(|it| it.exit_code() == Some(0));
    let failure = |reason: &str, message: &str| json!({"phase": "Failed", "reason": reason, "message": message});
    let low = "The node was low on resource: memory.";
    let patch = match stop {
        Stop::Deadline => failure("DeadlineExceeded", "Pod was active on the node longer than the specified deadline"),
        Stop::NodePressure => failure("Evicted", low),
        Stop::StorageLimit if !succeeded => failure("Evicted", "Pod ephemeral local storage usage exceeds its limit."),
        _ => json!({"phase": if succeeded { "Succeeded" } else { "Failed" }}),
    };
    merge(status, &patch);
    if stop == Stop::NodePressure {
        let condition =
            json!({"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet", "message": low});
        set_condition(status, condition, time);
    }
    set_condition(status, json!({"type": "PodReadyToStartContainers", "status": "False"}), time);
}

/// In its last report the kubelet makes up an end for the containers whose turn had come and that never started.
pub fn make_up_ends(status: &mut Value, worker: &Worker) {
    let message = "The container could not be located when the pod was terminated";
    let unknown = json!({"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown", "message": message}});
    let (field, count) =
        if worker.is_initialized() { ("containerStatuses", usize::MAX) } else { ("initContainerStatuses", 1) };
    for container in status[field].as_array_mut().unwrap().iter_mut().take(count) {
        if container["state"]["waiting"].is_object() {
            container["state"] = unknown.clone();
        }
    }
}

/// Drops all that the kubelet had reported but the phase. Conditions of others stay.
pub fn wipe(status: &mut Value, worker: &Worker) {
    let others: Vec<_> = list(&status["conditions"]).iter().filter(|it| it["type"] == "DisruptionTarget").collect();
    let conditions = (!others.is_empty()).then_some(others);
    let patch = json!({
        "startTime": stamp(worker.admitted_at),
        "conditions": conditions,
        "containerStatuses": null,
        "initContainerStatuses": null,
    });
    merge(status, &patch);
}

pub fn show_rejection(status: &mut Value, reason: &str) {
    merge(status, &json!({"phase": "Failed", "reason": reason, "message": format!("Pod was rejected: {reason}")}));
}
