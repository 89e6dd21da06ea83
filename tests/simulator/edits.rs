//! Which edits start a run, and what an edit with an unknown field does.

use baton_operator::api::{Cause, Reason};
use serde_json::{Value, json};

use crate::sim::{Sim, key};

/// A migration, with these settings, and a notifier with those.
fn release(migrate: &str, notify: &str) -> String {
    format!("commands: [{{name: migrate, {migrate}}}, {{name: notify, runOn: Always, {notify}}}]")
}

/// What has run once each of the specs has been applied in turn.
fn ran_after(specs: &[String]) -> String {
    let mut sim = Sim::stormy();
    for spec in specs {
        sim.apply("t", spec);
        sim.settle();
    }
    sim.ran()
}

#[test]
fn after_a_success_handlers_approvals_and_security_contexts_are_not_the_work() {
    let sidecar = |context: &str| format!("pod: {{sidecars: [{{name: s, image: image, {context}}}]}}");
    let edits = [
        (release("", "workingDir: /typo"), release("", "workingDir: /fixed")),
        (release("", ""), release("", "}, {name: undo, runOn: Failure")),
        (release("", "}, {name: undo, runOn: Failure"), release("", "")),
        (release("", ""), release("approval: true", "")),
        (release("", ""), release("securityContext: {runAsUser: 7}, pod: {securityContext: {fsGroup: 7}}", "")),
        (release(&sidecar(""), ""), release(&sidecar("securityContext: {runAsUser: 7}"), "")),
    ];
    for (before, after) in edits {
        let mut sim = Sim::stormy();
        for spec in [&before, &after] {
            sim.apply("t", spec);
            sim.settle();
        }
        assert_eq!((sim.status("t").run_number(), &*sim.ran()), (1, "migrate notify"), "{after}");
    }
}

#[test]
fn a_handler_that_failed_alone_runs_again_alone_once_it_is_fixed() {
    assert_eq!(ran_after(&[release("", "args: ['1']"), release("", "")]), "migrate notify notify");
    let with_new_work = [release("", "args: ['1']"), release("workingDir: /new", "")];
    assert_eq!(ran_after(&with_new_work), "migrate notify migrate notify");
}

#[test]
fn editing_a_handler_does_not_repeat_work_that_failed() {
    let failed = release("args: ['1']", "");
    assert_eq!(ran_after(&[failed.clone(), release("args: ['1']", "workingDir: /fixed")]), "migrate notify");
    let with_another_user = release("args: ['1'], securityContext: {runAsUser: 7}", "");
    assert_eq!(ran_after(&[failed, with_another_user]), "migrate notify migrate notify");
}

#[test]
fn what_only_a_handler_reads_is_no_input_change() {
    let mut sim = Sim::stormy();
    sim.apply("t", &format!("rerunOn: [InputChange]\n{}", release("", "inputs: [{secret: {name: chat}}]")));
    for url in ["old", "rotated"] {
        sim.put_secret("chat", "URL", url);
        sim.settle();
    }
    assert_eq!(sim.ran(), "migrate notify");
}

#[test]
fn resume_keeps_a_command_whose_security_context_changed() {
    let spec = |user: u32, code: u32| {
        let commands = format!("[{{name: a}}, {{name: b, dependsOn: [a], args: ['{code}']}}]");
        format!("{{defaults: {{securityContext: {{runAsUser: {user}}}}}, commands: {commands}}}")
    };
    let mut sim = Sim::stormy();
    sim.apply("t", &spec(1, 1));
    sim.settle();
    sim.apply("t", &spec(2, 0));
    sim.request("t", "resume", "now");
    sim.settle();
    assert_eq!((&*sim.headline("t"), &*sim.ran()), ("Succeeded Succeeded", "a b b"));
}

#[test]
fn on_param_change_runs_on_creation_and_then_for_params_alone() {
    let spec = |version: &str, settings: &str| {
        format!("{{trigger: OnParamChange, params: {{V: '{version}'}}, commands: [{{name: a, {settings}}}]}}")
    };
    let long = |last: &str| "x".repeat(500) + last;
    let steps = [
        (spec("1", ""), 1),
        (spec("1", "workingDir: /other"), 1),
        (spec("2", "args: ['1']"), 2),
        (spec("2", ""), 2),
        (spec("1", ""), 3),
        (spec(&long("a"), ""), 4),
        (spec(&long("b"), ""), 5),
    ];
    let mut sim = Sim::stormy();
    for (spec, runs) in steps {
        sim.apply("t", &spec);
        sim.settle();
        assert_eq!((sim.status("t").run_number(), sim.kubernetes.ledger.starts.len()), (runs, runs as usize), "{spec}");
    }
    assert_eq!(sim.status("t").run.unwrap().cause, Cause::SpecChange);
}

#[test]
fn an_unknown_field_stops_the_task_and_names_the_one_that_was_meant() {
    let table = [
        ("commands: [{name: a}, {name: drop, runon: Delete}]", "spec.commands[1].runon", "runOn"),
        ("{suspended: true, commands: [{name: a}]}", "spec.suspended", "suspend"),
        ("{defaults: {retry: {limits: 1}}, commands: [{name: a}]}", "spec.defaults.retry.limits", "limit"),
        ("commands: [{name: a, pod: {nodeSelecter: {a: b}}}]", "spec.commands[0].pod.nodeSelecter", "nodeSelector"),
        (
            "commands: [{name: a, pod: {volumes: [{name: v, secret: {secretName: s, items: [{key: k, paths: p}]}}]}}]",
            "spec.commands[0].pod.volumes[0].secret.items[0].paths",
            "path",
        ),
    ];
    for (spec, path, meant) in table {
        let mut sim = Sim::stormy();
        sim.apply("t", spec);
        sim.settle();
        let expected = format!("{path}: unknown field; did you mean {meant:?}?");
        assert_eq!((sim.status("t").message, &*sim.ran()), (expected, ""));
        assert_eq!(sim.headline("t"), "Failed InvalidSpec");
    }
}

#[test]
fn a_field_that_slipped_out_of_the_spec_stops_the_task() {
    let mut sim = Sim::stormy();
    sim.put("Task", "t", json!({"suspend": true, "spec": {"commands": [{"name": "a", "image": "image"}]}}));
    sim.settle();
    assert_eq!((&*sim.status("t").message, &*sim.ran()), ("suspend: unknown field; it belongs in spec", ""));
}

#[test]
fn a_task_that_is_deleted_with_an_unknown_field_cleans_up_as_its_last_run_would() {
    let mut sim = Sim::stormy();
    sim.apply("t", "commands: [{name: a}, {name: drop, runOn: Delete}]");
    sim.settle();
    sim.server().update(&key("Task", "t"), |task: &mut Value| task["spec"]["commands"][1]["wen"] = "x".into()).unwrap();
    sim.settle();
    assert_eq!(sim.status("t").reason, Some(Reason::InvalidSpec));
    sim.delete("t", false);
    sim.settle();
    assert_eq!(sim.ran(), "a drop");
}
