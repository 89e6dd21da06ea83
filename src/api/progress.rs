//! The state of one command in a run.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Indexes, Reason, Tries, is_default, schema::time};

/// The state of a command in the latest run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommandStatus {
    /// `Waiting`, `Running`, `Succeeded`, `Failed`, `Skipped` or `Cancelled`.
    pub phase: CommandPhase,
    /// Why it waits, failed or was skipped.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub reason: Option<Reason>,
    /// The same, in words.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// The exit code of its last attempt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    /// Its attempts.
    #[serde(flatten)]
    pub tries: Tries,
    /// The Job of its last attempt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub job: Option<String>,
    /// When its first Job was made.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "time")]
    pub started_at: Option<Timestamp>,
    /// When it ended.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "time")]
    pub finished_at: Option<Timestamp>,
    /// Its `public` outputs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outputs: BTreeMap<String, String>,
    /// Its `forEach` items.
    #[serde(default, skip_serializing_if = "is_default")]
    pub items: Option<Items>,
    /// Whether it has been approved for this run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approved: bool,
    /// Whether it is a handler that was stuck for too long after its run was told to stop.
    #[serde(default, skip_serializing_if = "is_default")]
    pub given_up: bool,
    /// Whether its outputs are in their Secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stored: bool,
    /// How its Jobs ended, while its outputs wait to be published.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ended: Option<Ending>,
    /// A digest of its definition and inputs, which `resume` compares.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fingerprint: String,
    /// Whether it stands for the result of an earlier run, which `resume` keeps if nothing has changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keepable: bool,
    /// Whether its `when` was found true in this run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub when_held: bool,
}

impl CommandStatus {
    /// Whether it has outputs in this run.
    pub fn has_outputs(&self) -> bool {
        self.stored && !self.keepable
    }

    /// Sets the reason and message, or clears them.
    pub fn explain(&mut self, note: Option<(Reason, String)>) {
        (self.reason, self.message) = note.map_or((None, String::new()), |(reason, message)| (Some(reason), message));
    }
}

/// Where a command stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum CommandPhase {
    /// It has not started.
    #[default]
    Waiting,
    /// It has a Job, waits to be retried, or waits for its outputs to be published.
    Running,
    /// It succeeded.
    Succeeded,
    /// It failed.
    Failed,
    /// It was not run.
    Skipped,
    /// It was stopped, or the run was before its turn.
    Cancelled,
}

impl CommandPhase {
    /// Whether nothing more will happen to the command in this run.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running)
    }
}

/// How a command or item ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ending {
    /// The phase that it ends in.
    pub phase: CommandPhase,
    /// Why.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub reason: Option<Reason>,
    /// The same, in words.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
}

impl Ending {
    /// A success.
    pub const SUCCEEDED: Self = Self { phase: CommandPhase::Succeeded, reason: None, message: String::new() };

    /// An ending with a reason.
    pub fn new(phase: CommandPhase, reason: Reason, message: impl Into<String>) -> Self {
        Self { phase, reason: Some(reason), message: message.into() }
    }

    /// A failure.
    pub fn failed(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(CommandPhase::Failed, reason, message)
    }
}

/// The items of a `forEach`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Items {
    /// How many there are.
    pub total: u32,
    /// How many are running.
    #[serde(default)]
    pub running: u32,
    /// How many succeeded.
    #[serde(default)]
    pub succeeded: u32,
    /// How many failed.
    #[serde(default)]
    pub failed: u32,
    /// The indexes of those that failed, such as `2,7-9`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub failed_indexes: Indexes,
    /// The indexes of those that succeeded or failed.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub ended_indexes: Indexes,
    /// The indexes of those whose first pod has been permitted to start.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub started_indexes: Indexes,
    /// The attempts of the other unfinished ones, by index.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retried: BTreeMap<String, Tries>,
    /// Why the first failed item failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub first_failure: String,
}

impl Items {
    /// The attempts at an item that has not ended.
    pub fn tries(&self, index: u32) -> Tries {
        let first = || Tries::counted(self.started_indexes.contains(index).into(), 0);
        self.retried.get(&index.to_string()).cloned().unwrap_or_else(first)
    }

    /// Notes the attempts at an item; none when it is over.
    pub fn set_tries(&mut self, index: u32, tries: Tries) {
        self.started_indexes.remove(index);
        self.retried.remove(&index.to_string());
        if tries == Tries::counted(1, 0) {
            self.started_indexes.insert(index);
        } else if tries != Tries::default() {
            self.retried.insert(index.to_string(), tries);
        }
    }

    /// The items that have started and not ended.
    pub fn unfinished(&self) -> Vec<u32> {
        self.started_indexes.iter().chain(self.retried.keys().filter_map(|index| index.parse().ok())).collect()
    }
}
