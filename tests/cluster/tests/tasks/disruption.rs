//! Pods and Jobs that are taken away.

use baton_cluster_tests::*;

const POLITE: &str = "trap 'sleep 1; note out; exit 0' TERM; note in; test $BATON_ATTEMPT = 2 || { sleep 999 & wait; }";

fn polite(retries: u32) -> String {
    let command = json!({"name": "a", "script": POLITE, "retry": {"limit": retries, "backoff": "1ms"}, "pod": {"terminationGracePeriodSeconds": 60}});
    json!({"commands": [command, {"name": "b", "dependsOn": ["a"], "script": "note"}]}).to_string()
}

#[test]
fn an_eviction_is_retried_once_the_pod_has_stopped() {
    let ns = Namespace::new();
    let task = ns.task("evicted", &polite(1));
    ns.ledger.wait("in");
    ns.evict(name(&task.pod("a"))).unwrap();
    assert_eq!(task.succeeds(1)["commands"]["a"]["attempts"], 2);
    assert_eq!(ns.ledger.lines(), ["in", "out", "in", "b"]);
}

#[test]
fn a_deleted_pod_or_job_has_not_succeeded_though_it_exits_with_zero() {
    for resource in ["pods", "jobs"] {
        let ns = Namespace::new();
        let task = ns.task("deleted", &polite(0));
        ns.ledger.wait("in");
        ns.delete(resource, name(&ns.list(resource, "")[0]));
        assert_commands(&task.fails(1), &["a Failed Disruption", "b Skipped"]);
        assert_eq!(ns.ledger.lines(), ["in", "out"]);
        eventually("the pod is let go", || task.pods("a").is_empty());
    }
}

#[test]
fn a_pod_that_vanishes_is_lost_and_never_retried() {
    let ns = Namespace::new();
    let task = ns.task("lost", "commands: [{name: a, script: note; hold never, retry: {limit: 3, backoff: 1ms}}]");
    ns.ledger.wait("a");
    task.wait("run", |status| status["commands"]["a"]["phase"] == "Running");
    ns.force_delete(name(&task.pod("a")));
    assert_commands(&task.fails(1), &["a Failed JobLost"]);
    task.stays_at(1);
    assert_eq!(ns.ledger.lines(), ["a"]);
}

#[test]
fn a_pod_that_never_started_is_replaced_without_spending_an_attempt() {
    let ns = Namespace::new();
    let task = ns.task(
        "replaced",
        "commands: [{name: a, script: note $BATON_ATTEMPT, pod: {schedulingGates: [{name: test/gate}]}}]",
    );
    let first = task.pod("a");
    ns.evict(name(&first)).unwrap();
    let second =
        eventually_some("it has another pod", || task.pods("a").into_iter().find(|pod| name(pod) != name(&first)));
    ns.ungated(name(&second));
    api::patch(&ns.path("pods", name(&second)), &json!({"spec": {"schedulingGates": null}}));
    assert_eq!(task.succeeds(1)["commands"]["a"]["attempts"], 1);
    assert_eq!(ns.ledger.lines(), ["1"]);
}

#[test]
fn deleting_finished_jobs_in_the_middle_of_a_run_loses_nothing() {
    let ns = Namespace::new();
    let task = ns.task(
        "tidied",
        "
        commands:
          - {name: a, script: note; echo kept >$BATON_OUTPUTS/v, outputs: [{name: v}]}
          - {name: b, approval: true, script: note $V, inputs: [{name: V, output: {command: a, name: v}}]}",
    );
    task.reason("AwaitingApproval");
    ns.kubectl(&["delete", "jobs", "--all", "--cascade=foreground", "--timeout=4m"]).ok();
    task.request("approve", "1/b");
    task.succeeds(1);
    assert_eq!(ns.ledger.lines(), ["a", "kept"]);
}

#[test]
fn a_job_that_is_suspended_and_resumed_does_not_start_its_command_again() {
    let ns = Namespace::new();
    let task = ns.task("preempted", &polite(0));
    ns.ledger.wait("in");
    let (job, pod) = (task.job("a"), task.pod("a"));
    let suspend = |suspend: bool| api::patch(&ns.path("jobs", name(&job)), &json!({"spec": {"suspend": suspend}}));
    suspend(true);
    assert_commands(&task.fails(1), &["a Failed Disruption", "b Skipped"]);
    ns.job_ends(name(&job), "Failed");
    suspend(false);
    task.stays_at(1);
    assert!(task.pods("a").iter().all(|it| it["metadata"]["uid"] == pod["metadata"]["uid"]), "it has a second pod");
    assert_eq!(ns.ledger.lines(), ["in", "out"]);
}

#[test]
fn a_job_that_is_deleted_before_it_had_a_pod_is_replaced() {
    let ns = Namespace::new();
    ns.quota(json!({"pods": "0"}));
    let task = ns.task(
        "replaced",
        "commands: [{name: a, script: note a $BATON_ATTEMPT}, {name: undo, runOn: Failure, script: note}]",
    );
    task.command_reason("a", "WaitingForQuota");
    let first = task.job("a");
    ns.delete("jobs", name(&first));
    eventually("it has another Job", || {
        task.jobs().iter().any(|job| job["metadata"]["uid"] != first["metadata"]["uid"])
    });
    ns.delete("resourcequotas", "q");
    task.succeeds(1);
    assert_eq!(ns.ledger.lines(), ["a 1"]);
}

/// The kubelet leaves no trace of this eviction in a pod that exits with 0, only an Event.
#[test]
fn an_eviction_for_storage_has_not_succeeded_though_it_exits_with_zero() {
    let ns = Namespace::new();
    let task = ns.task(
        "overfull",
        "
        commands:
          - name: a
            forEach: {items: [p, q, r]}
            script: trap 'exit 0' TERM; head -c 3000000 /dev/zero >/small/f; sleep 999 & wait
            volumeMounts: [{name: small, mountPath: /small}]
            pod: {volumes: [{name: small, emptyDir: {sizeLimit: 1Mi}}]}",
    );
    let status = task.fails(1);
    assert_eq!(status["commands"]["a"]["items"]["failed"], 3);
    assert_mentions(message(&status, "a"), &["Disruption"]);
}
