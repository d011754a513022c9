use std::{env, io, process::ExitCode};

fn main() -> ExitCode {
    ipkeeper::run(env::vars_os(), io::stdin().lock(), io::stdout().lock())
}
