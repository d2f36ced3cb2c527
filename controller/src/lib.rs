//! The controller: it decides which jobs run where, and when a pipeline has ended.
//!
//! `leader` and the modules under it decide, with no I/O: heartbeats, commands and the time go in,
//! and one effect at a time comes out. A `session` carries the effects out for one term,
//! `controller` wins the terms, and `service` answers calls.

mod advice;
mod alignment;
mod apply;
mod balancer;
mod computation_controller;
mod config;
mod controller;
mod coordinator;
mod error;
mod history;
mod job_manager;
mod jobs;
mod layouts;
mod leader;
mod lease_manager;
mod notices;
mod offsets;
mod outage;
mod pipeline;
mod queries;
mod record;
mod service;
mod session;
mod snapshot;
mod standalone;
mod standbys;
mod status;
#[cfg(test)]
mod tests;
mod tether;
mod throttler;
mod totals;

pub use apply::{apply, create};
pub use controller::Controller;
pub use coordinator::{Coordinator, EtcdConfig, EtcdCoordinator, InProcessCoordinator, entries};
pub use error::Error;
pub use history::History;
pub use job_manager::Placement;
pub use layouts::Layouts;
pub use leader::{Draft, Effect, Leader};
pub use lease_manager::Grant;
pub use pipeline::Write;
pub use record::{TargetState, known_as};
pub use snapshot::{Offline, describe as describe_snapshot};
pub use standalone::{Discard, Standalone};
