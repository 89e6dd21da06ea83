//! Renames a template's command, and its references to the template's other commands.

use crate::{api::Command, spec::when};

/// A template's commands can refer only to each other, so every reference gets the prefix.
pub fn add(prefix: &str, command: &mut Command) {
    if prefix.is_empty() {
        return;
    }
    let inputs = command.inputs.iter_mut().filter_map(|input| input.output.as_mut());
    let items = command.for_each.iter_mut().filter_map(|each| each.output.as_mut());
    let read = inputs.chain(items).filter(|output| output.task.is_none()).map(|output| &mut output.command);
    for name in read.chain(&mut command.depends_on).chain([&mut command.name]) {
        name.insert_str(0, prefix);
    }
    command.when = command.when.as_ref().map(|condition| when::with_prefix(condition, prefix));
}
