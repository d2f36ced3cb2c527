//! The `tailrace` command.

mod allocator;
mod args;
mod client;
mod console;
mod exit;
mod http;
mod logs;
mod new;
mod progress;
mod run;
mod server;
mod signals;
mod spec_files;
mod validate;
mod wording;

use clap::{CommandFactory, Parser};
use tokio::runtime::{Builder, Runtime};

use args::{Args, Command};
use exit::Failure;

fn main() {
    exit::on_panic();
    let Args { command, log_format } = Args::parse();
    logs::install(log_format);
    match execute(command) {
        Ok(()) => exit::now(exit::DONE),
        Err(failure) => failure.exit(),
    }
}

fn execute(command: Command) -> Result<(), Failure> {
    match command {
        Command::New(args) => new::new(&args),
        Command::Run(args) => run::run(&args, runtime()?),
        Command::Controller(args) => server::serve(runtime()?, server::controller::run(args)),
        Command::Worker(args) => server::serve(runtime()?, server::worker::run(args)),
        Command::Validate { spec, connect } => validate::validate(&spec, connect),
        Command::Render { spec } => console::print(&spec_files::load(&spec)?.document.to_file()),
        Command::Schema => console::print(&tailrace_model::spec::json_schema()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "tailrace", &mut script);
            console::print(&String::from_utf8_lossy(&script))
        }
        Command::Client(command) => {
            let runtime = runtime()?;
            let outcome = runtime.block_on(client::execute(command));
            // A name that is still being looked up is not waited for.
            runtime.shutdown_background();
            outcome
        }
    }
}

fn runtime() -> Result<Runtime, Failure> {
    // Each reader and writer keeps a blocking thread, so one that had to queue would never start.
    (Builder::new_multi_thread().enable_all().max_blocking_threads(1 << 20).build())
        .map_err(|e| Failure::Failed(format!("cannot start threads: {e}")))
}
