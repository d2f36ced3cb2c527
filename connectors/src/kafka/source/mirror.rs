//! Copies released positions to a consumer group, for the usual lag tools. They are never read
//! back, so a failure here is only a warning.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tailrace_model::fault::Fault;

use crate::kafka::cluster::Cluster;
use crate::kafka::settings::Settings;

const INTERVAL: Duration = Duration::from_secs(1);
/// A quiet group's offsets are written again this often, or the broker would expire them.
const REFRESH: Duration = Duration::from_secs(600);
const PATIENCE: Duration = Duration::from_secs(3);
/// One or two failures are just a coordinator on the move.
const FAILURES_BEFORE_WARNING: u32 = 3;

#[derive(Default)]
struct Shared {
    released: BTreeMap<i32, u64>,
    warning: Option<String>,
}

pub struct Mirror {
    shared: Arc<Mutex<Shared>>,
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Mirror {
    pub fn start(settings: &Settings, group: String, topic: String) -> std::io::Result<Self> {
        let shared = Arc::<Mutex<Shared>>::default();
        let (stop, stopped) = mpsc::channel();
        let theirs = shared.clone();
        let mut group = Group { settings: settings.clone(), name: group, topic, cluster: None };
        let thread = thread::Builder::new()
            .name("kafka-mirror".into())
            .spawn(move || run(&theirs, &stopped, |offsets| group.write(offsets)))?;
        Ok(Self { shared, stop, thread: Some(thread) })
    }

    pub fn release(&self, partition: i32, position: u64) {
        lock(&self.shared).released.insert(partition, position);
    }

    pub fn take_warning(&self) -> Option<String> {
        lock(&self.shared).warning.take()
    }
}

impl Drop for Mirror {
    /// Writes the last positions.
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

struct Group {
    settings: Settings,
    name: String,
    topic: String,
    /// Not the shared one, since only dropping a client withdraws its requests.
    cluster: Option<Cluster>,
}

impl Group {
    fn write(&mut self, offsets: &[(i32, u64)]) -> Result<(), Fault> {
        let (settings, name, topic) = (&self.settings, &self.name, &self.topic);
        let cluster = self.cluster.take().map_or_else(|| Cluster::new(settings.clone()), Ok)?;
        let doing = || format!("mirror the offsets of topic `{topic}` to group `{name}`");
        let written = cluster.ask_coordinator(PATIENCE, doing, |timeout| {
            cluster.client.set_group_offsets(name, topic, offsets, timeout)
        });
        // A request that was given up on could otherwise overwrite later offsets, and librdkafka
        // never forgets a coordinator that has moved.
        self.cluster =
            Some(cluster).filter(|it| written.is_ok() && !it.client.has_abandoned_request());
        written
    }
}

fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn run(
    shared: &Mutex<Shared>,
    stopped: &Receiver<()>,
    mut write: impl FnMut(&[(i32, u64)]) -> Result<(), Fault>,
) {
    let (mut written, mut written_at) = (Vec::new(), Instant::now());
    let (mut failures, mut warned, mut last) = (0, false, false);
    while !last {
        last = stopped.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout);
        let offsets: Vec<_> = lock(shared).released.iter().map(|(&p, &at)| (p, at)).collect();
        if offsets.is_empty() || (offsets == written && written_at.elapsed() < REFRESH) {
            continue;
        }
        match write(&offsets) {
            Ok(()) => (written, written_at, failures) = (offsets, Instant::now(), 0),
            Err(fault) => {
                tracing::debug!("{fault}");
                failures += 1;
                if failures >= FAILURES_BEFORE_WARNING && !warned {
                    warned = true;
                    lock(shared).warning = Some(format!(
                        "{fault}. Results are not affected, but lag tools will be wrong; \
                         `group_id` should name a group that no other consumer uses"
                    ));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::mocking::MockCluster;
    use tailrace_model::plan::KafkaResource;

    use super::*;
    use crate::Policy;

    #[test]
    fn a_coordinator_that_connects_after_a_try_has_timed_out_does_no_harm() {
        let broker = MockCluster::new(1).unwrap();
        broker.create_topic("bids", 1, 1).unwrap();
        let resource =
            KafkaResource { bootstrap_servers: broker.bootstrap_servers(), ..Default::default() };
        let settings = Settings::new(&resource, &Policy::Everything).unwrap();
        let mut group = Group { settings, name: "lag".into(), topic: "bids".into(), cluster: None };

        // Reaching the coordinator takes three round trips, which is longer than the first try.
        broker.broker_round_trip_time(1, Duration::from_millis(250)).unwrap();
        let _ = group.write(&[(0, 1)]);
        assert!(group.cluster.is_none());

        broker.broker_round_trip_time(1, Duration::ZERO).unwrap();
        group.write(&[(0, 2)]).unwrap();
    }
}
