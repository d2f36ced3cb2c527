//! The heads that this process has used lately. Forgetting one costs a read.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::format::folder;
use super::head::LogHead;
use super::register::Register;
use crate::PartitionId;

const MOST_BYTES: usize = 32 << 20;
/// What each counts as at least, which bounds their number.
const LEAST_BYTES: usize = 4 << 10;
/// They are weighed each time that so many have been added.
const WEIGH_EVERY: u64 = 64;

#[derive(Default)]
pub struct Heads(Mutex<Held>);

#[derive(Default)]
struct Held {
    /// Each with the count of `uses` at its last.
    heads: HashMap<PartitionId, (Arc<Register<LogHead>>, u64)>,
    uses: u64,
    added: u64,
}

impl Heads {
    pub fn get(&self, partition: PartitionId) -> Arc<Register<LogHead>> {
        let held = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        held.uses += 1;
        if let Some((head, used)) = held.heads.get_mut(&partition) {
            *used = held.uses;
            return head.clone();
        }
        held.added += 1;
        if held.added.is_multiple_of(WEIGH_EVERY) {
            held.forget_oldest();
        }
        let head = Arc::new(Register::new(format!("{}/head", folder(partition))));
        held.heads.insert(partition, (head.clone(), held.uses));
        head
    }
}

impl Held {
    fn forget_oldest(&mut self) {
        let weight = |head: &Register<LogHead>| head.seen().map_or(0, |seen| seen.bytes);
        let mut all: Vec<_> =
            self.heads.values().map(|(head, used)| (*used, weight(head))).collect();
        all.sort_unstable();
        let mut total = 0;
        let too_old = all.into_iter().rfind(|(_, bytes)| {
            total += LEAST_BYTES.max(*bytes);
            total > MOST_BYTES
        });
        if let Some((too_old, _)) = too_old {
            // One that is in use stays, or its successor could miss a change that is under way.
            self.heads.retain(|_, (head, used)| *used > too_old || Arc::strong_count(head) > 1);
        }
    }
}
