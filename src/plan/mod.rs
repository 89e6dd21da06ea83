//! The planner: a pure function from a Task and what is known around it to the next step.
//!
//! A plan starts from the stored status every time, so planning after a crash is no special case.
//! The status that it gives describes only what has been seen to happen. Where it needs to read
//! or write first, it says so, and is called again with the results.

pub mod approvals;
mod attempt;
mod deletion;
pub mod dependencies;
pub mod events;
mod fit;
mod lock;
mod ownership;
mod pass;
mod pods;
mod preflight;
mod readiness;
mod record;
mod recovery;
pub mod requests;
mod resume;
mod retention;
mod run;
mod schedule;
mod start;
mod summary;
pub mod trigger;
mod values;
mod watched;
pub mod world;

use std::collections::BTreeSet;

use jiff::Timestamp;
pub use lock::NEAR_FRONT;
use pass::{Hold, Pass, Planned};
pub use pods::{is_recorded, release_all};
pub use record::{Record, Unusable};
pub use run::markers::Markers;
pub use summary::{BLOCKING, standing};
use world::{Interest, Lookup, World, Write};

use crate::api::{Reason, TaskStatus};

/// The next step for a Task.
pub enum Plan {
    /// Read these, then plan again.
    Read(BTreeSet<Lookup>),
    /// Write these, in any order, then plan again.
    Write(Vec<Write>),
    /// Store a status.
    Commit(Box<Commit>),
}

/// A status, and what goes with it.
pub struct Commit {
    /// A record to save first.
    pub record: Option<Record>,
    /// The status. It may be the one that is stored.
    pub status: TaskStatus,
    /// How soon it must be stored.
    pub urgency: Urgency,
    /// What changed in the spec, if this status starts a run for that reason.
    pub changes: Vec<String>,
    /// Warnings for people that the status does not show.
    pub warnings: Vec<events::Event>,
    /// Writes that must wait until it is stored.
    pub afterwards: Vec<Write>,
    /// The facts that each plan will need for as long as this status waits to be stored.
    pub needed_again: BTreeSet<Lookup>,
    /// When to plan again if nothing happens.
    pub wake_at: Option<Timestamp>,
    /// What else to plan again for.
    pub interests: BTreeSet<Interest>,
    /// Whether a command waits for the operator's cap on Jobs.
    pub wants_slot: bool,
}

/// How soon a status must be stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// It only rewords why a run is still waiting.
    Later,
    /// It only shows progress, which the Jobs and pods show too. It can wait for more.
    #[default]
    Soon,
    /// At once.
    Now,
    /// At once, and then the plan goes on. It holds a decision that nothing else would bring back
    /// after a crash, so nothing may be done about it before.
    First,
}

/// Decides the next step.
pub fn plan(world: &World) -> Plan {
    let mut pass = Pass::new(world);
    let held = decide(&mut pass).err();
    pass.conclude(held)
}

fn decide(pass: &mut Pass) -> Planned<()> {
    let task = pass.world.task;
    if task.deleted_at.is_some() {
        return deletion::advance(pass);
    }
    ownership::hold(pass)?;
    recovery::recover(pass)?;
    if pass.world.status.observed_generation != task.generation {
        pass.status.journal.changed_at = Some(pass.now);
    }
    let assessed = trigger::assess(pass);
    approvals::take(pass);
    if pass.status.active_run().is_some() {
        // What stands in the way of the next run does not stop this one.
        return run::advance(pass);
    }
    lock::release(pass);
    recovery::replace_deleted(pass);
    let held = assessed.and_then(|()| between_runs(pass));
    // A place in a lock's queue is only kept while nothing else holds the run back.
    if !matches!(held, Err(Hold::Wait(Reason::WaitingForLock, _))) {
        pass.status.lock.take_if(|ticket| !ticket.held);
    }
    held
}

fn between_runs(pass: &mut Pass) -> Planned<()> {
    retention::prune(pass);
    let Ok(spec) = pass.world.spec else { return Ok(()) };
    if pass.status.pending.is_some() {
        return start::start(pass, spec);
    }
    if pass.status.run.is_some() && pass.world.status.observed_generation != pass.world.task.generation {
        values::save_for_deletion(pass, spec, false)?;
    }
    // Whoever applies a nightly Task learns of a faulty pod now, and not at night.
    preflight::check(pass, spec)
}
