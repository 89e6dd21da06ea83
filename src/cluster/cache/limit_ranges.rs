//! The LimitRanges in scope, by which the agent is sized.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::api::core::v1::LimitRangeItem;

use crate::cluster::wire;

/// The entries of each LimitRange, by its namespace and name.
#[derive(Default)]
pub struct LimitRanges(HashMap<String, BTreeMap<String, Vec<LimitRangeItem>>>);

impl LimitRanges {
    /// Takes in a version of one.
    pub fn seen(&mut self, range: wire::LimitRange) {
        self.0.entry(range.metadata.namespace).or_default().insert(range.metadata.name, range.spec.limits);
    }

    /// Notes that one no longer exists.
    pub fn gone(&mut self, range: &wire::Meta) {
        let Some(ranges) = self.0.get_mut(&range.namespace) else { return };
        ranges.remove(&range.name);
        if ranges.is_empty() {
            self.0.remove(&range.namespace);
        }
    }

    /// Replaces those of a namespace, or of all, by a new list.
    pub fn listed(&mut self, namespace: Option<&str>, ranges: Vec<wire::LimitRange>) {
        self.0.retain(|other, _| namespace.is_some_and(|it| it != other));
        ranges.into_iter().for_each(|range| self.seen(range));
    }

    /// All entries that hold in a namespace.
    pub fn of(&self, namespace: &str) -> Vec<LimitRangeItem> {
        self.0.get(namespace).into_iter().flat_map(BTreeMap::values).flatten().cloned().collect()
    }
}
