//! Stores what a plan commits: the record, then the status, then what had to wait for it.

use std::{pin::pin, sync::Arc};

use futures::{StreamExt, channel::oneshot, future, stream};

use super::{
    Api, Failure, Host, Report,
    reconcile::locked,
    visit::{Basis, Memo, Visit},
};
use crate::plan::{
    self, Commit, Plan, Record, Urgency,
    events::Transition,
    world::{Fact, Facts, Lookup},
};

/// What a pass does after a commit.
#[derive(PartialEq)]
pub enum Next {
    Plan,
    Rest,
}

impl<A: Api, H: Host> Visit<'_, A, H> {
    pub(super) async fn commit(
        &self,
        basis: Basis<'_>,
        commit: Commit,
        memo: &mut Memo,
        facts: &mut Facts,
    ) -> Result<Next, Failure> {
        if let Some(record) = commit.record
            && !self.commit_record(record, facts).await?
        {
            return Ok(Next::Plan);
        }
        let Basis { task, status: old, .. } = basis;
        let status = Arc::new(commit.status);
        let changed = *status != *old;
        let store = async {
            if changed {
                let sent = self.host().now();
                let written = self.set_status(task, &status).await?;
                locked(&self.reconciler.pace).note(self.host().now().duration_since(sent));
                memo.stored(written.status, status.clone(), self.host().now());
            }
            let transition = Transition::between(old, &status);
            let mut events = transition.events(&commit.changes);
            events.extend(commit.warnings);
            self.host().report(Report { task, transition, events });
            // The next Jobs are worth more than tidiness, and the plan that asks for them tidies too.
            if commit.urgency == Urgency::First {
                return Ok(Next::Plan);
            }
            self.tidy(Some(task), commit.afterwards).await?;
            let owner = self.key.owner(&status.journal.id);
            self.cache().sweep(self.key, |name, launch| plan::is_recorded(&status, launch) || !owner.owns(name));
            Ok(Next::Rest)
        };
        if !changed || commit.urgency != Urgency::Soon {
            return store.await;
        }
        // Neither is cut short when the other fails, so that no write goes unnoticed.
        let (storing, over) = oneshot::channel::<()>();
        let store = async { (store.await, drop(storing)).0 };
        let (stored, next) = future::join(store, self.go_on(Basis { status: &status, ..basis }, facts, over)).await;
        stored.and(next)
    }

    /// False if it was refused, so that the status must be planned anew.
    async fn commit_record(&self, record: Record, facts: &mut Facts) -> Result<bool, Failure> {
        match self.save(record).await {
            Ok(record) => drop(facts.read.insert(Lookup::Record, Ok(Fact::Record(Arc::new(Ok(record)))))),
            Err(Failure::Refused(refusal)) => {
                facts.record_refusal = Some(refusal);
                return Ok(false);
            }
            Err(failure) => {
                facts.read.remove(&Lookup::Record);
                return Err(failure);
            }
        }
        Ok(true)
    }

    /// Follows the run's pods and makes its next Jobs while its progress is being stored, which takes long if the Task
    /// is large. It plans from that progress: if it is stored, this is only early, and if not, the pods show it again.
    async fn go_on(&self, basis: Basis<'_>, facts: &mut Facts, until: impl Future) -> Result<Next, Failure> {
        let bell = self.cache().queue.bell(self.key);
        let mut news = pin!(stream::repeat(()).then(|()| bell.notified()).take_until(until));
        let mut next = Next::Rest;
        while news.next().await.is_some() {
            let task = self.cache().shared_task(self.key);
            let Some(task) = task.filter(|it| (&it.uid, it.generation) == (&basis.task.uid, basis.task.generation))
            else {
                break;
            };
            match self.plan(Basis { task: &task, ..basis }, facts, self.host().now()) {
                Plan::Read(lookups) => self.read_all(lookups, facts).await?,
                Plan::Write(writes) => self.write_all(Some(&task), writes, facts).await?,
                // The news that led to it has asked for another pass.
                Plan::Commit(_) => continue,
            }
            // A log that this has read may not be there for another pass.
            next = Next::Plan;
            bell.notify_one();
        }
        Ok(next)
    }
}
