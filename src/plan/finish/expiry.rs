//! `deleteAfter`: when a Task whose run has ended is deleted.

use jiff::Timestamp;

use crate::{
    api::{Duration, TaskSpec, TaskStatus},
    plan::time::deadline,
};

/// When the Task is to be deleted. `None` while a run is active or due.
pub fn time(status: &TaskStatus, spec: &TaskSpec) -> Option<Timestamp> {
    let finished_at = status.run.as_ref()?.finished_at.filter(|_| status.pending.is_none())?;
    Some(deadline(finished_at, Duration::of(&spec.delete_after)?))
}
