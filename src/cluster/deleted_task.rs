//! A Task that was deleted while it had no finalizer, as its record tells of it.
//!
//! A record without a Task may also be waiting for a restore to bring that Task back, which would run again without
//! it. So a Task counts as deleted only if its record is the original.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tracing::warn;

use super::{
    api::{Api, Error},
    secrets,
    task_client::TaskClient,
    wire,
};
use crate::{
    api::{Kind, TaskStatus, keys},
    plan::world::TaskView,
};

/// How long a record is left alone after its Task has gone. A tool that re-creates the Task is quicker than this.
pub const GRACE: SignedDuration = SignedDuration::from_secs(10);

/// The Task and its status, if reads from the API server prove that it was deleted and its record left behind.
pub async fn from_record(
    client: &TaskClient<'_, impl Api>,
    now: Timestamp,
) -> Result<Option<(TaskView, TaskStatus)>, Error> {
    let Ok(record) = secrets::get_record(client).await? else { return Ok(None) };
    let task: Option<wire::Object> = client.get(&Kind::TASK, &client.key.name).await?;
    let is_finalized = |meta: &wire::Meta| {
        meta.deletion_timestamp.is_some() && !meta.finalizers.iter().any(|name| name == keys::TASK_FINALIZER)
    };
    if task.is_some_and(|task| !is_finalized(&task.metadata)) {
        return Ok(None);
    }
    let (namespace, name) = (&*client.key.namespace, &*client.key.name);
    let Some(status) = record.saved_status().filter(|_| record.is_original()) else {
        let message = "The Task does not exist, but its record does. Its objects are kept, since a restore may bring \
            it back. If it was deleted, no Delete command has run";
        warn!(namespace, task = name, "{message}");
        return Ok(None);
    };
    let uid = &status.journal.uid;
    let metadata = json!({"namespace": namespace, "name": name, "uid": uid, "deletionTimestamp": now});
    let task = json!({"metadata": metadata, "spec": record.spec, "status": record.status});
    Ok(serde_json::from_value::<wire::Task>(task).ok().map(|task| (task.view(None), status)))
}
