//! How long a status that only shows progress may wait.
//!
//! A status is the dearest of Baton's writes, and its cost to the API server grows with the whole
//! Task. So a large Task is stored less often, and so is each of a crowd of Tasks: all their
//! progress together keeps about one write under way.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use crate::plan::{
    Urgency,
    world::{TaskKey, TaskView},
};

const SHORTEST: SignedDuration = SignedDuration::from_millis(200);
/// A lock that changes hands quickly would otherwise cost a write to each waiter near the front, each time.
const BETWEEN_REWORDINGS: SignedDuration = SignedDuration::from_secs(2);
/// Only thousands of running Tasks come near it.
const LONGEST: SignedDuration = SignedDuration::from_mins(2);
const BYTES_A_MILLISECOND: usize = 100;
/// One slow answer must not put off everyone's progress for long.
const SLOWEST_COUNTED: SignedDuration = SignedDuration::from_millis(250);

#[derive(Default)]
pub struct Pace {
    /// A moving average of how long a status takes to store.
    latency: SignedDuration,
    /// The Tasks whose progress waits to be stored.
    waiting: HashSet<TaskKey>,
    hurried: bool,
}

impl Pace {
    /// Until when a Task's progress may wait, if it may.
    pub fn put_off(
        &mut self,
        task: &TaskView,
        urgency: Urgency,
        written_at: Timestamp,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let shortest = match urgency {
            Urgency::Later => BETWEEN_REWORDINGS,
            Urgency::Soon => SHORTEST,
            Urgency::Now | Urgency::First => return None,
        };
        let bytes = task.spec.get().len() + task.status.get().len();
        let for_size = SignedDuration::from_millis((bytes / BYTES_A_MILLISECOND) as i64);
        let for_load = self.latency.saturating_mul(self.waiting.len().try_into().unwrap_or(i32::MAX));
        let due = written_at + for_size.max(for_load).clamp(shortest, LONGEST);
        (!self.hurried && (written_at..due).contains(&now)).then(|| {
            self.waiting.insert(task.key.clone());
            due
        })
    }

    /// Notes how long a status took to store.
    pub fn note(&mut self, took: SignedDuration) {
        self.latency = (self.latency * 3 + took.clamp(SignedDuration::ZERO, SLOWEST_COUNTED)) / 4;
    }

    /// Notes that a Task is being looked at again.
    pub fn forget(&mut self, key: &TaskKey) {
        self.waiting.remove(key);
    }

    /// Whether nothing may wait any more.
    pub fn is_hurried(&self) -> bool {
        self.hurried
    }

    /// Lets nothing wait from now on, and gives the Tasks that do.
    pub fn hurry(&mut self) -> impl Iterator<Item = TaskKey> {
        self.hurried = true;
        self.waiting.drain()
    }
}
