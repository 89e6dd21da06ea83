//! A run that is going on: follow what is running, then start what can be.

mod adopt;
mod command;
mod environment;
mod expand;
mod finish;
mod gate;
mod gather;
mod inputs;
mod items;
mod job_size;
mod launch;
pub mod markers;
mod outputs;
mod publish;
mod stop;
mod tries;

use std::{collections::BTreeMap, sync::Arc};

pub use finish::{abandon, close};
use stop::Stop;

use super::{
    Record, fit, lock,
    pass::{Hold, Pass, Planned},
    pods, recovery, requests,
};
use crate::{
    api::{Cause, CommandPhase, CommandStatus, Outcome, Reason, RunOn},
    render::{CommandReport, Report},
    spec::{Compiled, Step, when},
};

/// The run, as one plan sees it.
struct Going<'a> {
    spec: &'a Compiled,
    record: &'a Record,
    number: u32,
    cause: Cause,
    /// The state of each of the spec's steps.
    states: Vec<CommandStatus>,
    /// Why the run is being stopped, once that is stored.
    stop: Option<Stop>,
    /// A stored failure has set off `failFast`.
    failing_fast: bool,
    /// By command, how many items have ended but are still open, since their outputs wait to be gathered.
    ungathered: BTreeMap<String, usize>,
    slots: launch::Slots,
    turn: when::Turn,
}

impl<'a> Going<'a> {
    /// Whether a step is part of this run.
    fn has(&self, step: &Step) -> bool {
        step.is_cleanup() == (self.cause == Cause::Deletion)
    }

    /// Why a step must not go on.
    fn stop_for(&self, step: &Step) -> Option<Stop> {
        let failing_fast = self.failing_fast && step.command.run_on == RunOn::Success;
        let given_up = self.spec.index(&step.command.name).is_some_and(|index| self.states[index].given_up);
        (self.stop.filter(|stop| stop::concerns(*stop, step)).or(failing_fast.then_some(Stop::FailFast)))
            .or(given_up.then_some(Stop::Cancelled))
    }

    /// Whether a step failed, and is not allowed to.
    fn has_failed(&self, index: usize) -> bool {
        self.states[index].phase == CommandPhase::Failed && !self.spec.steps[index].command.allow_failure
    }

    fn failed_names(&self) -> Vec<&str> {
        let failed = (0..self.states.len()).filter(|&index| self.has_failed(index));
        let steps = failed.map(|index| &self.spec.steps[index]).filter(|step| self.has(step));
        steps.map(|step| step.command.name.as_str()).collect()
    }

    /// The commands that keep the run from succeeding: those that failed or, if none did, those that were cancelled.
    fn unsuccessful_names(&self) -> Vec<&str> {
        let failed = self.failed_names();
        let is_cancelled =
            |(step, state): &(&Step, &CommandStatus)| self.has(step) && state.phase == CommandPhase::Cancelled;
        let cancelled = self.spec.steps.iter().zip(&self.states).filter(is_cancelled);
        if failed.is_empty() { cancelled.map(|(step, _)| step.command.name.as_str()).collect() } else { failed }
    }

    /// How the run ends if nothing more goes wrong.
    fn outcome(&self) -> Outcome {
        match self.stop {
            Some(Stop::Cancelled) => Outcome::Cancelled,
            None if self.unsuccessful_names().is_empty() => Outcome::Succeeded,
            _ => Outcome::Failed,
        }
    }

    /// What a handler that starts now is told.
    ///
    /// It leaves out why unfinished commands wait. That changes often, and while a handler's Job is refused, each
    /// new report is another input Secret.
    fn report(&self, handler: &Step) -> Report<'a> {
        let mut commands = BTreeMap::new();
        for (step, state) in self.spec.steps.iter().zip(&self.states).filter(|(step, _)| self.has(step)) {
            let name = step.command.name.as_str();
            let phase = if name == handler.command.name { CommandPhase::Running } else { state.phase };
            let mut command = CommandReport { phase, reason: String::new(), message: String::new() };
            if phase.is_final() {
                command.reason = state.reason.map(|reason| reason.to_string()).unwrap_or_default();
                command.message = fit::clean(&state.message);
            }
            commands.insert(name, command);
        }
        Report { outcome: self.outcome(), commands }
    }

    /// Makes a decision about a step. One that must be planned again leaves no trace.
    fn decide(
        &mut self,
        pass: &mut Pass,
        index: usize,
        decision: impl FnOnce(&mut Pass, &mut Self, &mut CommandStatus) -> Planned<()>,
    ) {
        let mut state = self.states[index].clone();
        match decision(pass, self, &mut state) {
            Ok(()) => {}
            Err(Hold::Replan) => return,
            Err(Hold::Wait(reason, message)) => state.explain(Some((reason, message))),
            Err(Hold::End(ending)) => command::finalise(pass, &mut state, ending),
        }
        self.states[index] = state;
    }
}

