//! A variable with any name and value is used, or refused with a message. So is an address that a peer has published.

#![no_main]

use std::sync::LazyLock;

use limpid::btl::tcp::interface::{Interface, Port};
use limpid::telemetry::{Recorder, trace};

static RECORDER: LazyLock<Recorder> = LazyLock::new(|| Recorder::private(1));

libfuzzer_sys::fuzz_target!(|input: &str| {
    let lines = input.lines().filter(|line| !line.contains('\0')).filter_map(|line| line.split_once('='));
    // The parameter file has a target of its own, and this one opens no file.
    let is_ours = |name: &str| ["LIMPID_", "OTEL_", "TRACE"].iter().any(|start| name.starts_with(start));
    let variables: Vec<_> =
        lines.filter(|(name, _)| is_ours(name) && !name.eq_ignore_ascii_case("LIMPID_CONFIG")).collect();
    // SAFETY: no other thread reads the environment.
    variables.iter().for_each(|(name, value)| unsafe { std::env::set_var(name, value) });
    if let Ok(resolved) = limpid::parameters::resolve(&[]) {
        _ = limpid::selection::select(&resolved.values);
    }
    trace::read_environment(&RECORDER);
    // SAFETY: as above.
    variables.iter().for_each(|(name, _)| unsafe { std::env::remove_var(name) });

    _ = Interface::find(&[input.into()], &[]);
    let ports = Port::read(input.as_bytes());
    assert_eq!(Port::read(&Port::publish(ports.iter().copied())), ports);
});
