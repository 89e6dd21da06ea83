//! The benchmark: times Baton beside bare Jobs and its peers, on clusters of its own.

mod api;
mod chart;
mod cluster;
mod contender;
mod controller;
mod driver;
mod goal;
mod graph;
mod node;
mod report;
mod results;
mod scenarios;
mod trial;

use std::{num::NonZero, path::PathBuf, process};

use anyhow::{Result, ensure};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    cluster::{Cluster, Setup},
    contender::Contender,
    results::Results,
    scenarios::Case,
    trial::Trial,
};

/// Times Baton beside bare Jobs and its peers. It fails if any work fails, but not for a missed goal.
#[derive(Parser)]
struct Options {
    /// Scenarios (chain), sizes of them (chain-10) or groups (default, goals, wide, cli, all); `list` shows them
    #[arg(long, env = "ONLY", value_delimiter = ',', default_value = "default")]
    only: Vec<String>,
    /// How often each is measured
    #[arg(long, env = "REPEATS", default_value = "3")]
    repeats: NonZero<usize>,
    /// Divides every size, to try the benchmark itself
    #[arg(long, env = "SHRINK", default_value = "1")]
    shrink: NonZero<usize>,
    /// A program that installs Tekton or Argo in $KUBECONFIG's cluster; its argument is `stock` or `tuned`
    #[arg(long, env = "PEER_HOOK", conflicts_with = "reuse")]
    peer_hook: Option<PathBuf>,
    /// Use the cluster of `make up` as it is, with any peer in it; earlier work then weighs on later figures
    #[arg(long, env = "REUSE", value_parser = clap::builder::BoolishValueParser::new())]
    reuse: bool,
    /// The static `baton`, with `baton-agent` beside it
    #[arg(long, env = "BATON_BIN")]
    baton: PathBuf,
    /// The folder for results.md, results.json and results.svg
    #[arg(long, env = "RESULTS", default_value = "target/bench")]
    results: PathBuf,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let outcome = benchmark(&Options::parse()).await;
    if let Err(error) = &outcome {
        eprintln!("error: {error:#}");
    }
    // Returning would wait for any program that a failed trial left running.
    process::exit(outcome.is_err().into());
}

async fn benchmark(options: &Options) -> Result<()> {
    if options.only == ["list"] {
        print!("{}", scenarios::catalogue());
        return Ok(());
    }
    let cases = scenarios::select(&options.only, options.shrink.get())?;
    let mut cluster = Cluster::new(options)?;
    let mut results = Results::new(options)?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let outcome = tokio::select! {
        outcome = measure_all(options, &cases, &mut cluster, &mut results) => outcome,
        _ = interrupt.recv() => Err(anyhow::anyhow!("interrupted")),
        _ = terminate.recv() => Err(anyhow::anyhow!("terminated")),
    };
    cluster.down().await?;
    println!("{}", report::save(&results, &cases, &options.results)?);
    eprintln!("The table, its samples and a chart are in {}", options.results.display());
    outcome?;
    ensure!(results.failures.is_empty(), "{} trials failed", results.failures.len());
    Ok(())
}

/// Baton and bare Jobs take turns. A peer gets clusters without Baton, so that neither pays for the other.
async fn measure_all(options: &Options, cases: &[Case], cluster: &mut Cluster, results: &mut Results) -> Result<()> {
    for setup in cluster.setups() {
        for case in cases.iter().filter(|case| setup.suits(case.scenario) && !(options.reuse && case.scenario.last)) {
            let api = cluster.prepare(setup, false).await?;
            results.conditions.kubernetes = api.version().await?;
            let mut contenders = Contender::installed(&api, setup == Setup::TunedPeer).await?;
            ensure!(!contenders.is_empty(), "the cluster has neither Baton, Tekton nor Argo");
            contenders.retain(|contender| contender.takes_part_in(case.scenario));
            for contender in (0..options.repeats.get()).flat_map(|_| &contenders) {
                let outcome = match cluster.prepare(setup, case.scenario.fresh).await {
                    Ok(api) => Trial::run(cluster, api, case, *contender).await,
                    Err(error) => Err(error),
                };
                if outcome.is_err() || case.scenario.last {
                    cluster.spoil();
                }
                results.add(case, *contender, outcome);
                report::save(results, cases, &options.results)?;
            }
        }
    }
    Ok(())
}
