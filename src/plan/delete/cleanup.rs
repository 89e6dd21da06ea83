//! Whether a Task that is being deleted has `Delete` commands to run, and from which spec.

use crate::{
    api::{Cause, Command, CommandPhase, Outcome, RunOn, TaskStatus},
    plan::{
        blocked::{Blocked, unless_waiting},
        common::{record, requests},
        world::{Record, World},
    },
    spec::{Compiled, CompiledCommand, words::few},
};

/// The spec whose `Delete` commands are to run, and the Task's record. The spec is the present one or, if that is
/// invalid, the latest run's.
pub fn find<'w>(world: &World<'w>, status: &TaskStatus) -> Result<Option<(&'w Compiled, Record)>, Blocked> {
    if requests::skips_cleanup(world) || status.journal.never_ran || status.journal.is_expired {
        return Ok(None);
    }
    match spec_to_run(world, status)?.filter(|spec| spec.commands.iter().any(CompiledCommand::is_cleanup)) {
        Some(spec) => Ok(Some((spec, record::intact_or_new(world, status)?))),
        None => Ok(None),
    }
}

fn spec_to_run<'w>(world: &World<'w>, status: &TaskStatus) -> Result<Option<&'w Compiled>, Blocked> {
    Ok(match world.spec {
        Ok(spec) => Some(&**spec),
        Err(_) => record::intact(world, status)?.and_then(|stored| record::spec_of_latest_run(world, status, stored)),
    })
}

/// Names the `Delete` commands that the deletion calls for and that have not succeeded, if there are any.
pub fn unfinished(world: &World, status: &TaskStatus) -> Result<Option<String>, Blocked> {
    let Some(run) = status.run.as_ref().filter(|_| !status.journal.never_ran && !status.journal.is_expired) else {
        return Ok(None);
    };
    let has_succeeded = |name: &str| {
        let by_itself = status.commands.get(name).is_some_and(|command| command.phase == CommandPhase::Succeeded);
        run.cause == Cause::Deletion && (by_itself || run.outcome == Some(Outcome::Succeeded))
    };
    let commands: Vec<Command> = match unless_waiting(spec_to_run(world, status))?.flatten() {
        Some(spec) => spec.commands.iter().map(|command| command.definition.clone()).collect(),
        None => world.task.parsed_spec().map(|spec| spec.commands).unwrap_or_default(),
    };
    let unfinished = commands.iter().filter(|it| it.run_on == RunOn::Delete && !has_succeeded(&it.name));
    let names: Vec<&str> = unfinished.map(|command| command.name.as_str()).collect();
    Ok((!names.is_empty()).then(|| few(names)))
}
