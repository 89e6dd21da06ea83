//! Writing a command's outputs to Secrets and ConfigMaps.
//!
//! Every step compares with what is there, so repeating all of it after a crash changes nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::{Going, expand, inputs};
use crate::{
    api::{CommandPhase, Ending, Kind, Publish, Reason, Update, keys},
    plan::{
        ownership::{self, annotation},
        pass::{Hold, Pass, Planned, all, fail, wait},
        values,
        world::{Interest, Write},
    },
    render::{Bundle, Data},
    spec::{Step, digest, sources::split_version},
};

/// The entries that apply to a command which ended so.
pub fn entries<'a>(step: &'a Step, ending: &Ending) -> impl Iterator<Item = &'a Publish> + use<'a> {
    let phase = ending.phase;
    step.command
        .publish
        .iter()
        .filter(move |entry| phase == CommandPhase::Succeeded || phase == CommandPhase::Failed && entry.on_failure)
}

type Versions<'a> = Vec<(u32, &'a ObjectMeta)>;

/// One object, or one series of versions, to write.
struct Target<'a> {
    entry: &'a Publish,
    command: &'a str,
    kind: Kind,
    name: String,
    data: Data,
    /// The object, or its newest version.
    existing: Option<Bundle>,
    /// Its versions, oldest first.
    versions: Versions<'a>,
    /// Whether the command succeeded, so that what it did not write is no longer wanted.
    complete: bool,
}

/// Publishes, and gives the outputs as they are afterwards.
pub fn publish<'a, 'w: 'a>(pass: &mut Pass<'w>, run: &Going, step: &'a Step, ending: &Ending) -> Planned<Data> {
    let written = inputs::stored(pass, run, step)?;
    let mut outputs = written.clone();
    // Nothing is written before every object is known to be ours or free.
    let found = targets(pass, step, ending, written)?;
    for targets in found.chunk_by(|one, other| std::ptr::eq(one.entry, other.entry)).rev() {
        let entry = targets[0].entry;
        if entry.update == Update::IfMissing {
            let stored: Vec<_> =
                targets.iter().filter_map(|it| Some((&*it.name, &it.existing.as_ref()?.data))).collect();
            let declared = step.command.outputs.iter().map(|output| &output.name);
            expand::adopt(entry, base(entry).1, &stored, declared, &mut outputs)
                .or_else(|why| wait(Reason::PublishFailed, why))?;
        }
    }
    values::store_outputs(pass, run.number, &step.command.name, outputs.clone())?;
    let writes = targets(pass, step, ending, &outputs)?.into_iter().map(|target| write(pass, &run.record.key, &target));
    all(writes).map_err(|hold| match hold {
        Hold::Wait(Reason::RequestRefused | Reason::WaitingForQuota, why) => Hold::Wait(Reason::PublishFailed, why),
        other => other,
    })?;
    Ok(outputs)
}

fn base(entry: &Publish) -> (Kind, &str) {
    match &entry.secret {
        Some(name) => (Kind::SECRET, name),
        None => (Kind::CONFIG_MAP, entry.config_map.as_deref().unwrap_or_default()),
    }
}

fn targets<'a, 'w: 'a>(
    pass: &mut Pass<'w>,
    step: &'a Step,
    ending: &Ending,
    outputs: &Data,
) -> Planned<Vec<Target<'a>>> {
    let complete = ending.phase == CommandPhase::Succeeded;
    let mut targets = Vec::new();
    for entry in entries(step, ending) {
        let (kind, name) = base(entry);
        let contents = expand::contents(entry, name, outputs).or_else(|why| fail(Reason::OutputInvalid, why))?;
        let mut series = if entry.versioned { series(pass, &kind)? } else { HashMap::new() };
        targets.extend(contents.into_iter().filter(|(_, data)| complete || !data.is_empty()).map(|(name, data)| {
            let (command, kind) = (step.command.name.as_str(), kind.clone());
            let versions = series.remove(&*name).unwrap_or_default();
            observe(pass, Target { entry, command, kind, name, data, existing: None, versions, complete })
        }));
    }
    all(targets)
}

