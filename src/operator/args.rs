//! The operator's settings.

use std::net::SocketAddr;

use super::logging::LogFormat;
use crate::{
    api::Kind,
    plan::world::OperatorSettings,
    render::{Options, agent::AgentImage},
};

const BUILT_IN_KINDS: [(&str, &str, &str); 4] = [
    ("apps", "Deployment", "deployments"),
    ("apps", "StatefulSet", "statefulsets"),
    ("apps", "DaemonSet", "daemonsets"),
    ("batch", "Job", "jobs"),
];

/// The arguments of `baton operator`.
#[derive(clap::Args)]
pub struct Args {
    /// The image that holds baton-agent
    #[arg(long, env = "BATON_AGENT_IMAGE")]
    agent_image: String,
    /// The pull policy for that image
    #[arg(long, env = "BATON_AGENT_PULL_POLICY", value_parser = ["Always", "IfNotPresent", "Never"])]
    agent_pull_policy: Option<String>,
    #[command(flatten)]
    pub(super) scope: Scope,
    /// How many Tasks are worked on at once
    #[arg(long, env = "BATON_CONCURRENCY", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) concurrency: u16,
    /// The most Jobs running at once, over all Tasks; 0 for no cap
    #[arg(long, env = "BATON_MAX_RUNNING_JOBS", default_value_t = 0)]
    pub(super) max_running_jobs: usize,
    /// More kinds that dependsOn may name, as group/Kind=plural
    #[arg(long, env = "BATON_DEPENDENCY_KINDS", value_delimiter = ',', value_parser = parse_kind)]
    dependency_kinds: Vec<Kind>,
    /// The Lease that replicas elect their leader by, in the operator's own namespace
    #[arg(long, env = "BATON_LEASE", default_value = "baton")]
    pub(super) lease: String,
    /// This replica's name in the Lease
    #[arg(long, env = "HOSTNAME", default_value = "baton")]
    pub(super) identity: String,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, env = "BATON_LISTEN", default_value = "0.0.0.0:8080")]
    pub(super) listen: SocketAddr,
    /// The form of log lines
    #[arg(long, env = "BATON_LOG_FORMAT", default_value = "json")]
    pub(super) log_format: LogFormat,
    /// error, warn, info, debug or trace
    #[arg(long, env = "BATON_LOG_LEVEL", default_value = "info")]
    pub(super) log_level: String,
    /// An OTLP/HTTP collector to send a span for each run and command to
    #[arg(long, env = "BATON_OTLP_ENDPOINT")]
    pub(super) otlp_endpoint: Option<String>,
}

/// The namespaces that the operator serves.
#[derive(clap::Args, Clone)]
pub struct Scope {
    /// Serve only these namespaces, which takes no cluster-wide right
    #[arg(long, env = "BATON_WATCH_NAMESPACES", value_delimiter = ',', conflicts_with = "namespace_selector")]
    watch_namespaces: Vec<String>,
    /// Serve only the namespaces with these labels
    #[arg(long, env = "BATON_NAMESPACE_SELECTOR")]
    pub namespace_selector: Option<String>,
}

impl Scope {
    /// Where to list and watch: in each of these namespaces, or (`None`) in all at once.
    pub fn places(&self) -> Vec<Option<String>> {
        if self.watch_namespaces.is_empty() {
            vec![None]
        } else {
            self.watch_namespaces.iter().cloned().map(Some).collect()
        }
    }
}

impl Args {
    pub(super) fn settings(&self) -> OperatorSettings {
        let agent = AgentImage { image: self.agent_image.clone(), pull_policy: self.agent_pull_policy.clone() };
        let built_in = BUILT_IN_KINDS.into_iter().map(|(group, name, plural)| kind(group, name, plural));
        OperatorSettings {
            render: Options { agent, traced: self.otlp_endpoint.is_some() },
            dependency_kinds: built_in.chain(self.dependency_kinds.clone()).collect(),
        }
    }
}

/// The version comes from each Task that names the kind.
fn kind(group: &str, name: &str, plural: &str) -> Kind {
    Kind { name: name.to_owned().into(), api_version: format!("{group}/").into(), plural: plural.to_owned().into() }
}

fn parse_kind(text: &str) -> Result<Kind, &'static str> {
    let parts = text.split_once('/').and_then(|(group, rest)| Some((group, rest.split_once('=')?)));
    parts
        .map(|(group, (name, plural))| kind(group, name, plural))
        .ok_or("must be group/Kind=plural, such as apps/ReplicaSet=replicasets")
}
