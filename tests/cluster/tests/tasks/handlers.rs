//! What runs after a failure or a timeout.

use baton_cluster_tests::*;

#[test]
fn handlers_run_exactly_when_their_rule_says() {
    let ns = Namespace::new();
    let task = ns.task("handled", "
        commands:
          - {name: backup, script: echo id-1 >$BATON_OUTPUTS/id, outputs: [{name: id}]}
          - {name: migrate, dependsOn: [backup], script: exit 1}
          - {name: verify, dependsOn: [migrate], script: note}
          - {name: restore, runOn: Failure, dependsOn: [migrate], script: note restore $ID, inputs: [{name: ID, output: {command: backup, name: id}}]}
          - {name: for-backup, runOn: Failure, dependsOn: [backup], script: note}
          - {name: for-skipped, runOn: Failure, dependsOn: [verify], script: note}
          - {name: alert, runOn: Failure, script: note alert $BATON_FAILED_COMMANDS}
          - {name: tidy, runOn: Always, dependsOn: [verify], script: note; cp $BATON_REPORT /ledger/report}
          - {name: uninstall, runOn: Delete, script: note}");
    let status = task.fails(1);
    assert_eq!(ns.ledger.sorted(), ["alert migrate", "restore id-1", "tidy"]);
    assert_commands(&status, &["for-backup Skipped NothingFailed", "for-skipped Skipped NothingFailed"]);
    let report: Value = serde_json::from_slice(&ns.ledger.read("report")).unwrap();
    assert_eq!(report["commands"]["migrate"], json!({"phase": "Failed", "reason": "Error", "message": "exit code 1"}));
}

#[test]
fn an_allowed_failure_counts_as_a_success() {
    let ns = Namespace::new();
    let task = ns.task(
        "lenient",
        "
        failFast: true
        commands:
          - {name: lint, script: note; exit 1, allowFailure: true}
          - {name: build, dependsOn: [lint], script: note}
          - {name: alert, runOn: Failure, script: note}
          - {name: tidy, runOn: Always, script: note}",
    );
    assert_commands(&task.succeeds(1), &["lint Failed", "alert Skipped"]);
    assert_eq!(ns.ledger.lines(), ["lint", "build", "tidy"]);
}

#[test]
fn fail_fast_cancels_the_others_after_the_retries() {
    let ns = Namespace::new();
    let task = ns.task("fast", "
        failFast: true
        commands:
          - {name: slow, script: trap 'note stopped; exit 0' TERM; touch /ledger/slow.open; sleep 999 & wait, pod: {terminationGracePeriodSeconds: 60}}
          - {name: bad, script: hold slow; note; exit 1, retry: {limit: 1, backoff: 1s}}
          - {name: later, dependsOn: [slow], script: note}
          - {name: tidy, runOn: Always, script: note}");
    assert_commands(&task.fails(1), &["bad Failed", "slow Cancelled FailFast", "tidy Succeeded"]);
    assert_eq!(ns.ledger.lines(), ["bad", "bad", "stopped", "tidy"]);
}

#[test]
fn the_tasks_timeout_stops_commands_and_still_runs_handlers() {
    let ns = Namespace::new();
    let task = ns.task(
        "limited",
        "
        timeout: 5s
        commands:
          - {name: long, script: sleep 999; note, retry: {limit: 3, backoff: 1s}}
          - {name: alert, runOn: Failure, script: note}
          - {name: tidy, runOn: Always, script: note}",
    );
    let status = task.fails(1);
    assert_eq!([&status["reason"], &status["commands"]["long"]["reason"]], ["Timeout"; 2]);
    assert_eq!(ns.ledger.sorted(), ["alert", "tidy"]);
    assert!(!task.pods("long").iter().any(|pod| pod["status"]["containerStatuses"][0]["state"]["running"].is_object()));
}
