//! `tailrace export` and `tailrace import`.

mod file;
mod host;

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::json;
use tailrace_controller::{describe_snapshot, known_as};
use tailrace_proto::snapshot_entry::Kind;
use tailrace_proto::{
    ExportCursor, ExportRequest, ImportRequest, Manifest, SnapshotEnd, SnapshotEntry,
};
use tracing::info;

use self::file::{Reader, Writer};
use self::host::Host;
use super::args::HostArgs;
use crate::console;
use crate::exit::Failure;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// The file has its name only once it is whole and durable.
pub async fn export(args: &HostArgs, name: &str, path: &Path) -> Result<(), Failure> {
    if path.symlink_metadata().is_ok() {
        let path = path.display();
        return Err(Failure::Wrong(format!("{path} exists; remove it, or give another name")));
    }
    let host = Host::for_export(args, name).await?;
    let manifest = manifest(&host, name).await?;
    let mut partial = PathBuf::from(path);
    partial.as_mut_os_string().push(".partial");
    let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(&partial);
    let file = file.map_err(unwritable(path))?;
    file.try_lock().map_err(|error| unwritable(&partial)(error.into()))?;
    let published = async {
        let written = write_unchanged(&host, name, manifest, &file, path).await?;
        let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(".".as_ref());
        (file.sync_all())
            .and_then(|()| fs::rename(&partial, path))
            .and_then(|()| File::open(folder)?.sync_all())
            .map_err(unwritable(path))?;
        Ok::<_, Failure>(written)
    };
    let (manifest, bytes) = published.await.inspect_err(|_| drop(fs::remove_file(&partial)))?;
    report(args, &manifest, bytes, &format!("exported to {}", path.display()))
}

async fn manifest(host: &Host, name: &str) -> Result<Manifest, Failure> {
    let response = host.export(ExportRequest { name: name.to_owned(), cursor: None }).await?;
    Ok(response.manifest.unwrap_or_default())
}

/// Returns the manifest that the file then has, and its size.
async fn write_unchanged(
    host: &Host,
    name: &str,
    mut before: Manifest,
    mut file: &File,
    path: &Path,
) -> Result<(Manifest, u64), Failure> {
    loop {
        file.set_len(0).and_then(|()| file.rewind()).map_err(unwritable(path))?;
        let written = write(host, name, &before, file, path).await;
        let changed = || {
            Failure::Failed(format!(
                "{name} has changed during the export; keep it stopped, and export it again"
            ))
        };
        let after = match manifest(host, name).await {
            Ok(after) => after,
            Err(Failure::Wrong(_)) => return Err(changed()),
            Err(failure) => return Err(written.err().unwrap_or(failure)),
        };
        let leases = |manifest: &Manifest| Vec::from_iter(manifest.heads.iter().map(|h| h.lease));
        if after.record != before.record || leases(&after) != leases(&before) {
            return Err(changed());
        }
        if after.heads == before.heads {
            return Ok((before, written?));
        }
        // Only a job of its last run, which finished a compaction as it ended.
        before = after;
    }
}

async fn write(
    host: &Host,
    name: &str,
    manifest: &Manifest,
    file: &File,
    path: &Path,
) -> Result<u64, Failure> {
    let incarnation = describe_snapshot(manifest)?.1.incarnation;
    let (mut buffered, mut told_at) = (BufWriter::new(file), Instant::now());
    let mut writer = Writer::new(&mut buffered).map_err(unwritable(path))?;
    writer.write(Kind::Manifest(manifest.clone())).map_err(unwritable(path))?;
    for &head in &manifest.heads {
        let mut cursor = Some(ExportCursor { incarnation, head: Some(head), ..Default::default() });
        while cursor.is_some() {
            let response = host.export(ExportRequest { name: name.to_owned(), cursor }).await?;
            if let Some(piece) = response.piece {
                writer.write(Kind::Piece(piece)).map_err(unwritable(path))?;
            }
            cursor = response.next;
            show_progress(&mut told_at, name, writer.bytes);
        }
    }
    writer.write(Kind::End(SnapshotEnd {})).map_err(unwritable(path))?;
    let bytes = writer.bytes;
    buffered.flush().map_err(unwritable(path))?;
    Ok(bytes)
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::Failed(format!("cannot write {}: {error}", path.display()))
}

/// Reads the file twice, so that a damaged one is refused before anything is written.
pub async fn import(args: &HostArgs, path: &Path) -> Result<(), Failure> {
    let refused = |why: String| Failure::Failed(format!("{} {why}", path.display()));
    let unreadable = |error: io::Error| refused(format!("cannot be read: {error}"));
    let mut file = &File::open(path).map_err(unreadable)?;
    if !file.metadata().map_err(unreadable)?.is_file() {
        return Err(refused("is not a regular file".to_owned()));
    }
    let mut reader = Reader::new(BufReader::new(file)).map_err(refused)?;
    let mut manifest = Manifest::default();
    while let Some(entry) = reader.next().map_err(refused)? {
        if let Kind::Manifest(first) = entry {
            manifest = first;
        }
    }
    let (name, record) = describe_snapshot(&manifest)?;

    let host = Host::for_import(args, &name, known_as(&record)).await?;
    file.rewind().map_err(unreadable)?;
    let mut reader = Reader::new(BufReader::new(file)).map_err(refused)?;
    let (request_id, mut told_at) = (super::request_id(), Instant::now());
    while let Some(kind) = reader.next().map_err(refused)? {
        let entry = Some(SnapshotEntry { kind: Some(kind) });
        let request = ImportRequest { request_id, name: name.clone(), entry };
        while !host.import(request.clone()).await?.done {}
        show_progress(&mut told_at, &name, reader.bytes);
    }
    let next = match host {
        _ if record.completed => "it has completed",
        Host::Cluster(_) => "`start` sets it working",
        Host::Directory(_) => "`run` goes on from there",
    };
    report(args, &manifest, reader.bytes, &format!("imported; {next}"))
}

fn show_progress(told_at: &mut Instant, name: &str, bytes: u64) {
    if told_at.elapsed() >= PROGRESS_INTERVAL {
        info!("{name}: {} MiB so far", bytes >> 20);
        *told_at = Instant::now();
    }
}

fn report(args: &HostArgs, manifest: &Manifest, bytes: u64, outcome: &str) -> Result<(), Failure> {
    let (name, record) = describe_snapshot(manifest)?;
    let (incarnation, partitions) = (format!("{:016x}", known_as(&record)), manifest.heads.len());
    console::print(&match args.client.json {
        true => format!(
            "{:#}",
            json!({
                "name": name,
                "incarnation": incarnation,
                "version": record.version,
                "partitions": partitions,
                "bytes": bytes,
            })
        ),
        false => console::printable(&format!(
            "{name}: {partitions} partitions and {bytes} bytes {outcome}"
        )),
    })
}
