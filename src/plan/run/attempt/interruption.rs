//! Whether anyone told a pod to stop, and whether that came before its command ended.
//!
//! A program may exit with 0 on TERM, so the exit code does not tell. The evidence, from the strongest down, is the
//! mark of `main`'s `preStop` hook, the time of the request, and the absence of a mark where the hook is dependable.

use jiff::{SignedDuration, Timestamp};

use super::facts::Attempt;
use crate::{
    api::{AttemptState, keys},
    plan::world::{ContainerRole, Exit, PodPhase, PodView, Statement},
};

/// A kubelet has dealt with a pod this long after its last container has ended.
const CLEANUP: SignedDuration = SignedDuration::from_secs(10);
/// How far a node's clock may be behind the control plane's.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(2);

const DELETED: &str = "its pod was deleted";
const DEADLINE: &str = "its pod's activeDeadlineSeconds passed";
const REJECTED: &str = "its node's kubelet restarted and rejected the pod";

/// How a request to stop stands to the end of `main`.
#[derive(Debug, PartialEq)]
pub enum Interruption {
    /// `main` ended by itself.
    None,
    /// It was told to stop first, for this reason.
    Certain(String),
    /// It may have been, and nothing tells.
    Possible(String),
}

/// What has asked the pod to stop, at whatever time.
pub fn request(attempt: &Attempt, pod: &PodView) -> Option<String> {
    let by_deletion =
        || pod.deletion.map(|_| pod.disruption.as_deref().map_or_else(|| DELETED.into(), Statement::to_string));
    (by_kubelet(pod).map(Statement::to_string).or_else(|| attempt.tracked.eviction.clone()))
        .or_else(by_deletion)
        .or_else(|| (pod.has_stop_deadline() || ran_out_of_time(pod)).then(|| DEADLINE.into()))
}

/// When the pod's deletion was asked for, while the pod still shows that.
pub fn deletion_asked_at(pod: &PodView) -> Option<Timestamp> {
    let deletion = pod.deletion?;
    let evicted_at = pod.disruption.as_ref().filter(|it| !is_by_kubelet(it)).and_then(|it| it.at);
    let deleted_at = (!deletion.grace.is_zero()).then(|| deletion.at - deletion.grace);
    evicted_at.into_iter().chain(deleted_at).min()
}

/// Whether a kubelet has refused the pod. One that restarts does that to running pods too: it empties their status,
/// kills their containers without running any hook, and may then report them as if they had ended by themselves.
/// The one trace is that it has made all conditions anew, after the pod had started.
pub fn was_rejected(pod: &PodView) -> bool {
    let says_so = pod.failure.as_ref().is_some_and(|failure| failure.message.starts_with("Pod was rejected"));
    let started_at = pod.container(keys::MAIN_CONTAINER).and_then(|main| main.started_at()).or(pod.accepted_at);
    let (Some(started), Some(scheduled), Some(initialized)) = (started_at, pod.scheduled_at, pod.initialized_at) else {
        return says_so;
    };
    let together = scheduled.duration_since(initialized).abs() <= SignedDuration::from_secs(1);
    says_so || together && scheduled.min(initialized) > started
}

/// Whether `main`, which has ended, was told to stop before that.
pub fn before_exit(attempt: &Attempt, pod: &PodView, exit: &Exit) -> Interruption {
    if exit.told_to_stop {
        return Interruption::Certain(request(attempt, pod).unwrap_or_else(|| "its node stopped its container".into()));
    }
    if matches!(attempt.state, AttemptState::Collecting { .. }) {
        return Interruption::None;
    }
    if was_rejected(pod) {
        return Interruption::Possible(REJECTED.into());
    }
    let Some(why) = request(attempt, pod).or_else(|| outlived_deadline(pod, exit).then(|| DEADLINE.into())) else {
        return Interruption::None;
    };
    match ended_first(attempt, pod, exit) {
        Some(true) => Interruption::None,
        Some(false) => Interruption::Certain(why),
        None => Interruption::Possible(why),
    }
}

