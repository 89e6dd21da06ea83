//! The wrapper of one step: it waits for its turn, runs the step's program, and tells the coordinator how that ended.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result};
use baton_operator::agent::{envelope::Sealed, layout};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGCHLD, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::raise;

use super::collect::Collector;
use super::wrapper::{self, KILLED_BY_SIGNAL};
use super::{add_to_message, complain, socket};

/// How a step ended.
#[derive(Default, Serialize, Deserialize)]
pub struct StepResult {
    pub code: u8,
    /// It was told to stop, so it has not succeeded, whatever its exit code.
    pub was_stopped: bool,
    /// The command's outputs as they are after this step.
    pub outputs: Option<Sealed>,
}

enum Turn {
    Given,
    /// An earlier step failed, or the coordinator is gone.
    Refused,
    Stopped,
}

/// Returns the exit code of the step's program, or 0 if it is skipped.
pub fn run(
    root: &Path,
    collector: Option<&Collector>,
    position: u8,
    program: &OsStr,
    arguments: &[OsString],
) -> Result<u8> {
    let mut signals = wrapper::catch_signals()?;
    let mut coordinator =
        UnixStream::connect(socket::path(root, layout::STEPS_SOCKET)).context("cannot reach the container main")?;
    coordinator.write_all(&[position])?;
    let result = match await_turn(coordinator.try_clone()?, &mut signals) {
        Turn::Refused => return add_to_message("skipped").map(|()| 0).context("cannot write the termination message"),
        Turn::Stopped => StepResult { code: (KILLED_BY_SIGNAL + SIGTERM) as u8, was_stopped: true, outputs: None },
        Turn::Given => {
            let ended = wrapper::run_program(collector, program, arguments, &mut signals)?;
            let outputs = collector.and_then(|it| it.seal_with(ended.stdout).inspect_err(complain).ok());
            StepResult { code: ended.code, was_stopped: ended.signals.contains(&SIGTERM) || is_marked(), outputs }
        }
    };
    if let Err(error) = coordinator.write_all(&postcard::to_vec(&result)?).context("cannot reach the container main") {
        complain(&error);
    }
    // Left for this process's exit to close, which is what the coordinator waits for.
    std::mem::forget(coordinator);
    Ok(result.code)
}

fn await_turn(mut coordinator: UnixStream, signals: &mut Signals) -> Turn {
    let (on_answer, answer) = mpsc::channel();
    thread::spawn(move || {
        let _ = on_answer.send(if coordinator.read_exact(&mut [0]).is_ok() { Turn::Given } else { Turn::Refused });
        // It wakes the loop below, and means nothing else to a process without children.
        raise(SIGCHLD)
    });
    loop {
        if signals.wait().any(|signal| signal == SIGTERM) || is_marked() {
            return Turn::Stopped;
        }
        if let Ok(turn) = answer.try_recv() {
            return turn;
        }
    }
}

/// An image can have any signal as its `STOPSIGNAL`. The `preStop` hook runs before each.
fn is_marked() -> bool {
    fs::read(layout::TERMINATION_LOG).is_ok_and(|message| String::from_utf8_lossy(&message).contains(layout::STOP_MARK))
}
