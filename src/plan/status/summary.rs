//! The part of the status that is for people and for tools: phase, reason, message, conditions and lists.
//!
//! It is derived last, from the rest of the status and from what the Task waits for.

use super::fit;
use crate::{
    api::{
        Cause, CommandPhase, CommandStatus, Condition, ConditionType, Outcome, Phase, Reason, Run, TaskStatus, Trigger,
        Truth,
    },
    plan::{blocked::Wait, common::templates, time::whole_second, world::World},
    spec::{describe_problems, words::few},
};

type Explanation = (Reason, String);

/// Fills in all that is derived. `wait` is what the Task as a whole waits for.
pub fn summarise(world: &World, status: &mut TaskStatus, wait: Option<Wait>) {
    status.observed_generation = world.task.generation;
    status.last_success_at = status.last_success.as_ref().map(|success| whole_second(success.at));
    list_commands(status);

    let wait = out_of_scope(world, status).or(wait.map(|wait| (wait.reason, wait.message)));
    let (phase, (reason, message)) = if world.task.deleted_at.is_some() {
        (Phase::Deleting, while_deleting(status, wait))
    } else if status.active_run().is_some() {
        during_run(world, status, wait)
    } else {
        between_runs(world, status, wait)
    };
    status.phase = Some(phase);
    status.reason = Some(reason);
    status.message = fit::clean(&message);
    status.conditions = conditions(world, status, phase, reason);
}

fn list_commands(status: &mut TaskStatus) {
    let commands = &status.commands;
    let names_in =
        |phase| commands.iter().filter(|(_, command)| command.phase == phase).map(|(name, _)| name.clone()).collect();
    status.running_commands = names_in(CommandPhase::Running);
    status.succeeded_commands = names_in(CommandPhase::Succeeded);
    status.failed_commands = names_in(CommandPhase::Failed);

    let has_run_succeeded = status.run.as_ref().is_some_and(|run| run.outcome == Some(Outcome::Succeeded));
    let is_done = |command: &&CommandStatus| {
        let was_not_needed = matches!(command.final_reason(), Some(Reason::WhenFalse | Reason::NothingFailed));
        has_run_succeeded || command.phase == CommandPhase::Succeeded || was_not_needed
    };
    if !commands.is_empty() {
        status.progress = format!("{}/{}", commands.values().filter(is_done).count(), commands.len());
    }
}

fn while_deleting(status: &TaskStatus, wait: Option<Explanation>) -> Explanation {
    let activity = status.active_run().map(|_| match activity(status) {
        (Reason::Running, message) => (Reason::Deleting, message),
        trouble => trouble,
    });
    wait.or(activity).unwrap_or((Reason::Deleting, "cleaning up".into()))
}

fn during_run(world: &World, status: &TaskStatus, wait: Option<Explanation>) -> (Phase, Explanation) {
    if world.task.relations.suspend {
        return (Phase::Suspended, (Reason::Suspended, "no command starts while suspend is true".into()));
    }
    let (reason, mut message) = wait.or_else(|| unusable_spec(world, status)).unwrap_or_else(|| activity(status));
    // Whoever fixes the spec of a run that is stuck expects that to take effect.
    let has_newer_spec = status.pending.as_ref().is_some_and(|pending| pending.cause == Cause::SpecChange);
    if has_newer_spec && reason != Reason::Running {
        let run = status.run_number();
        message += &format!("; a newer spec follows this run, which the annotation baton.run/cancel={run} ends");
    }
    let is_running = !status.running_commands.is_empty() || reason == Reason::Running;
    (if is_running { Phase::Running } else { Phase::Waiting }, (reason, message))
}

fn between_runs(world: &World, status: &TaskStatus, wait: Option<Explanation>) -> (Phase, Explanation) {
    if let Some((reason, message)) = unusable_spec(world, status).or(wait) {
        let phase = match reason {
            Reason::InvalidSpec => Phase::Failed,
            Reason::Suspended => Phase::Suspended,
            _ => Phase::Waiting,
        };
        return (phase, (reason, message));
    }
    if world.task.relations.suspend && (status.run.is_none() || status.next_run_at.is_some()) {
        return (Phase::Suspended, (Reason::Suspended, "no run starts while suspend is true".into()));
    }
    if status.pending.is_some() {
        return (Phase::Waiting, (Reason::Running, "a run is about to start".into()));
    }
    let Some(run) = &status.run else {
        let what = if status.next_run_at.is_some() { "its schedule" } else { "the annotation baton.run/run" };
        return (Phase::Idle, (Reason::Idle, format!("waiting for {what}")));
    };
    let phase = match run.outcome {
        Some(Outcome::Succeeded) => Phase::Succeeded,
        Some(Outcome::Cancelled) => Phase::Cancelled,
        Some(Outcome::Failed) | None => Phase::Failed,
    };
    let (reason, mut message) = result_of(run);
    if let Some((_, why)) = world.template_obstacle {
        message += &format!("; its next run cannot start: {why}");
    }
    (phase, (reason, message))
}

