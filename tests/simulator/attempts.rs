//! One attempt on a disturbed cluster: as a command and as an item, on 1.33 and 1.34, with the operator up and down.

use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::{
    job_api::has_condition,
    kubernetes::{Disruption, OnTerm, Queue, Version, restore::Backup},
    pod_api::PodRefusal,
    seeds,
    server::{Key, key_of, list, merge},
    sim::{Sim, Trouble, key},
};

/// A command that ends by itself long after any test has looked at it running.
const LONG: &str = "args: ['0', '100']";
const RETRY: &str = "retry: {limit: 1, backoff: 1s}";

/// The Task `t`: the command `a`, then `next` if it succeeds and `undo` if it fails.
struct Case {
    sim: Sim,
    is_item: bool,
    /// Whether the operator is down while the trouble comes.
    is_down: bool,
}

fn cases() -> impl Iterator<Item = Case> {
    let variants = |seed| (0..8).map(move |bits| (seed, bits & 1 != 0, bits & 2 != 0, bits & 4 != 0));
    seeds(1).flat_map(variants).map(|(seed, is_down, is_item, is_old)| {
        let version = if is_old { Version::V1_33 } else { Version::V1_34 };
        println!("case: down {is_down}, item {is_item}, {version:?}");
        let mut sim = Sim::new(seed, Trouble::default());
        sim.kubernetes.nodes.version = version;
        Case { sim, is_item, is_down }
    })
}

/// Each case with each of these.
fn cases_with<T: Copy + std::fmt::Debug>(choices: &[T]) -> impl Iterator<Item = (Case, T)> {
    choices
        .iter()
        .flat_map(|choice| cases().map(move |case| (case, *choice)))
        .inspect(|(_, it)| println!("with {it:?}"))
}

impl Case {
    /// Applies the Task, with these fields in `a`.
    fn apply(&mut self, fields: &[&str]) {
        let each = self.is_item.then_some("forEach: {items: [x]}");
        let a: Vec<&str> = fields.iter().copied().chain(each).chain(["name: a"]).collect();
        let others = "{name: next, dependsOn: [a]}, {name: undo, runOn: Failure}";
        self.sim.apply("t", &format!("commands: [{{{}}}, {others}]", a.join(", ")));
    }

    /// Applies the Task, and goes on for five seconds.
    fn begin(&mut self, fields: &[&str]) {
        self.apply(fields);
        self.sim.run_for(5);
    }

    /// Begins a long command, and takes the operator down if this case has that.
    fn begin_running(&mut self, fields: &[&str]) {
        self.begin(&[fields, &[LONG]].concat());
        self.sim.run_for(15);
        assert_eq!(self.sim.ran(), "a");
        self.go_down();
    }

    fn go_down(&mut self) {
        if self.is_down {
            self.sim.kill_operator();
        }
    }

    /// Lets time pass, brings the operator back if it is down, and lets the run end.
    fn finish_after(&mut self, seconds: i64) {
        self.sim.run_for(seconds);
        if self.is_down {
            self.sim.restart();
        }
        self.sim.settle();
    }

    fn first(&self, kind: &str) -> Key {
        let server = self.sim.server();
        let mut found = server.all(kind).filter(|it| it["metadata"]["labels"]["baton.run/command"] == "a");
        key_of(found.next().unwrap_or_else(|| panic!("a has no {kind}")))
    }

    fn disrupt(&mut self, disruption: Disruption) {
        self.sim.disrupt(&self.first("Pod"), disruption);
    }

    /// Goes on until the kubelet has reported the end of `main`, which it does before the pod's phase.
    fn run_until_main_has_ended(&mut self) {
        let pod = self.first("Pod");
        let has_ended = |it: &Value| it["name"] == "main" && it["state"]["terminated"].is_object();
        while !list(&self.sim.server().objects[&pod]["status"]["containerStatuses"]).iter().any(has_ended) {
            if !self.sim.step() {
                self.sim.server().now += SignedDuration::from_millis(200);
            }
        }
    }

