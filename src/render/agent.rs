//! Adds the agent to the pod of a command that has outputs.

use serde_json::{Value, json};

use super::agent_size::{self, Appetite};
use crate::agent::layout::{self, ROOT};
use crate::api::keys::{AGENT_CONTAINER, PULL_CONTAINER};

/// The entry of the input Secret that holds the attempt's key, as 32 raw bytes.
pub const KEY_ENTRY: &str = "baton.seal-key";

/// The agent's path in its image.
const AGENT: &str = "/baton-agent";
/// The user that the agent is where the pod names none.
const NON_ROOT: i64 = 65532;

/// Where pods get the agent from.
#[derive(Clone, Debug, Default)]
pub struct AgentImage {
    /// The image's reference.
    pub image: String,
    /// Its `imagePullPolicy`, if not Kubernetes' default.
    pub pull_policy: Option<String>,
}

/// Makes the container [`AGENT_CONTAINER`] report these outputs, in a PodSpec whose only container is `main`.
///
/// A `command` is wrapped. An image's own entrypoint is not known here, so it gets the slower native sidecar.
pub fn attach(pod_spec: &mut Value, outputs: &[&str], input_secret: &str, agent: &AgentImage) {
    let names = outputs.join(",");
    let key = json!({"secretName": input_secret, "items": [{"key": KEY_ENTRY, "path": layout::KEY_FILE}]});
    list(pod_spec, "volumes")
        .extend([memory_volume(layout::OUTPUTS), json!({"name": volume_name(layout::KEY_FOLDER), "secret": key})]);
    for container in super::containers_mut(pod_spec) {
        list(container, "env").insert(0, json!({"name": "BATON_OUTPUTS", "value": path(layout::OUTPUTS)}));
        list(container, "volumeMounts").push(mount(layout::OUTPUTS, Access::Write));
    }
    if pod_spec["containers"][0]["command"][0].is_string() {
        wrap(pod_spec, &names, agent);
    } else {
        add_sidecar(pod_spec, &names, agent);
    }
    agent_size::fit(pod_spec, &[], Appetite::Usual);
}

/// The kubelet starts containers in order and waits for `postStart`, so the copy is there when `main` starts.
fn wrap(pod: &mut Value, names: &str, agent: &AgentImage) {
    let mut relay = container(pod, agent, user(pod).unwrap_or(NON_ROOT));
    relay["command"] = json!([AGENT, "relay", ROOT]);
    relay["lifecycle"] = json!({"postStart": {"exec": {"command": [AGENT, "install", ROOT]}}});
    relay["volumeMounts"] = json!([mount(layout::SHARED, Access::Write)]);

    let main = &mut pod["containers"][0];
    let wrapper = layout::wrapper();
    list(main, "command").splice(..0, [&wrapper, "run", ROOT, names].map(Value::from));
    list(main, "volumeMounts").extend([mount(layout::SHARED, Access::Read), mount(layout::KEY_FOLDER, Access::Read)]);

    // The kubelet goes on to `main` even if it cannot pull the relay's image. Such a pod is replaced, which must not
    // run the command's init containers twice, so they wait for the image.
    if pod.get("initContainers").is_some() {
        let mut pull = container(pod, agent, user(pod).unwrap_or(NON_ROOT));
        pull["name"] = PULL_CONTAINER.into();
        pull["command"] = json!([AGENT, "exit", ROOT]);
        list(pod, "initContainers").insert(0, pull);
    }
    list(pod, "volumes").push(memory_volume(layout::SHARED));
    list(pod, "containers").insert(0, relay);
}

/// Sidecars are stopped in reverse order, so the first one sees what all others wrote.
fn add_sidecar(pod: &mut Value, names: &str, agent: &AgentImage) {
    let unnamed = if setting(pod, "runAsNonRoot") == true { NON_ROOT } else { 0 };
    let uid = user(pod).unwrap_or(unnamed);
    let mut sidecar = container(pod, agent, uid);
    sidecar["command"] = json!([AGENT, "watch", ROOT, names]);
    sidecar["restartPolicy"] = json!("Always");
    sidecar["volumeMounts"] = json!([mount(layout::OUTPUTS, Access::Read), mount(layout::KEY_FOLDER, Access::Read)]);
    if uid == 0 {
        // The image may run as any user, and keep its files to itself.
        sidecar["securityContext"]["capabilities"]["add"] = json!(["DAC_OVERRIDE"]);
    }
    list(pod, "initContainers").insert(0, sidecar);
}

fn container(pod: &Value, agent: &AgentImage, uid: i64) -> Value {
    let mut container = json!({
        "name": AGENT_CONTAINER,
        "image": agent.image,
        "terminationMessagePath": path(layout::MESSAGE),
        "securityContext": {
            "runAsUser": uid,
            "runAsGroup": setting(pod, "runAsGroup").as_i64().unwrap_or(NON_ROOT),
            "runAsNonRoot": uid != 0,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    });
    if let Some(policy) = &agent.pull_policy {
        container["imagePullPolicy"] = json!(policy);
    }
    container
}

fn user(pod: &Value) -> Option<i64> {
    setting(pod, "runAsUser").as_i64()
}

/// A field of the security context that holds for `main`.
fn setting<'a>(pod: &'a Value, field: &str) -> &'a Value {
    let own = &pod["containers"][0]["securityContext"][field];
    if own.is_null() { &pod["securityContext"][field] } else { own }
}

