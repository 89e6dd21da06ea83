//! What a command reads from outside itself.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
};

use serde_json::Value;

use crate::api::{Command, Expand, Input, Kind, OutputRef, Publish};

/// A set of named values, outside the Task.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// A Secret.
    Secret(String),
    /// The newest version of a published Secret.
    Latest(String),
    /// A ConfigMap.
    ConfigMap(String),
    /// The outputs of another Task's command.
    Outputs {
        /// That Task.
        task: String,
        /// Its command.
        command: String,
    },
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Secret(name) => write!(f, "Secret {name}"),
            Self::Latest(name) => write!(f, "Secret {name}-v<N>"),
            Self::ConfigMap(name) => write!(f, "ConfigMap {name}"),
            Self::Outputs { task, command } => write!(f, "command {command} of Task {task}"),
        }
    }
}

/// One key of a source, or all of them.
pub type Read = (Source, Option<String>);

/// What an input reads outside the Task, if anything.
pub fn of_input(input: &Input) -> Option<Read> {
    if let Some(secret) = &input.secret {
        let source = if secret.latest { Source::Latest } else { Source::Secret };
        return Some((source(secret.name.clone()), secret.key.clone()));
    }
    if let Some(map) = &input.config_map {
        return Some((Source::ConfigMap(map.name.clone()), map.key.clone()));
    }
    of_output(input.output.as_ref()?)
}

/// What an output reference reads outside the Task, if anything.
pub fn of_output(output: &OutputRef) -> Option<Read> {
    Some((Source::Outputs { task: output.task.clone()?, command: output.command.clone() }, Some(output.name.clone())))
}

/// Whether an entry of `publish` can write the object of this name.
pub fn publishes(entry: &Publish, kind: &Kind, name: &str) -> bool {
    let base = if *kind == Kind::SECRET { &entry.secret } else { &entry.config_map };
    let series = if entry.versioned { split_version(name).map(|(series, _)| series) } else { Some(name) };
    let rest = series.zip(base.as_ref()).and_then(|(series, base)| series.strip_prefix(base));
    rest.is_some_and(|rest| if entry.expand == Some(Expand::Objects) { rest.starts_with('-') } else { rest.is_empty() })
}

/// The `publish` entries of many commands, by the name that each gives.
pub struct Publications<'a>(HashMap<&'a str, Vec<&'a Publish>>);

impl<'a> Publications<'a> {
    /// Those of these commands. Of entries that write the same objects, one is enough.
    pub fn of(commands: impl Iterator<Item = &'a Command>) -> Self {
        let form = |entry: &Publish| (entry.secret.is_some(), entry.versioned, entry.expand == Some(Expand::Objects));
        let mut by_name = HashMap::<_, Vec<&Publish>>::new();
        for entry in commands.flat_map(|command| &command.publish) {
            let name = entry.secret.as_deref().or(entry.config_map.as_deref()).unwrap_or_default();
            let namesakes = by_name.entry(name).or_default();
            if namesakes.iter().all(|other| form(other) != form(entry)) {
                namesakes.push(entry);
            }
        }
        Self(by_name)
    }

    /// Whether one can write the object of this name. All that an entry adds to its own name starts with a dash.
    pub fn include(&self, kind: &Kind, name: &str) -> bool {
        let starts = name.match_indices('-').map(|(dash, _)| &name[..dash]).chain([name]);
        starts.filter_map(|start| self.0.get(start)).flatten().any(|entry| publishes(entry, kind, name))
    }
}

/// Splits `<name>-v<N>`.
pub fn split_version(name: &str) -> Option<(&str, u32)> {
    let (series, digits) = name.rsplit_once("-v")?;
    Some((series, digits.parse().ok().filter(|number: &u32| number.to_string() == digits)?))
}

/// Every output that a command reads, with the field that names it.
pub fn outputs_read(command: &Command) -> impl Iterator<Item = (String, &OutputRef)> {
    let inputs = (command.inputs.iter().enumerate())
        .filter_map(|(index, input)| input.output.as_ref().map(|output| (format!("inputs[{index}].output"), output)));
    let items = command.for_each.iter().filter_map(|each| Some(("forEach.output".to_owned(), each.output.as_ref()?)));
    inputs.chain(items)
}

/// What Baton fetches for a command: its `inputs` and its `forEach`.
pub fn fetched(command: &Command) -> impl Iterator<Item = Read> {
    let items = command.for_each.iter().filter_map(|each| of_output(each.output.as_ref()?));
    command.inputs.iter().filter_map(of_input).chain(items)
}

/// All that a command reads: also what the kubelet fetches for its variables and volumes.
pub fn all(command: &Command) -> BTreeSet<Read> {
    fetched(command).chain(fetched_by_kubelet(command)).collect()
}

/// What the kubelet fetches for a command's variables and volumes.
pub fn fetched_by_kubelet(command: &Command) -> BTreeSet<Read> {
    let settings = &command.settings;
    let mut reads = BTreeSet::new();
    let containers = settings.pod.init_containers.iter().chain(&settings.pod.sidecars);
    let with_steps = command.steps.iter().map(|step| &step.settings).chain([settings]);
    let variables = with_steps.flat_map(|settings| settings.env.iter().chain(&settings.env_from));
    for value in variables.chain(containers).chain(settings.pod.spec.get("volumes")) {
        references(value, &mut reads);
    }
    reads
}

fn references(value: &Value, reads: &mut BTreeSet<Read>) {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    match value {
        Value::Array(entries) => entries.iter().for_each(|entry| references(entry, reads)),
        Value::Object(fields) => {
            for (field, inner) in fields {
                let name = text(&inner["name"]).or_else(|| text(&inner["secretName"]));
                let source = match field.as_str() {
                    "secret" | "secretRef" | "secretKeyRef" => name.map(Source::Secret),
                    "configMap" | "configMapRef" | "configMapKeyRef" => name.map(Source::ConfigMap),
                    _ => None,
                };
                match (source, inner["items"].as_array()) {
                    (Some(source), Some(items)) => {
                        reads.extend(items.iter().map(|item| (source.clone(), text(&item["key"]))));
                    }
                    (Some(source), None) => reads.extend([(source, text(&inner["key"]))]),
                    (None, _) => references(inner, reads),
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_index_of_publications_agrees_with_each_entry() {
        let publish = json!([
            {"secret": "a"},
            {"secret": "a", "versioned": true},
            {"configMap": "a", "expand": "Objects"},
            {"secret": "b-c", "expand": "Objects", "versioned": true},
        ]);
        let command: Command = serde_json::from_value(json!({"name": "c", "publish": publish})).unwrap();
        let publications = Publications::of([&command, &command].into_iter());
        for kind in [Kind::SECRET, Kind::CONFIG_MAP] {
            for name in ["a", "a-v1", "a-x", "a-x-y", "ab", "b-c", "b-c-v1", "b-c-d-v2", "b-d-v1"] {
                let expected = command.publish.iter().any(|entry| publishes(entry, &kind, name));
                assert_eq!(publications.include(&kind, name), expected, "{kind} {name}");
            }
        }
    }
}
