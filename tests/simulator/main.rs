//! The operator's own cache, passes and planner, against a model of Kubernetes in which anything
//! can happen in any order: crashes between any two calls, lost answers, watches that lag or
//! start again, Jobs and pods that are deleted.
//!
//! `SEEDS=10000` tries more random cases, and `SEED=17` shows one, step by step.

mod control_flow;
mod corners;
mod crashes;
mod dependencies;
mod graphs;
mod growth;
mod kubernetes;
mod ledger;
mod limits;
mod operator;
mod publishing;
mod server;
mod sim;
mod slow_statuses;
mod specs;
mod stored;
mod triggers;

/// The seeds to try, `usual` of them unless the environment says otherwise.
fn seeds(usual: u64) -> impl Iterator<Item = u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let range = number("SEED").map_or(0..number("SEEDS").unwrap_or(usual), |seed| seed..seed + 1);
    range.inspect(|seed| println!("seed {seed}"))
}
