//! Chooses the version of each template that a Task's spec is resolved with, and compiles the result.
//!
//! That is the present version, except where the record's copy must stand in: for a `resume`, for a `version` that
//! the template no longer has, and for a template that is gone or no longer fits the Task. In that last case no run
//! starts. The copy only keeps the Task's health, schedule and `Delete` commands working.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::{
    common::{requests, templates},
    world::{Neighbours, Read, Response, Responses, TaskView, WantedTemplate},
};
use crate::{
    api::{Note, Reason, TaskStatus, UsedTemplate, keys},
    spec::{Compiled, Problem, Template, describe_problems},
};

/// A Task's spec, compiled, or all that is wrong with it.
pub type Spec = Result<Arc<Compiled>, Vec<Problem>>;

/// A template for each entry of `include`, where there is one.
type Choice = Vec<Option<Arc<Template>>>;

/// What a plan takes for the Task's spec.
pub struct Resolution {
    /// The spec.
    pub spec: Arc<Spec>,
    /// Why its templates let no run start.
    pub obstacle: Note,
}

/// The record must be read first.
pub struct NeedsRecord;

/// Resolves one Task's spec. It remembers what it has compiled, since every plan asks again.
#[derive(Default)]
pub struct Resolver {
    /// The text of the spec that all else here was made from.
    text: Option<Arc<RawValue>>,
    /// The latest results, each with the digests of its templates.
    compiled: Vec<(Vec<String>, Arc<Spec>)>,
}

/// The Task whose spec is resolved, and what is known around it.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    /// The Task.
    pub task: &'a TaskView,
    /// Its status.
    pub status: &'a TaskStatus,
    /// The present templates.
    pub neighbours: &'a dyn Neighbours,
    /// The record, once it has been read.
    pub responses: &'a Responses,
}

impl Resolver {
    /// The spec to plan with.
    pub fn resolve(&mut self, around: Surroundings) -> Result<Resolution, NeedsRecord> {
        let (task, wanted) = (around.task, &around.task.relations.includes);
        if !self.text.as_ref().is_some_and(|text| Arc::ptr_eq(text, &task.spec)) {
            *self = Self { text: Some(task.spec.clone()), compiled: Vec::new() };
        }
        let is_resuming = around.resumes_with_templates_of_latest_run();
        let preferred: Choice = wanted.iter().map(|it| around.preferred(it, is_resuming)).collect::<Result<_, _>>()?;
        let (spec, obstacle) = match self.compile(task, &preferred) {
            Some(spec) => match &*spec {
                Ok(_) => return Ok(Resolution { spec, obstacle: around.lost_template(&preferred, is_resuming) }),
                Err(_) if wanted.is_empty() => return Ok(Resolution { spec, obstacle: None }),
                Err(problems) => (spec.clone(), (Reason::InvalidSpec, describe_problems(problems))),
            },
            None => match task.checked_spec() {
                Err(problems) => return Ok(Resolution { spec: Arc::new(Err(problems)), obstacle: None }),
                Ok(_) => (Arc::new(Err(Vec::new())), around.not_found(&preferred)),
            },
        };
        let recorded = wanted.iter().zip(preferred).map(|(it, preferred)| Ok(around.recorded(it)?.or(preferred)));
        let recorded: Choice = recorded.collect::<Result<_, _>>()?;
        let spec = self.compile(task, &recorded).filter(|spec| spec.is_ok()).unwrap_or(spec);
        Ok(Resolution { spec, obstacle: Some(obstacle) })
    }

    /// `None` if a template is missing.
    fn compile(&mut self, task: &TaskView, choice: &Choice) -> Option<Arc<Spec>> {
        let templates: Vec<Arc<Template>> = choice.iter().cloned().collect::<Option<_>>()?;
        let digests: Vec<String> = templates.iter().map(|template| template.digest.clone()).collect();
        if let Some((_, spec)) = self.compiled.iter().find(|(known, _)| *known == digests) {
            return Some(spec.clone());
        }
        let spec = Arc::new(task.compile(&templates).map(Arc::new));
        // One resolution compiles at most twice.
        self.compiled.truncate(1);
        self.compiled.insert(0, (digests, spec.clone()));
        Some(spec)
    }

