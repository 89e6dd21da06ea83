//! The request annotations `baton.run/run`, `resume`, `mark-succeeded` and `cancel`.
//!
//! Each value is acted on once. The status remembers a digest of each value that it has seen, so one that a GitOps
//! tool puts back is not taken for a new request.

use std::collections::BTreeMap;

use crate::{
    api::{Requests, TaskStatus, keys},
    plan::world::World,
    spec::digest,
};

/// How many values a Task remembers. One that keeps coming back stays among them.
const REMEMBERED: usize = 1000;
const REQUESTS_FOR_A_RUN: [&str; 3] = [keys::REQUEST_RUN, keys::REQUEST_RESUME, keys::REQUEST_MARK_SUCCEEDED];

type Annotations = BTreeMap<String, String>;

/// The requests for a run that are on a Task.
pub(in crate::plan) fn present(annotations: &Annotations) -> Requests {
    matching(annotations, |_, _| true)
}

/// The requests for a run that the status has not seen yet.
pub fn unseen(status: &TaskStatus, annotations: &Annotations) -> Requests {
    matching(annotations, |key, value| !status.journal.seen_requests.contains(&digest_of(key, value)))
}

fn matching(annotations: &Annotations, is_wanted: impl Fn(&str, &str) -> bool) -> Requests {
    let [run, resume, mark_succeeded] = REQUESTS_FOR_A_RUN.map(|key| {
        let value = annotations.get(key).filter(|value| !value.is_empty() && is_wanted(key, value))?;
        Some(digest::shown(value))
    });
    Requests { run, resume, mark_succeeded, ..Requests::default() }
}

/// The digests to remember once the requests that are on the Task count as seen.
pub(in crate::plan) fn seen_with(status: &TaskStatus, annotations: &Annotations) -> Vec<String> {
    let present = REQUESTS_FOR_A_RUN.iter().filter_map(|key| Some(digest_of(key, annotations.get(*key)?)));
    most_recent(&status.journal.seen_requests, present.collect(), REMEMBERED)
}

/// `earlier` with `latest` moved or added to its end, cut to the last `limit`.
pub(in crate::plan) fn most_recent(earlier: &[String], latest: Vec<String>, limit: usize) -> Vec<String> {
    let mut digests: Vec<String> = earlier.iter().filter(|digest| !latest.contains(digest)).cloned().collect();
    digests.extend(latest);
    digests.drain(..digests.len().saturating_sub(limit));
    digests
}

/// What a Task remembers of an annotation's value.
pub(in crate::plan) fn digest_of(key: &str, value: &str) -> String {
    digest::hex(digest::hash(&[key.as_bytes(), value.as_bytes()]), 8)
}

/// Each request of `newer`, or else of `older`.
pub fn merged(older: &Requests, newer: &Requests) -> Requests {
    let pick = |field: fn(&Requests) -> &Option<String>| field(newer).clone().or_else(|| field(older).clone());
    Requests {
        run: pick(|requests| &requests.run),
        resume: pick(|requests| &requests.resume),
        mark_succeeded: pick(|requests| &requests.mark_succeeded),
        cancel: pick(|requests| &requests.cancel),
        approve: pick(|requests| &requests.approve),
    }
}

/// Whether `baton.run/cancel` names this run.
pub(in crate::plan) fn cancels(world: &World, run: u32) -> bool {
    world.annotation(keys::REQUEST_CANCEL).is_some_and(|value| value.parse() == Ok(run))
}

/// Whether `baton.run/skip-cleanup` is set.
pub(in crate::plan) fn skips_cleanup(world: &World) -> bool {
    world.annotation(keys::REQUEST_SKIP_CLEANUP) == Some("true")
}
