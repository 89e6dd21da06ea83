//! The part of the status that is for people and for tools: phase, reason, conditions and lists.

use super::{
    attempt::whole_second,
    pass::Hold,
    requests, watched,
    world::{Standing, TaskView, World},
};
use crate::{
    api::{
        Cause, CommandPhase, CommandStatus, Condition, ConditionType, Outcome, Phase, Reason, Requests, TaskStatus,
        Trigger, Truth,
    },
    spec::{Problem, words::few},
};

/// The reasons for which a Task does not go on unless someone changes something.
pub const BLOCKING: [Reason; 5] = [
    Reason::InvalidSpec,
    Reason::RecordDamaged,
    Reason::DependencyFailed,
    Reason::DependencyCycle,
    Reason::DependencyUnreadable,
];

/// Derives everything that follows from the rest of the status and from what holds the Task back.
pub fn summarise(world: &World, status: &mut TaskStatus, held: Option<Hold>) {
    status.observed_generation = world.task.generation;
    status.last_success_at = status.last_success.as_ref().map(|success| whole_second(success.at));
    list_commands(status);
    let held = match held {
        Some(Hold::Wait(reason, message)) if !message.is_empty() => Some((reason, message)),
        _ => None,
    };
    let (phase, reason, message) = headline(world, status, held);
    (status.phase, status.reason, status.message) = (Some(phase), Some(reason), super::fit::clean(&message));
    status.conditions = conditions(world, status, phase, reason);
}

fn list_commands(status: &mut TaskStatus) {
    let commands = &status.commands;
    let named = |phase| commands.iter().filter(|(_, it)| it.phase == phase).map(|(name, _)| name.clone()).collect();
    status.running_commands = named(CommandPhase::Running);
    status.succeeded_commands = named(CommandPhase::Succeeded);
    status.failed_commands = named(CommandPhase::Failed);
    let succeeded = status.run.as_ref().is_some_and(|run| run.outcome == Some(Outcome::Succeeded));
    let is_done = |command: &&CommandStatus| {
        succeeded
            || command.phase == CommandPhase::Succeeded
            || matches!(command.reason, Some(Reason::WhenFalse | Reason::NothingFailed))
    };
    if !commands.is_empty() {
        status.progress = format!("{}/{}", commands.values().filter(is_done).count(), commands.len());
    }
}

fn headline(world: &World, status: &TaskStatus, held: Option<(Reason, String)>) -> (Phase, Reason, String) {
    let invalid = world.spec.as_ref().err().map(|problems| (Reason::InvalidSpec, list(problems)));
    let suspend = world.task.relations.suspend;
    let running = status.active_run().map(|_| activity(status));
    if world.task.deleted_at.is_some() {
        let running = running
            .map(|(reason, message)| (if reason == Reason::Running { Reason::Deleting } else { reason }, message));
        let (reason, message) = held.or(running).unwrap_or((Reason::Deleting, "cleaning up".into()));
        return (Phase::Deleting, reason, message);
    }
    if let Some(activity) = running {
        let (reason, message) = held.or(invalid).unwrap_or(activity);
        // Whoever mends the spec of a run that is stuck expects that to take effect.
        let superseded = status.pending.as_ref().is_some_and(|pending| pending.cause == Cause::SpecChange)
            && reason != Reason::Running;
        let hint = format!(
            "; a newer spec follows this run, which the annotation baton.run/cancel={} ends",
            status.run_number()
        );
        let message = if superseded { message + &hint } else { message };
        let started = !status.running_commands.is_empty() || reason == Reason::Running;
        return match (suspend, started) {
            (true, _) => (Phase::Suspended, Reason::Suspended, "no command starts while suspend is true".into()),
            (_, true) => (Phase::Running, reason, message),
            _ => (Phase::Waiting, reason, message),
        };
    }
    match (invalid.or(held), &status.run) {
        (Some((Reason::InvalidSpec, message)), _) => (Phase::Failed, Reason::InvalidSpec, message),
        (Some((Reason::Suspended, message)), _) => (Phase::Suspended, Reason::Suspended, message),
        (Some((reason, message)), _) => (Phase::Waiting, reason, message),
        (None, run) if suspend && (run.is_none() || status.next_run_at.is_some()) => {
            (Phase::Suspended, Reason::Suspended, "no run starts while suspend is true".into())
        }
        _ if status.pending.is_some() => (Phase::Waiting, Reason::Running, "a run is about to start".into()),
        (None, Some(run)) => {
            let phase = match run.outcome {
                Some(Outcome::Succeeded) => Phase::Succeeded,
                Some(Outcome::Cancelled) => Phase::Cancelled,
                _ => Phase::Failed,
            };
            (phase, run.reason.unwrap_or(Reason::Succeeded), run.message.clone())
        }
        (None, None) => {
            let what = if status.next_run_at.is_some() { "its schedule" } else { "the annotation baton.run/run" };
            (Phase::Idle, Reason::Idle, format!("waiting for {what}"))
        }
    }
}

