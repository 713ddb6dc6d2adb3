"""Jobs whose ranks are on two hosts."""

import json
import os
import re
import signal
import time
from pathlib import Path

import pytest

import outside
from harness import wait_until
from hosts import Hosts
from spans import named, timeline

SENT = "limpid_btl_sent_bytes_total"
PROVIDERS = ["tcp;ofi_rxm", "net"]
NETWORKS = {"tcp": {"btl": "self,sm,tcp"}} | {
    provider: {"btl": "self,sm,ofi", "btl_ofi_provider": provider} for provider in PROVIDERS
}
IMPATIENT = {"btl_tcp_timeout": "1s", "btl_ofi_timeout": "1s"}


@pytest.fixture
def program(limpid):
    return limpid.compile("network.c")


@pytest.fixture
def hosts(limpid):
    return Hosts(limpid).cable("eth0", "10.0.0.0/24")


def btl_of(network):
    return "tcp" if network == "tcp" else "ofi"


def await_count(job, name, at_least, **labels):
    wait_until(lambda: name in job.metrics.text and job.metrics.total(name, **labels) >= at_least, name)


def starved(btl):
    limits = {
        "free_list_max": 1,
        "eager_limit": 192,
        "max_send_size": 4096,
        "rdma_pipeline_frag_size": 70_000,
    }
    return {f"btl_{btl}_{name}": value for name, value in limits.items()} | {"btl_ofi_max_posted_recv": 1}


def test_by_default_sm_is_used_inside_a_host_and_tcp_between(hosts, program):
    metrics = hosts.run(4, program, "exchange", 2).metrics
    metrics.assert_carried(1e6, btl="sm")
    metrics.assert_carried(1e6, btl="tcp", rail="eth0")
    assert metrics.total(SENT, btl="tcp", rail="lo") == 0


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("is_starved", [False, True])
def test_mixed_traffic_arrives_whole_and_in_order(hosts, program, network, is_starved):
    btl = btl_of(network)
    params = NETWORKS[network] | (starved(btl) if is_starved else {})
    metrics = hosts.run(4, program, "exchange", 1, params=params).metrics
    metrics.assert_carried(1e6, btl=btl)
    assert metrics.total("limpid_pml_backlog") == 0


@pytest.mark.parametrize("network", ["tcp", pytest.param(PROVIDERS[0], marks=pytest.mark.long)])
def test_lammps(limpid, hosts, network):
    job = hosts.run(4, *outside.lammps_command(), params=NETWORKS[network])
    outside.check_lammps(limpid, job.stdout)
    job.metrics.assert_carried(1e5, btl="sm")
    job.metrics.assert_carried(1e5, btl=btl_of(network))


@pytest.mark.long
@pytest.mark.parametrize("network", NETWORKS)
def test_mpi4py(hosts, network):
    command = outside.mpi4py_command(*outside.MPI4PY_POINT_TO_POINT, *outside.MPI4PY_COLLECTIVES)
    job = hosts.run(4, *command, params=NETWORKS[network], timeout=900)
    print(outside.check_mpi4py(job.stderr, 4))
    job.metrics.assert_carried(1e5, btl="sm")
    job.metrics.assert_carried(1e5, btl=btl_of(network))


def test_a_provider_that_is_full_causes_the_fallback(hosts, program):
    job = hosts.run(2, program, "exchange", 4, params=NETWORKS[PROVIDERS[0]], env={"FI_OFI_RXM_TX_SIZE": 2})
    job.metrics.assert_carried(1e6, btl="ofi")
    assert job.metrics.total("limpid_pml_fallbacks_total", btl="ofi", action="queued") > 0


def test_a_provider_that_loses_messages_is_refused(hosts, program):
    job = hosts.run(2, program, "ring", params={"btl_ofi_provider": "udp;ofi_rxd"}, check=False)
    assert job.status != 0 and "ofi_rxd loses messages" in job.stderr, job


@pytest.mark.long
def test_the_sockets_provider_ends_under_the_smallest_limits(hosts, program):
    params = outside.SMALLEST_LIMITS | {"btl_ofi_provider": "sockets"}
    metrics = hosts.run(4, program, "exchange", 4, params=params, timeout=600).metrics
    metrics.assert_carried(1e6, btl="ofi")
    metrics.assert_settled()


def test_ipv6_alone_will_do(limpid, program):
    Hosts(limpid).cable("eth0", "fd00::/64").run(2, program, "exchange").metrics.assert_carried(
        1e5, btl="tcp"
    )


