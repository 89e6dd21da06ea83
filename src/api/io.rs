//! What goes into a command, what comes out, and where that is published.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

/// A value for a command. Exactly one of `value`, `param`, `secret`, `configMap` and `output` is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Input {
    /// The name of the variable, file or flag. Not needed for a `secret` or `configMap` without `key`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// This text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: Option<String>,
    /// The Task's param of this name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub param: Option<String>,
    /// A Secret of the Task's namespace. A missing one is waited for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret: Option<SecretRef>,
    /// A ConfigMap of the Task's namespace. A missing one is waited for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config_map: Option<ConfigMapRef>,
    /// An output of another command or Task.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output: Option<OutputRef>,
    /// The value to use if the source has none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub default: Option<String>,
    /// `Env` (default): a variable. `File`: `$BATON_INPUTS/<name>`. `Flag`: the argument `--<name>=<value>`.
    #[serde(default, rename = "as", skip_serializing_if = "is_default")]
    pub delivery: Delivery,
}

/// How an input reaches the command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Delivery {
    /// An environment variable.
    #[default]
    Env,
    /// A file in `$BATON_INPUTS`.
    File,
    /// An argument after `args`.
    Flag,
}

/// A Secret, or one of its keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// The Secret's name.
    pub name: String,
    /// The key. Without it, every key is an input under its own name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<String>,
    /// Read the newest `<name>-v<N>` that a Task published with `versioned` or, if there is none, that anyone made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub latest: bool,
}

/// A ConfigMap, or one of its keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigMapRef {
    /// The ConfigMap's name.
    pub name: String,
    /// The key. Without it, every key is an input under its own name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<String>,
}

/// An output of a command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OutputRef {
    /// The Task that has the command, if it is another one of this namespace. This Task then depends on it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task: Option<String>,
    /// The command's name.
    pub command: String,
    /// The output's name.
    pub name: String,
}

/// A value that a command hands on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Output {
    /// The output's name, and that of its file in `$BATON_OUTPUTS`.
    pub name: String,
    /// The command may leave it unwritten.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
    /// Keep the line end of a value that is one line of text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exact: bool,
    /// Also show the value in the status, if it is short text. Anyone who can read the Task can read it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub public: bool,
    /// `File` (default). `Stdout`: what the script, command or last step writes to standard output, which is then kept
    /// out of the log. `Log`: the line `<name>=<value>` printed between
    /// `----- BEGIN OUTPUT -----` and `----- END OUTPUT -----`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source: OutputSource,
}

/// Where a command leaves an output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OutputSource {
    /// A file in `$BATON_OUTPUTS`.
    #[default]
    File,
    /// Its standard output.
    Stdout,
    /// A line of its log.
    Log,
}

/// A Secret or ConfigMap that outputs are written to. Exactly one of `secret` and `configMap` is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Publish {
    /// The name of the Secret to write.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret: Option<String>,
    /// The name of the ConfigMap to write.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config_map: Option<String>,
    /// The outputs to write, each under its name. All by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outputs: Vec<String>,
    /// The Secret's type. `Opaque` by default.
    #[serde(default, rename = "type", skip_serializing_if = "is_default")]
    pub secret_type: Option<String>,
    /// Labels for the object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for the object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
    /// `Always` (default), or `IfMissing`: a key that is there stays, and its stored value becomes the output.
    #[serde(default, skip_serializing_if = "is_default")]
    pub update: Update,
    /// `Keys`: an output that is a JSON object becomes the keys. `Objects`: an object of objects
    /// becomes one `<name>-<key>` each.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expand: Option<Expand>,
    /// Write an immutable `<name>-v<N>`, a new one only for new content.
    #[serde(default, skip_serializing_if = "is_default")]
    pub versioned: bool,
    /// How many versions to keep. All by default.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub keep: Option<u32>,
    /// Also publish what a failed command wrote.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_failure: bool,
    /// `Retain` (default): the object outlives the Task, and a Task of the same name takes it over.
    /// `Delete`: it goes with the Task.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion_policy: DeletionPolicy,
}

/// What happens to a published key that is already there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Update {
    /// It gets the new value.
    #[default]
    Always,
    /// It stays.
    IfMissing,
}

/// How a JSON output is taken apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Expand {
    /// Into the keys of one object.
    Keys,
    /// Into several objects.
    Objects,
}

/// What happens to a published object when its Task is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    /// It stays.
    #[default]
    Retain,
    /// It is deleted.
    Delete,
}