/// The versions that the Task has published, by the name of their series.
fn series<'w>(pass: &mut Pass<'w>, kind: &Kind) -> Planned<HashMap<&'w str, Versions<'w>>> {
    let mut series = HashMap::<_, Versions>::new();
    for (_, meta) in ownership::published(pass, [kind.clone()])? {
        if let Some((name, number)) = meta.name.as_deref().and_then(split_version) {
            series.entry(name).or_default().push((number, meta));
        }
    }
    series.values_mut().for_each(|versions| versions.sort_by_key(|(number, _)| *number));
    Ok(series)
}

fn observe<'a, 'w: 'a>(pass: &mut Pass<'w>, mut target: Target<'a>) -> Planned<Target<'a>> {
    if !target.entry.versioned {
        target.existing = match ours(pass, &target.kind, &target.name)? {
            Some(existing) => Some(existing.clone()),
            None => values::copy(pass, values::FOR_DELETION, &stash(&target))?.and_then(unstashed),
        };
        return Ok(target);
    }
    if let Some(name) = target.versions.last().and_then(|(_, meta)| meta.name.as_deref()) {
        target.existing = ours(pass, &target.kind, name)?.cloned();
    }
    Ok(target)
}

fn ours<'w>(pass: &mut Pass<'w>, kind: &Kind, name: &str) -> Planned<Option<&'w Bundle>> {
    let existing = pass.bundle(kind, name)?;
    let obstacle = match existing.map(|existing| &existing.meta) {
        Some(meta) if !ownership::is_published_by(meta, &pass.owner.name) => {
            (Reason::PublishConflict, "exists and was not published by this Task; delete it, or cancel the run")
        }
        Some(meta) if meta.deletion_timestamp.is_some() => (Reason::PublishFailed, "is still being deleted"),
        _ => return Ok(existing),
    };
    pass.interests.insert(Interest::Object(kind.clone(), name.into()));
    wait(obstacle.0, format!("{kind} {name} {}", obstacle.1))
}

fn write(pass: &mut Pass, key: &[u8; 32], target: &Target) -> Planned<()> {
    let existing = target.existing.as_ref();
    let name = existing.map_or(target.name.as_str(), Bundle::name);
    let mut wanted = desired(pass, target, name, existing);
    let doing = format!("write {} {}", target.kind, target.name);
    let same_type = existing.is_some_and(|it| it.secret_type == wanted.secret_type);
    if target.entry.versioned {
        // A webhook may have changed the data on its way in, so the digest of what was sent is compared too.
        let entries: Vec<&[u8]> = wanted.data.iter().flat_map(|(key, value)| [key.as_bytes(), value]).collect();
        let digest = digest::hex(digest::keyed(key, &entries), 8);
        let has_it = |it: &&Bundle| it.data == wanted.data || annotation(&it.meta, keys::DATA_DIGEST) == Some(&digest);
        if let Some(current) = existing.filter(|it| same_type && has_it(it)) {
            wanted.data.clone_from(&current.data);
        } else {
            let next = format!(
                "{}-v{}",
                target.name,
                target.versions.last().map_or(1, |(number, _)| number.saturating_add(1))
            );
            ours(pass, &target.kind, &next)?;
            wanted = Bundle { data: wanted.data, ..desired(pass, target, &next, None) };
            wanted.meta.annotations.get_or_insert_default().insert(keys::DATA_DIGEST.into(), digest);
        }
    } else if let Some(old) = existing.filter(|old| old.meta.uid.is_some() && !same_type) {
        return retype(pass, target, old, wanted);
    }
    if existing.is_none_or(|it| *it != wanted || it.meta.uid.is_none()) {
        pass.write(&doing, Write::Put(Box::new(wanted)))?;
    }
    let surplus = target.versions.len().saturating_sub(target.entry.keep.map_or(usize::MAX, |keep| keep as usize));
    all(target.versions[..surplus].iter().map(|(_, meta)| pass.delete(&target.kind, meta)))?;
    if target.kind == Kind::SECRET && !target.entry.versioned {
        let stash = pass.bundle(&Kind::SECRET, &pass.owner.copy_name(values::FOR_DELETION, &stash(target)))?;
        stash
            .filter(|stash| pass.owner.has(&stash.meta))
            .map_or(Ok(()), |stash| pass.delete(&Kind::SECRET, &stash.meta))?;
    }
    Ok(())
}

