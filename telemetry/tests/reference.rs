//! `docs/metrics.md` is the catalogue. Run with `UPDATE_DOCS=1` to write it anew.

use std::collections::HashSet;

use limpid_telemetry::{Kind, catalogue};

const HEAD: &str = "\
# Metrics

`make docs` writes this page from `telemetry/src/catalogue.rs`.

Every series but the `limpid_node_` ones has the label `mpi_job`. The `limpid_rank_` ones are for one rank. The
rest are summed over the job's ranks on one node, and `--detail rank` splits all but `limpid_ranks`. Only
`limpid exporter` has the `limpid_node_` series: they count from the exporter's start and are there from zero, so `increase()` misses no job, however short.
[Observing](observing.md) says how to collect them.

| Metric | Type | Labels | Meaning |
|---|---|---|---|
";

#[test]
fn the_reference_lists_the_catalogue() {
    let rows = catalogue::all().map(|metric| {
        let labels: Vec<_> = metric.labels.iter().map(|label| format!("`{label}`")).collect();
        format!("| `{}` | {} | {} | {} |\n", metric.name, metric.kind.name(), labels.join(", "), metric.help)
    });
    let expected = HEAD.to_owned() + &rows.collect::<String>();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/metrics.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &expected).unwrap();
    }
    let found = std::fs::read_to_string(path).unwrap();
    assert!(found == expected, "docs/metrics.md is stale: run `make docs`");
}

#[test]
fn the_catalogue_keeps_its_conventions() {
    let mut names = HashSet::new();
    for metric in catalogue::all() {
        assert!(names.insert(metric.name), "{} is declared twice", metric.name);
        assert_eq!(metric.name.ends_with("_total"), metric.kind == Kind::Counter, "{}", metric.name);
    }
    for sum in catalogue::RANK_SUMS.iter().chain(catalogue::NODE_SUMS) {
        assert!(
            catalogue::recorded().any(|it| it.name == sum.of && it.kind == sum.metric.kind),
            "{}",
            sum.of
        );
    }
    assert!(catalogue::all().filter(|metric| metric.labels.contains(&"rank")).count() <= 10);
}
