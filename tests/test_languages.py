"""Whole, named stacks from other languages' toolchains and runtimes."""

import functools
import os
import pathlib
import re
import shutil

import pytest
from support import PROGRAMS, ROOT, Session, build, has_run, record, tool, x86_only

pytestmark = x86_only


def hottest(profile, *options):
    stacks = profile.stacks(*options)
    return max(stacks, key=stacks.get)


@pytest.mark.parametrize("version", ["1.24", "1.26"])
@pytest.mark.parametrize(
    "link_flags", ["", "-s -w", "-s -w -extldflags=-fuse-ld=lld"], ids=["plain", "stripped", "lld"]
)
def test_go_linked_with_c(perf, version, link_flags):
    settings = {"GOCACHE": Session.folder / "go", "CGO_ENABLED": 1, "CC": "gcc"}
    flags = ["-buildvcs=false", "-buildmode=pie", f"-ldflags={link_flags}"]
    go = ROOT / f"build/go{version}/bin/go"
    tool(go, "build", *flags, "-o", "app", PROGRAMS / "beside_c.go", env=settings, timeout=600)
    profile = record("./app", engine="perf")
    whole = ("runtime.goexit", "runtime.main", "main.main", "main.middle", "main.spin")
    assert hottest(profile) == whole


@functools.cache
def ladder():
    folder = Session.folder / "ladder"
    tool("javac", "-d", folder, PROGRAMS / "Ladder.java")
    return folder


@pytest.mark.parametrize("sign", "+-", ids=["frame_pointers", "no_frame_pointers"])
@pytest.mark.parametrize("tiers", ["-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"])
def test_java_has_every_frame_whether_compiled_or_interpreted(engine, sign, tiers):
    profile = record(
        "java",
        *("-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-XX:-UsePerfData"),
        *(f"-XX:{sign}PreserveFramePointer", tiers, "-Xbatch", "-XX:CompileThresholdScaling=0.1"),
        *("-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Ladder::*"),
        *("-XX:CompileCommand=exclude,Ladder::main", "-XX:CompileCommand=exclude,Ladder::third"),
        *("-cp", ladder(), "Ladder"),
        engine=engine,
    )
    os.remove(f"/tmp/perf-{int(profile.result.stdout)}.map")
    rungs = ["main", "first", "second", "third", "spin"]
    spinning = {stack: cost for stack, cost in profile.stacks().items() if ".spin" in stack[-1]}
    whole = {stack: cost for stack, cost in spinning.items() if stack[0] != "[truncated]"}
    assert sum(whole.values()) > 0.9 * sum(spinning.values())
    for stack in whole:
        assert stack[-6].startswith("StubRoutines"), stack
        for frame, rung in zip(stack[-5:], rungs):
            assert frame == "Interpreter" or f"Ladder.{rung}" in frame, stack
    compiled = [frame != "Interpreter" for frame in max(whole, key=whole.get)[-5:]]
    assert compiled == [False, True, True, False, True]


def test_a_boost_fiber_ends_at_its_entry(engine):
    profile = record(build("boost_fiber.cpp", "-lboost_context"), engine=engine)
    assert {stack[0] for stack in profile.through("spin")} == {"make_fcontext"}


@pytest.mark.parametrize("linking", [(), ("-static",)], ids=["dynamic", "static"])
def test_musls_threads_end_at_their_entries(perf, linking):
    profile = record(build("two_threads.c", *linking, compiler="musl-gcc"), engine="perf")
    assert {stack[0] for stack in profile.through("spin_in_main")} == {"_start"}
    for stack in profile.through("spin_in_thread"):
        assert stack[0] != "[truncated]" and stack[2:4] == ("second_thread", "spin_in_thread")


def test_free_pascal_has_a_frame_for_each_procedure(perf):
    shutil.copy(PROGRAMS / "nested.pas", ".")
    tool("fpc", "nested.pas")
    stack = hottest(record("./nested", engine="perf"))
    assert len(set(stack)) == len(stack) >= 4 and "[truncated]" not in stack


def test_ocaml_is_demangled(perf):
    shutil.copy(PROGRAMS / "counting.ml", ".")
    tool("ocamlopt", "counting.ml", "-o", "counting")
    stack = [frame.rstrip("_0123456789") for frame in hottest(record("./counting", engine="perf"))]
    assert has_run(tuple(stack), ["caml_program", "Counting.entry", "Counting.spin"])


@pytest.mark.parametrize(
    "source, compiler",
    [("iterating.rs", None), ("iterating.cpp", "g++"), ("iterating.cpp", "clang++")],
)
def test_a_loop_over_iterators_is_in_the_function_that_wrote_it(source, compiler):
    lines = (PROGRAMS / source).read_text().splitlines()
    expected = {
        f"{line.split('loop: ')[1]} at {source}:{number + 1}"
        for number, line in enumerate(lines, 1)
        if "// loop: " in line
    }
    rows = record(build(source, "-g", compiler=compiler)).report("--by", "loop")["rows"]
    loops = [row["name"] for row in rows if row["name"].startswith("loop in ")][:3]
    assert {re.sub(r"loop in (\w+::)?", "", name) for name in loops} == expected


def test_nodes_summary_leads_to_whole_stacks_with_one_function_for_all_tiers():
    tool("node", "--version")
    pathlib.Path("app.js").write_text(
        "function churn(x) { for (let i = 0; i < 1e5; i++) x = (x * 31 + i) | 0; return x; }\n"
        "function once() { while (process.cpuUsage().user < 5e5) churn(1); }\n"
        "(function cold() { once(); })(); console.log(process.pid);\n"
    )
    half = record("node", "--perf-basic-prof", "app.js", name="half.sonde")
    os.remove(f"/tmp/perf-{int(half.result.stdout)}.map")
    (hint,) = (line for line in half.result.stderr.splitlines() if "Interpreted Java" in line)
    profile = record(*hint.split(": ")[1].split(), "--no-turbo-inlining", "app.js")
    names = pathlib.Path(f"/tmp/perf-{int(profile.result.stdout)}.map")
    assert len(set(re.findall(r"\S*churn ", names.read_text()))) > 1
    names.unlink()
    (row,) = (row for row in profile.report()["rows"] if "churn" in row["name"])
    assert (row["name"], row["file"], row["line"]) == ("churn", "app.js", 1)
    assert hottest(profile, "--focus", "churn")[-3:] == ("cold", "once", "churn")
    assert "no names" not in profile.result.stderr
