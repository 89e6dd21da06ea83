//! Gets a command's outputs out of its pod: from the agent's sealed report, or from between markers in its log.

use jiff::{SignedDuration, Timestamp};

use super::{active_run::ActiveRun, attempt::additions, progress::CommandError};
use crate::{
    agent::envelope::{self, Found, MAX_OUTPUT_BYTES, Report},
    api::{Command, Ending, Output, OutputSource, Reason, keys},
    plan::{
        blocked::{Blocked, Wait, both},
        common::calls,
        time::deadline,
        world::{ContainerState, ContainerView, PodView},
    },
    render::{self, Data},
};

/// How long the agent may outlive `main` before it is told to stop.
const AGENT_GRACE: SignedDuration = SignedDuration::from_secs(5);

/// Whether all the declared outputs must be there. Those of a command that failed need not be.
#[derive(Clone, Copy, PartialEq)]
pub enum Completeness {
    Required,
    NotRequired,
}

/// What has come of collecting.
pub enum Collected<'a> {
    /// The outputs, if there are any.
    Outputs(Option<Data>),
    /// They are wrong, or cannot be had.
    Fault(Ending),
    /// The agent is still at work.
    AgentRunning(RunningAgent<'a>),
    /// The node does not hand out a log, or is behind with its report. It may recover.
    LogRefused(Wait),
}

/// An agent that is still running after `main` has ended.
pub struct RunningAgent<'a> {
    pub pod: &'a PodView,
    /// It will not end unless the pod is stopped.
    pub must_be_stopped: bool,
    /// When it will have taken longer than usual. `None` if it has.
    pub late_at: Option<Timestamp>,
}

/// Collects the outputs from the pod of this Job, whose `main` has ended.
pub fn collect<'a>(
    run: &ActiveRun,
    command: &Command,
    job: &str,
    pod: &'a PodView,
    completeness: Completeness,
) -> Result<Collected<'a>, Blocked> {
    if let Some(agent) = running_agent(pod, run.world.now) {
        return Ok(Collected::AgentRunning(agent));
    }
    let is_worth_waiting = completeness == Completeness::Required && !pod.gone;
    match read(run, command, job, pod, completeness) {
        Ok(outputs) => Ok(Collected::Outputs(outputs)),
        Err(CommandError::Fatal(fault)) => Ok(Collected::Fault(fault)),
        Err(CommandError::Blocked(Blocked::Waits(wait))) if is_worth_waiting => Ok(Collected::LogRefused(wait)),
        Err(CommandError::Blocked(Blocked::Waits(wait))) => {
            Ok(Collected::Fault(Ending::failed(Reason::OutputUnreadable, wait.message)))
        }
        Err(CommandError::Blocked(needs)) => Err(needs),
    }
}

/// The outputs of an item go into JSON arrays, so they must be text.
pub fn require_text(collected: Collected) -> Collected {
    let Collected::Outputs(Some(outputs)) = &collected else { return collected };
    let Some((name, _)) = outputs.iter().find(|(_, value)| str::from_utf8(value).is_err()) else { return collected };
    let why = format!("output {name} is not UTF-8, so it has no place in a JSON array");
    Collected::Fault(Ending::failed(Reason::OutputInvalid, why))
}

fn running_agent(pod: &PodView, now: Timestamp) -> Option<RunningAgent<'_>> {
    let is_running = pod.container(keys::AGENT_CONTAINER).is_some_and(ContainerView::is_running);
    if !is_running || pod.is_over() || pod.gone {
        return None;
    }
    let main_ended_at = pod.main_exit().and_then(|exit| exit.at);
    let late_at = main_ended_at.map(|time| deadline(time, AGENT_GRACE)).filter(|time| now < *time);
    // Kubernetes stops the agent after the other sidecars, but never stops an injected plain container.
    let is_stuck = pod.has_lingering_container() || late_at.is_none() && !pod.has_running_sidecar();
    Some(RunningAgent { pod, must_be_stopped: is_stuck && !pod.has_stop_deadline(), late_at })
}

