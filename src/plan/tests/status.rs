use super::scene::{FAILED, RUNNING, SUCCEEDED, Scene, at};
use crate::{
    api::{AttemptState, CommandPhase, ConditionType, Ending, Kind, Reason},
    plan::{
        blocked::{Calls, Wait},
        decision::{CommandDecision, Decision},
        status::draft::{Draft, Plan},
        world::{Read, Write},
    },
};

#[test]
fn a_write_waits_for_the_decisions_that_a_crash_would_lose() {
    use CommandDecision::*;
    let last_attempt = |is_in_job_status| LastAttemptEnded { exit_code: Some(0), at: None, is_in_job_status };
    let moved = |state| AttemptMoved { item: None, state };
    for (decision, is_stored_first) in [
        (Ended(Ending::SUCCEEDED), false),
        (Ended(Ending::failed(Reason::Error, "")), true),
        (Ended(Ending::new(CommandPhase::Skipped, Reason::NothingFailed, "")), false),
        (Ended(Ending::new(CommandPhase::Skipped, Reason::OutputUnavailable, "")), true),
        (last_attempt(true), false),
        (last_attempt(false), true),
        (moved(AttemptState::Pending { deadline: None }), false),
        (moved(AttemptState::Created), true),
        (moved(AttemptState::Unconfirmed { deadline: at(30), stop: None }), true),
        (AwaitsPublishing(Ending::SUCCEEDED), true),
        (OutputsStored { was_any_log_read: true }, false),
    ] {
        let scene = Scene::new("", &format!("{RUNNING}, commands: {{a: {{phase: Running, attempts: 1}}}}"));
        let (world, case) = (scene.world(), format!("{decision:?}"));
        let mut draft = Draft::new(&world);
        draft.apply(Decision::Command("a", decision));
        draft.request(Calls { writes: vec![Write::Finalizers(Vec::new())], ..Calls::default() });
        assert_eq!(matches!(draft.into_plan(None), Plan::Commit(_)), is_stored_first, "{case}");
    }
}

#[test]
fn a_read_comes_before_anything_is_stored() {
    let scene = Scene::new("", RUNNING);
    let world = scene.world();
    let mut draft = Draft::new(&world);
    draft.apply(Decision::RunAbandoned { why: "", may_be_undone: false });
    draft.request(Calls { reads: [Read::Object(Kind::POD, "p".into())].into(), ..Calls::default() });
    assert!(matches!(draft.into_plan(None), Plan::Read(_)));
}

#[test]
fn the_phase_and_the_conditions_follow_from_the_run_and_the_wait() {
    let due = &format!("{SUCCEEDED}, pending: {{cause: Request}}");
    let running = &format!("{RUNNING}, commands: {{a: {{phase: Running}}}}");
    let paused = &format!("{RUNNING}, commands: {{a: {{phase: Waiting, reason: AwaitingApproval}}}}");
    for (metadata, spec, status, wait, expected) in [
        ("", "", SUCCEEDED, None, "Succeeded Ready"),
        ("", "", FAILED, None, "Failed Stalled"),
        ("", "trigger: Manual", "", None, "Idle Ready"),
        ("", "", running, None, "Running Reconciling"),
        ("", "", paused, None, "Waiting Reconciling"),
        ("", "suspend: true", running, None, "Suspended Reconciling"),
        ("", "", due, Some(Reason::WaitingForLock), "Waiting Reconciling"),
        ("", "", due, Some(Reason::DependencyFailed), "Waiting Stalled"),
        ("", "commands: []", SUCCEEDED, None, "Failed Stalled"),
        ("deletionTimestamp: @-1", "", SUCCEEDED, None, "Deleting Reconciling"),
    ] {
        let scene = Scene::with_metadata(metadata, spec, status);
        let wait = wait.map(|reason| Wait::new(reason, "why").into());
        let Plan::Commit(commit) = Draft::new(&scene.world()).into_plan(wait) else { panic!("no status") };
        let kinds = [ConditionType::Ready, ConditionType::Reconciling, ConditionType::Stalled];
        let holding = kinds.into_iter().filter(|kind| commit.status.is(*kind)).map(|kind| format!(" {kind:?}"));
        assert_eq!(format!("{:?}{}", commit.status.phase.unwrap(), holding.collect::<String>()), expected, "{status}");
    }
}
