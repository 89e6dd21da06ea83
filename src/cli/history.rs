//! `history`: a Task's Runs.

use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;

use super::{
    remote::{Cluster, task_name},
    view::{
        self, report,
        text::{self, Format},
    },
};
use crate::api::Task;

#[derive(clap::Args)]
pub struct Args {
    /// The Task's name
    #[arg(value_parser = task_name)]
    task: String,
    /// Print the Runs themselves
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<ExitCode> {
    let task: Task = cluster.task(&args.task).await?;
    let reports = cluster.reports(&task).await?;
    match args.output {
        Some(format) => text::print_objects(&reports, Some(format))?,
        None if reports.is_empty() => text::note(format_args!("{} has no Runs", args.task)),
        None => text::print(report::table(&reports, Timestamp::now(), view::width()))?,
    }
    Ok(ExitCode::SUCCESS)
}
