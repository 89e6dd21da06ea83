//! Whether a run is due, and why.

use super::{
    events::Event,
    pass::{Pass, Planned},
    recovery, requests, run, schedule, watched,
};
use crate::{
    api::{Cause, CommandPhase, Outcome, Pending, Requests, RunOn, TaskSpec, TaskStatus, Trigger},
    spec::{self, Compiled, Step, canonical::Part},
};

/// The part of this spec that starts a run if it differs from the latest run's. `None` if no edit starts one.
pub fn deciding_part(status: &TaskStatus, spec: &Compiled) -> Option<Part> {
    if is_spent(status, &spec.spec) {
        return None;
    }
    match (spec.spec.trigger(), status.run.as_ref().and_then(|run| run.outcome)) {
        (Trigger::Manual, _) => None,
        (Trigger::OnParamChange, _) => Some(Part::Params),
        (_, None | Some(Outcome::Succeeded)) => Some(Part::Work),
        (_, Some(Outcome::Failed)) if have_only_handlers_failed(status, spec) => Some(Part::All),
        (_, Some(Outcome::Failed | Outcome::Cancelled)) => Some(Part::AllButHandlers),
    }
}

/// Why this spec would make a run due by itself, if it would.
pub fn edit_cause(status: &TaskStatus, spec: &Compiled) -> Option<Cause> {
    let part = deciding_part(status, spec)?;
    if status.run.is_none() {
        return Some(Cause::Created);
    }
    if spec.matches_latest_run(part, status) {
        return None;
    }
    // A fixed handler gets another try, and the work that is done stays done.
    let keeps_work = part == Part::All && spec.matches_latest_run(Part::Work, status);
    Some(if keeps_work { Cause::Resume } else { Cause::SpecChange })
}

/// Whether the latest run, which failed, left all of its work in a state that `resume` keeps.
fn have_only_handlers_failed(status: &TaskStatus, spec: &Compiled) -> bool {
    let is_done = |step: &Step| {
        status.commands.get(&step.command.name).is_some_and(|state| match state.phase {
            CommandPhase::Succeeded => !state.fingerprint.is_empty(),
            CommandPhase::Skipped => true,
            _ => false,
        })
    };
    spec.steps.iter().filter(|step| step.command.run_on == RunOn::Success).all(is_done)
}

/// Whether only a request may start another run.
pub(super) fn is_spent(status: &TaskStatus, spec: &TaskSpec) -> bool {
    status.journal.past_unknown || spec.trigger() == Trigger::Once && status.last_success.is_some()
}

/// Whether `rerunOn` can start a run.
pub fn may_rerun(status: &TaskStatus, spec: &TaskSpec) -> bool {
    !spec.rerun_on.is_empty() && status.run.is_some() && !is_spent(status, spec)
}

/// Of several reasons for one run, the one that the run is known by. `other` is neither a request nor an edit.
pub fn leading_cause(requests: &Requests, edit: Option<Cause>, other: Option<Cause>) -> Option<Cause> {
    (requests.mark_succeeded.is_some().then_some(Cause::MarkSucceeded))
        .or(edit.filter(|cause| *cause == Cause::Created))
        .or(requests.run.is_some().then_some(Cause::Request))
        .or(requests.resume.is_some().then_some(Cause::Resume))
        .or(edit)
        .or(other)
}

/// Brings `status.pending` up to date. Requests and scheduled times stay in it until a run
/// answers them; a change is looked at afresh, so one that is undone in time starts nothing.
pub(super) fn assess(pass: &mut Pass) -> Planned<()> {
    let earlier = pass.status.pending.take();
    let new = requests::take(pass);
    let mut requests = requests::merged(earlier.as_ref().map_or(&Requests::default(), |it| &it.requests), &new);
    let mut scheduled_for = earlier.and_then(|pending| pending.scheduled_for);
    let (mut edit, mut outside) = (None, Ok(None));
    if new.mark_succeeded.is_some() {
        pass.status.journal.marked_work = None;
    }
    if let Ok(spec) = pass.world.spec {
        scheduled_for = schedule::due(pass, spec, scheduled_for);
        complete_digests(pass, spec);
        withdraw_outdated_mark(pass, spec, &mut requests);
        edit = edit_cause(&pass.status, spec);
        outside = watched::changed(pass, spec);
    }
    let other =
        scheduled_for.map(|_| Cause::Schedule).or(outside.clone().unwrap_or_default()).or(pass.status.journal.owed);
    pass.status.pending = leading_cause(&requests, edit, other).map(|cause| Pending { cause, requests, scheduled_for });
    outside?;
    recovery::require_known_past(pass)
}

/// Brings a status of format 1 up to date: from the present spec or, if that was edited since, from the record's.
fn complete_digests(pass: &mut Pass, spec: &Compiled) {
    spec.complete_digests(&mut pass.status);
    if !spec::has_all_digests(&pass.status)
        && let Ok(Some(record)) = recovery::intact(pass)
        && let Some(frozen) = run::frozen(pass, record)
    {
        frozen.complete_digests(&mut pass.status);
    }
}

/// A `mark-succeeded` that has to wait for a run to end vouches for the work that it was made for, and no other.
fn withdraw_outdated_mark(pass: &mut Pass, spec: &Compiled, requests: &mut Requests) {
    let marked_work = &mut pass.status.journal.marked_work;
    if requests.mark_succeeded.is_some()
        && *marked_work.get_or_insert_with(|| spec.digests.work.clone()) != spec.digests.work
    {
        (requests.mark_succeeded, *marked_work) = (None, None);
        pass.warnings.push(Event::mark_withdrawn());
    }
}
