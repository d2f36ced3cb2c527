//! The worker: sends heartbeats, and acts on their responses.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tailrace_connectors::{Policy, ResourceManager};
use tailrace_proto::control_server::Control;
use tailrace_proto::data_server::{Data, DataServer};
use tailrace_proto::link::Credentials;
use tailrace_proto::{
    Answer, AttendRequest, HeartbeatRequest, HeartbeatResponse, Layout, Protocol, Query, Reporter,
    Update, query,
};
use tailrace_store::Store;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Interval, MissedTickBehavior};

use crate::buffer_state_manager;
use crate::companion::Companions;
use crate::distributor::MessageDistributor;
use crate::hosted::{self, HostedJobs, Services};
use crate::log::CopyRate;
use crate::query::Taps;

/// Short, so that a new leader hears from every worker well before it gives up on any.
const RETRY: Duration = Duration::from_millis(200);
/// A worker that is leaving waits this long for a leader: longer than an election takes.
const LEADERLESS: Duration = Duration::from_secs(6);
/// A few of a standby's looks at the log.
const LINGER: Duration = Duration::from_millis(600);
const MAX_STATE_QUERIES: usize = 4;

pub struct WorkerConfig {
    pub id: String,
    /// In bytes.
    pub memory: u64,
    /// Where other workers reach this one. Empty if there are none.
    pub address: String,
    pub zone: String,
    pub policy: Policy,
}

/// Whether a rolling update may go on from this worker to the next. It never goes back from
/// `Ready`: jobs run on without a leader, and a later worker's trouble is not this one's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Readiness {
    /// No leader lists it yet.
    Joining,
    /// For the leader's reason.
    Waiting(String),
    Ready,
}

pub struct Worker {
    config: WorkerConfig,
    instance: u64,
    cores: u32,
    control: Arc<dyn Control>,
    services: Services,
    jobs: HostedJobs,
    layout: Layout,
    /// The last differences did not fit, so it asks for the whole layout.
    is_astray: bool,
    was_listed: bool,
    reporter: Reporter,
    heartbeats: u64,
    answered_at: Instant,
    beat: u64,
    leaving: bool,
    /// The layout does not list it as staying.
    is_excused: bool,
    /// The layout lists another worker that is staying.
    has_relief: bool,
    readiness: watch::Sender<Readiness>,
    taps: Taps,
    lookups: JoinSet<Answer>,
    /// Those that the controller may not have yet.
    answers: Vec<Answer>,
}

