//! Resources, sources and sinks, as a spec writes them.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use super::column::Columns;
use super::diagnostics::excerpt;
use super::encoding::{DecimalHandling, EncodingOptions, Envelope, RegistryResource};
use super::form::{Name, Named, Text, TextOr, from_text};
use super::function::CompanionResource;
use super::partition_by::PartitionBy;
use super::pipeline::OnError;
use super::postgres::{PostgresResource, PostgresSink};
use super::quantity::{Duration, Rate, Time};
use super::s3::S3Resource;
use crate::plan::KafkaStart;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(tag = "type")]
pub enum Resource {
    Kafka(KafkaResource),
    Postgres(PostgresResource),
    S3(S3Resource),
    SchemaRegistry(RegistryResource),
    Companion(CompanionResource),
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KafkaResource {
    /// HOST:PORT, or several with commas between.
    pub bootstrap_servers: String,
    /// `true` trusts the system's roots.
    pub tls: Option<TextOr<bool, Tls>>,
    pub sasl: Option<Sasl>,
    /// Further librdkafka settings. Those that the guarantees depend on are refused.
    #[serde(default)]
    pub properties: Named<Secret>,
}

pub type Secret = TextOr<Text, SecretPlace>;

/// Where a secret is read from when it is used: either `env` or `file`.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretPlace {
    pub env: Option<String>,
    pub file: Option<String>,
}

/// Certificates and keys are PEM text, usually given as {file: PATH}.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub ca: Option<Secret>,
    pub certificate: Option<Secret>,
    pub key: Option<Secret>,
    pub key_password: Option<Secret>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sasl {
    /// PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
    pub mechanism: String,
    pub username: Secret,
    pub password: Secret,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Json,
    Csv,
    Raw,
    Parquet,
    Avro,
    Protobuf,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Delimiter(pub u8);

from_text!(Delimiter, {
    "description": "For CSV: one ASCII character, or `tab`.",
    "type": "string",
});

impl FromStr for Delimiter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.as_bytes() {
            b"tab" | b"\\t" => Ok(Self(b'\t')),
            [byte] if !b"\"\r\n".contains(byte) => Ok(Self(*byte)),
            _ => Err(format!(
                "`{}` cannot be a delimiter; use `tab`, or one ASCII character that is not a quote or a line end",
                excerpt(text)
            )),
        }
    }
}

/// `format`, and the CSV options that sit beside it.
pub struct FormatOptions<'a> {
    pub format: Option<Format>,
    pub delimiter: Option<Delimiter>,
    pub header: Option<bool>,
    pub null_values: Option<&'a [Text]>,
}

/// Declares a connector that has a format. Serde's `flatten` would lose the places of errors.
macro_rules! with_format {
    (pub struct $name:ident { $($fields:tt)* }) => {
        #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($fields)*
            /// `json` by default, but a file source goes by its path's extension.
            format: Option<Format>,
            delimiter: Option<Delimiter>,
            /// For CSV: whether a row of names comes first. True by default, except in Kafka.
            header: Option<bool>,
            /// For CSV: texts that mean null, besides an empty unquoted field.
            null_values: Option<Vec<Text>>,
        }

        impl $name {
            pub fn format(&self) -> FormatOptions<'_> {
                let Self { format, delimiter, header, .. } = *self;
                FormatOptions { format, delimiter, header, null_values: self.null_values.as_deref() }
            }
        }
    };
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(tag = "type")]
pub enum Source {
    Kafka(KafkaSource),
    File(FileSource),
    Generator(GeneratorSource),
}

impl Source {
    pub fn schema(&self) -> Option<&Columns> {
        match self {
            Self::Kafka(kafka) => kafka.schema.as_ref(),
            Self::File(file) => file.schema.as_ref(),
            Self::Generator(_) => None,
        }
    }

    pub fn encoding(&self) -> EncodingOptions<'_> {
        match self {
            Self::Kafka(kafka) => kafka.encoding(),
            Self::File(file) => file.encoding(),
            Self::Generator(_) => EncodingOptions::default(),
        }
    }
}

macro_rules! source {
    (pub struct $name:ident { $($fields:tt)* }) => {
        with_format! {
            pub struct $name {
                $($fields)*
                /// For Avro and Protobuf: the resource that has the schema whose id each record starts with.
                schema_registry: Option<String>,
                /// For Avro and Protobuf: the .avsc or .proto file that every record was written with.
                schema_file: Option<String>,
                /// The Protobuf message that records are, if `schema_file` has several.
                message_type: Option<String>,
                /// Reads each record as a change to a table, and adds the column `_deleted`.
                envelope: Option<Envelope>,
                /// Debezium's decimal.handling.mode, for JSON with no schema in it. `precise` by default.
                decimal_handling: Option<DecimalHandling>,
            }
        }

        impl $name {
            fn encoding(&self) -> EncodingOptions<'_> {
                EncodingOptions {
                    schema_registry: self.schema_registry.as_deref(),
                    schema_file: self.schema_file.as_deref(),
                    message_type: self.message_type.as_deref(),
                    envelope: self.envelope,
                    decimal_handling: self.decimal_handling,
                }
            }
        }
    };
}

