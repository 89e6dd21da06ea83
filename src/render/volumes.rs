//! Constructors for the volumes and mounts that Baton adds to a pod.

use k8s_openapi::api::core::v1::{
    EmptyDirVolumeSource, KeyToPath, PersistentVolumeClaimVolumeSource, SecretVolumeSource, Volume, VolumeMount,
};

/// A volume with some keys of a Secret. Each of `files` is a key and the name of its file.
pub fn from_secret(name: &str, secret: &str, files: Vec<(String, String)>, mode: Option<i32>) -> Volume {
    let source = SecretVolumeSource {
        secret_name: Some(secret.into()),
        items: Some(files.into_iter().map(|(key, path)| KeyToPath { key, path, mode: None }).collect()),
        default_mode: mode,
        optional: None,
    };
    Volume { name: name.into(), secret: Some(source), ..Volume::default() }
}

/// An empty volume in memory, as a Secret's volume is, so that no value reaches the node's disk.
pub fn in_memory(name: &str) -> Volume {
    let source = EmptyDirVolumeSource { medium: Some("Memory".into()), ..EmptyDirVolumeSource::default() };
    Volume { name: name.into(), empty_dir: Some(source), ..Volume::default() }
}

/// An empty volume on the node's disk.
pub fn empty(name: &str) -> Volume {
    Volume { name: name.into(), empty_dir: Some(EmptyDirVolumeSource::default()), ..Volume::default() }
}

pub fn from_claim(name: &str, claim: &str) -> Volume {
    let source = PersistentVolumeClaimVolumeSource { claim_name: claim.into(), read_only: None };
    Volume { name: name.into(), persistent_volume_claim: Some(source), ..Volume::default() }
}

pub fn writable_mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount { name: name.into(), mount_path: path.into(), ..VolumeMount::default() }
}

pub fn read_only_mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount { read_only: Some(true), ..writable_mount(name, path) }
}
