//! Who the agent's containers run as.
//!
//! They state a user, a group or a seccomp profile only where `main` has one. So a platform that assigns these gives
//! the agent what it gives `main`, and a policy that admits `main` admits the agent. Where nothing names a user, the
//! agent runs as its image's. The exception is a sidecar that has to read the files of an unknown user.

use k8s_openapi::api::core::v1::{Capabilities, Container, PodSpec, SeccompProfile, SecurityContext};
use serde_json::Value;

use super::json::{containers_mut, entries};
use crate::api::keys;

const ROOT: i64 = 0;
/// The capability that lets root read the files which other users keep to themselves.
const READ_ANY_FILE: &str = "DAC_OVERRIDE";

/// The security context of an agent that reads none of `main`'s files.
pub(super) fn like_main(pod: &PodSpec, main: &Container) -> SecurityContext {
    let of_main = main.security_context.clone().unwrap_or_default();
    let of_pod = pod.security_context.clone().unwrap_or_default();
    // A profile that was written for `main` may forbid what the agent does.
    let runtime_default = |_| SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None };
    SecurityContext {
        run_as_user: of_main.run_as_user.or(of_pod.run_as_user),
        run_as_group: of_main.run_as_group.or(of_pod.run_as_group),
        run_as_non_root: of_main.run_as_non_root.or(of_pod.run_as_non_root),
        seccomp_profile: of_main.seccomp_profile.or(of_pod.seccomp_profile).map(runtime_default),
        allow_privilege_escalation: Some(false),
        read_only_root_filesystem: Some(true),
        capabilities: Some(Capabilities { add: None, drop: Some(vec!["ALL".into()]) }),
        ..SecurityContext::default()
    }
}

/// The same for an agent that reads `main`'s files. A `main` that may start as root can write them as any user.
pub(super) fn reading_files_of_main(pod: &PodSpec, main: &Container) -> SecurityContext {
    let mut context = like_main(pod, main);
    if may_be_root(context.run_as_user, context.run_as_non_root) {
        context.run_as_user = Some(ROOT);
        context.capabilities.get_or_insert_default().add = Some(vec![READ_ANY_FILE.into()]);
    }
    context
}

fn may_be_root(user: Option<i64>, non_root: Option<bool>) -> bool {
    user.map_or(non_root != Some(true), |user| user == ROOT)
}

/// Whether the agent in this PodSpec asks to read any user's files.
pub fn reads_any_file(pod: &Value) -> bool {
    entries(&pod["initContainers"]).iter().any(|container| is_agent(container) && has_added_capability(container))
}

/// Takes root from the agent if admission keeps `main` from being root. `admitted` is the PodSpec after admission.
pub fn follow_admission(pod: &mut Value, admitted: &Value) {
    let Some(main) = entries(&admitted["containers"]).iter().find(|it| it["name"] == keys::MAIN_CONTAINER) else {
        return;
    };
    let setting = |field: &str| main["securityContext"].get(field).unwrap_or(&admitted["securityContext"][field]);
    if !may_be_root(setting("runAsUser").as_i64(), setting("runAsNonRoot").as_bool()) {
        while give_up_a_right(pod) {}
    }
}

/// Takes the capability from the agent or, if that is gone, root. False if it had neither.
pub fn give_up_a_right(pod: &mut Value) -> bool {
    let Some(agent) = containers_mut(pod).find(|container| is_agent(container)) else { return false };
    let remove = |object: &mut Value, field| object.as_object_mut().and_then(|it| it.remove(field)).is_some();
    if has_added_capability(agent) {
        return remove(&mut agent["securityContext"]["capabilities"], "add");
    }
    agent["securityContext"]["runAsUser"] == ROOT && remove(&mut agent["securityContext"], "runAsUser")
}

fn is_agent(container: &Value) -> bool {
    container["name"] == keys::AGENT_CONTAINER
}

fn has_added_capability(container: &Value) -> bool {
    !entries(&container["securityContext"]["capabilities"]["add"]).is_empty()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A PodSpec whose `main` has this security context.
    fn pod(of_pod: &Value, of_main: &Value) -> Value {
        json!({"securityContext": of_pod, "containers": [{"name": "main", "securityContext": of_main}]})
    }

    /// The same with the agent as its sidecar.
    fn with_sidecar(of_pod: &Value, of_main: &Value) -> Value {
        let mut pod = pod(of_pod, of_main);
        let typed: PodSpec = serde_json::from_value(pod.clone()).unwrap();
        let context = reading_files_of_main(&typed, &typed.containers[0]);
        pod["initContainers"] = json!([{"name": keys::AGENT_CONTAINER, "securityContext": context}]);
        pod
    }

    /// The sidecar's user, and whether it may read any file.
    fn rights(pod: &Value) -> (Option<i64>, bool) {
        (pod["initContainers"][0]["securityContext"]["runAsUser"].as_i64(), reads_any_file(pod))
    }

    #[test]
    fn the_sidecar_is_a_user_that_can_read_what_main_writes() {
        for (of_pod, of_main, expected) in [
            (json!({}), json!({}), (Some(0), true)),
            (json!({}), json!({"runAsUser": 0}), (Some(0), true)),
            (json!({"runAsUser": 5}), json!({}), (Some(5), false)),
            (json!({"runAsUser": 5}), json!({"runAsUser": 6}), (Some(6), false)),
            (json!({"runAsNonRoot": true}), json!({}), (None, false)),
            (json!({}), json!({"runAsNonRoot": true}), (None, false)),
            (json!({"runAsNonRoot": true}), json!({"runAsNonRoot": false}), (Some(0), true)),
        ] {
            assert_eq!(rights(&with_sidecar(&of_pod, &of_main)), expected, "{of_main} in {of_pod}");
        }
    }

    #[test]
    fn the_sidecar_is_not_root_where_admission_gives_main_another_user() {
        for (of_pod, of_main, expected) in [
            (json!({}), json!({}), (Some(0), true)),
            (json!({"runAsUser": 5}), json!({"runAsUser": 0}), (Some(0), true)),
            (json!({}), json!({"runAsUser": 5}), (None, false)),
            (json!({"runAsUser": 5}), json!({}), (None, false)),
            (json!({"runAsNonRoot": true}), Value::Null, (None, false)),
        ] {
            let mut unnamed = with_sidecar(&json!({}), &json!({}));
            follow_admission(&mut unnamed, &pod(&of_pod, &of_main));
            assert_eq!(rights(&unnamed), expected, "{of_main} in {of_pod}");
        }
    }

    #[test]
    fn the_sidecar_gives_up_its_capability_before_root() {
        let mut pod = with_sidecar(&json!({}), &json!({}));
        let steps = Vec::from_iter(std::iter::from_fn(|| give_up_a_right(&mut pod).then(|| rights(&pod))));
        assert_eq!(steps, [(Some(0), false), (None, false)]);
    }
}