fn read(
    run: &ActiveRun,
    command: &Command,
    job: &str,
    pod: &PodView,
    completeness: Completeness,
) -> Result<Option<Data>, CommandError> {
    let has_printed_outputs = command.outputs.iter().any(|output| output.source == OutputSource::Log);
    let files = command.has_sealed_outputs().then(|| match agent_report(run, job, pod)? {
        Report::Outputs(files) => Ok(files),
        Report::TooLarge { largest } => Err(too_large(&largest)),
    });
    let printed = has_printed_outputs.then(|| Ok(calls::get_printed_outputs(run.world, &pod.name)?));
    let (files, printed) = both(files.transpose(), printed.transpose())?;
    let mut files = files.unwrap_or_default();

    let mut outputs = Data::new();
    for output in &command.outputs {
        let found = match output.source {
            OutputSource::File | OutputSource::Stdout => files.remove(&output.name),
            OutputSource::Log => printed.and_then(|lines| lines.get(&output.name)).cloned().map(Found::Value),
        };
        match value_of(output, found.unwrap_or(Found::Missing)) {
            Ok(value) => outputs.extend(value.map(|value| (output.name.clone(), value))),
            Err(fault) if completeness == Completeness::Required => return Err(fault),
            Err(_) => {}
        }
    }
    let size: usize = outputs.values().map(Vec::len).sum();
    match outputs.iter().max_by_key(|(_, value)| value.len()) {
        Some((largest, _)) if size > MAX_OUTPUT_BYTES => Err(too_large(largest)),
        None if completeness == Completeness::NotRequired => Ok(None),
        _ => Ok(Some(outputs)),
    }
}

/// The value of an output; `None` for an optional one that is missing.
fn value_of(output: &Output, found: Found) -> Result<Option<Vec<u8>>, CommandError> {
    let name = &output.name;
    let (reason, fault) = match (found, output.source) {
        (Found::Value(value), _) => return Ok(Some(if output.exact { value } else { without_line_end(value) })),
        (Found::Missing, _) if output.optional => return Ok(None),
        (Found::Missing, OutputSource::File | OutputSource::Stdout) => {
            (Reason::OutputMissing, format!("was not written to $BATON_OUTPUTS/{name}"))
        }
        (Found::Missing, OutputSource::Log) => {
            (Reason::OutputMissing, format!("was not printed as {name}=... between the markers"))
        }
        (Found::NotAFile, _) => {
            (Reason::OutputInvalid, "is a symlink, a folder or something else that is no regular file".into())
        }
        (Found::Unreadable, _) => {
            (Reason::OutputInvalid, "cannot be read; make it readable, or set securityContext.runAsUser".into())
        }
    };
    Err(CommandError::failed(reason, format!("output {name} {fault}")))
}

/// The agent puts its report into its termination message or, if it is too large for that, into its log.
fn agent_report(run: &ActiveRun, job: &str, pod: &PodView) -> Result<Report, CommandError> {
    let key = render::seal_key(&run.record.key, job);
    let exit = match pod.container(keys::AGENT_CONTAINER).map(|agent| &agent.state) {
        Some(ContainerState::Ended(exit)) => exit,
        // A busy kubelet reports that a pod is over before it reports the end of each container.
        Some(ContainerState::Running { .. }) if !pod.gone => {
            let unreported = Wait::new(Reason::OutputUnreadable, "its node has not reported the end of Baton's agent");
            let log = calls::get_agent_log(run.world, &pod.name)?;
            return envelope::open_log(&key, log).map_err(|_| Blocked::from(unreported).into());
        }
        _ => return Err(CommandError::failed(Reason::OutputUnreadable, "Baton's agent did not run to its end")),
    };
    if let Some(report) = envelope::open_message(&key, &exit.message) {
        return Ok(report);
    }
    envelope::open_log(&key, calls::get_agent_log(run.world, &pod.name)?).map_err(|_| {
        let why = additions::agent_failure(pod).map(|why| format!(": {why}")).unwrap_or_default();
        CommandError::failed(
            Reason::OutputUnreadable,
            format!("Baton's agent left no whole report of the outputs{why}"),
        )
    })
}

fn too_large(largest: &str) -> CommandError {
    let why = format!("its outputs are larger than 900 KiB together; the largest is {largest}");
    CommandError::failed(Reason::OutputTooLarge, why)
}

/// `echo` ends its line, and nobody means that as part of a password. Anything else stays as it is.
fn without_line_end(mut value: Vec<u8>) -> Vec<u8> {
    let text = str::from_utf8(&value).ok().and_then(|text| text.strip_suffix('\n'));
    let line = text.map(|text| text.strip_suffix('\r').unwrap_or(text)).filter(|line| !line.contains(['\n', '\0']));
    if let Some(length) = line.map(str::len) {
        value.truncate(length);
    }
    value
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_one_line_of_text_loses_its_line_end() {
        let trimmed: [(&[u8], &[u8]); 3] = [(b"a\n", b"a"), (b" a \r\n", b" a "), (b"\n", b"")];
        let untouched: [&[u8]; 6] = [b"", b"a", b"a\n\n", b"a\nb\n", b"\xff\n", b"\0\n"];
        for (written, kept) in trimmed.into_iter().chain(untouched.map(|value| (value, value))) {
            assert_eq!(super::without_line_end(written.into()), kept);
        }
    }
}
