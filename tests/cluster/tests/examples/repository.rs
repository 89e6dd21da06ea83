//! `examples/repository-event.yaml`, against a git server in the cluster that asks for a password.

use baton_cluster_tests::{Namespace, assert_mentions, json, name, text, yaml};

use crate::{example, load_images};

const SERVER: &str = r#"
commands:
  - name: serve
    steps:
      - name: commit
        image: buildpack-deps:bookworm-scm
        env: [{name: PATH, value: /bin}]
        script: |
          git init --quiet /tmp/shop && cd /tmp/shop
          git config user.name test && git config user.email test@example.com
          echo first > file && git add file && git commit -qm first && git tag v1.0 && git rev-parse HEAD > /ledger/commit
          echo second > file && git commit -qam second
          git clone --quiet --bare . /workspace/shop && git -C /workspace/shop update-server-info
      - name: http
        script: |
          echo /:ci:open-sesame > /tmp/httpd.conf
          note listening
          httpd -f -p 8080 -h /workspace -c /tmp/httpd.conf
"#;

/// Ends once the Service leads to the server.
const REACHABLE: &str = "commands: [{name: try, script: 'until nc -w 1 git 8080 </dev/null; do sleep 0.2; done'}]";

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
    ns.ledger.wait("listening");
    // A pod is not ready once one of its containers has ended.
    let selector = json!({"baton.run/task": server.name});
    let service = json!({"selector": selector, "ports": [{"port": 8080}], "publishNotReadyAddresses": true});
    ns.put("services", &json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "git"}, "spec": service}));
    ns.task("reachable", REACHABLE).succeeds(1);

    let payload = r#"{"message": "it's $(HOME) `id` $$ {{x}}"}"#;
    let mut event = example("repository-event");
    let params = &mut event["spec"]["params"];
    params["URL"] = "http://git:8080/shop".into();
    params["COMMIT"] = String::from_utf8(ns.ledger.read("commit")).unwrap().trim().into();
    params["PAYLOAD"] = payload.into();
    event["spec"]["commands"].as_array_mut().unwrap().push(yaml(UNPACK));

    ns.kubectl(&["apply", "-f", "templates"]).ok();
    ns.secret("git-credentials", json!({"credentials": "http://ci:open-sesame@another-host:8080"}));
    let without_retry = json!({"name": "clone", "retry": {"limit": 0}});
    let spec = json!({
        "include": [{"template": "git-clone"}],
        "params": event["spec"]["params"],
        "workspace": {"size": "1Gi"},
        "defaults": null,
        "commands": [without_retry],
    });
    let stranger = ns.task("stranger", &spec.to_string());
    stranger.fails(1);
    assert_mentions(&stranger.logs("clone")[0], &["could not read Username"]);

    ns.secret("git-credentials", json!({"credentials": "http://ci:open-sesame@git:8080"}));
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
