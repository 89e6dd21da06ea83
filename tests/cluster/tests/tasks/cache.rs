//! Commands that keep their result from one run to the next.

use baton_cluster_tests::*;

#[test]
fn a_result_is_kept_with_its_outputs_until_what_it_depends_on_changes() {
    let ns = Namespace::new();
    ns.secret("token", json!({"value": "one"}));
    let task = ns.task(
        "release",
        r#"
        params: {COMMIT: a, TARGET: staging}
        commands:
          - name: build
            cache: {params: [COMMIT]}
            inputs: [{name: TOKEN, secret: {name: token, key: value}}]
            script: note; echo "$COMMIT-$BATON_RUN"
            outputs: [{name: image, source: Stdout}]
          - name: deploy
            inputs: [{name: IMAGE, output: {command: build, name: image}}]
            script: note deploy $IMAGE"#,
    );
    task.succeeds(1);
    task.edit(json!({"params": {"TARGET": "production"}}));
    assert_commands(&task.succeeds(2), &["build Succeeded Kept"]);
    task.edit(json!({"params": {"COMMIT": "b"}}));
    task.succeeds(3);
    ns.secret("token", json!({"value": "two"}));
    ns.baton(&["run", "release", "--wait"]).ok();
    ns.baton(&["run", "release", "--wait"]).ok();
    ns.baton(&["run", "release", "--no-cache", "--wait"]).ok();
    let expected = "build, deploy a-1, deploy a-1, build, deploy b-3, build, deploy b-4, deploy b-4, build, deploy b-6";
    assert_eq!(ns.ledger.lines().join(", "), expected);
}
