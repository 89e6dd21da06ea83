//! The attempts at one command or item: following the present one, and deciding on another.

use jiff::{SignedDuration, Timestamp};

use super::{
    Going, command, outputs,
    verdict::{self, Verdict},
    waiting::{self, Note},
};
use crate::{
    api::{Command, CommandPhase, Duration, Ending, Reason, Retry, RetryCause, Tries, defaults, keys},
    plan::{
        Urgency,
        pass::{Hold, Pass, Planned, fail},
        pods,
        world::{Container, Exit, Launch, Lookup, PodView, Stop, Write},
    },
    render::Data,
    spec::Step,
};

/// How many pods may be removed before they start until that counts as a failure.
const MAX_REPLACED: u32 = 20;
/// The grace period of a pod that was never seen.
const GRACE: SignedDuration = SignedDuration::from_secs(30);

/// How long a pod's phase may be ahead of its containers' states.
const LAG: SignedDuration = SignedDuration::from_secs(30);

/// How long after a container's end the Event may come that says it was evicted.
const EVICTION_NEWS: SignedDuration = SignedDuration::from_secs(3);

/// Where the attempts stand.
pub enum Turn {
    /// An attempt is open, with what is worth saying about it.
    Open(Note),
    /// The last one has ended, and another follows at `retry_at`.
    Again(Ending, Option<i32>),
    /// The next one is still waiting for its time or a slot.
    Between,
    /// There will be no more.
    Over(Over),
}

pub struct Over {
    pub ending: Ending,
    pub exit_code: Option<i32>,
    /// When `main` ended.
    pub at: Option<Timestamp>,
    pub outputs: Option<Data>,
}

/// Follows the attempts. `tries` changes only if another is to follow, or its result is in doubt.
pub fn follow(pass: &mut Pass, run: &Going, step: &Step, index: Option<u32>, tries: &mut Tries) -> Planned<Turn> {
    let stop = run.stop_for(step);
    if !tries.is_open() {
        let over = |stop| Turn::Over(Over { ending: command::stopped(stop), exit_code: None, at: None, outputs: None });
        return Ok(stop.map_or(Turn::Between, over));
    }
    let command = &step.command;
    let name = pass.owner.job_name(&run.record.key, run.number, &command.name, index, tries.launches());
    let launch = pass.world.launches.get(&name).map(|launch| &**launch);
    let pod = launch.and_then(Launch::pod);
    let main = pod.and_then(|pod| if let Container::Ended(exit) = &pod.main { Some(exit) } else { None });
    let (exit_code, at) = (main.map(|exit| exit.code), main.and_then(|exit| exit.at));
    if pod.is_some_and(|pod| pod.lagging && !pod.gone) && !has_waited(pass, tries, LAG) {
        return Ok(Turn::Open(Some((Reason::Stopping, stopping(pod)))));
    }
    let verdict = match confirmed(pass, &name, launch)? {
        _ if tries.lost => Verdict::NoPod,
        verdict => verdict,
    };
    let (ending, cause) = match (&verdict, launch) {
        (Verdict::Open, Some(launch)) => {
            if let Some(why) = stop.or_else(|| waiting::overdue(pass, command, launch)) {
                pods::stop(pass, &name, launch, why)?;
            } else if let Some(pod) = pod.filter(|pod| pod.gated) {
                pass.write("let its pod start", Write::Ungate { job: name.clone(), pod: pod.name.clone() })?;
            }
            return Ok(Turn::Open(waiting::note(pass, launch)));
        }
        (Verdict::Open | Verdict::Stopping, _) => return Ok(Turn::Open(Some((Reason::Stopping, stopping(pod))))),
        (Verdict::NoPod | Verdict::Lost(_), _) => {
            let why = if let Verdict::Lost(why) = verdict {
                why
            } else {
                "its Job or pod was removed before its result was known"
            };
            if !has_certainly_stopped(pass, &name, launch, tries)? {
                return Ok(Turn::Open(Some((Reason::Stopping, format!("{why}; waiting out its grace period")))));
            }
            (Ending::failed(Reason::JobLost, why), None)
        }
        (Verdict::Unstarted(_) | Verdict::Disrupted(_), _) if let Some(stop) = stop => (command::stopped(stop), None),
        (Verdict::Unstarted(why), _) if tries.replaced < MAX_REPLACED => {
            let pause = SignedDuration::from_secs((1 << tries.replaced.min(6)) - 1);
            *tries = Tries {
                attempts: tries.attempts - 1,
                replaced: tries.replaced + 1,
                retry_at: Some(pass.now + pause),
                ..Tries::default()
            };
            pass.urge(Urgency::First);
            return Ok(Turn::Again(Ending::failed(Reason::Disruption, format!("{why} before it started")), None));
        }
        (Verdict::Unstarted(why), _) => (
            Ending::failed(
                Reason::StartTimeout,
                format!("{MAX_REPLACED} pods were removed before they started: {why}"),
            ),
            None,
        ),
        (Verdict::Disrupted(why), _) => (Ending::failed(Reason::Disruption, *why), Some(RetryCause::Disruption)),
        (Verdict::Stopped(why), _) => stopped(*why, command, launch),
        (Verdict::Exited(exit), _) if succeeded(command, exit) => {
            if let Some(at) = exit.at.filter(|_| pod.is_some_and(|pod| pod.may_be_evicted)) {
                if !pass.exceeded(at, EVICTION_NEWS) {
                    return Ok(Turn::Open(None));
                }
                pass.urge(Urgency::First);
            }
            (Ending::SUCCEEDED, None)
        }
        (Verdict::Exited(exit), _) => (failure(exit, pod), Some(RetryCause::Error)),
    };
    let code = if let Verdict::Exited(exit) = verdict { Some(exit.code) } else { exit_code };
    if let Some(pause) =
        cause.filter(|_| stop.is_none()).and_then(|cause| backoff(&command.settings.retry, cause, code, tries.attempts))
    {
        (tries.retry_at, tries.stuck_since) = (Some(pass.now + pause), None);
        pass.urge(Urgency::First);
        return Ok(Turn::Again(ending, code));
    }
    let collected = match pod.filter(|_| exit_code.is_some() && ending.phase != CommandPhase::Cancelled) {
        Some(pod) => outputs::collect(pass, run, command, &name, pod, ending.phase == CommandPhase::Succeeded),
        None => Ok(None),
    };
    let collected = match collected {
        // From the first refusal: the pod may have ended long before anyone asked for its log.
        Err(Hold::Wait(Reason::OutputUnreadable, why)) if has_waited(pass, tries, waiting::start_timeout(command)) => {
            fail(Reason::OutputUnreadable, why)
        }
        Ok(outputs) if ending == Ending::SUCCEEDED && pod.is_some_and(|pod| !pod.lagging) => {
            tries.stuck_since = None;
            Ok(outputs)
        }
        other => other,
    };
    Ok(Turn::Over(match collected {
        Ok(outputs) => Over { ending, exit_code: code, at, outputs },
        Err(Hold::End(fault)) => Over {
            ending: if ending == Ending::SUCCEEDED { fault } else { ending },
            exit_code: code,
            at,
            outputs: None,
        },
        Err(Hold::Wait(Reason::Running, _)) => return Ok(Turn::Open(None)),
        Err(hold) => return Err(hold),
    }))
}

