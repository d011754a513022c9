//! The ipkeeper CNI executable: the CNI protocol, one call to the node daemon, and delegation.

pub mod args;
mod commands;
pub mod config;
mod daemon;
mod delegate;
mod environment;
mod error;
mod missed_del;
mod result;
mod version;

use std::{
    ffi::OsString,
    io::{Read, Write},
    process::ExitCode,
};

use serde_json::{Value, json};

pub use error::Error;

use crate::{
    config::Config,
    environment::{Command, Environment},
    version::Version,
};

const ABOUT: &str = concat!("CNI ipkeeper plugin ", env!("CARGO_PKG_VERSION"));

/// Serves one call of a runtime. `output` gets one JSON document or nothing.
pub fn run(
    variables: impl IntoIterator<Item = (OsString, OsString)>,
    input: impl Read,
    mut output: impl Write,
) -> ExitCode {
    let environment = Environment::new(variables);
    let mut version = Version::LATEST;
    let (document, exit) = match serve(&environment, input, &mut version) {
        Ok(document) => (document, ExitCode::SUCCESS),
        Err(error) => (Some(error.to_json(version)), ExitCode::FAILURE),
    };
    match document.map_or(Ok(()), |document| writeln!(output, "{document}")) {
        Ok(()) => exit,
        Err(_) => ExitCode::FAILURE,
    }
}

/// Sets `version` as soon as it is known, so that an error is given in it too.
fn serve(
    environment: &Environment,
    input: impl Read,
    version: &mut Version,
) -> Result<Option<Value>, Error> {
    let command = environment.command().inspect_err(|_| eprintln!("{ABOUT}"))?;
    let input = config::read_limited(input)?;
    let serve_with = match command {
        Command::Version => return Ok(Some(versions(&input))),
        Command::Add => |call: &commands::Call| commands::add(call).map(Some),
        Command::Del => |call: &commands::Call| commands::del(call).map(|()| None),
        Command::Check => |call: &commands::Call| commands::check(call).map(|()| None),
        Command::Gc => |call: &commands::Call| commands::gc(call).map(|()| None),
        Command::Status => |call: &commands::Call| commands::status(call).map(|()| None),
    };
    let document = config::decode(&input)?;
    *version = Version::of(&document)?.unwrap_or(Version::V0_1_0);
    command.require(*version)?;
    serve_with(&commands::Call { environment, config: &Config::new(document, *version)? })
}

/// VERSION answers whatever it is sent, in the caller's version if that is one of ours.
fn versions(input: &[u8]) -> Value {
    let asked = config::decode(input).and_then(|document| Version::of(&document));
    json!({
        "cniVersion": asked.ok().flatten().unwrap_or(Version::LATEST).as_str(),
        "supportedVersions": Version::ALL.map(Version::as_str),
    })
}

#[cfg(test)]
mod tests;
