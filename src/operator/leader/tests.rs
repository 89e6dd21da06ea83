use super::*;
use crate::operator::mock::{self, Stored, lease_server};

fn candidate(identity: &str, process: &str) -> Candidate {
    Candidate { identity: identity.into(), process: process.into() }
}

fn held_by(holder: &Candidate, version: &str) -> Lease {
    // A time long past, since no wall clock may count.
    let mut lease = holder.claimed(Lease::default(), Timestamp::UNIX_EPOCH);
    lease.metadata.resource_version = Some(version.into());
    lease
}

/// What the process `1` of `a` decides at each look, given in seconds.
fn decisions<const N: usize>(looks: [(u64, Option<&Lease>); N]) -> [bool; N] {
    let (start, mut sighting) = (Instant::now(), None);
    looks.map(|(at, lease)| candidate("a", "1").may_claim(lease, &mut sighting, start + Duration::from_secs(at)))
}

#[test]
fn a_lease_that_is_new_free_or_ours_is_claimed_at_once() {
    let mut free = held_by(&candidate("b", "2"), "1");
    free.spec.as_mut().unwrap().holder_identity = Some(String::new());
    for lease in [None, Some(&free), Some(&Lease::default()), Some(&held_by(&candidate("a", "1"), "1"))] {
        assert_eq!(decisions([(0, lease)]), [true]);
    }
}

#[test]
fn the_lease_of_another_process_must_be_seen_to_run_out_whatever_its_identity() {
    for holder in [candidate("b", "2"), candidate("a", "0")] {
        let (first, renewed) = (held_by(&holder, "1"), held_by(&holder, "2"));
        assert_eq!(decisions([(0, Some(&first)), (14, Some(&first)), (15, Some(&first))]), [false, false, true]);
        let looks = [(0, Some(&first)), (20, Some(&renewed)), (34, Some(&renewed)), (35, Some(&renewed))];
        assert_eq!(decisions(looks), [false, false, false, true]);
    }
}

#[test]
fn the_holders_own_duration_counts() {
    let mut lease = held_by(&candidate("b", "2"), "1");
    lease.spec.as_mut().unwrap().lease_duration_seconds = Some(40);
    assert_eq!(decisions([(0, Some(&lease)), (39, Some(&lease)), (40, Some(&lease))]), [false, false, true]);
}

#[test]
fn deleting_a_held_lease_does_not_free_it() {
    let lease = held_by(&candidate("b", "2"), "1");
    assert_eq!(decisions([(0, Some(&lease)), (5, None), (19, None), (20, None)]), [false, false, false, true]);
}

#[test]
fn only_a_new_holder_is_a_transition() {
    let later = Timestamp::from_second(9).unwrap();
    for (claimant, transitions, acquired) in [("1", 0, Timestamp::UNIX_EPOCH), ("2", 1, later)] {
        let spec = candidate("a", claimant).claimed(held_by(&candidate("a", "1"), "1"), later).spec.unwrap();
        assert_eq!((spec.lease_transitions, spec.acquire_time), (Some(transitions), Some(MicroTime(acquired))));
    }
}

#[test]
fn no_write_outlasts_the_lease_and_a_paused_leader_wakes_fenced() {
    let (fence, renewed) = (Fence::default(), Instant::now());
    fence.open_until(renewed + LEASE);
    for age in (0..60).map(Duration::from_secs) {
        let permit = fence.permit(renewed + age);
        assert_eq!(permit.is_ok(), age.as_secs() <= 11, "{age:?}");
        assert!(permit.iter().all(|permit| age + permit.timeout < LEASE));
    }
}

fn elector(url: &str) -> Elector {
    Elector::new(mock::client(url, None).0, "default", "baton", "same")
}

#[tokio::test]
async fn one_of_two_leads_until_it_hands_over() {
    let url = lease_server(Stored::default()).await;
    let (a, b) = (elector(&url), elector(&url));
    let (mut seen_by_a, mut seen_by_b) = (None, None);
    let (a_leads, b_leads) = tokio::try_join!(a.try_acquire(&mut seen_by_a), b.try_acquire(&mut seen_by_b)).unwrap();
    assert_ne!(a_leads, b_leads);
    let (leader, standby) = if a_leads { (a, b) } else { (b, a) };
    let fence = leader.fence();
    assert!(fence.is_open() && !standby.fence().is_open());

    elector(&url).release().await;
    assert!(leader.renew().await.unwrap(), "only its holder frees a Lease");

    let write = fence.permit(Instant::now()).unwrap();
    let release = tokio::spawn(leader.release());
    sleep(Duration::from_millis(100)).await;
    assert!(!fence.is_open());
    assert!(!standby.try_acquire(&mut None).await.unwrap(), "a write is still in flight");
    drop(write);
    release.await.unwrap();
    assert!(standby.try_acquire(&mut None).await.unwrap());
}

#[tokio::test]
async fn a_leader_whose_lease_was_taken_stops_and_leaves_it_alone() {
    let stored = Stored::default();
    let mut leader = elector(&lease_server(stored.clone()).await);
    leader.acquire().await;
    let taken = Some(held_by(&candidate("same", "other"), "9"));
    stored.lock().unwrap().clone_from(&taken);
    leader.hold().await;
    assert!(!leader.fence().is_open());
    leader.release().await;
    assert_eq!(*stored.lock().unwrap(), taken);
}

#[tokio::test]
async fn the_role_is_that_of_the_last_answer() {
    let url = lease_server(Stored::default()).await;
    let forbidding = mock::serve(axum::Router::new().fallback(async || http::StatusCode::FORBIDDEN)).await;
    for (url, expected) in [(&url, Role::Leader), (&url, Role::Standby), (&forbidding, Role::Unknown)] {
        let mut elector = elector(url);
        let mut role = elector.role();
        tokio::select! { () = elector.acquire() => {}, _ = role.changed() => {} }
        assert_eq!(*role.borrow(), expected);
    }
}
