//! What a reconcile needs besides the API server.

use jiff::Timestamp;

use super::api::Failure;
use crate::plan::{
    events::{Event, Transition},
    world::TaskView,
};

/// The world outside the API server.
pub trait Host {
    /// The time.
    fn now(&self) -> Timestamp;
    /// Random bytes that are fit for a key.
    fn entropy(&self) -> Result<[u8; 32], Failure>;
    /// Tells of something that has been stored.
    fn report(&self, report: Report<'_>);
}

/// Something that has happened to a Task.
pub struct Report<'a> {
    /// The Task.
    pub task: &'a TaskView,
    /// How its status changed.
    pub transition: Transition<'a>,
    /// The Events to create.
    pub events: Vec<Event>,
}
