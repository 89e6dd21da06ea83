use super::scene::{RUNNING, Scene, assert_says, at, in_a_word};
use crate::{
    api::{Ending, Reason},
    plan::{
        run::{
            adopt,
            capacity::Capacity,
            checkpoint::{self, Checkpoint},
            command, eligibility,
            follow::LastAttempt,
            gather, inputs, items,
            progress::Progress,
            stop::{self, Stopping},
        },
        world::{AttemptId, TrackedJob},
    },
    spec::when,
};

const CANCELLED: &str = "run: {number: 1, cause: Created, startedAt: @-60, reason: Cancelled}";

/// A run of the commands `a` and `b`, which have these extra fields and these states.
fn two_commands(spec: &str, b: &str, run: &str, states: [&str; 2]) -> Scene {
    let spec = format!("commands: [{{name: a, outputs: [{{name: k}}]}}, {{name: b, {b}}}], {spec}");
    Scene::new(&spec, &format!("{run}, commands: {{a: {{phase: {}}}, b: {{phase: {}}}}}", states[0], states[1]))
}

/// Its decisions and calls, in the words of the debug log.
fn words(progress: Progress) -> String {
    let decisions = progress.decisions.iter().map(ToString::to_string);
    let reads = progress.calls.reads.iter().map(|read| format!("read {read:?}"));
    decisions.chain(reads).chain(progress.calls.writes.iter().map(ToString::to_string)).collect::<Vec<_>>().join("; ")
}

#[test]
fn a_waiting_command_starts_waits_or_is_skipped() {
    let after_a = "dependsOn: [a]";
    let reads_a = "inputs: [{name: X, output: {command: a, name: k}}]";
    for (b, run, states, expected) in [
        (after_a, RUNNING, ["Running", "Waiting"], "WaitingForCommands"),
        (after_a, RUNNING, ["Succeeded", "Waiting"], "create Job"),
        (after_a, RUNNING, ["Failed", "Waiting"], "Skipped (DependencyFailed: a failed)"),
        (after_a, RUNNING, ["Skipped, reason: WhenFalse", "Waiting"], "create Job"),
        (after_a, RUNNING, ["Skipped, reason: OutputUnavailable", "Waiting"], "a was skipped"),
        (after_a, CANCELLED, ["Succeeded", "Waiting"], "Cancelled (Cancelled"),
        ("runOn: Failure", RUNNING, ["Succeeded", "Waiting"], "NothingFailed"),
        ("runOn: Failure", RUNNING, ["Failed", "Waiting"], "create Job"),
        ("runOn: Always", CANCELLED, ["Cancelled", "Waiting"], "create Job"),
        ("when: run.number > 1", RUNNING, ["Succeeded", "Waiting"], "when is false"),
        ("when: run.number > 1", RUNNING, ["Succeeded", "Waiting, whenHeld: true"], "create Job"),
        ("approval: true", RUNNING, ["Succeeded", "Waiting"], "AwaitingApproval"),
        ("approval: true", RUNNING, ["Succeeded", "Waiting, approved: true"], "create Job"),
        (reads_a, RUNNING, ["Succeeded, stored: true", "Waiting"], "read SecretOrConfigMap"),
        (reads_a, RUNNING, ["Succeeded", "Waiting"], "OutputUnavailable"),
        ("forEach: {items: [p, q]}", RUNNING, ["Succeeded", "Waiting"], "with 2 items"),
        (after_a, RUNNING, ["Succeeded", "Waiting, keepable: true"], "drops its earlier result"),
    ] {
        let scene = two_commands("", b, run, states);
        let progress = scene.in_run(|run| {
            eligibility::decide(run, 1, &mut Capacity::of(run, run.world.stored_status), &mut when::Budget::default())
        });
        assert_says(&words(progress), expected, (b, states));
    }
}

#[test]
fn an_input_is_its_value_its_default_or_a_wait() {
    for (input, secret, expected) in [
        ("secret: {name: s, key: k}", Some("v"), "X=v"),
        ("secret: {name: s}", Some("v"), "k=v"),
        ("secret: {name: s, key: other}, default: d", Some("v"), "X=d"),
        ("secret: {name: s, key: k}", None, "InputNotFound"),
        ("secret: {name: s, key: k}", Some("a\0b"), "InputInvalid"),
        ("param: P", None, "X=p"),
    ] {
        let mut scene = two_commands(
            "params: {P: p}",
            &format!("inputs: [{{name: X, {input}}}]"),
            RUNNING,
            ["Succeeded", "Waiting"],
        );
        scene.set_secret("s", secret);
        let found = scene.in_run(|run| match inputs::resolve(run, 1) {
            Ok(inputs) => format!("{}={}", inputs.values[0].name, inputs.values[0].value.escape_ascii()),
            Err(error) => words(error.into()),
        });
        assert_says(&found, expected, input);
    }
}

