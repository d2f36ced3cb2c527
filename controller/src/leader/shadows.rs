//! A pipeline's second version: making it, keeping it behind the first, and swapping the two.
//!
//! Each version has a record, partitions and jobs of its own. A promotion is one write, of the
//! shadow's record with a higher `reign`, and the other's record is brought into line after it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tailrace_model::plan::Plan;
use tailrace_model::spec::Document;
use tailrace_proto::{
    self as proto, HeartbeatRequest, JobState, Parent, PipelineRecord, PipelineState,
    PromoteRequest, ShadowResponse,
};

use super::Leader;
use crate::pipeline::{Pairing, Pipeline, Purpose, attributed};
use crate::tether::{self, Tether};
use crate::{Error, apply, record};

/// A wish is dropped when its caller has not repeated it for this long.
const ATTENTION: Duration = Duration::from_secs(5);

/// What a live version has going with a shadow. None of it is stored.
#[derive(Default)]
pub struct Shadowing {
    pub tether: Tether,
    wish: Option<Wish>,
}

struct Wish {
    request: u64,
    /// Absent for a promotion.
    shadow: Option<Draft>,
    asked_at: Instant,
    waiting_for: String,
}

/// A shadow that has yet to be made.
pub struct Draft {
    pub document: Document,
    pub plan: Plan,
    pub reset: Vec<String>,
    pub incarnation: u64,
}

impl Leader {
    /// The key of the shadow of the version that is stored under `live`.
    pub(super) fn shadow_of(&self, live: &str) -> Option<String> {
        let incarnation = self.pipelines.get(live)?.record.incarnation;
        let is_it =
            |p: &Pipeline| p.record.shadow_of == incarnation && p.latest().deleted_at.is_none();
        self.pipelines.iter().find(|(_, pipeline)| is_it(pipeline)).map(|(key, _)| key.clone())
    }

    /// Call it again, with the same `request`, until it is done.
    pub fn shadow(
        &mut self,
        draft: Draft,
        request: u64,
        now: Instant,
    ) -> Result<ShadowResponse, Error> {
        require_id(request)?;
        let name = draft.document.name.clone();
        let (key, live) = self.find_to_change(&name)?;
        let old = record::document(&name, &live.record.document)?;
        let difference = apply::difference(Some(&old), &draft.document);
        let mut response = ShadowResponse { name: name.clone(), difference, ..Default::default() };
        let made = self.shadow_of(key).and_then(|key| self.pipelines.get(&key));
        if let Some(made) = made.filter(|made| made.latest().last_request == request) {
            return Ok(ShadowResponse { done: made.is_stored(), ..response });
        }
        let dropped = apply::check(&live.record, &draft.document, true, &draft.reset)?.dropped;
        let warning = |name| format!("the shadow starts without the state of {name}");
        response.warnings = dropped.iter().map(warning).collect();
        if !matches!(live.state(), PipelineState::Working | PipelineState::Unknown) {
            return Err(Error::Refused(format!(
                "a shadow is made of a working pipeline; start {name}"
            )));
        }
        let waiting_for = self.wish(key.clone(), request, Some(draft), now)?;
        Ok(ShadowResponse { waiting_for, ..response })
    }

    /// Call it again, with the same `request_id`, until it is done.
    pub fn promote(
        &mut self,
        request: &PromoteRequest,
        now: Instant,
    ) -> Result<ShadowResponse, Error> {
        let PromoteRequest { name, force, request_id } = request;
        require_id(*request_id)?;
        let response = ShadowResponse { name: name.clone(), ..ShadowResponse::default() };
        let (key, live) = self.find(name)?;
        if live.record.last_request == *request_id || self.is_changing_roles(name) {
            return Ok(ShadowResponse { done: !self.is_changing_roles(name), ..response });
        }
        let none = || Error::Refused(format!("{name} has no shadow; `shadow -f FILE` makes one"));
        let shadow_key = self.shadow_of(key).ok_or_else(none)?;
        let shadow = &self.pipelines[&shadow_key];
        if let Some(pause) = &shadow.record.pause {
            return Err(Error::Refused(format!("the shadow is paused: {}", pause.reason)));
        }
        if !force && let Some(why) = cannot_drain(live) {
            return Err(Error::Refused(format!(
                "{name} cannot drain ({why}). With --force it is promoted all the same, and {}",
                repeats(shadow)
            )));
        }
        if !force {
            let waiting_for = self.wish(key.clone(), *request_id, None, now)?;
            return Ok(ShadowResponse { waiting_for, ..response });
        }
        if !record::is_independent(&shadow.record) || !shadow.is_stored() || !live.is_stored() {
            return Ok(ShadowResponse { waiting_for: "the shadow's copy".to_owned(), ..response });
        }
        if live.record.forced {
            return Err(Error::Refused(format!(
                "{name} was itself promoted by force, and has yet to write all that its shadow has \
                 muted since, so results would be lost; let it catch up first"
            )));
        }
        let (key, warnings) = (key.clone(), vec![repeats(shadow)]);
        self.swap(&key, &shadow_key, *request_id, true);
        Ok(ShadowResponse { warnings, ..response })
    }