    /// The reason and message of `a`.
    fn note(&self) -> String {
        let a = &self.sim.status("t").commands["a"];
        format!("{}: {}", a.reason.map(|reason| reason.to_string()).unwrap_or_default(), a.message)
    }

    #[track_caller]
    fn assert_note(&self, parts: &[&str]) {
        let note = self.note();
        assert!(parts.iter().all(|part| note.contains(part)), "a says {note:?}, which lacks one of {parts:?}");
    }

    #[track_caller]
    fn assert_ended(&mut self, ran: &str, phase: &str) {
        let headline = self.sim.headline("t");
        let seen = (&*self.sim.ran(), headline.split(' ').next().unwrap());
        assert_eq!(seen, (ran, phase), "a says {:?}", self.note());
        self.sim.assert_pods_are_done();
        self.sim.assert_at_rest();
    }

    #[track_caller]
    fn assert_succeeded(&mut self, ran: &str) {
        self.assert_ended(ran, "Succeeded");
    }

    /// An item's reason is in the message of its command.
    #[track_caller]
    fn assert_failed(&mut self, ran: &str, reason: &str) {
        self.assert_ended(ran, "Failed");
        self.assert_note(&[reason]);
        for job in self.sim.server().all("Job").filter(|it| it["metadata"]["labels"]["baton.run/command"] == "a") {
            assert!(!has_condition(job, "Complete"), "the Job of a command that failed is Complete");
        }
    }

    #[track_caller]
    fn assert_job_is(&self, condition: &str) {
        let job = self.first("Job");
        let job = &self.sim.server().objects[&job];
        assert!(has_condition(job, condition), "the Job is not {condition}: {}", job["status"]);
    }
}

const REMOVALS: [Disruption; 3] = [Disruption::Eviction, Disruption::Preemption, Disruption::Deletion];

#[test]
fn a_command_that_is_left_alone_succeeds_with_its_job() {
    for (mut case, fields) in cases_with(&["outputs: [{name: o}]", "pod: {initContainers: [{name: i, image: i}]}"]) {
        case.begin_running(&[fields]);
        case.finish_after(200);
        case.assert_succeeded("a next");
        case.assert_job_is("Complete");
    }
}

#[test]
fn a_pod_that_is_removed_after_its_end_has_succeeded_once() {
    for (mut case, removal) in cases_with(&REMOVALS) {
        case.begin_running(&[RETRY]);
        case.run_until_main_has_ended();
        case.sim.run_for(12);
        case.disrupt(removal);
        case.finish_after(5);
        case.assert_succeeded("a next");
    }
}

#[test]
fn a_success_that_something_has_followed_stays_a_success() {
    let choices: Vec<_> = REMOVALS.iter().flat_map(|removal| [(*removal, "sh"), (*removal, "program")]).collect();
    for (mut case, (removal, program)) in cases_with(&choices).filter(|(case, _)| !case.is_down) {
        case.sim.program = program;
        case.begin_running(&[]);
        case.run_until_main_has_ended();
        // The operator dies as soon as it has made the next Job, with nothing of that in the status of the Task.
        case.sim.kubernetes.stopped = true;
        while case.sim.server().all("Job").count() < 2 && case.sim.step() {}
        case.sim.kill_operator();
        case.disrupt(removal);
        case.sim.kubernetes.stopped = false;
        let keys: Vec<Key> = case.sim.server().objects.keys().cloned().collect();
        case.sim.server().dirty = keys;
        case.sim.run_for(5);
        case.sim.restart();
        case.sim.settle();
        // In an image that may have no shell, the silence of the hook proves nothing.
        if program != "sh" && case.sim.ran() == "a undo" {
            case.assert_failed("a undo", "JobLost");
        } else {
            case.assert_succeeded("a next");
        }
    }
}

#[test]
fn a_command_that_exits_0_when_it_is_told_to_stop_has_failed() {
    for (mut case, stop) in cases_with(&Disruption::STOPS) {
        case.sim.kubernetes.nodes.on_term = OnTerm::Exits(0);
        case.begin_running(&["resources: {limits: {ephemeral-storage: 1Gi}}"]);
        case.disrupt(stop);
        case.finish_after(40);
        case.assert_failed("a undo", "Disruption");
    }
}

