"""Python frames from inside the process: their cost and how right they are, beside py-spy."""

import json
import math
import pathlib
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from harness import BUILD, ROOT, ROUNDS, SONDE, medians, print_table, run

DEBIANS = "/usr/bin/python3"
PY_SPY = str(BUILD / "py-spy/bin/py-spy")
# How often each is done, for half a second or more.
JOBS = {"tokenize": 6, "NumPy": 2, "pandas": 1, "asyncio": 2, "pytest": 1}
VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.14t"]
KNOWN_PROGRAMS = ROOT / "tests/programs"
RECORD = [SONDE, "record", "-q", "-o", "python.sonde"]

Stacks = Counter[tuple[str, ...]]


def interpreters() -> dict[str, str]:
    folders = {name: "python" if name == "3.12" else f"python{name}" for name in VERSIONS}
    found = {name: str(BUILD / folder / "bin/python3") for name, folder in folders.items()}
    return {**found, "Debian's 3.11": DEBIANS}


def job(name: str) -> list[str]:
    return [DEBIANS, str(ROOT / "bench/programs/python_work.py"), name, str(JOBS[name])]


def spy(*options: str) -> list[str]:
    """py-spy often fails as it ends, when it waits for a child that it has already waited for."""
    words = [PY_SPY, "record", "-f", "raw", "-o", "spy.txt", *options, "--"]
    return ["sh", "-c", '"$@"; true', "sh", *words]


def stacks_in(folded: str) -> Stacks:
    stacks: Stacks = Counter()
    for frames, cost in re.findall(r"(?m)^(.*) (\d+)$", folded):
        stacks[tuple(frames.split(";"))] += int(cost)
    return stacks


def recorded_stacks(*options: str) -> Stacks:
    return stacks_in(run([SONDE, "export", "-f", "folded", *options, "python.sonde"]).output)


def spied_stacks() -> Stacks:
    """Empty if py-spy has failed. Names that it read as they changed can be any bytes."""
    path = pathlib.Path("spy.txt")
    folded = path.read_text(errors="replace") if path.exists() else ""
    path.unlink(missing_ok=True)
    return stacks_in(folded)


def read_json(*words: str) -> Any:
    return json.loads(run([SONDE, *words, "--json", "python.sonde"]).output)


def plain_names(stack: tuple[str, ...]) -> list[str]:
    """py-spy adds the file and line, and Sonde the class."""
    return [frame.split(" (")[0].rpartition(".")[2] for frame in stack]


def own_seconds(command: list[str]) -> Callable[[], float]:
    return lambda: float(re.findall(r"took (\S+)", run(command).output)[0])


def python_slowdown() -> None:
    """What Python and native frames cost the program, beside py-spy"""
    ways: dict[str, list[str]] = {
        "alone": [],
        "Sonde, 997 Hz": [*RECORD, "--"],
        "py-spy --native, 100 Hz": spy("--native"),
    }
    rows = []
    for name in JOBS:
        trials = {way: own_seconds([*words, *job(name)]) for way, words in ways.items()}
        seconds = medians(trials, ROUNDS + 2)
        alone = seconds.pop("alone")
        slowdowns = [f"{time / alone - 1:+.1%}" for time in seconds.values()]
        rows.append([name, alone, *slowdowns])
    print_table("Python's own elapsed time", ["", "alone, s", *list(ways)[1:]], rows)


def share_merged() -> float:
    """Of the time in the evaluator: that with Python frames, each paired with its native call."""
    rows = read_json("report", "-n", "0")["rows"]
    python = {row["name"] for row in rows if re.search(r"\.py$|^<", row["module"] or "")}
    inside = merged = 0
    for stack, cost in recorded_stacks("--native").items():
        if "_PyEval_EvalFrameDefault" in stack:
            inside += cost
            merged += cost * (stack[0] != "[truncated]" and not python.isdisjoint(stack))
    info = read_json("info")
    return merged / inside - float(info["stacks"]["inferred"] / info["samples"])


def python_merging() -> None:
    """How many samples of real programs have both Python and native frames"""
    rows = []
    for name in JOBS:
        run([*RECORD, "-F", "9973", "--", *job(name)])
        said = run([*spy("--native"), *job(name)]).output
        good, bad = map(int, re.findall(r"Samples: (\d+) Errors: (\d+)", said)[0])
        ours = [read_json("info")["samples"], f"{share_merged():.2%}"]
        rows.append([name, *ours, good + bad, f"{good / (good + bad):.2%}"])
    print_table("Samples merged", ["", "Sonde", "merged", "py-spy --native", "merged"], rows)


def worst_share(stacks: Stacks, truth: dict[str, float], samples: int) -> str:
    """The share that is furthest from what the program measured."""
    costs = {name: sum(n for at, n in stacks.items() if name in plain_names(at)) for name in truth}
    if not sum(costs.values()):
        return "no samples"
    errors = []
    for name, seconds in truth.items():
        share = seconds / sum(truth.values())
        error = abs(costs[name] / sum(costs.values()) - share)
        errors.append((error, error / math.sqrt(share * (1 - share) / samples)))
    return f"{max(errors)[0] * 100:.1f} points, {max(errors)[1]:.1f} σ"


def python_shares() -> None:
    """The largest error in the shares of a program that measures its own"""
    rows = []
    for name, python in interpreters().items():
        command = [python, str(KNOWN_PROGRAMS / "known_shares.py"), "2"]
        truth = json.loads(run([*RECORD, "--", *command]).output)
        ours = worst_share(recorded_stacks(), truth, read_json("info")["samples"])
        pathlib.Path("spy.txt").unlink(missing_ok=True)
        said = run([*spy("--native"), *command]).output
        theirs = spied_stacks()
        truth = json.loads(re.findall(r"\{.*\}", said)[0]) if theirs else truth
        rows.append([name, ours, worst_share(theirs, truth, sum(theirs.values()))])
    print_table("The largest error of four shares", ["", "Sonde", "py-spy --native"], rows)


def impossible_cost(stacks: Stacks, calls: dict[str, list[str]]) -> int:
    functions = set(calls).union(*calls.values())
    cost = 0
    for stack, weight in stacks.items():
        own = [frame for frame in plain_names(stack) if frame in functions]
        is_possible = own[:1] == ["<module>"] and all(
            callee in calls.get(caller, []) for caller, callee in zip(own, own[1:])
        )
        cost += weight * (
            bool(set(own) - {"<module>", "__init__", "__getitem__"}) and not is_possible
        )
    return cost


def python_call_graph() -> None:
    """Impossible stacks in a million samples of a program whose call graph is known"""
    program = str(KNOWN_PROGRAMS / "call_graph.py")
    calls = json.loads(run([DEBIANS, program, "graph"]).output)
    rows = []
    for name, python in interpreters().items():
        run([*RECORD, "-F", "20000", "--", python, program, "7"])
        period_us = 50
        ours = math.ceil(impossible_cost(recorded_stacks(), calls) / period_us)
        run([*spy("--nonblocking", "-r", "1000"), python, program, "1"])
        theirs = spied_stacks()
        samples = read_json("info")["samples"]
        rows.append([name, samples, ours, sum(theirs.values()), impossible_cost(theirs, calls)])
    headings = ["", "Sonde's samples", "impossible", "py-spy --nonblocking", "impossible"]
    print_table("Impossible stacks", headings, rows)
