//! `import`: each original and its Task run side by side, and must do the same and end the same.

use std::{fs, thread};

use baton_cluster_tests::{Namespace, Value, api, items, json, name, text, yaml};

use super::baton;

/// A Job with this spec, in which every container is a busybox with the ledger, `/shared`, and its `args` as a script.
fn job(ns: &Namespace, name: &str, spec: &str) -> Value {
    let defaults = ns.ledger.defaults();
    let mut spec = yaml(&format!("{{{spec}}}"));
    let pod = &mut spec["template"]["spec"];
    pod["restartPolicy"] = "Never".into();
    pod["terminationGracePeriodSeconds"] = 1.into();
    pod["volumes"] = json!([defaults["pod"]["volumes"][0], {"name": "shared", "emptyDir": {}}]);
    for list in ["initContainers", "containers"] {
        for container in pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            container["image"] = defaults["image"].clone();
            container["command"] = json!(["sh", "-c"]);
            container["env"] = items(&defaults["env"]).iter().chain(items(&container["env"])).cloned().collect();
            container["volumeMounts"] =
                json!([defaults["volumeMounts"][0], {"name": "shared", "mountPath": "/shared"}]);
        }
    }
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
}

/// The `template` of a Job with one container.
fn running(script: &str) -> String {
    format!("template: {{spec: {{containers: [{{name: app, args: [{script:?}]}}]}}}}")
}

fn list(objects: Vec<Value>) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

fn apply_imported(ns: &Namespace, flags: &[&str], manifests: &str) {
    ns.apply(&baton(ns, "import -f -").args(flags).input(manifests).ok());
}

/// Waits for a Job's end, and returns it as a Task's phase.
fn job_outcome(ns: &Namespace, name: &str) -> &'static str {
    let has = |job: &Value, kind: &str| items(&job["status"]["conditions"]).iter().any(|it| it["type"] == kind);
    let job = ns.wait("jobs", name, "its end", |job| has(job, "Complete") || has(job, "Failed"));
    if has(&job, "Complete") { "Succeeded" } else { "Failed" }
}

/// A Job's name and spec, how it ends, and what it notes in the ledger, sorted.
struct Case {
    name: &'static str,
    spec: String,
    outcome: &'static str,
    lines: &'static [&'static str],
}

/// Runs the Jobs in one namespace and their Tasks in another, all at once.
fn run_side_by_side(flags: &[&str], cases: &[Case]) {
    let (original, imported) = (Namespace::new(), Namespace::new());
    let jobs = |ns| list(cases.iter().map(|case| job(ns, case.name, &case.spec)).collect());
    original.apply(&jobs(&original));
    apply_imported(&imported, flags, &jobs(&imported));
    for case in cases {
        assert_eq!(job_outcome(&original, case.name), case.outcome, "{}", case.name);
        imported.named(case.name).ends(1, case.outcome);
    }
    let mut expected: Vec<&str> = cases.iter().flat_map(|case| case.lines).copied().collect();
    expected.sort_unstable();
    assert_eq!(original.ledger.sorted(), expected);
    assert_eq!(imported.ledger.sorted(), expected);
}

