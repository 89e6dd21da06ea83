//! Where a scenario runs, and against whom.

/// No scheduler has this name, so the pods that ask for it stay off the real node.
const SIMULATED: &str = "simulated";

#[derive(Clone, Copy, PartialEq)]
pub enum Nodes {
    Real,
    /// Each pod succeeds as soon as it could be scheduled, so that the control plane is what is timed.
    Simulated,
}

impl Nodes {
    pub fn scheduler(self) -> &'static str {
        match self {
            Self::Real => "default-scheduler",
            Self::Simulated => SIMULATED,
        }
    }
}

/// Who else does the same work.
#[derive(Clone, Copy, PartialEq)]
pub enum Rivals {
    None,
    Peers,
    /// The peers, and bare Jobs.
    All,
}
