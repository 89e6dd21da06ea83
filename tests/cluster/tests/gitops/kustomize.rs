//! The component in `integrations/kustomize`, and `examples/kustomize`.

use std::fs;

use baton_cluster_tests::{Namespace, Program, Value, assert_mentions, json, kubectl, name, root, text, yaml};

use crate::read;

/// How the paths end that name an image or an object, each with a name in the kustomization below.
const REFERENCES: [(&str, &str); 17] = [
    ("/include/template", "template"),
    ("/image", "image"),
    ("/secret/name", "secret"),
    ("/secret/secretName", "secret"),
    ("/secretKeyRef/name", "secret"),
    ("/envFrom/secretRef/name", "secret"),
    ("/imagePullSecrets/name", "secret"),
    ("/configMap/name", "config"),
    ("/configMapKeyRef/name", "config"),
    ("/configMapRef/name", "config"),
    ("/claimName", "claim"),
    ("/serviceAccountName", "account"),
    ("/priorityClassName", "class"),
    ("/dependsOn/task", "task"),
    ("/inputs/output/task", "task"),
    ("/forEach/output/task", "task"),
    ("/object/name", "deployment"),
];

/// A value with every such reference that the schema allows, and nothing else.
fn references(schema: &Value, path: &str) -> Option<Value> {
    match text(&schema["type"]) {
        "array" => references(&schema["items"], path).map(|item| json!([item])),
        // A Ceph image, not a container's.
        _ if path.ends_with("/rbd/image") => None,
        "string" => REFERENCES.iter().find(|(end, _)| path.ends_with(end)).map(|(_, it)| format!("old-{it}").into()),
        _ => {
            let inner =
                |(key, schema): (&String, _)| Some((key.clone(), references(schema, &format!("{path}/{key}"))?));
            let fields = serde_json::Map::from_iter(schema["properties"].as_object()?.iter().filter_map(inner));
            (!fields.is_empty()).then(|| fields.into())
        }
    }
}

#[test]
fn the_component_reaches_every_reference_of_the_schema() {
    let ns = Namespace::new();
    let object = |version, kind, name| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}});
    let with_references = |crd: &str, kind, name| {
        let schema = &yaml(&read(crd))["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let mut object = object("baton.run/v1alpha1", kind, name);
        object["spec"] = references(&schema["properties"]["spec"], "").unwrap();
        object
    };
    let task = with_references("crds/tasks.yaml", "Task", "all");
    let template = with_references("crds/tasktemplates.yaml", "TaskTemplate", "old-template");
    let objects = [
        task.clone(),
        template.clone(),
        object("baton.run/v1alpha1", "Task", "old-task"),
        object("apps/v1", "Deployment", "old-deployment"),
        object("v1", "PersistentVolumeClaim", "old-claim"),
        object("v1", "ServiceAccount", "old-account"),
        object("scheduling.k8s.io/v1", "PriorityClass", "old-class"),
    ];
    let kustomization = json!({
        "resources": ["all.yaml"], "components": ["kustomize"], "namePrefix": "new-",
        "images": [{"name": "old-image", "newName": "new-old-image"}],
        "secretGenerator": [{"name": "old-secret", "literals": ["a=b"]}],
        "configMapGenerator": [{"name": "old-config", "literals": ["a=b"]}],
    });
    ns.ledger.write("all.yaml", objects.map(|it| it.to_string()).join("\n---\n"));
    ns.ledger.write("kustomization.yaml", kustomization.to_string());
    Program::new("cp").args(["-r"]).args([&root().join("integrations/kustomize"), &ns.ledger.folder]).ok();

    let built = Vec::from_iter(kubectl(&["kustomize"]).args([&ns.ledger.folder]).ok().split("\n---\n").map(yaml));
    let named = |start: &str| built.iter().find(|it| name(it).starts_with(start)).unwrap();
    for original in [task, template] {
        let mut expected = original["spec"].to_string().replace("old-", "new-old-");
        for generated in ["new-old-secret", "new-old-config"] {
            expected = expected.replace(generated, name(named(&format!("{generated}-"))));
        }
        assert_eq!(
            named(&format!("new-{}", name(&original)))["spec"],
            serde_json::from_str::<Value>(&expected).unwrap()
        );
    }
}

#[test]
fn the_example_shares_a_command_and_runs_again_for_new_content() {
    let ns = Namespace::new();
    let (check, menu) = (ns.named("shop-check"), ns.named("shop-menu"));
    let chat = ns.task("chat", r#"commands: [{name: listen, script: 'note up; nc -ll -p 8080 -e /ledger/answer'}]"#);
    ns.ledger.write(
        "answer",
        "#!/bin/sh\nread -r -d '}' body; note \"${body##*{}\"; printf 'HTTP/1.0 200 OK\\r\\n\\r\\n'\n",
    );
    ns.kubectl(&["apply", "-k", "examples/kustomize"]).ok();
    menu.succeeds(1);
    assert_eq!(ns.get("configmaps", "menu")["data"]["menu.txt"], "coffee costs 5\ntea costs 4\n");
    assert_eq!(check.logs("notify"), [format!("{}/shop-check, run 1: Succeeded\n", ns.name)]);
    assert_eq!(menu.logs("notify"), [format!("{}/shop-menu, run 1: Succeeded\n", ns.name)]);

    ns.ledger.wait("up");
    let pod = ns.wait("pods", name(&chat.pod("listen")), "have an address", |pod| pod["status"]["podIP"].is_string());
    Program::new("cp").args(["-r", "examples", "integrations"]).args([&ns.ledger.folder]).ok();
    let copy = ns.ledger.folder.join("examples/kustomize");
    let webhook = format!("'WEBHOOK=http://{}:8080/'", text(&pod["status"]["podIP"]));
    fs::write(
        copy.join("kustomization.yaml"),
        read("examples/kustomize/kustomization.yaml").replace("WEBHOOK=", &webhook),
    )
    .unwrap();
    fs::write(copy.join("prices.csv"), "tea,free\n").unwrap();
    ns.kubectl(&["apply", "-k"]).args([copy]).ok();
    check.fails(2);
    assert_mentions(&menu.reason("DependencyFailed"), &["shop-check"]);
    let posted = format!(r#""text": "{}/shop-check, run 2: Failed (prices failed)""#, ns.name);
    assert_eq!(ns.ledger.lines(), ["up", &posted]);
}

#[test]
fn the_shared_command_says_that_a_task_was_cancelled() {
    let ns = Namespace::new();
    ns.config_map("chat", json!({"WEBHOOK": ""}));
    let mut notify = yaml(&read("examples/kustomize/notify.yaml"))[0]["value"].take();
    notify["image"] = "busybox:1.35".into();
    let task =
        ns.task("shop", &json!({"commands": [{"name": "work", "script": "note; sleep 999"}, notify]}).to_string());
    ns.ledger.wait("work");
    task.request("cancel", "1");
    task.ends(1, "Cancelled");
    assert_eq!(task.logs("notify"), [format!("{}/shop, run 1: Cancelled\n", ns.name)]);
}
