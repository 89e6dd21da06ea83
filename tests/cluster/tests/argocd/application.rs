//! An Application and its git repository, made from the files of `examples/argocd`.

use std::{fs, path::PathBuf, thread};

use baton_cluster_tests::{
    Namespace, Program, Value, api, eventually_some, items, json, name, root, scratch, text, yaml,
};

use crate::server::{self, argocd};

const GROUP: &str = "/apis/argoproj.io/v1alpha1/namespaces/argocd";
/// The repository that the examples name.
const EXAMPLE_URL: &str = "https://git.example.com/platform.git";
/// The folder that the example Application deploys.
const SHOP: &str = "examples/argocd/shop";

/// It is removed when it is dropped, without its resources. If the test failed, its state is printed first.
pub struct Application {
    pub name: String,
    pub repository: PathBuf,
}

impl Application {
    /// One that does not exist yet, with an empty repository.
    pub fn named(name: &str) -> Self {
        let application = Self { name: name.into(), repository: scratch(&format!("{name}.repository")) };
        application.git(&["init", "--initial-branch=main"]);
        application
    }

    /// The example Application and its project, for this namespace and these objects. `changes` is a merge patch.
    pub fn deploy(ns: &Namespace, objects: &[Value], changes: Value) -> Self {
        let application = Self::named(&ns.name);
        application.write(objects);
        application.create_shop(changes);
        application
    }

    /// Creates the example Application and its project, under this one's name and for the namespace of that name.
    pub fn create_shop(&self, changes: Value) {
        self.create("appprojects", "project.yaml", json!({}));
        self.create("applications", "application.yaml", changes);
    }

    /// Creates the object of an example, for this repository.
    pub fn create(&self, resource: &str, example: &str, changes: Value) {
        let example = fs::read_to_string(root().join("examples/argocd").join(example)).unwrap();
        let url = format!("file://{}", self.repository.display());
        let mut object = yaml(&example.replace(EXAMPLE_URL, &url).replace(": shop", &format!(": {}", self.name)));
        json_patch::merge(&mut object, &changes);
        api::create(&format!("{GROUP}/{resource}"), &object);
    }

    fn git(&self, args: &[&str]) -> String {
        let git = Program::new("git").env("GIT_CONFIG_GLOBAL", "/dev/null").args(["-C"]).args([&self.repository]);
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(args).ok().trim().into()
    }

    /// Copies a folder of Baton's repository to the same place in this one.
    pub fn copy(&self, folder: &str) {
        Program::new("cp").args(["--recursive", "--parents", folder]).args([&self.repository]).ok();
    }

    /// Commits the repository's files as they are.
    pub fn commit_files(&self) {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--message=change"]);
    }

    fn write(&self, objects: &[Value]) {
        let folder = self.repository.join(SHOP);
        fs::create_dir_all(&folder).unwrap();
        let documents = Vec::from_iter(objects.iter().map(|object| format!("---\n{object}\n")));
        fs::write(folder.join("objects.yaml"), documents.concat()).unwrap();
        self.commit_files();
    }

    /// Commits these objects in place of the earlier ones.
    pub fn push(&self, objects: &[Value]) {
        self.write(objects);
        self.refresh();
    }

    /// Reverts the latest commit.
    pub fn revert(&self) {
        self.git(&["revert", "--no-edit", "HEAD"]);
        self.refresh();
    }

