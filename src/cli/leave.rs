//! `baton leave`.

use std::process::ExitCode;

use anyhow::Result;

use super::{remote::Connection, view::text};
use crate::operator::{self, LeaveArgs};

pub async fn run(args: &LeaveArgs, connection: &Connection) -> Result<ExitCode> {
    text::print([operator::leave(args, connection.open().await?.client, connection.operator_namespace()).await?])?;
    Ok(ExitCode::SUCCESS)
}
