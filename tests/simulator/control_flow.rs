//! One row for each rule of control flow, resuming, locks and deletion.

use crate::{
    seeds,
    sim::{Sim, Trouble, key},
};

/// `FAIL` and `HANG` stand for the arguments of a command that does so.
fn start(spec: &str) -> Sim {
    let mut sim = Sim::stormy();
    apply(&mut sim, "t", spec);
    sim.run_for(60);
    sim
}

fn apply(sim: &mut Sim, name: &str, spec: &str) {
    sim.apply(name, &spec.replace("FAIL", "args: ['99']").replace("HANG", "args: ['0', '9999']"));
}

#[test]
fn each_command_ends_as_the_rules_say() {
    let read = "inputs: [{name: IN, output: {command: a, name: o}";
    let table = [
        (
            "",
            "{name: a, FAIL}, {name: b, dependsOn: [a]}, {name: c, dependsOn: [b]}, {name: d}",
            "Failed CommandFailed",
            "a:Failed/Error b:Skipped/DependencyFailed c:Skipped/DependencyFailed d:Succeeded",
        ),
        (
            "",
            "{name: a, when: 'false'}, {name: b, dependsOn: [a]}",
            "Succeeded Succeeded",
            "a:Skipped/WhenFalse b:Succeeded",
        ),
        (
            "",
            "{name: a, FAIL}, {name: b, dependsOn: [a]}, {name: c, runOn: Failure, dependsOn: [b]}, {name: d, runOn: Failure}",
            "Failed CommandFailed",
            "a:Failed/Error b:Skipped/DependencyFailed c:Skipped/NothingFailed d:Succeeded",
        ),
        (
            "",
            "{name: a, FAIL, allowFailure: true}, {name: b, when: 'commands.a.exitCode == 1'}, {name: c, runOn: Failure}",
            "Succeeded Succeeded",
            "a:Failed/Error b:Succeeded c:Skipped/NothingFailed",
        ),
        (
            "",
            "{name: a, FAIL, successExitCodes: [1]}, {name: b, runOn: Always, FAIL}",
            "Failed CommandFailed",
            "a:Succeeded b:Failed/Error",
        ),
        (
            "",
            "{name: a, outputs: [{name: o}]}, {name: b, when: 'int(commands.a.outputs.o) > 0'}",
            "Failed WhenError",
            "a:Succeeded b:Failed/WhenError",
        ),
        (
            "",
            &format!(
                "{{name: a, when: 'false', outputs: [{{name: o}}]}}, {{name: b, {read}}}]}}, {{name: c, {read}, default: x}}]}}"
            ),
            "Succeeded Succeeded",
            "a:Skipped/WhenFalse b:Skipped/OutputUnavailable c:Succeeded",
        ),
        (
            "",
            "{name: a, outputs: [{name: absent}], retry: {limit: 1}}, {name: b, outputs: [{name: absent, optional: true}]}",
            "Failed OutputMissing",
            "a:Failed/OutputMissing b:Succeeded",
        ),
        (
            "",
            "{name: a, outputs: [{name: o}]}, {name: b, forEach: {output: {command: a, name: o}}}",
            "Failed InputInvalid",
            "a:Succeeded b:Failed/InputInvalid",
        ),
        (
            "",
            "{name: a, FAIL, forEach: {matrix: {X: [a, b], Z: [c]}}}, {name: b, forEach: {items: []}}",
            "Failed ItemsFailed",
            "a:Failed/ItemsFailed b:Succeeded",
        ),
        ("", "{name: a, HANG, timeout: 5s}", "Failed Timeout", "a:Failed/Timeout"),
        (
            "failFast: true,",
            "{name: a, FAIL}, {name: b, HANG}, {name: c, dependsOn: [b]}, {name: d, runOn: Always}",
            "Failed CommandFailed",
            "a:Failed/Error b:Cancelled/FailFast c:Cancelled/FailFast d:Succeeded",
        ),
        (
            "timeout: 20s,",
            "{name: a, HANG}, {name: b, dependsOn: [a]}, {name: c, runOn: Failure}, {name: d, runOn: Always}",
            "Failed Timeout",
            "a:Failed/Timeout b:Skipped/DependencyFailed c:Succeeded d:Succeeded",
        ),
        (
            "timeout: 20s,",
            "{name: a, approval: true}, {name: c, runOn: Failure}",
            "Failed Timeout",
            "a:Cancelled/Timeout c:Succeeded",
        ),
        (
            "",
            "{name: a, approval: true}, {name: b, dependsOn: [a]}",
            "Waiting AwaitingApproval",
            "a:Waiting/AwaitingApproval b:Waiting/WaitingForCommands",
        ),
        ("parallelism: 1,", "{name: a, HANG}, {name: b}", "Running Running", "a:Running b:Waiting/WaitingForSlot"),
        ("suspend: true,", "{name: a}", "Suspended Suspended", ""),
        ("trigger: Manual,", "{name: a}", "Idle Idle", ""),
        ("", "{name: a}, {name: b, dependsOn: [c]}", "Failed InvalidSpec", ""),
    ];
    for (settings, commands, headline, phases) in table {
        let sim = start(&format!("{{{settings} commands: [{commands}]}}"));
        assert_eq!((&*sim.headline("t"), &*sim.phases("t")), (headline, phases), "{settings} {commands}");
    }
}

