//! Tasks that depend on Tasks.

use baton_operator::api::ConditionType;

use crate::{
    seeds,
    sim::{Sim, Trouble},
};

fn apply(sim: &mut Sim, name: &str, settings: &str, command: &str) {
    let short = name.rsplit('/').next().unwrap();
    sim.apply(name, &format!("{{{settings} commands: [{{name: {short}, {command}}}]}}"));
}

#[test]
fn a_task_says_what_it_waits_for_and_recovers_by_itself() {
    let on_up = "params: {V: '2'}, dependsOn: [{task: up, matchParams: [V]}],";
    let table = [
        ("other", "", "", on_up, "DependencyNotFound", false),
        ("up", "params: {V: '2'},", "args: ['9']", on_up, "DependencyFailed", true),
        ("up", "params: {V: '1'},", "args: ['9']", on_up, "DependencyNotReady", false),
        ("up", "params: {V: '1'},", "", on_up, "DependencyNotReady", false),
        ("up", "params: {V: '2'}, suspend: true,", "", on_up, "DependencyNotReady", false),
        ("up", "dependsOn: [{task: down}],", "", on_up, "DependencyCycle", true),
        ("far/up", "", "", "dependsOn: [{task: up, namespace: far}],", "DependencyNotFound", false),
    ];
    for (name, settings, command, down, reason, stalled) in table {
        let mut sim = Sim::stormy();
        apply(&mut sim, name, settings, command);
        apply(&mut sim, "down", down, "");
        apply(&mut sim, "last", "dependsOn: [{task: down}],", "");
        sim.settle();
        assert_eq!(sim.headline("down"), format!("Waiting {reason}"), "{settings}");
        assert_eq!(
            ["down", "last"].map(|task| sim.status(task).is(ConditionType::Stalled)),
            [stalled; 2],
            "{settings}"
        );
        assert!(reason != "DependencyCycle" || sim.status("down").message.ends_with("down -> up -> down"));
        sim.assert_at_rest();
        apply(&mut sim, &name.replace("other", "up"), "params: {V: '2'}, allowDependentsFrom: [ns],", "");
        sim.settle();
        assert!(sim.ran().ends_with("up down last"), "{settings}: {}", sim.ran());
    }
}

#[test]
fn tasks_that_are_applied_together_run_in_order() {
    for seed in seeds(20) {
        let mut sim = Sim::new(seed, Trouble::HARMLESS);
        for (value, expected) in [(1, "a b c"), (2, "a b c a c")] {
            let mut tasks = [
                ("a", format!("params: {{V: '{value}'}},")),
                ("b", "dependsOn: [{task: a}],".into()),
                ("c", format!("params: {{V: '{value}'}}, dependsOn: [{{task: b}}],")),
            ];
            sim.rng.shuffle(&mut tasks);
            for (name, settings) in tasks {
                apply(&mut sim, name, &settings, "args: ['0', '10']");
                sim.run_for(1);
            }
            sim.settle();
            assert_eq!(sim.ran(), expected);
        }
        sim.delete("a", false);
        sim.settle();
        assert_eq!(sim.headline("b"), "Succeeded Succeeded");
    }
}

#[test]
fn a_rerun_upstream_reruns_each_task_of_a_diamond_once_and_hands_on_new_outputs() {
    for seed in seeds(20) {
        let mut sim = Sim::new(seed, Trouble::HARMLESS);
        apply(&mut sim, "a", "", "outputs: [{name: o}]");
        apply(&mut sim, "b", "rerunOn: [DependencyRun], dependsOn: [{task: a}],", "");
        apply(
            &mut sim,
            "c",
            "rerunOn: [InputChange], dependsOn: [{task: b}],",
            "inputs: [{name: IN, output: {task: a, command: a, name: o}}]",
        );
        sim.settle();
        if seed % 2 == 0 {
            sim.restore();
        }
        sim.run_for(20);
        sim.request("a", "run", "again");
        sim.settle();
        assert_eq!(sim.ran(), "a b c a b c");
        let starts = &sim.kubernetes.ledger.starts;
        assert_eq!([&starts[2].env["IN"], &starts[5].env["IN"]], [&starts[0].output, &starts[3].output]);
    }
}

#[test]
fn dependents_are_cleaned_up_first() {
    for seed in seeds(10) {
        let mut sim = Sim::new(seed, Trouble::HARMLESS);
        let mut names = ["a", "b", "c"];
        for (name, settings) in names.iter().zip(["", "dependsOn: [{task: a}],", "dependsOn: [{task: b}],"]) {
            apply(&mut sim, name, settings, "runOn: Delete");
        }
        sim.settle();
        sim.rng.shuffle(&mut names);
        for name in names {
            sim.delete(name, seed % 2 == 0);
            sim.run_for(1);
        }
        sim.settle();
        assert_eq!(sim.ran(), "c b a");
        sim.assert_nothing_left();
    }
}

#[test]
fn tasks_that_are_waiting_learn_of_a_cycle_that_another_closes() {
    for seed in seeds(10) {
        let mut sim = Sim::new(seed, Trouble::HARMLESS);
        let names = ["a", "b", "c"];
        apply(&mut sim, "gate", "suspend: true,", "");
        for (name, upstream) in names.iter().zip(["gate", "a", "b"]) {
            apply(&mut sim, name, &format!("dependsOn: [{{task: {upstream}}}],"), "");
        }
        for (upstream, reason) in
            [("gate", "DependencyNotReady"), ("c", "DependencyCycle"), ("gate", "DependencyNotReady")]
        {
            apply(&mut sim, "a", &format!("suspend: {}, dependsOn: [{{task: {upstream}}}],", seed % 2 == 0), "");
            sim.settle();
            assert_eq!(["b", "c"].map(|name| sim.status(name).reason.unwrap().to_string()), [reason; 2]);
        }
    }
}
