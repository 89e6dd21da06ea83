//! Finding the Task's record, or making a new one.

use std::{collections::BTreeMap, sync::Arc};

use super::calls;
use crate::{
    api::{Kind, Reason, TaskStatus},
    plan::{
        blocked::{Blocked, Wait},
        world::{Record, Subscription, Unusable, World},
    },
    render::record_name,
    spec::{Compiled, digest},
};

/// The stored record, if it is this Task's and can be read.
pub fn intact<'w>(world: &World<'w>, status: &TaskStatus) -> Result<Option<&'w Record>, Blocked> {
    Ok(calls::get_record(world)?.as_ref().ok().filter(|record| record.id == status.journal.id))
}

/// The stored record or, if that is lost, a new one. The status alone has all that decides whether a run is due.
pub fn intact_or_new(world: &World, status: &TaskStatus) -> Result<Record, Blocked> {
    let secret_to_replace = match calls::get_record(world)? {
        Ok(record) if record.id == status.journal.id => return Ok(record.clone()),
        Ok(of_earlier_task) => of_earlier_task.meta.clone(),
        Err(Unusable::Damaged(meta, _)) => Some(meta.clone()),
        Err(Unusable::Missing) => None,
        Err(Unusable::Foreign) => return Err(name_is_taken(world).into()),
    };
    let mut record = Record::new(&world.owner(status), world.entropy, world.task.spec.clone());
    record.meta = secret_to_replace;
    record.key_since = status.run_number() + 1;
    record.succeeded_params = status.last_success.as_ref().map(|success| full_params(world, &success.params));
    let templates = world.spec.iter().flat_map(|spec| &spec.templates);
    record.copy_templates(templates.filter(|template| status.journal.recorded_templates.contains(&template.digest)));
    record.replaces_lost_record = status.run.is_some();
    Ok(record)
}

/// The same, for a decision that saves the record.
pub fn writable(world: &World, status: &TaskStatus) -> Result<Record, Blocked> {
    let record = intact_or_new(world, status)?;
    require_writable(world)?;
    Ok(record)
}

/// The status has only the digest of a long param. The spec has its value, unless that has been edited since.
fn full_params(world: &World, shown: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let full_value = |name: &String, shown: &String| {
        let in_spec = world.spec.as_ref().ok().and_then(|spec| spec.spec.params.get(name));
        in_spec.filter(|value| digest::shown(value) == *shown).unwrap_or(shown).clone()
    };
    shown.iter().map(|(name, shown)| (name.clone(), full_value(name, shown))).collect()
}

/// Waits if the API server has refused to save the record. A decision that saves the record checks this first.
pub fn require_writable(world: &World) -> Result<(), Wait> {
    match &world.responses.record_refusal {
        Some(refusal) => Err(calls::refused(world, "save the record", refusal)),
        None => Ok(()),
    }
}

/// The wait of a Task whose record's name is that of someone else's Secret.
pub fn name_is_taken(world: &World) -> Wait {
    let name = record_name(&world.task.key.name);
    Wait::new(Reason::RecordDamaged, format!("Secret {name}, where its record belongs, is someone else's; remove it"))
        .retry_on(Subscription::Object(Kind::SECRET, name))
}

/// The spec that the latest run began with: the Task's own or, if that has been edited, the record's copy.
///
/// Anyone who can write Secrets can write a record, so its copy counts only if it has the digest that is in the status.
pub fn spec_of_latest_run<'w>(world: &World<'w>, status: &TaskStatus, record: &'w Record) -> Option<&'w Compiled> {
    let has_digest = |spec: &&Arc<Compiled>| spec.is_spec_of(&status.journal);
    let spec = world.spec.as_ref().ok().filter(has_digest).or_else(|| record.compiled().filter(has_digest))?;
    Some(spec)
}
