//! `render`: Tasks as their next run would have them, with templates, defaults and images resolved.

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};

use super::{
    manifest::{Files, Manifest, Unchecked},
    order::Id,
    remote::{Cluster, Selection},
    view::text::{self, Format},
};
use crate::{api::Kind, spec::Compiled};

#[derive(clap::Args)]
#[command(mut_arg("filename", |arg| arg.conflicts_with_all(["names", "selector", "all_namespaces"])))]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    pub files: Files,
    /// The format; YAML by default
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

/// Reads the files. The cluster is needed only if they lack a template.
pub fn read(args: &Args, namespace: &str) -> Result<Unchecked> {
    Unchecked::read(args.files.read()?, namespace, &BTreeMap::new())
}

pub fn of_files(args: &Args, files: Unchecked) -> Result<ExitCode> {
    let manifests = files.check().valid()?;
    ensure!(!manifests.is_empty(), "the files hold no Task");
    let rendered = |manifest: &Manifest| {
        let compiled =
            manifest.compiled.as_ref().map_err(|why| anyhow!("cannot render {}: {why}", manifest.id.name))?;
        Ok(object(manifest.object["metadata"].clone(), compiled))
    };
    print(args, &manifests.iter().map(rendered).collect::<Result<Vec<_>>>()?)
}

pub async fn of_cluster(args: &Args, cluster: &Cluster) -> Result<ExitCode> {
    let mut objects = Vec::new();
    for task in args.selection.require(cluster).await? {
        let id = Id::of(&task);
        let compiled =
            cluster.compile(&task).await?.map_err(|why| anyhow!("cannot render {}: {}", id.name, why.describe()))?;
        objects.push(object(json!(id), &compiled));
    }
    print(args, &objects)
}

fn object(metadata: Value, compiled: &Compiled) -> Value {
    json!({"apiVersion": Kind::TASK.api_version, "kind": Kind::TASK.name, "metadata": metadata, "spec": compiled.spec})
}

fn print(args: &Args, objects: &[Value]) -> Result<ExitCode> {
    match (objects, args.output) {
        ([only], Some(format)) => format.print(only)?,
        _ => text::print_objects(objects, args.output)?,
    }
    Ok(ExitCode::SUCCESS)
}
