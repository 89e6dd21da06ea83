//! The API server and the cache, as the reconcile of one Task uses them.

use std::{
    cell::RefCell,
    sync::{Mutex, MutexGuard, PoisonError},
};

use serde::de::DeserializeOwned;

use super::{
    api::{Api, Call, Error, Failure, Verb, optional},
    cache::Cache,
};
use crate::{
    api::Kind,
    plan::world::{OperatorSettings, TaskKey},
};

/// Writes that got no clear answer, and so may or may not have happened. Their objects are read before the next plan.
#[derive(Clone, Default)]
pub struct Unconfirmed {
    /// A write to the Task.
    pub task: bool,
    /// Writes to the Jobs of these names, or to their pods.
    pub jobs: Vec<String>,
}

/// Makes calls in one Task's namespace.
pub struct TaskClient<'a, A> {
    pub api: &'a A,
    pub cache: &'a Mutex<Cache>,
    pub settings: &'a OperatorSettings,
    pub key: &'a TaskKey,
    pub unconfirmed: RefCell<Unconfirmed>,
}

impl<A: Api> TaskClient<'_, A> {
    pub fn cache(&self) -> MutexGuard<'_, Cache> {
        locked(self.cache)
    }

    /// Makes a call, and returns the body of the answer. `name` is empty for a list or a creation.
    pub async fn call(&self, verb: Verb<'_>, kind: &Kind, name: &str) -> Result<Vec<u8>, Error> {
        self.call_and_parse(verb, kind, name, Ok).await
    }

    /// Makes a call, and decodes the answer.
    pub async fn call_for<T: DeserializeOwned>(&self, verb: Verb<'_>, kind: &Kind, name: &str) -> Result<T, Error> {
        self.call_and_parse(verb, kind, name, |body| serde_json::from_slice(&body)).await
    }

    pub async fn call_and_parse<T>(
        &self,
        verb: Verb<'_>,
        kind: &Kind,
        name: &str,
        parse: impl FnOnce(Vec<u8>) -> serde_json::Result<T>,
    ) -> Result<T, Error> {
        let call = Call { verb, kind, namespace: &self.key.namespace, name };
        let answer = self.api.call(call).await.and_then(|body| parse(body).map_err(Failure::undecodable));
        answer.map_err(|failure| Error::new(call, failure))
    }

    /// Reads an object, if it exists.
    pub async fn get<T: DeserializeOwned>(&self, kind: &Kind, name: &str) -> Result<Option<T>, Error> {
        optional(self.call_for(Verb::Get, kind, name).await)
    }
}

/// Locks a mutex, also after a panic: the operator aborts on one, so none is ever poisoned.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
