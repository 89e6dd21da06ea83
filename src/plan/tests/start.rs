use super::scene::{FAILED, RUNNING, SUCCEEDED, Scene, assert_says, in_a_word, task, yaml};
use crate::{
    api::{Cause, CommandPhase, CommandStatus, Pending},
    plan::start::{dependencies, new_run, preflight, resume, upstream},
};

#[test]
fn only_a_task_at_rest_after_a_success_satisfies_its_dependents() {
    let failed_again = &format!("{FAILED}, lastSuccess: {{number: 1, at: @-90}}");
    for (spec, status, expected) in [
        ("", SUCCEEDED, "Ok"),
        ("", "", "NeverRan"),
        ("", RUNNING, "Busy"),
        ("", &format!("{SUCCEEDED}, pending: {{cause: Request}}"), "Busy"),
        ("", &format!("{SUCCEEDED}, observedGeneration: 0"), "Busy"),
        ("", &format!("{SUCCEEDED}, reason: InvalidSpec"), "Stalled"),
        ("", failed_again, "Failed"),
        ("trigger: Once", failed_again, "Ok"),
    ] {
        let task = task("u", "", spec, status);
        assert_says(
            &format!("{:?}", upstream::usable_success(&task.summary, task.relations.trigger)),
            expected,
            status,
        );
    }
}

#[test]
fn a_run_waits_for_the_gravest_of_its_dependencies() {
    let on = |names: &str| format!("params: {{V: '2'}}, dependsOn: [{names}]");
    for (spec, changed_ago, expected) in [
        (on("{task: done}"), 10, "Ok"),
        (on("{task: done}"), 1, "Settling"),
        (on("{task: done, matchParams: [V]}"), 10, "DependencyNotReady"),
        (on("{task: behind-busy}"), 10, "Settling"),
        (on("{task: busy}, {task: absent}"), 10, "DependencyNotFound"),
        (on("{task: absent}, {task: failed}"), 10, "DependencyFailed"),
        (on("{task: failed}"), 1, "Settling"),
        (on("{task: circular}"), 10, "DependencyCycle"),
        (on("{object: {apiVersion: v1, kind: Pod, name: p}}"), 10, "DependencyUnreadable"),
        (
            "commands: [{name: a, inputs: [{name: X, output: {task: done, command: a, name: o}}]}]".into(),
            10,
            "DependencyNotFound",
        ),
    ] {
        let mut scene = Scene::new(&spec, &format!("journal: {{changedAt: @-{changed_ago}}}"));
        scene.others = vec![
            task("done", "", "", SUCCEEDED),
            task("busy", "", "", RUNNING),
            task("failed", "", "", FAILED),
            task("behind-busy", "", "dependsOn: [{task: busy}]", SUCCEEDED),
            task("circular", "", "dependsOn: [{task: t}]", SUCCEEDED),
        ];
        let found = dependencies::check(&scene.world(), &scene.status, scene.compiled(), Cause::Created);
        assert_eq!(in_a_word(found), expected, "{spec}");
    }
}

#[test]
fn only_pod_settings_need_a_dry_run() {
    for (spec, expected) in [("", "Ok"), ("commands: [{name: a, env: [{name: A}]}]", "in a dry run")] {
        let scene = Scene::new(spec, "");
        assert_says(&in_a_word(preflight::check(&scene.world(), &scene.status, scene.compiled())), expected, spec);
    }
}

#[test]
fn a_refusal_of_a_dry_run_names_the_field_of_the_spec() {
    for (message, expected) in [
        ("Job is invalid: spec.template.spec.containers[0].env[1].name: bad", "spec.commands[2].env[1].name: bad"),
        ("Job is invalid: spec.template.spec.volumes[0]: bad", "spec.commands[2].pod.volumes[0]: bad"),
        ("cannot be handled as a Job: quantities must match", "spec.commands[2].resources: quantities must match"),
        ("no", "spec.commands[2]: the API server refuses its pod: no"),
    ] {
        assert_eq!(preflight::in_spec_terms("spec.commands[2]", message), expected);
    }
}

#[test]
fn resume_may_keep_a_success_or_the_items_that_succeeded() {
    let items = "items: {total: 3, succeeded: 1, failed: 1, endedIndexes: 0-1, failedIndexes: '1'}";
    for (earlier, expected) in [
        ("phase: Succeeded, fingerprint: f, finishedAt: @-9", Some((true, None))),
        ("phase: Skipped, reason: WhenFalse, fingerprint: f", Some((false, None))),
        (&format!("phase: Failed, fingerprint: f, finishedAt: @-9, {items}"), Some((false, Some("0".to_owned())))),
        ("phase: Failed, fingerprint: f", None),
        // A `Failure` command may have undone it.
        ("phase: Succeeded", None),
    ] {
        let kept = resume::candidate(&yaml::<CommandStatus>(earlier));
        let found = kept.map(|kept| (kept.finished_at.is_some(), kept.items.map(|it| it.ended_indexes.to_string())));
        assert_eq!(found, expected, "{earlier}");
    }
}

#[test]
fn each_kind_of_run_starts_with_its_own_command_states() {
    use CommandPhase::*;
    let commands = "commands: [{name: a}, {name: b, runOn: Always}, {name: c, runOn: Delete}]";
    let scene =
        Scene::new(commands, &format!("{SUCCEEDED}, commands: {{a: {{phase: Succeeded}}, b: {{phase: Failed}}}}"));
    let (world, status, spec) = (&scene.world(), &scene.status, scene.compiled());
    let pending = || yaml::<Pending>("cause: Request");
    for (run, expected) in [
        (new_run::regular(world, status, spec, pending(), None), &[Waiting, Waiting][..]),
        (new_run::marked_succeeded(world, status, spec, pending()), &[Succeeded, Skipped]),
        (new_run::cancelled(world, status, spec, pending()), &[Cancelled, Cancelled]),
        (new_run::cleanup(world, status, spec, scene.record.clone(), None), &[Succeeded, Failed, Waiting]),
    ] {
        assert_eq!(run.unwrap().commands.values().map(|command| command.phase).collect::<Vec<_>>(), expected);
    }
}
