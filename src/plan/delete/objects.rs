//! Deletes all that a Task has made, except what it published to keep.

use kube::core::ObjectMeta;

use crate::{
    api::{
        Command, DeletionPolicy, Kind,
        keys::{self, Role},
    },
    plan::{
        blocked::{Blocked, all, both},
        common::{calls, ownership},
        world::World,
    },
    render::Owner,
    spec::sources,
};

/// Succeeds once the Task's Jobs, private objects and published objects are deleted.
pub fn delete_all(world: &World, owner: &Owner) -> Result<(), Blocked> {
    let (_, records) = both(ownership::delete_jobs(world, owner, u32::MAX), delete_all_but_records(world, owner))?;
    // The record goes last, because it has the id by which the other objects are recognised.
    records.iter().try_for_each(|(kind, meta)| calls::delete(world, kind, meta))
}

/// Deletes the private and the published objects, except the record, which it returns.
fn delete_all_but_records<'w>(world: &World<'w>, owner: &Owner) -> Result<ownership::Objects<'w>, Blocked> {
    let (private, mut published) = both(
        ownership::private_objects(world, owner),
        ownership::published_objects(world, &[Kind::SECRET, Kind::CONFIG_MAP]),
    )?;
    let spec = world.spec.as_ref().map(|spec| spec.spec.clone()).or_else(|_| world.task.parsed_spec());
    let (commands, is_expired) = (spec.unwrap_or_default().commands, world.stored_status.journal.is_expired);
    published.retain(|(kind, meta)| !is_expired && is_deleted_with_task(kind, meta, &commands));
    let (records, private): (Vec<_>, Vec<_>) =
        private.into_iter().partition(|(_, meta)| ownership::has_role(meta, Role::Record));

    all(private.iter().chain(&published).map(|(kind, meta)| calls::delete(world, kind, meta)))?;
    Ok(records)
}

/// Whether a published object has `deletionPolicy: Delete`. An edit to `Retain` counts even if no run has followed it.
pub fn is_deleted_with_task(kind: &Kind, meta: &ObjectMeta, commands: &[Command]) -> bool {
    let name = meta.name.as_deref().unwrap_or_default();
    let mut entries = commands.iter().flat_map(|command| &command.publish);
    ownership::annotation(meta, keys::DELETION_POLICY) == Some("Delete")
        && !entries
            .any(|entry| entry.deletion_policy == DeletionPolicy::Retain && sources::publishes(entry, kind, name))
}
