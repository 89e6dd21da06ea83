//! Whether a waiting command starts, is skipped, keeps an earlier result, or goes on waiting.
//!
//! The checks come in this order: `dependsOn`, `runOn`, `when`, inputs, `resume` or `cache`, `approval`, a free slot,
//! `lock`. Every plan makes them anew for as long as the command waits.
//!
//! In a resumed run or with a `cache`, a command that `is_from_earlier_run` starts with its status from the run
//! before. That result is either kept, or dropped, and then the next plan treats the command like any other.

use std::collections::BTreeMap;

use super::{
    active_run::{ActiveRun, Stop},
    approval,
    capacity::Capacity,
    inputs::{self, Inputs},
    items, job,
    progress::{CommandError, Progress},
};
use crate::{
    api::{CommandPhase, CommandStatus, Ending, Reason, RunOn},
    plan::{
        blocked::{Blocked, Wait, all},
        common::params,
        decision::CommandDecision,
    },
    spec::{
        when::{self, CommandFacts, Facts},
        words::few,
    },
};

/// Decides on the waiting command at this index.
pub fn decide(run: &ActiveRun, index: usize, capacity: &mut Capacity, when_budget: &mut when::Budget) -> Progress {
    let (command, state) = (run.command(index), &run.states[index]);
    if let Err(wait) = require_dependencies_ended(run, index) {
        return wait.into();
    }
    // A dependency that runs again rules out keeping the result, whatever the other checks find.
    let may_be_as_before = |&need: &usize| run.states[need].is_from_earlier_run || is_as_before(&run.states[need]);
    if state.is_from_earlier_run && !command.needs.iter().all(may_be_as_before) {
        return CommandDecision::EarlierResultDropped.into();
    }
    if let Some(ending) = ending_without_running(run, index) {
        return ending.into();
    }
    // While such a command lacks its approval or a slot, nothing else needs to be looked at.
    if (state.ready || needs_only_a_slot(run, index))
        && let Some(held_back) =
            approval::hold_back(run, index).or_else(|| capacity.require_slot(run.world).err().map(Into::into))
    {
        return held_back;
    }
    if command.when.is_none() || state.is_when_true {
        return start(run, index, capacity).into();
    }
    match evaluate_when(run, index, when_budget) {
        Ok(true) => Progress::from(CommandDecision::WhenTrue).and(start(run, index, capacity)),
        Ok(false) if state.is_from_earlier_run && !was_skipped_by_same_when(run, index) => {
            CommandDecision::EarlierResultDropped.into()
        }
        Ok(false) => CommandDecision::WhenFalse { fingerprint: command.digest.clone() }.into(),
        Err(error) => error.into(),
    }
}

/// Whether `when`, inputs, `resume` and `approval` have no say. Such a command needs no `ready` in the status, which
/// keeps the status of a large Task smaller.
fn needs_only_a_slot(run: &ActiveRun, index: usize) -> bool {
    let (command, state) = (run.command(index), &run.states[index]);
    let has_inputs = !command.definition.inputs.is_empty() || command.definition.for_each.is_some();
    command.when.is_none() && !has_inputs && !state.is_from_earlier_run && !command.definition.needs_approval()
}

/// A command that its `when` skips has read no input, so its fingerprint is the digest of its definition alone. One
/// has a second digest if format 1 made another.
fn was_skipped_by_same_when(run: &ActiveRun, index: usize) -> bool {
    run.command(index).digests().any(|digest| *digest == run.states[index].fingerprint)
}

/// Even a command that will be skipped waits for all its dependencies, or its own dependents could overtake them.
fn require_dependencies_ended(run: &ActiveRun, index: usize) -> Result<(), Wait> {
    let mut unfinished = run.command(index).needs.iter().filter(|&&need| !run.states[need].phase.is_final()).peekable();
    if unfinished.peek().is_none() {
        return Ok(());
    }
    Err(Wait::new(Reason::WaitingForCommands, format!("waiting for {}", few(unfinished.map(|&need| run.name(need))))))
}

/// How the command ends without running, if its `runOn` or a stop says so.
fn ending_without_running(run: &ActiveRun, index: usize) -> Option<Ending> {
    let command = run.command(index);
    let by_run_on = match command.definition.run_on {
        RunOn::Success | RunOn::Delete => command.needs.iter().find_map(|&need| skip_because_of(run, need)),
        RunOn::Failure => {
            let has_watched_failed = command.handles.iter().any(|&watched| run.has_failed(watched));
            let has_run_timed_out = command.definition.depends_on.is_empty() && run.stop == Some(Stop::RunTimeout);
            let is_needed = has_watched_failed || has_run_timed_out;
            (!is_needed).then(|| skipped(Reason::NothingFailed, "nothing that it watches failed".into()))
        }
        RunOn::Always => None,
    };
    let by_stop = || run.stop_for(index).map(Stop::ending_if_unstarted);
    // It comes last, because a stop cancels the dependents of a cancelled command too, and does not skip them.
    let by_cancelled_dependency = || {
        let needs = command.needs.iter().filter(|_| command.definition.run_on == RunOn::Success);
        let cancelled = needs.copied().find(|&need| run.states[need].phase == CommandPhase::Cancelled)?;
        Some(skipped(Reason::DependencyFailed, format!("{} was cancelled", run.name(cancelled))))
    };
    by_run_on.or_else(by_stop).or_else(by_cancelled_dependency)
}

