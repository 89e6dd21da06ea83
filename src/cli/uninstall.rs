//! `baton uninstall`.

use std::process::ExitCode;

use anyhow::Result;

use super::{remote::Connection, view::text};
use crate::operator::{self, UninstallArgs};

pub async fn run(args: &UninstallArgs, connection: &Connection) -> Result<ExitCode> {
    let namespace = connection.operator_namespace();
    text::print([operator::uninstall(args, connection.open().await?.client, namespace).await?])?;
    Ok(ExitCode::SUCCESS)
}
