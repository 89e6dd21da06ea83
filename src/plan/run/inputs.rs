//! The values of a command's inputs, and the items of its `forEach`.

use std::collections::HashSet;

use serde_json::value::RawValue;

use super::{Going, expand};
use crate::{
    api::{Cause, CommandPhase, Delivery, Ending, ForEach, Input, MAX_ITEMS, OutputRef, Reason},
    plan::{
        pass::{ASK_AGAIN, Hold, Pass, Planned, all, fail, wait},
        resume, values,
    },
    render::{Data, Delivered},
    spec::{
        self, Item, Step, digest,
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
    /// A digest of the command's definition and of what it reads. See `resume::plain_fingerprint`.
    pub fingerprint: String,
    /// The same with the record's key, for each of the step's digests.
    keyed_fingerprints: Vec<String>,
}

impl Inputs<'_> {
    /// Whether an earlier run's fingerprint stands for the same work. Format 1 has keyed ones only.
    pub fn matches(&self, earlier: &str) -> bool {
        self.fingerprint == earlier || self.keyed_fingerprints.iter().any(|keyed| keyed == earlier)
    }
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

pub fn resolve<'a, 'w: 'a>(pass: &mut Pass<'w>, run: &Going, step: &'a Step) -> Planned<Inputs<'a>> {
    let command = &step.command;
    let each = command.for_each.as_ref();
    let list = each.and_then(|each| each.output.as_ref()).map(|output| {
        let found = output_data(pass, run, output)?.and_then(|data| data.get(&output.name));
        found.ok_or_else(|| unavailable("forEach", output))
    });
    let values = distinct(&command.inputs, each_input(pass, run, &command.inputs)?);
    for value in values.iter().filter(|value| value.delivery != Delivery::File) {
        let checked = syntax::variable_name(&value.name).and(syntax::variable_value(&value.name, &value.value));
        checked.or_else(|why| fail(Reason::InputInvalid, format!("input {} {why}; use as: File", value.name)))?;
    }
    let list = list.transpose()?;
    let parts = values.iter().flat_map(|value| [value.name.as_bytes(), &value.value]).chain(list.map(Vec::as_slice));
    let parts: Vec<&[u8]> = parts.collect();
    let keyed = |definition: &String| {
        digest::hex(digest::keyed(&run.record.key, &[&[definition.as_bytes()], &parts[..]].concat()), 8)
    };
    let keyed_fingerprints: Vec<String> = step.digests().map(keyed).collect();
    let fingerprint = resume::plain_fingerprint(step).unwrap_or_else(|| keyed_fingerprints[0].clone());
    let items = match list {
        Some(json) => Some(elements(json)?),
        None => each.map(ItemSource::Listed),
    };
    Ok(Inputs { values, items, fingerprint, keyed_fingerprints })
}

/// The values of each input. A thousand inputs can name the same large value, so the copying ends at a limit.
fn each_input(pass: &mut Pass, run: &Going, inputs: &[Input]) -> Planned<Vec<Vec<Delivered>>> {
    let mut read = 0;
    all(inputs.iter().map(|input| {
        if read > MAX_READ_BYTES {
            return fail(Reason::InputTooLarge, "the inputs come to more than 4 MiB; the limit is 1 MiB");
        }
        let values = one(pass, run, input)?;
        read += values.iter().map(|it| it.name.len() + it.value.len()).sum::<usize>();
        Ok(values)
    }))
}

/// A named input wins over a key of the same name, and a later key over an earlier one.
fn distinct(inputs: &[Input], values: Vec<Vec<Delivered>>) -> Vec<Delivered> {
    let is_named = |input: &Input| sources::of_input(input).is_none_or(|(_, key)| key.is_some());
    let mut taken: HashSet<_> =
        inputs.iter().filter(|it| is_named(it)).map(|it| (it.delivery, it.name.clone())).collect();
    let mut kept = Vec::new();
    for (input, values) in inputs.iter().zip(values).rev() {
        let named = is_named(input);
        kept.extend(values.into_iter().rev().filter(|it| named || taken.insert((it.delivery, it.name.clone()))));
    }
    kept.reverse();
    kept
}

/// The outputs of a step of this run.
pub fn outputs_of<'w>(pass: &mut Pass<'w>, run: &Going, index: usize) -> Planned<Option<&'w Data>> {
    if !run.states[index].has_outputs() {
        return Ok(None);
    }
    stored(pass, run, &run.spec.steps[index]).map(Some)
}

