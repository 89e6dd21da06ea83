//! What may be repeated of the text that a kubelet, a runtime or a storage driver writes.
//!
//! Such text can quote a variable, an expanded argument or a log, and so a Secret's value. It is repeated only in the
//! forms that cannot. Of the rest, Baton names the cause with fixed phrases and the pod's spec, and says where it is.

use super::container::Container;
use crate::{agent::layout::TERMINATION_LOG, api::keys};

/// The reasons to wait that the kubelet gives before it has read any variable.
const REASONS_WITHOUT_VALUES: [&str; 8] = [
    "CrashLoopBackOff",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImageInspectError",
    "ImagePullBackOff",
    "InvalidImageName",
    "RegistryUnavailable",
    "SignatureValidationFailed",
];

/// How those of the kubelet's own errors begin that are made of names alone.
const ERRORS_OF_NAMES: [&str; 17] = [
    "cannot find volume ",
    "configmap \"",
    "configmap references non-existent config key",
    "container has runAsNonRoot ",
    "container's runAsUser ",
    "couldn't find key ",
    "failed to create subPath directory for volumeMount ",
    "failed to fetch token: ",
    "failed to prepare subPath for volumeMount ",
    "failed to sync configmap cache",
    "failed to sync secret cache",
    "hostPath type check failed",
    "kubernetes.io/csi: mounter.SetUpAt failed to get CSI client",
    "missing value for ",
    "references non-existent secret key",
    "secret \"",
    "services have not yet been read",
];

/// The phrases that tell why an operation failed.
const CAUSES: [&str; 17] = [
    "executable file not found",
    "no such file or directory",
    "permission denied",
    "operation not permitted",
    "exec format error",
    "is a directory",
    "not a directory",
    "file name too long",
    "argument list too long",
    "read-only file system",
    "no space left on device",
    "memory limit too low",
    "must not be an absolute path",
    "must not contain '..'",
    "deadline exceeded",
    "timed out",
    "invalid argument",
];

/// A container, as the source of the messages in its status.
pub struct Source<'a> {
    pub pod: &'a str,
    pub container: &'a Container,
}

impl Source<'_> {
    /// Why the container waits.
    pub fn waiting(&self, reason: &str, message: &str) -> String {
        match reason {
            _ if REASONS_WITHOUT_VALUES.contains(&reason) => message.into(),
            // The message has the hook's output.
            "PostStartHookError" if self.container.name != keys::AGENT_CONTAINER => {
                self.withheld("its postStart hook failed")
            }
            _ => self.start_error(message),
        }
    }

    /// Why the container could not be created or started.
    pub fn start_error(&self, message: &str) -> String {
        let has_no_value = self.container.secret_variables().next().is_none() || is_made_of_names(message);
        if has_no_value { message.into() } else { self.withheld(&self.cause_of(message)) }
    }

    /// The termination message, if the container's program wrote it for that purpose.
    pub fn termination_message(&self, message: &str) -> String {
        let Container { name, termination_message_policy: policy, termination_message_path: path, .. } = self.container;
        if message.is_empty() || name == keys::AGENT_CONTAINER {
            String::new()
        } else if !matches!(policy.as_str(), "" | "File") {
            format!("see kubectl logs {} -c {name}", self.pod)
        } else if !matches!(path.as_str(), "" | TERMINATION_LOG) {
            self.withheld(&format!("it wrote to {path}"))
        } else {
            message.into()
        }
    }

    fn cause_of(&self, message: &str) -> String {
        // Runtimes put a value in quotes, and the kubelet puts a path in backticks.
        let (head, quoted) = message.split_once(['"', '`']).unwrap_or((message, ""));
        if head.contains("environment variable") {
            let name = quoted.split_once(['=', '"']).map_or("", |(name, _)| name);
            return format!("variable {name} has a NUL byte");
        }
        if head.contains("invalid UTF-8") {
            let candidates = Vec::from_iter(self.container.secret_variables()).join(", ");
            return format!("a variable is not UTF-8; from Secrets it has {candidates}");
        }
        let what = if head.ends_with("exec: ") {
            let program = self.container.command.first();
            program.map_or_else(|| "cannot run its entrypoint".into(), |program| format!("cannot run {program:?}"))
        } else if head.contains("chdir to cwd") {
            "cannot enter its workingDir".into()
        } else if head.contains("SubPath") {
            "a subPathExpr is not valid".into()
        } else if head.contains("mount") {
            "cannot mount a volume".into()
        } else {
            "its node cannot start it".into()
        };
        with_cause(&what, message)
    }

    fn withheld(&self, summary: &str) -> String {
        format!("{summary} (the full text may quote a Secret; see kubectl describe pod {})", self.pod)
    }
}

