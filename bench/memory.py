"""`record --memory`: its cost beside other heap profilers, and how right its figures are."""

import glob
import json
import os
import pathlib
import re
import statistics
from collections.abc import Sequence
from typing import Any

import workloads
from harness import BUILD, ROOT, SONDE, medians, print_table, run

RECORD = [SONDE, "record", "-q", "--memory", "-o", "heap.sonde"]
HEAPTRACK = ["heaptrack", "-o", "heaptrack"]
MEMRAYS_PYTHON = str(BUILD / "memray/bin/python3")
JEMALLOC = ["env", "LD_PRELOAD=libjemalloc.so.2"]
JEMALLOC_PROFILING = "MALLOC_CONF=prof:true,prof_final:true,prof_prefix:jeprof"
PAIRS = 44_000_000
MARGIN_RUNS = 100

# What the scenario "large" of tests/programs/heap.c does, by metric and function.
TRUTH = {
    "allocated-bytes": {"hoard": 2e7, "queue": 1.5e9, "even_calls": 2.4e7, "odd_calls": 3e9},
    "allocations": {"hoard": 1e5, "queue": 3e6, "even_calls": 1e6, "odd_calls": 1e6},
    "peak-bytes": {"hoard": 2e7, "queue": 1e7, "main": 3e7},
    "unfreed-bytes": {"hoard": 2e7},
}


def known_program() -> str:
    flags = ["-O2", "-g", "-D_GNU_SOURCE", "-fno-optimize-sibling-calls"]
    run(["gcc", *flags, ROOT / "tests/programs/heap.c", "-o", "heap"])
    return "./heap"


def seconds(prefix: Sequence[str], command: Sequence[object]) -> float:
    """The program's own elapsed time. heaptrack follows no child, so its whole run is timed."""
    if prefix == HEAPTRACK:
        return run([*prefix, *command]).seconds
    run([*prefix, BUILD / "bench/timed", "timed.txt", *command])
    _, end, start = map(float, pathlib.Path("timed.txt").read_text().split())
    return end - start


def times(command: Sequence[object], ways: dict[str, list[str]]) -> dict[str, float]:
    return medians(
        {
            name: (lambda prefix=prefix: seconds(prefix, command))  # type: ignore[misc]
            for name, prefix in ways.items()
        }
    )


def kilobytes(pattern: str) -> float:
    return max(map(os.path.getsize, glob.glob(pattern))) / 1000


def slowdown(taken: dict[str, float], name: str, base: str = "alone") -> str:
    return f"{taken[name] / taken[base] - 1:+.1%}"


def heap_cost() -> None:
    """clang++ and a loop of malloc and free, beside heaptrack and jemalloc's profiler."""
    ways: dict[str, list[str]] = {
        "alone": [],
        "Sonde": [*RECORD, "--"],
        "heaptrack": HEAPTRACK,
        "jemalloc": JEMALLOC,
        "jemalloc's profiler": [*JEMALLOC, JEMALLOC_PROFILING],
    }
    bases = {"Sonde": "alone", "heaptrack": "alone", "jemalloc's profiler": "jemalloc"}
    files = {"Sonde": "heap.sonde", "heaptrack": "heaptrack.*", "jemalloc's profiler": "jeprof.*"}
    pairs = times([known_program(), "pairs", PAIRS], ways)
    compiler = times(workloads.compiler("clang++"), ways)
    rows = [
        [
            name,
            slowdown(compiler, name, base),
            kilobytes(files[name]),
            (pairs[name] - pairs[base]) / PAIRS * 1e9,
        ]
        for name, base in bases.items()
    ]
    print_table("Heap profiling", ["", "clang++", "its profile, KB", "ns more a pair"], rows)


def heap_python() -> None:
    """CPython, beside memray."""
    script = str(workloads.PROGRAMS / "compile_library.py")
    memray = ["-m", "memray", "run", "-q", "-f", "-o"]
    trials: dict[str, tuple[list[str], list[str], str]] = {
        "alone": ([], [], ""),
        "Sonde": ([*RECORD, "--"], [], "heap.sonde"),
        "memray": ([], [*memray, "plain.bin"], "plain.bin"),
        "memray --native": ([], [*memray, "native.bin", "--native"], "native.bin"),
    }
    taken = medians(
        {
            name: lambda way=way: seconds(  # type: ignore[misc]
                way[0], [MEMRAYS_PYTHON, *way[1], script]
            )
            for name, way in trials.items()
        }
    )
    rows = [
        [name, slowdown(taken, name), kilobytes(way[2])] for name, way in trials.items() if way[2]
    ]
    print_table("Heap profiling of CPython", ["", "slowdown", "profile, KB"], rows)


