//! `backoffLimit` and `podFailurePolicy` as a command's `retry`.

use k8s_openapi::api::batch::v1::{PodFailurePolicyOnPodConditionsPattern, PodFailurePolicyRule};
use serde_json::{Value, json};

use super::{
    fields::entries,
    findings::{Loss, Notes},
    input::Original,
};
use crate::api::RetryCause;

const DEFAULT_BACKOFF_LIMIT: i32 = 6;
const MAX_RETRIES: i32 = 1000;
/// The longest pause between a Job's pods. The pauses before the sixth retry are shorter than a Task's longest.
const JOB_MAX_BACKOFF: &str = "10m";
const FIRST_LONG_PAUSE: i32 = 6;
/// The exit code of a container that was killed, as at a deadline or an eviction.
const KILLED: i32 = 137;

/// How a pod failed, as far as a rule can tell.
#[derive(Clone, Copy)]
struct Failure {
    exit_code: i32,
    is_disruption: bool,
}

/// The value of `retry`, which is empty if nothing was tried again.
pub fn convert(original: &Original, main: &str, notes: &mut Notes) -> Value {
    let job = &original.job;
    let counted = job.backoff_limit_per_index.or(job.backoff_limit).unwrap_or(DEFAULT_BACKOFF_LIMIT);
    let rules = usable_rules(original, main, notes);
    let is_retried = |failure: Failure| match rules.iter().find(|rule| matches(rule, failure)) {
        Some(rule) if rule.action == "Ignore" => true,
        Some(rule) if rule.action != "Count" => false,
        _ => counted > 0,
    };
    let exit_codes: Vec<i32> =
        (1..=255).filter(|&exit_code| is_retried(Failure { exit_code, is_disruption: false })).collect();
    let all_causes = [
        (RetryCause::Error, !exit_codes.is_empty()),
        (RetryCause::Timeout, is_retried(Failure { exit_code: KILLED, is_disruption: false })),
        (RetryCause::Disruption, is_retried(Failure { exit_code: KILLED, is_disruption: true })),
    ];
    let causes: Vec<RetryCause> = all_causes.iter().filter(|(_, retried)| *retried).map(|(cause, _)| *cause).collect();
    if causes.is_empty() {
        return json!({});
    }

    // With a `backoffLimit` of 0, only what is ignored is tried again, and that without end.
    let limit = if counted > 0 { counted.min(MAX_RETRIES) } else { MAX_RETRIES };
    if limit != counted {
        notes.detail(format!("there are at most {MAX_RETRIES} retries"));
    } else if rules.iter().any(|rule| rule.action == "Ignore") {
        notes.difference("the failures that podFailurePolicy ignores now count towards retry.limit");
    }
    notes.detail("an attempt whose result cannot be known, as when its node is lost, is never retried");

    let mut retry = json!({"limit": limit});
    if original.pod["restartPolicy"] == "OnFailure" {
        notes.difference(
            "restartPolicy OnFailure becomes retry: each attempt is a new pod, \
             with empty emptyDir volumes, and its init containers run again",
        );
    } else if limit >= FIRST_LONG_PAUSE {
        retry["maxBackoff"] = JOB_MAX_BACKOFF.into();
    }
    if (1..255).contains(&exit_codes.len()) {
        retry["exitCodes"] = json!(exit_codes);
    }
    if causes.len() < all_causes.len() {
        retry["causes"] = json!(causes);
    }
    retry
}

/// The rules that `retry` can express: it knows the command's exit code and disruptions.
fn usable_rules<'a>(original: &'a Original, main: &str, notes: &mut Notes) -> Vec<&'a PodFailurePolicyRule> {
    let mut usable = Vec::new();
    for (index, rule) in original.job.pod_failure_policy.iter().flat_map(|policy| &policy.rules).enumerate() {
        let place = format!("podFailurePolicy.rules[{index}]");
        if let Some(why) = why_unusable(rule, main) {
            notes.loss(Loss::FailurePolicy, format!("{place} is left out, since {why}"));
            continue;
        }
        let names_main = rule.on_exit_codes.as_ref().is_some_and(|codes| codes.container_name.is_some());
        if names_main && !entries(&original.pod["initContainers"]).is_empty() {
            notes.difference(format!("{place} now holds for the init containers' exit codes too"));
        }
        usable.push(rule);
    }
    usable
}

fn why_unusable(rule: &PodFailurePolicyRule, main: &str) -> Option<String> {
    if !["Count", "FailIndex", "FailJob", "Ignore"].contains(&rule.action.as_str()) {
        return Some(format!("{:?} is no action", rule.action));
    }
    let Some(codes) = &rule.on_exit_codes else {
        let conditions = rule.on_pod_conditions.as_deref().unwrap_or_default();
        let is_usable = !conditions.is_empty() && conditions.iter().all(is_disruption);
        return (!is_usable).then(|| "retry knows no pod condition but DisruptionTarget".into());
    };
    if !["In", "NotIn"].contains(&codes.operator.as_str()) {
        return Some(format!("{:?} is no operator", codes.operator));
    }
    let other = codes.container_name.as_ref().filter(|name| *name != main)?;
    Some(format!("retry cannot tell the exit codes of {other} from the command's"))
}

fn is_disruption(pattern: &PodFailurePolicyOnPodConditionsPattern) -> bool {
    pattern.type_ == "DisruptionTarget" && ["", "True"].contains(&pattern.status.as_str())
}

fn matches(rule: &PodFailurePolicyRule, failure: Failure) -> bool {
    match &rule.on_exit_codes {
        Some(codes) => codes.values.contains(&failure.exit_code) == (codes.operator == "In"),
        None => failure.is_disruption,
    }
}
