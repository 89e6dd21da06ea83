//! Large Tasks, and crowds of them, through kubectl and Helm.

use std::{fs, time::Duration};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    graph::Graph,
    scenario::{Group::Wide, Scenario, TIME},
    trial::Trial,
};

const CROWD: &[usize] = &[100, 1000];

pub const ALL: &[Scenario] = &[
    Scenario::new(Wide, "dense", "N commands in layers of 25, each after the whole layer before", CROWD, |it| {
        Box::pin(one_task(it, Graph::layers(it.size, 25).spec(), it.size))
    }),
    Scenario::new(Wide, "script", "a script of N KiB, real containers", &[50, 500], |it| Box::pin(script(it))).real(),
    Scenario::new(Wide, "dependents", "a Task with N dependents", CROWD, |it| Box::pin(dependents(it))),
    Scenario::new(Wide, "lock", "N waiters on one lock", CROWD, |it| Box::pin(lock(it))),
    Scenario::new(Wide, "schedules", "N schedules in the same minute", CROWD, |it| Box::pin(schedules(it))),
    Scenario::new(Wide, "kubectl", "N Tasks, from `kubectl apply` to `kubectl delete`", CROWD, |it| {
        Box::pin(kubectl(it))
    }),
    Scenario::new(Wide, "helm", "a chart of N Tasks, with `--wait`", CROWD, |it| Box::pin(helm(it))),
];

/// Times one Task, named `task`, from `kubectl apply` to its success.
pub async fn one_task(trial: &Trial<'_>, spec: Value, pods: usize) -> Result<()> {
    let file = trial.file("task.yaml", &[trial.task("task", spec)])?;
    trial.time(TIME, trial.apply(&file, 1)).await?;
    trial.expect_pods(pods).await.map(drop)
}

async fn script(trial: &Trial<'_>) -> Result<()> {
    let lines = trial.size * 16;
    let line = format!("{:-<63}\n", "count=$((count + 1)) # ");
    let script = format!("count=0\n{}test $count = {lines}\n", line.repeat(lines));
    one_task(trial, json!({"commands": [{"name": "long", "script": script}]}), 1).await
}

/// Creates Tasks that cannot start yet, and waits until each has said why.
pub async fn waiting_crowd(trial: &Trial<'_>, fields: &Value, word: &str) -> Result<()> {
    trial.create("tasks", &trial.tasks(fields)).await?;
    trial.until(trial.size, word).await?;
    trial.expect_pods(0).await.map(drop)
}

async fn dependents(trial: &Trial<'_>) -> Result<()> {
    waiting_crowd(trial, &json!({"dependsOn": [{"task": "root"}]}), "Waiting").await?;
    let file = trial.file("root.yaml", &[trial.small_task("root", json!({}))])?;
    trial.time(TIME, trial.apply(&file, trial.size + 1)).await?;
    trial.expect_pods(trial.size + 1).await.map(drop)
}

/// The first holder waits for approval, so that all the others are in the queue when the clock starts.
async fn lock(trial: &Trial<'_>) -> Result<()> {
    let lock = json!({"name": "shared"});
    let commands = json!([{"name": "work", "command": ["true"], "approval": true}]);
    trial.create("tasks", &[trial.task("holder", json!({"lock": lock, "commands": commands}))]).await?;
    trial.until(1, "AwaitingApproval").await?;
    waiting_crowd(trial, &json!({"lock": lock}), "WaitingForLock").await?;
    let drain = async {
        trial.program("kubectl", &["annotate", "tasks.baton.run/holder", "baton.run/approve=1/work"]).await?;
        trial.until(trial.size + 1, "Succeeded").await
    };
    trial.time(TIME, drain).await?;
    trial.expect_pods(trial.size + 1).await.map(drop)
}

async fn schedules(trial: &Trial<'_>) -> Result<()> {
    let seconds_to_create = 10 + trial.size as i64 / 25;
    let due = Timestamp::from_second((Timestamp::now().as_second() + seconds_to_create) / 60 * 60 + 60)?;
    let cron = format!("{} * * * *", due.as_second() / 60 % 60);
    waiting_crowd(trial, &json!({"schedule": {"cron": cron, "timeZone": "UTC"}}), "Idle").await?;
    let early = due.duration_since(Timestamp::now());
    ensure!(early.is_positive(), "the Tasks were not ready before their minute");
    tokio::time::sleep(Duration::try_from(early)?).await;
    trial.time(TIME, trial.until(trial.size, "Succeeded")).await?;
    trial.expect_pods(trial.size).await.map(drop)
}

const OWNED: &[&str] = &["tasks", "jobs", "pods", "secrets"];

async fn kubectl(trial: &Trial<'_>) -> Result<()> {
    let version = |version| trial.file(&format!("{version}.yaml"), &trial.tasks(&json!({"params": {"V": version}})));
    let (first, second) = (version("a")?, version("b")?);
    trial.time("apply", trial.apply(&first, trial.size)).await?;
    trial.time("apply again", trial.apply(&first, trial.size)).await?;
    trial.expect_pods(trial.size).await?;
    let change = async {
        trial.program("kubectl", &["apply", "--server-side", "-f", &second]).await?;
        trial.until_pods(2 * trial.size).await;
        trial.until(trial.size, "Succeeded").await
    };
    trial.time("apply a change", change).await?;
    trial.expect_pods(2 * trial.size).await?;
    let delete = async {
        trial.program("kubectl", &["delete", "--wait=false", "-f", &second]).await?;
        trial.emptied(OWNED).await
    };
    trial.time("delete, until all is gone", delete).await
}

async fn helm(trial: &Trial<'_>) -> Result<()> {
    let chart = trial.folder.join("chart");
    fs::create_dir_all(chart.join("templates"))?;
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: tasks, version: 1.0.0}")?;
    trial.file("chart/templates/tasks.yaml", &trial.tasks(&json!({"params": {"V": "{{ .Values.version }}"}})))?;
    let chart = chart.to_string_lossy();
    for (figure, version, runs) in
        [("install", "version=a", 1), ("upgrade, no change", "version=a", 1), ("upgrade", "version=b", 2)]
    {
        let upgrade = ["upgrade", "--install", "tasks", &chart, "--set", version, "--wait", "--timeout=1h"];
        trial.time(figure, trial.program("helm", &upgrade)).await?;
        trial.expect_pods(runs * trial.size).await?;
    }
    let uninstall = async {
        trial.program("helm", &["uninstall", "tasks", "--wait", "--timeout=1h"]).await?;
        trial.emptied(OWNED).await
    };
    trial.time("uninstall, until all is gone", uninstall).await
}
