//! The checks of one Task in a file.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Finding, Object, ParamNames, Severity, schema::Schema, scripts, yaml::Node};
use crate::{
    api::{Kind, Task, TaskSpec, keys},
    cli::order::Id,
    spec::{self, Compiled, Problem, syntax, words::hint},
};

/// The annotation in which `kubectl apply` keeps the file that it applied.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Far more than the API server takes, in a node's weight.
const MAX_WEIGHT: usize = 12 << 20;
const MAX_ANNOTATION_BYTES: usize = 256 << 10;
/// The server cuts a `generateName` to leave room for five characters.
const MAX_PREFIX: usize = 58;

/// A valid Task from a file.
pub struct Manifest {
    /// Under `generateName`, its name ends in `*`.
    pub id: Id,
    /// The object as it is sent to the server.
    pub object: Value,
    pub compiled: Compiled,
}

impl Manifest {
    /// Whether the server makes up its name.
    pub fn is_generated(&self) -> bool {
        self.id.name.ends_with('*')
    }

    /// Whether the Task is suspended once this is applied. `kubectl apply` leaves a `suspend` alone that was
    /// set otherwise, as by `baton suspend`.
    pub fn is_suspended(&self, live: Option<&Task>) -> bool {
        let is_by_file = |task: &Task| {
            let applied = task.annotations().get(LAST_APPLIED).and_then(|json| json.parse::<Value>().ok());
            applied.is_some_and(|applied| applied["spec"]["suspend"] == true)
        };
        self.object["spec"]["suspend"]
            .as_bool()
            .unwrap_or(live.is_some_and(|task| task.spec.suspend && !is_by_file(task)))
    }

    /// Its labels or annotations.
    pub fn metadata(&self, field: &str) -> BTreeMap<String, String> {
        BTreeMap::deserialize(&self.object["metadata"][field]).unwrap_or_default()
    }
}

/// A Task that may have errors.
pub struct Draft {
    pub id: Id,
    pub place: Object,
    pub spec: TaskSpec,
    valid: Option<(Value, Compiled)>,
}

impl Draft {
    /// Its spec, if it has no errors.
    pub fn compiled(&self) -> Option<&Compiled> {
        self.valid.as_ref().map(|(_, compiled)| compiled)
    }

    pub fn finish(self) -> Option<Manifest> {
        self.valid.map(|(object, compiled)| Manifest { id: self.id, object, compiled })
    }
}

/// Whether an object is Baton's, or was meant to be. Other tools have a kind `Task` too.
pub fn is_meant(node: &Node) -> bool {
    let version = node.text("apiVersion").unwrap_or_default();
    let group = version.split_once('/').map_or(version, |(group, _)| group);
    let is_near = || {
        !version.contains('/')
            || group == "baton"
            || group.starts_with("baton.")
            || strsim::osa_distance(group, Kind::TASK.group()) < 3
    };
    group == Kind::TASK.group() || node.text("kind") == Some("Task") && is_near()
}

pub struct Checker<'a> {
    /// Made for the first Task, since most of the time for a small file goes into it.
    pub schema: Option<Schema>,
    pub namespace: &'a str,
    pub params: &'a BTreeMap<String, String>,
    pub param_names: ParamNames,
}

