//! The one pod of a Job, made from the Job's template as the API server holds it.
//!
//! A queue may have changed the template while the Job was suspended. The template stays JSON, so that fields which
//! are newer than Baton's Kubernetes types reach the pod too.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use super::{
    gate,
    json::{containers_mut, push},
};
use crate::{
    api::{Kind, keys},
    spec::digest,
};

/// The pod for the Job of this name and UID. It has the Job's name, so a second one cannot exist beside it.
pub fn of_job(task: &str, name: &str, uid: &str, template: &str) -> serde_json::Result<Value> {
    let mut pod: Value = serde_json::from_str(template)?;
    pod["apiVersion"] = Kind::POD.api_version.into();
    pod["kind"] = Kind::POD.name.into();
    let owner = OwnerReference {
        api_version: Kind::JOB.api_version.into(),
        kind: Kind::JOB.name.into(),
        name: name.into(),
        uid: uid.into(),
        controller: Some(true),
        block_owner_deletion: None,
    };
    let metadata = &mut pod["metadata"];
    metadata["name"] = name.into();
    metadata["ownerReferences"] = json!([owner]);
    metadata["labels"][keys::TASK] = task.into();
    metadata["annotations"][keys::TEMPLATE_DIGEST] = template_digest(template).into();
    push(&mut metadata["finalizers"], keys::POD_FINALIZER.into());
    gate::close(&mut pod["spec"]);
    // The other policy has the kubelet copy the end of a log into the pod's status, which more people can read.
    containers_mut(&mut pod["spec"]).for_each(|container| container["terminationMessagePolicy"] = "File".into());
    Ok(pod)
}

/// Tells a template from the one that a queue has changed it into.
pub fn template_digest(template: &str) -> String {
    digest::hex(digest::hash(&[template.as_bytes()]), 8)
}
