//! The agent that carries outputs out of a pod.
//!
//! It works only on Linux. `cargo install` builds every program of a crate, so elsewhere it builds, and says so.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::process::ExitCode;

#[cfg(target_os = "linux")]
mod linux;

#[cfg(target_os = "linux")]
fn main() -> ExitCode {
    linux::main(std::env::args_os().skip(1))
}

#[cfg(not(target_os = "linux"))]
fn main() -> ExitCode {
    eprintln!("baton-agent runs only on Linux, inside a command's pod. The command-line tool is `baton`.");
    ExitCode::FAILURE
}
