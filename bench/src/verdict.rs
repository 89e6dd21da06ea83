//! Whether the medians of a run meet their goals.

use serde::Serialize;

use crate::{
    contender::Contender,
    goal::Goal,
    results::{Results, Series},
    sample::{Unit, rounded},
    scenario::Case,
};

/// Ten times the work may take this much longer for each piece of it.
const GROWTH: f64 = 1.25;

#[derive(Serialize)]
pub struct Verdict {
    pub case: String,
    pub figure: &'static str,
    pub goal: String,
    /// What was compared with the goal, and whether that meets it. Absent if the other side was not measured.
    pub outcome: Option<Outcome>,
}

#[derive(Serialize)]
pub struct Outcome {
    pub value: f64,
    pub met: bool,
}

/// The verdicts on a figure. Only Baton has goals.
pub fn judge(results: &Results, case: &Case, series: &Series) -> Vec<Verdict> {
    if series.contender != Contender::Baton {
        return Vec::new();
    }
    let stated = case.scenario.goals.iter().filter(|(figure, _)| *figure == series.figure).map(|(_, goal)| *goal);
    stated.chain([Goal::Linear]).filter_map(|goal| goal.judge(results, case, series)).collect()
}

impl Goal {
    fn judge(self, results: &Results, case: &Case, own: &Series) -> Option<Verdict> {
        let at_most = |value: f64, limit: f64| Outcome { value, met: value <= limit };
        let baton_in = |scenario, size| results.find(&format!("{scenario}-{size}"), Contender::Baton, own.figure);
        let (goal, outcome) = match self {
            Self::AtMostFor(size, _) if size != case.nominal => return None,
            Self::AtMost(limit) | Self::AtMostFor(_, limit) => {
                (format!("at most {limit}{}", own.unit.suffix()), Some(at_most(own.median(), limit)))
            }
            Self::Beats(rival, factor) => {
                let ratio = results.find(&own.case, rival, own.figure).map(|theirs| theirs.median() / own.median());
                let outcome = ratio.map(|value| Outcome { value, met: value >= factor });
                (format!("{factor}x as fast as {}", rival.name()), outcome)
            }
            Self::Near(scenario, factor) => {
                let outcome = baton_in(scenario, case.nominal).map(|it| at_most(own.median() / it.median(), factor));
                (format!("at most {factor}x the time of {scenario}-{}", case.nominal), outcome)
            }
            Self::Linear => {
                let tenth = case.scenario.sizes.iter().find(|size| **size > 0 && *size * 10 == case.nominal)?;
                let each = |series: &Series| series.median() / series.size as f64;
                let outcome = baton_in(case.scenario.name, *tenth).map(|it| at_most(each(own) / each(it), GROWTH));
                (own.unit == Unit::Seconds)
                    .then(|| (format!("at most {GROWTH}x the time apiece of {tenth}"), outcome))?
            }
        };
        Some(Verdict { case: own.case.clone(), figure: own.figure, goal, outcome })
    }
}

impl Verdict {
    pub fn summary(&self) -> String {
        match &self.outcome {
            Some(Outcome { value, met: true }) => format!("met ({})", rounded(*value)),
            Some(Outcome { value, met: false }) => format!("**missed** ({})", rounded(*value)),
            None => "not measured".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{sample::Sample, scenarios};

    fn verdicts(times: &[(&str, Contender, f64)]) -> Vec<String> {
        let case = |name: &str| scenarios::select(&[name.into()], 1).unwrap().remove(0);
        let mut results = Results::default();
        for &(name, contender, value) in times {
            results.add(
                &case(name),
                contender,
                Ok(vec![Sample { contender, figure: "time", unit: Unit::Seconds, value }]),
            );
        }
        judge(&results, &case(times[0].0), &results.series[0]).iter().map(Verdict::summary).collect()
    }

    #[test]
    fn a_rival_is_compared_only_if_it_ran() {
        let jobs = ("chain-10", Contender::Jobs, 30.0);
        assert_eq!(verdicts(&[("chain-10", Contender::Baton, 10.0), jobs]), ["not measured", "met (3)"]);
        assert_eq!(verdicts(&[("chain-10", Contender::Baton, 15.0), jobs]), ["not measured", "**missed** (2)"]);
    }

    #[test]
    fn time_may_grow_only_as_the_work_does() {
        let small = ("commands-100", Contender::Baton, 2.0);
        assert_eq!(verdicts(&[("commands-1000", Contender::Baton, 24.0), small]), ["met (1.2)"]);
        assert_eq!(verdicts(&[("commands-1000", Contender::Baton, 26.0), small]), ["**missed** (1.3)"]);
        assert!(verdicts(&[small]).is_empty());
        assert!(verdicts(&[("about-0", Contender::Baton, 0.1)]).is_empty());
    }
}
