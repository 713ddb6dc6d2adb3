"""Limpid's four dashboards. Run this file to write them into json/, or into the folder given."""

import sys
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from panels import board, bottom, figure, graph, jobs, quantile, rate, ratio, summed, top, total

# Grafana's names for units. An exact count is not rounded to thousands.
COUNT, EXACT, PER_SECOND = "short", "locale", "cps"
BYTES, BANDWIDTH, SECONDS, SHARE = "bytes", "binBps", "s", "percentunit"

RUNNING = 'limpid_ranks{state="running"}'
PARKED = "limpid_pml_fallback_duration_seconds"

# fmt: off
FLEET = board("fleet", "Fleet", "All jobs on the nodes that run limpid exporter, however short.", {
    "Now": [[
        figure("Jobs", COUNT, "Jobs with a running rank.",
               summed(f"max by (mpi_job) ({RUNNING}) > bool 0")),
        figure("Ranks", COUNT, "Running ranks.", summed(RUNNING)),
        figure("Busy nodes", COUNT, "Nodes that run a job.", summed("limpid_node_jobs > bool 0")),
        figure("Unreadable pages", COUNT, "Ranks left out: their page is damaged or of another version.",
               summed("limpid_node_unreadable_pages")),
    ]],
    "Traffic": [[
        graph("Bandwidth", BANDWIDTH, "Payload bytes of all jobs, by BTL.",
              rate("limpid_node_sent_bytes_total", "btl", "sent"),
              rate("limpid_node_received_bytes_total", "btl", "received")),
        graph("Messages", PER_SECOND, "Messages sent by all jobs, by BTL.",
              rate("limpid_node_sent_messages_total", "btl")),
        graph("Ranks waiting", COUNT, "How many ranks wait in an MPI call, on average, beside those that run.",
              rate("limpid_node_wait_seconds_total", name="waiting"), summed(RUNNING, name="running")),
    ]],
    "Trouble": [[
        graph("Fallbacks", PER_SECOND, "Sends that were rerouted, shrunk or parked for want of a fragment.",
              rate("limpid_node_fallbacks_total", "btl")),
        graph("Fallbacks by node", PER_SECOND, "The ten nodes that fall back most.",
              top(rate("limpid_node_fallbacks_total", "instance"))),
    ], [
        graph("Fragments", PER_SECOND, "Fragments handed out, and operations that were refused one.",
              rate("limpid_node_fragment_allocations_total", "btl", "handed out"),
              rate("limpid_node_fragment_allocation_failures_total", "btl", "refused")),
        graph("Reordering", PER_SECOND, "Arrivals ahead of their turn, which wait for those before them.",
              rate("limpid_node_sequence_reordered_total", "btl")),
    ]],
    "Jobs to look at": [[
        jobs("Most fallbacks", EXACT, "Fallbacks since each job's start.",
             total("limpid_pml_fallbacks_total", "mpi_job")),
        jobs("Most unexpected memory", BYTES, "The peak memory held for unmatched messages, over all nodes.",
             total("limpid_pml_unexpected_bytes", "mpi_job")),
        jobs("Longest blocked", SECONDS, "The longest present wait among a job's ranks. Ask limpid why.",
             summed("max by (mpi_job) (limpid_rank_blocked_seconds)", "mpi_job")),
    ]],
})

