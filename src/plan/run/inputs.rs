//! The values of a command's inputs, and the items of its `forEach`.

use std::collections::HashSet;

use serde_json::value::RawValue;

use super::{active_run::ActiveRun, expand, fingerprint::Fingerprint, progress::CommandError};
use crate::{
    api::{Cause, Command, CommandPhase, Delivery, Ending, ForEach, Input, MAX_ITEMS, OutputRef, Reason},
    plan::{
        blocked::{Blocked, Wait, all, both, unless_waiting},
        common::values,
        time::RETRY_REFUSED,
    },
    render::{Data, Delivered},
    spec::{
        self, Item,
        sources::{self, Source},
        syntax,
    },
};

/// The most that is read for one command. It is more than an attempt takes, since a key can replace another.
const MAX_READ_BYTES: usize = 4 * 1024 * 1024;

/// All that a command needs to start.
pub struct Inputs<'a> {
    pub values: Vec<Delivered>,
    pub items: Option<ItemSource<'a>>,
    pub fingerprint: Fingerprint,
}

/// Where a `forEach` gets its items.
pub enum ItemSource<'a> {
    Listed(&'a ForEach),
    Output(Vec<&'a RawValue>),
}

impl ItemSource<'_> {
    pub fn count(&self) -> usize {
        match self {
            Self::Listed(each) => spec::listed_count(each),
            Self::Output(elements) => elements.len(),
        }
    }

    pub fn item(&self, index: u32) -> Option<Item> {
        match self {
            Self::Listed(each) => spec::listed_item(each, index),
            Self::Output(all) => {
                Some(Item { index, value: expand::text(all.get(index as usize)?), secret: true, ..Item::default() })
            }
        }
    }
}

/// Reads all that the command at this index needs to start.
pub fn resolve<'w>(run: &ActiveRun<'w>, index: usize) -> Result<Inputs<'w>, CommandError> {
    let command = run.command(index);
    let each = command.definition.for_each.as_ref();
    let list = each
        .and_then(|each| each.output.as_ref())
        .map(|output| read_output(run, output)?.ok_or_else(|| unavailable("forEach", output)));
    let (values, list) = both(read_inputs(run, &command.definition), list.transpose())?;

    let parts: Vec<&[u8]> = values.iter().flat_map(|value| [value.name.as_bytes(), &value.value]).chain(list).collect();
    let fingerprint = Fingerprint::of(run, index, &parts)?;
    let items = match list {
        Some(json) => Some(parse_items(json)?),
        None => each.map(ItemSource::Listed),
    };
    Ok(Inputs { values, items, fingerprint })
}

fn read_inputs(run: &ActiveRun, command: &Command) -> Result<Vec<Delivered>, CommandError> {
    let inputs = &command.inputs;
    // A thousand inputs can name the same large value, so the copying ends at a limit.
    let mut bytes = 0;
    let values = all(inputs.iter().map(|input| {
        if bytes > MAX_READ_BYTES {
            let why = "the inputs come to more than 4 MiB; the limit is 1 MiB";
            return Err(CommandError::failed(Reason::InputTooLarge, why));
        }
        let values = read_input(run, command, input)?;
        bytes += values.iter().map(|value| value.name.len() + value.value.len()).sum::<usize>();
        Ok(values)
    }))?;
    let values = without_repeated_names(inputs, values);
    for Delivered { name, value, .. } in values.iter().filter(|value| value.delivery != Delivery::File) {
        syntax::variable_name(name)
            .and(syntax::variable_value(name, value))
            .map_err(|why| CommandError::failed(Reason::InputInvalid, format!("input {name} {why}; use as: File")))?;
    }
    Ok(values)
}

/// An input without `key` brings every key of its Secret or ConfigMap. An input with a name of its own wins over such
/// a key, and a later key wins over an earlier one.
fn without_repeated_names(inputs: &[Input], values: Vec<Vec<Delivered>>) -> Vec<Delivered> {
    let has_own_name = |input: &Input| sources::of_input(input).is_none_or(|(_, key)| key.is_some());
    let named = inputs.iter().filter(|input| has_own_name(input));
    let mut taken: HashSet<(Delivery, String)> = named.map(|input| (input.delivery, input.name.clone())).collect();
    let mut kept = Vec::new();
    for (input, values) in inputs.iter().zip(values).rev() {
        let always_wins = has_own_name(input);
        let wins = |value: &Delivered| always_wins || taken.insert((value.delivery, value.name.clone()));
        kept.extend(values.into_iter().rev().filter(wins));
    }
    kept.reverse();
    kept
}

