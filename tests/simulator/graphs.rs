//! Random Tasks with every feature of control flow at once.

use baton_operator::{
    api::{Command, CommandPhase, CommandStatus, Outcome, Reason, RunOn},
    spec::{self, Compiled, CompiledCommand},
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    ledger::Start,
    seeds,
    sim::{Sim, Trouble, key},
};

const MAX_COMMANDS: usize = 7;

fn command(rng: &mut Rng, earlier: &[Value], stops: bool) -> Value {
    let mut chance = |percent: u8| rng.u8(..100) < percent;
    let run_on = [("Failure", 15), ("Always", 15), ("Delete", 15)].into_iter().find(|(_, percent)| chance(*percent));
    let run_on = run_on.map_or("Success", |(name, _)| name);
    let fails =
        [(9, 12), (1, 15)].into_iter().find(|(_, percent)| chance(*percent)).map_or(0, |(attempts, _)| attempts);
    let mut command = json!({"name": format!("c{}", earlier.len()), "runOn": run_on, "args": [fails.to_string(), "1"]});
    // A handler without dependsOn waits for every Success command, so none of those may wait for a handler.
    let mut allowed =
        earlier.iter().filter(|it| it["runOn"] == "Success" || it["runOn"] == run_on || run_on == "Delete");
    command["dependsOn"] = allowed.clone().filter(|_| chance(35)).map(|it| it["name"].clone()).collect();
    if let Some(source) = allowed.clone().filter(|it| it["outputs"].is_array()).find(|_| chance(50)) {
        command["inputs"] = json!([{"name": "IN", "output": {"command": source["name"], "name": "o"}, "default": chance(40).then_some("none")}]);
        if source["forEach"].is_null() && chance(30) {
            command["forEach"] = json!({"output": {"command": source["name"], "name": "list"}});
        }
    }
    let options = [
        (40, "outputs", json!([{"name": "o"}, {"name": "list"}])),
        (15, "forEach", json!({"items": ["a", "b", "c", "d"], "parallelism": 2})),
        (3, "forEach", json!({"items": []})),
        (30, "retry", json!({"limit": 1, "backoff": "2s"})),
        (10, "allowFailure", json!(true)),
        (10, "approval", json!(true)),
        (15, "steps", json!([{"name": "one", "command": ["program"]}, {"name": "two", "command": ["program"]}])),
        (8, "when", json!("params.V == 'other'")),
        (if stops { 10 } else { 0 }, "timeout", json!("1s")),
        (if stops { 15 } else { 0 }, "args", json!(["0", "8"])),
    ];
    options.into_iter().filter(|(percent, ..)| chance(*percent)).for_each(|(_, field, value)| command[field] = value);
    if let Some(other) = allowed.find(|_| chance(5)) {
        command["when"] = format!("commands.{}.phase != 'Running'", other["name"].as_str().unwrap()).into();
    }
    command
}

/// With `stops`, also timeouts and `failFast`, whose effects depend on timing.
pub fn populate(sim: &mut Sim, stops: bool) -> Vec<String> {
    let names: Vec<String> = (0..sim.rng.usize(1..=3)).map(|index| format!("t{index}")).collect();
    let limit = sim.rng.u8(1..=2);
    sim.kubernetes.ledger.cap = [0, 0, 2][sim.rng.usize(..3)];
    sim.restart();
    for (index, name) in names.iter().enumerate().rev() {
        let mut commands = Vec::new();
        for _ in 0..sim.rng.usize(1..=MAX_COMMANDS) {
            commands.push(command(&mut sim.rng, &commands, stops));
        }
        let mut spec = json!({"params": {"V": "1"}, "commands": commands});
        let options = [
            (30, "parallelism", json!(sim.rng.u8(1..=2))),
            (50, "lock", json!({"name": "lock", "limit": limit})),
            (15, "workspace", json!({"size": "1Gi"})),
            (15, "ttlAfterFinished", json!("1s")),
            (if index > 0 { 30 } else { 0 }, "dependsOn", json!([{"task": "t0"}])),
            (if stops { 30 } else { 0 }, "failFast", json!(true)),
            (if stops { 20 } else { 0 }, "timeout", json!("4s")),
        ];
        options
            .into_iter()
            .filter(|(percent, ..)| sim.rng.u8(..100) < *percent)
            .for_each(|(_, field, value)| spec[field] = value);
        add_locks_and_caches(&mut sim.rng, &mut spec, limit);
        println!("{name}: {spec}");
        if sim.rng.u8(..4) == 0 {
            apply_with_template(sim, name, spec)
        } else {
            sim.apply_value(name, spec)
        }
        sim.run_a_little(100);
        // An approval is for the resolved spec, so the operator must have seen the template.
        if sim.kubernetes.ledger.written_out.contains_key(name) {
            sim.run_for(1);
        }
        approve_all(sim, name, 1);
    }
    names
}

