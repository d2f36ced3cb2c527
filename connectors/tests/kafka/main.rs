//! The Kafka source and sink against the real broker that `tests/services/kafka.sh` starts.
#![allow(clippy::unwrap_used)]

mod broker;
mod delivery;
mod limits;
mod outage;
mod progress;
mod reading;
mod security;
mod sink;
mod source;
mod source_faults;
mod writing;
