//! Files as people save them, and files that are made to hurt.

use std::fs;

use serde_json::{Value, json};

use super::{RELEASE, assert_refused, baton, piped};

#[test]
fn every_way_of_saving_a_file_reads_the_same() {
    let objects: Vec<Value> = serde_saphyr::from_multiple(RELEASE).unwrap();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let anchored =
        RELEASE.replace("    - name: migrate", "    - name: &migrate migrate").replace("[migrate]", "[*migrate]");
    let forms: [(&str, Vec<u8>); 11] = [
        ("CRLF", RELEASE.replace('\n', "\r\n").into()),
        ("BOM", format!("\u{feff}{RELEASE}").into()),
        ("UTF-16", format!("\u{feff}{RELEASE}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("comments", format!("# é\n{}", RELEASE.replace("spec:\n", "spec: # why\n\n  # more\n")).into()),
        ("empty documents", format!("---\n---\n# none\n---\n{RELEASE}...\n---\n").into()),
        ("no last line end", RELEASE.trim_end().into()),
        ("anchors", anchored.into()),
        ("a List", serde_saphyr::to_string(&list).unwrap().into()),
        ("JSON with tabs", format!("{list:#}").replace("  ", "\t").into()),
        ("JSON with escapes", list.to_string().replace("released", r"\ud83d\ude00 \/").into()),
        ("a JSON stream", format!("{:#}\n{}\n", objects[0], objects[1]).into()),
    ];
    let clean = piped("graph -f -", RELEASE).to_string();
    assert!(clean.contains("announce"), "{clean}");
    for (form, bytes) in forms {
        assert_eq!(piped("graph -f -", bytes).to_string(), clean, "{form}");
    }
}

#[test]
fn what_kubectl_reads_otherwise_than_it_looks_gets_a_warning() {
    let late_merge = RELEASE.replace("    timeout: 10m", "    <<: {image: other}");
    let twice = RELEASE.replace("    timeout: 10m", "    image: other");
    for (text, warning) in
        [(late_merge, "put the << first"), (twice, "set twice"), (format!("{RELEASE}---\n{RELEASE}"), "replaces it")]
    {
        let ran = piped("validate -f -", text);
        assert!(ran.code == 0 && ran.err.contains(warning), "{ran}");
    }
}

#[test]
fn a_task_that_is_a_hook_gets_a_warning() {
    let metadata = "{name: a, annotations: {helm.sh/hook: pre-upgrade}}";
    let task = format!(
        "{{apiVersion: baton.run/v1alpha1, kind: Task, metadata: {metadata}, spec: {{commands: [{{name: a, image: b}}]}}}}"
    );
    let ran = piped("validate -f -", format!("# A hook\n{task}"));
    assert!(ran.code == 0 && ran.err.contains("will run every time"), "{ran}");
}

#[test]
fn a_misspelt_request_gets_a_warning() {
    let validate = |annotation: &str| {
        let metadata = format!("{{name: a, annotations: {{{annotation}: 'true'}}}}");
        let spec = "{commands: [{name: a, image: b}]}";
        piped(
            "validate -f -",
            format!("apiVersion: baton.run/v1alpha1\nkind: Task\nmetadata: {metadata}\nspec: {spec}"),
        )
    };
    let ran = validate("baton.run/skip-cleanp");
    assert!(ran.code == 0 && ran.err.contains(r#"did you mean "skip-cleanup"?"#), "{ran}");
    assert_eq!(validate("baton.run/skip-cleanup").err, "");
}

#[test]
fn the_limits_of_the_schema_hold_at_their_edge() {
    use serde_json::{Value, json};
    fn list(count: usize, entry: fn(String) -> Value) -> Value {
        (0..count).map(|index| entry(format!("n{index}"))).collect()
    }
    type Setter = fn(&mut Value, usize);
    let table: [(usize, Setter); 8] = [
        (63, |task, n| task["metadata"]["name"] = "x".repeat(n).into()),
        (63, |task, n| task["spec"]["commands"][0]["name"] = "x".repeat(n).into()),
        (1000, |task, n| task["spec"]["dependsOn"] = list(n, |name| json!({"task": name}))),
        (1000, |task, n| task["spec"]["commands"][0]["inputs"] = list(n, |name| json!({"name": name, "value": ""}))),
        (100, |task, n| task["spec"]["commands"][0]["outputs"] = list(n, |name| json!({"name": name}))),
        (20, |task, n| task["spec"]["commands"][0]["publish"] = list(n, |name| json!({"secret": name}))),
        (1000, |task, n| task["spec"]["commands"][0]["retry"] = json!({"limit": n})),
        (100, |task, n| task["spec"]["historyLimit"] = n.into()),
    ];
    for (row, (limit, set)) in table.into_iter().enumerate() {
        let codes = [limit, limit + 1].map(|size| {
            let spec = json!({"commands": [{"name": "a", "image": "b", "outputs": [{"name": "o"}]}]});
            let mut task =
                json!({"apiVersion": "baton.run/v1alpha1", "kind": "Task", "metadata": {"name": "t"}, "spec": spec});
            set(&mut task, size);
            piped("validate -f -", task.to_string()).code
        });
        assert_eq!(codes, [0, 1], "row {row}");
    }
}

#[test]
fn folders_are_read_as_kubectl_reads_them_and_cycles_are_found_across_files() {
    let folder = tempfile::tempdir().unwrap();
    let (release, database) = RELEASE.split_once("---\n").unwrap();
    fs::create_dir(folder.path().join("inner")).unwrap();
    fs::write(folder.path().join("release.yml"), release).unwrap();
    fs::write(folder.path().join("README.md"), "Not: [YAML").unwrap();
    fs::write(folder.path().join("inner/database.yaml"), format!("{database}  dependsOn: [{{task: release}}]\n"))
        .unwrap();
    let line = format!("validate -f {}", folder.path().display());
    assert_eq!(baton(&line).out, "1 Task checked: no errors\n");
    let ran = baton(&format!("{line} -R"));
    assert_refused(&ran, "database -> release -> database");
    assert_refused(&ran, "database.yaml:13:");
    assert_refused(&baton("validate -f missing.yaml"), "cannot read missing.yaml");
}

#[test]
fn broken_and_hostile_files_are_refused_with_their_cause() {
    let levels = (1..40).map(|n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", ")));
    let bomb = format!("a0: &a0 [x]\n{}", levels.collect::<String>());
    let tower: String = (1..300).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    let cases = [
        (bomb, "aliases spelled out"),
        (format!("a0: &a0 x\n{tower}"), "nested more than"),
        ("a: &a [*a]".into(), "its own anchor"),
        ("[".repeat(100_000), "not valid YAML"),
        ("#".repeat(33 << 20), "larger than 32 MiB"),
        (RELEASE.replace("released", &"x".repeat(1 << 20)), "larger than 900 KiB"),
        (RELEASE.replace("  params:", "\tparams:"), "<stdin>:8:"),
        (RELEASE.replace("\"1.10\"", "{{ .Values.version }}"), "not yet rendered"),
        (RELEASE.replace("\"1.10\"", "\"1.10"), "not valid YAML"),
        (RELEASE.replace("  params:", "\u{a0} params:"), "no-break space"),
        ("just words".into(), "no Kubernetes object"),
    ];
    for (text, cause) in cases {
        assert_refused(&piped("validate -f -", text), cause);
    }
}
