//! Real pages in a real directory, as readers find them.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use limpid_telemetry::*;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tempfile::tempdir;

fn note() -> Note {
    let communicator = Communicator { context: 0, name: "world".into() };
    let awaited = vec![Awaited::Receive { from: Some(1), tag: Some(5), communicator }];
    Note { call: "MPI_Recv".into(), awaited, ..Note::default() }
}

/// A rank that has sent 100 bytes, been refused once, and is blocked.
fn rank(root: &Path, job: &str, rank: u32) -> Recorder {
    let recorder = Recorder::create_in(root, Identity { job: job.into(), step: "0".into(), rank, size: 3 });
    let rail = recorder.rail("sm", "sm");
    rail.sent(2, 100);
    rail.refused(List::Eager, 2);
    rail.unparked(rail.parked(2), Duration::from_millis(2));
    recorder.pml().unexpected((64, 1), (1, 64));
    recorder.waits().blocked(&note());
    recorder
}

fn own(root: &Path) -> PathBuf {
    root.join(format!("limpid-{}", root.metadata().unwrap().uid()))
}

fn pages(root: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(own(root)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| !path.ends_with("swept")).collect()
}

fn pass_ten_minutes(root: &Path) {
    for entry in fs::read_dir(own(root)).unwrap() {
        let file = File::open(entry.unwrap().path()).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(600)).unwrap();
    }
}

fn node(root: &Path) -> Exposition {
    Exposition::of_node(Reader::all().within(root), Detail::Node)
}

#[track_caller]
fn assert_line(text: &str, line: &str) {
    assert!(text.lines().any(|it| it == line), "no line `{line}` in:\n{text}");
}

#[test]
fn a_reader_sees_what_probes_were_told_and_how_each_rank_ended() {
    let root = tempdir().unwrap();
    let _running = rank(root.path(), "j", 0);
    rank(root.path(), "j", 1).finalized();
    rank(root.path(), "j", 2);
    rank(root.path(), "other", 0);

    let snapshots = Reader::of_job("j").within(root.path()).read().snapshots;
    assert_eq!(snapshots.iter().map(|it| it.state).collect::<Vec<_>>(), State::ALL);
    let last = &Snapshot::unpack(&Snapshot::pack(&snapshots)).unwrap()[2];
    assert_eq!(last.traffic(), [0, 0, 100]);
    assert_eq!(last.total("limpid_pml_fallbacks_total", &[("action", "queued")]), 1);
    assert_eq!(last.unexpected_shares().collect::<Vec<_>>(), [(1, 64)]);
    assert_eq!(last.note().unwrap().awaited, note().awaited);
    assert!(last.events().iter().any(|it| it.happening == Happening::Refused { list: List::Eager, peer: 2 }));
}

#[test]
fn a_page_grows_for_many_rails_and_a_long_note_is_cut_to_fit() {
    let root = tempdir().unwrap();
    let recorder = Recorder::create_in(root.path(), Identity { size: 5000, ..Identity::default() });
    for rail in 0..20 {
        recorder.rail("tcp", &format!("eth{rail}")).sent(4999, 1);
    }
    recorder.waits().blocked(&Note { awaited: vec![note().awaited[0].clone(); 1000], ..note() });
    let snapshot = &Reader::all().within(root.path()).read().snapshots[0];
    assert_eq!(snapshot.total("limpid_btl_sent_bytes_total", &[]), 20);
    let note = snapshot.note().unwrap();
    assert_eq!(note.awaited.len() + note.omitted as usize, 1000);
}

