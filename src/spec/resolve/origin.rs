//! Where a command of a resolved spec was written, so that an error can name a field that the user can find.

use serde_json::Value;

use crate::spec::{Problem, Template, TemplateId};

/// Where a command was written: in the Task, in a template, or in both.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// Its index in the Task's `commands`.
    own: Option<usize>,
    /// The fields that the Task sets, if the command is an included one.
    overridden: Vec<String>,
    included: Option<Included>,
}

#[derive(Clone, Debug)]
struct Included {
    /// The index in the Task's `include`.
    include: usize,
    template: TemplateId,
    /// The index in the template's `commands`.
    command: usize,
}

impl Origin {
    pub(super) fn own(index: usize) -> Self {
        Self { own: Some(index), ..Self::default() }
    }

    pub(super) fn included(include: usize, template: &Template, command: usize) -> Self {
        Self { included: Some(Included { include, template: template.id.clone(), command }), ..Self::default() }
    }

    pub(super) fn overridden_by(&mut self, index: usize, written: &Value) {
        self.own = Some(index);
        self.overridden = written.as_object().into_iter().flat_map(|fields| fields.keys().cloned()).collect();
    }

    /// The path of the command, for a message that is about all of it.
    pub fn path(&self) -> String {
        match &self.included {
            Some(Included { include, template, command }) => {
                format!("spec.include[{include}]: template {template}: spec.commands[{command}]")
            }
            None => format!("spec.commands[{}]", self.own.unwrap_or_default()),
        }
    }

    /// `field` is the rest of a path after the command, such as `.dependsOn[0]`.
    fn problem(&self, field: &str, message: String) -> Problem {
        let name = field.split(['.', '[']).nth(1).unwrap_or_default();
        let Some(Included { include, template, command }) = &self.included else {
            return Problem { path: format!("{}{field}", self.path()), message };
        };
        match self.own.filter(|_| self.overridden.iter().any(|overridden| overridden == name)) {
            Some(own) => Problem {
                path: format!("spec.commands[{own}]{field}"),
                message: format!("{message} (it overrides a command of template {template})"),
            },
            None => Problem {
                path: format!("spec.include[{include}]"),
                message: format!("template {template}: spec.commands[{command}]{field}: {message}"),
            },
        }
    }
}

/// Turns problems with a resolved spec into problems with what was written.
pub fn trace_back(origins: &[Origin], problems: Vec<Problem>) -> Vec<Problem> {
    let place = |path: &str| {
        let (index, field) = path.strip_prefix("spec.commands[")?.split_once(']')?;
        Some((origins.get(index.parse::<usize>().ok()?)?, field.to_owned()))
    };
    let trace = |problem: Problem| match place(&problem.path) {
        Some((origin, field)) => origin.problem(&field, problem.message),
        None => problem,
    };
    problems.into_iter().map(trace).collect()
}
