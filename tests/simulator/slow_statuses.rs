//! A run whose statuses take longer to store than its commands take to run.

use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::{
    server::merge,
    sim::{Sim, Trouble},
};

/// A chain of commands of a second each, with these other fields.
fn chain(length: usize, fields: &Value) -> Sim {
    let mut sim = Sim::brisk();
    sim.link.slow_statuses = (1.0, SignedDuration::from_secs(2));
    sim.restart();
    let command = |index: usize| {
        let before = Vec::from_iter(index.checked_sub(1).map(|before| format!("c{before}")));
        let mut command = json!({"name": format!("c{index}"), "dependsOn": before, "args": ["0", "1"]});
        merge(&mut command, fields);
        command
    };
    sim.apply_value("t", json!({"commands": (0..length).map(command).collect::<Vec<_>>()}));
    sim
}

fn run_until_started(sim: &mut Sim, commands: usize) {
    for _ in 0..100_000 {
        if sim.kubernetes.ledger.starts.len() == commands {
            return;
        }
        sim.run_a_little(2);
    }
    panic!("only these started: {}", sim.ran());
}

#[test]
fn commands_go_on_while_progress_is_being_stored() {
    let mut sim = chain(20, &json!({"outputs": [{"name": "o"}]}));
    sim.settle();
    assert_eq!(sim.headline("t"), "Succeeded Succeeded");
    let starts: Vec<_> = sim.status("t").commands.values().map(|command| command.started_at.unwrap()).collect();
    let took = starts.iter().max().unwrap().duration_since(*starts.iter().min().unwrap());
    assert!(took.as_secs() <= 25, "the last of 20 commands started after {took:#} of the model's time");
}

#[test]
fn a_command_reads_what_the_one_before_it_left_in_a_secret() {
    let mut sim = chain(10, &json!({"inputs": [{"name": "IN", "secret": {"name": "s", "key": "k"}}]}));
    for index in 0..10 {
        sim.put_secret("s", "k", &index.to_string());
        run_until_started(&mut sim, index + 1);
    }
    let seen: String = sim.kubernetes.ledger.starts.iter().map(|start| start.env["IN"].as_str()).collect();
    assert_eq!(seen, "0123456789");
}

#[test]
fn a_log_that_was_read_meanwhile_is_not_needed_again_when_the_status_conflicts() {
    let mut sim = chain(2, &json!({"outputs": [{"name": "o", "source": "Log"}]}));
    sim.kubernetes.fixed_output = Some("x".into());
    run_until_started(&mut sim, 2);
    assert_eq!(sim.phases("t"), "c0:Waiting c1:Waiting");
    sim.server().logs.clear();
    sim.request("t", "note", "any edit");
    sim.settle();
    assert_eq!((&*sim.headline("t"), &*sim.ran()), ("Succeeded Succeeded", "c0 c1"));
}

#[test]
fn a_lock_that_is_freed_while_a_waiter_joins_the_queue_goes_to_that_waiter() {
    for (seed, tenths) in (0..4).flat_map(|seed| (0..30).map(move |tenths| (seed, tenths))) {
        let mut sim = Sim::new(seed, Trouble::default());
        sim.link.slow_statuses = (0.5, SignedDuration::from_secs(1));
        sim.restart();
        sim.apply("holder", "{lock: {name: l}, commands: [{name: a, args: ['0', '5']}]}");
        run_until_started(&mut sim, 1);
        let joins_at = sim.server().now + SignedDuration::from_millis(4000 + 100 * tenths);
        while sim.server().now < joins_at {
            sim.run_a_little(2);
        }
        sim.apply("waiter", "{lock: {name: l}, commands: [{name: b}]}");
        sim.settle();
        assert_eq!(sim.ran(), "a b", "joining after {tenths} tenths");
    }
}
