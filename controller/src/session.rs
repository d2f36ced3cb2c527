//! The I/O around the leader's decisions, for one term.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tailrace_model::plan::Plan;
use tailrace_model::spec::Submission;
use tailrace_model::time;
use tailrace_proto::{
    ApplyRequest, ApplyResponse, AttendRequest, AttendResponse, HeartbeatRequest,
    HeartbeatResponse, Layout, PipelineRecord, PipelineStatus, Protocol, ShadowRequest,
    ShadowResponse,
};
use tailrace_store::{Lease, PartitionId, Store, Term};
use tokio::sync::{Notify, watch};
use tonic::Status;
use tracing::{info, warn};

use crate::history::History;
use crate::layouts::Layouts;
use crate::leader::{Draft, Effect, Leader};
use crate::outage::{RETRY_INTERVAL, in_time, patiently};
use crate::pipeline::Write;
use crate::queries::Queries;
use crate::snapshot::Imports;
use crate::{Coordinator, Error, apply, config, record};

/// The longest that the leader goes without looking at the clock.
const LOOK: Duration = Duration::from_millis(100);
/// The longest that a heartbeat is held.
const TICK: Duration = Duration::from_millis(250);
/// The same for a heartbeat whose jobs are waiting for quota, or on each other's watermarks.
const SHORT_HOLD: Duration = Duration::from_millis(40);
/// How long a caller waits for its change to be stored.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);
pub const CONCURRENT_READS: usize = 16;

pub struct Session {
    pub store: Arc<dyn Store>,
    /// The one that it began with.
    pub term: Term,
    pub queries: Queries,
    pub imports: Imports,
    coordinator: Arc<dyn Coordinator>,
    /// Never held across an await, so that calls are answered during an outage.
    leader: Mutex<Leader>,
    history: Mutex<History>,
    news: Notify,
    progress: Notify,
    /// Absent until this leader has published one.
    layouts: watch::Sender<Option<Arc<Layouts>>>,
    beat: watch::Sender<u64>,
}

impl Session {
    pub fn new(
        store: Arc<dyn Store>,
        coordinator: Arc<dyn Coordinator>,
        term: Term,
        leader: Leader,
    ) -> Self {
        Self {
            store,
            term,
            queries: Queries::default(),
            imports: Imports::default(),
            coordinator,
            leader: Mutex::new(leader),
            history: Mutex::default(),
            news: Notify::new(),
            progress: Notify::new(),
            layouts: watch::Sender::new(None),
            beat: watch::Sender::new(0),
        }
    }

    /// Takes over from the last leader. The election must have been won.
    pub async fn open(
        store: Arc<dyn Store>,
        coordinator: Arc<dyn Coordinator>,
    ) -> Result<Self, Error> {
        // Before the term is taken, which would fence the leader of the store's own cluster.
        let id = patiently(|| in_time(store.id())).await?;
        patiently(|| coordinator.bind_store(id)).await?;
        let term = patiently(|| in_time(store.take_term())).await?;
        // Deposed in between, it would otherwise go on with a term that fences its successor.
        patiently(|| coordinator.confirm_leadership()).await?;
        let layout = patiently(|| coordinator.layout()).await?;
        let records = patiently(|| in_time(store.pipelines())).await?;
        let leases = patiently(|| leases(&*store, &layout)).await?;
        let leader = off_thread(move || Ok(Leader::new(term, records, layout, &leases))).await?;
        Ok(Self::new(store, coordinator, term, leader))
    }

    pub fn leader(&self) -> MutexGuard<'_, Leader> {
        self.leader.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Carries out the leader's decisions, and returns why it no longer can.
    pub async fn run(&self) -> Error {
        let mut term = Some(self.term);
        loop {
            let (effect, notices) = {
                let mut leader = self.leader();
                leader.expire_trash(time::now());
                self.history().record(time::now(), || leader.samples());
                let (effect, beat) = (leader.step(Instant::now()), leader.beat());
                self.beat.send_if_modified(|last| std::mem::replace(last, beat) != beat);
                (effect, leader.take_notices())
            };
            notices.iter().for_each(|notice| warn!("{notice}"));
            let Some(effect) = effect else {
                let rest = self.leader().rest();
                if !rest.is_zero() {
                    tokio::time::sleep(rest).await;
                }
                let _ = tokio::time::timeout(LOOK.saturating_sub(rest), self.news.notified()).await;
                continue;
            };
            match (self.carry_out(&effect, &mut term).await, &effect) {
                (Ok(generations), _) => self.leader().done(effect, generations),
                (Err(Error::Unavailable(cause)), _) => {
                    self.leader().unavailable(&effect, cause);
                    tokio::time::sleep(RETRY_INTERVAL).await;
                }
                (Err(error @ Error::Damaged(_)), Effect::Write { key, .. }) => {
                    self.leader().fail(Some(key), &error);
                }
                (Err(error), _) => return error,
            }
            self.progress.notify_waiters();
        }
    }