JOB = board("job", "Job", "One job: its totals, its stragglers and its queues.", {
    "Since the job's start": [[
        figure("Ranks", EXACT, "Ranks by their last known state. A dead rank ended without finalizing.",
               summed("last_over_time(limpid_ranks[$__range])", "state")),
        figure("Sent", BYTES, "Payload bytes sent.", total("limpid_btl_sent_bytes_total")),
        figure("Messages", COUNT, "Messages sent.", total("limpid_btl_sent_messages_total")),
        figure("Fallbacks", EXACT, "The exact count, even for a job that began and ended between two scrapes.",
               total("limpid_pml_fallbacks_total")),
        figure("Time parked", SECONDS, "Summed over all operations that waited for a fragment.",
               total(f"{PARKED}_sum")),
        figure("Time waiting", SECONDS, "Summed over all ranks.", total("limpid_wait_seconds_total")),
    ]],
    "Traffic": [[
        graph("Bandwidth", BANDWIDTH, "Payload bytes sent, by BTL.", rate("limpid_btl_sent_bytes_total", "btl")),
        graph("Busiest senders", BANDWIDTH, "The ten ranks that send most.",
              top(rate("limpid_rank_sent_bytes_total", "rank", "rank"))),
        graph("Busiest receivers", BANDWIDTH, "The ten ranks that receive most.",
              top(rate("limpid_rank_received_bytes_total", "rank", "rank"))),
    ]],
    "Waiting": [[
        graph("Ranks that wait least", SHARE, "The share of time spent waiting. A straggler lies far below.",
              bottom(summed("rate(limpid_rank_wait_seconds_total[$__rate_interval]) and on (instance, mpi_job) "
                            'limpid_ranks{state="running"} > 0', "rank", "rank"))),
        graph("Longest present waits", SECONDS, "A line that keeps rising is a stuck rank. Ask limpid why.",
              top(summed("limpid_rank_blocked_seconds", "rank", "rank"))),
        graph("Sleeps", PER_SECOND, "Times that a waiting rank went to sleep. A long wait does so every wait_sleep.",
              rate("limpid_wait_sleeps_total")),
    ]],
    "Collectives": [[
        graph("Collectives", PER_SECOND, "Calls in any form, counted at each rank.",
              rate("limpid_collectives_total", "operation")),
        figure("Boards", COUNT, "Communicators with shared memory, at each rank. If refused, raise coll_shared_max.",
               total("limpid_collective_boards", name="open"),
               total("limpid_collective_board_reuses_total", name="reused"),
               total("limpid_collective_board_refusals_total", name="refused")),
        figure("Board memory", BYTES, "Shared memory for collectives at its peak.",
               total("limpid_collective_board_bytes")),
        figure("Lent", BYTES, "Blocks of collectives that were copied just once, from the memory of MPI_Alloc_mem.",
               total("limpid_collective_lent_bytes_total")),
    ], [
        graph("Kept memory", BYTES, "The heap of MPI_Alloc_mem and the scratch memory of collectives, in use or spare.",
              summed("limpid_memory_bytes", "store")),
    ]],
    "Matching and flow control": [[
        graph("Unexpected memory", BYTES, "Held for messages that came before their receives, and the budget.",
              summed("limpid_pml_unexpected_bytes", name="held"),
              summed("limpid_pml_unexpected_budget_bytes", name="budget")),
        graph("Unexpected memory by rank", BYTES, "The ten ranks that hold most. limpid why names the sender.",
              top(summed("limpid_rank_unexpected_bytes", "rank", "rank"))),
        graph("Queues", COUNT, "Unmatched messages, and the receives that were unmatched at the last long wait.",
              summed("limpid_pml_unexpected_messages", name="messages"),
              summed("limpid_pml_posted_receives", name="receives")),
    ], [
        figure("Sends that waited for the receiver", COUNT, "Long or synchronous, or held for want of credit.",
               total("limpid_pml_rendezvous_total", name="rendezvous"),
               total("limpid_pml_held_sends_total", name="held")),
        figure("Unexpected budget", COUNT, "It grows for a program that would otherwise hang, up to a limit.",
               total("limpid_pml_budget_growths_total", name="grew"),
               total("limpid_pml_budget_exhaustions_total", name="was at its limit")),
        figure("Unexpected limit", BYTES, "The most that the budgets may grow to. See pml_unexpected_limit.",
               total("limpid_pml_unexpected_limit_bytes")),
    ]],
    "Recording and replay": [[
        graph("Logging", BANDWIDTH, "Only a recorded job has any. Payloads are most of a log.",
              rate("limpid_log_payload_bytes_total", name="payloads"),
              rate("limpid_log_written_bytes_total", name="written to files")),
        figure("Time writing logs", SECONDS, "Summed over all ranks. If it is much, record outcomes only.",
               total("limpid_log_write_seconds_total")),
        figure("Logged", COUNT, "A marked log stops at something that cannot be replayed.",
               total("limpid_log_events_total", name="events"),
               total("limpid_log_merged_polls_total", name="failed polls"),
               total("limpid_log_marks_total", name="marks"),
               total("limpid_replay_calls_total", name="replayed calls")),
    ]],
    "One-sided": [[
        graph("Window bandwidth", BANDWIDTH, "Bytes put, got and accumulated. Only a message needs the target.",
              rate("limpid_window_bytes_total", "operation path")),
        graph("Window operations", PER_SECOND, "Memory from MPI_Win_allocate or MPI_Alloc_mem takes the direct path.",
              rate("limpid_window_operations_total", "operation path")),
    ], [
        figure("Windows", COUNT, "The most that existed, counted once for each rank.", total("limpid_windows")),
        figure("Waits", COUNT, "Locks that had to queue, and operations that waited at window_in_flight.",
               total("limpid_window_lock_waits_total", name="locks"),
               total("limpid_window_throttles_total", name="throttles")),
    ]],
    "Tracing": [[
        figure("Spans", COUNT, "Only a traced job has any. Raise trace_rate if many are over_limit.",
               total("limpid_trace_spans_total", name="delivered"),
               total("limpid_trace_dropped_spans_total", "reason")),
    ]],
})