    /// Does what a git host's webhook would, and waits until Argo CD has seen the latest commit.
    pub fn refresh(&self) {
        let head = self.git(&["rev-parse", "HEAD"]);
        // A refresh that was under way takes the annotation off too, so the request may have to be repeated.
        eventually_some("Argo CD has seen the commit", || {
            self.patch(json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}}));
            let is_refreshed = |it: &Value| it["metadata"]["annotations"]["argocd.argoproj.io/refresh"].is_null();
            (self.wait_for_object("be refreshed", is_refreshed)["status"]["sync"]["revision"] == head).then_some(())
        });
    }

    pub fn patch(&self, patch: Value) {
        api::patch(&self.path(), &patch);
    }

    fn path(&self) -> String {
        format!("{GROUP}/applications/{}", self.name)
    }

    #[track_caller]
    fn wait_for_object(&self, what: &str, done: impl Fn(&Value) -> bool) -> Value {
        api::wait(&format!("{GROUP}/applications"), &self.name, what, done)
    }

    /// Waits until `done` holds for its status, and returns that.
    #[track_caller]
    pub fn wait(&self, what: &str, done: impl Fn(&Value) -> bool) -> Value {
        self.wait_for_object(what, |application| done(&application["status"]))["status"].take()
    }

    /// Waits until the latest commit is synced and healthy, and no sync is running.
    #[track_caller]
    pub fn synced(&self) -> Value {
        let head = self.git(&["rev-parse", "HEAD"]);
        self.wait("be synced and healthy", |status| {
            let (sync, operation) = (&status["sync"], &status["operationState"]);
            (sync["status"] == "Synced" && sync["revision"] == head)
                && (status["health"]["status"] == "Healthy" && operation["phase"] == "Succeeded")
        })
    }

    /// Waits until a sync has failed and is being retried.
    #[track_caller]
    pub fn retries(&self) {
        self.wait("retry", |status| {
            status["operationState"]["phase"] == "Running" && status["operationState"]["retryCount"].is_number()
        });
    }

    /// Deletes it with its resources, and waits until it is gone.
    #[track_caller]
    pub fn delete(&self) {
        self.ask_for_deletion();
        self.wait_for_object("be gone", Value::is_null);
    }

    pub fn ask_for_deletion(&self) {
        api::delete(&self.path(), "Background");
    }

    /// The resource tree, which the web page draws.
    pub fn tree(&self) -> Value {
        server::get(&format!("applications/{}/resource-tree", self.name))
    }

    /// Waits until the tree shows an object with this health, and returns the health's message.
    #[track_caller]
    pub fn shows(&self, kind: &str, name: &str, health: &str) -> String {
        eventually_some(&format!("the tree shows {kind} {name} as {health}"), || {
            let is_it = |node: &&Value| node["kind"] == kind && node["name"] == name;
            let tree = self.tree();
            let shown = &items(&tree["nodes"]).iter().find(is_it)?["health"];
            (shown["status"] == health).then(|| text(&shown["message"]).into())
        })
    }

    /// The actions that are on offer for a Task, sorted.
    pub fn actions(&self, task: &str) -> Vec<String> {
        let query = format!("namespace={}&resourceName={task}&group=baton.run&version=v1alpha1&kind=Task", self.name);
        let answer = server::get(&format!("applications/{}/resource/actions?{query}", self.name));
        assert_eq!(items(&answer["actions"]).len(), 4, "{answer}");
        let offered = items(&answer["actions"]).iter().filter(|action| action["disabled"] != true);
        let mut names = Vec::from_iter(offered.map(|action| text(&action["name"]).to_owned()));
        names.sort();
        names
    }

    /// The command that runs an action on a Task.
    pub fn action(&self, task: &str, action: &str) -> Program {
        argocd(&["app", "actions", "run", &self.name, action, "--kind", "Task", "--resource-name", task])
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        if thread::panicking() {
            let application: Value = api::read(&self.path()).ok().and_then(|it| it.parse().ok()).unwrap_or_default();
            for field in ["sync", "health", "conditions", "resources", "operationState"] {
                println!("=== {} {field}: {:.3000}", name(&application), application["status"][field].to_string());
            }
        }
        // Self-heal would create the namespace again. A failure here would hide the test's own.
        let no_finalizers = json!({"metadata": {"finalizers": null}});
        let _ = api::request("PATCH", &self.path(), "application/merge-patch+json", &no_finalizers);
        let _ = api::request("DELETE", &self.path(), "application/json", &Value::Null);
        let _ = fs::remove_dir_all(&self.repository);
    }
}

/// The Task `t` with the ledger's defaults, in the wave before the other objects.
pub fn early_task(ns: &Namespace, spec: &str) -> Value {
    let mut task = ns.manifest("t", spec);
    task["metadata"]["annotations"] = json!({"argocd.argoproj.io/sync-wave": "-1"});
    task
}

/// A ConfigMap that stands for the workloads of a version.
pub fn release(version: u32) -> Value {
    let data = json!({"version": version.to_string()});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "release"}, "data": data})
}

/// The version of the [`release`] that is in the cluster.
pub fn released(ns: &Namespace) -> Option<u32> {
    text(&ns.get("configmaps", "release")["data"]["version"]).parse().ok()
}
