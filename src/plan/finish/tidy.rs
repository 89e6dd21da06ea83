//! Tidies up a Job and its pod once the stored status has their result. Until then a finalizer keeps the pod.

use jiff::Timestamp;

use crate::{
    api::{Ending, Reason, TaskStatus},
    plan::{
        common::pods,
        world::{JobView, PodView, TrackedJob, TrackedJobs, World, Write},
    },
};

/// The writes to make once this status is stored.
pub fn after_storing(world: &World, status: &TaskStatus) -> Vec<Write> {
    let (owner, mut writes) = (world.owner(status), Vec::new());
    for (name, tracked) in world.jobs.iter().filter(|(_, tracked)| is_untidy(tracked)) {
        if owner.owns(name) {
            if !pods::is_recorded(status, tracked) {
                continue;
            }
            writes.extend(close_job(name, tracked, world.second()));
            writes.extend(tracked.own_pods().filter_map(close_pod));
        }
        writes.extend(remove_pod_finalizers(name, tracked));
    }
    writes
}

/// The writes for the Jobs and pods of a Task that no longer exists. If its finalizer was removed by force, the Jobs
/// that have no owner reference are left, and would stay for ever.
pub fn clean_up_orphans(jobs: &TrackedJobs) -> Vec<Write> {
    let writes = jobs.iter().flat_map(|(name, tracked)| {
        let job = tracked.present_job().filter(|job| tracked.own && !job.deleting);
        remove_pod_finalizers(name, tracked).chain(job.map(|job| pods::delete_job(name, job)))
    });
    writes.collect()
}

fn is_untidy(tracked: &TrackedJob) -> bool {
    tracked.job.as_ref().is_some_and(JobView::is_active)
        || tracked.pods.iter().any(|pod| pod.has_finalizer || close_pod(pod).is_some())
}

/// A Job that no attempt follows any more, as after a restore, must not stay active.
fn close_job(name: &str, tracked: &TrackedJob, now: Timestamp) -> Option<Write> {
    let job = tracked.job.as_ref().filter(|job| job.is_active())?;
    let has_started = tracked.pod().is_some_and(|pod| !pod.gated && !pod.gone);
    if !has_started {
        return Some(pods::delete_job(name, job));
    }
    (job.managed && !tracked.is_running()).then(|| {
        let ending = Ending::failed(Reason::JobLost, "its run was given up before this attempt had ended");
        pods::finish_job(name, job, &ending.into(), None, now)
    })
}

/// Deletes a pod that would wait at the scheduling gate for ever, and stops containers that outlive `main`.
fn close_pod(pod: &PodView) -> Option<Write> {
    if !pod.is_live() || pod.deletion.is_some() {
        return None;
    }
    if pod.gated && !pod.generated {
        return Some(pods::delete_pod(pod));
    }
    let has_leftovers = pod.main_exit().is_some() && pod.has_lingering_container() || pod.has_unstartable_step();
    (has_leftovers && !pod.has_stop_deadline()).then(|| pods::stop_leftovers(pod))
}

/// A pod that seems to be gone is included, because it may only have lost the label that the watch selects by.
fn remove_pod_finalizers(job: &str, tracked: &TrackedJob) -> impl Iterator<Item = Write> {
    let pods = tracked.pods.iter().filter(|pod| pod.has_finalizer);
    pods.map(|pod| Write::RemovePodFinalizer { job: job.into(), pod: pod.name.clone() })
}
