//! A controller: it campaigns, leads for as long as it can, and campaigns again.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tailrace_proto::link;
use tailrace_store::Store;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tonic::{Request, Response, Status};
use tracing::{error, info, warn};

use crate::outage::{RETRY_INTERVAL, patiently};
use crate::session::Session;
use crate::{Coordinator, Error};

/// Marks a call that has been passed on once, so that it never goes round.
const FORWARDED: &str = "tailrace-forwarded";
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// After an error that needs a person, so that a controller without it gets to lead.
const ABSTENTION: Duration = Duration::from_secs(5);

pub struct Controller {
    store: Arc<dyn Store>,
    coordinator: Arc<dyn Coordinator>,
    credentials: link::Credentials,
    session: watch::Sender<Option<Arc<Session>>>,
    resigned: watch::Sender<bool>,
    /// To the last leader that a call was passed on to.
    channel: Mutex<Option<(String, link::Channel)>>,
    /// It is part of `tailrace run`, whose spec is its user's file.
    pub(crate) read_only: bool,
}

impl Controller {
    /// `credentials` are for reaching the other controllers.
    pub fn new(
        store: Arc<dyn Store>,
        coordinator: Arc<dyn Coordinator>,
        credentials: link::Credentials,
    ) -> Arc<Self> {
        Arc::new(Self::idle(store, coordinator, credentials))
    }

    fn idle(
        store: Arc<dyn Store>,
        coordinator: Arc<dyn Coordinator>,
        credentials: link::Credentials,
    ) -> Self {
        Self {
            store,
            coordinator,
            credentials,
            session: watch::Sender::new(None),
            resigned: watch::Sender::new(false),
            channel: Mutex::default(),
            read_only: false,
        }
    }

    pub(crate) fn serving(session: Arc<Session>, coordinator: Arc<dyn Coordinator>) -> Self {
        let idle = Self::idle(session.store.clone(), coordinator, link::Credentials::default());
        Self { session: watch::Sender::new(Some(session)), read_only: true, ..idle }
    }

    /// Runs until [`Self::resign`].
    pub async fn run(&self) {
        let terms = async {
            loop {
                let outcome = self.lead().await;
                self.session.send_replace(None);
                self.coordinator.resign().await;
                match outcome {
                    Error::Deposed | Error::Unavailable(_) => warn!("stepping down: {outcome}"),
                    _ => {
                        error!("cannot lead: {outcome}");
                        tokio::time::sleep(ABSTENTION).await;
                    }
                }
                tokio::time::sleep(RETRY_INTERVAL).await;
            }
        };
        let mut resigned = self.resigned.subscribe();
        tokio::select! {
            biased;
            _ = resigned.wait_for(|&resigned| resigned) => {}
            () = terms => {}
        }
        self.session.send_replace(None);
    }

    /// Stops for good, and lets another controller lead at once.
    pub async fn resign(&self) {
        self.resigned.send_replace(true);
        self.session.send_replace(None);
        self.coordinator.resign().await;
    }

    /// Returns once it leads, or could take over from the controller that does. `store` is its
    /// store's id.
    pub async fn ready(&self, store: u64) {
        // Only a leader can write the binding, so for any other this is a check.
        let could_lead = async || {
            self.coordinator.leader().is_some() && self.coordinator.bind_store(store).await.is_ok()
        };
        while self.session().is_none() && !could_lead().await {
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
    }

    /// One term. Returns why it ended.
    async fn lead(&self) -> Error {
        if let Err(error) = patiently(|| self.coordinator.campaign()).await {
            return error;
        }
        // A task of its own, so that no decision holds it up. It ends with the set.
        let (mut renewals, coordinator) = (JoinSet::new(), self.coordinator.clone());
        renewals.spawn(async move { coordinator.hold().await });
        let term = async {
            match Session::open(self.store.clone(), self.coordinator.clone()).await.map(Arc::new) {
                Ok(session) => {
                    self.session.send_replace(Some(session.clone()));
                    info!("leading, in term {}", session.term);
                    session.run().await
                }
                Err(error) => error,
            }
        };
        tokio::select! {
            biased;
            _ = renewals.join_next() => Error::Unavailable("its etcd lease has lapsed".to_owned()),
            error = term => error,
        }
    }

    pub fn is_leader(&self) -> bool {
        self.session().is_some()
    }

    /// Whether it refuses every call that would change something.
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    pub(crate) fn session(&self) -> Option<Arc<Session>> {
        self.session.borrow().clone().filter(|_| self.coordinator.is_leading())
    }

    /// Answers a call as the leader, unless the term ends first.
    pub(crate) async fn answer<T, E: Into<Status>>(
        &self,
        session: &Arc<Session>,
        answer: impl Future<Output = Result<T, E>>,
    ) -> Result<Response<T>, Status> {
        let mut sessions = self.session.subscribe();
        let has_ended = |now: &Option<_>| now.as_ref().is_none_or(|now| !Arc::ptr_eq(now, session));
        let ended = async { drop(sessions.wait_for(has_ended).await) };
        let answer = tokio::select! {
            biased;
            () = ended => None,
            answer = answer => Some(answer).filter(|_| self.coordinator.is_leading()),
        };
        answer.ok_or_else(|| self.not_leading())?.map(Response::new).map_err(Into::into)
    }

    pub(crate) fn not_leading(&self) -> Status {
        let Some(leader) = self.coordinator.leader() else {
            return Status::unavailable(if self.coordinator.is_leading() {
                "the leader has been elected, and is waiting for the store"
            } else {
                "no controller leads; one does within seconds of reaching etcd"
            });
        };
        let mut status = Status::unavailable(format!("the leader is at {leader}"));
        if let Ok(address) = leader.parse() {
            status.metadata_mut().insert(link::LEADER_KEY, address);
        }
        status
    }

    /// Passes a client's call on to the leader, with the client's own token.
    pub(crate) async fn forward<T: Clone, U, F: Future<Output = Result<Response<U>, Status>>>(
        &self,
        request: Request<T>,
        call: impl FnOnce(link::Channel, Request<T>) -> F,
    ) -> Result<Response<U>, Status> {
        let is_first_hop = !request.metadata().contains_key(FORWARDED);
        let leader = self.coordinator.leader().filter(|_| is_first_hop);
        let leader = leader.ok_or_else(|| self.not_leading())?;
        let mut forwarded = link::forward(&request, request.get_ref().clone());
        forwarded.metadata_mut().insert(FORWARDED, 1.into());
        // A frozen leader neither answers nor closes the connection.
        let replaced = async {
            while self.coordinator.leader().as_ref() == Some(&leader) {
                tokio::time::sleep(LOOK_INTERVAL).await;
            }
        };
        tokio::select! {
            answer = call(self.channel_to(&leader)?, forwarded) => match answer {
                Err(status) if link::is_transport(&status) => {
                    Err(Status::unavailable(format!("the leader at {leader} does not answer")))
                }
                answer => answer.map(|response| Response::new(response.into_inner())),
            },
            () = replaced => Err(self.not_leading()),
        }
    }

    fn channel_to(&self, leader: &str) -> Result<link::Channel, Status> {
        let mut last = self.channel.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, channel)) = last.as_ref().filter(|(address, _)| address == leader) {
            return Ok(channel.clone());
        }
        let channel = (self.credentials.connect(leader)).map_err(|e| {
            Status::unavailable(format!("cannot reach the leader at {leader}: {e}"))
        })?;
        *last = Some((leader.to_owned(), channel.clone()));
        Ok(channel)
    }
}
