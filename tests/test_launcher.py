"""`limpid run` and `mpiexec` with programs that need no MPI."""

import os
import pty
import random
import select
import signal
import sys
import time
from pathlib import Path

import pytest

from harness import ROOT, all_gone, wait_until

ALLOWED = "grep Cpus_allowed_list /proc/self/status | cut -f2"
# Each rank leaves a child, and a grandchild in a new session, and all ignore SIGTERM.
FAMILY = """trap '' TERM; sleep 300 & echo pid $!
(setsid sleep 300 & echo pid $!); echo pid $$; echo supervisor $PPID; wait"""


def test_rank_0_alone_reads_exactly_the_input(limpid, tmp_path):
    data = random.Random(1).randbytes(650_000)
    limpid.run(3, "sh", "-c", "cat >in$PMI_RANK", stdin=data)
    assert [(tmp_path / f"in{rank}").read_bytes() for rank in range(3)] == [data, b"", b""]


def test_lines_stay_whole_and_in_their_stream(limpid):
    script = """import os
rank = os.environ["PMI_RANK"].encode()
for _ in range(20):
    for _ in range(100):
        os.write(1, rank * 1000)
    os.write(1, b"\\n")
os.write(2, b"unfinished " + rank)"""
    job = limpid.run(4, sys.executable, "-c", script)
    assert sorted(job.stdout.splitlines()) == [str(rank) * 100_000 for rank in range(4) for _ in range(20)]
    assert sorted(job.stderr.splitlines()) == [f"unfinished {rank}" for rank in range(4)]


@pytest.mark.parametrize(
    "death, status, message",
    [("exit 7", 7, "rank 1 exited with status 7"), ("kill -9 $$", 137, "rank 1 was killed by signal 9")],
)
def test_the_first_failure_ends_the_job_and_gives_its_status(limpid, death, status, message):
    job = limpid.run(3, "sh", "-c", f'if [ "$PMI_RANK" = 1 ]; then {death}; fi; exec sleep 300', check=False)
    assert job.status == status
    assert job.stderr.startswith(f"limpid: {message}")


@pytest.mark.parametrize("victim", ["launcher", "group", "supervisor", "rank"])
def test_sigkill_anywhere_leaves_no_process(limpid, victim):
    job = limpid.start(2, "sh", "-c", FAMILY, options=["--kill-after=100ms"]).wait_for("supervisor", 2)
    pids, supervisor = job.numbers("pid"), job.numbers("supervisor")[0]
    rank = next(
        pid for pid in pids if Path(f"/proc/{pid}/comm").read_text() == "sh\n" and is_child(pid, supervisor)
    )
    os.kill({"launcher": job.pid, "group": -job.pid, "supervisor": supervisor, "rank": rank}[victim], 9)
    assert job.wait(check=False).status != 0
    wait_until(lambda: all_gone([*pids, supervisor]), "every process to go", 10)


def is_child(pid, parent):
    return str(pid) in Path(f"/proc/{parent}/task/{parent}/children").read_text().split()


def test_a_successful_job_leaves_no_process_either(limpid):
    job = limpid.run(2, "sh", "-c", "setsid sleep 300 & echo pid $!", options=["--kill-after=100ms"])
    assert len(job.numbers("pid")) == 2 and all_gone(job.numbers("pid"))


def test_signals_reach_every_rank(limpid):
    script = "trap 'echo usr1' USR1; trap 'echo term; exit' TERM; echo ready; while :; do sleep 0.05; done"
    job = limpid.start(2, "sh", "-c", script, options=["--kill-after=30s"]).wait_for("ready", 2)
    os.kill(job.pid, signal.SIGUSR1)
    job.wait_for("usr1", 2)
    os.kill(job.pid, signal.SIGTERM)
    assert job.wait(check=False).status == 143
    assert job.stdout.count("term") == 2


def test_a_terminal_shows_a_prompt_and_takes_input_and_an_interrupt(limpid):
    terminal, device = pty.openpty()
    # The other rank is never silent for long.
    script = '[ $PMI_RANK = 0 ] && printf "name? " && read name && echo "hello $name" && exec sleep 300'
    script += "; while sleep 0.05; do echo; done"
    on_terminal = ["sh", "-c", 'exec "$@" <"$0" >"$0" 2>&1', os.ttyname(device)]
    job = limpid.start(2, "sh", "-c", script, inside=on_terminal)
    screen = bytearray()

    def shows(text):
        if select.select([terminal], [], [], 0)[0]:
            screen.extend(os.read(terminal, 4096))
        return text in screen

    for typed, expected in [(b"", b"name? "), (b"Ada\n", b"hello Ada"), (b"\x03", b"SIGINT")]:
        os.write(terminal, typed)
        wait_until(lambda expected=expected: shows(expected), repr(expected))
    assert job.wait(check=False).status == 130


