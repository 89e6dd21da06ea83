//! The namespace's semaphores.

use baton_cluster_tests::*;

fn locked(limit: u32) -> String {
    format!(
        "{{lock: {{name: db, limit: {limit}}}, commands: [{{name: a, script: note in; note $BATON_TASK; hold $BATON_TASK; note out}}]}}"
    )
}

#[test]
fn a_lock_goes_to_the_first_comer_past_deleted_holders_and_waiters() {
    let ns = Namespace::new();
    let holder = ns.task("holder", "
        lock: {name: db}
        commands: [{name: a, script: trap 'sleep 2; note out; exit 0' TERM; note in; sleep 999 & wait, pod: {terminationGracePeriodSeconds: 60}}]");
    ns.ledger.wait("in");
    let [z, quitter, a] = ["z", "quitter", "a"].map(|name| {
        ns.ledger.open(name);
        let waiter = ns.task(name, &locked(1));
        assert_mentions(&waiter.reason("WaitingForLock"), &["db", "holder"]);
        waiter
    });
    quitter.delete();
    quitter.gone();
    holder.delete();
    z.succeeds(1);
    a.succeeds(1);
    assert_eq!(ns.ledger.lines(), ["in", "out", "in", "z", "out", "in", "a", "out"]);
}

#[test]
fn tasks_that_ask_at_once_keep_to_the_limit() {
    let ns = Namespace::new();
    let names = ["a", "b", "c", "d", "e"];
    let tasks = std::thread::scope(|scope| {
        names
            .map(|name| {
                let ns = &ns;
                scope.spawn(move || ns.task(name, &locked(2)))
            })
            .map(|it| it.join().unwrap())
    });
    eventually("two hold it", || ns.ledger.most_at_once() >= 2);
    eventually("three wait", || tasks.iter().filter(|task| task.status()["reason"] == "WaitingForLock").count() == 3);
    names.iter().for_each(|name| ns.ledger.open(name));
    tasks.iter().for_each(|task| drop(task.succeeds(1)));
    assert_eq!(ns.ledger.most_at_once(), 2);
}

#[test]
fn the_smallest_limit_wins_and_a_task_that_is_not_ready_does_not_ask() {
    let ns = Namespace::new();
    ns.task("blocked", "{lock: {name: db}, dependsOn: [{task: absent}], commands: [{name: a, script: note}]}")
        .reason("DependencyNotFound");
    ns.task("strict", &locked(1));
    ns.ledger.wait("strict");
    let generous = ns.task("generous", &locked(5));
    generous.reason("WaitingForLock");

    let elsewhere = Namespace::new();
    elsewhere.ledger.open("free");
    elsewhere.task("free", &locked(1)).succeeds(1);

    ns.ledger.open("generous");
    ns.ledger.open("strict");
    generous.succeeds(1);
    assert_eq!(ns.ledger.most_at_once(), 1);
}

#[test]
fn a_commands_lock_is_held_only_while_it_runs_and_is_the_same_as_a_tasks() {
    let ns = Namespace::new();
    let spec = "commands:
      - {name: migrate, lock: {name: database}, script: note $BATON_TASK; hold migrate}
      - {name: rest, dependsOn: [migrate], script: hold rest}";
    ns.task("unapproved", "commands: [{name: a, approval: true, lock: {name: database}, script: note}]")
        .reason("AwaitingApproval");
    ns.task("first", spec);
    ns.ledger.wait("first");
    assert_mentions(&ns.task("second", spec).command_reason("migrate", "WaitingForLock"), &["first"]);
    let whole = ns.task("whole", "{lock: {name: database}, commands: [{name: a, script: note whole}]}");
    whole.reason("WaitingForLock");
    ns.ledger.open("migrate");
    whole.succeeds(1);
    assert_eq!(ns.ledger.lines(), ["first", "second", "whole"]);
}
