//! Whether an object is ready, by the rules of kstatus in kubernetes-sigs/cli-utils.
//!
//! kstatus asks whether an object has settled, and a Task asks whether it can rely on it. So these are stricter:
//! a Job must be complete, a pod that failed is a failure, a StatefulSet that is updated `OnDelete` needs its pods
//! ready, and a custom resource needs a status.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::{api::Kind, render::entries};

/// How long a new pod may be unschedulable before that counts as a failure.
const SCHEDULING_WINDOW: SignedDuration = SignedDuration::from_secs(15);

/// Kubernetes' own groups that have a dot in their name and objects in namespaces. A CRD's group always has a dot.
const DOTTED_BUILT_IN_GROUPS: [&str; 8] = [
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "networking.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "storage.k8s.io",
];

/// Why an object is not ready.
#[derive(Debug, PartialEq)]
pub enum NotReady {
    /// It is on its way.
    InProgress(String),
    /// It is on its way, and has failed if it is unchanged at this time.
    InProgressUntil(String, Timestamp),
    /// It will not get there by itself.
    Failed(String),
}

type Readiness = Result<(), NotReady>;

/// Succeeds if the object is ready.
pub fn check(kind: &Kind, object: &Value, now: Timestamp) -> Readiness {
    let object = Object { metadata: &object["metadata"], spec: &object["spec"], status: &object["status"] };
    any_kind(&object, kind)?;
    match (kind.group(), &*kind.name) {
        ("apps", "Deployment") => deployment(&object),
        ("apps", "StatefulSet") => stateful_set(&object),
        ("apps", "DaemonSet") => daemon_set(&object),
        ("apps", "ReplicaSet") => replica_set(&object),
        ("batch", "Job") => job(&object),
        ("", "Pod") => pod(&object, now),
        ("", "Service") => service(&object),
        ("", "PersistentVolumeClaim") => claim(&object),
        (group, _) if is_built_in(group) => ready_condition(&object),
        _ => custom_resource(&object),
    }
}

fn any_kind(object: &Object, kind: &Kind) -> Readiness {
    require(object.metadata["deletionTimestamp"].is_null(), "it is being deleted")?;
    // The controllers of workloads always report a generation, so one without it has not been seen yet.
    let observed = &object.status["observedGeneration"];
    let reports_generation = kind.group() == "apps" || !observed.is_null();
    let is_behind = reports_generation && *observed != object.metadata["generation"];
    require(!is_behind && !object.holds("Reconciling"), "its controller has not caught up with it")?;
    object.fail_if("Stalled")
}

fn deployment(deployment: &Object) -> Readiness {
    let progress = deployment.reason("Progressing");
    if progress == "ProgressDeadlineExceeded" {
        return Err(NotReady::Failed(progress.into()));
    }
    let counts = ["replicas", "updatedReplicas", "availableReplicas", "readyReplicas"];
    deployment.require_at_least(deployment.wanted_replicas(), &counts)?;
    deployment.require_no_old_pods()?;
    // Without a deadline, a Deployment reports no progress.
    let has_no_deadline = deployment.spec["progressDeadlineSeconds"] == i32::MAX;
    let is_rolled_out = progress == "NewReplicaSetAvailable" || has_no_deadline;
    require(is_rolled_out && deployment.holds("Available"), "its rollout is not complete")
}

fn stateful_set(set: &Object) -> Readiness {
    let (wanted, strategy) = (set.wanted_replicas(), &set.spec["updateStrategy"]);
    if strategy["type"] == "OnDelete" {
        return set.require_at_least(wanted, &["readyReplicas"]);
    }
    set.require_at_least(wanted, &["replicas", "readyReplicas"])?;
    set.require_no_old_pods()?;
    match strategy["rollingUpdate"]["partition"].as_i64() {
        Some(partition) => set.require_at_least(wanted - partition, &["updatedReplicas"]),
        None => require(set.status["currentRevision"] == set.status["updateRevision"], "its rollout is not complete"),
    }
}

fn daemon_set(set: &Object) -> Readiness {
    let counts = ["currentNumberScheduled", "updatedNumberScheduled", "numberAvailable", "numberReady"];
    set.require_at_least(set.count("desiredNumberScheduled"), &counts)
}

fn replica_set(set: &Object) -> Readiness {
    let failure = "ReplicaFailure";
    require(!set.holds(failure), format!("it has a {failure}: {}", set.reason(failure)))?;
    set.require_at_least(set.wanted_replicas(), &["fullyLabeledReplicas", "availableReplicas", "readyReplicas"])?;
    set.require_no_old_pods()
}

fn job(job: &Object) -> Readiness {
    job.fail_if("Failed")?;
    require(job.holds("Complete"), "it is not complete")
}

fn pod(pod: &Object, now: Timestamp) -> Readiness {
    match pod.status["phase"].as_str() {
        Some("Succeeded") => Ok(()),
        Some("Failed") => Err(NotReady::Failed("its phase is Failed".into())),
        Some("Running") => running_pod(pod),
        _ => Err(pending_pod(pod, now)),
    }
}

