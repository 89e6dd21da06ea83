//! A command's `script`: the file that it becomes, and the `command` that runs it.

use std::sync::LazyLock;

/// The shells that have the syntax of `sh`, or add to it.
const SHELLS: [&str; 7] = ["sh", "ash", "bash", "dash", "ksh", "mksh", "zsh"];

/// The shell program that runs a script and passes a stop on to its processes. Each input Secret has a copy, so
/// this one has no comments or indentation.
pub static LAUNCHER: LazyLock<String> = LazyLock::new(|| {
    let lines = include_str!("launcher.sh").lines().map(str::trim_start);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).flat_map(|line| [line, "\n"]).collect()
});

/// A script, without what an editor or a template put in the way of running it.
pub struct Script {
    text: String,
}

impl Script {
    /// Reads a script as it is in the spec.
    pub fn new(written: &str) -> Self {
        let text = with_unix_line_ends(written);
        let trimmed = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if !trimmed.starts_with("#!") {
            return Self { text: text.trim_start_matches('\u{feff}').into() };
        }
        let before = &text[..text.len() - trimmed.len()];
        let indentation = &before[before.trim_end_matches([' ', '\t']).len()..];
        Self { text: unindented(trimmed, indentation) }
    }

    /// The content of its file.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The program and the options of its `#!` line. It is empty if there is none.
    fn interpreter(&self) -> Vec<&str> {
        let line = self.text.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or_default().trim();
        let Some((program, options)) = line.split_once([' ', '\t']) else { return line.split_whitespace().collect() };
        let options = options.trim_start();
        // Linux passes all options as one word. A shell never understands that, and `env` only after `-S`.
        let name = file_name(program);
        if SHELLS.contains(&name) || name == "env" && !options.starts_with('-') {
            line.split_whitespace().collect()
        } else {
            vec![program, options]
        }
    }

    /// The name of the program that reads it, such as `sh` or `python3`.
    pub fn language(&self) -> &str {
        let words = self.interpreter().into_iter().flat_map(str::split_whitespace);
        let mut programs = words.filter(|word| !word.starts_with('-') && !word.contains('=')).map(file_name);
        programs.find(|name| *name != "env").unwrap_or("sh")
    }

    /// The shell that runs the [`LAUNCHER`]. There is none for an interpreter that an image can have without a shell.
    pub fn launcher_shell(&self) -> Option<&str> {
        let Some(&program) = self.interpreter().first() else { return Some("sh") };
        match file_name(program) {
            "sh" => Some(program),
            name if name == "env" || SHELLS.contains(&name) => Some("/bin/sh"),
            _ => None,
        }
    }

    /// The command line that runs its file at `path`. `launcher` has the arguments that make a shell run the launcher.
    ///
    /// The interpreter is spelled out, since the error for a `#!` line that names a missing one blames the script.
    pub fn command<'a>(&'a self, launcher: &[&'a str], path: &'a str) -> Vec<&'a str> {
        let mut command = Vec::new();
        if let Some(shell) = self.launcher_shell() {
            command.push(shell);
            command.extend(launcher);
        }
        match self.interpreter()[..] {
            [] => command.push("--default-shell"),
            ref interpreter => command.extend(interpreter),
        }
        command.push(path);
        command
    }
}

/// The last part of a path.
pub(super) fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// A CRLF here and there in a script with LF is left alone, since it may be data, such as an HTTP request.
fn with_unix_line_ends(text: &str) -> String {
    let (line_ends, windows_line_ends) = (text.matches('\n').count(), text.matches("\r\n").count());
    let first_is_windows = text.trim_start().split('\n').next().is_some_and(|line| line.ends_with('\r'));
    if line_ends == 0 && first_is_windows {
        text.replace('\r', "\n")
    } else if first_is_windows || windows_line_ends * 2 > line_ends {
        text.strip_suffix('\r').unwrap_or(text).replace("\r\n", "\n")
    } else {
        text.into()
    }
}

/// Removes the indentation that the first line has lost from the other lines, if they all have it.
fn unindented(text: &str, indentation: &str) -> String {
    let lines = || text.split_inclusive('\n');
    if lines().skip(1).all(|line| line.starts_with(indentation) || line.trim().is_empty()) {
        lines().map(|line| line.strip_prefix(indentation).unwrap_or(line)).collect()
    } else {
        text.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_form_in_which_a_script_was_saved_makes_no_difference() {
        let meant = "#!/bin/python3\nif a:\n  b\n\nc\n";
        for written in [
            meant,
            "\n#!/bin/python3\nif a:\n  b\n\nc\n",
            "\u{feff}#!/bin/python3\r\nif a:\r\n  b\r\n\r\nc\r\n",
            "\n\u{feff}#!/bin/python3\r\nif a:\n  b\n\nc\n",
            "#!/bin/python3\nif a:\r\n  b\r\n\r\nc\r\n",
            "#!/bin/python3\rif a:\r  b\r\rc\r",
            " \n\t#!/bin/python3\n\tif a:\n\t  b\n\n\tc\n",
            "  #!/bin/python3\nif a:\n  b\n\nc\n",
        ] {
            assert_eq!(Script::new(written).text(), meant, "{written:?}");
        }
        assert_eq!(Script::new("\u{feff}a\r\nb\r").text(), "a\nb");
    }

    #[test]
    fn anything_else_is_kept_byte_for_byte() {
        for written in ["", "\n  a\n  b", "nc <<END\nGET / HTTP/1.0\r\n\r\nEND\n", "tr -d '\r'", "# a\n#!/bin/awk\n"] {
            assert_eq!(Script::new(written).text(), written);
        }
    }

    #[test]
    fn the_first_line_chooses_the_command() {
        for (written, language, command) in [
            ("a", "sh", "sh|launcher|--default-shell|path"),
            ("#!\na", "sh", "sh|launcher|--default-shell|path"),
            ("#! /busybox/sh \na", "sh", "/busybox/sh|launcher|/busybox/sh|path"),
            ("#!/bin/bash -eu -o pipefail", "bash", "/bin/sh|launcher|/bin/bash|-eu|-o|pipefail|path"),
            ("#!/usr/bin/env python3 -u", "python3", "/bin/sh|launcher|/usr/bin/env|python3|-u|path"),
            ("#!/usr/bin/env -S A='b' bash -e", "bash", "/bin/sh|launcher|/usr/bin/env|-S A='b' bash -e|path"),
            ("#!/usr/bin/perl\t-w -T", "perl", "/usr/bin/perl|-w -T|path"),
            ("#!/nodejs/bin/node", "node", "/nodejs/bin/node|path"),
        ] {
            let script = Script::new(written);
            assert_eq!((script.language(), &*script.command(&["launcher"], "path").join("|")), (language, command));
        }
    }
}
