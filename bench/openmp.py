"""How truly OpenMP is shown: workers' callers where the answer is known, and waits beside OMPT."""

import json
from collections.abc import Callable

import workloads
from harness import ROOT, SONDE, print_table, run

PROGRAMS = ROOT / "tests/programs"
RUNTIMES = {"libgomp": "gcc", "libomp": "clang"}
POLICIES = ("active", "passive")
NO_CALLER = "[openmp: unknown caller]"
Stacks = dict[tuple[str, ...], int]


def built(compiler: str, *more: object) -> str:
    flags = ["-O2", "-g", "-D_GNU_SOURCE", "-fopenmp", "-rdynamic"]
    run([compiler, *flags, PROGRAMS / "regions.c", *more, "-o", "regions"])
    return "./regions"


def recorded(command: list[str], policy: str, *options: str) -> tuple[Stacks, str]:
    """The stacks in the first metric, and what the program printed."""
    record = [SONDE, "record", "-o", "openmp.sonde", *options, "--", *command]
    printed = run(record, OMP_WAIT_POLICY=policy, OPENBLAS_NUM_THREADS="1").output
    folded = run([SONDE, "export", "-f", "folded", "openmp.sonde"]).output
    lines = (line.rsplit(" ", 1) for line in folded.splitlines())
    return {tuple(frames.split(";")): int(cost) for frames, cost in lines}, printed


def cost(stacks: Stacks, counts: Callable[[tuple[str, ...]], bool]) -> int:
    return sum(weight for stack, weight in stacks.items() if counts(stack))


def through(stacks: Stacks, *names: str) -> int:
    return cost(stacks, lambda stack: all(name in stack for name in names))


def callers_cell(stacks: Stacks) -> str:
    whole = through(stacks, "for_first") + through(stacks, "for_second")
    right = through(stacks, "first_caller", "for_first")
    right += through(stacks, "second_caller", "for_second")
    wrong = through(stacks, "first_caller", "for_second")
    wrong += through(stacks, "second_caller", "for_first")
    return f"{right / whole:.1%}, {wrong / whole:.1%}"


def openmp_callers() -> None:
    """How much of a region with two callers is under the right one, and the wrong one."""
    lengths_us = (100, 1000, 10000, 100000)
    rows = []
    for runtime, compiler in RUNTIMES.items():
        program = built(compiler)
        for policy in POLICIES:
            runs = (
                recorded([program, "two_callers", str(length), "1000"], policy)[0]
                for length in lengths_us
            )
            rows.append([f"{runtime}, {policy}", *map(callers_cell, runs)])
    headings = ["right, wrong", *(f"{length / 1000:g} ms" for length in lengths_us)]
    print_table("One region with two callers", headings, rows)


def openmp_waits() -> None:
    """Waiting in libomp as Sonde sees it and as OMPT tells it, and xtb's workers."""
    program = built("clang", PROGRAMS / "ompt_clock.c")
    rows = []
    for policy in POLICIES:
        stacks, printed = recorded([program, "phases"], policy, "--wall")
        for kind, told_us in json.loads(printed).items():
            seen_us = through(stacks, f"[openmp: {kind}]")
            rows.append([f"{kind}, {policy}", seen_us / 1000, told_us / 1000])
    print_table("Waits in libomp", ["", "Sonde, ms", "OMPT, ms"], rows)

    stacks, _ = recorded(workloads.xtb(), "passive")
    unknown = through(stacks, NO_CALLER)
    known = cost(stacks, lambda s: "[openmp: workers inferred]" in s and NO_CALLER not in s)
    print_table("xtb's regions", ["under a caller"], [[f"{known / (known + unknown):.1%}"]])
