//! Tasks that come back from a backup.

use baton_cluster_tests::*;

const PRODUCER: &str = "commands: [{name: make, script: note; echo run-$BATON_RUN >$BATON_OUTPUTS/v, outputs: [{name: v}], publish: [{secret: published}]}]";
const READER: &str =
    "commands: [{name: use, script: note $V, inputs: [{name: V, output: {task: producer, command: make, name: v}}]}]";

const EXCLUDED: &str = "velero.io/exclude-from-backup";

/// A namespace's objects as Velero restores them by default.
fn back_up(ns: &Namespace) -> Vec<(&'static str, Value)> {
    let mut backup = back_up_everything(ns);
    backup.retain(|(_, object)| object["metadata"]["labels"][EXCLUDED] != "true");
    backup
}

/// The same if that label were ignored. Velero restores in this order, and leaves out what has ended or is being
/// deleted. A Job that failed has no completion time, so it comes back.
fn back_up_everything(ns: &Namespace) -> Vec<(&'static str, Value)> {
    let of = |resource| ns.list(resource, "").into_iter().map(move |object| (resource, object));
    let objects = ["secrets", "configmaps", "pods", "jobs", "tasks"].into_iter().flat_map(of);
    let is_restored = |(resource, object): &(&str, Value)| match *resource {
        _ if object["metadata"]["deletionTimestamp"].is_string() => false,
        "pods" => !["Succeeded", "Failed"].contains(&text(&object["status"]["phase"])),
        "jobs" => object["status"]["completionTime"].is_null(),
        _ => name(object) != "kube-root-ca.crt",
    };
    objects.filter(is_restored).map(|(resource, object)| (resource, as_restored(resource, object))).collect()
}

/// An object as Velero creates it: with its finalizers and two more labels, and without its status, UID and owners.
fn as_restored(resource: &str, mut object: Value) -> Value {
    let meta = object["metadata"].take();
    object["metadata"] = json!({"name": meta["name"], "labels": meta["labels"], "annotations": meta["annotations"], "finalizers": meta["finalizers"]});
    let labels = json!({"velero.io/backup-name": "nightly", "velero.io/restore-name": "nightly-1"});
    json_patch::merge(&mut object, &json!({"metadata": {"labels": labels}, "status": null}));
    let uids = json!({"controller-uid": null, "batch.kubernetes.io/controller-uid": null});
    let removals = match resource {
        "pods" => json!({"spec": {"nodeName": null, "priority": null}}),
        "jobs" => json!({"spec": {"selector": {"matchLabels": uids}, "template": {"metadata": {"labels": uids}}}}),
        _ => json!({}),
    };
    json_patch::merge(&mut object, &removals);
    object
}

fn restore(ns: &Namespace, backup: &[(&str, Value)]) {
    for (resource, object) in backup {
        api::create(&api::path(Some(&ns.name), resource), object);
    }
}

#[test]
fn a_namespace_that_is_lost_and_restored_runs_nothing_and_carries_on() {
    let ns = Namespace::new();
    let (producer, reader) =
        (ns.task("producer", PRODUCER), ns.task("reader", &format!("rerunOn: [InputChange]\n{READER}")));
    let failed = ns.task("failed", "commands: [{name: bad, script: note; exit 1}]");
    producer.succeeds(1);
    reader.succeeds(1);
    producer.request("run", "before the backup");
    reader.succeeds(2);
    failed.fails(1);
    let backup = back_up(&ns);
    ns.remove();
    kubectl(&["create", "namespace", &ns.name]).ok();
    restore(&ns, &backup);

    for task in [&producer, &reader] {
        assert_eq!(true_conditions(&task.stays_at(2)), ["Ready", "Succeeded"]);
    }
    assert_eq!(failed.stays_at(1)["phase"], "Failed");
    assert!(ns.list("jobs", "").is_empty());
    ns.task("newcomer", READER).succeeds(1);
    producer.request("run", "after the restore");
    reader.succeeds(3);
    assert_eq!(ns.secret_data("published"), json!({"v": "run-3"}));
    assert_eq!(ns.ledger.sorted(), ["bad", "make", "make", "make", "run-1", "run-2", "run-2", "run-3"]);
    ns.kubectl(&["delete", "tasks", "--all", "--timeout=4m"]).ok();
    ns.empties(&["secrets/published"]);
}