def test_a_reader_that_stalls_or_leaves_cannot_keep_a_job_alive(limpid):
    assert limpid.execute("sh", "-c", f"{limpid.command} run -n 2 yes | head -1").stdout == "y\n"
    stalled = (
        f"({limpid.command} run -n 2 --timeout 200ms --kill-after 100ms yes; echo status $? >&2) | sleep 300"
    )
    limpid.spawn("sh", "-c", stalled).wait_for("status 124")


@pytest.mark.parametrize(
    "option, start", [("--metrics-file", "# HELP"), ("--report", "<!"), ("--trace", "\n")]
)
def test_a_file_that_goes_to_standard_output_follows_the_jobs_own(limpid, option, start):
    script = ["sh", "-c", '"$0" >/dev/null; echo during', limpid.compile("launched.c")]
    run = [limpid.command, "run", option, "/dev/stdout", *script]
    job = limpid.execute("sh", "-c", 'echo before; exec "$@"', "sh", *run)
    assert job.stdout.startswith(f"before\nduring\n{start}")


@pytest.mark.parametrize("option", ["--metrics-file", "--report", "--trace"])
def test_a_named_pipe_gets_the_whole_file(limpid, tmp_path, option):
    os.mkfifo(tmp_path / "pipe")
    reader = limpid.spawn("cat", "pipe")
    limpid.execute(limpid.command, "run", option, "pipe", limpid.compile("launched.c"), timeout=10)
    assert len(reader.wait().stdout) > 100


@pytest.mark.parametrize("seconds", [0, 300])
def test_a_signal_ends_a_launcher_whose_pipe_nobody_opens(limpid, tmp_path, seconds):
    os.mkfifo(tmp_path / "pipe")
    job = limpid.spawn(limpid.command, "run", "--report", "pipe", "sh", "-c", f"echo pid $$; sleep {seconds}")
    ranks = job.wait_for("pid", timeout=10).numbers("pid")
    wait_until(lambda: seconds or all_gone(ranks), "the rank's end")
    os.kill(job.pid, signal.SIGTERM)
    assert job.wait(check=False).status == 143