#[test]
fn a_stop_is_noticed_in_an_image_without_a_shell() {
    for (mut case, stop) in cases_with(&Disruption::STOPS) {
        (case.sim.kubernetes.nodes.on_term, case.sim.kubernetes.nodes.no_shell) = (OnTerm::Exits(0), true);
        // Only a hook shows an eviction for storage, and with outputs there is the agent to run one.
        let outputs = if stop == Disruption::StorageLimit { "outputs: [{name: o}]" } else { "outputs: []" };
        case.begin_running(&["resources: {limits: {ephemeral-storage: 1Gi}}", outputs]);
        case.disrupt(stop);
        case.finish_after(40);
        case.assert_failed("a undo", "");
    }
}

#[test]
fn a_disrupted_command_is_retried_once_it_has_stopped() {
    for (mut case, stop) in cases_with(&[Disruption::Eviction, Disruption::Preemption, Disruption::NodePressure]) {
        case.sim.kubernetes.nodes.on_term = OnTerm::Lingers(143);
        case.begin_running(&[RETRY]);
        case.disrupt(stop);
        case.finish_after(10);
        case.assert_succeeded("a a next");
    }
}

#[test]
fn a_pod_that_is_removed_before_it_starts_is_replaced() {
    for (mut case, removal) in cases_with(&REMOVALS) {
        case.sim.kubernetes.nodes.pull_takes = SignedDuration::from_secs(20);
        case.begin(&[]);
        case.go_down();
        case.disrupt(removal);
        case.finish_after(5);
        case.assert_succeeded("a next");
    }
}

/// The ledger sees to it that `undo` does not start while `a` lingers.
fn assert_is_lost(loss: Disruption, seconds_down: i64, on_term: OnTerm) {
    for (mut case, loss) in cases_with(&[loss]) {
        case.sim.kubernetes.nodes.on_term = on_term;
        case.begin_running(&[RETRY]);
        case.disrupt(loss);
        case.finish_after(seconds_down);
        case.assert_failed("a undo", "JobLost");
    }
}

#[test]
fn a_pod_that_is_removed_by_force_is_lost() {
    assert_is_lost(Disruption::ForcedDeletion, 60, OnTerm::EndsSoon);
    assert_is_lost(Disruption::ForcedDeletion, 1, OnTerm::Lingers(137));
}

#[test]
fn nothing_follows_a_rejected_pod_until_it_has_certainly_stopped() {
    assert_is_lost(Disruption::Rejection, 1, OnTerm::Lingers(137));
}

#[test]
fn a_pod_that_was_rejected_long_ago_is_lost() {
    assert_is_lost(Disruption::Rejection, 60, OnTerm::Exits(143));
}

#[test]
fn a_rejected_pod_that_exits_0_is_lost() {
    assert_is_lost(Disruption::Rejection, 60, OnTerm::Exits(0));
}

#[test]
fn a_rejected_pod_that_is_reported_as_succeeded_is_lost() {
    for mut case in cases() {
        (case.sim.kubernetes.nodes.on_term, case.sim.kubernetes.nodes.forgets_rejections) = (OnTerm::Exits(0), true);
        case.begin_running(&[RETRY]);
        case.disrupt(Disruption::Rejection);
        case.finish_after(60);
        case.assert_failed("a undo", "JobLost");
    }
}

#[test]
fn an_image_that_is_edited_after_the_end_changes_nothing() {
    for mut case in cases() {
        case.sim.program = "sh";
        case.begin_running(&[]);
        case.run_until_main_has_ended();
        case.disrupt(Disruption::ImageEdited);
        case.finish_after(5);
        case.assert_succeeded("a next");
    }
}

