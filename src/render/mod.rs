//! The objects that Baton makes: their names, and the Job, pod and input Secret of an attempt.

pub mod agent;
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
