//! Which Tasks want a reconcile when another Task, or someone else's object, changes.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use crate::{
    api::Kind,
    plan::world::{Subscription, TaskKey},
    spec::sources::split_version,
};

/// A subscription, with the namespace of what it is about.
type Topic = (Arc<str>, Subscription);

#[derive(Default)]
pub struct Subscriptions {
    by_task: HashMap<TaskKey, OfTask>,
    subscribers: HashMap<Topic, BTreeSet<TaskKey>>,
    kinds: BTreeSet<Kind>,
    /// The version that was given out last.
    last_version: u64,
}

#[derive(Default)]
struct OfTask {
    subscriptions: BTreeSet<Subscription>,
    version: u64,
}

/// What replacing a Task's subscriptions has changed.
pub struct Replaced {
    /// It has a new subscription to something that is not a Task.
    pub has_new_object: bool,
}

impl Subscriptions {
    /// A number that changes whenever something that the Task subscribes to does, and when it subscribes to more.
    /// `None` if it has no subscriptions.
    pub fn version(&self, key: &TaskKey) -> Option<u64> {
        self.by_task.get(key).map(|of_task| of_task.version)
    }

    /// The kinds that a Task has ever subscribed to. Until one waits for a Secret, no Secret needs to be watched.
    pub fn kinds(&self) -> &BTreeSet<Kind> {
        &self.kinds
    }

    pub fn replace(&mut self, key: &TaskKey, subscriptions: BTreeSet<Subscription>) -> Replaced {
        let OfTask { subscriptions: old, mut version } = self.by_task.remove(key).unwrap_or_default();
        for dropped in old.difference(&subscriptions) {
            super::remove_from_set(&mut self.subscribers, &topic(key, dropped), key);
        }
        let mut has_new_object = false;
        for added in subscriptions.difference(&old) {
            self.subscribers.entry(topic(key, added)).or_default().insert(key.clone());
            version = self.next_version();
            if let Some(kind) = kind_of(added) {
                self.kinds.insert(kind);
                has_new_object = true;
            }
        }
        if !subscriptions.is_empty() {
            self.by_task.insert(key.clone(), OfTask { subscriptions, version });
        }
        Replaced { has_new_object }
    }

    /// Returns the Tasks that subscribe to this one.
    pub fn task_changed(&mut self, key: &TaskKey) -> Vec<TaskKey> {
        self.changed([(key.namespace.clone(), Subscription::Task(key.clone()))])
    }

    /// Returns the Tasks that subscribe to this object, or to the series of versions that it belongs to.
    pub fn object_changed(&mut self, kind: &Kind, namespace: &str, name: &str) -> Vec<TaskKey> {
        let series = split_version(name).filter(|_| *kind == Kind::SECRET);
        let series = series.map(|(series, _)| Subscription::Versions(series.into()));
        let subscriptions = [Subscription::Object(kind.clone(), name.into())].into_iter().chain(series);
        self.changed(subscriptions.map(|subscription| (namespace.into(), subscription)))
    }

    /// Returns the Tasks that subscribe to any object of this kind.
    pub fn kind_changed(&mut self, kind: &Kind) -> Vec<TaskKey> {
        let topics = self.subscribers.keys().filter(|(_, subscription)| kind_of(subscription).as_ref() == Some(kind));
        self.changed(topics.cloned().collect::<Vec<_>>())
    }

    fn changed(&mut self, topics: impl IntoIterator<Item = Topic>) -> Vec<TaskKey> {
        let subscribers = topics.into_iter().filter_map(|topic| self.subscribers.get(&topic));
        let keys: BTreeSet<TaskKey> = subscribers.flatten().cloned().collect();
        let version = self.next_version();
        for key in &keys {
            self.by_task.get_mut(key).into_iter().for_each(|of_task| of_task.version = version);
        }
        keys.into_iter().collect()
    }

    fn next_version(&mut self) -> u64 {
        self.last_version += 1;
        self.last_version
    }
}

fn topic(subscriber: &TaskKey, subscription: &Subscription) -> Topic {
    let namespace = if let Subscription::Task(other) = subscription { &other.namespace } else { &subscriber.namespace };
    (namespace.clone(), subscription.clone())
}

/// The kind that needs a watch for this subscription. Tasks always have one.
fn kind_of(subscription: &Subscription) -> Option<Kind> {
    match subscription {
        Subscription::Task(_) => None,
        Subscription::Object(kind, _) => Some(kind.clone()),
        Subscription::Versions(_) => Some(Kind::SECRET),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_changes_with_what_the_task_subscribes_to() {
        let (key, mut all) = (TaskKey::new("ns", "t"), Subscriptions::default());
        let wanted = BTreeSet::from([Subscription::Versions("db".into())]);
        assert!(all.replace(&key, wanted.clone()).has_new_object);
        for (namespace, name, is_subscribed) in [("ns", "db-v2", true), ("ns", "db", false), ("other", "db-v2", false)]
        {
            let before = all.version(&key);
            assert!(!all.replace(&key, wanted.clone()).has_new_object);
            assert_eq!(all.object_changed(&Kind::SECRET, namespace, name).contains(&key), is_subscribed);
            assert_eq!(all.version(&key) != before, is_subscribed);
        }
        all.replace(&key, BTreeSet::new());
        assert_eq!((all.version(&key), all.kind_changed(&Kind::SECRET)), (None, vec![]));
    }
}
