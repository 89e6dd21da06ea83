//! The Tasks in the cluster that include a template which the files change.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::Task,
    cli::{
        manifest::{Manifest, TemplateManifest},
        order::Id,
        remote::{Cluster, Templates, Unresolved, is_refusal},
        view::text,
    },
    plan::world::WantedTemplate,
    spec::{Compiled, TemplateId},
};

/// A Task that is not in the files, and includes a template that they change.
pub struct User {
    pub task: Task,
    /// The changed templates that it includes.
    pub changed: Vec<TemplateId>,
    /// Its spec with the templates that the cluster has.
    pub before: Option<Compiled>,
    /// Its spec with those of the files.
    pub after: Result<Compiled, Unresolved>,
}

pub async fn find(cluster: &Cluster, templates: &[TemplateManifest], planned: &[Manifest]) -> Result<Vec<User>> {
    let (mut changed, mut namespaces) = (BTreeSet::new(), BTreeSet::new());
    for TemplateManifest { template: new, .. } in templates {
        let old = cluster.template(&new.id).await?;
        if old.as_ref().is_none_or(|old| old.spec != new.spec) {
            changed.insert(&new.id);
            namespaces.insert(new.id.namespace.clone());
            namespaces.extend(old.iter().chain([new]).flat_map(|it| it.spec.allow_use_from.clone()));
        }
    }
    let (mut of_cluster, mut users) = (Templates::default(), Vec::new());
    for object in tasks_in(cluster, namespaces).await? {
        let task = Task::deserialize(&object)?;
        let id = Id::of(&task);
        let included: BTreeSet<_> =
            WantedTemplate::all(&task.spec, &id.namespace).into_iter().map(|it| it.id).collect();
        let changed: Vec<TemplateId> = included.into_iter().filter(|id| changed.contains(id)).collect();
        if changed.is_empty() || planned.iter().any(|manifest| manifest.id == id) {
            continue;
        }
        of_cluster.fetch(cluster, &task.spec, &id.namespace).await?;
        let mut with_files = of_cluster.clone();
        templates.iter().for_each(|it| with_files.insert(it.template.clone()));
        let [before, after] = [&of_cluster, &with_files].map(|it| it.compile(&id, &task.spec, &object["spec"]));
        users.push(User { task, changed, before: before.ok(), after });
    }
    Ok(users)
}

/// The Tasks of these namespaces, of which `*` stands for all, as far as they may be read.
async fn tasks_in(cluster: &Cluster, mut namespaces: BTreeSet<String>) -> Result<Vec<Value>> {
    if namespaces.remove("*") {
        match cluster.tasks(None, None).await {
            Err(error) if is_refusal(&error, 403) => {
                text::warn("you may not list the Tasks of all namespaces, so more may use these templates");
            }
            all => return all,
        }
    }
    let mut tasks = Vec::new();
    for namespace in namespaces {
        match cluster.tasks(Some(&namespace), None).await {
            Err(error) if is_refusal(&error, 403) => {
                text::warn(format_args!("you may not list the Tasks of {namespace}, which may use these templates"));
            }
            listed => tasks.extend(listed?),
        }
    }
    Ok(tasks)
}
