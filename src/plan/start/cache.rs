//! What a command's `cache` may keep of the run before. The rest is as for `resume`: see `resume.rs`.

use std::collections::BTreeMap;

use super::resume;
use crate::{
    api::{CommandStatus, Requests, TaskStatus, keys},
    plan::{
        blocked::{Blocked, all},
        common::values,
        world::{Record, World},
    },
    spec::Compiled,
};

/// The states, in the next run, of the commands whose earlier result may be kept.
pub fn candidates(
    world: &World,
    status: &TaskStatus,
    spec: &Compiled,
    record: &Record,
    requests: &Requests,
) -> Result<BTreeMap<String, CommandStatus>, Blocked> {
    let has_cache = |name: &str| spec.command(name).is_some_and(|command| command.definition.cache.is_some());
    let is_refused = requests.run.as_ref().is_some_and(|value| value.starts_with(keys::NO_CACHE));
    if is_refused || spec.commands.iter().all(|command| command.definition.cache.is_none()) {
        return Ok(BTreeMap::new());
    }
    let mut candidates = resume::candidates(world, status, spec, record)?;
    // A command that its `when` skips again is as it was, so the commands after it can be kept.
    let was_skipped = |earlier: &CommandStatus| earlier.finished_at.is_none() && earlier.items.is_none();
    candidates.retain(|name, earlier| was_skipped(earlier) || has_cache(name) && earlier.finished_at.is_some());

    let owner = world.owner(status);
    let with_outputs = candidates.iter().filter(|(_, earlier)| earlier.stored).map(|(name, _)| {
        let outputs = values::read_outputs(world, &owner, status.run_number(), name)?;
        Ok::<_, Blocked>(outputs.is_none().then(|| name.clone()))
    });
    for has_lost_outputs in all(with_outputs)?.into_iter().flatten() {
        candidates.remove(&has_lost_outputs);
    }
    Ok(candidates)
}
