//! Helpers for editing a pod as JSON.
//!
//! A Job is built from typed structs. Its pod is made from the template that the API server returns, and a webhook may
//! have added fields to that which are newer than those structs. So the edits that a pod needs work on JSON.

use serde_json::Value;

/// Appends to a list that may be absent.
pub fn push(list: &mut Value, entry: Value) {
    match list {
        Value::Array(entries) => entries.push(entry),
        _ => *list = Value::Array(vec![entry]),
    }
}

/// The entries of a list that may be absent.
pub fn entries(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The containers and init containers of a PodSpec.
pub fn containers_mut(pod: &mut Value) -> impl Iterator<Item = &mut Value> {
    let fields = pod.as_object_mut().into_iter().flatten();
    let lists = fields.filter(|(field, _)| ["initContainers", "containers"].contains(&field.as_str()));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}
