//! The status of a TaskTemplate.

use jiff::Timestamp;

use super::fit;
use crate::{
    api::{Condition, ConditionType, Reason, TaskTemplateStatus, Truth},
    plan::{time::whole_second, world::TemplateView},
    spec::describe_problems,
};

/// The status of a template that this many Tasks include.
pub fn template_status(view: &TemplateView, used_by: u32, now: Timestamp) -> TaskTemplateStatus {
    let problems = &view.template.problems;
    let is_valid = problems.is_empty();
    let condition = |kind, holds| {
        let status = if holds { Truth::True } else { Truth::False };
        let unchanged = view.status.conditions.iter().find(|old| old.kind == kind && old.status == status);
        Condition {
            kind,
            status,
            reason: if is_valid { Reason::Valid } else { Reason::InvalidSpec },
            message: fit::clean(&describe_problems(problems)),
            observed_generation: view.generation,
            last_transition_time: unchanged.map_or(whole_second(now), |old| old.last_transition_time),
        }
    };
    let conditions = vec![condition(ConditionType::Ready, is_valid), condition(ConditionType::Stalled, !is_valid)];
    TaskTemplateStatus { observed_generation: view.generation, conditions, used_by }
}
