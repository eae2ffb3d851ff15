"""The reader of CPython's memory agrees with each version's headers, and with the interpreter."""

import functools
import pathlib
import shutil

import pytest
from pythons import PYTHONS, python_of
from support import PROGRAMS, ROOT, Session, run, tool

SOURCES = sorted((ROOT / "src/channel").glob("cpython_*.c"))


def members_of(minor, is_free_threaded):
    """For each offset of `struct cpython_layout` that the version has, what C calls it."""
    frame = "_PyInterpreterFrame" if minor >= 11 else "PyFrameObject"
    members = {
        "object.type": "PyObject, ob_type",
        "object.size": "PyVarObject, ob_size",
        "object.bytes": "PyBytesObject, ob_sval",
        "string.state": "PyASCIIObject, state",
        "string.other_text": "PyUnicodeObject, data",
        "code.file": "PyCodeObject, co_filename",
        "code.first_line": "PyCodeObject, co_firstlineno",
    }
    by_first_version = {
        9: {
            "thread.frame": "PyThreadState, frame",
            "frame.previous": f"{frame}, f_back",
            "frame.code": f"{frame}, f_code",
            "frame.instruction": f"{frame}, f_lasti",
            "code.name": "PyCodeObject, co_name",
            "code.line_table": "PyCodeObject, co_lnotab",
        },
        10: {"code.line_table": "PyCodeObject, co_linetable"},
        11: {
            "thread.frame": "PyThreadState, cframe",
            "frame.previous": f"{frame}, previous",
            "frame.instruction": f"{frame}, prev_instr",
            "frame.owner": f"{frame}, owner",
            "code.name": "PyCodeObject, co_qualname",
            "code.first_traceable": "PyCodeObject, _co_firsttraceable",
            "code.bytecode": "PyCodeObject, co_code_adaptive",
        },
        13: {
            "thread.frame": "PyThreadState, current_frame",
            "frame.code": f"{frame}, f_executable",
            "frame.instruction": f"{frame}, instr_ptr",
        },
    }
    for first, changes in by_first_version.items():
        members.update(changes if minor >= first else {})
    if minor == 11:
        members["frame.is_entry"] = f"{frame}, is_entry"
    if minor in (11, 12):
        members["cframe.frame"] = "_PyCFrame, current_frame"
        members["cframe.previous"] = "_PyCFrame, previous"
    if is_free_threaded:
        members["frame.bytecode_copy"] = f"{frame}, tlbc_index"
        members["code.bytecode_copies"] = "PyCodeObject, co_tlbc"
    offsets = {ours: f"offsetof({theirs})" for ours, theirs in members.items()}
    return {**offsets, "string.ascii_text": "sizeof(PyASCIIObject)"}


def our_offsets(minor, is_free_threaded, members):
    prints = "".join(f'printf("%d ", layout->{member});' for member in members)
    pathlib.Path("ours.c").write_text(
        '#include "channel/cpython_layout.c"\n#include <stdio.h>\nint main(void) {'
        f"const struct cpython_layout *layout = cpython_layout_of(0x03{minor:02x}00f0,"
        f"{int(is_free_threaded)}); {prints} }}"
    )
    tool("gcc", f"-I{ROOT}/src", "ours.c", "-o", "ours")
    return tool("./ours").split()


def constants_of(minor, is_free_threaded):
    """What the walk takes for granted."""
    facts = ["offsetof(PyASCIIObject, length) == offsetof(PyVarObject, ob_size)"]
    facts += ["sizeof(PyCompactUnicodeObject) == offsetof(PyUnicodeObject, data)"]
    facts += ["FRAME_OWNED_BY_GENERATOR == 1"] * (minor >= 11)
    facts += ["FRAME_OWNED_BY_CSTACK == 3"] * (minor in (12, 13))
    facts += ["FRAME_OWNED_BY_INTERPRETER == 3"] * (minor >= 14)
    return facts + ["offsetof(_PyCodeArray, entries) == 8"] * is_free_threaded


@pytest.mark.parametrize("name", PYTHONS)
def test_offsets_are_those_of_the_headers(name):
    ask = "import sys, sysconfig as c; print(sys.version_info[1], c.get_path('include'))"
    minor, headers = tool(python_of(name), "-c", ask).split()
    minor, is_free_threaded = int(minor), name.endswith("t")
    if not pathlib.Path(headers, "Python.h").exists():
        pytest.skip(f"{headers} is not installed")
    members = members_of(minor, is_free_threaded)
    ours = our_offsets(minor, is_free_threaded, members)
    facts = [f"{theirs} == {our}" for theirs, our in zip(members.values(), ours, strict=True)]
    facts += constants_of(minor, is_free_threaded)
    inner = "internal/pycore_interpframe_structs.h" if minor >= 14 else "internal/pycore_frame.h"
    pathlib.Path("theirs.c").write_text(
        f"#include <Python.h>\n#include <stddef.h>\n"
        f"#include <{inner if minor >= 11 else 'frameobject.h'}>\n"
        + "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    )
    # Debian's headers need a file for each CPU, and only this one's is installed.
    others = [] if "Debian" in name else ["aarch64-linux-gnu-gcc"]
    for compiler in ["gcc", *filter(shutil.which, others)]:
        tool(compiler, "-fsyntax-only", "-DPy_BUILD_CORE", f"-I{headers}", "theirs.c")


@functools.cache
def reader_library():
    path = Session.folder / "libreader.so"
    tool("gcc", "-O1", "-shared", "-fPIC", f"-I{ROOT}/src", *SOURCES, "-o", path)
    return path


@pytest.mark.parametrize("name", PYTHONS)
def test_names_lines_and_frames_are_the_interpreters_own(name):
    script = PROGRAMS / "python_oracle.py"
    result = run(python_of(name), script, reader_library(), root=True)
    instructions, stacks = map(int, result.stdout.split())
    assert instructions > 5000 and stacks == 6
