//! A command with `forEach`, and the attempts at its items.

use super::{
    Going, command, gather,
    inputs::{self, ItemSource},
    launch,
    tries::{self, PodRequests, Turn},
};
use crate::{
    api::{CommandPhase, CommandStatus, Ending, Items, Reason, Tries, defaults},
    plan::{
        Urgency,
        attempt::Note,
        pass::{Hold, Pass, Planned, fail, wait},
    },
    spec::{Step, syntax},
};

/// Fixes the number of items. That is stored before the first one starts.
pub fn begin(
    pass: &mut Pass,
    run: &Going,
    source: &ItemSource,
    fingerprint: &str,
    state: &mut CommandStatus,
) -> Planned<()> {
    let total = u32::try_from(source.count()).unwrap_or(u32::MAX);
    if let ItemSource::Output(_) = source {
        for item in (0..total).filter_map(|index| source.item(index)) {
            let checked = syntax::variable_value("BATON_ITEM", item.value.as_bytes());
            checked.or_else(|why| fail(Reason::InputInvalid, format!("forEach.output: item {} {why}", item.index)))?;
        }
    }
    if total > 0 {
        launch::await_slot(pass, run)?;
    }
    launch::unpark(pass, run)?;
    state.items.get_or_insert(Items { total, ..Items::default() });
    (state.phase, state.started_at, state.fingerprint) =
        (CommandPhase::Running, Some(pass.second()), fingerprint.into());
    state.explain(None);
    pass.urge(Urgency::First);
    Ok(())
}

/// Takes in what has happened to the items that have started.
pub fn follow(pass: &mut Pass, run: &mut Going, step: &Step, state: &mut CommandStatus) -> Planned<()> {
    let Some(mut items) = state.items.clone() else { return Ok(()) };
    let mut note: Note = None;
    let mut ended = Vec::new();
    let mut requests = PodRequests::default();
    for index in items.unfinished() {
        let mut tries = items.tries(index);
        let said = match tries::follow(pass, run, step, Some(index), &mut tries, &mut requests) {
            Ok(Turn::Open(note)) => note,
            Ok(Turn::Again(ending, _)) => Some(command::again(&ending)),
            Ok(Turn::Between) => Some((Reason::BackOff, "waiting to try again".into())),
            Ok(Turn::Over(over)) => {
                ended.push((index, over));
                None
            }
            Err(Hold::Wait(reason, message)) => Some((reason, message)),
            Err(_) => None,
        };
        note = note.or(said.map(|(reason, message)| (reason, format!("item {index}: {message}"))));
        items.set_tries(index, tries);
    }
    // The first item is not held back, so that a refusal to store outputs shows early.
    let can_wait = state.stored && gather::can_wait(pass, run, step, &items, &ended);
    let ungathered = if can_wait { std::mem::take(&mut ended).len() } else { 0 };
    run.ungathered.insert(step.command.name.clone(), ungathered);
    let has_news = ended.iter().any(|(_, over)| over.ending == Ending::SUCCEEDED);
    if !step.command.outputs.is_empty() && (has_news || items.total == 0) {
        // The arrays are written whole, so not while the results of more items are on their way.
        if pass.is_provisional() {
            return Err(Hold::Replan);
        }
        match gather::gather(pass, run, step, state.stored, items.total, &mut ended) {
            Err(Hold::Wait(..)) if run.stop_for(step).is_some() => {
                ended.iter_mut().for_each(|(_, it)| it.ending = command::unpublished())
            }
            Ok(stored) => state.stored |= stored,
            Err(hold) => {
                state.items = Some(items);
                return Err(hold);
            }
        }
        pass.urge(Urgency::Now);
    }
    ended.into_iter().for_each(|(index, over)| end(pass, &mut items, index, over.ending));
    let unfinished = items.unfinished();
    items.running = (unfinished.iter().filter(|index| items.tries(**index).is_open()).count() - ungathered) as u32;

    let all_ended = items.succeeded + items.failed == items.total;
    let ending = match run.stop_for(step) {
        _ if !unfinished.is_empty() => None,
        None if !all_ended => None,
        _ if items.failed > 0 => {
            let (failed, total, which, why) = (items.failed, items.total, &items.failed_indexes, &items.first_failure);
            Some(Ending::failed(
                Reason::ItemsFailed,
                format!("{failed} of {total} items failed; {why}; failed indexes: {which}"),
            ))
        }
        Some(stop) if !all_ended => Some(command::stopped(stop)),
        _ => Some(Ending::SUCCEEDED),
    };
    state.items = Some(items);
    state.explain(note);
    let Some(ending) = ending else { return Ok(()) };
    pass.urge(Urgency::Now);
    command::conclude(pass, run, step, state, ending)
}

