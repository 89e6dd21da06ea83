//! What other Tasks need to know of a Task's status.

use std::collections::BTreeMap;

use super::requests;
use crate::{
    api::{ConditionType, Requests, TaskStatus},
    plan::world::{TASK_SOURCE_PREFIX, TaskSummary},
};

/// The summary of a Task that has this UID, generation, annotations and status.
pub fn of(uid: &str, generation: i64, annotations: &BTreeMap<String, String>, status: &TaskStatus) -> TaskSummary {
    let journal = &status.journal;
    let is_restored = journal.uid != uid && status.run.is_some();
    let has_new_request = !journal.uid.is_empty() && requests::unseen(status, annotations) != Requests::default();
    let seen_successes = journal.watched.iter().filter(|(source, _)| source.starts_with(TASK_SOURCE_PREFIX));
    TaskSummary {
        is_current: status.observed_generation == generation && !is_restored && !has_new_request,
        is_busy: status.pending.is_some() || status.active_run().is_some(),
        blocked: status.reason.filter(|reason| reason.needs_a_fix()),
        is_stalled: status.is(ConditionType::Stalled),
        phase: status.phase,
        ended: status.run.as_ref().and_then(|run| run.outcome.zip(run.finished_at)),
        last_success: status.last_success.clone(),
        seen_successes: seen_successes.map(|(source, success)| (source.clone(), success.clone())).collect(),
        id: journal.id.clone(),
        tickets: status.tickets().filter(|_| journal.uid == uid).cloned().collect(),
        has_schedule: status.next_run_at.is_some(),
    }
}
