//! The result of looking at one command: decisions about it, and what the next plan needs.

use crate::{
    api::{CommandPhase, Ending, Reason},
    plan::{
        blocked::{Blocked, Calls, Combine, Requeue, Wait},
        decision::CommandDecision,
    },
};

/// What has been decided about a command.
#[derive(Debug, Default)]
pub struct Progress {
    /// The decisions, in the order in which they apply.
    pub decisions: Vec<CommandDecision>,
    /// The calls that must be made before more can be decided.
    pub calls: Calls,
    pub requeue: Requeue,
    /// The command could start, but the record says that the run is idle. That must change first, because a run that
    /// is restored from an idle record carries on as if nothing had started.
    pub ends_idleness: bool,
}

impl Progress {
    /// This progress, and then more.
    pub fn and(mut self, more: impl Into<Self>) -> Self {
        self.add(more);
        self
    }

    pub fn add(&mut self, more: impl Into<Self>) {
        let more = more.into();
        self.decisions.extend(more.decisions);
        self.calls.add(more.calls);
        self.requeue.add(more.requeue);
        self.ends_idleness |= more.ends_idleness;
    }
}

impl From<CommandDecision> for Progress {
    fn from(decision: CommandDecision) -> Self {
        Self { decisions: vec![decision], ..Self::default() }
    }
}

impl From<Ending> for Progress {
    fn from(ending: Ending) -> Self {
        CommandDecision::Ended(ending).into()
    }
}

impl From<Calls> for Progress {
    fn from(calls: Calls) -> Self {
        Self { calls, ..Self::default() }
    }
}

impl From<Requeue> for Progress {
    fn from(requeue: Requeue) -> Self {
        Self { requeue, ..Self::default() }
    }
}

impl From<Wait> for Progress {
    fn from(wait: Wait) -> Self {
        Self::from(CommandDecision::Explained(Some((wait.reason, wait.message)))).and(wait.requeue)
    }
}

impl From<Blocked> for Progress {
    fn from(blocked: Blocked) -> Self {
        match blocked {
            Blocked::Needs(calls) => calls.into(),
            Blocked::Waits(wait) => wait.into(),
        }
    }
}

impl From<CommandError> for Progress {
    fn from(error: CommandError) -> Self {
        match error {
            CommandError::Blocked(blocked) => blocked.into(),
            CommandError::Fatal(ending) => ending.into(),
        }
    }
}

impl<T: Into<Progress>, E: Into<Progress>> From<Result<T, E>> for Progress {
    fn from(result: Result<T, E>) -> Self {
        result.map_or_else(Into::into, Into::into)
    }
}

/// Why a command cannot go on.
#[derive(Clone, Debug)]
pub enum CommandError {
    /// Not yet.
    Blocked(Blocked),
    /// Never, so it ends like this: failed or, for an output that will never exist, skipped.
    Fatal(Ending),
}

impl CommandError {
    pub fn failed(reason: Reason, message: impl Into<String>) -> Self {
        Self::Fatal(Ending::failed(reason, message))
    }

    /// The same for a command that has started, and so can no longer be skipped.
    pub fn failing_instead_of_skipping(self) -> Self {
        match self {
            Self::Fatal(ending) => Self::Fatal(Ending { phase: CommandPhase::Failed, ..ending }),
            blocked => blocked,
        }
    }
}

impl From<Blocked> for CommandError {
    fn from(blocked: Blocked) -> Self {
        Self::Blocked(blocked)
    }
}

impl From<Wait> for CommandError {
    fn from(wait: Wait) -> Self {
        Self::Blocked(wait.into())
    }
}

/// Calls go before all else, and otherwise the first error counts.
impl Combine for CommandError {
    fn combine(self, later: Self) -> Self {
        match (self, later) {
            (Self::Blocked(first), Self::Blocked(second)) => first.combine(second).into(),
            (Self::Fatal(_), needs @ Self::Blocked(Blocked::Needs(_))) => needs,
            (first, _) => first,
        }
    }
}
