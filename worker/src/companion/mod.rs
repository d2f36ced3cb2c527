//! Companions: the processes that run user code, and the calls to them.
//!
//! A pipeline's companion is one [`Pool`] on each worker. A `supervisor` keeps each of its
//! processes up, and a `process` ends with the worker, however that ends. Each life of one is a
//! `run`, and an `exchange` takes one call to the least busy of them.

mod exchange;
mod process;
mod run;
mod supervisor;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use exchange::exchange;
use tailrace_connectors::Policy;
use tailrace_model::fault::{Fault, FaultKind};
use tailrace_model::plan::{Companion, Launch};
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::run::Run;
use self::supervisor::{Standing, Supervisor};

const PATIENCE: Duration = Duration::from_secs(1);

/// Each with its pipeline's incarnation.
type Pools = Vec<(u64, Arc<Pool>)>;

/// Those of every pipeline on a worker.
#[derive(Clone)]
pub struct Companions {
    policy: Arc<Policy>,
    pools: Arc<Mutex<Pools>>,
}

impl Companions {
    pub fn new(policy: Policy) -> Self {
        Self { policy: Arc::new(policy), pools: Arc::default() }
    }

    /// Starts it, unless it is running.
    pub fn get(&self, pipeline: &str, incarnation: u64, companion: &Arc<Companion>) -> Arc<Pool> {
        let mut pools = self.lock();
        pools.retain(|(_, pool)| pool.failure().is_none());
        let found =
            pools.iter().find(|(of, pool)| *of == incarnation && pool.companion == *companion);
        if let Some((_, pool)) = found {
            return Arc::clone(pool);
        }
        let pool = Arc::new(Pool::start(pipeline, companion, &self.policy));
        pools.push((incarnation, Arc::clone(&pool)));
        pool
    }

    /// The others end when the last job that uses them lets go.
    pub fn retain(&self, is_current: impl Fn(u64, &Companion) -> bool) {
        self.lock().retain(|(incarnation, pool)| is_current(*incarnation, &pool.companion));
    }

    fn lock(&self) -> MutexGuard<'_, Pools> {
        self.pools.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Dropping it ends its processes.
pub struct Pool {
    pub companion: Arc<Companion>,
    /// By process.
    standings: watch::Receiver<Vec<Standing>>,
    _supervisors: JoinSet<()>,
}

impl Pool {
    fn start(pipeline: &str, companion: &Arc<Companion>, policy: &Arc<Policy>) -> Self {
        let count = match companion.launch {
            Launch::Command { processes, .. } => processes as usize,
            Launch::Sidecar(_) => 1,
        };
        let (sender, standings) = watch::channel(vec![Standing::Starting; count]);
        let supervisors = (0..count).map(|number| {
            let supervisor = Supervisor {
                label: format!("{pipeline}/{}[{number}]", companion.name),
                number,
                companion: Arc::clone(companion),
                policy: Arc::clone(policy),
                standings: sender.clone(),
            };
            supervisor.run()
        });
        Self { companion: Arc::clone(companion), standings, _supervisors: supervisors.collect() }
    }

    /// Why it has been given up, if it has.
    pub fn failure(&self) -> Option<Fault> {
        failure(&self.standings.borrow()).cloned()
    }

    pub fn is_up(&self) -> bool {
        is_up(&self.standings.borrow())
    }

    /// Why no call can be made, if none can and that is not just a first start.
    pub fn trouble(&self) -> Option<Fault> {
        let standings = self.standings.borrow();
        failure(&standings)
            .or(standings.iter().find_map(Standing::fault).filter(|_| !is_up(&standings)))
            .cloned()
    }

    /// A process that is up and has the function. Nothing, if none is up soon: this revision may
    /// never start, so the caller must look whether there is a newer one.
    pub async fn ready(&self, function: &str, swift: bool) -> Result<Option<Arc<Run>>, Fault> {
        let Ok(run) = tokio::time::timeout(PATIENCE, self.least_busy()).await else {
            return Ok(None);
        };
        run.and_then(|run| self.check(&run, function, swift).map(|()| Some(run)))
    }

    async fn least_busy(&self) -> Result<Arc<Run>, Fault> {
        let mut standings = self.standings.clone();
        loop {
            let run = {
                let standings = standings.borrow_and_update();
                failure(&standings).map_or(Ok(()), |fault| Err(fault.clone()))?;
                let runs = standings.iter().filter_map(Standing::run);
                // Each call holds its run.
                runs.filter(|run| !run.has_ended())
                    .min_by_key(|run| Arc::strong_count(run))
                    .cloned()
            };
            if let Some(run) = run {
                return Ok(run);
            }
            if standings.changed().await.is_err() {
                return Err(crate::messages::internal("a companion has no supervisor"));
            }
        }
    }

    fn check(&self, run: &Run, function: &str, swift: bool) -> Result<(), Fault> {
        let (companion, functions) = (&self.companion.name, &run.description.functions);
        match functions.iter().find(|described| described.name == function) {
            None => {
                let names: Vec<&str> = functions.iter().map(|f| f.name.as_str()).collect();
                let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
                let message = format!(
                    "the companion `{companion}` has no function `{function}`. It has: {names}"
                );
                Err(Fault::needs_person("unknown_function", message))
            }
            Some(described) if swift && described.handles_timers => {
                let message = format!(
                    "the function `{function}` has a timer handler, but a Swift function has no \
                     state or timers. Remove the handler, or `swift: true`"
                );
                Err(Fault::needs_person(exchange::REFUSED, message))
            }
            Some(_) => Ok(()),
        }
    }
}

fn is_up(standings: &[Standing]) -> bool {
    standings.iter().any(|standing| standing.run().is_some())
}

fn failure(standings: &[Standing]) -> Option<&Fault> {
    standings.iter().filter_map(Standing::fault).find(|fault| fault.kind == FaultKind::NeedsPerson)
}