/// How a command is skipped because of this dependency: if that failed, or was skipped by anything but its `when`.
fn skip_because_of(run: &ActiveRun, need: usize) -> Option<Ending> {
    let (name, state) = (run.name(need), &run.states[need]);
    let failed = || skipped(Reason::DependencyFailed, format!("{name} failed"));
    match (state.phase, state.final_reason()) {
        (CommandPhase::Skipped, Some(Reason::WhenFalse)) => None,
        (CommandPhase::Skipped, Some(reason)) => Some(skipped(reason, format!("{name} was skipped"))),
        (CommandPhase::Skipped, None) => Some(failed()),
        _ => run.has_failed(need).then(failed),
    }
}

fn skipped(reason: Reason, message: String) -> Ending {
    Ending::new(CommandPhase::Skipped, reason, message)
}

fn evaluate_when(run: &ActiveRun, index: usize, budget: &mut when::Budget) -> Result<bool, CommandError> {
    let Some(condition) = &run.command(index).when else { return Ok(true) };
    let next_reconcile =
        || Wait::new(Reason::WaitingForSlot, "waiting for its turn to evaluate when").retry_at(run.world.now);
    if budget.is_spent() {
        return Err(next_reconcile().into());
    }
    let mentioned = condition.commands.iter().filter_map(|name| run.spec.index(name));
    let commands = all(mentioned.map(|other| {
        let outputs = inputs::outputs_if_any(run, other)?.cloned().unwrap_or_default();
        let state = &run.states[other];
        Ok::<_, Blocked>((run.name(other), CommandFacts { phase: state.phase, exit_code: state.exit_code, outputs }))
    }))?;
    let previous_params =
        run.record.previous_params.as_ref().map(|recorded| params::of_command(recorded, run.name(index)));
    let facts = Facts {
        params: &run.command(index).definition.params_with(&run.spec.spec.params),
        number: run.number,
        cause: run.cause,
        previous_params: previous_params.as_ref(),
        commands: BTreeMap::from_iter(commands),
    };
    let result = budget.evaluate(condition, &facts).ok_or_else(next_reconcile)?;
    result.map_err(|why| CommandError::failed(Reason::WhenError, format!("when: {why}")))
}

/// Starts a command whose turn has come, unless `resume` keeps its earlier result.
fn start(run: &ActiveRun, index: usize, capacity: &mut Capacity) -> Result<Progress, CommandError> {
    let inputs = match inputs::resolve(run, index) {
        Err(CommandError::Blocked(Blocked::Waits(wait))) => {
            return Ok(Progress::from(CommandDecision::Ready(false)).and(wait));
        }
        resolved => resolved?,
    };
    if run.states[index].is_from_earlier_run {
        return Ok(keep_or_drop(run, index, inputs));
    }
    let ready_but = |held_back: Progress| Ok(Progress::from(CommandDecision::Ready(true)).and(held_back));
    if let Some(held_back) = approval::hold_back(run, index) {
        return ready_but(held_back);
    }
    let item_count = inputs.items.as_ref().map(items::count).transpose()?;
    if item_count != Some(0)
        && let Err(wait) = capacity.require_slot(run.world)
    {
        return ready_but(wait.into());
    }
    Ok(match item_count {
        None => job::request(run, index, &inputs, None, capacity).into_progress(),
        // As in `job::request`, the record must first stop telling a backup that nothing is running.
        Some(_) if run.record.idle => job::end_idleness(run).into_progress(),
        Some(total) => CommandDecision::ItemsCounted { total, fingerprint: inputs.fingerprint.to_string() }.into(),
    })
}

/// An earlier result is kept if the command's definition, its inputs and all its dependencies are as they were.
fn keep_or_drop(run: &ActiveRun, index: usize, inputs: Inputs) -> Progress {
    let state = &run.states[index];
    let are_dependencies_as_before = run.command(index).needs.iter().all(|&need| is_as_before(&run.states[need]));
    let Some(fingerprint) = inputs.fingerprint.if_kept(run, index).filter(|_| are_dependencies_as_before) else {
        return CommandDecision::EarlierResultDropped.into();
    };
    let kept = Progress::from(CommandDecision::EarlierResultKept { fingerprint });
    match state.finished_at {
        Some(_) => kept.and(Ending::new(CommandPhase::Succeeded, Reason::Kept, "kept from an earlier run")),
        // Only some of its items succeeded. The next plan starts the others.
        None => kept,
    }
}

/// Whether a command has the same result as in the run that is resumed.
fn is_as_before(state: &CommandStatus) -> bool {
    match state.final_reason() {
        Some(Reason::Kept) => true,
        // It was skipped then too. Otherwise its earlier result would have been dropped.
        Some(Reason::WhenFalse) => state.is_from_earlier_run,
        _ => false,
    }
}
