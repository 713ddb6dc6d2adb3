"""Each constant, layout and prototype in Limpid's mpi.h, against MPICH's for the same ABI."""

import re
from typing import NamedTuple

import pytest

from harness import TOOLS

TYPES = "Aint Count Offset Status Comm Datatype Errhandler File Group Info Message Op Request Win".split()
FIELDS = ["MPI_SOURCE", "MPI_TAG", "MPI_ERROR"]
# Limpid reports its own version, and takes more arguments as const in these calls of MPI-1.
OUR_OWN = {"VERSION", "SUBVERSION", "INCLUDED", "ABI", "Address", "Type_hindexed", "Type_struct"}
# Debian's MPICH is older than these names, or is built without them.
NOT_IN_DEBIANS = {"ERR_ERRHANDLER", "ERR_ABI", "INTEGER16", "LOGICAL1", "LOGICAL2", "LOGICAL4", "LOGICAL8"}
NOT_IN_DEBIANS |= {"COMM_TYPE_RESOURCE_GUIDED"}


class Abi(NamedTuple):
    ours: str
    theirs: object
    absent: set[str]
    fields: list[str]


ABIS = {
    "mpich": Abi("mpicc", "mpicc.mpich", NOT_IN_DEBIANS, [*FIELDS, "count_lo", "count_hi_and_cancelled"]),
    "standard": Abi("mpicc_abi", TOOLS / "mpich/bin/mpicc_abi", set(), FIELDS),
}


@pytest.mark.parametrize("abi", ABIS.values(), ids=ABIS)
def test_the_header_agrees_with_mpichs(limpid, abi):
    def compile(compiler, text, *flags):
        (limpid.folder / "header.c").write_text(f"#include <stddef.h>\n#include <mpi.h>\n{text}")
        return limpid.execute(compiler, "-w", *flags, "header.c").stdout

    ours, left_out = limpid.prefix / "bin" / abi.ours, OUR_OWN | abi.absent
    names = sorted(set(re.findall(r"#define MPI_(\w+) ", compile(ours, "", "-E", "-dM"))) - left_out)
    assert len(names) > 300
    # One ABI has a function where the other has a number.
    terms = [f"MPI_{name}" for name in names if "DUP_FN" not in name or abi.ours == "mpicc_abi"]
    terms += [f"(void *)MPI_{name} == (void *)MPI_DUP_FN" for name in names if "DUP_FN" in name]
    terms += [f"{measure}(MPI_{kind})" for kind in TYPES for measure in ("sizeof", "_Alignof")]
    terms += [f"__builtin_offsetof(MPI_Status, {field})" for field in abi.fields]
    lines = "".join(f'__builtin_printf("{term} %ld\\n", (long)({term}));' for term in terms)

    def values(compiler):
        compile(compiler, f"int main(void) {{ {lines} }}")
        return limpid.execute("./a.out").stdout.splitlines()

    assert values(ours) == values(abi.theirs)

    # C refuses a second declaration unless the types agree.
    known = set(re.findall(r"\bMPI_(\w+)(?=\()", compile(abi.theirs, "", "-E"))) - left_out
    prototypes = re.findall(r"^(\w+) MPI_(\w+)(\(.*;)", compile(ours, "", "-E"), re.MULTILINE)
    again = [f"{result} (MPI_{name}){rest}" for result, name, rest in prototypes if name in known]
    assert len(again) > 500
    compile(abi.theirs, "\n".join(again), "-fsyntax-only")