#[derive(PartialEq)]
enum Access {
    Read,
    Write,
}

fn mount(folder: &str, access: Access) -> Value {
    json!({"name": volume_name(folder), "mountPath": path(folder), "readOnly": access == Access::Read})
}

/// In memory like a Secret's volume, so that no value reaches the node's disk.
fn memory_volume(folder: &str) -> Value {
    json!({"name": volume_name(folder), "emptyDir": {"medium": "Memory"}})
}

fn volume_name(folder: &str) -> String {
    format!("baton-{folder}")
}

fn path(name: &str) -> String {
    format!("{ROOT}/{name}")
}

/// The list in a field, made if there is none.
fn list<'a>(object: &'a mut Value, field: &str) -> &'a mut Vec<Value> {
    if !object[field].is_array() {
        object[field] = json!([]);
    }
    match &mut object[field] {
        Value::Array(items) => items,
        _ => unreachable!("the field was just made a list"),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::PodSpec;

    use super::*;

    /// A pod with these fields and this `main`, with the agent added.
    fn attached(mut pod: Value, mut main: Value) -> Value {
        main["name"] = json!("main");
        pod["containers"] = json!([main]);
        attach(
            &mut pod,
            &["a", "b"],
            "input",
            &AgentImage { image: "baton".into(), pull_policy: Some("Never".into()) },
        );
        pod
    }

    #[test]
    fn all_that_is_added_is_a_field_of_a_pod_spec() {
        for main in [json!({}), json!({"command": ["true"]})] {
            let pod = attached(json!({}), main);
            assert_eq!(json!(serde_json::from_value::<PodSpec>(pod.clone()).unwrap()), pod);
        }
    }

    fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
        list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
    }

    #[test]
    fn a_command_is_wrapped_and_starts_after_the_relay() {
        let main = json!({"command": ["echo", "$(A)"], "args": ["x"], "env": [{"name": "A", "value": "1"}]});
        let pod = attached(json!({"initContainers": [{"name": "init"}]}), main);
        let (relay, main, init) = (&pod["containers"][0], &pod["containers"][1], &pod["initContainers"][1]);
        assert_eq!(each(&pod["initContainers"], "name"), [PULL_CONTAINER, "init"]);
        assert_eq!(each(&pod["containers"], "name"), [AGENT_CONTAINER, "main"]);
        assert_eq!(
            main["command"],
            json!(["/baton.run/agent/baton-agent", "run", "/baton.run", "a,b", "echo", "$(A)"])
        );
        assert_eq!(main["args"], json!(["x"]));
        assert_eq!(each(&main["env"], "name"), ["BATON_OUTPUTS", "A"]);
        assert_eq!(
            each(&main["volumeMounts"], "mountPath"),
            ["/baton.run/outputs", "/baton.run/agent", "/baton.run/seal"]
        );
        assert_eq!(each(&init["volumeMounts"], "mountPath"), ["/baton.run/outputs"]);
        assert_eq!(init["env"][0]["value"], "/baton.run/outputs");
        assert_eq!(each(&pod["volumes"], "name"), ["baton-outputs", "baton-seal", "baton-agent"]);
        assert_eq!(relay["imagePullPolicy"], "Never");
        assert_eq!(relay["securityContext"]["capabilities"], json!({"drop": ["ALL"]}));
    }

    #[test]
    fn an_entrypoint_is_left_alone_and_gets_the_first_sidecar() {
        for main in [json!({}), json!({"command": []})] {
            let pod = attached(json!({"initContainers": [{"name": "init"}]}), main.clone());
            assert_eq!(each(&pod["containers"], "name"), ["main"]);
            assert_eq!(pod["containers"][0]["command"], main["command"]);
            assert_eq!(each(&pod["initContainers"], "name"), [AGENT_CONTAINER, "init"]);
            assert_eq!(pod["initContainers"][0]["restartPolicy"], "Always");
        }
    }

    #[test]
    fn the_sidecar_is_a_user_that_can_read_what_main_writes() {
        for (of_pod, of_main, uid) in [
            (json!({}), json!({}), 0),
            (json!({"runAsUser": 5}), json!({}), 5),
            (json!({"runAsUser": 5}), json!({"runAsUser": 6}), 6),
            (json!({"runAsNonRoot": true}), json!({}), NON_ROOT),
            (json!({}), json!({"runAsNonRoot": true}), NON_ROOT),
            (json!({"runAsNonRoot": true}), json!({"runAsNonRoot": false}), 0),
        ] {
            let pod = attached(json!({"securityContext": of_pod}), json!({"securityContext": of_main}));
            let context = &pod["initContainers"][0]["securityContext"];
            assert_eq!((&context["runAsUser"], &context["runAsNonRoot"]), (&json!(uid), &json!(uid != 0)));
            assert_eq!(context["capabilities"]["add"], json!((uid == 0).then_some(["DAC_OVERRIDE"])));
        }
    }
}
