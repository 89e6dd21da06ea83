//! Whether an object that a Task depends on is ready.

use serde_json::Value;

use crate::{
    api::{Kind, ObjectDependency, Reason},
    plan::{
        blocked::{Blocked, Wait},
        common::calls,
        world::{Subscription, World},
    },
};

#[derive(Debug, PartialEq)]
enum State {
    Ready,
    Not(String),
    Failed(String),
}

/// Succeeds once the object exists, has the labels and is ready, with the subscription that tells if that changes.
pub fn check(world: &World, wanted: &ObjectDependency) -> Result<Subscription, Blocked> {
    let kind = readable_kind(world, wanted)?;
    let name = format!("{kind} {}", wanted.name);
    let object = calls::get_object(world, &kind, &wanted.name).map_err(|blocked| match blocked {
        Blocked::Waits(refused) => {
            let message = format!("{name}: {}", refused.message);
            Wait { reason: Reason::DependencyUnreadable, message, ..refused }.into()
        }
        needs => needs,
    })?;
    let (reason, message) = match object.map(|object| labelled_state(&kind, object, wanted)) {
        Some(State::Ready) => return Ok(Subscription::Object(kind, wanted.name.clone())),
        Some(State::Not(why)) => (Reason::DependencyNotReady, format!("waiting for {name}: {why}")),
        Some(State::Failed(why)) => (Reason::DependencyFailed, format!("{name} failed: {why}")),
        None => (Reason::DependencyNotFound, format!("{name} does not exist")),
    };
    Err(Wait::new(reason, message).retry_on(Subscription::Object(kind, wanted.name.clone())).into())
}

/// The kind of the object, in the version that the Task names, if the operator may read it.
fn readable_kind(world: &World, wanted: &ObjectDependency) -> Result<Kind, Wait> {
    let group = wanted.api_version.split_once('/').map_or("", |(group, _)| group);
    let allowed = &world.settings.dependency_kinds;
    if let Some(kind) = allowed.iter().find(|kind| kind.name == wanted.kind && kind.group() == group) {
        return Ok(Kind { api_version: wanted.api_version.clone().into(), ..kind.clone() });
    }
    let kinds: Vec<String> = allowed.iter().map(|kind| format!("{}/{kind}", kind.group())).collect();
    let message = format!(
        "dependsOn[].object: the operator may not read {} of {}; it reads {}, and the chart's values can add more",
        wanted.kind,
        wanted.api_version,
        kinds.join(", ")
    );
    Err(Wait::new(Reason::DependencyUnreadable, message))
}

fn labelled_state(kind: &Kind, object: &Value, wanted: &ObjectDependency) -> State {
    match wanted.match_labels.iter().find(|(key, value)| object["metadata"]["labels"][*key] != **value) {
        Some((key, value)) => State::Not(format!("it does not have the label {key}={value}")),
        None => state(kind, object),
    }
}

