//! Carries the wrapper's report to the agent's container, so that `main`'s log and message stay the command's.
//!
//! The wrapper holds a Unix socket open for as long as it lives, so its death needs no polling to be seen.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use baton_operator::agent::{envelope::Sealed, layout};
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

use super::socket;

/// How long the wrapper waits for the relay to take the report.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long the wrapper waits for the relay to exit.
const LINGER: Duration = Duration::from_secs(2);

/// Waits for the wrapper's report. `main` starts after the hook has ended, so this never ends before the hook.
pub fn receive(root: &Path) -> Result<Sealed> {
    let socket = socket::path(root, layout::RELAY_SOCKET);
    let mut term = Signals::new([SIGTERM]).context("cannot catch TERM")?;
    let listener = socket::listen(&socket)?;
    // Only the first caller is heard. On TERM an empty call queues up: behind a live wrapper, or in place of one.
    thread::spawn(move || term.forever().next().map(|_| UnixStream::connect(socket)));

    let (mut wrapper, _) = listener.accept().context("cannot accept the wrapper")?;
    let mut bytes = Vec::new();
    wrapper.read_to_end(&mut bytes).context("cannot read the report")?;
    // Left for this process's exit to close, which is what the wrapper waits for.
    std::mem::forget(wrapper);
    postcard::from_bytes(&bytes).ok().context("no outputs: the command was killed, or never started")
}

/// The wrapper's end of the socket.
pub struct Connection(UnixStream);

impl Connection {
    /// Tells the relay that the wrapper lives.
    pub fn open(root: &Path) -> Result<Self> {
        let stream = UnixStream::connect(socket::path(root, layout::RELAY_SOCKET))
            .context("cannot reach the agent's container")?;
        stream.set_write_timeout(Some(PATIENCE))?;
        stream.set_read_timeout(Some(LINGER))?;
        Ok(Self(stream))
    }

    /// Hands over the report and lets the relay exit first, so that the kubelet sees both ends in one poll.
    pub fn send(mut self, sealed: &Sealed) -> Result<()> {
        self.0
            .write_all(&postcard::to_vec(sealed)?)
            .and_then(|()| self.0.shutdown(Shutdown::Write))
            .context("cannot hand the outputs to the agent's container")?;
        // A slow relay has the report all the same.
        let _ = self.0.read_to_end(&mut Vec::new());
        Ok(())
    }
}
