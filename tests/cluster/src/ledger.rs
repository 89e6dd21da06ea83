//! What ran, as the commands themselves wrote it down.

use std::{
    fs::{self, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use serde_json::{Value, json};

use crate::{eventually, scratch};

/// A folder of the node, at `/ledger` in commands, that gives them two programs:
///
/// - `note [WORD...]` adds a line to the ledger, by default the command's name.
/// - `hold GATE` waits until the test opens that gate.
pub struct Ledger {
    /// The folder, as the test sees it.
    pub folder: PathBuf,
}

impl Ledger {
    pub(crate) fn new(name: &str) -> Self {
        let ledger = Self { folder: scratch(name) };
        fs::set_permissions(&ledger.folder, Permissions::from_mode(0o777)).unwrap();
        ledger.write("lines", "");
        ledger.write("note", "#!/bin/sh\nprintf '%s\\n' \"${*:-$BATON_COMMAND}\" >>/ledger/lines\n");
        ledger.write("hold", "#!/bin/sh\nuntil [ -e \"/ledger/$1.open\" ]; do sleep 0.3; done\n");
        ledger
    }

    /// A Task's `defaults`: busybox, with the ledger and its programs, and quick to stop.
    pub fn defaults(&self) -> Value {
        json!({
            "image": "busybox:1.35",
            "env": [{"name": "PATH", "value": "/bin:/ledger"}],
            "volumeMounts": [{"name": "ledger", "mountPath": "/ledger"}],
            "pod": {
                "terminationGracePeriodSeconds": 1,
                "volumes": [{"name": "ledger", "hostPath": {"path": self.folder, "type": "Directory"}}],
            },
        })
    }

    /// The lines so far, in order.
    pub fn lines(&self) -> Vec<String> {
        String::from_utf8(self.read("lines")).unwrap().lines().map(String::from).collect()
    }

    /// The lines so far, for when their order is free.
    pub fn sorted(&self) -> Vec<String> {
        let mut lines = self.lines();
        lines.sort();
        lines
    }

    /// The rest of each line whose first word is this one, such as a Task's name.
    pub fn lines_of(&self, word: &str) -> Vec<String> {
        let start = format!("{word} ");
        self.lines().iter().filter_map(|line| line.strip_prefix(&start)).map(String::from).collect()
    }

    /// Adds a line of the test's own, to mark a moment.
    pub fn note(&self, line: &str) {
        let mut file = fs::OpenOptions::new().append(true).open(self.folder.join("lines")).unwrap();
        file.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// The most commands that were between their lines `in` and `out` at one time.
    pub fn most_at_once(&self) -> i32 {
        let running = self.lines().into_iter().scan(0, |running, line| {
            *running += i32::from(line == "in") - i32::from(line == "out");
            Some(*running)
        });
        running.max().unwrap_or(0)
    }

    /// Waits for a line.
    #[track_caller]
    pub fn wait(&self, line: &str) {
        eventually(&format!("the ledger has {line:?}"), || self.lines().iter().any(|noted| noted == line));
    }

    /// Lets every `hold` of this gate go on, now and later.
    pub fn open(&self, gate: &str) {
        self.write(&format!("{gate}.open"), "");
    }

    /// Reads a file that a command wrote.
    #[track_caller]
    pub fn read(&self, file: &str) -> Vec<u8> {
        fs::read(self.folder.join(file)).unwrap()
    }

    /// Writes a file that any command may read, write and run.
    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        let path = self.folder.join(file);
        fs::write(&path, content).unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o777)).unwrap();
    }
}
