//! Calls over HTTP.

use http::{
    Method, Request,
    header::{ACCEPT, CONTENT_TYPE},
};
use http_body_util::BodyExt;
use kube::core::Status;
use serde_json::json;

use super::{Api, Call, Failure, Verb, secret_refusal};
use crate::{
    api::{Kind, keys},
    plan::world::Refusal,
};

const JSON: &str = "application/json";
const MERGE: &str = "application/merge-patch+json";
const STRATEGIC: &str = "application/strategic-merge-patch+json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
/// The kubelet rotates a log at 10 MiB by default, and serves only the newest part.
const MAX_LOG_BYTES: usize = 64 * 1024 * 1024;

impl Api for kube::Client {
    async fn call(&self, call: Call<'_>) -> Result<Vec<u8>, Failure> {
        match exchange(self, call).await {
            Err(Failure::Refused(refusal)) if secret_refusal::exposes_values(&call) => {
                Err(Failure::Refused(without_values(self, call, refusal).await))
            }
            answer => answer,
        }
    }
}

/// What may be shown of the refusal to write a Secret.
async fn without_values(client: &kube::Client, call: Call<'_>, refusal: Refusal) -> Refusal {
    if secret_refusal::known_form(&refusal.message).is_none()
        && let Some(secret) = secret_refusal::with_placeholders(&call)
        && let Err(Failure::Refused(other)) =
            exchange(client, Call { verb: Verb::Check(&secret), name: "", ..call }).await
        && other == refusal
    {
        return refusal;
    }
    Refusal { message: secret_refusal::shown(&call, refusal.message), ..refusal }
}

async fn exchange(client: &kube::Client, call: Call<'_>) -> Result<Vec<u8>, Failure> {
    let unsure = |error: &dyn std::error::Error| Failure::Unsure(format!("{} {}: {error}", call.kind, call.name));
    let request = request(&call).map_err(|error| unsure(&error))?;
    let (head, body) = client.send(request.map(Into::into)).await.map_err(|error| unsure(&error))?.into_parts();
    let body = body.collect().await.map_err(|error| unsure(&error))?.to_bytes();
    if head.status.is_success() {
        return Ok(body.into());
    }
    let status = serde_json::from_slice(&body).unwrap_or_else(|_| Status::failure(&head.status.to_string(), ""));
    Err(classify(&call, status.with_code(head.status.as_u16())))
}

fn classify(call: &Call, status: Status) -> Failure {
    // A kind or a namespace that is missing is "not found" too, but then the details name something else.
    let is_about_object = !call.name.is_empty() && status.details.as_ref().is_some_and(|it| it.name == call.name);
    let (exists, Status { code, message, .. }) = (status.is_already_exists(), status);
    match code {
        404 if is_about_object => Failure::NotFound,
        409 if exists => Failure::Exists,
        409 => Failure::Conflict,
        400 | 403..=405 | 413 | 415 | 422 => Failure::Refused(Refusal { code, message }),
        // Admission comes before storage, so nothing was written. Only the message tells this from other faults.
        500 if message.contains("webhook") => Failure::Refused(Refusal { code, message }),
        _ => Failure::Unsure(format!("{} {}: {} ({code})", call.kind, call.name, secret_refusal::shown(call, message))),
    }
}

fn request(call: &Call) -> http::Result<Request<Vec<u8>>> {
    let selecting = |selector| {
        format!("?{}", form_urlencoded::Serializer::new(String::new()).append_pair("labelSelector", selector).finish())
    };
    let manager = "?fieldManager=baton";
    let text = |value: &serde_json::Value| value.to_string();
    let (method, suffix, accept, content_type, body) = match call.verb {
        Verb::Get => (Method::GET, String::new(), JSON, JSON, String::new()),
        Verb::List(selector) => (Method::GET, selecting(selector), JSON, JSON, String::new()),
        Verb::ListMetadata(selector, version) => {
            let since = version.map(|it| format!("&resourceVersion={it}&resourceVersionMatch=NotOlderThan"));
            (Method::GET, selecting(selector) + &since.unwrap_or_default(), METADATA_LIST, JSON, String::new())
        }
        Verb::Log(container) => {
            (Method::GET, format!("/log?container={container}&limitBytes={MAX_LOG_BYTES}"), "*/*", JSON, String::new())
        }
        Verb::Create(object) if [Kind::JOB, Kind::POD].contains(call.kind) => {
            (Method::POST, manager.into(), JSON, JSON, text(object))
        }
        Verb::Create(object) => (Method::POST, manager.into(), METADATA, JSON, text(object)),
        Verb::Check(object) => (Method::POST, format!("{manager}&dryRun=All"), METADATA, JSON, text(object)),
        Verb::Replace(object) => (Method::PUT, manager.into(), METADATA, JSON, text(object)),
        Verb::Merge(patch) => (Method::PATCH, manager.into(), JSON, MERGE, text(patch)),
        Verb::MergeStatus(patch) => (Method::PATCH, format!("/status{manager}"), JSON, MERGE, text(patch)),
        Verb::Release(finalizer) => {
            let patch = json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [finalizer]}});
            (Method::PATCH, manager.into(), METADATA, STRATEGIC, text(&patch))
        }
        Verb::Ungate { uid, signature } => {
            // Nobody applies to such a pod, and tracking its fields' owners is a large part of each later write.
            let metadata = json!({"uid": uid, "annotations": {keys::PERMIT: signature}, "managedFields": [{}]});
            let gates = [json!({"name": keys::POD_GATE, "$patch": "delete"})];
            let patch = json!({"metadata": metadata, "spec": {"schedulingGates": gates}});
            (Method::PATCH, manager.into(), METADATA, STRATEGIC, text(&patch))
        }
        Verb::SetStatus(version, status) => {
            let patch = format!(
                r#"[{{"op":"replace","path":"/metadata/resourceVersion","value":"{version}"}},{{"op":"add","path":"/status","value":{status}}}]"#
            );
            (Method::PATCH, format!("/status{manager}"), METADATA, "application/json-patch+json", patch)
        }
        Verb::Delete(uid) => {
            let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}});
            (Method::DELETE, String::new(), JSON, JSON, text(&options))
        }
    };
    let slash = if call.name.is_empty() { "" } else { "/" };
    let uri = format!("{}{slash}{}{suffix}", call.kind.path(Some(call.namespace)), call.name);
    Request::builder()
        .method(method)
        .uri(uri)
        .header(ACCEPT, accept)
        .header(CONTENT_TYPE, content_type)
        .body(body.into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_told_by_its_reason_and_details_whatever_its_message() {
        let refused = |message: &str| Failure::Refused(Refusal { code: 404, message: message.into() });
        let table = [
            (404, "NotFound", "a", "gone", Failure::NotFound),
            (404, "NotFound", "ns", "no namespace for \"a\"", refused("no namespace for \"a\"")),
            (404, "NotFound", "", "no such kind", refused("no such kind")),
            (409, "AlreadyExists", "a", "taken", Failure::Exists),
            (409, "Conflict", "a", "a quota that already exists", Failure::Conflict),
        ];
        for (code, reason, name, message, expected) in table {
            let status = json!({"code": code, "reason": reason, "message": message, "details": {"name": name}});
            let call = Call { verb: Verb::Get, kind: &Kind::SECRET, namespace: "ns", name: "a" };
            assert_eq!(classify(&call, serde_json::from_value(status).unwrap()), expected, "{message}");
        }
    }
}
