//! Outputs that a command prints: `<name>=<value>` between two marker lines.

use crate::{agent::envelope::MAX_OUTPUT_BYTES, render::Data};

const BEGIN: &[u8] = b"----- BEGIN OUTPUT -----";
const END: &[u8] = b"----- END OUTPUT -----";

/// Picks the outputs from a log, line by line. A later value replaces an earlier one.
#[derive(Default)]
pub struct Markers {
    /// What has been printed since a begin marker. It counts once the end marker comes.
    open: Option<Data>,
    found: Data,
}

impl Markers {
    /// The outputs in a log.
    pub fn parse(log: &[u8]) -> Data {
        let mut markers = Self::default();
        log.split(|byte| *byte == b'\n').for_each(|line| markers.line(line.strip_suffix(b"\r").unwrap_or(line)));
        markers.found
    }

    /// A log without its output blocks. An end marker on its own ends a block that began before the log was rotated.
    pub fn strip(log: &[u8]) -> Vec<u8> {
        let (mut kept, mut is_in_block, mut has_seen_marker) = (Vec::new(), false, false);
        for line in log.split_inclusive(|byte| *byte == b'\n') {
            match line.trim_ascii() {
                END if !has_seen_marker => kept.clear(),
                BEGIN | END => {}
                _ if is_in_block => continue,
                _ => {
                    kept.extend(line);
                    continue;
                }
            }
            (is_in_block, has_seen_marker) = (line.trim_ascii() == BEGIN, true);
        }
        kept
    }

    fn line(&mut self, line: &[u8]) {
        match (line.trim_ascii(), &mut self.open) {
            (BEGIN, open) => *open = Some(Data::new()),
            (END, open) => self.found.extend(open.take().into_iter().flatten()),
            (_, Some(open)) => {
                if let Some(at) = line.iter().position(|byte| *byte == b'=')
                    && let Ok(name) = str::from_utf8(&line[..at])
                {
                    // One byte past the limit is enough to be refused.
                    open.insert(name.into(), line[at + 1..].iter().copied().take(MAX_OUTPUT_BYTES + 1).collect());
                }
            }
            (_, None) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_an_output_block_is_kept() {
        for (log, expected) in
            [("a\nB\nk=v\nE\nb\n", "a\nb\n"), ("a\nB\nk=v\n", "a\n"), ("k=v\nE\nb", "b"), ("B\nE\na\nE\nb", "a\nb")]
        {
            let log = log.replace('E', "----- END OUTPUT -----\r").replace('B', "----- BEGIN OUTPUT -----");
            assert_eq!(Markers::strip(log.as_bytes()), expected.as_bytes(), "{log}");
        }
    }

    #[test]
    fn only_lines_between_both_markers_count() {
        let log = "a=outside\nB\na=1\nb=x=y \r\nnoise\nE\nb=outside\nB\na=2\nc=\nE\nB\na=unfinished\n";
        let log = log.replace('B', "----- BEGIN OUTPUT -----").replace("\nE\n", "\n----- END OUTPUT -----\r\n");
        let expected = [("a", "2"), ("b", "x=y "), ("c", "")].map(|(name, value)| (name.to_owned(), value.into()));
        assert_eq!(Markers::parse(log.as_bytes()), Data::from(expected));
    }
}
