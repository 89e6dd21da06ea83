//! The agent as a native sidecar, which the kubelet stops once the command has ended.

use anyhow::{Context, Result};
use baton_operator::agent::envelope::Sealed;
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

use super::collect::Collector;

/// Waits for TERM, then seals the outputs.
pub fn watch(collector: &Collector) -> Result<Sealed> {
    Signals::new([SIGTERM]).context("cannot catch TERM")?.forever().next();
    collector.seal_with(None)
}
