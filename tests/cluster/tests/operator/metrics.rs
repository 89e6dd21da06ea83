//! What the operator counts and logs.

use std::{thread, time::Duration};

use baton_cluster_tests::{operator::sum, *};

use crate::Turn;

#[test]
fn runs_are_counted_and_settled_tasks_cost_no_write_even_after_a_restart() {
    let _turn = Turn::take();
    let terminating = |namespace: &Value| namespace["status"]["phase"] == "Terminating";
    eventually("earlier tests are cleared away", || !api::list("/api/v1/namespaces", "").iter().any(terminating));
    let ns = Namespace::new();
    let before = operator::metrics();
    let good = ns.task(
        "good",
        "
        rerunOn: [InputChange]
        commands:
          - {name: a, script: echo v >$BATON_OUTPUTS/v, outputs: [{name: v}], publish: [{secret: published}]}
          - {name: down, runOn: Delete, script: note, inputs: [{name: V, secret: {name: published, key: v}}]}",
    );
    let bad = ns.task("bad", "commands: [{name: a, script: exit 1}]");
    ns.task("waiting", "{dependsOn: [{task: absent}], commands: [{name: a}]}").reason("DependencyNotFound");
    ns.task("starved", "commands: [{name: a, inputs: [{secret: {name: absent}}]}]").reason("InputNotFound");
    ns.task("yearly", "{schedule: {cron: '0 0 29 2 *'}, commands: [{name: a}]}").status();
    good.succeeds(1);
    bad.fails(1);
    let rises: [(&str, &[&str], f64); 9] = [
        ("baton_runs_total", &["Created", "Succeeded"], 1.0),
        ("baton_runs_total", &["Created", "Failed"], 1.0),
        ("baton_run_duration_seconds_count", &[], 2.0),
        ("baton_commands_total", &["Succeeded"], 1.0),
        ("baton_commands_total", &["Failed"], 1.0),
        ("baton_command_duration_seconds_count", &[], 2.0),
        ("baton_tasks", &["Waiting"], 2.0),
        ("baton_tasks_stalled", &[], 1.0),
        ("baton_running_jobs", &[], 0.0),
    ];
    for (metric, labels, rise) in rises {
        eventually(&format!("{metric}{labels:?} has risen by {rise}"), || {
            sum(&operator::metrics(), metric, labels) - sum(&before, metric, labels) == rise
        });
    }
    let log = operator::log();
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "a line is no JSON:\n{log}");
    assert_mentions(&log, &[&ns.name]);

    ns.holds_no_pod();
    let old = operator::leader();
    api::delete(&operator::path("pods", name(&old)), "Background");
    let stored = || ["tasks", "secrets"].map(|resource| ns.list(resource, ""));
    let settled = stored();
    operator::successor(&old);
    eventually("every Task was looked at", || sum(&operator::metrics(), "baton_reconciles_total", &[]) >= 5.0);
    thread::sleep(Duration::from_secs(3));
    let after = operator::metrics();
    for method in ["POST", "PATCH", "DELETE"] {
        assert_eq!(sum(&after, "baton_api_requests_total", &[method]), 0.0, "{method}");
    }
    assert!(sum(&after, "baton_api_requests_total", &["GET", "200"]) > 0.0);
    assert_eq!(sum(&after, "baton_runs_total", &[]), 0.0, "old runs were counted again");
    assert!(stored() == settled, "a Task or Secret was written");
}