def test_a_harmless_signal_loses_no_output(limpid, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    words = [limpid.command, "run", "-n", 2, "sh", "-c", "echo pid $$ >>pids; seq 10000"]
    job = limpid.spawn("sh", "-c", 'exec "$@" >pipe', "sh", *words)
    with open(tmp_path / "pipe") as pipe:
        pids = tmp_path / "pids"
        wait_until(lambda: pids.exists() and pids.read_text().count("\n") == 2, "the ranks' start")
        wait_until(lambda: all_gone(map(int, pids.read_text().split()[1::2])), "the ranks' end")
        os.kill(job.pid, signal.SIGUSR1)
        time.sleep(1)
        assert len(pipe.readlines()) == 20000
    job.wait()


def test_what_ranks_leave_behind_does_not_hold_up_a_successful_job(limpid):
    options = ["--kill-after", "10min", "--timeout", "20s"]
    limpid.execute(limpid.command, "run", *options, "sh", "-c", "sleep 300 &", timeout=15)


def test_output_that_cannot_be_written_fails_the_job(limpid):
    job = limpid.execute("sh", "-c", f"{limpid.command} run -n 2 echo x >/dev/full", check=False)
    assert job.status != 0 and "No space left" in job.stderr


def test_jobs_side_by_side_take_different_cores(limpid):
    cores = sorted(os.sched_getaffinity(0))[:2]
    # Other jobs on this machine may hold any core, so these two see a private copy of the locks.
    private = f"mount -t tmpfs none /sys/devices/system/cpu && mkdir /sys/devices/system/cpu/cpu{{{cores[0]},{cores[1]}}}"
    holder = limpid.spawn("unshare", "-m", "bash", "-c", f"{private} && echo up && exec sleep 300").wait_for(
        "up"
    )
    inside = ["nsenter", "-m", "-t", holder.pid, "taskset", "-c", f"{cores[0]},{cores[1]}"]

    def bound(ranks, **how):
        job = limpid.run(ranks, "sh", "-c", f"echo $({ALLOWED}) $LIMPID_OVERSUBSCRIBED", inside=inside, **how)
        return sorted(job.stdout.splitlines())

    both = limpid.execute(*inside, "sh", "-c", ALLOWED).stdout.strip()
    assert bound(2) == sorted(f"{core} no" for core in cores)
    assert bound(3) == [both] * 3
    assert bound(2, options=["--bind-to", "none"]) == [both] * 2
    assert bound(1, env={"OMP_NUM_THREADS": 2}) == [f"{both} no"]
    given = ["-genv", "OMP_NUM_THREADS", 2, "-genv", "LIMPID_OVERSUBSCRIBED", "yes"]
    show = ["sh", "-c", f"echo $({ALLOWED}) $LIMPID_OVERSUBSCRIBED"]
    assert limpid.execute(*inside, limpid.prefix / "bin/mpiexec", *given, *show).stdout == f"{both} yes\n"
    first = limpid.start(1, "sh", "-c", f"{ALLOWED}; exec sleep 300", inside=inside).wait_for("\n")
    assert (first.stdout, bound(1), bound(2)) == (f"{cores[0]}\n", [f"{cores[1]} no"], [both] * 2)


def test_the_limit_on_open_files_is_raised_or_named(limpid):
    job = limpid.run(256, "sh", "-c", "ulimit -Sn", inside=["prlimit", "--nofile=100:2000"])
    assert job.stdout == "100\n" * 256
    job = limpid.run(64, "true", inside=["prlimit", "--nofile=100:100"], check=False)
    assert job.status == 1 and "open files" in job.stderr and "ulimit" in job.stderr


@pytest.mark.parametrize(
    "words, status, message",
    [
        (["no-such-program"], 127, 'cannot start "no-such-program"'),
        (["--param", "oversubscribd=no", "true"], 1, "the nearest is oversubscribed"),
        (["--param", "record=false", "true"], 1, "it takes a folder"),
        (["--param", "oversubscribed=ato", "true"], 1, "the nearest is auto"),
        (["--param", "btl=sm,^tcp", "true"], 1, "a leading ^"),
        (["--metrics", "localhost", "true"], 1, "an address is HOST:PORT"),
        (["--metrics-file", "no/such/folder", "true"], 1, "cannot write metrics"),
        (["bash", "-c", "echo junk >&$PMI_FD; exec sleep 300"], 1, "PMI_FD"),
        (["bash", "-c", "head -c 9000 /dev/zero >&$PMI_FD; exec sleep 300"], 1, "too long"),
    ],
)
def test_mistakes_are_named(limpid, words, status, message):
    job = limpid.execute(limpid.command, "run", "-n", 2, *words, check=False)
    assert job.status == status and message in job.stderr


def test_the_flag_of_other_launchers_gets_a_hint(limpid):
    assert "write -n" in limpid.execute(limpid.command, "run", "-np", 2, "true", check=False).stderr


def test_info_gives_each_value_with_its_source(limpid, tmp_path):
    (tmp_path / "site.toml").write_text('job_name = "a"\noversubscribed = false\nmetrics = "1"')
    env = {"LIMPID_CONFIG": "site.toml", "LIMPID_JOB_NAME": "b", "LIMPID_METRICS": "2"}
    lines = limpid.execute(limpid.command, "info", "--param", "metrics=3", env=env).stdout.splitlines()
    expected = {
        "oversubscribed = no  (site.toml)",
        "job_name = b  (LIMPID_JOB_NAME)",
        "metrics = 3  (--param)",
    }
    assert expected <= set(lines)


def test_mpiexec_takes_the_flags_of_both_families(limpid, tmp_path):
    (tmp_path / "there").mkdir()
    show = ["sh", "-c", "echo $A $B $C $D $PMI_SIZE ${PWD##*/}"]
    shared = (
        "--oversubscribe --allow-run-as-root --bind-to none -l -genv A 1 -x B=2 -x C -host localhost".split()
    )
    first, second = "-np 2 -wdir there -env D 4".split(), "-n 1 -env A=5".split()
    job = limpid.execute(
        limpid.prefix / "bin/mpirun", *shared, *first, *show, ":", *second, *show, env={"C": 3}
    )
    expected = ["[0] 1 2 3 4 3 there", "[1] 1 2 3 4 3 there", f"[2] 5 2 3 3 {tmp_path.name}"]
    assert sorted(job.stdout.splitlines()) == expected


def test_mpiexec_looks_for_pages_where_it_has_the_ranks_keep_them(limpid, tmp_path):
    words = ["-genv", "LIMPID_TELEMETRY_DIR", tmp_path, "--metrics-file", "file"]
    limpid.execute(limpid.prefix / "bin/mpiexec", *words, limpid.compile("launched.c"))
    assert "limpid_pml_backlog{" in (tmp_path / "file").read_text()


def test_mpiexec_keeps_its_timeout_and_refuses_what_it_cannot_do(limpid):
    mpiexec, start = limpid.prefix / "bin/mpiexec", time.monotonic()
    job = limpid.execute(mpiexec, "-n", 2, "sleep", 300, env={"MPIEXEC_TIMEOUT": 1}, check=False)
    assert job.status == 124 and "time limit" in job.stderr and time.monotonic() - start >= 1
    for words, message in [
        (["-hosts", "elsewhere"], "only on this node"),
        (["-frob"], "no option"),
        (["-n"], "ranks"),
        (["--outcomes-only=false"], "takes no value"),
    ]:
        assert message in limpid.execute(mpiexec, *words, "true", check=False).stderr


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions_know_the_options(limpid, shell):
    assert "metrics-file" in limpid.execute(limpid.command, "completions", shell).stdout


def test_the_manual_lists_the_parameters_as_they_are_declared(limpid):
    table = limpid.execute(limpid.command, "info", "--markdown").stdout
    assert "`btl_sm_free_list_max`" in table
    assert (ROOT / "docs/parameters.md").read_text().endswith(table), "run `make docs`"
