//! Who holds each lock and who waits for it, gathered from the tickets in the Tasks' statuses.
//!
//! A lock is a semaphore. Each ticket names a limit, and the smallest counts. This is only an index: the planner grants
//! locks, in `plan/common/lock.rs`.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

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
    /// The tickets of each Task that has any.
    tickets: HashMap<TaskKey, Vec<Ticket>>,
    /// The Tasks that have a ticket for each lock.
    tasks: HashMap<LockId, BTreeSet<TaskKey>>,
    /// The held tickets of statuses that are on their way to the API server.
    reserved: HashMap<TaskKey, Vec<Ticket>>,
}

impl Locks {
    /// The tickets for a lock, each with the name of its Task.
    pub fn tickets<'a>(&'a self, namespace: &str, lock: &str) -> Vec<(&'a str, &'a Ticket)> {
        let tasks = self.tasks.get(&(namespace.into(), lock.into())).into_iter().flatten();
        let tickets = tasks.flat_map(|key| self.tickets[key].iter().map(|ticket| (&*key.name, ticket)));
        tickets.filter(|(_, ticket)| ticket.name == lock).collect()
    }

    /// Replaces a Task's reservations. Returns whether that changed them, and [`Self::update`] must follow.
    pub fn reserve(&mut self, key: &TaskKey, tickets: Vec<Ticket>) -> bool {
        replace(&mut self.reserved, key, tickets.clone()) != tickets
    }

    /// Files the tickets that a Task has now. Returns the Tasks that need a reconcile because of them.
    pub fn update(&mut self, key: &TaskKey, task: Option<&TaskView>, jobs: &TrackedJobs) -> Vec<TaskKey> {
        let new = self.tickets_of(key, task, jobs);
        let old = replace(&mut self.tickets, key, new.clone());
        if old == new {
            return Vec::new();
        }
        let lock_of = |ticket: &Ticket| (key.namespace.clone(), ticket.name.clone());
        old.iter().for_each(|ticket| super::remove_from_set(&mut self.tasks, &lock_of(ticket), key));
        for ticket in &new {
            self.tasks.entry(lock_of(ticket)).or_default().insert(key.clone());
        }

        let changed: BTreeSet<LockId> = old.iter().filter(|ticket| !new.contains(ticket)).map(lock_of).collect();
        let mut to_reconcile: Vec<TaskKey> = changed.iter().flat_map(|lock| self.waiting_near_front(lock)).collect();
        // The lock may have been released while a new ticket was being stored.
        to_reconcile.extend(new.iter().any(|ticket| !ticket.held && !old.contains(ticket)).then(|| key.clone()));
        to_reconcile
    }

    /// A reservation counts at once, and a release only when it is stored.
    fn tickets_of(&self, key: &TaskKey, task: Option<&TaskView>, jobs: &TrackedJobs) -> Vec<Ticket> {
        let reserved = self.reserved.get(key).map_or(&[][..], Vec::as_slice);
        let stored = task.iter().flat_map(|task| &task.summary.tickets);
        let stored =
            stored.filter(|stored| !reserved.iter().any(|it| it.is_for_same(stored) && it.name == stored.name));
        let mut tickets: Vec<Ticket> = stored.chain(reserved).cloned().collect();
        let is_held = |name: &String| tickets.iter().any(|ticket| ticket.held && ticket.name == *name);
        // Each pod may have had a place of its own. It names no limit.
        let of_orphans =
            locks_of_orphaned_pods(task, jobs).filter(|name| !is_held(name)).zip(0..).map(|(name, item)| Ticket {
                name: name.clone(),
                limit: u32::MAX,
                held: true,
                item: Some(item),
                ..Ticket::default()
            });
        tickets.extend(of_orphans.collect::<Vec<_>>());
        tickets
    }

    /// The waiting Tasks that may get the lock now, and the next few, whose status names the present holder.
    fn waiting_near_front(&self, (namespace, lock): &LockId) -> Vec<TaskKey> {
        let mut tickets = self.tickets(namespace, lock);
        let limit = tickets.iter().map(|(_, ticket)| ticket.limit as usize).min().unwrap_or(0);
        tickets.retain(|(_, ticket)| !ticket.held);
        tickets.sort_unstable_by_key(|(task, ticket)| ticket.place(task));
        let near_front = tickets.into_iter().take(limit.saturating_add(NEAR_FRONT));
        near_front.map(|(task, _)| TaskKey::new(namespace, task)).collect()
    }
}

/// Returns the tickets that the Task had.
fn replace(by_task: &mut HashMap<TaskKey, Vec<Ticket>>, key: &TaskKey, tickets: Vec<Ticket>) -> Vec<Ticket> {
    if tickets.is_empty() { by_task.remove(key) } else { by_task.insert(key.clone(), tickets) }.unwrap_or_default()
}

/// The locks under which pods may still be running although no status holds them, as after a Task was removed by force.
fn locks_of_orphaned_pods<'a>(task: Option<&TaskView>, jobs: &'a TrackedJobs) -> impl Iterator<Item = &'a String> {
    // Anyone can label a pod, so only those count whose labels and name fit an attempt.
    let pods = jobs.values().filter(|tracked| tracked.attempt.is_some()).flat_map(|tracked| &tracked.pods);
    // A new Task may have taken the name already. The pods of the old one are then being deleted.
    let is_gone = task.is_none();
    let orphans = pods.filter(move |pod| pod.is_live() && (is_gone || pod.deletion.is_some()));
    orphans.filter_map(|pod| pod.lock.as_ref())
}
