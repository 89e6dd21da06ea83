//! The benchmark's settings.

use std::{num::NonZero, path::PathBuf};

use clap::Parser;

/// Times Baton beside bare Jobs and its peers. It fails if any work fails, but not for a missed goal.
#[derive(Parser)]
pub struct Options {
    /// Scenarios (chain), sizes of them (chain-10) or groups (default, goals, wide, cli, all); `list` shows them
    #[arg(long, env = "ONLY", value_delimiter = ',', default_value = "default")]
    pub only: Vec<String>,
    /// How often each is measured
    #[arg(long, env = "REPEATS", default_value = "3")]
    pub repeats: NonZero<usize>,
    /// Divides every size, to try the benchmark itself
    #[arg(long, env = "SHRINK", default_value = "1")]
    pub shrink: NonZero<usize>,
    /// A program that installs Tekton or Argo in $KUBECONFIG's cluster; its argument is `stock` or `tuned`
    #[arg(long, env = "PEER_HOOK", conflicts_with = "reuse")]
    pub peer_hook: Option<PathBuf>,
    /// Use the cluster of `make up` as it is, with any peer in it; earlier work then weighs on later figures
    #[arg(long, env = "REUSE", value_parser = clap::builder::BoolishValueParser::new())]
    pub reuse: bool,
    /// The static `baton`, with `baton-agent` beside it
    #[arg(long, env = "BATON_BIN")]
    pub baton: PathBuf,
    /// The folder for results.md, results.json and results.svg
    #[arg(long, env = "RESULTS", default_value = "target/bench")]
    pub results: PathBuf,
}
