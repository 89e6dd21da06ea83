//! Plain data: all that the planner knows, and all that it can ask for.

mod job;
mod pod;
mod record;
pub mod report;
mod responses;
mod snapshot;
mod task;
mod template;
mod write;

pub use job::*;
pub use pod::*;
pub use record::*;
pub use report::Report;
pub use responses::*;
pub use snapshot::*;
pub use task::*;
pub use template::*;
pub use write::*;
