//! How a run ends once all its commands have.

use crate::{
    api::{CommandPhase, Outcome, Reason, RunOn, TaskStatus},
    plan::{
        decision::RunEnd,
        run::active_run::{ActiveRun, Stop},
    },
    spec::words::few,
};

pub fn of<'w>(run: &ActiveRun<'w>, status: &TaskStatus) -> RunEnd<'w> {
    let why_stopped = || status.run.as_ref().map(|run| run.message.clone()).unwrap_or_default();
    let (reason, message) = match (run.stop, run.outcome()) {
        (Some(Stop::Cancelled), _) => (Reason::Cancelled, why_stopped()),
        (Some(Stop::RunTimeout | Stop::FailFast), _) => (Reason::Timeout, why_stopped()),
        (None, Outcome::Succeeded) => (Reason::Succeeded, count_commands(status)),
        (None, Outcome::Failed | Outcome::Cancelled) => first_failure(run),
    };
    RunEnd { outcome: run.outcome(), reason, message, spec: &run.spec.spec, undone: undone_commands(run) }
}

fn first_failure(run: &ActiveRun) -> (Reason, String) {
    let failed = run.unsuccessful_commands();
    let Some((&first, others)) = failed.split_first() else { return (Reason::CommandFailed, String::new()) };
    let others = match others {
        [] => String::new(),
        _ => format!(" (and so did {})", few(others.iter().map(|&index| run.name(index)))),
    };
    let cause = run.states[first].final_reason().unwrap_or(Reason::Error);
    let message = format!("{} failed{others}: {cause}: {}", run.name(first), run.states[first].message);
    (if cause == Reason::Error { Reason::CommandFailed } else { cause }, message)
}

/// Such as "3 succeeded, 1 skipped".
fn count_commands(status: &TaskStatus) -> String {
    let count = |phase| status.commands.values().filter(|command| command.phase == phase).count();
    let (succeeded, failed) = (count(CommandPhase::Succeeded), count(CommandPhase::Failed));
    let mut message = format!("{succeeded} succeeded");
    for (count, what) in [(status.commands.len() - succeeded - failed, "skipped"), (failed, "allowed to fail")] {
        if count > 0 {
            message += &format!(", {count} {what}");
        }
    }
    message
}

/// Each `Failure` command that may have run, and all the commands that lead up to it. It may have undone their work.
fn undone_commands<'w>(run: &ActiveRun<'w>) -> Vec<&'w str> {
    let mut is_undone = vec![false; run.states.len()];
    for &index in run.spec.order.iter().rev() {
        let (command, state) = (&run.spec.commands[index], &run.states[index]);
        let may_have_run = state.started_at.is_some() || state.final_reason() == Some(Reason::JobLost);
        is_undone[index] |= command.definition.run_on == RunOn::Failure && may_have_run;
        if is_undone[index] {
            command.needs.iter().for_each(|&need| is_undone[need] = true);
        }
    }
    (0..is_undone.len()).filter(|&index| is_undone[index]).map(|index| run.name(index)).collect()
}
