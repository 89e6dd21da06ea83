//! All that the planner knows, and all that it can ask for.

mod facts;
mod launch;
mod pod;
mod task;
mod write;

use std::sync::Arc;

pub use facts::*;
use jiff::Timestamp;
pub use launch::*;
pub use pod::*;
pub use task::*;
pub use write::*;

use crate::{
    api::{Kind, TaskStatus, Ticket},
    render,
    spec::{Compiled, Problem},
};

/// One Task and its surroundings at one moment.
pub struct World<'a> {
    /// The time.
    pub now: Timestamp,
    /// Random bytes, for the key of a new record.
    pub entropy: [u8; 32],
    /// The operator's settings.
    pub settings: &'a Settings,
    /// The Task.
    pub task: &'a TaskView,
    /// Its status as it was last stored.
    pub status: &'a TaskStatus,
    /// Its present spec.
    pub spec: &'a Result<Arc<Compiled>, Vec<Problem>>,
    /// The Jobs and pods that carry its name.
    pub launches: &'a Launches,
    /// Whether its record is there, as far as a watch can tell.
    pub has_record: bool,
    /// What has been read and written for it in this pass.
    pub facts: &'a Facts,
    /// The other Tasks.
    pub neighbours: &'a dyn Neighbours,
}

/// The operator's settings that bear on plans.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// What goes into pods.
    pub render: render::Options,
    /// The kinds that `dependsOn[].object` may name.
    pub dependency_kinds: Vec<Kind>,
}

/// What a Task may know of the others.
pub trait Neighbours {
    /// The Task of this name.
    fn task(&self, key: &TaskKey) -> Option<&TaskView>;
    /// The Tasks that depend on this one.
    fn dependents(&self, key: &TaskKey) -> Vec<&TaskView>;
    /// Whether a Task's `dependsOn` leads back to it, whatever `allowDependentsFrom` says.
    fn is_on_cycle(&self, key: &TaskKey) -> bool;
    /// The holders of a lock and those who wait for it, by Task name.
    fn tickets(&self, namespace: &str, lock: &str) -> Vec<(&str, &Ticket)>;
    /// How many Jobs this Task may start under the operator's cap.
    fn allowance(&self, key: &TaskKey) -> usize;
}

/// Something whose change must wake the Task.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Interest {
    /// Another Task.
    Task(TaskKey),
    /// An object of its namespace.
    Object(Kind, String),
    /// The Secrets `<name>-v<N>` of its namespace.
    Versions(String),
}
