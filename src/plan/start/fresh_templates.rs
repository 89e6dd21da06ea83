//! Makes sure that a run starts with the templates as they are now.
//!
//! Someone who fixes a template and then asks for a run expects the fix. The two changes come by different watches,
//! so the cache may have only the second.

use jiff::SignedDuration;

use crate::{
    api::Reason,
    plan::{
        blocked::{Blocked, Wait, all, unless_waiting},
        common::calls,
        world::World,
    },
    spec::TemplateId,
};

const LOOK_AGAIN: SignedDuration = SignedDuration::from_secs(1);

/// Succeeds once the cache has the present version of each template that the Task follows.
pub fn require(world: &World) -> Result<(), Blocked> {
    let followed = world.task.relations.includes.iter().filter(|wanted| wanted.version.is_none());
    all(followed.map(|wanted| require_one(world, &wanted.id))).map(drop)
}

fn require_one(world: &World, id: &TemplateId) -> Result<(), Blocked> {
    // Without it in the cache, this is a `resume` from the record's copy.
    let Some(cached) = world.neighbours.template(id) else { return Ok(()) };
    let Some(present) = unless_waiting(calls::get_template(world, id))? else { return Ok(()) };
    let is_cached = present.map(|object| &object["metadata"]).is_some_and(|meta| {
        meta["uid"] == cached.uid && meta["generation"].as_i64().is_some_and(|it| it <= cached.generation)
    });
    if is_cached {
        return Ok(());
    }
    let wait = Wait::new(Reason::Settling, format!("template {id} has just changed"));
    Err(wait.retry_at(world.now + LOOK_AGAIN).into())
}
