use super::scene::{RUNNING, SUCCEEDED, Scene, assert_says, at, yaml};
use crate::{
    api::{Outcome, Reason, TaskSpec, TaskStatus},
    plan::{
        decision::Pruned,
        finish::{outcome, retention, tidy},
        world::{AttemptId, JobView, PodPhase, PodView, TrackedJob},
    },
};

#[test]
fn a_run_ends_by_its_stop_or_its_first_failure() {
    let spec = "commands: [{name: a}, {name: b, allowFailure: true}, {name: undo, runOn: Failure, dependsOn: [a]}]";
    let (not_needed, ran) = ("Skipped", "Succeeded, startedAt: @-5");
    for (stop, [a, b, undo], expected, undone) in [
        ("null", ["Succeeded", "Failed", not_needed], (Outcome::Succeeded, Reason::Succeeded), &[][..]),
        ("null", ["Failed, reason: Error", "Succeeded", ran], (Outcome::Failed, Reason::CommandFailed), &["a", "undo"]),
        ("null", ["Failed, reason: OOMKilled", "Succeeded", not_needed], (Outcome::Failed, Reason::OOMKilled), &[]),
        ("Timeout", ["Succeeded", "Cancelled", not_needed], (Outcome::Failed, Reason::Timeout), &[]),
        ("Cancelled", ["Failed", "Cancelled", not_needed], (Outcome::Cancelled, Reason::Cancelled), &[]),
    ] {
        let run = format!("run: {{number: 1, cause: Created, startedAt: @-60, reason: {stop}}}");
        let scene = Scene::new(
            spec,
            &format!("{run}, commands: {{a: {{phase: {a}}}, b: {{phase: {b}}}, undo: {{phase: {undo}}}}}"),
        );
        scene.in_run(|run| {
            let end = outcome::of(run, &scene.status);
            assert_eq!(((end.outcome, end.reason), &end.undone[..]), (expected, undone), "{stop}, {a}");
        });
    }
}

#[test]
fn old_runs_lose_their_objects_but_not_the_outputs_that_are_still_needed() {
    let status: TaskStatus = yaml(
        "run: {number: 5, cause: Request, startedAt: @-60, finishedAt: @-30, outcome: Failed}, lastSuccess: {number: 2, at: @-900}",
    );
    for (spec, [jobs, outputs, spared], next_at) in [
        ("historyLimit: 5", [0, 0, 0], None),
        ("historyLimit: 4", [1, 1, 0], None),
        ("historyLimit: 0", [5, 4, 2], None),
        ("historyLimit: 5, ttlAfterFinished: 10s", [5, 0, 0], None),
        ("historyLimit: 5, ttlAfterFinished: 1m", [0, 0, 0], Some(at(31))),
    ] {
        let expiry = retention::expiry(&status, &yaml::<TaskSpec>(&format!("commands: [], {spec}")), at(0)).unwrap();
        assert_eq!((expiry.pruned, expiry.next_at), (Pruned { jobs, outputs, spared }, next_at), "{spec}");
    }
}

#[test]
fn a_pod_keeps_its_finalizer_until_the_status_has_its_result() {
    let open = &format!("{RUNNING}, commands: {{a: {{phase: Running, attempts: 1}}}}");
    let ended = &format!("{RUNNING}, commands: {{a: {{phase: Succeeded, attempts: 1}}}}");
    let over = PodView { has_finalizer: true, phase: PodPhase::Succeeded, ..PodView::default() };
    let gated = PodView { gated: true, ..PodView::default() };
    for (status, finished, pod, expected) in [
        (open.as_str(), true, &over, ""),
        (ended, true, &over, "remove the finalizer"),
        (SUCCEEDED, false, &over, "write the status of Job"),
        (SUCCEEDED, false, &gated, "delete Job"),
    ] {
        let mut scene = Scene::new("", status);
        let name = scene.world().owner(&scene.status).job_name(&[0; 32], 1, "a", None, 1);
        let tracked = TrackedJob {
            attempt: Some(AttemptId { run: 1, command: "a".into(), job_number: 1, ..AttemptId::default() }),
            job: Some(JobView { managed: true, finished, ..JobView::default() }),
            pods: vec![pod.clone()],
            ..TrackedJob::default()
        };
        scene.jobs.insert(name, Box::new(tracked));
        let writes = tidy::after_storing(&scene.world(), &scene.status);
        assert_says(&writes.iter().map(ToString::to_string).collect::<String>(), expected, status);
    }
}
