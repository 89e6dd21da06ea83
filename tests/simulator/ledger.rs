//! What really ran, and the promises that must hold each time something starts.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use baton_operator::{
    api::Lock,
    spec::{self, Compiled},
};
use jiff::Timestamp;
use serde_json::Value;

use crate::server::{Key, Server, key_of, list, text};

/// Every output starts with this.
pub const SECRET: &str = "hunter2";

#[derive(Clone, Debug)]
pub struct Start {
    pub pod_uid: String,
    pub job: String,
    pub task: String,
    pub run: u32,
    pub command: String,
    pub index: Option<u32>,
    pub attempt: u32,
    pub env: BTreeMap<String, String>,
    pub lock: Option<String>,
    /// The lock is its command's, and not shared with the rest of its run.
    pub has_own_place_in_lock: bool,
    /// The exit code, and whether it was told to stop.
    pub end: Option<(i32, bool)>,
    pub ended_at: Option<Timestamp>,
    /// When the first disruption was aimed at it.
    pub aimed_at: Option<Timestamp>,
    /// Its pod was removed by force, or its status was wiped.
    pub erased: bool,
    /// It was told to stop in a way that leaves no trace if it exits 0.
    pub signalled_unseen: bool,
    /// Its command is a shell or the agent, so its image surely has what a `preStop` hook needs.
    pub surely_runs_hooks: bool,
    pub output: String,
}

impl Start {
    pub fn succeeded(&self) -> bool {
        self.end == Some((0, false))
    }

    /// Whether it succeeded before any disruption was aimed at it.
    pub fn succeeded_in_peace(&self) -> bool {
        self.succeeded() && self.aimed_at.is_none_or(|aimed_at| Some(aimed_at) > self.ended_at)
    }

    /// Whether Baton may take it for a success.
    pub fn passes_for_success(&self) -> bool {
        self.succeeded() || self.end == Some((0, true)) && self.signalled_unseen
    }
}

#[derive(Default)]
pub struct Ledger {
    pub starts: Vec<Start>,
    /// The operator's cap on Jobs, or zero.
    pub cap: usize,
    /// The spec that each of some Tasks with a template must behave as.
    pub written_out: BTreeMap<String, Value>,
    /// When the first disruption was aimed at each pod that had not started, by its UID.
    early_aims: BTreeMap<String, Timestamp>,
    /// By a Task's UID and generation, its spec if that is valid.
    specs: BTreeMap<(String, i64), Option<Rc<Compiled>>>,
}

