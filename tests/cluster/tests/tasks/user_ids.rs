//! Who the agent runs as: on a plain cluster, and on one that assigns user IDs as OpenShift does.

use std::fs;

use baton_cluster_tests::*;

/// The first ID of the namespace's range.
const ASSIGNED: u64 = 1_000_650_000;

/// A command for each form of the agent. Each writes its user's ID to a file that only that user may read.
const PRIVATE_OUTPUTS: &str = r#"
    commands:
      - {name: script, script: &write umask 077; id -u >$BATON_OUTPUTS/v, outputs: &v [{name: v, public: true}]}
      - name: command
        command: [sh, -c, *write]
        outputs: *v
        pod: {initContainers: [{name: init, image: "busybox:1.35", command: ["true"]}]}
      - {name: entrypoint, args: [sh, -c, *write], outputs: *v}"#;

/// Fills in what a pod leaves out, as OpenShift's `restricted-v2` does.
fn assign_users(ns: &Namespace) -> Webhook {
    Webhook::mutating(ns, "pods", |pod| {
        let of_pod = &mut pod["spec"]["securityContext"];
        fill_in(of_pod, json!({"fsGroup": ASSIGNED, "seccompProfile": {"type": "RuntimeDefault"}}));
        let user = of_pod["runAsUser"].as_u64().unwrap_or(ASSIGNED);
        for container in containers_mut(pod) {
            let context = &mut container["securityContext"];
            fill_in(context, json!({"runAsUser": user, "runAsNonRoot": true, "allowPrivilegeEscalation": false}));
            context["capabilities"]["drop"] = json!(["ALL"]);
        }
    })
}

/// The same, with a policy that refuses what lies outside `restricted-v2`.
fn restricted_v2(ns: &Namespace) -> (Webhook, Policy) {
    let webhook = assign_users(ns);
    let every_container = |rule: &str| {
        format!(
            "(object.spec.containers + object.spec.?initContainers.orValue([])).all(c, has(c.securityContext) && {rule})"
        )
    };
    let in_range =
        format!("c.securityContext.runAsUser >= {ASSIGNED} && c.securityContext.runAsUser < {ASSIGNED} + 10000");
    let validations = json!([
        {"expression": every_container(&in_range), "message": "runAsUser must be in the range"},
        {"expression": every_container("!has(c.securityContext.capabilities.add)"), "message": "no capability may be added"},
    ]);
    (webhook, Policy::enforce(ns, "pods", &validations.to_string()))
}

/// Gives an object each of these fields that it lacks.
fn fill_in(object: &mut Value, mut defaults: Value) {
    if object.is_object() {
        json_patch::merge(&mut defaults, object);
    }
    *object = defaults;
}

#[track_caller]
fn assert_all_ran_as(status: &Value, user: u64) {
    for command in ["script", "command", "entrypoint"] {
        assert_eq!(status["commands"][command]["outputs"]["v"], user.to_string(), "{command}");
    }
}

#[test]
fn private_outputs_are_read_whichever_user_the_image_names() {
    let ns = Namespace::new();
    let image = scratch("user-image");
    fs::create_dir_all(image.join("bin")).unwrap();
    let busybox = Program::new("sh").args(["-c", "command -v busybox"]).ok();
    for program in ["bin/sh", "bin/id"] {
        fs::copy(busybox.trim(), image.join(program)).unwrap();
    }
    cluster(&["image", "test/user:1"]).args([&image]).env("CLUSTER_IMAGE_USER", "4321").ok();
    let task = ns.task("own-user", &format!("    defaults: {{image: 'test/user:1'}}{PRIVATE_OUTPUTS}"));
    assert_all_ran_as(&task.succeeds(1), 4321);
}

#[test]
fn outputs_are_read_under_the_user_that_the_platform_assigns() {
    let ns = Namespace::new();
    let _openshift = restricted_v2(&ns);
    assert_all_ran_as(&ns.task("assigned", PRIVATE_OUTPUTS).succeeds(1), ASSIGNED);

    let outside = ns.task("outside", &format!("    defaults: {{securityContext: {{runAsUser: 5}}}}{PRIVATE_OUTPUTS}"));
    let refusal = outside.command_reason("entrypoint", "PodRefused");
    assert!(refusal.contains("must be in the range") && !refusal.contains("Baton"), "{refusal}");
}

/// OpenShift would admit such a pod under a wider constraint, if its service account may use one.
#[test]
fn the_sidecar_does_not_ask_for_root_where_a_user_is_assigned() {
    let ns = Namespace::new();
    let _openshift = assign_users(&ns);
    let task = ns.task("modest", "commands: [{name: a, outputs: [{name: v}], pod: {nodeSelector: {pool: none}}}]");
    let context = &task.pod("a")["spec"]["initContainers"][0]["securityContext"];
    assert_eq!((&context["runAsUser"], &context["capabilities"]["add"]), (&json!(ASSIGNED), &Value::Null));
}

/// As under OpenShift's `anyuid`, which leaves the user to the image.
#[test]
fn the_sidecar_does_without_a_capability_and_a_seccomp_profile_that_a_policy_forbids() {
    let ns = Namespace::new();
    let _anyuid = Policy::enforce(
        &ns,
        "pods",
        "
        - expression: >-
            (object.spec.containers + object.spec.?initContainers.orValue([])).all(c,
            !c.?securityContext.?capabilities.?add.hasValue() && !c.?securityContext.?seccompProfile.hasValue())
          message: no capability may be added, and seccomp may not be set",
    );
    assert_all_ran_as(&ns.task("any-user", PRIVATE_OUTPUTS).succeeds(1), 0);
}

/// The release serves an empty namespace. The Task of its test is run by the operator that all tests share.
#[test]
fn the_chart_installs_passes_its_test_and_uninstalls_where_user_ids_are_assigned() {
    let (ns, served) = (Namespace::new(), Namespace::new());
    let _openshift = restricted_v2(&ns);
    let values = format!(
        "scope.namespaces={{{}}},test.namespace={},crds.install=false,rbac.userRoles=false,admission.enabled=false",
        served.name, ns.name
    );
    ns.helm(&["install", "assigned", "charts/baton", "--set", &values, "--wait", "--timeout=4m"]).ok();
    let operator = &ns.list("pods", "app.kubernetes.io/component=operator")[0];
    assert_eq!(operator["spec"]["containers"][0]["securityContext"]["runAsUser"], ASSIGNED);
    ns.helm(&["test", "assigned", "--timeout", &format!("{}s", patience().as_secs())]).ok();
    ns.helm(&["uninstall", "assigned", "--timeout=4m"]).ok();
}