    /// Returns the key of what is being removed.
    pub fn remove_shadow(&mut self, name: &str) -> Result<Option<String>, Error> {
        let shadow = self.shadow_of(self.find_to_change(name)?.0);
        shadow.iter().for_each(|key| self.discard(key));
        Ok(shadow)
    }

    /// A shadow never stays in the trash.
    fn discard(&mut self, key: &str) {
        if let Some(shadow) = self.pipelines.get_mut(key) {
            shadow.stage(PipelineRecord { deleted_at: Some(0), ..shadow.latest().clone() });
        }
    }

    /// Returns what it is waiting for.
    fn wish(
        &mut self,
        live: String,
        request: u64,
        shadow: Option<Draft>,
        now: Instant,
    ) -> Result<String, Error> {
        let fresh = Wish { request, shadow, asked_at: now, waiting_for: "a cut".to_owned() };
        let wish = self.shadowings.entry(live).or_default().wish.get_or_insert(fresh);
        if wish.request != request {
            return Err(Error::Refused("another `shadow` or `promote` is under way".to_owned()));
        }
        wish.asked_at = now;
        Ok(wish.waiting_for.clone())
    }

    fn swap(&mut self, live: &str, shadow: &str, last_request: u64, forced: bool) {
        let reign = self.pipelines[live].record.reign + 1;
        if let Some(shadow) = self.pipelines.get_mut(shadow) {
            let record = shadow.record.clone();
            shadow.stage(PipelineRecord { shadow_of: 0, reign, last_request, forced, ..record });
        }
        self.shadowings.remove(live);
    }

    /// Whether a promotion has been written to neither record, or only to one.
    pub(super) fn is_changing_roles(&self, name: &str) -> bool {
        let mut versions = self.pipelines.values().filter(|pipeline| pipeline.name == name);
        versions.any(|p| p.is_shadow() && (p.latest().shadow_of == 0 || p.is_newly_demoted))
    }

