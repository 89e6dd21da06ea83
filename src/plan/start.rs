//! Starting a run.

use std::collections::BTreeMap;

use super::{
    Record, Urgency, approvals, dependencies,
    events::Event,
    lock,
    pass::{Hold, Pass, Planned, all, wait},
    pods, preflight, recovery, requests, resume, run, trigger, values, watched,
    world::Write,
};
use crate::{
    api::{Cause, CommandPhase, CommandStatus, Kind, Outcome, Pending, Reason, Requests, Run, RunOn, Ticket, keys},
    render,
    spec::{
        Compiled, Step,
        canonical::{Form, Part},
        changes::changes,
    },
};

type Commands = BTreeMap<String, CommandStatus>;

/// Starts the pending run once nothing stands in its way.
pub fn start(pass: &mut Pass, spec: &Compiled) -> Planned<()> {
    let Some(pending) = pass.status.pending.clone() else { return Ok(()) };
    let ticket = pass.status.lock.take_if(|ticket| !ticket.held);
    let number = pass.status.run_number() + 1;
    if pending.cause == Cause::MarkSucceeded {
        return mark_succeeded(pass, spec, pending);
    }
    if requests::cancels(pass, number) {
        return cancel_unstarted(pass, spec, pending);
    }
    preflight::check(pass, spec)?;
    if spec.spec.suspend {
        return wait(Reason::Suspended, "a run is due, and suspend is true");
    }
    dependencies::check(pass, spec, pending.cause)?;
    pods::await_stopped(pass)?;
    let ticket = lock::acquire(pass, spec.spec.lock.as_ref(), ticket)?;
    let record = recovery::intact_or_new(pass)?;

    let resumed =
        if pending.cause == Cause::Resume { resume::candidates(pass, spec, &record)? } else { Commands::new() };
    resume::require_comparable(pass, &record, &resumed)?;
    let claim = workspace(pass, spec, number, !resumed.is_empty());
    let copies = [
        resume::carry_outputs(pass, &resumed, number),
        values::take_upstream(pass, spec, number),
        values::save_for_deletion(pass, spec, true),
    ];
    all(copies)?;
    let mut commands = each_command(spec, |_| CommandStatus::default());
    commands.extend(resumed);
    let beginning = Beginning { cause: pending.cause, requests: pending.requests, commands, claim: claim?, ticket };
    begin(pass, spec, record, beginning)
}

/// Starts the run of the `Delete` commands. The others stay as they ended, for `when` and for their outputs.
pub fn start_cleanup(pass: &mut Pass, spec: &Compiled, mut record: Record, ticket: Option<Ticket>) -> Planned<()> {
    let ticket = lock::acquire(pass, spec.spec.lock.as_ref(), ticket)?;
    let number = pass.status.run_number() + 1;
    let reuse = resume::workspace_exists(pass)?;
    let claim = workspace(pass, spec, number, reuse)?;
    let skipped = CommandStatus { phase: CommandPhase::Skipped, ..CommandStatus::default() };
    let mut commands =
        each_command(spec, |step| pass.status.commands.get(&step.command.name).unwrap_or(&skipped).clone());
    inherit_outputs(pass, spec, &mut commands, number)?;
    let cleanup = spec.steps.iter().filter(|step| step.is_cleanup());
    commands.extend(cleanup.map(|step| (step.command.name.clone(), CommandStatus::default())));
    if pass.world.spec.is_ok() {
        record.freeze(pass.world.task.spec.clone());
    }
    open(
        pass,
        spec,
        record,
        Beginning { cause: Cause::Deletion, requests: Requests::default(), commands, claim, ticket },
    )
}

fn mark_succeeded(pass: &mut Pass, spec: &Compiled, pending: Pending) -> Planned<()> {
    let record = recovery::intact_or_new(pass)?;
    let number = pass.status.run_number() + 1;
    let mut commands = each_command(spec, |step| {
        let phase = if step.command.run_on == RunOn::Success { CommandPhase::Succeeded } else { CommandPhase::Skipped };
        CommandStatus { phase, reason: Some(Reason::MarkedSucceeded), ..CommandStatus::default() }
    });
    all([inherit_outputs(pass, spec, &mut commands, number), values::save_for_deletion(pass, spec, true)])?;
    // Requests that were there at creation are all part of run 1. Later, a request for a run still stands.
    let (mut requests, mut later) = (pending.requests, None);
    if number > 1 && (requests.run.is_some() || requests.resume.is_some()) {
        let requests = Requests { run: requests.run.take(), resume: requests.resume.take(), ..Requests::default() };
        later = Some(Pending { cause: Cause::Request, requests, scheduled_for: None });
    }
    begin(pass, spec, record, Beginning { cause: pending.cause, requests, commands, claim: None, ticket: None })?;
    pass.status.pending = later;
    run::close(
        pass,
        spec,
        Outcome::Succeeded,
        Reason::MarkedSucceeded,
        "the spec was recorded as done, without running".into(),
    );
    Ok(())
}

