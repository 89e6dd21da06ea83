//! What happens between a Task's deletion and the removal of its finalizer.

use std::sync::Arc;

use jiff::Timestamp;
use kube::core::ObjectMeta;

use super::{
    Record, approvals, dependencies,
    events::Event,
    lock,
    ownership::{self, annotation, has_role},
    pass::{Hold, Pass, Planned, all, wait},
    pods, recovery, run, start,
    world::{Interest, TaskView, Write},
};
use crate::{
    api::{
        Cause, DeletionPolicy, Duration, Kind, Outcome, Reason, defaults,
        keys::{self, Role},
    },
    spec::{Compiled, Step, sources},
};

/// Takes the cleanup one step on.
pub fn advance(pass: &mut Pass) -> Planned<()> {
    let task = pass.world.task;
    let Some(deleted_at) = task.deleted_at.filter(|_| task.is_held()) else { return Ok(()) };
    pass.status.pending = None;
    pass.status.next_run_at = None;
    let namespace = pass.object(&Kind::NAMESPACE, pass.namespace()).or_else(|hold| match hold {
        Hold::Replan => Err(hold),
        _ => Ok(None),
    })?;
    if namespace.is_some_and(|namespace| !namespace["metadata"]["deletionTimestamp"].is_null()) {
        let_go(pass);
        return Ok(());
    }
    let limit = task
        .parsed_spec()
        .ok()
        .and_then(|spec| Duration::of(&spec.deletion_timeout))
        .unwrap_or(defaults::DELETION_TIMEOUT);
    let overdue = pass.exceeded(deleted_at, limit);
    let undone = match wind_down(pass, deleted_at, overdue) {
        Err(Hold::Wait(_, why)) if overdue => Some(format!("deletionTimeout ({limit:#}) passed: {why}")),
        Err(hold) => return Err(hold),
        Ok(undone) => undone,
    };
    match remove_everything(pass) {
        Err(Hold::Wait(_, why)) if overdue => pass.warnings.push(Event::cleanup_incomplete(why)),
        removed => removed?,
    }
    pass.warnings.extend(undone.map(Event::cleanup_incomplete));
    let_go(pass);
    Ok(())
}

/// Passes once nothing is left to run, with what could not be done.
fn wind_down(pass: &mut Pass, deleted_at: Timestamp, overdue: bool) -> Planned<Option<String>> {
    if pass.status.journal.uid != pass.world.task.uid && pass.stored_record()?.is_err() {
        // A first run makes its claim and copies before its record or status.
        if pass.owner.id.is_empty() {
            pass.owner.id.clone_from(&pass.world.task.uid);
        }
        return Ok(None);
    }
    recovery::recover(pass)?;
    approvals::take(pass);
    if let Some(run) = pass.world.status.active_run() {
        if overdue {
            let unfinished = pass.status.commands.iter().filter(|(_, command)| !command.phase.is_final());
            let names: Vec<&str> = unfinished.map(|(name, _)| name.as_str()).collect();
            let rest = if run.cause == Cause::Deletion { "" } else { ", and no Delete command ran" };
            return wait(Reason::Deleting, format!("{} did not finish{rest}", names.join(", ")));
        }
        run::advance(pass)?;
        return if pass.status.active_run().is_some() { wait(Reason::Deleting, "") } else { Err(Hold::Replan) };
    }
    lock::release(pass);
    let ticket = pass.status.lock.take_if(|ticket| !ticket.held);
    let Some(latest) = &pass.world.status.run else { return Ok(None) };
    let cleanup = if latest.cause == Cause::Deletion { None } else { cleanup(pass)? };
    let not_run = |hold| match (hold, &cleanup) {
        (Hold::Wait(reason, why), Some(_)) if overdue => Hold::Wait(reason, format!("no Delete command ran: {why}")),
        (hold, _) => hold,
    };
    pods::await_stopped(pass).map_err(not_run)?;
    if latest.cause == Cause::Deletion {
        return Ok((latest.outcome != Some(Outcome::Succeeded)).then(|| latest.message.clone()));
    }
    await_dependents(pass, deleted_at).map_err(not_run)?;
    match cleanup {
        Some(_) if overdue => wait(Reason::Deleting, "no Delete command ran"),
        Some((spec, record)) => start::start_cleanup(pass, &spec, record, ticket).and(Err(Hold::Replan)),
        None => Ok(None),
    }
}

