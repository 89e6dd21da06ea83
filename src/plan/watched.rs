//! `rerunOn`: whether something outside the Task differs from what its latest run saw.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    dependencies,
    pass::{Pass, Planned, all},
    recovery, trigger, values,
    world::{Interest, TaskKey, TaskView},
};
use crate::{
    api::{Cause, Kind, RerunOn, RunOn},
    spec::{
        Compiled, digest,
        sources::{self, Publications, Read, Source},
    },
};

/// Starts the entries that stand for a Task's success.
pub const TASK: &str = "task:";
const ABSENT: &str = "absent";

/// The state of each watched thing; `None` for one that does not exist.
type States = BTreeMap<String, Option<String>>;

/// Why a run is due, if one is. What no run has seen yet is noted, and is no change.
pub fn changed(pass: &mut Pass, spec: &Compiled) -> Planned<Option<Cause>> {
    if !trigger::may_rerun(&pass.status, &spec.spec) {
        pass.status.journal.watched.clear();
        return Ok(None);
    }
    let running = pass.status.active_run().is_some();
    let stored = pass.world.status;
    let known = stored.pending.as_ref().map(|pending| pending.cause);
    // Reading every source in each pass of a run would cost their number times that of the commands.
    if running
        && pass.world.facts.undisturbed
        && stored.observed_generation == pass.world.task.generation
        && matches!(known, None | Some(Cause::InputChange | Cause::DependencyRun))
    {
        let (tasks, reads) = watch(pass, spec);
        if stored.journal.watched.len() == tasks.len() + reads.len() {
            return Ok(known);
        }
    }
    let mut key = [0; 32];
    if spec.spec.rerun_on.contains(&RerunOn::InputChange) {
        match recovery::intact(pass)? {
            Some(record) => key = record.key,
            None if running => return Ok(None),
            None => {
                let record = recovery::intact_or_new(pass)?;
                key = record.key;
                pass.save(record)?;
            }
        }
    }
    let states = states(pass, spec, &key)?;
    let seen = &mut pass.status.journal.watched;
    seen.retain(|id, _| states.contains_key(id));
    let mut causes = Vec::new();
    for (id, state) in states {
        match (seen.get(&id), state) {
            (Some(old), Some(new)) if *old != new => causes.push(id.starts_with(TASK)),
            // What is deleted gives a run nothing new to work on.
            (Some(_), _) => {}
            // The run may be waiting for it, and then it is no reason for another.
            (None, None) if running => {}
            (None, state) => drop(seen.insert(id, state.unwrap_or_else(|| ABSENT.into()))),
        }
    }
    Ok(causes.into_iter().max().map(|task| if task { Cause::DependencyRun } else { Cause::InputChange }))
}

/// What a run that starts now sees.
pub fn present(pass: &mut Pass, spec: &Compiled, key: &[u8; 32]) -> Planned<BTreeMap<String, String>> {
    // A run does not wait for an input that has a default, so its absence is something that it saw.
    let inputs = spec.steps.iter().flat_map(|step| &step.command.inputs).filter(|input| input.default.is_some());
    let optional: BTreeSet<String> = inputs.filter_map(sources::of_input).map(|read| read_id(key, &read)).collect();
    let seen = |(id, state): (String, Option<String>)| {
        state.or(optional.contains(&id).then(|| ABSENT.into())).map(|state| (id, state))
    };
    Ok(states(pass, spec, key)?.into_iter().filter_map(seen).collect())
}

/// The key goes into the id too, so that a record made anew finds nothing changed.
fn read_id(key: &[u8; 32], (source, name): &Read) -> String {
    digest::hex(digest::keyed(key, &[source.to_string().as_bytes(), name.as_deref().unwrap_or_default().as_bytes()]), 8)
}

/// The id of a dependency, and the value that tells its last success from any other.
fn entry(dependent: &TaskView, key: &TaskKey, upstream: Option<&TaskView>) -> (String, Option<String>) {
    let visible = upstream.filter(|upstream| dependencies::allows(upstream, &dependent.key));
    let success = visible.and_then(|upstream| upstream.standing.last_success.as_ref());
    (format!("{TASK}{}", key.seen_from(&dependent.key.namespace)), success.map(|success| success.at.to_string()))
}

/// Whether a Task is about to find that one of its dependencies has succeeded again.
pub fn is_behind(pass: &Pass, task: &TaskView) -> bool {
    task.relations.upstream.iter().any(|key| {
        let (id, state) = entry(task, key, pass.world.neighbours.task(key));
        state.is_some_and(|state| task.standing.saw.get(&id).is_some_and(|seen| *seen != state))
    })
}

/// The Tasks and the sources that can make a run due. The Task is woken when one changes.
fn watch<'a>(pass: &mut Pass<'a>, spec: &Compiled) -> (&'a [TaskKey], BTreeSet<Read>) {
    let follows = |cause| spec.spec.rerun_on.contains(&cause);
    let tasks = if follows(RerunOn::DependencyRun) { &pass.world.task.relations.upstream[..] } else { &[] };
    let reads = if follows(RerunOn::InputChange) { reads(spec) } else { BTreeSet::new() };
    pass.interests.extend(tasks.iter().cloned().map(Interest::Task));
    reads.iter().for_each(|(source, _)| values::watch(pass, source));
    (tasks, reads)
}

fn states(pass: &mut Pass, spec: &Compiled, key: &[u8; 32]) -> Planned<States> {
    let (world, (tasks, reads)) = (pass.world, watch(pass, spec));
    // Thousands of keys can be read of one source, and finding that can take parsing another Task's status.
    let mut found = BTreeMap::new();
    let sources = all(reads.into_iter().map(|(source, name)| {
        let data = found.entry(source.clone()).or_insert_with(|| values::live(pass, &source)).clone()?;
        let entries: Vec<_> = match &name {
            Some(name) => data.and_then(|data| data.get_key_value(name)).into_iter().collect(),
            None => data.into_iter().flatten().collect(),
        };
        let parts: Vec<&[u8]> = entries.into_iter().flat_map(|(key, value)| [key.as_bytes(), value]).collect();
        let exists = data.is_some() && (name.is_none() || !parts.is_empty());
        Ok((read_id(key, &(source, name)), exists.then(|| digest::hex(digest::keyed(key, &parts), 8))))
    }))?;
    Ok(tasks
        .iter()
        .map(|upstream| entry(world.task, upstream, world.neighbours.task(upstream)))
        .chain(sources)
        .collect())
}

/// What the Task's work reads, but for what the Task publishes itself.
fn reads(spec: &Compiled) -> BTreeSet<Read> {
    let publications = Publications::of(spec.steps.iter().map(|step| &step.command));
    let published = |source: &Source| {
        let (kind, name) = match source {
            Source::Secret(name) => (Kind::SECRET, name.clone()),
            Source::Latest(series) => (Kind::SECRET, format!("{series}-v1")),
            Source::ConfigMap(name) => (Kind::CONFIG_MAP, name.clone()),
            Source::Outputs { .. } => return false,
        };
        publications.include(&kind, &name)
    };
    let steps = spec.steps.iter().filter(|step| step.command.run_on == RunOn::Success);
    let mut reads: BTreeSet<Read> = steps.flat_map(|step| sources::all(&step.command)).collect();
    reads.retain(|(source, _)| !published(source));
    reads
}