def test_every_link_and_interface_carries_bytes(hosts, program):
    hosts.cable("eth1", "10.0.1.0/24").cable("slow0", "10.0.2.0/24")
    params = {"btl_tcp_links": 2, "btl_tcp_if_exclude": "slow*"}
    metrics = hosts.run(2, program, "exchange", 10, params=params).metrics
    for rail in "eth0/0", "eth0/1", "eth1/0", "eth1/1":
        metrics.assert_carried(1e5, rail=rail)
    assert "slow0" not in metrics.text


def test_tcp_and_ofi_can_share_the_traffic(hosts, program):
    params = {"btl_ofi_provider": PROVIDERS[0], "btl_ofi_exclusivity": 0}
    metrics = hosts.run(2, program, "exchange", 10, params=params).metrics
    metrics.assert_carried(1e5, btl="tcp")
    metrics.assert_carried(1e5, btl="ofi")


def test_a_bridge_address_that_both_hosts_have_is_passed_over(hosts, program):
    for host in 0, 1:
        hosts.shell(
            host,
            "ip link add docker0 type veth peer name container; ip address add 172.17.0.1/16 dev docker0;"
            "ip link set container up; ip link set docker0 up",
        )
    metrics = hosts.run(2, program, "exchange").metrics
    metrics.assert_carried(1e5, rail="eth0")
    assert metrics.total(SENT, rail="docker0") == metrics.total("limpid_btl_strangers_total") == 0
    assert hosts.run(2, program, "stream", 4 << 20).metrics.total("limpid_btl_zero_copy_bytes_total") > 0


@pytest.mark.parametrize("verdict", ["reject", "drop"])
def test_a_rail_that_cannot_connect_is_left_out(hosts, program, verdict):
    hosts.cable("eth1", "10.0.1.0/24")
    for host in 0, 1:
        hosts.filter(host, f"iifname eth0 meta l4proto tcp tcp flags syn {verdict}")
    job = hosts.start(2, program, "gated", 2, params=IMPATIENT).wait_for("ready", 2)
    await_count(job, "limpid_btl_rails_left_out_total", 1, rail="eth0")
    (hosts.limpid.folder / "go").touch()
    job.wait().metrics.assert_carried(1e5, rail="eth1")
    assert job.metrics.total(SENT, rail="eth0") == 0


def test_a_refused_connection_names_the_peer_and_its_address(hosts, program):
    hosts.filter(1, "tcp flags syn reject with tcp reset")
    job = hosts.run(2, program, "ring", check=False)
    assert job.status != 0
    assert re.search(
        r"rank 0: .*rank 1 .* rail eth0: tried 10\.0\.0\.2:\d+ \(Connection refused", job.stderr
    ), job


@pytest.mark.parametrize(
    ("network", "scenario", "verdict"),
    [
        ("tcp", "gated", "reject with tcp reset"),
        ("tcp", "gated", "drop"),
        pytest.param("tcp", "cycle", "drop", marks=pytest.mark.long),
        pytest.param("tcp", "absent", "drop", marks=pytest.mark.long),
        (PROVIDERS[0], "gated", "drop"),
        pytest.param(PROVIDERS[0], "gated", "reject with tcp reset", marks=pytest.mark.long),
        pytest.param(PROVIDERS[0], "cycle", "drop", marks=pytest.mark.long),
        pytest.param(PROVIDERS[1], "gated", "drop", marks=pytest.mark.long),
    ],
)
def test_a_partition_ends_the_job_and_names_the_peer(hosts, program, network, scenario, verdict):
    """`gated` sends into the partition, `cycle` only waits, and `absent` has a full socket."""
    job = hosts.start(2, program, scenario, params=NETWORKS[network] | IMPATIENT)
    job.wait_for("away") if scenario == "absent" else job.wait_for("ready", 2)
    for host in 0, 1:
        hosts.filter(host, f"iifname eth0 {'' if verdict == 'drop' else 'tcp flags & rst == 0'} {verdict}")
    if scenario == "gated":
        (hosts.limpid.folder / "go").touch()
    assert job.wait(check=False).status != 0
    found = re.search(rf"rank (\d): .*connection to rank (\d).* {btl_of(network)} rail eth0", job.stderr)
    assert found and found[1] != found[2], job


@pytest.mark.long
@pytest.mark.parametrize("provider", PROVIDERS)
def test_messages_lost_with_a_connection_that_libfabric_replaces_end_the_job(hosts, program, provider):
    job = hosts.start(2, program, "gated", params=NETWORKS[provider] | {"btl_ofi_timeout": "4s"})
    job.wait_for("ready", 2)
    connections = hosts.shell(0, "ss -Htn state established")
    ports = ", ".join(re.findall(r"10\.0\.0\.1:(\d+)", connections))
    peers = ", ".join(re.findall(r"10\.0\.0\.2:(\d+)", connections))
    hosts.filter(1, f"tcp sport {{ {ports} }} tcp dport {{ {peers} }} reject with tcp reset")
    (hosts.limpid.folder / "go").touch()
    assert job.wait(check=False).status != 0
    assert re.search(r"connection to rank \d on ofi rail eth0", job.stderr), job


