//! Each step of a live version and its shadow: their roles, the tether, and what is wished of them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tailrace_proto::{self as proto, HeartbeatRequest, PipelineRecord};

use super::cuts::{cut_for_promotion, cut_for_shadow};
use super::{Shadowing, Wish};
use crate::leader::Leader;
use crate::pipeline::{Pairing, Pipeline, Purpose};
use crate::record;

/// A wish is dropped when its caller has not repeated it for this long.
const ATTENTION: Duration = Duration::from_secs(5);

impl Leader {
    /// Whether a promotion has been written to neither record, or only to one.
    pub(in crate::leader) fn is_changing_roles(&self, name: &str) -> bool {
        let mut versions = self.pipelines.values().filter(|pipeline| pipeline.name == name);
        versions.any(|p| p.is_shadow() && (p.latest().shadow_of == 0 || p.is_newly_demoted))
    }

    /// Makes a shadow of each version that a promotion has deposed.
    pub(in crate::leader) fn settle_reigns(&mut self) {
        let is_live = |p: &&Pipeline| !p.is_shadow() && p.record.deleted_at.is_none();
        let promoted = self.pipelines.values().filter(is_live).filter(|p| p.record.reign > 0);
        let promoted: Vec<_> = promoted.map(|p| (p.name.clone(), p.record.clone())).collect();
        for (name, new) in promoted {
            let is_deposed =
                |p: &&mut Pipeline| is_live(&&**p) && p.name == name && p.record.reign < new.reign;
            for old in self.pipelines.values_mut().filter(is_deposed) {
                let inverse = new.counterparts.iter().map(|(own, old)| (old.clone(), own.clone()));
                old.demote(new.incarnation, inverse.collect());
            }
        }
    }

    pub(in crate::leader) fn step_shadows(&mut self, now: Instant) {
        let shadows =
            self.pipelines.iter().filter(|(_, p)| p.is_shadow() && p.latest().deleted_at.is_none());
        let mut pairs: BTreeMap<String, Option<String>> = BTreeMap::new();
        let mut orphans = Vec::new();
        for (key, shadow) in shadows {
            let live = self
                .pipelines
                .iter()
                .find(|(_, p)| p.record.incarnation == shadow.record.shadow_of);
            match live {
                Some((_, live))
                    if shadow.is_stored()
                        && (live.record.completed || live.record.deleted_at.is_some()) =>
                {
                    orphans.push(key.clone());
                }
                Some((live, _)) => drop(pairs.insert(live.clone(), Some(key.clone()))),
                // The live version's record may be there, but unreadable.
                None if self.unreadable.is_empty() => orphans.push(key.clone()),
                None => {}
            }
        }
        orphans.iter().for_each(|key| self.discard(key));
        self.shadowings.retain(|live, shadowing| {
            shadowing.wish.take_if(|wish| now >= wish.asked_at + ATTENTION);
            shadowing.wish.is_some() || pairs.contains_key(live)
        });
        for live in self.shadowings.keys() {
            pairs.entry(live.clone()).or_default();
        }
        let mut cutting = Vec::new();
        for (live, shadow) in &pairs {
            let mut shadowing = self.shadowings.remove(live).unwrap_or_default();
            let swaps = self.step_pair(&mut shadowing, live, shadow.as_deref(), now);
            let purpose = |wish: &Wish| {
                if wish.shadow.is_some() { Purpose::Shadow } else { Purpose::Promotion }
            };
            if let Some(wish) = &shadowing.wish {
                cutting.extend(
                    [Some(live), shadow.as_ref()]
                        .into_iter()
                        .flatten()
                        .map(|key| (key, purpose(wish))),
                );
            }
            self.shadowings.insert(live.clone(), shadowing);
            if let (Some(request), Some(shadow)) = (swaps, shadow) {
                self.swap(live, shadow, request, false);
            }
        }
        let pairing = |shadow: &Pipeline| {
            let pinned = !record::is_independent(shadow.latest()) && shadow.record.pause.is_none();
            let pinned = pinned
                && record::partitions(shadow.latest())
                    .flat_map(|p| &p.parents)
                    .any(|p| p.through.is_some());
            (
                shadow.record.shadow_of,
                Pairing { shadowed: true, pinned, frozen: shadow.latest().shadow_of == 0 },
            )
        };
        let shadows =
            self.pipelines.values().filter(|p| p.is_shadow() && p.latest().deleted_at.is_none());
        let pairings: BTreeMap<u64, Pairing> = shadows.map(pairing).collect();
        for (key, pipeline) in &mut self.pipelines {
            pipeline.pairing =
                pairings.get(&pipeline.record.incarnation).copied().unwrap_or_default();
            let is_swapping =
                pipeline.pairing.frozen || pipeline.latest().shadow_of != pipeline.record.shadow_of;
            pipeline.cut.take_if(|cut| {
                cut.purpose != Purpose::Rescale
                    && !is_swapping
                    && !cutting.contains(&(key, cut.purpose))
            });
        }
    }

