//! What a handler is told of its run.

use serde_json::{Value, json};

use crate::{
    server::{list, text},
    sim::{Sim, key},
};

/// The `BATON_OUTCOME` of the last command that started, and the file at its `BATON_REPORT`.
fn told(sim: &Sim) -> (String, String) {
    let start = sim.kubernetes.ledger.starts.last().unwrap();
    let (folder, file) = start.env["BATON_REPORT"].rsplit_once('/').unwrap();
    let pod = sim.server().objects[&key("Job", &start.job)]["spec"]["template"]["spec"].clone();
    let find = |entries: &Value, field: &str, value: &str| {
        list(entries).iter().find(|entry| entry[field] == value).unwrap().clone()
    };
    let containers = list(&pod["containers"]).iter().chain(list(&pod["initContainers"]));
    let mounts = Vec::from_iter(containers.map(|container| find(&container["volumeMounts"], "mountPath", folder)));
    let secret = &find(&pod["volumes"], "name", &text(&mounts[0]["name"]))["secret"];
    let entry = text(&find(&secret["items"], "path", file)["key"]);
    (start.env["BATON_OUTCOME"].clone(), sim.secret(&text(&secret["secretName"]), &entry).unwrap())
}

#[test]
fn a_handler_is_told_the_outcome_so_far_and_how_each_command_ended() {
    let (fail, hang) = ("args: ['9']", "args: ['0', '9999']");
    for (settings, work, run_on, cancel, outcome) in [
        ("", "", "Always", false, "Succeeded"),
        ("", &format!("{fail}, allowFailure: true"), "Always", false, "Succeeded"),
        ("", fail, "Always", false, "Failed"),
        ("", fail, "Failure", false, "Failed"),
        ("timeout: 10s", hang, "Failure", false, "Failed"),
        ("", hang, "Always", true, "Cancelled"),
    ] {
        let mut sim = Sim::stormy();
        let pod = "{initContainers: [{name: init, image: image}], sidecars: [{name: side, image: image}]}";
        let handler = format!("{{name: tell, runOn: {run_on}, forEach: {{items: [x, z]}}, pod: {pod}}}");
        sim.apply("t", &format!("{settings}\ncommands: [{{name: work, {work}}}, {handler}]"));
        sim.run_for(5);
        if cancel {
            sim.request("t", "cancel", "1");
        }
        sim.settle();
        assert_eq!(sim.ran(), "work tell tell");
        let (variable, report) = told(&sim);
        let status = sim.status("t");
        assert_eq!([json!(variable), json!(status.run.unwrap().outcome)], [outcome; 2]);
        let work = &status.commands["work"];
        let reason = work.reason.map(|reason| reason.to_string()).unwrap_or_default();
        let commands = json!({
            "work": {"phase": work.phase, "reason": reason, "message": work.message},
            "tell": {"phase": "Running", "reason": "", "message": ""},
        });
        let expected = json!({"outcome": outcome, "commands": commands, "truncated": false});
        assert_eq!(report.parse::<Value>().unwrap(), expected);

        let of_work = &sim.kubernetes.ledger.starts[0].env;
        assert_eq!(of_work["BATON_NAMESPACE"], "ns");
        assert!(!of_work.contains_key("BATON_OUTCOME") && !of_work.contains_key("BATON_REPORT"));
    }
}

#[test]
fn a_report_takes_only_the_room_that_the_script_and_inputs_leave() {
    for (room, listed) in [(500_000, 1000..=1000), (1000, 1..=9), (0, 0..=0)] {
        let mut sim = Sim::brisk();
        sim.put_secret("large", "key", &"x".repeat(1024 * 1024 - room - 1));
        let skipped = (0..998).map(|index| json!({"name": format!("c{index:062}"), "dependsOn": ["work"]}));
        let input = json!({"name": "large", "as": "File", "secret": {"name": "large", "key": "key"}});
        let handler = json!({"name": "tell", "runOn": "Always", "script": ":", "inputs": [input]});
        let commands = Vec::from_iter(skipped.chain([json!({"name": "work", "args": ["9"]}), handler]));
        sim.apply_value("t", json!({"commands": commands}));
        sim.settle();
        assert_eq!(sim.ran(), "work tell", "{}", sim.status("t").message);
        let (outcome, report) = told(&sim);
        assert!(outcome == "Failed" && report.len() <= room);
        if room > 0 {
            let report = report.parse::<Value>().unwrap();
            let count = report["commands"].as_object().unwrap().len();
            assert!(listed.contains(&count), "{count}");
            assert_eq!(report["truncated"], count < 1000);
            assert_eq!(report["commands"]["work"]["message"], "exit code 1");
        }
    }
}
