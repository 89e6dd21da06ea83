//! The rules by which one Task satisfies a dependency on it. `baton plan` uses them too.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{
    api::{Dependency, Outcome, Reason, Success, TaskSpec, Trigger},
    plan::world::TaskSummary,
    spec::digest,
};

/// Why a Task does not satisfy those that depend on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unsatisfied {
    /// A run is active or due, or the operator has yet to see whether one is.
    Busy,
    /// It has not run.
    NeverRan,
    /// It cannot go on by itself, for this reason.
    Stalled(Reason),
    /// Its latest run failed at this time.
    Failed(Timestamp),
    /// Its latest run was cancelled at this time.
    Cancelled(Timestamp),
}

/// The success that dependents may build on: that of the latest run, with no other run due.
pub fn usable_success(summary: &TaskSummary, trigger: Trigger) -> Result<&Success, Unsatisfied> {
    if !summary.is_current {
        return Err(Unsatisfied::Busy);
    }
    let success = summary.last_success.as_ref().ok_or(Unsatisfied::NeverRan);
    if trigger.is_used_up(success.is_ok()) {
        return success;
    }
    match (summary.blocked, summary.ended) {
        (Some(reason), _) => Err(Unsatisfied::Stalled(reason)),
        _ if summary.is_busy => Err(Unsatisfied::Busy),
        (None, None) => Err(Unsatisfied::NeverRan),
        (None, Some((Outcome::Failed, at))) => Err(Unsatisfied::Failed(at)),
        (None, Some((Outcome::Cancelled, at))) => Err(Unsatisfied::Cancelled(at)),
        (None, Some((Outcome::Succeeded, _))) => success,
    }
}

/// The first of `matchParams` whose value the upstream Task does not share with `spec`.
/// `upstream_params` are in the form of a status, with a digest in place of a long value.
pub fn unmatched_param<'a>(
    spec: &TaskSpec,
    dependency: &'a Dependency,
    upstream_params: &BTreeMap<String, String>,
) -> Option<&'a str> {
    let differs = |name: &&String| {
        let own = spec.params.get(*name).map(|value| digest::shown(value));
        upstream_params.get(*name) != own.as_ref()
    };
    dependency.match_params.iter().find(differs).map(String::as_str)
}
