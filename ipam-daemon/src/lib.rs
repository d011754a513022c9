//! The ipkeeper node daemon and controller.

mod controller;
mod http;
mod install;
mod logging;
mod node;
mod shutdown;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Lets a pod keep its IP address through restarts, rollouts and moves.
#[derive(Parser)]
#[command(name = "ipkeeperd", version)]
struct Cli {
    #[command(flatten)]
    logging: logging::Args,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Allocate addresses and wire the pods of this machine.
    Node(Box<node::Args>),
    /// Keep pools, reservations and rollouts in order. One replica leads at a time.
    Controller(Box<controller::Args>),
    /// Print the custom resource definitions.
    Crds,
    /// Remove every link, route, rule and file of ipkeeper from this machine.
    Uninstall(install::UninstallArgs),
    /// Tell the daemons' pods that no daemon will follow them. Helm runs it before it uninstalls.
    #[command(hide = true)]
    Leave,
}

/// The parser of the command line, from which the reference is written.
pub fn command() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    ipkeeper_dataplane::return_large_blocks_at_once();
    let cli = Cli::parse();
    logging::start(&cli.logging);
    match run(cli.command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    if matches!(command, Command::Controller(_)) {
        ipkeeper_dataplane::share_one_heap();
    }
    let mut builder = match command {
        // One thread answers soonest and in the least memory. The dataplane has its own.
        Command::Node(_) => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = builder.worker_threads(2).enable_all().build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Node(args) => node::run(*args).await,
            Command::Controller(args) => controller::run(*args).await,
            Command::Crds => print_crds(),
            Command::Uninstall(args) => install::uninstall(args).await,
            Command::Leave => leave().await,
        }
    });
    runtime.shutdown_background();
    outcome
}

async fn leave() -> anyhow::Result<()> {
    let client = ipkeeper_kube::Credentials::load(None).await?.client();
    let daemons = ipkeeper_kube::announce_removal(client).await?;
    tracing::info!(daemons, "told the daemons that ipkeeper is being removed");
    Ok(())
}

fn print_crds() -> anyhow::Result<()> {
    let documents: Result<Vec<_>, _> =
        ipkeeper_api::crds().iter().map(serde_saphyr::to_string).collect();
    Ok(std::io::stdout().write_all(documents?.join("---\n").as_bytes())?)
}
