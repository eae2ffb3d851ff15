"""What the hybrid engine places, and what it costs the program."""

import json
import statistics

import workloads
from harness import ROOT, ROUNDS, SONDE, alternate, print_table, run
from profilers import sonde
from recording import rooted_share
from slowdown import elapsed

ENGINES = ("perf", "hybrid")


def largest_error(engine: str) -> float:
    """In points, of three functions that take turns each millisecond, against their own clocks."""
    command = ["./alternating", "alternates", "3000"]
    lines = run([*sonde("--engine", engine).prefix(), *command]).output.splitlines()
    clocks = {name: int(time) for name, time in map(str.split, lines)}
    report = json.loads(run([SONDE, "report", "--json", "out.sonde"]).output)
    shares = {row["name"]: row["total"] / report["total"] for row in report["rows"]}
    whole = sum(clocks.values())
    return float(100 * max(abs(shares.get(name, 0) - clocks[name] / whole) for name in clocks))


def print_errors() -> None:
    source = ROOT / "tests/programs/hybrid.c"
    flags = ["-O2", "-g", "-D_GNU_SOURCE", "-pthread", "-fno-optimize-sibling-calls"]
    run(["gcc", *flags, source, "-o", "alternating"])
    rows = []
    for engine in ENGINES:
        errors = [largest_error(engine) for _ in range(ROUNDS)]
        rows.append([engine, f"{statistics.median(errors):.1f}", f"{max(errors):.1f}"])
    print_table("The largest error of a share, in points", ["", "median", "worst"], rows)


def print_whole_stacks() -> None:
    programs = {name: workloads.compiler(name) for name in ("g++", "clang++")}
    rows = [
        [name, *(rooted_share(sonde("--engine", engine), command) for engine in ENGINES)]
        for name, command in {**programs, "xtb": workloads.xtb()}.items()
    ]
    print_table("Stacks that reach the entry", ["", *ENGINES], rows)


def slowdowns(compiler: str) -> list[str]:
    seconds = elapsed([*workloads.compiler(compiler), "-O0"])
    trials = {
        "alone": lambda: seconds([]),
        "perf": lambda: seconds(sonde("--engine", "perf").prefix()),
        "hybrid": lambda: seconds(sonde("--engine", "hybrid").prefix()),
    }
    results = alternate(trials, ROUNDS + 1)
    alone = results.pop("alone")
    return [
        f"{statistics.median(one / base for one, base in zip(times, alone)) - 1:+.1%}"
        for times in results.values()
    ]


def hybrid() -> None:
    """The hybrid engine's shares and whole stacks, beside the perf engine's."""
    print_errors()
    print_whole_stacks()


def hybrid_cost() -> None:
    """How much longer the compilers take under it, without optimizing."""
    rows = [[compiler, *slowdowns(compiler)] for compiler in ("g++", "clang++")]
    print_table("The program's slowdown", ["", "perf", "hybrid"], rows)
