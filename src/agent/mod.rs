//! What the operator shares with the agent, which runs inside a command's pod and carries its outputs out.
//!
//! The agent itself is in `src/bin/baton-agent`. It needs Linux, and the CLI must build without it.

pub mod envelope;
pub mod layout;
