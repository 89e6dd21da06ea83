//! Keeps a Secret's values out of the answer to a write of it that failed.
//!
//! A webhook or an admission policy sees the values, and may quote them in any form. So its words are repeated only if
//! it says the very same of a Secret that has placeholders for values.

use data_encoding::BASE64;
use serde_json::Value;

use super::api::{Call, Verb};
use crate::api::Kind;

/// JSON, since some types of Secret take nothing else.
const PLACEHOLDER: &[u8] = br#"{"baton.run":"placeholder"}"#;

/// How those of the API server's own answers begin that hold no value.
const OWN_ANSWERS: [&str; 13] = [
    "User \"",
    "Unauthorized",
    "exceeded quota: ",
    "status unknown for quota: ",
    "unable to create new content in namespace ",
    "namespaces \"",
    "Secret \"",
    "Request entity too large",
    "Too many requests",
    "Timeout: ",
    "context deadline exceeded",
    "etcdserver: ",
    "rpc error: ",
];

/// What the API server puts in place of a Docker configuration that is not JSON. The parser's error follows it.
const REDACTED: &str = "\"<secret contents redacted>\"";

/// Whether admission gets to see a Secret's values in this call.
pub fn exposes_values(call: &Call) -> bool {
    *call.kind == Kind::SECRET && !matches!(call.verb, Verb::Get | Verb::List(_) | Verb::ListMetadata(..))
}

/// What may be shown of an error that a call met, going by its words alone.
pub fn shown(call: &Call, message: String) -> String {
    if exposes_values(call) { known_form(&message).unwrap_or_else(|| withheld(&message)) } else { message }
}

/// The message as it may be shown, if it has a form that holds no value.
pub fn known_form(message: &str) -> Option<String> {
    let forbidden = message.strip_prefix("secrets ").and_then(|rest| rest.split_once("is forbidden: "));
    let cause = forbidden.map_or(message, |(_, cause)| cause);
    OWN_ANSWERS.iter().any(|start| cause.starts_with(start)).then(|| match message.split_once(REDACTED) {
        Some((field, _)) => format!("{field}it is not a JSON object"),
        None => message.into(),
    })
}

/// A new Secret like the one that a call writes, but for its values.
pub fn with_placeholders(call: &Call) -> Option<Value> {
    let (Verb::Create(secret) | Verb::Replace(secret) | Verb::DryRun(secret)) = call.verb else { return None };
    let mut secret = secret.clone();
    secret["metadata"].as_object_mut()?.retain(|field, _| !["uid", "resourceVersion"].contains(&field.as_str()));
    for value in secret.get_mut("data").and_then(Value::as_object_mut).into_iter().flat_map(|data| data.values_mut()) {
        *value = BASE64.encode(PLACEHOLDER).into();
    }
    Some(secret)
}

/// Names who refused, and leaves out their words.
fn withheld(message: &str) -> String {
    let named = |introduction: &str, quote: char| {
        let (before, rest) = message.split_once(&format!("{introduction} {quote}"))?;
        // Further on, these words would be part of what the webhook or policy said.
        let is_first = before.is_empty() || before.ends_with("is forbidden: ") || before == "Internal error occurred: ";
        Some(format!("{introduction} {quote}{}{quote}", rest.split_once(quote).filter(|_| is_first)?.0))
    };
    let who = (named("admission webhook", '"').or_else(|| named("failed calling webhook", '"')))
        .or_else(|| named("ValidatingAdmissionPolicy", '\''))
        .unwrap_or_else(|| "the API server".into());
    format!(
        "{who}: the answer may quote the Secret's values; \
        to read it, write the same Secret with kubectl apply --dry-run=server"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_servers_own_answers_stay_whole() {
        for message in [
            r#"secrets "s" is forbidden: exceeded quota: q, requested: secrets=1, used: secrets=0, limited: secrets=0"#,
            r#"secrets is forbidden: User "baton" cannot create resource "secrets""#,
            r#"Secret "s" is invalid: data[tls.key]: Required value"#,
        ] {
            assert_eq!(known_form(message).as_deref(), Some(message));
        }
        let parsed = r#"Secret "s" is invalid: data[.dockercfg]: "<secret contents redacted>": invalid character 'h'"#;
        assert_eq!(known_form(parsed).unwrap(), r#"Secret "s" is invalid: data[.dockercfg]: it is not a JSON object"#);
    }

    #[test]
    fn of_any_other_answer_only_the_author_is_named() {
        for (message, author) in [
            (r#"admission webhook "w" denied the request: is forbidden: User "hunter2""#, r#"admission webhook "w":"#),
            (r#"Internal error occurred: failed calling webhook "w": hunter2"#, r#"failed calling webhook "w":"#),
            (
                r#"secrets "s" is forbidden: ValidatingAdmissionPolicy 'p' denied request: admission webhook "hunter2""#,
                "ValidatingAdmissionPolicy 'p':",
            ),
            ("cannot patch hunter2", "the API server:"),
        ] {
            assert_eq!(known_form(message), None);
            let shown = withheld(message);
            assert!(shown.starts_with(author) && !shown.contains("hunter2"), "{shown}");
        }
    }
}
