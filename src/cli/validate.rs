//! `validate`: every error in some files, with no cluster.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::{
    manifest::{Files, Manifests, Severity},
    view::text::{self, Format, count},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Print the findings for a program
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub fn run(args: &Args, namespace: &str) -> Result<ExitCode> {
    let Manifests { total, templates, others, report, .. } = Manifests::check(args.files.read()?, namespace)?;
    let [errors, warnings] = [Severity::Error, Severity::Warning].map(|severity| report.count(severity));
    if let Some(format) = args.output {
        format.print(
            &json!({"valid": errors == 0, "tasks": total, "templates": templates.len(), "findings": report.to_json()}),
        )?;
    } else {
        report.print();
        let and_templates =
            if templates.is_empty() { String::new() } else { format!(" and {}", count(templates.len(), "template")) };
        let mut summary = format!("{}{and_templates} checked: ", count(total, "Task"));
        summary += &if errors == 0 { "no errors".into() } else { count(errors, "error") };
        if warnings > 0 {
            summary += &format!(", {}", count(warnings, "warning"));
        }
        if others > 0 {
            summary += &format!(" ({} of other kinds passed over)", count(others, "object"));
        }
        text::print([summary])?;
    }
    Ok(if errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