/// The outputs of a step that has stored some.
pub fn stored<'w>(pass: &mut Pass<'w>, run: &Going, step: &Step) -> Planned<&'w Data> {
    let name = &step.command.name;
    values::outputs(pass, run.number, name)?.map_or_else(
        || {
            pass.wake(pass.now + ASK_AGAIN);
            let secret = pass.owner.outputs_name(run.number, name);
            wait(
                Reason::InputNotFound,
                format!("Secret {secret} with the outputs of {name} is gone; restore it or cancel the run"),
            )
        },
        Ok,
    )
}

fn one(pass: &mut Pass, run: &Going, input: &Input) -> Planned<Vec<Delivered>> {
    let delivered =
        |name: &str, value: &[u8]| Delivered { name: name.into(), delivery: input.delivery, value: value.into() };
    let default = input.default.as_ref().map(String::as_bytes);
    if let Some(output) = &input.output {
        let found = output_data(pass, run, output)?.and_then(|data| data.get(&output.name)).map(Vec::as_slice);
        let value = found.or(default).ok_or_else(|| unavailable(&format!("input {}", input.name), output))?;
        return Ok(vec![delivered(&input.name, value)]);
    }
    let Some((source, key)) = sources::of_input(input) else {
        let param = input.param.as_ref().and_then(|name| run.spec.spec.params.get(name));
        let text = input.value.as_ref().or(param).map(String::as_bytes);
        return Ok(vec![delivered(&input.name, text.or(default).unwrap_or_default())]);
    };
    let data = outside(pass, run, &source, key.as_ref())?;
    let found = match (&key, data) {
        (None, Some(data)) => Some(data.iter().map(|(key, value)| delivered(key, value)).collect()),
        (None, None) => default.map(|_| Vec::new()),
        (Some(key), _) => {
            let value = data.and_then(|data| data.get(key)).map(Vec::as_slice).or(default);
            value.map(|value| vec![delivered(&input.name, value)])
        }
    };
    found.ok_or_else(|| {
        values::watch(pass, &source);
        let what = key.map(|key| format!("key {key} of ")).unwrap_or_default();
        Hold::Wait(Reason::InputNotFound, format!("waiting for {what}{source}"))
    })
}

fn output_data<'w>(pass: &mut Pass<'w>, run: &Going, output: &OutputRef) -> Planned<Option<&'w Data>> {
    match (sources::of_output(output), run.spec.index(&output.command)) {
        (Some((source, key)), _) if run.cause == Cause::Deletion => outside(pass, run, &source, key.as_ref()),
        (Some((source, _)), _) => {
            let gone = || {
                Hold::Wait(
                    Reason::InputNotFound,
                    format!("its copy of the outputs of {source} is gone; cancel the run"),
                )
            };
            values::copy(pass, run.number, &source.to_string())?.ok_or_else(gone).map(Some)
        }
        (None, Some(index)) => outputs_of(pass, run, index),
        (None, None) => Ok(None),
    }
}

/// What a source holds or, for a `Delete` command whose source is gone, what it held at the last run.
fn outside<'w>(pass: &mut Pass<'w>, run: &Going, source: &Source, key: Option<&String>) -> Planned<Option<&'w Data>> {
    let live = values::live(pass, source);
    let has_it = matches!(live, Ok(Some(data)) if key.is_none_or(|key| data.contains_key(key)));
    if has_it || run.cause != Cause::Deletion || live == Err(Hold::Replan) {
        return live;
    }
    values::copy(pass, values::FOR_DELETION, &source.to_string())
}

fn unavailable(reader: &str, output: &OutputRef) -> Hold {
    let task = output.task.as_ref().map(|task| format!(" of Task {task}")).unwrap_or_default();
    let message = format!("{reader} needs output {} of {}{task}, which does not exist", output.name, output.command);
    Hold::End(Ending::new(CommandPhase::Skipped, Reason::OutputUnavailable, message))
}

fn elements(json: &[u8]) -> Planned<ItemSource<'_>> {
    let invalid = |why: String| fail(Reason::InputInvalid, format!("forEach.output {why}"));
    match serde_json::from_slice::<Vec<&RawValue>>(json) {
        Ok(elements) if elements.len() > MAX_ITEMS => {
            invalid(format!("has {} items; the limit is {MAX_ITEMS}", elements.len()))
        }
        Ok(elements) => Ok(ItemSource::Output(elements)),
        Err(error) => invalid(format!("is not a JSON array (line {}, column {})", error.line(), error.column())),
    }
}
