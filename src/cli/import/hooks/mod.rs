//! Helm's and Argo CD's hook Jobs become ordinary objects: their events become triggers, and their order dependencies.

pub mod annotations;
mod differences;
mod graph;
mod neighbours;
mod order;

pub use annotations::Hook;

use self::annotations::{Occasion, Stage, Tool};
use super::{
    draft::{Draft, Names, suffixed},
    findings::{Findings, Notes},
    input::{Input, Original},
    metadata::SYNC_OPTIONS,
};
use crate::api::{RunOn, TaskSpec, Trigger, keys};

/// A Job that is a hook, with the Task that it would be otherwise.
pub struct HookJob<'a> {
    pub original: &'a Original,
    pub hook: &'a Hook,
    pub task: Draft,
}

/// The Task for a hook at one of its stages, or for all hooks of a stage.
struct Staged {
    task: Draft,
    tool: Tool,
    stage: Stage,
    weight: i64,
    /// The name of the Job. Helm runs the hooks of one weight one by one, by name.
    job: String,
    occasion: Occasion,
}

impl Staged {
    /// Its place in the tool's order. Those of one place run side by side.
    fn place(&self) -> (Stage, i64, &str) {
        (self.stage, self.weight, if self.tool == Tool::Helm { &self.job } else { "" })
    }

    /// Those of one release can depend on each other.
    fn release(&self) -> (Tool, &str) {
        (self.tool, &self.task.namespace)
    }
}

/// The Tasks for the hooks, in the order in which they run.
pub fn convert(
    jobs: Vec<HookJob>,
    input: &Input,
    graph: Option<&str>,
    names: &mut Names,
    findings: &mut Findings,
) -> Vec<Draft> {
    neighbours::note(&jobs, &input.others, findings);
    let workloads = neighbours::workloads(&input.others);
    let (mut staged, mut manual) = (Vec::new(), Vec::new());
    for mut job in jobs {
        differences::note(&job, &workloads, &mut findings.about(&job.original.origin));
        // A hook is created anew each time, and may have a generated name. A Task is applied, which takes a fixed one.
        if let Some(prefix) = job.task.metadata.generate_name.take() {
            job.task.metadata.name = Some(prefix.trim_end_matches(['-', '.']).to_owned());
        }
        if job.hook.stages.is_empty() {
            job.task.spec.trigger = Some(Trigger::Manual);
            manual.push(job.task);
        } else {
            staged.extend(at_each_stage(&job, findings));
        }
    }
    staged.sort_by(|a, b| (a.release(), a.place()).cmp(&(b.release(), b.place())));
    match graph {
        Some(name) => staged = graph::join(staged, name, findings),
        None => staged.iter_mut().for_each(run_once_if_for_install),
    }
    for task in staged.iter_mut().map(|it| &mut it.task).chain(&mut manual) {
        names.make_unique(task, findings);
    }
    order::set_waves(&mut staged, input);
    order::link(&mut staged, findings);
    staged.into_iter().map(|it| it.task).chain(manual).collect()
}

/// A hook only creates a CronJob, which then keeps its own times.
pub fn convert_cron_job(hook: &Hook, spec: &mut TaskSpec, notes: &mut Notes) {
    if hook.stages.keys().any(|stage| !stage.is_deletion()) {
        notes.detail("the Task is no hook: it is created and deleted with the release");
    } else {
        spec.suspend = true;
        notes.needs_action("no install or upgrade created this hook, so the Task is suspended");
    }
}

/// A Task for each stage at which the hook ran. The first has the Job's name.
fn at_each_stage(job: &HookJob, findings: &mut Findings) -> Vec<Staged> {
    let mut all = Vec::new();
    for (&stage, &occasion) in &job.hook.stages {
        let mut task = job.task.clone();
        if !all.is_empty() {
            task.metadata.name = Some(name_at(task.name(), stage));
            findings
                .about(&task.origin)
                .detail(format!("it ran at another stage too, which is the Task {}", task.name()));
        }
        if stage.is_deletion() {
            run_on_deletion(&mut task);
        } else if occasion == Occasion::Upgrade {
            task.spec.commands[0].when = Some("run.succeededBefore".into());
        }
        let Hook { tool, weight, .. } = *job.hook;
        all.push(Staged { task, tool, stage, weight, job: job.original.name.clone(), occasion });
    }
    all
}

/// The name of a further Task, for a later stage.
fn name_at(name: &str, stage: Stage) -> String {
    let suffix = match stage {
        Stage::Before => "pre",
        Stage::During => "sync",
        Stage::After => "post",
        Stage::BeforeDeletion => "pre-delete",
        Stage::AfterDeletion => "post-delete",
    };
    suffixed(name, suffix)
}

fn run_on_deletion(task: &mut Draft) {
    task.spec.commands[0].run_on = RunOn::Delete;
    task.spec.deletion_timeout = task.spec.timeout.take();
    // The first two can keep a tool from deleting the Task, and the last is about work that is done.
    for key in ["helm.sh/resource-policy", SYNC_OPTIONS, keys::REQUEST_MARK_SUCCEEDED] {
        task.remove_annotation(key);
    }
}

fn run_once_if_for_install(staged: &mut Staged) {
    if staged.occasion == Occasion::Install {
        staged.task.spec.trigger = Some(Trigger::Once);
    }
}
