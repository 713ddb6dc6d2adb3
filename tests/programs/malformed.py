"""Calls every function in mpi.h once for each parameter, with that one malformed. Takes the installation's path."""

import ctypes
import re
import sys
from pathlib import Path

prefix = Path(sys.argv[1])
header = (prefix / "include/mpi.h").read_text()
library = ctypes.CDLL(prefix / "lib/libmpi.so.12")
# MPICH's ABI comes last in the header.
VALUES = {
    name: int(value, 0) for name, value in re.findall(r"#define MPI_(\w+) \W*(?:MPI_\w+\))?(-?\d\w*)", header)
}
VALUES["PROC_NULL"] = -1
LEFT_OUT = re.compile(r"MPI_(Init|Init_thread|Finalize|Abort|Free_mem|Pcontrol|T_.*|.*_(c2f|toint))$")
CLASSES = {"Comm": "COMM", "Datatype": "TYPE", "Group": "GROUP", "Info": "INFO", "Op": "OP", "Win": "WIN"}
NO_HANDLE = 0x7654321


def make(function: str, *arguments: object) -> int:
    result = ctypes.c_int()
    assert getattr(library, function)(*arguments, ctypes.byref(result)) == 0, function
    return result.value


library.MPI_Init(None, None)
world = VALUES["COMM_WORLD"]
library.MPI_Comm_set_errhandler(world, VALUES["ERRORS_RETURN"])
window = ctypes.c_int()
if library.MPI_Win_create_dynamic(VALUES["INFO_NULL"], world, ctypes.byref(window)) == 0:
    library.MPI_Win_set_errhandler(window, VALUES["ERRORS_RETURN"])
one = (ctypes.c_int * 1)(1)
GOOD = {
    "MPI_Comm": make("MPI_Cart_create", world, 1, one, one, 0),
    "MPI_Datatype": VALUES["INT"],
    "MPI_Errhandler": VALUES["ERRORS_RETURN"],
    "MPI_Group": make("MPI_Comm_group", world),
    "MPI_Info": make("MPI_Info_create"),
    "MPI_Op": VALUES["SUM"],
    "MPI_Win": window.value,
}
kept = []


def good(kind: str, name: str) -> object:
    if "function" in kind:
        return ctypes.CDLL(None).getpid
    if "*" in kind:
        kept.append((ctypes.c_int * 4096)(*[GOOD["MPI_Datatype"]] * 8 if "Datatype" in kind else ()))
        return kept[-1]
    if name in ("source", "dest", "target_rank"):
        return ctypes.c_long(VALUES["PROC_NULL"])
    return ctypes.c_long(GOOD.get(kind, int("count" in name)))


def malformed(kind: str, name: str) -> tuple[ctypes.c_long | None, str | None]:
    """A value, and the class of error that it must give, if every call must refuse it."""
    if "*" in kind:
        return None, None
    if kind.removeprefix("MPI_") in CLASSES and name != "peer_comm":
        return ctypes.c_long(NO_HANDLE), CLASSES[kind.removeprefix("MPI_")]
    is_count = re.fullmatch(r"(send|recv|origin_|in|out)?count", name)
    return ctypes.c_long(-12345), "COUNT" if is_count else None


calls = 0
for function, declared in re.findall(r"^int (MPI_\w+)\((.*,.*|.* .*)\);", header, re.MULTILINE):
    if LEFT_OUT.match(function):
        continue
    found = [re.fullmatch(r"(.*?) ?(\w+)(\[.*)?", each).groups() for each in declared.split(", ")]
    parameters = [(kind + "*" * bool(array), name) for kind, name, array in found]
    for place, (kind, name) in enumerate(parameters):
        arguments = [good(*parameter) for parameter in parameters]
        arguments[place], expected = malformed(kind, name)
        print(function, name, flush=True)
        code, text = getattr(library, function)(*arguments), ctypes.create_string_buffer(1024)
        make("MPI_Error_string", code, text)
        given, message = make("MPI_Error_class", code), text.value.decode()
        assert code == 0 or message.startswith(f"{function}: "), message
        if expected and given != VALUES["ERR_UNSUPPORTED_OPERATION"]:
            assert given == VALUES[f"ERR_{expected}"] and name in message, message
        calls += 1
print(calls, "calls")
