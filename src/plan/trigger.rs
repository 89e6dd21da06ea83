//! Whether a run is due, and why.

use super::{
    pass::{Pass, Planned},
    recovery, requests, schedule, watched,
};
use crate::{
    api::{Cause, Outcome, Pending, Requests, TaskSpec, TaskStatus, Trigger},
    spec::Compiled,
};

/// Why this spec would make a run due by itself, if it would.
pub fn edit_cause(status: &TaskStatus, spec: &Compiled) -> Option<Cause> {
    if spec.spec.trigger() == Trigger::Manual || is_spent(status, &spec.spec) {
        return None;
    }
    let Some(run) = &status.run else { return Some(Cause::Created) };
    let unsuccessful = matches!(run.outcome, Some(Outcome::Failed | Outcome::Cancelled));
    let changed = !spec.has_work_of(&status.journal) || unsuccessful && !spec.is_spec_of(&status.journal);
    changed.then_some(Cause::SpecChange)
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
    let requests = requests::merged(earlier.as_ref().map_or(&Requests::default(), |it| &it.requests), &new);
    let mut scheduled_for = earlier.and_then(|pending| pending.scheduled_for);
    let (mut edit, mut outside) = (None, Ok(None));
    if let Ok(spec) = pass.world.spec {
        scheduled_for = schedule::due(pass, spec, scheduled_for);
        spec.complete_digests(&mut pass.status.journal);
        edit = edit_cause(&pass.status, spec);
        outside = watched::changed(pass, spec);
    }
    let other =
        scheduled_for.map(|_| Cause::Schedule).or(outside.clone().unwrap_or_default()).or(pass.status.journal.owed);
    pass.status.pending = leading_cause(&requests, edit, other).map(|cause| Pending { cause, requests, scheduled_for });
    outside?;
    recovery::require_known_past(pass)
}
