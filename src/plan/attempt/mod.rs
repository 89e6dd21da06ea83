//! One attempt at a command or item, as pure functions of what is stored: its state, its Job and its pod.
//!
//! `classify` says what a pod shows, `machine` says what to do next, and `retry` says what follows a result.

pub mod additions;
mod classify;
mod endings;
pub mod format_1;
mod interruption;
mod machine;
pub mod retry;
mod startup;
#[cfg(test)]
mod tests;

use jiff::{SignedDuration, Timestamp};
pub use machine::{Refusal, Step, next_step, pod_refused, refused};

use super::world::{Launch, PodView};
use crate::{
    api::{AttemptState, Command, Duration, Ending, Reason, defaults},
    spec::digest,
};

/// Why something waits, if that is worth saying.
pub type Note = Option<(Reason, String)>;

/// All that decides an attempt's next step.
pub struct Attempt<'a> {
    pub command: &'a Command,
    pub state: &'a AttemptState,
    /// Its Job and pod. What is absent here has been found absent by a read past the cache.
    pub launch: &'a Launch,
    /// How it must end because its run is being stopped, if it is.
    pub run_stop: Option<Ending>,
    /// The UID that the Task has now.
    pub task_uid: &'a str,
    /// The record's key.
    pub key: &'a [u8; 32],
    pub now: Timestamp,
}

/// The command's `startTimeout`.
pub fn start_timeout(command: &Command) -> SignedDuration {
    Duration::of(&command.settings.start_timeout).unwrap_or(defaults::START_TIMEOUT)
}

/// When `limit` has certainly passed since a time that was cut to whole seconds.
pub fn deadline(since: Timestamp, limit: SignedDuration) -> Timestamp {
    since + limit + SignedDuration::from_secs(1)
}

/// Cuts a time to whole seconds, as Kubernetes shows times.
pub fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// What Baton writes on a pod as it lets it start. A copy of the pod has another UID, and an edit changes its images.
pub fn signature(key: &[u8; 32], pod: &PodView) -> String {
    digest::hex(digest::keyed(key, &[b"permit", pod.uid.as_bytes(), pod.images.as_bytes()]), 16)
}
