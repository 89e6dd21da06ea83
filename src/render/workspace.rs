//! The PersistentVolumeClaim of a run's workspace.

use k8s_openapi::{
    api::core::v1::{PersistentVolumeClaim, PersistentVolumeClaimSpec, VolumeResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};
use serde_json::{Value, json};

use super::owner::Owner;
use crate::api::{Workspace, keys::Role};

/// The claim for the run of this number, as it is sent.
pub fn workspace_claim(owner: &Owner, run: u32, workspace: &Workspace) -> Value {
    let access_modes = match workspace.access_modes.is_empty() {
        true => vec!["ReadWriteOnce".into()],
        false => workspace.access_modes.clone(),
    };
    let size = workspace.size.as_str().map_or_else(|| workspace.size.to_string(), str::to_owned);
    let requests = [("storage".into(), Quantity(size))].into();
    json!(PersistentVolumeClaim {
        metadata: owner.private(Role::Workspace, owner.claim_name(run), run),
        spec: Some(PersistentVolumeClaimSpec {
            access_modes: Some(access_modes),
            storage_class_name: workspace.storage_class_name.clone(),
            resources: Some(VolumeResourceRequirements { requests: Some(requests), limits: None }),
            ..PersistentVolumeClaimSpec::default()
        }),
        status: None,
    })
}