    /// Returns the request for a promotion, if that can be written now.
    fn step_pair(
        &mut self,
        shadowing: &mut Shadowing,
        live_key: &str,
        shadow_key: Option<&str>,
        now: Instant,
    ) -> Option<u64> {
        let mut live = self.pipelines.remove(live_key)?;
        let mut shadow = shadow_key.and_then(|key| self.pipelines.get_mut(key));
        let Shadowing { tether, wish: slot } = shadowing;
        match shadow.as_deref() {
            Some(_) if live.is_cut(Purpose::Promotion) => {
                self.beat += u64::from(tether.stop_at(&live))
            }
            Some(shadow) => tether.step(&live, shadow, &mut self.beat, now),
            None => {}
        }
        if live.record.forced
            && live.is_stored()
            && live.failure.is_none()
            && shadow.as_deref().is_some_and(|shadow| tether.covers(shadow))
        {
            live.stage(PipelineRecord { forced: false, ..live.record.clone() });
        }
        let (mut swaps, mut made) = (None, None);
        if let Some(wish) = slot {
            let waited = match (&wish.shadow, &mut shadow) {
                (Some(draft), _) => cut_for_shadow(&mut live, draft, wish.request, now)
                    .map(|shadow| made = Some(shadow)),
                (None, Some(shadow)) => cut_for_promotion(&mut live, shadow, tether, now)
                    .map(|()| swaps = Some(wish.request)),
                (None, None) => Err("a shadow".to_owned()),
            };
            wish.waiting_for = waited.err().unwrap_or_default();
        }
        if let Some(made) = made {
            (*slot, live.cut, tether.keeps_up) = (None, None, false);
            shadow_key.into_iter().for_each(|old| self.discard(old));
            self.pipelines.insert(format!("{}/{:016x}", made.name, made.record.incarnation), made);
        }
        self.pipelines.insert(live_key.to_owned(), live);
        swaps
    }

    /// Absent unless some pipeline has a shadow.
    pub fn tether(&self, request: &HeartbeatRequest) -> Option<proto::Tether> {
        let mut bounds = Vec::new();
        for (live, Shadowing { tether, .. }) in &self.shadowings {
            let Some(shadow) = self.shadow_of(live).map(|key| &self.pipelines[&key]) else {
                continue;
            };
            let jobs =
                shadow.jobs.iter().filter(|tracked| tracked.is_on(request) && tracked.job.shadow);
            bounds.extend(jobs.map(|tracked| tether.bounds(shadow, tracked)));
        }
        (!self.shadowings.is_empty()).then_some(proto::Tether { beat: self.beat, bounds })
    }

    /// That of [`Self::tether`], or 0.
    pub fn beat(&self) -> u64 {
        if self.shadowings.is_empty() { 0 } else { self.beat }
    }
}
