//! Carries out the planner's writes, and keeps the cache and the facts in step with them.

use std::sync::Arc;

use kube::core::ObjectMeta;
use serde_json::{Value, json, value::to_raw_value};

use super::{
    Api, Failure, Host, Verb,
    admission::Workload,
    api::{decode, optional, undecodable},
    observe::Described,
    visit::Visit,
    wire,
};
use crate::{
    api::{Kind, TaskStatus},
    plan::{
        self, Record, Unusable,
        world::{Fact, Facts, Lookup, Refusal, TaskView, Write},
    },
    render::Bundle,
};

/// What a write teaches.
pub enum Effect {
    Done,
    /// It is done, and this is the object now.
    Stored(Box<Bundle>),
    /// It was not made, since the object is not as the planner thought.
    Surprised,
}

impl<A: Api, H: Host> Visit<'_, A, H> {
    pub(super) async fn write(&self, task: Option<&TaskView>, write: &Write) -> Result<Effect, Failure> {
        match write {
            Write::Finalizers(names) => self.set_finalizers(task.ok_or(Failure::NotFound)?, names).await?,
            Write::Put(bundle) => {
                return match self.put(bundle).await {
                    Ok(meta) => Ok(Effect::Stored(Box::new(Bundle { meta, ..(**bundle).clone() }))),
                    Err(Failure::Exists | Failure::Conflict | Failure::NotFound) => Ok(Effect::Surprised),
                    // Writing it again does no harm, so the planner may as well say what went wrong.
                    Err(Failure::Unsure(message)) => Err(Failure::Refused(Refusal { code: 500, message })),
                    Err(refused) => Err(refused),
                };
            }
            Write::Create(kind, object) => unless_taken(self.call(Verb::Create(object), kind, "").await)?,
            Write::Check(kind, job) if *kind == Kind::JOB => {
                let job = Workload { kind, object: job.clone(), input_secret: None, dry_run: true };
                unless_taken(self.create_workload(job).await)?
            }
            Write::Check(kind, object) => unless_taken(self.call(Verb::Check(object), kind, "").await)?,
            Write::Launch(rendered) => self.launch(rendered).await?,
            Write::Patch(kind, name, patch) => self.patch(kind, name, patch).await?,
            Write::CreatePod { job, job_uid, template } => self.create_pod(job, job_uid, template).await?,
            Write::JobStatus(job, patch) => self.set_job_status(job, patch).await?,
            Write::StartPod { job, permit, uid, signature } => {
                self.start_pod(job, permit.as_ref(), uid, signature).await?
            }
            Write::Release { job, pod } => self.release_pod(job, pod).await?,
            Write::Delete { kind, name, uid } => {
                match self.call(Verb::Delete(uid), kind, name).await {
                    // With another UID it is another object.
                    Ok(_) | Err(Failure::NotFound | Failure::Conflict) => {}
                    Err(failure) => return Err(failure),
                }
                if *kind == Kind::JOB {
                    self.cache().change(self.key, name, |launch| {
                        launch.job.iter_mut().for_each(|job| job.deleting = true);
                        false
                    });
                }
            }
        }
        Ok(Effect::Done)
    }

    pub(super) async fn put(&self, bundle: &Bundle) -> Result<ObjectMeta, Failure> {
        let (object, mark) = (&bundle.to_json(), self.cache().horizon.mark());
        let answer = match bundle.meta.resource_version {
            Some(_) => self.call(Verb::Replace(object), &bundle.kind, bundle.name()).await,
            None => self.call(Verb::Create(object), &bundle.kind, "").await,
        };
        let meta = answer.and_then(|body| decode::<Described>(&body)).map(ObjectMeta::from);
        match meta.as_ref().map(version) {
            _ if bundle.kind != Kind::SECRET => {}
            Ok(0) | Err(Failure::Unsure(_)) => self.cache().horizon.lost(),
            Ok(version) => self.cache().horizon.written(mark, version),
            Err(_) => {}
        }
        meta
    }

    async fn patch(&self, kind: &Kind, name: &str, patch: &Value) -> Result<(), Failure> {
        let Some(body) = optional(self.call(Verb::Merge(patch), kind, name).await)? else {
            return Err(Failure::Conflict);
        };
        if *kind == Kind::POD {
            self.cache().pod_seen(&decode(&body)?, false);
        }
        Ok(())
    }

    async fn set_finalizers(&self, task: &TaskView, names: &[String]) -> Result<(), Failure> {
        let patch = json!({"metadata": {"resourceVersion": task.version.to_string(), "finalizers": names}});
        let version = self.change_task(Verb::Merge(&patch)).await?;
        self.cache().task_written(TaskView { version, finalizers: names.into(), ..task.clone() });
        Ok(())
    }

    /// Stores a status, and gives the Task as it then is.
    pub(super) async fn set_status(&self, task: &TaskView, status: &TaskStatus) -> Result<TaskView, Failure> {
        let text: Arc<_> = to_raw_value(status).map_err(undecodable)?.into();
        let version = self.change_task(Verb::SetStatus(task.version, &text)).await?;
        let written = TaskView { version, status: text, standing: plan::standing(task, status), ..task.clone() };
        self.cache().task_written(written.clone());
        Ok(written)
    }

    async fn change_task(&self, verb: Verb<'_>) -> Result<u64, Failure> {
        let answer = self.call(verb, &Kind::TASK, &self.key.name).await.and_then(|body| decode::<wire::Object>(&body));
        if !matches!(answer, Ok(_) | Err(Failure::Refused(_))) {
            self.doubt(|doubts| doubts.task = true);
        }
        Ok(answer?.metadata.version())
    }

    /// Saves the record, also over a copy that has been changed or deleted since it was read.
    pub(super) async fn save(&self, mut record: Record) -> Result<Record, Failure> {
        let secret = |record: &Record| record.to_secret().map_err(|error| Failure::Unsure(error.to_string()));
        let mut saved = self.put(&secret(&record)?).await;
        if record.meta.is_some() && matches!(saved, Err(Failure::Conflict | Failure::NotFound)) {
            record.meta = match self.record().await? {
                Ok(other) => other.meta,
                Err(Unusable::Damaged(meta, _)) => Some(meta),
                Err(Unusable::Missing) => None,
                Err(Unusable::Foreign) => return Err(Failure::Conflict),
            };
            saved = self.put(&secret(&record)?).await;
        }
        let meta = saved?;
        self.cache().record_saved(self.key, meta.uid.clone().unwrap_or_default(), version(&meta));
        record.meta = Some(Box::new(meta));
        Ok(record)
    }
}

