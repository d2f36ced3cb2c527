//! Keeps one process of a companion up, or stays in touch with a sidecar.

use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tailrace_connectors::Policy;
use tailrace_model::fault::Fault;
use tailrace_model::plan::{Companion, Launch};
use tailrace_proto::companion::DescribeResponse;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::process::Process;
use super::run::{PROTOCOL_VERSION, Run};
use crate::backoff::Backoff;

const START_POLL: Duration = Duration::from_millis(20);
/// After this long, a process that does not listen yet is worth a word.
const SLOW_START: Duration = Duration::from_secs(10);
/// So many exits in a row before it listens, and the program itself is wrong.
const FALSE_STARTS: u32 = 3;

#[derive(Clone)]
pub enum Standing {
    Starting,
    Up(Arc<Run>),
    Down(Fault),
}

impl Standing {
    pub fn run(&self) -> Option<&Arc<Run>> {
        if let Self::Up(run) = self { Some(run) } else { None }
    }

    pub fn fault(&self) -> Option<&Fault> {
        if let Self::Down(fault) = self { Some(fault) } else { None }
    }
}

pub struct Supervisor {
    /// For the log.
    pub label: String,
    pub number: usize,
    pub companion: Arc<Companion>,
    pub policy: Arc<Policy>,
    pub standings: watch::Sender<Vec<Standing>>,
}

/// How one life went.
struct Life {
    run: Option<Arc<Run>>,
    /// Completes a sentence about the companion.
    end: String,
    /// It ended of its own accord, before it listened.
    false_start: bool,
}

impl Supervisor {
    pub async fn run(self) {
        let Err(fault) = self.keep_up().await;
        self.stand(Standing::Down(fault));
    }

    async fn keep_up(&self) -> Result<std::convert::Infallible, Fault> {
        let (mut backoff, mut false_starts) = (Backoff::default(), 0);
        loop {
            let Life { run, end, false_start } = match &self.companion.launch {
                Launch::Command { command, env, .. } => {
                    let env = self.policy.companion_env(&self.companion.name, command, env)?;
                    self.live(command, env).await?
                }
                Launch::Sidecar(address) => self.visit(&format!("http://{address}")).await?,
            };
            let message = format!("the companion `{}` {end}", self.companion.name);
            false_starts = if false_start { false_starts + 1 } else { 0 };
            if false_starts == FALSE_STARTS {
                return Err(Fault::needs_person("companion_failed", message));
            }
            if let Some(run) = run {
                tracing::warn!("{}: {}", self.label, end.lines().next().unwrap_or_default());
                run.on_ended(message.clone());
                if run.has_served.load(Ordering::Relaxed) {
                    backoff = Backoff::default();
                }
            }
            self.stand(Standing::Down(Fault::retry("companion_down", message)));
            sleep(backoff.next()).await;
        }
    }

    async fn live(&self, command: &[String], env: Vec<(String, String)>) -> Result<Life, Fault> {
        let name = &self.companion.name;
        let mut process = Process::start(command, env, &self.label).map_err(|error| {
            let message = format!(
                "cannot start the companion `{name}`: {}: {error}. Check its `command`",
                command[0]
            );
            Fault::needs_person("companion_failed", message)
        })?;
        let address = process.address.clone();
        let listening = async {
            let started = tokio::time::Instant::now();
            loop {
                if let Ok(run) = Run::connect(&address).await {
                    return run;
                }
                let is_slow = started.elapsed() > SLOW_START;
                if is_slow {
                    let message =
                        format!("the companion `{name}` has started, but does not listen yet");
                    self.stand(Standing::Down(Fault::retry("companion_down", message)));
                }
                sleep(if is_slow { 10 * START_POLL } else { START_POLL }).await;
            }
        };
        let run = tokio::select! {
            run = listening => self.welcome(run)?,
            status = process.exited() => {
                let when = " before it listened. It must serve its functions at the address in \
                            TAILRACE_COMPANION_ADDRESS, as an SDK's `serve` does";
                let end = obituary(status, when, process).await;
                let false_start = status.is_some_and(|status| status.code().is_some());
                return Ok(Life { run: None, end, false_start });
            }
        };
        let end = tokio::select! {
            biased;
            status = process.exited() => obituary(status, "", process).await,
            // Its connection breaks a moment before its exit is known.
            why = run.watch() => match timeout(10 * START_POLL, process.exited()).await {
                Ok(status) => obituary(status, "", process).await,
                Err(_) => format!("{why}, and was killed"),
            },
        };
        Ok(Life { run: Some(run), end, false_start: false })
    }

    async fn visit(&self, address: &str) -> Result<Life, Fault> {
        let (run, end) = match Run::connect(address).await {
            Ok(run) => {
                let run = self.welcome(run)?;
                let end = run.watch().await;
                (Some(run), end)
            }
            Err(error) => (None, format!("does not answer at {address} ({error}). Start it")),
        };
        Ok(Life { run, end, false_start: false })
    }

    fn welcome(&self, run: Run) -> Result<Arc<Run>, Fault> {
        let DescribeResponse { protocol_version, sdk, .. } = &run.description;
        if *protocol_version != PROTOCOL_VERSION {
            let message = format!(
                "the companion `{}` ({sdk}) speaks protocol version {protocol_version}, and this \
                 worker speaks {PROTOCOL_VERSION}. Use an SDK of this release or an earlier one",
                self.companion.name
            );
            return Err(Fault::needs_person("companion_protocol", message));
        }
        tracing::debug!("{}: up, with the SDK {sdk}", self.label);
        let run = Arc::new(run);
        self.stand(Standing::Up(Arc::clone(&run)));
        Ok(run)
    }

    fn stand(&self, standing: Standing) {
        self.standings.send_modify(|standings| standings[self.number] = standing);
    }
}

async fn obituary(status: Option<ExitStatus>, when: &str, process: Process) -> String {
    let status = status.map_or_else(|| "its guard was killed".to_owned(), |s| s.to_string());
    let words = process.last_words().await;
    let words = if words.is_empty() { words } else { format!(". Its last output:\n{words}") };
    format!("ended ({status}){when}{words}")
}
