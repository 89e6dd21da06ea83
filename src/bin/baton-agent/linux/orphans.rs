//! The processes that a command leaves behind when a signal kills it.

use std::collections::HashSet;
use std::fs;

use rustix::process::{Pid, WaitOptions, getpid, wait};

/// Calls `stop` once for each child of this process, now or later, and returns when all have ended.
///
/// A process becomes such a child only when its parent has ended, so a parent that passes a signal on is not
/// overtaken.
pub fn stop_all(stop: impl Fn(Pid)) {
    let mut stopped = HashSet::new();
    loop {
        children().filter(|child| stopped.insert(*child)).for_each(&stop);
        if wait(WaitOptions::empty()).is_err() {
            return;
        }
    }
}

fn children() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = entries.filter_map(|entry| pid(entry.file_name().to_str()?));
    processes.filter(|process| parent(*process) == Some(getpid()))
}

fn parent(process: Pid) -> Option<Pid> {
    let status = fs::read(format!("/proc/{}/status", process.as_raw_pid())).ok()?;
    pid(String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix("PPid:"))?.trim())
}

fn pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok()?)
}