/// The verdict, after a fresh read wherever it rests on something being absent from a cache.
fn confirmed<'a>(pass: &mut Pass, name: &str, launch: Option<&'a Launch>) -> Planned<Verdict<'a>> {
    let verdict = verdict::of(launch);
    if matches!(verdict, Verdict::NoPod | Verdict::Lost(_)) {
        pass.read(Lookup::Launch(name.into(), launch.and_then(|it| it.job.as_ref()).map_or(0, |job| job.version)))?;
    }
    let stop = launch
        .and_then(|launch| launch.job.as_ref())
        .filter(|job| job.suspended && !job.had_pod)
        .and_then(|job| job.stop);
    Ok(match (verdict, stop) {
        (Verdict::NoPod, Some(Stop::Uninstalled)) => Verdict::Unstarted("Baton was uninstalled"),
        (Verdict::NoPod, Some(stop)) if stop != Stop::Lost => Verdict::Stopped(stop),
        (verdict, _) => verdict,
    })
}

/// A pod that has vanished from the API may run on until its grace period is over, and its Job
/// may make another.
fn has_certainly_stopped(pass: &mut Pass, name: &str, launch: Option<&Launch>, tries: &mut Tries) -> Planned<bool> {
    if let Some(job) = launch.and_then(|launch| launch.job.as_ref()).filter(|job| job.is_active() && job.stop.is_none())
    {
        pass.write("stop the Job", pods::stop_job(name, job, Stop::Lost))?;
    }
    let pod = launch.and_then(Launch::pod);
    if pod.is_some_and(|pod| pod.ambiguous || !pod.gone && pod.main == Container::Lost) {
        return Ok(true);
    }
    if !tries.lost && pod.is_none_or(|pod| pod.gone) {
        tries.lost = true;
        pass.urge(Urgency::First);
    }
    let others_live = launch.is_some_and(|launch| launch.own_pods().any(|pod| pod.is_live() && !pod.gated));
    Ok(has_waited(pass, tries, pod.map_or(GRACE, |pod| pod.grace)) && !others_live)
}

/// Whether the result has been in doubt for this long.
fn has_waited(pass: &mut Pass, tries: &mut Tries, limit: SignedDuration) -> bool {
    let since = *tries.stuck_since.get_or_insert(pass.second());
    pass.exceeded(since, limit)
}