/// Starts the items that are due: retries first, then new ones in order.
pub fn go_on(pass: &mut Pass, run: &mut Going, step: &Step, state: &mut CommandStatus) -> Planned<()> {
    let Some(items) = &mut state.items else { return Ok(()) };
    let limit = step.command.for_each.as_ref().and_then(|each| each.parallelism).unwrap_or(defaults::ITEM_PARALLELISM);
    let (open, waiting): (Vec<u32>, Vec<u32>) =
        items.unfinished().into_iter().partition(|index| items.tries(*index).is_open());
    let retries: Vec<u32> = waiting.into_iter().filter(|index| launch::is_due(pass, &items.tries(*index))).collect();
    let new = items.ended_indexes.absent(items.total).filter(|index| items.tries(*index) == Tries::default());
    let due: Vec<u32> = retries
        .into_iter()
        .chain(new.take(run.slots.items))
        .take((limit as usize + run.ungathered.get(&step.command.name).unwrap_or(&0)).saturating_sub(open.len()))
        .collect();
    if due.is_empty() {
        if run.slots.items == 0 && items.unfinished().is_empty() {
            let limit = launch::MAX_OPEN_ITEMS;
            return wait(
                Reason::WaitingForSlot,
                format!("{limit} items of other commands are open, which is the limit"),
            );
        }
        return Ok(());
    }
    // While items are running, a lack of slots is no news.
    let quiet = |hold: Hold| {
        if matches!(hold, Hold::Wait(Reason::WaitingForSlot, _)) && !open.is_empty() { Ok(()) } else { Err(hold) }
    };
    if let Err(hold) = launch::await_slot(pass, run) {
        return quiet(hold);
    }
    let inputs = inputs::resolve(pass, run, step).map_err(command::must_fail);
    for index in due {
        let mut tries = items.tries(index);
        let is_new = tries == Tries::default();
        let launched = inputs.as_ref().map_err(Clone::clone).and_then(|inputs| {
            let item = inputs.items.as_ref().and_then(|source| source.item(index));
            let item =
                item.map_or_else(|| fail(Reason::InputInvalid, "forEach.output has changed since the first item"), Ok)?;
            launch::next(pass, run, step, inputs, Some(&item), &mut tries)
        });
        items.set_tries(index, tries);
        match launched {
            Ok(()) | Err(Hold::Replan) => run.slots.items = run.slots.items.saturating_sub(is_new.into()),
            Err(Hold::End(ending)) => end(pass, items, index, ending),
            Err(hold) => return quiet(hold),
        }
    }
    Ok(())
}

/// An item that was cancelled counts as never started, so that `resume` runs it.
fn end(pass: &mut Pass, items: &mut Items, index: u32, ending: Ending) {
    items.set_tries(index, Tries::default());
    if ending.phase != CommandPhase::Succeeded {
        pass.urge(Urgency::First);
    }
    match ending.phase {
        CommandPhase::Succeeded => items.succeeded += 1,
        CommandPhase::Failed => {
            items.failed += 1;
            items.failed_indexes.insert(index);
            if items.failed == 1 {
                items.first_failure =
                    format!("item {index}: {}: {}", ending.reason.unwrap_or(Reason::Error), ending.message);
            }
        }
        _ => return,
    }
    items.ended_indexes.insert(index);
}
