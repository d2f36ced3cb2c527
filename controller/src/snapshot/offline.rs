//! Export and import for the store of `tailrace run`, while nothing runs on it.

use std::sync::Arc;

use tailrace_proto::{ExportRequest, ExportResponse, ImportRequest, ImportResponse};
use tailrace_store::Store;
use tokio::task::JoinSet;

use crate::outage::in_time;
use crate::session::Session;
use crate::{Error, InProcessCoordinator, Leader, record};

/// A leader with no workers.
pub struct Offline {
    session: Arc<Session>,
    _writes: JoinSet<()>,
}

impl Offline {
    /// It writes nothing.
    pub async fn for_export(store: Arc<dyn Store>, name: &str) -> Result<Self, Error> {
        let session = session(store, 0, |key, _| key == name).await?;
        Ok(Self { session, _writes: JoinSet::new() })
    }

    /// It leaves alone every pipeline but those with this name, or that are known as this.
    pub async fn for_import(
        store: Arc<dyn Store>,
        name: &str,
        known_as: u64,
    ) -> Result<Self, Error> {
        let term = in_time(store.take_term()).await?;
        let is_related = |key: &str, bytes: &[u8]| {
            key == name
                || record::decode(key, bytes).is_ok_and(|it| record::known_as(&it) == known_as)
        };
        let (session, mut writes) = (session(store, term, is_related).await?, JoinSet::new());
        let leading = Arc::clone(&session);
        writes.spawn(async move {
            let error = leading.run().await;
            leading.steer(|leader| leader.fail(None, &error));
        });
        Ok(Self { session, _writes: writes })
    }

    pub async fn export(&self, request: ExportRequest) -> Result<ExportResponse, Error> {
        self.session.export(request).await
    }

    pub async fn import(&self, request: ImportRequest) -> Result<ImportResponse, Error> {
        self.session.import(request).await
    }
}

async fn session(
    store: Arc<dyn Store>,
    term: u64,
    is_wanted: impl Fn(&str, &[u8]) -> bool,
) -> Result<Arc<Session>, Error> {
    let mut leader = Leader::standalone(term);
    for (key, bytes) in in_time(store.pipelines()).await? {
        if is_wanted(&key, &bytes) {
            leader.load(key, &bytes);
        }
    }
    Ok(Arc::new(Session::new(store, Arc::new(InProcessCoordinator::default()), term, leader)))
}
