//! Gathers the outputs of a `forEach`: each output becomes a JSON array with one place for each item.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{active_run::ActiveRun, capacity::MAX_OPEN_ITEMS, follow::LastAttempt, inputs};
use crate::{
    agent::envelope::MAX_OUTPUT_BYTES,
    api::{Ending, Items, Reason},
    plan::{blocked::Blocked, common::values, time::deadline},
    render::Data,
};

/// Each output's array, with `None` for an item that has no value.
type Arrays<'a> = BTreeMap<&'a str, Vec<Option<String>>>;

/// Until when the items that have ended may wait for more to join them, if they may. Meanwhile their pods hold the
/// outputs. The arrays are written whole, so the wait grows with their length: a millisecond for each item.
pub fn can_wait_until(run: &ActiveRun, index: usize, items: &Items, ended: &[(u32, LastAttempt)]) -> Option<Timestamp> {
    // An item can still fail when it is gathered, and with `failFast` no other may have started by then.
    let is_urgent = run.spec.spec.fail_fast
        || run.stop_for(index).is_some()
        || run.world.is_shutting_down
        || run.world.responses.has_logs()
        || ended.iter().any(|(_, last)| last.ending != Ending::SUCCEEDED);
    let remaining = (items.total - items.succeeded - items.failed) as usize;
    let is_batch_full = ended.len() >= remaining.min(MAX_OPEN_ITEMS / 2);

    let first_ended_at = ended.iter().map(|(_, last)| last.at).min().flatten()?;
    let until = deadline(first_ended_at, SignedDuration::from_millis(items.total.into()));
    (!is_urgent && !is_batch_full && run.world.now < until).then_some(until)
}

/// Puts the outputs of the items that succeeded into their places, and stores the arrays.
///
/// An item whose outputs would make them too large gets a failure as its ending. Returns false if the arrays are too
/// large even when empty, and so are not stored.
pub fn gather(run: &ActiveRun, index: usize, total: u32, ended: &mut [(u32, LastAttempt)]) -> Result<bool, Blocked> {
    let mut arrays = arrays_so_far(run, index, total)?;
    let mut size: usize = encode(&arrays).values().map(Vec::len).sum();
    for (item, last) in ended.iter_mut().filter(|(_, last)| last.ending == Ending::SUCCEEDED) {
        let outputs = last.outputs.take().into_iter().flatten();
        let mut texts: BTreeMap<String, String> =
            outputs.map(|(name, value)| (name, String::from_utf8_lossy(&value).into_owned())).collect();
        let place = *item as usize;
        let added: usize = arrays.keys().map(|name| encoded_size(texts.get(*name))).sum();
        let replaced: usize = arrays.values().map(|array| encoded_size(array[place].as_ref())).sum();
        if size + added - replaced > MAX_OUTPUT_BYTES {
            last.ending = Ending::failed(Reason::OutputTooLarge, "the gathered outputs would be larger than 900 KiB");
        } else {
            size = size + added - replaced;
            arrays.iter_mut().for_each(|(name, array)| array[place] = texts.remove(*name));
        }
    }
    if size > MAX_OUTPUT_BYTES {
        return Ok(false);
    }
    values::store_outputs(run.world, &run.owner, run.number, run.name(index), encode(&arrays)).map(|()| true)
}

fn arrays_so_far<'w>(run: &ActiveRun<'w>, index: usize, total: u32) -> Result<Arrays<'w>, Blocked> {
    let stored = run.states[index].stored.then(|| inputs::stored_outputs(run, index)).transpose()?;
    let arrays = run.command(index).definition.outputs.iter().map(|output| {
        let json = stored.and_then(|stored| stored.get(&output.name));
        let mut array: Vec<Option<String>> =
            json.and_then(|json| serde_json::from_slice(json).ok()).unwrap_or_default();
        array.resize(total as usize, None);
        (output.name.as_str(), array)
    });
    Ok(arrays.collect())
}

fn encode(arrays: &Arrays) -> Data {
    arrays.iter().map(|(name, array)| ((*name).to_owned(), serde_json::to_vec(array).unwrap_or_default())).collect()
}

fn encoded_size(text: Option<&String>) -> usize {
    serde_json::to_vec(&text).map_or(0, |json| json.len())
}
