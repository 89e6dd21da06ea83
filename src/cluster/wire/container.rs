//! A container's spec, as far as Baton reads it.

use serde::{Deserialize, de::IgnoredAny};

use super::meta::Reference;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub limits: Storage,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Storage {
    #[serde(rename = "sizeLimit", alias = "ephemeral-storage")]
    pub limit: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Container {
    pub name: String,
    pub image: String,
    pub command: Vec<String>,
    pub env: Vec<Variable>,
    pub env_from: Vec<Variables>,
    pub restart_policy: String,
    pub resources: Resources,
    pub lifecycle: Lifecycle,
    pub termination_message_path: String,
    pub termination_message_policy: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Variable {
    pub name: String,
    pub value_from: VariableSource,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct VariableSource {
    /// A file that an init container wrote is as private as a Secret.
    #[serde(rename = "secretKeyRef", alias = "fileKeyRef")]
    pub secret: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Variables {
    pub secret_ref: Option<Reference>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Lifecycle {
    pub pre_stop: Handler,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Handler {
    pub exec: Exec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Exec {
    pub command: Vec<String>,
}

impl Container {
    /// The names of its variables that come from Secrets, and of the Secrets that it takes all keys of.
    pub fn secret_variables(&self) -> impl Iterator<Item = String> {
        let named = self.env.iter().filter(|it| it.value_from.secret.is_some()).map(|it| it.name.clone());
        let whole = self.env_from.iter().filter_map(|it| it.secret_ref.as_ref());
        named.chain(whole.map(|secret| format!("each key of {}", secret.name)))
    }
}
