//! A real mutating webhook, such as a service mesh or a queue installs.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    process::{Child, Stdio},
    sync::Arc,
    thread,
};

use data_encoding::BASE64;
use serde_json::{Value, json};

use crate::{Namespace, Program, api, cluster, eventually, items};

const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
/// The object whose dry run shows that the webhook is being called.
const PROBE: &str = "webhook-probe";

/// Patches the pods or the Jobs that are created in one namespace, until it is dropped.
pub struct Webhook {
    name: String,
    relay: Child,
}

impl Webhook {
    /// Starts one for `pods` or `jobs`, and waits until it is called. `mutate` gives the JSON Patch for an object,
    /// or the message that refuses it.
    pub fn start(ns: &Namespace, resource: &str, mutate: impl Fn(&Value) -> Value + Send + Sync + 'static) -> Self {
        let folder = &ns.ledger.folder;
        let listener = UnixListener::bind(folder.join("hook")).unwrap();
        let mutate = Arc::new(mutate);
        thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let mutate = mutate.clone();
                thread::spawn(move || answer(&stream, &*mutate));
            }
        });
        let (relay, port) = start_relay(folder);
        let webhook = Self { name: ns.name.clone(), relay };
        let settings = json!({
            "name": "test.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "clientConfig": {"url": format!("https://127.0.0.1:{port}"), "caBundle": BASE64.encode(&ns.ledger.read("tls.crt"))},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
            "rules": [{"apiGroups": ["", "batch"], "apiVersions": ["v1"], "resources": [resource], "operations": ["CREATE"]}],
        });
        api::create(CONFIGURATIONS, &json!({"metadata": {"name": webhook.name}, "webhooks": [settings]}));
        eventually("the webhook is called", || is_called(ns, resource));
        webhook
    }

    /// The same, for a function that edits the object in place.
    pub fn mutating(ns: &Namespace, resource: &str, edit: impl Fn(&mut Value) + Send + Sync + 'static) -> Self {
        Self::judging(ns, resource, move |object| {
            edit(object);
            Ok(())
        })
    }

    /// The same, for a function that may also refuse the object.
    pub fn judging(
        ns: &Namespace,
        resource: &str,
        edit: impl Fn(&mut Value) -> Result<(), &'static str> + Send + Sync + 'static,
    ) -> Self {
        Self::start(ns, resource, move |object| {
            let mut edited = object.clone();
            if let Err(refusal) = edit(&mut edited) {
                return refusal.into();
            }
            let replace = |field| json!({"op": "replace", "path": format!("/{field}"), "value": edited[field]});
            json!(["metadata", "spec"].map(replace))
        })
    }
}

/// A pod's containers and init containers.
pub fn containers_mut(pod: &mut Value) -> impl Iterator<Item = &mut Value> {
    let fields = pod["spec"].as_object_mut().into_iter().flatten();
    let lists = fields.filter(|(field, _)| ["initContainers", "containers"].contains(&field.as_str()));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}

impl Drop for Webhook {
    fn drop(&mut self) {
        // A failure here would hide the test's own.
        let _ = api::request("DELETE", &format!("{CONFIGURATIONS}/{}", self.name), "application/json", &Value::Null);
        let _ = self.relay.wait();
    }
}

/// Relays TLS from a free port on the node's loopback to the socket in the folder, and returns that port.
fn start_relay(folder: &Path) -> (Child, u16) {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=webhook \
        -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt";
    let mut openssl = Program::new("openssl").args(request.split_whitespace());
    openssl.command.current_dir(folder);
    openssl.ok();

    // The relay ends when its input is closed, so it cannot outlive the tests.
    let script = r#"cd "$0"
        socat -d -d -lf relay.log OPENSSL-LISTEN:0,bind=127.0.0.1,fork,verify=0,cert=tls.crt,key=tls.key UNIX-CONNECT:hook &
        until grep -s 'listening on' relay.log || ! kill -0 $!; do sleep 0.1; done
        echo; read -r _; kill $!"#;
    let mut shell = cluster(&["exec", "sh", "-c", script]).args([folder]).command;
    let mut relay = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let banner = BufReader::new(relay.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    (relay, banner.rsplit(':').next().unwrap().parse().expect("socat did not listen"))
}

/// Answers one AdmissionReview.
fn answer(mut stream: &UnixStream, mutate: &impl Fn(&Value) -> Value) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let headers = Vec::from_iter(reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let length = headers.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
    let review: Value = serde_json::from_reader(reader.take(length.unwrap_or(0)))?;

    let object = &review["request"]["object"];
    let patch = match crate::name(object) {
        PROBE => json!([{"op": "add", "path": "/metadata/annotations", "value": {PROBE: "called"}}]),
        _ => mutate(object),
    };
    let mut response = json!({"uid": review["request"]["uid"], "allowed": !patch.is_string()});
    if patch.is_string() {
        response["status"] = json!({"message": patch});
    } else if !items(&patch).is_empty() {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64.encode(patch.to_string().as_bytes()).into();
    }
    let body = json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}).to_string();
    let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close";
    write!(stream, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

fn is_called(ns: &Namespace, resource: &str) -> bool {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "none"}]});
    let spec = if resource == "jobs" { json!({"template": {"spec": pod}}) } else { pod };
    let path = format!("{}?dryRun=All", api::path(Some(&ns.name), resource));
    api::create(&path, &json!({"metadata": {"name": PROBE}, "spec": spec}))["metadata"]["annotations"][PROBE]
        == "called"
}
