//! Every metric, declared once. The page's layout, the exposition and `docs/metrics.md` follow from this.
//!
//! To add one, declare it in the group that has its labels and update it in a probe. A name that ends in
//! `_seconds` or `_seconds_total` is kept as nanoseconds.

use crate::metric::{Kind, Metric, groups};

pub use crate::metric::BUCKETS;

groups! {
    FreeList ["btl", "list"] {
        allocations: Counter "limpid_fragment_allocations_total" "Fragments handed out.",
        failures: Counter "limpid_fragment_allocation_failures_total"
            "Operations that were refused a fragment, each counted once however often it retried.",
        growths: Counter "limpid_free_list_growths_total" "Steps by which a free list grew.",
        size: Gauge "limpid_free_list_size" "Items that a free list has made.",
        in_use: Gauge "limpid_free_list_in_use" "Items handed out and not yet taken back.",
        limit: Gauge "limpid_free_list_limit" "Items that a free list may grow to.",
    }
    Fallback ["btl", "action"] {
        taken: Counter "limpid_pml_fallbacks_total"
            "What the PML did about a refusal: rerouted, shrunk or queued.",
    }
    Order ["btl", "layer"] {
        reordered: Counter "limpid_sequence_reordered_total"
            "Arrivals ahead of their turn, in the btl or the pml layer.",
    }
    Btl ["btl"] {
        parked: Histogram "limpid_pml_fallback_duration_seconds" "Time that operations spent parked.",
        bundled: Counter "limpid_pml_bundled_messages_total"
            "Short messages that waited for a fragment, and then shared one.",
        cache_hits: Counter "limpid_request_cache_hits_total" "Requests taken ready from a BTL's cache.",
        cache_growths: Counter "limpid_request_cache_growths_total" "Requests added to a BTL's cache.",
        pool_takes: Counter "limpid_request_pool_takes_total" "Requests taken from the global pool.",
        unknown_tags: Counter "limpid_btl_unknown_tags_total"
            "Fragments dropped because no handler has their active-message tag.",
    }
    Rail ["btl", "rail"] {
        _sum_of_row: Counter "limpid_btl_sent_bytes_total" "Payload bytes sent, once for each destination.",
        received_bytes: Counter "limpid_btl_received_bytes_total" "Payload bytes received.",
        sent_messages: Counter "limpid_btl_sent_messages_total" "Messages whose first fragment left.",
        received_messages: Counter "limpid_btl_received_messages_total"
            "Messages whose first fragment arrived.",
        rerouted: Counter "limpid_btl_rerouted_total"
            "Operations that another rail took, as this one had no fragment.",
        early: Counter "limpid_btl_early_arrivals_total" "Fragments that this rail brought ahead of their turn.",
    }
    Sm [] {
        fast_boxes: Counter "limpid_sm_fast_boxes_total" "Fast boxes opened.",
        spills: Counter "limpid_sm_spills_total" "Fragments that went to the FIFO as their fast box was full.",
        single_copy: Counter "limpid_sm_single_copy_bytes_total" "Bytes copied straight between processes.",
        denied: Counter "limpid_sm_single_copy_denied_total"
            "Times that a rank gave up a way of single copy because the system denied it.",
        reserved: Gauge "limpid_sm_reserved_bytes" "Shared memory reserved.",
    }
    Memory ["store"] {
        held: Gauge "limpid_memory_bytes"
            "Memory in use or kept for reuse: the `heap` of MPI_Alloc_mem, or the `scratch` of collectives.",
    }
    Network ["btl", "rail"] {
        connections: Counter "limpid_btl_connections_total" "Connections made, counted at both ends.",
        strangers: Counter "limpid_btl_strangers_total"
            "Connections and messages dropped because they did not prove that they belong to the job.",
        left_out: Counter "limpid_btl_rails_left_out_total" "Peers that a rail tried and failed to reach.",
        writes: Counter "limpid_btl_writes_total"
            "Calls that handed bytes to the network. Fewer than messages means that bursts are batched.",
        zero_copy: Counter "limpid_btl_zero_copy_bytes_total" "Bytes moved without a copy by the sender.",
    }
    Pml [] {
        backlog: Gauge "limpid_pml_backlog" "Operations parked now.",
        unexpected_bytes: Gauge "limpid_pml_unexpected_bytes" "Memory held for unmatched messages.",
        unexpected_messages: Gauge "limpid_pml_unexpected_messages" "Messages that no receive has matched.",
        posted: Gauge "limpid_pml_posted_receives" "Receives that were unmatched at the last long wait.",
        budget: Gauge "limpid_pml_unexpected_budget_bytes" "Memory that unmatched payloads may take now.",
        limit: Gauge "limpid_pml_unexpected_limit_bytes" "The most that the budget may grow to.",
        budget_growths: Counter "limpid_pml_budget_growths_total"
            "Steps by which the budget grew because a receiver consumed nothing from a sender that it held back.",
        budget_exhaustions: Counter "limpid_pml_budget_exhaustions_total"
            "Times that the budget needed to grow and was at its hard limit.",
        held: Counter "limpid_pml_held_sends_total" "Sends that left as an envelope only, for want of credit.",
        declined: Counter "limpid_pml_declined_loans_total"
            "Lent messages that their receiver asked for in chunks, as its own copies had been slow.",
        rendezvous: Counter "limpid_pml_rendezvous_total" "Sends that used the rendezvous protocol.",
    }
    Log [] {
        events: Counter "limpid_log_events_total" "Events that recording ranks logged.",
        polls: Counter "limpid_log_merged_polls_total" "Failed tests and probes, of which a run is one event.",
        payload: Counter "limpid_log_payload_bytes_total" "Payload bytes that senders logged.",
        written: Counter "limpid_log_written_bytes_total" "Bytes moved from a log's window to its file.",
        writing: Counter "limpid_log_write_seconds_total" "Time that ranks spent moving them.",
        marks: Counter "limpid_log_marks_total" "Recordings that stopped at something that cannot be replayed.",
    }
    Replay [] {
        calls: Counter "limpid_replay_calls_total" "Calls that replaying ranks took from their logs.",
    }
    WindowAccess ["operation", "path"] {
        operations: Counter "limpid_window_operations_total"
            "One-sided operations that ranks started: put, get or accumulate; direct, single_copy or message.",
        bytes: Counter "limpid_window_bytes_total"
            "Bytes of windows that those operations accessed. Only those of messages pass through a BTL.",
    }
    Windows [] {
        open: Gauge "limpid_windows" "Windows that exist, counted once for each rank.",
        lock_waits: Counter "limpid_window_lock_waits_total" "Requests for a window's lock that had to queue.",
        throttled: Counter "limpid_window_throttles_total"
            "Times that a one-sided operation waited because too much was on its way to its target.",
    }
    Collectives ["operation"] {
        calls: Counter "limpid_collectives_total" "Collectives started, counted at each rank.",
    }
    Boards [] {
        open: Gauge "limpid_collective_boards"
            "Boards: shared memory for a communicator's collectives, or kept for a later one. Counted at each rank.",
        bytes: Gauge "limpid_collective_board_bytes" "The shared memory that those boards hold.",
        reuses: Counter "limpid_collective_board_reuses_total"
            "Times that a communicator took up the shared memory of a freed one.",
        refusals: Counter "limpid_collective_board_refusals_total"
            "Times that a busy communicator was refused shared memory, and kept to messages.",
        lent: Counter "limpid_collective_lent_bytes_total"
            "Bytes that collectives copied just once, straight from memory that came from MPI_Alloc_mem.",
    }
    Waits [] {
        waited: Counter "limpid_wait_seconds_total" "Time that ranks spent waiting in MPI calls.",
        sleeps: Counter "limpid_wait_sleeps_total" "Times that a waiting rank went to sleep.",
    }
    Spans [] {
        exported: Counter "limpid_trace_spans_total" "Spans delivered to a collector or a timeline.",
    }
    SpansLost ["reason"] {
        dropped: Counter "limpid_trace_dropped_spans_total"
            "Spans that were dropped: over_limit, queue_full or undelivered.",
    }
}

