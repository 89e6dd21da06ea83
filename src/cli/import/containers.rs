//! A pod's containers: which is the command, and what becomes of the others.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::{
    fields::{entries, is_empty, name_of, put, take},
    findings::{Loss, Notes},
    input::Original,
};
use crate::cli::view::text::hint;

/// The fields that a command has just as a container does.
const CARRIED_FIELDS: [&str; 10] = [
    "args",
    "command",
    "env",
    "envFrom",
    "image",
    "imagePullPolicy",
    "resources",
    "securityContext",
    "volumeMounts",
    "workingDir",
];

/// The values of `--container`.
pub struct Choices<'a>(Vec<Choice<'a>>);

struct Choice<'a> {
    written: &'a str,
    job: Option<&'a str>,
    container: &'a str,
    is_used: bool,
}

impl<'a> Choices<'a> {
    pub fn new(values: &'a [String]) -> Self {
        let parse = |written: &'a String| {
            let (job, container) = written.split_once('=').map_or((None, &**written), |(job, it)| (Some(job), it));
            Choice { written, job, container, is_used: false }
        };
        Self(values.iter().map(parse).collect())
    }

    /// The name of the container that is the command. It is never guessed, since the others are stopped when it ends.
    pub fn command_of<'o>(&mut self, original: &'o Original, notes: &mut Notes) -> &'o str {
        let names: Vec<&str> = entries(&original.pod["containers"]).iter().map(name_of).collect();
        let for_this_job = self.chosen_among(&names, Some(&original.name));
        let for_any_job = self.chosen_among(&names, None);
        let chosen = if for_this_job.is_empty() { for_any_job } else { for_this_job };
        if let ([only], _) | (_, [only]) = (&names[..], &chosen[..]) {
            return only;
        }
        notes.error(format!(
            "which of the containers {} is the command? Name it with --container {}=NAME. The others become sidecars, \
             which are stopped when it ends; if they too have work to finish, split the Job first",
            names.join(", "),
            original.name,
        ));
        names[0]
    }

    fn chosen_among<'o>(&mut self, names: &[&'o str], job: Option<&str>) -> Vec<&'o str> {
        let mut chosen = Vec::new();
        for choice in self.0.iter_mut().filter(|choice| choice.job == job && names.contains(&choice.container)) {
            choice.is_used = true;
            chosen.push(choice.container);
        }
        names.iter().copied().filter(|name| chosen.contains(name)).collect()
    }

    pub fn ensure_all_used(&self) -> Result<()> {
        match self.0.iter().find(|choice| !choice.is_used) {
            Some(choice) => bail!("--container {} names no container of the input's Jobs", choice.written),
            None => Ok(()),
        }
    }
}

/// The command's settings that come from its container.
pub fn settings_of(mut container: Value, notes: &mut Notes) -> Value {
    let mut settings = json!({});
    for field in CARRIED_FIELDS {
        if let Some(value) = take(&mut container, field) {
            put(&mut settings, field, value);
        }
    }
    for (field, value) in container.as_object().into_iter().flatten() {
        if !is_default(field, value) {
            note_left_out(field, notes);
        }
    }
    settings
}

fn is_default(field: &str, value: &Value) -> bool {
    match field {
        "name" => true,
        "stdin" | "stdinOnce" | "tty" => value == false,
        "terminationMessagePath" => value == "/dev/termination-log",
        "terminationMessagePolicy" => value == "File",
        _ => is_empty(value),
    }
}

fn note_left_out(field: &str, notes: &mut Notes) {
    let left_out = |result: &str| format!("the container's {field} is left out{result}");
    match field {
        "lifecycle" => notes.loss(Loss::Lifecycle, left_out(", so its handlers do not run")),
        "volumeDevices" => notes.loss(Loss::VolumeDevices, left_out(", so the command has no such device")),
        "livenessProbe" | "startupProbe" => notes.difference(left_out(": set timeout to stop a command that hangs")),
        "readinessProbe" => notes.difference(left_out(": the pod is ready as soon as it runs")),
        "ports" => notes.difference(left_out(": the command can still listen, but has no named port or hostPort")),
        "stdin" | "stdinOnce" | "tty" => notes.difference(left_out(": the command has no input and no terminal")),
        "restartPolicy" | "restartPolicyRules" => notes.difference(left_out(": only retry starts the command again")),
        "resizePolicy" | "terminationMessagePath" | "terminationMessagePolicy" => notes.detail(left_out("")),
        _ => {
            let near = hint(field, CARRIED_FIELDS);
            notes.loss(Loss::UnknownFields, left_out(&format!(", since Baton knows no such field{near}")));
        }
    }
}

/// Sets `sidecars` and `initContainers` so that everything starts in the order that it did in the Job.
///
/// `sidecars` start before every init container. So one that must follow an init container stays among those, where
/// `restartPolicy: Always` makes it a sidecar.
pub fn arrange(pod: &mut Value, init_containers: Vec<Value>, beside_main: Vec<Value>, notes: &mut Notes) {
    let mut in_order = init_containers;
    for mut container in beside_main {
        let name = name_of(&container);
        notes.difference(format!(
            "container {name} becomes a sidecar: it is started again if it exits, it is stopped when the command ends, \
             and its exit code does not count"
        ));
        if container["startupProbe"].is_object() {
            notes.difference(format!("the command now waits for the startupProbe of container {name}"));
        }
        container["restartPolicy"] = "Always".into();
        in_order.push(container);
    }
    let leading_sidecars = in_order.iter().take_while(|container| container["restartPolicy"] == "Always").count();
    let rest = in_order.split_off(leading_sidecars);
    for sidecar in &mut in_order {
        take(sidecar, "restartPolicy");
    }
    put(pod, "sidecars", in_order.into());
    put(pod, "initContainers", rest.into());
}
