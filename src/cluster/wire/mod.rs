//! Objects as the API server sends them, read only as far as Baton needs.
//!
//! Reading whole Jobs and pods, with their managed fields, would be most of the operator's work.

mod job;
mod pod;
mod untrusted;

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
pub use job::Job;
use k8s_openapi::api::core::v1::LimitRangeSpec;
pub use pod::Pod;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    api::{TaskSpec, Trigger, keys},
    plan::{
        self,
        world::{Claim, Relations, Standing, TaskKey, TaskView},
    },
    render, spec,
};

/// An object's metadata.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[expect(missing_docs, reason = "the fields are Kubernetes' own")]
pub struct Meta {
    pub name: String,
    pub generate_name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub deletion_grace_period_seconds: i64,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<Reference>,
}

/// A reference to an object.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Reference {
    /// Its kind.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
}

/// The `resourceVersion`s of one kind are numbers that only grow. Zero stands for none.
pub fn version(text: &str) -> u64 {
    text.parse().unwrap_or(0)
}

impl Meta {
    /// The `resourceVersion`.
    pub fn version(&self) -> u64 {
        version(&self.resource_version)
    }

    /// The Task that the labels name.
    pub fn task(&self) -> Option<TaskKey> {
        Some(TaskKey::new(&self.namespace, self.labels.get(keys::TASK)?))
    }

    /// The attempt that the labels name, if it is one whose Job could have this name.
    pub fn claim(&self, job: &str) -> Option<Claim> {
        let number = |map: &BTreeMap<String, String>, key: &str| map.get(key)?.parse().ok();
        let claim = Claim {
            run: number(&self.labels, keys::RUN)?,
            command: self.labels.get(keys::COMMAND)?.clone(),
            index: number(&self.labels, keys::INDEX),
            launch: number(&self.annotations, keys::LAUNCH)?,
            fingerprint: self.annotations.get(keys::FINGERPRINT).cloned().unwrap_or_default(),
        };
        let task = self.labels.get(keys::TASK)?;
        render::is_job_name(job, task, claim.run, &claim.command, claim.index, claim.launch).then_some(claim)
    }

    /// The UID of the Job that owns the object.
    pub fn job_owner(&self) -> Option<&str> {
        self.owner_references.iter().find(|owner| owner.kind == "Job").map(|owner| owner.uid.as_str())
    }
}

/// Any object.
#[derive(Clone, Debug, Deserialize)]
pub struct Object {
    /// Its metadata.
    pub metadata: Meta,
}

/// A LimitRange.
#[derive(Clone, Debug, Deserialize)]
pub struct LimitRange {
    /// Its metadata.
    pub metadata: Meta,
    /// Its entries.
    #[serde(default)]
    pub spec: LimitRangeSpec,
}

/// A list.
#[derive(Deserialize)]
pub struct List<T> {
    /// Its objects.
    pub items: Option<Vec<T>>,
}

/// A Task. Its spec and status stay text, so that one which cannot be read stops no watch.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "BTreeMap<String, Box<RawValue>>")]
pub struct Task {
    /// Its metadata.
    pub metadata: Meta,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
    beside_spec: Vec<String>,
}

impl TryFrom<BTreeMap<String, Box<RawValue>>> for Task {
    type Error = serde_json::Error;

    fn try_from(mut fields: BTreeMap<String, Box<RawValue>>) -> serde_json::Result<Self> {
        let [metadata, spec, status, _, _] =
            ["metadata", "spec", "status", "apiVersion", "kind"].map(|name| fields.remove(name));
        let metadata = serde_json::from_str(metadata.unwrap_or_default().get())?;
        Ok(Self { metadata, spec, status, beside_spec: fields.into_keys().collect() })
    }
}

impl Task {
    /// Its view. What has not changed since `earlier` is shared with that.
    pub fn view(self, earlier: Option<&TaskView>) -> TaskView {
        let (version, mut meta) = (self.metadata.version(), self.metadata);
        meta.annotations.retain(|key, _| key.starts_with("baton.run/") || keys::HOOKS.contains(&key.as_str()));
        let text = |json: Option<Box<RawValue>>| {
            Arc::<RawValue>::from(json.or_else(|| RawValue::from_string("{}".into()).ok()).unwrap_or_default())
        };
        let key = earlier.map_or_else(|| TaskKey::new(&meta.namespace, &meta.name), |earlier| earlier.key.clone());
        let (spec, relations) = match earlier.filter(|it| it.uid == meta.uid && it.generation == meta.generation) {
            Some(earlier) => (earlier.spec.clone(), earlier.relations.clone()),
            None => {
                let spec = text(self.spec);
                let relations = serde_json::from_str(spec.get()).map(|spec| relations(&key, &spec)).unwrap_or_default();
                (spec, Arc::new(relations))
            }
        };
        let mut view = TaskView {
            key,
            uid: meta.uid,
            version,
            generation: meta.generation,
            created_at: meta.creation_timestamp.unwrap_or_default(),
            deleted_at: meta.deletion_timestamp,
            finalizers: meta.finalizers,
            annotations: meta.annotations,
            spec,
            beside_spec: self.beside_spec,
            status: text(self.status),
            relations,
            standing: Standing::default(),
        };
        view.standing = view.parsed_status().map(|status| plan::standing(&view, &status)).unwrap_or_default();
        view
    }
}

fn relations(key: &TaskKey, spec: &TaskSpec) -> Relations {
    let upstream = spec::dependencies(spec)
        .into_iter()
        .filter_map(|it| Some(TaskKey::new(it.namespace.as_deref().unwrap_or(&key.namespace), &it.task?)));
    Relations {
        upstream: upstream.collect(),
        allowed: spec.allow_dependents_from.clone(),
        once: spec.trigger() == Trigger::Once,
        suspend: spec.suspend,
    }
}

/// An Event.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    /// Its metadata.
    pub metadata: Meta,
    /// What it is about.
    #[serde(default)]
    pub involved_object: Reference,
    #[serde(default)]
    reason: String,
    #[serde(default)]
    message: String,
}

impl Event {
    /// What it says, if it tells of an eviction by the kubelet.
    pub fn eviction(&self) -> Option<String> {
        (self.reason == "Evicted").then(|| format!("Evicted: {}", self.message))
    }

    /// What it says, if that is a cause for a pod not starting which no status shows.
    pub fn obstacle(&self) -> Option<String> {
        let message = match self.reason.as_str() {
            "FailedMount" | "FailedAttachVolume" | "FailedMapVolume" => {
                untrusted::volume_error(&self.involved_object.name, &self.message)
            }
            // A sandbox is made without any of the pod's variables or volumes.
            "FailedCreatePodSandBox" | "NetworkNotReady" => self.message.clone(),
            _ => return None,
        };
        Some(format!("{}: {message}", self.reason))
    }
}
