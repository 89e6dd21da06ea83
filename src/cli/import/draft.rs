//! A Task in the making, and its name.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;

use super::findings::Findings;
use crate::api::{Kind, TaskSpec};

const LONGEST_NAME: usize = 63;

#[derive(Clone)]
pub struct Draft {
    /// What it was, such as `Job migrate`.
    pub origin: String,
    /// The namespace that it will be in, also if its metadata names none.
    pub namespace: String,
    pub metadata: ObjectMeta,
    pub spec: TaskSpec,
}

/// A Task with its fields in the order in which people write them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Written {
    api_version: String,
    kind: String,
    metadata: ObjectMeta,
    spec: TaskSpec,
}

impl Draft {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    pub fn annotate(&mut self, key: &str, value: String) {
        self.metadata.annotations.get_or_insert_default().insert(key.into(), value);
    }

    pub fn remove_annotation(&mut self, key: &str) {
        self.metadata.annotations.get_or_insert_default().remove(key);
    }

    pub fn finish(self) -> Written {
        let Self { mut metadata, spec, .. } = self;
        metadata.labels.take_if(|labels| labels.is_empty());
        metadata.annotations.take_if(|annotations| annotations.is_empty());
        Written { api_version: Kind::TASK.api_version.into(), kind: Kind::TASK.name.into(), metadata, spec }
    }
}

/// The names that Tasks have been given, each with its namespace.
#[derive(Default)]
pub struct Names(HashSet<(String, String)>);

impl Names {
    /// Renames a Task whose name is taken: of two Tasks with one name, the later would replace the earlier.
    pub fn make_unique(&mut self, task: &mut Draft, findings: &mut Findings) {
        let Some(wanted) = task.metadata.name.clone() else { return };
        let name = free_name(&wanted, |name| self.0.insert((task.namespace.clone(), name.to_owned())));
        if name != wanted {
            findings.about(&task.origin).difference(format!("the Task is called {name}, since {wanted} is taken"));
        }
        task.metadata.name = Some(name);
    }
}

/// The first of `name`, `name-2`, `name-3` and so on that is free.
pub fn free_name(wanted: &str, mut is_free: impl FnMut(&str) -> bool) -> String {
    let (mut name, mut number) = (wanted.to_owned(), 1);
    while !is_free(&name) {
        number += 1;
        name = suffixed(wanted, &number.to_string());
    }
    name
}

/// `name-suffix`, with as much of the name as there is room for.
pub fn suffixed(name: &str, suffix: &str) -> String {
    let kept = &name[..name.floor_char_boundary(LONGEST_NAME - suffix.len() - 1)];
    format!("{}-{suffix}", kept.trim_end_matches(['-', '.']))
}
