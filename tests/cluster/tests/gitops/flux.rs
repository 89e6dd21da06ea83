//! Flux waits by kstatus' rules. These tests apply them to real Tasks.

use baton_cluster_tests::{Namespace, Value, api, condition, eventually_some, items, json, name, text, yaml};

use crate::read;

/// kstatus' verdict on a custom resource. An object that says nothing counts as `Current`.
fn kstatus(object: &Value) -> &'static str {
    let (metadata, status) = (&object["metadata"], &object["status"]);
    let is_abnormal = |it: &&Value| it["status"] == "True" && ["Reconciling", "Stalled"].contains(&text(&it["type"]));
    let abnormal = items(&status["conditions"]).iter().find(is_abnormal);
    let ready = &condition(status, "Ready")["status"];
    match abnormal {
        _ if metadata["deletionTimestamp"].is_string() => "Terminating",
        _ if status.get("observedGeneration").is_some_and(|seen| *seen != metadata["generation"]) => "InProgress",
        Some(condition) if condition["type"] == "Stalled" => "Failed",
        None if ready.is_null() || ready == "True" => "Current",
        _ => "InProgress",
    }
}

/// Watches a Task until kstatus has a verdict, and returns that with the run that it is about.
fn verdict(ns: &Namespace, task: &str) -> (&'static str, Value, Value) {
    let mut object = ns.wait("tasks", task, "a verdict", |object| kstatus(object) != "InProgress");
    (kstatus(&object), object["status"]["run"]["number"].take(), object["status"]["phase"].take())
}

#[test]
fn kstatus_gives_no_verdict_before_the_run_of_this_spec_has_ended() {
    let ns = Namespace::new();
    for (run, code, expected, phase) in
        [(1, 0, "Current", "Succeeded"), (2, 1, "Failed", "Failed"), (3, 0, "Current", "Succeeded")]
    {
        let applied = ns.put("tasks", &ns.manifest("a", &format!("commands: [{{name: x, script: exit {code}}}]")));
        assert_eq!(kstatus(&applied), "InProgress");
        assert_eq!(verdict(&ns, "a"), (expected, json!(run), json!(phase)));
    }
}

#[test]
fn a_manual_task_holds_nothing_up_when_it_fails() {
    let ns = Namespace::new();
    let task = ns.task("a", "{trigger: Manual, commands: [{name: x, script: exit 1}]}");
    assert_eq!(verdict(&ns, "a"), ("Current", Value::Null, json!("Idle")));
    task.request("run", "1");
    task.fails(1);
    assert_eq!(kstatus(&task.get()), "Current");
}

#[test]
fn the_example_has_its_schema_before_its_application_is_applied() {
    let ns = Namespace::new();
    let [first, second] =
        Vec::from_iter(read("examples/flux/kustomizations.yaml").split("---\n").map(yaml)).try_into().unwrap();
    assert_eq!(second["spec"]["dependsOn"], json!([{"name": name(&first)}]));
    assert_eq!(first["spec"]["wait"], true);
    let apply = |it: &Value| ns.kubectl(&["apply", "--server-side", "-f", text(&it["spec"]["path"])]).ok();
    apply(&first);
    assert_eq!(verdict(&ns, "migrate").0, "Current");
    assert_eq!(ns.get("configmaps", "schema")["data"]["version"], "1");
    apply(&second);
    ns.wait("deployments", "web", "be ready", |it| it["status"]["readyReplicas"] == 1);
}

/// Has the API server, whose CEL is Flux's, refuse each dry run of an edit to a Task with the verdict of the example's
/// `healthCheckExprs`. The policy goes with the namespace.
fn judge_dry_runs_by_the_example(ns: &Namespace) {
    let first = yaml(read("examples/flux/kustomizations.yaml").split("---\n").next().unwrap());
    let holds = |check: &str| {
        let expression = text(&first["spec"]["healthCheckExprs"][0][check]);
        format!("[dyn(object).metadata].all(metadata, [dyn(object).status].all(status, {expression}))")
    };
    let [in_progress, failed, current] = ["inProgress", "failed", "current"].map(holds);
    let verdict = format!("{in_progress} ? 'InProgress' : {failed} ? 'Failed' : {current} ? 'Current' : 'InProgress'");
    let rule =
        json!({"apiGroups": ["baton.run"], "apiVersions": ["*"], "resources": ["tasks"], "operations": ["UPDATE"]});
    let policy = json!({
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
            "resourceRules": [rule],
        },
        "validations": [{"expression": "!request.dryRun", "messageExpression": format!("'<' + ({verdict}) + '>'")}],
    });
    let binding = json!({"policyName": ns.name, "validationActions": ["Deny"]});
    let uid = &api::get(&format!("/api/v1/namespaces/{}", ns.name))["metadata"]["uid"];
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": ns.name, "uid": uid});
    for (resource, spec) in [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)] {
        let object = json!({"metadata": {"name": ns.name, "ownerReferences": [owner]}, "spec": spec});
        api::create(&format!("/apis/admissionregistration.k8s.io/v1/{resource}"), &object);
    }
}

#[test]
fn the_examples_health_check_waits_for_a_request_that_kstatus_does_not_see() {
    let ns = Namespace::new();
    judge_dry_runs_by_the_example(&ns);
    let verdict_with = |annotations: Value| {
        let (path, patch) = (ns.path("tasks", "a") + "?dryRun=All", json!({"metadata": {"annotations": annotations}}));
        let (_, refusal) = eventually_some("the policy is in force", || {
            api::request("PATCH", &path, "application/merge-patch+json", &patch).err()
        });
        let message = text(&yaml(&refusal)["message"]).to_owned();
        message.rsplit('<').next().unwrap().trim_end_matches('>').to_owned()
    };
    let task = ns.task("a", "commands: [{name: x, script: 'note $BATON_RUN; hold $BATON_RUN; [ $BATON_RUN = 1 ]'}]");
    ns.ledger.open("1");
    task.succeeds(1);
    assert_eq!(verdict_with(json!(null)), "Current");
    for request in ["baton.run/run", "baton.run/resume", "baton.run/mark-succeeded"] {
        assert_eq!(verdict_with(json!({request: "new"})), "InProgress", "{request}");
    }
    task.request("run", "new");
    ns.ledger.wait("2");
    assert_eq!(verdict_with(json!({})), "InProgress");
    ns.ledger.open("2");
    task.fails(2);
    assert_eq!(verdict_with(json!({})), "Failed");
}
