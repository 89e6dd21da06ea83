//! Commands beside what Istio, Linkerd and Vault inject. Each stand-in has the containers' order, hooks and mounts.

use baton_cluster_tests::*;

/// A Task whose commands run this script: without outputs, under the wrapper, and beside the agent as a sidecar.
fn in_each_form<'a>(ns: &'a Namespace, annotations: &str, script: &str) -> Task<'a> {
    let script =
        json!(format!("set -e; {script}; note; echo printed; echo $BATON_COMMAND >${{BATON_OUTPUTS:-/tmp}}/v"));
    let spec = format!(
        "
        defaults: {{pod: {{annotations: {annotations}, terminationGracePeriodSeconds: 60}}}}
        commands:
          - {{name: plain, script: {script}}}
          - {{name: wrapped, script: {script}, outputs: &v [{{name: v, public: true}}]}}
          - {{name: entrypoint, args: [sh, -c, {script}], outputs: *v}}"
    );
    ns.task("injected", &spec)
}

/// Asserts that each command ran once and handed over its output, and that nothing is left running in its pod.
#[track_caller]
fn assert_undisturbed(ns: &Namespace, task: &Task, injected: &str) {
    let status = task.succeeds(1);
    for command in ["wrapped", "entrypoint"] {
        assert_eq!(status["commands"][command]["outputs"]["v"], command);
    }
    for command in ["plain", "wrapped", "entrypoint"] {
        let job = ns.job_ends(name(&task.job(command)), "Complete");
        let has_ended = |pod: &Value| ["Succeeded", "Failed"].contains(&text(&pod["status"]["phase"]));
        let mut pod = ns.wait("pods", name(&job), "end", has_ended);
        assert!(containers_mut(&mut pod).any(|container| container["name"] == injected));
        assert_eq!(ns.kubectl(&["logs", &format!("job/{}", name(&job))]).ok(), "printed\n");
    }
    assert_eq!(ns.ledger.sorted(), ["entrypoint", "plain", "wrapped"]);
}

fn container(name: &str, script: &str) -> Value {
    json!({"name": name, "image": "busybox:1.35", "command": ["sh", "-c", script]})
}

/// A container that runs `start`, and then goes on until a moment after TERM, as one that drains connections does.
fn sidecar(name: &str, start: &str) -> Value {
    container(name, &format!("trap 'sleep 1; exit' TERM; {start}; sleep 999 & wait"))
}

/// A proxy that opens the ledger's gate of its pod's name once it is ready.
fn proxy() -> Value {
    let mut proxy = sidecar("proxy", "sleep 1; touch /ledger/$HOSTNAME.open");
    proxy["volumeMounts"] = json!([{"name": "ledger", "mountPath": "/ledger"}]);
    proxy
}

/// Fails unless the proxy is ready.
const PROXY_IS_READY: &str = "test -e /ledger/$HOSTNAME.open";

fn prepend(list: &mut Value, entry: Value) {
    *list = [&[entry], items(list)].concat().into();
}

fn append(list: &mut Value, entry: Value) {
    *list = [items(list), &[entry]].concat().into();
}

/// Istio without native sidecars.
#[test]
fn a_proxy_that_comes_last_is_stopped_after_the_command() {
    let ns = Namespace::new();
    let _mesh = Webhook::mutating(&ns, "pods", |pod| {
        append(&mut pod["spec"]["initContainers"], container("proxy-init", "true"));
        append(&mut pod["spec"]["containers"], proxy());
    });
    assert_undisturbed(&ns, &in_each_form(&ns, "{}", "hold $HOSTNAME"), "proxy");
}

/// Istio with `holdApplicationUntilProxyStarts`, and Linkerd without native sidecars.
#[test]
fn a_proxy_that_comes_first_holds_the_command_back_with_its_hook() {
    let ns = Namespace::new();
    let _mesh = Webhook::mutating(&ns, "pods", |pod| {
        let mut proxy = proxy();
        proxy["lifecycle"] = json!({"postStart": {"exec": {"command": ["sh", "-c", "/ledger/hold $HOSTNAME"]}}});
        append(&mut pod["spec"]["initContainers"], container("proxy-init", "true"));
        prepend(&mut pod["spec"]["containers"], proxy);
    });
    assert_undisturbed(&ns, &in_each_form(&ns, "{}", PROXY_IS_READY), "proxy");
}

