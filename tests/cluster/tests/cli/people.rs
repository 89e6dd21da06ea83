//! Signed requests and `approvers`, as other users.

use baton_cluster_tests::*;

/// Binds a ClusterRole to these users in the namespace.
fn bind(ns: &Namespace, role: &str, users: &[&str]) {
    let binding = ns.kubectl(&["create", "rolebinding", role, "--clusterrole", role]);
    binding.args(users.iter().map(|user| format!("--user={user}"))).ok();
    let may_read = || ns.kubectl(&["auth", "can-i", "get", "tasks", "--as", users[0]]).output().status.success();
    eventually("the binding counts", may_read);
}

#[test]
fn there_is_no_way_round_approvers() {
    let ns = Namespace::new();
    bind(&ns, "baton-approve", &["ada", "bob", "eve"]);
    bind(&ns, "baton-edit", &["oncall"]);
    let task = ns.task("prod", "commands: [{name: migrate, approvers: {users: [ada, bob], count: 2}, script: note}]");
    task.reason("AwaitingApproval");
    let baton = |user: &str, request: &str| ns.baton(&[request, "prod", "--as", user]);
    let annotate =
        |user: &str, entry: &str| ns.kubectl(&["annotate", "--overwrite", "task", "prod", entry, "--as", user]);

    assert_mentions(&baton("eve", "approve").fails(), &["does not count", "ada, bob"]);
    task.event(&["Warning ApprovalIgnored", "eve", "its approvers are ada, bob"]);
    baton("ada", "approve").ok();
    assert_mentions(&baton("ada", "approve").fails(), &["does not count", "so far ada"]);
    let uid = task.get()["metadata"]["uid"].take();
    for (user, lines) in [("eve", "bob"), ("oncall", "bob"), ("eve", "eve\ndba")] {
        let forged = format!("signed.baton.run/approve.x={}\n1/migrate\n\n{lines}", text(&uid));
        assert_mentions(&annotate(user, &forged).fails(), &["writer's own name and groups"]);
    }
    annotate("oncall", "baton.run/approve=1/migrate").ok();
    task.event(&["Warning ApprovalIgnored", "has approvers"]);
    for key in ["baton.run/mark-succeeded=1", "live.baton.run/mark-succeeded=1"] {
        assert_mentions(&annotate("oncall", key).fails(), &["rights that writing the spec does"]);
    }
    let without_approvers = r#"[{"op": "remove", "path": "/spec/commands/0/approvers"}]"#;
    ns.kubectl(&["patch", "task", "prod", "--type=json", "-p", without_approvers, "--as=oncall"]).fails();
    assert_mentions(&baton("ada", "cancel").fails(), &["may only approve or reject"]);
    assert!(ns.ledger.lines().is_empty());

    baton("bob", "approve").args(["--comment", "backup checked", "--wait"]).ok();
    task.event(&["Normal Requested bob approved migrate in run 1: backup checked"]);
    assert_mentions(&ns.baton(&["status", "prod", "--run", "1", "--as=ada"]).ok(), &["ada approved", "bob approved"]);

    baton("oncall", "run").ok();
    task.command_reason("migrate", "AwaitingApproval");
    baton("bob", "reject").ok();
    assert_commands(&task.fails(2), &["migrate Failed Rejected"]);
    assert_eq!((&ns.get("runs", "prod-2")["spec"]["requestedBy"], ns.ledger.lines().len()), (&json!("oncall"), 1));
    assert_mentions(&ns.kubectl(&["delete", "runs", "prod-2", "--as=oncall"]).fails(), &["forbidden"]);
}
