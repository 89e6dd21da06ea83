//! Templates among the files.

use insta::assert_snapshot;

use super::{assert_refused, piped};

const TEMPLATE: &str = r#"
apiVersion: baton.run/v1alpha1
kind: TaskTemplate
metadata: {name: release}
spec:
  params:
    VERSION: {pattern: "[0-9.]+"}
    TIER: {default: small, enum: [small, large]}
  defaults: {timeout: 5m}
  commands:
    - {name: backup, image: "postgres:15", script: pg_dump}
    - {name: migrate, dependsOn: [backup], command: [migrate]}
"#;

const TASK: &str = r#"
apiVersion: baton.run/v1alpha1
kind: Task
metadata: {name: shop}
spec:
  include:
    - {template: release, prefix: eu-}
    - {template: release, prefix: us-, dependsOn: [eu-migrate], params: {TIER: large}}
  params: {VERSION: "1.4"}
  defaults: {image: "shop:$(VERSION)"}
  commands: [{name: us-migrate, timeout: 1h}]
"#;

#[test]
fn a_task_is_shown_with_the_commands_of_its_templates() {
    let files = format!("{TASK}---{TEMPLATE}");
    assert_snapshot!("rendered", piped("render -f -", &files));
    assert_snapshot!("graph", piped("graph -f -", &files));
}

#[test]
fn a_template_that_is_not_among_the_files_is_named_and_is_no_error() {
    let ran = piped("validate -f -", TASK);
    assert!(ran.code == 0 && ran.err.contains("release") && ran.err.contains("not checked"), "{ran}");
}

#[test]
fn an_error_is_reported_where_it_was_written() {
    for (wrong, right, expected) in [
        ("VERSION: \"1.x\"", "VERSION: \"1.4\"", "spec.params.VERSION: must match the pattern"),
        ("TEIR: large", "TIER: large", "spec.include[1].params.TEIR"),
        ("name: us-migarte", "name: us-migrate", "spec.commands[0]"),
        ("prefix: eu-, dep", "prefix: us-, dep", "spec.include[1]"),
        ("dependsOn: [bakup]", "dependsOn: [backup]", "spec.commands[1].dependsOn[0]"),
        ("default: tiny", "default: small", "spec.params.TIER.default"),
    ] {
        assert_refused(&piped("validate -f -", format!("{TASK}---{TEMPLATE}").replace(right, wrong)), expected);
    }
}
