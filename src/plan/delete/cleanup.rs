//! Whether a Task that is being deleted has `Delete` commands to run, and from which spec.

use crate::{
    api::TaskStatus,
    plan::{
        blocked::Blocked,
        common::{record, requests},
        world::{Record, World},
    },
    spec::{Compiled, Step},
};

/// The spec whose `Delete` commands are to run, and the Task's record. The spec is the present one or, if that is
/// invalid, the latest run's.
pub fn find<'w>(world: &World<'w>, status: &TaskStatus) -> Result<Option<(&'w Compiled, Record)>, Blocked> {
    if requests::skips_cleanup(world) || status.journal.never_ran {
        return Ok(None);
    }
    let spec = match world.spec {
        Ok(spec) => Some(&**spec),
        Err(_) => record::intact(world, status)?.and_then(|stored| record::spec_of_latest_run(world, status, stored)),
    };
    match spec.filter(|spec| spec.steps.iter().any(Step::is_cleanup)) {
        Some(spec) => Ok(Some((spec, record::intact_or_new(world, status)?))),
        None => Ok(None),
    }
}
