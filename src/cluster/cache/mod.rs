//! What the operator knows of the cluster, and which Tasks each change wakes.
//!
//! Watches feed it, and so do the answers to Baton's own writes. Nothing replaces a newer version
//! of itself, so a pass never plans from less than the one before it wrote.

mod cycles;
mod fair;
mod horizon;
mod indexes;
mod launches;
mod limit_ranges;
mod queue;
mod records;
mod scope;
mod slots;

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

pub use limit_ranges::LimitRanges;
pub use queue::Queue;

use super::wire;
use crate::{
    api::{Kind, Ticket},
    plan::world::{Interest, Launches, Neighbours, TaskKey, TaskView},
};

/// The cluster as far as it has been seen.
#[derive(Default)]
pub struct Cache {
    /// The Tasks that need a pass.
    pub queue: Queue,
    /// The bounds on containers and pods in each namespace.
    pub limit_ranges: LimitRanges,
    pub(super) horizon: horizon::Horizon,
    entries: HashMap<TaskKey, Box<Entry>>,
    dependents: HashMap<TaskKey, BTreeSet<TaskKey>>,
    /// The Tasks that are on a cycle, unless that may have changed since it was last asked.
    cycles: OnceCell<HashSet<TaskKey>>,
    interested: HashMap<(Arc<str>, Interest), BTreeSet<TaskKey>>,
    locks: HashMap<(Arc<str>, String), BTreeMap<Arc<str>, Ticket>>,
    /// Where each unfinished Job and pod is filed, by UID. Events name no Task, and labels can be edited.
    unfinished: HashMap<String, (TaskKey, String)>,
    /// The kinds that someone has been interested in, and whether they are watched yet.
    kinds: BTreeMap<Kind, bool>,
    scope: scope::Scope,
    slots: slots::Slots,
}

/// All that is known under one Task's name, also while there is no such Task.
#[derive(Default)]
struct Entry {
    task: Option<Arc<TaskView>>,
    launches: Launches,
    record: records::Sighting,
    /// The id of the latest Task of this name, also once that has been removed.
    id: String,
    interests: BTreeSet<Interest>,
    /// One of its interests is new or has changed, and no pass has begun since.
    disturbed: bool,
    /// One of its commands has stopped running, and no plan has been made since.
    has_ended: bool,
    /// A lock that a status on its way to the API server will hold.
    claim: Option<Ticket>,
    /// The name of the lock that it is filed under.
    lock: Option<String>,
}

impl Entry {
    fn is_empty(&self) -> bool {
        self.task.is_none()
            && self.launches.is_empty()
            && self.record.uid.is_none()
            && self.interests.is_empty()
            && self.lock.is_none()
    }

    /// The Task, unless Baton has let go of it.
    fn present(&self) -> Option<&Arc<TaskView>> {
        self.task.as_ref().filter(|task| task.deleted_at.is_none() || task.is_held())
    }
}

/// The objects that were known when a new list began. Those that it does not bring are gone.
pub type Unseen = HashMap<String, (TaskKey, String)>;

impl Cache {
    /// An empty cache. `max_running_jobs` is zero for no cap. If `selective`, a namespace is out of
    /// scope until it is admitted.
    pub fn new(max_running_jobs: usize, selective: bool) -> Self {
        let mut cache = Self { scope: scope::Scope::new(selective), ..Self::default() };
        cache.slots.cap = max_running_jobs;
        cache
    }

    /// Takes in a version of a Task.
    pub fn task_seen(&mut self, task: wire::Task) {
        let key = TaskKey::new(&task.metadata.namespace, &task.metadata.name);
        let earlier = self.entries.get(&key).and_then(|entry| entry.task.clone());
        // No finalizer can be added to what is being deleted, so a Task that Baton has let go stays so.
        let is_over = |it: &TaskView| it.uid == task.metadata.uid && it.deleted_at.is_some() && !it.is_held();
        if earlier.as_ref().is_some_and(|earlier| earlier.version >= task.metadata.version() || is_over(earlier)) {
            return;
        }
        let task = task.view(earlier.as_deref());
        let key = task.key.clone();
        self.queue.wake(&key);
        self.set_task(&key, Some(task));
    }

    /// Notes that the Task of this UID no longer exists.
    pub fn task_gone(&mut self, key: &TaskKey, uid: &str) {
        if self.entries.get(key).and_then(|entry| entry.task.as_ref()).is_some_and(|task| task.uid == uid) {
            self.set_task(key, None);
            self.queue.wake(key);
        }
    }

