//! The CLI builds on macOS and Windows. CI builds it there; this finds the usual mistakes without another machine.

use std::{fs, path::Path};

use regex::Regex;
use walkdir::WalkDir;

/// The agent and `signals.rs` have a version for each system.
const EXEMPT: [&str; 2] = ["src/bin/baton-agent", "src/operator/signals.rs"];

/// Paths into the modules and crates that some system lacks, also inside a nested `use`.
const NOT_EVERYWHERE: &str = r"\b(unix|linux|fd|libc|rustix|signal_hook|nix)::|::(unix|linux|fd)\b|\bUnix[A-Z]";

#[test]
fn only_the_agent_uses_what_some_system_lacks() {
    let not_everywhere = Regex::new(NOT_EVERYWHERE).unwrap();
    let files = WalkDir::new("src").into_iter().map(|entry| entry.unwrap().into_path());
    let (mut in_exempt_files, mut elsewhere) = (0, Vec::new());
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "rs")) {
        let found = code_lines_matching(&file, &not_everywhere);
        match EXEMPT.iter().any(|exempt| file.starts_with(exempt)) {
            true => in_exempt_files += found.len(),
            false => elsewhere.extend(found),
        }
    }
    assert!(in_exempt_files > 0, "the pattern does not even match the agent");
    assert_eq!(elsewhere, [""; 0], "this would not build on macOS or on Windows");
}

fn code_lines_matching(file: &Path, pattern: &Regex) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap();
    let code = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.starts_with("//"));
    let found = code.filter(|(_, line)| pattern.is_match(line));
    found.map(|(number, line)| format!("{}:{number}: {line}", file.display())).collect()
}
