"""Exports, each read by its real reader, and imports of what the real writers make."""

import collections
import csv
import gzip
import json
import os
import pathlib
import random
import re
import time
import xml.etree.ElementTree

import pytest
from support import Profile, build, node_tool, record, run, sonde, tool

ODD_NAME = '<b a="1">&amp;\'$(x)'


@pytest.fixture
def profile():
    return record(build("loops.c"))


def export(profile, name, *options):
    profile.read("export", "-f", name, "-o", f"out.{name}", *options)
    return pathlib.Path(f"out.{name}")


def own_costs(profile, *options):
    costs = collections.Counter()
    for row in profile.report(*options)["rows"]:
        costs[row["name"]] += row["self"]
    return +costs


def pprof(*words):
    return tool("go", "tool", "pprof", "-symbolize=none", *words, env={"HOME": os.getcwd()})


@pytest.mark.parametrize("options", [[], ["--focus", "callee"]])
def test_pprof(profile, options):
    text = pprof("-top", "-nodefraction=0", "-unit=us", export(profile, "pprof", *options))
    rows = re.findall(r"(?m)^ *(\d+)us .*% +\d+us +\S+% +(\S+)", text)
    assert {name: int(cost) for cost, name in rows} == own_costs(profile, *options)
    assert Profile("out.pprof").stacks() == profile.stacks(*options)


def test_pprof_as_pprof_writes_it(profile):
    pprof("-proto", "-output=theirs.pb.gz", export(profile, "pprof"))
    assert Profile("theirs.pb.gz").stacks() == profile.stacks()
    pathlib.Path("plain").write_bytes(gzip.decompress(pathlib.Path("theirs.pb.gz").read_bytes()))
    assert Profile("plain").stacks() == profile.stacks()


def test_the_types_and_units_of_pprof_survive():
    def types(path):
        line = re.search(r"Samples:\n(.*)", pprof("-raw", path))[1]
        return set(line.replace("[dflt]", "").split())

    def top(path):
        return re.findall(r"(?m)^ *(\S+) .*%  (\S+)", pprof("-top", "-nodefraction=0", path))

    run(build("allocates.go"))
    for name, unit in (("cpu", "us"), ("heap", "bytes")):
        sonde("merge", "-o", f"{name}.sonde", f"{name}.pprof")
        merged = Profile(f"{name}.sonde")
        assert merged.report()["unit"] == unit
        assert types(export(merged, "pprof")) == types(f"{name}.pprof")
        assert sorted(top("out.pprof")) == sorted(top(f"{name}.pprof"))
    assert merged.cost("main.keep") >= 4 << 20
    assert "self inuse_space (bytes)" in csv_rows(merged)[0]
    assert "inuse_space (bytes)" in export(merged, "callgrind").read_text()
    assert " bytes, " in export(merged, "svg").read_text()
    assert '"weightType":"bytes"' in export(merged, "firefox").read_text()


def test_callgrind(profile):
    def costs(*options):
        text = tool("callgrind_annotate", "--auto=no", "--threshold=100", *options, path)
        rows = re.findall(r"(?m)^ *([\d,]+) \(.*?\) +(?:\S*:)?(\w+)", text)
        return {name: int(cost.replace(",", "")) for cost, name in rows}

    path = export(profile, "callgrind")
    assert costs()["PROGRAM"] == profile.total()
    assert costs()["stir"] == own_costs(profile)["stir"]
    assert costs("--inclusive=yes")["nest"] == profile.cost("nest")


def test_gmon(profile):
    text = tool(
        "gprof", "-b", "-p", build("loops.c"), export(profile, "gmon") / "loops.cpu-time.gmon"
    )
    seconds = {
        name: float(own)
        for own, name in re.findall(r"(?m)^ *[\d.]+ +[\d.]+ +([\d.]+) +(\w+)$", text)
    }
    ours = own_costs(profile, "--no-inline")
    for name in ("nest", "callee"):
        assert seconds[name] == pytest.approx(ours[name] / 1e6, abs=0.011)


def test_firefox_profiler(profile):
    reader = node_tool("profiler-cli")
    home = {"HOME": os.getcwd()}
    path = export(profile, "firefox").resolve()
    loaded = run(reader, "load", path, env=home, root=True, status=None)
    # On a busy machine the command gives up on its daemon, which still starts and loads the file.
    assert loaded.returncode == 0 or "did not become ready" in loaded.stderr, loaded.stderr
    deadline = time.monotonic() + 60
    try:
        while run(reader, "status", env=home, root=True, status=None).returncode:
            assert time.monotonic() < deadline
            time.sleep(0.2)
        seen = json.loads(tool(reader, "thread", "samples", "--json", env=home))
    finally:
        tool(reader, "stop", env=home)
    totals = {row["name"]: row["totalSamples"] * 1000 for row in seen["topFunctionsByTotal"]}
    for name in ("nest", "stir", "callee"):
        assert totals[name] == pytest.approx(profile.cost(name), abs=1)


def csv_rows(profile, *options):
    with export(profile, "csv", *options).open(newline="") as file:
        return list(csv.DictReader(file))


