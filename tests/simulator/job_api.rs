//! What the API server does with Jobs: defaults, and the rules for their status.

use baton_operator::cluster::Failure;
use serde_json::{Value, json};

use crate::server::{Key, Server, invalid, list, merge};

pub fn has_condition(job: &Value, kind: &str) -> bool {
    list(&job["status"]["conditions"]).iter().any(|it| it["type"] == kind && it["status"] == "True")
}

pub fn is_finished(job: &Value) -> bool {
    has_condition(job, "Complete") || has_condition(job, "Failed")
}

impl Server {
    /// Admission and defaults, for a Job that has its UID.
    pub fn prepare_job(&self, job: &mut Value) {
        let (name, uid) = (&job["metadata"]["name"], &job["metadata"]["uid"]);
        let labels = json!({
            "batch.kubernetes.io/job-name": name,
            "batch.kubernetes.io/controller-uid": uid,
            "job-name": name,
            "controller-uid": uid,
        });
        let grace = job["spec"]["template"]["spec"]["terminationGracePeriodSeconds"].as_i64().unwrap_or(30);
        let spec = json!({
            "selector": {"matchLabels": {"batch.kubernetes.io/controller-uid": uid}},
            "suspend": self.suspends_new_jobs || job["spec"]["suspend"] == true,
            "template": {"metadata": {"labels": labels}, "spec": {"terminationGracePeriodSeconds": grace}},
        });
        merge(&mut job["spec"], &spec);
        if self.drops_managed_by {
            merge(&mut job["spec"], &json!({"managedBy": null}));
        }
        job["status"] = json!({});
    }

    /// Applies a merge patch, such as `{"status": {"active": 1}}`, to a Job's status subresource. A `uid` or
    /// `resourceVersion` in its `metadata` is a precondition.
    pub fn update_job_status(&mut self, key: &Key, merge_patch: &Value) -> Result<Value, Failure> {
        let old = self.objects.get(key).ok_or(Failure::NotFound)?;
        let mut new = old.clone();
        merge(&mut new, merge_patch);
        new["spec"] = old["spec"].clone();
        let is_current = ["resourceVersion", "uid"].iter().all(|it| new["metadata"][it] == old["metadata"][it]);
        match broken_rule(old, &new) {
            Some(rule) if is_current => Err(invalid(rule)),
            _ => self.update(key, |job| *job = new),
        }
    }
}

fn broken_rule(old: &Value, new: &Value) -> Option<&'static str> {
    let (was, status) = (&old["status"], &new["status"]);
    let has = |kind| has_condition(new, kind);
    let count = |status: &Value, field: &str| status[field].as_i64().unwrap_or(0);
    let changed = |field: &str| was[field].is_string() && was[field] != status[field];
    let lasting = ["Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"];
    let times = status["completionTime"].as_str().zip(status["startTime"].as_str());
    let uncounted = ["succeeded", "failed"].iter().any(|it| !list(&status["uncountedTerminatedPods"][it]).is_empty());
    let rules = [
        (has("Complete") && !has("SuccessCriteriaMet"), "Complete needs SuccessCriteriaMet"),
        (has("Failed") && !has("FailureTarget"), "Failed needs FailureTarget"),
        (has("SuccessCriteriaMet") && has("FailureTarget"), "a Job cannot both succeed and fail"),
        (has("Complete") != status["completionTime"].is_string(), "Complete and completionTime go together"),
        (times.is_some_and(|(end, start)| end < start), "completionTime is before startTime"),
        (is_finished(new) && status["startTime"].is_null(), "a finished Job needs startTime"),
        (is_finished(new) && count(status, "active") > 0, "a finished Job has no active pod"),
        (is_finished(new) && count(status, "terminating") > 0, "a finished Job has no terminating pod"),
        (is_finished(new) && uncounted, "a finished Job has no uncounted pod"),
        (count(status, "ready") > count(status, "active"), "more pods are ready than active"),
        (lasting.iter().any(|kind| has_condition(old, kind) && !has(kind)), "a terminal condition cannot be removed"),
        (["succeeded", "failed"].iter().any(|it| count(status, it) < count(was, it)), "a counter cannot fall"),
        (changed("completionTime"), "completionTime is immutable"),
        (changed("startTime") && new["spec"]["suspend"] != true, "startTime is immutable unless the Job is suspended"),
    ];
    rules.into_iter().find(|(broken, _)| *broken).map(|(_, rule)| rule)
}

#[test]
fn a_status_that_breaks_a_rule_is_refused() {
    let (mut server, key) = (Server::new(), crate::sim::key("Job", "j"));
    server.create(json!({"kind": "Job", "metadata": {"namespace": "ns", "name": "j"}})).unwrap();
    let mut accepts = |status: Value| server.update_job_status(&key, &json!({"status": status})).is_ok();
    let failed = ["FailureTarget", "Failed"].map(|kind| json!({"type": kind, "status": "True"}));
    assert!(!accepts(json!({"conditions": failed})));
    assert!(accepts(json!({"active": 1, "startTime": "2027-01-01T00:00:00Z"})));
    assert!(!accepts(json!({"conditions": failed})));
    assert!(!accepts(json!({"conditions": failed[1..], "active": 0})));
    assert!(accepts(json!({"conditions": failed, "active": 0, "failed": 1})));
    assert!(!accepts(json!({"failed": 0})) && !accepts(json!({"conditions": []})));
}
