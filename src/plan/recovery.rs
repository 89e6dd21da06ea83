//! A Task that has no status of its own: a new one, or one that came back from a backup.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::{
    Record, Unusable,
    events::Event,
    pass::{ASK_AGAIN, Pass, Planned, wait},
    requests, run, trigger,
    world::Interest,
};
use crate::{
    api::{Cause, Kind, Reason, TaskStatus},
    render::record_name,
    spec::digest,
};

/// How long a restored Task waits for its record to be restored too.
const RESTORE_GRACE: SignedDuration = SignedDuration::from_secs(10);

/// Makes sure that the status is this Task's.
pub fn recover(pass: &mut Pass) -> Planned<()> {
    let task = pass.world.task;
    if pass.status.journal.uid == task.uid && !pass.status.journal.past_unknown {
        return Ok(());
    }
    let record = pass.stored_record()?;
    let saved = record.as_ref().ok().and_then(|record| Some((record.saved_status()?, record)));
    match (saved, record) {
        (Some((saved, _)), _) if never_began(pass, &saved) || is_torn_down(&saved) => begin(pass),
        (Some((saved, record)), _) if saved.run_number() >= pass.status.run_number() => {
            // Anyone who can write Secrets can write a record, so only the Task's own spec is run.
            let same_spec = pass.world.spec.as_ref().is_ok_and(|spec| spec.is_spec_of(&saved.journal));
            pass.status = saved;
            return restore(pass, record.parked && same_spec);
        }
        _ if pass.status.run.is_some() => return restore(pass, false),
        _ if pass.status.journal.past_unknown => {}
        (_, Err(Unusable::Missing)) => {
            // A Task that came with the finalizer has been seen before, by this cluster or another.
            if !pass.world.facts.newly_held && !pass.reached(task.created_at + RESTORE_GRACE) {
                pass.wake(pass.now + SignedDuration::from_secs(1));
                return wait(Reason::Settling, "it may come from a backup, so it waits a moment for its record");
            }
            begin(pass);
        }
        (_, Err(Unusable::Foreign)) => return foreign(pass),
        (_, Ok(_) | Err(Unusable::Damaged(..))) => {
            begin(pass);
            pass.status.journal.past_unknown = true;
            // These may have been acted on long ago.
            requests::take(pass);
        }
    }
    Ok(())
}

/// The record of a first run is saved before the status that begins it, and a crash can come between.
fn never_began(pass: &Pass, saved: &TaskStatus) -> bool {
    let owner = pass.world.task.key.owner(&saved.journal.id);
    saved.journal.uid == pass.world.task.uid
        && saved.active_run().is_some_and(|run| run.number == 1)
        && saved.commands.values().all(|command| command.started_at.is_none())
        && !pass.world.launches.keys().any(|name| owner.owns(name))
}

/// What the `Delete` commands have begun to remove is not there to carry on with.
fn is_torn_down(saved: &TaskStatus) -> bool {
    saved.run.as_ref().is_some_and(|run| run.cause == Cause::Deletion)
}

fn begin(pass: &mut Pass) {
    let uid = &pass.world.task.uid;
    pass.status.journal.uid.clone_from(uid);
    pass.status.journal.id.clone_from(uid);
    pass.status.journal.changed_at = Some(pass.now);
    pass.owner.id.clone_from(uid);
}

fn restore(pass: &mut Pass, can_go_on: bool) -> Planned<()> {
    pass.owner.id.clone_from(&pass.status.journal.id);
    pass.status.journal.uid.clone_from(&pass.world.task.uid);
    pass.status.journal.changed_at = Some(pass.now);
    pass.status.lock = None;
    if pass.status.active_run().is_some() && !can_go_on {
        run::abandon(pass, "the Task was restored from a copy taken during this run, so it may have run");
    }
    // Its spec may be newer than its record, and then it must not look ready for a moment.
    trigger::assess(pass)?;
    pass.commit_first()
}

fn foreign<T>(pass: &mut Pass) -> Planned<T> {
    let name = record_name(&pass.owner.name);
    pass.interests.insert(Interest::Object(Kind::SECRET, name.clone()));
    wait(Reason::RecordDamaged, format!("Secret {name}, where its record belongs, is someone else's; remove it"))
}

/// Holds back a Task of which nobody knows what it has run, until someone makes a request.
pub fn require_known_past(pass: &mut Pass) -> Planned<()> {
    if !pass.status.journal.past_unknown || pass.status.pending.is_some() {
        return Ok(());
    }
    let why = match pass.stored_record()? {
        Err(Unusable::Damaged(_, why)) => why,
        _ => "it is gone or incomplete",
    };
    pass.wake(pass.now + ASK_AGAIN * 2);
    let name = record_name(&pass.owner.name);
    let advice = "restore it, or annotate the Task with baton.run/run or baton.run/mark-succeeded";
    wait(Reason::RecordDamaged, format!("the record in Secret {name} cannot be read: {why}; {advice}"))
}

/// Writes a deleted record again. Without one, the Task would run again if it came back from a backup.
pub fn replace_deleted(pass: &mut Pass) {
    if !pass.world.has_record && pass.record.is_none() && pass.status.run.is_some() {
        intact_or_new(pass).and_then(|record| pass.save(record)).ok();
    }
}

/// The stored record, if it is this Task's and whole.
pub fn intact<'a>(pass: &mut Pass<'a>) -> Planned<Option<&'a Record>> {
    Ok(pass.stored_record()?.as_ref().ok().filter(|record| record.id == pass.owner.id))
}

/// The stored record or, in its place, a new one: the status knows all that decides a run.
pub fn intact_or_new(pass: &mut Pass) -> Planned<Record> {
    let meta = match pass.stored_record()? {
        Ok(record) if record.id == pass.owner.id => return Ok(record.clone()),
        Ok(other) => other.meta.clone(),
        Err(Unusable::Damaged(meta, _)) => Some(meta.clone()),
        Err(Unusable::Missing) => None,
        Err(Unusable::Foreign) => return foreign(pass),
    };
    if pass.status.run.is_some() && pass.world.facts.record_refusal.is_none() {
        pass.warnings.push(Event::warning(
            Reason::RecordDamaged,
            "The record was lost or damaged, and is made again from the status. rerunOn cannot see what changed meanwhile",
        ));
    }
    let mut record = Record::new(&pass.owner, pass.world.entropy, pass.world.task.spec.clone());
    record.meta = meta;
    record.key_since = pass.status.run_number() + 1;
    record.succeeded_params = pass.status.last_success.as_ref().map(|success| in_full(pass, &success.params));
    Ok(record)
}

/// The status has only the digest of a long param. The spec has its value, unless that has changed.
fn in_full(pass: &Pass, shown: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let present = |name: &str| pass.world.spec.as_ref().ok()?.spec.params.get(name);
    let value = |name, shown: &String| present(name).filter(|it| digest::shown(it) == *shown).unwrap_or(shown).clone();
    shown.iter().map(|(name, shown)| (name.clone(), value(name, shown))).collect()
}
