//! `baton.run/approve`. Each value is judged once, when it is first seen. It counts for the run that is active then,
//! or for the run that is due then, provided that this starts with the spec that the Task then has.

use super::{
    Urgency,
    events::Event,
    pass::{Pass, Planned, wait},
    requests,
};
use crate::{
    api::{DueApproval, Reason, TaskStatus, keys},
    spec::{digest, words::few},
};

/// How many values a Task remembers, so that one which a GitOps tool puts back is not taken for new.
const REMEMBERED: usize = 20;

/// Whether the operator has judged this value, so that setting it again has no effect.
pub fn is_seen(status: &TaskStatus, value: &str) -> bool {
    status.journal.seen_approvals.contains(&requests::mark(keys::REQUEST_APPROVE, value.trim()))
}

/// The runs and commands that a value names.
pub fn entries(value: &str) -> impl Iterator<Item = (u32, &str)> {
    value.split(',').filter_map(|entry| {
        let (run, command) = entry.trim().split_once('/')?;
        Some((run.parse().ok()?, command))
    })
}

/// Acts on a new value. `status.pending` must be up to date.
pub(super) fn take(pass: &mut Pass) {
    let due = due_run(pass);
    let is_due = |approval: &DueApproval| {
        due.as_ref().is_some_and(|due| (due.run, &due.spec_digest) == (approval.run, &approval.spec_digest))
    };
    pass.status.journal.due_approval.take_if(|approval| !is_due(approval));
    let Some(value) = new_value(pass) else { return };

    let active = pass.status.active_run().map(|run| run.number);
    let mut premature = Vec::new();
    for (run, command) in entries(value) {
        if active == Some(run) {
            approve(&mut pass.status, command);
            pass.urge(Urgency::First);
        } else if let Some(due) = due.as_ref().filter(|due| due.run == run) {
            pass.status.journal.due_approval.get_or_insert_with(|| due.clone()).commands.insert(command.into());
        } else {
            premature.extend((run > pass.status.run_number()).then(|| format!("{run}/{command}")));
            continue;
        }
        pass.status.handled_requests.approve = Some(digest::shown(value));
    }
    if !premature.is_empty() {
        pass.warnings.push(Event::approval_ignored(&few(premature)));
    }
}

/// Gives the run that has just been entered into the status what was approved while it was due.
pub(super) fn hand_to_new_run(status: &mut TaskStatus) {
    if let Some(approval) = status.journal.due_approval.take().filter(|approval| approval.run == status.run_number()) {
        approval.commands.iter().for_each(|command| approve(status, command));
    }
}

/// Waits for a command's approval, and says how to give it.
pub(super) fn await_one(pass: &Pass, run: u32, command: &str) -> Planned<()> {
    let entry = format!("{run}/{command}");
    let present = pass.annotation(keys::REQUEST_APPROVE).filter(|value| value.contains(&entry)).unwrap_or_default();
    let advice = match entries(present).any(|named| named == (run, command)) {
        true => "; its value is from before this run was due with this spec, so remove the annotation and set it again",
        false => "",
    };
    wait(Reason::AwaitingApproval, format!("waiting for the annotation {}={entry}{advice}", keys::REQUEST_APPROVE))
}

/// The run that is due, with no command approved yet. For a Task that is being deleted, that of its `Delete` commands.
fn due_run(pass: &Pass) -> Option<DueApproval> {
    let is_due = pass.status.pending.is_some() || pass.world.task.deleted_at.is_some();
    is_due.then(|| DueApproval {
        run: pass.status.run_number() + 1,
        spec_digest: pass.world.spec.as_ref().ok().map(|spec| spec.digests.all.clone()),
        ..DueApproval::default()
    })
}

/// The annotation's value, if it is new. From now on it counts as seen.
fn new_value<'a>(pass: &mut Pass<'a>) -> Option<&'a str> {
    let Some(value) = pass.annotation(keys::REQUEST_APPROVE).filter(|value| !value.is_empty()) else {
        pass.status.journal.seen_approvals.clear();
        return None;
    };
    let is_new = !is_seen(&pass.status, value);
    let mark = requests::mark(keys::REQUEST_APPROVE, value);
    requests::remember(&mut pass.status.journal.seen_approvals, vec![mark], REMEMBERED);
    is_new.then_some(value)
}

fn approve(status: &mut TaskStatus, command: &str) {
    if let Some(state) = status.commands.get_mut(command).filter(|state| !state.phase.is_final()) {
        state.approved = true;
        if state.reason == Some(Reason::AwaitingApproval) {
            state.explain(None);
        }
    }
}