#[test]
fn a_job_needs_a_slot_under_every_limit() {
    for (spec, free_slots, jobs_requested, expected) in [
        ("parallelism: 2", 1, 49, "Ok"),
        ("parallelism: 1", 1, 0, "WaitingForSlot"),
        ("", 0, 0, "WaitingForSlot"),
        ("", 1, 50, "WaitingForSlot"),
        ("suspend: true", 1, 0, "Suspended"),
    ] {
        let mut scene = two_commands(spec, "", RUNNING, ["Running, attempts: 1", "Waiting"]);
        (scene.free_slots, scene.responses.jobs_requested) = (free_slots, jobs_requested);
        assert_eq!(
            scene.in_run(|run| in_a_word(Capacity::of(run, run.world.stored_status).require_slot(run.world))),
            expected,
            "{spec}"
        );
    }
}

#[test]
fn only_the_next_job_of_a_command_is_adopted() {
    for (state, job_number, key, has_labels, is_adopted) in [
        ("Waiting", 1, 0, true, true),
        ("Waiting", 1, 0, false, true),
        ("Waiting", 2, 0, true, false),
        ("Waiting", 1, 9, true, false),
        ("Running, attempts: 1", 1, 0, true, false),
        ("Running, attempts: 1, retryAt: @-1", 2, 0, true, true),
        ("Cancelled", 1, 0, true, false),
    ] {
        let scene = two_commands("", "", RUNNING, [state, "Waiting"]);
        let owner = scene.world().owner(&scene.status);
        let attempt = AttemptId { run: 1, command: "a".into(), job_number, ..AttemptId::default() };
        let tracked = TrackedJob { attempt: has_labels.then_some(attempt), ..TrackedJob::default() };
        let job = adopt::Job { name: &owner.job_name(&[key; 32], 1, "a", None, job_number), tracked: &tracked };
        let decision = adopt::if_next(job, &scene.status, scene.compiled(), &owner, &scene.record.key);
        assert_eq!(decision.is_some(), is_adopted, "Job {job_number} of a command that is {state}");
    }
}

#[test]
fn a_retry_gets_its_job_after_the_backoff() {
    for (state, expected, requeue) in [
        ("Running, attempts: 1", "", None),
        ("Running, attempts: 1, retryAt: @+5", "", Some(at(5))),
        ("Running, attempts: 1, retryAt: @-5", "create Job t-1-b-r1-", None),
    ] {
        let scene = two_commands("", "", RUNNING, ["Succeeded", state]);
        let progress =
            scene.in_run(|run| command::retry_if_due(run, 1, &mut Capacity::of(run, run.world.stored_status)));
        assert_eq!(progress.requeue.at, requeue);
        assert_says(&words(progress), expected, state);
    }
}

#[test]
fn a_command_that_publishes_ends_only_after_that() {
    let failed = Ending::failed(Reason::Error, "1");
    for (publish, ending, expected) in [
        ("", &Ending::SUCCEEDED, "it ends as Succeeded"),
        ("{secret: s}", &Ending::SUCCEEDED, "it ends as Succeeded once its outputs are published"),
        ("{secret: s}", &failed, "it ends as Failed (Error: 1)"),
        ("{secret: s, onFailure: true}", &failed, "it ends as Failed (Error: 1) once its outputs are published"),
    ] {
        let scene = two_commands(
            "",
            &format!("outputs: [{{name: k}}], publish: [{publish}]"),
            RUNNING,
            ["Succeeded", "Running"],
        );
        assert_eq!(words(scene.in_run(|run| command::conclude(run, 1, ending.clone(), true)).into()), expected);
    }
}

#[test]
fn publishing_waits_for_an_object_that_is_someone_elses() {
    for (existing, run, expected) in [
        (None, RUNNING, "write Secret s"),
        (Some("theirs"), RUNNING, "PublishConflict"),
        (Some("theirs"), CANCELLED, "stopped before its outputs could be written"),
    ] {
        let b = "outputs: [{name: k}], publish: [{secret: s}]";
        let mut scene = two_commands("", b, run, ["Succeeded", "Running, stored: true"]);
        let owner = scene.world().owner(&scene.status);
        scene.set_secret(&owner.outputs_name(1, "b"), Some("v"));
        scene.set_secret(&owner.copy_name(0, "published Secret s"), None);
        scene.set_secret("s", existing);
        assert_says(
            &words(scene.in_run(|run| command::publish_and_end(run, 1, Ending::SUCCEEDED))),
            expected,
            existing,
        );
    }
}

