//! Merges lists whose entries have names, and keeps their order where it has a meaning.
//!
//! An entry replaces its namesake whole: half of a `value` and half of a `valueFrom` is no variable.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

/// Each of the command's entries takes the place of the first default with the same `key`, or goes last.
pub fn in_place(defaults: &[Value], own: &[Value], key: &str) -> Vec<Value> {
    let mut places = HashMap::new();
    for (place, entry) in defaults.iter().enumerate() {
        places.entry(entry[key].as_str()).or_insert(place);
    }
    let mut merged = defaults.to_vec();
    for entry in own {
        match places.get(&entry[key].as_str()) {
            Some(&place) => merged[place] = entry.clone(),
            None => merged.push(entry.clone()),
        }
    }
    merged
}

/// Containers start in order, so each of the command's follows the one written before it.
pub fn containers(defaults: &[Value], own: &[Value]) -> Vec<Value> {
    let mut layout = Layout::new(defaults, own);
    for index in defaults.len() + 1..layout.entries.len() {
        layout.follows[index].push(index - 1);
    }
    layout.ordered()
}

/// `$(NAME)` expands only to a variable further up. So each variable follows those that it refers
/// to, among those written before it: the defaults count as written before the command's own.
pub fn variables(defaults: &[Value], own: &[Value]) -> Vec<Value> {
    let mut layout = Layout::new(defaults, own);
    let mut visible: HashMap<&str, usize> = HashMap::new();
    for list in [0..defaults.len(), defaults.len()..layout.entries.len()] {
        let (mut written, mut last_repeat) = (HashSet::new(), list.start);
        for index in list {
            let (entry, winner) = (layout.entries[index], layout.winners[index]);
            // A name that is set again must not overtake the entries that read its earlier value.
            if !written.insert(name(entry)) {
                layout.follows[index]
                    .extend((last_repeat..index).filter(|earlier| layout.winners[*earlier] == *earlier));
                last_repeat = index;
            }
            let references = references(entry["value"].as_str().unwrap_or_default());
            layout.follows[index].extend(references.into_iter().filter_map(|name| visible.get(name)));
            visible.insert(name(entry), winner);
        }
    }
    layout.ordered()
}

/// The names in `$(NAME)`. Kubernetes reads `$$` as a plain `$`.
pub fn references(mut value: &str) -> Vec<&str> {
    let mut names = Vec::new();
    while let Some((_, rest)) = value.split_once('$') {
        value = match rest.strip_prefix('(') {
            Some(inside) => {
                let Some((name, rest)) = inside.split_once(')') else { break };
                names.push(name);
                rest
            }
            None => rest.strip_prefix('$').unwrap_or(rest),
        };
    }
    names
}

fn name(entry: &Value) -> &str {
    entry["name"].as_str().unwrap_or_default()
}

/// Two lists on their way to becoming one. The other fields hold indexes into `entries`.
struct Layout<'a> {
    /// The defaults, then the command's own.
    entries: Vec<&'a Value>,
    /// For each entry, the one that takes its place: itself, unless it is a default that is replaced.
    winners: Vec<usize>,
    /// For each entry, those that must come before it.
    follows: Vec<Vec<usize>>,
}

impl<'a> Layout<'a> {
    fn new(defaults: &'a [Value], own: &'a [Value]) -> Self {
        let entries: Vec<&Value> = defaults.iter().chain(own).collect();
        let own_indexes = defaults.len()..entries.len();
        let first_own: HashMap<&str, usize> =
            own_indexes.clone().rev().map(|index| (name(entries[index]), index)).collect();
        let replaced = defaults.iter().enumerate().map(|(index, entry)| *first_own.get(name(entry)).unwrap_or(&index));
        Self { winners: replaced.chain(own_indexes).collect(), follows: vec![Vec::new(); entries.len()], entries }
    }

    /// The winners in their places, but for those that move up because an earlier one must follow them.
    fn ordered(mut self) -> Vec<Value> {
        let mut ordered = Vec::new();
        let mut reached = vec![false; self.entries.len()];
        self.follows.iter_mut().for_each(|earlier| earlier.sort_unstable_by(|a, b| b.cmp(a)));
        for &winner in &self.winners {
            if std::mem::replace(&mut reached[winner], true) {
                continue;
            }
            let mut waiting = vec![winner];
            while let Some(&index) = waiting.last() {
                match self.follows[index].pop() {
                    Some(earlier) if !std::mem::replace(&mut reached[earlier], true) => waiting.push(earlier),
                    Some(_) => {}
                    None => {
                        ordered.push(self.entries[index].clone());
                        waiting.pop();
                    }
                }
            }
        }
        ordered
    }
}
