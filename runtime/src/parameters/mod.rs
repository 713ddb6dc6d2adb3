//! The settings of every layer, and where their values come from.
//!
//! In rising priority: the default, the TOML file named by `LIMPID_CONFIG`, `LIMPID_<NAME>`, and `--param`.

mod file;
mod text;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

pub use limpid_btl::parameter::{Kind, Parameter, Value, Values};
use limpid_telemetry::environment::{unquoted, value_in, with_home};
pub use text::{describe, nearest, parse, show, time};

const PREFIX: &str = "LIMPID_";

/// `LIMPID_*` variables that are read elsewhere. Names that start with `LIMPID_TEST_` are the test suite's.
const NOT_PARAMETERS: &[&str] = &["config", "log", "record_command", "telemetry_dir", "trace_spool"];

/// What module files and package managers set for any package.
const INSTALLATION: &[&str] =
    &["bin", "dir", "home", "inc", "include", "lib", "path", "prefix", "root", "version"];

/// Every parameter of every layer.
pub fn declared() -> Vec<Parameter> {
    let mut all = Vec::new();
    all.extend(JobParameters::declare(""));
    all.extend(crate::endpoint::EndpointParameters::declare(""));
    all.extend(crate::replay::Settings::declare(""));
    all.extend(crate::selection::Selection::declare(""));
    all.extend(crate::traces::TraceParameters::declare(""));
    all.extend(crate::window::Settings::declare(crate::window::Settings::PREFIX));
    all.extend(crate::wait::Patience::declare(crate::wait::Patience::PREFIX));
    all.extend(crate::collective::Settings::declare(crate::collective::Settings::PREFIX));
    all.extend(limpid_pml::Settings::declare(limpid_pml::Settings::PREFIX));
    all.extend(limpid_btl::COMPONENTS.iter().flat_map(|component| (component.parameters)()));
    all.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    all
}

limpid_btl::parameters! {
    /// What a launcher or a job script says about the job as a whole.
    pub struct JobParameters {
        /// The `mpi_job` label of the job's metrics. If empty: the scheduler's job id, or else a generated name.
        job_name: String = String::new(), Text;
        /// Whether ranks share cores, and so must yield soon when they wait. `auto` compares the ranks on each
        /// host with the cores that they may use.
        oversubscribed: String = "auto".to_owned(), Choice(&["auto", "yes", "no"]);
    }
}

/// Where a value was set.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Default,
    File(PathBuf),
    Environment(String),
    CommandLine,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::File(path) => write!(f, "{}", path.to_string_lossy().escape_debug()),
            Self::Environment(variable) => write!(f, "{}", variable.escape_debug()),
            Self::CommandLine => f.write_str("--param"),
        }
    }
}

/// Why start-up cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{origin}: there is no parameter {name:?}; the nearest is {nearest} (`limpid info` lists them all)"
    )]
    Unknown { origin: Source, name: String, nearest: String },
    #[error("{origin}: {name} cannot be {text:?}: {cause}")]
    Impossible { origin: Source, name: String, text: String, cause: String },
    #[error("cannot use the parameter file {path:?} (LIMPID_CONFIG): {cause}")]
    File { path: PathBuf, cause: String },
}

/// The values that were set, and who set each.
#[derive(Clone, Debug, Default)]
pub struct Resolved {
    pub values: Values,
    sources: BTreeMap<String, Source>,
}

impl Resolved {
    pub fn value<'a>(&'a self, parameter: &'a Parameter) -> &'a Value {
        self.values.0.get(&parameter.name).unwrap_or(&parameter.default)
    }

    pub fn source(&self, name: &str) -> &Source {
        self.sources.get(name).unwrap_or(&Source::Default)
    }
}

/// One `name = text` as the user wrote it.
struct Setting {
    origin: Source,
    name: String,
    text: String,
}

