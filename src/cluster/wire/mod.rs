//! Objects as the API server sends them, read only as far as Baton needs.
//!
//! Reading whole Jobs and pods, with their managed fields, would be most of the operator's work.

mod container;
mod event;
mod job;
mod meta;
mod pod;
mod task;
mod template;
mod untrusted;

pub use event::Event;
pub use job::Job;
pub use meta::{LimitRange, List, Meta, Object, Reference, version};
pub use pod::Pod;
pub use task::Task;
pub use template::Template;