@pytest.mark.parametrize("network", ["tcp", pytest.param(PROVIDERS[0], marks=pytest.mark.long)])
def test_a_receiver_that_computes_for_three_timeouts_is_not_dead(hosts, program, network):
    job = hosts.start(2, program, "absent", params=NETWORKS[network] | IMPATIENT).wait_for("away")
    if network == "tcp":
        wait_until(lambda: "persist" in hosts.shell(0, "ss -tno"), "the sender's socket to be full")
    time.sleep(3)
    (hosts.limpid.folder / "go").touch()
    job.wait().metrics.assert_carried(64 << 20, btl=btl_of(network))


def test_a_job_that_is_suspended_while_it_dials_carries_on(hosts, program):
    job = hosts.start(2, program, "suspended", params=IMPATIENT).wait_for("pid", 2)
    time.sleep(1.5)
    for rank in 0, 1:
        os.kill(*job.numbers(f"pid{rank}"), signal.SIGCONT)
        time.sleep(0.1)
    job.wait().metrics.assert_carried(4, btl="tcp")


@pytest.mark.parametrize("network", ["tcp", PROVIDERS[0]])
def test_a_burst_leaves_while_its_sender_computes(hosts, program, network):
    metrics = hosts.run(2, program, "burst", 500, params=NETWORKS[network]).metrics
    metrics.assert_carried(2000)
    assert metrics.total("limpid_btl_writes_total") < 500


def test_a_wait_flushes_the_batch_although_its_sends_have_ended(limpid, hosts, program):
    hosts.start(2, program, "frozen", 500)
    wait_until((limpid.folder / "arrived").exists, "the burst")


@pytest.mark.parametrize("network", NETWORKS)
def test_a_blocked_rank_and_its_thread_sleep(hosts, program, network):
    job = hosts.start(2, "sh", "-c", f"echo $$; exec {program} cycle", params=NETWORKS[network])
    pid = re.findall(r"\d+", job.wait_for("ready", 2).stdout)[0]

    def seconds():
        return (
            sum(int(task.read_text().split()[0]) for task in Path("/proc", pid).glob("task/*/schedstat"))
            / 1e9
        )

    before = seconds()
    time.sleep(1)
    assert before > 0 and seconds() - before < 0.25


def test_strangers_on_a_ranks_port_harm_nothing(limpid, hosts, program):
    job = hosts.start(2, program, "gated", params={"btl_tcp_port_min": 7000}).wait_for("ready", 2)
    absurd = bytes([1, 0, 0, 0, 255, 255, 255, 255]) * 9
    for junk in os.urandom(5000), absurd, absurd[:3], b"GET / HTTP/1.1\r\n\r\n":
        script = "cat >/dev/tcp/10.0.0.2/7000"
        limpid.execute(*hosts.namespaces[0].enter, "bash", "-c", script, stdin=junk, check=False)
    script = "exec 3<>/dev/tcp/10.0.0.2/7000 && echo silent && exec sleep inf"
    limpid.spawn(*hosts.namespaces[0].enter, "bash", "-c", script).wait_for("silent")
    await_count(job, "limpid_btl_strangers_total", 4)
    (limpid.folder / "go").touch()
    job.wait().metrics.assert_carried(1e5, btl="tcp")


def test_a_peer_to_which_there_is_no_route_is_named_with_its_address(hosts, program):
    hosts.shell(1, "ip address flush dev eth0 && ip address add 10.9.0.2/24 dev eth0")
    job = hosts.run(2, program, "exchange", 1, check=False)
    assert job.status != 0 and "no route to those" in job.stderr and "tcp rail eth0" in job.stderr, job


def test_the_highest_port_holds_without_a_lowest(limpid, program):
    enter, params = limpid.namespace().enter, {"btl": "self,tcp", "btl_tcp_port_max": 2000}
    limpid.start(2, program, "gated", params=params, inside=enter).wait_for("ready", 2)
    listening = limpid.execute(*enter, "ss", "-Htln").stdout.splitlines()
    assert listening and all(int(line.split()[3].rsplit(":")[-1]) <= 2000 for line in listening)


