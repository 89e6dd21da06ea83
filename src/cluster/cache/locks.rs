//! Who holds each lock and who waits for it, gathered from the tickets in the Tasks' statuses.
//!
//! A lock is a semaphore. Each ticket names a limit, and the smallest counts. This is only an index: the planner grants
//! locks, in `plan/common/lock.rs`.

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
        let is_held = own.as_ref().is_some_and(|ticket| ticket.held);
        let new = if is_held { own } else { ticket_of_orphaned_pods(task, jobs).or(own) };
        let old_lock = self.filed_under.remove(key);
        let old = old_lock.as_ref().and_then(|lock| self.tickets.get_mut(lock)?.remove(&key.name));
        if let Some(ticket) = &new {
            let lock = (key.namespace.clone(), ticket.name.clone());
            self.tickets.entry(lock.clone()).or_default().insert(key.name.clone(), ticket.clone());
            self.filed_under.insert(key.clone(), lock);
        }
        if let Some(lock) = old_lock.as_ref().filter(|lock| self.tickets.get(*lock).is_some_and(BTreeMap::is_empty)) {
            self.tickets.remove(lock);
        }
        match (old_lock, &new) {
            (Some(lock), _) if old != new => self.waiting_near_front(&lock),
            // The lock may have been released while this Task's first ticket was being stored.
            (None, Some(ticket)) if !ticket.held => vec![key.clone()],
            _ => Vec::new(),
        }
    }

    /// The waiting Tasks that may get the lock now, and the next few, whose status names the present holder.
    fn waiting_near_front(&self, lock: &LockId) -> Vec<TaskKey> {
        let tickets = self.tickets.get(lock).into_iter().flatten();
        let limit = tickets.clone().map(|(_, ticket)| ticket.limit as usize).min().unwrap_or(0);
        let mut waiting: Vec<_> = tickets.filter(|(_, it)| !it.held).map(|(task, it)| (it.asked_at, task)).collect();
        waiting.sort_unstable();
        let near_front = waiting.into_iter().take(limit.saturating_add(NEAR_FRONT));
        near_front.map(|(_, task)| TaskKey { namespace: lock.0.clone(), name: task.clone() }).collect()
    }
}

/// A ticket for the pods that may still be running under a lock although no status holds it, as after a Task was removed
/// by force. It names no limit of its own.
fn ticket_of_orphaned_pods(task: Option<&TaskView>, jobs: &TrackedJobs) -> Option<Ticket> {
    // Anyone can label a pod, so only those count whose labels and name fit an attempt.
    let pods = jobs.values().filter(|tracked| tracked.attempt.is_some()).flat_map(|tracked| &tracked.pods);
    // A new Task may have taken the name already. The pods of the old one are then being deleted.
    let mut orphans = pods.filter(|pod| pod.is_live() && (task.is_none() || pod.deletion.is_some()));
    let name = orphans.find_map(|pod| pod.lock.clone())?;
    Some(Ticket { name, limit: u32::MAX, asked_at: Timestamp::UNIX_EPOCH, held: true })
}
