//! Attempts of format 1, whose Jobs have no `managedBy` and whose state is partly in annotations.

use crate::{
    api::{AttemptState, StopCause, StopRequest},
    plan::world::{JobView, PodView, TrackedJob},
};

/// Whether the Job controller is meant to make this Job's pods.
pub fn is_job(job: &JobView) -> bool {
    !job.managed && job.task_uid.is_none()
}

/// Whether it is certain that no pod of this Job has passed the gate. `still_gated` is for the one that waits at it.
pub fn has_not_run(job: &JobView, state: &AttemptState, still_gated: bool) -> bool {
    let has_lost_a_pod = job.counted_pods > job.active_pods
        || job.format_1_stop.as_deref() == Some("Lost")
        || matches!(state, AttemptState::Unconfirmed { .. });
    !has_lost_a_pod && (still_gated || job.active_pods == 0)
}

/// The state of an attempt that was being stopped, which format 1 wrote on the pod or its Job and not in the status.
pub fn stopping_state(tracked: &TrackedJob) -> Option<AttemptState> {
    let pod: &PodView = tracked.pod().filter(|pod| pod.generated && !pod.gated)?;
    let by_job = tracked.job.as_ref().filter(|job| job.suspend).and_then(|job| job.format_1_stop.as_deref());
    let by_pod = pod.format_1_stop.as_deref().filter(|_| pod.has_stop_deadline());
    let cause = match by_pod.or(by_job) {
        Some("Timeout") => StopCause::Timeout,
        Some("StartTimeout") => StopCause::StartTimeout,
        _ => return None,
    };
    Some(AttemptState::Stopping(StopRequest { cause, at: pod.created_at, detail: String::new() }))
}