def test_a_job_on_one_node_opens_no_port(limpid, program):
    enter = limpid.namespace().enter
    limpid.start(2, program, "gated", inside=enter).wait_for("ready", 2)
    assert limpid.execute(*enter, "ss", "-Htuan").stdout == ""


def test_sockets_and_buffers_grow_with_partners_and_not_with_the_job(limpid, program):
    def use(ranks):
        job = limpid.run(ranks, program, "ring", params={"btl": "self,tcp"}, inside=limpid.namespace().enter)
        return [int(word) for word in job.stdout.split()]

    (few_sockets, small_heap), (sockets, heap) = use(4), use(40)
    assert sockets <= few_sockets + 2 and heap <= small_heap + 32


def test_connections_may_outnumber_the_soft_limit_on_open_files(limpid, program):
    params = {"btl": "self,tcp", "btl_tcp_links": 8}
    words = ["prlimit", "--nofile=40:1024", program, "exchange", 8]
    limpid.run(6, *words, params=params, inside=limpid.namespace().enter)


@pytest.mark.parametrize("rank", [0, 1], ids=["dialling", "accepting"])
def test_a_rank_at_the_hard_limit_on_open_files_says_so(hosts, program, rank):
    job = hosts.run(2, "prlimit", "--nofile=64", program, "no_files", rank, check=False)
    assert re.search(rf"rank {rank}: .*Too many open files.*ulimit -Hn", job.stderr), job
    assert job.status != 0 and "firewall" not in job.stderr, job


def test_why_finds_a_cycle_that_spans_both_hosts(limpid, hosts, program):
    pages = [f"{os.environ['LIMPID_TELEMETRY_DIR']}/{host}" for host in (0, 1)]
    addresses = ["10.0.0.1:9000", "10.0.0.2:9000"]
    for namespace, folder, address in zip(hosts.namespaces, pages, addresses, strict=True):
        os.mkdir(folder, 0o700)
        words = [*namespace.enter, limpid.command, "exporter", "--listen", address]
        limpid.spawn(*words, env={"LIMPID_TELEMETRY_DIR": folder}).wait_for("9000")
    hosts.start(4, program, "cycle", pages=pages).wait_for("ready", 4)

    def deadlocks(addresses):
        words = [limpid.command, "why", "--json", "--watch=300ms", f"--from={','.join(addresses)}"]
        [job] = json.loads(limpid.execute(*hosts.namespaces[0].enter, *words).stdout)
        return [sorted(finding["ranks"]) for finding in job["findings"] if finding["kind"] == "deadlock"]

    assert wait_until(lambda: deadlocks(addresses), "a deadlock") == [[0, 1, 2, 3]]
    assert deadlocks(addresses[:1]) == []


@pytest.fixture
def uneven(limpid):
    return Hosts(limpid).cable("fast", "10.0.0.0/24", "800mbit").cable("slow", "10.0.1.0/24", "200mbit")


def test_a_slow_rail_is_overtaken_and_traffic_is_rerouted(uneven, program):
    params = {"btl_tcp_free_list_max": 2, "btl_tcp_socket_buffer": "16k"}
    metrics = uneven.run(2, program, "exchange", 6, params=params, options=["--trace=timeline"]).metrics
    metrics.assert_carried(1e6, btl="tcp")
    rerouted = metrics.total("limpid_pml_fallbacks_total", btl="tcp", action="rerouted")
    assert rerouted == metrics.total("limpid_btl_rerouted_total") > 0
    reordered = metrics.total("limpid_sequence_reordered_total", btl="tcp", layer="pml")
    assert reordered == metrics.total("limpid_btl_early_arrivals_total") > 0
    spans = timeline(uneven.limpid.folder / "timeline")
    assert named(spans, "fallback", btl="tcp", action="rerouted")
    assert named(spans, "sequence_gap", btl="tcp", layer="pml")
    assert {span.fields["rail"] for span in named(spans, "connection")} == {"fast", "slow"}


@pytest.mark.long
def test_a_long_stream_fills_two_uneven_rails(uneven, program):
    job = uneven.run(2, program, "stream", 128 << 20)
    assert int(job.stdout) >= 900, "Mbit/s"
    assert 3 < job.metrics.total(SENT, rail="fast") / job.metrics.total(SENT, rail="slow") < 5


@pytest.mark.long
@pytest.mark.parametrize("network", ["tcp", PROVIDERS[0]])
@pytest.mark.parametrize("gibibytes", [2, 4])
def test_a_message_past_32_bits_is_whole(hosts, program, network, gibibytes):
    size = (gibibytes << 30) + 4096
    job = hosts.run(2, program, "once", size, params=NETWORKS[network], timeout=600)
    job.metrics.assert_carried(size, btl=btl_of(network))
