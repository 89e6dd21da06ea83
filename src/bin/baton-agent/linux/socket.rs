//! The Unix sockets through which the agent's processes in different containers talk.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use baton_operator::agent::layout;

pub fn path(root: &Path, name: impl AsRef<Path>) -> PathBuf {
    root.join(layout::SHARED).join(name)
}

/// The socket takes its name only once any user may connect to it.
pub fn listen(socket: &Path) -> Result<UnixListener> {
    let draft = socket.with_extension("new");
    let listening = UnixListener::bind(&draft).and_then(|listener| {
        fs::set_permissions(&draft, Permissions::from_mode(0o666))?;
        fs::rename(&draft, socket).map(|()| listener)
    });
    listening.with_context(|| format!("cannot listen on {}", socket.display()))
}
