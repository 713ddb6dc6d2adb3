"""What profilers rely on: MPI_T, and the PMPI_ twin of each call."""

import re
from collections import Counter

import pytest

from harness import ROOT

BOTH_ABIS = pytest.mark.parametrize("compiler", ["mpicc", "mpicc_abi"])


@BOTH_ABIS
def test_every_parameter_and_metric_is_a_variable(limpid, compiler):
    job = limpid.run(2, limpid.compile("tools.c", compiler=compiler), params={"job_name": "tool"})
    job.metrics.assert_carried(6000)
    controls, variables = (
        dict(re.findall(rf"^{kind} (\S+) (.*)", job.stdout, re.MULTILINE))
        for kind in ("control", "performance")
    )
    listed = limpid.execute(limpid.command, "info", "--markdown").stdout
    assert controls.keys() == set(re.findall(r"^\| `(\w+)`", listed, re.MULTILINE))
    expected = {"btl_sm_free_list_max": "77", "oversubscribed": "yes", "job_name": "tool"}
    assert expected.items() <= controls.items()

    # The rest are sums and states that readers of the pages work out.
    derived = ("limpid_node_", "limpid_rank", "limpid_free_lists_at_limit")
    for name, kind in re.findall(
        r"^\| `(\w+)` \| (\w+)", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE
    ):
        names = {f"{name}_count", f"{name}_sum"} if kind == "histogram" else {name}
        assert name.startswith(derived) or names <= variables.keys()
    assert any(name.startswith('limpid_btl_sent_bytes_total{btl="sm",') for name in variables)


def wrap_every_call(limpid, name, outer, inner):
    """Writes C in which each function `outer`X prints its name and calls `inner`X. Returns the names."""
    header = (limpid.prefix / "include/mpi.h").read_text()
    calls = re.findall(r"^(\w+) MPI_(\w+)\((.*)\);", header, re.MULTILINE)
    calls = [call for call in calls if not re.search("c2f|f2c", call[1])]
    lines = ["#include <mpi.h>", "#include <stdio.h>"]
    for result, call, parameters in calls:
        passed = ", ".join(re.findall(r"(\w+)(?:\[\w*\])*(?:,|$)", parameters.replace("void", "")))
        lines.append(f"{result} {inner}{call}({parameters});")
        body = f'puts("{name} {call}"); return {inner}{call}({passed});'
        lines.append(f"{result} {outer}{call}({parameters}) {{ {body} }}")
    (limpid.folder / f"{name}.c").write_text("\n".join(lines))
    return [call for _, call, _ in calls]


def profile(limpid, ranks, program, compiler="mpicc"):
    wrap_every_call(limpid, "seen", "MPI_", "PMPI_")
    limpid.execute(limpid.prefix / "bin" / compiler, "-shared", "-fPIC", "-o", "seen.so", "seen.c")
    job = limpid.run(ranks, "env", f"LD_PRELOAD={limpid.folder}/seen.so", program)
    job.metrics.assert_carried()
    return (Counter(re.findall(rf"^{name} (\w+)", job.stdout, re.MULTILINE)) for name in ("seen", "made"))


@BOTH_ABIS
def test_a_preloaded_wrapper_sees_each_call_of_the_program_and_no_other(limpid, compiler):
    # The linker's own wrapping tells which calls the program makes.
    calls = wrap_every_call(limpid, "made", "__wrap_MPI_", "__real_MPI_")
    wrapping = "-Wl," + ",".join(f"--wrap=MPI_{call}" for call in calls)
    program = limpid.compile("portable.c", "-O0", f"{limpid.folder}/made.c", wrapping, compiler=compiler)
    seen, made = profile(limpid, 3, program, compiler)
    assert seen == made and len(made) > 25


def test_a_wrapper_in_c_sees_fortrans_calls(limpid):
    seen, _ = profile(limpid, 2, limpid.compile("fixed_form.f", "-O2"))
    assert {"Init": 2, "Sendrecv": 4, "Bcast": 4, "Comm_dup": 2, "Finalize": 2}.items() <= seen.items()
    assert not seen.keys() & {"Send", "Isend", "Recv", "Irecv", "Barrier", "Allreduce"}