fn running_pod(pod: &Object) -> Readiness {
    let is_crashing = |container: &&Value| container["state"]["waiting"]["reason"] == "CrashLoopBackOff";
    if let Some(container) = entries(&pod.status["containerStatuses"]).iter().find(is_crashing) {
        let name = container["name"].as_str().unwrap_or_default();
        return Err(NotReady::Failed(format!("container {name} is in CrashLoopBackOff")));
    }
    require(pod.holds("Ready"), "it is running, but not Ready")
}

fn pending_pod(pod: &Object, now: Timestamp) -> NotReady {
    if pod.reason("PodScheduled") != "Unschedulable" {
        return NotReady::InProgress("it has not started".into());
    }
    let created_at = pod.metadata["creationTimestamp"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    let why = "it cannot be scheduled".into();
    match created_at.map(|time| time + SCHEDULING_WINDOW).filter(|window_end| now < *window_end) {
        Some(window_end) => NotReady::InProgressUntil(why, window_end),
        None => NotReady::Failed(why),
    }
}

/// Neither its endpoints nor its load balancer's address count.
fn service(service: &Object) -> Readiness {
    let has_address = service.spec["clusterIP"].as_str().is_some_and(|address| !address.is_empty());
    require(has_address || service.spec["type"] != "LoadBalancer", "it has no cluster IP")
}

fn claim(claim: &Object) -> Readiness {
    require(claim.status["phase"] == "Bound", "it is not bound")
}

/// Until its controller has written a status, nothing tells whether it will have a `Ready` condition.
fn custom_resource(resource: &Object) -> Readiness {
    require(resource.status.as_object().is_some_and(|fields| !fields.is_empty()), "it has no status yet")?;
    ready_condition(resource)
}

fn ready_condition(object: &Object) -> Readiness {
    let is_ready = object.holds("Ready") || object.condition("Ready").is_null();
    require(is_ready, format!("it is not Ready: {}", object.reason("Ready")))
}

fn is_built_in(group: &str) -> bool {
    !group.contains('.') || DOTTED_BUILT_IN_GROUPS.contains(&group)
}

fn require(holds: bool, otherwise: impl Into<String>) -> Readiness {
    if holds { Ok(()) } else { Err(NotReady::InProgress(otherwise.into())) }
}

/// The parts of an object. One that is absent is null.
struct Object<'a> {
    metadata: &'a Value,
    spec: &'a Value,
    status: &'a Value,
}

