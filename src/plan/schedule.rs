//! Whether a scheduled time is waiting for a run.

use jiff::Timestamp;

use super::{pass::Pass, trigger};
use crate::{
    api::{ConcurrencyPolicy, Duration},
    spec::Compiled,
};

/// The latest scheduled time that no run has answered. `waiting` is the one known so far.
///
/// The next time is stored and only ever moves on, so a clock that is set back repeats nothing.
pub fn due(pass: &mut Pass, spec: &Compiled, mut waiting: Option<Timestamp>) -> Option<Timestamp> {
    let Some(timetable) = spec.timetable.as_ref().filter(|_| !trigger::is_spent(&pass.status, &spec.spec)) else {
        pass.status.next_run_at = None;
        pass.status.journal.schedule_digest.clear();
        return None;
    };
    if pass.status.journal.schedule_digest != timetable.digest {
        pass.status.journal.schedule_digest.clone_from(&timetable.digest);
        let task = pass.world.task;
        let set_at = if task.generation == 1 { task.created_at } else { pass.now };
        pass.status.next_run_at = timetable.after(set_at, pass.now);
    }
    if let Some(reached) = pass.status.next_run_at.filter(|next| *next <= pass.now) {
        pass.status.next_run_at = timetable.after(reached, pass.now);
        if spec.spec.concurrency_policy != ConcurrencyPolicy::Forbid || pass.status.active_run().is_none() {
            waiting = timetable.latest(reached, pass.now).or(waiting);
        }
    }
    if let Some(next) = pass.status.next_run_at {
        pass.wake(next);
    }
    let deadline = spec.spec.schedule.as_ref().and_then(|schedule| Duration::of(&schedule.starting_deadline));
    waiting.filter(|time| !deadline.is_some_and(|deadline| pass.exceeded(*time, deadline)))
}
