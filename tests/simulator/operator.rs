//! One life of the operator's process.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    task::Poll,
};

use baton_operator::{
    api::Kind,
    cluster::{
        Api, Call, Failure, Host, Reconciler, Report, Verb,
        cache::{Cache, Namespaces, Scope},
        wire,
    },
    plan::world::{OperatorSettings, TaskKey},
};
use fastrand::Rng;
use futures::{FutureExt, future::LocalBoxFuture};
use jiff::{SignedDuration, Timestamp};

use crate::server::{Server, WATCHED};

const KINDS: [Kind; WATCHED.len()] =
    [Kind::TASK, Kind::JOB, Kind::POD, Kind::SECRET, Kind::CONFIG_MAP, Kind::TASK_TEMPLATE];

/// The operator's way to everything else.
#[derive(Clone)]
pub struct Link {
    pub server: Rc<RefCell<Server>>,
    pub rng: Rc<RefCell<Rng>>,
    /// The share of calls that get no answer, whether they took effect or not.
    pub loss: f64,
    /// The share of statuses that are slow to store, and for how long before and after they take effect.
    pub slow_statuses: (f64, SignedDuration),
    /// The reason and message of each Event.
    pub events: Rc<RefCell<Vec<String>>>,
    /// How many passes have begun.
    pub passes: Rc<Cell<usize>>,
    /// The process dies right after this many writes.
    pub fatal_write: Option<usize>,
    /// The operator's name, which another release's would not share.
    pub operator: &'static str,
    /// Whether the operator's selector matches the namespace `ns`. It always matches `far`.
    pub is_admitted: bool,
}

impl Link {
    pub fn is_dead(&self) -> bool {
        self.fatal_write.is_some_and(|write| self.server.borrow().writes >= write)
    }

    /// Lets anything else happen. A dead process never goes on.
    async fn pause(&self) {
        let mut paused = false;
        let wait = |context: &mut std::task::Context| {
            context.waker().wake_by_ref();
            if std::mem::replace(&mut paused, true) && !self.is_dead() { Poll::Ready(()) } else { Poll::Pending }
        };
        std::future::poll_fn(wait).await;
    }

    async fn travel(&self, call: &Call<'_>) {
        let (share, delay) = self.slow_statuses;
        let slow = matches!(call.verb, Verb::SetStatus(..)) && share > 0.0 && self.rng.borrow_mut().f64() < share;
        let arrival = self.now() + delay;
        self.pause().await;
        while slow && self.now() < arrival {
            self.pause().await;
        }
    }

    fn lose(&self) -> Result<(), Failure> {
        if self.rng.borrow_mut().f64() < self.loss / 2.0 { Err(Failure::Unsure("lost".into())) } else { Ok(()) }
    }
}

impl Api for Link {
    async fn call(&self, call: Call<'_>) -> Result<Vec<u8>, Failure> {
        self.travel(&call).await;
        self.lose()?;
        // Quota admission answers so when it is busy.
        if matches!(call.verb, Verb::Create(_)) && self.lose().is_err() {
            return Err(Failure::Conflict);
        }
        let answer = self.server.borrow_mut().answer(&call);
        self.travel(&call).await;
        self.lose().and(answer)
    }
}

impl Host for Link {
    fn now(&self) -> Timestamp {
        self.server.borrow().now
    }

    fn entropy(&self) -> Result<[u8; 32], Failure> {
        Ok(std::array::from_fn(|_| self.rng.borrow_mut().u8(..)))
    }

    fn report(&self, report: Report<'_>) {
        for event in report.events {
            println!("{} {}: {}: {}", self.now(), report.task.key.name, event.reason, event.message);
            self.events.borrow_mut().push(format!("{}: {}", event.reason, event.message));
        }
    }
}

pub struct Operator {
    pub reconciler: Rc<Reconciler<Link, Link>>,
    pub passes: Vec<LocalBoxFuture<'static, ()>>,
}

impl Operator {
    pub fn start(link: &Link, cap: usize) -> Self {
        let settings = OperatorSettings { dependency_kinds: vec![Kind::JOB], ..OperatorSettings::default() };
        let scope = Scope::new(link.operator.into(), Namespaces::Selected([].into()));
        let operator = Self {
            reconciler: Rc::new(Reconciler::new(link.clone(), link.clone(), settings, Cache::new(cap, scope))),
            passes: vec![],
        };
        (0..WATCHED.len()).for_each(|watch| operator.relist(watch));
        operator.reconciler.cache().namespace_selected("ns", link.is_admitted);
        operator.reconciler.cache().namespace_selected("far", true);
        operator.reconciler.cache().namespace_listed(None);
        operator
    }

    /// A watch starts again, and the events that it had not delivered are lost.
    pub fn relist(&self, watch: usize) {
        let (mut server, mut cache) = (self.reconciler.api.server.borrow_mut(), self.reconciler.cache());
        server.events[watch].clear();
        let mut unseen = cache.store.known(&KINDS[watch], None);
        for id in cache.template_ids(None).into_iter().filter(|_| KINDS[watch] == Kind::TASK_TEMPLATE) {
            if !server.objects.contains_key(&(WATCHED[watch].into(), id.namespace.clone(), id.name.clone())) {
                cache.template_gone(&id);
            }
        }
        for (uid, json) in server.watched(WATCHED[watch]) {
            unseen.remove(uid);
            take(&mut cache, watch, json, false);
        }
        cache.missing_from_list(unseen);
        cache.kind_changed(&KINDS[watch]);
    }

    pub fn deliver(&self, watch: usize) {
        let (json, gone) = self.reconciler.api.server.borrow_mut().events[watch].pop_front().unwrap();
        take(&mut self.reconciler.cache(), watch, &json, gone);
    }

    /// Begins the passes that are due.
    pub fn begin_passes(&mut self) {
        let now = self.reconciler.host.now();
        while let Some(key) = self.reconciler.cache().queue.next(now) {
            self.reconciler.host.passes.update(|count| count + 1);
            let reconciler = self.reconciler.clone();
            self.passes.push(async move { drop(reconciler.reconcile(&key).await) }.boxed_local());
        }
    }

    /// Begins what the real operator does each second.
    pub fn report_on_templates(&mut self) {
        let reconciler = self.reconciler.clone();
        self.passes.push(async move { reconciler.report_on_templates().await }.boxed_local());
    }

    pub fn poll(&mut self, pass: usize) {
        if (&mut self.passes[pass]).now_or_never().is_some() {
            drop(self.passes.swap_remove(pass));
        }
    }
}

fn take(cache: &mut Cache, watch: usize, json: &str, gone: bool) {
    let meta = || serde_json::from_str::<wire::Object>(json).unwrap().metadata;
    match WATCHED[watch] {
        "Task" if gone => cache.task_gone(&TaskKey::new(&meta().namespace, &meta().name), &meta().uid),
        "Task" => cache.task_seen(serde_json::from_str(json).unwrap()),
        "TaskTemplate" => cache.template_seen(serde_json::from_str(json).unwrap(), gone),
        "Job" => cache.job_seen(&serde_json::from_str(json).unwrap(), gone),
        "Pod" => cache.pod_seen(&serde_json::from_str(json).unwrap(), gone),
        _ => {
            let meta = meta();
            match meta.labels.get("baton.run/role").map(String::as_str) {
                None => cache.object_changed(&KINDS[watch], &meta.namespace, &meta.name),
                Some("record") => cache.record_seen(&meta, gone),
                Some(_) => {}
            }
        }
    }
}
