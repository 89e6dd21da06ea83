//! The stored state of the attempts at a command or `forEach` item.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    is_default,
    schema::{opaque, time},
};

/// The attempts at a command or item.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "StoredAttempts", into = "StoredAttempts")]
#[schemars(with = "StoredAttempts")]
pub struct Attempts {
    /// How many attempts were made.
    pub count: u32,
    /// How many Jobs were replaced before anything in their pods started. They spend no attempt.
    pub replaced: u32,
    /// The state of the latest attempt, or of the next one if the latest has ended.
    pub state: AttemptState,
    /// When `startTimeout` passes for an attempt whose pods cannot start, and are replaced one after another.
    pub start_by: Option<Timestamp>,
}

/// Where an attempt stands. `docs/architecture.md` has the diagram.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name")]
pub enum AttemptState {
    /// No Job has been asked for.
    #[default]
    NotStarted,
    /// The attempt before has ended, and this one gets its Job at `until`.
    BackOff {
        /// The end of the pause.
        until: Timestamp,
    },
    /// The API server refuses the Job or its input Secret.
    JobRefused {
        /// When `startTimeout` passes. Waiting for quota has no deadline.
        deadline: Option<Timestamp>,
    },
    /// The Job exists. Only its status tells whether a pod has been permitted to start.
    Created,
    /// The Job waits for a queue, or its pod is refused. No pod is permitted to start while this is the stored
    /// state, so the Job can safely be replaced if it vanishes.
    Pending {
        /// When `startTimeout` passes. Waiting for a queue or for quota has no deadline.
        deadline: Option<Timestamp>,
    },
    /// One pod has been permitted to start, and no other ever will be.
    Started,
    /// The pod has been told to stop, or is about to be.
    Stopping(StopRequest),
    /// The pod or its status is gone, and its containers may still be running.
    Unconfirmed {
        /// When they have certainly stopped.
        deadline: Timestamp,
        /// The request that it was stopping for.
        stop: Option<StopRequest>,
    },
    /// The command has ended by itself, and its outputs are still in its pod. Stopping the pod no longer changes
    /// the result.
    Collecting {
        /// When to give up on a node that does not hand out the log with the outputs.
        deadline: Option<Timestamp>,
    },
}

/// Why and when one attempt was told to stop. A stop of the whole run is stored with the run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StopRequest {
    /// Why.
    pub cause: StopCause,
    /// When, in whole seconds.
    pub at: Timestamp,
    /// What the pod's status said then, which stopping it erases.
    #[serde(default, skip_serializing_if = "is_default")]
    pub detail: String,
}

/// Why one attempt is stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopCause {
    /// The command's `timeout` passed.
    Timeout,
    /// `startTimeout` passed.
    StartTimeout,
    /// Someone suspended its Job.
    JobSuspended,
    /// Someone deleted or evicted its pod.
    PodDeleted,
}

impl AttemptState {
    /// The request that the attempt is stopping for.
    pub fn stop_request(&self) -> Option<&StopRequest> {
        match self {
            Self::Stopping(request) => Some(request),
            Self::Unconfirmed { stop, .. } => stop.as_ref(),
            _ => None,
        }
    }
}

impl Attempts {
    /// Attempts with these counts, in the state that the status leaves out: `Started` once there has been a Job.
    pub fn counted(count: u32, replaced: u32) -> Self {
        let state = if count + replaced == 0 { AttemptState::NotStarted } else { AttemptState::Started };
        Self { count, replaced, state, start_by: None }
    }

    /// How many Jobs were made.
    pub fn jobs(&self) -> u32 {
        self.count + self.replaced
    }

    /// Whether the latest Job's result is still to come.
    pub fn is_open(&self) -> bool {
        use AttemptState::{BackOff, JobRefused, NotStarted};
        !matches!(self.state, NotStarted | BackOff { .. } | JobRefused { .. })
    }

    /// Whether the next Job should be made now: no attempt is open, and any backoff has passed.
    pub fn is_due(&self, now: Timestamp) -> bool {
        !self.is_open() && self.retry_at().is_none_or(|time| time <= now)
    }

    /// When the pause before the next Job ends, during one.
    pub fn retry_at(&self) -> Option<Timestamp> {
        if let AttemptState::BackOff { until } = self.state { Some(until) } else { None }
    }
}

/// The attempts at a command or item.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct StoredAttempts {
    /// How many attempts were made.
    #[serde(default, skip_serializing_if = "is_default")]
    attempts: u32,
    /// How many Jobs were replaced before anything in their pods started. They spend no attempt.
    #[serde(default, skip_serializing_if = "is_default")]
    replaced: u32,
    /// When the next Job is due, during the pause before it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "time")]
    retry_at: Option<Timestamp>,
    /// When `startTimeout` passes, while pods that cannot start are being replaced.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "time")]
    start_by: Option<Timestamp>,
    /// The operator's notes on an attempt that waits or is being stopped. Their form is not part of the API.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "opaque")]
    state: Option<AttemptState>,
}

impl From<StoredAttempts> for Attempts {
    fn from(stored: StoredAttempts) -> Self {
        let usual = Self::counted(stored.attempts, stored.replaced);
        let state = stored.state.or(stored.retry_at.map(|until| AttemptState::BackOff { until }));
        Self { state: state.unwrap_or(usual.state), start_by: stored.start_by, ..usual }
    }
}

impl From<Attempts> for StoredAttempts {
    fn from(attempts: Attempts) -> Self {
        let retry_at = attempts.retry_at();
        let is_implied =
            retry_at.is_some() || attempts.state == Attempts::counted(attempts.count, attempts.replaced).state;
        Self {
            attempts: attempts.count,
            replaced: attempts.replaced,
            retry_at,
            start_by: attempts.start_by,
            state: (!is_implied).then_some(attempts.state),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_state_is_read_as_it_was_written() {
        let at: Timestamp = "2027-01-01T00:00:00Z".parse().unwrap();
        let stop = StopRequest { cause: StopCause::Timeout, at, detail: String::new() };
        let table = [
            (AttemptState::Started, json!({"attempts": 1})),
            (AttemptState::BackOff { until: at }, json!({"attempts": 1, "retryAt": at})),
            (AttemptState::Created, json!({"attempts": 1, "state": {"name": "Created"}})),
            (
                AttemptState::Stopping(stop),
                json!({"attempts": 1, "state": {"name": "Stopping", "cause": "Timeout", "at": at}}),
            ),
        ];
        for (state, stored) in table {
            let attempts = Attempts { count: 1, state, ..Attempts::default() };
            assert_eq!(json!(attempts), stored);
            assert_eq!(serde_json::from_value::<Attempts>(stored).unwrap(), attempts);
        }
        assert_eq!(serde_json::from_value::<Attempts>(json!({})).unwrap(), Attempts::default());
    }
}
