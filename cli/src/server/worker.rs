//! `tailrace worker`: one of a cluster's workers.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tailrace_proto::link::{Address, Credentials};
use tailrace_worker::{Controllers, Worker, WorkerConfig};
use tokio::sync::oneshot;
use tonic::service::Routes;
use tracing::{info, warn};

use super::policy::PolicyArgs;
use super::{Member, MemberArgs, announce, failed, listen_address, store_id, wrong};
use crate::exit::Failure;
use crate::signals::Signals;

const MAX_ID_BYTES: usize = 128;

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
    /// The budget for buffers
    #[arg(long, value_name = "SIZE", env = "TAILRACE_MEMORY", default_value = "1GiB")]
    #[arg(value_parser = crate::args::memory)]
    memory: u64,
    /// Where it is, such as a rack. A job's standbys go to other zones
    #[arg(long, value_name = "NAME", env = "TAILRACE_ZONE", value_parser = id)]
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

pub async fn run(args: WorkerArgs) -> Result<(), Failure> {
    let policy = args.policy.policy().map_err(wrong)?;
    let mut signals = Signals::listen()?;
    let Member { settings, store, listener, advertise, hosts } =
        args.member.open(args.listen).await?;
    let credentials = Credentials::new(settings.tokens.worker, &settings.tls).map_err(wrong)?;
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
    let config =
        WorkerConfig { id: args.id, memory: args.memory, address: advertise, zone, policy };
    let worker = Worker::new(config, store, controllers);

    let serving = tokio::spawn(listener.serve(Routes::new(worker.data_plane(credentials))));
    let mut outcome = Ok(());
    let (leave, leaving) = oneshot::channel::<()>();
    let signalled = async {
        signals.next().await;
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