fn add_locks_and_caches(rng: &mut Rng, spec: &mut Value, limit: u8) {
    let (may_lock, may_cache) = (spec.get("lock").is_none(), spec.get("workspace").is_none());
    for command in spec["commands"].as_array_mut().unwrap() {
        if may_lock && rng.bool() {
            command["lock"] = json!({"name": "lock", "limit": limit});
        }
        if may_cache && command["runOn"] == "Success" && rng.u8(..5) == 0 {
            command["cache"] = json!({});
        }
    }
}

/// Applies a Task whose commands are in a template of its name.
fn apply_with_template(sim: &mut Sim, name: &str, mut spec: Value) {
    spec["defaults"] = json!({"image": "image", "command": [sim.program]});
    sim.kubernetes.ledger.written_out.insert(name.into(), spec.clone());
    let commands = spec.as_object_mut().unwrap().remove("commands");
    sim.put("TaskTemplate", name, json!({"spec": {"params": {"V": {}}, "commands": commands}}));
    spec["include"] = json!([{"template": name}]);
    sim.apply_value(name, spec);
}

/// Edits or deletes the template of a Task whose run has started. Neither may make any difference to that run.
pub fn disturb_template(sim: &mut Sim, name: &str) {
    let has_started =
        sim.server().objects.get(&key("Task", name)).is_some_and(|task| task["status"]["run"].is_object());
    let (template, recipe) = (key("TaskTemplate", name), sim.rng.u8(..4));
    let edit =
        |it: &mut Value| it["spec"]["defaults"] = json!({"env": [{"name": "RECIPE", "value": recipe.to_string()}]});
    match recipe {
        _ if !has_started => {}
        0 => sim.server().delete(&template),
        _ => drop(sim.server().update(&template, edit)),
    }
}

/// Approves every command that a Task of `populate` may have.
fn approve_all(sim: &mut Sim, name: &str, run: u32) {
    let entries: Vec<String> = (0..MAX_COMMANDS).map(|index| format!("{run}/c{index}")).collect();
    sim.request(name, "approve", &entries.join(","));
}

fn compiled(sim: &Sim, name: &str) -> Compiled {
    let written = sim.kubernetes.ledger.written_out.get(name).cloned();
    let written = written.unwrap_or_else(|| sim.server().objects[&key("Task", name)]["spec"].clone());
    spec::compile(name, serde_json::from_value(written).unwrap()).unwrap()
}

