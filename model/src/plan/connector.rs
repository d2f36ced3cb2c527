//! Sources and sinks, with their resources resolved and their defaults filled in.

use std::collections::BTreeMap;

use super::{Debezium, PartitionBy, S3Resource, WriterSchema};
use crate::time::Micros;

#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    Kafka(KafkaSource),
    File(FileSource),
    Generator(GeneratorSource),
}

impl Source {
    pub fn is_finite(&self) -> bool {
        match self {
            Self::Kafka(kafka) => kafka.finite,
            Self::File(file) => file.finite,
            Self::Generator(generator) => generator.count.is_some(),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Target {
    Kafka(KafkaSink),
    File(FileSink),
    Stdout(Format),
    Postgres(super::PostgresSink),
}

/// How often a row reaches its target, through crashes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Delivery {
    #[default]
    ExactlyOnce,
    AtLeastOnce,
    AtMostOnce,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Format {
    Json,
    Csv(CsvFormat),
    /// The whole record is one `bytes` or `string` column: the only one that is not metadata, or,
    /// in a Kafka sink, the only one that is not the key, a header or the timestamp.
    Raw,
    Parquet,
    Avro(WriterSchema),
    Protobuf(WriterSchema),
    /// Changes to a table. The schema may have the column `DELETED`, which no record holds.
    Debezium(Debezium),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CsvFormat {
    /// When absent, a file source finds it from the header; anything else uses a comma.
    pub delimiter: Option<u8>,
    pub header: bool,
    /// Every declared column that is not metadata, in order: the fields of a row with no header.
    pub columns: Vec<String>,
    /// Texts that mean null, besides an empty unquoted field.
    pub null_values: Vec<String>,
}

/// A value that is resolved where it is used, and never stored, logged or shown.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Secret {
    /// Written in the spec, so not secret at all.
    Plain(String),
    Env(String),
    File(String),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct KafkaResource {
    pub bootstrap_servers: String,
    pub tls: Option<KafkaTls>,
    pub sasl: Option<KafkaSasl>,
    /// Further librdkafka settings. Those that the guarantees depend on are refused.
    pub properties: BTreeMap<String, Secret>,
}

/// Each part is PEM text. With no `ca`, the system's roots are trusted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct KafkaTls {
    pub ca: Option<Secret>,
    pub certificate: Option<Secret>,
    pub key: Option<Secret>,
    pub key_password: Option<Secret>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KafkaSasl {
    /// `PLAIN`, `SCRAM-SHA-256` or `SCRAM-SHA-512`.
    pub mechanism: String,
    pub username: Secret,
    pub password: Secret,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KafkaSource {
    pub resource: KafkaResource,
    pub topic: String,
    pub format: Format,
    pub start: KafkaStart,
    pub finite: bool,
    /// The consumer group that offsets are mirrored to. They are never read from it.
    pub group_id: String,
    /// `on_lost_offsets: earliest`: go on from the earliest offset left, rather than pause.
    pub skip_lost_offsets: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum KafkaStart {
    Earliest,
    Latest,
    Time(Micros),
    /// By partition. Those left out start at their earliest.
    Offsets(BTreeMap<i32, i64>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KafkaSink {
    pub resource: KafkaResource,
    pub topic: String,
    pub format: Format,
    /// The column written as the record's key.
    pub message_key: Option<String>,
    /// The `timestamp` column written as the record's timestamp.
    pub message_timestamp: Option<String>,
    /// `on_lost_progress: resend`: write again what is not known to be there, rather than pause.
    pub resend_when_lost: bool,
    /// Header name, then column.
    pub headers: Vec<(String, String)>,
    /// `none`, `gzip`, `snappy`, `lz4` or `zstd`.
    pub compression: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileSource {
    /// A file or a glob.
    pub path: String,
    /// Present if `path` starts with `s3://`.
    pub s3: Option<Box<S3Resource>>,
    pub format: Format,
    pub finite: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileSink {
    /// A folder.
    pub path: String,
    /// Present if `path` starts with `s3://`.
    pub s3: Option<Box<S3Resource>>,
    pub partition_by: Vec<PartitionBy>,
    pub format: Format,
}

/// Auction bids, with the schema `Schema::auction_bids`. Each is a function of its position.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GeneratorSource {
    /// Endless when absent.
    pub count: Option<u64>,
    /// Bids a second. As fast as they are taken when absent.
    pub rate: Option<u64>,
    pub auctions: u64,
    pub seed: u64,
    pub partitions: u32,
    /// The first bid's time. The time of the first start when absent.
    pub start: Option<Micros>,
    /// Event time from one bid to the next. When absent, what `rate` gives, or a millisecond.
    pub spacing: Option<Micros>,
}
