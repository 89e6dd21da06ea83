//! Takes in what a command writes to standard output, for an output with `source: Stdout`.
//!
//! It is a pipe and no file, so that `> /dev/stdout` adds to it and does not empty it.

use std::io::{self, PipeWriter, Read};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use baton_operator::agent::envelope::MAX_OUTPUT_BYTES;

/// How long to wait for the pipe's end after the command's. A process that it left behind may keep the pipe open.
const PATIENCE: Duration = Duration::from_secs(2);

/// The reading end.
pub struct Capture(Receiver<Vec<u8>>);

impl Capture {
    /// Also returns the end for the command.
    pub fn start() -> io::Result<(Self, PipeWriter)> {
        let (mut reader, writer) = io::pipe()?;
        let (on_chunk, chunks) = mpsc::channel();
        thread::spawn(move || {
            let (mut buffer, mut total) = (vec![0; 64 * 1024], 0);
            // What is past the limit is read all the same, or the command would hang.
            loop {
                let length = match reader.read(&mut buffer) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    Ok(0) | Err(_) => return,
                    Ok(length) => length,
                };
                if total <= MAX_OUTPUT_BYTES && on_chunk.send(buffer[..length].to_vec()).is_ok() {
                    total += length;
                }
            }
        });
        Ok((Self(chunks), writer))
    }

    /// All that was written, or somewhat more than the limit. The command must have ended.
    pub fn finish(self) -> Vec<u8> {
        let deadline = Instant::now() + PATIENCE;
        let next = || self.0.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        std::iter::from_fn(next).flatten().collect()
    }
}
