//! What a scenario is, and how one is measured.

use anyhow::Result;
use futures::future::LocalBoxFuture;

use crate::{
    api::Api,
    cluster::Cluster,
    contender::Contender,
    goal::Goal,
    node,
    sample::Sample,
    stage::{Nodes, Rivals},
    trial::Trial,
};

/// The figure that most scenarios have: from handing the work over to seeing it succeeded.
pub const TIME: &str = "time";

#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    Goals,
    Wide,
    Cli,
}

impl Group {
    pub const ALL: [Self; 3] = [Self::Goals, Self::Wide, Self::Cli];

    pub fn name(self) -> &'static str {
        match self {
            Self::Goals => "goals",
            Self::Wide => "wide",
            Self::Cli => "cli",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Goals => "Speed and cost",
            Self::Wide => "Other shapes, through kubectl and Helm",
            Self::Cli => "The `baton` command",
        }
    }
}

type Run = for<'a> fn(&'a Trial<'a>) -> LocalBoxFuture<'a, Result<()>>;

pub struct Scenario {
    pub name: &'static str,
    /// With `N` for the size.
    about: &'static str,
    pub group: Group,
    pub sizes: &'static [usize],
    /// The sizes that a default run measures.
    by_default: &'static [usize],
    pub nodes: Nodes,
    pub rivals: Rivals,
    /// Whether it needs a controller that has done nothing yet, because it reads its memory.
    pub fresh: bool,
    /// Whether it leaves the cluster without a controller.
    pub last: bool,
    /// By the name of the figure.
    pub goals: &'static [(&'static str, Goal)],
    pub run: Run,
}

impl Scenario {
    /// Baton alone on simulated nodes, with no goal but to grow in line with its size.
    pub const fn new(group: Group, name: &'static str, about: &'static str, sizes: &'static [usize], run: Run) -> Self {
        let (nodes, rivals) = (Nodes::Simulated, Rivals::None);
        Self { name, about, group, sizes, by_default: &[], nodes, rivals, fresh: false, last: false, goals: &[], run }
    }

    pub const fn real(self) -> Self {
        Self { nodes: Nodes::Real, ..self }
    }

    pub const fn fresh(self) -> Self {
        Self { fresh: true, ..self }
    }

    pub const fn last(self) -> Self {
        Self { last: true, ..self }
    }

    pub const fn against(self, rivals: Rivals) -> Self {
        Self { rivals, ..self }
    }

    pub const fn by_default(self, by_default: &'static [usize]) -> Self {
        Self { by_default, ..self }
    }

    pub const fn goals(self, goals: &'static [(&'static str, Goal)]) -> Self {
        Self { goals, ..self }
    }

    /// Whether the CPU of its whole trial is a figure, which must grow in line with its size too.
    fn counts_cpu(&self) -> bool {
        self.group == Group::Wide && self.nodes == Nodes::Simulated
    }
}

/// A scenario at one of its sizes.
pub struct Case {
    pub scenario: &'static Scenario,
    /// The size in its name.
    pub nominal: usize,
    /// The size after shrinking.
    pub size: usize,
}

impl Case {
    pub fn name(&self) -> String {
        format!("{}-{}", self.scenario.name, self.nominal)
    }

    pub fn about(&self) -> String {
        self.scenario.about.replace('N', &self.size.to_string())
    }

    /// Runs one trial of it.
    pub async fn measure(&self, cluster: &Cluster, api: Api, contender: Contender) -> Result<Vec<Sample>> {
        let scenario = self.scenario;
        let trial = Trial::new(cluster, api, contender, scenario.nodes, scenario.fresh, self.size)?;
        let work = async {
            trial.enter().await?;
            let work = (scenario.run)(&trial);
            if scenario.counts_cpu() {
                trial.count_cpu(work).await?
            } else {
                work.await?
            }
            trial.leave().await
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            outcome = node::serve(&trial) => outcome,
            outcome = trial.watchdog() => outcome,
        };
        let samples = trial.finish()?;
        outcome.map(|()| samples)
    }

    pub fn is_default(&self) -> bool {
        self.scenario.by_default.contains(&self.nominal)
    }

    pub fn answers_to(&self, word: &str) -> bool {
        ["all", self.scenario.group.name(), self.scenario.name, &self.name()].contains(&word)
            || word == "default" && self.is_default()
    }
}
