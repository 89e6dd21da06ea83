//! The end of a run, and keeping the record close behind it on the way.

use jiff::SignedDuration;

use super::{Going, Stop};
use crate::{
    api::{Cause, CommandPhase, CommandStatus, Outcome, Reason, RunOn, Success},
    plan::{
        Record, Urgency,
        fit::clean,
        lock,
        pass::{Hold, Pass, Planned},
        record, resume, values,
        world::ContainerState,
    },
    spec::{Compiled, digest, words::few},
};

/// A command that has run for this long makes it worth a write to note what ended before it.
const CHECKPOINT_AFTER: SignedDuration = SignedDuration::from_secs(2);

/// Ends a run whose commands have all ended.
pub(super) fn finish(pass: &mut Pass, run: &mut Going) -> Planned<()> {
    if run.cause != Cause::Deletion {
        values::save_for_deletion(pass, run.spec, true)?;
    }
    if pass.is_provisional() {
        return Err(Hold::Replan);
    }
    pass.save(run.record.clone())?;
    let stopped = pass.status.run.as_ref().map(|run| run.message.clone()).unwrap_or_default();
    let failed = run.unsuccessful_names();
    let (outcome, reason, message) = match (run.stop, failed.first().and_then(|name| run.spec.index(name))) {
        (Some(Stop::Cancelled), _) => (Outcome::Cancelled, Reason::Cancelled, stopped),
        (Some(_), _) => (Outcome::Failed, Reason::Timeout, stopped),
        (None, Some(first)) => {
            let state = &run.states[first];
            let others = if failed.len() > 1 { format!(" (and so did {})", few(&failed[1..])) } else { String::new() };
            let cause = state.reason.unwrap_or(Reason::Error);
            (
                Outcome::Failed,
                if cause == Reason::Error { Reason::CommandFailed } else { cause },
                format!("{} failed{others}: {cause}: {}", failed[0], state.message),
            )
        }
        (None, None) => (Outcome::Succeeded, Reason::Succeeded, tally(&run.states, pass.status.commands.len())),
    };
    resume::forget_undone(run.spec, &mut run.states);
    close(pass, run.spec, outcome, reason, message);
    Ok(())
}

fn tally(states: &[CommandStatus], total: usize) -> String {
    let count = |phase| states.iter().filter(|state| state.phase == phase).count();
    let (succeeded, failed) = (count(CommandPhase::Succeeded), count(CommandPhase::Failed));
    let others = [(total - succeeded - failed, "skipped"), (failed, "allowed to fail")];
    let others = others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}"));
    format!("{succeeded} succeeded{}", others.collect::<String>())
}

/// Gives the active run its outcome.
pub fn close(pass: &mut Pass, spec: &Compiled, outcome: Outcome, reason: Reason, message: String) {
    end(pass, outcome, reason, &message);
    if outcome == Outcome::Succeeded && pass.status.run.as_ref().is_some_and(|run| run.cause != Cause::Deletion) {
        let params = digest::shown_params(&spec.spec.params);
        pass.status.last_success = Some(Success { number: pass.status.run_number(), at: pass.now, params });
        if let Some(record) = &mut pass.record {
            record.succeeded_params = Some(spec.spec.params.clone());
        }
    }
    lock::release(pass);
}

/// Ends a run of which it is not known what has happened. No handler runs: it may have run already.
pub fn abandon(pass: &mut Pass, why: &str) {
    let has_handler = |spec: &Compiled| spec.steps.iter().any(|step| step.command.run_on == RunOn::Failure);
    let may_be_undone = pass.world.spec.as_deref().map_or(true, has_handler);
    for state in pass.status.commands.values_mut() {
        if may_be_undone {
            state.fingerprint.clear();
        }
        if !state.phase.is_final() {
            *state = CommandStatus { phase: CommandPhase::Failed, ..CommandStatus::default() };
            state.explain(Some((Reason::JobLost, why.into())));
        }
    }
    end(pass, Outcome::Failed, Reason::JobLost, why);
}

fn end(pass: &mut Pass, outcome: Outcome, reason: Reason, message: &str) {
    let finished_at = Some(pass.second());
    pass.status.journal.handlers_since = None;
    if let Some(run) = &mut pass.status.run {
        (run.outcome, run.reason, run.message, run.finished_at) =
            (Some(outcome), Some(reason), clean(message), finished_at);
    }
    pass.urge(Urgency::First);
}

/// Saves the record when the run pauses, or is in a long command, so that a backup taken then
/// knows what has run. Saving it after every command would cost a write each.
pub(super) fn checkpoint(pass: &mut Pass, record: &Record) {
    if pass.is_provisional() || pass.record.is_some() {
        return;
    }
    let status = &pass.status;
    let mut reasons = status.commands.values().filter(|it| !it.phase.is_final()).map(|it| (it.phase, it.reason));
    let parked = reasons.all(|(phase, reason)| {
        let pauses = [Reason::AwaitingApproval, Reason::InputNotFound, Reason::Suspended, Reason::WaitingForCommands];
        phase == CommandPhase::Waiting && reason.is_some_and(|reason| pauses.contains(&reason))
    });
    let deleted = !pass.world.has_record;
    if record::ended(status) == record.ended && (record.parked || !parked) && !deleted {
        return;
    }
    let running_since = pass.world.launches.values().filter_map(|launch| match launch.pod()?.main() {
        ContainerState::Running { since, .. } => Some(*since),
        _ => None,
    });
    if parked || deleted || running_since.min().is_some_and(|since| pass.exceeded(since, CHECKPOINT_AFTER)) {
        let mut record = record.clone();
        record.parked = parked;
        // A refusal costs only the checkpoint.
        if parked || deleted { pass.save(record) } else { pass.enclose(record) }.ok();
    }
}