#[test]
fn a_hidden_pod_whose_job_was_deleted_before_any_status_is_not_started_again() {
    for mut case in cases() {
        case.sim.link.slow_statuses = (1.0, SignedDuration::from_secs(5));
        case.sim.restart();
        case.apply(&[LONG]);
        while case.sim.ran().is_empty() {
            case.sim.run_a_little(2);
        }
        case.sim.kill_operator();
        let pod = case.first("Pod");
        [Disruption::JobDeleted, Disruption::LabelsRemoved].into_iter().for_each(|it| case.sim.disrupt(&pod, it));
        case.sim.run_for(40);
        case.sim.link.slow_statuses = (0.0, SignedDuration::ZERO);
        case.sim.restart();
        case.sim.run_for(10);
        if case.sim.server().objects.contains_key(&pod) {
            case.sim.disrupt(&pod, Disruption::ForcedDeletion);
        }
        case.sim.settle();
        case.assert_ended("a undo", "Failed");
    }
}

#[test]
fn a_deadline_that_is_set_after_the_end_retries_nothing() {
    for mut case in cases() {
        case.sim.server().injected_sidecar = Some(json!({"name": "proxy", "image": "mesh"}));
        case.begin(&[LONG, RETRY]);
        case.sim.kill_operator();
        case.sim.run_for(200);
        case.disrupt(Disruption::DeadlineSet);
        case.sim.run_for(40);
        case.sim.restart();
        case.sim.settle();
        case.assert_succeeded("a next");
    }
}

#[test]
fn a_pod_that_ran_on_a_lost_node_is_lost() {
    assert_is_lost(Disruption::NodeDeleted, 60, OnTerm::EndsSoon);
    assert_is_lost(Disruption::NodeOutOfService, 60, OnTerm::EndsSoon);
}

#[test]
fn a_pod_whose_node_was_cut_off_during_the_pull_is_lost() {
    for (mut case, loss) in cases_with(&[Disruption::NodeDeleted, Disruption::NodeOutOfService]) {
        case.sim.kubernetes.nodes.pull_takes = SignedDuration::from_secs(10);
        case.begin(&[RETRY]);
        case.go_down();
        case.disrupt(loss);
        case.finish_after(60);
        case.assert_failed("a undo", "JobLost");
    }
}

#[test]
fn a_pod_that_is_rejected_on_arrival_is_replaced() {
    for mut case in cases().filter(|case| !case.is_down) {
        case.sim.kubernetes.nodes.arrivals_to_reject = 2;
        case.apply(&[]);
        case.finish_after(0);
        case.assert_succeeded("a next");
    }
}

#[test]
fn a_kubelet_that_restarts_changes_nothing() {
    for mut case in cases() {
        case.begin_running(&[]);
        case.disrupt(Disruption::KubeletRestart);
        case.finish_after(200);
        case.assert_succeeded("a next");
    }
}

fn assert_restore_starts_nothing(backup: Backup) {
    for (mut case, has_started) in cases_with(&[true, false]) {
        case.sim.kubernetes.no_nodes = !has_started;
        case.begin(&[LONG, RETRY]);
        let ran = case.sim.ran();
        case.sim.kubernetes.no_nodes = false;
        case.sim.restore_from(backup, case.is_down);
        case.sim.settle();
        assert_eq!((case.sim.ran(), &*case.sim.headline("t")), (ran, "Failed JobLost"));
        case.sim.assert_pods_are_done();
    }
}

#[test]
fn a_default_restore_starts_nothing() {
    assert_restore_starts_nothing(Backup::Default);
}

#[test]
fn a_restored_job_starts_nothing() {
    assert_restore_starts_nothing(Backup::WithEveryJob);
}

#[test]
fn a_container_that_restarted_is_no_success() {
    for (mut case, no_shell) in cases_with(&[false, true]) {
        case.sim.kubernetes.nodes.no_shell = no_shell;
        case.begin_running(&[]);
        case.disrupt(Disruption::ImageEdited);
        case.finish_after(200);
        case.assert_failed("a undo", "");
    }
}

#[test]
fn no_edit_hides_a_failure() {
    for (mut case, edit) in cases_with(&Disruption::EDITS) {
        case.begin(&["args: ['1', '20']"]);
        case.go_down();
        case.disrupt(edit);
        case.finish_after(60);
        case.assert_failed("a undo", "");
    }
}

