//! `examples/maintenance.yaml`, with the real kubectl.

use baton_cluster_tests::{Namespace, assert_commands, json};

use crate::{apply, load_images};

#[test]
fn the_deployment_is_stopped_for_the_work_and_comes_back_however_that_ends() {
    load_images();
    let ns = Namespace::new();
    let replicas = || ns.get("deployments", "web")["spec"]["replicas"].take();
    apply(&ns, "maintenance");
    let task = ns.named("maintenance");
    task.succeeds(1);
    assert_eq!(replicas(), 2);

    let mut work = ns.ledger.defaults();
    (work["name"], work["dependsOn"]) = (json!("compact"), json!(["scale-down"]));
    work["script"] = json!("note run $BATON_RUN; hold go");
    task.edit(json!({"commands": [work]}));
    ns.ledger.wait("run 2");
    assert_eq!((replicas(), ns.list("pods", "app=web").iter().filter(is_running).count()), (json!(0), 0));
    task.request("cancel", "2");
    assert_commands(&task.ends(2, "Cancelled"), &["scale-up Succeeded"]);
    assert_eq!(replicas(), 2);

    task.request("resume", "now");
    ns.ledger.wait("run 3");
    assert_eq!(replicas(), 0);
    ns.ledger.open("go");
    task.succeeds(3);
    assert_eq!(replicas(), 2);
}

fn is_running(pod: &&baton_cluster_tests::Value) -> bool {
    pod["status"]["phase"] == "Running"
}