    /// Makes a shadow of each version that a promotion has deposed.
    pub(super) fn settle_reigns(&mut self) {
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

    pub(super) fn step_shadows(&mut self, now: Instant) {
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

fn require_id(request: u64) -> Result<(), Error> {
    let missing = || Error::Invalid("give the call a `request_id` that is not 0".to_owned());
    (request != 0).then_some(()).ok_or_else(missing)
}

fn cannot_drain(live: &Pipeline) -> Option<String> {
    let mut jobs =
        live.jobs.iter().filter_map(|tracked| Some((&tracked.job, tracked.status.as_ref()?)));
    match (&live.record.pause, live.state()) {
        (Some(pause), _) => Some(pause.reason.clone()),
        (None, PipelineState::Working | PipelineState::Unknown) => {
            let (job, status) = jobs.find(|(_, status)| status.state() == JobState::Paused)?;
            Some(attributed(&job.computation, &status.reason))
        }
        (None, _) => Some("it is not working".to_owned()),
    }
}

/// What a promotion with no cut may write twice.
fn repeats(shadow: &Pipeline) -> String {
    const SHOWN: usize = 8;
    let positions = tether::positions(shadow);
    let all = positions.values().flatten();
    let mut places: Vec<_> = all.map(|(partition, at)| format!("{partition} at {at}")).collect();
    if places.len() > SHOWN {
        places.splice(SHOWN.., ["and others".to_owned()]);
    }
    format!(
        "results may repeat: those that the shadow has in flight, those of its open windows, and \
         those of all input from where it stands ({})",
        places.join(", ")
    )
}

/// The shadow, or what it is waiting for.
fn cut_for_shadow(
    live: &mut Pipeline,
    draft: &Draft,
    request: u64,
    now: Instant,
) -> Result<Pipeline, String> {
    if !live.is_cutting(Purpose::Shadow) {
        // The shadow that this one replaces has no claim on the logs.
        live.pairing.pinned = false;
        live.hindrance(now).map_or(Ok(()), Err)?;
        live.begin_cut(Purpose::Shadow, now);
    }
    if !live.is_cut(Purpose::Shadow) {
        return Err("the live version to drain".to_owned());
    }
    let text = |error: Error| error.to_string();
    let change = apply::check(&live.record, &draft.document, true, &draft.reset).map_err(text)?;
    let statuses = live.jobs.iter().filter_map(|tracked| tracked.status.as_ref());
    let places: BTreeMap<_, _> = statuses.flat_map(|status| &status.places).collect();
    let pipeline = live.record.incarnation;
    let mut record = PipelineRecord {
        incarnation: draft.incarnation,
        known_as: 0,
        shadow_of: pipeline,
        version: live.record.version + 1,
        last_request: request,
        drained: true,
        retired: Vec::new(),
        counterparts: Default::default(),
        ..live.record.clone()
    };
    for map in
        record.partition_maps.iter_mut().filter(|map| !change.dropped.contains(&map.computation))
    {
        for partition in &mut map.partitions {
            let through = Some(places.get(&partition.id).ok_or("a job's report")?.record);
            partition.parents = vec![Parent { pipeline, partition: partition.id, through }];
        }
        let renamed = change.renamed.iter().find(|rename| rename.from == map.computation);
        let own = renamed.map_or(&map.computation, |rename| &rename.to);
        record.counterparts.insert(own.clone(), map.computation.clone());
    }
    apply::make(&mut record, change, &draft.plan);
    let mut shadow = Pipeline::stored(&live.name, record.clone()).map_err(text)?;
    shadow.stage(record);
    Ok(shadow)
}

/// Brings both versions to one cut. Until they are there, returns what it is waiting for.
fn cut_for_promotion(
    live: &mut Pipeline,
    shadow: &mut Pipeline,
    tether: &Tether,
    now: Instant,
) -> Result<(), String> {
    const IT: Purpose = Purpose::Promotion;
    let of_shadow = |why| Err(format!("the shadow: {why}"));
    if !live.is_cutting(IT) {
        // A cut of the shadow's own, to rescale, goes first. Giving up both would bring both back at once.
        if shadow.is_cutting(IT) {
            shadow.abandon_cut("the live version's was", now);
        }
        shadow.hindrance(now).map_or(Ok(()), of_shadow)?;
        live.hindrance(now).map_or(Ok(()), Err)?;
        // Its own cut would begin with this one, and each would undo the other for ever.
        if !shadow.rescaling().is_empty() {
            return of_shadow("its partitions are being split or merged".to_owned());
        }
        if live.record.forced {
            return Err("the live version to pass the shadow".to_owned());
        }
        if !tether.keeps_up {
            return Err("the shadow to catch up".to_owned());
        }
        live.begin_cut(IT, now);
    }
    live.cut.iter_mut().for_each(|cut| cut.other_progress = shadow.jobs.progress());
    if !live.is_cut(IT) {
        return Err("the live version to drain".to_owned());
    }
    let places = tether::compare(&tether::positions(live), shadow);
    let levels = shadow.record.counterparts.iter();
    let levels: BTreeMap<_, _> =
        levels.filter_map(|(own, theirs)| Some((own.clone(), live.level(theirs)?))).collect();
    let is_ahead = places.iter().any(|&(_, live, own)| own > Some(live))
        || levels
            .iter()
            .any(|(name, &level)| shadow.is_cutting(IT) && shadow.level(name) > Some(level));
    let is_level = places.iter().all(|&(_, live, own)| own == Some(live));
    let hindrance = shadow.hindrance(now).filter(|_| !shadow.is_cutting(IT));
    if let Some(why) = hindrance.or(is_ahead.then(|| "it is ahead of the live version".to_owned()))
    {
        let promoting = [live, shadow].into_iter().filter(|version| version.is_cutting(IT));
        promoting.for_each(|version| version.abandon_cut(&why, now));
        return of_shadow(why);
    }
    if is_level && !shadow.is_cutting(IT) {
        shadow.begin_cut(IT, now).levels = levels;
    }
    match is_level && shadow.is_cut(IT) {
        true => Ok(()),
        false => Err("the shadow to come to the cut".to_owned()),
    }
}
