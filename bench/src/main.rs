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
mod options;
mod report;
mod results;
mod sample;
mod scenario;
mod scenarios;
mod stage;
mod trial;
mod verdict;

use std::process;

use anyhow::{Result, ensure};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    cluster::{Cluster, Setup},
    contender::Contender,
    options::Options,
    results::Results,
    scenario::Case,
};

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
        for case in cases.iter().filter(|case| {
            setup.suits(case.scenario.nodes, case.scenario.rivals) && !(options.reuse && case.scenario.last)
        }) {
            let api = cluster.prepare(setup, false).await?;
            results.conditions.kubernetes = api.version().await?;
            let mut contenders = Contender::installed(&api, setup == Setup::TunedPeer).await?;
            ensure!(!contenders.is_empty(), "the cluster has neither Baton, Tekton nor Argo");
            contenders.retain(|contender| contender.takes_part_in(case.scenario.nodes, case.scenario.rivals));
            for contender in (0..options.repeats.get()).flat_map(|_| &contenders) {
                let outcome = match cluster.prepare(setup, case.scenario.fresh).await {
                    Ok(api) => case.measure(cluster, api, *contender).await,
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
