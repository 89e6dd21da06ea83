//! Writes one container's log to the terminal or to a file.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use console::{Color, style};
use jiff::Timestamp;

use super::Args;
use crate::{
    api::keys,
    cli::{
        remote,
        view::text::{self, clean, clean_log},
    },
    spec::digest,
};

const COLORS: [Color; 5] = [Color::Cyan, Color::Green, Color::Yellow, Color::Blue, Color::Magenta];

/// Whose log it is.
#[derive(Clone, Copy, PartialEq)]
pub struct Source<'a> {
    pub command: &'a str,
    pub item: Option<u32>,
    pub attempt: u32,
    pub container: &'a str,
}

/// Where one attempt's lines go.
pub struct Sink<'a> {
    args: &'a Args,
    prefix: String,
    file: Option<(PathBuf, BufWriter<File>)>,
    /// The time of the newest line.
    pub last: Option<Timestamp>,
}

impl<'a> Sink<'a> {
    pub fn open(args: &'a Args, source: Source) -> Result<Self> {
        let Source { command, item, attempt, container } = source;
        let label = remote::label(command, item, attempt, container);
        let color = COLORS[usize::from(digest::hash(&[label.as_bytes()])[0]) % COLORS.len()];
        let prefix = style(format!("{} |", clean(&label))).fg(color).to_string();
        let create = |folder: &PathBuf| {
            let item = item.map(|index| format!(".item-{index}")).unwrap_or_default();
            let container = if container == keys::MAIN_CONTAINER { String::new() } else { format!(".{container}") };
            let path = folder.join(format!("{command}{item}.attempt-{attempt}{container}.log"));
            let file = fs::create_dir_all(folder).and_then(|()| File::create(&path));
            anyhow::Ok((
                path.clone(),
                BufWriter::new(file.with_context(|| format!("cannot write {}", path.display()))?),
            ))
        };
        Ok(Self { args, prefix, file: args.dir.as_ref().map(create).transpose()?, last: None })
    }

    /// Writes a line that starts with its time, unless an earlier reading brought it.
    pub fn write(&mut self, stamped: &[u8], seen: Option<Timestamp>) -> io::Result<()> {
        let space = stamped.iter().position(|byte| *byte == b' ').unwrap_or(0);
        let time: Option<Timestamp> = str::from_utf8(&stamped[..space]).ok().and_then(|time| time.parse().ok());
        if seen.is_some() && time <= seen {
            return Ok(());
        }
        self.last = self.last.max(time);
        let line = if time.is_some() && !self.args.timestamps { &stamped[space + 1..] } else { stamped };
        self.write_plain(line)
    }

    /// Writes a line as it is.
    pub fn write_plain(&mut self, line: &[u8]) -> io::Result<()> {
        match &mut self.file {
            Some((_, file)) => file.write_all(line),
            None if self.args.raw => io::stdout().write_all(line),
            None => writeln!(io::stdout(), "{} {}", self.prefix, clean_log(line)),
        }
    }

    pub fn close(self) -> Result<()> {
        let Some((path, mut file)) = self.file else { return Ok(io::stdout().flush()?) };
        file.flush().with_context(|| format!("cannot write {}", path.display()))?;
        text::print([clean(&path.display().to_string())])
    }
}
