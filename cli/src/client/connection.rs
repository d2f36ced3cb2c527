//! Calls that outlast a change of leader.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::Value;
use tailrace_proto::api_client::ApiClient;
use tailrace_proto::link::{self, Credentials, TlsFiles, Token};
use tailrace_proto::{GetConfigRequest, GetStatusRequest, PipelineStatus};
use tonic::{Code, Response, Status};

use super::args::ClientArgs;
use crate::console;
use crate::exit::Failure;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
/// How long the cluster may be unable to answer: several elections' worth.
const PATIENCE: Duration = Duration::from_secs(20);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// A slow call is let be, but its controller is probed this often in case it is frozen.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(150);

type Client = ApiClient<link::Channel>;

/// Makes one of the API's calls, with a request that is safe to repeat.
macro_rules! call {
    ($connection:expr, $call:ident, $request:expr) => {
        $connection
            .call($request, |mut client, request| async move { client.$call(request).await })
            .await
    };
}
pub(super) use call;

pub struct Connection {
    controllers: Vec<(String, Client)>,
    pub json: bool,
    pub deadline: Cell<Option<Instant>>,
    /// The controller that answered last.
    chosen: Cell<Option<usize>>,
    /// Until some controller has answered, a refused connection is taken for a wrong address.
    has_contact: Cell<bool>,
}

impl Connection {
    pub fn open(args: &ClientArgs) -> Result<Self, Failure> {
        let wrong = |error: link::Error| Failure::Wrong(error.to_string());
        if args.controller.is_empty() {
            let remedy = "name a controller, with --controller HOST:PORT or TAILRACE_CONTROLLER";
            return Err(Failure::Wrong(remedy.to_owned()));
        }
        let token = match (&args.token_file, std::env::var("TAILRACE_TOKEN")) {
            (Some(file), _) => Some(Token::read(file).map_err(wrong)?),
            (None, Ok(text)) if !text.is_empty() => Some(Token::new(&text).map_err(wrong)?),
            (None, _) => None,
        };
        let tls = TlsFiles {
            ca: args.tls_ca_file.clone(),
            cert: args.tls_cert_file.clone(),
            key: args.tls_key_file.clone(),
        };
        let credentials = Credentials::new(token, &tls).map_err(wrong)?;
        let connect = |address: String| {
            let client = ApiClient::new(credentials.connect(&address).map_err(wrong)?);
            Ok((address, client.max_decoding_message_size(link::MAX_MESSAGE_BYTES)))
        };
        let addresses = args.controller.iter().map(ToString::to_string);
        Ok(Self {
            controllers: addresses.map(connect).collect::<Result<_, Failure>>()?,
            json: args.json,
            deadline: Cell::new(Some(Instant::now() + args.timeout.unwrap_or(DEFAULT_TIMEOUT))),
            chosen: Cell::new(None),
            has_contact: Cell::new(false),
        })
    }

    pub fn is_overdue(&self) -> bool {
        self.deadline.get().is_some_and(|deadline| Instant::now() >= deadline)
    }

    pub fn print(&self, json: &Value, text: &str) -> Result<(), Failure> {
        console::print(&if self.json { format!("{json:#}") } else { console::printable(text) })
    }

    pub async fn status(&self, name: &str) -> Result<PipelineStatus, Failure> {
        call!(self, get_status, GetStatusRequest { name: name.to_owned() })
    }