#[test]
fn a_cancel_stops_all_but_always_commands() {
    let mut sim =
        start("commands: [{name: a, HANG}, {name: b, FAIL}, {name: c, runOn: Failure}, {name: d, runOn: Always}]");
    sim.request("t", "cancel", "2");
    sim.run_for(20);
    assert_eq!(sim.headline("t"), "Running Running");
    sim.request("t", "cancel", "1");
    sim.settle();
    assert_eq!(sim.phases("t"), "a:Cancelled/Cancelled b:Failed/Error c:Cancelled/Cancelled d:Succeeded");
    assert_eq!(
        (&*sim.headline("t"), &*sim.kubernetes.ledger.starts[2].env["BATON_FAILED_COMMANDS"]),
        ("Cancelled Cancelled", "b")
    );
}

#[test]
fn a_job_that_vanishes_with_its_pod_is_lost_and_never_retried() {
    let mut sim = start("commands: [{name: a, HANG, retry: {limit: 3}}]");
    sim.server().objects.retain(|key, _| key.0 != "Job" && key.0 != "Pod");
    let now = sim.server().now;
    sim.kubernetes.power_off(now);
    sim.restart();
    sim.run_for(20);
    assert_eq!(sim.phases("t"), "a:Running/Stopping");
    sim.settle();
    assert_eq!((&*sim.phases("t"), &*sim.ran()), ("a:Failed/JobLost", "a"));
}

#[test]
fn resume_keeps_what_is_unchanged_and_was_not_undone() {
    let chain = "{name: a, outputs: [{name: o}], inputs: [{secret: {name: s}}]}, {name: w, when: 'false', dependsOn: [a]}, {name: b, dependsOn: [w]}, \
        {name: c, FAIL, dependsOn: [b], inputs: [{name: IN, output: {command: a, name: o}}]}";
    type Change = fn(&mut Sim);
    let lose_workspace: Change = |sim| sim.server().objects.retain(|key, _| key.0 != "PersistentVolumeClaim");
    let table: [(&str, &str, Change, &str); 6] = [
        ("", "", |_| {}, "c"),
        ("", "", |sim| sim.put_secret("s", "k", "other"), "a b c"),
        ("", ", {name: undo, runOn: Failure, dependsOn: [c]}", |_| {}, "a b c undo"),
        ("", ", {name: last, runOn: Always}", |_| {}, "c last"),
        ("workspace: {size: 1Gi},", "", |_| {}, "c"),
        ("workspace: {size: 1Gi},", "", lose_workspace, "a b c"),
    ];
    for (settings, more, change, again) in table {
        let mut sim = start(&format!("{{{settings} historyLimit: 1, commands: [{chain}{more}]}}"));
        sim.put_secret("s", "k", "v");
        sim.settle();
        for round in ["1", "2"] {
            let before = sim.ran();
            change(&mut sim);
            sim.request("t", "resume", round);
            sim.settle();
            let starts = &sim.kubernetes.ledger.starts;
            let last = |name: &str| starts.iter().rfind(|start| start.command == name).unwrap();
            assert_eq!(last("c").env["IN"], last("a").output);
            assert!(round == "2" || sim.ran() == format!("{before} {again}"), "{settings} {more}: {}", sim.ran());
        }
    }
}

