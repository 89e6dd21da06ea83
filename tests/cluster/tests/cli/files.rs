//! `validate`, `plan` and `import`, held against what the cluster then does, and the manual's examples.

use std::{fs, os::unix::fs::symlink};

use baton_cluster_tests::{Namespace, Program, Value, assert_mentions, baton_path, items, json, operator, root, text};

use super::{baton, verdicts};

#[test]
fn the_cluster_gives_the_verdicts_that_validate_gives() {
    let ns = Namespace::new();
    let folder = ns.ledger.folder.join("cases");
    fs::create_dir(&folder).unwrap();
    for (name, manifest, _) in verdicts::all() {
        // With a dependency that never comes, the operator checks the spec and runs nothing.
        let held = manifest.replacen("spec: {", "spec: {dependsOn: [{task: absent}], ", 1);
        fs::write(folder.join(format!("{name}.yaml")), held).unwrap();
    }
    let said = ns.kubectl(&["create", "-f", folder.to_str().unwrap()]).fails();
    let mut wrong = Vec::new();
    for (name, manifest, is_valid) in verdicts::all() {
        let task = ns.named(&name);
        let is_accepted = !task.get().is_null() && task.status()["reason"] != "InvalidSpec";
        wrong.extend((is_accepted != is_valid).then_some(manifest));
    }
    assert!(wrong.is_empty(), "{}\n{said}", wrong.concat());
}

#[test]
fn plan_foretells_what_applying_then_does() {
    let ns = Namespace::new();
    let file = |version: &str, timeout: &str| {
        let work = "commands: [{name: x, script: note $BATON_TASK}]";
        let tasks = [
            ns.manifest(
                "app",
                &format!("{{params: {{V: '{version}'}}, dependsOn: [{{task: db, matchParams: [V]}}], {work}}}"),
            ),
            ns.manifest("db", &format!("{{params: {{V: '{version}'}}, {work}}}")),
            ns.manifest("tuned", &format!("{{defaults: {{timeout: {timeout}}}, {work}}}")),
        ];
        json!({"apiVersion": "v1", "kind": "List", "items": tasks}).to_string()
    };
    ns.apply(&file("1", "9m"));
    ns.task("cache", "{dependsOn: [{task: app}], rerunOn: [DependencyRun], commands: [{name: x, script: note cache}]}");
    baton(&ns, "wait").ok();
    assert_mentions(&baton(&ns, "plan -f - --exit-code").input(&file("1", "9m")).ok(), &["0 of 3 Tasks would run"]);

    let planned = baton(&ns, "plan -f - --exit-code").input(&file("2", "8m")).output();
    let expected = r#"Would run, in this order:
  1. db: its work changed
       params.V: "1" -> "2"
  2. app: its work changed
       params.V: "1" -> "2"
       after db
  3. cache: app would succeed again
       it is not in these files
       after app
Would not run:
   - tuned: its work is the same; only how it runs changed
       commands.x.timeout: "9m" -> "8m"
3 of 4 Tasks would run.
"#;
    assert_eq!((planned.status.code(), str::from_utf8(&planned.stdout).unwrap()), (Some(2), expected));
    assert_eq!(ns.named("db").get()["metadata"]["generation"], 1);
    ns.apply(&file("2", "8m"));
    ns.named("cache").succeeds(2);
    assert_eq!(ns.ledger.lines()[4..], ["db", "app", "cache"]);

    let looped = ns.manifest("db", "{dependsOn: [{task: cache}], commands: [{name: x}]}").to_string();
    assert_mentions(&baton(&ns, "plan -f -").input(&looped).fails(), &["app -> db -> cache -> app"]);
}

#[test]
fn plan_goes_by_the_operators_rules_for_causes_once_and_suspension() {
    let ns = Namespace::new();
    let work = "commands: [{name: x, script: note $BATON_TASK}]";
    ns.task("db", &format!("{{{work}}}")).succeeds(1);
    let once =
        ns.task("once", &format!("{{trigger: Once, dependsOn: [{{task: db}}], rerunOn: [DependencyRun], {work}}}"));
    once.succeeds(1);
    let mut db = ns.manifest("db", &format!("{{params: {{V: new}}, {work}}}"));
    db["metadata"]["annotations"] = json!({"baton.run/run": "now"});
    let mut adopted = ns.manifest("adopted", &format!("{{suspend: true, {work}}}"));
    adopted["metadata"]["annotations"] = json!({"baton.run/mark-succeeded": "now"});
    let file = json!({"apiVersion": "v1", "kind": "List", "items": [adopted, db]}).to_string();

    let plan: Value = serde_json::from_str(&baton(&ns, "plan -f - -o json").input(&file).ok()).unwrap();
    let planned: Vec<Value> =
        items(&plan["tasks"]).iter().map(|it| json!([it["name"], it["action"], it["cause"]])).collect();
    assert_eq!(planned, [json!(["adopted", "None", "MarkSucceeded"]), json!(["db", "Run", "Request"])]);
    ns.apply(&file);
    assert_eq!(ns.named("db").succeeds(2)["run"]["cause"], "Request");
    ns.named("adopted").succeeds(1);
    once.stays_at(1);
}

