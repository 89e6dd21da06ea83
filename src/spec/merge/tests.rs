use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{api::TaskSpec, spec::compile};

/// The settings of a command after the merge, but for its image.
fn merge(defaults: &Value, own: &Value) -> Value {
    let mut spec = json!({"defaults": defaults, "commands": [own]});
    spec["commands"][0]["name"] = "a".into();
    spec["commands"][0]["image"] = "image".into();
    let spec: TaskSpec = serde_json::from_value(spec).unwrap();
    let mut merged = json!(compile("task", spec).unwrap().commands[0].definition.settings);
    merged.as_object_mut().unwrap().remove("image");
    merged
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// Settings with the variables `A=1 B=$(A)`.
fn with_env(variables: &str) -> Value {
    let pairs = variables.split_whitespace().map(|variable| variable.split_once('=').unwrap());
    let env: Vec<Value> = pairs.map(|(name, value)| json!({"name": name, "value": value})).collect();
    if env.is_empty() { json!({}) } else { json!({"env": env}) }
}

/// What a container sees: the kubelet goes through `env` in order, and expands what is set so far.
fn expanded(settings: &Value) -> BTreeMap<String, String> {
    let mut seen = BTreeMap::<String, String>::new();
    for variable in settings["env"].as_array().into_iter().flatten() {
        let mut value = variable["value"].as_str().unwrap().replace("$$", "\0");
        for (name, known) in &seen {
            value = value.replace(&format!("$({name})"), &known.replace('$', "\0"));
        }
        seen.insert(variable["name"].as_str().unwrap().into(), value.replace('\0', "$"));
    }
    seen
}

#[test]
fn a_variable_sees_those_written_before_it() {
    let table = [
        ("URL=none", "HOST=replica URL=db://$(HOST)", "db://replica"),
        ("URL=none HOST=primary", "URL=db://$(HOST)", "db://primary"),
        ("HOST=primary URL=db://$(HOST)", "HOST=replica", "db://replica"),
        ("HOST=primary DSN=db://$(HOST)", "URL=$(DSN) HOST=replica", "db://replica"),
        ("HOST=primary URL=db://$(HOST)", "ZONE=eu HOST=replica.$(ZONE)", "db://replica.eu"),
        ("HOST=primary URL=none", "URL=db://$(HOST) HOST=replica", "db://replica"),
        ("URL=none", "URL=db://a URL=$(URL)/b", "db://a/b"),
        ("URL=first URL=second", "URL=own", "own"),
        ("URL=none", "HOST=a COPY=$(HOST) HOST=b URL=$(COPY)$(HOST)", "ab"),
        ("URL=none", "URL=$(HOST) HOST=replica", "$(HOST)"),
        ("URL=none", "HOST=replica URL=$$(HOST)", "$(HOST)"),
    ];
    for (defaults, own, url) in table {
        assert_eq!(expanded(&merge(&with_env(defaults), &with_env(own)))["URL"], url, "{defaults} | {own}");
    }
}

#[test]
fn a_commands_containers_keep_their_order() {
    for list in ["initContainers", "sidecars"] {
        let pod = |names: &[&str]| {
            let containers: Vec<Value> = names.iter().map(|name| json!({"name": name, "image": "image"})).collect();
            json!({"pod": {list: containers}})
        };
        let defaults = pod(&["fetch", "load", "check"]);
        assert_eq!(merge(&defaults, &pod(&["wait", "load"])), pod(&["fetch", "wait", "load", "check"]));
        assert_eq!(merge(&defaults, &pod(&["load", "warm"])), pod(&["fetch", "load", "check", "warm"]));
    }
}

/// Each list that `defaults` can hold, with `LIST` in its place, and a value for it.
const LISTS: [(&str, &str); 14] = [
    ("{command: LIST}", "[base]"),
    ("{args: LIST}", "[base]"),
    ("{env: LIST}", "[{name: A, value: a}]"),
    ("{envFrom: LIST}", "[{secretRef: {name: admin}}]"),
    ("{volumeMounts: LIST, pod: {volumes: [{name: v}]}}", "[{name: v, mountPath: /v}]"),
    ("{retry: {causes: LIST}}", "[Disruption]"),
    ("{retry: {exitCodes: LIST}}", "[75]"),
    ("{resources: {claims: LIST}}", "[{name: gpu}]"),
    ("{securityContext: {capabilities: {add: LIST}}}", "[NET_ADMIN]"),
    ("{pod: {initContainers: LIST}}", "[{name: first, image: image}]"),
    ("{pod: {sidecars: LIST}}", "[{name: proxy, image: image}]"),
    ("{pod: {volumes: LIST}}", "[{name: v}]"),
    ("{pod: {tolerations: LIST}}", "[{key: gpu}]"),
    ("{pod: {securityContext: {sysctls: LIST}}}", "[{name: a, value: b}]"),
];

#[test]
fn an_empty_list_or_false_overrides() {
    for (settings, list) in LISTS {
        let (defaults, own) = (yaml(&settings.replace("LIST", list)), yaml(&settings.replace("LIST", "[]")));
        assert_eq!(merge(&defaults, &own), merge(&json!({}), &own), "{settings}");
        assert_eq!(merge(&defaults, &json!({})), defaults);
    }
    let flags = |on: bool| json!({"securityContext": {"privileged": on}, "pod": {"automountServiceAccountToken": on}});
    assert_eq!(merge(&flags(true), &flags(false)), flags(false));
}

/// Variables with different names in a random order. Each may refer to those in `visible` and to
/// those before it, but only to earlier letters, so that no references form a cycle.
fn random_env(rng: &mut Rng, source: &str, visible: &mut BTreeSet<char>) -> Vec<(char, String)> {
    let mut names: Vec<char> = ('A'..='G').filter(|_| rng.bool()).collect();
    rng.shuffle(&mut names);
    let variable = |name: char| {
        let references: String = visible.range(..name).filter(|_| rng.bool()).map(|it| format!("$({it})")).collect();
        visible.insert(name);
        (name, format!("{source}{name}[{references}]"))
    };
    names.into_iter().map(variable).collect()
}

#[test]
fn generated_variables_expand_to_the_winning_values() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..1000 {
        let mut visible = BTreeSet::new();
        let lists = ["default", "own"].map(|source| random_env(&mut rng, source, &mut visible));
        let winners: BTreeMap<char, String> = lists.concat().into_iter().collect();
        let in_alphabetical_order: Vec<_> = winners.into_iter().collect();
        let settings = |list: &Vec<(char, String)>| {
            with_env(&list.iter().map(|(name, value)| format!("{name}={value} ")).collect::<String>())
        };
        let merged = merge(&settings(&lists[0]), &settings(&lists[1]));
        assert_eq!(expanded(&merged), expanded(&settings(&in_alphabetical_order)), "{lists:?}");
        assert_eq!(merged["env"].as_array().map_or(0, Vec::len), visible.len(), "{lists:?}");
    }
}

