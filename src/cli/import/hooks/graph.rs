//! `--graph`: the hooks of a stage as the commands of one Task.
//!
//! Stages stay apart. Workloads wait for the Task of the first, and the commands of the second need those workloads.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{
    Staged,
    annotations::{Occasion, Stage},
    name_at,
};
use crate::{
    api::{Command, Duration, TaskSpec, defaults, keys},
    cli::import::{
        draft::{Draft, free_name},
        fields::seconds,
        findings::Findings,
        metadata::Strings,
    },
};

/// Joins hooks that are sorted by release and place. A release's first Task is called `name`.
pub fn join(all: Vec<Staged>, name: &str, findings: &mut Findings) -> Vec<Staged> {
    // Other objects come between the waves of Argo CD's `Sync` phase.
    let belong_together = |a: &Staged, b: &Staged| {
        a.release() == b.release() && a.stage == b.stage && (a.stage != Stage::During || a.weight == b.weight)
    };
    let mut joined: Vec<Staged> = Vec::new();
    for hooks in all.chunk_by(belong_together) {
        let first = &hooks[0];
        let is_further = joined.last().is_some_and(|last| last.release() == first.release());
        let name = if is_further { name_at(name, first.stage) } else { name.to_owned() };
        let task = Draft {
            origin: format!("Task {name}"),
            namespace: first.task.namespace.clone(),
            metadata: metadata(hooks, name, findings),
            spec: spec(hooks, findings),
        };
        joined.push(Staged { task, job: String::new(), occasion: Occasion::Any, ..*first });
    }
    joined
}

fn metadata(hooks: &[Staged], name: String, findings: &mut Findings) -> ObjectMeta {
    let annotations = shared(hooks, |metadata| &metadata.annotations);
    if !annotations.contains_key(keys::REQUEST_MARK_SUCCEEDED) {
        for hook in hooks.iter().filter(|hook| hook.task.annotation(keys::REQUEST_MARK_SUCCEEDED).is_some()) {
            findings.about(&hook.task.origin).error(format!(
                "it has completed, but would run again with the other commands of {name}; import it without --graph"
            ));
        }
    }
    ObjectMeta {
        name: Some(name),
        namespace: hooks.iter().find_map(|hook| hook.task.metadata.namespace.clone()),
        labels: Some(shared(hooks, |metadata| &metadata.labels)),
        annotations: Some(annotations),
        ..ObjectMeta::default()
    }
}

/// The labels or annotations that all the hooks have.
fn shared(hooks: &[Staged], entries: fn(&ObjectMeta) -> &Option<Strings>) -> Strings {
    let mut shared = entries(&hooks[0].task.metadata).clone().unwrap_or_default();
    for hook in hooks {
        let own = entries(&hook.task.metadata).as_ref();
        shared.retain(|key, value| own.and_then(|own| own.get(key)) == Some(value));
    }
    shared
}

fn spec(hooks: &[Staged], findings: &mut Findings) -> TaskSpec {
    let specs = || hooks.iter().map(|hook| &hook.task.spec);
    let ttls: Option<Vec<i64>> = specs().map(|spec| length(&spec.ttl_after_finished)).collect();
    for hook in hooks.iter().filter(|hook| hook.task.spec.ttl_after_finished != hooks[0].task.spec.ttl_after_finished) {
        findings.about(&hook.task.origin).detail("the Jobs of a graph all stay as long as those that stayed longest");
    }
    let cleanup = |spec: &TaskSpec| length(&spec.deletion_timeout).unwrap_or(defaults::DELETION_TIMEOUT.as_secs());
    TaskSpec {
        commands: commands(hooks, findings),
        suspend: specs().any(|spec| spec.suspend),
        ttl_after_finished: ttls.and_then(|ttls| ttls.into_iter().max()).map(seconds),
        deletion_timeout: hooks[0].stage.is_deletion().then(|| seconds(specs().map(cleanup).sum::<i64>())),
        ..TaskSpec::default()
    }
}

/// Each command waits for those of the place before it.
fn commands(hooks: &[Staged], findings: &mut Findings) -> Vec<Command> {
    let mut commands = Vec::new();
    let mut taken = HashSet::new();
    let mut before = Vec::new();
    for side_by_side in hooks.chunk_by(|a, b| a.place() == b.place()) {
        let mut names = Vec::new();
        for hook in side_by_side {
            let mut command = command(hook, findings);
            command.name = free_name(&command.name, |name| taken.insert(name.to_owned()));
            command.depends_on.clone_from(&before);
            names.push(command.name.clone());
            commands.push(command);
        }
        before = names;
    }
    commands
}

/// The hook's command, with what its own Task would have said.
fn command(hook: &Staged, findings: &mut Findings) -> Command {
    let spec = &hook.task.spec;
    let mut command = spec.commands[0].clone();
    if hook.occasion == Occasion::Install {
        command.when = Some("!run.succeededBefore".into());
    }
    if let Some(deadline) = length(&spec.timeout).or(length(&spec.deletion_timeout)) {
        let of_pod = length(&command.settings.timeout).unwrap_or(deadline);
        command.settings.timeout = Some(seconds(deadline.min(of_pod)));
        findings.about(&hook.task.origin).difference("activeDeadlineSeconds limits each attempt, not all together");
    }
    command
}

fn length(duration: &Option<Duration>) -> Option<i64> {
    Duration::of(duration).map(|length| length.as_secs())
}
