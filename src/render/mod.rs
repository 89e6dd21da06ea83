//! The objects that Baton makes: their names, and the Job, pod and input Secret of an attempt.

pub mod additions;
pub mod agent;
pub mod agent_size;
mod bundle;
mod gate;
mod job;
pub mod job_status;
mod owner;
pub mod pod;
mod report;
pub mod script;
pub mod stop_hook;

pub use bundle::{Bundle, Data};
pub use job::{Attempt, Delivered, MAX_INPUT_BYTES, Options, Rendered, claim};
pub use owner::{Owner, is_job_name, record_name};
pub use report::{CommandReport, Report};
use serde_json::Value;

/// Appends to a list that may be absent.
fn push(list: &mut Value, entry: Value) {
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
fn containers_mut(pod: &mut Value) -> impl Iterator<Item = &mut Value> {
    let fields = pod.as_object_mut().into_iter().flatten();
    let lists = fields.filter(|(field, _)| ["initContainers", "containers"].contains(&field.as_str()));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}
