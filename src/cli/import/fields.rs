//! Moving fields between JSON objects. A pod is passed on as it was written, so it is not held in typed form.

use serde_json::Value;

use crate::api::Duration;

/// Takes a field out of an object.
pub fn take(object: &mut Value, field: &str) -> Option<Value> {
    object.as_object_mut()?.remove(field)
}

/// Takes a list out of an object. A missing one is empty.
pub fn take_list(object: &mut Value, field: &str) -> Vec<Value> {
    if let Some(Value::Array(entries)) = take(object, field) { entries } else { Vec::new() }
}

/// Sets a field, unless the value is an empty list or object.
pub fn put(object: &mut Value, field: &str, value: Value) {
    if !is_empty(&value) {
        object[field] = value;
    }
}

pub fn is_empty(value: &Value) -> bool {
    value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(|fields| fields.is_empty())
}

pub fn entries(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The `name` of a container, a variable or a reference.
pub fn name_of(entry: &Value) -> &str {
    entry["name"].as_str().unwrap_or_default()
}

/// Calls `visit` on a value, and then on all that is in it.
pub fn walk(value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    visit(value);
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| walk(field, visit)),
        Value::Array(entries) => entries.iter_mut().for_each(|entry| walk(entry, visit)),
        _ => {}
    }
}

pub fn seconds(count: impl Into<i64>) -> Duration {
    Duration(format!("{}s", count.into()))
}
