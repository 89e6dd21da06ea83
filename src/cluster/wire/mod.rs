//! Objects as the API server sends them, read only as far as Baton needs.
//!
//! Reading whole Jobs and pods, with their managed fields, would be most of the operator's work.

mod pod;

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
pub use pod::Pod;
use serde::{Deserialize, de::IntoDeserializer};
use serde_json::value::RawValue;

use crate::{
    api::{TaskSpec, Trigger, keys},
    plan::{
        self,
        world::{Claim, JobView, Relations, Standing, Stop, TaskKey, TaskView},
    },
    spec,
};

/// An object's metadata.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[expect(missing_docs, reason = "the fields are Kubernetes' own")]
pub struct Meta {
    pub name: String,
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

    /// The launch that the labels name.
    pub fn claim(&self) -> Claim {
        let number = |map: &BTreeMap<String, String>, key: &str| map.get(key)?.parse().ok();
        Claim {
            run: number(&self.labels, keys::RUN).unwrap_or(0),
            command: self.labels.get(keys::COMMAND).cloned().unwrap_or_default(),
            index: number(&self.labels, keys::INDEX),
            attempt: number(&self.labels, keys::ATTEMPT).unwrap_or(1),
            launch: number(&self.annotations, keys::LAUNCH).unwrap_or(1),
            fingerprint: self.annotations.get(keys::FINGERPRINT).cloned().unwrap_or_default(),
        }
    }

    fn stop(&self) -> Option<Stop> {
        let name = self.annotations.get(keys::STOP)?.as_str();
        Stop::deserialize(IntoDeserializer::<serde::de::value::Error>::into_deserializer(name)).ok()
    }
}

/// Any object.
#[derive(Clone, Debug, Deserialize)]
pub struct Object {
    /// Its metadata.
    pub metadata: Meta,
}

/// A list.
#[derive(Deserialize)]
pub struct List<T> {
    /// Its objects.
    pub items: Option<Vec<T>>,
}

/// A condition of a Job or pod.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    last_transition_time: Option<Timestamp>,
}

fn holding<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.r#type == kind && condition.status == "True")
}

/// A Task. Its spec and status stay text, so that one which cannot be read stops no watch.
#[derive(Clone, Debug, Deserialize)]
pub struct Task {
    /// Its metadata.
    pub metadata: Meta,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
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

/// A Job.
#[derive(Clone, Debug, Deserialize)]
pub struct Job {
    /// Its metadata.
    pub metadata: Meta,
    #[serde(default)]
    spec: JobSpec,
    #[serde(default)]
    status: JobStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct JobSpec {
    suspend: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct JobStatus {
    conditions: Vec<Condition>,
    active: u32,
    terminating: u32,
    succeeded: u32,
    failed: u32,
}

impl Job {
    /// Its view.
    pub fn view(&self) -> JobView {
        let (meta, status) = (&self.metadata, &self.status);
        let holds = |kind| holding(&status.conditions, kind).is_some();
        JobView {
            uid: meta.uid.clone(),
            version: meta.version(),
            created_at: meta.creation_timestamp.unwrap_or_default(),
            deleting: meta.deletion_timestamp.is_some(),
            gone: false,
            finished: holds("Complete") || holds("Failed"),
            had_pod: [status.active, status.terminating, status.succeeded, status.failed] != [0; 4],
            suspend: self.spec.suspend,
            suspended: self.spec.suspend && holds("Suspended"),
            stop: meta.stop(),
        }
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
        match self.reason.as_str() {
            "FailedCreate" => Some(
                self.message
                    .trim_start_matches("(combined from similar events): ")
                    .trim_start_matches("Error creating: ")
                    .into(),
            ),
            "FailedMount" | "FailedAttachVolume" | "FailedMapVolume" | "FailedCreatePodSandBox" | "NetworkNotReady" => {
                Some(format!("{}: {}", self.reason, self.message))
            }
            _ => None,
        }
    }
}
