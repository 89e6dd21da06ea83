//! The order of a container's variables, on which their expansion depends.

use crate::{
    server::{list, text},
    sim::Sim,
};

#[test]
fn a_variable_that_replaces_a_param_can_refer_to_it() {
    for (env, expected) in [
        ("[{name: P, value: own}]", "P=own"),
        ("[{name: P, value: own}, {name: Q, value: $(P)}]", "P=own Q=$(P)"),
        ("[{name: P, value: $$(P)}]", "P=$$(P)"),
        ("[{name: P, value: $(P)/path}]", "P=param P=$(P)/path"),
        ("[{name: Q, value: $(P)}, {name: P, value: own}]", "P=param Q=$(P) P=own"),
    ] {
        let mut sim = Sim::brisk();
        sim.apply("t", &format!("{{params: {{P: param}}, commands: [{{name: a, env: {env}}}]}}"));
        sim.settle();
        let server = sim.server();
        let variables = list(&server.all("Pod").next().unwrap()["spec"]["containers"][0]["env"]).iter();
        let lines = variables.map(|variable| format!("{}={}", text(&variable["name"]), text(&variable["value"])));
        assert_eq!(Vec::from_iter(lines.filter(|line| !line.starts_with("BATON_"))).join(" "), expected);
    }
}
