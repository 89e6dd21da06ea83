//! The results as Markdown and JSON.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::{Context, Result};
use serde_json::json;

use crate::{
    chart,
    contender::Contender,
    results::{Conditions, Results, Series},
    sample::rounded,
    scenario::{Case, Group},
    verdict::{self, Verdict},
};

/// Writes results.md, results.json and results.svg, and returns the Markdown.
pub fn save(results: &Results, cases: &[Case], folder: &Path) -> Result<String> {
    let mut markdown = conditions(&results.conditions);
    for group in Group::ALL {
        let cases: Vec<&Case> = cases.iter().filter(|case| case.scenario.group == group).collect();
        markdown += &table(results, &cases, group.title());
    }
    for failure in &results.failures {
        markdown += &format!("\n**Failed**: {}\n", failure.replace('\n', " "));
    }
    let judge = |case| figures(results, case).flat_map(move |series| verdict::judge(results, case, series));
    let mut json = json!(results);
    json["verdicts"] = json!(cases.iter().flat_map(judge).collect::<Vec<_>>());

    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    fs::write(folder.join("results.md"), &markdown)?;
    fs::write(folder.join("results.json"), format!("{json:#}\n"))?;
    fs::write(folder.join("results.svg"), chart::draw(results, cases))?;
    Ok(markdown)
}

fn conditions(Conditions { processor, cores, kubernetes, build, rate_limit, repeats, shrink }: &Conditions) -> String {
    let cluster = match rate_limit {
        Some(limit) => format!("the controller manager at {limit} requests a second"),
        None => "a cluster that was already in use".into(),
    };
    let mut text = format!("{cores} cores of {processor}; Kubernetes {kubernetes}; {cluster}; a {build} build.\n");
    text += &format!(
        "Each figure is the median of {repeats} trials, less any that failed, with the lowest and the highest.\n"
    );
    if *shrink > 1 {
        text += &format!("**Sizes were divided by {shrink}, so the verdicts say nothing about the goals.**\n");
    }
    text
}

/// Each of a case's figures once: Baton's own, where it has one.
fn figures<'a>(results: &'a Results, case: &Case) -> impl Iterator<Item = &'a Series> + use<'a> {
    let name = case.name();
    let own = move |series: &&Series| {
        series.contender == Contender::Baton || results.find(&series.case, Contender::Baton, series.figure).is_none()
    };
    let mut seen = BTreeSet::new();
    results.series.iter().filter(move |series| series.case == name && own(series) && seen.insert(series.figure))
}

fn table(results: &Results, cases: &[&Case], title: &str) -> String {
    let names: Vec<String> = cases.iter().map(|case| case.name()).collect();
    let measured = results.series.iter().filter(|series| names.contains(&series.case));
    let contenders: BTreeSet<Contender> = measured.map(|series| series.contender).collect();
    if contenders.is_empty() {
        return String::new();
    }
    let heads: String = contenders.iter().map(|contender| format!(" {} |", contender.name())).collect();
    let rule = "---|".repeat(contenders.len() + 4);
    let mut text = format!("\n### {title}\n\n| Work | Figure |{heads} Goal | Verdict |\n|{rule}\n");
    for case in cases {
        let mut work = format!("`{}`: {}", case.name(), case.about());
        for series in figures(results, case) {
            let mut cells = vec![std::mem::take(&mut work), series.figure.into()];
            let theirs = contenders.iter().map(|contender| results.find(&series.case, *contender, series.figure));
            cells.extend(theirs.map(|series| series.map(spread).unwrap_or_default()));
            let verdicts = verdict::judge(results, case, series);
            let joined = |part: fn(&Verdict) -> String| verdicts.iter().map(part).collect::<Vec<_>>().join("; ");
            cells.extend([joined(|verdict| verdict.goal.clone()), joined(Verdict::summary)]);
            text += &format!("| {} |\n", cells.join(" | "));
        }
    }
    text
}

fn spread(series: &Series) -> String {
    let median = format!("{}{}", rounded(series.median()), series.unit.suffix());
    let [lowest, highest] = series.range().map(rounded);
    if lowest == highest { median } else { format!("{median} ({lowest} to {highest})") }
}
