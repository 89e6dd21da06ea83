//! The limits that are met only while a Task runs, each at its edge.

use baton_operator::api::Reason;
use serde_json::json;

use crate::{
    server::key_of,
    sim::{Sim, Trouble},
};

fn calm() -> Sim {
    Sim::new(0, Trouble::default())
}

#[test]
fn inputs_fit_a_variable_or_a_secret() {
    let table = [
        ("Env", 128 * 1024 - 16 - 2, "a:Succeeded"),
        ("Env", 128 * 1024 - 16 - 1, "a:Failed/InputInvalid"),
        ("File", 1024 * 1024, "a:Succeeded"),
        ("File", 1024 * 1024 + 1, "a:Failed/InputTooLarge"),
    ];
    for (delivery, bytes, phases) in table {
        let mut sim = calm();
        sim.put_secret("s", "k", &"x".repeat(bytes));
        sim.apply(
            "t",
            &format!("commands: [{{name: a, inputs: [{{name: IN, secret: {{name: s, key: k}}, as: {delivery}}}]}}]"),
        );
        sim.settle();
        assert_eq!(sim.phases("t"), phases, "{bytes} bytes as {delivery}");
    }
}

#[test]
fn outputs_are_shown_and_kept_up_to_their_limits() {
    let table = [
        (1024, "", "a:Succeeded", 1),
        (1025, "", "a:Succeeded", 0),
        (900 * 1024, "", "a:Succeeded", 0),
        (900 * 1024 + 1, "", "a:Failed/OutputTooLarge", 0),
        ((900 * 1024 - 7) / 2, "forEach: {items: [a, b]},", "a:Succeeded", 0),
        ((900 * 1024 - 7) / 2 + 1, "forEach: {items: [a, b]},", "a:Failed/ItemsFailed", 0),
    ];
    for (bytes, each, phases, shown) in table {
        let mut sim = calm();
        sim.kubernetes.fixed_output = Some("x".repeat(bytes));
        sim.apply("t", &format!("commands: [{{name: a, {each} outputs: [{{name: o, public: true, source: Log}}]}}]"));
        sim.settle();
        assert_eq!((&*sim.phases("t"), sim.status("t").commands["a"].outputs.len()), (phases, shown), "{bytes} bytes");
    }
}

#[test]
fn an_output_gives_at_most_ten_thousand_items_of_which_a_thousand_are_open() {
    for (count, reason, jobs) in [(10_000, Some(Reason::Unschedulable), 1000), (10_001, Some(Reason::InputInvalid), 0)]
    {
        let mut sim = calm();
        sim.kubernetes.fixed_output = Some(json!(vec![0; count]).to_string());
        sim.apply("t", "commands: [{name: a, outputs: [{name: o}]}, {name: b, approval: true, forEach: {output: {command: a, name: o}, parallelism: 5000}}]");
        sim.settle();
        sim.kubernetes.stopped = true;
        sim.request("t", "approve", "1/b");
        sim.run_for(60);
        let status = sim.status("t");
        assert_eq!((status.commands["b"].reason, sim.server().all("Job").count() - 1), (reason, jobs));
        assert!(json!(status).to_string().len() < 4000);
    }
}

#[test]
fn a_command_says_that_another_has_all_the_open_items() {
    let mut sim = calm();
    sim.kubernetes.stopped = true;
    let each = |count: usize| json!({"items": vec!["x"; count], "parallelism": 1000});
    sim.apply_value("t", json!({"commands": [{"name": "a", "forEach": each(1000)}, {"name": "b", "forEach": each(1), "approval": true}]}));
    sim.run_for(5);
    sim.request("t", "approve", "1/b");
    sim.run_for(5);
    assert_eq!(sim.status("t").commands["b"].reason, Some(Reason::WaitingForSlot));
}

#[test]
fn a_lock_that_changes_hands_quickly_costs_its_waiters_few_writes() {
    let mut sim = calm();
    sim.speeds = [1.0; 6];
    (0..30).for_each(|index| sim.apply(&format!("t{index}"), "{lock: {name: l}, commands: [{name: a}]}"));
    sim.settle();
    assert_eq!(sim.kubernetes.ledger.starts.len(), 30);
    assert!(sim.server().writes < 30 * 17, "{} writes", sim.server().writes);
}

#[test]
fn a_pod_that_never_starts_is_replaced_twenty_times() {
    let mut sim = calm();
    sim.kubernetes.no_nodes = true;
    sim.apply("t", "commands: [{name: a}]");
    for replaced in 0..=20 {
        sim.run_for(70);
        let command = &sim.status("t").commands["a"];
        assert_eq!((command.attempts.count, command.attempts.replaced, command.phase.is_final()), (1, replaced, false));
        let pods: Vec<_> = sim.server().all("Pod").map(key_of).collect();
        pods.iter().for_each(|pod| sim.server().delete(pod));
    }
    sim.settle();
    assert_eq!(sim.phases("t"), "a:Failed/StartTimeout");
}

#[test]
fn the_last_thousand_requests_are_remembered() {
    for (others, runs) in [(999, 1), (1000, 2)] {
        let mut sim = calm();
        sim.apply("t", "{trigger: Manual, commands: [{name: a}]}");
        sim.request("t", "run", "first");
        sim.settle();
        let age = |task: &mut serde_json::Value| {
            task["status"]["journal"]["seenRequests"]
                .as_array_mut()
                .unwrap()
                .extend((1..others).map(|it| json!(it.to_string())));
            task["metadata"]["annotations"] = json!({});
        };
        sim.server().update(&crate::sim::key("Task", "t"), age).unwrap();
        for (request, value) in [("mark-succeeded", "last"), ("run", "first")] {
            sim.request("t", request, value);
            sim.settle();
        }
        assert_eq!(sim.kubernetes.ledger.starts.len(), runs);
    }
}

#[test]
fn the_first_twenty_waiters_are_told_of_each_holder() {
    let mut sim = calm();
    for index in 0..=22 {
        sim.apply(&format!("t{index}"), "{lock: {name: l}, commands: [{name: a, approval: true}]}");
        sim.run_for(1);
    }
    sim.request("t0", "approve", "1/a");
    sim.settle();
    assert_eq!(sim.status("t21").message, "lock l is held by Task t1");
    assert_eq!(sim.status("t22").message, "lock l was held by Task t0 when this Task joined a long queue");
}