fn version(meta: &ObjectMeta) -> u64 {
    meta.resource_version.as_deref().map_or(0, wire::version)
}

fn unless_taken<T>(result: Result<T, Failure>) -> Result<(), Failure> {
    match result {
        Ok(_) | Err(Failure::Exists) => Ok(()),
        Err(failure) => Err(failure),
    }
}

/// Brings the facts up to date with a write. Gives what must be read before the next plan.
pub fn learn(facts: &mut Facts, write: &Write, outcome: Result<Effect, Refusal>) -> Option<Lookup> {
    let done = outcome.as_ref().map(drop).map_err(Clone::clone);
    match (write, outcome) {
        (Write::Put(bundle), Ok(effect)) => {
            facts.read.retain(|lookup, _| !matches!(lookup, Lookup::List(kind, _) if *kind == bundle.kind));
            facts.read.remove(&Lookup::OthersSecrets);
            let lookup = Lookup::Bundle(bundle.kind.clone(), bundle.name().into());
            let Effect::Stored(stored) = effect else { return Some(lookup) };
            facts.read.insert(lookup, Ok(Fact::Bundle(Some(stored))));
        }
        // A finalizer may keep it, so it has to be read again.
        (Write::Delete { kind, name, .. }, Ok(_)) => {
            drop(facts.read.remove(&Lookup::Bundle(kind.clone(), name.clone())))
        }
        (Write::Finalizers(_), Ok(_)) => facts.newly_held = true,
        (Write::Launch(_), _) => facts.launched += 1,
        (Write::CreatePod { .. }, Ok(_)) => facts.pods_created += 1,
        _ => {}
    }
    facts.written.insert(write.id(), done);
    None
}
