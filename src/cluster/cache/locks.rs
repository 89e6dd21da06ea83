//! Who holds each lock and who waits for it, gathered from the tickets in the Tasks' statuses.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use jiff::Timestamp;

use crate::{
    api::Ticket,
    plan::{
        NEAR_FRONT,
        world::{TaskKey, TaskView, TrackedJobs},
    },
};

/// A lock's namespace and name.
type LockId = (Arc<str>, String);

#[derive(Default)]
pub struct Locks {
    /// The tickets for each lock, by the name of their Task.
    tickets: HashMap<LockId, BTreeMap<Arc<str>, Ticket>>,
    /// The lock under which each Task's ticket is filed.
    filed_under: HashMap<TaskKey, LockId>,
    /// The tickets of statuses that are on their way to the API server.
    reserved: HashMap<TaskKey, Ticket>,
}

impl Locks {
    pub fn tickets(&self, namespace: &str, lock: &str) -> impl Iterator<Item = (&str, &Ticket)> {
        self.tickets.get(&(namespace.into(), lock.into())).into_iter().flatten().map(|(task, ticket)| (&**task, ticket))
    }

    /// Sets or removes a Task's reservation. Returns whether that changed it, and [`Self::update`] must follow.
    pub fn reserve(&mut self, key: &TaskKey, ticket: Option<Ticket>) -> bool {
        let earlier = match ticket.clone() {
            Some(ticket) => self.reserved.insert(key.clone(), ticket),
            None => self.reserved.remove(key),
        };
        earlier != ticket
    }

    /// Files the ticket that a Task has now. Returns the Tasks that need a reconcile because of it.
    pub fn update(&mut self, key: &TaskKey, task: Option<&TaskView>, jobs: &TrackedJobs) -> Vec<TaskKey> {
        let own = self.reserved.get(key).cloned().or_else(|| task?.summary.ticket.clone());
        let new = match own {
            Some(held) if held.held => Some(held),
            waiting => ticket_of_orphaned_pods(task, jobs).or(waiting),
        };
        let old_lock = self.filed_under.remove(key);
        let old = old_lock.as_ref().and_then(|lock| self.tickets.get_mut(lock)?.remove(&key.name));
        if let Some(ticket) = &new {
            let lock = (key.namespace.clone(), ticket.name.clone());
            self.tickets.entry(lock.clone()).or_default().insert(key.name.clone(), ticket.clone());
            self.filed_under.insert(key.clone(), lock);
        }
        match (old_lock, &new) {
            (Some(lock), _) if old != new => self.waiting_near_front(&lock),
            // The lock may have been released while this Task's first ticket was being stored.
            (None, Some(ticket)) if !ticket.held => vec![key.clone()],
            _ => Vec::new(),
        }
    }

    /// The waiting Tasks that may get the lock now, and those behind them whose message names its holder.
    fn waiting_near_front(&mut self, lock: &LockId) -> Vec<TaskKey> {
        let tickets = self.tickets.get(lock).into_iter().flatten();
        let Some(limit) = tickets.clone().map(|(_, ticket)| ticket.limit as usize).min() else {
            self.tickets.remove(lock);
            return Vec::new();
        };
        let mut waiting: Vec<_> = tickets.filter(|(_, it)| !it.held).map(|(task, it)| (it.asked_at, task)).collect();
        waiting.sort_unstable();
        let near_front = waiting.into_iter().take(limit.saturating_add(NEAR_FRONT));
        near_front.map(|(_, task)| TaskKey { namespace: lock.0.clone(), name: task.clone() }).collect()
    }
}

/// If a Task that held a lock was removed by force, its pods hold the lock for as long as they may be running.
fn ticket_of_orphaned_pods(task: Option<&TaskView>, jobs: &TrackedJobs) -> Option<Ticket> {
    let pods = jobs.values().filter(|tracked| tracked.attempt.is_some()).flat_map(|tracked| &tracked.pods);
    let mut orphans = pods.filter(|pod| pod.is_live() && (pod.deletion.is_some() || task.is_none()));
    let name = orphans.find_map(|pod| pod.lock.clone())?;
    Some(Ticket { name, limit: u32::MAX, asked_at: Timestamp::UNIX_EPOCH, held: true })
}
