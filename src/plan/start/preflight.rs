//! Asks the API server about each kind of pod in a spec, so that a refusal comes before anything runs.

use std::collections::HashSet;

use jiff::SignedDuration;

use crate::{
    api::{Command, Kind, Reason, Settings, TaskSpec, TaskStatus},
    plan::{
        blocked::{Blocked, Wait, all},
        common::calls,
        decision::Decision,
        world::{World, Write},
    },
    render::{self, JobInput, Owner},
    spec::{Compiled, digest},
};

/// An admission policy can call a pod invalid too, and can be changed, so the check is repeated.
const CHECK_AGAIN: SignedDuration = SignedDuration::from_mins(1);

/// Succeeds if the API server finds no fault in the spec's pods. Commands with the same settings share one dry run.
pub fn check<'a>(world: &World, status: &TaskStatus, spec: &'a Compiled) -> Result<Decision<'a>, Blocked> {
    let spec_digest = &spec.digests.format_1_all;
    if status.journal.checked_digest != *spec_digest {
        let (owner, mut seen) = (world.owner(status), HashSet::new());
        let distinct = spec.steps.iter().enumerate().filter(|(_, step)| {
            let settings = unchecked_settings(&step.command.settings);
            settings != Settings::default() && seen.insert(digest::of_json(&settings))
        });
        all(distinct.map(|(index, step)| dry_run(world, &owner, index, &step.command)))?;
    }
    Ok(Decision::PodsChecked(spec_digest))
}

/// The settings that compiling the spec has not checked in full.
fn unchecked_settings(settings: &Settings) -> Settings {
    let Settings { env, env_from, resources, volume_mounts, security_context, pod, .. } = settings.clone();
    Settings { env, env_from, resources, volume_mounts, security_context, pod, ..Settings::default() }
}

fn dry_run(world: &World, owner: &Owner, index: usize, command: &Command) -> Result<(), Blocked> {
    let invalid = |why: &str| Wait::new(Reason::InvalidSpec, in_spec_terms(index, why));
    let input = JobInput {
        owner,
        uid: &world.task.uid,
        namespace: world.namespace(),
        spec: &TaskSpec::default(),
        command: &Command { outputs: Vec::new(), ..command.clone() },
        key: &[0; 32],
        run: 0,
        attempt: 1,
        job_number: 1,
        item: None,
        inputs: &[],
        fingerprint: "",
        failed: "",
        report: None,
        claim: None,
    };
    let mut job = render::job(&input, &world.settings.render).map_err(|error| invalid(&error.to_string()))?.job;
    // Without Baton's own variables, the indexes in a refusal are those of the spec.
    job["spec"]["template"]["spec"]["containers"][0]["env"] = command.settings.env.to_vec().into();
    match calls::try_write(world, Write::DryRun(Kind::JOB, job))? {
        Err(refusal) if refusal.is_invalid() => Err(invalid(&refusal.message).retry_at(world.now + CHECK_AGAIN).into()),
        _ => Ok(()),
    }
}

/// Rewrites the API server's message about a Job so that it names the fields of the command at this index.
pub fn in_spec_terms(index: usize, message: &str) -> String {
    let path = format!("spec.commands[{index}]");
    let message = message.split_once(" is invalid: ").map_or(message, |(_, causes)| causes);
    let translated = (message.replace("spec.template.spec.containers[0]", &path))
        .replace("spec.template.spec", &format!("{path}.pod"))
        .replace("spec.template", &format!("{path}.pod"));
    match message.split_once("cannot be handled as a Job: ") {
        Some((_, cause)) if cause.starts_with("quantities") || cause.contains("quantity") => {
            format!("{path}.resources: {cause}")
        }
        _ if translated.contains(&path) => translated,
        _ => format!("{path}: the API server refuses its pod: {message}"),
    }
}
