//! Tasks that are deleted together clean up in the reverse order of their dependencies.

use jiff::Timestamp;

use crate::{
    api::Reason,
    plan::{
        blocked::Wait,
        start::cycles,
        time::SETTLING,
        world::{Subscription, TaskView, World},
    },
};

/// Waits for the dependents in the Task's namespace that are being deleted too. It also waits a moment for the others,
/// since their deletion may be about to arrive.
pub fn require_deleted_first(world: &World, deleted_at: Timestamp) -> Result<(), Wait> {
    let task = world.task;
    let mut dependents = world.neighbours.dependents(&task.key);
    dependents
        .retain(|other| other.key.namespace == task.key.namespace && other.key != task.key && other.has_finalizer());
    let wait_for = |dependent: &TaskView, why: &str| {
        Wait::new(Reason::WaitingForDependents, format!("Task {} depends on it and {why}", dependent.key.name))
            .retry_on(Subscription::Task(dependent.key.clone()))
    };

    // On a cycle, each Task would wait for the other.
    let is_on_cycle = |dependent: &TaskView| cycles::path_back(world.neighbours, task, &dependent.key).is_some();
    if let Some(dependent) = dependents.iter().find(|other| other.deleted_at.is_some() && !is_on_cycle(other)) {
        return Err(wait_for(dependent, "is being deleted too, and goes first"));
    }
    let settled_at = deleted_at + SETTLING;
    match dependents.iter().find(|other| other.deleted_at.is_none()) {
        Some(dependent) if world.now < settled_at => {
            Err(wait_for(dependent, "may be about to be deleted too").retry_at(settled_at))
        }
        _ => Ok(()),
    }
}