impl Object<'_> {
    /// The condition of this type, or null.
    fn condition(&self, name: &str) -> &Value {
        entries(&self.status["conditions"]).iter().find(|it| it["type"] == name).unwrap_or(&Value::Null)
    }

    fn holds(&self, condition: &str) -> bool {
        self.condition(condition)["status"] == "True"
    }

    /// A condition's reason or, if it has none, its type.
    fn reason<'a>(&'a self, condition: &'a str) -> &'a str {
        self.condition(condition)["reason"].as_str().unwrap_or(condition)
    }

    fn fail_if(&self, condition: &str) -> Readiness {
        if self.holds(condition) { Err(NotReady::Failed(self.reason(condition).into())) } else { Ok(()) }
    }

    /// A number in the status. Kubernetes leaves out those that are zero.
    fn count(&self, field: &str) -> i64 {
        self.status[field].as_i64().unwrap_or(0)
    }

    fn wanted_replicas(&self) -> i64 {
        self.spec["replicas"].as_i64().unwrap_or(1)
    }

    fn require_at_least(&self, wanted: i64, fields: &[&str]) -> Readiness {
        fields.iter().try_for_each(|field| {
            let count = self.count(field);
            require(count >= wanted, format!("{field} is {count} of {wanted}"))
        })
    }

    fn require_no_old_pods(&self) -> Readiness {
        require(self.count("replicas") <= self.wanted_replicas(), "old pods are still there")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CREATED_AT: &str = "2027-01-01T00:00:00Z";

    /// The readiness of an object of generation 2 with these fields, so many seconds after its creation.
    fn readiness(kind: &str, fields: &str, age: i64) -> Readiness {
        let (group, name) = kind.split_once('/').unwrap();
        let kind = Kind { name: name.to_owned().into(), api_version: format!("{group}/v1").into(), plural: "".into() };
        let object = format!("{{metadata: {{generation: 2, creationTimestamp: '{CREATED_AT}'}}, {fields}}}");
        let now = CREATED_AT.parse::<Timestamp>().unwrap() + SignedDuration::from_secs(age);
        check(&kind, &serde_saphyr::from_str(&object).unwrap(), now)
    }

    /// Asserts, for each status, that an object is `Ready`, or that why it is not has these words.
    #[track_caller]
    fn assert_statuses(kind: &str, table: &[(&str, &str)]) {
        for (status, expected) in table {
            let is_as_expected = match readiness(kind, &format!("status: {{{status}}}"), 0) {
                Ok(()) => *expected == "Ready",
                Err(why) => *expected != "Ready" && format!("{why:?}").contains(expected),
            };
            assert!(is_as_expected, "{kind} with {status} is not {expected:?}");
        }
    }

    const READY: &str = "updatedReplicas: 1, fullyLabeledReplicas: 1, availableReplicas: 1, readyReplicas: 1";

    #[test]
    fn a_deployment_must_be_rolled_out() {
        let rolled_out =
            "conditions: [{type: Available, status: 'True'}, {type: Progressing, reason: NewReplicaSetAvailable}]";
        let table: [(&str, _); 5] = [
            (&format!("observedGeneration: 2, replicas: 1, {READY}, {rolled_out}"), "Ready"),
            (&format!("observedGeneration: 1, replicas: 1, {READY}, {rolled_out}"), "not caught up"),
            (&format!("observedGeneration: 2, replicas: 2, {READY}, {rolled_out}"), "old pods"),
            (&format!("observedGeneration: 2, replicas: 1, {READY}"), "rollout"),
            ("observedGeneration: 2, conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]", "Failed"),
        ];
        assert_statuses("apps/Deployment", &table);
    }

    #[test]
    fn a_stateful_set_or_a_daemon_set_must_have_every_pod_updated() {
        let seen = format!("observedGeneration: 2, replicas: 1, {READY}");
        assert_statuses("apps/StatefulSet", &[(&seen, "Ready"), (&format!("{seen}, updateRevision: b"), "rollout")]);
        let short = "observedGeneration: 2, desiredNumberScheduled: 2, currentNumberScheduled: 1";
        assert_statuses("apps/DaemonSet", &[("", "not caught up"), (short, "1 of 2")]);
    }

    #[test]
    fn a_replica_set_must_have_its_pods_and_no_more() {
        let failure = "conditions: [{type: ReplicaFailure, status: 'True', reason: FailedCreate}]";
        let table: [(&str, _); 5] = [
            ("replicas: 0", "not caught up"),
            (&format!("observedGeneration: 2, replicas: 1, {READY}"), "Ready"),
            ("observedGeneration: 2, replicas: 1, fullyLabeledReplicas: 1", "availableReplicas is 0 of 1"),
            (&format!("observedGeneration: 2, replicas: 2, {READY}"), "old pods"),
            (&format!("observedGeneration: 2, {failure}"), "InProgress(\"it has a ReplicaFailure: FailedCreate"),
        ];
        assert_statuses("apps/ReplicaSet", &table);
    }

    #[test]
    fn a_job_must_be_complete() {
        let table = [
            ("active: 1, startTime: x", "not complete"),
            ("conditions: [{type: Complete, status: 'True'}]", "Ready"),
            ("conditions: [{type: Failed, status: 'True'}]", "Failed"),
        ];
        assert_statuses("batch/Job", &table);
    }

    #[test]
    fn a_pod_must_be_ready_or_have_succeeded() {
        let crashing = "phase: Running, containerStatuses: [{name: web, state: {waiting: {reason: CrashLoopBackOff}}}]";
        let table = [
            ("", "not started"),
            ("phase: Pending", "not started"),
            ("phase: Running, conditions: [{type: Ready, status: 'False'}]", "InProgress"),
            ("phase: Running, conditions: [{type: Ready, status: 'True'}]", "Ready"),
            ("phase: Succeeded, conditions: [{type: Ready, status: 'False'}]", "Ready"),
            ("phase: Failed", "Failed"),
            (crashing, "Failed(\"container web"),
        ];
        assert_statuses("/Pod", &table);
    }

    #[test]
    fn a_pod_that_stays_unschedulable_has_failed() {
        let status =
            "status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}";
        let why = || "it cannot be scheduled".to_owned();
        let window_end = "2027-01-01T00:00:15Z".parse().unwrap();
        assert_eq!(readiness("/Pod", status, 14), Err(NotReady::InProgressUntil(why(), window_end)));
        assert_eq!(readiness("/Pod", status, 15), Err(NotReady::Failed(why())));
    }

    #[test]
    fn only_a_load_balancer_needs_a_cluster_ip() {
        for (spec, is_ready) in [
            ("type: ExternalName", true),
            ("type: LoadBalancer", false),
            ("type: LoadBalancer, clusterIP: 10.0.0.1", true),
        ] {
            assert_eq!(readiness("/Service", &format!("spec: {{{spec}}}"), 0).is_ok(), is_ready, "{spec}");
        }
    }

    #[test]
    fn a_custom_resource_needs_a_status_and_a_built_in_kind_does_not() {
        let table = [
            ("", "no status yet"),
            ("address: here", "Ready"),
            ("conditions: [{type: Ready, status: 'True'}]", "Ready"),
            ("observedGeneration: 1, conditions: [{type: Ready, status: 'True'}]", "not caught up"),
            ("conditions: [{type: Ready, status: 'False', reason: Busy}]", "Busy"),
            ("conditions: [{type: Stalled, status: 'True'}]", "Failed"),
        ];
        assert_statuses("example.com/Thing", &table);
        for (kind, is_ready) in [
            ("example.com/Thing", false),
            ("snapshot.storage.k8s.io/VolumeSnapshot", false),
            ("/ConfigMap", true),
            ("rbac.authorization.k8s.io/Role", true),
        ] {
            assert_eq!(readiness(kind, "spec: {}", 0).is_ok(), is_ready, "{kind}");
        }
    }
}