/// Cancelling a run that waits to start uses up its number and runs nothing, not even `Always` commands.
fn cancel_unstarted(pass: &mut Pass, spec: &Compiled, pending: Pending) -> Planned<()> {
    let mut record = recovery::intact_or_new(pass)?;
    let resumed = resume::candidates(pass, spec, &record)?;
    if !resume::incomparable(pass.status.run_number(), &record, &resumed).is_empty() {
        // This run takes over the fingerprints of the one before it.
        record.key_since = pass.status.run_number() + 2;
    }
    let never_ran = pass.status.run.is_none() || pass.status.journal.never_ran;
    resume::carry_outputs(pass, &resumed, pass.status.run_number() + 1)?;
    let claim = pass.status.journal.claim.clone().filter(|_| !resumed.is_empty());
    let commands = each_command(spec, |step| {
        let earlier = resumed.get(&step.command.name).cloned().unwrap_or_default();
        CommandStatus { phase: CommandPhase::Cancelled, reason: Some(Reason::Cancelled), ..earlier }
    });
    begin(
        pass,
        spec,
        record,
        Beginning { cause: pending.cause, requests: pending.requests, commands, claim, ticket: None },
    )?;
    pass.status.journal.never_ran = never_ran;
    run::close(pass, spec, Outcome::Cancelled, Reason::Cancelled, "cancelled before it started".into());
    Ok(())
}

struct Beginning {
    cause: Cause,
    requests: Requests,
    commands: Commands,
    claim: Option<String>,
    ticket: Option<Ticket>,
}

fn begin(pass: &mut Pass, spec: &Compiled, mut record: Record, beginning: Beginning) -> Planned<()> {
    let seen = watched::present(pass, spec, &record.key)?;
    if let Some(old) = pass.status.run.as_ref().and_then(|_| record.frozen_spec()) {
        let part = trigger::deciding_part(&pass.status, spec).unwrap_or(Part::All);
        let changes = changes(&Form::of(&old), &Form::of(&spec.spec), part);
        pass.changes = changes.into_iter().map(|change| change.field).collect();
    }
    record.freeze(pass.world.task.spec.clone());
    open(pass, spec, record, beginning)?;
    pass.status.journal.watched = seen;
    let hook = keys::HOOKS.into_iter().find(|key| pass.annotation(key).is_some());
    pass.warnings.extend(hook.map(Event::hook));
    Ok(())
}

/// Nothing of the run is launched before this status is stored: it is what makes the run exist.
fn open(pass: &mut Pass, spec: &Compiled, mut record: Record, beginning: Beginning) -> Planned<()> {
    if pass.is_provisional() {
        return Err(Hold::Replan);
    }
    record.previous_params.clone_from(&record.succeeded_params);
    record.parked = false;
    pass.save(record)?;
    pass.urge(Urgency::First);
    let Beginning { cause, requests, commands, claim, ticket } = beginning;
    let (number, started_at) = (pass.status.run_number() + 1, pass.second());
    let status = &mut pass.status;
    status.handled_requests = requests::merged(&status.handled_requests, &requests);
    let run = Run {
        number,
        cause,
        started_at,
        finished_at: None,
        outcome: None,
        reason: None,
        message: String::new(),
        requests,
        params: None,
        work_digest: None,
    };
    // The params of a hundred runs would not fit into the status.
    status.history.splice(0..0, status.run.replace(run).map(|earlier| Run { params: None, ..earlier }));
    status.commands = commands;
    approvals::hand_to_new_run(status);
    status.pending = None;
    status.lock = ticket.or(status.lock.take());
    status.journal.claim = claim;
    status.journal.past_unknown = false;
    status.journal.never_ran = false;
    status.journal.owed = None;
    status.journal.marked_work = None;
    spec.record_digests(status);
    Ok(())
}

fn each_command(spec: &Compiled, status: impl Fn(&Step) -> CommandStatus) -> Commands {
    spec.steps.iter().filter(|step| !step.is_cleanup()).map(|step| (step.command.name.clone(), status(step))).collect()
}

/// Gives a run the latest value of each output: the latest run's, or else the last success's.
fn inherit_outputs(pass: &mut Pass, spec: &Compiled, commands: &mut Commands, number: u32) -> Planned<()> {
    let success = pass.status.last_success.as_ref().map(|success| success.number);
    let copies = spec.steps.iter().filter(|step| !step.command.outputs.is_empty()).map(|step| {
        let name = &step.command.name;
        let runs = success.into_iter().chain(pass.status.commands.get(name).filter(|it| it.stored).map(|_| number - 1));
        let found = all(runs.map(|run| values::outputs(pass, run, name)))?;
        let Some(command) = commands.get_mut(name) else { return Ok(()) };
        command.keepable = false;
        command.stored = found.iter().any(Option::is_some);
        let data = found.into_iter().flatten().flat_map(Clone::clone).collect();
        if command.stored { values::store_outputs(pass, number, name, data) } else { Ok(()) }
    });
    all(copies).map(drop)
}

/// The claim of a run's workspace. With `reuse`, that of the run before.
fn workspace(pass: &mut Pass, spec: &Compiled, number: u32, reuse: bool) -> Planned<Option<String>> {
    let Some(workspace) = &spec.spec.workspace else { return Ok(None) };
    let earlier = pass.status.journal.claim.clone().filter(|claim| reuse && pass.owner.owns(claim));
    if let Some(claim) = workspace.claim_name.clone().or(earlier) {
        return Ok(Some(claim));
    }
    pass.write(
        "create the workspace's claim",
        Write::Create(Kind::CLAIM, render::claim(&pass.owner, number, workspace)),
    )?;
    Ok(Some(pass.owner.claim_name(number)))
}
