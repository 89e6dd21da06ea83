//! Stopping pods, and tidying up Jobs and pods once their results are stored.

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::JobStatus;
use serde_json::{Value, json};

use super::{
    pass::{Pass, Planned, wait},
    world::{Claim, ContainerState, JobView, Launch, Launches, PodView, STOP_DEADLINE, Write},
};
use crate::{
    api::{Ending, Kind, Reason, TaskStatus},
    render::{
        Owner,
        job_status::{self, AttemptResult},
    },
};

/// Whether the status holds all that this launch could tell, so that it may vanish.
pub fn is_recorded(status: &TaskStatus, launch: &Launch) -> bool {
    // With its labels edited, it could be any attempt of the active run.
    launch.claim.as_ref().map_or(status.active_run().is_none(), |claim| is_attempt_recorded(status, claim))
}

/// Whether the status has this attempt's result, or no use for it.
pub(super) fn is_attempt_recorded(status: &TaskStatus, claim: &Claim) -> bool {
    let command = status.active_run().filter(|run| run.number == claim.run).and(status.commands.get(&claim.command));
    let Some(command) = command.filter(|command| !command.phase.is_final() && command.ended.is_none()) else {
        return true;
    };
    let tries = match (claim.index, &command.items) {
        (None, _) => command.tries.clone(),
        (Some(index), Some(items)) if !items.ended_indexes.contains(index) => items.tries(index),
        (Some(_), _) => return true,
    };
    claim.launch < tries.launches() || claim.launch == tries.launches() && !tries.is_open()
}

/// The writes that follow from a stored status.
pub(super) fn tidy(owner: &Owner, status: &TaskStatus, launches: &Launches, now: Timestamp) -> Vec<Write> {
    let mut writes = Vec::new();
    for (name, launch) in launches.iter().filter(|(_, launch)| is_untidy(launch)) {
        let own = owner.owns(name);
        if own && !is_recorded(status, launch) {
            continue;
        }
        if own {
            writes.extend(close_job(name, launch, now));
            writes.extend(launch.own_pods().filter_map(close_pod));
        }
        writes.extend(release(name, launch));
    }
    writes
}

fn is_untidy(launch: &Launch) -> bool {
    launch.job.as_ref().is_some_and(JobView::is_active)
        || launch.pods.iter().any(|pod| pod.held || close_pod(pod).is_some())
}

/// A Job that no attempt follows any more, as after a restore, must not stay active.
fn close_job(name: &str, launch: &Launch, now: Timestamp) -> Option<Write> {
    let job = launch.job.as_ref().filter(|job| job.is_active())?;
    let started = launch.pod().filter(|pod| !pod.gated && !pod.gone);
    match started {
        None => Some(delete_job(name, job)),
        Some(_) if launch.is_running() || !job.managed => None,
        Some(_) => {
            let ending = Ending::failed(Reason::JobLost, "its run was given up before this attempt had ended");
            Some(finish_job(name, job, &ending.into(), now))
        }
    }
}

/// Removes a pod that would wait at the gate for ever, and stops what would run for ever after `main` has ended.
fn close_pod(pod: &PodView) -> Option<Write> {
    if !pod.is_live() || pod.deletion.is_some() {
        return None;
    }
    if pod.gated && !pod.generated {
        return Some(delete_pod(pod));
    }
    let lingers = pod.main_exit().is_some() && pod.has_lingering_container() && !pod.has_stop_deadline();
    lingers.then(|| stop_leftovers(pod))
}

/// The writes for the launches of a Task that is no more. If its finalizer was removed by force,
/// Jobs without an owner are left, and would run for ever.
pub fn release_all(launches: &Launches) -> Vec<Write> {
    let writes = launches.iter().flat_map(|(name, launch)| {
        let job = launch.present_job().filter(|job| !job.deleting && launch.own);
        release(name, launch).chain(job.map(|job| delete_job(name, job)))
    });
    writes.collect()
}

pub(super) fn delete_job(name: &str, job: &JobView) -> Write {
    Write::Delete { kind: Kind::JOB, name: name.into(), uid: job.uid.clone() }
}

fn delete_pod(pod: &PodView) -> Write {
    Write::Delete { kind: Kind::POD, name: pod.name.clone(), uid: pod.uid.clone() }
}

