//! The MessageDistributor: channels between jobs.
//!
//! An origin's [`Outbox`] keeps every frame with rows until the consumer's [`Inbox`] marks it
//! persisted. The path between them may lose, repeat and reorder envelopes: an inbox drops what is
//! below its frontier, notices a gap, and asks for a resend; an outbox that hears nothing probes.
//!
//! Inside a worker that path is a mailbox. To another worker it is a `peer`'s queue, the `wire`
//! encoding, the pair's `exchange`, and then a mailbox.

mod exchange;
mod frame;
mod inbox;
mod outbox;
mod peer;
mod shuffle;
#[cfg(test)]
mod tests;
mod watermark;
mod wire;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use arrow::datatypes::SchemaRef;
pub use frame::*;
pub use inbox::{Delivery, Inbox, Loan, Upstream};
pub use outbox::Outbox;
pub use shuffle::shuffle;
use tailrace_proto::Layout;
use tailrace_proto::data_server::{Data, DataServer};
use tailrace_proto::link::Credentials;
use tailrace_store::PartitionId;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
pub use watermark::Watermarks;

use self::peer::Peer;
use self::wire::Parcel;

/// In groups of envelopes. Credits bound the bytes; this bounds the count.
const MAILBOX_CAPACITY: usize = 4096;
/// Up to this many workers are all connected beforehand, so that no job waits for a connection.
const FULL_MESH: usize = 32;

pub type Mailbox = mpsc::Receiver<Vec<Envelope>>;
/// By stream: the columns that a job reads.
pub type Schemas = Arc<HashMap<String, SchemaRef>>;

/// Carries envelopes to their jobs. Inside a worker, rows are neither copied nor serialised.
#[derive(Debug, Clone, Default)]
pub struct MessageDistributor {
    table: Arc<RwLock<Table>>,
}

#[derive(Debug, Default)]
struct Table {
    mailboxes: HashMap<PartitionId, (mpsc::Sender<Vec<Envelope>>, Schemas)>,
    /// The partitions that the layout puts elsewhere, and their workers if it lists those.
    routes: HashMap<PartitionId, Option<Arc<Peer>>>,
    /// By instance. Each with the task that dials it, if that falls to this worker.
    peers: HashMap<u64, (Arc<Peer>, JoinSet<()>)>,
    instance: u64,
    credentials: Credentials,
}

impl MessageDistributor {
    /// The service that other workers call. This one calls them with `credentials`.
    pub fn data_plane(&self, credentials: Credentials) -> DataServer<impl Data + use<>> {
        self.write().credentials = credentials;
        exchange::service(self.clone())
    }

    /// A job's mailbox, which takes these partitions over from any earlier job's.
    pub fn register(
        &self,
        partitions: impl IntoIterator<Item = PartitionId>,
        schemas: Schemas,
    ) -> Mailbox {
        let (sender, mailbox) = mpsc::channel(MAILBOX_CAPACITY);
        let entry = |partition| (partition, (sender.clone(), Arc::clone(&schemas)));
        let mailboxes = &mut self.write().mailboxes;
        mailboxes.retain(|_, (sender, _)| !sender.is_closed());
        mailboxes.extend(partitions.into_iter().map(entry));
        mailbox
    }