/// What a run is doing: the first trouble that a command has, or else what is running.
fn activity(status: &TaskStatus) -> (Reason, String) {
    let running = &status.running_commands;
    let is_trouble = |reason: &Reason| {
        *reason != Reason::WaitingForCommands && (*reason != Reason::WaitingForSlot || running.is_empty())
    };
    let trouble = (status.commands.iter().filter(|(_, command)| !command.phase.is_final()))
        .find_map(|(name, command)| Some((command.reason.filter(is_trouble)?, format!("{name}: {}", command.message))));
    trouble.unwrap_or_else(|| {
        (Reason::Running, if running.is_empty() { "starting".into() } else { format!("running {}", few(running)) })
    })
}

fn list(problems: &[Problem]) -> String {
    problems.iter().take(20).map(Problem::to_string).collect::<Vec<_>>().join("; ")
}

fn conditions(world: &World, status: &TaskStatus, phase: Phase, reason: Reason) -> Vec<Condition> {
    let broken = matches!(reason, Reason::InvalidSpec | Reason::RecordDamaged) || phase == Phase::Deleting;
    let manual = world.spec.as_ref().is_ok_and(|spec| spec.spec.trigger() == Trigger::Manual);
    let latest = status.run.as_ref();
    let outcome = latest.and_then(|run| run.outcome);
    let settled = status.pending.is_none() && status.journal.uid == world.task.uid;
    let ready = !broken && (manual || settled && outcome == Some(Outcome::Succeeded));
    let failed = settled && matches!(outcome, Some(Outcome::Failed | Outcome::Cancelled));
    let stalled = !ready && phase != Phase::Deleting && (failed || BLOCKING.contains(&reason));

    let truth = |holds| if holds { Truth::True } else { Truth::False };
    let said = |holds| if holds { status.message.clone() } else { String::new() };
    let succeeded = match latest {
        Some(run) if run.outcome.is_some() => {
            (truth(outcome == Some(Outcome::Succeeded)), run.reason.unwrap_or(Reason::Succeeded), run.message.clone())
        }
        Some(_) => (Truth::Unknown, Reason::Running, String::new()),
        None => (Truth::Unknown, Reason::Idle, String::new()),
    };
    let conditions = [
        (ConditionType::Ready, (truth(ready), reason, said(true))),
        (ConditionType::Reconciling, (truth(!ready && !stalled), reason, said(!ready && !stalled))),
        (ConditionType::Stalled, (truth(stalled), reason, said(stalled))),
        (ConditionType::Succeeded, succeeded),
    ];
    let condition = |(kind, (truth, reason, message))| {
        let since = status.condition(kind).filter(|old| old.status == truth).map(|old| old.last_transition_time);
        let last_transition_time = since.unwrap_or(whole_second(world.now));
        Condition {
            kind,
            status: truth,
            reason,
            message,
            observed_generation: world.task.generation,
            last_transition_time,
        }
    };
    conditions.into_iter().map(condition).collect()
}

/// What other Tasks need to know of a Task with this status.
pub fn standing(task: &TaskView, status: &TaskStatus) -> Standing {
    let saw = status.journal.watched.iter().filter(|(id, _)| id.starts_with(watched::TASK));
    Standing {
        current: status.observed_generation == task.generation
            && (status.journal.uid == task.uid || status.run.is_none())
            && (status.journal.uid.is_empty() || requests::unseen(status, &task.annotations) == Requests::default()),
        busy: status.pending.is_some() || status.active_run().is_some(),
        blocked: status.reason.filter(|reason| BLOCKING.contains(reason)),
        stalled: status.is(ConditionType::Stalled),
        phase: status.phase,
        ended: status.run.as_ref().and_then(|run| run.outcome.zip(run.finished_at)),
        last_success: status.last_success.clone(),
        saw: saw.map(|(id, state)| (id.clone(), state.clone())).collect(),
        id: status.journal.id.clone(),
        ticket: status.lock.clone().filter(|_| status.journal.uid == task.uid),
        scheduled: status.next_run_at.is_some(),
    }
}
