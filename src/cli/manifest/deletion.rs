//! Warns of a `Delete` command that needs an object which is deleted together with its Task, or before it.
//!
//! Helm, Flux and `kubectl delete` remove all their objects at once. Argo CD goes by sync wave, the highest first.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    Finding, Object,
    task::Draft,
    yaml::{Data, Node},
};
use crate::{
    api::{Command, TaskSpec, keys},
    spec::sources::{self, Source},
};

const SYNC_WAVE: &str = "argocd.argoproj.io/sync-wave";
/// The annotations that make Argo CD, Helm and Flux leave an object in place, and the option that each must have.
const KEEP: [(&str, &str); 3] = [
    ("argocd.argoproj.io/sync-options", "Delete=false"),
    ("helm.sh/resource-policy", "keep"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
];
const CLUSTER_SCOPED: [&str; 3] = ["Namespace", "ClusterRole", "ClusterRoleBinding"];

/// An object's identity. The namespace of a cluster-scoped one is empty.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Reference {
    kind: String,
    name: String,
    namespace: String,
}

impl Reference {
    fn new(kind: &str, name: &str, namespace: &str) -> Self {
        let namespace = if CLUSTER_SCOPED.contains(&kind) { "" } else { namespace };
        Self { kind: kind.into(), name: name.into(), namespace: namespace.into() }
    }
}

/// The objects in the files that are no Tasks.
#[derive(Default)]
struct Others<'a> {
    by_reference: BTreeMap<Reference, &'a Node>,
    /// For each ServiceAccount, the bindings that name it, and their roles.
    rights: BTreeMap<Reference, Vec<Reference>>,
}

/// `namespace` is that of the objects which name none.
pub fn check(drafts: &[Draft], others: &[Object], namespace: &str) -> Vec<(usize, Finding)> {
    let others = Others::index(others, namespace);
    drafts.iter().filter_map(|draft| Some((draft.place.file, check_task(draft, &others)?))).collect()
}

/// One warning for a Task, at the first of its `Delete` commands that is affected.
fn check_task(draft: &Draft, others: &Others) -> Option<Finding> {
    let task = &draft.place.node;
    if is_kept(task) || annotation(task, keys::REQUEST_SKIP_CLEANUP) == Some("true") {
        return None;
    }
    let goes_too_early = |needed: &Reference| {
        others.by_reference.get(needed).is_some_and(|object| !is_kept(object) && wave(object) >= wave(task))
    };
    let (mut first, mut missing) = (None, BTreeSet::new());
    let compiled = draft.compiled()?;
    for (index, command) in compiled.commands.iter().enumerate().filter(|(_, command)| command.is_cleanup()) {
        let needs = needs(&compiled.spec, &command.definition, &draft.id.namespace, others);
        for needed in needs.into_iter().filter(goes_too_early) {
            first.get_or_insert(index);
            missing.insert(format!("{} {}", needed.kind, needed.name));
        }
    }
    let command = compiled.path_of(first?);
    let path = command.split_once(':').map_or_else(|| format!("{command}.runOn"), |(include, _)| include.to_owned());
    let message = format!(
        "the cleanup may not be able to run: it needs {}, which would be deleted with the Task or before it; \
        under Argo CD, give each a lower {SYNC_WAVE} than the Task, and otherwise install it separately",
        Vec::from_iter(missing).join(", ")
    );
    Some(Finding::warning(task.locate(&path), &path, message))
}

/// What a command's pod needs. Its `inputs` are not among that, since Baton keeps a copy of them.
fn needs(spec: &TaskSpec, command: &Command, namespace: &str, others: &Others) -> Vec<Reference> {
    let local = |kind: &str, name: &str| Reference::new(kind, name, namespace);
    let pod = &command.settings.pod.spec;
    let entries = |field: &str| pod.get(field).and_then(Value::as_array).into_iter().flatten();

    let account = local("ServiceAccount", pod.get("serviceAccountName").and_then(Value::as_str).unwrap_or("default"));
    let mut needs = others.rights.get(&account).cloned().unwrap_or_default();
    needs.extend([account, local("Namespace", namespace)]);
    needs.extend(sources::fetched_by_kubelet(command).into_iter().filter_map(|(source, _)| match source {
        Source::Secret(name) => Some(local("Secret", &name)),
        Source::ConfigMap(name) => Some(local("ConfigMap", &name)),
        Source::Latest(_) | Source::Outputs { .. } => None,
    }));
    needs.extend(entries("imagePullSecrets").filter_map(|secret| Some(local("Secret", secret["name"].as_str()?))));
    let mounted = entries("volumes").filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
    let workspace = spec.workspace.as_ref().and_then(|workspace| workspace.claim_name.as_deref());
    needs.extend(mounted.chain(workspace).map(|claim| local("PersistentVolumeClaim", claim)));
    needs
}

impl<'a> Others<'a> {
    fn index(objects: &'a [Object], default_namespace: &str) -> Self {
        let mut others = Self::default();
        for Object { node, .. } in objects {
            let metadata = |field: &str| node.get("metadata")?.text(field).filter(|text| !text.is_empty());
            let Some((kind, name)) = node.text("kind").zip(metadata("name")) else { continue };
            let reference = Reference::new(kind, name, metadata("namespace").unwrap_or(default_namespace));
            others.add_rights(&reference, node);
            others.by_reference.insert(reference, node);
        }
        others
    }

    /// Notes what an object grants, if it is a binding.
    fn add_rights(&mut self, binding: &Reference, node: &Node) {
        let named_by = |node: &Node| {
            let namespace = node.text("namespace").unwrap_or(&binding.namespace);
            Some(Reference::new(node.text("kind")?, node.text("name")?, namespace))
        };
        let Some(role) = node.get("roleRef").and_then(named_by) else { return };
        let Some(Data::List(subjects)) = node.get("subjects").map(|subjects| &subjects.data) else { return };
        for subject in subjects.iter().filter_map(named_by) {
            self.rights.entry(subject).or_default().extend([binding.clone(), role.clone()]);
        }
    }
}

fn annotation<'a>(object: &'a Node, key: &str) -> Option<&'a str> {
    object.get("metadata")?.get("annotations")?.text(key)
}

fn wave(object: &Node) -> i64 {
    annotation(object, SYNC_WAVE).and_then(|wave| wave.parse().ok()).unwrap_or(0)
}

fn is_kept(object: &Node) -> bool {
    KEEP.iter().any(|(key, wanted)| {
        annotation(object, key).unwrap_or_default().split(',').any(|option| option.trim().eq_ignore_ascii_case(wanted))
    })
}
