//! An approval or a mark counts only for the work that it was made for.

use crate::sim::Sim;

fn migration(version: u32, more: &str) -> String {
    format!("{{params: {{V: '{version}'}}, commands: [{{name: migrate, approval: true}}], {more}}}")
}

/// The versions that have been migrated to, once everything is at rest.
fn migrated(sim: &mut Sim) -> String {
    sim.settle();
    sim.kubernetes.ledger.starts.iter().map(|start| start.env["V"].as_str()).collect::<Vec<_>>().join(" ")
}

/// A Task whose first run was approved and has succeeded.
fn installed() -> Sim {
    let mut sim = Sim::stormy();
    sim.apply("t", &migration(1, ""));
    sim.request("t", "approve", "1/migrate");
    assert_eq!(migrated(&mut sim), "1");
    sim
}

#[test]
fn an_approval_reaches_no_run_that_was_not_yet_due() {
    let mut sim = installed();
    sim.request("t", "approve", "2/migrate,3/migrate");
    sim.settle();
    sim.apply("t", &migration(2, ""));
    assert_eq!((&*migrated(&mut sim), &*sim.headline("t")), ("1", "Waiting AwaitingApproval"));
    sim.request("t", "approve", "2/migrate");
    assert_eq!(migrated(&mut sim), "1 2");

    sim.apply("t", &migration(3, ""));
    sim.settle();
    // As a GitOps tool would.
    sim.request("t", "approve", "2/migrate,3/migrate");
    assert_eq!((&*migrated(&mut sim), &*sim.headline("t")), ("1 2", "Waiting AwaitingApproval"));
}

#[test]
fn an_early_approval_is_explained_and_counts_once_it_is_made_again() {
    let mut sim = installed();
    sim.request("t", "approve", "2/migrate");
    sim.settle();
    sim.apply("t", &migration(2, ""));
    assert_eq!(migrated(&mut sim), "1");
    assert!(sim.status("t").message.contains("remove the annotation and set it again"), "{}", sim.status("t").message);
    for value in ["", "2/migrate"] {
        sim.request("t", "approve", value);
        sim.settle();
    }
    assert_eq!(migrated(&mut sim), "1 2");
}

#[test]
fn an_approval_of_a_due_run_holds_for_the_spec_that_it_then_had() {
    for (started_version, expected) in [(2, "1 2"), (3, "1")] {
        let mut sim = installed();
        sim.apply("t", &migration(2, "suspend: true"));
        sim.request("t", "approve", "2/migrate");
        sim.settle();
        sim.apply("t", &migration(started_version, ""));
        assert_eq!(migrated(&mut sim), expected);
    }
}

#[test]
fn an_approval_does_not_outlast_the_run_being_due() {
    let mut sim = installed();
    sim.apply("t", &migration(2, "suspend: true"));
    sim.request("t", "approve", "2/migrate");
    for version in [1, 2] {
        sim.settle();
        sim.apply("t", &migration(version, ""));
    }
    assert_eq!(migrated(&mut sim), "1");
}

#[test]
fn a_delete_command_is_approved_only_once_the_task_is_being_deleted() {
    let mut sim = Sim::stormy();
    sim.apply("t", "commands: [{name: a}, {name: drop, runOn: Delete, approval: true}]");
    sim.settle();
    sim.request("t", "approve", "2/drop,early");
    sim.settle();
    sim.delete("t", false);
    sim.run_for(60);
    assert_eq!(sim.ran(), "a");
    sim.request("t", "approve", "2/drop");
    sim.settle();
    assert_eq!(sim.ran(), "a drop");
}

#[test]
fn a_waiting_mark_does_not_pass_a_newer_spec_off_as_done() {
    let spec = |version: u32| format!("{{params: {{V: '{version}'}}, commands: [{{name: a, args: ['0', '60']}}]}}");
    let mut sim = Sim::stormy();
    sim.apply("t", &spec(1));
    sim.run_for(20);
    sim.request("t", "mark-succeeded", "done by hand");
    sim.run_for(10);
    sim.apply("t", &spec(2));
    assert_eq!(migrated(&mut sim), "1 2");
    assert_eq!(sim.status("t").handled_requests.mark_succeeded, None);
}
