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
}

impl Collector {
    /// Reads the key now, so that a wrapped command whose outputs would be lost does not start.
    pub fn new(root: &Path, comma_separated_names: &OsStr) -> Result<Self> {
        let path = root.join(layout::KEY_FOLDER).join(layout::KEY_FILE);
        let key = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self {
            key: key.try_into().ok().with_context(|| format!("{} is not a key of 32 bytes", path.display()))?,
            folder: root.join(layout::OUTPUTS),
            names: comma_separated_names.to_string_lossy().split_terminator(',').map(str::to_owned).collect(),
        })
    }

    /// Seals the outputs as they are now.
    pub fn seal(&self) -> Result<Sealed> {
        envelope::seal(&self.key, &self.report()).context("cannot seal the outputs")
    }

    fn report(&self) -> Report {
        let mut outputs = BTreeMap::new();
        let mut room = MAX_OUTPUT_BYTES;
        for name in &self.names {
            let found = read(&self.folder.join(name), room + 1).unwrap_or_else(|error| match error.kind() {
                io::ErrorKind::NotFound => Found::Missing,
                _ => Found::Unreadable,
            });
            if let Found::Value(value) = &found {
                let Some(left) = room.checked_sub(value.len()) else {
                    return Report::TooLarge { largest: self.largest().unwrap_or(name).clone() };
                };
                room = left;
            }
            outputs.insert(name.clone(), found);
        }
        Report::Outputs(outputs)
    }

    fn largest(&self) -> Option<&String> {
        self.names.iter().max_by_key(|name| fs::symlink_metadata(self.folder.join(name)).map_or(0, |file| file.len()))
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
