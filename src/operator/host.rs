//! The clock, randomness, and telling the world what has happened: log, Events, metrics and spans.

use std::sync::Arc;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1 as events},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{api::PostParams, core::ObjectMeta, runtime::events::Reporter};
use tokio::sync::mpsc;
use tracing::{debug, info, warn};

use super::{
    health::Health,
    metrics::Metrics,
    traces::{Span, Traces},
};
use crate::{
    api::{CommandPhase, Kind, Outcome, TaskStatus},
    cluster::{Failure, Host, Reconciler, Report},
    plan::{
        events::Event,
        world::{TaskKey, TaskView},
    },
    spec::digest,
};

/// Events beyond this many unsent ones are dropped: they must never hold up a Task.
pub const EVENT_BACKLOG: usize = 2048;
const EVENTS_AT_ONCE: usize = 8;

/// The reconciler, with the real API server and the real world around it.
pub type Operator = Reconciler<kube::Client, RealHost>;

pub struct RealHost {
    pub health: Arc<Health>,
    pub metrics: Arc<Metrics>,
    pub traces: Option<Traces>,
    pub events: mpsc::Sender<QueuedEvent>,
}

/// An Event on its way.
pub struct QueuedEvent {
    task: TaskKey,
    uid: String,
    event: Event,
}

impl Host for RealHost {
    /// In whole microseconds, the most that tools which read a status can take.
    fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now)
    }

    fn entropy(&self) -> Result<[u8; 32], Failure> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(|error| Failure::Unsure(format!("no random bytes: {error}")))?;
        Ok(bytes)
    }

    fn report(&self, report: Report<'_>) {
        let Report { task, transition, events } = report;
        let seconds = |start: Timestamp, end: Timestamp| end.duration_since(start).as_secs_f64().max(0.0);
        for (name, command) in &transition.commands {
            let times = command
                .started_at
                .zip(command.finished_at)
                .filter(|_| command.attempts.count > 0 || command.items.is_some());
            self.metrics.command_finished(command.phase, times.map(|(start, end)| seconds(start, end)));
            let error =
                command.reason.filter(|_| command.phase != CommandPhase::Succeeded).map(|reason| reason.to_string());
            times.inspect(|times| self.span(task, transition.status, Some(name), *times, error));
        }
        if let Some(run) = transition.finished
            && let Some((outcome, end)) = run.outcome.zip(run.finished_at)
        {
            self.metrics.run_finished(run.cause, outcome, seconds(run.started_at, end));
            let error = run.reason.filter(|_| outcome != Outcome::Succeeded).map(|reason| reason.to_string());
            self.span(task, transition.status, None, (run.started_at, end), error);
        }
        for event in events {
            let (namespace, name, reason) = (&*task.key.namespace, &*task.key.name, event.reason.as_str());
            if event.warning {
                warn!(namespace, task = name, reason, "{}", event.message);
            } else {
                info!(namespace, task = name, reason, "{}", event.message);
            }
            let queued_event = QueuedEvent { task: task.key.clone(), uid: task.uid.clone(), event };
            self.events.try_send(queued_event).unwrap_or_else(|_| debug!("an Event was dropped"));
        }
    }
}

impl RealHost {
    fn span(
        &self,
        task: &TaskView,
        status: &TaskStatus,
        command: Option<&str>,
        times: (Timestamp, Timestamp),
        error: Option<String>,
    ) {
        let Some(traces) = &self.traces else { return };
        let (id, run) = (&status.journal.id, status.run_number());
        let (trace_id, span_id) = digest::trace_ids(id, run, command);
        let mut attributes = vec![
            ("k8s.namespace.name", task.key.namespace.to_string()),
            ("baton.task", task.key.name.to_string()),
            ("baton.run", run.to_string()),
        ];
        attributes.extend(command.map(|name| ("baton.command", name.to_owned())));
        let parent = command.map(|_| digest::trace_ids(id, run, None).1);
        let name = command.unwrap_or(&task.key.name).to_owned();
        traces.record(Span { trace_id, span_id, parent, name, start: times.0, end: times.1, error, attributes });
    }
}

/// Sends Events until the host that queues them is gone.
pub async fn send_events(mut queued_events: mpsc::Receiver<QueuedEvent>, client: &kube::Client, identity: &str) {
    let reporter = &Reporter { controller: "baton".into(), instance: Some(identity.into()) };
    let queued_events = futures::stream::poll_fn(|context| queued_events.poll_recv(context));
    queued_events.for_each_concurrent(EVENTS_AT_ONCE, |queued_event| queued_event.send(client, reporter)).await;
}

impl QueuedEvent {
    /// Creates the Event. One that fails is lost, but the log says the same.
    async fn send(self, client: &kube::Client, reporter: &Reporter) {
        let mut created = self.create_in(&self.task.namespace, client, reporter).await;
        // A namespace that is being deleted takes no Event, so that one goes to the operator's own.
        if created.is_err() && self.event.outlives_namespace() {
            created = self.create_in(client.default_namespace(), client, reporter).await;
        }
        if let Err(error) = created {
            debug!("cannot create an Event about Task {}: {error}", self.task);
        }
    }

    /// kube's recorder is of no use here: it merges the Events of one reason, and knows only the object's namespace.
    async fn create_in(&self, namespace: &str, client: &kube::Client, reporter: &Reporter) -> kube::Result<()> {
        let task = ObjectReference {
            api_version: Some(Kind::TASK.api_version.into()),
            kind: Some(Kind::TASK.name.into()),
            namespace: Some(self.task.namespace.to_string()),
            name: Some(self.task.name.to_string()),
            uid: Some(self.uid.clone()),
            ..ObjectReference::default()
        };
        let now = k8s_openapi::jiff::Timestamp::now();
        let name = format!("{}.{:x}", self.task.name, now.as_nanosecond());
        let event = events::Event {
            metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
            event_time: Some(MicroTime(now)),
            type_: Some(if self.event.warning { "Warning" } else { "Normal" }.into()),
            reason: Some(self.event.reason.clone()),
            note: Some(self.event.message.clone()),
            action: Some("Reconcile".into()),
            regarding: Some(task),
            reporting_controller: Some(reporter.controller.clone()),
            reporting_instance: reporter.instance.clone(),
            ..events::Event::default()
        };
        kube::Api::namespaced(client.clone(), namespace).create(&PostParams::default(), &event).await.map(drop)
    }
}
