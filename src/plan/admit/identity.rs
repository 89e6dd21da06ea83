//! Tells a new Task from one that came back from a backup. Neither has a status that was written for its UID.

use jiff::SignedDuration;

use crate::{
    api::{Cause, Reason, RunOn, TaskStatus},
    plan::{
        blocked::{Blocked, Wait},
        common::{calls, record},
        decision::Decision,
        time::RETRY_REFUSED,
        world::{Unusable, World},
    },
    render::record_name,
    spec::Compiled,
};

/// How long a restored Task waits for its record to be restored too.
const RESTORE_GRACE: SignedDuration = SignedDuration::from_secs(10);
/// How often it looks for the record meanwhile.
const RESTORE_POLL: SignedDuration = SignedDuration::from_secs(1);

/// How long it waits for its templates, which come back with all other objects of their kind.
const TEMPLATE_GRACE: SignedDuration = SignedDuration::from_mins(10);

/// What is known of a Task's past.
#[derive(Debug, PartialEq)]
pub enum Identity {
    /// Its status says all that is known.
    Known,
    /// It has none.
    New,
    /// It has a record that cannot be read, and no status.
    PastUnknown,
    /// It came back from a backup.
    Restored {
        /// The status in its record, unless its own is newer.
        saved_status: Option<Box<TaskStatus>>,
        /// If a run was active, no command of it was running, and its spec is still the Task's.
        can_continue_run: bool,
    },
}

pub fn find(world: &World, status: &TaskStatus) -> Result<Identity, Blocked> {
    if status.journal.uid == world.task.uid && !status.journal.past_unknown {
        return Ok(Identity::Known);
    }
    let stored = calls::get_record(world)?;
    if let Ok(record) = stored
        && let Some(saved) = record.saved_status()
    {
        // What the `Delete` commands have begun to remove is not there to carry on with.
        let was_being_deleted = saved.run.as_ref().is_some_and(|run| run.cause == Cause::Deletion);
        if was_being_deleted || is_unstarted_first_run(world, &saved) {
            return Ok(Identity::New);
        }
        if saved.run_number() >= status.run_number() {
            if record.idle && world.task.deleted_at.is_none() {
                await_restored_templates(world)?;
            }
            // Anyone who can write Secrets can write a record, so only the Task's own spec is run.
            let has_same_spec = world.spec.as_ref().is_ok_and(|spec| spec.is_spec_of(&saved.journal));
            let can_continue_run = record.idle && has_same_spec;
            return Ok(Identity::Restored { saved_status: Some(Box::new(saved)), can_continue_run });
        }
    }
    if status.run.is_some() {
        return Ok(Identity::Restored { saved_status: None, can_continue_run: false });
    }
    if status.journal.past_unknown {
        return Ok(Identity::Known);
    }
    match stored {
        Err(Unusable::Missing) => await_restored_record(world).map(|()| Identity::New),
        Err(Unusable::Foreign) => Err(record::name_is_taken(world).into()),
        Ok(_) | Err(Unusable::Damaged(..)) => Ok(Identity::PastUnknown),
    }
}

/// The record of a first run is saved before the status that starts the run, and a crash can come between the two.
fn is_unstarted_first_run(world: &World, saved: &TaskStatus) -> bool {
    let owner = world.owner(saved);
    saved.journal.uid == world.task.uid
        && saved.active_run().is_some_and(|run| run.number == 1)
        && saved.commands.values().all(|command| command.started_at.is_none())
        && !world.jobs.keys().any(|name| owner.owns(name))
}

/// A Task that arrived with the finalizer has been seen before, by this cluster or another, and may have a record.
fn await_restored_record(world: &World) -> Result<(), Blocked> {
    let grace_ends_at = world.task.created_at + RESTORE_GRACE;
    if world.responses.added_finalizer || grace_ends_at <= world.now {
        return Ok(());
    }
    let wait = Wait::new(Reason::Settling, "it may come from a backup, so it waits a moment for its record");
    Err(wait.retry_at(grace_ends_at.min(world.now + RESTORE_POLL)).into())
}

/// A backup may bring back a template after the Task. Only with it can a run be seen to have the Task's spec.
fn await_restored_templates(world: &World) -> Result<(), Wait> {
    let grace_ends_at = world.task.created_at + TEMPLATE_GRACE;
    match world.template_obstacle {
        Some((Reason::TemplateNotFound, why)) if world.now < grace_ends_at => {
            Err(Wait::new(Reason::TemplateNotFound, why).retry_at(grace_ends_at))
        }
        _ => Ok(()),
    }
}

/// Holds back a Task of which nobody knows what it has run, until someone makes a request.
pub fn require_known_past(world: &World, status: &TaskStatus) -> Result<(), Blocked> {
    if !status.journal.past_unknown || status.pending.is_some() {
        return Ok(());
    }
    let why = match calls::get_record(world)? {
        Err(Unusable::Damaged(_, why)) => why,
        _ => "it is gone or incomplete",
    };
    let name = record_name(&world.task.key.name);
    let advice = "restore it, or annotate the Task with baton.run/run or baton.run/mark-succeeded";
    let wait = Wait::new(Reason::RecordDamaged, format!("the record in Secret {name} cannot be read: {why}; {advice}"));
    Err(wait.retry_at(world.now + RETRY_REFUSED * 2).into())
}

/// Ends a run of which it is not known what it has done. No handler runs, since it may have run already.
pub fn abandon_run(world: &World, why: &'static str) -> Decision<'static> {
    let has_failure_handler =
        |spec: &Compiled| spec.commands.iter().any(|command| command.definition.run_on == RunOn::Failure);
    Decision::RunAbandoned { why, may_be_undone: world.spec.as_deref().map_or(true, has_failure_handler) }
}
