//! The files, as the Jobs and CronJobs to import and the other objects beside them.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result, ensure};
use k8s_openapi::{
    api::batch::v1::{CronJob, CronJobSpec, Job, JobSpec, JobStatus},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    fields::{entries, name_of, walk},
    findings::{Findings, Loss, Notes},
    hooks::annotations::Hook,
};
use crate::{
    api::keys,
    cli::manifest::{self, Severity, Source},
};

pub struct Input {
    pub originals: Vec<Original>,
    /// The objects that are not imported.
    pub others: Vec<Value>,
}

/// A Job or CronJob.
pub struct Original {
    /// Its kind and name, such as `Job migrate`.
    pub origin: String,
    /// Its name, or the start of a generated one.
    pub name: String,
    /// The namespace that it is in, also if its metadata names none.
    pub namespace: String,
    pub metadata: ObjectMeta,
    pub hook: Option<Hook>,
    pub cron: Option<CronJobSpec>,
    /// The Job's own, or that of a CronJob's Jobs.
    pub job_metadata: ObjectMeta,
    /// The Job's own, or that of a CronJob's Jobs. Its pod has no quantities.
    pub job: JobSpec,
    /// The pod's spec as it was written.
    pub pod: Value,
    pub status: JobStatus,
}

pub fn read(sources: Vec<Source>, default_namespace: &str, findings: &mut Findings) -> Result<Input> {
    let (objects, report) = manifest::objects(sources.into_iter().map(with_kinds_of_items).collect())?;
    report.print();
    ensure!(report.count(Severity::Error) == 0, "the files cannot be read");
    let (jobs, mut others): (Vec<_>, Vec<_>) = objects.iter().map(|object| object.node.to_value()).partition(is_job);

    let namespace = shared_namespace(&jobs).unwrap_or(default_namespace).to_owned();
    let mut originals = Vec::new();
    let mut seen = HashSet::new();
    for object in jobs {
        let origin = origin_of(&object);
        let notes = &mut findings.about(&origin);
        if let Some(maker) = maker_of(&object) {
            notes.difference(format!("left out, since a {maker} made it"));
            others.push(object);
            continue;
        }
        let original = parse(object, &namespace, notes).with_context(|| format!("{origin} is not valid"))?;
        // A chart may have two hooks of one name, for different events.
        let is_new = seen.insert((origin.clone(), original.namespace.clone(), original.hook.clone()));
        ensure!(is_new || original.metadata.name.is_none(), "{origin} is in the input twice");
        originals.push(original);
    }
    Ok(Input { originals, others })
}

/// An object's kind and name, such as `Job migrate`.
pub fn origin_of(object: &Value) -> String {
    let name = Some(name_or_prefix(object)).filter(|name| !name.is_empty()).unwrap_or("without a name");
    format!("{} {name}", object["kind"].as_str().unwrap_or_default())
}

fn name_or_prefix(object: &Value) -> &str {
    let metadata = &object["metadata"];
    metadata["generateName"].as_str().filter(|_| name_of(metadata).is_empty()).unwrap_or(name_of(metadata))
}

fn is_job(object: &Value) -> bool {
    object["apiVersion"].as_str().is_some_and(|version| version.starts_with("batch/"))
        && matches!(object["kind"].as_str(), Some("Job" | "CronJob"))
}

/// The API server leaves `apiVersion` and `kind` out of the items of a `JobList` or a `CronJobList`.
fn with_kinds_of_items(source: Source) -> Source {
    if !source.text.contains("JobList") {
        return source;
    }
    let json = serde_json::Deserializer::from_str(&source.text).into_iter().collect::<Result<Vec<Value>, _>>();
    let as_kubectl = serde_saphyr::options! { legacy_octal_numbers: true };
    let Ok(mut documents) = json.or_else(|_| serde_saphyr::from_multiple_with_options(&source.text, as_kubectl)) else {
        return source;
    };
    let mut is_changed = false;
    for list in &mut documents {
        let kind = match list["kind"].as_str() {
            Some("JobList") => "Job",
            Some("CronJobList") => "CronJob",
            _ => continue,
        };
        for item in list["items"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            is_changed |= !item.contains_key("kind") || !item.contains_key("apiVersion");
            item.entry("kind").or_insert(kind.into());
            item.entry("apiVersion").or_insert("batch/v1".into());
        }
    }
    if !is_changed {
        return source;
    }
    Source { text: documents.iter().map(|document| format!("{document:#}\n")).collect(), ..source }
}