impl Ledger {
    pub fn of<'a>(&'a self, task: &'a str, run: u32, command: &'a str) -> impl Iterator<Item = &'a Start> {
        self.starts.iter().filter(move |it| (&*it.task, it.run, &*it.command) == (task, run, command))
    }

    /// The start in the pod of this UID.
    pub fn in_pod(&mut self, uid: &str) -> Option<&mut Start> {
        self.starts.iter_mut().rfind(|start| start.pod_uid == uid)
    }

    pub fn aim_at(&mut self, uid: &str, now: Timestamp) {
        match self.in_pod(uid) {
            Some(start) => start.aimed_at.get_or_insert(now),
            None => self.early_aims.entry(uid.into()).or_insert(now),
        };
    }

    pub fn erase(&mut self, uid: &str) {
        self.in_pod(uid).into_iter().for_each(|start| start.erased = true);
    }

    /// Notes the end of the command in a pod, if one runs there.
    pub fn end(&mut self, uid: &str, code: i32, signalled: bool, now: Timestamp) {
        if let Some(start) = self.in_pod(uid).filter(|start| start.end.is_none()) {
            let how = if signalled { "after a signal" } else { "by itself" };
            println!("{now} END {}/{}/{} {:?} with {code}, {how}", start.task, start.run, start.command, start.index);
            (start.end, start.ended_at) = (Some((code, signalled)), Some(now));
        }
    }

    pub fn start(&mut self, server: &Server, pod: &Value, env: BTreeMap<String, String>) {
        let pod_uid = text(&pod["metadata"]["uid"]);
        let spec = self.spec(server, &("Task".into(), key_of(pod).1, env["BATON_TASK"].clone()));
        let main = list(&pod["spec"]["containers"]).iter().find(|it| it["name"] == "main").unwrap();
        let program = text(&main["command"][0]);
        let new = Start {
            job: text(&pod["metadata"]["ownerReferences"][0]["name"]),
            task: env["BATON_TASK"].clone(),
            run: env["BATON_RUN"].parse().unwrap(),
            command: env["BATON_COMMAND"].clone(),
            index: env.get("BATON_INDEX").map(|index| index.parse().unwrap()),
            attempt: env["BATON_ATTEMPT"].parse().unwrap(),
            lock: spec.as_ref().and_then(|it| lock_of(it, &env["BATON_COMMAND"])).map(|lock| lock.name.clone()),
            has_own_place_in_lock: spec.as_ref().is_some_and(|it| it.spec.lock.is_none()),
            env,
            end: None,
            ended_at: None,
            aimed_at: self.early_aims.remove(&pod_uid),
            pod_uid,
            erased: false,
            signalled_unseen: false,
            surely_runs_hooks: program == "sh" || program.starts_with("/baton"),
            output: String::new(),
        };
        println!(
            "{} START {}/{}/{} {:?} attempt {} in Job {}",
            server.now, new.task, new.run, new.command, new.index, new.attempt, new.job
        );
        let running: Vec<&Start> = self.starts.iter().filter(|it| it.end.is_none()).collect();
        assert!(self.cap == 0 || running.len() < self.cap, "the operator's cap is exceeded");
        for earlier in self.starts.iter().filter(|it| it.task == new.task) {
            assert!(
                earlier.run == new.run || earlier.run < new.run && earlier.end.is_some(),
                "runs overlap: {earlier:?} and {new:?}"
            );
            let is_same = |variable| earlier.env.get(variable) == new.env.get(variable);
            assert!(earlier.run != new.run || is_same("V") && is_same("RECIPE"), "a run saw two specs");
        }
        for earlier in self.of(&new.task, new.run, &new.command).filter(|it| it.index == new.index) {
            assert!(earlier.attempt < new.attempt, "an attempt started twice: {earlier:?} and {new:?}");
            assert!(earlier.end.is_some(), "an attempt followed one that still runs: {new:?}");
        }
        if let Some(spec) = spec {
            self.check_against_spec(&new, &spec, &running);
        }
        self.starts.push(new);
    }

    fn spec(&mut self, server: &Server, key: &Key) -> Option<Rc<Compiled>> {
        let task = server.objects.get(key)?;
        let version = (text(&task["metadata"]["uid"]), task["metadata"]["generation"].as_i64().unwrap());
        let written = self.written_out.get(&key.2).unwrap_or(&task["spec"]);
        let compile = || spec::compile(&key.2, serde_json::from_value(written.clone()).unwrap()).ok().map(Rc::new);
        self.specs.entry(version).or_insert_with(compile).clone()
    }

    /// No test edits the parts of a spec that are checked here while it runs.
    fn check_against_spec(&self, new: &Start, compiled: &Compiled, running: &[&Start]) {
        let Some(index) = compiled.index(&new.command) else { return };
        let (spec, planned) = (&compiled.spec, &compiled.commands[index]);
        let command = &planned.definition;
        assert!(new.attempt <= command.settings.retry.limit.unwrap_or(0) + 1, "too many attempts: {new:?}");

        let own = |command: Option<&str>| {
            running.iter().filter(|it| it.task == new.task && command.is_none_or(|name| name == it.command)).count()
                as u32
        };
        assert!(spec.parallelism.is_none_or(|limit| own(None) < limit), "parallelism is exceeded: {new:?}");
        let item_limit = command.for_each.as_ref().and_then(|each| each.parallelism);
        assert!(
            item_limit.is_none_or(|limit| own(Some(&new.command)) < limit),
            "forEach.parallelism is exceeded: {new:?}"
        );
        if let Some(lock) = lock_of(compiled, &new.command) {
            let holder = |it: &Start| (it.task.clone(), it.has_own_place_in_lock.then(|| it.job.clone()));
            let mut holders: BTreeSet<_> =
                running.iter().filter(|it| it.lock == new.lock).map(|it| holder(it)).collect();
            holders.remove(&holder(new));
            assert!(holders.len() < lock.limit.unwrap_or(1) as usize, "the lock is exceeded: {holders:?} and {new:?}");
        }
        for (position, other) in compiled.commands.iter().enumerate() {
            for start in self.of(&new.task, new.run, &other.definition.name) {
                assert!(!other.needs.contains(&index), "{new:?} started after its dependent {start:?}");
                assert!(!planned.needs.contains(&position) || start.end.is_some(), "{new:?} overtook {start:?}");
            }
        }
    }
}

fn lock_of<'a>(spec: &'a Compiled, command: &str) -> Option<&'a Lock> {
    spec.spec.lock.as_ref().or(spec.command(command)?.definition.lock.as_ref())
}
