//! Jobs, operators and the MessageDistributor.
//!
//! To follow a batch: `shell` hands a reader's events to a `job`, which takes them through `swift`
//! computations to the `distributor`. The consumer's job feeds an `operator`, commits to its `log`,
//! and sends the results on, to the next shuffle or to a sink. Either kind of job may call a user's
//! `function`, which runs in a `companion`. State that outgrows memory goes through `spill`.

mod backoff;
mod buffer_state_manager;
mod companion;
mod controllers;
mod distributor;
mod expiry;
mod flow;
mod function;
mod hosted;
mod job;
mod load;
mod log;
mod messages;
pub mod operator;
pub mod protocol;
mod query;
mod sample;
mod shell;
mod spill;
mod step;
mod swift;
mod worker;

pub use controllers::Controllers;
pub use worker::{Readiness, Worker, WorkerConfig};
