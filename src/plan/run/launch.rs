//! Making Jobs, within the limits on how many.

use super::{Going, environment, inputs::Inputs, job_size};
use crate::{
    api::{AttemptState, CommandPhase, Reason, Tries},
    plan::{
        attempt,
        pass::{ASK_AGAIN, Hold, Pass, Planned, fail, wait},
        world::Write,
    },
    render::{Attempt, MAX_INPUT_BYTES},
    spec::{Item, Step},
};

/// The most Jobs that one pass makes before other Tasks get their turn.
const PER_PASS: usize = 50;
/// A large Job counts as one more in its plan for each this many bytes of variables.
const BYTES_PER_JOB: usize = 32 * 1024;
/// The most items of one Task that have started and not ended, which bounds its status.
pub const MAX_OPEN_ITEMS: usize = 1000;

/// How many more Jobs each limit allows.
#[derive(Default)]
pub struct Slots {
    parallelism: usize,
    operator: usize,
    pass: usize,
    pub items: usize,
}

impl Slots {
    pub fn count(pass: &Pass, run: &Going) -> Self {
        let running = run.states.iter().filter(|state| state.phase == CommandPhase::Running && state.ended.is_none());
        let (mut open, mut items) = (0, 0);
        for state in running {
            let unfinished =
                state.items.iter().flat_map(|items| items.unfinished().into_iter().map(|index| items.tries(index)));
            let tries: Vec<Tries> = unfinished.collect();
            items += tries.len();
            open += tries.iter().chain([&state.tries]).filter(|tries| tries.is_open()).count();
        }
        let open = open.saturating_sub(run.ungathered.values().sum());
        Self {
            parallelism: run.spec.spec.parallelism.map_or(usize::MAX, |limit| (limit as usize).saturating_sub(open)),
            operator: pass.world.neighbours.allowance(&pass.world.task.key),
            pass: PER_PASS.saturating_sub(pass.world.facts.launched),
            items: MAX_OPEN_ITEMS.saturating_sub(items),
        }
    }
}

/// Passes if a Job may be made now.
pub fn await_slot(pass: &mut Pass, run: &Going) -> Planned<()> {
    if pass.world.task.deleted_at.is_none() && pass.world.task.relations.suspend {
        return wait(Reason::Suspended, "suspend is true");
    }
    if run.slots.parallelism == 0 {
        return wait(Reason::WaitingForSlot, "spec.parallelism is used up");
    }
    if run.slots.operator == 0 {
        pass.wants_slot = true;
        return wait(Reason::WaitingForSlot, "the operator's cap on running Jobs is reached");
    }
    if run.slots.pass == 0 {
        // After a refusal the next ones would be refused too.
        let refused = pass.world.facts.written.values().any(Result::is_err);
        pass.wake(if refused { pass.now + ASK_AGAIN } else { pass.now });
        return wait(Reason::WaitingForSlot, "waiting for its turn");
    }
    Ok(())
}

/// Whether a command or item that has had a Job, or has asked for one, needs one now.
pub fn is_due(pass: &mut Pass, tries: &Tries) -> bool {
    !tries.is_open() && tries.retry_at().is_none_or(|at| pass.reached(at))
}

/// A restored copy of a parked record carries on, so it must say otherwise before anything starts.
pub fn unpark(pass: &mut Pass, run: &Going) -> Planned<()> {
    if !run.record.parked {
        return Ok(());
    }
    let mut record = run.record.clone();
    record.parked = false;
    pass.save(record)?;
    pass.commit_first()
}

/// Asks for the next Job of a command or item. The next plan adopts the Job.
pub fn next(
    pass: &mut Pass,
    run: &mut Going,
    step: &Step,
    inputs: &Inputs,
    item: Option<&Item>,
    tries: &mut Tries,
) -> Planned<()> {
    await_slot(pass, run)?;
    unpark(pass, run)?;
    let report = step.command.run_on.is_handler().then(|| run.report(step));
    let attempt = Attempt {
        owner: &pass.owner,
        uid: &pass.world.task.uid,
        namespace: &pass.world.task.key.namespace,
        spec: &run.spec.spec,
        command: &step.command,
        key: &run.record.key,
        run: run.number,
        attempt: tries.attempts + 1,
        launch: tries.launches() + 1,
        item,
        inputs: &inputs.values,
        fingerprint: &inputs.fingerprint,
        failed: &run.failed_names().join(","),
        report: report.as_ref(),
        claim: pass.status.journal.claim.as_deref(),
    };
    let bytes = job_size::variable_bytes(&attempt);
    if bytes > job_size::MAX_BYTES {
        let why = format!("each container gets every param and input, which makes {bytes} bytes; the limit is 3 MiB");
        return fail(Reason::PodRefused, why);
    }
    let rendered = attempt.render(&pass.world.settings.render);
    if let Some(size) = rendered.secret.as_ref().map(|secret| secret.size()).filter(|size| *size > MAX_INPUT_BYTES) {
        return fail(Reason::InputTooLarge, format!("the script and inputs come to {size} bytes; the limit is 1 MiB"));
    }
    let outcome = environment::check(pass, &rendered).and_then(|()| pass.attempt(Write::Launch(Box::new(rendered))));
    let slots = &mut run.slots;
    if outcome == Err(Hold::Replan) {
        (slots.parallelism, slots.operator) = (slots.parallelism - 1, slots.operator - 1);
        slots.pass = slots.pass.saturating_sub(1 + bytes / BYTES_PER_JOB);
    }
    let message = match outcome? {
        Err(refusal) if refusal.is_invalid() => return fail(Reason::PodRefused, &refusal.message),
        Err(refusal) => refusal.message.as_str(),
        Ok(()) => "its Job lost Baton's labels on the way in",
    };
    pass.wake(pass.now + ASK_AGAIN);
    let refused = |deadline| AttemptState::JobRefused { deadline };
    match attempt::refused(&step.command, &tries.state, message, pass.now, refused) {
        attempt::Refusal::Wait(state, reason) => {
            tries.state = state;
            wait(reason, message)
        }
        attempt::Refusal::GiveUp(ending) => Err(Hold::End(ending)),
    }
}