/// An Event about a volume that cannot be set up. A driver may quote the credentials that it was given.
pub fn volume_error(pod: &str, message: &str) -> String {
    match message.split_once(" : ") {
        Some((operation, error)) if !is_made_of_names(error) => {
            let summary = with_cause(operation, error);
            format!("{summary} (the full text may quote a Secret; see kubectl events --for pod/{pod})")
        }
        _ => message.into(),
    }
}

fn is_made_of_names(error: &str) -> bool {
    ERRORS_OF_NAMES.iter().any(|start| error.starts_with(start))
}

fn with_cause(what: &str, error: &str) -> String {
    let error = error.to_lowercase();
    CAUSES.iter().find(|cause| error.contains(*cause)).map_or_else(|| what.into(), |cause| format!("{what}: {cause}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const VALUE: &str = "hunter2";
    const RUNC: &str = "failed to create containerd task: OCI runtime create failed: runc create failed: \
        unable to start container process: ";

    fn said(mut container: Value, by: impl Fn(&Source) -> String) -> String {
        container["command"] = json!(["$(V)"]);
        by(&Source { pod: "p", container: &serde_json::from_value(container).unwrap() })
    }

    fn with_secret() -> Value {
        json!({"env": [{"name": "PLAIN"}, {"name": "V", "valueFrom": {"secretKeyRef": {}}}]})
    }

    #[test]
    fn a_start_error_is_named_and_quotes_no_value() {
        let table = [
            (
                format!(r#"{RUNC}environment variable value can't contain null(\x00): "V=hunter2\x00""#),
                "variable V has",
            ),
            (format!(r#"{RUNC}invalid environment variable "V": value contains nul byte"#), "variable V has a NUL"),
            (
                format!(r#"{RUNC}exec: "hunter2": stat hunter2: permission denied"#),
                r#"cannot run "$(V)": permission denied"#,
            ),
            (format!(r#"{RUNC}exec: "invalid environment variable \"hunter2=": no"#), r#"cannot run "$(V)" ("#),
            (format!(r#"{RUNC}error mounting "/v/hunter2" to rootfs"#), "cannot mount a volume"),
            ("error SubPath `/hunter2` must not be an absolute path".into(), "a subPathExpr is not valid: must not be"),
            ("grpc: string field contains invalid UTF-8".into(), "a variable is not UTF-8; from Secrets it has V ("),
            ("a new runtime dislikes hunter2".into(), "its node cannot start it"),
        ];
        for (message, expected) in table {
            let shown = said(with_secret(), |it| it.waiting("RunContainerError", &message));
            assert!(shown.starts_with(expected) && shown.ends_with("kubectl describe pod p)"), "{shown}");
            assert!(!shown.contains(VALUE), "{shown}");
            assert_eq!(said(json!({}), |it| it.start_error(&message)), message, "it has no value to quote");
        }
        let from_all = json!({"envFrom": [{"secretRef": {"name": "s"}}]});
        assert!(!said(from_all, |it| it.start_error(VALUE)).contains(VALUE));
    }

    #[test]
    fn errors_that_are_made_of_names_stay_whole() {
        for (reason, message) in [
            ("ErrImagePull", "failed to pull and unpack image \"none:1\""),
            ("CreateContainerConfigError", "secret \"db\" not found"),
            ("CreateContainerConfigError", "couldn't find key url in Secret shop/db"),
        ] {
            assert_eq!(said(with_secret(), |it| it.waiting(reason, message)), message);
        }
        let missing = "MountVolume.SetUp failed for volume \"v\" : secret \"db\" not found";
        assert_eq!(volume_error("p", missing), missing);
    }

    #[test]
    fn what_a_program_or_a_driver_printed_is_not_repeated() {
        for shown in [
            said(json!({}), |it| it.waiting("PostStartHookError", VALUE)),
            said(json!({"terminationMessagePolicy": "FallbackToLogsOnError"}), |it| it.termination_message(VALUE)),
            said(json!({"terminationMessagePath": "/var/log/app"}), |it| it.termination_message(VALUE)),
            volume_error("p", "MountVolume.SetUp failed for volume \"v\" : mount -o password=hunter2 : failed"),
        ] {
            assert!(!shown.contains(VALUE) && shown.contains("see kubectl"), "{shown}");
        }
        assert_eq!(said(with_secret(), |it| it.termination_message("too new")), "too new");
    }
}
