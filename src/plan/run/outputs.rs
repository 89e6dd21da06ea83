//! Getting a command's outputs out of its pod.

use jiff::SignedDuration;

use super::Going;
use crate::{
    agent::envelope::{self, Found, MAX_OUTPUT_BYTES, Report},
    api::{Command, Ending, OutputSource, Reason, keys},
    plan::{
        attempt::additions,
        pass::{Hold, Pass, Planned, fail},
        world::{ContainerView, Fact, Lookup, PodView},
    },
    render::{Attempt, Data},
};

/// How long the agent may outlive `main` before it is told to stop.
const AGENT_GRACE: SignedDuration = SignedDuration::from_secs(5);

/// What has come of collecting.
pub enum Collected {
    /// The outputs, if there are any.
    Outputs(Option<Data>),
    /// They are wrong, or cannot be had.
    Fault(Ending),
    /// The agent is still at work.
    AgentRunning {
        /// It will not end unless the pod is stopped.
        must_be_stopped: bool,
        /// It takes longer than usual.
        is_late: bool,
    },
    /// The node does not hand out a log, for this reason. It may recover.
    LogRefused(String),
}

/// Collects the outputs of an attempt whose `main` has ended. Unless `strict`, what is missing is left out.
pub fn collect(
    pass: &mut Pass,
    run: &Going,
    command: &Command,
    job: &str,
    pod: &PodView,
    strict: bool,
) -> Planned<Collected> {
    if pod.container(keys::AGENT_CONTAINER).is_some_and(ContainerView::is_running) && !pod.is_over() && !pod.gone {
        let is_late = is_late(pass, pod);
        let is_stuck = pod.has_lingering_container() || !pod.has_running_sidecar() && is_late;
        return Ok(Collected::AgentRunning { must_be_stopped: is_stuck && !pod.has_stop_deadline(), is_late });
    }
    match read(pass, run, command, job, pod, strict) {
        Ok(outputs) => Ok(Collected::Outputs(outputs)),
        Err(Hold::End(fault)) => Ok(Collected::Fault(fault)),
        Err(Hold::Wait(_, why)) if strict && !pod.gone => Ok(Collected::LogRefused(why)),
        Err(Hold::Wait(_, why)) => Ok(Collected::Fault(Ending::failed(Reason::OutputUnreadable, why))),
        Err(Hold::Replan) => Err(Hold::Replan),
    }
}

fn read(
    pass: &mut Pass,
    run: &Going,
    command: &Command,
    job: &str,
    pod: &PodView,
    strict: bool,
) -> Planned<Option<Data>> {
    let wants = |source| command.outputs.iter().any(|output| output.source == source);
    let report = wants(OutputSource::File).then(|| report(pass, run, job, pod));
    let printed = wants(OutputSource::Log).then(|| pass.read(Lookup::Markers(pod.name.clone())));
    let mut files = match report.transpose()? {
        Some(Report::Outputs(files)) => files,
        Some(Report::TooLarge { largest }) => return too_large(&largest),
        None => Default::default(),
    };
    let printed = printed.transpose()?;

    let mut data = Data::new();
    for output in &command.outputs {
        let name = &output.name;
        let found = match (output.source, printed) {
            (OutputSource::Log, Some(Fact::Markers(lines))) => lines.get(name).cloned().map(Found::Value),
            _ => files.remove(name),
        };
        let (reason, fault) = match (found.unwrap_or(Found::Missing), output.source) {
            (Found::Value(value), _) => {
                data.insert(name.clone(), if output.exact { value } else { without_line_end(value) });
                continue;
            }
            (Found::Missing, _) if output.optional => continue,
            (Found::Missing, OutputSource::File) => {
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
        if strict {
            return fail(reason, format!("output {name} {fault}"));
        }
    }
    match data.iter().max_by_key(|(_, value)| value.len()) {
        Some((largest, _)) if data.values().map(Vec::len).sum::<usize>() > MAX_OUTPUT_BYTES => too_large(largest),
        _ => Ok((strict || !data.is_empty()).then_some(data)),
    }
}

fn report(pass: &mut Pass, run: &Going, job: &str, pod: &PodView) -> Planned<Report> {
    let key = Attempt::seal_key(&run.record.key, job);
    let Some(exit) = pod.container(keys::AGENT_CONTAINER).and_then(ContainerView::exit) else {
        return fail(Reason::OutputUnreadable, "Baton's agent did not run to its end");
    };
    if let Some(report) = envelope::open_message(&key, &exit.message) {
        return Ok(report);
    }
    match pass.read(Lookup::AgentLog(pod.name.clone()))? {
        Fact::AgentLog(log) => envelope::open_log(&key, log).or_else(|_| {
            let why = additions::agent_failure(pod).map(|why| format!(": {why}")).unwrap_or_default();
            fail(Reason::OutputUnreadable, format!("Baton's agent left no whole report of the outputs{why}"))
        }),
        _ => Err(Hold::Replan),
    }
}

fn is_late(pass: &mut Pass, pod: &PodView) -> bool {
    pod.main_exit().is_some_and(|exit| exit.at.is_none_or(|at| pass.exceeded(at, AGENT_GRACE)))
}

fn too_large<T>(largest: &str) -> Planned<T> {
    fail(Reason::OutputTooLarge, format!("its outputs are larger than 900 KiB together; the largest is {largest}"))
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
