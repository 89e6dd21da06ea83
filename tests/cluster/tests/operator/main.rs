//! Tests that stop, kill or reconfigure the operator or the node, or count what the operator does.
//! They run one at a time.

mod crashes;
mod edits;
mod failover;
mod kubelet;
mod metrics;
mod release;
mod scale;

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
};

use baton_cluster_tests::{helm, operator};

/// The right to disturb the operator. A test that fails with it leaves a fresh install for the next.
struct Turn {
    _guard: MutexGuard<'static, ()>,
}

impl Turn {
    fn take() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        Self { _guard: TURN.lock().unwrap_or_else(PoisonError::into_inner) }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if thread::panicking() {
            helm(&["uninstall", "baton", "--namespace", operator::NAMESPACE, "--no-hooks"]).output();
            operator::deploy(&[]).output();
        }
    }
}
