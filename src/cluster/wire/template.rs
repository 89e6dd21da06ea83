//! A TaskTemplate, read into the form in which the operator keeps it.

use std::sync::Arc;

use serde::Deserialize;

use super::{meta::Meta, task::Task};
use crate::{
    plan::world::TemplateView,
    spec::{self, TemplateId},
};

/// A TaskTemplate. It has the same outline as a Task.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Task")]
pub struct Template {
    /// Its metadata.
    pub metadata: Meta,
    rest: Task,
}

impl From<Task> for Template {
    fn from(mut rest: Task) -> Self {
        Self { metadata: std::mem::take(&mut rest.metadata), rest }
    }
}

impl Template {
    /// Its namespace and name.
    pub fn id(&self) -> TemplateId {
        TemplateId { namespace: self.metadata.namespace.clone(), name: self.metadata.name.clone() }
    }

    /// Its view. A spec that has not changed since `earlier` is not checked again.
    pub fn view(self, earlier: Option<&TemplateView>) -> TemplateView {
        fn parsed<T: serde::de::DeserializeOwned + Default>(json: Option<&serde_json::value::RawValue>) -> T {
            json.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
        }
        let (id, meta, rest) = (self.id(), self.metadata, self.rest);
        let template = match earlier.filter(|it| it.uid == meta.uid && it.generation == meta.generation) {
            Some(earlier) => earlier.template.clone(),
            None => Arc::new(spec::Template::new(id, &parsed(rest.spec.as_deref()), &rest.beside_spec)),
        };
        let status = parsed(rest.status.as_deref());
        TemplateView { version: meta.version(), generation: meta.generation, uid: meta.uid, template, status }
    }
}
