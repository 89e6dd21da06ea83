//! A table for each decision, by stage. `tests/simulator` tests how they work together.

mod admit;
mod delete;
mod finish;
mod run;
mod scene;
mod start;
mod status;
