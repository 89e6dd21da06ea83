//! What `validate` says of the objects that a `Delete` command needs.

use serde_json::{Value, json};

use super::piped;

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const WAVE: &str = "argocd.argoproj.io/sync-wave";

fn object(version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}})
}

fn with(mut object: Value, field: &str, value: Value) -> Value {
    object["metadata"][field] = value;
    object
}

/// A Task whose `Delete` command has these settings.
fn task(mut settings: Value) -> Value {
    for (field, value) in [("name", "drop"), ("runOn", "Delete"), ("script", ":")] {
        settings[field] = value.into();
    }
    let mut task = object("baton.run/v1alpha1", "Task", "t");
    let make = json!({"name": "make", "script": ":", "envFrom": [{"secretRef": {"name": "other"}}]});
    task["spec"] = json!({"defaults": {"image": "busybox"}, "commands": [make, settings]});
    task
}

/// The objects that the warning names, if there is one.
fn needed(objects: &[Value]) -> Option<String> {
    let ran = piped(
        "validate -f - -o json -n shop",
        json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
    );
    let findings = ran.out.parse::<Value>().unwrap()["findings"].take();
    assert!(ran.code == 0 && findings[1].is_null(), "{ran}");
    let finding = findings.get(0)?;
    assert_eq!(finding["field"], "spec.commands[1].runOn");
    Some(finding["message"].as_str()?.split_once("it needs ")?.1.split_once(", which")?.0.into())
}

#[test]
fn each_object_that_the_pod_of_a_delete_command_needs_is_named() {
    let volume = |source: Value| json!({"pod": {"volumes": [{"name": "v", "projected": {"sources": [source]}}]}});
    let claim = json!({"pod": {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "x"}}]}});
    let kinds = ["ServiceAccount", "Secret", "ConfigMap", "PersistentVolumeClaim"];
    let others = kinds.map(|kind| object("v1", kind, "x")).into_iter().chain([object("v1", "Secret", "other")]);
    for (settings, expected) in [
        (json!({"pod": {"serviceAccountName": "x"}}), Some("ServiceAccount x")),
        (json!({"envFrom": [{"secretRef": {"name": "x"}}]}), Some("Secret x")),
        (json!({"pod": {"imagePullSecrets": [{"name": "x"}]}}), Some("Secret x")),
        (volume(json!({"configMap": {"name": "x"}})), Some("ConfigMap x")),
        (claim, Some("PersistentVolumeClaim x")),
        // Baton keeps a copy of an input.
        (json!({"inputs": [{"name": "A", "secret": {"name": "x", "key": "a"}}]}), None),
        (json!({"pod": {"serviceAccountName": "not-in-the-files"}}), None),
    ] {
        let objects: Vec<Value> = others.clone().chain([task(settings.clone())]).collect();
        assert_eq!(needed(&objects).as_deref(), expected, "{settings}");
    }
}

#[test]
fn so_are_its_namespace_and_the_rights_of_its_service_account() {
    let task = task(json!({"pod": {"serviceAccountName": "x"}}));
    assert_eq!(needed(&[task.clone(), object("v1", "Namespace", "shop")]).as_deref(), Some("Namespace shop"));
    assert_eq!(needed(&[task.clone(), object("v1", "Namespace", "other")]), None);
    for (account, expected) in [("x", Some("ClusterRole r, RoleBinding b")), ("y", None)] {
        let mut binding = object(RBAC, "RoleBinding", "b");
        binding["subjects"] = json!([{"kind": "ServiceAccount", "name": account}]);
        binding["roleRef"] = json!({"kind": "ClusterRole", "name": "r"});
        assert_eq!(needed(&[task.clone(), binding, object(RBAC, "ClusterRole", "r")]).as_deref(), expected);
    }
}

#[test]
fn an_object_that_outlasts_the_task_gets_no_warning() {
    for (of_account, of_task, warns) in [
        (json!({WAVE: "-1"}), json!({}), false),
        (json!({}), json!({WAVE: "1"}), false),
        (json!({WAVE: "-1"}), json!({WAVE: "-1"}), true),
        (json!({}), json!({WAVE: "-1"}), true),
        (json!({"argocd.argoproj.io/sync-options": "Prune=false, Delete=false"}), json!({}), false),
        (json!({"argocd.argoproj.io/sync-options": "Prune=false"}), json!({}), true),
        (json!({"helm.sh/resource-policy": "keep"}), json!({}), false),
        (json!({"kustomize.toolkit.fluxcd.io/prune": "Disabled"}), json!({}), false),
        (json!({}), json!({"helm.sh/resource-policy": "keep"}), false),
        (json!({}), json!({"baton.run/skip-cleanup": "true"}), false),
    ] {
        let account = with(object("v1", "ServiceAccount", "x"), "annotations", of_account.clone());
        let task = with(task(json!({"pod": {"serviceAccountName": "x"}})), "annotations", of_task.clone());
        assert_eq!(needed(&[account, task]).is_some(), warns, "{of_account} {of_task}");
    }
    let elsewhere = with(object("v1", "ServiceAccount", "x"), "namespace", "other".into());
    assert_eq!(needed(&[elsewhere, task(json!({"pod": {"serviceAccountName": "x"}}))]), None);
}
