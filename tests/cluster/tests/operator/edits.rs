//! Edits of pods, Jobs and input Secrets that the admission policies would refuse, with the policies off.

use std::{fs, thread, time::Duration};

use baton_cluster_tests::*;

use crate::Turn;

/// Ends with the code that its Task's gate holds, or with 0 on TERM.
const SPEC: &str = "
    defaults: {pod: {terminationGracePeriodSeconds: 5}}
    commands:
      - name: a
        script: trap 'exit 0' TERM; note $BATON_TASK a; hold $BATON_TASK & wait; exit $(cat /ledger/$BATON_TASK.open)
      - {name: b, dependsOn: [a], script: note $BATON_TASK b}";

/// Installs the policies or removes them, and waits until the API server knows.
fn set_policies(ns: &Namespace, enabled: bool) {
    operator::deploy(&[&format!("--set=admission.enabled={enabled}")]).ok();
    let copy = [
        "run",
        "copy",
        "--image=none",
        "--labels=baton.run/task=x",
        "--annotations=baton.run/launch=1",
        "--dry-run=server",
    ];
    eventually("the change of policies holds", || ns.kubectl(&copy).output().status.success() != enabled);
}

fn exit(ns: &Namespace, task: &Task, code: u8) {
    ns.ledger.write(&format!("{}.next", task.name), code.to_string());
    let file = |ending: &str| ns.ledger.folder.join(format!("{}.{ending}", task.name));
    fs::rename(file("next"), file("open")).unwrap();
}

/// Replaces the script of a command that waits for a node, and then gives it one.
fn swap_the_script(ns: &Namespace, task: &Task, label: &node::Label) {
    task.command_reason("a", "Unschedulable");
    let input = ns.list("secrets", &format!("baton.run/task={},baton.run/role=input", task.name)).remove(0);
    // Baton does not read the Secret again for a pod that starts at once.
    thread::sleep(Duration::from_secs(4));
    ns.delete("secrets", name(&input));
    ns.secret(name(&input), json!({"script": "note swapped theirs", "launcher.sh": "note swapped theirs"}));
    label.add();
}

#[test]
fn no_edit_fools_baton_or_leaves_a_finalizer_behind() {
    let _turn = Turn::take();
    let ns = Namespace::new();
    set_policies(&ns, false);
    let names = ["annotated", "image", "deadline", "forged", "unlabelled", "disowned", "parallel"];
    let tasks = names.map(|name| ns.task(name, SPEC));
    eventually("all have started", || ns.ledger.lines().len() == names.len());
    let [annotated, image, deadline, forged, unlabelled, disowned, parallel] = &tasks;
    let pod = |task: &Task| ns.path("pods", name(&task.pod("a")));
    let job = |task: &Task| ns.path("jobs", name(&task.job("a")));

    api::patch(&pod(annotated), &json!({"metadata": {"annotations": {"baton.run/stop": "Cancelled"}}}));
    api::patch(&pod(deadline), &json!({"spec": {"activeDeadlineSeconds": 1}}));
    api::patch(&format!("{}/status", job(forged)), &json!({"status": {"succeeded": 1}}));
    api::patch(&pod(disowned), &json!({"metadata": {"ownerReferences": null}}));
    api::patch(&job(parallel), &json!({"spec": {"parallelism": 2}}));
    for path in [pod(unlabelled), job(unlabelled)] {
        api::patch(&path, &json!({"metadata": {"labels": {"baton.run/task": null, "baton.run/command": null}}}));
    }
    let restarted = image.pod("a");
    ns.kubectl(&["set", "image", "pod", name(&restarted), "main=docker.io/library/busybox:1.35"]).ok();
    // The kubelet starts the container again, unless Baton has stopped the pod by then.
    ns.wait("pods", name(&restarted), "lose its first container", |pod| {
        let main = &pod["status"]["containerStatuses"][0];
        pod.is_null() || main["restartCount"] == 1 || main["state"]["terminated"].is_object()
    });
    for (task, code) in [(annotated, 1), (forged, 1), (image, 0), (unlabelled, 0), (disowned, 0), (parallel, 0)] {
        exit(&ns, task, code);
    }

    for (task, verdict) in [(annotated, "a Failed Error"), (forged, "a Failed Error"), (deadline, "a Failed")] {
        assert_commands(&task.fails(1), &[verdict, "b Skipped"]);
        assert_eq!(ns.ledger.lines_of(&task.name), ["a"]);
    }
    assert_commands(&image.fails(1), &["a Failed JobLost", "b Skipped"]);
    for task in [unlabelled, disowned, parallel] {
        task.succeeds(1);
        assert_eq!(ns.ledger.lines_of(&task.name), ["a", "b"]);
    }
    assert_eq!(unlabelled.pods("a").len(), 1, "the labels are not back");

    let label = node::Label::absent();
    let swapped = ns.task(
        "swapped",
        &json!({"commands": [{"name": "a", "script": "note swapped ours", "pod": {"nodeSelector": label.selector()}}]})
            .to_string(),
    );
    swap_the_script(&ns, &swapped, &label);
    assert_commands(&swapped.fails(1), &["a Failed JobLost"]);
    ns.holds_no_pod();
    set_policies(&ns, true);
}
