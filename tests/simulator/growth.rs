//! Shapes whose cost would grow with the square of their size. Calls are counted, and nothing is timed.

use serde_json::{Value, json};

use crate::sim::Sim;

fn calls(sim: &Sim, call: &str) -> usize {
    sim.server().calls.get(call).copied().unwrap_or(0)
}

/// Runs 60 commands that end one after another over ten seconds, in a Task as large as one of 1,000.
fn staggered(fields: &Value) -> Sim {
    let command = |index: usize| {
        let mut command = json!({"name": format!("c{index}"), "args": ["0", (4 + index / 6).to_string()]});
        crate::server::merge(&mut command, fields);
        command
    };
    let mut commands: Vec<Value> = (0..60).map(command).collect();
    commands[0]["workingDir"] = "x".repeat(300_000).into();
    let mut sim = Sim::brisk();
    sim.apply_value("t", json!({"commands": commands}));
    sim.settle();
    assert_eq!(sim.headline("t"), "Succeeded Succeeded");
    sim
}

#[test]
fn a_large_task_is_not_stored_for_each_long_command() {
    let sim = staggered(&json!({}));
    let (statuses, records) = (calls(&sim, "SetStatus Task"), calls(&sim, "Replace Secret"));
    assert!(statuses <= 10 && (2..=10).contains(&records), "{statuses} statuses, {records} records");
}

#[test]
fn a_large_task_is_not_stored_for_each_output() {
    let sim = staggered(&json!({"outputs": [{"name": "o"}]}));
    let (statuses, secrets) = (calls(&sim, "SetStatus Task"), calls(&sim, "Create Secret"));
    assert!(statuses <= 10, "{statuses} statuses");
    assert_eq!(secrets, 1 + 2 * 60, "the record, and an input and an output each");
}

#[test]
fn gathered_outputs_are_not_written_for_each_item() {
    let mut sim = Sim::brisk();
    sim.kubernetes.fixed_output = Some("x".into());
    let each = json!({"items": vec!["x"; 200], "parallelism": 10});
    sim.apply_value("t", json!({"commands": [{"name": "a", "forEach": each, "outputs": [{"name": "o"}]}]}));
    sim.settle();
    let outputs = sim.server().objects.keys().find(|key| key.2.contains("-out-")).unwrap().2.clone();
    assert_eq!(sim.secret(&outputs, "o").unwrap(), json!(vec!["x"; 200]).to_string());
    let run = sim.status("t").run.unwrap();
    let (writes, took) = (calls(&sim, "Replace Secret"), run.finished_at.unwrap().duration_since(run.started_at));
    assert!(writes <= 35 && took.as_secs() <= 12, "{writes} writes in {took:#} of the model's time");
}

#[test]
fn an_input_is_not_read_again_for_each_item_that_ends() {
    let mut sim = Sim::brisk();
    sim.put_secret("s", "k", "v");
    let inputs = json!([{"name": "IN", "secret": {"name": "s", "key": "k"}}]);
    let each = json!({"items": vec!["x"; 300], "parallelism": 50});
    sim.apply_value("t", json!({"commands": [{"name": "a", "forEach": each, "inputs": inputs}]}));
    sim.settle();
    assert_eq!(sim.headline("t"), "Succeeded Succeeded");
    assert!(calls(&sim, "Get Secret") <= 80, "{} reads", calls(&sim, "Get Secret"));
}

#[test]
fn a_run_reads_what_it_watches_again_only_when_that_changes() {
    let mut sim = Sim::brisk();
    let command = |index: usize| {
        let input = json!({"name": "IN", "secret": {"name": format!("s{index}"), "key": "k"}});
        let before = Vec::from_iter(index.checked_sub(1).map(|before| format!("c{before}")));
        json!({"name": format!("c{index}"), "inputs": [input], "dependsOn": before, "args": ["0", "1"]})
    };
    (0..20).for_each(|index| sim.put_secret(&format!("s{index}"), "k", "old"));
    sim.apply_value("t", json!({"rerunOn": ["InputChange"], "commands": (0..20).map(command).collect::<Vec<_>>()}));
    sim.run_for(15);
    assert!(sim.status("t").pending.is_none());
    sim.put_secret("s0", "k", "new");
    for _ in 0..3 {
        sim.run_for(1);
        assert!(sim.status("t").pending.is_some() && sim.status("t").run_number() == 1);
    }
    assert!(calls(&sim, "Get Secret") <= 20 * 8, "{} reads", calls(&sim, "Get Secret"));
    sim.settle();
    assert_eq!(sim.kubernetes.ledger.starts.len(), 40);
}