/// One copy of `GROUPS`, so that each metric has one address.
pub(crate) static METRICS: &[&[Metric]] = GROUPS;

const fn metric(kind: Kind, name: &'static str, labels: &'static [&str], help: &'static str) -> Metric {
    Metric { name, kind, labels, help }
}

pub static RANKS: Metric =
    metric(Kind::Gauge, "limpid_ranks", &["state"], "Ranks on this node: running, finalized or dead.");

pub static BLOCKED: Metric = metric(
    Kind::Gauge,
    "limpid_rank_blocked_seconds",
    &["rank"],
    "How long a rank has been in its present wait, or zero.",
);

pub static LISTS_AT_LIMIT: Metric = metric(
    Kind::Gauge,
    "limpid_free_lists_at_limit",
    &["btl", "list"],
    "Running ranks in which a free list has grown to its limit.",
);

pub static NODE_JOBS: Metric =
    metric(Kind::Gauge, "limpid_node_jobs", &[], "Jobs with a running rank on this node.");

pub static NODE_UNREADABLE: Metric = metric(
    Kind::Gauge,
    "limpid_node_unreadable_pages",
    &[],
    "Pages left out because they are damaged or were written by another version of Limpid.",
);

/// A metric that readers make by summing one of the page's over fewer labels.
pub struct Sum {
    pub metric: Metric,
    pub of: &'static str,
}

