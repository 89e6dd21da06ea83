//! Baton's chart, installed by Argo CD in place of the release that `make up` installed.

use std::{fs, thread};

use baton_cluster_tests::{Namespace, Program, api, baton, helm, items, json, kubectl, operator, root, text};

use crate::{application::Application, server::ArgoCd};

const CRD: &str = "tasks.baton.run";
const HOOK: &str = "rediscoveries.hooks.baton.run";
/// The kinds of the chart's objects that belong to no namespace.
const CLUSTER_KINDS: &str =
    "clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings,crds";

/// Its fields are dropped in this order.
pub struct Installation {
    application: Application,
    _argo_cd: ArgoCd,
    _helm_release: HelmReleaseRemoved,
}

impl Installation {
    pub fn by_argo_cd() -> Self {
        let installation = Self {
            _helm_release: HelmReleaseRemoved::now(),
            _argo_cd: ArgoCd::start(),
            application: Application::named("baton"),
        };
        let application = &installation.application;
        application.copy("charts/baton");
        // As in `make up`, the CRD comes from the binary.
        fs::write(application.repository.join("charts/baton/files/crd.yaml"), baton(&["crd"]).ok()).unwrap();
        application.commit_files();
        application.create("applications", "baton.yaml", json!({}));

        application.wait("run the hook that makes Argo CD notice the CRD", |status| {
            let results = items(&status["operationState"]["syncResult"]["resources"]);
            results
                .iter()
                .any(|it| it["name"] == HOOK && it["syncPhase"] == "PostSync" && it["hookPhase"] == "Succeeded")
        });
        application.synced();
        kubectl(&["wait", "--for=delete", &format!("crd/{HOOK}"), "--timeout=4m"]).ok();
        // The guide's step for the other ways to install Baton.
        let guide = fs::read_to_string(root().join("docs/argocd.md")).unwrap();
        let step = guide.lines().find(|line| line.starts_with("kubectl annotate crd")).unwrap();
        Program::new("sh").args(["-c", step]).ok();
        // From here on the tests stop the operator, which self-heal would start again.
        application.patch(json!({"spec": {"syncPolicy": {"automated": null}}}));
        installation
    }

    /// Deleting Baton's Application runs the chart's uninstall hook, and keeps the CRD and the Tasks.
    pub fn delete_the_application(self) {
        let ns = Namespace::new();
        let task = ns.task("t", "commands: [{name: up, script: note}, {name: down, runOn: Delete, script: note}]");
        task.succeeds(1);
        self.application.delete();
        assert!(api::get(&operator::path("deployments", "baton")).is_null());
        let left = task.get();
        assert_eq!((text(&left["status"]["phase"]), &left["metadata"]["finalizers"]), ("Succeeded", &json!(null)));
        assert_eq!(ns.ledger.lines(), ["up"]);
    }
}

/// A cluster without Baton and its CRD. Dropping this removes what is there by then, and installs the release again.
struct HelmReleaseRemoved;

impl HelmReleaseRemoved {
    fn now() -> Self {
        let removed = Self;
        helm(&["uninstall", "baton", "--namespace", operator::NAMESPACE, "--wait"]).ok();
        kubectl(&["delete", "crd", CRD]).ok();
        removed
    }
}

impl Drop for HelmReleaseRemoved {
    fn drop(&mut self) {
        // Each of these fails if it finds nothing to do.
        baton(&["uninstall", "--namespace", operator::NAMESPACE]).output();
        kubectl(&["delete", CLUSTER_KINDS, "--selector", "app.kubernetes.io/name=baton"]).output();
        kubectl(&["delete", &format!("crd/{CRD}"), &format!("namespace/{}", operator::NAMESPACE)]).output();
        let deployed = operator::deploy(&[]).output();
        assert!(deployed.status.success() || thread::panicking(), "{deployed:?}");
    }
}