#[derive(Clone, Copy)]
enum Shape {
    Text,
    Flag,
    Words,
    Named,
}

const FIELDS: [(&[&str], Shape); 13] = [
    (&["workingDir"], Shape::Text),
    (&["command"], Shape::Words),
    (&["args"], Shape::Words),
    (&["env"], Shape::Named),
    (&["resources", "claims"], Shape::Named),
    (&["securityContext", "privileged"], Shape::Flag),
    (&["securityContext", "capabilities", "add"], Shape::Words),
    (&["job", "labels", "team"], Shape::Text),
    (&["pod", "hostNetwork"], Shape::Flag),
    (&["pod", "nodeSelector", "zone"], Shape::Text),
    (&["pod", "sidecars"], Shape::Named),
    (&["pod", "volumes"], Shape::Named),
    (&["pod", "dnsConfig", "options"], Shape::Named),
];

fn random_settings(rng: &mut Rng, source: &str) -> Value {
    let mut settings = json!({});
    for (path, shape) in FIELDS {
        let mut names: Vec<&str> = ["a", "b", "c"].into_iter().filter(|_| rng.bool()).collect();
        rng.shuffle(&mut names);
        let value = match shape {
            Shape::Text => json!(names.concat()),
            Shape::Flag => json!(rng.bool()),
            Shape::Words => json!(names),
            Shape::Named => names.iter().map(|name| json!({"name": name, "image": source, source: true})).collect(),
        };
        if rng.bool() {
            *path.iter().fold(&mut settings, |parent, field| &mut parent[field]) = value;
        }
    }
    settings
}

#[test]
fn generated_settings_merge_field_by_field() {
    let by_name = |list: &Value| -> BTreeMap<String, Value> {
        list.as_array().into_iter().flatten().map(|entry| (entry["name"].to_string(), entry.clone())).collect()
    };
    let mut rng = Rng::with_seed(1);
    for _ in 0..500 {
        let (defaults, own) = (random_settings(&mut rng, "default"), random_settings(&mut rng, "own"));
        let merged = merge(&defaults, &own);
        for (path, shape) in FIELDS {
            let [default, own, merged] =
                [&defaults, &own, &merged].map(|settings| path.iter().fold(settings, |parent, field| &parent[field]));
            let context = format!("{path:?}: {default} and {own} gave {merged}");
            let winner = if own.is_null() { default } else { own };
            if *winner == json!([]) {
                assert!(merged.is_null() || merged == winner, "{context}");
            } else if let Shape::Named = shape {
                assert_eq!(by_name(merged), by_name(default).into_iter().chain(by_name(own)).collect(), "{context}");
            } else {
                assert_eq!(merged, winner, "{context}");
            }
        }
    }
}

/// The digests in a status must match after an upgrade, so they see neither `[]` nor order.
#[test]
fn the_stored_digests_are_those_of_the_coarse_merge() {
    let digests = |defaults: Value, mut own: Value| {
        (own["name"], own["image"]) = ("a".into(), "image".into());
        let spec = serde_json::from_value(json!({"defaults": defaults, "commands": [own]})).unwrap();
        let compiled = compile("task", spec).unwrap();
        (compiled.digests.format_1_work, compiled.digests.format_1_all)
    };
    let always_replaced = |settings: &str| ["args", "add", "tolerations"].iter().any(|list| settings.contains(list));
    for (settings, list) in LISTS.into_iter().filter(|(settings, _)| !always_replaced(settings)) {
        let (defaults, own) = (yaml(&settings.replace("LIST", list)), yaml(&settings.replace("LIST", "[]")));
        assert_eq!(digests(defaults.clone(), own), digests(json!({}), defaults), "{settings}");
    }
    assert_eq!(
        digests(with_env("URL=none"), with_env("HOST=replica URL=$(HOST)")),
        digests(json!({}), with_env("URL=$(HOST) HOST=replica"))
    );
}
