//! `graph`: commands and Tasks, as text or as a diagram.

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::{Result, ensure};
use console::style;

use super::{
    manifest::{Files, Manifests},
    order::{Id, Order},
    remote::{self, Cluster, Selection},
    view::{
        Look,
        text::{self, clean},
        tree::{Branch, branches, dependency, traits},
    },
};
use crate::{
    api::{Dependency, RunOn, TaskSpec, TaskStatus},
    spec::{self, Compiled},
};

#[derive(clap::Args)]
#[command(mut_arg("filename", |arg| arg.conflicts_with_all(["names", "selector", "all_namespaces"])))]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    pub files: Files,
    /// The form of the graph
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Mermaid,
    Dot,
}

/// A Task to draw. One from a file has no status, and an invalid one no commands.
struct Subject {
    id: Id,
    spec: TaskSpec,
    commands: Option<Compiled>,
    status: Option<TaskStatus>,
}

pub fn of_files(args: &Args, namespace: &str) -> Result<ExitCode> {
    let manifests = Manifests::check(args.files.read()?, namespace)?.valid()?;
    ensure!(!manifests.is_empty(), "the files hold no Task");
    let subjects = manifests.into_iter().map(|it| Subject {
        spec: it.resolved().clone(),
        id: it.id,
        commands: it.compiled.ok(),
        status: None,
    });
    draw(args.output, subjects.collect())
}

pub async fn of_cluster(args: &Args, cluster: &Cluster) -> Result<ExitCode> {
    let mut subjects = Vec::new();
    for task in args.selection.require(cluster).await? {
        let (commands, status) = (cluster.run_graph(&task).await, Some(remote::status(&task).clone()));
        let with_templates = commands.as_ref().filter(|_| !task.spec.include.is_empty());
        let spec = with_templates.map_or(&task.spec, |compiled| &compiled.spec).clone();
        subjects.push(Subject { id: Id::of(&task), spec, commands, status });
    }
    draw(args.output, subjects)
}

fn draw(output: Output, mut subjects: Vec<Subject>) -> Result<ExitCode> {
    let order = Order::of(subjects.iter().map(|subject| (subject.id.clone(), &subject.spec))).sorted;
    let places: BTreeMap<Id, usize> = order.into_iter().zip(0..).collect();
    subjects.sort_by_key(|subject| places[&subject.id]);
    let shared = subjects.iter().all(|subject| subject.id.namespace == subjects[0].id.namespace);
    let home = if shared { subjects[0].id.namespace.as_str() } else { "" };
    text::print(match output {
        Output::Text => subjects.iter().map(|subject| subject.text(home)).collect::<Vec<_>>().join(&String::new()),
        Output::Mermaid => Diagram::of(&subjects, home).mermaid(),
        Output::Dot => Diagram::of(&subjects, home).dot(),
    })?;
    Ok(ExitCode::SUCCESS)
}

impl Subject {
    fn look(&self) -> Option<Look> {
        self.status.as_ref().map(|status| Look::of_task(status.phase))
    }

    fn look_of(&self, command: &str) -> Option<Look> {
        Some(Look::of_command(self.status.as_ref()?.commands.get(command)?.phase))
    }

    fn text(&self, home: &str) -> Vec<String> {
        let line = |name: String, look: Option<Look>, needs: Vec<String>, mut notes: Vec<String>| {
            notes.extend((!needs.is_empty()).then(|| format!("after {}", needs.join(", "))));
            let notes = (!notes.is_empty()).then(|| style(format!("({})", notes.join("; "))).dim().to_string());
            [name].into_iter().chain(look.map(|look| look.painted())).chain(notes).collect::<Vec<_>>().join("  ")
        };
        let needs = spec::dependencies(&self.spec).iter().map(|entry| dependency(&self.id, entry)).collect();
        let mut lines =
            vec![line(style(clean(&self.id.seen_from(home))).bold().to_string(), self.look(), needs, vec![])];
        let Some(compiled) = &self.commands else { return lines };
        for Branch { stem, command, .. } in branches(compiled) {
            let name = &command.definition.name;
            let needs = command.needs.iter().map(|&need| compiled.commands[need].definition.name.clone()).collect();
            let traits = traits(command).into_iter().map(Into::into).collect();
            lines.push(line(format!("  {stem}{name}"), self.look_of(name), needs, traits));
        }
        lines
    }
}

/// A box. Its key is made up here, so that no name is ever read as syntax.
struct Shape {
    key: String,
    label: String,
    fill: Option<&'static str>,
}

impl Shape {
    fn new(key: String, name: &str, notes: &[&str], look: Option<Look>) -> Self {
        let notes: Vec<&str> = look.iter().map(|look| look.word.as_str()).chain(notes.iter().copied()).collect();
        let label = if notes.is_empty() { clean(name) } else { format!("{} ({})", clean(name), notes.join(", ")) };
        Self { key, label, fill: look.map(|look| look.fill) }
    }
}

