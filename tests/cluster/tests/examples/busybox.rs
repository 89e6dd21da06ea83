//! The examples that need nothing but busybox.

use baton_cluster_tests::{Namespace, Program, assert_mentions, json, text};

use crate::apply;

#[test]
fn the_password_stays_when_its_user_changes() {
    let ns = Namespace::new();
    apply(&ns, "password");
    let task = ns.named("password");
    task.succeeds(1);
    let login = ns.secret_data("login");
    assert_eq!((text(&login["password"]).len(), task.logs("generate")), (32, vec![String::new()]));
    task.edit(json!({"params": {"USER": "root"}}));
    task.succeeds(2);
    assert_eq!(ns.secret_data("login"), login);

    let file = ns.secret_data("htpasswd");
    let salt = text(&file["auth"]).split('$').nth(2).unwrap();
    let openssl = Program::new("openssl").args(["passwd", "-6", "-stdin", "-salt", salt]);
    assert_eq!(file["auth"], format!("root:{}", openssl.input(text(&login["password"])).ok().trim()));
}

#[test]
fn the_allowlist_follows_its_input_and_survives_a_bad_one() {
    let ns = Namespace::new();
    apply(&ns, "allowlist");
    let task = ns.named("allowlist");
    let rules = || ns.get("configmaps", "nginx-rules")["data"]["allow.conf"].take();
    task.succeeds(1);
    let good = "allow 192.0.2.0/24;\nallow 198.51.100.0/25;\ndeny all;\n";
    assert_eq!(rules(), good);
    ns.config_map("networks", json!({"list": "192.0.2.300/24"}));
    task.fails(2);
    assert_eq!(rules(), good);
}

#[test]
fn the_keyring_keeps_the_key_before() {
    let ns = Namespace::new();
    apply(&ns, "keyring");
    let task = ns.named("keyring");
    assert!(task.succeeds(1)["nextRunAt"].is_string());
    task.request("run", "now");
    task.succeeds(2);
    let (old, new) = (ns.secret_data("keyring-v1"), ns.secret_data("keyring-v2"));
    assert_eq!(text(&old["current"]).len(), 44);
    assert_eq!(new["previous"], old["current"]);
    assert_ne!(new["current"], old["current"]);
}

#[test]
fn the_archive_arrives_whole_in_a_restricted_namespace() {
    let ns = Namespace::labelled(json!({"pod-security.kubernetes.io/enforce": "restricted"}));
    apply(&ns, "archive");
    let task = ns.named("archive");
    task.succeeds(1);
    assert_eq!(task.logs("verify"), ["users.tar.gz: OK\npasswd\n"]);
}

#[test]
fn the_matrix_finds_the_best_compressor() {
    let ns = Namespace::new();
    apply(&ns, "matrix");
    let task = ns.named("matrix");
    assert_mentions(text(&task.succeeds(1)["commands"]["pick"]["outputs"]["best"]), &[" bzip2 -"]);
    assert_eq!(task.pods("measure").len(), 4);
}

#[test]
fn the_sidecar_answers() {
    let ns = Namespace::new();
    apply(&ns, "sidecar");
    let task = ns.named("sidecar");
    task.succeeds(1);
    assert_mentions(&task.logs("check")[0], &["welcome", "401"]);
}

#[test]
fn drift_is_reported_only_while_there_is_some() {
    let ns = Namespace::new();
    apply(&ns, "drift");
    let task = ns.named("drift");
    task.succeeds(1);
    assert_eq!(ns.get("configmaps", "drift-report")["data"]["changes"], "-cache=on\n+cache=off\n");
    ns.config_map("production", ns.get("configmaps", "staging")["data"].take());
    assert_eq!(task.succeeds(2)["commands"]["report"]["reason"], "WhenFalse");
}
