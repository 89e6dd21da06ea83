//! Prunes, and the deletion of an Application.

use baton_cluster_tests::{Namespace, assert_mentions, eventually, eventually_some, items, json, operator, text, yaml};

use crate::{
    application::{Application, early_task, release},
    server::argocd,
};

pub fn the_example_is_synced_healed_and_deleted() {
    let ns = Namespace::new();
    assert_eq!(ns.baton(&["validate", "-f", "examples/argocd/shop"]).output().stderr, b"");
    let (app, task) = (Application::named(&ns.name), ns.named("migrate"));
    app.copy("examples/argocd/shop");
    app.commit_files();
    app.create_shop(json!({}));
    app.synced();
    assert_eq!(task.logs("migrate"), ["migrating to 1\n"]);

    // Neither this edit nor its undoing is a change of the Task's work.
    task.patch(json!([{"op": "replace", "path": "/spec/commands/1/script", "value": "exit 1"}]));
    ns.wait("tasks", "migrate", "be healed", |task| task["spec"]["commands"][1]["script"] != "exit 1");
    task.stays_at(1);
    app.synced();

    app.delete();
    task.event(&["RunStarted", "Run 2", "Deletion"]);
    task.event(&["RunSucceeded", "Run 2"]);
    ns.empties(&[]);
    assert!(ns.get("serviceaccounts", "migrate").is_null());
}

pub fn a_pruned_task_cleans_up_and_was_never_an_orphan() {
    let ns = Namespace::new();
    let spec = "commands:
      - {name: make, script: echo id-1 >$BATON_OUTPUTS/id, outputs: [{name: id}]}
      - {name: tidy, runOn: Always, script: note}
      - {name: drop, runOn: Delete, script: note drop $ID, inputs: [{name: ID, output: {command: make, name: id}}]}";
    // Its claim is made when the run starts, whether or not the cluster can provide a volume.
    let with_claim = "{workspace: {size: 1Mi}, commands: [{name: asks, approval: true, script: note}]}";
    let objects = [ns.manifest("t", spec), ns.manifest("with-claim", with_claim), release(1)];
    let app = Application::deploy(&ns, &objects, json!({}));
    ns.named("t").succeeds(1);
    ns.named("with-claim").reason("AwaitingApproval");
    assert_eq!(ns.list("persistentvolumeclaims", "").len(), 1);

    // These come last, and show that Argo CD has seen the objects of their kinds and looks for orphans.
    ns.secret("stray", json!({}));
    ns.apply(
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: stray},
          spec: {accessModes: [ReadWriteOnce], storageClassName: none, resources: {requests: {storage: 1Mi}}}}",
    );
    let job = "{template: {spec: {restartPolicy: Never, containers: [{name: a, image: none}]}}, suspend: true}";
    ns.put("jobs", &json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "stray"}, "spec": yaml(job)}));
    let orphans = eventually_some("the strays are orphans", || {
        app.refresh();
        let names = Vec::from_iter(items(&app.tree()["orphanedNodes"]).iter().map(|it| text(&it["name"]).to_owned()));
        (names.iter().filter(|name| *name == "stray").count() == 3).then_some(names)
    });
    assert_eq!(orphans, ["stray"; 3]);

    app.push(&[release(1)]);
    app.synced();
    ns.empties(&["jobs/stray", "secrets/stray", "persistentvolumeclaims/stray"]);
    assert_eq!(ns.ledger.lines(), ["tidy", "drop id-1"]);
}

pub fn an_application_goes_once_its_waiting_sync_is_terminated() {
    let ns = Namespace::new();
    let task = early_task(&ns, "commands: [{name: asks, approval: true, script: note}]");
    let app = Application::deploy(&ns, &[task, release(1)], json!({}));
    app.shows("Task", "t", "Suspended");
    app.ask_for_deletion();
    app.refresh();
    assert_eq!(ns.named("t").status()["reason"], "AwaitingApproval");
    argocd(&["app", "terminate-op", &app.name]).ok();
    app.delete();
    ns.empties(&[]);
}

pub fn a_cleanup_that_goes_with_its_namespace_is_reported() {
    let ns = Namespace::new();
    // In a later wave than the Task, the namespace is deleted first.
    let metadata = json!({"name": ns.name, "annotations": {"argocd.argoproj.io/sync-wave": "1"}});
    let objects = [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}),
        ns.manifest("t", "commands: [{name: make, script: note}, {name: drop, runOn: Delete, script: note}]"),
    ];
    let app = Application::deploy(&ns, &objects, json!({"spec": {"syncPolicy": {"syncOptions": null}}}));
    let validated = ns.baton(&["validate", "--recursive"]).args(["-f"]).args([&app.repository]).output();
    assert_mentions(&String::from_utf8_lossy(&validated.stderr), &[&format!("it needs Namespace {}", ns.name)]);
    app.synced();
    app.delete();

    let report = format!("drop did not finish, because namespace {} is being deleted", ns.name);
    eventually("the log reports it", || operator::log().contains(&report));
    let event = operator::event(&report);
    assert_eq!([&event["reason"], &event["involvedObject"]["name"]], ["CleanupIncomplete", "t"]);
    assert_eq!(ns.ledger.lines(), ["make"]);
}
