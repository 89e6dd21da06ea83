//! Request annotations, each value of which is acted on once.

use std::collections::BTreeMap;

use super::pass::Pass;
use crate::{
    api::{Requests, TaskStatus, keys},
    spec::digest,
};

/// How many values a Task remembers. One that keeps coming back stays among them.
const REMEMBERED: usize = 1000;
const STARTING: [&str; 3] = [keys::REQUEST_RUN, keys::REQUEST_RESUME, keys::REQUEST_MARK_SUCCEEDED];

/// The requests for a run that the status has not taken note of.
pub fn unseen(status: &TaskStatus, annotations: &BTreeMap<String, String>) -> Requests {
    starting(annotations, |key, value| !status.journal.seen_requests.contains(&mark(key, value)))
}

/// The requests for a run whose key and value are `wanted`.
fn starting(annotations: &BTreeMap<String, String>, wanted: impl Fn(&str, &str) -> bool) -> Requests {
    let [run, resume, mark_succeeded] = STARTING.map(|key| {
        annotations.get(key).filter(|value| !value.is_empty() && wanted(key, value)).map(|value| digest::shown(value))
    });
    Requests { run, resume, mark_succeeded, ..Requests::default() }
}

/// The new requests for a run. From now on they count as seen.
pub(super) fn take(pass: &mut Pass) -> Requests {
    let annotations = &pass.world.task.annotations;
    let new = unseen(&pass.status, annotations);
    pass.status.observed_requests = starting(annotations, |_, _| true);
    let present: Vec<String> = STARTING.iter().filter_map(|key| Some(mark(key, annotations.get(*key)?))).collect();
    remember(&mut pass.status.journal.seen_requests, present, REMEMBERED);
    new
}

/// Each request of `newer`, or else of `older`.
pub fn merged(older: &Requests, newer: &Requests) -> Requests {
    let pick = |field: fn(&Requests) -> &Option<String>| field(newer).clone().or_else(|| field(older).clone());
    Requests {
        run: pick(|it| &it.run),
        resume: pick(|it| &it.resume),
        mark_succeeded: pick(|it| &it.mark_succeeded),
        cancel: pick(|it| &it.cancel),
        approve: pick(|it| &it.approve),
    }
}

/// Whether `baton.run/cancel` names this run.
pub(super) fn cancels(pass: &mut Pass, run: u32) -> bool {
    let named = pass.annotation(keys::REQUEST_CANCEL).is_some_and(|value| value.parse() == Ok(run));
    if named {
        pass.status.handled_requests.cancel = Some(run.to_string());
    }
    named
}

/// Puts the marks of the present values last among those seen, and forgets the oldest beyond `most`.
pub(super) fn remember(seen: &mut Vec<String>, present: Vec<String>, most: usize) {
    seen.retain(|mark| !present.contains(mark));
    seen.extend(present);
    seen.drain(..seen.len().saturating_sub(most));
}

/// What a Task remembers of a value.
pub(super) fn mark(key: &str, value: &str) -> String {
    digest::hex(digest::hash(&[key.as_bytes(), value.as_bytes()]), 8)
}
