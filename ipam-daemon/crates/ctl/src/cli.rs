//! The commands and their common flags.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::backend::Target;
use crate::commands;
use crate::output::Format;

/// Shows and explains the addresses that ipkeeper keeps
#[derive(Parser)]
#[command(name = "ipkeeperctl", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,

    /// How to print
    #[arg(short, long, global = true, value_name = "FORMAT", default_value = "table")]
    output: Format,

    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
enum Command {
    /// List the addresses, and the pods that wait for one
    #[command(alias = "ls")]
    List,
}

impl Cli {
    pub async fn run(self) -> Result<ExitCode> {
        let Self { command, output, target } = self;
        match command {
            Command::List => commands::list::run(&target, output).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_flags_clash() {
        super::Cli::command().debug_assert();
    }
}
