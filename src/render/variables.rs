//! The environment variables that Baton gives each of a command's containers.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::{EnvVar, EnvVarSource, SecretKeySelector};

use super::{
    input_secret::{ITEM_KEY, REPORT_KEY, input_key},
    job_input::{JobInput, Options},
};
use crate::{
    api::Delivery,
    spec::{digest, references},
};

/// Where inputs with `as: File` are.
pub const INPUTS_FOLDER: &str = "/baton.run/inputs";
/// Where a handler's report is.
pub const REPORT_FOLDER: &str = "/baton.run/report";

/// Baton's variables for one attempt.
pub struct Variables {
    /// Those that a container's own `env` can replace: the `BATON_*` facts and the params.
    defaults: Vec<EnvVar>,
    /// Those that replace a container's own: the item and the inputs.
    overrides: Vec<EnvVar>,
}

impl Variables {
    /// `secret` is the name of the attempt's input Secret.
    pub fn new(input: &JobInput, secret: &str, options: &Options) -> Self {
        let overrides = item_and_inputs(input, secret);
        let taken = names(&overrides);
        let params = input.command.params_with(&input.spec.params);
        let params = params.iter().filter(|(name, _)| !taken.contains(name.as_str()));
        let mut defaults = facts(input, options);
        defaults.extend(params.map(|(name, value)| literal(name, value)));
        Self { defaults, overrides }
    }

    /// The whole `env` of a container. Baton's variables go first, so that the container's own can refer to them.
    pub fn before(&self, own: Vec<EnvVar>) -> Vec<EnvVar> {
        let (replaced, overridden) = (set_before_use(&own), names(&self.overrides));
        let defaults = self.defaults.iter().filter(|variable| !replaced.contains(&variable.name));
        let own = own.into_iter().filter(|variable| !overridden.contains(variable.name.as_str()));
        defaults.chain(&self.overrides).cloned().chain(own).collect()
    }
}

fn facts(input: &JobInput, options: &Options) -> Vec<EnvVar> {
    let mut variables = vec![
        literal("BATON_NAMESPACE", input.namespace),
        literal("BATON_TASK", &input.owner.name),
        literal("BATON_COMMAND", &input.command.name),
        literal("BATON_RUN", &input.run.to_string()),
        literal("BATON_ATTEMPT", &input.attempt.to_string()),
        literal("BATON_FAILED_COMMANDS", input.failed),
        literal("BATON_INPUTS", INPUTS_FOLDER),
    ];
    if let Some(report) = input.report {
        variables.push(literal("BATON_OUTCOME", &format!("{:?}", report.outcome)));
        variables.push(literal("BATON_REPORT", &format!("{REPORT_FOLDER}/{REPORT_KEY}")));
    }
    if options.traced {
        let (trace, span) = digest::trace_ids(&input.owner.id, input.run, Some(&input.command.name));
        let hex = |bytes: &[u8]| data_encoding::HEXLOWER.encode(bytes);
        variables.push(literal("TRACEPARENT", &format!("00-{}-{}-01", hex(&trace), hex(&span))));
    }
    variables
}

fn item_and_inputs(input: &JobInput, secret: &str) -> Vec<EnvVar> {
    let mut variables = Vec::new();
    if let Some(item) = input.item {
        variables.push(literal("BATON_INDEX", &item.index.to_string()));
        variables.push(match item.secret {
            true => from_secret("BATON_ITEM", secret, ITEM_KEY.into()),
            false => literal("BATON_ITEM", &item.value),
        });
        variables.extend(item.variables.iter().map(|(name, value)| literal(name, value)));
    }
    for (position, delivered) in input.inputs_as(Delivery::Env) {
        variables.push(from_secret(&delivered.name, secret, input_key(position)));
    }
    for (position, _) in input.inputs_as(Delivery::Flag) {
        variables.push(from_secret(&flag_variable(position), secret, input_key(position)));
    }
    variables
}

/// The variable through which an input with `as: Flag` reaches the command line without being in the Job.
pub fn flag_variable(position: usize) -> String {
    format!("BATON_FLAG_{position}")
}

fn literal(name: &str, value: &str) -> EnvVar {
    EnvVar { name: name.into(), value: Some(escaped(value)), value_from: None }
}

fn from_secret(name: &str, secret: &str, key: String) -> EnvVar {
    let selector = SecretKeySelector { name: secret.into(), key, optional: None };
    let source = EnvVarSource { secret_key_ref: Some(selector), ..EnvVarSource::default() };
    EnvVar { name: name.into(), value: None, value_from: Some(source) }
}

/// Kubernetes expands `$(NAME)` in a variable's value and in a command line, and reads `$$` as one `$`.
pub fn escaped(text: &str) -> String {
    text.replace('$', "$$")
}

/// The names that these variables set before any of them refers to that name. An earlier value of such a name is
/// never read, and Kubernetes warns of a name that is set twice.
fn set_before_use(variables: &[EnvVar]) -> HashSet<String> {
    let (mut used, mut set) = (HashSet::new(), HashSet::new());
    for variable in variables {
        used.extend(references(variable.value.as_deref().unwrap_or_default()));
        if !used.contains(variable.name.as_str()) {
            set.insert(variable.name.clone());
        }
    }
    set
}

fn names(variables: &[EnvVar]) -> HashSet<&str> {
    variables.iter().map(|variable| variable.name.as_str()).collect()
}
