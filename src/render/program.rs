//! What a command runs: one program in the container `main`, or one in each step's container.

use std::borrow::Cow;

use super::script::Script;
use crate::{
    api::{Command, Settings, keys},
    spec::settings_of_step,
};

/// One container's part of a command's work.
pub struct Program<'a> {
    /// The container's name.
    pub container: &'a str,
    /// Its settings, with all defaults merged in.
    pub settings: Cow<'a, Settings>,
    pub script: Option<ScriptFile<'a>>,
}

/// A script, and where it is on its way into the container.
pub struct ScriptFile<'a> {
    pub script: Script,
    /// Its key in the input Secret.
    pub key: String,
    /// The name of its file, which an interpreter shows in its errors.
    pub name: &'a str,
}

impl<'a> Program<'a> {
    /// A command's programs, in the order in which they run.
    pub fn all(command: &'a Command) -> Vec<Self> {
        let file = |text: &Option<String>, key: String, name| {
            Some(ScriptFile { script: Script::new(text.as_ref()?), key, name })
        };
        if command.steps.is_empty() {
            let script = file(&command.script, "script".into(), &command.name);
            return vec![Self { container: keys::MAIN_CONTAINER, settings: Cow::Borrowed(&command.settings), script }];
        }
        let steps = command.steps.iter().map(|step| Self {
            container: &step.name,
            settings: Cow::Owned(settings_of_step(command, step)),
            script: file(&step.script, format!("script.{}", step.name), &step.name),
        });
        steps.collect()
    }
}