#[test]
fn no_edit_has_a_command_run_twice_or_leaves_a_finalizer() {
    for (mut case, edit) in cases_with(&Disruption::EDITS) {
        case.begin_running(&[]);
        case.disrupt(edit);
        case.finish_after(10);
        // Baton may stop or give up a pod that it no longer trusts.
        if case.sim.ran() == "a undo" {
            case.assert_failed("a undo", "");
        } else {
            assert!(case.sim.kubernetes.ledger.starts[0].succeeded());
            case.assert_succeeded("a next");
        }
    }
}

#[test]
fn a_lost_record_changes_nothing_of_what_resume_keeps() {
    for mut case in cases() {
        let each = if case.is_item { "forEach: {items: [x]}," } else { "" };
        case.sim.apply("t", &format!("commands: [{{{each} name: a}}, {{name: b, dependsOn: [a], args: ['9']}}]"));
        case.sim.settle();
        case.go_down();
        case.sim.server().delete(&key("Secret", "t.record.baton.run"));
        case.finish_after(5);
        case.sim.request("t", "resume", "now");
        case.sim.settle();
        assert_eq!(case.sim.ran(), "a b b");
    }
}

#[test]
fn a_record_that_is_lost_during_a_run_has_nothing_run_twice() {
    for mut case in cases() {
        case.begin_running(&[RETRY]);
        case.sim.server().delete(&key("Secret", "t.record.baton.run"));
        case.finish_after(5);
        let seen = (&*case.sim.ran(), &*case.sim.headline("t"));
        assert!(matches!(seen, ("a next", "Succeeded Succeeded") | ("a", "Failed JobLost")), "{seen:?}");
        case.sim.assert_pods_are_done();
    }
}

#[test]
fn a_strangers_pod_takes_no_slot() {
    for (mut case, task) in cases_with(&["x", "t"]) {
        case.sim.kubernetes.ledger.cap = 1;
        case.sim.restart();
        let spec = json!({"containers": [{"name": "server", "image": "image"}]});
        case.sim.put("Pod", "stranger", json!({"metadata": {"labels": {"baton.run/task": task}}, "spec": spec}));
        case.sim.run_for(5);
        case.go_down();
        case.apply(&[]);
        case.finish_after(5);
        assert_eq!((&*case.sim.ran(), &*case.sim.headline("t")), ("a next", "Succeeded Succeeded"));
        assert_eq!(case.sim.server().objects[&key("Pod", "stranger")]["status"]["phase"], "Running");
    }
}

#[test]
fn a_wait_for_quota_spends_nothing_of_the_start_timeout() {
    for mut case in cases() {
        case.sim.server().pod_refusal = Some(PodRefusal::Quota);
        case.begin(&["startTimeout: 20s"]);
        case.sim.run_for(25);
        case.assert_note(&["WaitingForQuota", "exceeded quota"]);
        case.sim.server().pod_refusal = Some(PodRefusal::NoServiceAccount);
        if case.is_down {
            case.sim.restart();
        }
        case.sim.run_for(3);
        case.sim.server().pod_refusal = None;
        case.sim.settle();
        case.assert_succeeded("a next");
    }
}

#[test]
fn a_pod_that_is_refused_for_too_long_never_starts() {
    for mut case in cases() {
        case.sim.server().pod_refusal = Some(PodRefusal::NoServiceAccount);
        case.begin(&["startTimeout: 20s"]);
        case.assert_note(&["PodRefused", "serviceaccount"]);
        case.go_down();
        case.finish_after(5);
        case.assert_note(&["StartTimeout"]);
        assert_eq!(case.sim.ran(), "");
    }
}

#[test]
fn a_job_that_never_had_a_pod_is_replaced() {
    for mut case in cases() {
        case.sim.server().pod_refusal = Some(PodRefusal::Quota);
        case.begin(&[]);
        case.go_down();
        let job = case.first("Job");
        case.sim.server().delete(&job);
        case.sim.server().pod_refusal = None;
        case.finish_after(5);
        case.assert_succeeded("a next");
    }
}

