//! Scripts in a real container: the forms in which they are saved, and how they are stopped.

use baton_cluster_tests::*;

/// A program that needs some of its grace period. It notes each TERM, and then its end.
const PROGRAM: &str = r#"#!/bin/sh
trap 'note $BATON_COMMAND TERM' TERM
note $BATON_COMMAND up
sleep 999 & wait
sleep 1
note $BATON_COMMAND done
"#;

#[test]
fn a_program_that_a_script_runs_gets_term_and_its_grace() {
    let ns = Namespace::new();
    ns.ledger.write("program", PROGRAM);
    let task = ns.task(
        "stopped",
        r##"
        defaults: {pod: {terminationGracePeriodSeconds: 40}}
        commands:
          - {name: bare, script: "program\nnote $BATON_COMMAND went on"}
          - {name: output, script: "program\nnote $BATON_COMMAND went on", outputs: &o [{name: o}]}
          - {name: deleted, script: "#!/bin/sh\nprogram\nnote $BATON_COMMAND went on"}
          - {name: inline, command: [sh, -c, "program; note $BATON_COMMAND went on"], outputs: *o}"##,
    );
    let commands = ["bare", "output", "deleted", "inline"];
    commands.iter().for_each(|command| ns.ledger.wait(&format!("{command} up")));
    assert_eq!(items(&task.pod("bare")["spec"]["containers"]).len(), 1, "no outputs, so no agent");
    ns.delete("pods", name(&task.pod("deleted")));
    task.command_reason("deleted", "Disruption");
    task.request("cancel", "1");
    assert_commands(&task.ends(1, "Cancelled"), &["bare Cancelled", "output Cancelled", "inline Cancelled"]);
    assert_eq!(commands.map(|command| ns.ledger.lines_of(command)), [["up", "TERM", "done"]; 4]);
}

#[test]
fn a_script_runs_as_it_was_meant_or_the_cause_is_named() {
    let ns = Namespace::new();
    let task = ns.task(
        "saved",
        r##"
        commands:
          - {name: helm, script: "\n#!/bin/awk -f\nBEGIN { system(\"note\") }\n"}
          - {name: windows, script: "\uFEFF#!/bin/sh\r\nif true; then\r\n  note\r\nfi\r\n"}
          - {name: no-bash, script: "#!/bin/bash\nnote"}
          - {name: no-ruby, script: "#!/usr/bin/ruby\nputs 1"}
          - {name: no-perl, script: "#!/usr/bin/perl\nprint 1", outputs: [{name: o}]}"##,
    );
    let status = task.fails(1);
    assert_eq!(ns.ledger.sorted(), ["helm", "windows"]);
    assert_mentions(message(&status, "no-bash"), &["/bin/bash"]);
    assert_mentions(message(&status, "no-ruby"), &["/usr/bin/ruby"]);
    assert_mentions(message(&status, "no-perl"), &["/usr/bin/perl"]);
}
