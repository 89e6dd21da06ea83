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

/// The same from a tool that excludes nothing: in this order, and without status, UIDs, owners or what has ended.
fn back_up_everything(ns: &Namespace) -> Vec<(&'static str, Value)> {
    let of = |resource| ns.list(resource, "").into_iter().map(move |object| (resource, object));
    let objects = ["secrets", "configmaps", "pods", "jobs", "tasks"].into_iter().flat_map(of);
    let is_restored = |(resource, object): &(&str, Value)| match *resource {
        "pods" => !["Succeeded", "Failed"].contains(&text(&object["status"]["phase"])),
        "jobs" => object["status"]["completionTime"].is_null(),
        _ => name(object) != "kube-root-ca.crt",
    };
    objects.filter(is_restored).map(|(resource, object)| (resource, stripped(resource, object))).collect()
}

/// An object without what ties it to the cluster that it came from.
fn stripped(resource: &str, mut object: Value) -> Value {
    let meta = object["metadata"].take();
    object["metadata"] = json!({"name": meta["name"], "labels": meta["labels"], "annotations": meta["annotations"], "finalizers": meta["finalizers"]});
    let labels = json!({"labels": {"controller-uid": null, "batch.kubernetes.io/controller-uid": null}});
    let removals = match resource {
        "pods" => json!({"status": null, "spec": {"nodeName": null}}),
        "jobs" => {
            json!({"status": null, "metadata": labels, "spec": {"selector": null, "template": {"metadata": labels}}})
        }
        _ => json!({"status": null}),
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

const BUSY: &str = "commands: [{name: a, script: note}, {name: b, dependsOn: [a], script: note; hold never, retry: {limit: 3, backoff: 1ms}}]";

#[test]
fn a_backup_from_the_middle_of_a_run_has_no_attempt_and_starts_nothing_again() {
    let (ns, copy) = (Namespace::new(), Namespace::new());
    ns.task("busy", BUSY);
    ns.ledger.wait("b");
    restore(&copy, &back_up(&ns));
    assert_commands(&copy.named("busy").fails(1), &["b Failed JobLost"]);
    assert_eq!(copy.leftovers(), ["secrets/busy.record.baton.run"]);
    assert_eq!(ns.ledger.lines(), ["a", "b"]);
}

#[test]
fn a_restored_pod_is_refused_and_a_restored_job_gets_none() {
    let (ns, copy) = (Namespace::new(), Namespace::new());
    ns.task("busy", BUSY);
    ns.ledger.wait("b");
    let (pods, others): (Vec<_>, Vec<_>) = back_up_everything(&ns).into_iter().partition(|(it, _)| *it == "pods");
    assert!(!pods.is_empty() && others.iter().any(|(resource, _)| *resource == "jobs"));
    for (_, pod) in &pods {
        let answer = api::request("POST", &api::path(Some(&copy.name), "pods"), "application/json", pod);
        assert_mentions(&answer.expect_err("the pod is restored").1, &["restored or copied"]);
    }
    restore(&copy, &others);
    assert_commands(&copy.named("busy").fails(1), &["b Failed JobLost"]);
    copy.named("busy").stays_at(1);
    assert!(copy.list("pods", "").is_empty());
    assert_eq!(ns.ledger.lines(), ["a", "b"]);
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
