//! Whether an edit makes a run due, and which of several causes a run is known by.

use crate::{
    api::{Cause, CommandPhase, Outcome, Requests, RunOn, TaskSpec, TaskStatus, Trigger},
    plan::decision::Decision,
    spec::{Compiled, Step, canonical::Part},
};

/// The part of this spec that starts a run if it differs from the latest run's. `None` if no edit starts one.
pub fn deciding_part(status: &TaskStatus, spec: &Compiled) -> Option<Part> {
    if needs_request(status, &spec.spec) {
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
pub fn needs_request(status: &TaskStatus, spec: &TaskSpec) -> bool {
    status.journal.past_unknown || spec.trigger().is_used_up(status.last_success.is_some())
}

/// Whether `rerunOn` can start a run.
pub fn may_rerun(status: &TaskStatus, spec: &TaskSpec) -> bool {
    !spec.rerun_on.is_empty() && status.run.is_some() && !needs_request(status, spec)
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

/// A `mark-succeeded` that has to wait for a run to end counts for the work that it was made for, and no other.
pub(in crate::plan) fn check_mark<'a>(status: &TaskStatus, spec: &'a Compiled) -> Decision<'a> {
    match &status.journal.marked_work {
        Some(marked) if *marked != spec.digests.work => Decision::MarkWithdrawn,
        _ => Decision::MarkIsFor(Some(&spec.digests.work)),
    }
}
