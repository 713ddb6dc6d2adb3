"""MPI programs under `limpid run`: how they come to load Limpid, and how their jobs end."""

import shutil
import sys

import pytest

from harness import Metrics, wait_until
from prometheus import announced, fetch

RING_BYTES = 4000


@pytest.fixture
def program(limpid):
    return limpid.compile("launched.c")


@pytest.mark.parametrize(
    "act, status, message",
    [
        ("abort", 5, "rank 2 aborted the job with status 5"),
        ("leave", 1, "rank 2 ended without calling MPI_Finalize"),
        ("crash", 137, "rank 2 was killed by signal 9"),
    ],
)
def test_a_rank_that_fails_ends_the_job_and_is_named(limpid, program, act, status, message):
    job = limpid.run(3, program, act, check=False)
    assert job.status == status
    assert job.stderr.startswith("limpid: rank 2") and message in job.stderr
    assert job.stdout.count("of 3") == 3, "what the ranks printed was lost"
    assert act != "crash" or "last words" in job.stdout
    job.metrics.assert_carried(3 * RING_BYTES)


def test_a_death_inside_a_script_that_carries_on_ends_the_job(limpid, program):
    job = limpid.run(2, "sh", "-c", f"{program} crash; exec sleep 300", check=False)
    assert job.status == 1 and "rank 1 ended without calling MPI_Finalize" in job.stderr


def test_a_rank_that_never_joins_ends_the_job(limpid, program):
    job = limpid.run(2, "sh", "-c", f'[ "$PMI_RANK" = 1 ] || exec {program}', check=False)
    assert job.status == 1 and "rank 1 exited without calling MPI_Init" in job.stderr


def test_a_failure_after_finalize_lets_the_others_finish(limpid, program):
    job = limpid.run(2, program, "late", check=False)
    assert job.status == 3 and "results written" in job.stdout


def test_a_script_may_run_several_programs_in_turn(limpid, program):
    limpid.run(3, "sh", "-c", f"{program} && {program}").metrics.assert_carried(6 * RING_BYTES)


@pytest.mark.parametrize("btl", ["self,sm", "self,tcp"])
def test_signals_and_children_of_a_rank_do_no_harm(limpid, program, btl):
    job = limpid.run(4, program, "disturb", params={"btl": btl}, inside=limpid.namespace().enter)
    job.metrics.assert_carried(4 * RING_BYTES)


def test_256_ranks_start_under_the_usual_limit_on_open_files(limpid, program):
    job = limpid.run(256, program, inside=["prlimit", "--nofile=1024:4096"])
    assert len(set(job.stdout.splitlines())) == 256
    job.metrics.assert_carried(256 * RING_BYTES)


def test_a_rank_short_of_open_files_says_so(limpid, program):
    outcomes = [
        limpid.run(2, "prlimit", f"--nofile={most}", program, check=False) for most in (4, 5, 6, 8, 64)
    ]
    assert outcomes[0].status != 0 and outcomes[-1].status == 0
    for job in outcomes:
        assert job.status == 0 or "open files" in job.stderr or "Error 24" in job.stderr, job


def test_metrics_are_served_and_written_while_the_job_runs(limpid, program):
    job = limpid.start(2, program, "hang", options=["--metrics", "127.0.0.1:0"]).wait_for("of 2", 2)
    Metrics(fetch(announced(job))).assert_carried(2 * RING_BYTES, btl="sm")
    wait_until(lambda: "limpid_btl_sent_bytes_total" in job.metrics.text, "the file to be replaced")


@pytest.mark.parametrize("service", ["LIMPID", "LIMPID_METRICS", "LIMPID_NODE_EXPORTER"])
def test_a_kubernetes_service_may_be_named_after_limpid(limpid, service):
    described = {
        "SERVICE_HOST": "127.0.0.1",
        "SERVICE_PORT": 9464,
        "SERVICE_PORT_HTTP_METRICS": 9464,
        "PORT": "tcp://127.0.0.1:9464",
        "PORT_9464_TCP": "tcp://127.0.0.1:9464",
        "PORT_9464_TCP_PROTO": "tcp",
        "PORT_9464_TCP_PORT": 9464,
        "PORT_53_UDP_ADDR": "127.0.0.1",
    }
    env = {f"{service}_{name}": value for name, value in described.items()}
    assert limpid.run(2, limpid.compile("burst.c"), 5, 8, env=env).stderr == ""


@pytest.mark.parametrize("written", ["~/{}\r", " ~/{} ", '"~/{}"\r'])
@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_paths_in_the_environment_are_read_as_people_write_them(limpid, tmp_path, monkeypatch, written, case):
    monkeypatch.delenv("LIMPID_TELEMETRY_DIR")
    (tmp_path / "site.toml").write_text("btl_sm_free_list_max = 7")
    (tmp_path / "pages").mkdir()
    paths = {"LIMPID_CONFIG": "site.toml", "LIMPID_TELEMETRY_DIR": "pages"}
    env = {case(name): written.format(path) for name, path in paths.items()} | {"HOME": tmp_path}
    job = limpid.run(2, limpid.compile("burst.c"), 5, 8, env=env)
    assert job.metrics.total("limpid_free_list_limit", btl="sm", list="eager") == 2 * 7
    assert job.stderr == "" and len(list(tmp_path.glob("pages/limpid-*/*-*"))) == 2