#[test]
fn nothing_runs_where_the_cluster_drops_managed_by() {
    for mut case in cases() {
        case.sim.server().drops_managed_by = true;
        case.begin(&[]);
        case.sim.run_for(30);
        assert_eq!(case.sim.ran(), "");
        let message = case.sim.server().objects[&key("Task", "t")]["status"].to_string();
        assert!(message.contains("managedBy"), "the status does not say why: {message}");
    }
}

#[test]
fn a_queued_job_spends_no_timeout_and_runs_where_the_queue_puts_it() {
    for mut case in cases() {
        case.sim.server().suspends_new_jobs = true;
        case.begin(&["startTimeout: 20s", "timeout: 20s"]);
        case.sim.run_for(100);
        case.assert_note(&["Queued"]);
        assert_eq!(case.sim.server().all("Pod").count(), 0);
        case.go_down();
        case.sim.kubernetes.queue = Queue::Admitting;
        let job = case.first("Job");
        case.sim.server().dirty.push(job);
        case.finish_after(60);
        case.assert_succeeded("a next");
        let pod = case.first("Pod");
        assert_eq!(case.sim.server().objects[&pod]["spec"]["nodeSelector"]["flavor"], "spot");
    }
}

#[test]
fn a_job_that_its_queue_preempts_and_admits_again_gets_no_second_pod() {
    for mut case in cases() {
        (case.sim.kubernetes.queue, case.sim.kubernetes.nodes.on_term) = (Queue::Admitting, OnTerm::Exits(0));
        case.sim.server().suspends_new_jobs = true;
        case.begin_running(&[]);
        case.disrupt(Disruption::JobSuspended);
        case.finish_after(10);
        case.assert_failed("a undo", "Disruption");
    }
}

#[test]
fn a_pod_does_not_start_with_a_placement_that_its_queue_has_taken_back() {
    for mut case in cases().filter(|case| case.is_down) {
        case.sim.kubernetes.queue = Queue::Admitting;
        case.sim.server().suspends_new_jobs = true;
        case.apply(&[]);
        while case.sim.server().all("Pod").next().is_none() {
            case.sim.run_a_little(2);
        }
        case.go_down();
        let (job, pod) = (case.first("Job"), case.first("Pod"));
        assert_eq!(list(&case.sim.server().objects[&pod]["spec"]["schedulingGates"]).len(), 1);
        let place = |flavor: Value| json!({"template": {"spec": {"nodeSelector": {"flavor": flavor}}}});
        let steps = [json!({"suspend": true}), place("reserved".into()), json!({"suspend": false})];
        for spec in steps {
            case.sim.server().update(&job, |job| merge(&mut job["spec"], &spec)).unwrap();
        }
        case.finish_after(1);
        case.assert_succeeded("a next");
        let server = case.sim.server();
        let placement = |pod: &Value| pod["spec"]["nodeSelector"].clone();
        for pod in server.all("Pod").filter(|pod| pod["spec"]["nodeName"].is_string()) {
            let job = &server.objects[&key("Job", pod["metadata"]["name"].as_str().unwrap())];
            assert_eq!(placement(pod), placement(&job["spec"]["template"]));
        }
    }
}

#[test]
fn a_waiting_run_is_cancelled_beside_a_queue_that_resumes_every_job() {
    for (mut case, refusal) in cases_with(&[None, Some(PodRefusal::Quota)]) {
        (case.sim.kubernetes.queue, case.sim.kubernetes.no_nodes) = (Queue::ResumingAll, true);
        case.sim.server().pod_refusal = refusal;
        case.begin(&[]);
        case.go_down();
        case.sim.request("t", "cancel", "1");
        let writes = case.sim.server().writes;
        case.sim.restart();
        case.sim.run_a_little(2000);
        assert!(case.sim.server().writes - writes < 30, "the cancel takes write after write");
        case.sim.settle();
        case.assert_ended("", "Cancelled");
    }
}

