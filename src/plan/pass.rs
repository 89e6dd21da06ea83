//! The planner's scratch space, through which each decision reads, writes and waits.

use std::collections::{BTreeSet, HashSet};

use jiff::{SignedDuration, Timestamp};
use kube::core::ObjectMeta;
use serde_json::Value;

pub use super::world::ASK_AGAIN;
use super::{
    Commit, Plan, Record, Unusable, Urgency, attempt,
    events::Event,
    fit, pods, summary,
    world::{Fact, Interest, Lookup, Refusal, World, Write, WriteId, is_quota},
};
use crate::{
    api::{Ending, Kind, Reason, TaskStatus},
    render::{Bundle, Owner},
};

/// Why a decision cannot be made. What it was about is left as it was.
#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    /// A read, a write or a commit has been asked for. The next plan will know more.
    Replan,
    /// Something else must happen first.
    Wait(Reason, String),
    /// It never can.
    End(Ending),
}

pub type Planned<T> = Result<T, Hold>;

pub fn wait<T>(reason: Reason, message: impl Into<String>) -> Planned<T> {
    Err(Hold::Wait(reason, message.into()))
}

pub fn fail<T>(reason: Reason, message: impl Into<String>) -> Planned<T> {
    Err(Hold::End(Ending::failed(reason, message)))
}

pub struct Pass<'a> {
    pub world: &'a World<'a>,
    pub now: Timestamp,
    pub owner: Owner,
    /// The status that is being made.
    pub status: TaskStatus,
    /// The record to save with it. Its copy of the status is filled in last.
    pub record: Option<Record>,
    pub changes: Vec<String>,
    pub warnings: Vec<Event>,
    pub afterwards: Vec<Write>,
    pub needed_again: BTreeSet<Lookup>,
    pub interests: BTreeSet<Interest>,
    pub wants_slot: bool,
    /// The finalizer is about to go, so the status is not worth writing.
    pub leaving: bool,
    urgency: Urgency,
    wake_at: Option<Timestamp>,
    reads: BTreeSet<Lookup>,
    writes: Vec<Write>,
    asked: HashSet<WriteId>,
    put: HashSet<(Kind, String)>,
}

macro_rules! answer {
    ($pass:ident, $lookup:expr, $pattern:pat => $value:expr) => {
        match $pass.read($lookup)? {
            $pattern => Ok($value),
            _ => Err(Hold::Replan),
        }
    };
}

impl<'a> Pass<'a> {
    pub fn new(world: &'a World<'a>) -> Self {
        Self {
            world,
            now: world.now,
            owner: world.task.key.owner(&world.status.journal.id),
            status: world.status.clone(),
            record: None,
            changes: Vec::new(),
            warnings: Vec::new(),
            afterwards: Vec::new(),
            needed_again: BTreeSet::new(),
            interests: BTreeSet::new(),
            wants_slot: false,
            leaving: false,
            urgency: Urgency::Soon,
            wake_at: None,
            reads: BTreeSet::new(),
            writes: Vec::new(),
            asked: HashSet::new(),
            put: HashSet::new(),
        }
    }

