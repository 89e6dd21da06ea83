//! Sync waves, a failure and its fix, and a revert.

use baton_cluster_tests::{Namespace, Value, assert_mentions, json};

use crate::application::{Application, early_task, release, released};

/// A migration and its release. That of version 2 fails.
fn version(ns: &Namespace, version: u32) -> [Value; 2] {
    let command = "{name: migrate, script: 'note $VERSION; hold $VERSION; [ $VERSION != 2 ]'}";
    [early_task(ns, &format!("{{params: {{VERSION: '{version}'}}, commands: [{command}]}}")), release(version)]
}

pub fn a_failure_holds_the_next_wave_until_a_commit_fixes_it() {
    let ns = Namespace::new();
    let app = Application::deploy(&ns, &version(&ns, 1), json!({}));
    ns.ledger.wait("1");
    app.shows("Task", "t", "Progressing");
    assert_eq!((released(&ns), app.actions("t")), (None, vec!["cancel".into()]));
    ["1", "2", "4"].into_iter().for_each(|gate| ns.ledger.open(gate));
    app.synced();
    assert_eq!(released(&ns), Some(1));

    app.push(&version(&ns, 2));
    app.retries();
    assert_mentions(&app.shows("Task", "t", "Degraded"), &["migrate", "exit code 1"]);
    app.wait("retry again", |status| status["operationState"]["retryCount"].as_u64() > Some(1));
    assert_eq!(released(&ns), Some(1));

    app.push(&version(&ns, 3));
    ns.ledger.wait("3");
    // It is a retry that took the fix, and not a new sync after the last retry.
    app.retries();
    ns.ledger.open("3");
    app.synced();
    assert_eq!(released(&ns), Some(3));

    app.push(&version(&ns, 4));
    app.synced();
    app.revert();
    app.synced();
    assert_eq!((released(&ns), ns.ledger.lines()), (Some(3), ["1", "2", "3", "4", "3"].map(String::from).into()));
}

/// This is why the guide says to leave `ApplyOutOfSyncOnly` off.
pub fn a_retry_that_applies_only_what_is_out_of_sync_passes_over_a_failed_task() {
    let ns = Namespace::new();
    ns.ledger.open("2");
    let options = json!({"spec": {"syncPolicy": {"syncOptions": ["ApplyOutOfSyncOnly=true"]}}});
    let _app = Application::deploy(&ns, &version(&ns, 2), options);
    ns.named("t").fails(1);
    ns.wait("configmaps", "release", "be applied", Value::is_object);
}
