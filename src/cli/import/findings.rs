//! What the user is told: each finding once, with all that it is about, the gravest first.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::cli::view::text::{self, count, few};

/// A difference that could lose work. It stops the import unless `--accept` names it.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Loss {
    /// The command loses its postStart and preStop handlers
    Lifecycle,
    /// The command loses its block devices
    VolumeDevices,
    /// A rule of podFailurePolicy is left out
    FailurePolicy,
    /// An indexed Job's pods lose their host names, or the file with their index
    PodIdentity,
    /// The Job runs here, and not through the controller in managedBy
    ManagedBy,
    /// A hook that ran before a deletion can no longer hold it back
    PreDelete,
    /// A hook no longer runs on a rollback or a failed sync
    HookEvents,
    /// Fields that Baton does not know are left out
    UnknownFields,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Severity {
    /// Nothing is printed until a flag answers it.
    Error,
    AcceptedLoss,
    /// The release cannot be installed until the user changes something.
    Blocker,
    /// Work runs too early, too late or not at all, unless the user changes something.
    NeedsAction,
    /// The Task runs at other times, or ends otherwise.
    Difference,
    /// The work and its result are the same.
    Detail,
}

pub struct Findings {
    accepted: Vec<Loss>,
    /// The objects that each message is about.
    subjects: BTreeMap<(Severity, String), BTreeSet<String>>,
}

impl Findings {
    pub fn accepting(accepted: &[Loss]) -> Self {
        Self { accepted: accepted.to_vec(), subjects: BTreeMap::new() }
    }

    /// For findings about one object, such as `Job migrate`.
    pub fn about<'a>(&'a mut self, subject: &'a str) -> Notes<'a> {
        Notes { findings: self, subject }
    }

    /// Prints the errors and fails, or else prints the rest.
    pub fn report(&self) -> Result<()> {
        let errors = self.subjects.keys().filter(|(severity, _)| *severity == Severity::Error).count();
        for ((severity, message), subjects) in &self.subjects {
            let named = match severity {
                Severity::Detail => few(subjects),
                _ => Vec::from_iter(subjects.iter().map(String::as_str)).join(", "),
            };
            let line = format!("{named}: {message}");
            match severity {
                Severity::Error => text::error(line),
                _ if errors > 0 => break,
                Severity::Detail => text::note(format_args!("note: {line}")),
                _ => text::warn(line),
            }
        }
        ensure!(errors == 0, "nothing was imported, because of {}", count(errors, "error"));
        Ok(())
    }
}

/// Takes the findings about one object.
pub struct Notes<'a> {
    findings: &'a mut Findings,
    subject: &'a str,
}

impl Notes<'_> {
    pub fn error(&mut self, message: impl Into<String>) {
        self.add(Severity::Error, message.into());
    }

    pub fn loss(&mut self, loss: Loss, message: impl Into<String>) {
        let message = message.into();
        if self.findings.accepted.contains(&loss) {
            self.add(Severity::AcceptedLoss, message);
        } else {
            let value = loss.to_possible_value().unwrap_or_else(|| "".into());
            self.error(format!("{message}; to import it anyway, add --accept {}", value.get_name()));
        }
    }

    pub fn blocker(&mut self, message: impl Into<String>) {
        self.add(Severity::Blocker, message.into());
    }

    pub fn needs_action(&mut self, message: impl Into<String>) {
        self.add(Severity::NeedsAction, message.into());
    }

    pub fn difference(&mut self, message: impl Into<String>) {
        self.add(Severity::Difference, message.into());
    }

    pub fn detail(&mut self, message: impl Into<String>) {
        self.add(Severity::Detail, message.into());
    }

    fn add(&mut self, severity: Severity, message: String) {
        self.findings.subjects.entry((severity, message)).or_default().insert(self.subject.to_owned());
    }
}
