//! Whether the Tasks and objects that a Task depends on let a run start.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use jiff::{SignedDuration, Timestamp};

use super::{
    pass::{Hold, Pass, Planned, wait},
    readiness, watched,
    world::{Interest, Neighbours, TaskKey, TaskView},
};
use crate::{
    api::{Cause, Dependency, Outcome, Reason, TaskSpec},
    spec::{Compiled, digest, words::hint},
};

/// How long Tasks that are applied together may take to arrive.
pub const SETTLING: SignedDuration = SignedDuration::from_secs(5);

/// Passes once every dependency is satisfied. Otherwise the gravest reason is given.
pub(super) fn check(pass: &mut Pass, spec: &Compiled, cause: Cause) -> Planned<()> {
    let task = pass.world.task;
    pass.interests.extend(task.relations.upstream.iter().cloned().map(Interest::Task));
    if let Some(path) = way_back(pass.world.neighbours, task, &task.key) {
        pass.interests.extend(path.iter().map(|key| Interest::Task((*key).clone())));
        let names: Vec<String> = path.iter().map(|key| key.seen_from(pass.namespace())).collect();
        return wait(Reason::DependencyCycle, format!("Tasks depend on each other in a cycle: {}", names.join(" -> ")));
    }
    let (mut doubted, mut known) = (Vec::new(), Known::default());
    let holds: Vec<Hold> = spec
        .dependencies
        .iter()
        .filter_map(|entry| one(pass, spec, entry, cause, &mut doubted, &mut known).err())
        .collect();
    let order = [
        Reason::DependencyFailed,
        Reason::DependencyUnreadable,
        Reason::DependencyNotFound,
        Reason::DependencyNotReady,
    ];
    let rank = |hold: &Hold| match hold {
        Hold::Wait(reason, _) => 1 + order.iter().position(|grave| grave == reason).unwrap_or(order.len()),
        _ => 0,
    };
    holds.into_iter().min_by_key(rank).map_or_else(|| quiet(pass, doubted), Err)
}

/// Whether `dependent` may depend on `upstream`, or even know that it exists.
pub(super) fn allows(upstream: &TaskView, dependent: &TaskKey) -> bool {
    admits(&upstream.key.namespace, &upstream.relations.allowed, &dependent.namespace)
}

/// Whether a Task at `home` with this `allowDependentsFrom` takes dependents from `namespace`.
pub fn admits(home: &str, allowed: &[String], namespace: &str) -> bool {
    home == namespace || allowed.iter().any(|name| name == "*" || name == namespace)
}

/// The shortest way from a Task along its dependencies to `goal`, which is itself or depends on it. It has both ends.
pub fn way_back<'a>(neighbours: &'a dyn Neighbours, from: &'a TaskView, goal: &TaskKey) -> Option<Vec<&'a TaskKey>> {
    if !neighbours.is_on_cycle(&from.key) {
        return None;
    }
    let mut reached_from: HashMap<&TaskKey, &TaskKey> = HashMap::new();
    let mut queue = VecDeque::from([from]);
    while let Some(task) = queue.pop_front() {
        for upstream in upstream_of(neighbours, task) {
            if upstream.key == *goal {
                let back = std::iter::successors(Some(&task.key), |key| reached_from.get(key).copied());
                let mut path: Vec<_> = [&upstream.key].into_iter().chain(back).collect();
                path.reverse();
                return Some(path);
            }
            if upstream.key != from.key && !reached_from.contains_key(&upstream.key) {
                reached_from.insert(&upstream.key, &task.key);
                queue.push_back(upstream);
            }
        }
    }
    None
}

fn upstream_of<'a>(neighbours: &'a dyn Neighbours, task: &'a TaskView) -> impl Iterator<Item = &'a TaskView> {
    task.relations.upstream.iter().filter_map(|key| neighbours.task(key)).filter(|upstream| allows(upstream, &task.key))
}

