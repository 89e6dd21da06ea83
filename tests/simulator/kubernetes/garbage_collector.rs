//! The garbage collector: what has lost its owner is deleted.

use super::job_controller::TRACKING;
use crate::server::{Key, Server, list, remove_finalizer, text};

const FOREGROUND: &str = "foregroundDeletion";

/// True if it changed the object.
pub fn collect(server: &mut Server, key: &Key) -> bool {
    let Some(object) = server.objects.get(key) else { return false };
    let meta = &object["metadata"];
    let has_finalizer = |name: &str| list(&meta["finalizers"]).iter().any(|it| it == name);
    let orphaned = list(&meta["ownerReferences"]).iter().any(|owner| {
        let found = server.objects.get(&(text(&owner["kind"]), key.1.clone(), text(&owner["name"])));
        found.is_none_or(|found| found["metadata"]["uid"] != owner["uid"])
    });
    if orphaned && meta["deletionTimestamp"].is_null() {
        server.delete(key);
    } else if has_finalizer(FOREGROUND) {
        server.owned_by(&meta["uid"]).iter().for_each(|owned| server.delete(owned));
        server.update(key, |object| remove_finalizer(object, FOREGROUND)).unwrap();
    } else if orphaned && has_finalizer(TRACKING) {
        server.update(key, |object| remove_finalizer(object, TRACKING)).unwrap();
    } else {
        return false;
    }
    true
}
