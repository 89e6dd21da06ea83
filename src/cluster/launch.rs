//! The calls about one attempt's Job and pod. Each answer goes into the cache, and a missing one is noted as a doubt.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    Api, Failure, Host, Verb,
    admission::Workload,
    api::{decode, optional, undecodable},
    visit::Visit,
    wire,
};
use crate::{
    api::{Kind, keys},
    plan::world::{PodView, Refusal},
    render::{self, Bundle, Rendered},
};

impl<A: Api, H: Host> Visit<'_, A, H> {
    /// Creates an input Secret, then its Job.
    pub(super) async fn launch(&self, rendered: &Rendered) -> Result<(), Failure> {
        if let Some(secret) = &rendered.secret {
            self.create_input(secret).await?;
        }
        let name = rendered.job["metadata"]["name"].as_str().unwrap_or_default();
        let input_secret = rendered.secret.as_ref().map(Bundle::name);
        let job = Workload { kind: &Kind::JOB, object: rendered.job.clone(), input_secret, dry_run: false };
        let job = self.answer_about(name, self.create_workload(job).await)?;
        self.cache().job_written(&job);
        Ok(())
    }

    async fn create_input(&self, secret: &Bundle) -> Result<(), Failure> {
        match self.put(secret).await {
            // An earlier try left it, or someone would like the command to run their script.
            Err(Failure::Exists) => match self.bundle(&Kind::SECRET, secret.name()).await? {
                Some(existing) if existing.data == secret.data && existing.immutable => Ok(()),
                Some(_) => Err(taken(&Kind::SECRET, secret.name())),
                None => Err(Failure::Conflict),
            },
            created => created.map(drop),
        }
    }

    /// Creates a Job's pod, behind the gate.
    pub(super) async fn create_pod(&self, job: &str, job_uid: &str, template: &str) -> Result<(), Failure> {
        let pod = render::pod::of_job(&self.key.name, job, job_uid, template).map_err(undecodable)?;
        let input_secret =
            self.cache().launches(self.key).get(job).and_then(|it| it.job.as_ref()?.input_secret.clone());
        let pod = Workload { kind: &Kind::POD, object: pod, input_secret: input_secret.as_deref(), dry_run: false };
        let answer = self.create_workload(pod).await;
        if answer == Err(Failure::Exists) {
            self.refresh_launch(job).await?;
            let is_ours = self.cache().launches(self.key).get(job).and_then(|it| it.pod()).is_some_and(|pod| !pod.gone);
            return if is_ours { Ok(()) } else { Err(taken(&Kind::POD, job)) };
        }
        let pod = self.answer_about(job, answer)?;
        self.cache().pod_written(&pod);
        Ok(())
    }

    pub(super) async fn set_job_status(&self, job: &str, patch: &Value) -> Result<(), Failure> {
        let job = self.answer_about(job, self.call(Verb::MergeStatus(patch), &Kind::JOB, job).await)?;
        self.cache().job_written(&job);
        Ok(())
    }

    /// Stores the permit in the Job's status, and only then removes the pod's gate.
    pub(super) async fn start_pod(
        &self,
        job: &str,
        permit: Option<&Value>,
        uid: &str,
        signature: &str,
    ) -> Result<(), Failure> {
        if let Some(patch) = permit {
            self.set_job_status(job, patch).await?;
        }
        let answer = self.call(Verb::Ungate { uid, signature }, &Kind::POD, job).await;
        let written: wire::Object = self.answer_about(job, answer)?;
        self.change_pod(job, &written.metadata, |pod| (pod.gated, pod.signature) = (false, Some(signature.into())));
        Ok(())
    }

    /// Takes Baton's finalizer off a pod.
    pub(super) async fn release_pod(&self, job: &str, pod: &str) -> Result<(), Failure> {
        if let Some(body) = optional(self.call(Verb::Release(keys::POD_FINALIZER), &Kind::POD, pod).await)? {
            self.change_pod(job, &decode::<wire::Object>(&body)?.metadata, PodView::release);
        }
        Ok(())
    }

    /// Applies a write that answered with metadata alone. The watch brings the rest of that version.
    fn change_pod(&self, job: &str, written: &wire::Meta, change: impl Fn(&mut PodView)) {
        self.cache().change(self.key, job, |launch| {
            for pod in launch.pods.iter_mut().filter(|pod| pod.uid == written.uid && pod.version < written.version()) {
                change(pod);
                pod.version = written.version();
            }
            false
        });
    }

    /// Reads the answer to a write. Unless the write was made or refused, the launch is read before the next plan.
    fn answer_about<T: DeserializeOwned>(&self, job: &str, answer: Result<Vec<u8>, Failure>) -> Result<T, Failure> {
        let object = answer.and_then(|body| decode(&body));
        if !matches!(object, Ok(_) | Err(Failure::Refused(_))) {
            self.doubt(|doubts| doubts.jobs.push(job.into()));
        }
        object
    }

    /// Reads a Job and then its pod, past the cache and into it.
    pub(super) async fn refresh_launch(&self, name: &str) -> Result<(), Failure> {
        let known = self.cache().launches(self.key).get(name).cloned().unwrap_or_default();
        let mut job: Option<wire::Job> = self.get(&Kind::JOB, name).await?;
        if let Some(hidden) = job.as_ref().filter(|job| job.is_managed() && !self.is_labelled(&job.metadata)) {
            job = Some(self.label_again(&Kind::JOB, name, Some(hidden)).await?);
        }
        let pods = match &job {
            Some(job) if job.is_managed() => self.named_pod(name, Some(job)).await?,
            _ => [self.named_pod(name, None).await?, self.generated_pods(name).await?].concat(),
        };

        let mut cache = self.cache();
        job.iter().for_each(|job| cache.job_seen(job, false));
        pods.iter().for_each(|pod| cache.pod_seen(pod, false));
        let found: Vec<&String> =
            job.iter().map(|job| &job.metadata.uid).chain(pods.iter().map(|pod| &pod.metadata.uid)).collect();
        let expected = known.job.iter().map(|job| &job.uid).chain(known.pods.iter().map(|pod| &pod.uid));
        expected.filter(|uid| !found.contains(uid)).for_each(|uid| cache.gone(self.key, name, uid));
        Ok(())
    }

    /// The pod that Baton made for a Job, if it exists. One that only has its name is left alone.
    async fn named_pod(&self, name: &str, job: Option<&wire::Job>) -> Result<Vec<wire::Pod>, Failure> {
        let Some(pod) = self.get::<wire::Pod>(&Kind::POD, name).await? else { return Ok(Vec::new()) };
        let meta = &pod.metadata;
        if self.is_labelled(meta) {
            return Ok(vec![pod]);
        }
        let is_ours = meta.finalizers.iter().any(|name| name == keys::POD_FINALIZER)
            || job.is_some_and(|job| meta.job_owner() == Some(&job.metadata.uid));
        Ok(if is_ours { vec![self.label_again(&Kind::POD, name, job).await?] } else { Vec::new() })
    }

    /// The pods that the Job controller made for a Job.
    async fn generated_pods(&self, job: &str) -> Result<Vec<wire::Pod>, Failure> {
        let selector = format!("{}={job},{}={}", keys::JOB_NAME, keys::TASK, self.key.name);
        let pods: wire::List<wire::Pod> = decode(&self.call(Verb::List(&selector), &Kind::POD, "").await?)?;
        Ok(pods.items.unwrap_or_default())
    }

    fn is_labelled(&self, meta: &wire::Meta) -> bool {
        meta.task().as_ref() == Some(self.key)
    }

    /// Without the Task's label, an object is hidden from the watches. The others are how people find its logs.
    async fn label_again<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        name: &str,
        job: Option<&wire::Job>,
    ) -> Result<T, Failure> {
        let mut labels = job.map(wire::Job::pod_labels).unwrap_or_default();
        labels.retain(|key, _| *kind == Kind::POD || key.starts_with("baton.run/"));
        labels.insert(keys::TASK.into(), self.key.name.to_string());
        let patch = json!({"metadata": {"labels": labels}});
        decode(&self.call(Verb::Merge(&patch), kind, name).await?)
    }

    async fn get<T: DeserializeOwned>(&self, kind: &Kind, name: &str) -> Result<Option<T>, Failure> {
        optional(self.call(Verb::Get, kind, name).await)?.as_deref().map(decode).transpose()
    }
}

fn taken(kind: &Kind, name: &str) -> Failure {
    Failure::Refused(Refusal { code: 403, message: format!("{kind} {name} is someone else's") })
}
