//! A Task as the operator keeps it: spec and status as text, and the few fields that other Tasks need.

use std::{collections::BTreeMap, fmt, sync::Arc};

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::{
    api::{Outcome, Phase, Reason, Success, TaskSpec, TaskStatus, Ticket, Trigger},
    render::Owner,
    spec::{self, Compiled, Problem},
};

/// Starts the keys of `journal.watched` that stand for another Task's success.
pub const TASK_SOURCE_PREFIX: &str = "task:";

/// A Task's namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TaskKey {
    /// Its namespace.
    pub namespace: Arc<str>,
    /// Its name.
    pub name: Arc<str>,
}

impl TaskKey {
    /// The key of this Task.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// The Task of this name and id, as its objects know it.
    pub fn owner(&self, id: &str) -> Owner {
        Owner { name: self.name.to_string(), id: id.into() }
    }

    /// How to name it to someone in `namespace`.
    pub fn seen_from(&self, namespace: &str) -> String {
        if *self.namespace == *namespace { self.name.to_string() } else { self.to_string() }
    }
}

impl fmt::Display for TaskKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// One version of a Task.
#[derive(Clone, Debug)]
pub struct TaskView {
    /// Its namespace and name.
    pub key: TaskKey,
    /// Its UID.
    pub uid: String,
    /// Its `resourceVersion`.
    pub version: u64,
    /// Its generation.
    pub generation: i64,
    /// When it was created.
    pub created_at: Timestamp,
    /// When its deletion was asked for.
    pub deleted_at: Option<Timestamp>,
    /// Its finalizers.
    pub finalizers: Vec<String>,
    /// The annotations that Baton reads: requests, and those that make it a hook.
    pub annotations: BTreeMap<String, String>,
    /// Its spec.
    pub spec: Arc<RawValue>,
    /// The names of the fields that it has besides `metadata`, `spec` and `status`.
    pub beside_spec: Vec<String>,
    /// Its status.
    pub status: Arc<RawValue>,
    /// What other Tasks need of its spec.
    pub relations: Arc<Relations>,
    /// What other Tasks need of its status.
    pub summary: TaskSummary,
}

impl TaskView {
    /// Its spec, or where that cannot be read.
    pub fn parsed_spec(&self) -> Result<TaskSpec, Problem> {
        parse("spec", &self.spec)
    }

    /// Its spec compiled, or all that is wrong with it.
    pub fn compile(&self) -> Result<Compiled, Vec<Problem>> {
        let written = parse("spec", &self.spec).map_err(|problem| vec![problem])?;
        let unknown = spec::unknown_fields(&self.beside_spec, &written);
        if !unknown.is_empty() {
            return Err(unknown);
        }
        drop(written);
        spec::compile(&self.key.name, self.parsed_spec().map_err(|problem| vec![problem])?)
    }

    /// Its status, or where that cannot be read.
    pub fn parsed_status(&self) -> Result<TaskStatus, Problem> {
        parse("status", &self.status)
    }

    /// Whether it has no run that is active or due, and is not being deleted.
    pub fn is_at_rest(&self) -> bool {
        !self.summary.is_busy && self.deleted_at.is_none()
    }

    /// Whether it has `trigger: Once` and has succeeded.
    pub fn has_run_once(&self) -> bool {
        self.relations.trigger.is_used_up(self.summary.last_success.is_some())
    }

    /// Whether a Task of this namespace may depend on it, or even know that it exists.
    pub fn allows_dependents_from(&self, namespace: &str) -> bool {
        allows_dependents(&self.key.namespace, &self.relations.allowed, namespace)
    }

    /// Whether Baton's finalizer is on it.
    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|name| name == crate::api::keys::TASK_FINALIZER)
    }
}

/// Whether a Task in `own_namespace` with this `allowDependentsFrom` takes dependents from `namespace`.
pub fn allows_dependents(own_namespace: &str, allowed: &[String], namespace: &str) -> bool {
    own_namespace == namespace || allowed.iter().any(|name| name == "*" || name == namespace)
}

fn parse<T: DeserializeOwned>(root: &str, json: &RawValue) -> Result<T, Problem> {
    serde_json::from_str(json.get()).or_else(|_| {
        // Tracking the path costs time, so only a second reading does it.
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json.get()))
            .map_err(|error| Problem { path: format!("{root}.{}", error.path()), message: error.inner().to_string() })
    })
}

/// The part of a spec that ties a Task to others.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Relations {
    /// The Tasks that it depends on.
    pub upstream: Vec<TaskKey>,
    /// `allowDependentsFrom`.
    pub allowed: Vec<String>,
    /// Its trigger.
    pub trigger: Trigger,
    /// `suspend`, which holds even while the rest of the spec is invalid.
    pub suspend: bool,
}

/// The part of a status that others act on. It does not change as commands come and go.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskSummary {
    /// The status describes the present spec and requests.
    pub is_current: bool,
    /// A run is active or due.
    pub is_busy: bool,
    /// It cannot go on by itself, for this reason.
    pub blocked: Option<Reason>,
    /// The condition `Stalled`.
    pub is_stalled: bool,
    /// The phase.
    pub phase: Option<Phase>,
    /// How and when the latest run ended.
    pub ended: Option<(Outcome, Timestamp)>,
    /// The last success.
    pub last_success: Option<Success>,
    /// The successes of other Tasks that its latest run saw, if it has `rerunOn: DependencyRun`.
    pub seen_successes: BTreeMap<String, String>,
    /// The id in the names of its objects.
    pub id: String,
    /// Its place in a lock's queue.
    pub ticket: Option<Ticket>,
    /// Whether it has a schedule.
    pub has_schedule: bool,
}
