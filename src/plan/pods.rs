//! Stopping pods, and letting go of them once their results are stored.

use serde_json::{Value, json};

use super::{
    pass::{Pass, Planned, wait},
    world::{Claim, Container, JobView, Launch, Launches, PodView, Stop, Write},
};
use crate::{
    api::{Kind, Reason, TaskStatus, keys},
    render::Owner,
};

/// Whether the status holds all that this launch could tell, so that it may vanish.
pub fn is_recorded(status: &TaskStatus, claim: &Claim) -> bool {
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
pub(super) fn tidy(owner: &Owner, status: &TaskStatus, launches: &Launches) -> Vec<Write> {
    let mut writes = Vec::new();
    for (name, launch) in launches {
        let paused = launch.job.as_ref().filter(|job| job.suspend && job.stop.is_none() && job.is_active());
        let needs_care = |pod: &PodView| !pod.gone && (pod.held || pod.injected_running && !pod.has_deadline);
        if paused.is_none() && !launch.pods.iter().any(needs_care) {
            continue;
        }
        let (own, recorded) = (owner.owns(name), is_recorded(status, &launch.claim));
        if own && !recorded {
            continue;
        }
        // Whoever suspended the Job could resume it, and it would make a second pod.
        writes.extend(paused.filter(|_| own).map(|job| delete_job(name, job)));
        let lingering =
            launch.pod().filter(|pod| own && pod.injected_running && !pod.has_deadline && !launch.is_running());
        writes.extend(lingering.filter(|pod| pod.is_live()).map(|pod| stop_pod(pod, None)));
        // A second pod, or that of a restored Job, would wait at the gate for ever.
        let waiting = launch.own_pods().any(|pod| pod.gated && pod.is_live());
        let job = launch.job.as_ref().filter(|job| {
            own && waiting
                && job.is_active()
                && !job.suspend
                && !launch.own_pods().any(|pod| !pod.gated && pod.is_live())
        });
        writes.extend(job.map(|job| stop_job(name, job, Stop::Lost)));
        writes.extend(release(name, launch));
    }
    writes
}

/// The writes for the launches of a Task that is no more. If its finalizer was removed by force,
/// Jobs without an owner are left, and would run for ever.
pub fn release_all(departed: Option<&Owner>, launches: &Launches) -> Vec<Write> {
    let writes = launches.iter().flat_map(|(name, launch)| {
        let job =
            launch.job.as_ref().filter(|job| !job.gone && !job.deleting && departed.is_some_and(|it| it.owns(name)));
        release(name, launch).chain(job.map(|job| delete_job(name, job)))
    });
    writes.collect()
}

pub(super) fn delete_job(name: &str, job: &JobView) -> Write {
    Write::Delete { kind: Kind::JOB, name: name.into(), uid: job.uid.clone() }
}

fn release(job: &str, launch: &Launch) -> impl Iterator<Item = Write> {
    let held = launch.pods.iter().filter(|pod| pod.held && !pod.gone);
    held.map(|pod| Write::Release { job: job.into(), pod: pod.name.clone() })
}

/// Tells a launch to stop. The reason goes on the object, where a crash cannot lose it.
pub(super) fn stop(pass: &mut Pass, name: &str, launch: &Launch, why: Stop) -> Planned<()> {
    let job = launch.job.as_ref().filter(|job| job.is_active());
    // A kubelet that is waiting for a volume looks at no deadline for two minutes, and there is no log to keep.
    let is_mounting = |pod: &PodView| launch.warning.is_some() && pod.main == Container::Waiting && !pod.has_containers;
    let pod =
        launch.pod().filter(|pod| pod.scheduled_at.is_some() && !pod.gone && !(job.is_some() && is_mounting(pod)));
    if let Some(pod) = pod {
        match pass.attempt(stop_pod(pod, Some(why)))? {
            // A deadline moves the pod into the scope of `Terminating` quotas, which may be full.
            Err(_) if job.is_some() => {}
            outcome => return outcome.map_err(|refusal| pass.refused("stop the command", refusal)),
        }
    }
    match job.filter(|job| job.stop.is_none()) {
        Some(job) => pass.write("stop the command", stop_job(name, job, why)),
        None => Ok(()),
    }
}

/// A deadline that has passed makes the kubelet send TERM and honour the grace period, and unlike
/// deletion it keeps the logs. With a reason, the patch fails if the pod has changed: it may have ended.
pub(super) fn stop_pod(pod: &PodView, why: Option<Stop>) -> Write {
    let metadata = match why {
        Some(why) => json!({"resourceVersion": pod.version.to_string(), "annotations": {keys::STOP: why}}),
        None => json!({"uid": pod.uid}),
    };
    Write::Patch(Kind::POD, pod.name.clone(), json!({"metadata": metadata, "spec": {"activeDeadlineSeconds": 1}}))
}

pub(super) fn stop_job(name: &str, job: &JobView, why: Stop) -> Write {
    Write::Patch(Kind::JOB, name.into(), suspension(&job.uid, why))
}

/// The patch for a Job whose pod does not exist or cannot be given a deadline. Once its controller reports it
/// suspended, no pod is on its way, which deleting the Job could not promise.
pub fn suspension(uid: &str, why: Stop) -> Value {
    json!({"metadata": {"uid": uid, "annotations": {keys::STOP: why}}, "spec": {"suspend": true}})
}

/// A pod of the Task, or of an earlier Task of its name, in which something may still run.
pub(super) fn live<'a>(pass: &Pass<'a>) -> Option<&'a PodView> {
    pass.world.launches.iter().find_map(|(name, launch)| {
        launch.own_pods().find(|pod| pod.is_live() && !pod.gated && (pod.deleting || pass.owner.owns(name)))
    })
}

/// Passes once none of the Task's Jobs is running. It stops those that have not started or, with `all`, each one.
pub(super) fn stop_all(pass: &mut Pass, all: bool) -> Planned<()> {
    let running: Vec<_> =
        pass.world.launches.iter().filter(|(name, launch)| launch.is_running() && pass.owner.owns(name)).collect();
    for (name, launch) in &running {
        let started = launch.pod().is_some_and(|pod| pod.main != Container::Waiting || pod.init.running);
        if (all || !started) && launch.pod().is_none_or(|pod| pod.stop.is_none()) {
            stop(pass, name, launch, Stop::Cancelled)?;
        }
    }
    running.first().map_or(Ok(()), |(name, _)| wait(Reason::WaitingForPods, format!("waiting for Job {name} to end")))
}

/// Passes once nothing of earlier runs is running.
pub(super) fn await_stopped(pass: &Pass) -> Planned<()> {
    live(pass).map_or(Ok(()), |pod| wait(Reason::WaitingForPods, format!("waiting for pod {} to stop", pod.name)))
}
