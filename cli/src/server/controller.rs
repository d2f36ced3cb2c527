//! `tailrace controller`: one of a cluster's controllers.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tailrace_controller::{Controller, EtcdConfig, EtcdCoordinator};
use tailrace_proto::api_server::ApiServer;
use tailrace_proto::control_server::ControlServer;
use tailrace_proto::link::{MAX_MESSAGE_BYTES, STORE_KEY};
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;
use tonic::{Request, Status};

use super::{Member, MemberArgs, announce, failed, listen_address, store_id, wrong};
use crate::exit::Failure;
use crate::signals::Signals;

/// If etcd cannot be told in this time, the lease runs out by itself.
const RESIGN_PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct ControllerArgs {
    /// The members of the etcd that elects the leader
    #[arg(long, value_name = "URL[,URL]", env = "TAILRACE_ETCD", hide_env_values = true)]
    #[arg(required = true, value_delimiter = ',')]
    etcd: Vec<String>,
    /// Where it takes calls from clients and workers. Port 0 takes a free one
    #[arg(long, value_name = "ADDR", env = "TAILRACE_LISTEN", default_value = "127.0.0.1:7400")]
    #[arg(value_parser = listen_address)]
    listen: SocketAddr,
    /// Keeps clusters apart that share an etcd
    #[arg(long, value_name = "NAME", env = "TAILRACE_NAMESPACE", default_value = "default")]
    namespace: String,
    /// The authority that signs etcd's certificate
    #[arg(long, value_name = "FILE", env = "TAILRACE_ETCD_CA_FILE")]
    etcd_ca_file: Option<PathBuf>,
    /// The certificate to show to etcd
    #[arg(long, value_name = "FILE", env = "TAILRACE_ETCD_CERT_FILE", requires = "etcd_key_file")]
    etcd_cert_file: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, value_name = "FILE", env = "TAILRACE_ETCD_KEY_FILE", requires = "etcd_cert_file")]
    etcd_key_file: Option<PathBuf>,
    /// The user to log in to etcd as
    #[arg(long, value_name = "NAME", env = "TAILRACE_ETCD_USER", requires = "etcd_password_file")]
    etcd_user: Option<String>,
    /// Holds that user's password
    #[arg(long, value_name = "FILE", env = "TAILRACE_ETCD_PASSWORD_FILE", requires = "etcd_user")]
    etcd_password_file: Option<PathBuf>,
    #[command(flatten)]
    member: MemberArgs,
}

pub async fn run(args: ControllerArgs) -> Result<(), Failure> {
    let mut signals = Signals::listen()?;
    let Member { settings, store, listener, advertise, hosts, probes } =
        args.member.open(args.listen).await?;
    let password = |file: PathBuf| match std::fs::read_to_string(&file) {
        Ok(text) => Ok(text.trim_end_matches(['\r', '\n']).to_owned()),
        Err(e) => Err(wrong(format!("cannot read {}: {e}", file.display()))),
    };
    let coordinator = EtcdCoordinator::new(EtcdConfig {
        endpoints: args.etcd,
        namespace: args.namespace,
        advertise,
        ca_file: args.etcd_ca_file,
        cert_file: args.etcd_cert_file,
        key_file: args.etcd_key_file,
        user: args.etcd_user.zip(args.etcd_password_file.map(password).transpose()?),
    });
    // It needs no token of its own: a call that it passes on keeps the caller's.
    let credentials = args.member.credentials(None, &settings)?;
    let controller =
        Controller::new(store.clone(), Arc::new(coordinator.map_err(wrong)?), credentials);

    let id = Arc::new(OnceLock::new());
    let control =
        ControlServer::from_arc(controller.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let routes =
        Routes::new(api(controller.clone())).add_service(InterceptedService::new(control, {
            let id = Arc::clone(&id);
            move |request| same_store(request, id.get())
        }));
    announce(&listener);
    let listener = crate::http::for_controller(listener, hosts, controller.clone());
    let serving = tokio::spawn(listener.serve(routes));
    let leading = async {
        let found = store_id(&*store).await?;
        let _ = id.set(found);
        tokio::select! {
            () = controller.run() => {}
            never = probes.ready_after(controller.ready(found)) => match never {},
        }
        Ok(())
    };
    let stopping = async {
        let outcome = tokio::select! {
            () = signals.next() => Ok(()),
            Ok(error) = serving => Err(failed(error)),
        };
        probes.leave();
        let _ = tokio::time::timeout(RESIGN_PATIENCE, controller.resign()).await;
        outcome
    };
    tokio::select! {
        outcome = stopping => outcome,
        Err(failure) = leading => Err(failure),
    }
}

pub fn api(controller: Arc<Controller>) -> ApiServer<Controller> {
    ApiServer::from_arc(controller).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

/// A worker on another store would look there for leases that were granted in this one.
fn same_store(request: Request<()>, ours: Option<&u64>) -> Result<Request<()>, Status> {
    match (request.metadata().get(STORE_KEY), ours) {
        (Some(theirs), Some(ours)) if *theirs != ours.to_string() => {
            Err(Status::failed_precondition(
                "this worker and that controller use different stores; give both the same --store",
            ))
        }
        _ => Ok(request),
    }
}