/// The spec that the latest run began with. The record's copy counts only if the status vouches for it.
pub fn frozen<'a>(pass: &Pass<'a>, record: &'a Record) -> Option<&'a Arc<Compiled>> {
    let is_it = |spec: &&Arc<Compiled>| spec.is_spec_of(&pass.status.journal);
    pass.world.spec.as_ref().ok().filter(is_it).or_else(|| record.compiled().filter(is_it))
}

/// Takes the active run one step on.
pub fn advance(pass: &mut Pass) -> Planned<()> {
    let record = recovery::intact(pass)?;
    let Some((record, spec)) = record.and_then(|record| Some((record, frozen(pass, record)?))) else {
        let cancelled = pass.world.task.deleted_at.is_some() || requests::cancels(pass, pass.status.run_number());
        pods::stop_all(pass, cancelled)?;
        abandon(pass, "the Task's record was lost or damaged during the run");
        return Ok(());
    };
    let Some(mut run) = take(pass, spec, record) else { return Ok(()) };
    let held = proceed(pass, &mut run);
    let finished = held.is_ok() && run.states.iter().all(|state| state.phase.is_final());
    let held = held.and_then(|()| if finished { finish::finish(pass, &mut run) } else { Ok(()) });
    for (step, state) in spec.steps.iter().zip(run.states) {
        if let Some(stored) = pass.status.commands.get_mut(&step.command.name) {
            *stored = state;
        }
    }
    if !finished && held.is_ok() {
        finish::checkpoint(pass, record);
    }
    held
}

/// Takes the commands' states out of the status, into the order of the steps.
fn take<'a>(pass: &mut Pass, spec: &'a Compiled, record: &'a Record) -> Option<Going<'a>> {
    let run = pass.status.active_run()?;
    let (number, cause) = (run.number, run.cause);
    let stop = run.reason.map(|reason| if reason == Reason::Timeout { Stop::RunTimeout } else { Stop::Cancelled });
    adopt::adopt(pass, spec, record, number);
    let absent = CommandStatus { phase: CommandPhase::Skipped, ..CommandStatus::default() };
    let state =
        |step: &Step| pass.status.commands.get_mut(&step.command.name).map_or_else(|| absent.clone(), std::mem::take);
    let states: Vec<CommandStatus> = spec.steps.iter().map(state).collect();
    let fails = |(step, state): (&Step, &CommandStatus)| {
        let failed = state.phase == CommandPhase::Failed || state.items.as_ref().is_some_and(|items| items.failed > 0);
        failed && !step.command.allow_failure
    };
    let failing_fast = spec.spec.fail_fast && spec.steps.iter().zip(&states).any(fails);
    let (ungathered, slots, turn) = Default::default();
    Some(Going { spec, record, number, cause, states, stop, failing_fast, ungathered, slots, turn })
}

fn proceed(pass: &mut Pass, run: &mut Going) -> Planned<()> {
    let spec = run.spec;
    for (index, step) in spec.steps.iter().enumerate() {
        if run.states[index].phase == CommandPhase::Running {
            run.decide(pass, index, |pass, run, state| command::follow(pass, run, step, state));
        }
    }
    // Results come first, so that a run which ended while the operator was away is not stopped after all.
    stop::if_due(pass, run)?;
    if run.stop != Some(Stop::Cancelled) && pass.status.lock.as_ref().is_none_or(|ticket| !ticket.held) {
        // A restored run has lost its lock.
        let ticket = pass.status.lock.take();
        if let Some(ticket) = lock::acquire(pass, spec.spec.lock.as_ref(), ticket)? {
            pass.status.lock = Some(ticket);
            return pass.commit_first();
        }
    }
    run.slots = launch::Slots::count(pass, run);
    for &index in &spec.order {
        match run.states[index].phase {
            CommandPhase::Waiting => run.decide(pass, index, |pass, run, state| gate::pass(pass, run, index, state)),
            CommandPhase::Running if command::has_due(pass, &run.states[index]) => {
                run.decide(pass, index, |pass, run, state| command::go_on(pass, run, &spec.steps[index], state));
            }
            _ => {}
        }
    }
    if pass.status.journal.handlers_since.is_some() {
        // A handler may have got stuck just now.
        stop::if_due(pass, run)?;
    }
    Ok(())
}
