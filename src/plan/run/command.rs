//! A command that has started: from its attempts, through its outputs, to its end.

use super::{
    Going, Stop,
    inputs::{self, Inputs},
    items, launch, publish,
    tries::{self, PodRequests, Turn},
};
use crate::{
    api::{CommandPhase, CommandStatus, Ending, Kind, Reason, Tries},
    plan::{
        Urgency,
        pass::{Hold, Pass, Planned},
        world::Lookup,
    },
    render::Data,
    spec::Step,
};

/// The longest output that the status shows.
const PUBLIC_BYTES: usize = 1024;

/// Takes in what has happened to a running command.
pub fn follow(pass: &mut Pass, run: &mut Going, step: &Step, state: &mut CommandStatus) -> Planned<()> {
    if let Some(ending) = state.ended.clone() {
        return publish_and_end(pass, run, step, state, ending);
    }
    if state.items.is_some() {
        return items::follow(pass, run, step, state);
    }
    match tries::follow(pass, run, step, None, &mut state.tries, &mut PodRequests::default())? {
        Turn::Open(note) => state.explain(note),
        Turn::Between => {}
        Turn::Again(ending, exit_code) => {
            state.exit_code = exit_code;
            state.explain(Some(again(&ending)));
        }
        Turn::Over(over) => {
            if over.outputs.is_some() {
                state.stored = true;
                if pass.world.facts.has_logs() {
                    pass.urge(Urgency::Now);
                }
                let secret = pass.owner.outputs_name(run.number, &step.command.name);
                pass.needed_again.insert(Lookup::Bundle(Kind::SECRET, secret));
            }
            (state.exit_code, state.finished_at) = (over.exit_code.or(state.exit_code), over.at);
            return conclude(pass, run, step, state, over.ending);
        }
    }
    Ok(())
}

/// What to say while the next attempt waits.
pub fn again(last: &Ending) -> (Reason, String) {
    (Reason::BackOff, format!("will try again after {}: {}", last.reason.unwrap_or(Reason::Error), last.message))
}

/// Whether a running command may have a Job to make.
pub fn has_due(pass: &mut Pass, state: &CommandStatus) -> bool {
    state.ended.is_none() && (state.items.is_some() || launch::is_due(pass, &state.tries))
}

/// Makes the Jobs that a running command has due.
pub fn go_on(pass: &mut Pass, run: &mut Going, step: &Step, state: &mut CommandStatus) -> Planned<()> {
    if run.stop_for(step).is_some() {
        return Ok(());
    }
    if state.items.is_some() {
        return items::go_on(pass, run, step, state);
    }
    launch::await_slot(pass, run)?;
    let inputs = inputs::resolve(pass, run, step).map_err(must_fail)?;
    launch(pass, run, step, &inputs, state)
}

/// A command that has run cannot be skipped any more.
pub fn must_fail(hold: Hold) -> Hold {
    match hold {
        Hold::End(ending) => Hold::End(Ending { phase: CommandPhase::Failed, ..ending }),
        other => other,
    }
}

pub fn launch(
    pass: &mut Pass,
    run: &mut Going,
    step: &Step,
    inputs: &Inputs,
    state: &mut CommandStatus,
) -> Planned<()> {
    launch::next(pass, run, step, inputs, None, &mut state.tries)
}

/// Ends a command whose Jobs are over or, if it publishes, notes how they ended first: from then
/// on nothing that goes wrong can lose the outputs or run the command again.
pub fn conclude(pass: &mut Pass, run: &Going, step: &Step, state: &mut CommandStatus, ending: Ending) -> Planned<()> {
    if state.stored && publish::entries(step, &ending).next().is_some() {
        state.explain(None);
        state.ended = Some(ending);
        pass.urge(Urgency::First);
        return Ok(());
    }
    if state.stored && step.command.outputs.iter().any(|output| output.public) {
        show(step, inputs::stored(pass, run, step)?, state);
    }
    Err(Hold::End(ending))
}

fn publish_and_end(
    pass: &mut Pass,
    run: &Going,
    step: &Step,
    state: &mut CommandStatus,
    ending: Ending,
) -> Planned<()> {
    let ending = match publish::publish(pass, run, step, &ending) {
        Ok(outputs) => {
            show(step, &outputs, state);
            ending
        }
        Err(Hold::Replan) => return Err(Hold::Replan),
        Err(Hold::Wait(reason, why)) if run.stop_for(step).is_none() => return Err(Hold::Wait(reason, why)),
        _ if ending.phase == CommandPhase::Failed => ending,
        Err(Hold::Wait(..)) => unpublished(),
        Err(Hold::End(fault)) => fault,
    };
    // A published object may change again, so having written it is not something to find out twice.
    pass.urge(Urgency::First);
    Err(Hold::End(ending))
}

fn show(step: &Step, outputs: &Data, state: &mut CommandStatus) {
    let public = step.command.outputs.iter().filter(|output| output.public).filter_map(|output| {
        let text = str::from_utf8(outputs.get(&output.name)?).ok()?;
        (text.len() <= PUBLIC_BYTES && !text.contains('\0')).then(|| (output.name.clone(), text.to_owned()))
    });
    state.outputs = public.collect();
}

/// Gives a command its last phase.
pub fn finalise(pass: &mut Pass, state: &mut CommandStatus, ending: Ending) {
    // Handlers act on it, and its cause may be gone after a crash.
    if matches!(ending.phase, CommandPhase::Failed | CommandPhase::Cancelled)
        || ending.reason == Some(Reason::OutputUnavailable)
    {
        pass.urge(Urgency::First);
    }
    if state.phase == CommandPhase::Running {
        state.finished_at.get_or_insert(pass.second());
    }
    (state.phase, state.reason, state.message) = (ending.phase, ending.reason, ending.message);
    state.ended = None;
    state.tries = Tries::counted(state.tries.attempts, state.tries.replaced);
}

/// How a command ends that had started when the run was stopped.
pub fn stopped(stop: Stop) -> Ending {
    match stop {
        Stop::RunTimeout => Ending::failed(Reason::Timeout, "stopped when the Task's timeout passed"),
        other => unstarted(other),
    }
}

/// How one ends that had not.
pub fn unstarted(stop: Stop) -> Ending {
    let (reason, message) = match stop {
        Stop::RunTimeout => (Reason::Timeout, "the Task's timeout passed before its turn"),
        Stop::FailFast => (Reason::FailFast, "another command failed, and failFast is true"),
        Stop::Cancelled => (Reason::Cancelled, "the run was cancelled"),
    };
    Ending::new(CommandPhase::Cancelled, reason, message)
}

pub fn unpublished() -> Ending {
    Ending::new(
        CommandPhase::Cancelled,
        Reason::Cancelled,
        "it ran, but the run was stopped before its outputs could be written",
    )
}
