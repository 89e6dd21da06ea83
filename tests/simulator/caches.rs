//! A command's `cache`: which commands a new run keeps.

use jiff::SignedDuration;

use crate::sim::{Sim, key};

/// Runs the Task `t` once more, and returns the commands that started.
fn after(sim: &mut Sim, change: impl FnOnce(&mut Sim)) -> String {
    let (known, run) = (sim.kubernetes.ledger.starts.len(), sim.status("t").run_number());
    change(sim);
    sim.settle();
    assert_eq!(sim.status("t").run_number(), run + 1);
    sim.ran().split(' ').skip(known).collect::<Vec<_>>().join(" ")
}

fn request(sim: &mut Sim) {
    let value = sim.status("t").run_number().to_string();
    sim.request("t", "run", &value);
}

fn started(spec: &str) -> Sim {
    let mut sim = Sim::stormy();
    sim.put_secret("input", "k", "1");
    sim.apply("t", spec);
    sim.settle();
    sim
}

#[test]
fn a_kept_command_hands_on_its_outputs_run_after_run() {
    let mut sim = started(
        "{historyLimit: 0, commands: [{name: a, cache: {}, outputs: [{name: o}]}, \
         {name: b, inputs: [{name: IN, output: {command: a, name: o}}]}]}",
    );
    for _ in 0..3 {
        assert_eq!(after(&mut sim, request), "b");
    }
    let starts = &sim.kubernetes.ledger.starts;
    assert_eq!((&*sim.phases("t"), &starts[4].env["IN"]), ("a:Succeeded/Kept b:Succeeded", &starts[0].output));
    assert_eq!(after(&mut sim, |sim| sim.request("t", "run", "no-cache-1")), "a b");
    assert_eq!(after(&mut sim, request), "b");

    let is_of_outputs = |secret: &&serde_json::Value| secret["metadata"]["labels"]["baton.run/role"] == "outputs";
    let outputs: Vec<_> = sim.server().all("Secret").filter(is_of_outputs).map(crate::server::key_of).collect();
    outputs.iter().for_each(|secret| sim.server().delete(secret));
    assert_eq!(after(&mut sim, request), "a b");
}

#[test]
fn only_the_params_that_are_named_count() {
    let spec = |a: u8, b: u8| {
        format!(
            "{{params: {{A: '{a}', B: '{b}'}}, commands: [{{name: none, cache: {{params: []}}}}, \
             {{name: one, dependsOn: [none], cache: {{params: [A]}}}}, {{name: all, dependsOn: [one], cache: {{}}}}]}}"
        )
    };
    let mut sim = started(&spec(1, 1));
    assert_eq!(after(&mut sim, |sim| sim.apply("t", &spec(1, 2))), "all");
    assert_eq!(after(&mut sim, |sim| sim.apply("t", &spec(2, 2))), "one all");
    assert_eq!(after(&mut sim, request), "");
}

#[test]
fn what_input_change_would_watch_counts() {
    let reads = [
        "inputs: [{name: IN, secret: {name: input, key: k}}]",
        "envFrom: [{secretRef: {name: input}}]",
        "pod: {volumes: [{name: v, secret: {secretName: input}}]}",
        "steps: [{name: s, script: x, envFrom: [{secretRef: {name: input}}]}]",
    ];
    for read in reads {
        let mut sim = started(&format!("commands: [{{name: a, cache: {{}}, {read}}}]"));
        assert_eq!(after(&mut sim, request), "", "{read}");
        sim.put_secret("input", "k", "2");
        assert_eq!(after(&mut sim, request), "a", "{read}");
    }
}

#[test]
fn a_result_is_kept_only_if_nothing_around_it_ran() {
    for (commands, second_run) in [
        ("{name: a}, {name: b, dependsOn: [a], cache: {}}", "a b"),
        ("{name: a, when: 'false'}, {name: b, dependsOn: [a], cache: {}}", ""),
        ("{name: a, when: 'run.number > 1'}, {name: b, dependsOn: [a], cache: {}}", "a b"),
        ("{name: a, cache: {}}, {name: b, dependsOn: [a], args: ['1']}", "b"),
        ("{name: a, cache: {}}, {name: b, dependsOn: [a], args: ['1']}, {name: undo, runOn: Failure}", "a b undo"),
        ("{name: a, cache: {}, allowFailure: true, args: ['1']}", "a"),
        ("{name: a, cache: {}, forEach: {items: [p, q]}}", ""),
    ] {
        assert_eq!(after(&mut started(&format!("commands: [{commands}]")), request), second_run, "{commands}");
    }
}

#[test]
fn the_age_of_a_result_counts_from_the_run_that_made_it() {
    let mut sim = started("commands: [{name: a, cache: {maxAge: 10h}}]");
    for expected in ["", "", "a", ""] {
        sim.server().now += SignedDuration::from_hours(4);
        assert_eq!(after(&mut sim, request), expected);
    }
}

#[test]
fn a_result_with_no_age_to_reach_is_not_even_kept_by_resume() {
    let mut sim = started(
        "{workspace: {size: 1Gi}, commands: [{name: free}, {name: a, cache: {maxAge: 0s}}, {name: b, dependsOn: [a]}, \
         {name: c, dependsOn: [b, free], args: ['1']}]}",
    );
    assert_eq!(after(&mut sim, |sim| sim.request("t", "resume", "1")), "a b c");
}

#[test]
fn adding_a_cache_starts_no_run_and_a_lost_record_keeps_nothing_unproven() {
    let spec = |cache: &str| {
        format!("commands: [{{name: a, {cache}}}, {{name: b, envFrom: [{{secretRef: {{name: input}}}}], {cache}}}]")
    };
    let mut sim = started(&spec(""));
    sim.apply("t", &spec("cache: {}"));
    sim.settle();
    assert_eq!(after(&mut sim, request), "b");
    assert_eq!(after(&mut sim, request), "");
    sim.server().delete(&key("Secret", "t.record.baton.run"));
    sim.settle();
    assert_eq!(after(&mut sim, request), "b");
}

#[test]
fn a_param_that_the_definition_reads_counts_though_the_cache_does_not_name_it() {
    let spec = |value: u8| {
        format!(
            "{{params: {{B: '{value}'}}, parallelism: 1, commands: [{{name: blind, cache: {{params: []}}}}, \
             {{name: input, cache: {{params: []}}, inputs: [{{name: I, param: B}}]}}, \
             {{name: variable, dependsOn: [blind], cache: {{params: []}}, env: [{{name: E, value: $(B)}}]}}]}}"
        )
    };
    let ran = after(&mut started(&spec(1)), |sim| sim.apply("t", &spec(2)));
    assert!(["input variable", "variable input"].contains(&&*ran), "{ran}");
}