def test_a_program_with_no_launcher_is_a_job_of_one(limpid, program):
    assert limpid.execute(program).stdout == "rank 0 of 1 in program 0\n"
    job = limpid.execute(program, env={"LIMPID_BTL": "self,sn"}, check=False)
    assert job.status != 0 and "the nearest is sm" in job.stderr


def test_mpiexec_joins_several_programs_in_one_world(limpid, program):
    words = ["-n", 2, "launched", ":", "-n", 1, program]
    job = limpid.execute(limpid.prefix / "bin/mpiexec", *words, cwd=program.parent)
    assert sorted(job.stdout.splitlines()) == [
        f"rank {rank} of 3 in program {rank // 2}" for rank in range(3)
    ]


@pytest.fixture
def foreign(limpid, tmp_path):
    """Builds the program against a library that has the given SONAME and fails if it is ever loaded."""

    def build(soname, tags="--disable-new-dtags"):
        real = limpid.compile("launched.c", "-c")
        names = limpid.execute("nm", "-u", "--format=just-symbols", real).stdout.split()
        source = "".join(f"void {name}(void) {{}}\n" for name in names if name.startswith("MPI_"))
        source += "void _exit(int); __attribute__((constructor)) static void fail(void) { _exit(99); }"
        limpid.execute(
            "cc", "-shared", "-fPIC", f"-Wl,-soname,{soname}", "-o", soname, "-xc", "-", stdin=source.encode()
        )
        limpid.execute("cc", "-o", "foreign", real, f"./{soname}", f"-Wl,{tags},-rpath,{tmp_path}")
        assert limpid.execute("./foreign", check=False).status == 99
        return tmp_path / "foreign"

    return build


@pytest.mark.parametrize("tags", ["--disable-new-dtags", "--enable-new-dtags"])
@pytest.mark.parametrize("soname", ["libmpi.so.12", "libmpich.so.12"])
def test_a_prebuilt_program_loads_limpid_however_it_is_started(limpid, foreign, soname, tags):
    program = foreign(soname, tags)
    script = program.with_name("script")
    script.write_text(f"#!/bin/sh\nexec {program}\n")
    script.chmod(0o755)
    in_python = [sys.executable, "-c", "import os; os.execv('for' 'eign', ['x'])"]
    for words in [[program], ["env", program], ["sh", "-c", f"{program}; true"], [script], in_python]:
        limpid.run(2, *words).metrics.assert_carried(2 * RING_BYTES)
    assert "rank 0 of 1" in limpid.execute(limpid.command, "exec", program).stdout


def test_a_program_for_open_mpi_is_refused(limpid, foreign):
    program = foreign("libmpi.so.40")
    for words in [["run", "-n", 2, program], ["exec", "env", program]]:
        job = limpid.execute(limpid.command, *words, check=False)
        assert job.status == 1 and "linked against Open MPI" in job.stderr and "mpicc" in job.stderr


def test_the_users_preload_stays_first(limpid):
    job = limpid.run(1, "printenv", "LD_PRELOAD", env={"LD_PRELOAD": "libm.so.6"})
    assert job.stdout.startswith(f"libm.so.6:{limpid.prefix}/lib/libmpi.so.12")


def test_a_sanitized_program_keeps_its_runtime_first(limpid):
    program = limpid.compile("launched.c", "-fsanitize=address")
    limpid.run(2, program, inside=["setarch", "-R"]).metrics.assert_carried(2 * RING_BYTES)


def test_an_installation_can_be_moved_even_to_a_path_with_a_space(limpid, tmp_path, foreign):
    moved = tmp_path / "my tools"
    shutil.copytree(limpid.prefix, moved, symlinks=True)
    program = foreign("libmpich.so.12", "--enable-new-dtags")
    job = limpid.execute(moved / "bin/mpiexec", "-n", 2, "sh", "-c", f"{program} && ldd ./for*")
    assert job.stdout.count(f"{moved}/lib/limpid/libmpich.so.12") == 2 and job.stderr == ""
    shutil.rmtree(moved / "lib")
    job = limpid.execute(moved / "bin/limpid", "run", program, check=False)
    assert job.status == 1 and "make install" in job.stderr


def test_a_rank_of_another_version_ends_the_job_at_its_start(limpid, program):
    # What a rank of 0.2.0 says up to its first fence.
    put = f"cmd=put kvsname=${{name##*=}} key=limpid-node-1-0 value=.{'A' * 400}"
    stranger = f"""ask() {{ echo "$1" >&$PMI_FD; read -r answer <&$PMI_FD; }}
        ask "cmd=init pmi_version=1 pmi_subversion=1"; ask cmd=get_my_kvsname; name=$answer
        ask "{put}"; ask cmd=barrier_in; exec sleep 300"""
    job = limpid.run(2, "bash", "-c", f'[ $PMI_RANK = 0 ] && exec "$0"; {stranger}', program, check=False)
    assert job.status != 0
    assert "rank 1 published no usable" in job.stderr and "the same version of Limpid" in job.stderr
