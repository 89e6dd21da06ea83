//! Which Tasks depend on themselves. A search from each Task, in each of its plans, would cost the whole graph each time.

use std::collections::{HashMap, HashSet};

use petgraph::{
    algo::kosaraju_scc,
    graph::{DiGraph, NodeIndex},
};

use super::Cache;
use crate::plan::world::{Neighbours, TaskKey};

impl Cache {
    /// Whether a Task has a dependent, and depends on a Task that exists. No other is on a cycle.
    pub(super) fn is_between(&self, key: &TaskKey) -> bool {
        self.dependents.contains_key(key)
            && self.task(key).is_some_and(|task| task.relations.upstream.iter().any(|it| self.task(it).is_some()))
    }

    /// Notes that what a Task depends on has changed, which may have opened a cycle or closed one.
    pub(super) fn doubt_cycles(&mut self, key: &TaskKey) {
        if self.is_between(key) || self.cycles.get().is_some_and(|known| known.contains(key)) {
            self.cycles.take();
        }
    }

    pub(super) fn find_cycles(&self) -> HashSet<TaskKey> {
        let mut graph = DiGraph::<&TaskKey, ()>::new();
        let nodes: HashMap<&TaskKey, NodeIndex> =
            self.dependents.keys().map(|key| (key, graph.add_node(key))).collect();
        for (upstream, dependents) in &self.dependents {
            let to = nodes[upstream];
            for from in dependents.iter().filter_map(|key| nodes.get(key)) {
                graph.add_edge(*from, to, ());
            }
        }
        let knots =
            kosaraju_scc(&graph).into_iter().filter(|knot| knot.len() > 1 || graph.contains_edge(knot[0], knot[0]));
        knots.flatten().map(|node| graph[node].clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn leads_back(cache: &Cache, goal: &TaskKey) -> bool {
        let (mut seen, mut stack) = (HashSet::new(), vec![goal]);
        while let Some(key) = stack.pop() {
            stack.extend(
                cache.task(key).into_iter().flat_map(|it| &it.relations.upstream).filter(|it| seen.insert(*it)),
            );
        }
        seen.contains(goal)
    }

    #[test]
    fn they_are_what_a_search_finds_after_any_changes() {
        let (mut cache, mut rng, mut on_cycles) = (Cache::new(0, false), fastrand::Rng::with_seed(0), 0);
        let keys: Vec<TaskKey> = (0..7).map(|name| TaskKey::new("ns", &name.to_string())).collect();
        for version in 1..3000 {
            let key = rng.choice(&keys).unwrap();
            let upstream: Vec<_> =
                keys.iter().filter(|_| rng.u8(..5) == 0).map(|it| json!({"task": it.name})).collect();
            let metadata = json!({
                "namespace": "ns", "name": key.name, "uid": "u", "resourceVersion": version.to_string(), "generation": version,
            });
            let task = json!({"metadata": metadata, "spec": {"dependsOn": upstream, "commands": []}});
            match rng.u8(..4) {
                0 => cache.task_gone(key, "u"),
                _ => cache.task_seen(serde_json::from_str(&task.to_string()).unwrap()),
            }
            for key in keys.iter().filter(|_| rng.bool()) {
                assert_eq!(cache.is_on_cycle(key), leads_back(&cache, key), "{key} at version {version}");
                on_cycles += usize::from(cache.is_on_cycle(key));
            }
        }
        assert!(on_cycles > 1000);
    }
}