#[test]
fn items_start_in_order_within_their_parallelism() {
    for (items, expected) in [
        ("", vec!["t-1-b-0-", "t-1-b-1-"]),
        ("startedIndexes: '1', endedIndexes: '0'", vec!["t-1-b-2-"]),
        ("startedIndexes: 0-1", vec![]),
        ("startedIndexes: '0', retried: {'1': {attempts: 1, retryAt: @-1}}", vec!["t-1-b-1-r1-"]),
    ] {
        let state = format!("Running, items: {{total: 3, {items}}}");
        let scene = two_commands("", "forEach: {items: [p, q, r], parallelism: 2}", RUNNING, ["Succeeded", &state]);
        let writes =
            scene.in_run(|run| items::start_due(run, 1, &mut Capacity::of(run, run.world.stored_status))).calls.writes;
        assert_eq!(writes.len(), expected.len(), "{items}");
        writes.iter().zip(expected).for_each(|(write, name)| assert_says(&write.to_string(), name, items));
    }
}

#[test]
fn a_for_each_ends_when_no_item_is_left_to_run() {
    for (items, run, expected) in [
        ("succeeded: 1, startedIndexes: '1'", RUNNING, "1 items are running"),
        ("succeeded: 1", RUNNING, "0 items are running"),
        ("succeeded: 1", CANCELLED, "ends as Cancelled"),
        ("succeeded: 2", CANCELLED, "ends as Succeeded"),
        ("succeeded: 1, failed: 1", RUNNING, "ItemsFailed: 1 of 2"),
    ] {
        let state = format!("Running, items: {{total: 2, {items}}}");
        let scene = two_commands("", "forEach: {items: [p, q]}", run, ["Succeeded", &state]);
        assert_says(&words(scene.in_run(|run| items::conclude(run, 1))), expected, items);
    }
}

#[test]
fn outputs_are_gathered_in_batches_unless_something_is_urgent() {
    for (spec, total, ending, ended_ago, waits) in [
        ("", 3, Ending::SUCCEEDED, 0, true),
        ("", 3, Ending::SUCCEEDED, 2, false),
        ("", 1, Ending::SUCCEEDED, 0, false),
        ("", 3, Ending::failed(Reason::Error, ""), 0, false),
        ("failFast: true", 3, Ending::SUCCEEDED, 0, false),
    ] {
        let state = format!("Running, items: {{total: {total}}}");
        let scene = two_commands(spec, "forEach: {items: [p, q, r]}", RUNNING, ["Succeeded", &state]);
        let last =
            LastAttempt { ending, exit_code: None, at: Some(at(-ended_ago)), outputs: None, is_in_job_status: true };
        let until =
            scene.in_run(|run| gather::can_wait_until(run, 1, run.states[1].items.as_ref().unwrap(), &[(0, last)]));
        assert_eq!(until.is_some(), waits, "{spec}, {total} items, {ended_ago} s");
    }
}

#[test]
fn a_run_stops_for_a_cancel_a_deletion_a_replacement_or_its_timeout() {
    let queued = &format!("{RUNNING}, pending: {{cause: Request}}");
    for (metadata, spec, run, phase, expected) in [
        ("", "timeout: 1h", queued.as_str(), "Running", "no"),
        ("annotations: {baton.run/cancel: '2'}", "", RUNNING, "Running", "no"),
        ("annotations: {baton.run/cancel: '1'}", "", RUNNING, "Running", "by request"),
        ("deletionTimestamp: @-1", "", RUNNING, "Running", "being deleted"),
        ("", "concurrencyPolicy: Replace", queued, "Running", "for a newer run"),
        ("", "timeout: 30s", RUNNING, "Running", "timeout of 30s"),
        ("", "", CANCELLED, "Running", "under way"),
        ("", "timeout: 30s", RUNNING, "Succeeded", "only handlers"),
    ] {
        let scene = Scene::with_metadata(metadata, spec, &format!("{run}, commands: {{a: {{phase: {phase}}}}}"));
        let found = match scene.in_run(|run| stop::decide(run, &scene.status)) {
            Stopping::No { .. } => "no".into(),
            Stopping::Begins(decision) => decision.to_string(),
            Stopping::UnderWay => "under way".into(),
            Stopping::OnlyHandlersLeft(_) => "only handlers".into(),
        };
        assert!(found.ends_with(expected) || found.contains(expected) && expected != "no", "{metadata}{spec}: {found}");
    }
}

#[test]
fn a_wait_that_needs_a_person_makes_a_run_idle_and_a_handler_stuck() {
    for (phase, wait, is_idle, is_stuck) in [
        ("Waiting", Some(Reason::AwaitingApproval), true, true),
        ("Waiting", Some(Reason::Suspended), true, false),
        ("Waiting", Some(Reason::WaitingForSlot), false, false),
        ("Running", Some(Reason::Unschedulable), false, true),
        ("Running", None, false, false),
    ] {
        let scene = two_commands("", "runOn: Always", RUNNING, ["Succeeded", phase]);
        let found = scene.in_run(|run| {
            run.waits[1] = wait;
            (matches!(checkpoint::decide(run, &scene.status), Checkpoint::Now(_)), stop::stuck_handlers(run) == [1])
        });
        assert_eq!(found, (is_idle, is_stuck), "{wait:?}");
    }
}
