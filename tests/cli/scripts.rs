//! What `validate` says of scripts.

use serde_json::{Value, json};

use super::{command, run};

/// The messages about a Task with this script, on a machine whose programs are on this path.
fn warnings(script: &str, path: &str) -> Vec<String> {
    let spec = json!({"commands": [{"name": "a", "image": "busybox", "script": script}]});
    let task = json!({"apiVersion": "baton.run/v1alpha1", "kind": "Task", "metadata": {"name": "t"}, "spec": spec});
    let ran = run(command("validate -f - -o json").env("PATH", path), task.to_string().as_bytes());
    assert_eq!(ran.code, 0, "{ran}");
    let findings = ran.out.parse::<Value>().unwrap()["findings"].take();
    let message = |finding: &Value| {
        assert_eq!([&finding["severity"], &finding["field"]], ["warning", "spec.commands[0].script"]);
        finding["message"].as_str().unwrap().to_owned()
    };
    findings.as_array().unwrap().iter().map(message).collect()
}

#[test]
fn a_script_that_cannot_run_as_meant_gets_a_warning() {
    for (script, part) in [
        ("echo a\nif true; then\necho b\ndone\n", "line 4: syntax error near unexpected token `done'"),
        ("echo 'open", "matching `''"),
        ("\n#!/usr/bin/env bash\nfor a in b; do\n", "unexpected end of file"),
        ("cat <<END\n  text\n  END\necho done\n", "here-document"),
        ("# Licence\n\n#!/usr/bin/python3\n", "line 3 starts with #!"),
        ("#!/usr/bin/python3\na = 1\nb = 2\r\nc = 3\n", "line 3 ends with CRLF"),
    ] {
        let found = warnings(script, env!("PATH"));
        assert!(found.len() == 1 && found[0].contains(part), "{script:?}: {found:?}");
    }
}

#[test]
fn a_sound_script_gets_none_and_is_not_run() {
    let folder = tempfile::tempdir().unwrap();
    for script in [
        &format!("touch {0}/ran; : $(touch {0}/ran) <(touch {0}/ran)", folder.path().display()),
        "a=(1 2); [[ ${a[0]} =~ ^(1|2)$ ]] && cat <<<x &>>log; function f { :; }",
        "#!/bin/bash\nshopt -s extglob\nrm !(keep)\ncase $1 in a) ;;& esac\n",
        "\u{feff}#!/bin/sh\r\nif true; then\r\n  :\r\nfi\r\n",
        "  #!/bin/sh\n  cat <<END\n  #!/bin/sh\n  END\n",
        "#!/usr/bin/env python3\nprint('(')\n",
        "#!/bin/zsh\nfor a (1 2) echo $a\n",
    ] {
        assert_eq!(warnings(script, env!("PATH")), [""; 0], "{script:?}");
    }
    assert!(!folder.path().join("ran").exists());
    let examples = run(command("validate -f ../../../examples -f ../../../templates").env("PATH", env!("PATH")), b"");
    assert!(examples.out.contains("no errors") && !examples.err.contains("warning"), "{examples}");
}

#[test]
fn without_bash_only_scripts_for_sh_are_parsed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    assert_eq!(warnings("if", path), [""; 0]);
    std::os::unix::fs::symlink("/bin/sh", folder.path().join("sh")).unwrap();
    assert_eq!(warnings("if", path).len(), 1);
    assert_eq!(warnings("#!/bin/bash\nif", path), [""; 0]);
}

/// On Windows, `bash` may be a launcher for a Linux that is not installed, or one that greets on standard error.
#[test]
fn a_shell_that_complains_of_every_script_is_not_asked() {
    let folder = tempfile::tempdir().unwrap();
    // `sleep` stands in for it, because it complains of `-n`.
    std::os::unix::fs::symlink("/bin/sleep", folder.path().join("sh")).unwrap();
    assert_eq!(warnings("true", folder.path().to_str().unwrap()), [""; 0]);
}
