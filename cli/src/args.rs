//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::{Parser, Subcommand};
use tailrace_model::spec::Size;

use crate::logs;
use crate::server::{AccessArgs, listen_address};

const MIN_MEMORY: u64 = 16 << 20;

/// Exactly-once stream processing over Kafka and files.
#[derive(Parser)]
#[command(name = "tailrace", version)]
#[command(after_help = "Exit status: 0 done, 1 failed at run time, 2 wrong call or wrong spec.")]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
    /// The form of what is written to stderr
    #[arg(long, value_name = "FORMAT", env = "TAILRACE_LOG_FORMAT", global = true)]
    #[arg(default_value = "text", help_heading = "Logs")]
    pub log_format: logs::Format,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a small project that runs at once: a spec, a function, its test and sample data
    New(crate::new::NewArgs),
    /// Run a pipeline in this process, going on from its stored progress
    Run(RunArgs),
    /// Run one of a cluster's controllers
    Controller(crate::server::controller::ControllerArgs),
    /// Run one of a cluster's workers
    Worker(crate::server::worker::WorkerArgs),
    /// Check a spec without running it
    Validate {
        #[command(flatten)]
        spec: SpecArgs,
        /// Also check that its sources and sinks can be reached
        #[arg(long, env = "TAILRACE_CONNECT", value_parser = BoolishValueParser::new())]
        connect: bool,
    },
    /// Print a spec after overlays and variables
    Render {
        #[command(flatten)]
        spec: SpecArgs,
    },
    /// Print the JSON Schema of a spec
    Schema,
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    #[command(flatten)]
    Client(crate::client::Command),
}

#[derive(clap::Args)]
pub struct SpecArgs {
    /// The spec. Repeat it to lay more files over the first
    #[arg(short, long = "file", value_name = "FILE", env = "TAILRACE_FILE", required = true)]
    pub files: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub spec: SpecArgs,
    /// Where progress and state are kept
    #[arg(long, value_name = "DIR", env = "TAILRACE_DATA_DIR", default_value = ".tailrace")]
    pub data_dir: PathBuf,
    /// Serve the console, metrics and the commands that read here. Port 0 takes a free one
    #[arg(long, value_name = "ADDR", env = "TAILRACE_LISTEN", value_parser = listen_address)]
    pub listen: Option<SocketAddr>,
    /// Discard this pipeline's stored progress and state, and start from the beginning
    #[arg(long)]
    pub fresh: bool,
    /// Discard this computation's state, so that a change that does not fit it can be made
    #[arg(long, value_name = "COMPUTATION", conflicts_with = "fresh")]
    pub reset: Vec<String>,
    /// The budget for buffers and hot state
    #[arg(long, value_name = "SIZE", env = "TAILRACE_MEMORY", default_value = "1GiB")]
    #[arg(value_parser = memory)]
    pub memory: u64,
    #[command(flatten)]
    pub access: AccessArgs,
}

pub fn memory(text: &str) -> Result<u64, String> {
    match text.parse::<Size>()?.0 {
        bytes if bytes < MIN_MEMORY => Err(format!("the least is {}MiB", MIN_MEMORY >> 20)),
        bytes => Ok(bytes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_has_a_floor() {
        assert_eq!(memory("2GiB"), Ok(2_147_483_648));
        for refused in ["1MiB", "2", "lots", "-1GiB", "99999999999GiB"] {
            assert!(memory(refused).is_err(), "{refused}");
        }
    }
}