/// Whether `main` ended before each request to stop. `None` if that cannot be known.
fn ended_first(attempt: &Attempt, pod: &PodView, exit: &Exit) -> Option<bool> {
    // A kubelet that evicts gives the hook one second, and records the eviction only once the pod has stopped.
    if by_kubelet(pod).is_some() || attempt.tracked.eviction.is_some() {
        let may_have_ended_first = is_certainly_unmarked(pod, exit) || outlived_by_others(pod, exit);
        let stopped_at = pod.disruption.as_ref().and_then(|disruption| disruption.at);
        return if may_have_ended_first { ended_before_stop(pod, exit, stopped_at) } else { Some(false) };
    }
    let by_deadline = outlived_deadline(pod, exit);
    // A deletion or a deadline is an edit, and the kubelet reported the end before it had seen that. Of two
    // requests, it may have missed only the second.
    let is_only_request = !(ran_out_of_time(pod) || pod.deadline.is_some() && pod.deletion.is_some());
    if pod.status_is_behind && is_only_request || pod.deletion.is_none() && !by_deadline {
        return Some(true);
    }
    let stored = attempt.state.stop_request().map(|request| request.at);
    let asked_at = if by_deadline { stored } else { deletion_asked_at(pod).into_iter().chain(stored).min() };
    let certainly_unmarked = is_certainly_unmarked(pod, exit);
    match asked_at.zip(exit.at) {
        Some((asked, ended)) if ended > asked => Some(false),
        Some((asked, ended)) => (certainly_unmarked || ended + CLOCK_SKEW < asked).then_some(true),
        None if certainly_unmarked => Some(true),
        None if !by_deadline => ended_before_stop(pod, exit, pod.deletion.map(|deletion| deletion.at)),
        None if attempt.run_stop.is_none() && outlived_by_others(pod, exit) => ended_before_stop(pod, exit, None),
        None => Some(false),
    }
}

/// Whether the hook would have left its mark. A command that writes a termination message may write over it.
pub fn is_certainly_unmarked(pod: &PodView, exit: &Exit) -> bool {
    pod.marks_stops && !exit.told_to_stop && exit.message.is_empty()
}

/// `Some(true)` if `main` had ended before a stop began that was over at `stopped_at`, or else with the last container.
fn ended_before_stop(pod: &PodView, exit: &Exit, stopped_at: Option<Timestamp>) -> Option<bool> {
    let stopped_at = stopped_at.or(last_end(pod))?;
    let all_ended = last_end(pod).is_some_and(|end| end + CLEANUP < stopped_at);
    (all_ended || exit.at.is_some_and(|end| end + pod.grace + CLEANUP < stopped_at)).then_some(true)
}

/// Whether a sidecar may have run on after `main`. Otherwise the kubelet had only `main` to stop.
fn outlived_by_others(pod: &PodView, exit: &Exit) -> bool {
    let is_baton_s = |name: &str| [keys::MAIN_CONTAINER, keys::AGENT_CONTAINER].contains(&name);
    let mut sidecars = pod
        .containers
        .iter()
        .filter(|it| matches!(it.role, ContainerRole::Sidecar | ContainerRole::App) && !is_baton_s(&it.name));
    last_end(pod) > exit.at || sidecars.any(|it| it.is_running() || it.exit().is_some_and(|end| end.at == exit.at))
}

fn last_end(pod: &PodView) -> Option<Timestamp> {
    pod.containers.iter().filter_map(|container| container.exit()?.at).max()
}

/// Whether the pod's deadline had passed when `main` ended. A deadline that the kubelet acts on fails the pod.
fn outlived_deadline(pod: &PodView, exit: &Exit) -> bool {
    let passed = |limit| pod.accepted_at.zip(exit.at).is_some_and(|(accepted, ended)| accepted + limit <= ended);
    pod.phase != PodPhase::Succeeded && (pod.has_stop_deadline() || pod.deadline.is_some_and(passed))
}

fn ran_out_of_time(pod: &PodView) -> bool {
    pod.failure.as_ref().is_some_and(|failure| failure.reason == "DeadlineExceeded")
}

/// The kubelet's own reason for ending the pod: an eviction, a preemption or its node's shutdown.
fn by_kubelet(pod: &PodView) -> Option<&Statement> {
    let is_own = |failure: &&Statement| pod.is_over() && !ran_out_of_time(pod) && failure.reason != "NodeLost";
    pod.failure.as_deref().filter(is_own).or(pod.disruption.as_deref().filter(|it| is_by_kubelet(it)))
}

fn is_by_kubelet(disruption: &Statement) -> bool {
    disruption.reason == "TerminationByKubelet"
}
