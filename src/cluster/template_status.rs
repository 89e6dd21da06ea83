//! Stores the statuses of TaskTemplates. No Task waits for that.

use std::sync::Mutex;

use jiff::Timestamp;
use serde_json::value::to_raw_value;
use tracing::warn;

use super::{
    api::{Api, Call, Error, Failure, Verb},
    cache::Cache,
    task_client::locked,
};
use crate::{api::Kind, plan, spec::TemplateId};

/// Stores each status that is out of date. One that cannot be stored is tried again the next time.
pub async fn store_all(api: &impl Api, cache: &Mutex<Cache>, now: Timestamp) {
    let unreported = locked(cache).templates.take_unreported();
    for id in unreported {
        match store(api, cache, &id, now).await {
            // The watch brings the change, which calls for another look.
            Ok(()) | Err(Error { failure: Failure::Conflict | Failure::NotFound, .. }) => {}
            Err(error) => {
                warn!("will try again: {error}");
                locked(cache).templates.report_again(&id);
            }
        }
    }
}

async fn store(api: &impl Api, cache: &Mutex<Cache>, id: &TemplateId, now: Timestamp) -> Result<(), Error> {
    let Some((view, used_by)) = locked(cache).template_to_report_on(id) else { return Ok(()) };
    let status = plan::template_status(&view, used_by, now);
    if status == view.status {
        return Ok(());
    }
    let unencodable = |error| Error::new(format!("encode the status of template {id}"), Failure::undecodable(error));
    let text = to_raw_value(&status).map_err(unencodable)?;
    let verb = Verb::SetStatus(view.version, &text);
    let call = Call { verb, kind: &Kind::TASK_TEMPLATE, namespace: &id.namespace, name: &id.name };
    api.call(call).await.map(drop).map_err(|failure| Error::new(call, failure))
}