impl Checker<'_> {
    pub fn check(&mut self, place: Object, text: &str, findings: &mut Vec<Finding>) -> Result<Option<Draft>> {
        let node = &place.node;
        if node.weight > MAX_WEIGHT {
            findings.push(Finding::error(node.span.clone(), "", "the Task is larger than the API server takes"));
            return Ok(None);
        }
        let mut checked = self.schema.get_or_insert_with(Schema::new).check(text, node)?;
        let mut object = checked.value;
        if !self.params.is_empty() {
            self.param_names.add(&object["spec"])?;
        }
        for (name, value) in self.params {
            object["spec"]["params"][name] = json!(value);
        }
        let spec: TaskSpec = serde_path_to_error::deserialize(&object["spec"])?;
        let (name, mut problems) = metadata(&object);
        // A name with an error has been reported, and a made-up one is always valid.
        let stand_in = if syntax::task_name(&name).is_ok() { &name } else { "unnamed-task" };
        let compiled = spec::compile(stand_in, spec.clone()).map_err(|found| problems.extend(found)).ok();

        let lost: HashSet<&str> = checked.lost.iter().map(String::as_str).collect();
        let holders: HashSet<&str> = lost.iter().filter_map(|path| Some(path.rsplit_once('.')?.0)).collect();
        problems.retain(|Problem { path, .. }| {
            let mut ends = path.match_indices(['.', '[']).map(|(end, _)| end).chain([path.len()]);
            !holders.contains(path.as_str()) && !ends.any(|end| lost.contains(&path[..end]))
        });
        // Where both refuse a field the operator's words are plainer than a pattern, but no better otherwise.
        let explained: HashSet<String> = problems.iter().map(|problem| problem.path.clone()).collect();
        checked.findings.retain(|it| !(it.message.starts_with("must match") && explained.contains(&it.path)));
        let refused: HashSet<&str> = checked.findings.iter().map(|finding| finding.path.as_str()).collect();
        problems.retain(|problem| !refused.contains(problem.path.as_str()));
        findings.extend(problems.into_iter().map(|it| Finding::error(node.locate(&it.path), &it.path, it.message)));
        findings.extend(checked.findings);
        findings.extend(scripts::check(&spec, node));
        for key in object["metadata"]["annotations"].as_object().into_iter().flat_map(Map::keys) {
            let path = format!("metadata.annotations.{key}");
            findings.extend(annotation_warning(key).map(|why| Finding::warning(node.locate(&path), &path, why)));
        }

        let namespace = object["metadata"]["namespace"].as_str().filter(|it| !it.is_empty()).unwrap_or(self.namespace);
        let id = Id { namespace: namespace.to_owned(), name };
        let is_valid = findings.iter().all(|finding| finding.severity != Severity::Error);
        Ok(Some(Draft { id, place, spec, valid: compiled.filter(|_| is_valid).map(|compiled| (object, compiled)) }))
    }
}

/// What is probably wrong with a Task that has this annotation.
fn annotation_warning(key: &str) -> Option<String> {
    if keys::HOOKS.contains(&key) {
        return Some(keys::HOOK_WARNING.into());
    }
    if let Some(plain) = key.strip_prefix(keys::LIVE_PREFIX).filter(|_| keys::is_own(key)) {
        return Some(format!("is kept for requests that are made on the cluster; in a file, use {plain}"));
    }
    // A Task that was read from a cluster names its operator.
    let is_known = keys::REQUESTS.contains(&key) || key == keys::OPERATOR;
    let name = key.strip_prefix("baton.run/").filter(|_| !is_known)?;
    let requests = keys::REQUESTS.iter().filter_map(|request| request.strip_prefix("baton.run/"));
    Some(format!("is not a request that Baton knows, so it has no effect{}", hint(name, requests)))
}

/// The Task's name, and what the server refuses outside its spec.
fn metadata(object: &Value) -> (String, Vec<Problem>) {
    let mut problems = Vec::new();
    let mut check = |path: &str, result: Result<(), &str>| {
        problems.extend(result.err().map(|why| Problem { path: path.to_owned(), message: why.to_owned() }));
    };
    for (field, wanted) in [("apiVersion", &Kind::TASK.api_version), ("kind", &Kind::TASK.name)] {
        if object[field] != **wanted {
            check(field, Err(&format!("must be {wanted}")));
        }
    }
    let metadata = &object["metadata"];
    let text = |field: &str| metadata[field].as_str().filter(|text| !text.is_empty());
    if let Some(prefix) = text("generateName") {
        check("metadata.generateName", syntax::object_name(&format!("{prefix}x")));
    }
    let name = match (text("name"), text("generateName")) {
        (Some(name), _) => {
            check("metadata.name", syntax::task_name(name));
            name.to_owned()
        }
        (None, Some(prefix)) => format!("{}*", &prefix[..prefix.floor_char_boundary(MAX_PREFIX)]),
        (None, None) => {
            check("metadata.name", Err("is required, unless there is a generateName"));
            "*".to_owned()
        }
    };
    check("metadata.namespace", text("namespace").map_or(Ok(()), syntax::dns_label));

    let entries = |field: &str| {
        metadata[field].as_object().into_iter().flatten().map(|(key, value)| (key, value.as_str().unwrap_or_default()))
    };
    // Baton's own prefix is refused on what a Task makes, but here it carries the requests.
    let check_key = |key: &str| syntax::metadata_key(&key.replacen("baton.run/", "example.com/", 1));
    for (key, value) in entries("labels") {
        check(&format!("metadata.labels.{key}"), check_key(key).and(syntax::label_value(value)));
    }
    for (key, _) in entries("annotations") {
        check(&format!("metadata.annotations.{key}"), check_key(&key.to_lowercase()));
    }
    if entries("annotations").map(|(key, value)| key.len() + value.len()).sum::<usize>() > MAX_ANNOTATION_BYTES {
        check("metadata.annotations", Err("must come to at most 256 KiB"));
    }
    (name, problems)
}