    pub fn namespace(&self) -> &'a str {
        &self.world.task.key.namespace
    }

    pub fn annotation(&self, key: &str) -> Option<&'a str> {
        self.world.task.annotations.get(key).map(|value| value.trim())
    }

    /// The time in whole seconds, as Kubernetes shows times.
    pub fn second(&self) -> Timestamp {
        attempt::whole_second(self.now)
    }

    /// Whether the time has come. If not, the Task is woken when it has.
    pub fn reached(&mut self, time: Timestamp) -> bool {
        if time > self.now {
            self.wake(time);
        }
        time <= self.now
    }

    /// Whether `limit` has certainly passed since a time that was cut to whole seconds.
    pub fn exceeded(&mut self, since: Timestamp, limit: SignedDuration) -> bool {
        self.reached(attempt::deadline(since, limit))
    }

    pub fn wake(&mut self, time: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    pub fn urge(&mut self, urgency: Urgency) {
        self.urgency = self.urgency.max(urgency);
    }

    /// Has the status stored as it stands before anything else is done.
    pub fn commit_first<T>(&mut self) -> Planned<T> {
        self.urge(Urgency::First);
        Err(Hold::Replan)
    }

    /// Has a record saved with the status, at once.
    pub fn save(&mut self, record: Record) -> Planned<()> {
        self.enclose(record).map(|()| self.urge(Urgency::Now))
    }

    /// Has a record saved with the status, however long that may wait.
    pub fn enclose(&mut self, record: Record) -> Planned<()> {
        if let Some(refusal) = &self.world.facts.record_refusal {
            return Err(self.refused("save the record", refusal));
        }
        self.record = Some(record);
        Ok(())
    }

    pub fn read(&mut self, lookup: Lookup) -> Planned<&'a Fact> {
        match self.world.facts.read.get(&lookup) {
            Some(Ok(fact)) => Ok(fact),
            Some(Err(refusal)) => Err(self.refused("read", refusal)),
            None => {
                self.reads.insert(lookup);
                Err(Hold::Replan)
            }
        }
    }

    pub fn stored_record(&mut self) -> Planned<&'a Result<Record, Unusable>> {
        answer!(self, Lookup::Record, Fact::Record(record) => record)
    }

    pub fn bundle(&mut self, kind: &Kind, name: &str) -> Planned<Option<&'a Bundle>> {
        answer!(self, Lookup::Bundle(kind.clone(), name.into()), Fact::Bundle(bundle) => bundle.as_deref())
    }

    pub fn object(&mut self, kind: &Kind, name: &str) -> Planned<Option<&'a Value>> {
        answer!(self, Lookup::Object(kind.clone(), name.into()), Fact::Object(object) => object.as_ref())
    }

    pub fn list(&mut self, kind: &Kind, selector: String) -> Planned<&'a [ObjectMeta]> {
        answer!(self, Lookup::List(kind.clone(), selector), Fact::List(objects) => objects)
    }

    pub fn others_secrets(&mut self) -> Planned<&'a [ObjectMeta]> {
        answer!(self, Lookup::OthersSecrets, Fact::List(objects) => objects)
    }

    /// How a write went, once it has been made.
    pub fn attempt(&mut self, write: Write) -> Planned<Result<(), &'a Refusal>> {
        let id = write.id();
        if let Some(outcome) = self.world.facts.written.get(&id) {
            return Ok(outcome.as_ref().copied());
        }
        // A second change to the same object must start from the result of the first.
        let alone = !matches!(&write, Write::Put(it) if !self.put.insert((it.kind.clone(), it.name().to_owned())));
        if alone && self.asked.insert(id) {
            self.writes.push(write);
        }
        Err(Hold::Replan)
    }

    /// Makes a write, or waits for the API server to take it.
    pub fn write(&mut self, doing: &str, write: Write) -> Planned<()> {
        self.attempt(write)?.map_err(|refusal| self.refused(doing, refusal))
    }

    /// Deletes an object that is not being deleted already.
    pub fn delete(&mut self, kind: &Kind, meta: &ObjectMeta) -> Planned<()> {
        match (&meta.name, &meta.uid, &meta.deletion_timestamp) {
            (Some(name), Some(uid), None) => {
                let write = Write::Delete { kind: kind.clone(), name: name.clone(), uid: uid.clone() };
                self.write(&format!("delete {kind} {name}"), write)
            }
            _ => Ok(()),
        }
    }

    pub fn refused(&mut self, doing: &str, refusal: &Refusal) -> Hold {
        self.wake(self.now + ASK_AGAIN);
        let reason = if is_quota(&refusal.message) { Reason::WaitingForQuota } else { Reason::RequestRefused };
        Hold::Wait(reason, format!("cannot {doing}: {}", refusal.message))
    }

    /// Whether the status will be thrown away, since something must be read or written first.
    pub fn is_provisional(&self) -> bool {
        !self.reads.is_empty() || !self.writes.is_empty()
    }

    pub fn conclude(mut self, held: Option<Hold>) -> Plan {
        if !self.reads.is_empty() {
            return Plan::Read(self.reads);
        }
        if !self.writes.is_empty() && self.urgency != Urgency::First {
            return Plan::Write(self.writes);
        }
        if self.leaving {
            self.status.clone_from(self.world.status);
            self.urge(Urgency::Now);
        } else {
            summary::summarise(self.world, &mut self.status, held);
            fit::fit(&mut self.status);
        }
        // With nothing new to store, nothing needs to wait for the storing.
        if self.urgency == Urgency::First && self.record.is_none() && self.status == *self.world.status {
            if !self.writes.is_empty() {
                return Plan::Write(self.writes);
            }
            self.urgency = Urgency::Now;
        }
        let (old, new) = (self.world.status, &self.status);
        let decides_nothing = (&old.run, &old.pending, &old.lock, &old.journal)
            == (&new.run, &new.pending, &new.lock, &new.journal)
            && (old.observed_generation, old.next_run_at) == (new.observed_generation, new.next_run_at)
            && old.observed_requests == new.observed_requests
            && (old.phase, gist(old.reason)) == (new.phase, gist(new.reason));
        match (decides_nothing, old.active_run(), &old.pending) {
            (true, Some(_), _) => {}
            (true, None, Some(_)) if self.urgency == Urgency::Soon => self.urgency = Urgency::Later,
            _ => self.urge(Urgency::Now),
        }
        if let Some(record) = &mut self.record {
            record.remember(&self.status);
        }
        let mut afterwards = pods::tidy(&self.owner, &self.status, self.world.launches, self.second());
        afterwards.append(&mut self.afterwards);
        Plan::Commit(Box::new(Commit {
            record: self.record,
            status: self.status,
            urgency: self.urgency,
            changes: self.changes,
            warnings: self.warnings,
            afterwards,
            needed_again: self.needed_again,
            wake_at: self.wake_at,
            interests: self.interests,
            wants_slot: self.wants_slot,
        }))
    }
}

/// On a cluster that is behind, every pod is slow to start, and saying so at once would add to its load.
fn gist(reason: Option<Reason>) -> Option<Reason> {
    reason.map(|it| if matches!(it, Reason::PodNotStarting | Reason::Unschedulable) { Reason::Running } else { it })
}

/// Tries everything before giving the first hold, so that all reads and writes go out together.
pub fn all<T>(results: impl IntoIterator<Item = Planned<T>>) -> Planned<Vec<T>> {
    results.into_iter().collect::<Vec<_>>().into_iter().collect()
}
