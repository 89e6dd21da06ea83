//! Whether a command would do the same as it did in an earlier run.
//!
//! A fingerprint is stored as one text. Its first part is what `resume` compares. A command with a `cache` may have
//! a second, since that compares fewer params and more sources.

use std::fmt;

use super::active_run::ActiveRun;
use crate::{
    api::{Cause, CommandStatus, Duration},
    plan::{
        admit::rerun,
        blocked::{Blocked, all},
        common::values,
        start::resume,
    },
    spec::{
        digest,
        sources::{self, Source},
    },
};

const SEPARATOR: char = '+';

/// Digests of a command's definition and of what it reads.
pub struct Fingerprint {
    /// See `resume::plain_fingerprint`.
    for_resume: String,
    /// The same with the record's key, for each of the command's digests. Format 1 has keyed ones only.
    keyed: Vec<String>,
    /// `None` without a `cache`, and where `for_resume` serves for both.
    for_cache: Option<String>,
}

impl Fingerprint {
    /// That of the command at this index, whose inputs and items have these `values`.
    pub fn of(run: &ActiveRun, index: usize, values: &[&[u8]]) -> Result<Self, Blocked> {
        let command = run.command(index);
        let keyed: Vec<String> = command.digests().map(|definition| keyed(run, definition, values)).collect();
        let for_resume = resume::plain_fingerprint(command).unwrap_or_else(|| keyed[0].clone());
        Ok(Self { for_resume, keyed, for_cache: for_cache(run, index)? })
    }

    /// The fingerprint that the command goes on with if its earlier result is kept. `None` if that is not.
    pub fn if_kept(&self, run: &ActiveRun, index: usize) -> Option<String> {
        let earlier = &run.states[index];
        let (for_resume, for_cache) = match earlier.fingerprint.split_once(SEPARATOR) {
            Some((for_resume, for_cache)) => (for_resume, Some(for_cache)),
            None => (earlier.fingerprint.as_str(), None),
        };
        let is_same = self.for_resume == for_resume || self.keyed.iter().any(|keyed| keyed == for_resume);
        let is_cached =
            is_fresh(run, index, earlier) && self.for_cache.as_deref().map_or(is_same, |it| for_cache == Some(it));
        // The second part stays that of the run which made the result.
        (is_cached || run.cause == Cause::Resume && is_same).then(|| joined(&self.for_resume, for_cache))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&joined(&self.for_resume, self.for_cache.as_deref()))
    }
}

fn joined(for_resume: &str, for_cache: Option<&str>) -> String {
    for_cache.map_or_else(|| for_resume.into(), |for_cache| format!("{for_resume}{SEPARATOR}{for_cache}"))
}

fn keyed(run: &ActiveRun, definition: &str, values: &[&[u8]]) -> String {
    digest::hex(digest::keyed(&run.record.key, &[&[definition.as_bytes()], values].concat()), 8)
}

/// Whether the command has a `cache`, and a whole result that is young enough for it.
fn is_fresh(run: &ActiveRun, index: usize, earlier: &CommandStatus) -> bool {
    let Some((cache, finished_at)) = run.command(index).definition.cache.as_ref().zip(earlier.finished_at) else {
        return false;
    };
    Duration::of(&cache.max_age).is_none_or(|max_age| run.world.now < finished_at + max_age)
}

/// A digest of the definition, the params that the `cache` names, and all that `InputChange` would watch.
fn for_cache(run: &ActiveRun, index: usize) -> Result<Option<String>, Blocked> {
    let command = run.command(index);
    if command.definition.cache.is_none()
        || command.cache_digest.is_none() && sources::all(&command.definition).is_empty()
    {
        return Ok(None);
    }
    let states = all(rerun::watched_reads(run.spec, [command]).into_iter().map(|(source, key)| {
        let data = match source {
            // The command gets the copy that the run made when it started.
            Source::Outputs { .. } => values::read_copy(run.world, &run.owner, run.number, &source.to_string())?,
            _ => values::read_source(run.world, &source)?,
        };
        Ok::<_, Blocked>(
            data.and_then(|data| rerun::content_digest(&run.record.key, data, key.as_ref())).unwrap_or_default(),
        )
    }))?;
    let states: Vec<&[u8]> = states.iter().map(String::as_bytes).collect();
    Ok(Some(keyed(run, command.cache_digest.as_ref().unwrap_or(&command.digest), &states)))
}
