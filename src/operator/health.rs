//! Tells an operator that is stuck from one that is busy, or that waits for the API server.
//!
//! Work is stuck when it takes no step between many looks in a row. Looks are counted, not seconds, so a process
//! that was paused is not taken for one that is stuck.

use std::{
    convert::Infallible,
    future::{pending, poll_fn},
    pin::pin,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::sync::Notify;

use crate::plan::world::TaskKey;

const LOOK_EVERY: Duration = Duration::from_secs(5);
/// These take twice as long as a call to the API server may.
const SILENT_LOOKS: u32 = 12;
/// How often a working thread with nothing to do shows that it is not blocked.
const IDLE_STEP: Duration = Duration::from_secs(1);

/// Why the operator's work does not go on.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Stuck {
    #[error("the thread that works on Tasks is blocked")]
    Thread,
    #[error("the reconcile of Task {0} waits for something that does not come")]
    Reconcile(TaskKey),
}

/// What the working thread tells the thread that keeps the Lease and answers the probes.
pub struct Health {
    /// Whether the working thread has taken a step since the last look.
    thread_stepped: AtomicBool,
    /// Whether the first lists of some namespace in the scope are in.
    watching: AtomicBool,
    stuck: OnceLock<Stuck>,
    found_stuck: Notify,
    next_look: fn() -> BoxFuture<'static, ()>,
}

impl Default for Health {
    fn default() -> Self {
        Self::with_clock(|| tokio::time::sleep(LOOK_EVERY).boxed())
    }
}

impl Health {
    pub(super) fn with_clock(next_look: fn() -> BoxFuture<'static, ()>) -> Self {
        let (thread_stepped, watching, stuck, found_stuck) = Default::default();
        Self { thread_stepped, watching, stuck, found_stuck, next_look }
    }

    /// Fails once the work has been found stuck. Only a restart changes that.
    pub fn check(&self) -> Result<(), Stuck> {
        self.stuck.get().cloned().map_or(Ok(()), Err)
    }

    pub fn is_watching(&self) -> bool {
        self.watching.load(Relaxed)
    }

    pub fn set_watching(&self) {
        self.watching.store(true, Relaxed);
    }

    /// Takes steps for as long as the thread that runs it is not blocked.
    pub async fn heartbeat(&self) -> Infallible {
        loop {
            self.thread_stepped.store(true, Relaxed);
            tokio::time::sleep(IDLE_STEP).await;
        }
    }

    /// Runs a reconcile, and notices if nothing wakes it any more. Each call to the API server ends, with an answer
    /// or at its deadline, and so is a step.
    pub async fn supervise<T>(&self, task: &TaskKey, reconcile: impl Future<Output = T>) -> T {
        let (mut reconcile, stepped) = (pin!(reconcile), AtomicBool::new(false));
        let step = poll_fn(|context| {
            stepped.store(true, Relaxed);
            self.thread_stepped.store(true, Relaxed);
            reconcile.as_mut().poll(context)
        });
        // The set polls the reconcile only when that was woken itself, so a look does not count as a step.
        let mut when_woken = FuturesUnordered::from_iter([step]);
        let watchdog = async {
            self.silence(&stepped).await;
            self.stuck.get_or_init(|| Stuck::Reconcile(task.clone()));
            self.found_stuck.notify_one();
            pending::<Infallible>().await
        };
        tokio::select! {
            biased;
            outcome = when_woken.select_next_some() => outcome,
            never = watchdog => match never {},
        }
    }

    /// Returns when the work is stuck. It must not run on the working thread.
    pub async fn until_stuck(&self) -> Stuck {
        tokio::select! {
            () = self.found_stuck.notified() => {}
            () = self.silence(&self.thread_stepped) => {}
        }
        self.stuck.get_or_init(|| Stuck::Thread).clone()
    }

    async fn silence(&self, stepped: &AtomicBool) {
        let mut silent_looks = 0;
        while silent_looks < SILENT_LOOKS {
            (self.next_look)().await;
            silent_looks = if stepped.swap(false, Relaxed) { 0 } else { silent_looks + 1 };
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::poll;

    use super::*;
    use crate::operator::{client::DEADLINE, mock};

    fn task() -> TaskKey {
        TaskKey::new("ns", "t")
    }

    /// How many looks pass during a call that takes until its deadline.
    const SLOWEST_CALL: u64 = DEADLINE.as_secs() / LOOK_EVERY.as_secs() + 1;

    #[tokio::test]
    async fn a_thread_that_takes_no_step_is_stuck() {
        let health = mock::health();
        let mut watchdog = pin!(health.until_stuck());
        for _ in 0..SILENT_LOOKS {
            assert!(poll!(&mut watchdog).is_pending());
            assert_eq!(health.check(), Ok(()));
        }
        assert!(poll!(watchdog).is_ready());
        assert_eq!(health.check(), Err(Stuck::Thread));
    }

    #[tokio::test]
    async fn a_thread_is_not_stuck_if_it_is_idle_or_busy_with_one_long_reconcile_after_another() {
        let health = mock::health();
        let mut watchdog = pin!(health.until_stuck());
        for is_idle in [true, true, true, false, false, false] {
            if is_idle {
                health.heartbeat().now_or_never();
            } else {
                health.supervise(&task(), async {}).await;
            }
            for _ in 0..SILENT_LOOKS {
                assert!(poll!(&mut watchdog).is_pending());
            }
        }
    }

    #[tokio::test]
    async fn a_reconcile_that_nothing_wakes_is_stuck_though_its_thread_goes_on() {
        let (health, task) = (mock::health(), task());
        let mut reconcile = pin!(health.supervise(&task, pending::<()>()));
        for _ in 0..=SILENT_LOOKS + 1 {
            assert_eq!(health.check(), Ok(()));
            health.heartbeat().now_or_never();
            assert!(poll!(&mut reconcile).is_pending());
        }
        assert_eq!(health.until_stuck().now_or_never(), Some(Stuck::Reconcile(task.clone())));
        assert_eq!(health.check(), Err(Stuck::Reconcile(task.clone())));
    }

    #[tokio::test]
    async fn a_reconcile_is_not_stuck_however_many_of_its_calls_are_slow() {
        let (health, task) = (mock::health(), task());
        let (answer, answers) = futures::channel::mpsc::unbounded();
        let mut reconcile = pin!(health.supervise(&task, answers.count()));
        for _ in 0..100 {
            for _ in 0..SLOWEST_CALL {
                assert!(poll!(&mut reconcile).is_pending());
            }
            answer.unbounded_send(()).unwrap();
        }
        drop(answer);
        assert_eq!((reconcile.await, health.check()), (100, Ok(())));
    }
}