/// The rules of control flow, written a second time: whether a command's turn comes, given how the others ended.
fn is_due(spec: &Compiled, planned: &CompiledCommand, states: &[CommandStatus]) -> bool {
    let failed =
        |index: usize| states[index].phase == CommandPhase::Failed && !spec.commands[index].definition.allow_failure;
    let passed = |index: usize| match states[index].phase {
        CommandPhase::Skipped => states[index].reason == Some(Reason::WhenFalse),
        phase => phase != CommandPhase::Cancelled && !failed(index),
    };
    let command = &planned.definition;
    let by_run_on = match command.run_on {
        RunOn::Success | RunOn::Delete => planned.needs.iter().all(|&need| passed(need)),
        RunOn::Failure if command.depends_on.is_empty() => {
            (0..states.len()).any(|index| spec.commands[index].definition.run_on == RunOn::Success && failed(index))
        }
        RunOn::Failure => command.depends_on.iter().any(|name| failed(spec.index(name).unwrap())),
        RunOn::Always => true,
    };
    let required = command.inputs.iter().filter(|it| it.default.is_none()).filter_map(|it| it.output.as_ref());
    let mut required = required.chain(command.for_each.iter().filter_map(|each| each.output.as_ref()));
    by_run_on
        && !command.when.as_ref().is_some_and(|it| it.contains("other"))
        && required.all(|it| states[spec.index(&it.command).unwrap()].stored)
}

fn item_count(command: &Command) -> usize {
    command.for_each.as_ref().map_or(1, |each| each.items.as_ref().map_or(3, Vec::len))
}

/// Checks a finished Task against the ledger. If it was `undisturbed`, everything is determined.
fn check(sim: &Sim, name: &str, undisturbed: bool) {
    let (status, spec, ledger) = (sim.status(name), compiled(sim, name), &sim.kubernetes.ledger);
    let Some(run) = &status.run else {
        assert_eq!(sim.headline(name), "Waiting DependencyFailed");
        return assert_ne!(sim.status("t0").run.unwrap().outcome, Some(Outcome::Succeeded));
    };
    assert!(run.number == 1 && run.outcome.is_some() && status.lock.is_none(), "{name} has not ended: {status:#?}");
    let state = |planned: &CompiledCommand| status.commands.get(&planned.definition.name).cloned().unwrap_or_default();
    let states: Vec<CommandStatus> = spec.commands.iter().map(state).collect();
    let timed_out = run.message.starts_with("the Task's timeout");
    let stopped = timed_out || run.reason == Some(Reason::Cancelled) || spec.spec.fail_fast;
    let mut any_failed = false;
    for (planned, state) in spec.commands.iter().zip(&states).filter(|(planned, _)| !planned.is_cleanup()) {
        let (command, context) = (&planned.definition, format!("{name}/{}: {state:?}", planned.definition.name));
        let starts: Vec<&Start> = ledger.of(name, 1, &command.name).collect();
        let took_its_turn = state.started_at.is_some();
        assert!(state.phase.is_final() && (took_its_turn || starts.is_empty()), "{context}");
        if !stopped || command.run_on == RunOn::Always && run.message != "cancelled before it started" {
            assert_eq!(took_its_turn, is_due(&spec, planned, &states), "{context}");
        } else if took_its_turn && !timed_out {
            assert!(is_due(&spec, planned, &states), "{context}");
        }
        // Only a Job that is deleted before it has made its pod, or just as a command without a hook ends,
        // leaves nothing to go by.
        let last_ran = starts.iter().any(|start| start.attempt == state.attempts.count);
        let is_close_call = state.message.contains("nothing tells") && starts.iter().all(|it| !it.surely_runs_hooks);
        assert!(state.reason != Some(Reason::JobLost) || !last_ran || is_close_call, "a result is lost: {context}");
        let successes = starts.iter().filter(|start| start.succeeded()).count();
        assert!(
            state.phase != CommandPhase::Succeeded || successes >= item_count(command),
            "a success is made up: {context}"
        );
        if undisturbed && took_its_turn {
            let fails: usize = command.settings.args.as_ref().unwrap()[0].parse().unwrap();
            let attempts = (fails + 1).min(command.settings.retry.limit.unwrap_or(0) as usize + 1);
            assert_eq!(starts.len(), attempts * item_count(command), "{context}");
            assert_eq!(
                state.phase == CommandPhase::Succeeded,
                attempts > fails || item_count(command) == 0,
                "{context}"
            );
        }
        if let Some(source) = command.inputs.first().and_then(|input| input.output.as_ref()) {
            let (index, made) = (spec.index(&source.command).unwrap(), ledger.of(name, 1, &source.command));
            let made: Vec<&Start> = made.filter(|start| start.succeeded()).collect();
            for start in starts.iter().filter(|_| states[index].phase == CommandPhase::Succeeded) {
                let last = |item| made.iter().rfind(|it| it.index == item).unwrap().output.clone();
                let expected = match &states[index].items {
                    Some(items) => json!((0..items.total).map(|item| last(Some(item))).collect::<Vec<_>>()).to_string(),
                    None => last(None),
                };
                assert_eq!(start.env["IN"], expected, "{context}");
            }
        }
        any_failed |= state.phase == CommandPhase::Failed && !command.allow_failure;
    }
    assert!(run.reason == Some(Reason::Cancelled) || timed_out || any_failed == (run.outcome == Some(Outcome::Failed)));
    if !spec.spec.depends_on.is_empty() && ledger.starts.iter().any(|start| start.task == name) {
        let position = |task: &str| {
            ledger.starts.iter().enumerate().filter(|(_, it)| it.task == task).map(|(at, _)| at).collect::<Vec<_>>()
        };
        assert!(
            position("t0").last() < position(name).first() && sim.status("t0").last_success.is_some(),
            "{name} did not wait for t0"
        );
    }
}

