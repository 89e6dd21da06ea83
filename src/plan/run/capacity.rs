//! How many more Jobs one plan may ask for.

use super::{active_run::ActiveRun, locks::CommandLocks};
use crate::{
    api::{CommandPhase, Reason, TaskStatus},
    plan::{blocked::Wait, time::RETRY_REFUSED, world::World},
};

/// The most Jobs that one reconcile asks for, so that other Tasks get their turn.
const JOBS_PER_RECONCILE: usize = 50;
/// A large Job counts as one more toward that limit for each this many bytes of variables.
const BYTES_PER_JOB: usize = 32 * 1024;
/// The most items of one Task that have started and not ended. It bounds the size of the status.
pub const MAX_OPEN_ITEMS: usize = 1000;

/// How many more Jobs each limit allows.
#[derive(Debug, PartialEq)]
pub struct Capacity {
    /// Under the Task's `parallelism`.
    in_task: usize,
    /// Under the operator's cap on running Jobs.
    in_operator: usize,
    /// Under [`JOBS_PER_RECONCILE`].
    in_reconcile: usize,
    /// Under [`MAX_OPEN_ITEMS`].
    pub new_items: usize,
    /// The places in locks that commands have taken or asked for.
    pub locks: CommandLocks,
}

impl Capacity {
    pub fn of(run: &ActiveRun, status: &TaskStatus) -> Self {
        let (mut open_attempts, mut open_items) = (0, 0);
        for state in run.states.iter().filter(|state| state.phase == CommandPhase::Running && state.ended.is_none()) {
            open_attempts += usize::from(state.attempts.is_open());
            if let Some(items) = &state.items {
                let unfinished = items.unfinished();
                open_items += unfinished.len();
                open_attempts += unfinished.into_iter().filter(|item| items.attempts(*item).is_open()).count();
            }
        }
        let running = open_attempts.saturating_sub(run.ungathered.iter().sum());
        Self {
            in_task: run.spec.spec.parallelism.map_or(usize::MAX, |limit| (limit as usize).saturating_sub(running)),
            in_operator: run.world.neighbours.free_slots(&run.world.task.key),
            in_reconcile: JOBS_PER_RECONCILE.saturating_sub(run.world.responses.jobs_requested),
            new_items: MAX_OPEN_ITEMS.saturating_sub(open_items),
            locks: CommandLocks::of(run, status),
        }
    }

    /// Succeeds if one more Job may be made now.
    pub fn require_slot(&self, world: &World) -> Result<(), Wait> {
        if !world.is_in_scope() {
            return Err(Wait::new(Reason::OutOfScope, "no command starts outside the operator's scope"));
        }
        if world.task.relations.suspend && world.task.deleted_at.is_none() {
            return Err(Wait::new(Reason::Suspended, "suspend is true"));
        }
        if self.in_task == 0 {
            return Err(Wait::new(Reason::WaitingForSlot, "spec.parallelism is used up"));
        }
        if self.in_operator == 0 {
            let mut wait = Wait::new(Reason::WaitingForSlot, "the operator's cap on running Jobs is reached");
            wait.requeue.on_free_slot = true;
            return Err(wait);
        }
        if self.in_reconcile == 0 {
            // After a refusal, the next Jobs would probably be refused too.
            let was_refused = world.responses.writes.values().any(Result::is_err);
            let retry_at = if was_refused { world.now + RETRY_REFUSED } else { world.now };
            return Err(Wait::new(Reason::WaitingForSlot, "waiting for its turn").retry_at(retry_at));
        }
        Ok(())
    }

    /// Uses up the slot of a Job whose containers' variables have this many bytes.
    pub fn take_slot(&mut self, variable_bytes: usize) {
        self.in_task = self.in_task.saturating_sub(1);
        self.in_operator = self.in_operator.saturating_sub(1);
        self.in_reconcile = self.in_reconcile.saturating_sub(1 + variable_bytes / BYTES_PER_JOB);
    }
}
