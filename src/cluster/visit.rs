//! One pass over a Task: plan, do what the plan asks, and plan again, until a status is stored.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard},
};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::value::RawValue;

use super::{Api, Call, Failure, Host, Reconciler, Verb, apply, cache::Cache, commit::Next, reconcile::locked};
use crate::{
    api::{Kind, TaskStatus},
    plan::{
        self, Plan, Urgency,
        world::{Fact, Facts, Lookup, Refusal, TaskKey, TaskView, World, Write},
    },
    spec::{Compiled, Problem},
};

/// How many calls one pass has under way.
const CALLS_AT_ONCE: usize = 4;
/// After this many plans, other Tasks get their turn.
const MAX_PLANS: usize = 100;
const QUICKLY_PARSED_BYTES: usize = 8 * 1024;

/// What is kept from one pass to the next while a Task is busy. All of it can be lost.
#[derive(Default)]
pub struct Memo {
    uid: String,
    spec: Option<Parsed<Result<Arc<Compiled>, Vec<Problem>>>>,
    status: Option<Parsed<TaskStatus>>,
    /// The record, the facts that are `needed_again`, and the logs of a pass that was cut short.
    read: Vec<(Lookup, Result<Fact, Refusal>)>,
    needed_again: BTreeSet<Lookup>,
    /// The last pass came to its end and no read was refused, so it saw all that the Task has an interest in.
    informed: bool,
    newly_held: bool,
    written_at: Timestamp,
    pub failures: u32,
    pub doubts: Doubts,
}

impl Memo {
    /// Notes that this status was stored as this text.
    pub fn stored(&mut self, text: Arc<RawValue>, status: Arc<TaskStatus>, now: Timestamp) {
        (self.status, self.written_at) = (Some((text, status)), now);
    }

    /// Drops what is quickly made again from the Task's text, and takes ten times its room.
    pub fn shrink(&mut self) {
        self.spec.take_if(|(text, _)| text.get().len() < QUICKLY_PARSED_BYTES);
        self.status.take_if(|(text, _)| text.get().len() < QUICKLY_PARSED_BYTES);
    }
}

type Parsed<T> = (Arc<RawValue>, Arc<T>);

/// Writes that may or may not have happened. Nothing is planned until that is known.
#[derive(Clone, Default, PartialEq)]
pub struct Doubts {
    pub task: bool,
    pub jobs: Vec<String>,
}

/// What a plan starts from, besides the cache and the facts.
#[derive(Clone, Copy)]
pub struct Basis<'a> {
    pub task: &'a TaskView,
    pub spec: &'a Result<Arc<Compiled>, Vec<Problem>>,
    pub status: &'a TaskStatus,
    pub entropy: [u8; 32],
}

/// How a pass ends.
#[derive(Default)]
pub struct Rest {
    pub wake_at: Option<Timestamp>,
    pub wants_slot: bool,
    pub busy: bool,
}

/// A pass in progress.
pub struct Visit<'a, A, H> {
    pub reconciler: &'a Reconciler<A, H>,
    pub key: &'a TaskKey,
    pub doubts: Mutex<Doubts>,
}

