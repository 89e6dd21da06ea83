//! Answers the planner's lookups.

use std::sync::Arc;

use kube::core::ObjectMeta;
use serde::Deserialize;

use super::{
    Api, Failure, Host, Verb,
    api::{decode, optional, undecodable},
    visit::Visit,
    wire,
};
use crate::{
    api::{Kind, keys},
    plan::{
        Markers, Record, Unusable,
        world::{Fact, Lookup, Refusal, TaskView},
    },
    render::{Bundle, record_name},
};

/// The metadata of an object, whole.
#[derive(Deserialize)]
pub struct Described {
    metadata: ObjectMeta,
}

impl From<Described> for ObjectMeta {
    fn from(object: Described) -> Self {
        Self { managed_fields: None, ..object.metadata }
    }
}

impl<A: Api, H: Host> Visit<'_, A, H> {
    pub(super) async fn look_up(&self, lookup: &Lookup) -> Result<Fact, Failure> {
        Ok(match lookup {
            Lookup::Record => Fact::Record(Arc::new(self.record().await?)),
            Lookup::Bundle(kind, name) => Fact::Bundle(self.bundle(kind, name).await?.map(Box::new)),
            Lookup::Object(kind, name) => {
                Fact::Object(optional(self.call(Verb::Get, kind, name).await)?.as_deref().map(decode).transpose()?)
            }
            Lookup::List(kind, selector) => {
                let since = self.cache().horizon.version().filter(|_| *kind == Kind::SECRET);
                self.list(kind, selector, since).await?
            }
            Lookup::OthersSecrets => self.list(&Kind::SECRET, &format!("!{}", keys::ROLE), None).await?,
            Lookup::AgentLog(pod) => Fact::AgentLog(self.log(pod, keys::AGENT_CONTAINER).await?),
            Lookup::Markers(pod) => Fact::Markers(Markers::parse(&self.log(pod, keys::MAIN_CONTAINER).await?)),
            Lookup::Launch(job) => self.refresh_launch(job).await.map(|()| Fact::Launch)?,
        })
    }

    async fn list(&self, kind: &Kind, selector: &str, since: Option<u64>) -> Result<Fact, Failure> {
        let list: wire::List<Described> = decode(&self.call(Verb::ListMetadata(selector, since), kind, "").await?)?;
        Ok(Fact::List(list.items.into_iter().flatten().map(Into::into).collect()))
    }

    pub(super) async fn record(&self) -> Result<Result<Record, Unusable>, Failure> {
        let secret = self.bundle(&Kind::SECRET, &record_name(&self.key.name)).await?;
        Ok(secret.as_ref().map_or(Err(Unusable::Missing), Record::open))
    }

    pub(super) async fn bundle(&self, kind: &Kind, name: &str) -> Result<Option<Bundle>, Failure> {
        let body = optional(self.call(Verb::Get, kind, name).await)?;
        body.map(|body| Bundle::parse(kind, &body).map_err(undecodable)).transpose()
    }

    /// A log comes from a node, and a node that is down must not hold up the Task's other commands.
    async fn log(&self, pod: &str, container: &str) -> Result<Vec<u8>, Failure> {
        let log = self.call(Verb::Log(container), &Kind::POD, pod).await;
        log.map_err(|why| Failure::Refused(Refusal { code: 500, message: format!("the log of pod {pod}: {why}") }))
    }

    /// Reads the Task past the cache and into it.
    pub(super) async fn refresh_task(&self) -> Result<(), Failure> {
        let known = self.cache().shared_task(self.key);
        match (optional(self.call(Verb::Get, &Kind::TASK, &self.key.name).await)?, known) {
            (Some(body), _) => self.cache().task_seen(decode(&body)?),
            (None, Some(known)) => {
                // Only the watch may remove it, or an older event that is still on its way would bring it back.
                let deleted_at = Some(self.host().now());
                self.cache().task_written(TaskView { deleted_at, finalizers: Vec::new(), ..(*known).clone() });
            }
            (None, None) => {}
        }
        Ok(())
    }
}
