//! Where the agent's files are in a pod.

/// The folder that holds all the paths below.
pub const ROOT: &str = "/baton.run";
/// The folder that the command writes its outputs to.
pub const OUTPUTS: &str = "outputs";
/// The folder that only the wrapper and the relay share.
pub const SHARED: &str = "agent";
/// The agent's copy of itself, in [`SHARED`].
pub const BINARY: &str = "baton-agent";
/// The folder that holds the [`KEY_FILE`].
pub const KEY_FOLDER: &str = "seal";
/// The attempt's key, as raw bytes.
pub const KEY_FILE: &str = "key";
/// The termination message of the agent's container.
pub const MESSAGE: &str = "message";
/// The folder that holds the command's script.
pub const SCRIPTS: &str = "/baton.run/script";
/// The termination message of `main`, where Kubernetes has it by default.
pub const TERMINATION_LOG: &str = "/dev/termination-log";
/// The line that `main`'s `preStop` hook adds to its termination message.
pub const STOP_MARK: &str = "baton.run/told-to-stop";

/// The path of the agent's copy of itself, which `main` runs under.
pub fn wrapper() -> String {
    format!("{ROOT}/{SHARED}/{BINARY}")
}
