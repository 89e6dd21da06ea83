//! Checks the variables that a pod takes from Secrets, before the pod exists.
//!
//! A runtime refuses a value with a NUL by quoting it, and the kubelet puts that into the pod's status and an Event.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    api::{Kind, Reason},
    plan::pass::{Hold, Pass, Planned, all, fail},
    render::{Bundle, Data, Rendered, entries},
    spec::syntax::MAX_VARIABLE_BYTES,
};

/// Fails if a variable from a Secret cannot be passed to a program. The kubelet waits for a Secret that is missing.
pub fn check(pass: &mut Pass, rendered: &Rendered) -> Planned<()> {
    let pod = &rendered.job["spec"]["template"]["spec"];
    let containers = entries(&pod["initContainers"]).iter().chain(entries(&pod["containers"]));
    let inputs = rendered.secret.as_ref().map(Bundle::name);
    all(containers.map(|container| check_container(pass, container, inputs))).map(drop)
}

fn check_container(pass: &mut Pass, container: &Value, inputs: Option<&str>) -> Planned<()> {
    for (name, value) in secret_variables(pass, container, inputs)? {
        let fault = if value.contains(&0) {
            "has a NUL byte"
        } else if name.len() + "=".len() + value.len() >= MAX_VARIABLE_BYTES {
            "is longer than 128 KiB"
        } else {
            continue;
        };
        let container = text(&container["name"]);
        let message = format!("variable {name} of container {container} {fault}; pass the value as a file");
        return fail(Reason::InputInvalid, message);
    }
    Ok(())
}

/// A container's variables that come from Secrets. As in Kubernetes, `env` wins, and else the last source.
fn secret_variables<'a>(
    pass: &mut Pass<'a>,
    container: &Value,
    inputs: Option<&str>,
) -> Planned<BTreeMap<String, &'a [u8]>> {
    let mut variables = BTreeMap::new();
    let sources = entries(&container["envFrom"]);
    let secrets = all(sources.iter().map(|source| data(pass, &source["secretRef"], inputs)));
    let own = entries(&container["env"]);
    let values = all(own.iter().map(|variable| {
        let reference = &variable["valueFrom"]["secretKeyRef"];
        Ok(data(pass, reference, inputs)?.and_then(|data| data.get(text(&reference["key"]))))
    }));
    for (source, data) in sources.iter().zip(secrets?) {
        let prefix = text(&source["prefix"]);
        variables.extend(data.into_iter().flatten().map(|(key, value)| (format!("{prefix}{key}"), value.as_slice())));
    }
    for (variable, value) in own.iter().zip(values?) {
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
fn data<'a>(pass: &mut Pass<'a>, reference: &Value, inputs: Option<&str>) -> Planned<Option<&'a Data>> {
    let Some(name) = reference["name"].as_str().filter(|name| !name.is_empty() && Some(*name) != inputs) else {
        return Ok(None);
    };
    match pass.bundle(&Kind::SECRET, name) {
        Err(Hold::Wait(..)) => Ok(None),
        secret => Ok(secret?.map(|secret| &secret.data)),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
