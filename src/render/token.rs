//! Whether a command's pod gets a service account's token.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PodSpec;

/// Asks Vault's injector for its agent, which logs in with the pod's token. It refuses a pod that mounts none.
const VAULT_INJECT: &str = "vault.hashicorp.com/agent-inject";
/// Names a volume from which that agent takes its token instead.
const VAULT_TOKEN_VOLUME: &str = "vault.hashicorp.com/agent-service-account-token-volume-name";

/// Keeps the token out of a pod with these annotations, unless the Task has shown that it needs one.
pub fn withhold_by_default(pod: &mut PodSpec, annotations: &BTreeMap<String, String>) {
    let names_account =
        [&pod.service_account_name, &pod.service_account].into_iter().flatten().any(|name| !name.is_empty());
    if !names_account && !is_needed_by_vault(annotations) {
        pod.automount_service_account_token.get_or_insert(false);
    }
}

fn is_needed_by_vault(annotations: &BTreeMap<String, String>) -> bool {
    let is_true = |value: &String| ["true", "t", "1"].iter().any(|word| value.eq_ignore_ascii_case(word));
    annotations.get(VAULT_INJECT).is_some_and(is_true) && !annotations.contains_key(VAULT_TOKEN_VOLUME)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_gets_a_token_only_for_a_reason() {
        for (pod, annotations, expected) in [
            ("{}", String::new(), Some(false)),
            ("{serviceAccountName: app}", String::new(), None),
            ("{automountServiceAccountToken: true}", String::new(), Some(true)),
            ("{}", format!("{VAULT_INJECT}: 'true'"), None),
            ("{}", format!("{VAULT_INJECT}: 'false'"), Some(false)),
            ("{}", format!("{VAULT_INJECT}: 'true', {VAULT_TOKEN_VOLUME}: own"), Some(false)),
        ] {
            let mut spec: PodSpec = serde_saphyr::from_str(pod).unwrap();
            withhold_by_default(&mut spec, &serde_saphyr::from_str(&format!("{{{annotations}}}")).unwrap());
            assert_eq!(spec.automount_service_account_token, expected, "{pod} with {annotations}");
        }
    }
}
