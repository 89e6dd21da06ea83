//! Leader election by compare-and-swap on a Lease.
//!
//! No wall clock is trusted. The leader counts its time from before it sent a renewal, and a standby from after it
//! saw that renewal, so the leader's time always ends first.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::fence::Fence;

const LEASE_SECONDS: u16 = 15;
const LEASE: Duration = Duration::from_secs(LEASE_SECONDS as u64);
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// How often a standby looks, and a leader tries again. It bounds the time of a handover.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Short enough that a dead connection leaves time for another try.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// A leader that cannot renew is fenced and does no harm, so it may sit out a restart of the API server.
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);
/// Annotation: tells apart the processes that share an identity, as a container's restarts do.
const PROCESS: &str = "baton.run/process";

/// What a replica learnt when it last asked for the Lease.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    /// It has not asked yet, the call failed, or it has left the election.
    #[default]
    Unknown,
    Standby,
    Leader,
}

/// One replica's part in the election.
pub struct Elector {
    leases: Api<Lease>,
    name: String,
    candidate: Candidate,
    fence: Fence,
    role: watch::Sender<Role>,
}

impl Elector {
    /// A candidate that does not lead yet. The client must not be fenced.
    pub fn new(client: Client, namespace: &str, lease_name: &str, identity: &str) -> Self {
        Self {
            leases: Api::namespaced(client, namespace),
            name: lease_name.to_owned(),
            candidate: Candidate { identity: identity.to_owned(), process: format!("{:016x}", fastrand::u64(..)) },
            fence: Fence::default(),
            role: watch::Sender::default(),
        }
    }

    /// The fence that is open while this replica leads.
    pub fn fence(&self) -> Fence {
        self.fence.clone()
    }

    /// This replica's role, as it changes.
    pub fn role(&self) -> watch::Receiver<Role> {
        self.role.subscribe()
    }

    /// Returns once this replica leads.
    pub async fn acquire(&mut self) {
        let mut sighting = None;
        loop {
            match self.ask(self.try_acquire(&mut sighting)).await {
                Ok(true) => return info!(lease = self.name, "leading"),
                Ok(false) => pause(LOOK_EVERY).await,
                Err(error) => {
                    warn!(lease = self.name, "cannot stand for election: {error:#}");
                    pause(RENEW_EVERY).await;
                }
            }
        }
    }

    /// Renews the Lease, and returns only when it is lost. It may be dropped at any time.
    pub async fn hold(&mut self) {
        let mut renewed = Instant::now();
        let mut wait = RENEW_EVERY;
        loop {
            pause(wait).await;
            match self.ask(self.renew()).await {
                Ok(true) => (renewed, wait) = (Instant::now(), RENEW_EVERY),
                Ok(false) => break,
                Err(error) => {
                    warn!(lease = self.name, "cannot renew the Lease: {error:#}");
                    if renewed.elapsed() > GIVE_UP_AFTER {
                        break;
                    }
                    wait = LOOK_EVERY;
                }
            }
        }
        self.fence.close();
        warn!(lease = self.name, "no longer leading");
    }

    /// Stops all writing, waits for the writes in flight, and frees the Lease if this replica holds it.
    pub async fn release(self) {
        self.role.send_replace(Role::Unknown);
        self.fence.close();
        self.fence.drained().await;
        if let Err(error) = in_time(self.vacate()).await {
            warn!(lease = self.name, "cannot free the Lease, so it will have to run out: {error:#}");
        }
    }

    /// Makes a try at the Lease, which tells whether this replica leads, and notes the role that follows.
    async fn ask(&self, leads: impl Future<Output = Result<bool>>) -> Result<bool> {
        let leads = in_time(leads).await;
        self.role.send_replace(match leads {
            Ok(true) => Role::Leader,
            Ok(false) => Role::Standby,
            Err(_) => Role::Unknown,
        });
        leads
    }

    async fn try_acquire(&self, sighting: &mut Option<Sighting>) -> Result<bool> {
        let lease = self.leases.get_opt(&self.name).await?;
        if !self.candidate.may_claim(lease.as_ref(), sighting, Instant::now()) {
            return Ok(false);
        }
        match self.claim(lease.unwrap_or_default()).await {
            Err(error) if lost_race(&error) => Ok(false),
            claimed => Ok(claimed.map(|()| true)?),
        }
    }

