//! Baton under a real Argo CD, as `docs/argocd.md` tells it.
//!
//! The scenarios share one Argo CD, which also installs Baton, so they are the parts of one test. `SCENARIO` runs only
//! those whose name holds its text.

mod actions;
mod application;
mod away;
mod deletion;
mod health;
mod install;
mod server;
mod syncs;

use std::{env, thread};

use install::Installation;

/// Functions, with their names.
macro_rules! scenarios {
    ($($scenario:path),* $(,)?) => { &[$((stringify!($scenario), $scenario as fn())),*] };
}

#[test]
fn baton_under_argo_cd() {
    let installation = Installation::by_argo_cd();
    let mut failed = side_by_side(scenarios![
        syncs::a_failure_holds_the_next_wave_until_a_commit_fixes_it,
        syncs::a_retry_that_applies_only_what_is_out_of_sync_passes_over_a_failed_task,
        actions::a_commit_that_awaits_approval_is_withdrawn,
        actions::a_sync_that_gave_up_goes_on_after_a_resume,
        actions::a_sync_that_retries_goes_on_after_a_resume,
        health::tasks_that_do_not_run_have_the_right_health,
        health::only_a_job_whose_failure_counts_is_degraded,
        deletion::the_example_is_synced_healed_and_deleted,
        deletion::a_pruned_task_cleans_up_and_was_never_an_orphan,
        deletion::an_application_goes_once_its_waiting_sync_is_terminated,
        deletion::a_cleanup_that_goes_with_its_namespace_is_reported,
    ]);
    failed.extend(side_by_side(scenarios![away::nothing_is_lost_while_the_operator_is_away]));
    assert_eq!(failed, [""; 0]);
    installation.delete_the_application();
}

/// Runs each scenario to its end in a thread of its name, and returns the names of those that failed.
fn side_by_side(scenarios: &[(&'static str, fn())]) -> Vec<&'static str> {
    let wanted = env::var("SCENARIO").unwrap_or_default();
    let start = |(name, scenario): &(&'static str, fn())| {
        (*name, thread::Builder::new().name(name.to_string()).spawn(*scenario).unwrap())
    };
    let threads = Vec::from_iter(scenarios.iter().filter(|(name, _)| name.contains(&wanted)).map(start));
    threads.into_iter().filter_map(|(name, thread)| thread.join().is_err().then_some(name)).collect()
}
