//! Secrets and ConfigMaps, which differ only in how they are written.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
};
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use crate::api::Kind;

/// Named values.
pub type Data = BTreeMap<String, Vec<u8>>;

/// A Secret or a ConfigMap.
#[derive(Clone, PartialEq)]
pub struct SecretOrConfigMap {
    /// Which of the two.
    pub kind: Kind,
    /// Its metadata. With a `resourceVersion`, writing it replaces that version; without, it creates.
    pub meta: ObjectMeta,
    /// A Secret's type, unless it is `Opaque`.
    pub secret_type: Option<String>,
    /// Whether its data is fixed.
    pub immutable: bool,
    /// Its values.
    pub data: Data,
}

impl SecretOrConfigMap {
    /// One that does not exist yet.
    pub fn new(kind: Kind, meta: ObjectMeta, data: Data) -> Self {
        Self { kind, meta, secret_type: None, immutable: false, data }
    }

    /// Reads one as the API server sends it.
    pub fn parse(kind: &Kind, json: &[u8]) -> serde_json::Result<Self> {
        let bytes =
            |data: Option<BTreeMap<String, ByteString>>| data.into_iter().flatten().map(|(key, it)| (key, it.0));
        let (mut meta, secret_type, immutable, data) = if *kind == Kind::SECRET {
            let secret: Secret = serde_json::from_slice(json)?;
            (
                secret.metadata,
                secret.type_.filter(|name| name != "Opaque"),
                secret.immutable,
                bytes(secret.data).collect(),
            )
        } else {
            let map: ConfigMap = serde_json::from_slice(json)?;
            let texts = map.data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
            (map.metadata, None, map.immutable, texts.chain(bytes(map.binary_data)).collect())
        };
        meta.managed_fields = None;
        Ok(Self { kind: kind.clone(), meta, secret_type, immutable: immutable == Some(true), data })
    }

    /// As the API server takes it.
    pub fn to_json(&self) -> Value {
        let mut object = json!({"apiVersion": "v1", "kind": self.kind.name, "metadata": self.meta});
        if self.immutable {
            object["immutable"] = true.into();
        }
        if let Some(secret_type) = &self.secret_type {
            object["type"] = json!(secret_type);
        }
        for (key, value) in &self.data {
            let encoded = || data_encoding::BASE64.encode(value).into();
            match str::from_utf8(value) {
                _ if self.kind == Kind::SECRET => object["data"][key] = encoded(),
                Ok(text) => object["data"][key] = text.into(),
                Err(_) => object["binaryData"][key] = encoded(),
            }
        }
        object
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.meta.name.as_deref().unwrap_or_default()
    }

    /// How many bytes its values have.
    pub fn size(&self) -> usize {
        self.data.values().map(Vec::len).sum()
    }
}

/// Shows no value.
impl fmt::Debug for SecretOrConfigMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name())
    }
}
