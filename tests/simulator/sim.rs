//! Runs the models and the operator in a random order, and what a test does to them.

use std::{
    cell::{RefCell, RefMut},
    rc::Rc,
};

use baton_operator::api::{Kind, TaskStatus};
use data_encoding::BASE64;
use fastrand::Rng;
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::{
    kubernetes::{
        Disruption, Kubernetes,
        restore::{self, Backup},
    },
    operator::{Link, Operator},
    pod_api::is_terminal,
    server::{Key, Server, WATCHED, key_of, list, merge},
};

/// How likely each kind of trouble is, at each step.
#[derive(Clone, Copy, Default)]
pub struct Trouble {
    pub crash: f64,
    pub relist: f64,
    /// Of each call.
    pub loss: f64,
    /// Of a Job or a pod.
    pub deletion: f64,
    /// Of each status.
    pub slowness: f64,
}

impl Trouble {
    /// All that must change nothing.
    pub const HARMLESS: Self = Self { crash: 0.004, relist: 0.004, loss: 0.03, deletion: 0.0, slowness: 0.2 };
}

pub struct Sim {
    pub rng: Rng,
    pub trouble: Trouble,
    pub kubernetes: Kubernetes,
    pub link: Link,
    operator: Operator,
    /// The operator's process has died, and no other has started.
    down: bool,
    /// How often it has died at a random moment.
    pub crashes: u64,
    /// The `command` of the Tasks that are applied.
    pub program: &'static str,
    /// How readily each watch delivers. A slow one makes for stale reads.
    pub speeds: [f64; WATCHED.len()],
}

pub fn key(kind: &str, name: &str) -> Key {
    let (namespace, name) = name.split_once('/').unwrap_or(("ns", name));
    (kind.into(), namespace.into(), name.into())
}

impl Sim {
    pub fn new(seed: u64, trouble: Trouble) -> Self {
        // The operator's jitter.
        fastrand::seed(seed);
        let mut rng = Rng::with_seed(seed);
        let server = Rc::new(RefCell::new(Server::new()));
        let link = Link {
            server,
            rng: Rc::new(RefCell::new(rng.fork())),
            loss: trouble.loss,
            slow_statuses: (trouble.slowness, SignedDuration::from_millis(60)),
            events: Rc::default(),
            passes: Rc::default(),
            fatal_write: None,
            operator: "baton",
            is_admitted: true,
        };
        let speeds = std::array::from_fn(|_| [0.05, 1.0, 1.0][rng.usize(..3)]);
        Self {
            operator: Operator::start(&link, 0),
            down: false,
            crashes: 0,
            program: "program",
            rng,
            trouble,
            kubernetes: Kubernetes::default(),
            link,
            speeds,
        }
    }

    /// For a test of one case: the outcome must not depend on crashes or on lag.
    pub fn stormy() -> Self {
        Self::new(crate::seeds(1).last().unwrap(), Trouble::HARMLESS)
    }

    /// For a test that counts calls or the model's time: nothing lags, and no output needs a log.
    pub fn brisk() -> Self {
        let mut sim = Self::new(0, Trouble::default());
        (sim.speeds, sim.kubernetes.whole_messages) = ([1.0; WATCHED.len()], true);
        sim
    }

