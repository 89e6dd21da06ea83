//! The wait for an object that a Task depends on. `kstatus.rs` has the rules for each kind.

use serde_json::Value;

use super::kstatus::{self, NotReady};
use crate::{
    api::{Kind, ObjectDependency, Reason},
    plan::{
        blocked::{Blocked, Wait},
        common::calls,
        world::{Subscription, World},
    },
};

/// Succeeds once the object exists, has the labels and is ready, with the subscription that tells if that changes.
pub fn check(world: &World, wanted: &ObjectDependency) -> Result<Subscription, Blocked> {
    let kind = readable_kind(world, wanted)?;
    let name = format!("{kind} {}", wanted.name);
    let subscription = Subscription::Object(kind.clone(), wanted.name.clone());
    let object = calls::get_object(world, &kind, &wanted.name).map_err(|blocked| unreadable(&name, blocked))?;
    let readiness = object.map(|it| require_labels(it, wanted).and_then(|()| kstatus::check(&kind, it, world.now)));
    let wait = match readiness {
        Some(Ok(())) => return Ok(subscription),
        Some(Err(not_ready)) => wait_for(&name, not_ready),
        None => Wait::new(Reason::DependencyNotFound, format!("{name} does not exist")),
    };
    Err(wait.retry_on(subscription).into())
}

fn wait_for(name: &str, not_ready: NotReady) -> Wait {
    let in_progress = |why| Wait::new(Reason::DependencyNotReady, format!("waiting for {name}: {why}"));
    match not_ready {
        NotReady::InProgress(why) => in_progress(why),
        NotReady::InProgressUntil(why, time) => in_progress(why).retry_at(time),
        NotReady::Failed(why) => Wait::new(Reason::DependencyFailed, format!("{name} failed: {why}")),
    }
}

/// Words a refusal to read the object of this name as a fault of the dependency.
fn unreadable(name: &str, blocked: Blocked) -> Blocked {
    let Blocked::Waits(refused) = blocked else { return blocked };
    let message = format!("{name}: {}", refused.message);
    Wait { reason: Reason::DependencyUnreadable, message, ..refused }.into()
}

/// The kind of the object, in the version that the Task names, if the operator may read it.
fn readable_kind(world: &World, wanted: &ObjectDependency) -> Result<Kind, Wait> {
    let group = wanted.api_version.split_once('/').map_or("", |(group, _)| group);
    let allowed = &world.settings.dependency_kinds;
    if let Some(kind) = allowed.iter().find(|kind| kind.name == wanted.kind && kind.group() == group) {
        return Ok(Kind { api_version: wanted.api_version.clone().into(), ..kind.clone() });
    }
    let with_group = |kind: &Kind| format!("{}/{kind}", kind.group()).trim_start_matches('/').to_owned();
    let kinds: Vec<String> = allowed.iter().map(with_group).collect();
    let message = format!(
        "dependsOn[].object: the operator may not read {} of {}; it reads {}, and the chart's values can add more",
        wanted.kind,
        wanted.api_version,
        kinds.join(", ")
    );
    Err(Wait::new(Reason::DependencyUnreadable, message))
}

fn require_labels(object: &Value, wanted: &ObjectDependency) -> Result<(), NotReady> {
    match wanted.match_labels.iter().find(|(key, value)| object["metadata"]["labels"][*key] != **value) {
        Some((key, value)) => Err(NotReady::InProgress(format!("it does not have the label {key}={value}"))),
        None => Ok(()),
    }
}