#[test]
fn resume_runs_only_the_items_that_did_not_succeed() {
    let mut sim = start(
        "commands: [{name: a, args: ['0', '50'], forEach: {items: [x, z], parallelism: 1}, outputs: [{name: o}]}, \
        {name: b, inputs: [{name: IN, output: {command: a, name: o}}]}]",
    );
    sim.request("t", "cancel", "1");
    sim.settle();
    sim.request("t", "resume", "1");
    sim.settle();
    let starts = &sim.kubernetes.ledger.starts;
    assert_eq!(starts.iter().map(|start| start.index).collect::<Vec<_>>(), [Some(0), Some(1), Some(1), None]);
    assert_eq!(starts[3].env["IN"], format!(r#"["{}","{}"]"#, starts[0].output, starts[2].output));
}

#[test]
fn a_lock_goes_to_the_first_who_asked_and_is_still_there() {
    let mut sim = start("{lock: {name: l}, commands: [{name: holder, HANG}]}");
    for name in ["z", "gone", "a"] {
        apply(&mut sim, name, &format!("{{lock: {{name: l}}, commands: [{{name: {name}}}]}}"));
        sim.run_for(15);
    }
    assert_eq!(sim.status("a").message, "lock l is held by Task t");
    sim.delete("gone", false);
    // The holder is removed by force, so only its pod says that the lock is held.
    sim.server().update(&key("Task", "t"), |task| task["metadata"]["finalizers"] = serde_json::json!([])).unwrap();
    sim.delete("t", false);
    sim.settle();
    assert_eq!(sim.ran(), "holder z a");
}

#[test]
fn tasks_that_ask_for_a_lock_at_the_same_moment_take_turns() {
    for seed in seeds(10) {
        let mut sim = Sim::new(seed, Trouble::HARMLESS);
        for name in ["a", "b", "c", "d", "e"] {
            apply(&mut sim, name, "{lock: {name: l, limit: 2}, commands: [{name: x, args: ['0', '20']}]}");
        }
        sim.settle();
        assert_eq!(sim.ran(), "x x x x x");
    }
}

#[test]
fn a_job_whose_creation_got_no_answer_is_stopped_by_a_cancel() {
    for seed in seeds(10) {
        let mut sim = Sim::new(seed, Trouble::default());
        // The operator hears of Tasks, but of no Job or pod.
        sim.speeds = [1.0, 0.0, 0.0, 1.0, 1.0, 1.0];
        sim.server().unanswered = Some("Job");
        apply(&mut sim, "t", "commands: [{name: a, HANG}, {name: after, runOn: Always}]");
        while sim.server().all("Job").next().is_none() {
            sim.step();
        }
        sim.request("t", "cancel", "1");
        sim.run_for(5);
        sim.speeds = [1.0; 6];
        sim.settle();
        assert_eq!(sim.phases("t"), "a:Cancelled/Cancelled after:Succeeded");
        assert!(sim.status("t").commands["a"].job.is_some() && sim.kubernetes.timers().next().is_none());
    }
}

#[test]
fn deletion_cancels_then_cleans_up() {
    let commands = "commands: [{name: a, HANG}, {name: always, runOn: Always}, {name: drop, runOn: Delete, DROP inputs: [{name: IN, secret: {name: s, key: k}}]}]";
    let table = [
        ("", "", "", "a always drop", None),
        ("", "", "true", "a always", None),
        ("suspend: true,", "", "", "", None),
        ("", "FAIL,", "", "a always drop", Some("drop failed")),
        (
            "deletionTimeout: 1m,",
            "HANG,",
            "",
            "a always drop",
            Some("deletionTimeout (1m) passed: drop did not finish"),
        ),
    ];
    for (row, (settings, drop, skip, ran, warning)) in table.into_iter().enumerate() {
        let mut sim = Sim::stormy();
        sim.put_secret("s", "k", "at the last run");
        apply(&mut sim, "t", &format!("{{{settings} {}}}", commands.replace("DROP", drop)));
        sim.run_for(30);
        sim.server().delete(&key("Secret", "s"));
        sim.request("t", "skip-cleanup", skip);
        sim.delete("t", row % 2 == 0);
        sim.settle();
        assert_eq!(sim.ran(), ran, "row {row}");
        assert!(
            sim.kubernetes
                .ledger
                .starts
                .iter()
                .filter_map(|start| start.env.get("IN"))
                .all(|value| value == "at the last run")
        );
        assert!(warning.map_or(!sim.has_event("CleanupIncomplete"), |warning| sim.has_event(warning)), "row {row}");
        sim.assert_nothing_left();
    }
}

/// Its only command has ended, and a quota has kept its output waiting for longer than `startTimeout`.
fn with_an_old_log(fields: &str) -> Sim {
    let mut sim = Sim::new(0, Default::default());
    sim.kubernetes.fixed_output = Some("x".into());
    sim.server().refused.push(("Secret", "t-1-a-out"));
    sim.apply(
        "t",
        &format!("commands: [{{{fields} name: a, startTimeout: 20s, outputs: [{{name: o, source: Log}}]}}]"),
    );
    sim.run_for(60);
    sim
}

#[test]
fn a_node_has_its_time_to_hand_out_a_log_from_when_it_fails_to() {
    for (fields, failure) in [("", "a:Failed/OutputUnreadable"), ("forEach: {items: [x]},", "a:Failed/ItemsFailed")] {
        let mut sim = with_an_old_log(fields);
        for _ in 0..2 {
            let logs = std::mem::take(&mut sim.server().logs);
            sim.run_for(15);
            assert_eq!(sim.phases("t"), "a:Running/OutputUnreadable");
            sim.server().logs = logs;
            sim.run_for(30);
        }
        sim.server().refused.clear();
        sim.settle();
        assert_eq!((&*sim.headline("t"), &*sim.ran()), ("Succeeded Succeeded", "a"));

        let mut sim = with_an_old_log(fields);
        sim.server().logs.clear();
        sim.run_for(40);
        assert_eq!(sim.phases("t"), failure);
    }
}

#[test]
fn a_quota_is_waited_for_without_a_limit() {
    for refused in [("Job", ""), ("Secret", "t-1-a-in"), ("Secret", "t-1-a-out"), ("Secret", "t.record")] {
        let mut sim = Sim::stormy();
        sim.server().refused.push(refused);
        sim.apply("t", "commands: [{name: a, startTimeout: 10s, outputs: [{name: o}]}]");
        sim.run_for(60);
        assert!(sim.headline("t").ends_with("WaitingForQuota"), "{refused:?}: {}", sim.headline("t"));
        sim.server().refused.clear();
        sim.settle();
        assert_eq!((&*sim.headline("t"), &*sim.ran()), ("Succeeded Succeeded", "a"));
    }
}
