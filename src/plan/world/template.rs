//! A TaskTemplate as the operator keeps it.

use std::sync::Arc;

use crate::{
    api::{TaskSpec, TaskTemplateStatus},
    spec::{Template, TemplateId},
};

/// One version of a TaskTemplate.
#[derive(Clone, Debug)]
pub struct TemplateView {
    /// Its UID.
    pub uid: String,
    /// Its `resourceVersion`.
    pub version: u64,
    /// Its generation.
    pub generation: i64,
    /// Its spec, checked.
    pub template: Arc<Template>,
    /// Its status.
    pub status: TaskTemplateStatus,
}

/// The template that an entry of a Task's `include` asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct WantedTemplate {
    /// Its namespace and name.
    pub id: TemplateId,
    /// The `version` that it must have.
    pub version: Option<String>,
}

impl WantedTemplate {
    /// What each entry of the `include` of a Task in this namespace asks for.
    pub fn all(spec: &TaskSpec, namespace: &str) -> Vec<Self> {
        let wanted = |include| Self { id: TemplateId::of(include, namespace), version: include.version.clone() };
        spec.include.iter().map(wanted).collect()
    }

    /// Whether this is that template, in that version.
    pub fn is_met_by(&self, template: &Template) -> bool {
        template.id == self.id && (self.version.is_none() || self.version == template.spec.version)
    }
}
