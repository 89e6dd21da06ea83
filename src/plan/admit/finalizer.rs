//! The Task's finalizer.

use crate::{
    api::keys,
    plan::{
        blocked::Blocked,
        common::calls,
        world::{TaskView, World, Write},
    },
};

/// Succeeds once the Task has the finalizer. Nothing is made for a Task before that.
pub fn add(world: &World) -> Result<(), Blocked> {
    if world.task.has_finalizer() {
        return Ok(());
    }
    let finalizers = world.task.finalizers.iter().cloned().chain([keys::TASK_FINALIZER.into()]).collect();
    calls::write(world, "add the finalizer", Write::Finalizers(finalizers))
}

/// The write that removes the finalizer.
pub fn removal(task: &TaskView) -> Write {
    Write::Finalizers(task.finalizers.iter().filter(|name| *name != keys::TASK_FINALIZER).cloned().collect())
}
