//! A Job's spec as a Task with one command.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::batch::v1::JobSpec;
use serde_json::json;

use super::{
    containers::Choices,
    fields::{put, seconds},
    findings::{Loss, Notes},
    input::Original,
    metadata, pod, retry,
};
use crate::{
    api::{Command, ForEach, MAX_ITEMS, TaskSpec},
    spec::syntax,
};

const JOB_CONTROLLER: &str = "kubernetes.io/job-controller";
const MAX_ITEMS_AT_ONCE: u32 = 1000;
const KUEUE_QUEUE: &str = "kueue.x-k8s.io/queue-name";

pub fn convert(original: &Original, choices: &mut Choices, notes: &mut Notes) -> Result<TaskSpec> {
    // No `..`, so that a field which Kubernetes adds cannot be overlooked.
    let JobSpec {
        active_deadline_seconds,
        ttl_seconds_after_finished,
        managed_by,
        // For `command`.
        template: _,
        backoff_limit: _,
        backoff_limit_per_index: _,
        pod_failure_policy: _,
        completion_mode: _,
        completions: _,
        parallelism: _,
        max_failed_indexes: _,
        success_policy: _,
        // For `is_suspended`.
        suspend: _,
        // Each attempt's Job selects its own pod, which keeps the template's labels.
        selector: _,
        manual_selector: _,
        pod_replacement_policy,
    } = &original.job;

    if let Some(manager) = managed_by.as_ref().filter(|manager| *manager != JOB_CONTROLLER) {
        notes.loss(
            Loss::ManagedBy,
            format!("Baton runs the pods in this cluster, and {manager} no longer manages them"),
        );
    }
    if pod_replacement_policy.as_deref() == Some("TerminatingOrFailed") {
        notes.detail("a retry waits until the pod before it has stopped, as with podReplacementPolicy Failed");
    }
    Ok(TaskSpec {
        commands: vec![command(original, choices, notes).with_context(|| format!("{} is not valid", original.origin))?],
        suspend: is_suspended(original, notes),
        timeout: active_deadline_seconds.map(seconds),
        ttl_after_finished: ttl_seconds_after_finished.map(seconds),
        ..TaskSpec::default()
    })
}

fn command(original: &Original, choices: &mut Choices, notes: &mut Notes) -> Result<Command> {
    let for_each = for_each(&original.job, notes)?;
    let main = choices.command_of(original, notes);
    let mut settings = pod::convert(original, main, notes);
    put(&mut settings, "retry", retry::convert(original, main, notes));

    let mut job = json!({});
    put(&mut job, "labels", json!(metadata::for_jobs(&original.job_metadata.labels)));
    put(&mut job, "annotations", json!(metadata::for_jobs(&original.job_metadata.annotations)));
    put(&mut settings, "job", job);
    metadata::note_finalizers(&original.job_metadata, notes);

    let settings = serde_path_to_error::deserialize(settings)?;
    Ok(Command { name: command_name(&original.name), settings, for_each, ..Command::default() })
}

fn command_name(job: &str) -> String {
    let label = job.replace('.', "-");
    Some(label.trim_end_matches('-')).filter(|label| syntax::dns_label(label).is_ok()).unwrap_or("main").into()
}

fn is_suspended(original: &Original, notes: &mut Notes) -> bool {
    if original.job.parallelism == Some(0) {
        notes.difference("parallelism 0, which pauses a Job, becomes suspend: true");
        return true;
    }
    if original.job.suspend != Some(true) {
        return false;
    }
    // Kueue resumes Jobs, and would leave a suspended Task as it is.
    if original.job_metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(KUEUE_QUEUE)) {
        notes.detail("suspend is left out: Kueue suspends and admits each attempt's Job by its label");
        return false;
    }
    notes.needs_action("the Task is suspended, as the Job was; whatever resumed the Job must now edit the Task");
    true
}

/// An item for each pod that had to succeed, unless there was only one.
fn for_each(job: &JobSpec, notes: &mut Notes) -> Result<Option<ForEach>> {
    let mode = job.completion_mode.as_deref().unwrap_or("NonIndexed");
    ensure!(["Indexed", "NonIndexed"].contains(&mode), "completionMode must be Indexed or NonIndexed, not {mode:?}");
    let parallelism = u32::try_from(job.parallelism.unwrap_or(1)).context("parallelism is negative")?.max(1);
    // Without completions, a Job is a work queue: as many pods as its parallelism.
    let total = job.completions.map_or(Ok(parallelism), u32::try_from).context("completions is negative")?;
    ensure!(total as usize <= MAX_ITEMS, "it has {total} pods to run, and forEach takes {MAX_ITEMS}");
    if total == 1 && !pod::is_indexed(job) {
        return Ok(None);
    }
    if total.min(parallelism) > MAX_ITEMS_AT_ONCE {
        notes.difference(format!("at most {MAX_ITEMS_AT_ONCE} of the pods run at once"));
    }
    if total > 1 {
        note_how_items_end(job, notes);
    }
    let items = (0..total).map(|index| index.to_string()).collect();
    Ok(Some(ForEach { items: Some(items), parallelism: Some(parallelism), ..ForEach::default() }))
}

fn note_how_items_end(job: &JobSpec, notes: &mut Notes) {
    if job.completions.is_none() {
        notes.difference("each of the parallel pods must now succeed; the Job needed only one to");
    }
    if job.success_policy.is_some() {
        notes.needs_action("successPolicy is left out: every index must end by itself, and succeed");
    }
    if job.max_failed_indexes.is_some() {
        notes.difference("maxFailedIndexes is left out: every index runs, however many have failed");
    }
    // The API server fills in the largest number for a Job that has only a limit for each index.
    let has_shared_limit = job.backoff_limit.map_or(job.backoff_limit_per_index.is_none(), |limit| limit < i32::MAX);
    if has_shared_limit {
        notes.difference(
            "retries count for each item, not for all together, and a failed item does not stop the others",
        );
    }
    if job.pod_failure_policy.iter().flat_map(|policy| &policy.rules).any(|rule| rule.action == "FailJob") {
        notes.difference("a FailJob rule fails only its item, and the others go on");
    }
}
