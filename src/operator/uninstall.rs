//! `baton uninstall`: stops the operator and takes its finalizers off, running nothing.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Client,
    api::{ListParams, Patch, PatchParams},
    core::ObjectMeta,
};
use serde_json::{Value, json};

use super::{
    args::Scope,
    leader::Elector,
    watches::{Described, Watched, api},
};
use crate::{
    api::{Kind, keys},
    cluster::{Api, Call, Failure, Verb, wire},
    plan::world::TaskKey,
    render::Owner,
};

const AT_ONCE: usize = 16;
const PATIENCE: Duration = Duration::from_secs(120);

/// The arguments of `baton uninstall`.
#[derive(clap::Args)]
pub struct UninstallArgs {
    /// The operator's Deployment, which is scaled to zero
    #[arg(long, default_value = "baton")]
    deployment: String,
    /// The operator's Lease
    #[arg(long, default_value = "baton")]
    lease: String,
    #[command(flatten)]
    scope: Scope,
}

/// Leaves every Task as it is, but with nothing of Baton's that could hold up a deletion.
/// `namespace` is the operator's.
pub async fn uninstall(args: &UninstallArgs, client: Client, namespace: &str) -> Result<String> {
    let none = Patch::Merge(json!({"spec": {"replicas": 0}}));
    match kube::Api::<Deployment>::namespaced(client.clone(), namespace)
        .patch_scale(&args.deployment, &PatchParams::default(), &none)
        .await
    {
        Err(kube::Error::Api(status)) if status.is_not_found() => {}
        scaled => drop(scaled.with_context(|| format!("cannot stop Deployment {} in {namespace}", args.deployment))?),
    }
    // While this holds the Lease, no replica that is still on its way out can write.
    let mut elector = Elector::new(client.clone(), namespace, &args.lease, "uninstall");
    let advice = || format!("an operator still holds Lease {} in {namespace}; is --deployment right?", args.lease);
    tokio::time::timeout(PATIENCE, elector.acquire()).await.with_context(advice)?;
    let released = tokio::select! {
        released = release_all(&client, &args.scope) => released,
        () = elector.hold() => bail!("an operator took the Lease back"),
    };
    elector.release().await;
    Ok(format!("The operator is stopped, and {} Tasks are released.", released?))
}

async fn release_all(client: &Client, scope: &Scope) -> Result<usize> {
    let places = match &scope.namespace_selector {
        Some(selector) => {
            let namespaces = list::<wire::Object>(client, &Kind::NAMESPACE, None, selector).await?;
            namespaces.into_iter().map(|namespace| Some(namespace.metadata.name)).collect()
        }
        None => scope.places(),
    };
    let mut count = 0;
    for place in places {
        count += Releaser { client, namespace: place.as_deref() }.release().await?;
    }
    Ok(count)
}

struct Releaser<'a> {
    client: &'a Client,
    namespace: Option<&'a str>,
}

impl Releaser<'_> {
    async fn release(&self) -> Result<usize> {
        let tasks = self.list::<wire::Task>(&Kind::TASK, "").await?;
        let owners = tasks.into_iter().map(|task| task.view(None));
        let owners: HashMap<TaskKey, (Owner, String)> =
            owners.map(|task| (task.key.clone(), (task.key.owner(&task.summary.id), task.uid))).collect();
        let owner_of = |meta: &wire::Meta| owners.get(&meta.task()?);

        // With no finalizer to remove them, they must go with their Task.
        for kind in [Kind::JOB, Kind::SECRET, Kind::CLAIM] {
            let objects = self.list::<wire::Object>(&kind, keys::TASK).await?;
            let patches = objects
                .iter()
                .map(|object| &object.metadata)
                .filter(|meta| meta.owner_references.is_empty())
                .filter_map(|meta| {
                    let described = ObjectMeta {
                        name: Some(meta.name.clone()),
                        labels: Some(meta.labels.clone()),
                        ..ObjectMeta::default()
                    };
                    let (owner, uid) = owner_of(meta)
                        .filter(|(owner, _)| owner.has(&described) || kind == Kind::JOB && owner.owns(&meta.name))?;
                    Some((meta, json!({"metadata": {"uid": meta.uid, "ownerReferences": [owner.reference(uid)]}})))
                });
            self.patch_all(&kind, patches).await?;
        }
        self.remove_finalizer(&Kind::POD, keys::TASK, keys::POD_FINALIZER).await?;
        self.remove_finalizer(&Kind::TASK, "", keys::TASK_FINALIZER).await?;
        Ok(owners.len())
    }

    /// Goes round until none is left, since a patch is lost if its object has changed.
    async fn remove_finalizer(&self, kind: &Kind, selector: &str, finalizer: &str) -> Result<()> {
        for _ in 0..20 {
            let mut objects = self.list::<wire::Object>(kind, selector).await?;
            objects.retain(|object| object.metadata.finalizers.iter().any(|name| name == finalizer));
            if objects.is_empty() {
                return Ok(());
            }
            let patches = objects.iter().map(|object| &object.metadata).map(|meta| {
                let others: Vec<_> = meta.finalizers.iter().filter(|name| *name != finalizer).collect();
                (meta, json!({"metadata": {"resourceVersion": meta.resource_version, "finalizers": others}}))
            });
            self.patch_all(kind, patches).await?;
        }
        bail!("something keeps putting the finalizer {finalizer} back on {kind}s; is another operator running?")
    }

    async fn patch_all(&self, kind: &Kind, patches: impl Iterator<Item = (&wire::Meta, Value)>) -> Result<()> {
        let calls = stream::iter(patches).map(|(meta, patch)| async move {
            match self
                .client
                .call(Call { verb: Verb::Merge(&patch), kind, namespace: &meta.namespace, name: &meta.name })
                .await
            {
                Ok(_) | Err(Failure::NotFound | Failure::Conflict) => Ok(()),
                Err(failure) => {
                    Err(failure).with_context(|| format!("cannot patch {kind} {}/{}", meta.namespace, meta.name))
                }
            }
        });
        calls.buffer_unordered(AT_ONCE).try_collect().await
    }

    async fn list<T: Described>(&self, kind: &Kind, selector: &str) -> Result<Vec<T>> {
        list(self.client, kind, self.namespace, selector).await
    }
}

async fn list<T: Described>(client: &Client, kind: &Kind, namespace: Option<&str>, selector: &str) -> Result<Vec<T>> {
    let api = api::<Watched<T, false>>(client.clone(), kind, namespace);
    let (mut params, mut objects) = (ListParams::default().labels(selector).limit(250), Vec::new());
    loop {
        let page = api.list(&params).await.with_context(|| format!("cannot list {}", kind.plural))?;
        objects.extend(page.items.into_iter().map(|item| item.object));
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => params = params.continue_token(&token),
            None => return Ok(objects),
        }
    }
}
