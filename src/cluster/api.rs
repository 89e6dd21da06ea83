//! The calls that Baton makes to the API server, and how they can fail.

use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};

use crate::{api::Kind, plan::world::Refusal};

/// Something that answers like the API server.
pub trait Api {
    /// Makes a call, and gives the body of the answer.
    fn call(&self, call: Call<'_>) -> impl Future<Output = Result<Vec<u8>, Failure>>;
}

/// A request.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// What to do.
    pub verb: Verb<'a>,
    /// To which kind.
    pub kind: &'a Kind,
    /// In which namespace.
    pub namespace: &'a str,
    /// To which object; empty for a list or a creation.
    pub name: &'a str,
}

/// What a request does. Writes answer with the object's metadata alone, but for merges and for a new Job or pod.
#[derive(Clone, Copy)]
pub enum Verb<'a> {
    /// Read an object.
    Get,
    /// Read the objects that match a label selector.
    List(&'a str),
    /// The same, but only their metadata and, with a `resourceVersion`, as of that or any later one.
    ListMetadata(&'a str, Option<u64>),
    /// Read the log of this container.
    Log(&'a str),
    /// Create an object.
    Create(&'a Value),
    /// Create it in a dry run.
    Check(&'a Value),
    /// Replace an object, at the `resourceVersion` that it names.
    Replace(&'a Value),
    /// Apply a JSON merge patch.
    Merge(&'a Value),
    /// Apply a JSON merge patch to the status.
    MergeStatus(&'a Value),
    /// Take this finalizer off.
    Release(&'a str),
    /// Take Baton's scheduling gate off the pod of this UID, and sign the pod.
    Ungate {
        /// The pod's UID.
        uid: &'a str,
        /// Its signature.
        signature: &'a str,
    },
    /// Replace the status, at this `resourceVersion`.
    SetStatus(u64, &'a RawValue),
    /// Delete an object with this UID, and its dependents in the background.
    Delete(&'a str),
}

/// Why a call did not succeed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    /// The object does not exist.
    #[error("the object does not exist")]
    NotFound,
    /// The name is taken.
    #[error("the object exists already")]
    Exists,
    /// The object has changed, or a quota that it counts against has.
    #[error("the object has changed")]
    Conflict,
    /// The API server will not do it.
    #[error("{}", .0.message)]
    Refused(Refusal),
    /// No clear answer came. A write may or may not have happened.
    #[error("{0}")]
    Unsure(String),
}

/// Reads an answer. The error says where, and quotes nothing: the answer may be a Secret.
pub(super) fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(body).map_err(undecodable)
}

pub(super) fn undecodable(error: serde_json::Error) -> Failure {
    Failure::Unsure(format!("the API server's answer cannot be read, at column {}", error.column()))
}

/// Takes "not found" for an answer.
pub(super) fn optional<T>(result: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match result {
        Err(Failure::NotFound) => Ok(None),
        other => other.map(Some),
    }
}
