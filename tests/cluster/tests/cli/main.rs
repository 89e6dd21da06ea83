//! The `baton` command against the cluster.

mod files;
mod history;
mod import;
mod looking;
mod people;
mod requests;
#[path = "../../../cli/verdicts.rs"]
mod verdicts;

use std::{
    fs::{self, File},
    path::PathBuf,
    process::Child,
};

use baton_cluster_tests::{Namespace, Program, eventually, eventually_some, random_word};

/// A command that goes on while the test does.
struct Background {
    child: Child,
    log: PathBuf,
}

impl Background {
    fn start(ns: &Namespace, mut program: Program) -> Self {
        let log = ns.ledger.folder.join(random_word());
        let file = File::create(&log).unwrap();
        Self { child: program.command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap(), log }
    }

    fn printed(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Waits for some output, and asserts that the command has not ended.
    #[track_caller]
    fn says(&mut self, part: &str) {
        eventually(&format!("it says {part:?}"), || {
            assert!(self.child.try_wait().unwrap().is_none(), "it ended early: {}", self.printed());
            self.printed().contains(part)
        });
    }

    /// Waits for its end with this code, and returns all that it printed.
    #[track_caller]
    fn ends(mut self, code: i32) -> String {
        let status = eventually_some("it ends", || self.child.try_wait().unwrap());
        assert_eq!(status.code(), Some(code), "{}", self.printed());
        self.printed()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// `baton` in a namespace, with arguments that hold no spaces.
fn baton(ns: &Namespace, line: &str) -> Program {
    ns.baton(&line.split(' ').collect::<Vec<_>>())
}

fn spawn(ns: &Namespace, line: &str) -> Background {
    Background::start(ns, baton(ns, line))
}
