//! Gives a Task its pass, and queues the next one.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Mutex, MutexGuard, PoisonError},
};

use jiff::{SignedDuration, Timestamp};

use super::{
    Api, Failure,
    cache::Cache,
    pace::Pace,
    visit::{Memo, Rest, Visit},
};
use crate::plan::{
    events::{Event, Transition},
    world::{Settings, TaskKey, TaskView},
};

/// With more busy Tasks than this, memory counts for more than the time to parse one.
const WHOLE_MEMOS: usize = 256;

/// The world outside the API server.
pub trait Host {
    /// The time.
    fn now(&self) -> Timestamp;
    /// Random bytes that are fit for a key.
    fn entropy(&self) -> Result<[u8; 32], Failure>;
    /// Tells of something that has been stored.
    fn report(&self, report: Report<'_>);
}

/// Something that has happened to a Task.
pub struct Report<'a> {
    /// The Task.
    pub task: &'a TaskView,
    /// How its status changed.
    pub transition: Transition<'a>,
    /// The Events that this is worth.
    pub events: Vec<Event>,
}

/// Brings Tasks on.
pub struct Reconciler<A, H> {
    /// The API server.
    pub api: A,
    /// The rest of the world.
    pub host: H,
    pub(super) settings: Settings,
    cache: Mutex<Cache>,
    memos: Mutex<HashMap<TaskKey, Memo>>,
    pub(super) pace: Mutex<Pace>,
}

pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<A: Api, H: Host> Reconciler<A, H> {
    /// A reconciler with this cache.
    pub fn new(api: A, host: H, settings: Settings, cache: Cache) -> Self {
        Self { api, host, settings, cache: Mutex::new(cache), memos: Mutex::default(), pace: Mutex::default() }
    }

    /// The cache, for watches to feed.
    pub fn cache(&self) -> MutexGuard<'_, Cache> {
        locked(&self.cache)
    }

    /// Has every status stored at once from now on, and leaves in the queue only the Tasks that may
    /// have one waiting. After an uninstall, no finalizer keeps what the status lacks.
    pub fn wind_up(&self) {
        let mut cache = self.cache();
        cache.queue.close();
        locked(&self.pace).hurry().for_each(|key| cache.queue.wake(&key));
        locked(&self.memos).keys().collect::<BTreeSet<_>>().into_iter().for_each(|key| cache.queue.wake(key));
    }

    /// Makes a pass over a Task that the cache's queue has given out. A failed one is queued again.
    pub async fn reconcile(&self, key: &TaskKey) -> Result<(), Failure> {
        let mut memo = locked(&self.memos).remove(key).unwrap_or_default();
        let visit = Visit { reconciler: self, key, doubts: Mutex::new(std::mem::take(&mut memo.doubts)) };
        locked(&self.pace).forget(key);
        let in_scope = self.cache().in_scope(key);
        let outcome = if in_scope {
            visit.run(&mut memo).await
        } else {
            self.cache().sweep(key, |_, _| true);
            Ok(Rest::default())
        };
        memo.doubts = locked(&visit.doubts).clone();
        memo.failures = if outcome.is_ok() { 0 } else { memo.failures + 1 };
        let retry = Rest { wake_at: Some(self.host.now() + backoff(memo.failures)), wants_slot: false, busy: true };
        let rest = outcome.as_ref().unwrap_or(&retry);
        let mut cache = self.cache();
        if !memo.doubts.task {
            cache.claim(key, None);
        }
        cache.finish(key, rest.wake_at, rest.wants_slot, memo.doubts.jobs.len());
        if rest.busy {
            let mut memos = locked(&self.memos);
            if memos.len() >= WHOLE_MEMOS {
                memo.shrink();
            }
            memos.insert(key.clone(), memo);
        }
        outcome.map(drop)
    }
}

/// From 20 ms to 20 s, with jitter.
fn backoff(failures: u32) -> SignedDuration {
    let longest = 20 << failures.min(10);
    SignedDuration::from_millis(fastrand::i64(longest / 2..=longest))
}
