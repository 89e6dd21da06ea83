//! What all reconciles share, and what happens before and after each.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    sync::{Mutex, MutexGuard},
};

use jiff::SignedDuration;

use super::{
    api::{Api, Error},
    cache::Cache,
    custody,
    debounce::Debouncer,
    host::Host,
    memory::Memory,
    reconcile::{Outcome, Reconcile},
    task_client::{TaskClient, locked},
    template_status,
};
use crate::plan::world::{OperatorSettings, TaskKey};

/// With more busy Tasks than this, memory counts for more than the time to parse a small one again.
const MANY_BUSY_TASKS: usize = 256;

/// Reconciles Tasks.
pub struct Reconciler<A, H> {
    /// The API server.
    pub api: A,
    /// The clock, randomness, and where Events and metrics go.
    pub host: H,
    settings: OperatorSettings,
    cache: Mutex<Cache>,
    /// What is remembered of each Task whose run is active or due, or whose last reconcile failed.
    memories: Mutex<HashMap<TaskKey, Memory>>,
    debouncer: Mutex<Debouncer>,
}

impl<A: Api, H: Host> Reconciler<A, H> {
    /// A reconciler with this cache.
    pub fn new(api: A, host: H, settings: OperatorSettings, cache: Cache) -> Self {
        Self { api, host, settings, cache: Mutex::new(cache), memories: Mutex::default(), debouncer: Mutex::default() }
    }

    /// The cache, for watches to feed.
    pub fn cache(&self) -> MutexGuard<'_, Cache> {
        locked(&self.cache)
    }

    /// Turns debouncing off, and leaves in the queue only the Tasks that may have a status to store.
    ///
    /// If this shutdown is for an uninstall, the pods lose their finalizers next. A result that is not in a status by
    /// then could be lost.
    pub fn prepare_shutdown(&self) {
        let queue = &mut self.cache().queue;
        queue.close();
        locked(&self.debouncer).turn_off().for_each(|key| queue.add(&key));
        locked(&self.memories).keys().collect::<BTreeSet<_>>().into_iter().for_each(|key| queue.add(key));
    }

    /// Reconciles a Task that the cache's queue has given out. After an error, the Task is queued again.
    pub async fn reconcile(&self, key: &TaskKey) -> Result<(), Error> {
        let mut memory = locked(&self.memories).remove(key).unwrap_or_default();
        locked(&self.debouncer).forget(key);
        let unconfirmed = RefCell::new(std::mem::take(&mut memory.unconfirmed));
        let client = TaskClient { api: &self.api, cache: &self.cache, settings: &self.settings, key, unconfirmed };
        let reconcile = Reconcile { client, host: &self.host, debouncer: &self.debouncer };

        let result = custody::reconcile(&reconcile, &mut memory).await;
        memory.unconfirmed = reconcile.client.unconfirmed.into_inner();
        memory.failures = if result.is_ok() { 0 } else { memory.failures + 1 };
        let retry = Outcome::again_at(self.host.now() + backoff(memory.failures));
        self.finish(key, result.as_ref().unwrap_or(&retry), memory);
        result.map(drop)
    }

    /// Stores the statuses of the templates that have changed, or whose Tasks have.
    pub async fn report_on_templates(&self) {
        template_status::store_all(&self.api, &self.cache, self.host.now()).await;
    }

    /// Frees the lock and the Job slots that the reconcile had reserved. Those for a write that got no answer stay
    /// reserved, because it may have happened.
    fn finish(&self, key: &TaskKey, outcome: &Outcome, mut memory: Memory) {
        let mut cache = self.cache();
        if !memory.unconfirmed.task {
            cache.cancel_lock_reservation(key);
        }
        cache.job_cap.set_reserved(key, memory.unconfirmed.jobs.len());
        if outcome.wants_slot {
            cache.job_cap.wait(key);
        }
        cache.reconcile_ended(key, outcome.requeue_at);
        if outcome.keeps_memory {
            let mut memories = locked(&self.memories);
            if memories.len() >= MANY_BUSY_TASKS {
                memory.shrink();
            }
            memories.insert(key.clone(), memory);
        }
    }
}

/// From 20 ms to 20 s, with jitter.
fn backoff(failures: u32) -> SignedDuration {
    let longest = 20 << failures.min(10);
    SignedDuration::from_millis(fastrand::i64(longest / 2..=longest))
}
