//! Merges `defaults` into a command.

mod named;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use named::references;
use serde_json::{Map, Value};

use crate::api::{Command, JobMetadata, List, Pod, Retry, Settings, Step, TaskSpec};

/// How lists are merged.
#[derive(Clone, Copy, PartialEq)]
pub enum Merge {
    /// As the command runs: `[]` overrides, and variables and containers keep their order.
    Exact,
    /// As the digests of format 1 are defined: `[]` inherits, and no entry moves.
    Coarse,
}

impl Merge {
    /// The spec's commands, with `defaults` filled in.
    pub fn commands(self, spec: &TaskSpec) -> Vec<Command> {
        spec.commands.iter().map(|command| self.command(&spec.defaults, command)).collect()
    }

    pub(super) fn command(self, defaults: &Settings, command: &Command) -> Command {
        let mut settings = self.settings(defaults, &command.settings);
        if command.script.is_some() || !command.steps.is_empty() {
            settings.command = command.settings.command.to_vec().into();
        }
        Command { settings, ..command.clone() }
    }

    pub(super) fn settings(self, defaults: &Settings, own: &Settings) -> Settings {
        Settings {
            image: either(&defaults.image, &own.image),
            image_pull_policy: either(&defaults.image_pull_policy, &own.image_pull_policy),
            command: self.whole_list(&defaults.command, &own.command),
            args: either(&defaults.args, &own.args),
            working_dir: either(&defaults.working_dir, &own.working_dir),
            env: self.ordered_list(&defaults.env, &own.env, named::variables),
            env_from: self.whole_list(&defaults.env_from, &own.env_from),
            resources: self.value(&defaults.resources, &own.resources),
            volume_mounts: self.keyed_list(&defaults.volume_mounts, own.volume_mounts.written(), "mountPath").into(),
            security_context: self.value(&defaults.security_context, &own.security_context),
            pod: self.pod(&defaults.pod, &own.pod),
            job: JobMetadata {
                labels: strings(&defaults.job.labels, &own.job.labels),
                annotations: strings(&defaults.job.annotations, &own.job.annotations),
            },
            retry: self.retry(&defaults.retry, &own.retry),
            timeout: either(&defaults.timeout, &own.timeout),
            start_timeout: either(&defaults.start_timeout, &own.start_timeout),
        }
    }

    fn pod(self, default: &Pod, own: &Pod) -> Pod {
        Pod {
            labels: strings(&default.labels, &own.labels),
            annotations: strings(&default.annotations, &own.annotations),
            init_containers: self.ordered_list(&default.init_containers, &own.init_containers, named::containers),
            sidecars: self.ordered_list(&default.sidecars, &own.sidecars, named::containers),
            spec: self.map(&default.spec, &own.spec),
        }
    }

    fn retry(self, default: &Retry, own: &Retry) -> Retry {
        Retry {
            limit: either(&default.limit, &own.limit),
            backoff: either(&default.backoff, &own.backoff),
            max_backoff: either(&default.max_backoff, &own.max_backoff),
            exit_codes: self.whole_list(&default.exit_codes, &own.exit_codes),
            causes: self.whole_list(&default.causes, &own.causes),
        }
    }

    /// A field that Kubernetes defines.
    fn value(self, default: &Value, own: &Value) -> Value {
        let is_named = |list: &[Value]| list.iter().all(|entry| entry["name"].is_string());
        match (default, own) {
            (Value::Object(default), Value::Object(own)) => self.map(default, own).into(),
            (Value::Array(default), Value::Array(own)) if is_named(default) && is_named(own) => {
                self.keyed_list(default, Some(own), "name").into()
            }
            (_, Value::Null) => default.clone(),
            _ => own.clone(),
        }
    }

    fn map(self, default: &Map<String, Value>, own: &Map<String, Value>) -> Map<String, Value> {
        let mut merged = default.clone();
        for (key, own) in own {
            merged.insert(key.clone(), self.value(default.get(key).unwrap_or(&Value::Null), own));
        }
        merged
    }

    /// A list that the command's own replaces.
    fn whole_list<T: Clone>(self, default: &[T], own: &List<T>) -> List<T> {
        if own.is_empty() && !self.clears(own.written()) { default } else { own }.to_vec().into()
    }

    /// A named list whose order has no meaning.
    fn keyed_list(self, default: &[Value], own: Option<&[Value]>, key: &str) -> Vec<Value> {
        if self.clears(own) { Vec::new() } else { named::in_place(default, own.unwrap_or_default(), key) }
    }

    /// A named list whose order has a meaning, which `merge` knows.
    fn ordered_list(
        self,
        default: &[Value],
        own: &List<Value>,
        merge: fn(&[Value], &[Value]) -> Vec<Value>,
    ) -> List<Value> {
        match self {
            Self::Exact if !own.is_empty() => merge(default, own).into(),
            _ => self.keyed_list(default, own.written(), "name").into(),
        }
    }

    /// Whether the command's list removes the default one.
    fn clears<T>(self, own: Option<&[T]>) -> bool {
        self == Self::Exact && own.is_some_and(<[T]>::is_empty)
    }
}

/// The settings of a step's container: its own, with its command's as defaults.
pub fn settings_of_step(command: &Command, step: &Step) -> Settings {
    Merge::Exact.settings(&command.settings, &step.settings)
}

fn strings(default: &BTreeMap<String, String>, own: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    default.clone().into_iter().chain(own.clone()).collect()
}

fn either<T: Clone>(default: &Option<T>, own: &Option<T>) -> Option<T> {
    own.as_ref().or(default.as_ref()).cloned()
}
