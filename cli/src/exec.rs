//! `limpid exec`: become a program, which then loads Limpid.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::{Args, ValueHint};
use limpid::parameters::{self, Resolved};

use crate::linkage;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    overrides: Overrides,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    words: Vec<OsString>,
}

/// Parameters from the command line.
#[derive(Args, Clone, Default)]
pub struct Overrides {
    /// Set a parameter; `limpid info` lists them
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = assignment)]
    pub parameters: Vec<(String, String)>,
}

impl Overrides {
    /// Finds once the mistakes that every rank would report.
    pub fn resolve(&self) -> Result<Resolved> {
        let resolved = parameters::resolve(&self.parameters)?;
        limpid::selection::select(&resolved.values)?;
        Ok(resolved)
    }

    pub fn set(&mut self, name: &str, text: &str) {
        self.parameters.push((name.into(), text.into()));
    }

    pub fn set_folder(&mut self, name: &str, folder: &Path) -> Result<()> {
        // The last slash keeps a space at the end of the name, which a parameter would lose.
        let text = folder.to_str().with_context(|| format!("the name {folder:?} is not UTF-8"))?;
        self.set(name, &format!("{}/", text.trim_end_matches('/')));
        Ok(())
    }

    /// The variables that carry these parameters to a rank.
    pub fn environment(&self) -> impl Iterator<Item = (OsString, OsString)> {
        self.parameters.iter().map(|(name, text)| (parameters::variable(name).into(), text.into()))
    }
}

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, text)| (name.to_owned(), text.to_owned()))
        .ok_or("write it as NAME=VALUE")
}

#[derive(Debug, thiserror::Error)]
#[error("cannot start {program:?}: {cause}")]
pub struct CannotStart {
    program: OsString,
    cause: io::Error,
}

impl CannotStart {
    pub fn new(command: &Command, cause: io::Error) -> Self {
        Self { program: command.get_program().to_owned(), cause }
    }

    /// The status that a shell gives.
    pub fn status(&self) -> u8 {
        if self.cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }
}

/// Returns only if `command` cannot take this process's place.
pub fn replace_with(mut command: Command) -> Result<ExitCode> {
    let cause = command.exec();
    Err(CannotStart::new(&command, cause).into())
}

pub fn main(Arguments { overrides, words }: Arguments) -> Result<ExitCode> {
    overrides.resolve()?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).envs(overrides.environment());
    linkage::load_limpid(&mut command)?;
    replace_with(command)
}
