//! Tailrace's wire and storage messages, generated from the `.proto` files beside this crate.

mod difference;
pub mod link;
mod reporter;

pub use difference::Update;
pub use reporter::Reporter;

tonic::include_proto!("tailrace.v1");

pub mod companion {
    #![allow(clippy::large_enum_variant, reason = "each is made once for a whole batch")]
    tonic::include_proto!("tailrace.companion.v1");
}

/// The share that is all of a throttler's rate.
pub const WHOLE_SHARE: u32 = 1_000_000;
/// The `reason_code` of a healthy job that waits for quota.
pub const THROTTLED: &str = "throttled";
/// The `reason_code` of a healthy job that waits for a slower source partition.
pub const HELD_BACK: &str = "held_back";
/// The `reason_code` of a healthy job whose `after` is not met yet.
pub const AWAITING_SOURCE: &str = "awaiting_source";

impl Protocol {
    /// Raise `version` with each change, and `oldest` when an older process would misread it.
    pub const OWN: Self = Self { version: 2, oldest: 1 };

    /// `peer` names the process that speaks `theirs`.
    pub fn check(theirs: Option<Self>, peer: &str) -> Result<(), String> {
        let (own, theirs) = (Self::OWN, theirs.unwrap_or_default());
        if own.version >= theirs.oldest && theirs.version >= own.oldest {
            return Ok(());
        }
        Err(format!(
            "{peer} speaks version {} of the control protocol, which does not work with version \
             {}; upgrade the older of the two",
            theirs.version, own.version
        ))
    }
}

impl Partition {
    /// One that starts empty.
    pub fn new(id: u64, kind: partition::Kind) -> Self {
        Self { id, kind: Some(kind), parents: Vec::new() }
    }

    pub fn range(&self) -> Option<KeyRange> {
        match self.kind {
            Some(partition::Kind::Range(range)) => Some(range),
            _ => None,
        }
    }

    pub fn source(&self) -> Option<&SourcePartition> {
        match &self.kind {
            Some(partition::Kind::Source(source)) => Some(source),
            _ => None,
        }
    }
}

impl PipelineState {
    /// Whether the pipeline has no jobs, and stays as it is until someone acts.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Stopped | Self::Paused | Self::Completed)
    }
}