#[test]
fn a_copy_in_another_namespace_runs_nothing_and_keeps_its_outputs() {
    let (ns, copy) = (Namespace::new(), Namespace::new());
    ns.task("producer", PRODUCER).succeeds(1);
    restore(&copy, &back_up(&ns));
    assert_eq!(true_conditions(&copy.named("producer").stays_at(1)), ["Ready", "Succeeded"]);
    copy.task("reader", READER).succeeds(1);
    assert_eq!([ns.ledger.lines(), copy.ledger.lines()], [["make"], ["run-1"]]);
}

/// A Task for each stage of a run, which stays there. Its first command, `done`, has succeeded with an output.
const STAGES: [(&str, &str); 7] = [
    ("approval", "{name: next, approval: true}"),
    ("refused", "{name: next, pod: {serviceAccountName: missing}}"),
    ("gated", "{name: next, pod: {nodeSelector: {pool: none}}}"),
    ("running", "{name: next, script: note $BATON_TASK next $V; test $BATON_RUN = 2 || hold never, retry: {limit: 3}}"),
    ("backoff", "{name: next, script: note $BATON_TASK next; exit 1, retry: {limit: 3, backoff: 1h}}"),
    (
        "handler",
        "{name: next, script: exit 1}, {name: undo, runOn: Failure, script: note $BATON_TASK undo; hold never}",
    ),
    ("ended", "{name: next}"),
];

/// Brings a Task to each of the [`STAGES`], and one more that has yet to start.
fn reach_every_stage(ns: &Namespace) {
    for (stage, rest) in STAGES {
        let done = "{name: done, script: note $BATON_TASK done; echo kept >$BATON_OUTPUTS/v, outputs: [{name: v}]}";
        let mut task = ns.manifest(stage, &format!("commands: [{done}, {rest}]"));
        let next = &mut task["spec"]["commands"][1];
        next["inputs"] = json!([{"name": "V", "output": {"command": "done", "name": "v"}}]);
        if next["script"].is_null() {
            next["script"] = "note $BATON_TASK next $V".into();
        }
        ns.put("tasks", &task);
    }
    ns.task("due", "dependsOn: [{task: approval}]\ncommands: [{name: next, script: note $BATON_TASK next}]");

    let waits = [
        ("approval", "AwaitingApproval"),
        ("refused", "PodRefused"),
        ("gated", "Unschedulable"),
        ("backoff", "BackOff"),
    ];
    for (stage, reason) in waits {
        ns.named(stage).command_reason("next", reason);
    }
    ns.ledger.wait("running next kept");
    ns.ledger.wait("handler undo");
    ns.named("ended").succeeds(1);
    ns.named("due").reason("DependencyNotReady");
    let is_live = |pod: &&Value| !["Succeeded", "Failed"].contains(&text(&pod["status"]["phase"]));
    eventually("only the pods of gated, running and handler are live", || {
        ns.list("pods", "").iter().filter(is_live).count() == 3
    });
    for (stage, ended) in [("approval", 1), ("running", 1), ("handler", 2), ("ended", 2)] {
        eventually(&format!("the record of {stage} has caught up"), || record(ns, stage)["ended"] == ended);
    }
}

/// The content of a Task's record.
fn record(ns: &Namespace, task: &str) -> Value {
    let secret = ns.get("secrets", &format!("{task}.record.baton.run"));
    let unpack = Program::new("sh").args(["-c", "base64 -d | gunzip"]);
    serde_json::from_str(&unpack.input(text(&secret["data"]["record.json.gz"])).ok()).unwrap()
}

/// Restores a backup that has pods. The admission policy refuses those that had passed Baton's gate.
fn restore_with_pods(ns: &Namespace, backup: &[(&str, Value)]) {
    for (resource, object) in backup {
        let answer = api::request("POST", &api::path(Some(&ns.name), resource), "application/json", object);
        if *resource == "pods" && object["spec"]["schedulingGates"].is_null() {
            assert_mentions(&answer.expect_err("the pod is restored").1, &["restored or copied"]);
        } else {
            answer.unwrap();
        }
    }
}

/// Asserts that each restored Task says what it knows, and that no attempt is left.
#[track_caller]
fn assert_every_stage_is_at_rest(copy: &Namespace) {
    for stage in ["refused", "gated", "backoff"] {
        assert_commands(&copy.named(stage).fails(1), &["next Failed JobLost"]);
    }
    let running = copy.named("running").fails(1);
    assert_commands(&running, &["done Succeeded", "next Failed JobLost"]);
    assert_mentions(message(&running, "next"), &["restored", "may have run"]);
    assert_commands(&copy.named("handler").fails(1), &["done Succeeded", "next Failed Error", "undo Failed JobLost"]);
    copy.named("ended").succeeds(1);
    copy.named("approval").command_reason("next", "AwaitingApproval");
    copy.named("due").reason("DependencyNotReady");
    for (stage, _) in STAGES {
        copy.named(stage).stays_at(1);
    }
    eventually("no Job or pod is left", || copy.list("jobs", "").is_empty() && copy.list("pods", "").is_empty());
}