#[test]
fn plan_shows_a_script_as_a_diff_and_marks_the_edits_that_start_no_run() {
    let ns = Namespace::new();
    let file = |migrate: &str, notify: &str, more: &str| {
        let commands = json!([
            {"name": "migrate", "script": format!("true one\n{migrate}\ntrue three\n")},
            {"name": "notify", "runOn": "Always", "script": notify},
        ]);
        ns.manifest("a", &format!("{{commands: {commands}, {more}}}")).to_string()
    };
    ns.apply(&file("true two", "echo dnoe", ""));
    ns.named("a").succeeds(1);
    let expected = r#"Would run, in this order:
  1. a: its work changed
       commands.migrate.script:
         @@ -1,3 +1,3 @@
          true one
         -true two
         +true 2
          true three
       commands.notify.script (starts no run): "echo dnoe" -> "echo done"
       historyLimit (starts no run): added, 9
1 of 1 Task would run.
"#;
    assert_eq!(baton(&ns, "plan -f -").input(&file("true 2", "echo done", "historyLimit: 9")).ok(), expected);
    let fixed = file("true two", "echo done", "");
    assert_mentions(&baton(&ns, "plan -f - --exit-code").input(&fixed).ok(), &["Would not run", "notify.script"]);
    ns.apply(&fixed);
    ns.named("a").stays_at(1);
}

#[test]
fn run_lifts_a_suspension_that_its_own_file_made() {
    let ns = Namespace::new();
    let file = |more: &str| ns.manifest("a", &format!("{{commands: [{{name: x, script: note}}], {more}}}")).to_string();
    baton(&ns, "run -f -").input(&file("suspend: true")).ok();
    ns.named("a").reason("Suspended");
    baton(&ns, "run -f -").input(&file("")).ok();
    ns.named("a").succeeds(1);
}

#[test]
fn plan_renders_jobs_that_the_cluster_takes_and_no_secret() {
    let ns = Namespace::new();
    ns.secret("login", json!({"password": "hunter2"}));
    let spec = "commands: [{name: x, script: note, forEach: {items: [a, b]}, outputs: [{name: o}],
        inputs: [{name: PASSWORD, secret: {name: login, key: password}}]}]";
    let jobs = baton(&ns, "plan -f - --render").input(&ns.manifest("a", spec).to_string()).ok();
    assert!(jobs.contains("PASSWORD") && !jobs.contains("hunter2") && !jobs.contains("aHVudGVyMg"), "{jobs}");
    assert_eq!(
        ns.kubectl(&["create", "--dry-run=server", "-o", "name", "-f", "-"]).input(&jobs).ok().lines().count(),
        2
    );
    assert_eq!(ns.list("tasks", ""), Vec::<Value>::new());
}

#[test]
fn imported_hooks_run_in_their_order() {
    let ns = Namespace::new();
    ns.apply(&baton(&ns, "import -f tests/cli/fixtures/jobs.yaml").ok());
    baton(&ns, "wait").ok();
    let ends = ["shards", "migrate", "seed"].map(|name| ns.named(name).succeeds(1)["lastSuccessAt"].to_string());
    assert!(ends.is_sorted(), "{ends:?}");
    assert_eq!(baton(&ns, "logs shards --item 1 --raw").ok(), "shard 1\n");
    assert_eq!(baton(&ns, "logs seed --raw").ok(), "yes 010 1_000 1e3 ~ 0o7\n");
    assert_eq!(ns.named("nightly").status()["phase"], "Idle");
}

#[test]
fn the_manuals_examples_work_also_through_kubectl() {
    let ns = Namespace::new();
    let manual = fs::read_to_string(root().join("docs/cli.md")).unwrap();
    let blocks: Vec<&str> = manual.split("```").skip(1).step_by(2).map(|it| it.split_once('\n').unwrap().1).collect();
    let [task, tour, plan, pod] = blocks[..] else { panic!("the manual has an example that this test does not run") };
    ns.apply(&pod.replace("BATON_IMAGE", text(&items(&operator::leader()["spec"]["containers"])[0]["image"])));
    ns.wait("pods", "shop", "waiting", |pod| pod["status"]["initContainerStatuses"][0]["state"]["running"].is_object());

    ns.ledger.write("release.yaml", task);
    symlink(baton_path(), ns.ledger.folder.join("kubectl-baton")).unwrap();
    let script = format!("cd \"$1\"; PATH=$1:$PATH; baton() {{ kubectl baton -n {} \"$@\"; }}\n{tour}", ns.name);
    let printed = Program::new("bash").args(["-ec", &script, "tour"]).args([&ns.ledger.folder]).ok();
    assert_mentions(&printed, &["migrate | migrating to 1.10", &format!("before-1.10{plan}")]);
    ns.wait("pods", "shop", "done", |pod| pod["status"]["phase"] == "Succeeded");
}