/// The one namespace that the Jobs name. A chart often names its release's in only some of its templates.
fn shared_namespace(jobs: &[Value]) -> Option<&str> {
    let named: BTreeSet<&str> = jobs.iter().filter_map(|job| job["metadata"]["namespace"].as_str()).collect();
    named.first().copied().filter(|_| named.len() == 1)
}

/// The kind that made this Job as one of its runs.
fn maker_of(object: &Value) -> Option<&'static str> {
    let metadata = &object["metadata"];
    let is_owned_by = |kind: &str| entries(&metadata["ownerReferences"]).iter().any(|owner| owner["kind"] == kind);
    // The Jobs of `Always` and `Delete` commands have no owner.
    if is_owned_by("Task") || metadata["labels"][keys::TASK].is_string() {
        return Some("Task");
    }
    is_owned_by("CronJob").then_some("CronJob")
}

fn parse(mut object: Value, namespace: &str, notes: &mut Notes) -> Result<Original> {
    object["apiVersion"] = "batch/v1".into();
    let (metadata, cron, job_metadata, job, status, pod_path);
    if object["kind"] == "CronJob" {
        let parsed: CronJob = typed(&object, notes)?;
        let spec = parsed.spec.context("it has no spec")?;
        let template = spec.job_template.clone();
        (metadata, cron, status) = (parsed.metadata, Some(spec), None);
        (job_metadata, job) = (template.metadata.unwrap_or_default(), template.spec);
        pod_path = "/spec/jobTemplate/spec/template/spec";
    } else {
        let parsed: Job = typed(&object, notes)?;
        (metadata, cron, status) = (parsed.metadata.clone(), None, parsed.status);
        (job_metadata, job) = (parsed.metadata, parsed.spec);
        pod_path = "/spec/template/spec";
    }
    ensure!(!name_or_prefix(&object).is_empty(), "it needs metadata.name or metadata.generateName");
    let pod = object.pointer(pod_path).cloned().unwrap_or_default();
    ensure!(!entries(&pod["containers"]).is_empty(), "it has no container");
    Ok(Original {
        origin: origin_of(&object),
        name: name_or_prefix(&object).to_owned(),
        namespace: metadata.namespace.clone().filter(|it| !it.is_empty()).unwrap_or_else(|| namespace.to_owned()),
        hook: Hook::of(&object),
        metadata,
        cron,
        job_metadata,
        job: job.unwrap_or_default(),
        pod,
        status: status.unwrap_or_default(),
    })
}

/// The object in Kubernetes' own types, which refuse a wrong shape but pass over unknown fields.
fn typed<T: Serialize + DeserializeOwned>(object: &Value, notes: &mut Notes) -> Result<T> {
    let mut written = object.clone();
    // Kubernetes takes a bare number for a quantity, which these types do not.
    walk(&mut written, &mut |value| {
        if let Some(pod) = value.pointer_mut("/template/spec") {
            walk(pod, &mut remove_quantities);
        }
    });
    let parsed: T = serde_path_to_error::deserialize(&written)?;
    for path in missing_fields("", &written, &serde_json::to_value(&parsed)?) {
        notes.loss(Loss::UnknownFields, format!("{path} is not a field that Baton knows, and is left out"));
    }
    Ok(parsed)
}

fn remove_quantities(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|name, _| !["limits", "requests", "overhead", "sizeLimit", "divisor"].contains(&name.as_str()));
    }
}

/// The paths of the fields that were written and not understood.
fn missing_fields(path: &str, written: &Value, understood: &Value) -> Vec<String> {
    // A status decides nothing, and a pod's spec is passed on and checked as part of the Task.
    if path == "status" || path.ends_with("template.spec") {
        return Vec::new();
    }
    if understood.is_null() {
        return vec![path.to_owned()];
    }
    let separator = if path.is_empty() { "" } else { "." };
    let in_fields = (written.as_object().into_iter().flatten())
        .flat_map(|(name, field)| missing_fields(&format!("{path}{separator}{name}"), field, &understood[name]));
    let in_entries = (entries(written).iter().enumerate())
        .flat_map(|(index, entry)| missing_fields(&format!("{path}[{index}]"), entry, &understood[index]));
    in_fields.chain(in_entries).collect()
}