#[test]
fn a_backup_from_any_stage_of_a_run_starts_nothing_again_with_or_without_jobs_and_pods() {
    let (ns, by_default, with_attempts) = (Namespace::new(), Namespace::new(), Namespace::new());
    reach_every_stage(&ns);
    let (before, backup, mut everything) = (ns.ledger.lines(), back_up(&ns), back_up_everything(&ns));
    let count = |backup: &[(&str, Value)], kind| backup.iter().filter(|(resource, _)| *resource == kind).count();
    assert_eq!([count(&backup, "jobs"), count(&backup, "pods")], [0, 0]);
    assert_eq!([count(&everything, "jobs"), count(&everything, "pods")], [6, 3]);
    // A pod is behind Baton's gate for too short a time to catch it there, so the gate is put back.
    let is_gated = |(resource, pod): &&mut (&str, Value)| *resource == "pods" && name(pod).starts_with("gated");
    let (_, gated) = everything.iter_mut().find(is_gated).unwrap();
    json_patch::merge(gated, &json!({"spec": {"schedulingGates": [{"name": "baton.run/once"}], "nodeSelector": null}}));

    restore(&by_default, &backup);
    restore_with_pods(&with_attempts, &everything);
    assert_every_stage_is_at_rest(&by_default);
    assert_every_stage_is_at_rest(&with_attempts);
    assert_eq!(ns.ledger.lines(), before);

    by_default.named("approval").request("approve", "1/next");
    by_default.named("due").succeeds(1);
    with_attempts.named("running").request("resume", "now");
    assert_commands(&with_attempts.named("running").succeeds(2), &["done Succeeded Kept"]);
    assert_eq!(ns.ledger.lines()[before.len()..], ["approval next kept", "due next", "running next kept"]);
}

#[test]
fn a_damaged_record_starts_no_run_by_itself() {
    let (ns, copy) = (Namespace::new(), Namespace::new());
    ns.task("producer", PRODUCER).succeeds(1);
    let mut backup = back_up(&ns);
    let (_, record) =
        backup.iter_mut().find(|(_, object)| object["metadata"]["labels"]["baton.run/role"] == "record").unwrap();
    record["data"].as_object_mut().unwrap().values_mut().for_each(|value| *value = json!("ZGFtYWdlZA=="));
    restore(&copy, &backup);
    let task = copy.named("producer");
    assert_mentions(&task.reason("RecordDamaged"), &["record", "baton.run/run"]);
    task.edit(json!({"params": {"EDITED": "yes"}}));
    assert_eq!((true_conditions(&task.status()), task.jobs().len()), (vec!["Stalled"], 0));
    task.request("run", "knowingly");
    task.wait("succeed", |status| status["phase"] == "Succeeded");
    assert_eq!(ns.ledger.lines(), ["make", "make"]);
}

#[test]
fn a_record_that_is_deleted_starts_no_run_and_comes_back() {
    let ns = Namespace::new();
    let task = ns.task("producer", PRODUCER);
    task.succeeds(1);
    ns.kubectl(&["delete", "secrets", "-l", "baton.run/role=record", "--wait=false"]).ok();
    assert_eq!(task.stays_at(1)["phase"], "Succeeded");
    eventually("it has a record", || ns.list("secrets", "baton.run/role=record").len() == 1);
    assert_eq!(ns.ledger.lines(), ["make"]);
}

#[test]
fn resume_keeps_what_succeeded_though_the_record_was_deleted() {
    let ns = Namespace::new();
    let task = ns.task(
        "resumed",
        "commands: [{name: a, script: note}, {name: b, dependsOn: [a], script: note; test $BATON_RUN = 2}]",
    );
    task.fails(1);
    ns.kubectl(&["delete", "secrets", "-l", "baton.run/role=record", "--wait=false"]).ok();
    task.stays_at(1);
    eventually("it has a record", || ns.list("secrets", "baton.run/role=record").len() == 1);
    task.request("resume", "now");
    assert_commands(&task.succeeds(2), &["a Succeeded Kept"]);
    assert_eq!(ns.ledger.lines(), ["a", "b", "b"]);
}