    /// Forgets a spec that is quick to compile again: one that comes to less than this with its templates.
    pub fn forget_if_smaller_than(&mut self, bytes: usize) {
        let templates = self.compiled.iter().flat_map(|(_, spec)| spec.iter()).flat_map(|spec| &spec.templates);
        let of_task = self.text.as_ref().map_or(0, |text| text.get().len());
        if of_task + templates.map(|template| template.bytes).sum::<usize>() < bytes {
            *self = Self::default();
        }
    }
}

impl Surroundings<'_> {
    /// Whether a `resume` is due, of a Task that has not been edited since its latest run.
    fn resumes_with_templates_of_latest_run(self) -> bool {
        let Self { task, status, .. } = self;
        if status.run.as_ref().is_none_or(|run| run.templates.is_empty()) || task.deleted_at.is_some() {
            return false;
        }
        let earlier = status.pending.as_ref().map(|pending| pending.requests.clone()).unwrap_or_default();
        let due = requests::merged(&earlier, &requests::unseen(status, &task.annotations));
        let is_plain_resume = due.resume.is_some_and(|value| !value.starts_with(keys::LATEST_TEMPLATES));
        is_plain_resume && due.run.is_none() && due.mark_succeeded.is_none() && !templates::is_edited(task, status)
    }

    fn preferred(self, wanted: &WantedTemplate, is_resuming: bool) -> Result<Option<Arc<Template>>, NeedsRecord> {
        if is_resuming
            && let Some(copy) = self.recorded(wanted)?.filter(|copy| self.used(copy) == Some(&copy.as_used()))
        {
            return Ok(Some(copy));
        }
        let trusted = &self.status.journal.recorded_templates;
        match templates::present(self.neighbours, self.task, &wanted.id).filter(|it| wanted.is_met_by(it)) {
            None if wanted.version.is_some() => self.recorded(wanted),
            // A template can be deleted, and made again with other work under the same version.
            Some(present) if wanted.version.is_some() && !trusted.contains(&present.digest) => {
                let copy = self.recorded(wanted)?.filter(|copy| copy.work_digest != present.work_digest);
                Ok(copy.or_else(|| Some(present.clone())))
            }
            present => Ok(present.cloned()),
        }
    }

    /// The record's copy. Anyone who can write Secrets can write a record, so the status must have its digest.
    fn recorded(self, wanted: &WantedTemplate) -> Result<Option<Arc<Template>>, NeedsRecord> {
        let trusted = &self.status.journal.recorded_templates;
        if trusted.is_empty() {
            return Ok(None);
        }
        let Ok(Response::Record(record)) = self.responses.reads.get(&Read::Record).ok_or(NeedsRecord)? else {
            return Ok(None);
        };
        let mut copies = record.iter().flat_map(|record| record.templates());
        Ok(copies.find(|copy| wanted.is_met_by(copy) && trusted.contains(&copy.digest)).cloned())
    }

    /// What the latest run used under this template's name.
    fn used(&self, template: &Template) -> Option<&UsedTemplate> {
        self.status.run.as_ref()?.templates.iter().find(|used| template.is_named_by(used))
    }

    /// Why a `resume` cannot have the templates of the run before, if it cannot.
    fn lost_template(self, choice: &Choice, is_resuming: bool) -> Note {
        let is_other_work = |it: &&Arc<Template>| self.used(it).is_some_and(|used| used.work_digest != it.work_digest);
        let id = &choice.iter().flatten().filter(|_| is_resuming).find(is_other_work)?.id;
        let message = format!(
            "cannot resume: template {id} has changed, and the record's copy of it is lost; \
             use baton resume --latest-templates"
        );
        Some((Reason::RecordDamaged, message))
    }

    /// A template that does not allow this namespace gets the same words as one that does not exist.
    fn not_found(self, choice: &Choice) -> (Reason, String) {
        let index = choice.iter().position(Option::is_none).unwrap_or_default();
        let WantedTemplate { id, version } = &self.task.relations.includes[index];
        let why = match (templates::present(self.neighbours, self.task, id), version) {
            (Some(other), Some(version)) => {
                let has = other.spec.version.as_ref().map_or("no version".into(), |it| format!("version {it:?}"));
                format!(".version: template {id} has {has}, and the Task has no copy of version {version:?}")
            }
            _ if *id.namespace == *self.task.key.namespace => format!(".template: template {id} does not exist"),
            _ => format!(".template: template {id} does not exist, or its allowUseFrom lacks this namespace"),
        };
        (Reason::TemplateNotFound, format!("spec.include[{index}]{why}"))
    }
}