    /// Takes routes and peers from the layout. A worker that it does not list has no peers.
    pub fn follow(&self, layout: &Layout, id: &str, instance: u64) {
        let listed = layout.workers.iter().any(|w| w.id == id && w.instance == instance);
        let partners = (layout.workers.len() > FULL_MESH).then(|| partners(layout, id));
        let mut table = self.write();
        let mut before = std::mem::take(&mut table.peers);
        let mut by_id = HashMap::new();
        for worker in layout.workers.iter().filter(|worker| listed && worker.id != id) {
            let known = before.remove(&worker.instance);
            let known = known.filter(|(peer, _)| peer.address == worker.address);
            let (peer, mut dialer) =
                known.unwrap_or_else(|| (Arc::new(Peer::new(worker)), JoinSet::new()));
            let is_needed = partners.as_ref().is_none_or(|partners| partners.contains(&*worker.id));
            if is_needed && dialer.is_empty() && id < worker.id.as_str() {
                let (credentials, peer) = (table.credentials.clone(), Arc::clone(&peer));
                dialer.spawn(exchange::dial(self.clone(), credentials, instance, peer));
            }
            by_id.insert(&worker.id, Arc::clone(&peer));
            table.peers.insert(worker.instance, (peer, dialer));
        }
        table.instance = instance;
        table.routes.clear();
        for pipeline in &layout.pipelines {
            for job in pipeline.jobs.iter().filter(|job| !listed || job.worker != id) {
                table.routes.extend(job.leases.iter().map(|lease| {
                    let partition =
                        PartitionId { pipeline: pipeline.incarnation, partition: lease.partition };
                    (partition, by_id.get(&job.worker).cloned())
                }));
            }
        }
    }

    /// Never waits. What a missing or full mailbox or queue loses, the channels send again.
    pub fn send(&self, pipeline: u64, envelopes: Vec<Envelope>) {
        let groups = by_destination(envelopes.into_iter().map(|envelope| (pipeline, envelope)));
        let table = self.read();
        for (partition, group) in groups {
            // The route comes first: a job that has moved away may not have ended here yet.
            match (table.routes.get(&partition), table.mailboxes.get(&partition)) {
                (Some(Some(peer)), _) => peer.send(pipeline, group),
                (None, Some((mailbox, _))) => drop(mailbox.try_send(group)),
                (Some(None), _) | (None, None) => {}
            }
        }
    }

    /// Takes envelopes from another worker, and counts those dropped for having the wrong columns.
    fn deliver(&self, parcels: Vec<Parcel>) -> usize {
        let (groups, mut misfits) = (by_destination(parcels), 0);
        let table = self.read();
        for (partition, mut group) in groups {
            if let (None, Some((mailbox, schemas))) =
                (table.routes.get(&partition), table.mailboxes.get(&partition))
            {
                let misfit = |envelope: &mut Envelope| {
                    matches!(envelope, Envelope::Frame(Frame { messages: Some(messages), channel, .. })
                        if Some(messages.rows.schema_ref()) != schemas.get(&channel.stream))
                };
                misfits += group.extract_if(.., misfit).count();
                let _lost = mailbox.try_send(group);
            }
        }
        misfits
    }

    /// The peer that is instance `theirs`, if this worker is instance `ours`.
    fn peer(&self, ours: u64, theirs: u64) -> Option<Arc<Peer>> {
        let table = self.read();
        table
            .peers
            .get(&theirs)
            .filter(|_| table.instance == ours)
            .map(|(peer, _)| Arc::clone(peer))
    }

    fn read(&self) -> RwLockReadGuard<'_, Table> {
        self.table.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Table> {
        self.table.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The workers that have, or stand by for, a job of a pipeline in which worker `id` does too.
fn partners<'a>(layout: &'a Layout, id: &str) -> HashSet<&'a str> {
    let workers = layout.pipelines.iter().map(|pipeline| {
        let standbys = pipeline.standbys.iter().map(|standby| standby.worker.as_str());
        pipeline.jobs.iter().map(|job| job.worker.as_str()).chain(standbys)
    });
    workers.filter(|workers| workers.clone().any(|worker| worker == id)).flatten().collect()
}

fn by_destination(
    parcels: impl IntoIterator<Item = Parcel>,
) -> HashMap<PartitionId, Vec<Envelope>> {
    let mut groups: HashMap<_, Vec<_>> = HashMap::new();
    for (pipeline, envelope) in parcels {
        let partition = PartitionId { pipeline, partition: envelope.destination() };
        groups.entry(partition).or_default().push(envelope);
    }
    groups
}
