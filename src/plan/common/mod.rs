//! What several stages of a Task's life use. Nothing here changes the status.

pub mod calls;
pub mod lock;
pub mod ownership;
pub mod params;
pub mod pods;
pub mod record;
pub mod requests;
pub mod task_summary;
pub mod templates;
pub mod values;
