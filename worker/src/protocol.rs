//! The job protocol without its shell, for a caller that brings its own clock, network, store,
//! sources and sinks: the simulator in `tests/simulation`.
//!
//! Catch a [`Replica`] up with its partitions' [`EpochLog`]s to get a [`Job`]. Then, turn by turn,
//! hand it [`Event`]s, call [`Job::step`], and carry out the effects in the [`Step`].

pub use crate::buffer_state_manager::Grant;
pub use crate::distributor::{Ack, CLOSED, Envelope, Frame};
pub use crate::function::{Answer, Call, Caller};
pub use crate::hosted::{assign, assign_standby};
pub use crate::job::{Assignment, Event, Job, Replica, SinkEvent, Steering, upstream, with_fault};
pub use crate::log::{Commit, EpochLog};
pub use crate::spill::TableRead;
pub use crate::step::{SinkCommand, Step};