fn endless(name: &str) -> Option<Value> {
    Some(json!({"name": name, "image": "mesh", "args": ["0", "1000000"]}))
}

#[test]
fn an_injected_init_container_that_never_ends_is_named_and_times_out() {
    for mut case in cases() {
        case.sim.server().injected_init_container = endless("vault-init");
        case.begin(&["startTimeout: 90s"]);
        case.sim.server().injected_init_container = None;
        case.sim.run_for(70);
        case.assert_note(&["vault-init"]);
        case.go_down();
        case.finish_after(60);
        case.assert_failed("undo", "StartTimeout");
    }
}

#[test]
fn an_own_init_container_is_work_and_spends_no_start_timeout() {
    for mut case in cases() {
        case.begin(&["startTimeout: 20s", "pod: {initContainers: [{name: vault-init, image: i, args: ['0', '60']}]}"]);
        case.go_down();
        case.finish_after(30);
        case.assert_succeeded("a next");
    }
}

#[test]
fn an_injected_sidecar_changes_neither_the_result_nor_the_job() {
    for (mut case, fails) in cases_with(&[false, true]) {
        case.sim.server().injected_sidecar = endless("proxy");
        case.begin(&[if fails { "args: ['1', '20']" } else { "args: ['0', '20']" }]);
        case.go_down();
        case.finish_after(60);
        if fails {
            case.assert_failed("a undo", "Error");
        } else {
            case.assert_succeeded("a next");
        }
        case.assert_job_is(if fails { "Failed" } else { "Complete" });
    }
}

/// A kubelet that stops a pod, as for an injected sidecar, can report its phase before its containers' states.
#[test]
fn outputs_are_collected_though_the_agent_shows_as_running_in_a_pod_that_is_over() {
    for mut case in cases().filter(|case| case.is_down) {
        case.begin_running(&["outputs: [{name: o}]"]);
        case.sim.run_for(200);
        let pod = case.first("Pod");
        let show_agent_running = |pod: &mut Value| {
            let agent = &mut pod["status"]["containerStatuses"][0];
            assert_eq!(agent["name"], "baton-agent");
            agent["state"] = json!({"running": {"startedAt": agent["state"]["terminated"]["startedAt"]}});
        };
        case.sim.server().update(&pod, show_agent_running).unwrap();
        case.finish_after(1);
        case.assert_succeeded("a next");
    }
}

#[test]
fn a_command_runs_once_the_agents_image_can_be_pulled() {
    for mut case in cases() {
        let now = case.sim.server().now;
        case.sim.kubernetes.nodes.agent_image_missing_until = now + SignedDuration::from_secs(2);
        case.apply(&["outputs: [{name: o}]"]);
        while case.sim.server().all("Pod").all(|pod| pod["spec"]["nodeName"].is_null()) {
            case.sim.run_a_little(2);
        }
        case.go_down();
        case.finish_after(30);
        case.assert_succeeded("a next");
    }
}

#[test]
fn a_pod_never_runs_with_an_input_secret_that_someone_replaced() {
    for mut case in cases().filter(|case| !case.is_down) {
        case.sim.put_secret("source", "k", "ours");
        case.sim.server().pod_refusal = Some(PodRefusal::Quota);
        case.begin(&["inputs: [{name: IN, secret: {name: source, key: k}}]"]);
        let secret = case.first("Secret");
        let mut theirs = case.sim.server().objects[&secret].clone();
        let changes = json!({"metadata": {"labels": null, "ownerReferences": null}, "data": {"input-0": "dGhlaXJz"}});
        merge(&mut theirs, &changes);
        let job = case.first("Job");
        let mut server = case.sim.server();
        server.delete(&secret);
        server.create(theirs).unwrap();
        server.pod_refusal = None;
        server.dirty.push(job);
        drop(server);
        case.sim.settle();
        let starts = &case.sim.kubernetes.ledger.starts;
        assert!(starts.iter().filter_map(|it| it.env.get("IN")).all(|value| value == "ours"), "their value was used");
    }
}
