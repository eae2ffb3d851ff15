"""Source, instructions, loops and computed columns."""

import json
import os
import pathlib
import re
import shutil

import pytest
from support import PROGRAMS, build, has_run, record, sonde, statistical, tool


def line_of(comment):
    lines = (PROGRAMS / "loops.c").read_text().splitlines()
    return next(number for number, text in enumerate(lines, 1) if f"/* {comment} */" in text)


def annotate(*words, **options):
    return sonde("annotate", *words, "out.sonde", **options).stdout


def record_copy():
    """Builds from source that the user may read and the test may change."""
    pathlib.Path("src").mkdir()
    for name in ("loops.c", "common.h"):
        shutil.copy(PROGRAMS / name, "src")
    tool("gcc", "-O2", "-g", "-D_GNU_SOURCE", os.path.abspath("src/loops.c"), "-o", "app")
    return record("./app")


def shares_on(text, comment):
    line = next(line for line in text.splitlines() if f"/* {comment} */" in line)
    return [float(share) for share in re.findall(r"([\d.]+)%", line)]


@statistical
def test_lines_have_their_cost_and_their_callees():
    profile = record_copy()
    text = annotate("nest")
    for comment, callee in (("inlined call", "stir"), ("real call", "callee")):
        expected = 100 * profile.cost(callee) / profile.total()
        assert shares_on(text, comment)[-1] == pytest.approx(expected, abs=2)
        assert re.search(rf"/\* {comment} \*/\n.*↳ {callee}", text)
    assert shares_on(text, "body")[0] > 10


def test_changed_or_missing_source_is_never_shown():
    record_copy()
    os.rename("src", "moved")
    assert "missing" in annotate("nest") and "/* outer */" not in annotate("nest")
    mapping = ["--source-map", f"{os.getcwd()}/src={os.getcwd()}/moved"]
    assert "/* outer */" in annotate("nest", *mapping)
    source = pathlib.Path("moved/loops.c")
    before = source.stat()
    source.write_text(source.read_text().replace("2000", "2001"))
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    text = annotate("nest", *mapping)
    assert "changed" in text and "/* outer */" not in text


def test_instructions_are_those_that_objdump_sees():
    record_copy()
    listing = tool("objdump", "-d", "--no-show-raw-insn", "--disassemble=nest", "app")
    theirs = re.findall(r"(?m)^ +([0-9a-f]+):\t", listing)
    text = annotate("--asm", "--all", "nest")
    assert re.findall(r"(?m) ([0-9a-f]{4}) {4,}[a-z]", text) == theirs
    assert "call callee" in text and "↻" in text and "↑" in text


def test_a_rebuilt_binary_is_not_disassembled():
    record_copy()
    shutil.copy(build("shares.c"), "app")
    result = sonde("annotate", "--asm", "nest", "out.sonde", status=None)
    assert (
        "does not match" in result.stdout + result.stderr
        and "call" + " callee" not in result.stdout
    )


def test_an_unknown_function_is_an_error():
    record(build("loops.c"))
    assert "no_such" in sonde("annotate", "no_such", "out.sonde", status=1).stderr


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@statistical
def test_loops_nest_through_inlined_code_and_outlive_the_binary(compiler):
    shutil.copy(build("loops.c", "-fno-unroll-loops", compiler=compiler), "app")
    profile = record("./app")
    os.remove("app")
    outer = f"loop in nest at loops.c:{line_of('outer')}"
    inner = f"loop in stir at loops.c:{line_of('inner')}"
    assert profile.report("--by", "loop")["rows"][0]["name"] == inner
    for stack in profile.through(inner, "--loops"):
        assert has_run(stack, ("main", "nest", outer, "stir", inner))
    assert all(outer not in stack for stack in profile.through("callee", "--loops"))
    assert profile.total("--loops") == profile.total()


@pytest.mark.parametrize("options", [[], ["--no-symbols"]])
@statistical
def test_loops_are_found_without_debug_info(options):
    program = build("loops.c", "-g0")
    profile = record(program, options=options)
    hottest = profile.report("--by", "loop")["rows"][0]["name"]
    header = int(re.fullmatch(r"loop in nest at 0x(\w+)", hottest)[1], 16)
    listing = tool("objdump", "-d", "--no-show-raw-insn", "--disassemble=nest", program)
    jumps = re.findall(r"(?m)^ +(\w+):\tj\w+ +(\w+) ", listing)
    back = [
        (int(at, 16) - int(to, 16), int(to, 16)) for at, to in jumps if int(to, 16) < int(at, 16)
    ]
    assert header == min(back)[1]


@statistical
def test_derived_columns(perf):
    profile = record(build("shares.c"), "faults", options=["-e", "CPUTIME,page-faults:u:10"])
    formula = ["--derive", "mix=(page-faults + 2) * 3 / 4 - -1"]
    for row in profile.report(*formula)["rows"]:
        faults = next(cost for name, cost in row["metrics"].items() if "faults" in name)
        assert row["derived"]["mix"]["total"] == (faults["total"] + 2) * 3 / 4 + 1
    assert " mix " in profile.read("report", *formula)
    assert json.loads(profile.read("report", "--json", "--derive", "x=1/0"))["rows"][0][
        "derived"
    ] == {"x": {"self": None, "total": None}}
    for bad in ("x=", "x=(1", "x=cycles", "nothing", "x=" + "(" * 100000):
        assert sonde("report", "--derive", bad, profile.path, status=1).stderr.startswith("sonde: ")


def test_a_call_that_never_returns_closes_no_loop():
    profile = record(build("shares.c"), "threads")
    for stack in profile.through("worker", "--loops"):
        assert not any(frame.startswith("loop in") for frame in stack[: stack.index("worker")])
    for stack in record(build("loops.c")).through("main", "--loops"):
        assert not any(frame.startswith("loop in") for frame in stack[: stack.index("main")])


CLOSURES = """\
#include <algorithm>
#include <ctime>
#include <vector>
template <typename T> struct Mixer {
    __attribute__((noinline)) void stir(std::vector<T> &values) {
        std::for_each(values.begin(), values.end(), [](T &value) {
            for (int i = 0; i < 50; i++) value = value * 31 + (value >> 7); /* closure */
        });
    }
};
int main() {
    std::vector<unsigned> values(10000, 7);
    while (clock() < CLOCKS_PER_SEC / 3) Mixer<unsigned>().stir(values);
}
"""


def test_the_standard_library_is_passed_over_down_to_a_closure():
    pathlib.Path("mixer.cpp").write_text(CLOSURES)
    tool("g++", "-O2", "-g", os.path.abspath("mixer.cpp"), "-o", "app")
    record("./app")
    text = annotate("Mixer::stir")
    assert re.search(r"operator\(\), as inlined into Mixer<…>::stir\n(.*\n)*.*%.*/\* closure", text)
    assert "stl_algo.h" not in text and "stl_algo.h" in annotate("Mixer::stir", "--all")
    assert "operator()" in annotate().splitlines()[0]
