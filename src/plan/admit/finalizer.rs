//! The Task's finalizer.

use serde_json::json;

use crate::{
    api::keys::{self, Role},
    plan::{
        blocked::{Blocked, all},
        common::{calls, ownership},
        world::{TaskView, World, Write},
    },
};

/// Succeeds once the Task has the finalizer. Nothing is made for a Task before that.
pub fn add(world: &World) -> Result<(), Blocked> {
    if world.task.has_finalizer() {
        return Ok(());
    }
    let was_seen_before = !world.stored_status.journal.id.is_empty();
    if was_seen_before {
        remove_owner_references(world)?;
    }
    let finalizers = world.task.finalizers.iter().cloned().chain([keys::TASK_FINALIZER.into()]).collect();
    calls::write(world, "add the finalizer", Write::Finalizers(finalizers))
}

/// `baton uninstall` replaces the finalizer by owner references on the Task's private objects. They have to go again,
/// or a foreground deletion would remove the objects before the `Delete` commands have read them.
fn remove_owner_references(world: &World) -> Result<(), Blocked> {
    let mut objects = ownership::private_objects(world, &world.owner(world.stored_status))?;
    objects.retain(|(_, meta)| meta.owner_references.is_some() && !ownership::has_role(meta, Role::Input));
    let patches = objects.into_iter().map(|(kind, meta)| {
        let patch = json!({"metadata": {"uid": meta.uid, "ownerReferences": null}});
        calls::write(world, "take back an object", Write::Patch(kind, meta.name.clone().unwrap_or_default(), patch))
    });
    all(patches).map(drop)
}

/// The write that removes the finalizer.
pub fn removal(task: &TaskView) -> Write {
    Write::Finalizers(task.finalizers.iter().filter(|name| *name != keys::TASK_FINALIZER).cloned().collect())
}
