//! A queue for Jobs, such as Kueue. Its webhook is `Server::suspends_new_jobs`.

use serde_json::json;

use crate::{
    job_api::is_finished,
    server::{Key, Server, merge},
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Queue {
    /// It resumes nothing.
    #[default]
    Full,
    /// It chooses nodes for a suspended Job that has no active pod, and resumes it.
    Admitting,
    /// It resumes every suspended Job at once.
    ResumingAll,
}

impl Queue {
    /// True if it resumed the Job.
    pub fn resume(self, server: &mut Server, key: &Key) -> bool {
        let Some(job) = server.objects.get(key).filter(|job| job["spec"]["suspend"] == true && !is_finished(job))
        else {
            return false;
        };
        let mut patch = json!({"spec": {"suspend": false}});
        match self {
            Self::Full => return false,
            Self::Admitting if job["status"]["active"] == 1 => return false,
            // The API server lets the placement change only in a Job that has not started.
            Self::Admitting if job["status"]["startTime"].is_null() => {
                patch["spec"]["template"] = json!({"spec": {"nodeSelector": {"flavor": "spot"}}});
            }
            Self::Admitting | Self::ResumingAll => {}
        }
        server.update(key, |job| merge(job, &patch)).is_ok()
    }
}
