//! The shared volume.

use baton_cluster_tests::*;

#[test]
fn an_existing_claim_is_shared_and_never_deleted() {
    let ns = Namespace::new();
    let task = ns.task("shared", "
        workspace: {claimName: mine}
        commands: [{name: write, script: echo hello >/workspace/f}, {name: read, dependsOn: [write], script: note $(cat /workspace/f)}]");
    task.wait("name the claim", |status| text(&status["message"]).contains("mine"));
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    api::create(
        &api::path(Some(&ns.name), "persistentvolumeclaims"),
        &json!({"metadata": {"name": "mine"}, "spec": spec}),
    );
    task.succeeds(1);
    assert_eq!(ns.ledger.lines(), ["hello"]);
    task.delete();
    ns.empties(&["persistentvolumeclaims/mine"]);
    assert!(ns.get("persistentvolumeclaims", "mine")["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn each_run_gets_a_claim_and_resume_keeps_it() {
    let ns = Namespace::new();
    let task = ns.task(
        "fresh",
        "
        workspace: {size: 1Gi, storageClassName: standard}
        commands:
          - {name: write, script: echo $BATON_RUN >>/workspace/f}
          - {name: read, dependsOn: [write], script: note $(cat /workspace/f); test $BATON_RUN != 1}",
    );
    task.fails(1);
    task.request("resume", "a");
    task.succeeds(2);
    task.request("run", "b");
    task.succeeds(3);
    assert_eq!(ns.ledger.lines(), ["1", "1", "3"]);
    task.delete();
    ns.empties(&[]);
}

#[test]
fn resume_keeps_nothing_that_wrote_to_a_claim_which_is_gone() {
    let ns = Namespace::new();
    let commands = "[{name: write, script: note}, {name: read, dependsOn: [write], script: test $BATON_RUN = 2}]";
    let task = ns.task("emptied", &format!("{{workspace: {{size: 1Gi}}, commands: {commands}}}"));
    task.fails(1);
    ns.kubectl(&["delete", "jobs,persistentvolumeclaims", "--all", "--timeout=4m"]).ok();
    task.request("resume", "now");
    task.succeeds(2);
    assert_eq!(ns.ledger.lines(), ["write", "write"]);
}
