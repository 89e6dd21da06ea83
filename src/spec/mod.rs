//! A Task's spec, compiled: defaults merged, checked, ordered and digested.

pub mod canonical;
pub mod changes;
mod compare;
pub mod digest;
mod graph;
mod items;
mod merge;
mod problem;
pub mod schedule;
pub mod sources;
pub mod syntax;
mod unknown_fields;
mod validate;
pub mod when;
pub mod words;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

pub use compare::{Digests, has_all_digests};
pub use items::{Item, listed_count, listed_item};
pub use merge::references;
pub use problem::Problem;
pub use unknown_fields::unknown_fields;
pub use validate::MAX_SPEC_BYTES;

use crate::api::{Command, Dependency, RunOn, TaskSpec};
use merge::Merge;
use problem::Problems;

/// A valid spec, in the form that the planner works from.
#[derive(Debug)]
pub struct Compiled {
    /// The spec as it was written.
    pub spec: TaskSpec,
    /// The commands, in the order written.
    pub steps: Vec<Step>,
    /// Indexes into `steps`, each after all that it needs.
    pub order: Vec<usize>,
    /// `dependsOn`, and the Tasks whose outputs are read.
    pub dependencies: Vec<Dependency>,
    /// The schedule.
    pub timetable: Option<schedule::Timetable>,
    /// What it is compared with the latest run by.
    pub digests: Digests,
    by_name: HashMap<String, usize>,
}

/// A command and its place in the graph.
#[derive(Debug)]
pub struct Step {
    /// The command, with `defaults` merged in.
    pub command: Command,
    /// The steps that must end first: those in `dependsOn`, and those that its inputs, `when` and `runOn` imply.
    pub needs: Vec<usize>,
    /// The steps whose failure starts it, if it has `runOn: Failure`.
    pub handles: Vec<usize>,
    /// Its `when`.
    pub when: Option<when::Condition>,
    /// The digest of its work, `params` and `workspace` included.
    pub digest: String,
    /// The digest that format 1 gives it, if that is another.
    format_1_digest: Option<String>,
}

impl Step {
    /// Each digest that an earlier run of the same work may have stored.
    pub fn digests(&self) -> impl Iterator<Item = &String> {
        [&self.digest].into_iter().chain(&self.format_1_digest)
    }

    /// Whether it belongs to the run at deletion, and to no other.
    pub fn is_cleanup(&self) -> bool {
        self.command.run_on == RunOn::Delete
    }
}

impl Compiled {
    /// The step of this name.
    pub fn step(&self, name: &str) -> Option<&Step> {
        self.steps.get(self.index(name)?)
    }

    /// Where in `steps` the step of this name is.
    pub fn index(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }
}

/// Compiles the spec of the Task `name`, or returns all that is wrong with it.
pub fn compile(name: &str, spec: TaskSpec) -> Result<Compiled, Vec<Problem>> {
    let mut problems = Problems::default();
    validate::size(&spec, &mut problems);
    problems.stop()?;

    let commands = Merge::Exact.commands(&spec);
    let by_name: HashMap<String, usize> =
        commands.iter().enumerate().rev().map(|(index, command)| (command.name.clone(), index)).collect();
    let scope = validate::Scope { task: name, spec: &spec, commands: &commands, by_name: &by_name };
    validate::task(&scope, &mut problems);
    let conditions = when::compile_all(&scope, &mut problems);
    let timetable = spec.schedule.as_ref().and_then(|schedule| {
        let refuse = |(field, why)| problems.add(format!("spec.schedule.{field}"), why);
        schedule::Timetable::parse(schedule).map_err(refuse).ok()
    });
    let graph = graph::build(&scope, &conditions, &mut problems);
    problems.stop()?;

    let form = canonical::Form::of_merged(&spec, &commands);
    let (digests, shared) = (Digests::of(&spec, &commands, &form), form.shared_digest());
    let dependencies = dependencies(&spec);
    let steps = (commands.into_iter().zip(conditions).zip(graph.edges))
        .map(|((command, when), edges)| {
            let (digest, format_1_digest) = form.command_digests(&command.name, &shared);
            Step { command, needs: edges.needs, handles: edges.handles, when, digest, format_1_digest }
        })
        .collect();
    Ok(Compiled { spec, steps, order: graph.order, dependencies, timetable, digests, by_name })
}

/// `dependsOn`, and the Tasks whose outputs are read.
pub fn dependencies(spec: &TaskSpec) -> Vec<Dependency> {
    let mut implied: BTreeMap<&str, Dependency> = (spec.commands.iter().flat_map(sources::outputs_read))
        .filter_map(|(_, output)| output.task.as_deref())
        .map(|task| (task, Dependency { task: Some(task.to_owned()), ..Dependency::default() }))
        .collect();
    for listed in spec.depends_on.iter().filter(|listed| listed.namespace.is_none()) {
        implied.remove(listed.task.as_deref().unwrap_or_default());
    }
    spec.depends_on.iter().cloned().chain(implied.into_values()).collect()
}