    /// A write that got no answer may still be on its way, and must not land on top of a later
    /// one. So it costs the `term`, and the next write takes another, which fences it.
    async fn carry_out(
        &self,
        effect: &Effect,
        term: &mut Option<Term>,
    ) -> Result<Vec<Lease>, Error> {
        if let Effect::Publish(layout) = effect {
            self.coordinator.write_layout(layout).await?;
            let before = self.layouts.borrow().clone();
            let layouts = Layouts::after(before.as_deref(), layout.clone());
            self.layouts.send_replace(Some(Arc::new(layouts)));
            return Ok(Vec::new());
        }
        let held = match *term {
            Some(held) => held,
            None => {
                let taken = in_time(self.store.take_term()).await?;
                self.coordinator.confirm_leadership().await?;
                taken
            }
        };
        let outcome = self.write(effect, held).await;
        *term = (!matches!(outcome, Err(Error::Unavailable(_)))).then_some(held);
        outcome
    }

    async fn write(&self, effect: &Effect, term: Term) -> Result<Vec<Lease>, Error> {
        let store = &self.store;
        let write = match effect {
            Effect::Publish(_) => return Ok(Vec::new()),
            Effect::Configure(record) => {
                store.write_pipeline(term, config::KEY, record.encode_to_vec().into())
            }
            Effect::Write { key, write } => match write {
                Write::Grant(grant) => {
                    return in_time(store.grant(term, &grant.partitions())).await;
                }
                Write::Record(record) => {
                    store.write_pipeline(term, key, record.encode_to_vec().into())
                }
                Write::RemovePartitions(partitions) => store.remove_partitions(term, partitions),
                Write::RemovePipeline(incarnation) => {
                    store.remove_pipeline(term, key, *incarnation)
                }
            },
        };
        in_time(write).await.map(|()| Vec::new())
    }

    /// Changes the leader from outside its loop.
    pub fn steer<T>(&self, change: impl FnOnce(&mut Leader) -> T) -> T {
        let outcome = change(&mut self.leader());
        self.news.notify_one();
        self.progress.notify_waiters();
        outcome
    }

    /// Looks at the leader after each of its effects, until `look` has an answer.
    pub async fn until<T>(&self, look: impl Fn(&Leader) -> Option<T>) -> T {
        loop {
            let progress = self.progress.notified();
            if let Some(answer) = look(&self.leader()) {
                return answer;
            }
            progress.await;
        }
    }

    /// Waits until what is staged under `key` is in the store.
    pub async fn stored(&self, key: &str) -> Result<(), Error> {
        let stored =
            self.until(|leader| leader.is_stored(key).map(|is| is.then_some(())).transpose());
        tokio::time::timeout(COMMAND_TIMEOUT, stored).await.unwrap_or_else(|_| {
            let why = "the store does not answer; the change may still be made once it does";
            Err(Error::Unavailable(why.to_owned()))
        })
    }

    /// Runs one of the leader's commands, and returns the pipeline's status once that is stored.
    pub async fn command(
        &self,
        command: impl FnOnce(&mut Leader) -> Result<String, Error>,
    ) -> Result<PipelineStatus, Error> {
        let key = self.steer(command)?;
        // With no retention, a deleted pipeline can be gone before its status is read.
        let before = self.leader().status_at(&key);
        self.stored(&key).await?;
        self.leader().status_at(&key).or(before)
    }

    pub async fn apply(&self, request: ApplyRequest) -> Result<ApplyResponse, Error> {
        let request = Arc::new(request);
        let parsed = Arc::clone(&request);
        let submission = Arc::new(off_thread(move || Ok(Submission::parse(&parsed.yaml)?)).await?);
        let name = submission.name.as_str();
        loop {
            let current = self.leader().record(name)?.cloned();
            let is_repeat = self.leader().repeated(name, request.request_id).is_some();
            let (base, submission) = (current.clone(), Arc::clone(&submission));
            // A repeat finds the spec unchanged, and must not reset anything again.
            let asked = if is_repeat { Arc::default() } else { Arc::clone(&request) };
            let decide = move || apply::apply(base.as_ref(), &submission, &asked, rand::random());
            let (record, response) = off_thread(decide).await?;
            if request.dry_run {
                return Ok(response);
            }
            let record = PipelineRecord { last_request: request.request_id, ..record };
            let staged = self.steer(|leader| {
                let is_current = leader.record(name)? == current.as_ref();
                is_current.then(|| leader.put(name, record)).transpose()
            })?;
            if let Some(key) = staged {
                self.stored(&key).await?;
                if response.version != response.previous_version {
                    info!("{name} is at version {}", response.version);
                }
                return Ok(response);
            }
        }
    }

