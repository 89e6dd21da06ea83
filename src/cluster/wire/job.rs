//! A Job, read into the facts that the planner needs.

use std::collections::BTreeMap;

use k8s_openapi::api::batch::v1::JobStatus;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::meta::{Meta, Object};
use crate::{api::keys, plan::world::JobView, render::job_status};

/// A Job.
#[derive(Clone, Debug, Deserialize)]
pub struct Job {
    /// Its metadata.
    pub metadata: Meta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: JobStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Spec {
    suspend: bool,
    managed_by: String,
    template: Option<Box<RawValue>>,
}

impl Job {
    /// Whether its `spec.managedBy` names Baton.
    pub fn is_managed(&self) -> bool {
        self.spec.managed_by == keys::MANAGER
    }

    /// The labels in its pod template.
    pub fn pod_labels(&self) -> BTreeMap<String, String> {
        let template = self.spec.template.as_ref().and_then(|json| serde_json::from_str::<Object>(json.get()).ok());
        template.map(|template| template.metadata.labels).unwrap_or_default()
    }

    /// Its view.
    pub fn view(&self) -> JobView {
        let (meta, status, managed) = (&self.metadata, &self.status, self.is_managed());
        let holds = |kind: &str| job_status::holding(status, kind).is_some();
        let annotation = |key: &str| meta.annotations.get(key).cloned();
        let finished = holds("Complete") || holds("Failed");
        let permit = job_status::permit(status).map(Box::new);
        let needs_pod = managed && !finished && permit.is_none();
        let count = |pods: Option<i32>| pods.unwrap_or(0).unsigned_abs();
        JobView {
            uid: meta.uid.clone(),
            version: meta.version(),
            created_at: meta.creation_timestamp.unwrap_or_default(),
            deleting: meta.deletion_timestamp.is_some(),
            gone: false,
            managed,
            task_uid: annotation(keys::TASK_UID),
            input_secret: annotation(keys::INPUT_SECRET).filter(|_| !finished),
            suspend: self.spec.suspend,
            template: self.spec.template.as_ref().filter(|_| needs_pod).map(|template| template.get().into()),
            started_at: job_status::started_at(status),
            shown_suspended: holds("Suspended"),
            permit,
            finished,
            result: job_status::result(status).filter(|_| managed).map(Box::new),
            active_pods: count(status.active),
            ready_pods: count(status.ready),
            counted_pods: [status.active, status.terminating, status.succeeded, status.failed].map(count).iter().sum(),
            format_1_stop: annotation(keys::FORMAT_1_STOP),
        }
    }
}
