//! The commands that call a controller.

pub mod apply;
mod args;
pub mod balance;
pub mod cluster;
mod connection;
mod diagnosis;
pub mod inspect;
mod lifecycle;
pub mod offsets;
mod shadow;
mod snapshot;
pub mod status;
mod table;

pub use args::{Command, destination};

use crate::exit::Failure;
use args::{ConfigCommand, StateCommand};
use connection::Connection;

/// Lets a controller know a repeat of a call. Never 0, which stands for no id.
pub fn request_id() -> u64 {
    rand::random_range(1..=u64::MAX)
}

pub async fn execute(command: Command) -> Result<(), Failure> {
    let open = Connection::open;
    match command {
        Command::Apply(args) => apply::apply(&open(&args.client)?, &args).await,
        Command::Start(args) | Command::Resume(args) => {
            lifecycle::start(&open(&args.client)?, args.name).await
        }
        Command::Pause(args) => lifecycle::pause(&open(&args.client)?, args.name).await,
        Command::Stop(args) => lifecycle::stop(&open(&args.client)?, args.name).await,
        Command::Delete(args) => lifecycle::delete(&open(&args.client)?, args.name).await,
        Command::Restore { pipeline, incarnation } => {
            lifecycle::restore(&open(&pipeline.client)?, pipeline.name, incarnation).await
        }
        Command::Export { name, file, host } => snapshot::export(&host, &name, &file).await,
        Command::Import { file, host } => snapshot::import(&host, &file).await,
        Command::List { trash, client } => status::list(&open(&client)?, trash).await,
        Command::Status(args) => status::status(&open(&args.client)?, &args.name).await,
        Command::Spec(args) => inspect::spec(&open(&args.client)?, args.name).await,
        Command::Workers(client) => cluster::workers(&open(&client)?).await,
        Command::Balance(client) => balance::balance(&open(&client)?).await,
        Command::Shadow(args) => shadow::shadow(&open(&args.client)?, args).await,
        Command::Promote { pipeline, force } => {
            shadow::promote(&open(&pipeline.client)?, pipeline.name, force).await
        }
        Command::Tail(args) => inspect::tail(&open(&args.pipeline.client)?, &args).await,
        Command::State { command: StateCommand::Get { name, computation, key }, client } => {
            inspect::state(&open(&client)?, name, computation, key).await
        }
        Command::Offsets { pipeline, command } => {
            offsets::offsets(&open(&pipeline.client)?, pipeline.name, command).await
        }
        Command::Config { command: ConfigCommand::Get { key }, client } => {
            cluster::get_config(&open(&client)?, key).await
        }
        Command::Config { command: ConfigCommand::Set { key, value }, client } => {
            cluster::set_config(&open(&client)?, key, value).await
        }
    }
}
