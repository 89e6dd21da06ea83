//! The calls about Secrets and ConfigMaps, the record among them.

use kube::core::ObjectMeta;
use serde::Deserialize;

use super::{
    api::{Api, Error, Failure, Verb, optional},
    task_client::TaskClient,
    wire,
};
use crate::{
    api::Kind,
    plan::world::{Record, Unusable},
    render::{SecretOrConfigMap, record_name},
};

/// An object of which only the metadata is read, but all of that.
#[derive(Deserialize)]
pub struct WholeMetadata {
    metadata: ObjectMeta,
}

impl From<WholeMetadata> for ObjectMeta {
    fn from(object: WholeMetadata) -> Self {
        Self { managed_fields: None, ..object.metadata }
    }
}

pub async fn get(
    client: &TaskClient<'_, impl Api>,
    kind: &Kind,
    name: &str,
) -> Result<Option<SecretOrConfigMap>, Error> {
    optional(client.call_and_parse(Verb::Get, kind, name, |body| SecretOrConfigMap::parse(kind, &body)).await)
}

/// Replaces the object if it has a `resourceVersion`, and else creates it. Returns its new metadata.
pub async fn put(client: &TaskClient<'_, impl Api>, object: &SecretOrConfigMap) -> Result<ObjectMeta, Error> {
    let (json, sent) = (&object.to_json(), client.cache().min_secret_version.before_write());
    let answer = match object.meta.resource_version {
        Some(_) => client.call_for::<WholeMetadata>(Verb::Replace(json), &object.kind, object.name()).await,
        None => client.call_for(Verb::Create(json), &object.kind, "").await,
    };
    let answer = answer.map(ObjectMeta::from);
    if object.kind == Kind::SECRET {
        let min_version = &mut client.cache().min_secret_version;
        match answer.as_ref().map(version).map_err(|error| &error.failure) {
            Ok(0) | Err(Failure::Unsure(_)) => min_version.write_unanswered(),
            Ok(version) => min_version.write_answered(sent, version),
            Err(_) => {}
        }
    }
    answer
}

pub async fn get_record(client: &TaskClient<'_, impl Api>) -> Result<Result<Record, Unusable>, Error> {
    let secret = get(client, &Kind::SECRET, &record_name(&client.key.name)).await?;
    Ok(secret.as_ref().map_or(Err(Unusable::Missing), Record::open))
}

/// Saves the record, also if its Secret has been changed or deleted since it was read.
pub async fn save_record(client: &TaskClient<'_, impl Api>, mut record: Record) -> Result<Record, Error> {
    let meta = match put_record(client, &mut record).await {
        Err(error) if record.meta.is_some() && matches!(error.failure, Failure::Conflict | Failure::NotFound) => {
            record.meta = match get_record(client).await? {
                Ok(other) => other.meta,
                Err(Unusable::Damaged(meta, _)) => Some(meta),
                Err(Unusable::Missing) => None,
                Err(Unusable::Foreign) => return Err(error),
            };
            put_record(client, &mut record).await?
        }
        saved => saved?,
    };
    client.cache().store.record_seen(client.key, meta.uid.clone().unwrap_or_default(), version(&meta));
    record.meta = Some(Box::new(meta));
    Ok(record)
}

async fn put_record(client: &TaskClient<'_, impl Api>, record: &mut Record) -> Result<ObjectMeta, Error> {
    record.secret_uid = record.meta.as_ref().and_then(|meta| meta.uid.clone());
    let action = || format!("encode the record of Task {}", client.key);
    let secret = record.to_secret().map_err(|error| Error::new(action(), Failure::Unsure(error.to_string())))?;
    put(client, &secret).await
}

fn version(meta: &ObjectMeta) -> u64 {
    meta.resource_version.as_deref().map_or(0, wire::version)
}
