//! A pipeline that works, with every job and standby in place, needs no decision until something
//! happens to it. Passing over those makes the leader's work follow the changes in a cluster, and
//! not its size.

use std::time::{Duration, Instant};

use tailrace_proto::PipelineState;

use super::Pipeline;
use crate::computation_controller::Role;
use crate::record;

/// How often a steady pipeline is looked at all the same.
const LOOK: Duration = Duration::from_secs(10);
/// The same if its partitions follow its load.
const LOOK_AT_LOAD: Duration = Duration::from_millis(500);

impl Pipeline {
    pub fn is_steady(&self) -> bool {
        self.steady_until.is_some() && !self.jobs.is_touched && !self.standbys.is_touched
    }

    /// Something that its decisions depend on has changed.
    pub fn wake(&mut self) {
        self.steady_until = None;
    }

    /// Notices what has been done to it since its last step.
    pub fn review(&mut self, now: Instant) {
        if !(self.is_steady() && self.is_undisturbed() && Some(now) < self.steady_until) {
            (self.steady_until, self.is_unlisted) = (None, true);
        }
        (self.jobs.is_touched, self.standbys.is_touched) = (false, false);
    }

    /// After a step that went through every decision, and found nothing to write.
    pub(super) fn settle(&mut self, now: Instant) {
        let is_steady = self.is_undisturbed()
            && record::is_independent(&self.record)
            && self.rescaling().is_empty()
            && self.computations.iter().all(|it| self.awaited_by(&it.name).is_none());
        let mut roles = self.computations.iter().map(|computation| &computation.role);
        let follows_load = roles.any(|role| matches!(role, Role::Transform { is_auto: true, .. }));
        self.steady_until = is_steady.then(|| now + if follows_load { LOOK_AT_LOAD } else { LOOK });
    }

    fn is_undisturbed(&self) -> bool {
        self.state() == PipelineState::Working
            && self.is_stored()
            && self.cut.is_none()
            && !(self.is_shadow() || self.pairing.shadowed)
    }
}
