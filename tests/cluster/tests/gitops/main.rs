//! Tasks under Helm, Argo CD, Flux, kustomize and server-side apply, as `docs/gitops.md` tells it.

mod apply;
mod argocd;
mod flux;
mod helm;
mod kustomize;

use std::fs;

use baton_cluster_tests::root;

/// A file of the repository.
fn read(path: &str) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

#[test]
fn each_yaml_block_of_the_guides_is_the_file_that_is_linked_before_it() {
    for guide in ["docs/gitops.md", "docs/argocd.md"].map(read) {
        let parts = Vec::from_iter(guide.split("```yaml\n"));
        assert!(parts.len() > 1);
        for pair in parts.windows(2) {
            let link = pair[0].rsplit("](../").next().unwrap().split(')').next().unwrap();
            assert_eq!(pair[1].split("```").next().unwrap(), read(link), "{link}");
        }
    }
}
