//! What a handler is told of its run: `BATON_OUTCOME`, and the file at `BATON_REPORT`.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

use crate::api::{CommandPhase, Outcome};

/// The most bytes of the file. Each item of a handler's `forEach` has its own copy.
const MAX_BYTES: usize = 256 * 1024;

/// A run so far.
pub struct Report<'a> {
    /// How it ends if nothing more goes wrong.
    pub outcome: Outcome,
    /// Its commands, by name.
    pub commands: BTreeMap<&'a str, CommandReport>,
}

/// One command in a [`Report`].
#[derive(Serialize)]
pub struct CommandReport {
    /// Where it stands.
    pub phase: CommandPhase,
    /// Why it ended so, or nothing.
    pub reason: String,
    /// The same, in words.
    pub message: String,
}

impl Report<'_> {
    /// The file, in at most `room` bytes. The commands that went wrong are the last to be left out.
    /// It is empty if there is no room even for the outcome.
    pub fn file(&self, room: usize) -> Vec<u8> {
        let mut report = json!({"outcome": self.outcome, "commands": {}, "truncated": false});
        let Some(mut room) = room.min(MAX_BYTES).checked_sub(report.to_string().len()) else { return Vec::new() };
        let mut commands = Vec::from_iter(&self.commands);
        commands.sort_by_key(|(_, command)| match command.phase {
            CommandPhase::Failed => 0,
            CommandPhase::Cancelled => 1,
            _ => 2,
        });
        for (name, command) in commands {
            let entry = json!(command);
            let Some(left) = room.checked_sub(format!("\"{name}\":{entry},").len()) else {
                report["truncated"] = true.into();
                break;
            };
            room = left;
            report["commands"][*name] = entry;
        }
        report.to_string().into()
    }
}
