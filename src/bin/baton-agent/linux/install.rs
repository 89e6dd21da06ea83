//! The `postStart` hook of the agent's containers.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use baton_operator::agent::layout;

/// How long the hook waits for its own container's process.
const PATIENCE: Duration = Duration::from_secs(30);

/// Copies the agent for the command's containers, and holds them back until this container listens on its socket.
pub fn install(root: &Path, socket: &Path) -> Result<()> {
    let copy = root.join(layout::SHARED).join(layout::BINARY);
    // A pod with steps and outputs has two containers with this hook.
    if !copy.exists() {
        env::current_exe()
            .and_then(|agent| fs::copy(agent, &copy))
            .and_then(|_| fs::set_permissions(&copy, Permissions::from_mode(0o555)))
            .with_context(|| format!("cannot copy the agent to {}", copy.display()))?;
    }
    // The container was started before this hook, so there is hardly ever a wait.
    let started = Instant::now();
    while !socket.exists() {
        ensure!(started.elapsed() < PATIENCE, "nothing listens on {}", socket.display());
        thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
