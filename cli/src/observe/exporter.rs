//! `limpid exporter`: one endpoint for all of a node's jobs.

use std::process::ExitCode;
use std::sync::Arc;

use limpid_telemetry::directory::SHORTEST_STAY;
use limpid_telemetry::{Detail, Exposition, Reader};

pub const PORT: &str = "9747";

#[derive(clap::Args)]
pub struct Arguments {
    /// HOST:PORT, or a port on loopback
    #[arg(long, value_name = "ADDR", default_value_t = format!("127.0.0.1:{PORT}"))]
    listen: String,
    /// `node` sums a job's series over its ranks; `rank` gives each rank its own
    #[arg(long, default_value = "node", value_name = "node|rank")]
    detail: Detail,
}

pub fn main(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let exposition = Arc::new(Exposition::of_node(Reader::all(), arguments.detail));
    let address = exposition.serve(&arguments.listen)?;
    crate::warn(format_args!("metrics at http://{address}/metrics"));
    loop {
        // The node's counters must see each job before its pages expire, even while nothing scrapes.
        std::thread::sleep(SHORTEST_STAY * 3 / 4);
        exposition.text();
    }
}
