//! An upgrade from the previous release's real operator, while Tasks are in every state.

use baton_cluster_tests::*;

const RUNNING: &str = "
    commands:
      - {name: early, script: note running early; echo 1 >$BATON_OUTPUTS/v, outputs: [{name: v}]}
      - {name: held, dependsOn: [early], script: note running held; hold go; echo 2 >$BATON_OUTPUTS/v, outputs: [{name: v}]}
      - name: late
        script: note running late $A $B
        inputs: [{name: A, output: {command: early, name: v}}, {name: B, output: {command: held, name: v}}]";
/// Its first item ends before the upgrade, two run through it, and the last starts after it.
const ITEMS: &str = "
    commands:
      - name: each
        forEach: {items: [p, q, r, s], parallelism: 2}
        script: note item $BATON_ITEM; test $BATON_ITEM = p || hold go; echo $BATON_ITEM >$BATON_OUTPUTS/v
        outputs: [{name: v}]
      - {name: sum, script: 'note gathered $ALL', inputs: [{name: ALL, output: {command: each, name: v}}]}";
const APPROVAL: &str = "
    commands:
      - {name: plan, script: note approval plan; echo planned >$BATON_OUTPUTS/v, outputs: [{name: v}]}
      - {name: apply, approval: true, script: note approval $V, inputs: [{name: V, output: {command: plan, name: v}}]}";
const ONCE: &str = "name: a, script: note $BATON_TASK $BATON_ATTEMPT";

fn install_the_previous_release() {
    helm(&["uninstall", "baton", "--namespace", operator::NAMESPACE, "--ignore-not-found", "--wait=legacy"]).ok();
    Program::new(root().join("hack/released")).ok();
}

#[test]
#[ignore = "it builds the previous release: run `make upgrade`"]
fn tasks_go_on_after_an_upgrade_and_nothing_starts_twice() {
    install_the_previous_release();
    let (ns, full, label) = (Namespace::new(), Namespace::new(), node::Label::absent());
    full.quota(json!({"pods": "0"}));
    let done = ns.task("done", &format!("commands: [{{{ONCE}}}]"));
    let running = ns.task("running", RUNNING);
    let fanned_out = ns.task("fanned-out", ITEMS);
    let cancelled = ns.task("cancelled", &format!("commands: [{{{ONCE}; hold never}}]"));
    let approval = ns.task("approval", APPROVAL);
    let unplaced = ns.task("unplaced", &format!("commands: [{{{ONCE}, pod: {{nodeSelector: {}}}}}]", label.selector()));
    let dependent = ns.task("dependent", &format!("{{dependsOn: [{{task: running}}], commands: [{{{ONCE}}}]}}"));
    let refused = full.task("refused", &format!("commands: [{{{ONCE}}}]"));
    done.succeeds(1);
    ["running held", "item q", "item r", "cancelled 1"].iter().for_each(|line| ns.ledger.wait(line));
    approval.reason("AwaitingApproval");
    unplaced.reason("Unschedulable");
    dependent.reason("DependencyNotReady");
    refused.reason("WaitingForQuota");

    let old = operator::leader();
    operator::deploy(&[]).ok();
    operator::successor(&old);

    assert_eq!(approval.stays_at(1)["reason"], "AwaitingApproval");
    ns.ledger.open("go");
    label.add();
    full.delete("resourcequotas", "q");
    approval.request("approve", "1/apply");
    cancelled.request("cancel", "1");
    cancelled.ends(1, "Cancelled");
    for task in [&done, &running, &fanned_out, &approval, &unplaced, &dependent, &refused] {
        task.succeeds(1);
        task.stays_at(1);
    }
    assert_eq!(ns.ledger.lines_of("running"), ["early", "held", "late 1 2"]);
    assert_eq!(ns.ledger.lines_of("approval"), ["plan", "planned"]);
    let mut items = ns.ledger.lines_of("item");
    items.sort();
    assert_eq!(items, ["p", "q", "r", "s"]);
    assert_eq!(Vec::from_iter(ns.ledger.lines_of("gathered").iter().map(|it| yaml(it))), [json!(items)]);
    for task in ["done", "cancelled", "unplaced", "dependent"] {
        assert_eq!(ns.ledger.lines_of(task), ["1"], "{task}");
    }
    assert_eq!(full.ledger.lines(), ["refused 1"]);

    for ns in [&ns, &full] {
        ns.holds_no_pod();
        ns.kubectl(&["delete", "tasks", "--all", "--timeout=4m"]).ok();
        ns.empties(&[]);
    }
}
