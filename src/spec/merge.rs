//! Merges `defaults` into a command.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::api::{Command, JobMetadata, Pod, Retry, Settings};

/// The command with `defaults` filled in.
pub fn merged(defaults: &Settings, command: &Command) -> Command {
    let own = &command.settings;
    let settings = Settings {
        image: either(&defaults.image, &own.image),
        image_pull_policy: either(&defaults.image_pull_policy, &own.image_pull_policy),
        command: if command.script.is_some() { own.command.clone() } else { either(&defaults.command, &own.command) },
        args: either(&defaults.args, &own.args),
        working_dir: either(&defaults.working_dir, &own.working_dir),
        env: list(&defaults.env, &own.env, "name"),
        env_from: either(&defaults.env_from, &own.env_from),
        resources: value(&defaults.resources, &own.resources),
        volume_mounts: list(&defaults.volume_mounts, &own.volume_mounts, "mountPath"),
        security_context: value(&defaults.security_context, &own.security_context),
        pod: pod(&defaults.pod, &own.pod),
        job: JobMetadata {
            labels: strings(&defaults.job.labels, &own.job.labels),
            annotations: strings(&defaults.job.annotations, &own.job.annotations),
        },
        retry: retry(&defaults.retry, &own.retry),
        timeout: either(&defaults.timeout, &own.timeout),
        start_timeout: either(&defaults.start_timeout, &own.start_timeout),
    };
    Command { settings, ..command.clone() }
}

fn pod(default: &Pod, own: &Pod) -> Pod {
    Pod {
        labels: strings(&default.labels, &own.labels),
        annotations: strings(&default.annotations, &own.annotations),
        init_containers: list(&default.init_containers, &own.init_containers, "name"),
        sidecars: list(&default.sidecars, &own.sidecars, "name"),
        spec: map(&default.spec, &own.spec),
    }
}

fn strings(default: &BTreeMap<String, String>, own: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    default.clone().into_iter().chain(own.clone()).collect()
}

fn retry(default: &Retry, own: &Retry) -> Retry {
    Retry {
        limit: either(&default.limit, &own.limit),
        backoff: either(&default.backoff, &own.backoff),
        max_backoff: either(&default.max_backoff, &own.max_backoff),
        exit_codes: either(&default.exit_codes, &own.exit_codes),
        causes: either(&default.causes, &own.causes),
    }
}

fn either<T: Clone + Default + PartialEq>(default: &T, own: &T) -> T {
    if *own == T::default() { default } else { own }.clone()
}

fn value(default: &Value, own: &Value) -> Value {
    match (default, own) {
        (Value::Object(default), Value::Object(own)) => map(default, own).into(),
        (Value::Array(default), Value::Array(own)) if default.iter().chain(own).all(|it| it["name"].is_string()) => {
            list(default, own, "name").into()
        }
        _ => either(default, own),
    }
}

fn map(default: &Map<String, Value>, own: &Map<String, Value>) -> Map<String, Value> {
    let mut merged = default.clone();
    merged.extend(own.iter().map(|(key, own)| (key.clone(), value(default.get(key).unwrap_or(&Value::Null), own))));
    merged
}

/// An entry replaces its namesake whole: half of a `value` and half of a `valueFrom` is no variable.
fn list(default: &[Value], own: &[Value], key: &str) -> Vec<Value> {
    let mut merged = default.to_vec();
    for entry in own {
        match default.iter().position(|other| other[key] == entry[key]) {
            Some(index) => merged[index] = entry.clone(),
            None => merged.push(entry.clone()),
        }
    }
    merged
}
