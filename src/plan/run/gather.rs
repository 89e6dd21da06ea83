//! Gathering the outputs of a `forEach` into arrays.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::{Going, inputs, launch::MAX_OPEN_ITEMS, tries::Over};
use crate::{
    agent::envelope::MAX_OUTPUT_BYTES,
    api::{Ending, Items, Reason},
    plan::{
        pass::{Pass, Planned},
        values,
    },
    render::Data,
    spec::Step,
};

/// Whether items that have ended may wait for more to join them. The arrays are written whole, so
/// the more items there are, the less often. Meanwhile the pods hold the outputs.
pub fn can_wait(pass: &mut Pass, run: &Going, step: &Step, items: &Items, ended: &[(u32, Over)]) -> bool {
    let patience = SignedDuration::from_millis(items.total.into());
    let earliest = ended.iter().map(|(_, over)| over.at).min().flatten();
    // An item can still fail when it is gathered, and then `failFast` must have started no other.
    !(run.spec.spec.fail_fast || run.stop_for(step).is_some() || pass.world.facts.hurried)
        && ended.iter().all(|(_, over)| over.ending == Ending::SUCCEEDED)
        && ended.len() < ((items.total - items.succeeded - items.failed) as usize).min(MAX_OPEN_ITEMS / 2)
        && !pass.world.facts.has_logs()
        && earliest.is_some_and(|at| !pass.exceeded(at, patience))
}

/// How an item fails whose outputs can have no place in the arrays.
pub fn unfit(outputs: &Data) -> Option<Ending> {
    let (name, _) = outputs.iter().find(|(_, value)| str::from_utf8(value).is_err())?;
    Some(Ending::failed(
        Reason::OutputInvalid,
        format!("output {name} is not UTF-8, so it has no place in a JSON array"),
    ))
}

/// Puts the outputs of items that succeeded into their places in the arrays. An item whose
/// outputs make them too large fails. True if the arrays are stored.
pub fn gather(
    pass: &mut Pass,
    run: &Going,
    step: &Step,
    stored: bool,
    total: u32,
    ended: &mut [(u32, Over)],
) -> Planned<bool> {
    let earlier = if stored { Some(inputs::stored(pass, run, step)?) } else { None };
    let mut arrays: BTreeMap<&str, Vec<Option<String>>> = BTreeMap::new();
    for output in &step.command.outputs {
        let json = earlier.and_then(|data| data.get(&output.name));
        let mut array: Vec<_> = json.and_then(|json| serde_json::from_slice(json).ok()).unwrap_or_default();
        array.resize(total as usize, None);
        arrays.insert(&output.name, array);
    }
    let encode = |arrays: &BTreeMap<&str, Vec<Option<String>>>| -> Data {
        arrays.iter().map(|(name, array)| ((*name).to_owned(), serde_json::to_vec(array).unwrap_or_default())).collect()
    };
    let mut size: usize = encode(&arrays).values().map(Vec::len).sum();
    let encoded_size = |text: Option<&String>| serde_json::to_vec(&text).map_or(0, |json| json.len());
    for (index, over) in ended.iter_mut().filter(|(_, over)| over.ending == Ending::SUCCEEDED) {
        let mut texts: BTreeMap<String, String> = (over.outputs.take().into_iter().flatten())
            .map(|(name, value)| (name, String::from_utf8_lossy(&value).into_owned()))
            .collect();
        let slot = *index as usize;
        let grown = arrays
            .iter()
            .fold(size, |size, (name, it)| size + encoded_size(texts.get(*name)) - encoded_size(it[slot].as_ref()));
        if grown > MAX_OUTPUT_BYTES {
            over.ending = Ending::failed(Reason::OutputTooLarge, "the gathered outputs would be larger than 900 KiB");
        } else {
            size = grown;
            arrays.iter_mut().for_each(|(name, array)| array[slot] = texts.remove(*name));
        }
    }
    if size > MAX_OUTPUT_BYTES {
        return Ok(false);
    }
    values::store_outputs(pass, run.number, &step.command.name, encode(&arrays)).map(|()| true)
}
