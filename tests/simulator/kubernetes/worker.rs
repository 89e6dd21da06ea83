//! What really goes on in one pod on its node, which its status shows late or never.

use baton_operator::api::keys::{AGENT_CONTAINER, MAIN_CONTAINER};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::pod_gc::NodeLoss;
use crate::server::{Key, key_of, list, text};

pub struct Worker {
    pub key: Key,
    pub uid: String,
    /// The pod as the kubelet last saw it.
    pub pod: Value,
    pub admitted_at: Timestamp,
    /// Since when its volumes are mounted and its sandbox is up.
    pub sandbox_at: Option<Timestamp>,
    /// Init containers first, in the order in which they start.
    pub containers: Vec<Container>,
    pub stop: Option<Stop>,
    pub contact: Contact,
    /// When the kubelet tries again what it could not do.
    pub retry_at: Option<Timestamp>,
}

/// Why the kubelet stops a pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// Nothing is left to run but sidecars.
    Finished,
    Deleted,
    Deadline,
    NodePressure,
    StorageLimit,
    /// A kubelet that started again has not admitted it, and reports its failure at this time.
    Rejected(Timestamp),
}

/// Whether the kubelet hears from the API server and reports to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contact {
    Connected,
    Restarting { until: Timestamp },
    CutOff { until: Timestamp, then: NodeLoss },
}

pub struct Container {
    pub name: String,
    pub image: String,
    pub role: Role,
    pub is_init: bool,
    pub state: State,
    /// How it ended before it was restarted.
    pub last: Option<Exit>,
    pub restarts: u32,
    /// Its termination message so far.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Main,
    /// It ends with `main`.
    Agent,
    /// It waits for its turn, and ends with `main`. Only the first one of a pod can fail.
    Step,
    /// An init container that must end before the next container starts.
    Setup,
    /// It runs until it is stopped.
    Sidecar,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// With the reason and message of what keeps it from starting.
    Waiting(Option<(&'static str, String)>),
    Running {
        since: Timestamp,
        until: Option<Timestamp>,
        exit_code_on_term: Option<i32>,
    },
    Ended(Exit),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Exit {
    pub code: i32,
    /// `None` if the runtime could not start it.
    pub started_at: Option<Timestamp>,
    pub finished_at: Timestamp,
    pub message: String,
}

impl Worker {
    pub fn new(pod: &Value, now: Timestamp) -> Self {
        let declared =
            |field: &str, is_init| list(&pod["spec"][field]).iter().map(move |it| Container::new(it, is_init));
        Self {
            key: key_of(pod),
            uid: text(&pod["metadata"]["uid"]),
            pod: pod.clone(),
            admitted_at: now,
            sandbox_at: None,
            containers: declared("initContainers", true).chain(declared("containers", false)).collect(),
            stop: None,
            contact: Contact::Connected,
            retry_at: None,
        }
    }

    /// A container's spec.
    pub fn declared(&self, position: usize) -> &Value {
        let spec = &self.pod["spec"];
        list(&spec["initContainers"]).iter().chain(list(&spec["containers"])).nth(position).unwrap()
    }

    /// The position of the container that has the command's variables and `args`: its first step, or else `main`.
    pub fn program(&self) -> usize {
        let position = |role| self.containers.iter().position(|it| it.role == role);
        position(Role::Step).or(position(Role::Main)).unwrap_or_default()
    }

    pub fn grace(&self) -> SignedDuration {
        SignedDuration::from_secs(self.pod["spec"]["terminationGracePeriodSeconds"].as_i64().unwrap())
    }

    /// When `activeDeadlineSeconds` passes.
    pub fn deadline(&self) -> Option<Timestamp> {
        Some(self.admitted_at + SignedDuration::from_secs(self.pod["spec"]["activeDeadlineSeconds"].as_i64()?))
    }

    pub fn is_running(&self) -> bool {
        self.containers.iter().any(Container::is_running)
    }

    pub fn is_initialized(&self) -> bool {
        self.containers.iter().filter(|it| it.is_init).all(Container::lets_the_next_start)
    }

    /// Whether its containers have ended, or never will start since an init container failed.
    pub fn has_finished(&self) -> bool {
        let failed = |it: &Container| it.role == Role::Setup && it.exit_code().is_some_and(|code| code != 0);
        self.containers.iter().any(failed)
            || self.containers.iter().filter(|it| !it.is_init).all(|it| it.exit_code().is_some())
    }

    pub fn next_time(&self) -> Option<Timestamp> {
        let ends = self.containers.iter().filter_map(|container| match container.state {
            State::Running { until, .. } => until,
            _ => None,
        });
        let own = match self.contact {
            Contact::Restarting { until } | Contact::CutOff { until, .. } => Some(until),
            Contact::Connected => self.deadline().filter(|_| self.stop.is_none()),
        };
        ends.chain(own).chain(self.retry_at).min()
    }
}

impl Container {
    fn new(declared: &Value, is_init: bool) -> Self {
        let name = text(&declared["name"]);
        let role = match name.as_str() {
            MAIN_CONTAINER => Role::Main,
            AGENT_CONTAINER => Role::Agent,
            _ if declared["command"][1] == "step" => Role::Step,
            _ if is_init && declared["restartPolicy"] != "Always" => Role::Setup,
            _ => Role::Sidecar,
        };
        let (image, state) = (text(&declared["image"]), State::Waiting(None));
        Self { name, image, role, is_init, state, last: None, restarts: 0, message: String::new() }
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.state, State::Waiting(_))
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, State::Running { .. })
    }

    pub fn exit_code(&self) -> Option<i32> {
        if let State::Ended(exit) = &self.state { Some(exit.code) } else { None }
    }

    pub fn lets_the_next_start(&self) -> bool {
        match self.role {
            Role::Setup => self.exit_code() == Some(0),
            _ => !self.is_init || !self.is_waiting(),
        }
    }
}
