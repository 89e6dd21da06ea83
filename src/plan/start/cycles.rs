//! Walks the graph of Tasks along `dependsOn`.

use std::collections::{HashMap, VecDeque};

use crate::plan::world::{Neighbours, TaskKey, TaskView};

/// The Tasks that a Task depends on, of those that exist and allow it.
pub fn upstream_tasks<'a>(neighbours: &'a dyn Neighbours, task: &'a TaskView) -> impl Iterator<Item = &'a TaskView> {
    let existing = task.relations.upstream.iter().filter_map(|key| neighbours.task(key));
    existing.filter(|upstream| upstream.allows_dependents_from(&task.key.namespace))
}

/// The shortest path from a Task along `dependsOn` to `goal`, with both ends. `goal` must be that Task itself or one of
/// its dependents, so there is such a path only on a cycle.
pub fn path_back<'a>(neighbours: &'a dyn Neighbours, from: &'a TaskView, goal: &TaskKey) -> Option<Vec<&'a TaskKey>> {
    if !neighbours.is_on_cycle(&from.key) {
        return None;
    }
    let mut reached_from: HashMap<&TaskKey, &TaskKey> = HashMap::new();
    let mut queue = VecDeque::from([from]);
    while let Some(task) = queue.pop_front() {
        for upstream in upstream_tasks(neighbours, task) {
            if upstream.key == *goal {
                let backwards = std::iter::successors(Some(&task.key), |key| reached_from.get(key).copied());
                let mut path: Vec<&TaskKey> = [&upstream.key].into_iter().chain(backwards).collect();
                path.reverse();
                return Some(path);
            }
            if upstream.key != from.key && !reached_from.contains_key(&upstream.key) {
                reached_from.insert(&upstream.key, &task.key);
                queue.push_back(upstream);
            }
        }
    }
    None
}