#[test]
fn a_job_and_its_task_do_the_same_and_end_the_same() {
    let containers = "backoffLimit: 0, template: {spec: {
        initContainers: [{name: write, args: ['echo written > /shared/file']}],
        containers: [
            {name: monitor, args: ['cat /shared/file > /shared/part; mv /shared/part /shared/seen; hold backed-up']},
            {name: backup, args: ['until [ -e /shared/seen ]; do sleep 0.2; done;
                note backup saw $(cat /shared/seen); touch /ledger/backed-up.open']}]}}";
    let indexed = "completionMode: Indexed, completions: 2, parallelism: 2, template: {spec: {
        initContainers: [{name: pick, args: ['echo $JOB_COMPLETION_INDEX > /shared/index']}],
        containers: [{name: app, args: ['note index $(cat /shared/index) $(JOB_COMPLETION_INDEX) $SHARD'], env: [{name: SHARD,
            valueFrom: {fieldRef: {fieldPath: \"metadata.annotations['batch.kubernetes.io/job-completion-index']\"}}}]}]}}";
    let token = running("[ -s /var/run/secrets/kubernetes.io/serviceaccount/token ] && note token");
    let policy = "podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: In, values: [42]}}]}";
    // Its first failure is retried and its second is not.
    let fatal = running("note attempt; [ -e /ledger/tried ] && exit 42; touch /ledger/tried; exit 1");
    run_side_by_side(
        &["--container", "containers=backup"],
        &[
            Case {
                name: "fatal",
                spec: format!("{policy}, {fatal}"),
                outcome: "Failed",
                lines: &["attempt", "attempt"],
            },
            Case { name: "containers", spec: containers.into(), outcome: "Succeeded", lines: &["backup saw written"] },
            Case {
                name: "indexed",
                spec: indexed.into(),
                outcome: "Succeeded",
                lines: &["index 0 0 0", "index 1 1 1"],
            },
            Case { name: "token", spec: format!("backoffLimit: 0, {token}"), outcome: "Succeeded", lines: &["token"] },
            Case {
                name: "queue",
                spec: format!(
                    "parallelism: 2, {}",
                    running("note worker; until [ $(grep -c worker /ledger/lines) = 2 ]; do sleep 0.2; done")
                ),
                outcome: "Succeeded",
                lines: &["worker", "worker"],
            },
            Case {
                name: "deadline",
                spec: format!("activeDeadlineSeconds: 2, {}", running("hold never; note late")),
                outcome: "Failed",
                lines: &[],
            },
        ],
    );
}

#[test]
fn what_is_read_from_a_cluster_runs_again_only_when_asked() {
    let ns = Namespace::new();
    let template = json!({"spec": job(&ns, "", &running("note report"))["spec"]});
    let spec = json!({"schedule": "0 3 29 2 *", "jobTemplate": template});
    let cron = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "report"}, "spec": spec});
    ns.apply(&list(vec![job(&ns, "migrate", &running("note migrate")), cron]));
    ns.kubectl(&["create", "job", "report-now", "--from", "cronjob/report"]).ok();
    assert_eq!(["migrate", "report-now"].map(|name| job_outcome(&ns, name)), ["Succeeded"; 2]);

    let jobs = api::path(Some(&ns.name), "jobs");
    for path in [jobs.clone(), format!("{}cronjobs", jobs.strip_suffix("jobs").unwrap())] {
        apply_imported(&ns, &[], &api::read(&path).unwrap());
    }
    assert_eq!(Vec::from_iter(ns.list("tasks", "").iter().map(name)), ["migrate", "report"]);
    assert_eq!(ns.named("migrate").succeeds(1)["run"]["cause"], "MarkSucceeded");
    assert_eq!(text(&ns.named("report").status()["phase"]), "Idle");
    baton(&ns, "run report --wait").ok();
    assert_eq!(ns.ledger.sorted(), ["migrate", "report", "report"]);
}

/// A release's hooks. The two of one weight go by name.
fn hooks(ns: &Namespace, version: u32) -> Vec<Value> {
    let hook = |(name, events, weight): (&str, &str, &str)| {
        let mut job = job(ns, name, &running(&format!("note {name} {version}")));
        job["metadata"]["annotations"] = json!({"helm.sh/hook": events, "helm.sh/hook-weight": weight});
        job
    };
    let hooks = [
        ("migrate", "pre-install,pre-upgrade", "0"),
        ("create", "pre-install", "0"),
        ("backup", "pre-upgrade", "-1"),
        ("drop", "post-delete", "0"),
    ];
    hooks.map(hook).into()
}

fn live_as_hooks(ns: &Namespace) {
    let chart = ns.ledger.folder.join("chart");
    fs::create_dir_all(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: shop, version: 1.0.0}").unwrap();
    for version in [1, 2] {
        for hook in hooks(ns, version) {
            fs::write(chart.join(format!("templates/{}.yaml", name(&hook))), format!("{hook:#}")).unwrap();
        }
        ns.helm(&["upgrade", "--install", "shop"]).args([&chart]).ok();
    }
    ns.helm(&["uninstall", "shop"]).ok();
}

fn live_as_tasks(ns: &Namespace, flags: &[&str]) {
    for version in [1, 2] {
        apply_imported(ns, flags, &list(hooks(ns, version)));
        baton(ns, "wait").ok();
    }
    ns.kubectl(&["delete", "tasks", "--all"]).ok();
}

#[test]
fn hooks_and_their_tasks_go_through_a_release_alike() {
    let [original, tasks, graph] = [(); 3].map(|()| Namespace::new());
    thread::scope(|scope| {
        scope.spawn(|| live_as_hooks(&original));
        scope.spawn(|| live_as_tasks(&tasks, &[]));
        live_as_tasks(&graph, &["--graph", "release"]);
    });
    for ns in [&original, &tasks, &graph] {
        assert_eq!(ns.ledger.lines(), ["create 1", "migrate 1", "backup 2", "migrate 2", "drop 2"], "{}", ns.name);
    }
}
