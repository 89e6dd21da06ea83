//! A Task's spec, compiled: defaults merged, checked, ordered and digested.

pub mod canonical;
mod compare;
pub mod digest;
mod graph;
mod items;
mod merge;
mod problem;
pub mod schedule;
pub mod sources;
pub mod syntax;
mod validate;
pub mod when;
pub mod words;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

pub use items::{Item, listed_count, listed_item};
pub use merge::references;
pub use problem::Problem;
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
    /// The digest of what a Task that succeeded is compared by. See [`Self::has_work_of`].
    pub work_digest: String,
    /// The digest of what a Task that failed is compared by. See [`Self::is_spec_of`].
    pub spec_digest: String,
    exact_work_digest: String,
    exact_spec_digest: String,
    by_name: HashMap<String, usize>,
}

/// A command and its place in the graph.
#[derive(Debug)]
pub struct Step {
    /// The command, with `defaults` merged in.
    pub command: Command,
    /// The steps that must end first.
    pub needs: Vec<usize>,
    /// The steps whose failure starts it, if it has `runOn: Failure`.
    pub watches: Vec<usize>,
    /// Its `when`.
    pub when: Option<when::Condition>,
    /// The digest of its work, `params` and `workspace` included.
    pub digest: String,
}

impl Step {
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

    let forms = canonical::Forms::of_merged(&spec, &commands);
    let exact = forms.digests();
    let coarse_commands = Merge::Coarse.commands(&spec);
    let (work_digest, spec_digest) = match coarse_commands == commands {
        true => exact.clone(),
        false => canonical::Forms::of_merged(&spec, &coarse_commands).digests(),
    };
    let shared = digest::of_json(&[&forms.work["params"], &forms.work["workspace"]]);
    let dependencies = dependencies(&spec);
    let steps = (commands.into_iter().zip(conditions).zip(graph.edges))
        .map(|((command, when), edges)| Step {
            digest: digest::of_json(&(&shared, &forms.work["commands"][&command.name])),
            command,
            needs: edges.needs,
            watches: edges.watches,
            when,
        })
        .collect();
    Ok(Compiled {
        work_digest,
        spec_digest,
        exact_work_digest: exact.0,
        exact_spec_digest: exact.1,
        spec,
        steps,
        order: graph.order,
        dependencies,
        timetable,
        by_name,
    })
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
