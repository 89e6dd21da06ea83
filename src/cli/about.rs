//! `completions`, `version` and `crd`: what the binary knows of itself.

use std::{
    io::{Write, stdout},
    process::ExitCode,
};

use anyhow::Result;
use clap::CommandFactory;

use crate::api;

#[derive(clap::Args)]
pub struct Completions {
    /// The shell to complete in
    shell: clap_complete::Shell,
}

pub fn completions(args: &Completions) -> Result<ExitCode> {
    // The generator panics if its writer fails, so it does not get the real one.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Cli::command(), "baton", &mut script);
    stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

pub fn version() -> Result<ExitCode> {
    write!(stdout(), "{}", super::Cli::command().render_version())?;
    Ok(ExitCode::SUCCESS)
}

pub fn crd() -> Result<ExitCode> {
    write!(stdout(), "{}", serde_saphyr::to_string_multiple(&api::crd::definitions())?)?;
    Ok(ExitCode::SUCCESS)
}
