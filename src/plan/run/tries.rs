//! Carries out the steps of an attempt's state machine, and takes its result as far as its outputs and its Job.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1::JobStatus;

use super::{
    Going, command, gather,
    outputs::{self, Collected},
};
use crate::{
    api::{AttemptState, CommandPhase, Ending, Kind, Reason, Tries, keys},
    plan::{
        Urgency,
        attempt::{self, Attempt, Note, Step as Next, additions, retry},
        fit,
        pass::{Hold, Pass, Planned},
        pods, values,
        world::{JobView, Launch, Lookup, PodView, Write},
    },
    render::{
        Data,
        job_status::{self, AttemptResult},
    },
    spec::Step,
};

/// A pod that starts within this long of its Job leaves no time to swap its input Secret, which saves a read.
const PROMPT_START: SignedDuration = SignedDuration::from_secs(2);
const SWAPPED: &str = "someone replaced its input Secret";

/// Where the attempts stand.
pub enum Turn {
    /// An attempt is open, with what is worth saying about it.
    Open(Note),
    /// The last one has ended, and another follows after a pause.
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

/// Limits how many of a `forEach`'s waiting items ask for a pod at once. Their pods are alike, so one refusal answers
/// for all, and each success lets one more ask.
#[derive(Default)]
pub struct PodRequests {
    unanswered: usize,
    refusal: Option<String>,
}

/// Follows the attempts at a command or, with `index`, at one of its items.
pub fn follow(
    pass: &mut Pass,
    run: &Going,
    step: &Step,
    index: Option<u32>,
    tries: &mut Tries,
    requests: &mut PodRequests,
) -> Planned<Turn> {
    let run_stop = run.stop_for(step).map(command::stopped);
    if !tries.is_open() {
        let over = |ending| Turn::Over(Over { ending, exit_code: None, at: None, outputs: None });
        return Ok(run_stop.map_or(Turn::Between, over));
    }
    let name = pass.owner.job_name(&run.record.key, run.number, &step.command.name, index, tries.launches());
    let absent = Launch::default();
    let launch = pass.world.launches.get(&name).map_or(&absent, |launch| launch);
    if is_incomplete(launch) {
        pass.read(Lookup::Launch(name.clone()))?;
    }
    if tries.state == AttemptState::Started {
        tries.state = attempt::format_1::stopping_state(launch).unwrap_or(AttemptState::Started);
    }
    let (state, task_uid, key) = (&tries.state.clone(), &pass.world.task.uid, &run.record.key);
    let attempt = Attempt { command: &step.command, state, launch, run_stop, task_uid, key, now: pass.now };
    let follower = Follower { run, step, is_item: index.is_some(), name: &name, attempt: &attempt };
    follower.take(pass, attempt::next_step(&attempt), tries, requests)
}

/// Whether the cache lacks a Job or pod that should exist. No decision rests on that without a read past the cache.
fn is_incomplete(launch: &Launch) -> bool {
    let has_pod = launch.pod().is_some_and(|pod| !pod.gone);
    launch.present_job().is_none_or(|job| {
        let needs_no_pod = job.managed && job.permit.is_none() && launch.pod().is_none();
        !has_pod && !needs_no_pod
    })
}

/// One open attempt, within one plan.
struct Follower<'a> {
    run: &'a Going<'a>,
    step: &'a Step,
    is_item: bool,
    /// The name of its Job.
    name: &'a str,
    attempt: &'a Attempt<'a>,
}

