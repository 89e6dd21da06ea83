//! One attempt at a command or item, as pure functions of what is stored: its state, its Job and its pod.
//!
//! `classify` says what a pod shows, `machine` says what to do next, and `retry` says what follows a result.

pub mod additions;
mod classify;
mod endings;
pub mod facts;
pub mod format_1;
mod interruption;
pub mod machine;
pub mod retry;
mod startup;
#[cfg(test)]
mod tests;
