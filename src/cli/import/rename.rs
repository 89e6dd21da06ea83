//! The command's container is called `main`, and whatever named it by its old name follows.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    draft::free_name,
    fields::{entries, name_of, walk},
    findings::Notes,
    metadata::Strings,
};
use crate::api::keys::MAIN_CONTAINER;

/// Keys that hold a container's name: what comes before the name, and what follows it unless the key ends there.
const NAME_IN_KEY: [(&str, Option<char>); 16] = [
    ("ad.datadoghq.com/", Some('.')),
    ("co.elastic.hints.", Some('/')),
    ("co.elastic.logs.", Some('/')),
    ("co.elastic.metrics.", Some('/')),
    ("container.apparmor.security.beta.kubernetes.io/", None),
    ("container.seccomp.security.alpha.kubernetes.io/", None),
    ("devices.gke.io/container.", None),
    ("fluentbit.io/exclude-", None),
    ("fluentbit.io/exclude_stderr-", None),
    ("fluentbit.io/exclude_stdout-", None),
    ("fluentbit.io/parser-", None),
    ("fluentbit.io/parser_stderr-", None),
    ("fluentbit.io/parser_stdout-", None),
    ("io.opentelemetry.discovery.logs.", Some('/')),
    ("io.opentelemetry.discovery.metrics.", Some('/')),
    ("tags.datadoghq.com/", Some('.')),
];
/// How the keys end whose values are containers' names, such as `vault.hashicorp.com/agent-inject-containers`.
const NAMES_IN_VALUE: [&str; 6] = [
    "container",
    "containers",
    "container-name",
    "container-names",
    "/agent-copy-volume-mounts",
    "operator.1password.io/inject",
];
const LIST_SEPARATORS: [char; 3] = [',', ';', ' '];

/// The new name for each old one that changes.
pub struct Renames(BTreeMap<String, String>);

impl Renames {
    /// `command` becomes `main`, and another container of that name makes room.
    pub fn for_pod(pod: &Value, command: &str, notes: &mut Notes) -> Self {
        let mut renames = BTreeMap::new();
        if command == MAIN_CONTAINER {
            return Self(renames);
        }
        renames.insert(command.to_owned(), MAIN_CONTAINER.to_owned());
        let all = entries(&pod["initContainers"]).iter().chain(entries(&pod["containers"]));
        let names: Vec<&str> = all.map(name_of).collect();
        if names.contains(&MAIN_CONTAINER) {
            let new = free_name(MAIN_CONTAINER, |name| !names.contains(&name));
            notes.detail(format!("container {MAIN_CONTAINER} is now called {new}, since the command has that name"));
            renames.insert(MAIN_CONTAINER.to_owned(), new);
        }
        Self(renames)
    }

    /// Renames the containers, and follows them in each `resourceFieldRef`.
    pub fn apply_to_spec(&self, pod: &mut Value) {
        let follow = |name: Option<&mut Value>| {
            if let Some(Value::String(name)) = name {
                *name = self.new_name(name).to_owned();
            }
        };
        for list in ["initContainers", "containers"] {
            for container in pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                follow(container.get_mut("name"));
            }
        }
        walk(pod, &mut |value| follow(value.pointer_mut("/resourceFieldRef/containerName")));
    }

    pub fn apply_to_keys(&self, entries: Strings) -> Strings {
        entries.into_iter().map(|(key, value)| (self.new_key(&key).unwrap_or(key), value)).collect()
    }

    pub fn apply_to_annotations(&self, mut annotations: Strings, notes: &mut Notes) -> Strings {
        for (key, value) in &mut annotations {
            if NAMES_IN_VALUE.iter().any(|end| key.ends_with(end)) {
                *value = self.new_list(value);
            } else if self.new_key(key).is_none() && self.may_name_a_container(key, value) {
                notes.difference(format!(
                    "the pod's annotation {key} is unchanged; if it names the command's container, \
                     that is now {MAIN_CONTAINER}"
                ));
            }
        }
        self.apply_to_keys(annotations)
    }

    fn new_name<'a>(&'a self, old: &'a str) -> &'a str {
        self.0.get(old).map_or(old, String::as_str)
    }

    fn new_key(&self, key: &str) -> Option<String> {
        NAME_IN_KEY.iter().find_map(|(prefix, end)| {
            let rest = key.strip_prefix(prefix)?;
            let length = end.map_or(Some(rest.len()), |end| rest.find(end))?;
            let (name, suffix) = rest.split_at(length);
            Some(format!("{prefix}{}{suffix}", self.0.get(name)?))
        })
    }

    fn new_list(&self, list: &str) -> String {
        let rename = |entry: &str| {
            let name = entry.trim_end_matches(LIST_SEPARATORS);
            format!("{}{}", self.new_name(name), &entry[name.len()..])
        };
        list.split_inclusive(LIST_SEPARATORS).map(rename).collect()
    }

    fn may_name_a_container(&self, key: &str, value: &str) -> bool {
        let after_domain = key.split_once('/').map_or("", |(_, name)| name);
        let mut words = after_domain.split('.').chain(value.split([',', ';']).map(str::trim));
        words.any(|word| self.0.contains_key(word))
    }
}
