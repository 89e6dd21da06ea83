//! What `resume` may keep of the run before.
//!
//! A candidate is marked `keepable` when the run starts. Whether it is kept is decided at its
//! turn, when its inputs and its ancestors' fates are known.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    Record,
    pass::{Pass, Planned, all, wait},
    values,
};
use crate::{
    api::{CommandPhase, CommandStatus, Items, Kind, Reason, RunOn},
    spec::{Compiled, Step, sources, words::few},
};

/// Starts a fingerprint that needs no key.
const PLAIN: &str = "plain-";

/// The fingerprint of a command that reads nothing from outside its run. Its definition is then all that can differ,
/// since it is kept only if the commands whose outputs it reads are. It needs no key, and so outlives a lost record.
pub fn plain_fingerprint(step: &Step) -> Option<String> {
    let reads_outside = sources::fetched(&step.command).next().is_some();
    (!reads_outside).then(|| format!("{PLAIN}{}", &step.digest[..16]))
}

/// The candidates whose fingerprint was made with a key that is lost, so that it cannot be compared.
pub fn incomparable<'a>(
    latest_run: u32,
    record: &Record,
    candidates: &'a BTreeMap<String, CommandStatus>,
) -> Vec<&'a str> {
    let has_run = |it: &CommandStatus| it.finished_at.is_some() || it.items.is_some();
    let keyed = candidates.iter().filter(|(_, it)| has_run(it) && !it.fingerprint.starts_with(PLAIN));
    keyed.filter(|_| latest_run < record.key_since).map(|(name, _)| name.as_str()).collect()
}

/// Holds back a `resume` that would have to guess whether to keep a command or to run it again.
pub fn require_comparable(pass: &Pass, record: &Record, candidates: &BTreeMap<String, CommandStatus>) -> Planned<()> {
    let unknown = incomparable(pass.status.run_number(), record, candidates);
    if unknown.is_empty() {
        return Ok(());
    }
    let why = format!(
        "cannot resume: the record was lost, so it is not known whether the inputs of {} have changed",
        few(&unknown)
    );
    wait(
        Reason::RecordDamaged,
        format!("{why}; restore it, or annotate the Task with baton.run/run to run every command"),
    )
}

/// The commands whose earlier result may stand.
pub fn candidates(pass: &mut Pass, spec: &Compiled, record: &Record) -> Planned<BTreeMap<String, CommandStatus>> {
    let is_same = || record.frozen_spec().is_some_and(|old| old.workspace == spec.spec.workspace);
    if spec.spec.workspace.is_some() && !(is_same() && workspace_exists(pass)?) {
        return Ok(BTreeMap::new());
    }
    let commands =
        pass.status.commands.iter().filter(|(name, _)| spec.step(name).is_some_and(|step| !step.is_cleanup()));
    Ok(commands.filter_map(|(name, earlier)| Some((name.clone(), candidate(earlier)?))).collect())
}

fn candidate(earlier: &CommandStatus) -> Option<CommandStatus> {
    let whole =
        earlier.phase == CommandPhase::Succeeded || earlier.reason == Some(Reason::WhenFalse) || earlier.keepable;
    let items = earlier.items.as_ref().map(|items| {
        let mut kept = Items {
            total: items.total,
            succeeded: items.succeeded,
            ended_indexes: items.ended_indexes.clone(),
            ..Items::default()
        };
        items.failed_indexes.iter().for_each(|index| kept.ended_indexes.remove(index));
        kept
    });
    let usable = !earlier.fingerprint.is_empty() && (whole || items.as_ref().is_some_and(|items| items.succeeded > 0));
    usable.then(|| CommandStatus {
        keepable: true,
        fingerprint: earlier.fingerprint.clone(),
        stored: earlier.stored,
        exit_code: earlier.exit_code,
        outputs: earlier.outputs.clone(),
        items,
        // Only a command that succeeded as a whole has its times.
        started_at: earlier.started_at.filter(|_| whole),
        finished_at: earlier.finished_at.filter(|_| whole),
        ..CommandStatus::default()
    })
}

/// Copies the candidates' outputs into the new run.
pub fn carry_outputs(pass: &mut Pass, candidates: &BTreeMap<String, CommandStatus>, run: u32) -> Planned<()> {
    let copies = candidates.iter().filter(|(_, candidate)| candidate.stored).map(|(name, _)| {
        let Some(data) = values::outputs(pass, run - 1, name)? else { return Ok(()) };
        values::store_outputs(pass, run, name, data.clone())
    });
    all(copies).map(drop)
}

/// Whether the latest run's workspace is still the one that it wrote to.
pub fn workspace_exists(pass: &mut Pass) -> Planned<bool> {
    let (Some(name), Some(run)) = (pass.status.journal.claim.clone(), &pass.world.status.run) else { return Ok(false) };
    let Some(claim) = pass.object(&Kind::CLAIM, &name)? else { return Ok(false) };
    let created = claim["metadata"]["creationTimestamp"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    Ok(claim["metadata"]["deletionTimestamp"].is_null() && created <= run.finished_at)
}

/// A `Failure` command that started may have undone all that leads up to what it watches.
pub fn forget_undone(spec: &Compiled, commands: &mut [CommandStatus]) {
    let mut undone = vec![false; commands.len()];
    for &index in spec.order.iter().rev() {
        let (step, command) = (&spec.steps[index], &mut commands[index]);
        let may_have_run = command.started_at.is_some() || command.reason == Some(Reason::JobLost);
        if undone[index] || step.command.run_on == RunOn::Failure && may_have_run {
            command.fingerprint.clear();
            step.needs.iter().for_each(|&need| undone[need] = true);
        }
    }
}