#[derive(Default)]
struct Diagram {
    /// Each Task with its commands.
    groups: Vec<(Shape, Vec<Shape>)>,
    /// What they depend on beyond each other.
    outside: Vec<Shape>,
    /// From, to, and whether it is taken only on failure or always.
    arrows: Vec<(String, String, bool)>,
}

impl Diagram {
    fn of(subjects: &[Subject], home: &str) -> Self {
        let mut diagram = Self::default();
        let keys: BTreeMap<&Id, String> = subjects.iter().zip(0..).map(|(it, at)| (&it.id, format!("t{at}"))).collect();
        for (at, subject) in subjects.iter().enumerate() {
            let (key, mut shapes) = (format!("t{at}"), Vec::new());
            for (index, command) in subject.commands.iter().flat_map(|compiled| &compiled.commands).enumerate() {
                let (name, to) = (&command.definition.name, format!("{key}c{index}"));
                let is_special = matches!(command.definition.run_on, RunOn::Failure | RunOn::Always);
                diagram
                    .arrows
                    .extend(command.needs.iter().map(|need| (format!("{key}c{need}"), to.clone(), is_special)));
                shapes.push(Shape::new(to, name, &traits(command), subject.look_of(name)));
            }
            for entry in spec::dependencies(&subject.spec) {
                let from = subject.id.target(&entry).and_then(|target| keys.get(&target)).cloned();
                let from = from.unwrap_or_else(|| diagram.outsider(&subject.id, &entry, home));
                diagram.arrows.push((from, key.clone(), false));
            }
            diagram.groups.push((Shape::new(key, &subject.id.seen_from(home), &[], subject.look()), shapes));
        }
        diagram
    }

    fn outsider(&mut self, id: &Id, entry: &Dependency, home: &str) -> String {
        let mut label = dependency(id, entry);
        if id.namespace != home && entry.namespace.as_ref().is_none_or(|it| *it == id.namespace) {
            label += &format!(" in {}", id.namespace);
        }
        let at = self.outside.iter().position(|shape| shape.label == label).unwrap_or_else(|| {
            self.outside.push(Shape::new(format!("x{}", self.outside.len()), &label, &[], None));
            self.outside.len() - 1
        });
        self.outside[at].key.clone()
    }

    fn mermaid(&self) -> Vec<String> {
        let escape =
            |c: char| if c.is_alphanumeric() || " -./,()*".contains(c) { c.into() } else { format!("#{};", c as u32) };
        let shape =
            |shape: &Shape| format!("{}[\"{}\"]", shape.key, shape.label.chars().map(escape).collect::<String>());
        let mut lines = vec!["flowchart LR".to_owned()];
        for (task, commands) in &self.groups {
            lines.push(format!("  subgraph {}", shape(task)));
            lines.extend(commands.iter().map(|command| format!("    {}", shape(command))));
            lines.push("  end".into());
        }
        lines.extend(self.outside.iter().map(|other| format!("  {}", shape(other))));
        lines.extend(
            self.arrows
                .iter()
                .map(|(from, to, dashed)| format!("  {from} {} {to}", if *dashed { "-.->" } else { "-->" })),
        );
        let commands = self.groups.iter().flat_map(|(_, commands)| commands);
        lines.extend(commands.filter_map(|it| Some(format!("  style {} fill:{},color:#000", it.key, it.fill?))));
        lines
    }

    fn dot(&self) -> Vec<String> {
        let label = |shape: &Shape| format!("label=\"{}\"", shape.label.replace('\\', "\\\\").replace('"', "\\\""));
        let node = |shape: &Shape| {
            format!("{} [{}, fillcolor=\"{}\"];", shape.key, label(shape), shape.fill.unwrap_or("white"))
        };
        let mut lines =
            ["digraph tasks {", "  rankdir=LR;", "  compound=true;", "  node [shape=box, style=\"rounded,filled\"];"]
                .map(String::from)
                .to_vec();
        for (task, commands) in &self.groups {
            lines.push(format!("  subgraph cluster_{} {{", task.key));
            // An arrow needs a node to end at, even where it is drawn to the frame.
            lines.push(format!("    {}; {} [shape=point, style=invis];", label(task), task.key));
            lines.extend(commands.iter().map(|command| format!("    {}", node(command))));
            lines.push("  }".into());
        }
        lines.extend(self.outside.iter().map(|other| format!("  {}", node(other))));
        for (from, to, dashed) in &self.arrows {
            let frame = |end: &str, key: &String| {
                (key.starts_with('t') && !key.contains('c')).then(|| format!("{end}=cluster_{key}"))
            };
            let looks: Vec<String> = [frame("ltail", from), frame("lhead", to), dashed.then(|| "style=dashed".into())]
                .into_iter()
                .flatten()
                .collect();
            lines.push(format!(
                "  {from} -> {to}{};",
                if looks.is_empty() { String::new() } else { format!(" [{}]", looks.join(", ")) }
            ));
        }
        lines.push("}".into());
        lines
    }
}