fn stopping(pod: Option<&PodView>) -> String {
    let Some(pod) = pod else { return "waiting for its Job to stop".into() };
    let why = pod.interruption.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
    format!("waiting for pod {} to stop{why}", pod.name)
}

fn stopped(why: Stop, command: &Command, launch: Option<&Launch>) -> (Ending, Option<RetryCause>) {
    let ending = match why {
        Stop::Timeout => {
            let limit = command.settings.timeout.as_ref().map(ToString::to_string).unwrap_or_default();
            Ending::failed(Reason::Timeout, format!("stopped after its timeout of {limit}"))
        }
        Stop::StartTimeout => {
            let trouble = launch.and_then(waiting::trouble).map(|(_, why)| format!(": {why}")).unwrap_or_default();
            // The kubelet finishes a pull, and starts the container, before it looks at a deadline.
            let began = |pod: &PodView| matches!(&pod.main, Container::Ended(exit) if !exit.never_ran);
            let late =
                if launch.and_then(Launch::pod).is_some_and(began) { "; it began later, and was stopped" } else { "" };
            let limit = waiting::start_timeout(command);
            Ending::failed(Reason::StartTimeout, format!("did not start within {limit:#}{trouble}{late}"))
        }
        other => return (command::stopped(other), None),
    };
    (ending, Some(RetryCause::Timeout))
}

fn succeeded(command: &Command, exit: &Exit) -> bool {
    let codes = if command.success_exit_codes.is_empty() { &[0][..] } else { &command.success_exit_codes };
    exit.container == keys::MAIN_CONTAINER && !exit.never_ran && codes.contains(&exit.code)
}

fn failure(exit: &Exit, pod: Option<&PodView>) -> Ending {
    // The kubelet goes on to `main` even if the agent's image cannot be pulled.
    if let Some((reason, why)) = pod.and_then(|pod| pod.trouble.as_ref()).filter(|_| exit.never_ran) {
        return Ending::failed(*reason, why);
    }
    let who = if exit.container == keys::MAIN_CONTAINER {
        String::new()
    } else {
        format!("init container {}: ", exit.container)
    };
    let (reason, hint) = match exit.code {
        _ if exit.out_of_memory => (Reason::OOMKilled, " (OOMKilled: it ran out of memory)"),
        _ if exit.never_ran => (Reason::Error, " (it could not be started)"),
        141 => {
            (Reason::Error, " (SIGPIPE: under pipefail, a pipeline fails when its reader stops early, as head does)")
        }
        _ => (Reason::Error, ""),
    };
    let said = if exit.message.is_empty() { String::new() } else { format!(": {}", exit.message.trim()) };
    Ending::failed(reason, format!("{who}exit code {}{hint}{said}", exit.code))
}

/// The pause before the next attempt, if `retry` allows one.
fn backoff(retry: &Retry, cause: RetryCause, code: Option<i32>, attempts: u32) -> Option<SignedDuration> {
    let listed = cause != RetryCause::Error
        || retry.exit_codes.is_empty()
        || code.is_some_and(|it| retry.exit_codes.contains(&it));
    let first = Duration::of(&retry.backoff).unwrap_or(defaults::BACKOFF);
    let longest = Duration::of(&retry.max_backoff).unwrap_or(defaults::MAX_BACKOFF.max(first));
    (attempts <= retry.limit.unwrap_or(0) && listed && (retry.causes.is_empty() || retry.causes.contains(&cause)))
        .then(|| first.saturating_mul(1 << attempts.saturating_sub(1).min(30)).min(longest))
}

#[cfg(test)]
mod tests {
    use RetryCause::{Disruption, Error, Timeout};

    use super::*;

    #[test]
    fn retries_follow_their_limit_causes_codes_and_backoff() {
        let table = [
            ("{}", Error, 1, None),
            ("{limit: 2}", Error, 1, Some(10)),
            ("{limit: 2}", Timeout, 2, Some(20)),
            ("{limit: 2}", Error, 3, None),
            ("{limit: 999}", Error, 999, Some(300)),
            ("{limit: 9, backoff: 1s, maxBackoff: 3s}", Error, 3, Some(3)),
            ("{limit: 9, backoff: 1h}", Error, 2, Some(3600)),
            ("{limit: 1, exitCodes: [7]}", Error, 1, Some(10)),
            ("{limit: 1, exitCodes: [8]}", Error, 1, None),
            ("{limit: 1, exitCodes: [8]}", Disruption, 1, Some(10)),
            ("{limit: 1, causes: [Disruption]}", Error, 1, None),
        ];
        for (retry, cause, attempts, expected) in table {
            let pause = backoff(&serde_saphyr::from_str(retry).unwrap(), cause, Some(7), attempts);
            assert_eq!(pause.map(|pause| pause.as_secs()), expected, "{retry} after {attempts} x {cause:?}");
        }
    }
}
