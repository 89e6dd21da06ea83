//! Which Task is looked at next. No Task is in two passes at once.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use jiff::Timestamp;
use tokio::sync::Notify;

use super::fair::FairQueue;
use crate::plan::world::TaskKey;

/// While urgent Tasks are waiting, one in this many passes goes to a Task that is probably settled.
const BACKGROUND_SHARE: u32 = 8;

/// The Tasks that need a pass, now or at a time.
#[derive(Default)]
pub struct Queue {
    ready: FairQueue,
    background: VecDeque<TaskKey>,
    /// Those in a pass.
    active: HashMap<TaskKey, Active>,
    timers: BTreeSet<(Timestamp, TaskKey)>,
    times: HashMap<TaskKey, Timestamp>,
    turns: u32,
    /// The namespaces whose Tasks get passes; `None` for all.
    pub(super) served: HashSet<Option<Arc<str>>>,
}

#[derive(Default)]
struct Active {
    /// It needs another pass after this one.
    woken: bool,
    bell: Arc<Notify>,
}

impl Queue {
    /// Asks for a pass.
    pub fn wake(&mut self, key: &TaskKey) {
        match self.active.get_mut(key) {
            Some(active) => {
                active.woken = true;
                active.bell.notify_one();
            }
            None if self.served.contains(&None) || self.served.contains(&Some(key.namespace.clone())) => {
                self.ready.push(key)
            }
            None => {}
        }
    }

    /// Asks for a pass when there is time for it.
    pub(super) fn wake_later(&mut self, key: &TaskKey) {
        self.background.push_back(key.clone());
    }

    /// The next Task. It must be given back with `done`.
    pub fn next(&mut self, now: Timestamp) -> Option<TaskKey> {
        while let Some((_, key)) = self.timers.first().filter(|(time, _)| *time <= now).cloned() {
            self.set_timer(&key, None);
            self.wake(&key);
        }
        loop {
            self.turns = self.turns.wrapping_add(1);
            let early = if self.turns.is_multiple_of(BACKGROUND_SHARE) { self.background.pop_front() } else { None };
            let key = early.or_else(|| self.ready.pop()).or_else(|| self.background.pop_front())?;
            if self.active.contains_key(&key) {
                self.wake(&key);
            } else {
                self.active.insert(key.clone(), Active::default());
                return Some(key);
            }
        }
    }

    /// What rings when a Task is woken during its pass.
    pub(in crate::cluster) fn bell(&self, key: &TaskKey) -> Arc<Notify> {
        self.active.get(key).map(|active| active.bell.clone()).unwrap_or_default()
    }

    /// Ends a pass.
    pub(in crate::cluster) fn done(&mut self, key: &TaskKey, wake_at: Option<Timestamp>) {
        self.set_timer(key, wake_at);
        if self.active.remove(key).is_some_and(|active| active.woken) {
            self.ready.push(key);
        }
    }

    /// Forgets all that is waiting. The Tasks that are in a pass get one more.
    pub(in crate::cluster) fn close(&mut self) {
        self.active.values_mut().for_each(|active| active.woken = true);
        *self = Self {
            active: std::mem::take(&mut self.active),
            served: std::mem::take(&mut self.served),
            ..Self::default()
        };
    }

    /// When the first timer goes off.
    pub fn next_time(&self) -> Option<Timestamp> {
        self.timers.first().map(|(time, _)| *time)
    }

    /// How many Tasks are waiting for a pass.
    pub fn depth(&self) -> usize {
        self.ready.len() + self.background.len()
    }

    fn set_timer(&mut self, key: &TaskKey, time: Option<Timestamp>) {
        if let Some(old) = self.times.remove(key) {
            self.timers.remove(&(old, key.clone()));
        }
        if let Some(time) = time {
            self.times.insert(key.clone(), time);
            self.timers.insert((time, key.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn closing_keeps_only_the_tasks_that_are_in_a_pass() {
        let mut queue = Queue { served: [None].into(), ..Queue::default() };
        ["active", "waiting"].iter().for_each(|name| queue.wake(&TaskKey::new("ns", name)));
        let active = queue.next(Timestamp::UNIX_EPOCH).unwrap();
        queue.close();
        queue.done(&active, None);
        assert_eq!([(); 2].map(|()| queue.next(Timestamp::UNIX_EPOCH)), [Some(active), None]);
    }
}
