//! Runs the files of `examples/` as they are, and checks what the real programs in them did.

mod busybox;
mod certificate;
mod maintenance;
mod postgres;
mod repository;

use std::fs;

use baton_cluster_tests::{Namespace, Program, Value, root, yaml};

/// Applies the catalogue of templates, and `examples/<name>.yaml`.
#[track_caller]
fn apply(ns: &Namespace, name: &str) {
    ns.kubectl(&["apply", "-f", "templates", "-f", &format!("examples/{name}.yaml")]).ok();
}

/// Gives the cluster the images with PostgreSQL, git, openssl and kubectl.
fn load_images() {
    Program::new(root().join("hack/example-images")).ok();
}

#[test]
fn every_example_and_template_is_in_its_index() {
    for folder in ["examples", "templates"].map(|folder| root().join(folder)) {
        let index = fs::read_to_string(folder.join("README.md")).unwrap();
        for entry in fs::read_dir(folder).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            assert!(name == "README.md" || index.contains(&format!("]({name})")), "{name}");
        }
    }
}

/// The first object of `examples/<name>.yaml`.
fn example(name: &str) -> Value {
    let file = fs::read_to_string(root().join(format!("examples/{name}.yaml"))).unwrap();
    yaml(file.split("\n---\n").next().unwrap())
}
