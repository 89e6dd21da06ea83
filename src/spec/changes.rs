//! The fields in which two specs differ.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use super::canonical::{Form, Part};

/// A field that differs.
#[derive(Debug, Serialize)]
pub struct Change {
    /// Its path, such as `params.VERSION` or `commands.migrate.image`.
    pub field: String,
    /// Its old value; null if it had none.
    pub from: Value,
    /// Its new value; null if it has none.
    pub to: Value,
}

/// The changes within one part of a spec.
pub fn changes(old: &Form, new: &Form, part: Part) -> Vec<Change> {
    let mut changes = Vec::new();
    collect("", &old.part(part), &new.part(part), &mut changes);
    changes
}

fn collect(path: &str, old: &Value, new: &Value, changes: &mut Vec<Change>) {
    if old == new {
        return;
    }
    // A command that comes or goes is one change. Any other map is compared key by key, also with no map.
    let is_command = path.strip_prefix("commands.").is_some_and(|name| !name.contains('.'));
    let is_map = |value: &Value| value.is_object() || value.is_null() && !is_command;
    if !is_map(old) || !is_map(new) {
        return changes.push(Change { field: path.into(), from: old.clone(), to: new.clone() });
    }
    let keys: BTreeSet<&String> =
        [old, new].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()).collect();
    for key in keys {
        let inner = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
        collect(&inner, &old[key], &new[key], changes);
    }
}