impl Follower<'_> {
    fn take(&self, pass: &mut Pass, next: Next, tries: &mut Tries, requests: &mut PodRequests) -> Planned<Turn> {
        match next {
            Next::Wait { state, note, until } => {
                until.into_iter().for_each(|time| pass.wake(time));
                tries.state = state;
                Ok(Turn::Open(note))
            }
            Next::Enter(state, note) => {
                tries.state = state;
                pass.urge(Urgency::First);
                Ok(Turn::Open(note))
            }
            Next::Queue(job) => {
                if !job.shown_suspended {
                    self.show(pass, job, &job_status::suspended(pass.second()))?;
                }
                tries.state = AttemptState::Pending { deadline: None };
                Ok(Turn::Open(Some((Reason::Queued, format!("Job {} is suspended, as by a queue", self.name)))))
            }
            Next::CreatePod(job) => {
                let refusal = self.create_pod(pass, job, requests)?;
                self.take(pass, attempt::pod_refused(self.attempt, &refusal), tries, requests)
            }
            Next::StartPod(job, _) if self.is_input_swapped(pass, job, pass.now)? => {
                let result =
                    AttemptResult { never_started: true, ..Ending::failed(Reason::Disruption, SWAPPED).into() };
                self.end(pass, result, tries)
            }
            Next::StartPod(job, pod) => self.start_pod(pass, job, pod).map(|()| Turn::Open(None)),
            Next::ShowReady(job) => self.show(pass, job, &job_status::ready()).map(|()| Turn::Open(None)),
            Next::StopPod(pod, note) => pods::stop(pass, self.attempt.launch, pod).map(|()| Turn::Open(note)),
            Next::End(result) => self.end(pass, result, tries),
        }
    }

    fn show(&self, pass: &mut Pass, job: &JobView, status: &JobStatus) -> Planned<()> {
        pass.write(
            "write the status of its Job",
            Write::JobStatus(self.name.into(), pods::job_status_patch(job, status)),
        )
    }

    /// Asks for the pod. Once that has worked the next plan finds it, so this passes only with a refusal.
    fn create_pod(&self, pass: &mut Pass, job: &JobView, requests: &mut PodRequests) -> Planned<String> {
        let write = Write::CreatePod {
            job: self.name.into(),
            job_uid: job.uid.clone(),
            template: job.template.clone().unwrap_or_default(),
        };
        let has_waited = matches!(self.attempt.state, AttemptState::Pending { .. }) && !job.shown_suspended;
        if has_waited && !pass.world.facts.written.contains_key(&write.id()) {
            if let Some(refusal) = &requests.refusal {
                return Ok(refusal.clone());
            }
            requests.unanswered += 1;
            if requests.unanswered > pass.world.facts.pods_created + 1 {
                return Err(Hold::Replan);
            }
        }
        let refusal = match pass.attempt(write)? {
            Err(refusal) => refusal.message.clone(),
            Ok(()) => "its pod lost Baton's label or its owner on the way in".into(),
        };
        Ok(requests.refusal.insert(refusal).clone())
    }

    fn start_pod(&self, pass: &mut Pass, job: &JobView, pod: &PodView) -> Planned<()> {
        let permit = job.permit.is_none().then(|| {
            let status = job_status::permitted(&pod.permit(), job.started_at.unwrap_or(pass.second()));
            let mut patch = pods::job_status_patch(job, &status);
            // The Job must still be as it was seen: not suspended, and with no other pod's permit.
            patch["metadata"]["resourceVersion"] = job.version.to_string().into();
            patch
        });
        let signature = attempt::signature(self.attempt.key, pod);
        pass.write(
            "let its pod through Baton's scheduling gate",
            Write::StartPod { job: self.name.into(), permit, uid: pod.uid.clone(), signature },
        )
    }

    /// Whether the input Secret no longer holds what Baton put there, for a pod that can read it from `read_at` on.
    fn is_input_swapped(&self, pass: &mut Pass, job: &JobView, read_at: Timestamp) -> Planned<bool> {
        let Some(name) = job.input_secret.as_ref().filter(|_| read_at > job.created_at + PROMPT_START) else {
            return Ok(false);
        };
        let (key, run, command) = (self.attempt.key, self.run.number, &self.step.command.name);
        let secret = pass.bundle(&Kind::SECRET, name)?;
        let is_genuine = |data| pass.owner.input_name(key, run, command, self.name, data) == *name;
        Ok(pass.owner.owns(name) && secret.is_some_and(|secret| !is_genuine(&secret.data)))
    }

    /// Decides on a retry, collects the outputs of a last attempt, and stores the result in the Job's status.
    fn end(&self, pass: &mut Pass, mut result: AttemptResult, tries: &mut Tries) -> Planned<Turn> {
        let launch = self.attempt.launch;
        let started_at = launch.pod().and_then(PodView::main_exit).and_then(|exit| exit.started_at);
        if let Some((job, started_at)) = launch.job.as_ref().zip(started_at)
            && self.is_input_swapped(pass, job, started_at)?
        {
            result.ending = Ending::failed(Reason::JobLost, SWAPPED);
        }
        let ending = match retry::after(self.attempt, tries, &result) {
            retry::Sequel::Again(next) => {
                self.record(pass, &result)?;
                *tries = next;
                pass.urge(Urgency::First);
                return Ok(Turn::Again(result.ending, result.exit_code));
            }
            retry::Sequel::Final(ending) => ending,
        };
        let (ending, outputs) = match self.collect(pass, &result, &ending, tries)? {
            Collected::Outputs(outputs) => (ending, outputs),
            Collected::Fault(fault) if ending == Ending::SUCCEEDED => (fault, None),
            Collected::Fault(_) if self.has_recorded_result() => (ending, None),
            Collected::Fault(fault) => (additions::with_output_fault(ending, &fault), None),
            Collected::AgentRunning { is_late, .. } => {
                let why =
                    format!("it has ended, and waits for container {} to hand over its outputs", keys::AGENT_CONTAINER);
                return Ok(Turn::Open(is_late.then_some((Reason::Stopping, why))));
            }
            Collected::LogRefused(why) => return Ok(Turn::Open(Some((Reason::OutputUnreadable, why)))),
        };
        // A Job that says `Complete` must not be all that is left of a command with outputs.
        let stored = outputs
            .clone()
            .filter(|_| !self.is_item)
            .map_or(Ok(()), |outputs| values::store_outputs(pass, self.run.number, &self.step.command.name, outputs));
        let (ending, outputs) = match stored {
            Err(Hold::Wait(..)) if self.attempt.run_stop.is_some() => (command::unpublished(), None),
            stored => stored.map(|()| (ending, outputs))?,
        };
        if !result.never_started {
            result.ending = ending.clone();
        }
        self.record(pass, &result)?;
        Ok(Turn::Over(Over { ending, exit_code: result.exit_code, at: result.at, outputs }))
    }

    /// Gets the outputs out of the pod, and keeps the attempt's state in step with that.
    fn collect(
        &self,
        pass: &mut Pass,
        result: &AttemptResult,
        ending: &Ending,
        tries: &mut Tries,
    ) -> Planned<Collected> {
        let (command, strict) = (&self.step.command, *ending == Ending::SUCCEEDED);
        if command.outputs.is_empty() || ending.phase == CommandPhase::Cancelled || result.never_started {
            return Ok(Collected::Outputs(None));
        }
        // A command's outputs are stored before its Job says `Complete`, so its pod is not needed again.
        if strict
            && !self.is_item
            && self.has_recorded_result()
            && let Some(stored) = values::outputs(pass, self.run.number, &command.name)?
        {
            return Ok(Collected::Outputs(Some(stored.clone())));
        }
        let Some(pod) = self.attempt.launch.pod().filter(|pod| pod.main_exit().is_some()) else {
            let lost = Ending::failed(Reason::JobLost, "it ran, but its outputs were lost with its pod");
            return Ok(Collected::Fault(lost));
        };
        let collected = outputs::collect(pass, self.run, command, self.name, pod, strict)?;
        if let Collected::Outputs(Some(outputs)) = &collected
            && let Some(fault) = gather::unfit(outputs).filter(|_| self.is_item)
        {
            return Ok(Collected::Fault(fault));
        }
        let collecting = |deadline| AttemptState::Collecting { deadline };
        let ended_by_itself = matches!(ending.reason, None | Some(Reason::Error | Reason::OOMKilled));
        match (&collected, &tries.state) {
            (Collected::AgentRunning { must_be_stopped: true, .. }, state) => {
                if ended_by_itself && !matches!(state, AttemptState::Collecting { .. }) {
                    tries.state = collecting(None);
                    pass.urge(Urgency::First);
                } else {
                    pass.write("stop the pod", pods::stop_leftovers(pod))?;
                }
            }
            // A run that is being stopped has no use for the outputs.
            (Collected::LogRefused(_), _) if self.attempt.run_stop.is_some() => {
                return Ok(Collected::Fault(command::unpublished()));
            }
            (Collected::LogRefused(why), AttemptState::Collecting { deadline: Some(deadline) }) => {
                let gave_up = Collected::Fault(Ending::failed(Reason::OutputUnreadable, why));
                return Ok(if pass.reached(*deadline) { gave_up } else { collected });
            }
            // From the first refusal: the pod may have ended long before anyone asked for its log.
            (Collected::LogRefused(_), _) => {
                tries.state = collecting(Some(attempt::deadline(pass.second(), attempt::start_timeout(command))));
            }
            (Collected::Outputs(_), AttemptState::Collecting { .. }) => tries.state = collecting(None),
            _ => {}
        }
        Ok(collected)
    }

    fn has_recorded_result(&self) -> bool {
        self.attempt.launch.job.as_ref().is_some_and(|job| job.result.is_some())
    }

    /// Stores the result before anything acts on it, since a pod's status can still change: in the Job's status or,
    /// without a Job of Baton's, in the Task's.
    fn record(&self, pass: &mut Pass, result: &AttemptResult) -> Planned<()> {
        if self.has_recorded_result() {
            return Ok(());
        }
        let Some(job) = self.attempt.launch.present_job().filter(|job| job.managed) else {
            pass.urge(Urgency::First);
            return Ok(());
        };
        let ending = Ending { message: fit::clean(&result.ending.message), ..result.ending.clone() };
        let write = pods::finish_job(self.name, job, &AttemptResult { ending, ..result.clone() }, pass.second());
        pass.write("write the status of its Job", write)
    }
}
