//! Simulated nodes, and the count of pods that have succeeded on any node.

use std::collections::HashSet;

use anyhow::{Context, Result};
use baton_operator::{
    agent::envelope::{self, Found, Report},
    api::{Kind, keys},
    render::{SecretOrConfigMap, agent::KEY_ENTRY},
};
use futures::{TryStreamExt, future};
use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use crate::{api::Metadata, stage::Nodes, trial::Trial};

/// The one output that a simulated container writes. It holds the name of its pod.
pub const OUTPUT: &str = "value";

#[derive(Deserialize)]
struct Pod {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    scheduling_gates: Option<IgnoredAny>,
    containers: Vec<Container>,
    #[serde(default)]
    volumes: Vec<Value>,
}

#[derive(Deserialize)]
struct Container {
    #[serde(default)]
    command: Vec<String>,
}

/// Counts the trial's pods as they succeed, which simulated ones do as soon as a scheduler could take them,
/// unless their command is `false`. It returns only with an error.
pub async fn serve(trial: &Trial<'_>) -> Result<()> {
    let phase = if trial.nodes == Nodes::Real { "Succeeded" } else { "Pending" };
    let fields = format!("fieldSelector=spec.schedulerName={},status.phase={phase}", trial.nodes.scheduler());
    let mut seen = HashSet::new();
    let is_new =
        |pod: &Pod| future::ready(pod.spec.scheduling_gates.is_none() && seen.insert(pod.metadata.name.clone()));
    let new = trial.api.watch_whole(&trial.path("pods"), &fields).try_filter(is_new);
    new.try_for_each_concurrent(32, async |pod| {
        let fails = pod.spec.containers.iter().any(|container| container.command == ["false"]);
        if trial.nodes == Nodes::Simulated {
            end(trial, &pod, fails).await?;
        }
        if !fails {
            trial.count_pod();
        }
        Ok(())
    })
    .await
}

async fn end(trial: &Trial<'_>, pod: &Pod, fails: bool) -> Result<()> {
    let (now, phase, reason) =
        if fails { (Timestamp::now(), "Failed", "Error") } else { (Timestamp::now(), "Succeeded", "Completed") };
    let ended = |name: &str, message: Option<String>| {
        let code = i32::from(fails);
        let state =
            json!({"exitCode": code, "reason": reason, "message": message, "startedAt": now, "finishedAt": now});
        json!({"name": name, "state": {"terminated": state}})
    };
    let agent = sealed_output(trial, pod).await?.map(|message| ended(keys::AGENT_CONTAINER, Some(message)));
    let containers: Vec<Value> = agent.into_iter().chain([ended(trial.contender.container(), None)]).collect();
    let status = json!({"status": {"phase": phase, "containerStatuses": containers}});
    trial.api.patch(&format!("{}/{}/status", trial.path("pods"), pod.metadata.name), &status).await
}

/// What Baton's agent would report, if the pod has one.
async fn sealed_output(trial: &Trial<'_>, pod: &Pod) -> Result<Option<String>> {
    let volume = pod.spec.volumes.iter().find(|volume| volume["secret"]["items"][0]["key"] == KEY_ENTRY);
    let Some(name) = volume.and_then(|volume| volume["secret"]["secretName"].as_str()) else { return Ok(None) };
    let secret = trial.api.text(&format!("{}/{name}", trial.path("secrets"))).await?;
    let secret = SecretOrConfigMap::parse(&Kind::SECRET, secret.as_bytes())?;
    let key = secret.data.get(KEY_ENTRY).context("no key to seal with")?.as_slice().try_into()?;
    let report = Report::Outputs([(OUTPUT.into(), Found::Value(pod.metadata.name.clone().into()))].into());
    Ok(Some(envelope::seal(key, &report)?.message))
}
