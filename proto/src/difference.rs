//! Layouts as differences: the leader takes them, and workers apply them.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;

use crate::{HeartbeatResponse, Layout, LayoutDifference, PipelineDifference, PipelineLayout};

/// What a response has done to a worker's layout.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Update {
    Same,
    Changed,
    /// It came whole, as a new leader's does.
    Replaced,
    /// Nothing, since the response is a deposed leader's.
    Stale,
    /// Nothing, since its differences are not from this layout. Ask for a whole one.
    Misfit,
}

impl Layout {
    pub fn difference_from(&self, old: &Self) -> LayoutDifference {
        let mut before: BTreeMap<u64, _> =
            old.pipelines.iter().map(|p| (p.incarnation, p)).collect();
        let pipelines = (self.pipelines.iter())
            .filter_map(|pipeline| pipeline.difference_from(before.remove(&pipeline.incarnation)))
            .collect();
        let (workers, removed_workers) = compare(&old.workers, &self.workers, |worker| &worker.id);
        LayoutDifference {
            from: old.version,
            version: self.version,
            pipelines,
            removed_pipelines: before.into_keys().collect(),
            workers,
            removed_workers,
            copy_rate: self.copy_rate,
        }
    }

    /// Takes the layout, or its differences, out of `response`.
    pub fn update(&mut self, response: &mut HeartbeatResponse) -> Update {
        if let Some(whole) = response.layout.take() {
            if whole.version < self.version {
                return Update::Stale;
            }
            *self = whole;
            return Update::Replaced;
        }
        let decoded = response.differences.drain(..).map(LayoutDifference::decode);
        let Ok(chain) = decoded.collect::<Result<Vec<_>, _>>() else { return Update::Misfit };
        let (Some(first), Some(last)) = (chain.first(), chain.last()) else { return Update::Same };
        let is_whole = first.from == 0;
        if last.version < self.version {
            return Update::Stale;
        }
        if !(is_whole || first.from == self.version)
            || chain.windows(2).any(|pair| pair[0].version != pair[1].from)
        {
            return Update::Misfit;
        }
        if is_whole {
            *self = Self::default();
        }
        chain.into_iter().for_each(|difference| self.apply(difference));
        if is_whole { Update::Replaced } else { Update::Changed }
    }

    fn apply(&mut self, difference: LayoutDifference) {
        (self.version, self.copy_rate) = (difference.version, difference.copy_rate);
        patch(&mut self.workers, difference.workers, &difference.removed_workers, |w| &w.id);
        let pipelines = self.pipelines.drain(..).map(|pipeline| (pipeline.incarnation, pipeline));
        let mut pipelines: BTreeMap<u64, _> = pipelines.collect();
        for removed in &difference.removed_pipelines {
            pipelines.remove(removed);
        }
        for changed in difference.pipelines {
            pipelines.entry(changed.incarnation).or_default().apply(changed);
        }
        self.pipelines = pipelines.into_values().collect();
    }
}

impl PipelineLayout {
    fn difference_from(&self, old: Option<&Self>) -> Option<PipelineDifference> {
        let Self {
            name,
            incarnation,
            document,
            partition_maps,
            jobs,
            standbys,
            shadowed,
            pinned,
            known_as,
        } = self;
        let is_described = old.is_some_and(|old| {
            (&old.name, &old.document, &old.partition_maps, old.shadowed, old.pinned, old.known_as)
                == (name, document, partition_maps, *shadowed, *pinned, *known_as)
        });
        let description = (!is_described).then(|| Self {
            name: name.clone(),
            document: document.clone(),
            partition_maps: partition_maps.clone(),
            jobs: Vec::new(),
            standbys: Vec::new(),
            ..*self
        });
        let (jobs, removed_jobs) = compare(old.map_or(&[], |old| &old.jobs), jobs, |job| &job.id);
        let (standbys, removed_standbys) =
            compare(old.map_or(&[], |old| &old.standbys), standbys, |standby| &standby.id);
        let none = PipelineDifference { incarnation: *incarnation, ..Default::default() };
        let difference = PipelineDifference {
            description,
            jobs,
            removed_jobs,
            standbys,
            removed_standbys,
            ..none
        };
        (difference != none).then_some(difference)
    }

    fn apply(&mut self, difference: PipelineDifference) {
        if let Some(description) = difference.description {
            let Self { jobs, standbys, .. } = std::mem::take(self);
            *self = Self { jobs, standbys, ..description };
        }
        patch(&mut self.jobs, difference.jobs, &difference.removed_jobs, |job| &job.id);
        patch(&mut self.standbys, difference.standbys, &difference.removed_standbys, |it| &it.id);
    }
}

/// The items that are new or changed, and the keys that are gone. Both lists are in order of key.
fn compare<T: Clone + PartialEq, K: Clone + Ord>(
    old: &[T],
    new: &[T],
    key: impl Fn(&T) -> &K,
) -> (Vec<T>, Vec<K>) {
    let (mut old, mut changed, mut removed) = (old.iter().peekable(), Vec::new(), Vec::new());
    for item in new {
        while let Some(gone) = old.next_if(|old| key(old) < key(item)) {
            removed.push(key(gone).clone());
        }
        if old.next_if(|old| key(old) == key(item)) != Some(item) {
            changed.push(item.clone());
        }
    }
    removed.extend(old.map(|gone| key(gone).clone()));
    (changed, removed)
}

fn patch<T, K: Ord>(items: &mut Vec<T>, changed: Vec<T>, removed: &[K], key: impl Fn(&T) -> &K) {
    let outdated: BTreeSet<&K> = removed.iter().chain(changed.iter().map(&key)).collect();
    items.retain(|item| !outdated.contains(key(item)));
    items.extend(changed);
    items.sort_by(|a, b| key(a).cmp(key(b)));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(version: u64) -> Layout {
        Layout { version, copy_rate: version, ..Layout::default() }
    }

    /// The outcome and the version, for a worker at version 5.
    fn after(chain: &[(u64, u64)]) -> (Update, u64) {
        let encode = |&(from, to)| layout(to).difference_from(&layout(from)).encode_to_vec().into();
        let differences = chain.iter().map(encode).collect();
        let mut own = layout(5);
        let update = own.update(&mut HeartbeatResponse { differences, ..Default::default() });
        assert_eq!(own, layout(own.version));
        (update, own.version)
    }

    #[test]
    fn only_differences_that_lead_on_from_the_workers_layout_are_applied() {
        assert_eq!(after(&[]), (Update::Same, 5));
        assert_eq!(after(&[(5, 6), (6, 8)]), (Update::Changed, 8));
        assert_eq!(after(&[(0, 9)]), (Update::Replaced, 9));
        assert_eq!(after(&[(0, 4)]), (Update::Stale, 5));
        assert_eq!(after(&[(6, 7)]), (Update::Misfit, 5));
        assert_eq!(after(&[(5, 6), (7, 8)]), (Update::Misfit, 5));
    }
}
