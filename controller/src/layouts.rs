//! The published layout, and the differences that lead to it. Each is encoded once, however many
//! workers are sent it.

use std::collections::VecDeque;
use std::sync::OnceLock;

use prost::Message;
use prost::bytes::Bytes;
use tailrace_proto::{HeartbeatRequest, HeartbeatResponse, Layout};

/// A worker that is further behind than either is sent the whole layout.
const MOST_DIFFERENCES: usize = 64;
const MOST_BYTES: usize = 8 << 20;

pub struct Layouts {
    latest: Layout,
    /// Each with the version that it applies to, the oldest first.
    differences: VecDeque<(u64, Bytes)>,
    whole: OnceLock<Bytes>,
}

impl Layouts {
    pub fn after(before: Option<&Self>, latest: Layout) -> Self {
        let mut differences = VecDeque::new();
        if let Some(before) = before {
            differences.clone_from(&before.differences);
            let difference = latest.difference_from(&before.latest);
            differences.push_back((difference.from, difference.encode_to_vec().into()));
        }
        let mut bytes: usize = differences.iter().map(|(_, encoded)| encoded.len()).sum();
        while differences.len() > MOST_DIFFERENCES || bytes > MOST_BYTES {
            bytes -= differences.pop_front().map_or(0, |(_, encoded)| encoded.len());
        }
        Self { latest, differences, whole: OnceLock::new() }
    }

    pub fn latest(&self) -> &Layout {
        &self.latest
    }

    /// Adds what brings the worker up to date, if it is not.
    pub fn answer(&self, request: &HeartbeatRequest, response: &mut HeartbeatResponse) {
        if request.layout_version == self.latest.version {
            return;
        }
        if !request.takes_differences {
            response.layout = Some(self.latest.clone());
            return;
        }
        let unseen =
            self.differences.iter().skip_while(|(from, _)| *from != request.layout_version);
        response.differences = unseen.map(|(_, encoded)| encoded.clone()).collect();
        if response.differences.is_empty() {
            let encode = || self.latest.difference_from(&Layout::default()).encode_to_vec().into();
            response.differences.push(self.whole.get_or_init(encode).clone());
        }
    }
}
