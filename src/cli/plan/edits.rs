//! What a file changes in a Task, and which of that starts a run.

use std::time::Duration;

use console::style;
use serde::Serialize;
use serde_json::{Value, json};
use similar::TextDiff;

use crate::{
    api::TaskSpec,
    cli::view::text::{clean, clean_log},
    spec::{
        canonical::{BETWEEN_RUNS, Form, Part},
        changes::{Change, changes},
    },
};

/// Longer values are not shown beside a changed field.
const SHORT: usize = 60;
/// After this long, a diff is finished in a quick way that marks more lines than it has to.
const DIFF_PATIENCE: Duration = Duration::from_secs(1);

/// A field that a file changes.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Edit {
    #[serde(flatten)]
    change: Change,
    /// Whether it would start a run by itself.
    pub starts_run: bool,
}

/// The edits since the latest run, which began with `ran`. Those within `deciding` start a run.
pub fn since_run(ran: &TaskSpec, new: &TaskSpec, deciding: Option<Part>) -> Vec<Edit> {
    let (old, new) = (Form::of(ran), Form::of(new));
    let decisive = deciding.map(|part| changes(&old, &new, part)).unwrap_or_default();
    let is_within = |inner: &str, outer: &str| inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('.'));
    // A command whose `runOn` changes enters or leaves the work as a whole.
    let starts_run = |field: &str| decisive.iter().any(|it| it.field == field || is_within(field, &it.field));
    let edit = |change: Change| Edit { starts_run: starts_run(&change.field), change };
    changes(&old, &new, Part::All).into_iter().map(edit).collect()
}

/// The edits of the fields that no run is defined by. `suspend` is left out, since the plan tells its effect.
pub fn between_runs(live: &TaskSpec, new: &TaskSpec) -> Vec<Edit> {
    let (old, new) = (json!(live), json!(new));
    let changed = BETWEEN_RUNS.into_iter().filter(|field| *field != "suspend" && old[field] != new[field]);
    let change = |field: &str| Change { field: field.into(), from: old[field].clone(), to: new[field].clone() };
    changed.map(|field| Edit { change: change(field), starts_run: false }).collect()
}

impl Edit {
    /// Its clean lines. `is_among_causes` tells that other edits of the Task do start a run.
    pub fn lines(&self, is_among_causes: bool) -> Vec<String> {
        let Change { field, from, to } = &self.change;
        let mark = if is_among_causes && !self.starts_run { " (starts no run)" } else { "" };
        let title = clean(&format!("{field}{mark}:"));
        let short = |value: &Value| Some(value.to_string()).filter(|text| text.len() <= SHORT);
        let is_line = |text: &str| text.len() <= SHORT - 2 && !text.trim_end().contains('\n');
        let how = match (from, to) {
            (Value::String(from), Value::String(to)) if !is_line(from) || !is_line(to) => {
                return [title].into_iter().chain(diff(from, to)).collect();
            }
            (Value::Null, to) => short(to).map_or("added".into(), |to| format!("added, {to}")),
            (_, Value::Null) => "removed".into(),
            (from, to) => short(from).zip(short(to)).map_or("changed".into(), |(from, to)| format!("{from} -> {to}")),
        };
        vec![format!("{title} {}", clean(&how))]
    }
}

/// A unified diff, indented.
fn diff(from: &str, to: &str) -> Vec<String> {
    let unified = TextDiff::configure().timeout(DIFF_PATIENCE).diff_lines(from, to).unified_diff().to_string();
    let paint = |line: &str| {
        let text = style(clean_log(line.as_bytes()));
        match line.chars().next() {
            Some('+') => format!("  {}", text.green()),
            Some('-') => format!("  {}", text.red()),
            _ => format!("  {text}"),
        }
    };
    unified.lines().map(paint).collect()
}
