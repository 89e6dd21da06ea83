//! The times of the contenders side by side, as an SVG picture.

use crate::{
    contender::Contender,
    results::{Results, Series},
    sample::rounded,
    scenario::{Case, TIME},
    stage::Rivals,
};

const WIDTH: f64 = 720.0;
const BARS_START: f64 = 120.0;
const LONGEST_BAR: f64 = 520.0;
const LINE: f64 = 22.0;

/// One set of bars for each case that has rivals, each set to its own scale.
pub fn draw(results: &Results, cases: &[Case]) -> String {
    let mut y = LINE;
    let mut shapes = text(12.0, y, "Seconds to finish: the median, and a line from the lowest to the highest", "");
    for case in cases.iter().filter(|case| case.scenario.rivals != Rivals::None) {
        let name = case.name();
        let times: Vec<&Series> = results.series.iter().filter(|it| it.case == name && it.figure == TIME).collect();
        let Some(longest) = times.iter().map(|series| series.range()[1]).reduce(f64::max) else { continue };
        y += LINE * 1.5;
        shapes += &text(12.0, y, &case.about(), r#" font-weight="bold""#);
        for series in times {
            y += LINE;
            shapes += &bar(series, y, LONGEST_BAR / longest);
        }
    }
    let size = format!(r#"width="{WIDTH}" height="{}""#, y + LINE);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1f2328">
<rect {size} fill="white"/>
{shapes}</svg>
"##
    )
}

fn bar(series: &Series, y: f64, scale: f64) -> String {
    let colour = if series.contender == Contender::Baton { "#2f6fde" } else { "#b4bcc6" };
    let [low, high] = series.range().map(|seconds| BARS_START + seconds * scale);
    let (top, middle, length) = (y - 13.0, y - 5.0, series.median() * scale);
    [
        text(BARS_START - 8.0, y, series.contender.name(), r#" text-anchor="end""#),
        format!("<rect x=\"{BARS_START}\" y=\"{top}\" width=\"{length:.1}\" height=\"16\" fill=\"{colour}\"/>\n"),
        format!("<path d=\"M{low:.1} {middle}H{high:.1}\" stroke=\"#1f2328\"/>\n"),
        text(high + 8.0, y, &format!("{} s", rounded(series.median())), ""),
    ]
    .concat()
}

fn text(x: f64, y: f64, words: &str, attributes: &str) -> String {
    format!("<text x=\"{x:.1}\" y=\"{y}\"{attributes}>{words}</text>\n")
}
