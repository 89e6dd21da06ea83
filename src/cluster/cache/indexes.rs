//! Who depends on whom, who waits for which lock, and who wants to hear of what.

use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
    sync::Arc,
};

use jiff::Timestamp;

use super::Cache;
use crate::{
    api::{Kind, Ticket},
    plan::{
        NEAR_FRONT,
        world::{Interest, TaskKey, TaskView},
    },
    spec::sources::split_version,
};

impl Cache {
    pub(super) fn index_task(&mut self, key: &TaskKey, old: Option<&TaskView>, new: Option<&TaskView>) {
        let relations = |task: Option<&TaskView>| task.map(|task| task.relations.clone()).unwrap_or_default();
        let (before, after) = (relations(old), relations(new));
        if before != after {
            before.upstream.iter().for_each(|upstream| remove(&mut self.dependents, upstream, key));
            for upstream in &after.upstream {
                self.dependents.entry(upstream.clone()).or_default().insert(key.clone());
            }
            self.doubt_cycles(key);
        }
        if old.map(outward) != new.map(outward) {
            self.notify(&key.namespace, Interest::Task(key.clone()));
        }
        self.index_lock(key);
    }

    /// Counts a lock as held from before the status that says so is sent, or no longer. Two passes
    /// at once can then never both take the last place.
    pub(in crate::cluster) fn claim(&mut self, key: &TaskKey, ticket: Option<Ticket>) {
        if let Some(entry) = self.entries.get_mut(key).filter(|entry| entry.claim != ticket) {
            entry.claim = ticket;
            self.index_lock(key);
        }
    }

    pub(super) fn index_lock(&mut self, key: &TaskKey) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let stored = entry.claim.clone().or_else(|| entry.present()?.standing.ticket.clone());
        // The pods of a holder that was removed by force still hold its lock.
        let bereft = || {
            let attempts = entry.launches.values().filter(|launch| launch.claim.is_some());
            let name = (attempts.flat_map(|launch| &launch.pods))
                .filter(|pod| pod.is_live() && (pod.deletion.is_some() || entry.present().is_none()))
                .find_map(|pod| pod.lock.clone())?;
            Some(Ticket { name, limit: u32::MAX, asked_at: Timestamp::UNIX_EPOCH, held: true })
        };
        let ticket = if stored.as_ref().is_some_and(|it| it.held) { stored } else { bereft().or(stored) };
        let filed = std::mem::replace(&mut entry.lock, ticket.as_ref().map(|ticket| ticket.name.clone()));
        let filed = filed.map(|name| (key.namespace.clone(), name));
        let old = filed.as_ref().and_then(|lock| self.locks.get_mut(lock)?.remove(&key.name));
        if let Some(ticket) = &ticket {
            self.locks
                .entry((key.namespace.clone(), ticket.name.clone()))
                .or_default()
                .insert(key.name.clone(), ticket.clone());
        }
        // A newcomer frees nobody, but the lock may have been freed while its ticket was being stored.
        if old.is_none() && ticket.as_ref().is_some_and(|ticket| !ticket.held) {
            self.queue.wake(key);
        }
        if let Some(lock) = filed.filter(|_| old != ticket) {
            self.wake_front(&lock);
        }
    }

    fn wake_front(&mut self, lock: &(Arc<str>, String)) {
        let Some(tickets) = self.locks.get(lock) else { return };
        let Some(limit) = tickets.values().map(|ticket| ticket.limit as usize).min() else {
            self.locks.remove(lock);
            return;
        };
        let mut waiters: Vec<_> =
            tickets.iter().filter(|(_, it)| !it.held).map(|(name, it)| (it.asked_at, name)).collect();
        waiters.sort_unstable();
        for (_, name) in waiters.into_iter().take(limit.saturating_add(NEAR_FRONT)) {
            self.queue.wake(&TaskKey { namespace: lock.0.clone(), name: name.clone() });
        }
    }

    /// Replaces what a Task wants to hear of. Anything new may have changed since the Task read
    /// it, so the Task gets one more pass.
    pub(in crate::cluster) fn set_interests(&mut self, key: &TaskKey, interests: BTreeSet<Interest>) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let filed = |interest: &Interest| match interest {
            Interest::Task(other) => (other.namespace.clone(), interest.clone()),
            _ => (key.namespace.clone(), interest.clone()),
        };
        entry.interests.difference(&interests).for_each(|old| remove(&mut self.interested, &filed(old), key));
        for new in interests.difference(&entry.interests) {
            entry.disturbed = true;
            self.interested.entry(filed(new)).or_default().insert(key.clone());
            if let Some(kind) = kind_of(new) {
                self.kinds.entry(kind).or_default();
                self.queue.wake(key);
            }
        }
        entry.interests = interests;
    }

    /// Whether a Task has interests, and none has changed since this was last asked.
    pub(in crate::cluster) fn take_calm(&mut self, key: &TaskKey) -> bool {
        self.entries
            .get_mut(key)
            .is_some_and(|entry| !std::mem::take(&mut entry.disturbed) && !entry.interests.is_empty())
    }

    /// The kinds that need a watch and have none yet. Until a Task waits for a Secret, none is watched.
    pub fn kinds_to_watch(&mut self) -> Vec<Kind> {
        self.kinds
            .iter_mut()
            .filter_map(|(kind, watched)| (!std::mem::replace(watched, true)).then(|| kind.clone()))
            .collect()
    }

    /// Notes that someone else's object was made, changed or deleted.
    pub fn object_changed(&mut self, kind: &Kind, namespace: &str, name: &str) {
        let namespace = &Arc::from(namespace);
        self.notify(namespace, Interest::Object(kind.clone(), name.into()));
        if let Some((series, _)) = split_version(name).filter(|_| *kind == Kind::SECRET) {
            self.notify(namespace, Interest::Versions(series.into()));
        }
    }

    /// Notes that any object of a kind may have changed.
    pub fn kind_changed(&mut self, kind: &Kind) {
        let interested = self.interested.iter().filter(|((_, interest), _)| kind_of(interest).as_ref() == Some(kind));
        self.disturb(interested.flat_map(|(_, keys)| keys).cloned().collect());
    }

    fn notify(&mut self, namespace: &Arc<str>, interest: Interest) {
        self.disturb(self.interested.get(&(namespace.clone(), interest)).cloned().unwrap_or_default());
    }

    fn disturb(&mut self, keys: BTreeSet<TaskKey>) {
        for key in keys {
            self.entries.get_mut(&key).into_iter().for_each(|entry| entry.disturbed = true);
            self.queue.wake(&key);
        }
    }
}

/// All that another Task's plan can depend on.
fn outward(task: &TaskView) -> impl PartialEq {
    let it = &task.standing;
    (
        &task.uid,
        task.generation,
        task.deleted_at,
        task.is_held(),
        it.current,
        it.busy,
        it.blocked,
        it.ended,
        &it.last_success,
        &it.saw,
    )
}

fn kind_of(interest: &Interest) -> Option<Kind> {
    match interest {
        Interest::Task(_) => None,
        Interest::Object(kind, _) => Some(kind.clone()),
        Interest::Versions(_) => Some(Kind::SECRET),
    }
}

fn remove<K: Eq + Hash>(index: &mut HashMap<K, BTreeSet<TaskKey>>, under: &K, key: &TaskKey) {
    if index.get_mut(under).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
        index.remove(under);
    }
}
