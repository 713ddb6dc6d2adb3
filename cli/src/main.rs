//! The `limpid` command.

mod compiler;
mod demo;
mod exec;
mod info;
mod installation;
mod linkage;
mod mpiexec;
mod observe;
mod rank_count;
mod replay;
mod run;

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use compiler::Wrapper;

/// An MPI library that you can see into.
#[derive(Parser)]
#[command(name = "limpid", version)]
enum Command {
    /// Start an MPI job on this node
    Run(Box<run::Arguments>),
    /// Make a prebuilt program load Limpid, under another launcher
    Exec(exec::Arguments),
    /// Run a recorded job again, or one of its ranks alone
    Replay(Box<replay::Arguments>),
    /// List the BTLs, and the parameters with their values
    Info(info::Arguments),
    /// Say why a job is stuck, slow or dead
    Why(observe::why::Arguments),
    /// Watch jobs and ranks live
    Top(observe::top::Arguments),
    /// Serve the metrics of all of this node's jobs to Prometheus
    Exporter(observe::exporter::Arguments),
    /// Run a small solver, first healthy and then starved of fragments, and show the difference
    Demo(demo::Arguments),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    // The commands that every MPI has are links to this one.
    let mut words = std::env::args_os();
    let called = PathBuf::from(words.next().unwrap_or_default());
    let result = match called.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
        "mpiexec" | "mpirun" => mpiexec::main(words.collect()),
        "mpicc" => Wrapper::C.main(words.collect()),
        "mpicxx" | "mpic++" => Wrapper::CXX.main(words.collect()),
        "mpifort" | "mpif90" | "mpif77" => Wrapper::FORTRAN.main(words.collect()),
        "mpicc_abi" => Wrapper::STANDARD_ABI.main(words.collect()),
        "mpicxx_abi" => Wrapper::STANDARD_ABI_CXX.main(words.collect()),
        _ => perform(Command::parse()),
    };
    result.unwrap_or_else(|error| report(error).into())
}

fn perform(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(arguments) => run::main(*arguments),
        Command::Exec(arguments) => exec::main(arguments),
        Command::Replay(arguments) => replay::main(*arguments),
        Command::Info(arguments) => info::main(arguments),
        Command::Why(arguments) => observe::why::main(arguments),
        Command::Top(arguments) => observe::top::main(arguments),
        Command::Exporter(arguments) => observe::exporter::main(arguments),
        Command::Demo(arguments) => demo::main(arguments),
        Command::Completions { shell } => completions(shell),
    }
}

/// Shows `error`, and returns the exit status for it.
fn report(error: anyhow::Error) -> u8 {
    if error.downcast_ref::<std::io::Error>().is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) {
        warn(format_args!("{error:#}"));
    }
    error.downcast_ref::<exec::CannotStart>().map_or(1, exec::CannotStart::status)
}

/// Prints one line on standard error in one write, so that no rank's output lands inside it.
fn warn(message: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(format!("limpid: {message}\n").as_bytes());
}

fn completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "limpid", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