source! {
    pub struct KafkaSource {
        pub resource: String,
        pub topic: String,
        /// The output stream's declared schema by default.
        pub schema: Option<Columns>,
        /// Where the first run starts. `earliest` by default.
        pub start: Option<TextOr<Start, StartOffsets>>,
        /// Whether to end at the end that the topic had when first started.
        pub finite: Option<bool>,
        /// The consumer group that offsets are mirrored to. tailrace-PIPELINE-COMPUTATION by default.
        pub group_id: Option<String>,
        /// What to do when records were deleted before they were read. `pause` by default.
        pub on_lost_offsets: Option<OnLostOffsets>,
    }
}

#[derive(Debug, PartialEq)]
pub struct Start(pub KafkaStart);

from_text!(Start, {"description": "earliest, latest, or a time.", "type": "string"});

impl FromStr for Start {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, text.parse()) {
            ("earliest", _) => Ok(Self(KafkaStart::Earliest)),
            ("latest", _) => Ok(Self(KafkaStart::Latest)),
            (_, Ok(Time(time))) => Ok(Self(KafkaStart::Time(time))),
            (_, Err(error)) => Err(format!(
                "{error}, nor `earliest`, `latest` or `{{offsets: {{PARTITION: OFFSET}}}}`"
            )),
        }
    }
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartOffsets {
    /// By partition. Those left out start at their earliest.
    pub offsets: Named<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnLostOffsets {
    Pause,
    Earliest,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnLostProgress {
    Pause,
    Resend,
}

source! {
    pub struct FileSource {
        /// A file or a glob, plain or gzip, on disk or at s3://BUCKET/KEY.
        pub path: String,
        /// For an s3:// path.
        pub resource: Option<String>,
        /// The output stream's declared schema by default.
        pub schema: Option<Columns>,
        /// True by default.
        pub finite: Option<bool>,
    }
}

/// Auction bids, with the columns auction, bidder, price, channel, url, ts and extra.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GeneratorSource {
    /// How many bids. Endless by default.
    pub count: Option<u64>,
    /// As fast as they are taken by default.
    pub rate: Option<Rate>,
    /// How many different auctions. 1000 by default.
    pub auctions: Option<u64>,
    pub seed: Option<u64>,
    /// 1 by default.
    pub partitions: Option<u32>,
    /// The first bid's time. The time of the first start by default.
    pub start: Option<Time>,
    /// Event time from one bid to the next. What `rate` gives, or 1ms, by default.
    pub spacing: Option<Duration>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(tag = "type")]
pub enum Sink {
    Kafka(KafkaSink),
    File(FileSink),
    Stdout(StdoutSink),
    Postgres(Box<PostgresSink>),
}

/// What every sink has.
pub struct SinkWiring<'a> {
    pub input: Option<&'a Name>,
    pub inputs: Option<&'a [Name]>,
    pub on_error: Option<&'a OnError>,
    pub delivery: Option<Delivery>,
}

macro_rules! sink {
    (pub struct $name:ident { $($fields:tt)* }) => {
        with_format! {
            pub struct $name {
                input: Option<Name>,
                /// Streams with the same columns.
                inputs: Option<Vec<Name>>,
                $($fields)*
                /// The least that is promised. `exactly_once` by default.
                delivery: Option<Delivery>,
                on_error: Option<OnError>,
            }
        }

        impl $name {
            fn wiring(&self) -> SinkWiring<'_> {
                let (input, inputs) = (self.input.as_ref(), self.inputs.as_deref());
                SinkWiring { input, inputs, on_error: self.on_error.as_ref(), delivery: self.delivery }
            }
        }
    };
}

impl Sink {
    pub fn wiring(&self) -> SinkWiring<'_> {
        match self {
            Self::Kafka(kafka) => kafka.wiring(),
            Self::File(file) => file.wiring(),
            Self::Stdout(stdout) => stdout.wiring(),
            Self::Postgres(postgres) => postgres.wiring(),
        }
    }
}

sink! {
    pub struct KafkaSink {
        pub resource: String,
        pub topic: String,
        /// The column written, as plain text, as the record's key.
        pub message_key: Option<String>,
        /// The timestamp column written as the record's timestamp.
        pub message_timestamp: Option<String>,
        /// What to do when the sink's progress is no longer in Kafka. `pause` by default.
        pub on_lost_progress: Option<OnLostProgress>,
        /// Each header's name, and the column written in it.
        pub headers: Option<Named<String>>,
    }
}

sink! {
    pub struct FileSink {
        /// A folder, on disk or at s3://BUCKET/PREFIX.
        pub path: String,
        /// For an s3:// path.
        pub resource: Option<String>,
        /// A level of NAME=VALUE folders for each entry.
        pub partition_by: Option<Vec<PartitionBy>>,
    }
}

sink! {
    pub struct StdoutSink {}
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
pub enum Delivery {
    #[serde(rename = "exactly_once")]
    Exactly,
    #[serde(rename = "at_least_once")]
    AtLeast,
    #[serde(rename = "at_most_once")]
    AtMost,
}
