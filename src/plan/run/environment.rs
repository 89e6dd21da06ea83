//! Checks the variables that a pod takes from Secrets, before the pod exists.
//!
//! A runtime refuses a value with a NUL by quoting it, and the kubelet puts that into the pod's status and an Event.

use std::collections::BTreeMap;

use serde_json::Value;

use super::progress::CommandError;
use crate::{
    api::Reason,
    plan::{
        blocked::{Blocked, all, both, unless_waiting},
        common::calls,
        world::World,
    },
    render::{Data, Rendered, SecretOrConfigMap, entries},
    spec::syntax::MAX_VARIABLE_BYTES,
};

/// Fails if a variable from a Secret cannot be passed to a program. The kubelet waits for a Secret that is missing.
pub fn check(world: &World, rendered: &Rendered) -> Result<(), CommandError> {
    let pod = &rendered.job["spec"]["template"]["spec"];
    let containers = entries(&pod["initContainers"]).iter().chain(entries(&pod["containers"]));
    let input_secret = rendered.secret.as_ref().map(SecretOrConfigMap::name);
    all(containers.map(|container| check_container(world, container, input_secret))).map(drop)
}

fn check_container(world: &World, container: &Value, input_secret: Option<&str>) -> Result<(), CommandError> {
    for (name, value) in secret_variables(world, container, input_secret)? {
        let fault = if value.contains(&0) {
            "has a NUL byte"
        } else if name.len() + "=".len() + value.len() >= MAX_VARIABLE_BYTES {
            "is longer than 128 KiB"
        } else {
            continue;
        };
        let container = text(&container["name"]);
        let message = format!("variable {name} of container {container} {fault}; pass the value as a file");
        return Err(CommandError::failed(Reason::InputInvalid, message));
    }
    Ok(())
}

/// A container's variables that come from Secrets. As in Kubernetes, `env` wins, and else the last source.
fn secret_variables<'a>(
    world: &World<'a>,
    container: &Value,
    input_secret: Option<&str>,
) -> Result<BTreeMap<String, &'a [u8]>, Blocked> {
    let mut variables = BTreeMap::new();
    let sources = entries(&container["envFrom"]);
    let secrets = all(sources.iter().map(|source| data(world, &source["secretRef"], input_secret)));
    let own = entries(&container["env"]);
    let values = all(own.iter().map(|variable| {
        let reference = &variable["valueFrom"]["secretKeyRef"];
        Ok(data(world, reference, input_secret)?.and_then(|data| data.get(text(&reference["key"]))))
    }));
    let (secrets, values) = both(secrets, values)?;
    for (source, data) in sources.iter().zip(secrets) {
        let prefix = text(&source["prefix"]);
        variables.extend(data.into_iter().flatten().map(|(key, value)| (format!("{prefix}{key}"), value.as_slice())));
    }
    for (variable, value) in own.iter().zip(values) {
        let name = text(&variable["name"]);
        match value {
            Some(value) => variables.insert(name.into(), value.as_slice()),
            None => variables.remove(name),
        };
    }
    Ok(variables)
}

/// What the Secret that a reference names holds, if there is such a reference and Baton can read the Secret.
/// The attempt's input Secret is left out: it is yet to be made, from values that have been checked.
fn data<'a>(world: &World<'a>, reference: &Value, input_secret: Option<&str>) -> Result<Option<&'a Data>, Blocked> {
    let Some(name) = reference["name"].as_str().filter(|name| !name.is_empty() && Some(*name) != input_secret) else {
        return Ok(None);
    };
    let secret = unless_waiting(calls::get_secret(world, name))?.flatten();
    Ok(secret.map(|secret| &secret.data))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
