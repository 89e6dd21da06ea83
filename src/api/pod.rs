//! Container and pod settings. What Kubernetes defines is passed on as JSON, unchanged.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core_v1;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    Duration, List, Retry, is_default,
    schema::{OtherPodFields, core},
};

pub use super::schema::RESERVED_POD_FIELDS;

/// What a command shares with `defaults`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// The container's image. `$(NAME)` in its tag or digest is the param of that name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image: Option<String>,
    /// When to pull the image: `Always`, `IfNotPresent` or `Never`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["Always", "IfNotPresent", "Never"]))]
    pub image_pull_policy: Option<String>,
    /// The program and its first arguments. With no `command` or `script`, the image's entrypoint runs.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<String>")]
    pub command: List<String>,
    /// Arguments to the `command`, `script` or entrypoint.
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Option<Vec<String>>,
    /// The folder that the command starts in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub working_dir: Option<String>,
    /// Environment variables, as in a container.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "core::<Vec<core_v1::EnvVar>>")]
    pub env: List<Value>,
    /// Sources of environment variables, as in a container.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "core::<Vec<core_v1::EnvFromSource>>")]
    pub env_from: List<Value>,
    /// CPU and memory, as in a container.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "core::<core_v1::ResourceRequirements>")]
    pub resources: Value,
    /// Mounts of `pod.volumes`, as in a container.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "core::<Vec<core_v1::VolumeMount>>")]
    pub volume_mounts: List<Value>,
    /// The container's security context.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "core::<core_v1::SecurityContext>")]
    pub security_context: Value,
    /// The pod around `main`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod: Pod,
    /// Labels and annotations for each attempt's Job, such as the name of a Kueue queue.
    #[serde(default, skip_serializing_if = "is_default")]
    pub job: JobMetadata,
    /// When to try again after a failure. Without it, nothing is tried twice.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry: Retry,
    /// The limit for an attempt, from the moment that it runs. None by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<Duration>,
    /// The limit for a pod that is refused, or is scheduled and cannot start. 10m by default.
    /// Waiting for a node or for quota does not count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub start_timeout: Option<Duration>,
}

/// What a Task adds to the metadata of its Jobs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobMetadata {
    /// Labels for the Job.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for the Job.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
}

/// The pod that a command runs in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pod {
    /// Labels for the pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for the pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
    /// Containers that run to their end, in order, before `main`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "core::<Vec<core_v1::Container>>")]
    pub init_containers: List<Value>,
    /// Containers that start before the init containers and are stopped when `main` ends.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "core::<Vec<core_v1::Container>>")]
    pub sidecars: List<Value>,
    /// The other fields of a pod's spec.
    #[serde(flatten)]
    #[schemars(with = "OtherPodFields")]
    pub spec: Map<String, Value>,
}