    pub async fn shadow(&self, request: ShadowRequest) -> Result<ShadowResponse, Error> {
        let ShadowRequest { yaml, reset, request_id } = request;
        let submission = off_thread(move || Ok(Submission::parse(&yaml)?)).await?;
        let live = self.leader().find(&submission.name)?.1.record.document.clone();
        let draft = off_thread(move || {
            let document =
                submission.apply_to(Some(&record::document(&submission.name, &live)?))?;
            Ok(Draft { plan: Plan::new(&document)?, document, reset, incarnation: rand::random() })
        });
        let draft = draft.await?;
        self.steer(|leader| leader.shadow(draft, request_id, Instant::now()))
    }

    /// Never ends. It is dropped when the worker's connection closes.
    pub async fn attend(&self, request: AttendRequest) -> Result<AttendResponse, Status> {
        struct Attendance<'a>(&'a Session, AttendRequest);
        impl Drop for Attendance<'_> {
            fn drop(&mut self) {
                let Self(session, AttendRequest { worker, instance }) = self;
                session.leader().disconnect(worker, *instance, Instant::now());
            }
        }
        let _attendance = Attendance(self, request);
        std::future::pending().await
    }

    /// Takes a worker's statuses, and answers as soon as there is anything to tell it.
    pub async fn exchange(
        &self,
        mut request: HeartbeatRequest,
    ) -> Result<HeartbeatResponse, Status> {
        let peer = format!("worker {}", request.worker);
        Protocol::check(request.protocol, &peer).map_err(Status::failed_precondition)?;
        let is_admitted = self.leader().heartbeat(&request, Instant::now());
        let is_urgent = is_admitted && self.leader().observe_flow(&request, Instant::now());
        if self.leader().take_news() {
            self.news.notify_one();
        }
        self.queries.answered(std::mem::take(&mut request.answers));
        let (mut published, mut layouts) = (self.layouts.subscribe(), None);
        let differs = |layouts: &Option<Arc<Layouts>>| {
            layouts.as_ref().is_some_and(|it| it.latest().version != request.layout_version)
        };
        let newer = async { published.wait_for(differs).await.ok()?.clone() };
        let mut beats = self.beat.subscribe();
        let beat = async { drop(beats.wait_for(|&beat| beat != request.beat).await) };
        let mut response =
            HeartbeatResponse { protocol: Some(Protocol::OWN), ..Default::default() };
        tokio::select! {
            biased;
            newer = newer => layouts = newer,
            queries = self.queries.next(&request.worker), if is_admitted => response.queries = queries,
            () = beat, if is_admitted => {}
            () = tokio::time::sleep(if is_urgent { SHORT_HOLD } else { TICK }) => {}
        }
        if let Some(layouts) = &layouts {
            layouts.answer(&request, &mut response);
        }
        if is_admitted {
            self.leader().answer(&request, &mut response, Instant::now());
        }
        // A layout that does not list it is how it comes to end its jobs.
        if is_admitted || layouts.is_some() {
            return Ok(response);
        }
        let id = &request.worker;
        Err(Status::already_exists(format!(
            "a newer worker has the id {id}; give each its own --id"
        )))
    }
}

/// The store's lease of every partition that has a job in `layout`.
async fn leases(store: &dyn Store, layout: &Layout) -> Result<BTreeMap<PartitionId, Lease>, Error> {
    let mut partitions = Vec::new();
    for pipeline in &layout.pipelines {
        for lease in pipeline.jobs.iter().flat_map(|job| &job.leases) {
            partitions
                .push(PartitionId { pipeline: pipeline.incarnation, partition: lease.partition });
        }
    }
    let lease = |id: PartitionId| async move {
        match in_time(store.head(id)).await {
            // Its job is made again, and reports the damage for that pipeline alone.
            Err(Error::Damaged(_)) => Ok((id, 0)),
            head => head.map(|head| (id, head.lease)),
        }
    };
    stream::iter(partitions).map(lease).buffer_unordered(CONCURRENT_READS).try_collect().await
}

/// Planning a large spec takes long enough to hold up the renewal of the leadership.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let ended = |_| Error::Unavailable("the controller is shutting down".to_owned());
    tokio::task::spawn_blocking(work).await.map_err(ended)?
}
