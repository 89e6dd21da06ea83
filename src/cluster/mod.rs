//! Between the planner and the API server: what is seen of the cluster, and carrying out plans.
//!
//! All I/O goes through [`Api`], so the simulator runs this very code.

mod admission;
mod api;
mod apply;
pub mod cache;
mod client;
mod commit;
mod launch;
mod observe;
mod pace;
mod reconcile;
mod secret_refusal;
mod visit;
pub mod wire;

pub use api::{Api, Call, Failure, Verb};
pub use reconcile::{Host, Reconciler, Report};
