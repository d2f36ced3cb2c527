//! The cuts at which a shadow is made, and at which it is promoted.

use std::collections::BTreeMap;
use std::time::Instant;

use tailrace_proto::{Parent, PipelineRecord};

use super::Draft;
use crate::pipeline::{Pipeline, Purpose};
use crate::tether::{self, Tether};
use crate::{Error, apply};

/// The shadow, or what it is waiting for.
pub fn cut_for_shadow(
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
pub fn cut_for_promotion(
    live: &mut Pipeline,
    shadow: &mut Pipeline,
    tether: &Tether,
    now: Instant,
) -> Result<(), String> {
    const IT: Purpose = Purpose::Promotion;
    let of_shadow = |why| Err(format!("the shadow: {why}"));
    if !live.is_cutting(IT) {
        // A cut of the shadow's own, to rescale, goes first.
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
