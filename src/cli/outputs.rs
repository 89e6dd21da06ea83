//! `outputs`: what a run's commands handed on.

use std::{
    io::{Write, stdout},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt};
use serde_json::json;

use super::{
    remote::{self, Cluster, is_refusal, task_name},
    view::{
        self,
        table::{Overflow, layout},
        text::{self, Format, clean, clean_log, hint},
    },
};
use crate::{
    api::{Kind, Task},
    render::Data,
};

const READS_AT_ONCE: usize = 16;

#[derive(clap::Args)]
pub struct Args {
    /// The Task's name
    #[arg(value_parser = task_name)]
    task: String,
    /// Only this command's outputs
    command: Option<String>,
    /// Print this output's value, byte for byte
    name: Option<String>,
    /// The run; the latest by default
    #[arg(long, value_name = "NUMBER")]
    run: Option<u32>,
    /// The last run that succeeded
    #[arg(long, conflicts_with = "run")]
    last_success: bool,
    /// Print the names and sizes for a program
    #[arg(short, long, value_name = "FORMAT", conflicts_with = "name")]
    output: Option<Format>,
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<ExitCode> {
    let task: Task = cluster.task(&args.task).await?;
    let status = remote::status(&task);
    let success = status.last_success.as_ref().map(|success| success.number);
    let run = match args.last_success {
        true => success.with_context(|| format!("no run of {} has succeeded", args.task))?,
        false => remote::run_number(&task, args.run)?,
    };
    let is_latest = run == status.run_number();
    let advice = if success.is_some_and(|it| it != run) { "; --last-success reads the last good run's" } else { "" };
    let none_in = |what: &str| format!("{what} has no outputs in run {run}{advice}");
    let public = |command: &str, name: &str| status.commands.get(command).filter(|_| is_latest)?.outputs.get(name);
    let graph = if is_latest || args.command.is_some() { None } else { cluster.run_graph(&task).await };
    let spec = graph.as_ref().map_or(&task.spec, |graph| &graph.spec);
    let commands: Vec<&String> = match &args.command {
        Some(command) => vec![command],
        None if is_latest => status.commands.iter().filter(|(_, state)| state.stored).map(|(name, _)| name).collect(),
        None => spec.commands.iter().filter(|it| !it.outputs.is_empty()).map(|it| &it.name).collect(),
    };
    let reads = futures::stream::iter(&commands).map(|command| stored(cluster, &task, run, command));
    let found: Result<Vec<Data>> = reads.buffered(READS_AT_ONCE).try_collect().await;
    if let (Err(error), Some(command), Some(name)) = (&found, &args.command, &args.name)
        && let Some(value) = public(command, name).filter(|_| is_refusal(error, 403))
    {
        return raw(value.as_bytes());
    }
    let found = found?;
    if let Some(command) = args.command.as_ref().filter(|_| found[0].is_empty()) {
        remote::check_command(&task, command)?;
        bail!(none_in(command));
    }
    if let Some((command, name)) = args.command.as_ref().zip(args.name.as_ref()) {
        let hint = || hint(name, found[0].keys().map(String::as_str));
        return raw(found[0]
            .get(name)
            .with_context(|| format!("{command} has no output {name:?} in run {run}{}", hint()))?);
    }

    let entries = commands.iter().zip(&found).flat_map(|(command, data)| {
        data.iter().map(move |(name, value)| (*command, name, value.len(), public(command, name)))
    });
    if let Some(format) = args.output {
        let entry =
            |(command, name, size, value)| json!({"command": command, "name": name, "size": size, "value": value});
        format.print(&json!({"run": run, "outputs": entries.map(entry).collect::<Vec<_>>()}))?;
        return Ok(ExitCode::SUCCESS);
    }
    let rows: Vec<Vec<String>> = entries
        .map(|(command, name, size, value)| {
            vec![clean(command), clean(name), size.to_string(), value.map_or("(hidden)".into(), |value| clean(value))]
        })
        .collect();
    if rows.is_empty() {
        text::note(none_in(&args.task));
    } else {
        text::print(layout(&["COMMAND", "NAME", "BYTES", "VALUE"], &rows, view::width(), Overflow::Cut).concat())?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn stored(cluster: &Cluster, task: &Task, run: u32, command: &str) -> Result<Data> {
    ensure!(crate::spec::syntax::dns_label(command).is_ok(), "{command:?} is no command's name");
    let secret = cluster
        .secret_or_config_map(&Kind::SECRET, &cluster.namespace, &remote::owner(task).outputs_name(run, command))
        .await?;
    Ok(secret.map(|secret| secret.data).unwrap_or_default())
}

/// Byte for byte, unless a terminal would act on it.
fn raw(value: &[u8]) -> Result<ExitCode> {
    if console::user_attended() {
        text::print(value.split_inclusive(|byte| *byte == b'\n').map(clean_log))?;
    } else {
        stdout().write_all(value)?;
        stdout().flush()?;
    }
    Ok(ExitCode::SUCCESS)
}
