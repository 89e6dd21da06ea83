//! The largest Task and the largest tenant, with pods that never run: the tests play the kubelet.
//! They are sized by `$SOAK_COMMANDS`, which `make soak` sets.

use std::{collections::HashSet, thread};

use baton_cluster_tests::*;

use crate::Turn;

#[test]
fn many_commands_that_fail_with_long_messages_still_fit_in_the_status() {
    let _turn = Turn::take();
    let ns = Namespace::new();
    let count = soak_commands().min(1000);
    let commands = Vec::from_iter((0..count).map(|index| json!({"name": format!("{index:x>63}")})));
    let task = ns
        .task("largest", &json!({"defaults": {"pod": {"schedulerName": "nobody"}}, "commands": commands}).to_string());
    let mut ended = HashSet::new();
    while ended.len() < count {
        let pending = format!("{}?fieldSelector=status.phase=Pending&limit=200", api::path(Some(&ns.name), "pods"));
        let pods = eventually_some("there are more pods", || {
            Some(api::get(&pending)).filter(|list| !items(&list["items"]).is_empty())
        });
        for pod in items(&pods["items"]) {
            assert!(
                ended.insert(text(&pod["metadata"]["labels"]["baton.run/command"]).to_owned()),
                "a second pod: {}",
                name(pod)
            );
            ns.ungated(name(pod));
            ns.end_pod(name(pod), json!({"exitCode": 1, "reason": "Error", "message": "<é\"\n".repeat(819)}));
        }
    }
    let status = task.fails(1);
    assert_eq!(items(&status["failedCommands"]).len(), count);
    assert!(status["commands"].as_object().unwrap().values().all(|command| command["exitCode"] == 1));
    task.delete();
    task.gone();
    ns.empties(&[]);
}

#[test]
fn one_tenants_flood_does_not_starve_anothers_task() {
    let _turn = Turn::take();
    let (flood, quiet) = (Namespace::new(), Namespace::new());
    let count = soak_commands() * 2;
    let spec = "{dependsOn: [{task: gate}], commands: [{name: a, when: 'false'}]}";
    let gate = flood.task("gate", "{suspend: true, commands: [{name: a, when: 'false'}]}");
    thread::scope(|scope| {
        for first in 0..4 {
            let flood = &flood;
            scope.spawn(move || {
                (first..count).step_by(4).for_each(|index| drop(flood.task(&format!("t{index}"), spec)))
            });
        }
    });
    let single = quiet.task("single", "{trigger: Manual, commands: [{name: a, when: 'false'}]}");
    single.status();
    eventually("the flood waits", || {
        flood.list("tasks", "").iter().all(|task| task["status"]["observedGeneration"] == 1)
    });

    // With the operator away, both are due at the same moment, however slow this test is.
    operator::scale(0);
    gate.edit(json!({"suspend": false}));
    single.request("run", "now");
    operator::scale(1);
    single.succeeds(1);
    let tasks = eventually_some("the flood has run", || {
        Some(flood.list("tasks", "")).filter(|tasks| tasks.iter().all(|task| task["status"]["phase"] == "Succeeded"))
    });
    let version = |task: &Value| text(&task["metadata"]["resourceVersion"]).parse::<u64>().unwrap();
    let own = version(&single.get());
    let ahead = tasks.iter().filter(|task| version(task) < own).count();
    assert!(ahead < count / 2, "{ahead} of {count} Tasks went first");
    flood.remove();
}
