//! Bad specs: each gets a message with the field and the cause, and nothing of it runs.

use baton_cluster_tests::*;

/// The message for a spec, whether the API server refuses it or the operator does.
fn refusal(ns: &Namespace, name: &str, spec: &str) -> String {
    if let Err((code, refusal)) = api::try_apply(&ns.path("tasks", name), &ns.manifest(name, spec)) {
        assert_ne!(code, 0, "{refusal}");
        return refusal;
    }
    let status = ns.named(name).status();
    assert_eq!((text(&status["phase"]), text(&status["reason"])), ("Failed", "InvalidSpec"), "{spec}");
    assert_eq!(true_conditions(&status), ["Stalled"], "{spec}");
    text(&status["message"]).into()
}

#[test]
fn a_bad_command_stops_its_whole_task_and_no_other() {
    let ns = Namespace::new();
    let nested = format!("{{name: b, when: '{}true{}'}}", "(".repeat(900), ")".repeat(900));
    let axis = json!(Vec::from_iter((0..101).map(|item| item.to_string())));
    let matrix = format!("{{name: b, forEach: {{matrix: {{A: {axis}, B: {axis}}}}}}}");
    let cases: &[(&str, &[&str])] = &[
        ("{name: b, dependsOn: [nope]}", &["dependsOn", "nope"]),
        ("{name: b, dependsOn: [c]}, {name: c, dependsOn: [b]}", &["cycle", "b -> c"]),
        ("{name: b, dependsOn: [b]}", &["dependsOn"]),
        ("{name: fine}", &["uplicate", "fine"]),
        ("{name: Upper_Case}", &["name", "Upper_Case"]),
        ("{name: b, script: x, command: [x]}", &["script", "command"]),
        ("{name: b, timeout: 5 minutes}", &["timeout"]),
        ("{name: b, timeout: 99999999999999999999h}", &["timeout"]),
        ("{name: b, retry: {limit: -1}}", &["retry.limit"]),
        ("{name: b, retry: {limit: 1, backoff: soon}}", &["backoff"]),
        ("{name: b, scrypt: x}", &["scrypt"]),
        ("{name: b, when: 'params.'}", &["when"]),
        ("{name: b, when: 'commands.nope.phase == \"Failed\"'}", &["when", "nope"]),
        (&nested, &["when"]),
        (&matrix, &["matrix", "10"]),
        ("{name: b, dependsOn: [c]}, {name: c, runOn: Delete}", &["dependsOn", "Delete"]),
        ("{name: b, inputs: [{name: X}]}", &["inputs[0]"]),
        ("{name: b, inputs: [{name: X, param: NOPE}]}", &["inputs[0]", "NOPE"]),
        ("{name: b, inputs: [{name: ../x, value: v, as: File}]}", &["inputs[0].name"]),
        ("{name: b, inputs: [{name: X, output: {command: fine, name: nope}}]}", &["inputs[0]", "nope"]),
        ("{name: b, outputs: [{name: a/b}]}", &["outputs[0].name"]),
        (
            "{name: b, outputs: [{name: o}], publish: [{secret: s, type: kubernetes.io/service-account-token}]}",
            &["publish[0].type"],
        ),
        ("{name: b, outputs: [{name: o}], publish: [{secret: other.record.baton.run}]}", &["publish[0].secret"]),
        ("{name: b, dependsOn: [fine], resources: {requests: {cpu: 2}, limits: {cpu: 1}}}", &["resources.requests"]),
        ("{name: b, dependsOn: [fine], pod: {hostname: Not_A_Host}}", &["hostname"]),
    ];
    for (index, (commands, parts)) in cases.iter().enumerate() {
        let spec = format!("commands: [{{name: fine, script: note}}, {commands}]");
        assert_mentions(&refusal(&ns, &format!("bad-{index}"), &spec), parts);
    }
    ns.task("good", "commands: [{name: good, script: note}]").succeeds(1);
    assert_eq!((ns.ledger.lines(), ns.list("jobs", "").len()), (vec!["good".into()], 1));
    for task in ns.list("tasks", "") {
        ns.delete("tasks", name(&task));
    }
    ns.empties(&[]);
}

