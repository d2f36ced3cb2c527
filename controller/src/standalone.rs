//! The controller inside `tailrace run`. It leads one pipeline, and leaves the store's others alone.

use std::sync::Arc;

use prost::Message;
use tailrace_model::plan::Plan;
use tailrace_model::spec::Document;
use tailrace_proto::{PipelineRecord, PipelineState, PipelineStatus};
use tailrace_store::{Store, Term};
use tracing::{info, warn};

use crate::outage::{in_time, patiently};
use crate::record::{self, TargetState};
use crate::session::Session;
use crate::{Controller, Error, InProcessCoordinator, Leader, apply};

/// What to discard of a pipeline's stored progress and state.
#[derive(Debug, Clone, Default)]
pub struct Discard {
    pub everything: bool,
    pub computations: Vec<String>,
}

pub struct Standalone {
    name: String,
    session: Arc<Session>,
    controller: Arc<Controller>,
}

impl Standalone {
    /// Makes the store ready for `document`. Nothing is placed until [`Self::run`] is polled.
    pub async fn start(
        store: Arc<dyn Store>,
        document: &Document,
        discard: &Discard,
    ) -> Result<Self, Error> {
        let term = patiently(|| in_time(store.take_term())).await?;
        let record = admit(&*store, term, document, discard).await?;
        let mut leader = Leader::standalone(term);
        leader.load(document.name.clone(), &record.encode_to_vec());
        let coordinator = Arc::new(InProcessCoordinator::default());
        let session = Arc::new(Session::new(store, coordinator.clone(), term, leader));
        let controller = Arc::new(Controller::serving(session.clone(), coordinator));
        Ok(Self { name: document.name.clone(), session, controller })
    }

    /// The spec of the pipeline's last run, if that left messages to replay.
    pub async fn undrained(store: &dyn Store, name: &str) -> Result<Option<Document>, Error> {
        let stored = stored(store, name).await?.filter(|stored| !stored.drained);
        stored.map(|stored| record::document(name, &stored.document)).transpose()
    }

    /// Serves the worker, and clients' reading calls.
    pub fn controller(&self) -> Arc<Controller> {
        self.controller.clone()
    }

    pub async fn run(&self) {
        let error = self.session.run().await;
        self.session.steer(|leader| leader.fail(None, &error));
    }

    /// Begins to drain the pipeline, unless it is pausing.
    pub fn stop(&self) -> Result<(), Error> {
        self.session.steer(|leader| match leader.record(&self.name)?.map(record::state) {
            Some(PipelineState::Working) => {
                leader.aim(&self.name, 0, TargetState::Stopped).map(drop)
            }
            _ => Ok(()),
        })
    }

    pub fn status(&self) -> Result<PipelineStatus, Error> {
        self.session.leader().status(&self.name)
    }

    /// Waits until the pipeline is stopped, paused or completed.
    pub async fn ended(&self) -> Result<PipelineStatus, Error> {
        let look = |leader: &Leader| match leader.status(&self.name) {
            Ok(status) if !status.state().has_ended() => None,
            ended => Some(ended),
        };
        self.session.until(look).await
    }
}

async fn stored(store: &dyn Store, name: &str) -> Result<Option<PipelineRecord>, Error> {
    let mut pipelines = patiently(|| in_time(store.pipelines())).await?.into_iter();
    pipelines
        .find(|(key, _)| key == name)
        .map(|(_, bytes)| record::decode(name, &bytes))
        .transpose()
}

/// Returns the record that the store then has.
async fn admit(
    store: &dyn Store,
    term: Term,
    document: &Document,
    discard: &Discard,
) -> Result<PipelineRecord, Error> {
    let (name, plan) = (document.name.as_str(), Plan::new(document)?);
    let record = match stored(store, name).await? {
        None => apply::create(document, &plan, rand::random()),
        Some(stored) if discard.everything => {
            patiently(|| in_time(store.remove_pipeline(term, name, stored.incarnation))).await?;
            apply::create(document, &plan, rand::random())
        }
        Some(stored) if stored.importing != 0 => {
            return Err(Error::Refused(format!(
                "an import of {name} was cut short; import it again, or discard it with --fresh"
            )));
        }
        Some(stored) if stored.completed => {
            apply::check(&stored, document, true, &discard.computations)?;
            if stored.document != document.to_json() || !discard.computations.is_empty() {
                warn!("the spec has changed since {name} completed, which has no effect");
            }
            return Ok(stored);
        }
        Some(stored) => {
            let change = apply::check(&stored, document, stored.drained, &discard.computations)?;
            if change.dropped.len() < stored.partition_maps.len() {
                info!("{name} goes on from its stored progress");
            }
            let version = stored.version.max(1) + u64::from(change.document != stored.document);
            // The process that held its leases has ended, or this one would not have the store.
            let mut record =
                PipelineRecord { version, halted: true, stop: false, pause: None, ..stored };
            apply::make(&mut record, change, &plan);
            record
        }
    };
    patiently(|| in_time(store.write_pipeline(term, name, record.encode_to_vec().into()))).await?;
    Ok(record)
}