/// The value of one input or, for a whole Secret or ConfigMap, one value for each key.
fn read_input(run: &ActiveRun, command: &Command, input: &Input) -> Result<Vec<Delivered>, CommandError> {
    let delivered =
        |name: &str, value: &[u8]| Delivered { name: name.into(), delivery: input.delivery, value: value.into() };
    let default = input.default.as_ref().map(String::as_bytes);
    if let Some(output) = &input.output {
        let value = read_output(run, output)?.or(default);
        let value = value.ok_or_else(|| unavailable(&format!("input {}", input.name), output))?;
        return Ok(vec![delivered(&input.name, value)]);
    }
    let Some((source, key)) = sources::of_input(input) else {
        let param = input.param.as_ref().and_then(|name| command.params.get(name).or(run.spec.spec.params.get(name)));
        let text = input.value.as_ref().or(param).map(String::as_bytes);
        return Ok(vec![delivered(&input.name, text.or(default).unwrap_or_default())]);
    };
    let data = read_source(run, &source, key.as_ref())?;
    let found = match (&key, data) {
        (None, Some(data)) => Some(data.iter().map(|(key, value)| delivered(key, value)).collect()),
        (None, None) => default.map(|_| Vec::new()),
        (Some(key), _) => {
            let value = data.and_then(|data| data.get(key)).map(Vec::as_slice).or(default);
            value.map(|value| vec![delivered(&input.name, value)])
        }
    };
    found.ok_or_else(|| wait_for_source(run, &source, key).into())
}

fn wait_for_source(run: &ActiveRun, source: &Source, key: Option<String>) -> Wait {
    let which_key = key.map(|key| format!("key {key} of ")).unwrap_or_default();
    let mut wait = Wait::new(Reason::InputNotFound, format!("waiting for {which_key}{source}"))
        .retry_on(values::subscription(run.world.namespace(), source));
    // For a `Delete` command, a source whose read is refused counts as gone. No watch tells when that ends.
    if let Err(Blocked::Waits(refused)) = values::read_source(run.world, source) {
        wait.requeue.add(refused.requeue);
    }
    wait
}

/// One output of a command, of this Task or of another, if it exists.
fn read_output<'w>(run: &ActiveRun<'w>, output: &OutputRef) -> Result<Option<&'w [u8]>, Blocked> {
    let outputs = match (sources::of_output(output), run.spec.index(&output.command)) {
        (Some((source, key)), _) if run.cause == Cause::Deletion => read_source(run, &source, key.as_ref())?,
        // The run copied the other Task's outputs when it started.
        (Some((source, _)), _) => {
            let why = || format!("its copy of the outputs of {source} is gone; cancel the run");
            let copy = values::read_copy(run.world, &run.owner, run.number, &source.to_string())?;
            Some(copy.ok_or_else(|| Wait::new(Reason::InputNotFound, why()))?)
        }
        (None, Some(index)) => outputs_if_any(run, index)?,
        (None, None) => None,
    };
    Ok(outputs.and_then(|outputs| outputs.get(&output.name)).map(Vec::as_slice))
}

/// What a source holds. For a `Delete` command whose source is gone, it is what the source held at the last run.
fn read_source<'w>(run: &ActiveRun<'w>, source: &Source, key: Option<&String>) -> Result<Option<&'w Data>, Blocked> {
    let current = values::read_source(run.world, source);
    if run.cause != Cause::Deletion {
        return current;
    }
    match unless_waiting(current)?.flatten().filter(|data| key.is_none_or(|key| data.contains_key(key))) {
        Some(data) => Ok(Some(data)),
        None => values::read_copy(run.world, &run.owner, values::NO_RUN, &source.to_string()),
    }
}

/// The outputs of the command at this index, if it has any in this run.
pub fn outputs_if_any<'w>(run: &ActiveRun<'w>, index: usize) -> Result<Option<&'w Data>, Blocked> {
    run.states[index].has_outputs().then(|| stored_outputs(run, index)).transpose()
}

/// The outputs of the command at this index, which has stored some.
pub fn stored_outputs<'w>(run: &ActiveRun<'w>, index: usize) -> Result<&'w Data, Blocked> {
    let name = run.name(index);
    values::read_outputs(run.world, &run.owner, run.number, name)?.ok_or_else(|| {
        let secret = run.owner.outputs_name(run.number, name);
        let message = format!("Secret {secret} with the outputs of {name} is gone; restore it or cancel the run");
        Wait::new(Reason::InputNotFound, message).retry_at(run.world.now + RETRY_REFUSED).into()
    })
}

/// A command is skipped if an output that it needs was never written.
fn unavailable(reader: &str, output: &OutputRef) -> CommandError {
    let task = output.task.as_ref().map(|task| format!(" of Task {task}")).unwrap_or_default();
    let message = format!("{reader} needs output {} of {}{task}, which does not exist", output.name, output.command);
    CommandError::Fatal(Ending::new(CommandPhase::Skipped, Reason::OutputUnavailable, message))
}

fn parse_items(json: &[u8]) -> Result<ItemSource<'_>, CommandError> {
    let why = match serde_json::from_slice::<Vec<&RawValue>>(json) {
        Ok(elements) if elements.len() <= MAX_ITEMS => return Ok(ItemSource::Output(elements)),
        Ok(elements) => format!("has {} items; the limit is {MAX_ITEMS}", elements.len()),
        Err(error) => format!("is not a JSON array (line {}, column {})", error.line(), error.column()),
    };
    Err(CommandError::failed(Reason::InputInvalid, format!("forEach.output {why}")))
}
