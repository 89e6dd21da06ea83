//! `run` and `resume`: a new run, of a Task in the cluster or of those in some files.

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::{Context, Result, bail, ensure};
use kube::{ResourceExt, api::PostParams, core::Request};
use serde::Deserialize;
use serde_json::Value;

use super::{
    manifest::{Files, LAST_APPLIED, Manifest, Manifests},
    order::Order,
    remote::{self, Cluster, is_refusal},
    request::{self, MANAGER, Start},
    view::{
        params,
        text::{self, count},
    },
    wait::param,
};
use crate::{
    api::{Kind, Task},
    spec::digest,
};

/// How often a write is tried while the operator's own keep coming between the read and it.
pub const CONFLICTS: usize = 20;

#[derive(clap::Args)]
#[command(mut_arg("filename", |arg| arg.conflicts_with_all(["names", "selector", "all_namespaces"])))]
pub struct Args {
    #[command(flatten)]
    request: request::Args,
    #[command(flatten)]
    files: Files,
    /// Set a param of the Tasks in the files
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = param)]
    params: Vec<(String, String)>,
}

pub async fn run(start: Start, args: &Args, cluster: &Cluster) -> Result<ExitCode> {
    if !args.files.are_given() {
        ensure!(args.params.is_empty(), "-p goes with -f: params are part of the spec, which a request leaves alone");
        return request::run(start, &args.request, cluster).await;
    }
    let params: BTreeMap<_, _> = args.params.iter().cloned().collect();
    let manifests = Manifests::check(args.files.read()?, &cluster.namespace, &params)?;
    params.keys().try_for_each(|name| manifests.param_names.check(name))?;
    if manifests.others > 0 {
        text::warn(format_args!("{} of other kinds not applied; use kubectl", count(manifests.others, "object")));
    }
    let mut manifests = manifests.for_cluster(cluster)?;
    ensure!(!manifests.is_empty(), "the files hold no Task");
    let order = Order::of(manifests.iter().map(|it| (it.id.clone(), &it.compiled.spec))).sorted;
    manifests.sort_by_cached_key(|manifest| order.iter().position(|id| *id == manifest.id));

    if start == Start::Resume {
        for manifest in &manifests {
            ensure_resumable(cluster, manifest).await.with_context(|| format!("cannot resume {}", manifest.id.name))?;
        }
    }

    let mut asked = Vec::new();
    for manifest in &manifests {
        let (task, what) =
            apply(cluster, manifest, start).await.with_context(|| format!("cannot apply {}", manifest.id.name))?;
        request::confirm(cluster, &task, &format!("{what}, {} requested", start.name()))?;
        asked.push(task);
    }
    args.request.waiting.follow(cluster, &asked, |then, now| start.judge(then, now)).await
}

/// Refuses a `resume` that would run every command, as it does if a `-p` of the failed run is forgotten.
async fn ensure_resumable(cluster: &Cluster, manifest: &Manifest) -> Result<()> {
    const ADVICE: &str = "use `baton run -f` to run every command";
    let id = &manifest.id;
    let live: Option<Task> =
        if manifest.is_generated() { None } else { cluster.get(&Kind::TASK, &id.namespace, &id.name).await? };
    let live = live.with_context(|| format!("the Task does not exist; {ADVICE}"))?;
    let Some(run) = &remote::status(&live).run else { return Ok(()) };
    let new = digest::shown_params(&manifest.compiled.spec.params);
    let Some(old) = run.params.as_ref().filter(|old| **old != new) else { return Ok(()) };
    let lost = params::differing(&new, old);
    let difference = match lost.is_empty() {
        true => format!("did not have {}", params::list(&params::differing(old, &new))),
        false => format!("had {}", params::list(&lost)),
    };
    bail!("run {} {difference}, and with other params nothing is kept; give it the same ones, or {ADVICE}", run.number)
}

/// Writes the spec and the request at once, so that one run answers both.
async fn apply(cluster: &Cluster, manifest: &Manifest, start: Start) -> Result<(Task, &'static str)> {
    let (id, params) = (&manifest.id, PostParams { field_manager: Some(MANAGER.into()), dry_run: false });
    let tasks = Request::new(Kind::TASK.path(Some(&id.namespace)));
    let mut tries = 1..CONFLICTS;
    loop {
        let live: Option<Value> =
            if manifest.is_generated() { None } else { cluster.get(&Kind::TASK, &id.namespace, &id.name).await? };
        let mut object = applied(manifest, live.as_ref())?;
        object["metadata"]["annotations"][start.key()] = request::fresh_value().into();
        ensure!(object["metadata"]["deletionTimestamp"].is_null(), "it is being deleted");
        let body = serde_json::to_vec(&object)?;
        let (write, what) = match live {
            Some(_) => (tasks.replace(&id.name, &params, body)?, "applied"),
            None => (tasks.create(&params, body)?, "created"),
        };
        match cluster.call(cluster.client.request(write)).await {
            Err(error) if is_refusal(&error, 409) && tries.next().is_some() => {}
            written => return Ok((written?, what)),
        }
    }
}

/// The Task once a file is applied. Its spec is the file's: a merge would keep a command that the
/// file has dropped, and run it. Only a suspension that the file does not mention stays.
fn applied(manifest: &Manifest, live: Option<&Value>) -> Result<Value> {
    let written = &manifest.object;
    let mut object = live.unwrap_or(written).clone();
    let task = live.map(Task::deserialize).transpose()?;
    if task.is_none() {
        object["metadata"]["resourceVersion"].take();
    }
    object["spec"] = written["spec"].clone();
    if manifest.is_suspended(task.as_ref()) {
        object["spec"]["suspend"] = true.into();
    }
    for field in ["labels", "annotations"] {
        for (key, value) in manifest.metadata(field) {
            object["metadata"][field][key] = value.into();
        }
    }
    // kubectl works out what to remove from this, so a stale one would leave fields behind. It also
    // tells that a suspension came from a file.
    let is_read =
        task.is_some_and(|it| it.annotations().contains_key(LAST_APPLIED)) || written["spec"]["suspend"] == true;
    if is_read && !manifest.metadata("annotations").contains_key(LAST_APPLIED) {
        object["metadata"]["annotations"][LAST_APPLIED] = written.to_string().into();
    }
    Ok(object)
}
