//! Whether a run must stop: a cancel, deletion, `Replace`, or the Task's `timeout`.

use jiff::SignedDuration;

use super::Going;
use crate::{
    api::{Cause, ConcurrencyPolicy, Duration, Reason, RunOn},
    plan::{
        deletion,
        pass::{Hold, Pass, Planned},
        requests,
    },
    spec::Step,
};

/// How long the handlers of a stopped run may wait for something. It leaves half of the default
/// `deletionTimeout` to the `Delete` commands.
const HANDLER_PATIENCE: SignedDuration = SignedDuration::from_mins(5);

/// Why the commands of a run are stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The run was cancelled.
    Cancelled,
    /// Another command failed.
    FailFast,
    /// The Task's `timeout` passed.
    RunTimeout,
}

/// Whether a stop ends this step. Handlers outlast it.
pub fn concerns(stop: Stop, step: &Step) -> bool {
    match step.command.run_on {
        RunOn::Success => true,
        RunOn::Failure | RunOn::Delete => stop == Stop::Cancelled,
        RunOn::Always => false,
    }
}

/// Passes unless there is a new reason to stop, which is stored before it is acted on.
pub fn if_due(pass: &mut Pass, run: &mut Going) -> Planned<()> {
    let successor = successor(pass);
    let message = || pass.status.run.as_ref().map(|run| run.message.clone()).unwrap_or_default();
    let stored = run.stop.map(|stop| (stop, message()));
    let Some((stop, message)) =
        stored.clone().filter(|(stop, _)| *stop == Stop::Cancelled).or(wanted(pass, run, successor)).or(stored)
    else {
        pass.status.journal.handlers_since = None;
        return Ok(());
    };
    let unfinished =
        run.spec.steps.iter().zip(&run.states).any(|(step, state)| concerns(stop, step) && !state.phase.is_final());
    let stuck = if unfinished { Vec::new() } else { stuck_handlers(pass, run) };
    if stuck.is_empty() && (!unfinished || run.stop == Some(stop)) {
        return Ok(());
    }
    if pass.is_provisional() {
        return Err(Hold::Replan);
    }
    stuck.into_iter().for_each(|index| run.states[index].given_up = true);
    pass.status.journal.owed = successor.or(pass.status.journal.owed);
    if let Some(stored) = &mut pass.status.run {
        stored.reason = Some(if stop == Stop::RunTimeout { Reason::Timeout } else { Reason::Cancelled });
        stored.message = message;
    }
    pass.commit_first()
}

/// Why the run that would replace this one is due.
fn successor(pass: &Pass) -> Option<Cause> {
    let spec = &pass.world.spec.as_ref().ok()?.spec;
    let replacing = spec.concurrency_policy == ConcurrencyPolicy::Replace && !spec.suspend;
    pass.status.pending.as_ref().map(|pending| pending.cause).filter(|_| replacing)
}

fn wanted(pass: &mut Pass, run: &Going, successor: Option<Cause>) -> Option<(Stop, String)> {
    let deleting = pass.world.task.deleted_at.is_some() && (run.cause != Cause::Deletion || deletion::is_skipped(pass));
    let cancels = [
        (requests::cancels(pass, run.number), "cancelled by request"),
        (deleting, "cancelled because the Task is being deleted"),
        (successor.is_some(), "cancelled to make way for a newer run"),
    ];
    if let Some((_, message)) = cancels.into_iter().find(|(holds, _)| *holds) {
        return Some((Stop::Cancelled, message.into()));
    }
    let started_at = pass.status.active_run()?.started_at;
    let timeout = Duration::of(&run.spec.spec.timeout).filter(|_| run.cause != Cause::Deletion);
    let limit = timeout.filter(|limit| pass.exceeded(started_at, *limit))?;
    Some((Stop::RunTimeout, format!("the Task's timeout of {limit:#} passed")))
}

/// The handlers that wait for what may never come, once they have had their time. Nothing else could end them.
fn stuck_handlers(pass: &mut Pass, run: &Going) -> Vec<usize> {
    use Reason::*;
    let endless = [
        AwaitingApproval,
        InputNotFound,
        PublishConflict,
        PublishFailed,
        Queued,
        RequestRefused,
        Unschedulable,
        WaitingForQuota,
    ];
    let is_stuck = |index: &usize| {
        let state = &run.states[*index];
        !state.phase.is_final() && !state.given_up && state.reason.is_some_and(|reason| endless.contains(&reason))
    };
    let now = pass.second();
    let since = *pass.status.journal.handlers_since.get_or_insert(now);
    if pass.exceeded(since, HANDLER_PATIENCE) { (0..run.states.len()).filter(is_stuck).collect() } else { Vec::new() }
}
