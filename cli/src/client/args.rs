//! The command line of the client commands.

use std::path::PathBuf;
use std::time::Duration;

use clap::Subcommand;
use clap::builder::BoolishValueParser;
use tailrace_model::spec;
use tailrace_proto::StartAt;
use tailrace_proto::link::Address;
use tailrace_proto::set_offsets_request::To;
use tailrace_proto::start_at::{Edge, Kind};

use crate::args::SpecArgs;

#[derive(Subcommand)]
pub enum Command {
    /// Start a new pipeline on a cluster, or change one, and print the difference
    Apply(ApplyArgs),
    /// Set a stopped pipeline working
    Start(PipelineArgs),
    /// Halt a pipeline at once
    Pause(PipelineArgs),
    /// Set a paused pipeline working, trying again whatever paused it
    Resume(PipelineArgs),
    /// Drain a pipeline, keeping its open windows
    Stop(PipelineArgs),
    /// Halt a pipeline, and move it to the trash
    Delete(PipelineArgs),
    /// Bring a pipeline back from the trash, as it was
    Restore {
        #[command(flatten)]
        pipeline: PipelineArgs,
        /// As `list --trash` shows it. By default, the one that was deleted last
        #[arg(long, value_name = "ID", value_parser = |text: &str| u64::from_str_radix(text, 16))]
        incarnation: Option<u64>,
    },
    /// Write a stopped pipeline's spec, state and progress to a snapshot file
    Export {
        /// The pipeline's name
        name: String,
        /// It must not exist
        file: PathBuf,
        #[command(flatten)]
        host: HostArgs,
    },
    /// Make a stopped pipeline of a snapshot file
    Import {
        /// As `export` wrote it
        file: PathBuf,
        #[command(flatten)]
        host: HostArgs,
    },
    /// List the pipelines
    List {
        /// List the deleted ones instead
        #[arg(long)]
        trash: bool,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Show a pipeline, its jobs and its streams
    Status(PipelineArgs),
    /// Print the spec that a pipeline was last given
    Spec(PipelineArgs),
    /// List the workers, with their jobs and memory
    Workers(ClientArgs),
    /// Show the workers' scores, and the moves that are pending, running and finished
    Balance(ClientArgs),
    /// Start a second version of a pipeline from its state, with its sinks muted
    Shadow(ShadowArgs),
    /// Swap a pipeline with its shadow, with no gap and no duplicate. Do it again to roll back
    Promote {
        #[command(flatten)]
        pipeline: PipelineArgs,
        /// Swap without draining the live version, so that results may repeat
        #[arg(long)]
        force: bool,
    },
    /// Print a live sample of a stream, as JSON lines
    Tail(TailArgs),
    /// Look into a computation's state
    State {
        #[command(subcommand)]
        command: StateCommand,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Show or move the positions of a pipeline's sources
    Offsets {
        #[command(flatten)]
        pipeline: PipelineArgs,
        #[command(subcommand)]
        command: Option<OffsetsCommand>,
    },
    /// Show or change the cluster's live settings
    Config {
        #[command(subcommand)]
        command: ConfigCommand,
        #[command(flatten)]
        client: ClientArgs,
    },
}

#[derive(clap::Args)]
pub struct ClientArgs {
    /// Any of the cluster's controllers, or the address that `run --listen` printed
    #[arg(long, value_name = "ADDR[,ADDR]", env = "TAILRACE_CONTROLLER", global = true)]
    #[arg(value_delimiter = ',')]
    pub controller: Vec<Address>,
    /// Print JSON
    #[arg(long, env = "TAILRACE_JSON", value_parser = BoolishValueParser::new(), global = true)]
    pub json: bool,
    /// How long to wait for the outcome [default: 5m, and no limit for `tail`, `export` and `import`]
    #[arg(long, value_name = "DURATION", env = "TAILRACE_TIMEOUT", global = true)]
    #[arg(value_parser = timeout)]
    pub timeout: Option<Duration>,
    /// Holds the token. TAILRACE_TOKEN may hold it instead
    #[arg(long, value_name = "FILE", env = "TAILRACE_TOKEN_FILE", global = true)]
    pub token_file: Option<PathBuf>,
    /// Use TLS, and trust this authority
    #[arg(long, value_name = "FILE", env = "TAILRACE_TLS_CA_FILE", global = true)]
    pub tls_ca_file: Option<PathBuf>,
    /// The certificate to present, for mutual TLS
    #[arg(long, value_name = "FILE", env = "TAILRACE_TLS_CERT_FILE", global = true)]
    pub tls_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", env = "TAILRACE_TLS_KEY_FILE", global = true)]
    pub tls_key_file: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct HostArgs {
    /// The data directory of `run`, in place of a cluster
    #[arg(long, value_name = "DIR", env = "TAILRACE_DATA_DIR")]
    pub data_dir: Option<PathBuf>,
    #[command(flatten)]
    pub client: ClientArgs,
}

#[derive(clap::Args)]
pub struct PipelineArgs {
    /// The pipeline's name
    pub name: String,
    #[command(flatten)]
    pub client: ClientArgs,
}

#[derive(clap::Args)]
pub struct ApplyArgs {
    #[command(flatten)]
    pub spec: SpecArgs,
    /// Check the change and print the difference, but change nothing
    #[arg(long, env = "TAILRACE_DRY_RUN", value_parser = BoolishValueParser::new())]
    pub dry_run: bool,
    /// Stop the pipeline if the change needs that, change it, and start it
    #[arg(long, env = "TAILRACE_RESTART", value_parser = BoolishValueParser::new())]
    pub restart: bool,
    /// Discard this computation's state, so that a change that does not fit it can be made
    #[arg(long, value_name = "COMPUTATION")]
    pub reset: Vec<String>,
    /// Refuse unless the pipeline is at this version. 0 means that it must not exist
    #[arg(long, value_name = "N", env = "TAILRACE_IF_VERSION")]
    pub if_version: Option<u64>,
    #[command(flatten)]
    pub client: ClientArgs,
}

#[derive(clap::Args)]
pub struct ShadowArgs {
    /// The spec. Repeat it to lay more files over the first
    #[arg(short, long = "file", value_name = "FILE", env = "TAILRACE_FILE")]
    #[arg(required_unless_present = "remove")]
    pub files: Vec<PathBuf>,
    /// Start the shadow without this computation's state
    #[arg(long, value_name = "COMPUTATION", conflicts_with = "remove")]
    pub reset: Vec<String>,
    /// Remove this pipeline's shadow instead, with its state
    #[arg(long, value_name = "NAME")]
    pub remove: Option<String>,
    #[command(flatten)]
    pub client: ClientArgs,
}

#[derive(clap::Args)]
pub struct TailArgs {
    #[command(flatten)]
    pub pipeline: PipelineArgs,
    /// The stream's name
    pub stream: String,
    /// End after this many rows
    #[arg(short = 'n', long, value_name = "ROWS", env = "TAILRACE_LIMIT")]
    pub limit: Option<usize>,
}

#[derive(Subcommand)]
pub enum StateCommand {
    /// Print one key's committed results so far, as JSON
    Get {
        /// The pipeline's name
        name: String,
        /// One that aggregates, or a function that keeps state
        computation: String,
        /// A value for each `group_by` column. `null` is the null value
        #[arg(allow_negative_numbers = true)]
        key: Vec<String>,
    },
}

#[derive(Subcommand)]
pub enum OffsetsCommand {
    /// Move them, while the pipeline is stopped or paused. What is read again is counted again
    Set {
        /// A position, `earliest`, `latest`, or a time such as 2026-01-31T09:00:00Z
        #[arg(value_parser = destination)]
        to: To,
        /// The source, if the pipeline has several
        #[arg(long, value_name = "COMPUTATION")]
        source: Option<String>,
        /// Only this partition, such as bids/3. May be repeated
        #[arg(long, value_name = "NAME")]
        partition: Vec<String>,
    },
}

#[derive(Subcommand)]
pub enum ConfigCommand {
    /// Print one setting, or all
    Get { key: Option<String> },
    /// Change one setting
    Set { key: String, value: String },
}

fn timeout(text: &str) -> Result<Duration, String> {
    let timeout = text.parse::<spec::Duration>()?.to_std();
    if timeout.is_zero() { Err("it must be above zero".to_owned()) } else { Ok(timeout) }
}

pub fn destination(text: &str) -> Result<To, String> {
    let kind = match (text, text.parse(), text.parse()) {
        (_, Ok(position), _) => return Ok(To::Position(position)),
        ("earliest", ..) => Kind::Edge(Edge::Earliest.into()),
        ("latest", ..) => Kind::Edge(Edge::Latest.into()),
        (_, _, Ok(spec::Time(time))) => Kind::Time(time),
        _ => return Err("expected a position, `earliest`, `latest` or a time".to_owned()),
    };
    Ok(To::StartAt(StartAt { kind: Some(kind) }))
}
