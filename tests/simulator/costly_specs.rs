//! Small specs that multiply into much work, and where that work ends. Nothing is timed.

use baton_operator::spec;
use serde_json::{Value, json};

use crate::sim::Sim;

fn many(count: usize, entry: impl Fn(usize) -> Value) -> Value {
    (0..count).map(entry).collect()
}

#[test]
fn a_mistake_in_defaults_is_not_listed_for_every_command() {
    let mounts = many(30, |index| json!({"name": "unknown", "mountPath": format!("/{index}")}));
    let commands = many(100, |index| json!({"name": format!("c{index}")}));
    let spec = json!({"defaults": {"image": "image", "volumeMounts": mounts}, "commands": commands});
    assert_eq!(spec::compile("t", serde_json::from_value(spec).unwrap()).unwrap_err().len(), 1000);
}

#[test]
fn a_large_value_is_not_copied_for_each_input_that_names_it() {
    let mut sim = Sim::brisk();
    sim.put_secret("s", "k", &"x".repeat(100_000));
    let input = |index| json!({"name": format!("f{index}"), "as": "File", "secret": {"name": "s", "key": "k"}});
    sim.apply_value("t", json!({"commands": [{"name": "a", "inputs": many(1000, input)}]}));
    sim.settle();
    assert_eq!(sim.phases("t"), "a:Failed/InputTooLarge");
    assert!(sim.status("t").commands["a"].message.contains("more than 4 MiB"));
}

#[test]
fn a_job_that_no_api_server_would_read_is_not_built() {
    let mut sim = Sim::brisk();
    sim.kubernetes.stopped = true;
    let sidecars = many(31, |index| json!({"name": format!("s{index}"), "image": "image"}));
    let commands = json!([{"name": "a", "pod": {"sidecars": sidecars}}]);
    sim.apply_value("t", json!({"params": {"P": "x".repeat(100_000)}, "commands": commands}));
    sim.run_for(1);
    assert_eq!((&*sim.phases("t"), sim.server().all("Job").count()), ("a:Failed/PodRefused", 0));
}
