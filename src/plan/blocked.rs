//! Why a decision cannot be made yet: it needs calls to the API server, or it waits for something to happen.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::world::{Read, Subscription, Write};
use crate::api::Reason;

/// Why a decision cannot be made yet.
#[derive(Clone, Debug)]
pub enum Blocked {
    /// These calls must be made first. The next plan has their responses.
    Needs(Calls),
    /// Something else must happen first.
    Waits(Wait),
}

/// Calls to the API server that can be made in any order.
#[derive(Clone, Debug, Default)]
pub struct Calls {
    pub reads: BTreeSet<Read>,
    pub writes: Vec<Write>,
}

impl Calls {
    pub fn is_empty(&self) -> bool {
        self.reads.is_empty() && self.writes.is_empty()
    }

    pub fn add(&mut self, other: Self) {
        self.reads.extend(other.reads);
        self.writes.extend(other.writes);
    }
}

/// What a Task or a command waits for.
#[derive(Clone, Debug)]
pub struct Wait {
    /// The reason for the status.
    pub reason: Reason,
    /// The message for the status.
    pub message: String,
    /// When to look again.
    pub requeue: Requeue,
}

impl Wait {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), requeue: Requeue::default() }
    }

    /// Also looks again at this time.
    pub fn retry_at(mut self, time: Timestamp) -> Self {
        self.requeue.add(Requeue::at(time));
        self
    }

    /// Also looks again when this changes.
    pub fn retry_on(mut self, subscription: Subscription) -> Self {
        self.requeue.subscriptions.insert(subscription);
        self
    }
}

impl From<Wait> for Blocked {
    fn from(wait: Wait) -> Self {
        Self::Waits(wait)
    }
}

/// When to reconcile a Task again. A change to the Task, its Jobs or its pods always causes a reconcile.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Requeue {
    /// At this time.
    pub at: Option<Timestamp>,
    /// When one of these changes.
    pub subscriptions: BTreeSet<Subscription>,
    /// When the operator's cap on running Jobs has room.
    pub on_free_slot: bool,
}

impl Requeue {
    /// At this time, if there is one.
    pub fn at(time: impl Into<Option<Timestamp>>) -> Self {
        Self { at: time.into(), ..Self::default() }
    }

    /// When one of these changes.
    pub fn on(subscriptions: impl IntoIterator<Item = Subscription>) -> Self {
        Self { subscriptions: subscriptions.into_iter().collect(), ..Self::default() }
    }

    /// Also requeues whenever `other` does.
    pub fn add(&mut self, other: Self) {
        self.at = self.at.into_iter().chain(other.at).min();
        self.subscriptions.extend(other.subscriptions);
        self.on_free_slot |= other.on_free_slot;
    }
}

/// An error that can stand for itself and a later one.
pub trait Combine {
    fn combine(self, later: Self) -> Self;
}

/// Calls go before waits, since their responses may end a wait. Of two waits, the first is shown.
impl Combine for Blocked {
    fn combine(self, later: Self) -> Self {
        match (self, later) {
            (Self::Needs(mut calls), Self::Needs(more)) => {
                calls.add(more);
                Self::Needs(calls)
            }
            (Self::Needs(calls), Self::Waits(_)) | (Self::Waits(_), Self::Needs(calls)) => Self::Needs(calls),
            (Self::Waits(mut first), Self::Waits(second)) => {
                first.requeue.add(second.requeue);
                Self::Waits(first)
            }
        }
    }
}

/// Like `collect`, but it goes on after an error, so that all the calls that are needed are made in one round.
pub fn all<T, E: Combine>(results: impl IntoIterator<Item = Result<T, E>>) -> Result<Vec<T>, E> {
    let mut combined = Ok(Vec::new());
    for result in results {
        combined = both(combined, result).map(|(mut values, value)| {
            values.push(value);
            values
        });
    }
    combined
}

/// [`all`] for two results of different types.
pub fn both<A, B, E: Combine>(first: Result<A, E>, second: Result<B, E>) -> Result<(A, B), E> {
    match (first, second) {
        (Ok(first), Ok(second)) => Ok((first, second)),
        (Err(first), Err(second)) => Err(first.combine(second)),
        (Err(error), Ok(_)) | (Ok(_), Err(error)) => Err(error),
    }
}

/// Turns a wait into `None`, for a step that is not worth waiting for.
pub fn unless_waiting<T>(result: Result<T, Blocked>) -> Result<Option<T>, Blocked> {
    match result {
        Err(Blocked::Waits(_)) => Ok(None),
        other => other.map(Some),
    }
}
