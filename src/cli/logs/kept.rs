//! The logs that a Run has kept, for pods that are gone or whose node does not answer.

use anyhow::Result;

use super::{
    Args,
    sink::{Sink, Source},
};
use crate::{
    api::{KeptLog, RunResult},
    cli::{remote, view::text},
    spec::syntax,
};

pub fn source(log: &KeptLog) -> Source<'_> {
    Source { command: &log.command, item: log.item, attempt: log.attempt, container: &log.container }
}

/// Those that the arguments ask for, by command and attempt.
pub fn wanted<'a>(args: &Args, result: &'a RunResult) -> Vec<&'a KeptLog> {
    // The names become part of a path, and a Run can be edited.
    let has_valid_names =
        |log: &&KeptLog| syntax::dns_label(&log.command).and(syntax::dns_label(&log.container)).is_ok();
    let is_wanted = |log: &&KeptLog| {
        args.wants(&log.command, log.item, log.attempt) && args.container.as_ref().is_none_or(|it| *it == log.container)
    };
    let mut logs: Vec<&KeptLog> = result.logs.iter().filter(has_valid_names).filter(is_wanted).collect();
    let position = |log: &KeptLog| result.commands.iter().position(|command| command.name == log.command);
    logs.sort_by_cached_key(|log| (position(log), log.item, log.attempt));
    logs
}

pub fn print(args: &Args, log: &KeptLog) -> Result<()> {
    let label = text::clean(&remote::label(&log.command, log.item, log.attempt, &log.container));
    if let Some(error) = &log.error {
        text::warn(format_args!("{label}: its log could not be kept: {}", text::clean(error)));
        return Ok(());
    }
    if log.is_cut {
        text::note(format_args!("{label}: only the end of its log was kept"));
    }
    let lines: Vec<&str> = log.text.split_inclusive('\n').collect();
    let skipped = args.tail.map_or(0, |tail| lines.len().saturating_sub(tail as usize));
    let mut sink = Sink::open(args, source(log))?;
    lines[skipped..].iter().try_for_each(|line| sink.write_plain(line.as_bytes()))?;
    sink.close()
}