    /// Takes in Baton's own change to a Task, unless a later one has come in.
    pub(super) fn task_written(&mut self, task: TaskView) {
        let known = self.entries.get(&task.key).and_then(|entry| entry.task.as_ref());
        if known.is_some_and(|known| known.uid == task.uid && known.version <= task.version) {
            self.set_task(&task.key.clone(), Some(task));
        }
    }

    fn set_task(&mut self, key: &TaskKey, task: Option<TaskView>) {
        let entry = self.entries.entry(key.clone()).or_default();
        let old = entry.present().cloned();
        entry.task = task.map(Arc::new);
        let new = entry.present().cloned();
        if let Some(task) = &new {
            self.set_id(key, &task.standing.id);
        }
        self.index_task(key, old.as_deref(), new.as_deref());
    }

    /// The Tasks, records, Jobs or pods of a namespace, or of all, as a new list of them begins.
    pub fn unseen(&self, kind: &Kind, namespace: Option<&str>) -> Unseen {
        let mut unseen = Unseen::new();
        for (key, entry) in self.entries.iter().filter(|(key, _)| namespace.is_none_or(|it| *it == *key.namespace)) {
            let mut note = |uid: &String, job: &str| unseen.insert(uid.clone(), (key.clone(), job.into()));
            if *kind == Kind::TASK || *kind == Kind::SECRET {
                let uid = if *kind == Kind::TASK {
                    entry.task.as_ref().map(|task| &task.uid)
                } else {
                    entry.record.uid.as_ref()
                };
                uid.map(|uid| note(uid, ""));
                continue;
            }
            for (name, launch) in &entry.launches {
                let jobs = launch.job.iter().filter(|_| *kind == Kind::JOB).map(|job| &job.uid);
                let pods = launch.pods.iter().filter(|_| *kind == Kind::POD).map(|pod| &pod.uid);
                jobs.chain(pods).for_each(|uid| drop(note(uid, name)));
            }
        }
        unseen
    }

    /// Notes that these did not come with the list.
    pub fn vanished(&mut self, unseen: Unseen) {
        for (uid, (key, job)) in unseen {
            if job.is_empty() {
                self.task_gone(&key, &uid);
                self.record_gone(&key, &uid);
            } else {
                self.gone(&key, &job, &uid);
            }
        }
    }

    /// The Tasks in scope.
    pub fn tasks(&self) -> impl Iterator<Item = &TaskView> {
        self.entries
            .values()
            .filter_map(|entry| entry.present())
            .map(|task| &**task)
            .filter(|task| self.in_scope(&task.key))
    }

    /// How many Jobs are running.
    pub fn running_jobs(&self) -> usize {
        self.slots.used
    }

    pub(super) fn shared_task(&self, key: &TaskKey) -> Option<Arc<TaskView>> {
        self.entries.get(key)?.present().cloned()
    }

    pub(super) fn launches(&self, key: &TaskKey) -> &Launches {
        static NONE: Launches = Launches::new();
        self.entries.get(key).map_or(&NONE, |entry| &entry.launches)
    }

    /// Sets slots aside for the Jobs that a Task is about to make; none when they are made.
    pub(super) fn reserve(&mut self, key: &TaskKey, count: usize) {
        self.slots.reserve(key, count);
    }

    /// Ends a pass over a Task. Jobs that it may or may not have made keep their slots.
    pub(super) fn finish(
        &mut self,
        key: &TaskKey,
        wake_at: Option<jiff::Timestamp>,
        wants_slot: bool,
        doubtful: usize,
    ) {
        self.slots.reserve(key, doubtful);
        if wants_slot {
            self.slots.wait(key);
        }
        self.slots.hand_out(&mut self.queue);
        self.queue.done(key, wake_at);
        if self.entries.get(key).is_some_and(|it| it.is_empty()) {
            self.entries.remove(key);
        }
    }
}

impl Neighbours for Cache {
    fn task(&self, key: &TaskKey) -> Option<&TaskView> {
        self.entries.get(key)?.present().map(|task| &**task)
    }

    fn dependents(&self, key: &TaskKey) -> Vec<&TaskView> {
        self.dependents.get(key).into_iter().flatten().filter_map(|key| self.task(key)).collect()
    }

    fn is_on_cycle(&self, key: &TaskKey) -> bool {
        self.is_between(key) && self.cycles.get_or_init(|| self.find_cycles()).contains(key)
    }

    fn tickets(&self, namespace: &str, lock: &str) -> Vec<(&str, &Ticket)> {
        self.locks
            .get(&(namespace.into(), lock.into()))
            .into_iter()
            .flatten()
            .map(|(name, ticket)| (&**name, ticket))
            .collect()
    }

    fn allowance(&self, key: &TaskKey) -> usize {
        self.slots.allowance(key)
    }
}
