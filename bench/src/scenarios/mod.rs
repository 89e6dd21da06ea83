//! What is measured, and how a choice among it is made.

mod cli;
mod cost;
mod features;
mod shapes;
mod speed;
mod values;

use anyhow::{Result, ensure};
use futures::future::LocalBoxFuture;

use crate::{goal::Goal, trial::Trial};

/// The figure that most scenarios have: from handing the work over to seeing it succeeded.
pub const TIME: &str = "time";

#[derive(Clone, Copy, PartialEq)]
pub enum Nodes {
    Real,
    /// Each pod succeeds as soon as it could be scheduled, so that the control plane is what is timed.
    Simulated,
}

/// Who else does the same work.
#[derive(Clone, Copy, PartialEq)]
pub enum Rivals {
    None,
    Peers,
    /// The peers, and bare Jobs.
    All,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    Goals,
    Wide,
    Cli,
}

impl Group {
    pub const ALL: [Self; 3] = [Self::Goals, Self::Wide, Self::Cli];

    fn name(self) -> &'static str {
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
    const fn new(group: Group, name: &'static str, about: &'static str, sizes: &'static [usize], run: Run) -> Self {
        let (nodes, rivals) = (Nodes::Simulated, Rivals::None);
        Self { name, about, group, sizes, by_default: &[], nodes, rivals, fresh: false, last: false, goals: &[], run }
    }

    const fn real(self) -> Self {
        Self { nodes: Nodes::Real, ..self }
    }

    const fn fresh(self) -> Self {
        Self { fresh: true, ..self }
    }

    const fn last(self) -> Self {
        Self { last: true, ..self }
    }

    const fn against(self, rivals: Rivals) -> Self {
        Self { rivals, ..self }
    }

    const fn by_default(self, by_default: &'static [usize]) -> Self {
        Self { by_default, ..self }
    }

    const fn goals(self, goals: &'static [(&'static str, Goal)]) -> Self {
        Self { goals, ..self }
    }

    /// Whether the CPU of its whole trial is a figure, which must grow in line with its size too.
    pub fn counts_cpu(&self) -> bool {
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

    fn is_default(&self) -> bool {
        self.scenario.by_default.contains(&self.nominal)
    }

    fn answers_to(&self, word: &str) -> bool {
        ["all", self.scenario.group.name(), self.scenario.name, &self.name()].contains(&word)
            || word == "default" && self.is_default()
    }
}

fn cases(shrink: usize) -> impl Iterator<Item = Case> {
    let scenarios = [speed::ALL, cost::ALL, shapes::ALL, values::ALL, features::ALL, cli::ALL].into_iter().flatten();
    scenarios.flat_map(move |scenario| {
        // Nothing shrinks below 2, the shortest chain.
        scenario.sizes.iter().map(move |&nominal| Case {
            scenario,
            nominal,
            size: (nominal / shrink).max(nominal.min(2)),
        })
    })
}

pub fn select(words: &[String], shrink: usize) -> Result<Vec<Case>> {
    for word in words {
        ensure!(cases(shrink).any(|case| case.answers_to(word)), "no scenario or group is `{word}`: see ONLY=list");
    }
    Ok(cases(shrink).filter(|case| words.iter().any(|word| case.answers_to(word))).collect())
}

pub fn catalogue() -> String {
    let line = |case: Case| {
        let default = if case.is_default() { "default" } else { "" };
        format!("{:18}{:7}{default:9}{}\n", case.name(), case.scenario.group.name(), case.about())
    };
    cases(1).map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(words: &[&str]) -> Result<Vec<String>> {
        let words: Vec<String> = words.iter().map(|word| word.to_string()).collect();
        Ok(select(&words, 1)?.iter().map(Case::name).collect())
    }

    #[test]
    fn a_choice_is_by_scenario_or_size_and_must_exist() {
        assert_eq!(names(&["diamonds-200", "chain", "chain-10"]).unwrap(), ["chain-10", "chain-50", "diamonds-200"]);
        assert!(names(&["chain", "chain-11"]).unwrap_err().to_string().contains("`chain-11`"));
    }

    #[test]
    fn no_two_cases_share_a_name() {
        let all = names(&["all"]).unwrap();
        assert_eq!(all.iter().collect::<std::collections::HashSet<_>>().len(), all.len());
    }
}
