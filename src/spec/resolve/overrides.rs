//! Applies one of a Task's commands to the included command of the same name.

use serde_json::{Value, json};

use crate::{api::Command, spec::merge::Merge};

/// Settings and params merge, as `defaults` do. Any other field that is written replaces the template's whole.
pub fn apply(included: &Command, own: &Command, written: &Value) -> serde_json::Result<Command> {
    let mut base = included.clone();
    // A command runs one thing, so the Task's script also replaces a template's `command`.
    if own.names_a_program() {
        (base.script, base.steps) = Default::default();
    }
    let mut fields = json!(base);
    for (name, value) in written.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        fields[name] = value.clone();
    }
    Ok(Command {
        settings: Merge::Exact.command(&included.settings, own).settings,
        params: included.params.clone().into_iter().chain(own.params.clone()).collect(),
        ..serde_json::from_value(fields)?
    })
}