/// The rules of kstatus, with one difference: a Job must be complete, and not merely have started.
fn state(kind: &Kind, object: &Value) -> State {
    let (spec, status) = (&object["spec"], &object["status"]);
    let conditions = || status["conditions"].as_array().into_iter().flatten();
    let condition = |name: &str| conditions().find(|it| it["type"] == name).unwrap_or(&Value::Null);
    let holds = |name: &str| condition(name)["status"] == "True";
    let why = |name: &str| condition(name)["reason"].as_str().unwrap_or(name).to_owned();
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    let replicas = spec["replicas"].as_i64().unwrap_or(1);
    let short = |wanted: i64, fields: &[&str]| {
        let field = fields.iter().find(|field| count(field) < wanted)?;
        Some(State::Not(format!("{field} is {} of {wanted}", count(field))))
    };
    let surplus = || (count("replicas") > replicas).then(|| State::Not("old pods are still there".into()));
    let unless = |ready: bool, why: &str| (!ready).then(|| State::Not(why.into()));
    let workload = kind.group() == "apps";

    if !object["metadata"]["deletionTimestamp"].is_null() {
        return State::Not("it is being deleted".into());
    }
    let observed = &status["observedGeneration"];
    if (workload || !observed.is_null()) && *observed != object["metadata"]["generation"] || holds("Reconciling") {
        return State::Not("its controller has not caught up with it".into());
    }
    let obstacle = match (kind.group(), &*kind.name) {
        _ if holds("Stalled") => Some(State::Failed(why("Stalled"))),
        ("apps", "Deployment") if why("Progressing") == "ProgressDeadlineExceeded" => {
            Some(State::Failed(why("Progressing")))
        }
        ("apps", "Deployment") => {
            let rolled_out =
                why("Progressing") == "NewReplicaSetAvailable" || spec["progressDeadlineSeconds"] == i32::MAX;
            (short(replicas, &["replicas", "updatedReplicas", "availableReplicas", "readyReplicas"]).or_else(surplus))
                .or_else(|| unless(rolled_out && holds("Available"), "its rollout is not complete"))
        }
        ("apps", "StatefulSet") if spec["updateStrategy"]["type"] == "OnDelete" => short(replicas, &["readyReplicas"]),
        ("apps", "StatefulSet") => short(replicas, &["replicas", "readyReplicas"]).or_else(surplus).or_else(|| {
            match spec["updateStrategy"]["rollingUpdate"]["partition"].as_i64() {
                Some(partition) => short(replicas - partition, &["updatedReplicas"]),
                None => unless(status["currentRevision"] == status["updateRevision"], "its rollout is not complete"),
            }
        }),
        ("apps", "DaemonSet") => {
            let fields = ["currentNumberScheduled", "updatedNumberScheduled", "numberAvailable", "numberReady"];
            short(count("desiredNumberScheduled"), &fields)
        }
        ("batch", "Job") if holds("Failed") => Some(State::Failed(why("Failed"))),
        ("batch", "Job") => unless(holds("Complete"), "it is not complete"),
        ("", "PersistentVolumeClaim") => unless(status["phase"] == "Bound", "it is not bound"),
        _ => unless(holds("Ready") || condition("Ready").is_null(), &format!("it is not Ready: {}", why("Ready"))),
    };
    obstacle.unwrap_or(State::Ready)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_are_ready_by_the_rules_of_their_kind() {
        let rolled = "conditions: [{type: Available, status: 'True'}, {type: Progressing, status: 'True', reason: NewReplicaSetAvailable}]";
        let counts = "updatedReplicas: 1, availableReplicas: 1, readyReplicas: 1";
        let table = [
            ("apps/Deployment", format!("observedGeneration: 2, replicas: 1, {counts}, {rolled}"), "Ready"),
            ("apps/Deployment", format!("observedGeneration: 1, replicas: 1, {counts}, {rolled}"), "not caught up"),
            ("apps/Deployment", format!("observedGeneration: 2, replicas: 2, {counts}, {rolled}"), "old pods"),
            (
                "apps/Deployment",
                "observedGeneration: 2, conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]".into(),
                "Failed",
            ),
            ("apps/StatefulSet", format!("observedGeneration: 2, replicas: 1, {counts}"), "Ready"),
            ("apps/StatefulSet", format!("observedGeneration: 2, replicas: 1, {counts}, updateRevision: b"), "rollout"),
            ("apps/DaemonSet", String::new(), "not caught up"),
            (
                "apps/DaemonSet",
                "observedGeneration: 2, desiredNumberScheduled: 2, currentNumberScheduled: 1".into(),
                "1 of 2",
            ),
            ("batch/Job", "active: 1, startTime: x".into(), "not complete"),
            ("batch/Job", "conditions: [{type: Complete, status: 'True'}]".into(), "Ready"),
            ("batch/Job", "conditions: [{type: Failed, status: 'True'}]".into(), "Failed"),
            ("example.com/Thing", String::new(), "Ready"),
            ("example.com/Thing", "conditions: [{type: Ready, status: 'False', reason: Busy}]".into(), "Busy"),
            ("example.com/Thing", "conditions: [{type: Stalled, status: 'True'}]".into(), "Failed"),
        ];
        for (name, status, expected) in table {
            let (group, name) = name.split_once('/').unwrap();
            let kind = Kind { name: name.into(), api_version: format!("{group}/v1").into(), plural: "".into() };
            let object =
                serde_saphyr::from_str(&format!("{{metadata: {{generation: 2}}, status: {{{status}}}}}")).unwrap();
            let found = state(&kind, &object);
            let matches =
                if expected == "Ready" { found == State::Ready } else { format!("{found:?}").contains(expected) };
            assert!(matches, "{name} with {status} is {found:?}");
        }
    }
}
