//! Where values are read and stored: sources outside the Task, the Task's copies of them, and its outputs.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::ObjectMeta;

use super::{calls, ownership};
use crate::{
    api::{
        CommandStatus, Kind, Reason,
        keys::{self, Role},
    },
    plan::{
        blocked::{Blocked, Wait, all, both, unless_waiting},
        time::RETRY_REFUSED,
        world::{Read, Response, Subscription, TaskKey, World, Write},
    },
    render::{Data, Owner, SecretOrConfigMap},
    spec::{
        Compiled, CompiledCommand,
        sources::{self, Source, split_version},
    },
};

/// The run number of copies that belong to no run, such as those for `Delete` commands. They stay until the Task goes.
pub const NO_RUN: u32 = 0;

/// What a source holds now, if it exists.
pub fn read_source<'w>(world: &World<'w>, source: &Source) -> Result<Option<&'w Data>, Blocked> {
    let object = match source {
        Source::Secret(name) => calls::get_secret(world, name)?,
        Source::ConfigMap(name) => calls::get_secret_or_config_map(world, &Kind::CONFIG_MAP, name)?,
        Source::Latest(series) => match newest_version(world, series)? {
            Some(name) => calls::get_secret(world, name)?,
            None => None,
        },
        Source::Outputs { task, command } => return read_upstream_outputs(world, task, command),
    };
    Ok(object.map(|object| &object.data))
}

/// The Secret `<series>-v<N>` with the highest number: of those that Baton published or, without any, of all.
fn newest_version<'w>(world: &World<'w>, series: &str) -> Result<Option<&'w str>, Blocked> {
    let numbered = |meta: &'w ObjectMeta| {
        let name = meta.name.as_deref()?;
        split_version(name).filter(|(its_series, _)| *its_series == series).map(|(_, number)| (number, name))
    };
    let labelled = calls::list(world, Read::List(Kind::SECRET, keys::PUBLISHED_BY.into()))?;
    let newest = match labelled.iter().filter(|meta| ownership::is_published(meta)).filter_map(numbered).max() {
        None => calls::list(world, Read::SharedSecrets)?.iter().filter_map(numbered).max(),
        published => published,
    };
    Ok(newest.map(|(_, name)| name))
}

/// The subscription that tells when a source changes.
pub fn subscription(namespace: &str, source: &Source) -> Subscription {
    match source {
        Source::Secret(name) => Subscription::Object(Kind::SECRET, name.clone()),
        Source::ConfigMap(name) => Subscription::Object(Kind::CONFIG_MAP, name.clone()),
        Source::Latest(series) => Subscription::Versions(series.clone()),
        Source::Outputs { task, .. } => Subscription::Task(TaskKey::new(namespace, task)),
    }
}

/// The outputs of a command in another Task's last success.
fn read_upstream_outputs<'w>(world: &World<'w>, name: &str, command: &str) -> Result<Option<&'w Data>, Blocked> {
    let Some(task) = world.neighbours.task(&TaskKey::new(world.namespace(), name)) else { return Ok(None) };
    let Some(success) = &task.summary.last_success else { return Ok(None) };
    // The status tells whether the command has outputs only while that success is the latest run.
    let status = task.parsed_status().ok().filter(|status| status.run_number() == success.number);
    let has_outputs = status.map(|status| status.commands.get(command).is_some_and(CommandStatus::has_outputs));
    if has_outputs == Some(false) {
        return Ok(None);
    }
    let outputs = read_outputs(world, &task.key.owner(&task.summary.id), success.number, command)?;
    if outputs.is_none() && has_outputs == Some(true) && task.deleted_at.is_none() {
        let message = format!("the Secret with the outputs of {command} of Task {name} is gone");
        return Err(Wait::new(Reason::InputNotFound, message).retry_at(world.now + RETRY_REFUSED).into());
    }
    Ok(outputs)
}

/// The outputs of a command in a run, if their Secret exists.
pub fn read_outputs<'w>(
    world: &World<'w>,
    owner: &Owner,
    run: u32,
    command: &str,
) -> Result<Option<&'w Data>, Blocked> {
    read_private(world, &owner.outputs_name(run, command))
}

/// Stores the outputs of a command in a run.
pub fn store_outputs(world: &World, owner: &Owner, run: u32, command: &str, outputs: Data) -> Result<(), Blocked> {
    let mut meta = owner.private(Role::Outputs, owner.outputs_name(run, command), run);
    meta.labels.get_or_insert_default().insert(keys::COMMAND.into(), command.into());
    store_private(world, owner, SecretOrConfigMap::new(Kind::SECRET, meta, outputs))
}

