//! Gets a Job or pod past admission, or finds out whether it is refused for something that Baton added.
//!
//! A policy's words do not reliably tell what they are about. Dry runs without Baton's additions do.

use serde_json::Value;

use super::{Api, Failure, Host, Verb, visit::Visit};
use crate::{
    api::Kind,
    plan::world::{Refusal, is_quota},
    render::{
        additions::{self, Addition},
        agent_size::{self, Appetite},
    },
};

/// A Job or pod to create.
pub struct Workload<'a> {
    pub kind: &'a Kind,
    pub object: Value,
    pub input_secret: Option<&'a str>,
    pub dry_run: bool,
}

impl<A: Api, H: Host> Visit<'_, A, H> {
    /// Creates it, with the agent sized for the namespace. A refusal that Baton's additions cause says so.
    pub(super) async fn create_workload(&self, mut workload: Workload<'_>) -> Result<Vec<u8>, Failure> {
        if !self.cache().limit_ranges.of(&self.key.namespace).is_empty() {
            self.size_agent(&mut workload.object, Appetite::Usual);
        }
        let refusal = match self.submit(&workload).await {
            // From 500 on, admission is out of order and has judged nothing.
            Err(Failure::Refused(refusal)) if refusal.code < 500 => refusal,
            answer => return answer,
        };
        match is_quota(&refusal.message) {
            true => self.after_quota(workload, refusal).await,
            false => self.after_denial(workload, refusal).await,
        }
    }

    /// If a quota has room for the command and not for the agent too, the agent does without.
    async fn after_quota(&self, mut workload: Workload<'_>, refusal: Refusal) -> Result<Vec<u8>, Failure> {
        let Some(alone) = additions::AGENT.removed_from(&workload.object, None).filter(|_| *workload.kind == Kind::POD)
        else {
            return Err(Failure::Refused(refusal));
        };
        if let Some(own) = self.refusal_of(workload.kind, &alone).await? {
            return Err(Failure::Refused(if is_quota(&own.message) { own } else { refusal }));
        }
        // The quota may have got room since the first try.
        match self.submit(&workload).await {
            Err(Failure::Refused(_)) => self.size_agent(&mut workload.object, Appetite::Least),
            answer => return answer,
        }
        match self.submit(&workload).await {
            Err(Failure::Refused(last)) => {
                Err(blame(&additions::AGENT, if is_quota(&last.message) { last } else { refusal }))
            }
            answer => answer,
        }
    }

    async fn after_denial(&self, workload: Workload<'_>, refusal: Refusal) -> Result<Vec<u8>, Failure> {
        let stages = additions::removed_in_turn(&workload.object, workload.input_secret);
        match stages.last() {
            Some((_, bare)) if !self.is_denied(workload.kind, bare).await? => {}
            _ => return Err(Failure::Refused(refusal)),
        }
        // The cause may have gone since the first try, as a missing service account does.
        let mut refusal = match self.submit(&workload).await {
            Err(Failure::Refused(refusal)) if !is_quota(&refusal.message) => refusal,
            answer => return answer,
        };
        for (addition, without) in &stages {
            match self.refusal_of(workload.kind, without).await? {
                Some(next) if !is_quota(&next.message) => refusal = next,
                _ => return Err(blame(addition, refusal)),
            }
        }
        Err(Failure::Refused(refusal))
    }

    fn size_agent(&self, object: &mut Value, appetite: Appetite) {
        let ranges = self.cache().limit_ranges.of(&self.key.namespace);
        agent_size::fit(&mut additions::pod_of(object)["spec"], &ranges, appetite);
    }

    async fn submit(&self, workload: &Workload<'_>) -> Result<Vec<u8>, Failure> {
        let verb = if workload.dry_run { Verb::Check } else { Verb::Create };
        self.call(verb(&workload.object), workload.kind, "").await
    }

    /// Quotas are asked last, so what only a quota refuses has passed every policy.
    async fn is_denied(&self, kind: &Kind, object: &Value) -> Result<bool, Failure> {
        Ok(self.refusal_of(kind, object).await?.is_some_and(|refusal| !is_quota(&refusal.message)))
    }

    /// How a dry run is refused, if it is.
    async fn refusal_of(&self, kind: &Kind, object: &Value) -> Result<Option<Refusal>, Failure> {
        match self.call(Verb::Check(object), kind, "").await {
            Ok(_) | Err(Failure::Exists) => Ok(None),
            Err(Failure::Refused(refusal)) => Ok(Some(refusal)),
            Err(failure) => Err(failure),
        }
    }
}

/// The advice goes first, since a long message is cut at its end.
fn blame(addition: &Addition, refusal: Refusal) -> Failure {
    Failure::Refused(Refusal { message: format!("{}: {}", addition.advice, refusal.message), ..refusal })
}
