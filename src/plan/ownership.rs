//! The Task's finalizer, and finding what the Task has made.

use kube::core::ObjectMeta;
use serde_json::json;

use super::{
    pass::{Pass, Planned, all},
    pods,
    world::{Launch, Write},
};
use crate::api::{
    Kind,
    keys::{self, Role},
};

/// Puts the finalizer on before anything is made.
pub fn hold(pass: &mut Pass) -> Planned<()> {
    let task = pass.world.task;
    if task.is_held() {
        return Ok(());
    }
    if !pass.owner.id.is_empty() {
        take_back(pass)?;
    }
    let finalizers = task.finalizers.iter().cloned().chain([keys::TASK_FINALIZER.into()]).collect();
    pass.write("add the finalizer", Write::Finalizers(finalizers))
}

/// An uninstall leaves private objects to the garbage collector. The finalizer takes over again.
fn take_back(pass: &mut Pass) -> Planned<()> {
    let owned = private_objects(pass)?.into_iter().filter(|(_, meta)| meta.owner_references.is_some());
    let patches = owned.filter(|(_, meta)| !has_role(meta, Role::Input)).map(|(kind, meta)| {
        let patch = json!({"metadata": {"uid": meta.uid, "ownerReferences": null}});
        pass.write("take back an object", Write::Patch(kind, meta.name.clone().unwrap_or_default(), patch))
    });
    all(patches).map(drop)
}

/// The Task's private Secrets and claims.
pub fn private_objects<'a>(pass: &mut Pass<'a>) -> Planned<Vec<(Kind, &'a ObjectMeta)>> {
    let selector = format!("{}={},{}", keys::TASK, pass.owner.name, keys::ROLE);
    let mut objects = listed(pass, [Kind::SECRET, Kind::CLAIM], &selector)?;
    objects.retain(|(_, meta)| pass.owner.has(meta));
    Ok(objects)
}

/// The objects of these kinds that a Task of this name published.
pub fn published<'a>(
    pass: &mut Pass<'a>,
    kinds: impl IntoIterator<Item = Kind>,
) -> Planned<Vec<(Kind, &'a ObjectMeta)>> {
    let mut objects = listed(pass, kinds, &format!("{}={}", keys::PUBLISHED_BY, pass.owner.name))?;
    objects.retain(|(_, meta)| is_published_by(meta, &pass.owner.name));
    Ok(objects)
}

pub fn is_published_by(meta: &ObjectMeta, task: &str) -> bool {
    label(meta, keys::PUBLISHED_BY) == Some(task) && is_published(meta)
}

/// A copy of a published object has its labels too, but not its name.
pub fn is_published(meta: &ObjectMeta) -> bool {
    annotation(meta, keys::PUBLISHED_AS) == meta.name.as_deref()
}

pub fn has_role(meta: &ObjectMeta, role: Role) -> bool {
    label(meta, keys::ROLE) == Some(role.as_str())
}

pub fn label<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.labels.as_ref()?.get(key).map(String::as_str)
}

pub fn annotation<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.annotations.as_ref()?.get(key).map(String::as_str)
}

/// Deletes the Task's Jobs of runs up to `last`, and with them their pods.
pub fn delete_jobs(pass: &mut Pass, last: u32) -> Planned<()> {
    let is_due = |launch: &Launch| launch.claim.as_ref().is_none_or(|claim| claim.run <= last);
    let deletions =
        pass.world.launches.iter().filter(|(_, launch)| is_due(launch)).map(|(name, launch)| {
            match launch.job.as_ref().filter(|job| !job.gone && !job.deleting && pass.owner.owns(name)) {
                Some(job) => pass.write("delete a Job", pods::delete_job(name, job)),
                None => Ok(()),
            }
        });
    all(deletions).map(drop)
}

fn listed<'a>(
    pass: &mut Pass<'a>,
    kinds: impl IntoIterator<Item = Kind>,
    selector: &str,
) -> Planned<Vec<(Kind, &'a ObjectMeta)>> {
    let lists = all(kinds.into_iter().map(|kind| Ok((pass.list(&kind, selector.into())?, kind))))?;
    Ok(lists.into_iter().flat_map(|(list, kind)| list.iter().map(move |meta| (kind.clone(), meta))).collect())
}