impl Worker {
    pub fn new(config: WorkerConfig, store: Arc<dyn Store>, control: Arc<dyn Control>) -> Self {
        let services = Services {
            store,
            distributor: MessageDistributor::default(),
            resources: ResourceManager::new(config.policy.clone()),
            companions: Companions::new(config.policy.clone()),
            copy_rate: CopyRate::default(),
            linger: if config.address.is_empty() { Duration::ZERO } else { LINGER },
            news: Arc::default(),
        };
        Self {
            jobs: HostedJobs::new(services.clone(), config.memory),
            config,
            instance: rand::random(),
            cores: std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32),
            control,
            services,
            layout: Layout::default(),
            is_astray: false,
            was_listed: false,
            reporter: Reporter::default(),
            heartbeats: 0,
            answered_at: Instant::now(),
            beat: 0,
            leaving: false,
            is_excused: true,
            has_relief: false,
            readiness: watch::Sender::new(Readiness::Joining),
            taps: Taps::default(),
            lookups: JoinSet::new(),
            answers: Vec::new(),
        }
    }

    /// The service that other workers call. This one calls them with `credentials`.
    pub fn data_plane(&self, credentials: Credentials) -> DataServer<impl Data + use<>> {
        self.services.distributor.data_plane(credentials)
    }

    pub fn readiness(&self) -> watch::Receiver<Readiness> {
        self.readiness.subscribe()
    }

    /// Runs until `shutdown`, and then ends its jobs at once: what they had not committed, the
    /// next ones do again. From when `leave` is ready, it runs only until they are handed over.
    pub async fn run(
        mut self,
        leave: impl Future<Output = ()> + Send,
        shutdown: impl Future<Output = ()> + Send,
    ) {
        let mut ticks = tokio::time::interval(buffer_state_manager::INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let attendance = attend(Arc::clone(&self.control), self.config.id.clone(), self.instance);
        let heartbeats = async {
            tokio::select! {
                () = leave => {}
                () = self.beat_until(|_| false, &mut ticks) => {}
            }
            self.leaving = true;
            self.beat_until(Self::may_exit, &mut ticks).await;
        };
        tokio::select! {
            () = shutdown => {}
            () = heartbeats => {}
            () = attendance => {}
        }
        // Hangs up on the other workers.
        self.services.distributor.follow(&Layout::default(), &self.config.id, self.instance);
    }

    async fn beat_until(&mut self, is_done: impl Fn(&Self) -> bool, ticks: &mut Interval) {
        let mut delay = Duration::ZERO;
        while !is_done(self) {
            delay = self.heartbeat(delay, ticks).await;
        }
    }

    /// Once it has no jobs and will get none, or nobody can take them.
    fn may_exit(&self) -> bool {
        (self.jobs.is_empty() && self.is_excused)
            || !self.has_relief
            || self.answered_at.elapsed() > LEADERLESS
    }

    /// Sends one after `delay`, and returns the delay before the next.
    async fn heartbeat(&mut self, delay: Duration, ticks: &mut Interval) -> Duration {
        self.heartbeats += 1;
        let (control, mut request) = (Arc::clone(&self.control), self.request());
        self.reporter.abridge(&mut request, Instant::now());
        let sent = request.answers.len();
        let call = async {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            control.heartbeat(tonic::Request::new(request)).await
        };
        tokio::pin!(call);
        let news = Arc::clone(&self.services.news);
        loop {
            tokio::select! {
                biased;
                response = &mut call => match response {
                    Ok(response) => return self.on_response(response.into_inner(), sent),
                    // Jobs go on meanwhile, on their last layout.
                    Err(error) => {
                        tracing::debug!(%error, "a heartbeat failed");
                        return RETRY;
                    }
                },
                _ = ticks.tick() => {
                    self.jobs.share_buffers();
                    self.jobs.measure(Instant::now());
                    self.taps.expire(Instant::now());
                    self.jobs.set_taps(&self.taps);
                    if let Some(released) = self.services.resources.release(Instant::now()) {
                        tokio::task::spawn_blocking(|| drop(released));
                    }
                }
                Some(Ok(answer)) = self.lookups.join_next() => {
                    self.answers.push(answer);
                    news.notify_one();
                }
                () = news.notified(), if delay.is_zero() => return Duration::ZERO,
            }
        }
    }

    fn request(&self) -> HeartbeatRequest {
        HeartbeatRequest {
            worker: self.config.id.clone(),
            instance: self.instance,
            address: self.config.address.clone(),
            cores: self.cores,
            layout_version: self.layout.version,
            takes_differences: !self.is_astray,
            omitted_jobs: Vec::new(),
            unlisted: !self.was_listed,
            jobs: self.jobs.statuses(),
            memory: Some(self.jobs.memory()),
            answers: self.answers.clone(),
            flow: self.jobs.flow_report(self.heartbeats),
            protocol: Some(Protocol::OWN),
            zone: self.config.zone.clone(),
            leaving: self.leaving,
            beat: self.beat,
            joining: *self.readiness.borrow() != Readiness::Ready,
        }
    }

    /// Its request held the first `sent` answers. Returns the delay before the next.
    fn on_response(&mut self, mut response: HeartbeatResponse, sent: usize) -> Duration {
        let update = self.layout.update(&mut response);
        self.reporter.on_response(&response, update);
        self.is_astray = update == Update::Misfit;
        match update {
            // A deposed leader may still answer. Following it would end jobs that would then start
            // again under the same leases.
            Update::Stale | Update::Misfit => return RETRY,
            Update::Changed | Update::Replaced => self.follow(),
            Update::Same => {}
        }
        self.answers.drain(..sent);
        self.answered_at = Instant::now();
        self.obey(response);
        Duration::ZERO
    }

    fn obey(&mut self, response: HeartbeatResponse) {
        if !self.is_excused && *self.readiness.borrow() != Readiness::Ready {
            let why = Some(response.unready).filter(|why| !why.is_empty());
            self.readiness.send_replace(why.map_or(Readiness::Ready, Readiness::Waiting));
        }
        if let Some(orders) = response.flow.filter(|f| f.layout_version >= self.layout.version) {
            self.jobs.obey_flow(&orders);
        }
        self.beat = response.tether.as_ref().map_or(0, |tether| tether.beat);
        response.tether.into_iter().for_each(|tether| self.jobs.tether(tether));
        response.queries.into_iter().for_each(|query| self.take_query(query));
    }

    fn follow(&mut self) {
        let layout = &self.layout;
        let staying = || layout.workers.iter().filter(|worker| !worker.leaving);
        self.is_excused = staying().all(|worker| worker.instance != self.instance);
        self.has_relief = staying().any(|worker| worker.instance != self.instance);
        self.services.distributor.follow(layout, &self.config.id, self.instance);
        let is_listed = self.is_listed(layout);
        self.was_listed |= is_listed;
        self.jobs.follow(layout, is_listed.then_some(&self.config.id));
        self.jobs.share_buffers();
    }

    fn is_listed(&self, layout: &Layout) -> bool {
        layout
            .workers
            .iter()
            .any(|worker| worker.id == self.config.id && worker.instance == self.instance)
    }

    fn take_query(&mut self, Query { id, kind }: Query) {
        let refusal = |error: &str| Answer { error: error.to_owned(), ..Answer::default() };
        let answer = match kind {
            Some(query::Kind::Tail(query)) => {
                let answer = self.taps.answer(query, Instant::now());
                self.jobs.set_taps(&self.taps);
                answer
            }
            Some(query::Kind::State(_)) if self.lookups.len() >= MAX_STATE_QUERIES => {
                refusal("the worker is busy with other look-ups; try again")
            }
            Some(query::Kind::State(query)) => {
                let (store, plan) = (
                    Arc::clone(&self.services.store),
                    hosted::plan(&query.pipeline.clone().unwrap_or_default()),
                );
                self.lookups.spawn(async move {
                    Answer { id, ..crate::query::state(store, plan, query).await }
                });
                return;
            }
            None => refusal("this worker is too old for that question"),
        };
        self.answers.push(Answer { id, ..answer });
    }
}

/// Keeps a call open to the leader, which thereby learns at once if this process ends.
async fn attend(control: Arc<dyn Control>, worker: String, instance: u64) {
    loop {
        let request = AttendRequest { worker: worker.clone(), instance };
        let _ended = control.attend(tonic::Request::new(request)).await;
        tokio::time::sleep(RETRY).await;
    }
}
