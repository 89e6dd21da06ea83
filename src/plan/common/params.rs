//! The params of the last success, as the record keeps them for `run.previousParams`.

use std::collections::BTreeMap;

use crate::api::TaskSpec;

type Params = BTreeMap<String, String>;

/// The Task's params and, as `<command>/<name>`, those of each command whose `when` may ask for them.
pub fn to_record(spec: &TaskSpec) -> Params {
    let asking = spec.commands.iter().filter(|it| it.when.as_ref().is_some_and(|when| when.contains("previousParams")));
    let own = asking.flat_map(|command| {
        command.params.iter().map(|(name, value)| (format!("{}/{name}", command.name), value.clone()))
    });
    spec.params.clone().into_iter().chain(own).collect()
}

/// Those that one command had.
pub fn of_command(recorded: &Params, command: &str) -> Params {
    let prefix = format!("{command}/");
    let of_task = recorded.iter().filter(|(name, _)| !name.contains('/')).map(|(name, value)| (name.as_str(), value));
    let own = recorded.iter().filter_map(|(name, value)| Some((name.strip_prefix(&prefix)?, value)));
    of_task.chain(own).map(|(name, value)| (name.into(), value.clone())).collect()
}
