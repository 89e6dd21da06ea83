//! Reads the output files and seals what it finds.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use baton_operator::agent::envelope::{self, Found, Key, MAX_OUTPUT_BYTES, Report, Sealed};
use baton_operator::agent::layout;

/// All that it takes to report a command's outputs.
pub struct Collector {
    key: Key,
    folder: PathBuf,
    names: Vec<String>,
    /// The one among them that is standard output.
    stdout: Option<String>,
}

impl Collector {
    /// Reads the key now, so that a wrapped command whose outputs would be lost does not start.
    pub fn new(root: &Path, comma_separated_names: &OsStr) -> Result<Self> {
        let path = root.join(layout::KEY_FOLDER).join(layout::KEY_FILE);
        let key = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let names = comma_separated_names.to_string_lossy();
        let names = names.split_terminator(',');
        Ok(Self {
            key: key.try_into().ok().with_context(|| format!("{} is not a key of 32 bytes", path.display()))?,
            folder: root.join(layout::OUTPUTS),
            stdout: names.clone().find_map(|name| name.strip_prefix(layout::STDOUT_MARK)).map(str::to_owned),
            names: names.map(|name| name.trim_start_matches(layout::STDOUT_MARK).to_owned()).collect(),
        })
    }

    pub fn takes_stdout(&self) -> bool {
        self.stdout.is_some()
    }

    /// Seals the outputs as they are now, with the command's standard output if that is one of them.
    pub fn seal_with(&self, stdout: Option<Vec<u8>>) -> Result<Sealed> {
        envelope::seal(&self.key, &self.report(stdout.unwrap_or_default())).context("cannot seal the outputs")
    }

    fn report(&self, stdout: Vec<u8>) -> Report {
        let mut outputs = BTreeMap::new();
        let mut room = MAX_OUTPUT_BYTES;
        for name in &self.names {
            let found = if self.is_stdout(name) {
                Ok(Found::Value(stdout.clone()))
            } else {
                read(&self.folder.join(name), room + 1)
            };
            let found = found.unwrap_or_else(|error| match error.kind() {
                io::ErrorKind::NotFound => Found::Missing,
                _ => Found::Unreadable,
            });
            if let Found::Value(value) = &found {
                let Some(left) = room.checked_sub(value.len()) else {
                    return Report::TooLarge { largest: self.largest(&stdout).unwrap_or(name).clone() };
                };
                room = left;
            }
            outputs.insert(name.clone(), found);
        }
        Report::Outputs(outputs)
    }

    fn is_stdout(&self, name: &String) -> bool {
        self.stdout.as_ref() == Some(name)
    }

    fn largest(&self, stdout: &[u8]) -> Option<&String> {
        let file_size = |name: &String| fs::symlink_metadata(self.folder.join(name)).map_or(0, |file| file.len());
        self.names.iter().max_by_key(|name| if self.is_stdout(name) { stdout.len() as u64 } else { file_size(name) })
    }
}

fn read(path: &Path, limit: usize) -> io::Result<Found> {
    if !fs::symlink_metadata(path)?.is_file() {
        return Ok(Found::NotAFile);
    }
    // A sidecar may swap the file after that look, so the open neither follows nor blocks, and is checked again.
    let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    if !file.metadata()?.is_file() {
        return Ok(Found::NotAFile);
    }
    let mut value = Vec::new();
    file.take(limit as u64).read_to_end(&mut value)?;
    Ok(Found::Value(value))
}
