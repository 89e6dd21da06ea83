//! One piece of work, written for each contender.

use serde_json::{Value, json};

use crate::stage::Nodes;

pub const IMAGE: &str = "busybox:1.35";

/// Commands that do nothing, or pass a value on.
pub struct Graph {
    /// For each command, those that it waits for.
    pub after: Vec<Vec<usize>>,
    /// Whether each command checks the output of the one before, and writes its own.
    pub passes_value: bool,
}

pub fn command_name(index: usize) -> String {
    format!("c{index}")
}

/// A Task whose commands run on these nodes.
pub fn task(name: &str, nodes: Nodes, mut spec: Value) -> Value {
    spec["defaults"] = json!({"image": IMAGE, "pod": {"schedulerName": nodes.scheduler()}});
    json!({"apiVersion": "baton.run/v1alpha1", "kind": "Task", "metadata": {"name": name}, "spec": spec})
}

/// A Job of one container.
pub fn job(name: &str, nodes: Nodes, mut container: Value) -> Value {
    container["name"] = "main".into();
    container["image"] = IMAGE.into();
    // Baton's pods have no token either, and mounting one takes time.
    let pod = json!({
        "restartPolicy": "Never",
        "schedulerName": nodes.scheduler(),
        "automountServiceAccountToken": false,
        "containers": [container],
    });
    let spec = json!({"backoffLimit": 0, "template": {"spec": pod}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
}

impl Graph {
    /// Layers of `width` commands, each of which waits for the whole layer before.
    pub fn layers(commands: usize, width: usize) -> Self {
        let layer_before = |index: usize| {
            let first = index - index % width;
            (first.saturating_sub(width)..first).collect()
        };
        Self { after: (0..commands).map(layer_before).collect(), passes_value: false }
    }

    pub fn chain(commands: usize) -> Self {
        Self::layers(commands, 1)
    }

    pub fn parallel(commands: usize) -> Self {
        Self::layers(commands, commands)
    }

    pub fn diamond() -> Self {
        Self { after: vec![vec![], vec![0], vec![0], vec![0], vec![1, 2, 3]], passes_value: false }
    }

    /// The command line. It reads its value from `$VALUE`, and writes the next to `file`.
    pub fn command(&self, index: usize, file: &str) -> Value {
        match self.source(index) {
            Some(source) => json!(["sh", "-c", format!(r#"test "$VALUE" = v{source} && printf v{index} >{file}"#)]),
            None if self.passes_value => json!(["sh", "-c", format!("printf v{index} >{file}")]),
            None => json!(["true"]),
        }
    }

    /// The command whose value this one reads.
    pub fn source(&self, index: usize) -> Option<usize> {
        self.after[index].first().copied().filter(|_| self.passes_value)
    }

    /// Describes each command from its index, the names that it waits for, and the name of its source.
    fn each(&self, describe: impl Fn(usize, Vec<String>, Option<String>) -> Value) -> Vec<Value> {
        let names = |index: usize| self.after[index].iter().copied().map(command_name).collect();
        (0..self.after.len()).map(|index| describe(index, names(index), self.source(index).map(command_name))).collect()
    }

    /// The spec of a Task.
    pub fn spec(&self) -> Value {
        let commands = self.each(|index, after, source| {
            let line = self.command(index, "$BATON_OUTPUTS/value");
            let mut command = json!({"name": command_name(index), "command": line, "dependsOn": after});
            if self.passes_value {
                command["outputs"] = json!([{"name": "value"}]);
            }
            if let Some(source) = source {
                command["inputs"] = json!([{"name": "VALUE", "output": {"command": source, "name": "value"}}]);
            }
            command
        });
        json!({"commands": commands})
    }

    /// For Tekton.
    pub fn pipeline_run(&self, name: &str, nodes: Nodes) -> Value {
        let tasks = self.each(|index, after, source| {
            let step = json!({"name": "main", "image": IMAGE, "command": self.command(index, "$(results.value.path)")});
            let mut task = json!({"name": command_name(index), "runAfter": after, "taskSpec": {"steps": [step]}});
            if self.passes_value {
                task["taskSpec"]["results"] = json!([{"name": "value"}]);
            }
            if let Some(source) = source {
                task["params"] = json!([{"name": "value", "value": format!("$(tasks.{source}.results.value)")}]);
                task["taskSpec"]["params"] = json!([{"name": "value"}]);
                task["taskSpec"]["steps"][0]["env"] = json!([{"name": "VALUE", "value": "$(params.value)"}]);
            }
            task
        });
        let pod = json!({"schedulerName": nodes.scheduler(), "automountServiceAccountToken": false});
        let spec = json!({"timeouts": {"pipeline": "0"}, "pipelineSpec": {"tasks": tasks}, "taskRunTemplate": {"podTemplate": pod}});
        json!({"apiVersion": "tekton.dev/v1", "kind": "PipelineRun", "metadata": {"name": name}, "spec": spec})
    }

    /// For Argo.
    pub fn workflow(&self, name: &str) -> Value {
        let tasks = self.each(|index, after, source| {
            let mut task = json!({"name": command_name(index), "template": command_name(index), "dependencies": after});
            if let Some(source) = source {
                let value = format!("{{{{tasks.{source}.outputs.parameters.value}}}}");
                task["arguments"] = json!({"parameters": [{"name": "value", "value": value}]});
            }
            task
        });
        let mut templates = self.each(|index, _, source| {
            let container = json!({"image": IMAGE, "command": self.command(index, "/tmp/value")});
            let mut template = json!({"name": command_name(index), "container": container});
            if self.passes_value {
                template["outputs"] = json!({"parameters": [{"name": "value", "valueFrom": {"path": "/tmp/value"}}]});
            }
            if source.is_some() {
                template["inputs"] = json!({"parameters": [{"name": "value"}]});
                template["container"]["env"] = json!([{"name": "VALUE", "value": "{{inputs.parameters.value}}"}]);
            }
            template
        });
        templates.push(json!({"name": "graph", "dag": {"tasks": tasks}}));
        let spec = json!({"entrypoint": "graph", "templates": templates});
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": {"name": name}, "spec": spec})
    }
}

/// This many containers that do nothing, one after the other in one pod.
pub struct Steps(pub usize);

impl Steps {
    fn containers(&self) -> Vec<Value> {
        (0..self.0).map(|index| json!({"name": command_name(index), "image": IMAGE, "command": ["true"]})).collect()
    }

    /// The spec of a Task.
    pub fn spec(&self) -> Value {
        json!({"commands": [{"name": "all", "steps": self.containers()}]})
    }

    /// For Tekton.
    pub fn pipeline_run(&self, name: &str, nodes: Nodes) -> Value {
        let mut run = Graph::chain(1).pipeline_run(name, nodes);
        run["spec"]["pipelineSpec"]["tasks"][0]["taskSpec"]["steps"] = self.containers().into();
        run
    }

    /// For Argo.
    pub fn workflow(&self, name: &str) -> Value {
        let mut containers = self.containers();
        for (before, container) in containers.iter_mut().skip(1).enumerate() {
            container["dependencies"] = json!([command_name(before)]);
        }
        let mut workflow = Graph::chain(1).workflow(name);
        workflow["spec"]["templates"][0] = json!({"name": command_name(0), "containerSet": {"containers": containers}});
        workflow
    }
}