/// Istio and Linkerd with native sidecars.
#[test]
fn a_native_proxy_starts_before_all_that_baton_adds() {
    let ns = Namespace::new();
    let _mesh = Webhook::mutating(&ns, "pods", |pod| {
        let mut proxy = proxy();
        proxy["restartPolicy"] = "Always".into();
        proxy["startupProbe"] = json!({
            "exec": {"command": ["sh", "-c", PROXY_IS_READY]},
            "periodSeconds": 1, "timeoutSeconds": 30, "failureThreshold": 600,
        });
        prepend(&mut pod["spec"]["initContainers"], proxy);
        prepend(&mut pod["spec"]["initContainers"], container("proxy-init", "true"));
    });
    assert_undisturbed(&ns, &in_each_form(&ns, "{}", PROXY_IS_READY), "proxy");
}

const VAULT_ANNOTATIONS: &str = "{vault.hashicorp.com/agent-inject: 'true', vault.hashicorp.com/role: app}";

/// Vault's injector. It refuses a pod that mounts no token, and adds its secrets to every container.
fn vault(ns: &Namespace, log_in: &'static str) -> Webhook {
    Webhook::judging(ns, "pods", move |pod| {
        if pod["metadata"]["annotations"]["vault.hashicorp.com/agent-inject"] != "true" {
            return Ok(());
        }
        let mut mounts = items(&pod["spec"]["containers"]).iter().flat_map(|it| items(&it["volumeMounts"]));
        let token = mounts.find(|mount| text(&mount["mountPath"]).contains("serviceaccount"));
        let token = token.cloned().ok_or("the pod mounts no service account token")?;

        let (init, sidecar) = (container("vault-agent-init", log_in), sidecar("vault-agent", "true"));
        for (list, mut agent) in [("initContainers", init), ("containers", sidecar)] {
            agent["volumeMounts"] = json!([token]);
            append(&mut pod["spec"][list], agent);
        }
        append(&mut pod["spec"]["volumes"], json!({"name": "vault-secrets", "emptyDir": {"medium": "Memory"}}));
        for container in containers_mut(pod) {
            append(&mut container["volumeMounts"], json!({"name": "vault-secrets", "mountPath": "/vault/secrets"}));
        }
        Ok(())
    })
}

#[test]
fn a_command_that_asks_for_vault_gets_the_token_to_log_in_with() {
    let ns = Namespace::new();
    let _vault = vault(&ns, "test -s /var/run/secrets/kubernetes.io/serviceaccount/token && touch /vault/secrets/db");
    assert_undisturbed(&ns, &in_each_form(&ns, VAULT_ANNOTATIONS, "test -e /vault/secrets/db"), "vault-agent");

    let defaults =
        format!("defaults: {{pod: {{annotations: {VAULT_ANNOTATIONS}, automountServiceAccountToken: false}}}}");
    let refused = ns.task("refused", &format!("{defaults}\ncommands: [{{name: a, script: note}}]"));
    assert_mentions(&refused.command_reason("a", "PodRefused"), &["no service account token"]);
}

/// Vault's init container comes after the command's own, so a new pod would run those again.
#[test]
fn a_failed_login_does_not_run_the_commands_init_container_again() {
    let ns = Namespace::new();
    let _vault = vault(&ns, "exit 1");
    let mut own = container("own", "/ledger/note own");
    own["volumeMounts"] = ns.ledger.defaults()["volumeMounts"].take();
    let pod = format!("{{annotations: {VAULT_ANNOTATIONS}, initContainers: [{own}]}}");
    let status = ns.task("denied", &format!("commands: [{{name: a, script: note, pod: {pod}}}]")).fails(1);
    assert_mentions(message(&status, "a"), &["vault-agent-init"]);
    assert_eq!(ns.ledger.lines(), ["own"]);
}
