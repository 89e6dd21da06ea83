//! Tasks on an undisturbed operator. These tests mostly wait, so they run on many threads.

mod additions;
mod changes;
mod clock;
mod conditions;
mod deletion;
mod dependencies;
mod disruption;
mod for_each;
mod graph;
mod handlers;
mod injection;
mod inputs;
mod invalid;
mod jobs;
mod locks;
mod outputs;
mod pods;
mod publish;
mod requests;
mod restore;
mod retry;
mod scripts;
mod secrecy;
mod steering;
mod tenants;
mod workspace;
