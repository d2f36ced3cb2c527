//! A pipeline's second version: making it, keeping it behind the first, and swapping the two.
//!
//! Each version has a record, partitions and jobs of its own. A promotion is one write, of the
//! shadow's record with a higher `reign`, and the other's record is brought into line after it.

mod cuts;
mod pairs;

use std::time::Instant;

use tailrace_model::plan::Plan;
use tailrace_model::spec::Document;
use tailrace_proto::{JobState, PipelineRecord, PipelineState, PromoteRequest, ShadowResponse};

use super::Leader;
use crate::pipeline::{Pipeline, attributed};
use crate::tether::{self, Tether};
use crate::{Error, apply, record};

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