#[test]
fn series_are_summed_over_ranks_and_a_job_name_stays_text() {
    let root = tempdir().unwrap();
    let _ranks = [0, 1].map(|number| rank(root.path(), "a\\\"b\n\\\\", number));
    let text = node(root.path()).text();
    let job = r#"mpi_job="a\\\"b\n\\\\""#;
    assert_line(&text, &format!(r#"limpid_btl_sent_bytes_total{{{job},btl="sm",rail="sm"}} 200"#));
    assert_line(&text, &format!(r#"limpid_rank_sent_bytes_total{{{job},rank="1"}} 100"#));
    let parked = "limpid_pml_fallback_duration_seconds";
    assert_line(&text, &format!(r#"{parked}_bucket{{{job},btl="sm",le="0.001"}} 0"#));
    assert_line(&text, &format!(r#"{parked}_bucket{{{job},btl="sm",le="+Inf"}} 2"#));
    assert_line(&text, &format!(r#"{parked}_sum{{{job},btl="sm"}} 0.004"#));
}

#[test]
fn node_counters_start_at_zero_and_outlast_jobs() {
    let root = tempdir().unwrap();
    rank(root.path(), "earlier", 0).finalized();
    let exposition = node(root.path());
    assert_line(&exposition.text(), r#"limpid_node_fallbacks_total{btl="sm"} 0"#);
    rank(root.path(), "short", 0).finalized();
    assert_line(&exposition.text(), r#"limpid_node_fallbacks_total{btl="sm"} 1"#);
    pass_ten_minutes(root.path());
    let text = exposition.text();
    assert!(!text.contains("mpi_job"));
    assert_line(&text, r#"limpid_node_fallbacks_total{btl="sm"} 1"#);
}

#[test]
fn pages_expire_by_the_job_and_a_crash_gets_its_minutes() {
    let root = tempdir().unwrap();
    rank(root.path(), "ended", 0).finalized();
    rank(root.path(), "crashed", 0);
    rank(root.path(), "living", 0).finalized();
    let _running = rank(root.path(), "living", 1);
    for remaining in [3, 2] {
        pass_ten_minutes(root.path());
        let _next = rank(root.path(), "next", 0);
        assert!(pages(root.path()).len() > remaining);
        assert!(Reader::of_job("ended").within(root.path()).read().snapshots.is_empty());
        let others = Reader::all().within(root.path()).read().snapshots;
        assert_eq!(others.iter().filter(|it| it.process.job != "next").count(), remaining);
    }
}

#[test]
fn a_long_jobs_early_steps_are_summed_up_and_its_counters_stay() {
    let root = tempdir().unwrap();
    let _running = rank(root.path(), "j", 0);
    let exposition = Exposition::of_node(Reader::all().within(root.path()), Detail::Rank);
    let counters = || {
        let is_counter = |line: &&str| ["_total{", "_bucket{", "_sum{"].iter().any(|end| line.contains(end));
        exposition.text().lines().filter(is_counter).map(String::from).collect::<Vec<_>>()
    };
    for steps in [1100, 100] {
        (0..2 * steps).for_each(|page| rank(root.path(), "j", page % 2).finalized());
        let before = counters();
        pass_ten_minutes(root.path());
        assert_eq!(counters(), before);
        assert!(pages(root.path()).len() <= 2048 + 5);
    }
    assert_line(&exposition.text(), r#"limpid_rank_sent_bytes_total{mpi_job="j",rank="1"} 120000"#);
}

#[test]
fn pages_are_private_and_a_directory_that_is_not_goes_unused() {
    let root = tempdir().unwrap();
    rank(root.path(), "j", 0);
    assert_eq!(own(root.path()).metadata().unwrap().mode() & 0o777, 0o700);
    assert_eq!(pages(root.path())[0].metadata().unwrap().mode() & 0o777, 0o600);

    let linked = tempdir().unwrap();
    symlink(own(root.path()), own(linked.path())).unwrap();
    assert_eq!(rank(linked.path(), "j", 1).total("limpid_btl_sent_bytes_total", &[]), 100);
    fs::set_permissions(own(root.path()), fs::Permissions::from_mode(0o777)).unwrap();
    rank(root.path(), "j", 2);
    assert_eq!(pages(root.path()).len(), 1);
    assert!(Reader::all().within(root.path()).read().snapshots.is_empty());
}

#[test]
fn a_link_among_the_pages_is_not_followed() {
    let root = tempdir().unwrap();
    rank(root.path(), "j", 0);
    let page = &pages(root.path())[0];
    symlink(page, page.with_extension("link")).unwrap();
    assert_eq!(Reader::all().within(root.path()).read().snapshots.len(), 1);
}

#[test]
fn no_damage_to_a_page_crashes_a_reader() {
    let root = tempdir().unwrap();
    rank(root.path(), "j", 0);
    let path = &pages(root.path())[0];
    let whole = fs::read(path).unwrap();
    let written: Vec<_> = (0..whole.len()).step_by(8).filter(|&at| whole[at..at + 8] != [0; 8]).collect();
    let (exposition, mut reader) = (node(root.path()), Reader::all().within(root.path()));
    let (mut read, mut refused) = (0, 0);
    for seed in 0..2000 {
        let (mut random, mut page) = (SmallRng::seed_from_u64(seed), whole.clone());
        for _ in 0..random.random_range(1..4) {
            let at = written[random.random_range(0..written.len())] + 8 * random.random_range(0..2);
            match random.random_range(0..3) {
                0 => page[at + random.random_range(0..8)] ^= 1 << random.random_range(0..8),
                1 => page[at..at + 8].fill(0xff),
                _ => random.fill(&mut page[at..at + 8]),
            }
        }
        if seed % 8 == 0 {
            page.truncate(random.random_range(0..page.len()));
        }
        fs::write(path, page).unwrap();
        let reading = reader.look();
        refused += reading.unreadable;
        for it in reading.snapshots {
            let _ = (it.note(), it.events(), it.traffic(), it.unexpected_shares().count(), exposition.text());
            read += 1;
        }
    }
    assert!(read > 100 && refused > 100, "{read} read and {refused} refused");
}

#[test]
fn a_page_of_another_version_is_left_out_and_counted() {
    let root = tempdir().unwrap();
    rank(root.path(), "j", 0);
    let path = &pages(root.path())[0];
    let mut page = fs::read(path).unwrap();
    page[8] ^= 1;
    fs::write(path, page).unwrap();
    assert_line(&node(root.path()).text(), "limpid_node_unreadable_pages 1");
}

#[test]
fn the_endpoint_answers_beside_silent_and_senseless_clients() {
    let root = tempdir().unwrap();
    let address = Arc::new(node(root.path())).serve("0").unwrap();
    assert!(address.ip().is_loopback());
    let ask = |request: &str| {
        let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply
    };
    let _silent = TcpStream::connect(address).unwrap();
    assert_eq!(ask("\0\0\0"), "");
    assert!(ask("GET /else HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 404"));
    assert_line(&ask("GET /metrics HTTP/1.1\r\n\r\n"), "limpid_node_jobs 0");
}

#[test]
fn a_rank_publishes_into_the_hosts_recorder() {
    let root = tempdir().unwrap();
    let host = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&host, || rank(root.path(), "j", 1).publish());
    let sent = r#"limpid_btl_sent_bytes_total{mpi_job="j",btl="sm",rail="sm",rank="1"} 100"#;
    assert_line(&host.handle().render(), sent);
}