FRAGMENTS = board("fragments", "Fragments and fallback", "Which list ran out, and what that cost.", {
    "Free lists": [[
        figure("Refusals", EXACT, "Operations refused a fragment. Raise that BTL's free_list_max.",
               total("limpid_fragment_allocation_failures_total", "btl list")),
        figure("Growth steps", EXACT, "Growth is harmless. Raise free_list_num to have it done at start-up.",
               total("limpid_free_list_growths_total", "btl list")),
    ], [
        graph("Fragments handed out", PER_SECOND, "Messages that fit in a fast box need none.",
              rate("limpid_fragment_allocations_total", "btl list")),
        graph("Refusals over time", PER_SECOND, "A list refuses when it is empty, or when one peer has its share.",
              rate("limpid_fragment_allocation_failures_total", "btl list")),
    ], [
        graph("In use", SHARE, "Items on loan, as a share of the limit.",
              ratio(summed("limpid_free_list_in_use", "btl list"), summed("limpid_free_list_limit", "btl list"))),
        graph("Size", COUNT, "Items made, over all ranks. A list never shrinks.",
              summed("limpid_free_list_size", "btl list")),
        graph("Fully grown", COUNT, "Ranks whose list can grow no more. One peer can be refused before that.",
              summed("limpid_free_lists_at_limit", "btl list")),
    ]],
    "Fallback": [[
        graph("Actions", PER_SECOND, "What the PML did about a refusal: another rail, a smaller fragment, or wait.",
              rate("limpid_pml_fallbacks_total", "btl action")),
        graph("Bundled", PER_SECOND, "Short messages that waited for a fragment, and then shared one.",
              rate("limpid_pml_bundled_messages_total", "btl")),
        graph("By rank", PER_SECOND, "The ten ranks that fall back most.",
              top(rate("limpid_rank_fallbacks_total", "mpi_job rank"))),
    ], [
        graph("Backlog", COUNT, "Operations parked until a fragment comes back.", summed("limpid_pml_backlog")),
        graph("Time parked", SECONDS, "How long one operation waited. The histogram's buckets are tenfold apart.",
              quantile(50, PARKED, "btl"), quantile(99, PARKED, "btl"),
              ratio(rate(f"{PARKED}_sum", "btl", "mean"), rate(f"{PARKED}_count", "btl"))),
    ]],
    "Requests": [[
        figure("Where send requests came from", COUNT, "If many are from the pool, raise pml_request_cache_size.",
               total("limpid_request_cache_hits_total", name="cache"),
               total("limpid_request_cache_growths_total", name="cache growth"),
               total("limpid_request_pool_takes_total", name="global pool")),
    ]],
})

