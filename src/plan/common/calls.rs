//! How a decision uses the API server without doing I/O.
//!
//! Each function looks for the response among those that this reconcile already has. If it is not there, the function
//! returns [`Blocked::Needs`] with the call. The reconciler makes the call and plans again.

use kube::core::ObjectMeta;
use serde_json::Value;

use crate::{
    api::{Kind, Reason},
    plan::{
        blocked::{Blocked, Calls, Wait},
        time::RETRY_REFUSED,
        world::{Read, Record, Refusal, Response, Unusable, World, Write},
    },
    render::{Data, SecretOrConfigMap},
    spec::TemplateId,
};

/// The Task's record, or why it cannot be used.
pub fn get_record<'w>(world: &World<'w>) -> Result<&'w Result<Record, Unusable>, Blocked> {
    read(world, Read::Record, |response| if let Response::Record(record) = response { Some(&**record) } else { None })
}

/// A Secret or ConfigMap, if it exists.
pub fn get_secret_or_config_map<'w>(
    world: &World<'w>,
    kind: &Kind,
    name: &str,
) -> Result<Option<&'w SecretOrConfigMap>, Blocked> {
    read(world, Read::SecretOrConfigMap(kind.clone(), name.into()), |response| match response {
        Response::SecretOrConfigMap(object) => Some(object.as_deref()),
        _ => None,
    })
}

/// A Secret, if it exists.
pub fn get_secret<'w>(world: &World<'w>, name: &str) -> Result<Option<&'w SecretOrConfigMap>, Blocked> {
    get_secret_or_config_map(world, &Kind::SECRET, name)
}

/// Any other object, if it exists.
pub fn get_object<'w>(world: &World<'w>, kind: &Kind, name: &str) -> Result<Option<&'w Value>, Blocked> {
    read(world, Read::Object(kind.clone(), name.into()), object_in)
}

/// A template, if it exists.
pub fn get_template<'w>(world: &World<'w>, id: &TemplateId) -> Result<Option<&'w Value>, Blocked> {
    read(world, Read::Template(id.clone()), object_in)
}

/// Whether the admission policy refuses a signature that is not its writer's.
pub fn are_signatures_checked(world: &World) -> Result<bool, Blocked> {
    read(world, Read::SignatureCheck, |response| match response {
        Response::SignatureCheck { is_in_force } => Some(*is_in_force),
        _ => None,
    })
}

fn object_in(response: &Response) -> Option<Option<&Value>> {
    if let Response::Object(object) = response { Some(object.as_ref()) } else { None }
}

/// The metadata of the objects that a [`Read::List`] or [`Read::SharedSecrets`] finds.
pub fn list<'w>(world: &World<'w>, list: Read) -> Result<&'w [ObjectMeta], Blocked> {
    read(world, list, |response| if let Response::List(objects) = response { Some(&objects[..]) } else { None })
}

/// The log of the agent's container in a pod.
pub fn get_agent_log<'w>(world: &World<'w>, pod: &str) -> Result<&'w [u8], Blocked> {
    let log = Read::AgentLog(pod.into());
    read(world, log, |response| if let Response::AgentLog(log) = response { Some(&log[..]) } else { None })
}

/// The outputs that a pod's command printed between markers.
pub fn get_printed_outputs<'w>(world: &World<'w>, pod: &str) -> Result<&'w Data, Blocked> {
    let log = Read::PrintedOutputs(pod.into());
    read(world, log, |response| if let Response::PrintedOutputs(outputs) = response { Some(outputs) } else { None })
}

/// Succeeds once `world.jobs` shows this Job and its pod as a read from the API server found them.
pub fn refresh_job(world: &World, name: &str) -> Result<(), Blocked> {
    read(world, Read::JobAndPod(name.into()), |_| Some(()))
}

fn read<'w, T>(world: &World<'w>, read: Read, content: fn(&'w Response) -> Option<T>) -> Result<T, Blocked> {
    let known = match world.responses.reads.get(&read) {
        Some(Err(refusal)) => return Err(refused(world, "read", refusal).into()),
        Some(Ok(response)) => content(response),
        None => None,
    };
    known.ok_or_else(|| Blocked::Needs(Calls { reads: [read].into(), writes: Vec::new() }))
}

/// The outcome of a write, for a caller that handles a refusal itself.
pub fn try_write<'w>(world: &World<'w>, write: Write) -> Result<Result<(), &'w Refusal>, Blocked> {
    match world.responses.writes.get(&write.id()) {
        Some(outcome) => Ok(outcome.as_ref().copied()),
        None => Err(Blocked::Needs(Calls { writes: vec![write], ..Calls::default() })),
    }
}

/// Succeeds once the write has been made. While it is refused, the Task waits with "cannot `action`".
pub fn write(world: &World, action: &str, write: Write) -> Result<(), Blocked> {
    try_write(world, write)?.map_err(|refusal| refused(world, action, refusal).into())
}

/// Deletes an object, unless it is being deleted already.
pub fn delete(world: &World, kind: &Kind, meta: &ObjectMeta) -> Result<(), Blocked> {
    let (Some(name), Some(uid), None) = (&meta.name, &meta.uid, &meta.deletion_timestamp) else { return Ok(()) };
    let deletion = Write::Delete { kind: kind.clone(), name: name.clone(), uid: uid.clone() };
    write(world, &format!("delete {kind} {name}"), deletion)
}

/// The wait for a call that the API server refuses.
pub fn refused(world: &World, action: &str, refusal: &Refusal) -> Wait {
    let reason = if refusal.is_quota() { Reason::WaitingForQuota } else { Reason::RequestRefused };
    Wait::new(reason, format!("cannot {action}: {}", refusal.message)).retry_at(world.now + RETRY_REFUSED)
}