/// Also for a pod that seems to be gone: it may only have lost its label.
fn release(job: &str, launch: &Launch) -> impl Iterator<Item = Write> {
    launch.pods.iter().filter(|pod| pod.held).map(|pod| Write::Release { job: job.into(), pod: pod.name.clone() })
}

/// The patch that gives this very Job a status.
pub(super) fn job_status_patch(job: &JobView, status: &JobStatus) -> Value {
    json!({"metadata": {"uid": job.uid}, "status": status})
}

/// Writes an attempt's result into its Job's status.
pub(super) fn finish_job(name: &str, job: &JobView, result: &AttemptResult, now: Timestamp) -> Write {
    let status = job_status::finished(result, job.permit.as_deref(), job.started_at.unwrap_or(now), now);
    Write::JobStatus(name.into(), job_status_patch(job, &status))
}

/// Tells a pod to stop. A deadline that has passed makes the kubelet send TERM and honour the grace period, and
/// unlike deletion it keeps the logs.
pub(super) fn stop(pass: &mut Pass, launch: &Launch, pod: &PodView) -> Planned<()> {
    if pod.deletion.is_some() {
        return Ok(());
    }
    // A kubelet that is waiting for a volume looks at no deadline for two minutes, and there is no log to keep.
    let is_empty = |state: &ContainerState| matches!(state, ContainerState::Unreported | ContainerState::Waiting(_));
    // An empty status alone does not show that: it lags behind the containers.
    let is_held_up = !pod.scheduled || launch.obstacle.is_some();
    let has_no_log = is_held_up && pod.sandbox_down && pod.containers.iter().all(|it| is_empty(&it.state));
    // The patch fails if the pod has changed, since it may have ended. A deadline also moves the pod into the scope
    // of `Terminating` quotas, which may be full.
    let deadline = deadline_patch(pod, json!({"resourceVersion": pod.version.to_string()}));
    if !has_no_log && (pod.has_stop_deadline() || pass.attempt(deadline)?.is_ok()) {
        return Ok(());
    }
    pass.write("stop the command", delete_pod(pod))
}

/// Stops the containers that are left after `main` has ended.
pub(super) fn stop_leftovers(pod: &PodView) -> Write {
    deadline_patch(pod, json!({"uid": pod.uid}))
}

fn deadline_patch(pod: &PodView, precondition: Value) -> Write {
    let patch = json!({"metadata": precondition, "spec": {"activeDeadlineSeconds": STOP_DEADLINE.as_secs()}});
    Write::Patch(Kind::POD, pod.name.clone(), patch)
}

/// A pod of the Task, or of an earlier Task of its name, in which something may still run.
pub(super) fn live<'a>(pass: &Pass<'a>) -> Option<&'a PodView> {
    pass.world.launches.iter().find_map(|(name, launch)| {
        let is_earlier_task_s = |pod: &PodView| pod.deletion.is_some() && launch.claim.is_some();
        launch.own_pods().find(|pod| pod.is_live() && !pod.gated && (is_earlier_task_s(pod) || pass.owner.owns(name)))
    })
}

/// Passes once none of the Task's commands is running. It stops those that have not started or, with `all`, each one.
pub(super) fn stop_all(pass: &mut Pass, all: bool) -> Planned<()> {
    let own = pass.world.launches.iter().filter(|(name, launch)| launch.is_running() && pass.owner.owns(name));
    let started = own.filter_map(|(_, launch)| Some((launch, launch.pod().filter(|pod| !pod.gated && !pod.gone)?)));
    let running: Vec<_> = started.collect();
    for (launch, pod) in &running {
        if all || pod.containers.iter().all(|container| container.started_at().is_none()) {
            stop(pass, launch, pod)?;
        }
    }
    let Some((_, pod)) = running.first() else { return Ok(()) };
    wait(Reason::WaitingForPods, format!("waiting for pod {} to end", pod.name))
}

/// Passes once nothing of earlier runs is running.
pub(super) fn await_stopped(pass: &Pass) -> Planned<()> {
    live(pass).map_or(Ok(()), |pod| wait(Reason::WaitingForPods, format!("waiting for pod {} to stop", pod.name)))
}
