//! What the programs in containers do.
//!
//! A container's `args` script it: how many attempts fail, and how many seconds each takes.

use std::collections::BTreeMap;

use baton_operator::{
    agent::envelope::{self, Found, Report},
    render::agent::KEY_ENTRY,
};
use data_encoding::BASE64;
use fastrand::Rng;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::Kubernetes;
use crate::{
    ledger::SECRET,
    server::{Server, key_of, list, text},
};

/// The line that a `preStop` hook adds to its container's termination message.
const TOLD_TO_STOP: &str = "baton.run/told-to-stop\n";

/// What a program does on TERM.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum OnTerm {
    /// It soon exits with 143 or, having shut down cleanly, with 0.
    #[default]
    EndsSoon,
    /// It soon exits with this code.
    Exits(i32),
    /// It takes nearly all its grace period, and exits with this code.
    Lingers(i32),
}

impl OnTerm {
    /// How long it goes on, and its exit code.
    pub(super) fn reaction(self, grace: SignedDuration, rng: &mut Rng) -> (SignedDuration, i32) {
        let soon = SignedDuration::from_millis(rng.i64(0..2000)).min(grace);
        match self {
            Self::EndsSoon => (soon, [0, 143][rng.usize(..2)]),
            Self::Exits(code) => (soon, code),
            Self::Lingers(code) => (soon.max(grace - SignedDuration::from_secs(1)), code),
        }
    }
}

pub fn failing_attempts(container: &Value) -> u32 {
    text(&container["args"][0]).parse().unwrap_or(0)
}

pub fn duration(container: &Value, rng: &mut Rng) -> SignedDuration {
    let seconds = text(&container["args"][1]).parse().unwrap_or(0);
    SignedDuration::from_secs(seconds) + SignedDuration::from_millis(rng.i64(0..500))
}

pub fn runs_the_agent(command: &Value) -> bool {
    text(&command[0]).starts_with("/baton")
}

impl Kubernetes {
    /// What a container's `preStop` hook adds to its termination message.
    pub(super) fn pre_stop(&self, container: &Value) -> &'static str {
        let command = &container["lifecycle"]["preStop"]["exec"]["command"];
        if command.is_array() && (!self.nodes.no_shell || runs_the_agent(command)) { TOLD_TO_STOP } else { "" }
    }

    /// The code that `main` exits with if it is left alone.
    pub(super) fn own_exit_code(&mut self, uid: &str, main: &Value) -> i32 {
        let start = self.ledger.in_pod(uid).unwrap();
        let spared = self.even_items_succeed && start.index.is_some_and(|index| index % 2 == 0);
        i32::from(start.attempt <= failing_attempts(main) && !spared)
    }

    /// Writes the logs of a command that has ended, and gives the agent's termination message.
    pub(super) fn write_outputs(&mut self, server: &mut Server, pod: &Value, code: i32, rng: &mut Rng) -> String {
        let name = text(&pod["metadata"]["name"]);
        let start = self.ledger.in_pod(&text(&pod["metadata"]["uid"])).unwrap();
        start.output = self.fixed_output.clone().unwrap_or_else(|| format!("{SECRET}{}", rng.u64(..)));
        if self.fixed_output.is_some() {
            let printed = format!("----- BEGIN OUTPUT -----\no={}\n----- END OUTPUT -----\n", start.output);
            server.logs.insert((name.clone(), "main".into()), printed);
        }
        let volume = list(&pod["spec"]["volumes"]).iter().find(|it| it["secret"]["items"][0]["key"] == KEY_ENTRY);
        let Some(key) = volume.and_then(|it| entry(server, pod, &it["secret"]["secretName"], KEY_ENTRY)) else {
            return String::new();
        };
        let list = json!([start.output, "second", "third"]).to_string();
        let values = [("o", format!("{}\n", start.output)), ("list", list)]
            .map(|(name, it)| (name.into(), Found::Value(it.into())));
        let written = if code == 0 { values.into() } else { BTreeMap::new() };
        let sealed = envelope::seal(&key.try_into().unwrap(), &Report::Outputs(written)).unwrap();
        server.logs.insert((name, "baton-agent".into()), sealed.log);
        if rng.u8(..4) == 0 && !self.whole_messages { "cut short".into() } else { sealed.message }
    }
}

/// A container's variables, unless a Secret is missing.
pub fn environment(server: &Server, pod: &Value, container: &Value) -> Option<BTreeMap<String, String>> {
    let variable = |variable: &Value| {
        let from = &variable["valueFrom"]["secretKeyRef"];
        let value = match variable["value"].as_str() {
            Some(value) => value.into(),
            None => String::from_utf8(entry(server, pod, &from["name"], &text(&from["key"]))?).unwrap(),
        };
        Some((text(&variable["name"]), value))
    };
    list(&container["env"]).iter().map(variable).collect()
}

fn entry(server: &Server, pod: &Value, secret: &Value, key: &str) -> Option<Vec<u8>> {
    let secret = server.objects.get(&("Secret".into(), key_of(pod).1, text(secret)))?;
    Some(BASE64.decode(secret["data"][key].as_str()?.as_bytes()).unwrap())
}
