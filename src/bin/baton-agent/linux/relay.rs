//! Carries the wrapper's report to the agent's container, so that `main`'s log and message stay the command's.
//!
//! The wrapper holds a Unix socket open for as long as it lives, so its death needs no polling to be seen.

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use baton_operator::agent::envelope::Sealed;
use baton_operator::agent::layout;
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

/// How long one side waits for the other to do its part.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long the wrapper waits for the relay to exit.
const LINGER: Duration = Duration::from_secs(2);

/// The `postStart` hook: copies the agent for `main`, and holds `main` back until the relay listens.
pub fn install(root: &Path) -> Result<()> {
    let copy = root.join(layout::SHARED).join(layout::BINARY);
    env::current_exe()
        .and_then(|agent| fs::copy(agent, &copy))
        .and_then(|_| fs::set_permissions(&copy, Permissions::from_mode(0o555)))
        .with_context(|| format!("cannot copy the agent to {}", copy.display()))?;
    // The relay was started before this hook, so there is hardly ever a wait.
    let started = Instant::now();
    while !socket(root).exists() {
        ensure!(started.elapsed() < PATIENCE, "the relay does not listen");
        thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

/// Waits for the wrapper's report. `main` starts after the hook has ended, so this never ends before the hook.
pub fn receive(root: &Path) -> Result<Sealed> {
    let socket = socket(root);
    let mut term = Signals::new([SIGTERM]).context("cannot catch TERM")?;
    let listener = listen(&socket).with_context(|| format!("cannot listen on {}", socket.display()))?;
    // Only the first caller is heard. On TERM an empty call queues up: behind a live wrapper, or in place of one.
    thread::spawn(move || term.forever().next().map(|_| UnixStream::connect(socket)));

    let (mut wrapper, _) = listener.accept().context("cannot accept the wrapper")?;
    let mut bytes = Vec::new();
    wrapper.read_to_end(&mut bytes).context("cannot read the report")?;
    // Left for this process's exit to close, which is what the wrapper waits for.
    std::mem::forget(wrapper);
    postcard::from_bytes(&bytes).ok().context("no outputs: the command was killed, or never started")
}

/// The socket takes its name only once any user may connect to it.
fn listen(socket: &Path) -> std::io::Result<UnixListener> {
    let draft = socket.with_extension("new");
    let listener = UnixListener::bind(&draft)?;
    fs::set_permissions(&draft, Permissions::from_mode(0o666))?;
    fs::rename(&draft, socket)?;
    Ok(listener)
}

/// The wrapper's end of the socket.
pub struct Connection(UnixStream);

impl Connection {
    /// Tells the relay that the wrapper lives.
    pub fn open(root: &Path) -> Result<Self> {
        let stream = UnixStream::connect(socket(root)).context("cannot reach the agent's container")?;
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

fn socket(root: &Path) -> PathBuf {
    root.join(layout::SHARED).join("relay")
}
