//! `examples/repository-event.yaml`, against a git server in the cluster.

use std::fs;

use baton_cluster_tests::{Namespace, json, name, root, text, yaml};

use crate::load_images;

const SERVER: &str = r#"
commands:
  - name: serve
    image: buildpack-deps:bookworm-scm
    script: |
      git init --quiet /tmp/shop && cd /tmp/shop
      git config user.name test && git config user.email test@example.com
      echo first > file && git add file && git commit -qm first && git tag v1.0 && git rev-parse HEAD > /ledger/commit
      echo second > file && git commit -qam second
      git daemon --verbose --export-all --base-path=/tmp 2>&1 | while read -r _ line; do note "$line"; done
"#;

/// Ends once the Service leads to the server.
const REACHABLE: &str = r#"
commands:
  - {name: try, image: "buildpack-deps:bookworm-scm", script: "until git ls-remote git://git/shop; do sleep 0.2; done"}
"#;

/// One more command for the example, which shows what it has left in its workspace.
const UNPACK: &str = r#"
name: unpack
dependsOn: [package]
image: busybox:1.35
script: |
  tar -xf source.tar
  cat github-push/v1.0/file github-push/v1.0/event.json
  echo
  sha256sum < source.tar
"#;

#[test]
fn an_event_is_cloned_at_its_commit_and_handled_once() {
    load_images();
    let ns = Namespace::new();
    let server = ns.task("git", SERVER);
    ns.ledger.wait("Ready to rumble");
    let service = json!({"selector": {"baton.run/task": server.name}, "ports": [{"port": 9418}]});
    ns.put("services", &json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "git"}, "spec": service}));
    ns.task("reachable", REACHABLE).succeeds(1);

    let payload = r#"{"message": "it's $(HOME) `id` $$ {{x}}"}"#;
    let mut event = yaml(&fs::read_to_string(root().join("examples/repository-event.yaml")).unwrap());
    let params = &mut event["spec"]["params"];
    params["URL"] = "git://git/shop".into();
    params["COMMIT"] = String::from_utf8(ns.ledger.read("commit")).unwrap().trim().into();
    params["PAYLOAD"] = payload.into();
    event["spec"]["commands"].as_array_mut().unwrap().push(yaml(UNPACK));

    ns.put("tasks", &event);
    let task = ns.named(name(&event));
    let commands = task.succeeds(1)["commands"].take();
    assert_eq!(commands["inspect"]["outputs"], json!({"version": "v1.0"}));
    let checksum = text(&commands["package"]["outputs"]["sha256"]);
    assert_eq!(task.logs("unpack"), [format!("first\n{payload}\n{checksum}  -\n")]);

    event["spec"]["params"]["PAYLOAD"] = "delivered again".into();
    ns.put("tasks", &event);
    task.succeeds(1);
}
