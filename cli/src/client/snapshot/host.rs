//! Where a pipeline is exported from or imported to: a cluster, or the data directory of `run`.

use std::path::PathBuf;
use std::sync::Arc;

use tailrace_controller::{Error, Offline};
use tailrace_proto::{ExportRequest, ExportResponse, ImportRequest, ImportResponse};
use tailrace_store::{EmbeddedStore, Store};

use crate::client::args::HostArgs;
use crate::client::connection::{Connection, call};
use crate::exit::Failure;

pub enum Host {
    Cluster(Connection),
    Directory(Offline),
}

impl Host {
    pub async fn for_export(args: &HostArgs, name: &str) -> Result<Self, Failure> {
        let Some(directory) = directory(args)? else { return Self::cluster(args) };
        if !directory.is_dir() {
            return Err(Failure::Failed(format!("{} is no data directory", directory.display())));
        }
        Ok(Self::Directory(Offline::for_export(open(directory).await?, name).await?))
    }

    pub async fn for_import(args: &HostArgs, name: &str, known_as: u64) -> Result<Self, Failure> {
        let Some(directory) = directory(args)? else { return Self::cluster(args) };
        Ok(Self::Directory(Offline::for_import(open(directory).await?, name, known_as).await?))
    }

    fn cluster(args: &HostArgs) -> Result<Self, Failure> {
        let connection = Connection::open(&args.client)?;
        // It takes as long as the state is large.
        if args.client.timeout.is_none() {
            connection.deadline.set(None);
        }
        Ok(Self::Cluster(connection))
    }

    pub async fn export(&self, request: ExportRequest) -> Result<ExportResponse, Failure> {
        match self {
            Self::Cluster(to) => call!(in_time(to)?, export, request),
            Self::Directory(offline) => offline.export(request).await.map_err(as_a_cluster_would),
        }
    }

    pub async fn import(&self, request: ImportRequest) -> Result<ImportResponse, Failure> {
        match self {
            Self::Cluster(to) => call!(in_time(to)?, import, request),
            Self::Directory(offline) => offline.import(request).await.map_err(as_a_cluster_would),
        }
    }
}

fn in_time(to: &Connection) -> Result<&Connection, Failure> {
    let late = || Failure::Failed("it did not finish within --timeout".to_owned());
    if to.is_overdue() { Err(late()) } else { Ok(to) }
}

fn as_a_cluster_would(error: Error) -> Failure {
    match error {
        Error::Refused(message) => Failure::Wrong(message),
        other => other.into(),
    }
}

/// Absent for a cluster. A flag overrides the other's variable.
fn directory(args: &HostArgs) -> Result<Option<PathBuf>, Failure> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let addresses = &args.client.controller;
    let parse = |text: &str| text.split(',').map(|it| it.parse().ok()).collect::<Option<Vec<_>>>();
    let in_variable = variable("TAILRACE_CONTROLLER").and_then(|value| parse(value.to_str()?));
    let controller_is_variable = in_variable.as_ref() == Some(addresses);
    let directory_is_variable = variable("TAILRACE_DATA_DIR").map(PathBuf::from) == args.data_dir;
    match (&args.data_dir, addresses.is_empty()) {
        (None, false) => Ok(None),
        (Some(directory), true) => Ok(Some(directory.clone())),
        (Some(directory), false) if controller_is_variable != directory_is_variable => {
            Ok(controller_is_variable.then(|| directory.clone()))
        }
        _ => Err(Failure::Wrong(
            "give either --data-dir DIR, for a pipeline of `run`, or --controller HOST:PORT".into(),
        )),
    }
}

async fn open(directory: PathBuf) -> Result<Arc<dyn Store>, Failure> {
    let opened = tokio::task::spawn_blocking(|| EmbeddedStore::open(directory)).await;
    Ok(Arc::new(opened.map_err(|error| Failure::Failed(error.to_string()))??))
}