    pub async fn call<T: Clone, U, F: Future<Output = Result<Response<U>, Status>>>(
        &self,
        request: T,
        call: impl Fn(Client, T) -> F,
    ) -> Result<U, Failure> {
        let mut cause = format!("no controller answers at {} in time", self.addresses());
        let attempts = async {
            let mut failing_since = None;
            loop {
                match self.attempt(|client| call(client, request.clone())).await {
                    Ok(answer) => return Ok(answer),
                    Err(status) if !is_passing(&status) => return Err(refusal(&status)),
                    Err(status) => cause = link::describe(&status),
                }
                self.chosen.set(None);
                let since = *failing_since.get_or_insert_with(Instant::now);
                if since.elapsed() >= PATIENCE {
                    return Err(Failure::Failed(cause.clone()));
                }
                tokio::time::sleep(RETRY_INTERVAL).await;
            }
        };
        let Some(deadline) = self.deadline.get() else { return attempts.await };
        // The last look of a wait gets to finish, so that the user is told what it waited for.
        let deadline = deadline.max(Instant::now() + PROBE_INTERVAL);
        let outcome = tokio::time::timeout_at(deadline.into(), attempts).await;
        outcome.unwrap_or(Err(Failure::Failed(cause)))
    }

    fn addresses(&self) -> String {
        let addresses: Vec<&str> = self.controllers.iter().map(|(address, _)| &**address).collect();
        addresses.join(" or ")
    }

    async fn attempt<U, F: Future<Output = Result<Response<U>, Status>>>(
        &self,
        call: impl FnOnce(Client) -> F,
    ) -> Result<U, Status> {
        let chosen = match self.chosen.get() {
            Some(chosen) => chosen,
            None => self.choose().await?,
        };
        self.chosen.set(Some(chosen));
        let falls_silent = async {
            loop {
                tokio::time::sleep(PROBE_INTERVAL).await;
                if let Err(status) = self.probe(chosen).await {
                    return status;
                }
            }
        };
        tokio::select! {
            answer = call(self.controllers[chosen].1.clone()) => answer.map(Response::into_inner),
            status = falls_silent => Err(status),
        }
    }

    /// The first controller to bring an answer from the leader. Each is tried over and over on its
    /// own, since one that is silent may be the frozen leader that the others are replacing.
    async fn choose(&self) -> Result<usize, Status> {
        let began = Instant::now();
        let probe = |index, delay| async move {
            tokio::time::sleep(delay).await;
            (index, self.probe(index).await)
        };
        let mut probes: FuturesUnordered<_> =
            (0..self.controllers.len()).map(|index| probe(index, Duration::ZERO)).collect();
        let mut failures = BTreeMap::new();
        while let Some((index, outcome)) = probes.next().await {
            let Err(status) = outcome else { return Ok(index) };
            if !is_passing(&status) {
                return Err(status);
            }
            let address = &self.controllers[index].0;
            failures.insert(index, format!("{address} ({})", link::describe(&status)));
            let all_failed = failures.len() == self.controllers.len();
            if all_failed && (!self.has_contact.get() || began.elapsed() >= PATIENCE) {
                break;
            }
            probes.push(probe(index, RETRY_INTERVAL));
        }
        let failures: Vec<String> = failures.into_values().collect();
        // Not `Unavailable`, which would be tried again.
        Err(Status::deadline_exceeded(format!(
            "no controller answers at {}",
            failures.join(" or ")
        )))
    }

    async fn probe(&self, index: usize) -> Result<(), Status> {
        let mut client = self.controllers[index].1.clone();
        let answer =
            tokio::time::timeout(PROBE_TIMEOUT, client.get_config(GetConfigRequest {})).await;
        let answer = answer.map_err(|_| Status::unavailable("no answer in time"))?;
        if answer.as_ref().err().is_none_or(|status| !link::is_transport(status)) {
            self.has_contact.set(true);
        }
        answer.map(drop)
    }
}

fn is_passing(status: &Status) -> bool {
    link::is_transport(status) || matches!(status.code(), Code::Unavailable | Code::Cancelled)
}

fn refusal(status: &Status) -> Failure {
    match status.code() {
        Code::InvalidArgument | Code::FailedPrecondition => {
            Failure::Wrong(status.message().to_owned())
        }
        _ if status.message().is_empty() => Failure::Failed(status.code().to_string()),
        _ => Failure::Failed(status.message().to_owned()),
    }
}
