//! Tasks that depend on objects of other kinds, under the chart's default values.

use baton_cluster_tests::*;

fn depending_on<'a>(ns: &'a Namespace, api_version: &str, kind: &str, name: &str) -> Task<'a> {
    let object = format!("{{apiVersion: {api_version}, kind: {kind}, name: {name}}}");
    let spec = format!("dependsOn: [{{object: {object}}}]\ncommands: [{{name: a, script: note $BATON_TASK}}]");
    ns.task(&format!("after-{name}"), &spec)
}

/// A PodSpec that is ready once the ledger's gate `ready` is open.
fn server(ns: &Namespace) -> Value {
    let mut defaults = ns.ledger.defaults();
    let container = json!({
        "name": "web", "image": defaults["image"], "volumeMounts": defaults["volumeMounts"], "command": ["sleep", "999"],
        "readinessProbe": {"exec": {"command": ["test", "-e", "/ledger/ready.open"]}, "periodSeconds": 1},
    });
    defaults["pod"]["containers"] = json!([container]);
    defaults["pod"].take()
}

#[test]
fn a_pod_and_a_replica_set_must_be_ready_and_a_service_must_exist() {
    let ns = Namespace::new();
    let [pod, set, service] = [("v1", "Pod", "pod"), ("apps/v1", "ReplicaSet", "set"), ("v1", "Service", "service")]
        .map(|(api_version, kind, name)| depending_on(&ns, api_version, kind, name));
    for task in [&pod, &set, &service] {
        task.reason("DependencyNotFound");
    }
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": server(&ns)});
    let replica_set = json!({"selector": {"matchLabels": labels}, "template": template});
    let create = |resource, name: &str, spec: Value| {
        api::create(&api::path(Some(&ns.name), resource), &json!({"metadata": {"name": name}, "spec": spec}))
    };
    create("pods", "pod", server(&ns));
    create("replicasets", "set", replica_set);
    create("services", "service", json!({"selector": labels, "ports": [{"port": 80}]}));

    service.succeeds(1);
    pod.wait("see the pod run", |status| text(&status["message"]).contains("it is running, but not Ready"));
    set.wait("count the replicas", |status| text(&status["message"]).contains("availableReplicas is 0 of 1"));
    assert_eq!(ns.ledger.lines(), ["after-service"]);
    ns.ledger.open("ready");
    pod.succeeds(1);
    set.succeeds(1);
}

#[test]
fn a_pod_that_succeeded_satisfies_and_one_that_failed_stalls() {
    let ns = Namespace::new();
    for program in ["true", "false"] {
        ns.kubectl(&["run", &format!("is-{program}"), "--image=busybox:1.35", "--restart=Never", "--", program]).ok();
        ns.wait("pods", &format!("is-{program}"), "end", |pod| {
            ["Succeeded", "Failed"].contains(&text(&pod["status"]["phase"]))
        });
    }
    depending_on(&ns, "v1", "Pod", "is-true").succeeds(1);
    let stalled = depending_on(&ns, "v1", "Pod", "is-false");
    assert_mentions(&stalled.reason("DependencyFailed"), &["Pod is-false"]);
    assert_eq!(ns.ledger.lines(), ["after-is-true"]);
}
