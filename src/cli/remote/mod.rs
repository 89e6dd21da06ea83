//! The cluster, as the subcommands read it.

mod cluster;
mod connection;
mod mirror;
mod pods;
mod selection;

pub use cluster::{Cluster, is_refusal};
pub use connection::Connection;
pub use mirror::Mirror;
pub use pods::AttemptPod;
pub use selection::{Selection, task_name};

use anyhow::{Result, ensure};
use kube::ResourceExt;

use crate::{
    api::{Kind, Requests, Run, Task, TaskSpec, TaskStatus},
    cli::view::text::hint,
    plan::{requests, world::Record},
    render::{Owner, record_name},
    spec::{self, Compiled},
};

/// A Task's status; an empty one if it has none.
pub fn status(task: &Task) -> &TaskStatus {
    static NONE: std::sync::LazyLock<TaskStatus> = std::sync::LazyLock::new(TaskStatus::default);
    task.status.as_ref().unwrap_or(&NONE)
}

/// Whether the status takes account of the present spec and of every request.
pub fn is_current(task: &Task) -> bool {
    let status = status(task);
    Some(status.observed_generation) == task.metadata.generation
        && (status.journal.uid.is_empty() || task.uid().as_ref() == Some(&status.journal.uid))
        && requests::unseen(status, task.annotations()) == Requests::default()
}

/// The runs that the status knows, newest first.
pub fn runs(task: &Task) -> impl DoubleEndedIterator<Item = &Run> {
    status(task).run.iter().chain(&status(task).history)
}

/// The Task as its objects know it.
pub fn owner(task: &Task) -> Owner {
    let id = Some(status(task).journal.id.clone()).filter(|id| !id.is_empty()).or_else(|| task.uid());
    Owner { name: task.name_any(), id: id.unwrap_or_default() }
}

impl Cluster {
    /// The spec that a Task's latest run was started with. `None` if that is not the present
    /// spec and the record, a Secret, cannot be read.
    pub async fn run_spec(&self, task: &Task) -> Option<TaskSpec> {
        let journal = &status(task).journal;
        if journal.spec_digest.is_empty()
            || spec::compile(&task.name_any(), task.spec.clone()).is_ok_and(|it| it.is_spec_of(journal))
        {
            return Some(task.spec.clone());
        }
        let secret = self
            .secret_or_config_map(&Kind::SECRET, &task.namespace()?, &record_name(&task.name_any()))
            .await
            .ok()??;
        Record::open(&secret).ok()?.frozen_spec()
    }

    /// The commands of a Task's latest run, or failing that of its present spec.
    pub async fn run_graph(&self, task: &Task) -> Option<Compiled> {
        spec::compile(&task.name_any(), self.run_spec(task).await.unwrap_or_else(|| task.spec.clone())).ok()
    }
}

/// The run that was asked for, or else the latest.
pub fn run_number(task: &Task, asked: Option<u32>) -> Result<u32> {
    let (name, latest) = (task.name_any(), status(task).run_number());
    ensure!(latest > 0, "{name} has not run yet; `baton status {name}` says why");
    let number = asked.unwrap_or(latest);
    ensure!((1..=latest).contains(&number), "{name} has no run {number}; its latest is {latest}");
    Ok(number)
}

/// Refuses a command that neither the spec nor the latest run has.
pub fn check_command(task: &Task, command: &str) -> Result<()> {
    let known = || task.spec.commands.iter().map(|it| &it.name).chain(status(task).commands.keys()).map(String::as_str);
    ensure!(
        known().any(|it| it == command),
        "{} has no command {command:?}{}",
        task.name_any(),
        hint(command, known())
    );
    Ok(())
}
