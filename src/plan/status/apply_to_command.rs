//! What each decision about a command changes in that command's status.

use jiff::Timestamp;

use crate::{
    api::{AttemptState, Attempts, CommandPhase, CommandStatus, Ending, Items, Reason},
    plan::decision::CommandDecision,
};

pub fn apply(command: &mut CommandStatus, decision: CommandDecision, now: Timestamp) {
    match decision {
        CommandDecision::Explained(note) => command.explain(note),
        CommandDecision::WhenTrue => command.is_when_true = true,
        CommandDecision::ApprovalDueBy(time) => command.approval_deadline = Some(time),
        CommandDecision::WhenFalse { fingerprint } => {
            command.fingerprint = fingerprint;
            end(command, Ending::new(CommandPhase::Skipped, Reason::WhenFalse, "when is false"), now);
        }
        CommandDecision::Ready(is_ready) => command.ready = is_ready,
        CommandDecision::EarlierResultKept { fingerprint } => {
            command.is_from_earlier_run = false;
            command.fingerprint = fingerprint;
        }
        CommandDecision::EarlierResultDropped => {
            let CommandStatus { approved, approved_by, rejected_by, .. } = std::mem::take(command);
            *command = CommandStatus { approved, approved_by, rejected_by, ..CommandStatus::default() };
        }
        CommandDecision::ItemsCounted { total, fingerprint } => {
            // After a `resume`, the items that succeeded are there already.
            command.items.get_or_insert(Items { total, ..Items::default() });
            command.started_at = Some(now);
            command.explain(None);
            start(command, fingerprint);
        }
        CommandDecision::JobFound { item, name, created_at, fingerprint } => {
            let earlier = command.attempts_at(item);
            let next = Attempts { count: earlier.count + 1, state: AttemptState::Created, ..earlier };
            set_attempts(command, item, next);
            if item.is_none() {
                command.job = Some(name);
                command.started_at = command.started_at.or(created_at);
                command.exit_code = None;
                start(command, fingerprint);
            }
        }
        CommandDecision::AttemptMoved { item, state } => {
            set_attempts(command, item, Attempts { state, ..command.attempts_at(item) });
        }
        CommandDecision::RetryScheduled { item, next, exit_code } => {
            set_attempts(command, item, next);
            if item.is_none() {
                command.exit_code = exit_code;
            }
        }
        CommandDecision::LastAttemptEnded { exit_code, at, .. } => {
            command.exit_code = exit_code.or(command.exit_code);
            command.finished_at = at;
        }
        CommandDecision::ItemEnded { item, ending, .. } => {
            command.items.iter_mut().for_each(|items| end_item(items, item, &ending));
        }
        CommandDecision::ItemsRunning(count) => command.items.iter_mut().for_each(|items| items.running = count),
        CommandDecision::AllItemsEnded => command.items.iter_mut().for_each(|items| items.running = 0),
        CommandDecision::OutputsStored { .. } | CommandDecision::OutputsGathered => command.stored = true,
        CommandDecision::OutputsShown(outputs) => command.outputs = outputs,
        CommandDecision::AwaitsPublishing(ending) => {
            command.explain(None);
            command.ended = Some(ending);
        }
        CommandDecision::PublishingOver => command.ended = None,
        CommandDecision::GivenUp => command.given_up = true,
        CommandDecision::Ended(ending) => end(command, ending, now),
    }
}

fn start(command: &mut CommandStatus, fingerprint: String) {
    command.phase = CommandPhase::Running;
    command.ready = false;
    command.fingerprint = fingerprint;
}

fn set_attempts(command: &mut CommandStatus, item: Option<u32>, attempts: Attempts) {
    match item.zip(command.items.as_mut()) {
        Some((index, items)) => items.set_attempts(index, attempts),
        None => command.attempts = attempts,
    }
}

fn end(command: &mut CommandStatus, ending: Ending, now: Timestamp) {
    if command.phase == CommandPhase::Running {
        command.finished_at.get_or_insert(now);
    }
    command.phase = ending.phase;
    command.reason = ending.reason;
    command.message = ending.message;
    command.ready = false;
    command.attempts = Attempts::counted(command.attempts.count, command.attempts.replaced);
}

fn end_item(items: &mut Items, index: u32, ending: &Ending) {
    items.set_attempts(index, Attempts::default());
    match ending.phase {
        CommandPhase::Succeeded => items.succeeded += 1,
        CommandPhase::Failed => {
            items.failed += 1;
            items.failed_indexes.insert(index);
            if items.failed == 1 {
                let reason = ending.reason.unwrap_or(Reason::Error);
                items.first_failure = format!("item {index}: {reason}: {}", ending.message);
            }
        }
        // An item that was cancelled counts as never started, so that `resume` runs it.
        _ => return,
    }
    items.ended_indexes.insert(index);
}
