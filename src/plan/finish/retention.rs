//! Which objects of finished runs are deleted: `historyLimit` and `ttlAfterFinished`.

use jiff::Timestamp;
use kube::core::ObjectMeta;

use crate::{
    api::{
        Duration, TaskSpec, TaskStatus, defaults,
        keys::{self, Role},
    },
    plan::{
        blocked::{Blocked, all},
        common::{calls, ownership},
        decision::Pruned,
        time::deadline,
        world::World,
    },
    render::Owner,
};

/// What has expired by now.
#[derive(Debug, PartialEq)]
pub struct Expiry {
    /// The runs up to this number leave `status.history`.
    pub last_forgotten_run: u32,
    /// The runs whose objects are to be deleted, those that are deleted already included.
    pub pruned: Pruned,
    /// When `ttlAfterFinished` passes for the next run.
    pub next_at: Option<Timestamp>,
}

/// `None` unless the latest run has ended.
pub fn expiry(status: &TaskStatus, spec: &TaskSpec, now: Timestamp) -> Option<Expiry> {
    let latest = status.run.as_ref().filter(|run| run.outcome.is_some())?;
    let last_forgotten_run = latest.number.saturating_sub(spec.history_limit.unwrap_or(defaults::HISTORY_LIMIT));

    let ttl = Duration::of(&spec.ttl_after_finished);
    let runs = [latest].into_iter().chain(status.history.iter().filter(|run| run.number > last_forgotten_run));
    let deadlines = runs.filter_map(|run| Some((run.number, deadline(run.finished_at?, ttl?))));
    let (expired, unexpired): (Vec<_>, Vec<_>) = deadlines.partition(|(_, time)| *time <= now);
    let last_expired_run = expired.into_iter().map(|(number, _)| number).max().unwrap_or(0);

    let so_far = pruned_so_far(status);
    let jobs = last_forgotten_run.max(last_expired_run).max(so_far.jobs);
    // `resume` needs the outputs of the latest run, and dependents need those of the last success.
    let outputs = last_forgotten_run.min(latest.number - 1).max(so_far.outputs);
    let spared = status.last_success.as_ref().map(|success| success.number).filter(|run| *run <= outputs).unwrap_or(0);
    let next_at = unexpired.into_iter().map(|(_, time)| time).min();
    Some(Expiry { last_forgotten_run, pruned: Pruned { jobs, outputs, spared }, next_at })
}

pub fn pruned_so_far(status: &TaskStatus) -> Pruned {
    let journal = &status.journal;
    Pruned { jobs: journal.jobs_pruned, outputs: journal.outputs_pruned, spared: journal.outputs_spared }
}

/// Deletes the private Secrets and PersistentVolumeClaims of the pruned runs.
pub fn delete_private_objects(world: &World, owner: &Owner, pruned: Pruned) -> Result<(), Blocked> {
    let mut objects = ownership::private_objects(world, owner)?;
    objects.retain(|(_, meta)| is_pruned(meta, world.stored_status, pruned));
    all(objects.iter().map(|(kind, meta)| calls::delete(world, kind, meta))).map(drop)
}

fn is_pruned(meta: &ObjectMeta, status: &TaskStatus, pruned: Pruned) -> bool {
    let Some(run) = ownership::label(meta, keys::RUN).and_then(|run| run.parse::<u32>().ok()) else { return false };
    if ownership::has_role(meta, Role::Outputs) {
        run <= pruned.outputs && run != pruned.spared
    } else if meta.name == status.journal.claim {
        // A resumed run works in the claim of the run before. Kubernetes keeps a claim for as long as any pod names
        // it, so it goes with the Jobs of the latest run.
        status.run_number() <= pruned.jobs
    } else {
        run <= pruned.jobs
    }
}
