use kube::core::ObjectMeta;

use super::scene::{SUCCEEDED, Scene, at, in_a_word, task, yaml};
use crate::{
    api::{Command, Kind},
    plan::delete::{cleanup, dependents, objects},
};

#[test]
fn delete_commands_run_unless_skipped_or_nothing_ever_ran() {
    let with_cleanup = "commands: [{name: a}, {name: drop, runOn: Delete}]";
    for (metadata, status, edit, runs) in [
        ("", SUCCEEDED, with_cleanup, true),
        ("", SUCCEEDED, "", false),
        // The spec of the latest run stands in for one that is invalid.
        ("", SUCCEEDED, "commands: [{name: a, dependsOn: [absent]}]", true),
        ("annotations: {baton.run/skip-cleanup: 'true'}", SUCCEEDED, with_cleanup, false),
        ("", &format!("{SUCCEEDED}, journal: {{neverRan: true}}"), with_cleanup, false),
    ] {
        let mut scene = Scene::with_metadata(metadata, with_cleanup, status);
        scene.edit(edit);
        assert_eq!(
            cleanup::find(&scene.world(), &scene.status).unwrap().is_some(),
            runs,
            "{metadata}, {status}, {edit}"
        );
    }
}

#[test]
fn a_task_waits_for_the_dependents_that_are_deleted_with_it() {
    let deleted = "deletionTimestamp: @-1";
    for (spec, dependent, deleted_ago, expected) in [
        ("", deleted, 60, "WaitingForDependents"),
        ("", "", 1, "WaitingForDependents"),
        ("", "", 60, "Ok"),
        ("dependsOn: [{task: d}]", deleted, 60, "Ok"),
    ] {
        let mut scene = Scene::new(spec, SUCCEEDED);
        scene.others.push(task("d", dependent, "dependsOn: [{task: t}]", SUCCEEDED));
        assert_eq!(
            in_a_word(dependents::require_deleted_first(&scene.world(), at(-deleted_ago))),
            expected,
            "{dependent}"
        );
    }
}

#[test]
fn a_published_object_goes_only_if_neither_it_nor_the_spec_says_retain() {
    for (on_object, in_spec, is_deleted) in [
        ("Delete", "{secret: s, deletionPolicy: Delete}", true),
        ("Delete", "", true),
        ("Delete", "{secret: s, deletionPolicy: Retain}", false),
        ("Retain", "{secret: s, deletionPolicy: Delete}", false),
    ] {
        let meta: ObjectMeta = yaml(&format!("name: s, annotations: {{baton.run/deletion-policy: {on_object}}}"));
        let command: Command = yaml(&format!("name: a, publish: [{in_spec}]"));
        assert_eq!(
            objects::is_deleted_with_task(&Kind::SECRET, &meta, &[command]),
            is_deleted,
            "{on_object}, {in_spec}"
        );
    }
}
