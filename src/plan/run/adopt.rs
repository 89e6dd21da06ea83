//! Finding the Jobs that the status does not know yet.

use crate::{
    api::{AttemptState, CommandPhase, CommandStatus, Tries},
    plan::{
        Record,
        pass::Pass,
        pods,
        world::{Claim, Launch},
    },
    render::is_job_name,
    spec::Compiled,
};

/// Enters into the status each Job of this run that it does not have. After a crash, and after
/// the plan that asked for it, this is how a launch becomes known.
pub fn adopt(pass: &mut Pass, spec: &Compiled, record: &Record, number: u32) {
    for (name, launch) in pass.world.launches {
        let recovered = launch.claim.is_none().then(|| claim_by_name(pass, spec, record, name)).flatten();
        let Some(claim) = launch.claim.as_ref().or(recovered.as_ref()).filter(|it| it.run == number) else { continue };
        if pods::is_attempt_recorded(&pass.status, claim) {
            continue;
        }
        let Some(state) = pass.status.commands.get_mut(&claim.command) else { continue };
        let known = claim.index.zip(state.items.as_ref()).map_or(state.tries.clone(), |(index, it)| it.tries(index));
        // The end of each attempt is stored before the next Job is made, so only that one can be missing.
        let is_next = claim.launch == known.launches() + 1
            && spec.step(&claim.command).is_some_and(|step| step.command.for_each.is_some() == claim.index.is_some())
            && *name == pass.owner.job_name(&record.key, number, &claim.command, claim.index, claim.launch);
        if !is_next {
            continue;
        }
        match claim.index.zip(state.items.as_mut()) {
            Some((index, items)) => items.set_tries(index, with_next_job(&known)),
            None => {
                state.tries = with_next_job(&known);
                note_job(state, name, launch, &claim.fingerprint);
            }
        }
    }
}

/// Finds the attempt of a Job whose labels were edited, among the next ones of all commands and items.
fn claim_by_name(pass: &Pass, spec: &Compiled, record: &Record, name: &str) -> Option<Claim> {
    if !pass.owner.owns(name) {
        return None;
    }
    let run = pass.status.run_number();
    let unfinished = spec.steps.iter().filter_map(|step| pass.status.commands.get_key_value(&step.command.name));
    unfinished.filter(|(_, state)| !state.phase.is_final()).find_map(|(command, state)| {
        let next_jobs: Vec<(Option<u32>, u32)> = match &state.items {
            Some(items) => {
                let indexes = items.ended_indexes.absent(items.total);
                indexes.map(|index| (Some(index), items.tries(index).launches() + 1)).collect()
            }
            None => vec![(None, state.tries.launches() + 1)],
        };
        let is_it = |&(index, launch): &(Option<u32>, u32)| {
            is_job_name(name, &pass.owner.name, run, command, index, launch)
                && name == pass.owner.job_name(&record.key, run, command, index, launch)
        };
        let (index, launch) = next_jobs.into_iter().find(is_it)?;
        Some(Claim { run, command: command.clone(), index, launch, fingerprint: String::new() })
    })
}

fn with_next_job(tries: &Tries) -> Tries {
    Tries { attempts: tries.attempts + 1, state: AttemptState::Created, ..*tries }
}

/// Notes that a command has this Job.
fn note_job(state: &mut CommandStatus, name: &str, launch: &Launch, fingerprint: &str) {
    let created_at = launch.job.as_ref().map(|job| job.created_at).or(launch.pod().map(|pod| pod.created_at));
    state.started_at = state.started_at.or(created_at);
    (state.phase, state.exit_code) = (CommandPhase::Running, None);
    (state.job, state.fingerprint) = (Some(name.into()), fingerprint.into());
}
