//! Finds the fields that a Task has and its schema has not. Reading it into its types would drop them.

use std::{collections::BTreeMap, sync::LazyLock};

use serde_json::Value;

use super::{
    Problem,
    words::{MOST_SUGGESTIONS, hint},
};
use crate::api::{TaskSpec, crd};

static SPEC: LazyLock<Fields> = LazyLock::new(|| Fields::of(&crd::structural::<TaskSpec>()));

/// The fields of an object, or of each object in a list. There are none where any key may be written.
struct Fields(BTreeMap<String, Fields>);

impl Fields {
    fn of(schema: &Value) -> Self {
        let properties = schema.get("items").unwrap_or(schema)["properties"].as_object();
        Self(properties.into_iter().flatten().map(|(name, field)| (name.clone(), Self::of(field))).collect())
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    fn check(&self, path: &str, value: &Value, problems: &mut Vec<Problem>) {
        if let Value::Array(entries) = value {
            for (index, entry) in entries.iter().enumerate() {
                self.check(&format!("{path}[{index}]"), entry, problems);
            }
        }
        for (name, inner) in value.as_object().into_iter().flatten() {
            match self.0.get(name) {
                Some(fields) if fields.0.is_empty() => {}
                Some(fields) => fields.check(&format!("{path}.{name}"), inner, problems),
                None if problems.len() < MOST_SUGGESTIONS => {
                    problems.push(unknown(format!("{path}.{name}"), &hint(name, self.names())));
                }
                None => return,
            }
        }
    }
}

/// The first unknown fields of a Task: those that stand beside its spec, then those inside it.
pub fn unknown_fields(beside_spec: &[String], spec: &Value) -> Vec<Problem> {
    let advice = |name: &str| if SPEC.0.contains_key(name) { "; it belongs in spec" } else { "" };
    let mut problems = beside_spec.iter().map(|name| unknown(name.clone(), advice(name))).collect();
    SPEC.check("spec", spec, &mut problems);
    problems
}

fn unknown(path: String, advice: &str) -> Problem {
    Problem { path, message: format!("unknown field{advice}") }
}
