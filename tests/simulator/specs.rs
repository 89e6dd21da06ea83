//! What a spec's schedule, conditions and defaults make the operator do.

use jiff::SignedDuration;
use serde_json::json;

use crate::sim::{Sim, key};

const HOUR: i64 = 3600;

#[test]
fn an_interval_keeps_its_rhythm_across_restarts() {
    let mut sim = Sim::stormy();
    sim.apply("t", "{schedule: {cron: '@every 36h'}, commands: [{name: a}]}");
    let created = sim.server().objects[&key("Task", "t")]["metadata"]["creationTimestamp"].clone();
    let created: jiff::Timestamp = serde_json::from_value(created).unwrap();
    sim.run_for(HOUR);
    for runs in 0..3 {
        let next = created + SignedDuration::from_hours(36 * (i64::from(runs) + 1));
        assert_eq!((sim.status("t").run_number(), sim.status("t").next_run_at), (runs, Some(next)));
        sim.restart();
        sim.run_for(36 * HOUR);
    }
}

#[test]
fn a_stored_time_that_the_line_does_not_name_starts_no_run() {
    let mut sim = Sim::stormy();
    sim.apply("t", "{schedule: {cron: '@yearly'}, commands: [{name: a}]}");
    sim.run_for(HOUR);
    let next = sim.status("t").next_run_at.unwrap();
    let soon = sim.server().now + SignedDuration::from_hours(1);
    sim.server().update(&key("Task", "t"), |task| task["status"]["nextRunAt"] = json!(soon)).unwrap();
    sim.restart();
    sim.run_for(2 * HOUR);
    assert_eq!((&*sim.ran(), sim.status("t").next_run_at), ("", Some(next)));
}
