//! A line for each change of a Task, for output that cannot be redrawn.

use std::collections::HashMap;

use super::{
    Look, because,
    text::{clean, span},
    tree::{is_held_up, tally},
};
use crate::{
    api::{CommandPhase, Task},
    cli::{order::Id, remote},
};

#[derive(Default)]
pub struct Changes {
    /// The last line about each Task and command.
    said: HashMap<String, String>,
    /// The version of each Task that the lines so far are about.
    versions: HashMap<String, Option<String>>,
}

impl Changes {
    /// What has not been said yet, to someone in `namespace`.
    pub fn of(&mut self, task: &Task, namespace: &str, with_commands: bool) -> Vec<String> {
        let (name, status) = (Id::of(task).seen_from(namespace), remote::status(task));
        let version = &task.metadata.resource_version;
        if self.versions.insert(name.clone(), version.clone()).as_ref() == Some(version) {
            return Vec::new();
        }
        let line =
            |parts: &[String]| parts.iter().filter(|part| !part.is_empty()).cloned().collect::<Vec<_>>().join(", ");
        let mut news = Vec::new();
        let run = status.run.as_ref().map(|run| format!("run {} ({:?})", run.number, run.cause)).unwrap_or_default();
        let mut commands: Vec<_> = status.commands.iter().filter(|_| with_commands).collect();
        commands.retain(|(_, state)| state.phase != CommandPhase::Waiting || is_held_up(state));
        commands.sort_by_key(|(_, state)| (state.finished_at.is_none(), state.finished_at, state.started_at));
        for (command, state) in commands {
            let look = Look::of_command(state.phase);
            let parts = [
                look.painted(),
                state
                    .started_at
                    .zip(state.finished_at)
                    .map(|(from, to)| format!("took {}", span(from, to)))
                    .unwrap_or_default(),
                if state.attempts.count > 1 { format!("attempt {}", state.attempts.count) } else { String::new() },
                state.items.as_ref().map(tally).unwrap_or_default(),
                because(&look.word, state.reason, &state.message),
            ];
            news.push((format!("{name}/{command}"), line(&parts)));
        }
        let look = Look::of_task(status.phase);
        // While commands run, their own lines say what the Task's message would.
        let is_told = with_commands && status.phase == Some(crate::api::Phase::Running);
        let why = if is_told { String::new() } else { because(&look.word, status.reason, &status.message) };
        let own = (name, line(&[look.painted(), run.clone(), why]));
        news.insert(if is_told { 0 } else { news.len() }, own);
        news.retain(|(subject, line)| {
            let memory = format!("{run}{line}");
            self.said.insert(subject.clone(), memory.clone()) != Some(memory)
        });
        news.into_iter().map(|(subject, line)| format!("{}: {line}", clean(&subject))).collect()
    }
}
