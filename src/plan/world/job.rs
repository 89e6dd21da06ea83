//! What matters of a Job, and which pod is its attempt's.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use super::pod::PodView;
use crate::render::job_status::{AttemptResult, Permit};

/// The Jobs that are labelled with a Task's name, by their own name. Anyone can set a label, so some may be foreign.
pub type TrackedJobs = BTreeMap<String, Box<TrackedJob>>;

/// One Job and its pods, as last seen. Either can outlive the other.
#[derive(Clone, Debug, Default)]
pub struct TrackedJob {
    /// Its name proves that it is the Task's.
    pub own: bool,
    /// The attempt that its labels name, if the Job's name agrees with them.
    pub attempt: Option<AttemptId>,
    /// The Job.
    pub job: Option<JobView>,
    /// The pods that name the Job, in the order seen. There is nearly always one.
    pub pods: Vec<PodView>,
    /// The latest Event that says why its pod's volumes or network cannot be set up.
    pub setup_failure: Option<String>,
    /// The Event that says that the kubelet evicted its pod.
    pub eviction: Option<String>,
}

/// The attempt that an object's labels name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AttemptId {
    /// The run's number.
    pub run: u32,
    /// The command's name.
    pub command: String,
    /// The item's index.
    pub index: Option<u32>,
    /// The attempt's number, from 1. A Job that replaces one which never started has the same.
    pub number: u32,
    /// Counts the Jobs of this command or item, from 1.
    pub job_number: u32,
    /// The digest that `resume` compares.
    pub fingerprint: String,
}

impl TrackedJob {
    /// The attempt's pod: the one that passed the gate or, until one has, the one that waits at it.
    pub fn pod(&self) -> Option<&PodView> {
        self.own_pods().min_by_key(|pod| (pod.gated, pod.gone, pod.created_at))
    }

    /// The pods that belong to the Job. Once it has permitted one, no other does.
    pub fn own_pods(&self) -> impl Iterator<Item = &PodView> {
        self.pods.iter().filter(|pod| match &self.job {
            Some(JobView { permit: Some(permit), .. }) => permit.pod_uid == pod.uid,
            Some(job) => job.uid == pod.job_uid || (job.deleting || job.gone) && pod.job_uid.is_empty(),
            None => true,
        })
    }

    /// The Job, while it exists.
    pub fn present_job(&self) -> Option<&JobView> {
        self.job.as_ref().filter(|job| !job.gone)
    }

    /// The UIDs of the Job and its pods.
    pub fn uids(&self) -> impl Iterator<Item = &String> {
        self.job.iter().map(|job| &job.uid).chain(self.pods.iter().map(|pod| &pod.uid))
    }

    /// Whether neither a Job nor a pod is known.
    pub fn is_empty(&self) -> bool {
        self.job.is_none() && self.pods.is_empty()
    }

    /// Whether nothing more can come of the Job and its pods.
    pub fn is_over(&self) -> bool {
        !self.is_running() && self.pods.iter().all(PodView::is_done_with)
    }

    /// Whether the Job or one of its pods no longer exists.
    pub fn has_gone_objects(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.gone) || self.pods.iter().any(|pod| pod.gone)
    }

    /// Drops the pods that no longer exist, and the Job if neither it nor a pod does.
    pub fn forget_gone_objects(&mut self) {
        self.pods.retain(|pod| !pod.gone);
        self.job.take_if(|job| job.gone && self.pods.is_empty());
    }

    /// Whether `main` is running or still to come.
    pub fn is_running(&self) -> bool {
        match self.pod() {
            Some(pod) if !pod.gone => pod.is_live() && pod.main_exit().is_none(),
            _ => self.job.as_ref().is_some_and(JobView::is_active),
        }
    }
}

/// A Job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobView {
    /// Its UID.
    pub uid: String,
    /// Its `resourceVersion`.
    pub version: u64,
    /// When it was created.
    pub created_at: Timestamp,
    /// It is being deleted.
    pub deleting: bool,
    /// It no longer exists.
    pub gone: bool,
    /// Its `spec.managedBy` names Baton.
    pub managed: bool,
    /// The UID of the Task that it was made for. A Job of format 1 has none.
    pub task_uid: Option<String>,
    /// The name of its input Secret, until it has finished.
    pub input_secret: Option<String>,
    /// `spec.suspend`.
    pub suspend: bool,
    /// Its pod template as JSON, until a pod has been permitted.
    pub template: Option<Arc<str>>,
    /// `status.startTime`.
    pub started_at: Option<Timestamp>,
    /// Its status has the condition `Suspended`.
    pub shown_suspended: bool,
    /// The pod that may start.
    pub permit: Option<Box<Permit>>,
    /// It is `Complete` or `Failed`.
    pub finished: bool,
    /// The result that Baton has written into its status.
    pub result: Option<Box<AttemptResult>>,
    /// How many pods its status counts as running.
    pub active_pods: u32,
    /// How many it counts as ready.
    pub ready_pods: u32,
    /// How many it counts in all.
    pub counted_pods: u32,
    /// Why an operator of format 1 suspended it.
    pub format_1_stop: Option<String>,
}

impl JobView {
    /// Whether it exists and has not finished.
    pub fn is_active(&self) -> bool {
        !(self.gone || self.deleting || self.finished)
    }
}
