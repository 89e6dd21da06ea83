//! Values on their way through large Tasks and crowds of them.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::shapes::one_task;
use crate::{
    graph::{Graph, command_name},
    node::OUTPUT,
    scenario::{Group::Wide, Scenario, TIME},
    trial::Trial,
};

const LAYER: usize = 25;

pub const ALL: &[Scenario] = &[
    Scenario::new(Wide, "outputs", "an output of N KiB, real containers", &[89, 890], |it| Box::pin(outputs(it)))
        .real(),
    Scenario::new(Wide, "publish", "N Secrets and N versions published, real containers", &[100, 1000], |it| {
        Box::pin(publish(it))
    })
    .real(),
    Scenario::new(Wide, "relay", "a chain of N commands that passes a value on", &[50, 500], |it| {
        Box::pin(one_task(it, Graph { passes_value: true, ..Graph::chain(it.size) }.spec(), it.size))
    }),
    Scenario::new(Wide, "gather", "N items with an output, then an item for each output", &[100, 1000], |it| {
        Box::pin(gather(it))
    }),
    Scenario::new(Wide, "sources", "a chain of N commands, each rerun by its own Secret", &[30, 300], |it| {
        Box::pin(sources(it))
    }),
    Scenario::new(
        Wide,
        "layers",
        "N Tasks in layers of 25, each reading an output of the layer before",
        &[100, 1000],
        |it| Box::pin(layers(it)),
    ),
];

async fn outputs(trial: &Trial<'_>) -> Result<()> {
    let bytes = trial.size * 1024;
    let write = format!(r#"head -c {bytes} /dev/urandom | base64 | head -c {bytes} >"$BATON_OUTPUTS/data""#);
    let commands = json!([
        {"name": "write", "command": ["sh", "-c", write], "outputs": [{"name": "data", "exact": true}]},
        {
            "name": "read",
            "script": format!(r#"test "$(wc -c <"$BATON_INPUTS/data")" = {bytes}"#),
            "inputs": [{"name": "data", "as": "File", "output": {"command": "write", "name": "data"}}],
        },
    ]);
    one_task(trial, json!({"commands": commands}), 2).await?;
    let value = trial.time("`baton outputs`", trial.program("baton", &["outputs", "task", "write", "data"])).await?;
    ensure!(value.len() == bytes, "`baton outputs` printed {} of {bytes} bytes", value.len());
    Ok(())
}

/// The second run makes up other passwords, so the stored ones become its output.
async fn publish(trial: &Trial<'_>) -> Result<()> {
    let user = json!({"password": "secret-$BATON_RUN", "certificate": "x".repeat(300)});
    let users: Value = (0..trial.size).map(|index| (index.to_string(), user.clone())).collect();
    let command = json!({
        "name": "users",
        "script": format!("cat >\"$BATON_OUTPUTS/users\" <<END\n{users}\nEND\n"),
        "outputs": [{"name": "users"}],
        "publish": [
            {"secret": "user", "expand": "Objects", "update": "IfMissing"},
            {"configMap": "user", "expand": "Objects", "versioned": true},
        ],
    });
    one_task(trial, json!({"commands": [command]}), 1).await?;
    trial.time("again", trial.program("baton", &["run", "task", "--wait"])).await?;
    for resource in ["secrets", "configmaps"] {
        let objects = trial.api.list(&trial.path(resource)).await?;
        let published = objects.iter().filter(|object| object.name.starts_with("user-")).count();
        ensure!(published == trial.size, "{published} {resource} were published");
    }
    trial.expect_pods(2).await.map(drop)
}

async fn gather(trial: &Trial<'_>) -> Result<()> {
    let items = vec!["item"; trial.size];
    let commands = json!([
        {"name": "find", "command": ["true"], "forEach": {"items": items}, "outputs": [{"name": OUTPUT}]},
        {"name": "visit", "command": ["true"], "forEach": {"output": {"command": "find", "name": OUTPUT}}},
    ]);
    one_task(trial, json!({"commands": commands}), 2 * trial.size).await?;
    let gathered = trial.program("baton", &["outputs", "task", "find", OUTPUT]).await?;
    for (index, pod) in serde_json::from_str::<Vec<String>>(&gathered)?.iter().enumerate() {
        ensure!(pod.starts_with(&format!("task-1-find-{index}-")), "item {index} has the output of {pod}");
    }
    Ok(())
}

async fn sources(trial: &Trial<'_>) -> Result<()> {
    let names: Vec<String> = (0..trial.size).map(command_name).collect();
    let secret = |name| json!({"metadata": {"name": name}, "stringData": {"key": "value"}});
    trial.create("secrets", &names.iter().map(secret).collect::<Vec<_>>()).await?;
    let mut spec = Graph::chain(trial.size).spec();
    spec["rerunOn"] = json!(["InputChange"]);
    for (index, name) in names.iter().enumerate() {
        spec["commands"][index]["inputs"] = json!([{"name": "KEY", "secret": {"name": name, "key": "key"}}]);
    }
    one_task(trial, spec, trial.size).await
}

async fn layers(trial: &Trial<'_>) -> Result<()> {
    let name = |index: &usize| format!("task-{index}");
    let task = |(index, before): (usize, &Vec<usize>)| {
        let read = |task| json!({"name": "VALUE", "output": {"task": name(task), "command": "work", "name": OUTPUT}});
        let inputs = Vec::from_iter(before.first().map(read));
        let command = json!({"name": "work", "command": ["true"], "inputs": inputs, "outputs": [{"name": OUTPUT}]});
        let dependencies: Vec<Value> = before.iter().map(|task| json!({"task": name(task)})).collect();
        trial.task(
            &name(&index),
            json!({"dependsOn": dependencies, "rerunOn": ["DependencyRun"], "commands": [command]}),
        )
    };
    // Last to first, so that every Task is there before any can start, and none has to settle.
    let tasks: Vec<Value> = Graph::layers(trial.size, LAYER).after.iter().enumerate().rev().map(task).collect();
    trial.time(TIME, trial.apply(&trial.file("tasks.yaml", &tasks)?, trial.size)).await?;
    trial.expect_pods(trial.size).await?;
    let pods = trial.size + 1 + trial.size.saturating_sub(LAYER);
    let again = async {
        trial.program("baton", &["run", "task-0"]).await?;
        trial.until_pods(pods).await;
        trial.until(trial.size, "Succeeded").await
    };
    trial.time("all that is downstream of one, again", again).await?;
    trial.expect_pods(pods).await.map(drop)
}
