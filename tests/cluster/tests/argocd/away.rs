//! What Argo CD does while no operator runs.

use baton_cluster_tests::{Namespace, Value, assert_mentions, eventually, json, operator};

use crate::application::{Application, release};

/// A Task that has these requests in git.
fn with_requests(ns: &Namespace, name: &str, command: &str, requests: Value) -> Value {
    let mut task = ns.manifest(name, &format!("commands: [{{name: a, {command}}}]"));
    task["metadata"]["annotations"] = requests;
    task
}

pub fn nothing_is_lost_while_the_operator_is_away() {
    let (healed, replaced) = (Namespace::new(), Namespace::new());
    let asks = "approval: true, script: note $BATON_TASK";
    let tasks = [
        with_requests(&healed, "run", "script: note $BATON_TASK", json!({"baton.run/run": "in-git"})),
        with_requests(&healed, "by-cli", "script: note $BATON_TASK", json!({"baton.run/run": "in-git"})),
        with_requests(&healed, "resume", "script: '[ $BATON_RUN = 2 ]'", json!({"baton.run/resume": "in-git"})),
        with_requests(&healed, "approve", asks, json!({"baton.run/approve": "0/a"})),
        with_requests(&healed, "cancel", asks, json!({"baton.run/cancel": "0"})),
    ];
    let healing = Application::deploy(&healed, &tasks, json!({}));
    let commands = "commands:
      - {name: make, script: note; echo 1 >$BATON_OUTPUTS/id, outputs: [{name: id}]}
      - {name: drop, runOn: Delete, script: note}";
    let replace = json!({"spec": {"syncPolicy": {"syncOptions": ["Replace=true"]}}});
    let replacing = Application::deploy(&replaced, &[replaced.manifest("t", commands), release(1)], replace);
    for (task, reason) in [
        ("run", "Succeeded"),
        ("by-cli", "Succeeded"),
        ("resume", "CommandFailed"),
        ("approve", "AwaitingApproval"),
        ("cancel", "AwaitingApproval"),
    ] {
        healed.named(task).reason(reason);
    }
    healing.shows("Task", "run", "Healthy");
    replacing.synced();

    operator::scale(0);
    for action in ["run", "resume", "approve", "cancel"] {
        healing.action(action, action).ok();
    }
    assert_mentions(&healing.shows("Task", "run", "Progressing"), &["has not seen this request"]);
    healed.baton(&["run", "by-cli", "--timeout", "1s"]).fails();
    // The sync of a commit puts back all that is in git, as self-heal does.
    healing.push(&[&tasks[..], &[release(1)]].concat());
    healed.wait("configmaps", "release", "be applied", Value::is_object);
    healing.wait("be synced", |it| it["sync"]["status"] == "Synced" && it["operationState"]["phase"] != "Running");

    replacing.push(&[replaced.manifest("t", commands), release(2)]);
    replacing.synced();
    assert_eq!(replaced.named("t").get()["metadata"]["finalizers"], json!(null));
    replacing.push(&[release(2)]);
    replaced.named("t").gone();
    assert!(replaced.leftovers().contains(&"secrets/t.record.baton.run".into()));

    operator::scale(1);
    for (task, run, phase) in [
        ("run", 2, "Succeeded"),
        ("by-cli", 2, "Succeeded"),
        ("resume", 2, "Succeeded"),
        ("approve", 1, "Succeeded"),
        ("cancel", 1, "Cancelled"),
    ] {
        healed.named(task).ends(run, phase);
    }
    assert_eq!(healed.ledger.sorted(), ["approve", "by-cli", "by-cli", "run", "run"]);

    let report = "drop did not finish, because the Task had lost its finalizer";
    replaced.named("t").event(&["Warning", "CleanupIncomplete", report]);
    eventually("the log reports it", || operator::log().contains(report));
    replaced.empties(&[]);
    assert_eq!(replaced.ledger.lines(), ["make"]);
}