fn result_of(run: &Run) -> Explanation {
    (run.reason.unwrap_or(Reason::Succeeded), run.message.clone())
}

/// What a run is doing: the first trouble that a command has, or else which commands are running.
fn activity(status: &TaskStatus) -> Explanation {
    let running = &status.running_commands;
    let is_trouble = |reason: &Reason| match reason {
        Reason::WaitingForCommands => false,
        Reason::WaitingForSlot => running.is_empty(),
        _ => true,
    };
    for (name, command) in status.commands.iter().filter(|(_, command)| !command.phase.is_final()) {
        if let Some(reason) = command.reason.filter(is_trouble) {
            return (reason, format!("{name}: {}", command.message));
        }
    }
    (Reason::Running, if running.is_empty() { "starting".into() } else { format!("running {}", few(running)) })
}

/// This is the last status that the operator writes, so it has to say why the Task does not go on.
fn out_of_scope(world: &World, status: &TaskStatus) -> Option<Explanation> {
    let has_work = status.active_run().is_some() || status.pending.is_some();
    let message = "its namespace has left the operator's scope; no command starts until an operator serves it again";
    (has_work && !world.is_in_scope()).then(|| (Reason::OutOfScope, message.into()))
}

/// Why there is no spec to plan with. An error may be about to go away, with a change to a template.
fn unusable_spec(world: &World, status: &TaskStatus) -> Option<Explanation> {
    let problems = world.spec.as_ref().err()?;
    let by_templates = world.template_obstacle.as_ref().and_then(|_| templates::require_usable(world, status).err());
    Some(
        by_templates
            .map_or_else(|| (Reason::InvalidSpec, describe_problems(problems)), |wait| (wait.reason, wait.message)),
    )
}

fn conditions(world: &World, status: &TaskStatus, phase: Phase, reason: Reason) -> Vec<Condition> {
    let is_broken = matches!(reason, Reason::InvalidSpec | Reason::RecordDamaged | Reason::SignaturesUnchecked);
    let is_deleting = phase == Phase::Deleting;
    let is_manual = world.spec.as_ref().is_ok_and(|spec| spec.spec.trigger() == Trigger::Manual);
    let is_settled = status.pending.is_none() && status.journal.uid == world.task.uid;
    let outcome = status.run.as_ref().and_then(|run| run.outcome);
    let has_succeeded = is_settled && outcome == Some(Outcome::Succeeded);
    let has_failed = is_settled && matches!(outcome, Some(Outcome::Failed | Outcome::Cancelled));

    let ready = !is_broken && !is_deleting && (is_manual || has_succeeded);
    let stalled = !ready && !is_deleting && (has_failed || reason.needs_a_fix());
    let reconciling = !ready && !stalled;

    let truth = |holds| if holds { Truth::True } else { Truth::False };
    let explained_if = |holds| (reason, if holds { status.message.clone() } else { String::new() });
    let (succeeded, result) = match &status.run {
        Some(run) if run.outcome.is_some() => (truth(outcome == Some(Outcome::Succeeded)), result_of(run)),
        Some(_) => (Truth::Unknown, (Reason::Running, String::new())),
        None => (Truth::Unknown, (Reason::Idle, String::new())),
    };
    let condition = |kind, truth, (reason, message): Explanation| {
        let unchanged = status.condition(kind).filter(|old| old.status == truth);
        let last_transition_time = unchanged.map_or(world.second(), |old| old.last_transition_time);
        let observed_generation = world.task.generation;
        Condition { kind, status: truth, reason, message, observed_generation, last_transition_time }
    };
    vec![
        condition(ConditionType::Ready, truth(ready), explained_if(true)),
        condition(ConditionType::Reconciling, truth(reconciling), explained_if(reconciling)),
        condition(ConditionType::Stalled, truth(stalled), explained_if(stalled)),
        condition(ConditionType::Succeeded, succeeded, result),
    ]
}
