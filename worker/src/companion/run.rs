//! The connection to one life of a companion's process: its health, and how it ended.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tailrace_proto::companion::companion_client::CompanionClient;
use tailrace_proto::companion::{DescribeRequest, DescribeResponse};
use tokio::sync::{Notify, RwLock, watch};
use tokio::time::timeout;
use tonic::transport::{Channel, Endpoint};

pub const PROTOCOL_VERSION: u32 = 1;
const HEALTH_INTERVAL: Duration = Duration::from_secs(5);
const HEALTH_TIMEOUT: Duration = Duration::from_secs(20);
const WINDOW: u32 = 32 << 20;
const FRAME: u32 = 1 << 20;

/// One life of a process, or one spell of contact with a sidecar.
pub struct Run {
    pub client: CompanionClient<Channel>,
    pub description: DescribeResponse,
    /// Calls share it, but for a trial.
    pub turn: RwLock<()>,
    pub has_served: AtomicBool,
    /// The worker ended it, so the calls that it cut short are not to blame.
    condemned: watch::Sender<Option<String>>,
    /// How it ended.
    ended: watch::Sender<Option<String>>,
    doubted: Notify,
}

impl Run {
    pub async fn connect(address: &str) -> Result<Self, String> {
        let endpoint = Endpoint::from_shared(address.to_owned())
            .map_err(|error| error.to_string())?
            .connect_timeout(HEALTH_TIMEOUT)
            .initial_stream_window_size(WINDOW)
            .initial_connection_window_size(4 * WINDOW)
            .max_frame_size(FRAME);
        let channel = endpoint.connect().await.map_err(|_| "no connection")?;
        let client = CompanionClient::new(channel).max_decoding_message_size(i32::MAX as usize);
        let description = describe(client.clone()).await.map_err(|status| status.to_string())?;
        Ok(Self {
            client,
            description,
            turn: RwLock::new(()),
            has_served: AtomicBool::new(false),
            condemned: watch::Sender::new(None),
            ended: watch::Sender::new(None),
            doubted: Notify::new(),
        })
    }

    pub fn has_ended(&self) -> bool {
        self.is_condemned() || self.ended.borrow().is_some()
    }

    pub fn is_condemned(&self) -> bool {
        self.condemned.borrow().is_some()
    }

    pub fn condemn(&self, why: String) {
        self.condemned.send_replace(Some(why));
    }

    pub fn on_ended(&self, how: String) {
        self.ended.send_replace(Some(how));
    }

    /// Has its health checked now, and returns how it ended if it has.
    pub async fn inquest(&self, patience: Duration) -> Option<String> {
        self.doubted.notify_one();
        timeout(patience, said(&self.ended)).await.ok()
    }

    pub async fn is_healthy(&self) -> bool {
        describe(self.client.clone()).await.is_ok()
    }

    /// Returns why it must end. One that is at work is judged by its calls' time-outs instead, since
    /// a function may keep it from answering.
    pub async fn watch(&self) -> String {
        let checks = async {
            loop {
                let doubted = timeout(HEALTH_INTERVAL, self.doubted.notified()).await.is_ok();
                let idle = self.turn.try_write().ok();
                if (doubted || idle.is_some())
                    && let Err(status) = describe(self.client.clone()).await
                    && (idle.is_some() || status.code() != tonic::Code::DeadlineExceeded)
                {
                    return format!("stopped answering ({})", status.message());
                }
            }
        };
        tokio::select! {
            why = checks => why,
            why = said(&self.condemned) => why,
        }
    }
}

async fn said(news: &watch::Sender<Option<String>>) -> String {
    let mut news = news.subscribe();
    news.wait_for(Option::is_some).await.ok().and_then(|said| said.clone()).unwrap_or_default()
}

async fn describe(mut client: CompanionClient<Channel>) -> Result<DescribeResponse, tonic::Status> {
    let call = client.describe(DescribeRequest { protocol_version: PROTOCOL_VERSION });
    let late = |_| tonic::Status::deadline_exceeded(format!("no answer in {HEALTH_TIMEOUT:?}"));
    Ok(timeout(HEALTH_TIMEOUT, call).await.map_err(late)??.into_inner())
}
