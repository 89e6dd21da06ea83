//! Argo CD's processes, its API and its command line.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Stdio},
};

use baton_cluster_tests::{Program, Value, cluster, root};

/// Argo CD, until this is dropped. It ends when its input is closed, so it cannot outlive the tests.
pub struct ArgoCd(Child);

impl ArgoCd {
    pub fn start() -> Self {
        let mut script = Program::new(root().join("hack/argocd")).args(["run"]).command;
        let mut argo_cd = Self(script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let banner = BufReader::new(argo_cd.0.stdout.as_mut().unwrap()).lines().next();
        assert_eq!(banner.map(Result::unwrap).as_deref(), Some("Argo CD is up"));
        argo_cd
    }
}

impl Drop for ArgoCd {
    fn drop(&mut self) {
        // `wait` closes the input first. A failure here would hide the test's own.
        let _ = self.0.wait();
    }
}

/// The `argocd` command.
pub fn argocd(args: &[&str]) -> Program {
    Program::new(root().join("hack/argocd")).args(["cli"]).args(args)
}

/// Reads from the API, as the web page does. That costs far less than a start of `argocd`.
pub fn get(path: &str) -> Value {
    let url = format!("http://127.0.0.1:18080/api/v1/{path}");
    serde_json::from_str(&cluster(&["exec", "curl", "--silent", "--show-error", "--noproxy", "*", &url]).ok()).unwrap()
}
