//! `approve`: let commands of the present run go on.

use std::{collections::BTreeSet, process::ExitCode};

use anyhow::{Context, Result, bail, ensure};
use kube::ResourceExt;

use super::{
    follow::Verdict,
    remote::{self, Cluster, is_refusal, task_name},
    request::{self, Waiting},
    run::CONFLICTS,
    view::{
        params,
        text::{few, hint},
    },
};
use crate::{
    api::{Reason, Task, keys},
    plan::approvals,
};

#[derive(clap::Args)]
pub struct Args {
    /// The Task's name
    #[arg(value_parser = task_name)]
    task: String,
    /// The commands; by default the one that awaits approval
    #[arg(value_name = "COMMAND")]
    commands: Vec<String>,
    /// Only if the run that is going has this number
    #[arg(long, value_name = "NUMBER")]
    run: Option<u32>,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<ExitCode> {
    let mut task: Task = cluster.task(&args.task).await?;
    let going = remote::status(&task).active_run().with_context(|| format!("no run of {} is going", args.task))?;
    let number = going.number;
    ensure!(args.run.is_none_or(|wanted| wanted == number), "the run of {} that is going is {number}", args.task);
    let commands = chosen(args, cluster, &task).await?;
    let run_params = going.params.as_ref().map(params::with).unwrap_or_default();

    let mut tries = 1..CONFLICTS;
    loop {
        let value = annotation_value(&task, number, &commands);
        match request::annotate(cluster, &task, keys::REQUEST_APPROVE, &value, true).await {
            Err(error) if is_refusal(&error, 409) && tries.next().is_some() => {
                let now: Task = cluster.task(&args.task).await?;
                ensure!(
                    now.uid() == task.uid() && remote::status(&now).run_number() == number,
                    "run {number} has ended"
                );
                task = now;
            }
            written => break written.map(drop)?,
        }
    }
    let newer = params::newer_spec(&task).filter(|_| remote::status(&task).pending.is_some());
    let newer = newer.map(|spec| format!("; waiting behind it is {spec}")).unwrap_or_default();
    request::confirm(cluster, &task, &format!("{} approved for run {number}{run_params}{newer}", commands.join(", ")))?;
    args.waiting.follow(cluster, &[task], |_, now| request::of_number(now, number, Verdict::of_run)).await
}

/// The value of `baton.run/approve` that approves these commands.
fn annotation_value(task: &Task, run: u32, commands: &[String]) -> String {
    let status = remote::status(task);
    let key = request::key_for(task, keys::REQUEST_APPROVE);
    let present = task.annotations().get(&key).map_or("", String::as_str);
    // Others' approvals for this run stay, since the operator may not have seen them yet. One that it has seen and
    // not taken was made too early, and must not come into force with this one.
    let is_unseen = !approvals::is_seen(status, &key, present);
    let stays = |command: &str| is_unseen || status.commands.get(command).is_some_and(|state| state.approved);
    let earlier = approvals::entries(present).filter(|(number, command)| *number == run && stays(command));
    let names: BTreeSet<&str> =
        earlier.map(|(_, command)| command).chain(commands.iter().map(String::as_str)).collect();
    let value = names.iter().map(|command| format!("{run}/{command}")).collect::<Vec<_>>().join(",");
    if approvals::is_seen(status, &key, &value) { format!("{value},{}", request::fresh_value()) } else { value }
}

async fn chosen(args: &Args, cluster: &Cluster, task: &Task) -> Result<Vec<String>> {
    let states = &remote::status(task).commands;
    let awaits = |name: &String| states.get(name).is_some_and(|state| state.reason == Some(Reason::AwaitingApproval));
    if args.commands.is_empty() {
        let awaiting: Vec<String> = states.keys().filter(|name| awaits(name)).cloned().collect();
        ensure!(!awaiting.is_empty(), "no command of {} awaits approval; name one to approve it ahead", args.task);
        ensure!(awaiting.len() == 1, "several commands await approval; name those that you mean: {}", few(&awaiting));
        return Ok(awaiting);
    }
    let spec = cluster.run_graph(task).await.map_or_else(|| task.spec.clone(), |graph| graph.spec);
    for name in args.commands.iter().filter(|name| !awaits(name)) {
        let Some(command) = spec.commands.iter().find(|command| command.name == *name) else {
            bail!("{} has no command {name:?}{}", args.task, hint(name, states.keys().map(String::as_str)));
        };
        ensure!(command.approval, "{name} needs no approval");
    }
    Ok(args.commands.clone())
}
