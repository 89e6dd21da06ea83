//! Asks the API server about each kind of pod in a spec, so that a refusal comes before anything runs.

use std::collections::HashSet;

use super::{
    pass::{ASK_AGAIN, Pass, Planned, all, wait},
    world::Write,
};
use crate::{
    api::{Command, Kind, Reason, Settings, TaskSpec},
    render::Attempt,
    spec::{Compiled, digest},
};

/// Passes if the API server finds no fault in the spec's pods.
pub fn check(pass: &mut Pass, spec: &Compiled) -> Planned<()> {
    if pass.status.journal.checked_digest == spec.digests.format_1_all {
        return Ok(());
    }
    let mut seen = HashSet::new();
    let shapes = spec.steps.iter().enumerate().filter_map(|(index, step)| {
        let shape = shape(&step.command.settings);
        (shape != Settings::default() && seen.insert(digest::of_json(&shape))).then_some((index, &step.command))
    });
    all(shapes.map(|(index, command)| dry_run(pass, index, command)))?;
    pass.status.journal.checked_digest.clone_from(&spec.digests.format_1_all);
    Ok(())
}

/// The settings that compiling the spec has not checked in full.
fn shape(settings: &Settings) -> Settings {
    let Settings { env, env_from, resources, volume_mounts, security_context, pod, .. } = settings.clone();
    Settings { env, env_from, resources, volume_mounts, security_context, pod, ..Settings::default() }
}

fn dry_run(pass: &mut Pass, index: usize, command: &Command) -> Planned<()> {
    let attempt = Attempt {
        owner: &pass.owner,
        uid: &pass.world.task.uid,
        namespace: &pass.world.task.key.namespace,
        spec: &TaskSpec::default(),
        command: &Command { outputs: Vec::new(), ..command.clone() },
        key: &[0; 32],
        run: 0,
        attempt: 1,
        launch: 1,
        item: None,
        inputs: &[],
        fingerprint: "",
        failed: "",
        report: None,
        claim: None,
    };
    let mut job = attempt.render(&pass.world.settings.render).job;
    // Without Baton's own variables, the indexes in a refusal are those of the spec.
    job["spec"]["template"]["spec"]["containers"][0]["env"] = command.settings.env.to_vec().into();
    match pass.attempt(Write::Check(Kind::JOB, job))? {
        Err(refusal) if refusal.is_invalid() => {
            // An admission policy answers like this too, and may be changed.
            pass.wake(pass.now + ASK_AGAIN * 12);
            wait(Reason::InvalidSpec, in_spec_terms(index, &refusal.message))
        }
        _ => Ok(()),
    }
}

fn in_spec_terms(index: usize, message: &str) -> String {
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
