//! What the planner asks to be read, and the answers.

use std::{collections::HashMap, sync::Arc};

use jiff::SignedDuration;
use kube::core::ObjectMeta;
use serde_json::Value;

use super::WriteId;
use crate::{
    api::Kind,
    plan::record::{Record, Unusable},
    render::{Bundle, Data, Owner},
};

/// How often to ask again for what the API server refused: no event tells when a quota has room.
pub const ASK_AGAIN: SignedDuration = SignedDuration::from_secs(5);

/// A read, straight from the API server, in the Task's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Lookup {
    /// The Task's record.
    Record,
    /// A Secret or ConfigMap.
    Bundle(Kind, String),
    /// Any other object.
    Object(Kind, String),
    /// The metadata of the objects that Baton has written, of those that match a label selector.
    List(Kind, String),
    /// The metadata of the Secrets that are not private to a Task.
    OthersSecrets,
    /// The log of a pod's agent.
    AgentLog(String),
    /// The outputs between markers in the log of a pod's `main`.
    Markers(String),
    /// A Job and its pod, which go into the launches.
    Launch(String),
}

impl Lookup {
    /// Whether it asks a node, which may have lost the answer when it is asked again.
    pub fn is_log(&self) -> bool {
        matches!(self, Self::AgentLog(_) | Self::Markers(_))
    }
}

/// The answer to a [`Lookup`] of the same name, or to any that gives a list.
#[expect(missing_docs, reason = "each is described by its lookup")]
pub enum Fact {
    Record(Arc<Result<Record, Unusable>>),
    Bundle(Option<Box<Bundle>>),
    Object(Option<Value>),
    List(Vec<ObjectMeta>),
    AgentLog(Vec<u8>),
    Markers(Data),
    Launch,
}

/// The API server's "no" to a request, which certainly had no effect.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// The HTTP status.
    pub code: u16,
    /// Its words.
    pub message: String,
}

impl Refusal {
    /// Whether the object itself is at fault, so that asking again is of no use.
    pub fn is_invalid(&self) -> bool {
        matches!(self.code, 400 | 413 | 422)
    }
}

/// Whether the API server's words say that a quota is used up, not that the object breaks its rules.
pub fn is_quota(message: &str) -> bool {
    ["exceeded quota", "status unknown for quota"].iter().any(|words| message.contains(words))
}

/// The reads and writes of one pass.
#[derive(Default)]
pub struct Facts {
    /// The answers to lookups. A write brings the answer about its object up to date.
    pub read: HashMap<Lookup, Result<Fact, Refusal>>,
    /// How writes went.
    pub written: HashMap<WriteId, Result<(), Refusal>>,
    /// Why the record could not be saved.
    pub record_refusal: Option<Refusal>,
    /// How many Jobs were asked for.
    pub launched: usize,
    /// How many pods were created.
    pub pods_created: usize,
    /// The finalizer was put on the Task in this pass.
    pub newly_held: bool,
    /// Nothing that the Task has an interest in has changed since a pass last looked.
    pub undisturbed: bool,
    /// The operator is shutting down, so no result may wait to be stored.
    pub hurried: bool,
}

impl Facts {
    /// Forgets the Secrets and ConfigMaps that a command may have changed: all but the Task's private ones.
    pub fn forget_shared(&mut self, owner: &Owner) {
        self.read.retain(|lookup, _| match lookup {
            Lookup::Bundle(_, name) => owner.owns(name),
            other => !matches!(other, Lookup::List(..) | Lookup::OthersSecrets),
        });
    }

    /// Whether a log was read, so that what came of it cannot wait to be stored.
    pub fn has_logs(&self) -> bool {
        self.read.keys().any(Lookup::is_log)
    }
}
