//! What Baton adds to a pod keeps it from nothing, or is named as the cause.

use baton_cluster_tests::*;

/// A command for each form of the agent: the wrapper, the same with its pull container, and the sidecar.
fn with_each_agent(resources: &str) -> String {
    format!(
        r#"
        defaults: {{resources: {resources}}}
        commands:
          - {{name: wrapped, script: echo v >$BATON_OUTPUTS/v, outputs: &v [{{name: v}}]}}
          - name: pulled
            script: echo v >$BATON_OUTPUTS/v
            outputs: *v
            pod: {{initContainers: [{{name: init, image: "busybox:1.35", command: ["true"], resources: {resources}}}]}}
          - {{name: sidecar, args: [sh, -c, echo v >$BATON_OUTPUTS/v], outputs: *v}}"#
    )
}

/// Gives the namespace a LimitRange, and waits until it gives pods their defaults.
fn limit(ns: &Namespace, limits: &str) {
    let spec = json!({"limits": yaml(limits)});
    ns.put("limitranges", &json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "l"}, "spec": spec}));
    let path = format!("{}?dryRun=All", api::path(Some(&ns.name), "pods"));
    let pod = json!({"metadata": {"name": "probe"}, "spec": {"containers": [{"name": "a", "image": "none"}]}});
    eventually("the LimitRange is in force", || {
        api::create(&path, &pod)["spec"]["containers"][0]["resources"]["requests"].is_object()
    });
}

fn agent_limits(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]["resources"]["limits"]
}

#[test]
fn the_agent_meets_the_minimum_of_a_limit_range() {
    let ns = Namespace::new();
    limit(&ns, "[{type: Container, min: {memory: 100Mi}}]");
    ns.task("small", &with_each_agent("{limits: {memory: 128Mi}}")).succeeds(1);
}

#[test]
fn the_agent_takes_no_defaults_and_fits_into_a_full_pod() {
    let ns = Namespace::new();
    limit(&ns, "[{type: Container, default: {cpu: 400m, memory: 256Mi}}, {type: Pod, max: {cpu: 1, memory: 512Mi}}]");
    let task = ns.task(
        "defaulted",
        "commands:
          - {name: plain, script: &write echo v >$BATON_OUTPUTS/v, outputs: &v [{name: v}]}
          - {name: full, script: *write, outputs: *v, resources: {limits: {memory: 512Mi}}}",
    );
    task.succeeds(1);
    let pod = task.pod("plain");
    assert_eq!(agent_limits(&pod), &json!({"cpu": "100m", "memory": "64Mi"}));
    assert_eq!(pod["status"]["qosClass"], "Guaranteed");
}

#[test]
fn a_quota_with_room_for_the_command_alone_lets_it_run() {
    let ns = Namespace::new();
    ns.quota(json!({"limits.memory": "128Mi", "requests.memory": "128Mi"}));
    let spec = "commands: [{name: a, script: echo v >$BATON_OUTPUTS/v, outputs: [{name: v}], resources: {limits: {memory: 128Mi}}}]";
    ns.task("tight", spec).succeeds(1);
}

/// Gives each container the requests that it leaves out or sets to zero, as GKE Autopilot does.
fn autopilot(ns: &Namespace) -> Webhook {
    Webhook::mutating(ns, "pods", |pod| {
        for container in containers_mut(pod) {
            for (resource, default) in [("cpu", "500m"), ("memory", "2Gi"), ("ephemeral-storage", "1Gi")] {
                let request = &mut container["resources"]["requests"][resource];
                if request.is_null() || request == "0" {
                    *request = default.into();
                }
            }
        }
    })
}

/// A Task that states no resources. Its pods are there to be looked at, and get no node.
fn unscheduled_with_each_agent(ns: &Namespace) -> Task<'_> {
    let mut task = ns.manifest("unscheduled", &with_each_agent("{}"));
    task["spec"]["defaults"]["pod"]["nodeSelector"] = json!({"pool": "none"});
    ns.put("tasks", &task);
    ns.named("unscheduled")
}

/// The requests of each of the agent's containers in a pod.
fn agent_requests(mut pod: Value) -> Vec<Value> {
    let agents = containers_mut(&mut pod).filter(|container| text(&container["name"]).starts_with("baton-"));
    agents.map(|agent| agent["resources"]["requests"].take()).collect()
}

#[test]
fn the_agent_takes_none_of_the_requests_that_a_platform_fills_in() {
    let ns = Namespace::new();
    let _autopilot = autopilot(&ns);
    let task = unscheduled_with_each_agent(&ns);
    let small = json!({"cpu": "100m", "memory": "64Mi", "ephemeral-storage": "128Mi"});
    for (command, agents) in [("wrapped", 1), ("pulled", 2), ("sidecar", 1)] {
        assert_eq!(agent_requests(task.pod(command)), vec![small.clone(); agents], "{command}");
    }
}

#[test]
fn a_command_that_states_no_resources_stays_best_effort() {
    let ns = Namespace::new();
    let task = unscheduled_with_each_agent(&ns);
    for command in ["wrapped", "pulled", "sidecar"] {
        assert_eq!(task.pod(command)["status"]["qosClass"], "BestEffort", "{command}");
    }
}

#[test]
fn a_refusal_names_the_addition_that_caused_it_and_no_other() {
    let ns = Namespace::new();
    limit(&ns, "[{type: Container, min: {memory: 100Mi}}]");
    ns.quota(json!({"requests.memory": "150Mi"}));
    let _policy = Policy::enforce(
        &ns,
        "pods",
        r#"
        - expression: "object.spec.containers.all(c, c.image.startsWith('busybox')) || object.metadata.name.contains('quota')"
          message: unknown registry
        - expression: "object.spec.containers.all(c, !has(c.env) || c.env.all(v, !has(v.valueFrom)))"
          message: no Secrets in variables
        - expression: "!object.metadata.name.contains('gate') || !has(object.spec.schedulingGates)"
          message: no gates"#,
    );
    let task = ns.task(
        "strict",
        r#"
        defaults: {command: ["true"]}
        commands:
          - {name: image, outputs: &v [{name: v}]}
          - {name: quota, outputs: *v}
          - {name: input, inputs: [{name: V, value: v}]}
          - {name: gate}
          - {name: own, image: "other:1", outputs: *v}"#,
    );
    assert_mentions(&task.command_reason("image", "PodRefused"), &["Baton adds", "baton-agent", "unknown registry"]);
    assert_mentions(&task.command_reason("quota", "WaitingForQuota"), &["Baton adds", "baton-agent", "200Mi"]);
    assert_mentions(&task.command_reason("input", "PodRefused"), &["Baton adds", "as: File", "no Secrets in"]);
    assert_mentions(&task.command_reason("gate", "PodRefused"), &["Baton adds", "baton.run/once", "no gates"]);
    let own = task.command_reason("own", "PodRefused");
    assert!(own.contains("unknown registry") && !own.contains("Baton"), "{own}");
}

#[test]
fn a_failure_says_what_part_the_wrapper_or_the_outputs_volume_has() {
    let ns = Namespace::new();
    let task = ns.task(
        "wrapped",
        "commands:
          - {name: typo, command: [no-such-program], outputs: &v [{name: v}]}
          - name: full
            script: head -c 200000000 /dev/zero >$BATON_OUTPUTS/v
            outputs: *v
            resources: {limits: {memory: 32Mi}}",
    );
    let status = task.fails(1);
    assert_mentions(message(&status, "typo"), &["127", "no-such-program"]);
    assert_mentions(message(&status, "full"), &["$BATON_OUTPUTS", "in memory"]);
}