    pub fn server(&self) -> RefMut<'_, Server> {
        self.link.server.borrow_mut()
    }

    /// Kills the operator. It stays down until `restart`.
    pub fn kill_operator(&mut self) {
        println!("{} the operator dies", self.server().now);
        self.operator.passes.clear();
        self.down = true;
        self.crashes += 1;
    }

    /// Starts a new operator, which remembers nothing.
    pub fn restart(&mut self) {
        self.down = false;
        println!("{} the operator starts again", self.server().now);
        self.link.fatal_write.take_if(|write| *write <= self.link.server.borrow().writes);
        self.operator = Operator::start(&self.link, self.kubernetes.ledger.cap);
    }

    /// Goes on until `seconds` have passed and nothing is under way.
    pub fn run_for(&mut self, seconds: i64) {
        let end = self.server().now + SignedDuration::from_secs(seconds);
        for _ in 0..100_000 {
            if !self.step() {
                let now = self.server().now;
                let requeue = self.operator.reconciler.cache().queue.next_time().filter(|_| !self.down);
                let timers = self.kubernetes.timers().map(|(_, time)| time).chain(requeue);
                match timers.min().filter(|time| *time <= end) {
                    Some(time) => self.server().now = time.max(now),
                    None => return self.server().now = end.max(now),
                }
            }
        }
        panic!("it never comes to rest");
    }

    /// Long enough for every run that can end to do so.
    pub fn settle(&mut self) {
        self.run_for(300);
    }

    /// Goes on for some steps, to wherever that is.
    pub fn run_a_little(&mut self, most_steps: usize) {
        for _ in 0..self.rng.usize(..most_steps) {
            if !self.step() {
                self.server().now += SignedDuration::from_millis(200);
            }
        }
    }

    /// Lets one thing happen. False if nothing can until time passes.
    pub fn step(&mut self) -> bool {
        if self.link.is_dead() {
            self.restart();
        }
        if self.down {
            self.server().events.iter_mut().for_each(|events| events.clear());
        } else {
            self.operator.begin_passes();
        }
        let mut server = self.link.server.borrow_mut();
        let due = self.kubernetes.timers().filter(|(key, time)| *time <= server.now && !server.dirty.contains(key));
        let due: Vec<Key> = due.map(|(key, _)| key.clone()).collect();
        server.dirty.extend(due);
        let watches =
            (0..WATCHED.len()).map(|watch| if server.events[watch].is_empty() { 0.0 } else { self.speeds[watch] });
        let weights: Vec<f64> =
            watches.chain([server.dirty.len().min(2) as f64, self.operator.passes.len().min(2) as f64]).collect();
        let mut draw = self.rng.f64() * weights.iter().sum::<f64>();
        let Some(choice) = weights.iter().position(|weight| (draw -= weight, draw < 0.0).1) else { return false };
        server.now += SignedDuration::from_micros(self.rng.i64(1..2000));
        if choice == WATCHED.len() {
            let position = self.rng.usize(..server.dirty.len());
            let key = server.dirty.swap_remove(position);
            self.kubernetes.look_at(&mut server, &key, &mut self.rng);
        }
        drop(server);
        if choice < WATCHED.len() {
            self.operator.deliver(choice);
        } else if choice > WATCHED.len() {
            self.operator.poll(self.rng.usize(..self.operator.passes.len()));
        }
        self.make_trouble();
        true
    }

    fn make_trouble(&mut self) {
        if self.down {
            return self.delete_something(1.0);
        }
        if self.rng.f64() < self.trouble.crash {
            self.kill_operator();
            // Kubernetes goes on while the operator is away.
            for _ in 0..self.rng.usize(..40) {
                self.delete_something(10.0);
                let mut server = self.link.server.borrow_mut();
                server.now += SignedDuration::from_millis(20);
                let now = server.now;
                let due = || self.kubernetes.timers().find(|(_, time)| *time <= now).map(|(key, _)| key.clone());
                if let Some(key) = server.dirty.pop().or_else(due) {
                    self.kubernetes.look_at(&mut server, &key, &mut self.rng);
                }
            }
            self.restart();
        }
        if self.rng.f64() < self.trouble.relist {
            self.operator.relist(self.rng.usize(..WATCHED.len()));
        }
        self.delete_something(1.0);
    }

    fn delete_something(&mut self, eagerness: f64) {
        if self.rng.f64() < self.trouble.deletion * eagerness {
            let mut server = self.link.server.borrow_mut();
            let keys: Vec<Key> = server.all("Job").chain(server.all("Pod")).map(key_of).collect();
            if let Some(key) = self.rng.choice(keys) {
                println!("{} someone deletes {key:?}", server.now);
                server.delete(&key);
            }
        }
    }

    /// Creates a Task, or replaces its spec. Commands need neither image nor command.
    pub fn apply(&mut self, name: &str, yaml: &str) {
        self.apply_value(name, serde_saphyr::from_str(yaml).unwrap());
    }

    pub fn apply_value(&mut self, name: &str, mut spec: Value) {
        merge(&mut spec["defaults"], &json!({"image": "image", "command": [self.program]}));
        self.put("Task", name, json!({"spec": spec}));
    }

    /// Creates a template, or replaces its spec.
    pub fn apply_template(&mut self, name: &str, yaml: &str) {
        self.put("TaskTemplate", name, json!({"spec": serde_saphyr::from_str::<Value>(yaml).unwrap()}));
    }

    /// The status of a template, once the operator has had time to store it.
    pub fn template_status(&mut self, name: &str) -> Value {
        // A few times, since calls get lost.
        for _ in 0..5 {
            self.operator.report_on_templates();
            self.run_for(1);
        }
        self.server().objects[&key("TaskTemplate", name)]["status"].clone()
    }

    /// Creates an object, or replaces these of its fields.
    pub fn put(&mut self, kind: &str, name: &str, fields: Value) {
        let key = key(kind, name);
        let set = |object: &mut Value| {
            fields.as_object().unwrap().iter().for_each(|(name, value)| object[name] = value.clone())
        };
        if self.server().update(&key, set).is_err() {
            let mut object = json!({"kind": kind, "apiVersion": "v1", "metadata": {"namespace": key.1, "name": key.2}});
            merge(&mut object, &fields);
            self.server().create(object).unwrap();
        }
    }

    pub fn put_secret(&mut self, name: &str, key: &str, value: &str) {
        self.put("Secret", name, json!({"data": {key: BASE64.encode(value.as_bytes())}}));
    }

    pub fn secret(&self, name: &str, entry: &str) -> Option<String> {
        let encoded = self.server().objects.get(&key("Secret", name))?["data"][entry].clone();
        Some(String::from_utf8(BASE64.decode(encoded.as_str()?.as_bytes()).unwrap()).unwrap())
    }

    pub fn request(&mut self, task: &str, request: &str, value: &str) {
        let patch = json!({"metadata": {"annotations": {format!("baton.run/{request}"): value}}});
        self.server().update(&key("Task", task), |task| merge(task, &patch)).ok();
    }

    pub fn delete(&mut self, task: &str, foreground: bool) {
        let add = |task: &mut Value| {
            let others = task["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
            task["metadata"]["finalizers"] =
                others.into_iter().chain(foreground.then(|| "foregroundDeletion".into())).collect();
        };
        self.server().update(&key("Task", task), add).ok();
        self.server().delete(&key("Task", task));
    }

    /// Everything but Jobs and pods goes to a new cluster, without status, UIDs or owners.
    pub fn restore(&mut self) {
        self.restore_from(Backup::WithoutJobs, true);
    }

    /// The cluster dies, and a backup of its last moment goes to a new one, whose operator starts first or last.
    pub fn restore_from(&mut self, backup: Backup, operator_starts_last: bool) {
        println!("{} the cluster is restored: {backup:?}", self.server().now);
        let objects = restore::back_up(&mut self.server(), backup);
        let now = self.server().now;
        self.kubernetes.power_off(now);
        self.kill_operator();
        if !operator_starts_last {
            self.restart();
        }
        for object in objects {
            // Velero leaves an object alone that exists already.
            self.server().create(object).ok();
            for _ in 0..self.rng.usize(..10) {
                self.step();
            }
        }
        if operator_starts_last {
            self.restart();
        }
    }

    pub fn disrupt(&mut self, pod: &Key, disruption: Disruption) {
        self.kubernetes.disrupt(&mut self.link.server.borrow_mut(), pod, disruption, &mut self.rng);
    }

    pub fn status(&self, task: &str) -> TaskStatus {
        serde_json::from_value(self.server().objects[&key("Task", task)]["status"].clone()).unwrap()
    }

    /// Like `Failed CommandFailed`.
    pub fn headline(&self, task: &str) -> String {
        let status = self.status(task);
        format!("{:?} {}", status.phase.unwrap(), status.reason.unwrap())
    }

    /// Like `a:Succeeded b:Skipped/WhenFalse`.
    pub fn phases(&self, task: &str) -> String {
        let reason = |reason: Option<_>| {
            reason.map(|reason: baton_operator::api::Reason| format!("/{reason}")).unwrap_or_default()
        };
        let commands = self.status(task).commands;
        commands
            .iter()
            .map(|(name, it)| format!("{name}:{:?}{}", it.phase, reason(it.reason)))
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// The commands that have started, in order.
    pub fn ran(&self) -> String {
        self.kubernetes.ledger.starts.iter().map(|start| start.command.as_str()).collect::<Vec<_>>().join(" ")
    }

    /// How many pods the operator's cache holds, gone or not.
    pub fn remembered_pods(&self) -> usize {
        self.operator.reconciler.cache().store.known(&Kind::POD, None).len()
    }

    /// Takes the namespace of the Tasks into the scope of the operator's selector, or out of it.
    pub fn admit(&mut self, admitted: bool) {
        self.link.is_admitted = admitted;
        self.operator.reconciler.cache().namespace_selected("ns", admitted);
    }

    /// Tells the operator that it is about to be stopped.
    pub fn wind_up(&self) {
        self.operator.reconciler.prepare_shutdown();
    }

    pub fn has_event(&self, part: &str) -> bool {
        self.link.events.borrow().iter().any(|event| event.contains(part))
    }

    /// Nothing is written while nothing changes, not even by a new operator.
    pub fn assert_at_rest(&mut self) {
        let writes = self.server().writes;
        self.restart();
        self.run_for(5);
        assert_eq!(self.server().writes, writes, "a settled Task costs writes");
    }

    /// No pod is still live, or held by a finalizer.
    pub fn assert_pods_are_done(&self) {
        for pod in self.server().all("Pod") {
            let (name, finalizers) = (&pod["metadata"]["name"], list(&pod["metadata"]["finalizers"]));
            assert!(is_terminal(pod), "pod {name} is still {}", pod["status"]["phase"]);
            assert!(finalizers.is_empty(), "pod {name} is held by {finalizers:?}");
        }
    }

    pub fn assert_nothing_left(&self) {
        assert_eq!(self.server().objects.keys().collect::<Vec<_>>(), [] as [&Key; 0]);
    }
}