macro_rules! sums {
    ($($kind:ident $name:literal $labels:tt = $of:literal $help:literal,)*) => {
        &[$(Sum { metric: metric(Kind::$kind, $name, &$labels, $help), of: $of }),*]
    };
}

/// The series that each rank has to itself, beside [`BLOCKED`]. Together they must stay within ten.
pub static RANK_SUMS: &[Sum] = sums! {
    Counter "limpid_rank_wait_seconds_total" ["rank"] = "limpid_wait_seconds_total"
        "Time that a rank spent waiting. The straggler waits least.",
    Counter "limpid_rank_sent_bytes_total" ["rank"] = "limpid_btl_sent_bytes_total"
        "Payload bytes that a rank sent.",
    Counter "limpid_rank_received_bytes_total" ["rank"] = "limpid_btl_received_bytes_total"
        "Payload bytes that a rank received.",
    Counter "limpid_rank_fallbacks_total" ["rank"] = "limpid_pml_fallbacks_total" "A rank's fallbacks.",
    Gauge "limpid_rank_unexpected_bytes" ["rank"] = "limpid_pml_unexpected_bytes"
        "Memory that a rank holds for unmatched messages.",
};

/// Counters that last as long as `limpid exporter` and are present from zero, so `increase()` misses no job.
pub static NODE_SUMS: &[Sum] = sums! {
    Counter "limpid_node_fragment_allocations_total" ["btl"] = "limpid_fragment_allocations_total"
        "Fragments handed out in all jobs.",
    Counter "limpid_node_fragment_allocation_failures_total" ["btl"]
        = "limpid_fragment_allocation_failures_total" "Operations refused a fragment in all jobs.",
    Counter "limpid_node_fallbacks_total" ["btl"] = "limpid_pml_fallbacks_total" "Fallbacks in all jobs.",
    Counter "limpid_node_sequence_reordered_total" ["btl"] = "limpid_sequence_reordered_total"
        "Arrivals ahead of their turn in all jobs.",
    Counter "limpid_node_sent_bytes_total" ["btl"] = "limpid_btl_sent_bytes_total"
        "Payload bytes sent in all jobs.",
    Counter "limpid_node_received_bytes_total" ["btl"] = "limpid_btl_received_bytes_total"
        "Payload bytes received in all jobs.",
    Counter "limpid_node_sent_messages_total" ["btl"] = "limpid_btl_sent_messages_total"
        "Messages sent in all jobs.",
    Counter "limpid_node_wait_seconds_total" [] = "limpid_wait_seconds_total"
        "Time that the ranks of all jobs spent waiting.",
};

/// The metrics that a rank keeps in its page.
pub fn recorded() -> impl Iterator<Item = &'static Metric> {
    METRICS.iter().copied().flatten()
}

/// Every metric that Limpid exposes.
pub fn all() -> impl Iterator<Item = &'static Metric> {
    let sums = |sums: &'static [Sum]| sums.iter().map(|sum| &sum.metric);
    recorded()
        .chain([&LISTS_AT_LIMIT, &RANKS, &BLOCKED])
        .chain(sums(RANK_SUMS))
        .chain(sums(NODE_SUMS))
        .chain([&NODE_JOBS, &NODE_UNREADABLE])
}