/// The spec whose `Delete` commands are to run: the present one or, if that is invalid, the latest run's.
fn cleanup(pass: &mut Pass) -> Planned<Option<(Arc<Compiled>, Record)>> {
    if is_skipped(pass) || pass.status.journal.never_ran {
        return Ok(None);
    }
    let spec = match pass.world.spec {
        Ok(spec) => Some(spec),
        Err(_) => recovery::intact(pass)?.and_then(|record| run::frozen(pass, record)),
    };
    let Some(spec) = spec.filter(|spec| spec.steps.iter().any(Step::is_cleanup)) else { return Ok(None) };
    Ok(Some((spec.clone(), recovery::intact_or_new(pass)?)))
}

pub fn is_skipped(pass: &Pass) -> bool {
    pass.annotation(keys::REQUEST_SKIP_CLEANUP) == Some("true")
}

/// Dependents that are deleted along with the Task go first, also if their deletion comes a moment later.
fn await_dependents(pass: &mut Pass, deleted_at: Timestamp) -> Planned<()> {
    let (task, neighbours) = (pass.world.task, pass.world.neighbours);
    let mut dependents = neighbours.dependents(&task.key);
    dependents.retain(|other| other.key.namespace == task.key.namespace && other.is_held() && other.key != task.key);
    let leaving = |other: &&TaskView| {
        other.deleted_at.is_some() && dependencies::way_back(neighbours, task, &other.key).is_none()
    };
    let awaited = match dependents.iter().copied().find(leaving) {
        Some(other) => (other, "is being deleted too, and goes first"),
        None => match dependents.iter().find(|other| other.deleted_at.is_none()) {
            Some(other) if !pass.reached(deleted_at + dependencies::SETTLING) => {
                (*other, "may be about to be deleted too")
            }
            _ => return Ok(()),
        },
    };
    pass.interests.insert(Interest::Task(awaited.0.key.clone()));
    wait(Reason::WaitingForDependents, format!("Task {} depends on it and {}", awaited.0.key.name, awaited.1))
}

/// The record goes last: while it is there, the rest can be found.
fn remove_everything(pass: &mut Pass) -> Planned<()> {
    // An edit to `Retain` counts even if no run has followed it.
    let commands = pass.world.task.parsed_spec().map(|spec| spec.commands).unwrap_or_default();
    let is_retained = |kind: &Kind, meta: &ObjectMeta| {
        let mut entries = commands.iter().flat_map(|command| &command.publish);
        let name = meta.name.as_deref().unwrap_or_default();
        entries.any(|entry| entry.deletion_policy == DeletionPolicy::Retain && sources::publishes(entry, kind, name))
    };
    let jobs = ownership::delete_jobs(pass, u32::MAX);
    let (private, published) =
        (ownership::private_objects(pass), ownership::published(pass, [Kind::SECRET, Kind::CONFIG_MAP]));
    let (records, mut objects): (Vec<_>, Vec<_>) =
        private?.into_iter().partition(|(_, meta)| has_role(meta, Role::Record));
    objects.extend(
        published?.into_iter().filter(|(kind, meta)| {
            annotation(meta, keys::DELETION_POLICY) == Some("Delete") && !is_retained(kind, meta)
        }),
    );
    all(objects.iter().map(|(kind, meta)| pass.delete(kind, meta)).chain([jobs]))?;
    records.iter().try_for_each(|(kind, meta)| pass.delete(kind, meta))
}

/// Its pods are released when it is gone.
fn let_go(pass: &mut Pass) {
    let others = pass.world.task.finalizers.iter().filter(|name| *name != keys::TASK_FINALIZER).cloned().collect();
    pass.afterwards.push(Write::Finalizers(others));
    pass.leaving = true;
}
