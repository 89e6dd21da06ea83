//! The content of an attempt's input Secret: its script, its inputs, and what else must not be in the Job.

use super::{agent, job_input::JobInput, program::Program, script::LAUNCHER, secret_or_config_map::Data};
use crate::spec::digest;

/// The most bytes that an input Secret can hold.
pub const MAX_INPUT_BYTES: usize = 1024 * 1024;

pub const ITEM_KEY: &str = "item";
pub const REPORT_KEY: &str = "report.json";
/// It is also the name of the launcher's file, beside the script's. No command's name has a dot.
pub const LAUNCHER_KEY: &str = "launcher.sh";

/// The key of the input at this position.
pub fn input_key(position: usize) -> String {
    format!("input-{position}")
}

/// The key that the agent in this Job's pod seals outputs with.
pub fn seal_key(record_key: &[u8; 32], job: &str) -> [u8; 32] {
    digest::keyed(record_key, &[b"seal", job.as_bytes()])
}

/// An input Secret before it has metadata.
pub struct InputSecret {
    /// It is a keyed digest of the content, so it proves that.
    pub name: String,
    pub data: Data,
}

impl InputSecret {
    pub fn new(input: &JobInput, job: &str, programs: &[Program]) -> Self {
        let inputs = input.inputs.iter().enumerate();
        let mut data: Data = inputs.map(|(position, input)| (input_key(position), input.value.clone())).collect();
        let mut scripts = programs.iter().filter_map(|program| program.script.as_ref());
        data.extend(scripts.clone().map(|file| (file.key.clone(), file.script.text().into())));
        data.extend(input.item.filter(|item| item.secret).map(|item| (ITEM_KEY.into(), item.value.clone().into())));
        if input.command.has_sealed_outputs() {
            data.insert(agent::KEY_ENTRY.into(), seal_key(input.key, job).into());
        }
        // The report and the launcher take only the room that is left, so they never make a command fail.
        let room = |data: &Data| MAX_INPUT_BYTES.saturating_sub(data.values().map(Vec::len).sum());
        if let Some(report) = input.report {
            data.insert(REPORT_KEY.into(), report.file(room(&data)));
        }
        if scripts.any(|file| file.script.launcher_shell().is_some()) && LAUNCHER.len() <= room(&data) {
            data.insert(LAUNCHER_KEY.into(), LAUNCHER.as_bytes().into());
        }
        Self { name: input.owner.input_name(input.key, input.run, &input.command.name, job, &data), data }
    }
}