/// Adds the entry's Task to `doubted` if its success counts only once all is quiet behind it.
fn one<'a>(
    pass: &mut Pass<'a>,
    spec: &Compiled,
    entry: &Dependency,
    cause: Cause,
    doubted: &mut Vec<&'a TaskView>,
    known: &mut Known,
) -> Planned<()> {
    let Some(name) = &entry.task else {
        return entry.object.iter().try_for_each(|object| readiness::check(pass, object));
    };
    let key = TaskKey::new(entry.namespace.as_deref().unwrap_or(pass.namespace()), name);
    let name = key.seen_from(pass.namespace());
    let Some(upstream) = pass.world.neighbours.task(&key).filter(|it| allows(it, &pass.world.task.key)) else {
        let or =
            if *key.namespace == *pass.namespace() { "" } else { ", or its allowDependentsFrom lacks this namespace" };
        return wait(Reason::DependencyNotFound, format!("Task {name} does not exist{or}"));
    };
    let standing = &upstream.standing;
    let not_ready = |why: &str| wait(Reason::DependencyNotReady, format!("waiting for Task {name}, which {why}"));
    if upstream.deleted_at.is_some() {
        return not_ready("is being deleted");
    }
    if !standing.current {
        return not_ready("is running or due");
    }
    if !(upstream.relations.once && standing.last_success.is_some()) {
        let failure = match (standing.blocked, standing.ended) {
            (Some(reason), _) => Some((format!("is stalled: {reason}"), Timestamp::MIN)),
            _ if standing.busy => return not_ready("is running or due"),
            (_, None) => return not_ready("has not run"),
            (_, Some((Outcome::Failed, at))) => Some(("failed".into(), at)),
            (_, Some((Outcome::Cancelled, at))) => Some(("was cancelled".into(), at)),
            (_, Some((Outcome::Succeeded, _))) => None,
        };
        if let Some((how, at)) = failure {
            if differing(&spec.spec, entry, || known.params(upstream)).is_some() {
                return not_ready("does not have this Task's params yet");
            }
            // Its mend may have been applied together with this Task.
            settle(pass, &name, at)?;
            return wait(Reason::DependencyFailed, format!("Task {name} {how}"));
        }
    }
    let Some(success) = &standing.last_success else { return not_ready("has not run") };
    if let Some(param) = differing(&spec.spec, entry, || success.params.clone()) {
        let declared = known.params(upstream);
        if declared.contains_key(param) {
            return not_ready(&format!("has not succeeded with this Task's value of {param}"));
        }
        let hint = hint(param, declared.keys().map(String::as_str));
        return not_ready(&format!("has no param {param} for matchParams to compare{hint}"));
    }
    if *key.namespace == *pass.namespace() {
        known.outputs.entry(key).or_insert_with(|| declares_outputs(spec, upstream)).clone()?;
    }
    let older = pass.status.journal.changed_at.is_some_and(|changed| success.at < changed);
    let edited = matches!(cause, Cause::Created | Cause::SpecChange) || !spec.is_spec_of(&pass.status.journal);
    if entry.match_params.is_empty() && (older && edited || matches!(cause, Cause::DependencyRun | Cause::InputChange))
    {
        settle(pass, &name, success.at)?;
        doubted.push(upstream);
    }
    Ok(())
}

type Params = BTreeMap<String, String>;

/// The first of `matchParams` whose value the upstream Task does not share. `params` are its own, as a status shows them.
pub fn differing<'a>(spec: &TaskSpec, entry: &'a Dependency, params: impl FnOnce() -> Params) -> Option<&'a str> {
    entry.match_params.first()?;
    let theirs = params();
    let differs = |name: &&String| theirs.get(*name) != spec.params.get(*name).map(|it| digest::shown(it)).as_ref();
    entry.match_params.iter().find(differs).map(String::as_str)
}

/// What has been read from the specs of upstream Tasks. Many entries can name one, and its spec is parsed each time.
#[derive(Default)]
struct Known {
    params: HashMap<TaskKey, Params>,
    outputs: HashMap<TaskKey, Planned<()>>,
}

impl Known {
    fn params(&mut self, task: &TaskView) -> Params {
        let shown = || task.parsed_spec().map(|spec| digest::shown_params(&spec.params)).unwrap_or_default();
        self.params.entry(task.key.clone()).or_insert_with(shown).clone()
    }
}

/// A slip in the name of another Task's output must not end as a run that skipped its work.
fn declares_outputs(spec: &Compiled, upstream: &TaskView) -> Planned<()> {
    let name = &*upstream.key.name;
    let mut needed = (spec.steps.iter().filter(|step| !step.is_cleanup()).map(|step| &step.command))
        .flat_map(|command| {
            let required = command.inputs.iter().filter(|input| input.default.is_none());
            let items = command.for_each.iter().filter_map(|each| each.output.as_ref());
            required.filter_map(|input| input.output.as_ref()).chain(items)
        })
        .filter(|output| output.task.as_deref() == Some(name))
        .peekable();
    let commands =
        needed.peek().and_then(|_| upstream.parsed_spec().ok()).map(|spec| spec.commands).unwrap_or_default();
    let declared: HashSet<_> =
        commands.iter().flat_map(|it| it.outputs.iter().map(|output| (&it.name, &output.name))).collect();
    match needed.find(|output| !declared.contains(&(&output.command, &output.name))) {
        Some(output) => {
            let message = format!("Task {name} has no command {:?} with an output {:?}", output.command, output.name);
            wait(Reason::DependencyNotFound, message)
        }
        None => Ok(()),
    }
}

/// A result from before this Task's own change is not trusted at first.
fn settle(pass: &mut Pass, name: &str, result_at: Timestamp) -> Planned<()> {
    let changed_at = pass.status.journal.changed_at;
    match changed_at {
        Some(changed) if result_at < changed && !pass.reached(changed + SETTLING) => wait(
            Reason::Settling,
            format!("waiting a moment, in case a change to Task {name} was applied with this one"),
        ),
        _ => Ok(()),
    }
}

/// Passes if none of these Tasks, or of those behind them, is running or due.
fn quiet<'a>(pass: &mut Pass<'a>, mut stack: Vec<&'a TaskView>) -> Planned<()> {
    let mut seen: HashSet<&TaskKey> = stack.iter().map(|task| &task.key).collect();
    while let Some(task) = stack.pop() {
        let standing = &task.standing;
        let spent = task.relations.once && standing.last_success.is_some();
        if !standing.current || !spent && (standing.busy || watched::is_behind(pass, task)) {
            pass.interests.insert(Interest::Task(task.key.clone()));
            let name = if allows(task, &pass.world.task.key) {
                task.key.seen_from(pass.namespace())
            } else {
                "of another namespace".into()
            };
            return wait(Reason::Settling, format!("waiting for Task {name}, which is upstream, and running or due"));
        }
        if !spent {
            stack.extend(upstream_of(pass.world.neighbours, task).filter(|upstream| seen.insert(&upstream.key)));
        }
    }
    Ok(())
}
