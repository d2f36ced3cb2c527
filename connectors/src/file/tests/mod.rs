//! Drives the file connectors through their contracts, on real files.

mod csv;
mod discovery;
mod follow;
mod json;
mod parquet;
mod partition;
mod pause;
mod sink;
mod text;

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use flate2::write::GzEncoder;
use tailrace_model::fault::{Fault, FaultKind};
use tailrace_model::plan::{CsvFormat, FileSource, Format};
use tailrace_model::schema::{ColumnType, Schema};
use tempfile::TempDir;

use crate::format::row_as_json;
use crate::source::{Reader, Resume, SourceContext, SourceEvent, SourcePartition};
use crate::{Policy, ResourceManager};

/// A source over the file `data` in a folder of its own, with the columns `id` and `name`.
struct Case {
    folder: TempDir,
    plan: FileSource,
    context: SourceContext,
}

/// What a reader returned.
#[derive(Debug, Default)]
struct Heard {
    /// Partition, position, and the row as JSON or `bad: ` and the error.
    records: Vec<(usize, u64, String)>,
    raw: Vec<Vec<u8>>,
    /// Each batch's frontier and cursor.
    cursors: Vec<(u64, Vec<u8>)>,
    warnings: Vec<String>,
    finished: Vec<usize>,
    caught_up: Vec<usize>,
    lags: Vec<u64>,
}

impl Heard {
    fn listen(&mut self, reader: &mut dyn Reader) -> Result<(), Fault> {
        for event in reader.read(Duration::from_secs(1))? {
            match event {
                SourceEvent::Batch(batch) => {
                    assert_eq!(batch.rows.num_rows(), batch.positions.len());
                    let mut records = Vec::new();
                    for (row, &position) in batch.positions.iter().enumerate() {
                        let json = String::from_utf8(row_as_json(&batch.rows, row)).unwrap();
                        let raw = batch.raw.as_ref().map(|raw| raw.value(row).to_vec());
                        records.push((position, json, raw.unwrap_or_default()));
                    }
                    let bad = batch.bad.into_iter();
                    records.extend(bad.map(|b| (b.position, format!("bad: {}", b.error), b.raw)));
                    records.sort();
                    for (position, text, raw) in records {
                        assert!(position < batch.frontier);
                        self.records.push((batch.partition, position, text));
                        self.raw.push(raw);
                    }
                    self.cursors.push((batch.frontier, batch.cursor));
                }
                SourceEvent::Warning(warning) => self.warnings.push(warning),
                SourceEvent::Finished { partition } => self.finished.push(partition),
                SourceEvent::CaughtUp { partition, .. } => self.caught_up.push(partition),
                SourceEvent::Lag { positions, .. } => self.lags.push(positions),
            }
        }
        Ok(())
    }

    fn texts(&self) -> Vec<&str> {
        self.records.iter().map(|(_, _, text)| text.as_str()).collect()
    }

    /// An expected text that starts with `bad: ` need only be part of the error.
    #[track_caller]
    fn assert(&self, expected: &[&str]) {
        let fits = |(got, want): (&&str, &&str)| match want.strip_prefix("bad: ") {
            Some(part) => got.starts_with("bad: ") && got.contains(part),
            None => got == want,
        };
        let got = self.texts();
        assert!(got.len() == expected.len() && got.iter().zip(expected).all(fits), "{got:#?}");
    }
}

impl Case {
    fn new(format: Format, content: impl AsRef<[u8]>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("data").to_str().unwrap().to_owned();
        std::fs::write(&path, content).unwrap();
        let schema = match format {
            Format::Raw => Schema::of([("line", ColumnType::String)]),
            _ => id_and_name(),
        };
        let context = SourceContext {
            schema,
            keep_raw: true,
            max_batch_rows: 1000,
            max_batch_size: 1 << 20,
            max_message_size: 1 << 20,
            buffer_size: 1 << 20,
            resources: ResourceManager::new(Policy::Everything),
        };
        Self { folder, plan: FileSource { path, s3: None, format, finite: true }, context }
    }

    fn discover(&self, known: &[String]) -> Result<Vec<SourcePartition>, Fault> {
        super::source(&self.plan, self.context.clone())?.discover(known, known.is_empty())
    }

    fn open(
        &self,
        partitions: &[SourcePartition],
        position: u64,
        cursor: &[u8],
    ) -> Box<dyn Reader> {
        let resume = |partition| Resume { partition, position, cursor: cursor.to_vec() };
        let resumes = partitions.iter().cloned().map(resume).collect();
        super::source(&self.plan, self.context.clone()).unwrap().open(resumes).unwrap()
    }

    fn resume(
        &self,
        partitions: &[SourcePartition],
        position: u64,
        cursor: &[u8],
    ) -> Result<Heard, Fault> {
        let mut reader = self.open(partitions, position, cursor);
        let mut heard = Heard::default();
        while heard.finished.len() < partitions.len() {
            heard.listen(reader.as_mut())?;
        }
        Ok(heard)
    }

    fn read(&self) -> Result<Heard, Fault> {
        self.resume(&self.discover(&[])?, 1, &[])
    }

    /// Reads the file, and checks that resuming at every position, from every cursor at or before
    /// it and from none, gives the same records.
    #[track_caller]
    fn read_and_resume(&mut self) -> Heard {
        let partitions = self.discover(&[]).unwrap();
        let whole = self.read().unwrap();
        let count = whole.records.len() as u64;
        assert!(whole.records.iter().map(|record| record.1).eq(1..=count));
        self.context.max_batch_rows = 1;
        let mut cursors = self.read().unwrap().cursors;
        cursors.push((1, Vec::new()));
        self.context.max_batch_rows = 2;
        for (frontier, cursor) in cursors {
            for position in frontier..=count + 1 {
                let rest = self.resume(&partitions, position, &cursor).unwrap();
                assert_eq!(rest.records, whole.records[position as usize - 1..], "from {frontier}");
            }
        }
        whole
    }
}

fn id_and_name() -> Schema {
    Schema::of([("id", ColumnType::Int64), ("name", ColumnType::String)])
}

const ANN: &str = r#"{"id":1,"name":"ann"}"#;
const BOB: &str = r#"{"id":2,"name":"bob"}"#;
const CY: &str = r#"{"id":3,"name":"cy"}"#;

fn csv_format() -> CsvFormat {
    CsvFormat { header: true, columns: vec!["id".into(), "name".into()], ..CsvFormat::default() }
}

fn csv() -> Format {
    Format::Csv(csv_format())
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn append(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
    let mut file = std::fs::File::options().append(true).create(true).open(path).unwrap();
    file.write_all(bytes.as_ref()).unwrap();
}

#[track_caller]
fn assert_pause<T: std::fmt::Debug>(result: Result<T, Fault>, code: &str, words: &str) {
    let fault = result.unwrap_err();
    assert_eq!((fault.kind, fault.code), (FaultKind::NeedsPerson, code), "{fault}");
    assert!(fault.message.contains(words), "{fault}");
}
