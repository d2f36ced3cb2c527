//! The thread that owns the database: group commit, and reopening after a failed write.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};

use super::database::Database;
use super::directory::Directory;
use super::group::Group;
use crate::{Result, StoreError};

/// A group takes no further request once it is this large, which bounds each one's wait.
const GROUP_BYTES: usize = 8 << 20;
const GROUP_REQUESTS: usize = 1024;
/// Reopening replays the journal, which is too costly to do for every request of an outage.
const REOPEN_INTERVAL: Duration = Duration::from_secs(1);

/// Is given the group to join, or the reason that there is none.
pub type Request = Box<dyn FnOnce(Result<&mut Group>) -> Answer + Send>;
/// Is given the outcome of the group's commit.
type Answer = Box<dyn FnOnce(Result<()>)>;

pub fn request<T: Send + 'static>(
    operation: impl FnOnce(&mut Group) -> Result<T> + Send + 'static,
    reply: oneshot::Sender<Result<T>>,
) -> Request {
    Box::new(|group| {
        let decided = group.and_then(operation);
        // Even a read or a refusal may rest on a change in the group, so it stands only if that does.
        Box::new(|committed| drop(reply.send(committed.and(decided))))
    })
}

struct Outage {
    cause: StoreError,
    since: Instant,
}

pub struct Writer {
    database: Result<Database, Outage>,
    directory: Arc<Directory>,
}

impl Writer {
    pub fn open(directory: Arc<Directory>) -> Result<Self> {
        Ok(Self { database: Ok(Database::open(directory.clone())?), directory })
    }

    pub fn run(mut self, mut queue: mpsc::Receiver<Request>) {
        while let Some(first) = queue.blocking_recv() {
            if self.database.as_ref().is_err_and(|o| o.since.elapsed() >= REOPEN_INTERVAL) {
                self.database = Database::open(self.directory.clone())
                    .map_err(|cause| Outage { cause, since: Instant::now() });
            }
            match &mut self.database {
                Ok(database) => {
                    if let Err(cause) = commit_group(database, first, &mut queue) {
                        // fjall refuses every write after a failed one, until it is opened again.
                        self.database = Err(Outage { cause, since: Instant::now() });
                    }
                }
                Err(outage) => first(Err(outage.cause.clone()))(Ok(())),
            }
        }
    }
}

fn commit_group(
    database: &mut Database,
    first: Request,
    queue: &mut mpsc::Receiver<Request>,
) -> Result<()> {
    let mut group = Group::new(database);
    let mut answers = vec![first(Ok(&mut group))];
    while group.bytes() < GROUP_BYTES
        && answers.len() < GROUP_REQUESTS
        && let Ok(next) = queue.try_recv()
    {
        answers.push(next(Ok(&mut group)));
    }
    let changes = group.into_changes();
    let committed = database.commit(changes);
    for answer in answers {
        answer(committed.clone());
    }
    committed
}