#[test]
fn a_settled_task_gets_no_pass_for_each_pod_that_is_pruned() {
    let mut sim = Sim::brisk();
    let each = json!({"items": vec!["x"; 50]});
    sim.apply_value("t", json!({"ttlAfterFinished": "1m", "commands": [{"name": "a", "forEach": each}]}));
    sim.run_for(50);
    sim.kubernetes.stopped = true;
    let before = sim.link.passes.get();
    sim.run_for(20);
    sim.kubernetes.stopped = false;
    let pods: Vec<_> = sim.server().all("Pod").map(crate::server::key_of).collect();
    assert_eq!((sim.server().all("Job").count(), pods.len()), (0, 50));
    for pod in &pods {
        sim.server().delete(pod);
        sim.run_for(1);
    }
    assert!(sim.link.passes.get() - before <= 5, "{} passes", sim.link.passes.get() - before);
    assert_eq!(sim.remembered_pods(), 0);
}

#[test]
fn pods_outside_the_scope_are_forgotten_when_they_go() {
    let mut sim = Sim::brisk();
    sim.apply("t", "commands: [{name: a}, {name: b, approval: true}]");
    sim.settle();
    sim.admit(false);
    assert_eq!(sim.remembered_pods(), 1);
    let jobs: Vec<_> = sim.server().all("Job").map(crate::server::key_of).collect();
    jobs.iter().for_each(|job| sim.server().delete(job));
    sim.settle();
    assert_eq!(sim.remembered_pods(), 0);
}

/// Goes on until this many items of a long `forEach`, one at a time, have ended.
fn gathering(settings: &str, ended: usize) -> Sim {
    let mut sim = Sim::brisk();
    sim.kubernetes.fixed_output = Some("x".into());
    let each = json!({"items": vec!["x"; 5000], "parallelism": 1});
    sim.apply("t", &format!("{{{settings} commands: [{{name: a, forEach: {each}, outputs: [{{name: o}}]}}]}}"));
    while sim.kubernetes.ledger.starts.len() < ended {
        sim.run_a_little(2);
    }
    sim.kubernetes.no_nodes = true;
    sim.run_for(1);
    sim
}

fn gathered(sim: &Sim) -> u32 {
    sim.status("t").commands["a"].items.as_ref().unwrap().succeeded
}

#[test]
fn outputs_do_not_wait_to_be_gathered_past_a_shutdown_or_with_fail_fast() {
    let mut sim = gathering("", 3);
    assert_eq!(gathered(&sim), 1);
    sim.wind_up();
    sim.run_for(0);
    assert_eq!(gathered(&sim), 3);
    assert_eq!(gathered(&gathering("failFast: true,", 3)), 3);
}

const WATCHING: &str = "{rerunOn: [InputChange], commands: [
    {name: a, args: ['0', '5']},
    {name: b, dependsOn: [a], inputs: [{name: IN, secret: {name: s, key: k}}], args: ['0', '60']}]}";

#[test]
fn a_run_notes_a_source_that_it_used_before_the_watch_told_of_it() {
    let mut sim = Sim::brisk();
    sim.apply("t", WATCHING);
    sim.run_for(2);
    sim.speeds[3] = 0.0;
    for value in ["first", "second"] {
        sim.put_secret("s", "k", value);
        sim.run_for(10);
    }
    sim.speeds[3] = 1.0;
    sim.settle();
    assert_eq!(sim.ran(), "a b a b");
}

#[test]
fn a_source_that_could_not_be_read_during_a_run_is_read_again() {
    let mut sim = Sim::brisk();
    sim.put_secret("s", "k", "first");
    sim.apply("t", WATCHING);
    sim.run_for(10);
    sim.server().hidden = Some("s");
    sim.put_secret("s", "k", "second");
    sim.run_for(1);
    sim.server().hidden = None;
    sim.run_for(10);
    assert!(sim.status("t").pending.is_some());
}