def report(metric: str) -> Any:
    return json.loads(run([SONDE, "report", "--json", "--metric", metric, "heap.sonde"]).output)


def by_heaptrack(command: Sequence[object]) -> dict[str, float]:
    run([*HEAPTRACK, *command])
    options = ["--disable-builtin-suppressions", "--disable-embedded-suppressions", "-H", "sizes"]
    text = run(["heaptrack_print", *options, "-p0", "-a0", "-T0", *glob.glob("heaptrack.*")]).output
    lines = pathlib.Path("sizes").read_text().splitlines()
    sizes = [[int(word) for word in line.split()] for line in lines]

    def amount(label: str) -> float:
        number, unit = re.findall(rf"{label}: ([\d.]+)([BKMG])", text)[0]
        return float(float(number) * 1000 ** "BKMG".index(unit))

    return {
        "allocated-bytes": sum(size * count for size, count in sizes),
        "allocations": sum(count for _, count in sizes),
        "peak-bytes": amount("peak heap memory consumption"),
        "unfreed-bytes": amount("total memory leaked"),
    }


def peak_by_massif(command: Sequence[object]) -> float:
    options = ["--tool=massif", "--depth=1", "--peak-inaccuracy=0.1", "--massif-out-file=massif"]
    run(["valgrind", *options, *command])
    return max(map(float, re.findall(r"mem_heap_B=(\d+)", pathlib.Path("massif").read_text())))


def heap_agreement() -> None:
    """The four totals beside heaptrack's, and the peak beside massif's."""
    # Neither peer counts mappings, which is where Python's own allocator gets its memory.
    os.environ.update(PYTHONMALLOC="malloc", PYTHONHASHSEED="0")
    words = "import json; json.loads(json.dumps([{'n': str(i) * 9} for i in range(60000)]))"
    programs = {
        "clang++": ["clang++", "-c", str(ROOT / "examples/words.cpp"), "-o", "/dev/null"],
        "SQLite": ["sqlite3", ":memory:", workloads.SQL.replace("700000", "100000")],
        "LAMMPS": workloads.lammps(50),
        "Python": ["/usr/bin/python3", "-c", words],
    }
    rows = []
    for name, command in programs.items():
        run([*RECORD, "--no-children", "--", *command])
        massif = peak_by_massif(command)
        for metric, theirs in by_heaptrack(command).items():
            ours = report(metric)
            figure = f"{ours['total'] / 1e6:,.2f} ± {ours['margin'] / 1e6:,.2f}"
            by_massif = f"{massif / 1e6:,.2f}" if metric == "peak-bytes" else ""
            rows.append([name, metric, figure, f"{theirs / 1e6:,.2f}", by_massif])
    del os.environ["PYTHONMALLOC"], os.environ["PYTHONHASHSEED"]
    print_table("The heap, in millions", ["", "", "Sonde", "heaptrack", "massif"], rows)


def heap_margins() -> None:
    """How often the stated margins hold a known program's true figures."""
    program = known_program()
    seen: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for _ in range(MARGIN_RUNS):
        run([*RECORD, "--", program, "large"])
        for metric, truths in TRUTH.items():
            rows = {row["name"]: row for row in report(metric)["rows"]}
            for name, truth in truths.items():
                error = rows[name]["total"] / truth - 1
                seen.setdefault((metric, name), []).append(
                    (error, rows[name]["total_margin"] / truth)
                )
    table = [
        [
            *key,
            f"{statistics.mean(error for error, _ in runs):+.1%}",
            f"{statistics.median(margin for _, margin in runs):.0%}",
            sum(abs(error) <= margin for error, margin in runs),
        ]
        for key, runs in seen.items()
    ]
    headings = ["", "", "mean error", "median margin", f"held, of {MARGIN_RUNS}"]
    print_table("Margins of the heap's figures", headings, table)
