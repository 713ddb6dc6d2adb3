//! `limpid info`: what this build has, and how it is set.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use limpid::parameters::{self, Parameter, describe, show};

use crate::exec::Overrides;
use crate::installation::Installation;

#[derive(Args)]
pub struct Arguments {
    /// List only the parameters whose names contain this
    part: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
    /// Print the manual's table of parameters
    #[arg(long, hide = true)]
    markdown: bool,
}

pub fn main(Arguments { part, overrides, markdown }: Arguments) -> Result<ExitCode> {
    let mut out = io::stdout().lock();
    let declared = parameters::declared();
    if markdown {
        writeln!(out, "| Name | Default | Takes | Meaning |\n|---|---|---|---|")?;
        for Parameter { name, kind, default, meaning } in &declared {
            let default = Some(show(kind, default)).filter(|text| !text.is_empty());
            let default = default.map_or("empty".into(), |text| format!("`{text}`"));
            writeln!(out, "| `{name}` | {default} | {} | {meaning} |", describe(kind))?;
        }
        return Ok(ExitCode::SUCCESS);
    }

    // The error for an unknown name sends its reader here, so the list comes all the same.
    let (resolved, mistake) = match overrides.resolve() {
        Ok(resolved) => (resolved, None),
        Err(error) if matches!(error.downcast_ref(), Some(parameters::Error::Unknown { .. })) => {
            (Default::default(), Some(error.context("these are only the defaults")))
        }
        Err(error) => return Err(error),
    };
    if part.is_none() {
        writeln!(out, "Limpid {}", env!("CARGO_PKG_VERSION"))?;
        match Installation::find()?.library("libmpi.so.12") {
            Ok(path) => writeln!(out, "C library: {}", path.display())?,
            Err(missing) => writeln!(out, "C library: {missing}")?,
        }
        let selected = limpid::selection::select(&resolved.values)?;
        let listed = limpid_btl::COMPONENTS.iter().map(|btl| btl.name).map(|name| {
            let is_selected = selected.iter().any(|(btl, _)| btl.name == name);
            if is_selected { name.to_owned() } else { format!("{name} (not selected)") }
        });
        writeln!(out, "BTLs: {}", listed.collect::<Vec<_>>().join(", "))?;
        writeln!(out)?;
    }
    let part = parameters::normal(&part.unwrap_or_default());
    let listed: Vec<_> = declared.iter().filter(|parameter| parameter.name.contains(&part)).collect();
    let nearest = parameters::nearest(&part, declared.iter().map(|parameter| &*parameter.name));
    anyhow::ensure!(!listed.is_empty(), "no parameter's name contains {part:?}; the nearest is {nearest}");
    for parameter @ Parameter { name, kind, meaning, .. } in listed {
        let value = Some(show(kind, resolved.value(parameter))).filter(|text| !text.is_empty());
        let value = value.map_or("\"\"".into(), |text| text.escape_debug().to_string());
        writeln!(out, "{name} = {value}  ({})", resolved.source(name))?;
        let text = format!("{meaning} Takes {}.", describe(kind));
        writeln!(out, "{}", textwrap::indent(&textwrap::fill(&text, 96), "    "))?;
    }
    mistake.map_or(Ok(ExitCode::SUCCESS), Err)
}
