//! `tailrace run`: a controller and a worker in one process, on the embedded store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tailrace_connectors::Policy;
use tailrace_controller::{Discard, Standalone};
use tailrace_model::plan::Target;
use tailrace_model::spec::Document;
use tailrace_proto::{PipelineState, PipelineStatus};
use tailrace_store::{EmbeddedStore, Store};
use tailrace_worker::{Worker, WorkerConfig};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tonic::service::Routes;
use tracing::{error, info};

use crate::args::RunArgs;
use crate::exit::Failure;
use crate::progress::{self, Progress};
use crate::signals::Signals;
use crate::{console, server, spec_files};

/// The state tables' cache gets this fraction of the memory budget.
const TABLE_CACHE_SHARE: u64 = 8;

const WORKER: &str = "local";
const REDRAW_INTERVAL: Duration = Duration::from_millis(250);
/// How long the worker gets to end its jobs.
const WORKER_PATIENCE: Duration = Duration::from_millis(500);
/// How long connectors then get to close, which is when Kafka offsets are mirrored for the last
/// time. All else is durable by then.
const SHUTDOWN_PATIENCE: Duration = Duration::from_millis(1500);

pub fn run(args: &RunArgs, runtime: Runtime) -> Result<(), Failure> {
    let began = Instant::now();
    let outcome = runtime.block_on(supervise(args));
    // Connectors run on the runtime's blocking threads, where an outage can hold them for long.
    let has_ended = outcome.as_ref().is_ok_and(|status| status.state().has_ended());
    runtime.shutdown_timeout(if has_ended { SHUTDOWN_PATIENCE } else { Duration::ZERO });

    let status = outcome?;
    let (state, outcome) = match status.state() {
        state @ (PipelineState::Completed | PipelineState::Stopped) => (state, Ok(())),
        PipelineState::Paused | PipelineState::Pausing => {
            error!("{} [{}]", status.reason, status.reason_code);
            info!("progress is kept: put that right and run again");
            (PipelineState::Paused, Err(Failure::Reported))
        }
        _ => {
            error!("the drain was cut short; the next run finishes what was in flight");
            (PipelineState::Stopped, Err(Failure::Reported))
        }
    };
    console::last(&progress::summary(state, status.counts.unwrap_or_default(), began.elapsed()));
    outcome
}

/// Returns the pipeline's last status.
async fn supervise(args: &RunArgs) -> Result<PipelineStatus, Failure> {
    let written = spec_files::load(&args.spec)?;
    let (document, plan) = spec_files::plan(&written)?;
    let name = plan.name.as_str();
    let mut signals = Signals::listen()?;
    let (store, controller) = tokio::select! {
        started = start(args, written.document, document) => started?,
        () = signals.next() => {
            return Ok(PipelineStatus { state: PipelineState::Stopped.into(), ..Default::default() });
        }
    };
    let status = controller.status()?;
    if status.state() == PipelineState::Completed {
        info!("{name} has completed before; --fresh runs it again from the beginning");
        return Ok(status);
    }

    crate::allocator::keep_within(args.memory);
    let config = WorkerConfig {
        id: WORKER.to_owned(),
        memory: args.memory,
        address: String::new(),
        zone: String::new(),
        policy: Policy::Everything,
    };
    let (shut_down, shutdown) = oneshot::channel::<()>();
    let worker = Worker::new(config, store, controller.controller());
    let worker = tokio::spawn(worker.run(std::future::pending(), async { drop(shutdown.await) }));
    let leader = controller.clone();
    tokio::spawn(async move { leader.run().await });

    let has_stdout_sink = plan.sinks.values().any(|sink| matches!(sink.target, Target::Stdout(_)));
    let status = follow(&controller, Progress::new(has_stdout_sink), &mut signals).await?;
    if status.state().has_ended() {
        drop(shut_down);
        let _ = tokio::time::timeout(WORKER_PATIENCE, worker).await;
    }
    Ok(status)
}

async fn start(
    args: &RunArgs,
    written: Document,
    mut document: Document,
) -> Result<(Arc<dyn Store>, Arc<Standalone>), Failure> {
    let settings = args.listen.map(|address| args.access.settings(address)).transpose()?;
    let (directory, cache) = (args.data_dir.clone(), args.memory / TABLE_CACHE_SHARE);
    let opened =
        tokio::task::spawn_blocking(move || EmbeddedStore::with_cache(directory, cache)).await;
    let store: Arc<dyn Store> = Arc::new(opened.map_err(|e| Failure::Failed(e.to_string()))??);
    // Before `--fresh` discards anything, in case the port is taken.
    let listener = settings.zip(args.listen).map(|(settings, address)| settings.bind(address));
    let listener = listener.transpose().map_err(server::failed)?;
    // A replay must decode as the last run did, whatever has been done to a table since.
    if written != document
        && !args.fresh
        && let Some(earlier) = Standalone::undrained(&*store, &written.name).await?
    {
        document = spec_files::lend(written, Some(&earlier))?;
    }
    let discard = Discard { everything: args.fresh, computations: args.reset.clone() };
    let controller = Arc::new(Standalone::start(store.clone(), &document, &discard).await?);
    if let Some(listener) = listener {
        // The worker calls `Control` directly. Served here, it would hand leases to any caller.
        let routes = Routes::new(server::controller::api(controller.controller()));
        server::announce(&listener);
        let hosts = args.access.allow_host.clone();
        let listener = crate::http::for_controller(listener, hosts, controller.controller());
        tokio::spawn(async move { error!("{}", listener.serve(routes).await) });
    }
    Ok((store, controller))
}

/// Shows progress until the pipeline ends or a second signal comes. The first begins a drain.
async fn follow(
    controller: &Standalone,
    mut progress: Progress,
    signals: &mut Signals,
) -> Result<PipelineStatus, Failure> {
    let mut signalled = false;
    loop {
        tokio::select! {
            biased;
            ended = controller.ended() => return Ok(ended?),
            () = signals.next() => {
                if std::mem::replace(&mut signalled, true) {
                    return Ok(controller.status()?);
                }
                info!("draining: waiting for what is in flight to be written; \
                       a second signal exits at once");
                controller.stop()?;
            }
            () = tokio::time::sleep(REDRAW_INTERVAL) => {
                let status = controller.status()?;
                // A line that starts with the final state is the summary's.
                if !status.state().has_ended() {
                    progress.show(&status);
                }
            }
        }
    }
}