    /// A Lease that is still ours was nobody else's in between, however late the renewal is.
    async fn renew(&self) -> Result<bool> {
        let Some(lease) = self.own_lease().await? else { return Ok(false) };
        self.claim(lease).await?;
        Ok(true)
    }

    async fn vacate(&self) -> Result<()> {
        while let Some(mut lease) = self.own_lease().await? {
            lease.spec.get_or_insert_default().holder_identity = None;
            match self.write(&lease).await {
                // A renewal that was dropped midway can still land.
                Err(error) if lost_race(&error) => {}
                freed => return Ok(freed?),
            }
        }
        Ok(())
    }

    async fn own_lease(&self) -> kube::Result<Option<Lease>> {
        Ok(self.leases.get_opt(&self.name).await?.filter(|lease| self.candidate.holds(lease)))
    }

    async fn claim(&self, mut lease: Lease) -> kube::Result<()> {
        let sent = Instant::now();
        lease.metadata.name = Some(self.name.clone());
        self.write(&self.candidate.claimed(lease, Timestamp::now())).await?;
        self.fence.open_until(sent + LEASE);
        Ok(())
    }

    async fn write(&self, lease: &Lease) -> kube::Result<()> {
        match lease.metadata.resource_version {
            Some(_) => self.leases.replace(&self.name, &PostParams::default(), lease).await.map(drop),
            None => self.leases.create(&PostParams::default(), lease).await.map(drop),
        }
    }
}

/// This process, as a Lease names it.
struct Candidate {
    identity: String,
    process: String,
}

/// A version of another's Lease, and when it runs out unless it is renewed.
struct Sighting {
    version: Option<String>,
    runs_out: Instant,
}

impl Candidate {
    fn holds(&self, lease: &Lease) -> bool {
        holder(lease) == Some(&self.identity) && lease.annotations().get(PROCESS) == Some(&self.process)
    }

    /// Whether to claim the Lease that was just read. `sighting` carries what is known from one look to the next.
    fn may_claim(&self, lease: Option<&Lease>, sighting: &mut Option<Sighting>, now: Instant) -> bool {
        let free = match lease {
            Some(lease) => holder(lease).is_none() || self.holds(lease),
            // The holder of a Lease that was deleted may not know it yet.
            None => sighting.is_none(),
        };
        let version = lease.and_then(ResourceExt::resource_version);
        sighting.take_if(|seen| seen.version != version);
        free || now >= sighting.get_or_insert(Sighting { version, runs_out: now + duration(lease) }).runs_out
    }

    fn claimed(&self, mut lease: Lease, now: Timestamp) -> Lease {
        let renewal = self.holds(&lease);
        let before = lease.spec.take().unwrap_or_default();
        lease.annotations_mut().insert(PROCESS.to_owned(), self.process.clone());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_SECONDS.into()),
            acquire_time: before.acquire_time.filter(|_| renewal).or(Some(MicroTime(now))),
            renew_time: Some(MicroTime(now)),
            lease_transitions: Some(
                before.lease_transitions.map_or(0, |count| count.saturating_add((!renewal).into())),
            ),
            ..LeaseSpec::default()
        });
        lease
    }
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|holder| !holder.is_empty())
}

/// The holder's own figure counts, since it may be another version of Baton.
fn duration(lease: Option<&Lease>) -> Duration {
    let seconds = lease.and_then(|lease| lease.spec.as_ref()?.lease_duration_seconds);
    seconds.map_or(LEASE, |seconds| Duration::from_secs(seconds.unsigned_abs().into()))
}

fn lost_race(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.is_conflict() || status.is_already_exists())
}

async fn in_time<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(CALL_TIMEOUT, call).await.context("the API server did not answer")?
}

/// Sleeps for up to a fifth less, so that replicas do not move in step.
async fn pause(longest: Duration) {
    sleep(longest.mul_f64(1.0 - fastrand::f64() / 5.0)).await;
}

#[cfg(test)]
mod tests;
