//! The `preStop` hook that makes a stop visible in a pod's status.
//!
//! A program may exit with 0 on TERM, and after some evictions nothing in its pod then tells that from a success.
//! The kubelet runs this hook before it sends TERM, and the hook adds a line to `main`'s termination message.

use serde_json::{Value, json};

use super::script::file_name;
use crate::agent::layout::{self, STOP_MARK, TERMINATION_LOG};

/// The hook's program where `main` does not run under the agent.
const SHELL: &str = "sh";

/// Gives `main` the hook.
pub fn attach(main: &mut Value) {
    let wrapper = layout::wrapper();
    let program = main["command"][0].as_str().unwrap_or_default();
    let command = if program == wrapper {
        json!([wrapper, "mark-stop", layout::ROOT])
    } else {
        // A shell that starts `main` is there whatever `PATH` says. Variables are not expanded in a hook.
        let shell = if is_shell(program) && !program.contains('$') { program } else { SHELL };
        json!([shell, "-c", format!("echo {STOP_MARK} >>{TERMINATION_LOG}")])
    };
    main["lifecycle"] = json!({"preStop": {"exec": {"command": command}}});
}

/// Whether a container with this command certainly has the program of its hook: it is started by the same one.
pub fn is_dependable(command: &[String], hook: &[String]) -> bool {
    let is_baton_s = |program: &&String| is_shell(program) || **program == layout::wrapper();
    hook.first().filter(is_baton_s).is_some_and(|program| command.first() == Some(program))
}

fn is_shell(program: &str) -> bool {
    file_name(program) == SHELL
}