/// A Secret's type is fixed, so it has to be made again. Until then a copy stands in for it, since
/// it may hold more than this command's outputs.
fn retype(pass: &mut Pass, target: &Target, old: &Bundle, mut wanted: Bundle) -> Planned<()> {
    (wanted.meta.uid, wanted.meta.resource_version, wanted.meta.creation_timestamp) = (None, None, None);
    pass.write(&format!("change the type of Secret {}", target.name), Write::Check(Kind::SECRET, wanted.to_json()))?;
    let mut copy: Data =
        old.data.values().enumerate().map(|(position, value)| (position.to_string(), value.clone())).collect();
    let index = serde_json::to_vec(&(&wanted.meta, old.data.keys().collect::<Vec<_>>())).unwrap_or_default();
    copy.insert("index".into(), index);
    values::store_copy(pass, values::FOR_DELETION, &stash(target), copy)?;
    pass.delete(&Kind::SECRET, &old.meta)
}

fn stash(target: &Target) -> String {
    format!("published {} {}", target.kind, target.name)
}

fn unstashed(copy: &Data) -> Option<Bundle> {
    let (meta, keys): (ObjectMeta, Vec<String>) = serde_json::from_slice(copy.get("index")?).ok()?;
    let data =
        keys.into_iter().enumerate().map(|(position, key)| Some((key, copy.get(&position.to_string())?.clone())));
    Some(Bundle::new(Kind::SECRET, meta, data.collect::<Option<_>>()?))
}

/// What one command has put on an object. Anything else there is someone else's, and stays.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Contribution {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    keys: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    labels: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    annotations: BTreeSet<String>,
}

fn desired(pass: &Pass, target: &Target, name: &str, existing: Option<&Bundle>) -> Bundle {
    let entry = target.entry;
    let mut bundle =
        existing.cloned().unwrap_or_else(|| Bundle::new(target.kind.clone(), ObjectMeta::default(), Data::new()));
    let mut contributions: BTreeMap<String, Contribution> =
        annotation(&bundle.meta, keys::CONTENTS).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let mut earlier = contributions.remove(target.command).unwrap_or_default();
    for other in contributions.values() {
        earlier.keys.retain(|key| !other.keys.contains(key));
    }
    let mut own_keys: BTreeSet<String> = target.data.keys().cloned().collect();
    if target.complete && entry.update == Update::Always {
        bundle.data.retain(|key, _| !earlier.keys.contains(key) && !entry.versioned);
    } else {
        own_keys.extend(earlier.keys);
    }
    for (key, value) in &target.data {
        if entry.update == Update::Always || !bundle.data.contains_key(key) {
            bundle.data.insert(key.clone(), value.clone());
        }
    }
    let (labels, annotations) = (entry.labels.keys().cloned().collect(), entry.annotations.keys().cloned().collect());
    contributions.insert(target.command.into(), Contribution { keys: own_keys, labels, annotations });

    let labels = bundle.meta.labels.get_or_insert_default();
    labels.retain(|key, _| !earlier.labels.contains(key));
    labels.extend(entry.labels.clone());
    labels.insert(keys::PUBLISHED_BY.into(), pass.owner.name.clone());
    let annotations = bundle.meta.annotations.get_or_insert_default();
    annotations.retain(|key, _| !earlier.annotations.contains(key));
    annotations.extend(entry.annotations.clone());
    annotations.insert(keys::PUBLISHED_AS.into(), name.into());
    annotations.insert(keys::DELETION_POLICY.into(), format!("{:?}", entry.deletion_policy));
    annotations.insert(keys::CONTENTS.into(), serde_json::to_string(&contributions).unwrap_or_default());
    bundle.meta.name = Some(name.into());
    bundle.secret_type = entry.secret_type.clone().filter(|name| name != "Opaque");
    bundle.immutable |= entry.versioned;
    bundle
}
