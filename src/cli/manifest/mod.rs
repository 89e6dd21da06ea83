//! Manifests: read as kubectl reads them, and checked as the API server and the operator check them.

mod between;
mod deletion;
mod files;
mod param_names;
mod report;
mod scalar;
mod schema;
mod scripts;
mod shape;
mod task;
mod yaml;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
pub use files::{Files, Source};
pub use report::{Report, Severity};
pub use task::{LAST_APPLIED, Manifest};

use super::{remote::Cluster, view::text::count};
use param_names::ParamNames;
use report::Finding;
use yaml::{Data, Node};

/// An object of any kind.
pub struct Object {
    /// Its index in the report's sources.
    file: usize,
    pub node: Node,
    warnings: Vec<Finding>,
}

/// The objects in the files, with lists taken apart.
pub fn objects(sources: Vec<Source>) -> Result<(Vec<Object>, Report)> {
    let (mut objects, mut findings) = (Vec::new(), Vec::new());
    for (file, source) in sources.iter().enumerate() {
        let (documents, error) = yaml::parse(&source.text);
        findings.extend(error.map(|error| (file, error)));
        for mut document in documents.into_iter().filter(|document| !document.root.is_null()) {
            let mut rest = vec![document.root];
            while let Some(node) = rest.pop() {
                let is_list = node.text("kind").is_some_and(|kind| kind.ends_with("List"));
                let missing =
                    ["apiVersion", "kind"].into_iter().find(|field| node.text(field).is_none_or(str::is_empty));
                match (missing, node.get("items").filter(|_| is_list).map(|items| &items.data)) {
                    (Some(field), _) => {
                        let message = format!("this is no Kubernetes object: it has no {field}");
                        findings.push((file, Finding::error(node.span, "", message)));
                    }
                    (None, Some(Data::List(items))) => rest.extend(items.iter().rev().cloned()),
                    (None, _) => {
                        let inside = |warning: &mut Finding| node.span.contains(&warning.span.start);
                        let warnings = document.warnings.extract_if(.., inside).collect();
                        objects.push(Object { file, node, warnings });
                    }
                }
            }
        }
    }
    ensure!(objects.len() + findings.len() > 0, "the input holds no objects");
    Ok((objects, Report { sources, findings }))
}

/// The Tasks in some files.
pub struct Manifests {
    /// Those without an error of their own, in the order written.
    pub tasks: Vec<Manifest>,
    /// How many Tasks there are, valid or not.
    pub total: usize,
    /// How many objects are of other kinds.
    pub others: usize,
    /// The params that the Tasks know as they are written. It is empty unless some were set.
    pub param_names: ParamNames,
    pub report: Report,
}

impl Manifests {
    /// Checks the Tasks. Those that name no namespace get `namespace`, and all get `params`.
    pub fn check(sources: Vec<Source>, namespace: &str, params: &BTreeMap<String, String>) -> Result<Self> {
        let (objects, mut report) = objects(sources)?;
        let (ours, others): (Vec<_>, Vec<_>) = objects.into_iter().partition(|object| task::is_meant(&object.node));
        let mut checker = task::Checker { schema: None, namespace, params, param_names: ParamNames::default() };
        let (total, mut drafts) = (ours.len(), Vec::new());
        for mut object in ours {
            let (file, mut findings) = (object.file, std::mem::take(&mut object.warnings));
            drafts.extend(checker.check(object, &report.sources[file].text, &mut findings)?);
            report.findings.extend(findings.into_iter().map(|finding| (file, finding)));
        }
        report.findings.extend(between::check(&drafts));
        report.findings.extend(deletion::check(&drafts, &others, namespace));
        report.blame_hard_spaces();
        let tasks = drafts.into_iter().filter_map(task::Draft::finish).collect();
        Ok(Self { tasks, total, others: others.len(), param_names: checker.param_names, report })
    }

    /// Shows the findings, and refuses files with errors. Of two Tasks with one name, the later stays.
    pub fn valid(self) -> Result<Vec<Manifest>> {
        self.report.print();
        let errors = self.report.count(Severity::Error);
        ensure!(errors == 0, "the files have {}", count(errors, "error"));
        let mut seen = BTreeSet::new();
        let mut tasks: Vec<_> =
            self.tasks.into_iter().rev().filter(|it| it.is_generated() || seen.insert(it.id.clone())).collect();
        tasks.reverse();
        Ok(tasks)
    }

    /// The same, and as kubectl does it refuses a Task of another namespace than `-n` names.
    pub fn for_cluster(self, cluster: &Cluster) -> Result<Vec<Manifest>> {
        let tasks = self.valid()?;
        for Manifest { id, .. } in tasks.iter().filter(|_| cluster.is_namespace_given) {
            ensure!(
                id.namespace == cluster.namespace,
                "the file puts {} in namespace {}, but -n says {}",
                id.name,
                id.namespace,
                cluster.namespace
            );
        }
        Ok(tasks)
    }
}
