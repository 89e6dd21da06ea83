//! Enters Jobs into the status.
//!
//! The plan that asks for a Job does not change the status. The next plan finds the Job by its name, which follows
//! from the run, the command, the item and the count of Jobs. So a crash between the two loses nothing.

use crate::{
    api::{CommandStatus, TaskStatus},
    plan::{
        common::pods,
        decision::{CommandDecision, Decision},
        world::{AttemptId, TrackedJob},
    },
    render::{Owner, is_job_name},
    spec::Compiled,
};

/// A Job that is labelled with the Task's name.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub name: &'a str,
    pub tracked: &'a TrackedJob,
}

/// The decision to adopt a Job, if it is the next one of a command or item. `key` is the record's.
pub fn if_next<'s>(
    job: Job,
    status: &TaskStatus,
    spec: &'s Compiled,
    owner: &Owner,
    key: &[u8; 32],
) -> Option<Decision<'s>> {
    let by_name;
    let attempt = match &job.tracked.attempt {
        Some(by_labels) => by_labels,
        None => {
            by_name = attempt_by_name(job.name, status, owner, key)?;
            &by_name
        }
    };
    if pods::is_attempt_recorded(status, attempt) {
        return None;
    }
    let command = &spec.command(&attempt.command)?.definition;
    // The end of each attempt is stored before the next Job is made, so the status can lack only that one Job.
    let next_number = status.commands.get(&command.name)?.attempts_at(attempt.index).jobs() + 1;
    let is_next = attempt.job_number == next_number
        && attempt.index.is_some() == command.for_each.is_some()
        && job.name == owner.job_name(key, attempt.run, &command.name, attempt.index, next_number);

    is_next.then(|| {
        let job_created_at = job.tracked.job.as_ref().map(|job| job.created_at);
        let created_at = job_created_at.or(job.tracked.pod().map(|pod| pod.created_at));
        let (name, fingerprint) = (job.name.into(), attempt.fingerprint.clone());
        Decision::Command(
            &command.name,
            CommandDecision::JobFound { item: attempt.index, name, created_at, fingerprint },
        )
    })
}

/// Finds the attempt of a Job whose labels were edited, by trying the next name of every command and item.
fn attempt_by_name(name: &str, status: &TaskStatus, owner: &Owner, key: &[u8; 32]) -> Option<AttemptId> {
    if !owner.owns(name) {
        return None;
    }
    let run = status.run_number();
    status.commands.iter().filter(|(_, state)| !state.phase.is_final()).find_map(|(command, state)| {
        // The readable part of the name is compared first, because that needs no digest.
        let has_this_name = |&(index, job_number): &(Option<u32>, u32)| {
            is_job_name(name, &owner.name, run, command, index, job_number)
                && name == owner.job_name(key, run, command, index, job_number)
        };
        let (index, job_number) = next_jobs(state).into_iter().find(has_this_name)?;
        let number = state.attempts_at(index).count + 1;
        Some(AttemptId { run, command: command.clone(), index, number, job_number, fingerprint: String::new() })
    })
}

/// The number of the next Job of a command, or of each of its items that has not ended.
fn next_jobs(state: &CommandStatus) -> Vec<(Option<u32>, u32)> {
    let items: Vec<Option<u32>> = match &state.items {
        Some(items) => items.ended_indexes.absent(items.total).map(Some).collect(),
        None => vec![None],
    };
    items.into_iter().map(|item| (item, state.attempts_at(item).jobs() + 1)).collect()
}
