//! Which Tasks have a record. What is in it is read when it is needed.

use super::Cache;
use crate::{cluster::wire, plan::world::TaskKey, render::record_name};

/// The latest that is known of a record.
#[derive(Default)]
pub struct Sighting {
    /// Its UID, while it exists.
    pub uid: Option<String>,
    version: u64,
}

impl Cache {
    /// Takes in the metadata of a Secret that is labelled as a record.
    pub fn record_seen(&mut self, meta: &wire::Meta, gone: bool) {
        let Some(key) = meta.task().filter(|key| record_name(&key.name) == meta.name) else { return };
        self.record_saved(&key, meta.uid.clone(), meta.version());
        if gone {
            self.horizon.passed(meta.version());
            self.record_gone(&key, &meta.uid);
        }
    }

    pub(in crate::cluster) fn record_saved(&mut self, key: &TaskKey, uid: String, version: u64) {
        let known = &mut self.entries.entry(key.clone()).or_default().record;
        if version > known.version {
            *known = Sighting { uid: Some(uid), version };
        }
    }

    pub(super) fn record_gone(&mut self, key: &TaskKey, uid: &str) {
        if self.entries.get_mut(key).is_some_and(|entry| entry.record.uid.take_if(|known| known == uid).is_some()) {
            self.queue.wake(key);
        }
    }

    pub(in crate::cluster) fn has_record(&self, key: &TaskKey) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.record.uid.is_some())
    }
}