def test_csv_has_the_numbers_of_the_report(profile):
    rows = {row["function"]: row for row in csv_rows(profile)}
    assert int(rows["nest"]["self cpu-time"]) == own_costs(profile)["nest"]
    assert int(rows["nest"]["total cpu-time"]) == profile.cost("nest")
    assert sum(int(row["self cpu-time"]) for row in csv_rows(profile)) == profile.total()
    assert rows["nest"]["module"] == "loops" and rows["nest"]["file"].endswith("/loops.c")
    assert {row["task"] for row in csv_rows(profile, "--by", "thread")} == {"loops"}


def test_csv_holds_no_formula():
    formulas = ["=1+1", "+A1", "-2", "@SUM(A1)"]
    names = [*formulas, 'say "a,b"', "a=b"]
    pathlib.Path("stacks").write_text("".join(f"{name} 1\n" for name in names))
    assert {row["function"] for row in csv_rows(Profile("stacks"))} == {
        f"'{name}" if name in formulas else name for name in names
    }


def test_svg_holds_names_as_text():
    pathlib.Path("stacks").write_text(f"main;{ODD_NAME.replace(';', '')} 3\nmain 1\n")
    picture = xml.etree.ElementTree.parse(export(Profile("stacks"), "svg"))
    widths = {
        group[0].text.split(" (")[0]: float(group[1].get("width"))
        for group in picture.findall("{*}g")
    }
    assert widths[ODD_NAME.replace(";", "")] == pytest.approx(widths["main"] * 0.75, abs=0.1)


def test_pmcstat(profile):
    samples = profile.info["samples"]
    stacks = export(profile, "pmcstat-annotate-cg").read_text().split("--\n")
    assert len(stacks) == samples + 1 and not stacks[-1]
    assert any(
        re.match(r"0x[0-9a-f]+ nest \S+loops.c:\d+\n0x[0-9a-f]+ main ", stack) for stack in stacks
    )
    start, size = re.search(r"(\w+) (\w+) T nest", tool("nm", "-S", build("loops.c"))).groups()
    bounds = f" nest {int(start, 16):#x} {int(start, 16) + int(size, 16):#x}\n"
    count = export(profile, "pmcstat-annotate").read_text().count(bounds)
    graph = export(profile, "pmcstat-callgraph").read_text()
    assert graph.startswith(
        f"@ cpu-time [{samples} samples]\n\n"
        f"{100 * count / samples:05.2f}% {f' [{count}] ':12}nest @ "
    )
    assert f"\n 100.0% {f' [{count}] ':12} main\n" in graph


@pytest.mark.parametrize(
    "mode", [[], ["-g"], ["--call-graph", "dwarf"], ["-z", "--call-graph", "dwarf"]]
)
def test_perf_data_agrees_with_perf(perf, mode):
    program = build("loops.c", "-fno-omit-frame-pointer")
    tool(
        "perf",
        "record",
        "-N",
        "--no-bpf-event",
        "-o",
        "perf.data",
        "-e",
        "cpu-clock:u",
        "-c",
        1000000,
        *mode,
        program,
    )
    leaves = tool("perf", "script", "-i", "perf.data", "-G", "-F", "ip,sym").split("\n")
    theirs = collections.Counter(line.split()[-1] for line in leaves if line.strip())
    imported = Profile("perf.data", root=True)
    assert imported.info["samples"] == theirs.total()
    ours = own_costs(imported, "--no-inline")
    assert (ours["nest"], ours["callee"]) == (theirs["nest"] * 1000, theirs["callee"] * 1000)
    if "dwarf" in mode:
        imported.assert_rooted("main", "nest", "stir")
    elif mode:
        assert all("nest" in stack for stack in imported.through("stir"))


def test_damaged_imports_fail_cleanly(perf, profile):
    tool(
        "perf",
        "record",
        "-N",
        "--no-bpf-event",
        "-o",
        "perf.data",
        "-F",
        99,
        "-e",
        "cpu-clock:u",
        "--call-graph",
        "dwarf,512",
        build("loops.c"),
        100,
    )
    chooser = random.Random(1)
    for whole in (
        pathlib.Path("perf.data").read_bytes(),
        gzip.decompress(export(profile, "pprof").read_bytes()),
    ):
        for attempt in range(40):
            data = bytearray(
                whole[: chooser.randrange(1, len(whole))] if attempt % 4 == 0 else whole
            )
            for _ in range(4):
                data[
                    chooser.randrange(min(len(data), 400 if attempt % 2 else 10**9))
                ] = chooser.randrange(256)
            pathlib.Path("damaged").write_bytes(data)
            result = sonde("report", "damaged", status=None)
            assert result.returncode == 0 or re.fullmatch(r"(sonde: .*\n)+", result.stderr), attempt


@pytest.mark.threaded
def test_merge_adds_up_and_keeps_processes_apart(profile):
    other = record(build("shares.c"), "split", 50, name="other.sonde")
    sonde("merge", "-o", "both.sonde", profile.path, other.path)
    both = Profile("both.sonde")
    assert both.stacks("--loops") == profile.stacks("--loops") + other.stacks("--loops")
    assert both.info["processes"] == 2
