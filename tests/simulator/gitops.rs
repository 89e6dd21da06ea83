//! What a GitOps tool does to a Task, also while the operator is away.

use serde_json::{Value, json};

use crate::{
    server::merge,
    sim::{Sim, key},
};

const WITH_CLEANUP: &str = "{name: drop, runOn: Delete}";
const MAKE: &str =
    "{name: make, outputs: [{name: o}], publish: [{secret: kept}, {secret: gone, deletionPolicy: Delete}]}";

fn edit_metadata(sim: &mut Sim, metadata: Value) {
    sim.server().update(&key("Task", "t"), |task| merge(&mut task["metadata"], &metadata)).unwrap();
}

fn request_live(sim: &mut Sim, request: &str, value: &str) {
    edit_metadata(sim, json!({"annotations": {format!("live.baton.run/{request}"): value}}));
}

/// As `kubectl replace` and then a prune do, with no operator to put the finalizer back.
fn replace_and_prune(sim: &mut Sim) {
    sim.kill_operator();
    edit_metadata(sim, json!({"finalizers": []}));
    sim.delete("t", true);
    sim.restart();
    sim.settle();
}

fn names(sim: &Sim) -> Vec<String> {
    sim.server().objects.keys().map(|(_, _, name)| name.clone()).collect()
}

#[test]
fn a_task_that_went_without_its_finalizer_leaves_only_what_it_published_to_keep() {
    let mut sim = Sim::stormy();
    sim.apply("t", &format!("commands: [{MAKE}, {{name: tidy, runOn: Always}}, {WITH_CLEANUP}]"));
    sim.settle();
    replace_and_prune(&mut sim);
    assert_eq!((sim.ran(), names(&sim)), ("make tidy".into(), vec!["kept".into()]));
    assert!(sim.has_event("CleanupIncomplete: The Task is removed with its cleanup undone: drop did not finish"));
}

#[test]
fn the_same_holds_in_the_middle_of_the_first_run() {
    let mut sim = Sim::stormy();
    sim.apply("t", "commands: [{name: long, args: ['0', '600']}]");
    sim.run_for(60);
    replace_and_prune(&mut sim);
    sim.assert_nothing_left();
    assert!(sim.has_event("LeftoversRemoved") && !sim.has_event("CleanupIncomplete"));
}

#[test]
fn a_restored_record_waits_for_its_task_however_long_that_takes() {
    let mut sim = Sim::stormy();
    let spec = format!("commands: [{MAKE}, {WITH_CLEANUP}]");
    sim.apply("t", &spec);
    sim.settle();
    sim.kill_operator();
    sim.server().objects.remove(&key("Task", "t"));
    sim.restore();
    let restored = names(&sim);
    sim.run_for(3600);
    assert_eq!(names(&sim), restored);
    sim.apply("t", &spec);
    sim.settle();
    assert_eq!((&*sim.ran(), &*sim.headline("t")), ("make", "Succeeded Succeeded"));
}

#[test]
fn a_task_that_is_re_created_at_once_carries_on_from_its_record() {
    let mut sim = Sim::stormy();
    let spec = format!("commands: [{MAKE}]");
    sim.apply("t", &spec);
    sim.settle();
    edit_metadata(&mut sim, json!({"finalizers": []}));
    sim.delete("t", false);
    sim.run_for(3);
    sim.apply("t", &spec);
    sim.settle();
    assert_eq!(sim.ran(), "make");
}

#[test]
fn a_cleanup_that_is_skipped_on_request_or_for_want_of_a_spec_is_reported() {
    let installed = || {
        let mut sim = Sim::stormy();
        sim.apply("t", &format!("commands: [{{name: make}}, {WITH_CLEANUP}]"));
        sim.settle();
        sim
    };
    let mut sim = installed();
    sim.request("t", "skip-cleanup", "true");
    sim.delete("t", false);
    sim.settle();
    assert!(sim.has_event("CleanupSkipped: drop did not run"));

    let mut sim = installed();
    sim.apply("t", &format!("commands: [{{name: make, dependsOn: [absent]}}, {WITH_CLEANUP}]"));
    // Otherwise the operator may write the record again, from the spec before.
    sim.settle();
    sim.server().delete(&key("Secret", "t.record.baton.run"));
    sim.delete("t", false);
    sim.settle();
    assert!(sim.has_event("drop did not finish, because the spec is invalid"));
}

#[test]
fn a_live_request_counts_once_beside_the_one_in_git() {
    let mut sim = Sim::stormy();
    sim.apply("t", "commands: [{name: a, approval: true}]");
    for (request, value) in [("run", "in-git"), ("approve", "1/a"), ("cancel", "0")] {
        sim.request("t", request, value);
    }
    sim.settle();
    for (request, value, ran, headline) in [
        ("run", "x", "a", "Waiting AwaitingApproval"),
        ("cancel", "2", "a", "Cancelled Cancelled"),
        ("resume", "x", "a", "Waiting AwaitingApproval"),
        ("approve", "3/a,4/a", "a a", "Succeeded Succeeded"),
        ("run", "y", "a a", "Waiting AwaitingApproval"),
        ("approve", "4/a", "a a a", "Succeeded Succeeded"),
        ("run", "x", "a a a", "Succeeded Succeeded"),
    ] {
        request_live(&mut sim, request, value);
        sim.settle();
        assert_eq!((&*sim.ran(), &*sim.headline("t")), (ran, headline), "{request}={value}");
    }
    sim.assert_at_rest();
}

#[test]
fn a_failed_job_says_whether_its_failure_is_tolerated() {
    let mut sim = Sim::stormy();
    sim.apply(
        "t",
        "commands:
          - {name: optional, args: ['1'], allowFailure: true}
          - {name: passes, allowFailure: true}
          - {name: retried, dependsOn: [optional, passes], args: ['1'], retry: {limit: 1}}",
    );
    sim.settle();
    let describe = |job: &Value| {
        let label = |key: &str| job["metadata"]["labels"][format!("baton.run/{key}")].as_str().unwrap_or("-");
        ["command", "attempt", "tolerated"].map(label).join(" ")
    };
    let mut jobs: Vec<String> = sim.server().all("Job").map(describe).collect();
    jobs.sort();
    assert_eq!(jobs, ["optional 1 AllowedToFail", "passes 1 -", "retried 1 Retried", "retried 2 -"]);
    assert_eq!(sim.status("t").commands["optional"].message, "exit code 1");
}