fn delete_all(sim: &mut Sim, names: &[String]) {
    for name in names {
        let foreground = sim.rng.bool();
        sim.delete(name, foreground);
        approve_all(sim, name, 2);
        sim.run_a_little(30);
    }
    sim.settle();
    names.iter().for_each(|name| sim.server().delete(&key("TaskTemplate", name)));
    sim.assert_nothing_left();
}

#[test]
fn crashes_and_stale_reads_change_nothing() {
    for seed in seeds(60) {
        let mut sim = Sim::new(seed, Trouble::HARMLESS);
        let names = populate(&mut sim, false);
        sim.run_for(6);
        names.iter().for_each(|name| disturb_template(&mut sim, name));
        sim.settle();
        names.iter().for_each(|name| check(&sim, name, true));
        sim.assert_at_rest();

        // A Delete command with nothing to hold it back runs, if its Task ever did.
        let mut expected = Vec::new();
        for name in names.iter().filter(|name| sim.status(name).run.is_some()) {
            let free = |planned: &&CompiledCommand| {
                planned.is_cleanup()
                    && planned.needs.is_empty()
                    && planned.when.is_none()
                    && planned.definition.inputs.is_empty()
            };
            let spec = compiled(&sim, name);
            expected.extend(
                spec.commands
                    .iter()
                    .filter(free)
                    .filter(|it| item_count(&it.definition) > 0)
                    .map(|it| (name, it.definition.name.clone())),
            );
        }
        delete_all(&mut sim, &names);
        for (task, command) in expected {
            assert!(
                sim.kubernetes.ledger.of(task, 2, &command).next().is_some(),
                "{task}/{command} did not run on deletion"
            );
        }
    }
}

#[test]
fn deleted_jobs_timeouts_and_cancels_break_no_promise() {
    for seed in seeds(60) {
        let mut sim = Sim::new(seed, Trouble { deletion: 0.003, ..Trouble::HARMLESS });
        let names = populate(&mut sim, true);
        sim.run_a_little(500);
        if sim.rng.u8(..3) == 0 {
            let name = sim.rng.choice(&names).unwrap();
            sim.request(name, "cancel", "1");
        }
        sim.run_for(3000);
        names.iter().for_each(|name| check(&sim, name, false));
        sim.trouble.deletion = 0.0;
        delete_all(&mut sim, &names);
    }
}

#[test]
fn a_task_can_be_deleted_at_any_moment() {
    for seed in seeds(60) {
        let mut sim = Sim::new(seed, Trouble::HARMLESS);
        let names = populate(&mut sim, true);
        sim.run_a_little(700);
        delete_all(&mut sim, &names);
    }
}
