//! The warning Events about a pod that say what its status does not.

use serde::Deserialize;

use super::{
    meta::{Meta, Reference},
    untrusted,
};

/// An Event.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    /// Its metadata.
    pub metadata: Meta,
    /// What it is about.
    #[serde(default)]
    pub involved_object: Reference,
    #[serde(default)]
    reason: String,
    #[serde(default)]
    message: String,
}

impl Event {
    /// What it says, if it tells of an eviction by the kubelet.
    pub fn eviction(&self) -> Option<String> {
        (self.reason == "Evicted").then(|| format!("Evicted: {}", self.message))
    }

    /// What it says, if that is a cause for a pod not starting which no status shows.
    pub fn setup_failure(&self) -> Option<String> {
        let message = match self.reason.as_str() {
            "FailedMount" | "FailedAttachVolume" | "FailedMapVolume" => {
                untrusted::volume_error(&self.involved_object.name, &self.message)
            }
            // A sandbox is made without any of the pod's variables or volumes.
            "FailedCreatePodSandBox" | "NetworkNotReady" => self.message.clone(),
            _ => return None,
        };
        Some(format!("{}: {message}", self.reason))
    }
}
