//! What people, controllers and nodes do to a pod and its Job.

use fastrand::Rng;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{
    Kubernetes,
    pod_gc::NodeLoss,
    pod_status,
    worker::{Contact, Stop, Worker},
};
use crate::server::{Key, Server, list, merge, text};

/// How long a kubelet takes to start again.
const RESTART: SignedDuration = SignedDuration::from_secs(3);
/// How long a rejected pod keeps its old phase.
const REJECTION: SignedDuration = SignedDuration::from_secs(10);
/// How long a node is cut off before it is powered off and given up.
const CUT_OFF: SignedDuration = SignedDuration::from_secs(15);
/// What a pod gets that the kubelet evicts.
const EVICTION_GRACE: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disruption {
    Deletion,
    /// Through the Eviction API, as in a drain.
    Eviction,
    Preemption,
    /// The finalizers are removed, and the pod is deleted with no grace period.
    ForcedDeletion,
    NodePressure,
    StorageLimit,
    KubeletRestart,
    /// The kubelet starts again, and does not admit the pod.
    Rejection,
    NodeDeleted,
    NodeOutOfService,
    ImageEdited,
    DeadlineSet,
    StopAnnotated,
    LabelsChanged,
    LabelsRemoved,
    AnnotationsRemoved,
    JobDeleted,
    /// As when a queue preempts it.
    JobSuspended,
    JobStopAnnotated,
    JobLabelsChanged,
    JobLabelsRemoved,
    JobAnnotationsRemoved,
}

impl Disruption {
    /// Those that make the kubelet stop a running command, and leave its pod to be seen.
    pub const STOPS: [Self; 8] = [
        Self::Deletion,
        Self::Eviction,
        Self::Preemption,
        Self::NodePressure,
        Self::StorageLimit,
        Self::DeadlineSet,
        Self::JobDeleted,
        Self::JobSuspended,
    ];
    /// Those after which a pod no longer shows what happened in it.
    pub const LOSSES: [Self; 4] = [Self::ForcedDeletion, Self::Rejection, Self::NodeDeleted, Self::NodeOutOfService];
    /// Those that change only labels and annotations.
    pub const EDITS: [Self; 8] = [
        Self::StopAnnotated,
        Self::LabelsChanged,
        Self::LabelsRemoved,
        Self::AnnotationsRemoved,
        Self::JobStopAnnotated,
        Self::JobLabelsChanged,
        Self::JobLabelsRemoved,
        Self::JobAnnotationsRemoved,
    ];

    pub fn all() -> Vec<Self> {
        [&Self::STOPS[..], &Self::LOSSES, &Self::EDITS, &[Self::KubeletRestart, Self::ImageEdited]].concat()
    }
}

impl Kubernetes {
    /// One that takes a kubelet does nothing to a pod which no kubelet is running.
    pub fn disrupt(&mut self, server: &mut Server, key: &Key, disruption: Disruption, rng: &mut Rng) {
        use Disruption::*;
        println!("{} {disruption:?} of pod {}", server.now, key.2);
        let pod = &server.objects[key];
        let uid = text(&pod["metadata"]["uid"]);
        let job = ("Job".to_owned(), key.1.clone(), text(&pod["metadata"]["ownerReferences"][0]["name"]));
        self.ledger.aim_at(&uid, server.now);
        let stop = json!({"metadata": {"annotations": {"baton.run/stop": "Cancelled"}}});
        let other_labels = json!({"metadata": {"labels": {"baton.run/command": "other", "baton.run/run": "7"}}});
        let (no_labels, no_annotations) =
            (json!({"metadata": {"labels": null}}), json!({"metadata": {"annotations": null}}));
        match disruption {
            Deletion => server.delete(key),
            Eviction => evict(server, key, "EvictionByEvictionAPI"),
            Preemption if pod["spec"]["nodeName"].is_null() => {}
            Preemption => evict(server, key, "PreemptionByScheduler"),
            ForcedDeletion => {
                self.ledger.erase(&uid);
                edit(server, key, &json!({"metadata": {"finalizers": null}}));
                server.delete_now(key);
            }
            NodePressure | StorageLimit | KubeletRestart | Rejection | NodeDeleted | NodeOutOfService => {
                let mut workers = self.workers.remove(key).unwrap_or_default();
                if let Some(worker) = workers.iter_mut().find(|it| it.uid == uid && it.contact == Contact::Connected) {
                    self.disrupt_node(server, worker, disruption, rng);
                }
                self.workers.insert(key.clone(), workers);
                server.dirty.push(key.clone());
            }
            ImageEdited => {
                let mut containers = list(&pod["spec"]["containers"]).to_vec();
                let main = containers.iter_mut().find(|it| it["name"] == "main").unwrap();
                main["image"] = "docker.io/library/image".into();
                edit(server, key, &json!({"spec": {"containers": containers}}));
            }
            DeadlineSet => edit(server, key, &json!({"spec": {"activeDeadlineSeconds": 1}})),
            StopAnnotated => edit(server, key, &stop),
            LabelsChanged => edit(server, key, &other_labels),
            LabelsRemoved => edit(server, key, &no_labels),
            AnnotationsRemoved => edit(server, key, &no_annotations),
            JobDeleted => server.delete(&job),
            JobSuspended => edit(server, &job, &json!({"spec": {"suspend": true}})),
            JobStopAnnotated => edit(server, &job, &stop),
            JobLabelsChanged => edit(server, &job, &other_labels),
            JobLabelsRemoved => edit(server, &job, &no_labels),
            JobAnnotationsRemoved => edit(server, &job, &no_annotations),
        }
    }

    fn disrupt_node(&mut self, server: &mut Server, worker: &mut Worker, disruption: Disruption, rng: &mut Rng) {
        let now = server.now;
        let cut_off = |then| Contact::CutOff { until: now + CUT_OFF, then };
        match disruption {
            _ if worker.stop.is_some() || worker.has_finished() => {}
            Disruption::NodePressure => self.stop(worker, Stop::NodePressure, EVICTION_GRACE, now, rng),
            Disruption::StorageLimit if !worker.is_running() => {}
            Disruption::StorageLimit => self.stop(worker, Stop::StorageLimit, EVICTION_GRACE, now, rng),
            Disruption::KubeletRestart => worker.contact = Contact::Restarting { until: now + RESTART },
            Disruption::NodeDeleted => worker.contact = cut_off(NodeLoss::Deleted),
            Disruption::NodeOutOfService => worker.contact = cut_off(NodeLoss::OutOfService),
            Disruption::Rejection => {
                self.ledger.erase(&worker.uid);
                self.report(server, worker, |status, _| pod_status::wipe(status, worker));
                self.stop(worker, Stop::Rejected(now + REJECTION), worker.grace(), now, rng);
            }
            other => unreachable!("{other:?} takes no node"),
        }
    }
}

/// The condition is added whatever the pod's phase.
fn evict(server: &mut Server, key: &Key, reason: &str) {
    let (time, condition) = (server.time(), json!({"type": "DisruptionTarget", "status": "True", "reason": reason}));
    server.update(key, |pod| pod_status::set_condition(&mut pod["status"], condition, &time)).unwrap();
    server.delete(key);
}

/// An object that is gone is left at that.
fn edit(server: &mut Server, key: &Key, patch: &Value) {
    server.update(key, |object| merge(object, patch)).ok();
}