TRANSPORTS = board("transports", "Transports and ordering", "Each rail's traffic, and what came out of turn.", {
    "Rails": [[
        graph("Bandwidth", BANDWIDTH, "Payload bytes. A slow rail carries less of a long message.",
              rate("limpid_btl_sent_bytes_total", "btl rail", "sent"),
              rate("limpid_btl_received_bytes_total", "btl rail", "received")),
        graph("Messages", PER_SECOND, "Counted on the rail that carried the first fragment.",
              rate("limpid_btl_sent_messages_total", "btl rail", "sent"),
              rate("limpid_btl_received_messages_total", "btl rail", "received")),
        graph("Mean message size", BYTES, "Payload bytes sent for each message.",
              ratio(rate("limpid_btl_sent_bytes_total", "btl"), rate("limpid_btl_sent_messages_total", "btl"))),
    ]],
    "Ordering": [[
        graph("Arrivals out of turn", PER_SECOND, "In btl, one of sm's paths overtook another. In pml, a rail did.",
              rate("limpid_sequence_reordered_total", "btl layer")),
        graph("Out of turn for each message", SHARE, "Each such arrival is set aside until the gap closes.",
              ratio(rate("limpid_sequence_reordered_total", "btl"),
                    rate("limpid_btl_received_messages_total", "btl"))),
        graph("Spills", PER_SECOND, "Fragments that took the FIFO as their fast box was full. See btl_sm_fbox_size.",
              rate("limpid_sm_spills_total")),
    ], [
        graph("Early arrivals by rail", PER_SECOND, "The rails shown here overtake; the one that is missing is slow.",
              rate("limpid_btl_early_arrivals_total", "btl rail")),
        graph("Rerouted away from a rail", PER_SECOND, "The rail had no fragment, and another took the operation.",
              rate("limpid_btl_rerouted_total", "btl rail")),
    ]],
    "Networks": [[
        graph("Writes", PER_SECOND, "Calls into the network. Fewer than messages means that bursts are batched.",
              rate("limpid_btl_writes_total", "btl rail")),
        graph("Sent without a copy", BANDWIDTH, "Bytes that left from the sender's own pages.",
              rate("limpid_btl_zero_copy_bytes_total", "btl rail")),
    ], [
        figure("Connections", COUNT, "Counted at both ends.", total("limpid_btl_connections_total", "btl rail")),
        figure("Network faults", COUNT, "Peers that a rail could not reach, and callers from outside the job.",
               total("limpid_btl_rails_left_out_total", "btl rail", "unreached"),
               total("limpid_btl_strangers_total", "btl rail", "strangers")),
    ]],
    "Shared memory": [[
        figure("Reserved", BYTES, "Shared memory at its peak.", total("limpid_sm_reserved_bytes")),
        figure("Fast boxes", COUNT, "Rings opened for busy pairs of ranks.", total("limpid_sm_fast_boxes_total")),
    ], [
        figure("Single copy", BYTES, "Messages read straight from a sender that lent them, or was away or slow.",
               total("limpid_sm_single_copy_bytes_total")),
        figure("Declined loans", COUNT, "Lent messages that came in chunks, since that was the faster way.",
               total("limpid_pml_declined_loans_total")),
        figure("Faults", COUNT, "Times that single copy was denied, and fragments that had no handler.",
               total("limpid_sm_single_copy_denied_total", name="single copy denied"),
               total("limpid_btl_unknown_tags_total", name="unknown tags")),
    ]],
})
# fmt: on

if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "json"
    for dashboard in [FLEET, JOB, FRAGMENTS, TRANSPORTS]:
        text = JSONEncoder(sort_keys=True, indent=1).encode(dashboard)
        (folder / f"{dashboard.uid}.json").write_text(text + "\n")
