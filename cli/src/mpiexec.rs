//! `mpiexec` and `mpirun`: `limpid run` in the words that job scripts already carry.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Parser;

use crate::rank_count;
use crate::run::{self, Options, Program};

const USAGE: &str = "\
Start an MPI job on this node

Usage: mpiexec [OPTIONS] PROGRAM [ARGUMENT]... [: [OPTIONS] PROGRAM [ARGUMENT]...]...

Options for one program:
  -n, -np N                Start N ranks
  -wdir DIR                Start them in DIR
  -env NAME VALUE          Set a variable; NAME=VALUE works too

Options for the job:
  -genv NAME VALUE         Set a variable; NAME=VALUE works too
  -x NAME[=VALUE]          The same; ranks inherit every variable anyway
  -l, -prepend-rank, --tag-output
                           Start each line of output with its rank
  -host, -hosts NAME       Accepted if it names this node
  --oversubscribe, --allow-run-as-root
                           Accepted, and never needed

Other long options of `limpid run` work too, such as --bind-to, --param and --metrics.
MPIEXEC_TIMEOUT ends the job after that many seconds.";

#[derive(Parser)]
#[command(name = "mpiexec", no_binary_name = true, args_override_self = true)]
struct Shared {
    #[command(flatten)]
    options: Options,
}

pub fn main(words: Vec<OsString>) -> Result<ExitCode> {
    let mut shared = Vec::new();
    let mut environment = Vec::new();
    let mut programs = Vec::new();
    for section in words.split(|word| word == ":") {
        let mut program = Program { ranks: 1, ..Program::default() };
        let mut words = section.iter().cloned().peekable();
        while let Some(word) = words.next_if(|word| word.as_encoded_bytes().starts_with(b"-")) {
            let word = word.to_string_lossy();
            let (flag, mut attached) =
                word.split_once('=').map_or((&*word, None), |(flag, text)| (flag, Some(text)));
            let mut value = || {
                attached
                    .take()
                    .map(Into::into)
                    .or_else(|| words.next())
                    .with_context(|| format!("{flag} needs a value"))
            };
            match flag.trim_start_matches('-') {
                "" => break,
                "n" | "np" | "c" => {
                    let count: OsString = value()?;
                    let ranks = rank_count::parse(&count.to_string_lossy());
                    program.ranks = ranks.map_err(|advice| anyhow!("{flag} is {count:?}: {advice}"))?;
                }
                "wdir" | "wd" => program.folder = Some(value()?.into()),
                "env" => program.environment.push(variable(value()?, value)?),
                "genv" => environment.push(variable(value()?, value)?),
                "x" => environment.extend(split(&value()?)),
                "l" | "prepend-rank" | "tag-output" => shared.push("--label".into()),
                "host" | "hosts" | "H" => check_hosts(&value()?.to_string_lossy())?,
                "oversubscribe" | "allow-run-as-root" | "genvall" | "envall" => {}
                "h" | "help" => return print(USAGE),
                "V" | "version" => return print(concat!("mpiexec (Limpid) ", env!("CARGO_PKG_VERSION"))),
                name => {
                    let known = <Shared as clap::CommandFactory>::command();
                    let option = known.get_arguments().find(|option| option.get_long() == Some(name));
                    let option = option
                        .ok_or_else(|| anyhow!("mpiexec has no option {flag:?}; see mpiexec --help"))?;
                    shared.push(format!("--{name}").into());
                    if option.get_action().takes_values() {
                        shared.push(value()?);
                    }
                }
            }
            ensure!(attached.is_none(), "{flag} takes no value");
        }
        program.words = words.collect();
        ensure!(!program.words.is_empty(), "mpiexec needs a program to start; see mpiexec --help");
        programs.push(program);
    }
    for program in &mut programs {
        program.environment.splice(..0, environment.iter().cloned());
    }

    let Shared { mut options } = Shared::parse_from::<_, OsString>(shared);
    if let Some(text) = std::env::var("MPIEXEC_TIMEOUT").ok().filter(|text| !text.is_empty()) {
        let seconds: i64 =
            text.trim().parse().with_context(|| format!("MPIEXEC_TIMEOUT is {text:?}, not seconds"))?;
        options.timeout = options.timeout.or((seconds > 0).then(|| Duration::from_secs(seconds as u64)));
    }
    run::launch(options, programs)
}

fn print(text: &str) -> Result<ExitCode> {
    writeln!(std::io::stdout(), "{text}")?;
    Ok(ExitCode::SUCCESS)
}

fn split(assignment: &OsString) -> Option<(OsString, OsString)> {
    use std::os::unix::ffi::OsStringExt;
    let bytes = assignment.as_encoded_bytes();
    let equals = bytes.iter().position(|&byte| byte == b'=')?;
    Some((OsString::from_vec(bytes[..equals].into()), OsString::from_vec(bytes[equals + 1..].into())))
}

/// `NAME=VALUE`, or `NAME` with the value in the next word.
fn variable(first: OsString, mut next: impl FnMut() -> Result<OsString>) -> Result<(OsString, OsString)> {
    split(&first).map_or_else(|| Ok((first, next()?)), Ok)
}

fn check_hosts(list: &str) -> Result<()> {
    let system = rustix::system::uname();
    let this = system.nodename().to_string_lossy();
    for host in list.split(',').map(|entry| entry.split(':').next().unwrap_or_default()) {
        if !["localhost", "127.0.0.1", &this, this.split('.').next().unwrap_or_default()].contains(&host) {
            bail!(
                "mpiexec starts ranks only on this node, not on {host:?}; across nodes use `srun limpid exec PROGRAM`"
            );
        }
    }
    Ok(())
}