#[test]
fn a_bad_task_field_is_named() {
    let ns = Namespace::new();
    let cases: &[(&str, &[&str])] = &[
        ("defaults: {image: null}", &["image"]),
        ("timeout: -5s", &["spec.timeout"]),
        ("parallelism: 0", &["spec.parallelism"]),
        ("parallelism: 99999999999", &["parallelism"]),
        ("params: {BATON_RUN: x}", &["params", "BATON_"]),
        ("schedule: {cron: every day}", &["schedule.cron"]),
        ("schedule: {cron: '@daily', timeZone: Mars/Olympus}", &["schedule.timeZone", "Mars/Olympus"]),
        ("dependsOn: [{task: other, matchParams: [NOPE]}]", &["matchParams", "NOPE"]),
        ("dependsOn: [{}]", &["dependsOn[0]"]),
        ("workspace: {claimName: c, size: 1Gi}", &["workspace"]),
    ];
    for (index, (field, parts)) in cases.iter().enumerate() {
        let spec = format!("{field}\ncommands: [{{name: a, script: note}}]");
        assert_mentions(&refusal(&ns, &format!("bad-{index}"), &spec), parts);
    }
    assert_mentions(&refusal(&ns, "empty", "commands: []"), &["spec.commands"]);
    assert_mentions(&refusal(&ns, &"x".repeat(64), "commands: [{name: a, script: note}]"), &["name", "63"]);
    assert!(ns.list("jobs", "").is_empty());
}

#[test]
fn a_faulty_pod_is_named_before_any_run_is_due() {
    let spec = "{schedule: {cron: '@yearly'}, commands: [{name: a, pod: {hostname: Not_A_Host}}]}";
    assert_mentions(&refusal(&Namespace::new(), "yearly", spec), &["pod.hostname"]);
}

#[test]
fn a_bad_edit_and_its_revert_run_nothing() {
    let ns = Namespace::new();
    let good = "commands: [{name: a, script: note}]";
    let task = ns.task("edited", good);
    task.succeeds(1);
    ns.task("edited", "commands: [{name: a, script: note, when: 'params.'}]").reason("InvalidSpec");
    ns.task("edited", good);
    assert_eq!(true_conditions(&task.stays_at(1)), ["Ready", "Succeeded"]);
    assert_eq!(ns.ledger.lines(), ["a"]);
}

#[test]
fn a_bad_edit_does_not_stop_the_run_that_is_going() {
    let ns = Namespace::new();
    let task =
        ns.task("edited", "commands: [{name: a, script: note; hold go}, {name: b, dependsOn: [a], script: note}]");
    ns.ledger.wait("a");
    ns.task("edited", "commands: [{name: c, script: note, when: 'params.'}]").status();
    ns.ledger.open("go");
    let status = task.wait("end its run", |status| status["run"]["finishedAt"].is_string());
    assert_eq!((text(&status["run"]["outcome"]), text(&status["reason"])), ("Succeeded", "InvalidSpec"));
    assert_eq!(ns.ledger.lines(), ["a", "b"]);
}

#[test]
fn an_unknown_field_is_refused_however_it_is_applied() {
    let ns = Namespace::new();
    let deepest = "{name: v, ephemeral: {volumeClaimTemplate: {spec: {selector: {matchExpressions: [{key: k, operator: In, Values: [v]}]}}}}}";
    let cases = [
        ("commands: [{name: a}, {name: drop, runon: Delete}]".to_owned(), "spec.commands[1].runon", "\"runOn\""),
        ("{defaults: {timeuot: 1m}, commands: [{name: a}]}".into(), "spec.defaults.timeuot", "timeout"),
        (format!("commands: [{{name: a, pod: {{volumes: [{deepest}]}}}}]"), "matchExpressions[0].Values", "\"values\""),
    ];
    for (spec, path, meant) in cases {
        let manifest = ns.manifest("slip", &spec).to_string();
        for flags in [&["apply"][..], &["apply", "--validate=false"], &["apply", "--server-side"]] {
            assert_mentions(&ns.kubectl(flags).args(["-f", "-"]).input(&manifest).fails(), &[path, meant]);
        }
    }
    let mut outdented = ns.manifest("slip", "commands: [{name: a}]");
    outdented["suspend"] = true.into();
    let refusal = ns.kubectl(&["create", "--validate=false", "-f", "-"]).input(&outdented.to_string()).fails();
    assert_mentions(&refusal, &["suspend: unknown field"]);
    assert_eq!(ns.list("tasks", ""), Vec::<Value>::new());
}
