//! Tells the edits of a Task from those of its templates.
//!
//! The journal has digests of what the Task itself said. They move on with each edit that leaves the resolved spec as
//! the latest run had it. Otherwise that edit would start a run later, when a template changes.

use super::trigger;
use crate::{
    api::{Cause, OwnDigests, Reason, TaskStatus, Trigger},
    plan::{common::templates, world::World},
    spec::{Compiled, canonical::Part},
};

/// The run that an edit may make due, while the templates that would tell are missing or may be about to change.
/// Until then the Task is not ready, and its dependents wait.
pub fn possible_cause(world: &World, status: &TaskStatus) -> Option<Cause> {
    let is_settling = templates::settling_until(world, status).is_some();
    let may_be_due = match world.spec {
        Ok(spec) => {
            let is_edited = |part| spec.is_edited_since(part, &status.journal.own_digests);
            is_settling && trigger::deciding_part(status, spec).is_some_and(is_edited)
        }
        Err(_) => {
            let trigger = world.task.relations.trigger;
            let runs_on_edits = trigger != Trigger::Manual && !trigger.is_used_up(status.last_success.is_some());
            let is_missing = matches!(world.template_obstacle, Some((Reason::TemplateNotFound, _)));
            runs_on_edits
                && !status.journal.past_unknown
                && (is_settling || is_missing)
                && templates::is_edited(world.task, status)
        }
    };
    // Under `Replace`, a run that is merely possible would cancel the active one.
    let cause = if status.run.is_none() { Cause::Created } else { Cause::SpecChange };
    (may_be_due && status.active_run().is_none()).then_some(cause)
}

/// The digests with the edits that start no run, if there are new ones.
pub fn advanced(world: &World, status: &TaskStatus, spec: &Compiled) -> Option<OwnDigests> {
    let earlier = &status.journal.own_digests;
    if *earlier == spec.own_digests || status.run.is_none() || templates::require_usable(world, status).is_err() {
        return None;
    }
    let digests = |part: Part| {
        let is_answered = !spec.is_edited_since(part, earlier) || spec.matches_latest_run(part, status);
        part.of(if is_answered { &spec.own_digests } else { earlier }).clone()
    };
    let advanced = OwnDigests {
        params: digests(Part::Params),
        work: digests(Part::Work),
        all_but_handlers: digests(Part::AllButHandlers),
        all: digests(Part::All),
    };
    (advanced != *earlier).then_some(advanced)
}

/// Whether the record lacks something that it must have before a template moves on: a copy of a `version` that the
/// Task asks for, or the digests that a restored Task would go by.
pub fn is_record_behind(world: &World, status: &TaskStatus, spec: &Compiled) -> bool {
    let mut versioned =
        world.task.relations.includes.iter().zip(&spec.templates).filter(|(it, _)| it.version.is_some());
    let lacks_copy = versioned.any(|(_, template)| !status.journal.recorded_templates.contains(&template.digest));
    let has_advanced = status.journal.own_digests != world.stored_status.journal.own_digests;
    // The commands were moved into a template during the latest run.
    let has_no_copy =
        status.run.is_some() && status.journal.recorded_templates.is_empty() && !spec.templates.is_empty();
    world.template_obstacle.is_none() && (lacks_copy || has_advanced || has_no_copy)
}