/// Reads this process's parameter file and environment, and then `overrides`, which are names and their text.
pub fn resolve(overrides: &[(String, String)]) -> Result<Resolved, Error> {
    resolve_in(declared, std::env::vars_os(), overrides)
}

/// The environment variable that sets the parameter `name`.
pub fn variable(name: &str) -> String {
    [PREFIX, &normal(name).to_ascii_uppercase()].concat()
}

/// A name as it is declared, however it was spelt.
pub fn normal(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace(['-', '.'], "_")
}

/// Kubernetes describes each service to all pods in variables named for it, and one may be `limpid-exporter`.
fn describes_a_service(name: &str, text: &str) -> bool {
    let is_protocol = |word: &str| ["tcp", "udp", "sctp"].contains(&word);
    let words: Vec<_> = name.split('_').collect();
    (0..words.len()).any(|start| match words[start..] {
        ["service", "host"] | ["service", "port", ..] => true,
        ["port"] => text.split_once("://").is_some_and(|(scheme, _)| is_protocol(scheme)),
        ["port", number, protocol, ..] => number.parse::<u16>().is_ok() && is_protocol(protocol),
        _ => false,
    })
}

fn resolve_in(
    declared: impl FnOnce() -> Vec<Parameter>,
    environment: impl Iterator<Item = (OsString, OsString)>,
    overrides: &[(String, String)],
) -> Result<Resolved, Error> {
    let is_ours =
        |variable: &str| variable.get(..PREFIX.len()).is_some_and(|it| it.eq_ignore_ascii_case(PREFIX));
    let ours: Vec<_> = environment.filter(|(variable, _)| variable.to_str().is_some_and(is_ours)).collect();
    let config = value_in(ours.iter().cloned(), "LIMPID_CONFIG");
    let mut settings = config.map_or(Ok(Vec::new()), |path| file::read(with_home(&path)))?;
    let mut variables = Vec::new();
    for (variable, value) in ours {
        let variable = variable.to_string_lossy().into_owned();
        let (name, text) =
            (normal(&variable[PREFIX.len()..]), unquoted(&value).to_string_lossy().into_owned());
        let is_foreign = [NOT_PARAMETERS, INSTALLATION].concat().contains(&&*name)
            || name.starts_with("test_")
            || describes_a_service(&name, &text);
        if !is_foreign {
            variables.push(Setting { origin: Source::Environment(variable), name, text });
        }
    }
    // A launcher passes `--param` on in capitals, so that spelling must have the last word.
    variables.sort_by_key(|setting| setting.origin == Source::Environment(variable(&setting.name)));
    settings.extend(variables);
    settings.extend(overrides.iter().map(|(name, text)| Setting {
        origin: Source::CommandLine,
        name: normal(name),
        text: text.clone(),
    }));

    let mut resolved = Resolved::default();
    let declared = if settings.is_empty() { Vec::new() } else { declared() };
    for Setting { origin, name, text } in settings {
        let Some(parameter) = declared.iter().find(|parameter| parameter.name == name) else {
            let in_environment = matches!(origin, Source::Environment(_));
            let others = NOT_PARAMETERS.iter().copied().filter(|_| in_environment);
            let nearest = nearest(&name, declared.iter().map(|parameter| &*parameter.name).chain(others));
            let nearest = if in_environment { variable(nearest) } else { nearest.to_owned() };
            return Err(Error::Unknown { origin, name, nearest });
        };
        // `LIMPID_X=` is how shells unset a variable for one command.
        let can_be_empty = matches!(parameter.kind, Kind::Text | Kind::Folder | Kind::List);
        if text.is_empty() && !can_be_empty && matches!(origin, Source::Environment(_)) {
            continue;
        }
        match parse(&parameter.kind, &text) {
            Ok(value) => resolved.values.0.insert(name.clone(), value),
            Err(cause) => return Err(Error::Impossible { origin, name, text, cause }),
        };
        resolved.sources.insert(name, origin);
    }
    Ok(resolved)
}

#[cfg(test)]
mod tests;
