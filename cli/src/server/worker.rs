//! `tailrace worker`: one of a cluster's workers.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tailrace_proto::link::Address;
use tailrace_worker::{Controllers, Readiness, Worker, WorkerConfig};
use tokio::sync::{oneshot, watch};
use tonic::service::Routes;
use tracing::{info, warn};

use super::policy::PolicyArgs;
use super::{Member, MemberArgs, announce, failed, listen_address, store_id, wrong};
use crate::allocator::{self, OVERHEAD};
use crate::exit::Failure;
use crate::signals::Signals;

const MAX_ID_BYTES: usize = 128;
const DEFAULT_MEMORY: u64 = 1 << 30;
const MIN_MEMORY_LIMIT: u64 = 2 * OVERHEAD;
/// A worker says why it is not ready no more often than this.
const EXPLANATION_INTERVAL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct WorkerArgs {
    /// The cluster's controllers
    #[arg(long, value_name = "ADDR[,ADDR]", env = "TAILRACE_CONTROLLER")]
    #[arg(required = true, value_delimiter = ',')]
    controller: Vec<Address>,
    /// Its name, which no other worker of the cluster has
    #[arg(long, value_name = "NAME", env = "TAILRACE_ID", value_parser = id)]
    id: String,
    /// Where it takes messages from other workers. Port 0 takes a free one
    #[arg(long, value_name = "ADDR", env = "TAILRACE_LISTEN", default_value = "127.0.0.1:0")]
    #[arg(value_parser = listen_address)]
    listen: SocketAddr,
    /// The budget for buffers and hot state [default: what --memory-limit leaves, or 1GiB]
    #[arg(long, value_name = "SIZE", env = "TAILRACE_MEMORY", value_parser = crate::args::memory)]
    memory: Option<u64>,
    /// The most that the whole process may use, such as its container's limit
    #[arg(long, value_name = "SIZE", env = "TAILRACE_MEMORY_LIMIT", value_parser = memory_limit)]
    memory_limit: Option<u64>,
    /// Where it is, such as a rack. A job's standbys go to other zones
    #[arg(long, value_name = "NAME", env = "TAILRACE_ZONE", value_parser = zone)]
    zone: Option<String>,
    /// How long it may take to hand over its jobs, after SIGTERM or SIGINT
    #[arg(long, value_name = "DURATION", env = "TAILRACE_LEAVE_TIMEOUT", default_value = "60s")]
    #[arg(value_parser = |text: &str| text.parse().map(tailrace_model::spec::Duration::to_std))]
    leave_timeout: Duration,
    #[command(flatten)]
    member: MemberArgs,
    #[command(flatten)]
    policy: PolicyArgs,
}

fn id(text: &str) -> Result<String, String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if (1..=MAX_ID_BYTES).contains(&text.len()) && text.chars().all(is_plain) {
        return Ok(text.to_owned());
    }
    Err(format!("a name is up to {MAX_ID_BYTES} letters, digits, `-`, `_` and `.`"))
}

/// Empty is none, which is what Kubernetes passes on from a node with no zone.
fn zone(text: &str) -> Result<String, String> {
    if text.is_empty() { Ok(String::new()) } else { id(text) }
}

fn memory_limit(text: &str) -> Result<u64, String> {
    match text.parse::<tailrace_model::spec::Size>()?.0 {
        ..MIN_MEMORY_LIMIT => Err(format!("a worker needs {}MiB", MIN_MEMORY_LIMIT >> 20)),
        bytes => Ok(bytes),
    }
}

/// A quarter of the limit is left for what the budget does not count, such as compacted copies.
fn budget(memory: Option<u64>, limit: Option<u64>) -> Result<u64, String> {
    match (memory, limit.map(|limit| limit - OVERHEAD)) {
        (Some(memory), Some(room)) if memory > room => Err(format!(
            "--memory must be {}MiB below --memory-limit, so {}MiB at most",
            OVERHEAD >> 20,
            room >> 20
        )),
        (Some(memory), _) => Ok(memory),
        (None, room) => Ok(room.map_or(DEFAULT_MEMORY, |room| room / 4 * 3)),
    }
}

/// A probe gives no reason, so the log does.
async fn until_ready(mut readiness: watch::Receiver<Readiness>) {
    let mut told = Readiness::Joining;
    loop {
        let ready = readiness.wait_for(|readiness| *readiness == Readiness::Ready);
        if tokio::time::timeout(EXPLANATION_INTERVAL, ready).await.is_ok() {
            return;
        }
        let now = readiness.borrow().clone();
        if let Readiness::Waiting(why) = &now
            && now != told
        {
            info!("not ready: {why}");
        }
        told = now;
    }
}

pub async fn run(args: WorkerArgs) -> Result<(), Failure> {
    let memory = budget(args.memory, args.memory_limit).map_err(wrong)?;
    allocator::keep_within(memory);
    let policy = args.policy.policy().map_err(wrong)?;
    let mut signals = Signals::listen()?;
    let Member { settings, store, listener, advertise, hosts, probes } =
        args.member.open(args.listen).await?;
    let credentials = args.member.credentials(settings.tokens.worker.clone(), &settings)?;
    announce(&listener);
    let store_id = tokio::select! {
        id = store_id(&*store) => id?,
        () = signals.next() => return Ok(()),
    };
    let addresses: Vec<String> = args.controller.iter().map(Address::to_string).collect();
    let controllers =
        Arc::new(Controllers::new(&addresses, credentials.clone(), store_id).map_err(wrong)?);
    let (listener, controllers) = crate::http::for_worker(listener, hosts, controllers);
    let zone = args.zone.unwrap_or_default();
    let config = WorkerConfig { id: args.id, memory, address: advertise, zone, policy };
    let worker = Worker::new(config, store, controllers);

    let serving = tokio::spawn(listener.serve(Routes::new(worker.data_plane(credentials))));
    let mut outcome = Ok(());
    let (leave, leaving) = oneshot::channel::<()>();
    let readiness = worker.readiness();
    let signalled = async {
        tokio::select! {
            () = signals.next() => probes.leave(),
            never = probes.ready_after(until_ready(readiness)) => match never {},
        }
        info!("handing over its jobs; a second signal ends it at once");
        drop(leave);
        if tokio::time::timeout(args.leave_timeout, signals.next()).await.is_err() {
            warn!("its jobs were not all handed over in time; others take them as after a crash");
        }
    };
    let stopping = async {
        tokio::select! {
            () = signalled => {}
            Ok(error) = serving => outcome = Err(failed(error)),
        }
    };
    worker.run(async { drop(leaving.await) }, stopping).await;
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_follows_the_limit_unless_it_is_given() {
        let limit = memory_limit("2147483648").ok();
        assert_eq!(budget(None, limit), Ok(1440 << 20));
        assert_eq!(budget(Some(1920 << 20), limit), Ok(1920 << 20));
        assert!(budget(Some(1921 << 20), limit).unwrap_err().ends_with("1920MiB at most"));
        assert_eq!(budget(None, memory_limit("256MiB").ok()), Ok(96 << 20));
        assert_eq!(budget(None, None), Ok(1 << 30));
        assert!(memory_limit("255MiB").is_err());
    }
}
