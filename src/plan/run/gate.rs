//! Whether a waiting command starts: `runOn`, `when`, inputs, `resume`, `approval`, in this order.

use std::collections::BTreeMap;

use super::{Going, Stop, command, inputs, items, launch};
use crate::{
    api::{CommandPhase, CommandStatus, Ending, Reason, RunOn},
    plan::{
        Urgency, approvals,
        pass::{Hold, Pass, Planned, all, fail, wait},
    },
    spec::{
        Step,
        when::{CommandFacts, Facts},
        words::few,
    },
};

/// Starts the command, ends it, or says what it waits for.
pub fn pass(pass: &mut Pass, run: &mut Going, index: usize, state: &mut CommandStatus) -> Planned<()> {
    let step = &run.spec.steps[index];
    let name = |need: usize| run.spec.steps[need].command.name.as_str();
    // Even a command that will be skipped waits for all, or what follows it could overtake them.
    let awaited: Vec<&str> =
        step.needs.iter().filter(|&&need| !run.states[need].phase.is_final()).map(|&need| name(need)).collect();
    if !awaited.is_empty() {
        return wait(Reason::WaitingForCommands, format!("waiting for {}", few(&awaited)));
    }
    if state.keepable && !step.needs.iter().all(|&need| run.states[need].keepable || is_as_before(&run.states[need])) {
        return forget(pass, state);
    }
    if let Some(ending) = ruled_out(run, step) {
        return Err(Hold::End(ending));
    }
    // What it waits for is still missing, so the checks before that need not be made again.
    match state.reason {
        Some(Reason::AwaitingApproval) => return approvals::await_one(pass, run.number, &step.command.name),
        Some(Reason::WaitingForSlot | Reason::Suspended) => launch::await_slot(pass, run)?,
        _ => {}
    }
    if !state.when_held && !holds(pass, run, step)? {
        if state.keepable && step.digests().all(|digest| *digest != state.fingerprint) {
            return forget(pass, state);
        }
        state.fingerprint.clone_from(&step.digest);
        return Err(Hold::End(Ending::new(CommandPhase::Skipped, Reason::WhenFalse, "when is false")));
    }
    // Evaluating it again at each pass could use up every turn before later commands are reached.
    state.when_held = step.when.is_some();
    let inputs = inputs::resolve(pass, run, step)?;
    if state.keepable {
        if !inputs.matches(&state.fingerprint) || !step.needs.iter().all(|&need| is_as_before(&run.states[need])) {
            return forget(pass, state);
        }
        (state.keepable, state.fingerprint) = (false, inputs.fingerprint);
        pass.urge(Urgency::First);
        if state.finished_at.is_some() {
            return Err(Hold::End(Ending::new(CommandPhase::Succeeded, Reason::Kept, "kept from an earlier run")));
        }
        return Ok(());
    }
    if step.command.approval && !state.approved {
        return approvals::await_one(pass, run.number, &step.command.name);
    }
    match &inputs.items {
        Some(source) => items::begin(pass, run, source, &inputs.fingerprint, state),
        None => command::launch(pass, run, step, &inputs, state),
    }
}

/// How the command ends without running, if its dependencies or a stop say so.
fn ruled_out(run: &Going, step: &Step) -> Option<Ending> {
    let name = |need: usize| &run.spec.steps[need].command.name;
    let skipped = |reason, message| Some(Ending::new(CommandPhase::Skipped, reason, message));
    let is_blocked = |need: &usize| {
        let state = &run.states[*need];
        run.has_failed(*need) || state.phase == CommandPhase::Skipped && state.reason != Some(Reason::WhenFalse)
    };
    let ruled = match step.command.run_on {
        RunOn::Success | RunOn::Delete => step.needs.iter().copied().find(is_blocked).and_then(|need| {
            let state = &run.states[need];
            match state.reason.filter(|_| state.phase == CommandPhase::Skipped) {
                Some(reason) => skipped(reason, format!("{} was skipped", name(need))),
                None => skipped(Reason::DependencyFailed, format!("{} failed", name(need))),
            }
        }),
        RunOn::Failure if step.watches.iter().any(|&watched| run.has_failed(watched)) => None,
        RunOn::Failure if step.command.depends_on.is_empty() && run.stop == Some(Stop::RunTimeout) => None,
        RunOn::Failure => skipped(Reason::NothingFailed, "nothing that it watches failed".into()),
        RunOn::Always => None,
    };
    let cancelled_need = || step.needs.iter().find(|&&need| run.states[need].phase == CommandPhase::Cancelled);
    ruled.or_else(|| run.stop_for(step).map(command::unstarted)).or_else(|| {
        let need = *cancelled_need().filter(|_| step.command.run_on == RunOn::Success)?;
        skipped(Reason::DependencyFailed, format!("{} was cancelled", name(need)))
    })
}

fn holds(pass: &mut Pass, run: &mut Going, step: &Step) -> Planned<bool> {
    let Some(condition) = &step.when else { return Ok(true) };
    if run.turn.is_over() {
        return await_turn(pass);
    }
    let commands =
        all(condition.commands.iter().filter_map(|name| Some((name, run.spec.index(name)?))).map(|(name, index)| {
            let outputs = inputs::outputs_of(pass, run, index)?.cloned().unwrap_or_default();
            Ok((
                name.as_str(),
                CommandFacts { phase: run.states[index].phase, exit_code: run.states[index].exit_code, outputs },
            ))
        }))?;
    let facts = Facts {
        params: &run.spec.spec.params,
        number: run.number,
        cause: run.cause,
        previous_params: run.record.previous_params.as_ref(),
        commands: BTreeMap::from_iter(commands),
    };
    match run.turn.evaluate(condition, &facts) {
        Some(holds) => holds.or_else(|why| fail(Reason::WhenError, format!("when: {why}"))),
        None => await_turn(pass),
    }
}

fn await_turn(pass: &mut Pass) -> Planned<bool> {
    pass.wake(pass.now);
    wait(Reason::WaitingForSlot, "waiting for its turn to evaluate when")
}

/// Whether a command has the same result as in the run that is resumed.
fn is_as_before(state: &CommandStatus) -> bool {
    state.reason == Some(Reason::Kept) || state.reason == Some(Reason::WhenFalse) && state.keepable
}

/// Drops an earlier run's result.
fn forget(pass: &mut Pass, state: &mut CommandStatus) -> Planned<()> {
    *state = CommandStatus { approved: state.approved, ..CommandStatus::default() };
    pass.urge(Urgency::First);
    Ok(())
}