/// The Task's copy of what `original` names, if it has one.
pub fn read_copy<'w>(world: &World<'w>, owner: &Owner, run: u32, original: &str) -> Result<Option<&'w Data>, Blocked> {
    read_private(world, &owner.copy_name(run, original))
}

/// Stores a copy of what `original` names.
pub fn store_copy(world: &World, owner: &Owner, run: u32, original: &str, data: Data) -> Result<(), Blocked> {
    let meta = owner.private(Role::Copy, owner.copy_name(run, original), run);
    store_private(world, owner, SecretOrConfigMap::new(Kind::SECRET, meta, data))
}

/// Copies the outputs of other Tasks that a run reads, so that the run sees one version of them throughout.
pub fn copy_upstream_outputs(world: &World, owner: &Owner, spec: &Compiled, run: u32) -> Result<(), Blocked> {
    let mut sources = keys_by_source(spec.commands.iter().filter(|command| !command.is_cleanup()));
    sources.retain(|source, _| matches!(source, Source::Outputs { .. }));
    let copies = sources.iter().map(|(source, keys)| {
        store_copy(world, owner, run, &source.to_string(), only_keys(read_source(world, source)?, keys))
    });
    all(copies).map(drop)
}

/// What to do about a value that already has a copy.
#[derive(Clone, Copy)]
pub enum ExistingCopy {
    Replace,
    Keep,
}

/// Copies what the `Delete` commands read, since it may be deleted together with the Task. A refusal is ignored.
pub fn copy_for_deletion(world: &World, owner: &Owner, spec: &Compiled, existing: ExistingCopy) -> Result<(), Blocked> {
    let copy = |source: &Source, keys: &Keys| {
        let original = source.to_string();
        let (copied, current) = both(read_copy(world, owner, NO_RUN, &original), read_source(world, source))?;
        let (copied, current) = (copied.cloned().unwrap_or_default(), only_keys(current, keys));
        let data: Data = match existing {
            ExistingCopy::Replace => copied.into_iter().chain(current).collect(),
            ExistingCopy::Keep => current.into_iter().chain(copied).collect(),
        };
        if data.is_empty() { Ok(()) } else { store_copy(world, owner, NO_RUN, &original, data) }
    };
    let sources = keys_by_source(spec.commands.iter().filter(|command| command.is_cleanup()));
    all(sources.iter().map(|(source, keys)| unless_waiting(copy(source, keys)))).map(drop)
}

/// The keys that are read of one source. `None` stands for all of them.
type Keys = BTreeSet<Option<String>>;

fn keys_by_source<'a>(commands: impl Iterator<Item = &'a CompiledCommand>) -> BTreeMap<Source, Keys> {
    let mut keys = BTreeMap::<Source, Keys>::new();
    for (source, key) in commands.flat_map(|command| sources::fetched(&command.definition)) {
        keys.entry(source).or_default().insert(key);
    }
    keys
}

fn only_keys(data: Option<&Data>, keys: &Keys) -> Data {
    let is_read = |key: &String| keys.contains(&None) || keys.contains(&Some(key.clone()));
    data.into_iter()
        .flatten()
        .filter(|(key, _)| is_read(key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

/// A Secret without the label `baton.run/role` was not made by Baton, whatever its name.
fn read_private<'w>(world: &World<'w>, name: &str) -> Result<Option<&'w Data>, Blocked> {
    let secret = calls::get_secret(world, name)?;
    Ok(secret.filter(|secret| ownership::label(&secret.meta, keys::ROLE).is_some()).map(|secret| &secret.data))
}

/// Makes a private Secret hold this data. It is nearly always new, so it is read only after its creation has failed.
fn store_private(world: &World, owner: &Owner, mut secret: SecretOrConfigMap) -> Result<(), Blocked> {
    let name = secret.name().to_owned();
    let response = world.responses.reads.get(&Read::SecretOrConfigMap(Kind::SECRET, name.clone()));
    if let Some(Ok(Response::SecretOrConfigMap(Some(existing)))) = response {
        if !owner.has(&existing.meta) {
            let wait = Wait::new(Reason::RequestRefused, format!("Secret {name} is someone else's; remove it"));
            return Err(wait.retry_on(Subscription::Object(Kind::SECRET, name)).into());
        }
        if existing.data == secret.data {
            return Ok(());
        }
        secret.meta = existing.meta.clone();
    }
    calls::write(world, &format!("write Secret {name}"), Write::Put(Box::new(secret)))
}
