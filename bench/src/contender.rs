//! Who is being timed.

use anyhow::Result;
use serde::{Serialize, Serializer};

use crate::{
    api::Api,
    stage::{Nodes, Rivals},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Contender {
    Baton,
    /// The benchmark itself creates each Job, and waits for `Complete`.
    Jobs,
    /// The `kubectl` command, where it can do what `baton` does.
    Kubectl,
    Tekton,
    TunedTekton,
    Argo,
}

impl Contender {
    pub async fn installed(api: &Api, tuned: bool) -> Result<Vec<Self>> {
        let tekton = if tuned { Self::TunedTekton } else { Self::Tekton };
        let mut found = Vec::new();
        for (resource, contender) in
            [("tasks", Self::Baton), ("tasks", Self::Jobs), ("pipelineruns", tekton), ("workflows", Self::Argo)]
        {
            if api.serves(resource).await? {
                found.push(contender);
            }
        }
        Ok(found)
    }

    pub fn takes_part_in(self, nodes: Nodes, rivals: Rivals) -> bool {
        match self {
            Self::Baton => true,
            Self::Jobs => rivals == Rivals::All,
            Self::Kubectl => false,
            Self::Tekton | Self::TunedTekton => rivals != Rivals::None,
            // Argo waits for a report from inside each pod, which a simulated node cannot give.
            Self::Argo => rivals != Rivals::None && nodes == Nodes::Real,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Baton => "Baton",
            Self::Jobs => "bare Jobs",
            Self::Kubectl => "kubectl",
            Self::Tekton => "Tekton",
            Self::TunedTekton => "tuned Tekton",
            Self::Argo => "Argo",
        }
    }

    /// The labels of its controller's pod.
    pub fn controller(self) -> Option<&'static str> {
        match self {
            Self::Baton => Some("app.kubernetes.io/name=baton,app.kubernetes.io/component=operator"),
            Self::Jobs | Self::Kubectl => None,
            Self::Tekton | Self::TunedTekton => Some("app=tekton-pipelines-controller"),
            Self::Argo => Some("app=workflow-controller"),
        }
    }

    /// The resource that it runs, and the word in `kubectl get` for one that has failed.
    pub fn resource(self) -> (&'static str, &'static str) {
        match self {
            Self::Baton | Self::Kubectl => ("tasks", "Failed"),
            Self::Jobs => ("jobs", "Failed"),
            Self::Tekton | Self::TunedTekton => ("pipelineruns", "False"),
            Self::Argo => ("workflows", "Failed"),
        }
    }

    /// The container that runs a command.
    pub fn container(self) -> &'static str {
        if matches!(self, Self::Tekton | Self::TunedTekton) { "step-main" } else { "main" }
    }
}

impl Serialize for Contender {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