impl<A: Api, H: Host> Visit<'_, A, H> {
    pub fn cache(&self) -> MutexGuard<'_, Cache> {
        self.reconciler.cache()
    }

    pub fn host(&self) -> &H {
        &self.reconciler.host
    }

    pub fn doubt(&self, note: impl FnOnce(&mut Doubts)) {
        note(&mut locked(&self.doubts));
    }

    pub async fn call(&self, verb: Verb<'_>, kind: &Kind, name: &str) -> Result<Vec<u8>, Failure> {
        self.reconciler.api.call(Call { verb, kind, namespace: &self.key.namespace, name }).await
    }

    pub async fn run(&self, memo: &mut Memo) -> Result<Rest, Failure> {
        self.settle_doubts().await?;
        let Some(task) = self.cache().shared_task(self.key) else { return self.bury().await };
        if memo.uid != task.uid {
            *memo = Memo { uid: task.uid.clone(), ..Memo::default() };
        }
        let undisturbed = self.cache().take_calm(self.key) & std::mem::take(&mut memo.informed);
        let read = std::mem::take(&mut memo.read).into_iter().collect();
        let hurried = locked(&self.reconciler.pace).is_hurried();
        let mut facts = Facts { read, newly_held: memo.newly_held, undisturbed, hurried, ..Facts::default() };
        let rest = self.plan_through(memo, &mut facts).await;
        memo.newly_held = facts.newly_held;
        let cut_short = !memo.informed;
        memo.informed &= facts.read.values().all(Result::is_ok);
        facts.read.retain(|lookup, fact| match fact {
            Ok(Fact::Record(record)) => record.is_ok(),
            fact => fact.is_ok() && (memo.needed_again.contains(lookup) || cut_short && lookup.is_log()),
        });
        memo.read.reserve_exact(facts.read.len());
        memo.read.extend(facts.read);
        rest
    }

    async fn settle_doubts(&self) -> Result<(), Failure> {
        let doubts = locked(&self.doubts).clone();
        if doubts.task {
            self.refresh_task().await?;
            self.cache().claim(self.key, None);
        }
        for job in &doubts.jobs {
            self.refresh_launch(job).await?;
        }
        if !doubts.jobs.is_empty() {
            self.cache().reserve(self.key, 0);
        }
        self.doubt(|doubts| *doubts = Doubts::default());
        Ok(())
    }

    async fn plan_through(&self, memo: &mut Memo, facts: &mut Facts) -> Result<Rest, Failure> {
        let entropy = self.host().entropy()?;
        for _ in 0..MAX_PLANS {
            let Some(task) = self.cache().shared_task(self.key).filter(|task| task.uid == memo.uid) else { break };
            let spec = parsed(&mut memo.spec, &task.spec, || Ok(task.compile().map(Arc::new)))?;
            let status = parsed(&mut memo.status, &task.status, || {
                task.parsed_status().map_err(|it| Failure::Unsure(it.to_string()))
            })?;
            let now = self.host().now();
            let basis = Basis { task: &task, spec: &spec, status: &status, entropy };
            match self.plan(basis, facts, now) {
                Plan::Read(lookups) => self.read_all(lookups, facts).await?,
                Plan::Write(writes) => self.write_all(Some(&task), writes, facts).await?,
                // Whether another run is due must not be told from a watch, which may be behind.
                Plan::Commit(commit)
                    if facts.undisturbed && status.active_run().is_some() && commit.status.active_run().is_none() =>
                {
                    facts.undisturbed = false;
                }
                Plan::Commit(commit) => {
                    let (urgency, changed) = (commit.urgency, commit.status != *status);
                    let busy = commit.status.pending.is_some() || commit.status.active_run().is_some();
                    let rest = Rest { wake_at: commit.wake_at, wants_slot: commit.wants_slot, busy };
                    if changed
                        && let Some(due) = locked(&self.reconciler.pace).put_off(&task, urgency, memo.written_at, now)
                    {
                        (memo.needed_again, memo.informed) = (commit.needed_again, true);
                        return Ok(Rest { wake_at: Some(rest.wake_at.map_or(due, |time| time.min(due))), ..rest });
                    }
                    memo.needed_again.clear();
                    if self.commit(basis, *commit, memo, facts).await? == Next::Rest {
                        memo.informed = true;
                        return Ok(rest);
                    }
                }
            }
        }
        Ok(Rest { wake_at: Some(self.host().now()), wants_slot: false, busy: true })
    }

    /// Plans, and takes what the plan counts on before any other Task can.
    pub(super) fn plan(&self, Basis { task, spec, status, entropy }: Basis, facts: &mut Facts, now: Timestamp) -> Plan {
        let mut cache = self.cache();
        if cache.take_ended(self.key) {
            facts.forget_shared(&self.key.owner(&status.journal.id));
        }
        let (settings, launches) = (&self.reconciler.settings, cache.launches(self.key));
        let has_record = cache.has_record(self.key);
        let mut plan = plan::plan(&World {
            now,
            entropy,
            settings,
            task,
            status,
            spec,
            launches,
            has_record,
            facts,
            neighbours: &*cache,
        });
        match &mut plan {
            Plan::Write(writes) => {
                let jobs = writes.iter().filter(|write| matches!(write, Write::Launch(_))).count();
                if jobs > 0 {
                    cache.reserve(self.key, jobs);
                }
            }
            Plan::Commit(commit) => {
                cache.claim(self.key, commit.status.lock.clone().filter(|ticket| ticket.held));
                if commit.urgency != Urgency::First {
                    cache.set_interests(self.key, std::mem::take(&mut commit.interests));
                }
            }
            Plan::Read(_) => {}
        }
        plan
    }

    /// Lets go of the pods of a Task that is no more.
    async fn bury(&self) -> Result<Rest, Failure> {
        let releases = plan::release_all(self.cache().launches(self.key));
        self.tidy(None, releases).await?;
        let mut cache = self.cache();
        cache.set_interests(self.key, BTreeSet::new());
        cache.sweep(self.key, |_, _| true);
        Ok(Rest::default())
    }

    /// Makes writes whose outcome no plan waits for.
    pub(super) async fn tidy(&self, task: Option<&TaskView>, writes: Vec<Write>) -> Result<(), Failure> {
        let calls = stream::iter(&writes).map(|write| self.write(task, write));
        calls
            .buffer_unordered(CALLS_AT_ONCE)
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .try_for_each(|outcome| outcome.map(drop))
    }

    pub(super) async fn read_all(&self, lookups: BTreeSet<Lookup>, facts: &mut Facts) -> Result<(), Failure> {
        let calls = stream::iter(lookups).map(|lookup| async { (self.look_up(&lookup).await, lookup) });
        for (answer, lookup) in calls.buffer_unordered(CALLS_AT_ONCE).collect::<Vec<_>>().await {
            facts.read.insert(lookup, answered(answer)?);
        }
        Ok(())
    }

    /// All writes are seen to their end before any failure ends the pass, so that none goes unnoticed.
    pub(super) async fn write_all(
        &self,
        task: Option<&TaskView>,
        writes: Vec<Write>,
        facts: &mut Facts,
    ) -> Result<(), Failure> {
        let calls = stream::iter(&writes).map(|write| async move { (self.write(task, write).await, write) });
        let outcomes: Vec<_> = calls.buffer_unordered(CALLS_AT_ONCE).collect().await;
        if writes.iter().any(|write| matches!(write, Write::Launch(_))) {
            self.cache().reserve(self.key, locked(&self.doubts).jobs.len());
        }
        let mut surprises = BTreeSet::new();
        for (outcome, write) in outcomes {
            surprises.extend(apply::learn(facts, write, answered(outcome)?));
        }
        self.read_all(surprises, facts).await
    }
}

/// A refusal is an answer for the planner. Any other failure ends the pass.
fn answered<T>(result: Result<T, Failure>) -> Result<Result<T, Refusal>, Failure> {
    match result {
        Err(Failure::Refused(refusal)) => Ok(Err(refusal)),
        other => other.map(Ok),
    }
}

fn parsed<T>(
    memo: &mut Option<Parsed<T>>,
    text: &Arc<RawValue>,
    parse: impl FnOnce() -> Result<T, Failure>,
) -> Result<Arc<T>, Failure> {
    match memo {
        Some((known, value)) if Arc::ptr_eq(known, text) => Ok(value.clone()),
        _ => Ok(memo.insert((text.clone(), Arc::new(parse()?))).1.clone()),
    }
}
