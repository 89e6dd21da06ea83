//! Metadata, and the objects of which little else is read.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::LimitRangeSpec;
use serde::Deserialize;

use crate::{
    api::keys,
    plan::world::{AttemptId, TaskKey},
    render,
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
    pub fn attempt(&self, job: &str) -> Option<AttemptId> {
        let number = |map: &BTreeMap<String, String>, key: &str| map.get(key)?.parse().ok();
        let attempt = AttemptId {
            run: number(&self.labels, keys::RUN)?,
            command: self.labels.get(keys::COMMAND)?.clone(),
            index: number(&self.labels, keys::INDEX),
            number: number(&self.labels, keys::ATTEMPT).unwrap_or(1),
            job_number: number(&self.annotations, keys::JOB_NUMBER)?,
            fingerprint: self.annotations.get(keys::FINGERPRINT).cloned().unwrap_or_default(),
        };
        let task = self.labels.get(keys::TASK)?;
        render::is_job_name(job, task, attempt.run, &attempt.command, attempt.index, attempt.job_number)
            .then_some(attempt)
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
