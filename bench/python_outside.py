"""Python frames read from outside, as under -p: how wrong they are, beside py-spy."""

import json
import os
import pathlib
import subprocess
import time

from harness import SONDE, print_table, run
from python import DEBIANS, KNOWN_PROGRAMS, PY_SPY, Stacks, plain_names, stacks_in

SECONDS = 3
CALLERS = {
    "shares": {"<module>"},
    "flicker": {"<module>"},
    "timed": {"shares"},
    **{step: {"timed"} for step in ("light", "heavy", "squeeze", "check", "through_c")},
    "called_back": {"through_c"},
    "spin": {"light", "heavy", "called_back"},
    "left": {"flicker"},
    "right": {"flicker"},
    "left_leaf": {"left"},
    "right_leaf": {"right"},
    "deflate": {"squeeze"},
    "crc32_z": {"check"},
}
JOBS = {
    "Calls of about 10 ms": ["shares", "400000"],
    "0.5 ms": ["shares", "20000"],
    "25 µs": ["shares", "1000"],
    "30 ns": ["flicker", "1000"],
}


def watch(profiler: list[str], job: str, size: str) -> dict[str, float]:
    """Attaches a profiler to a job, and gives the seconds that the job measured for its steps.

    Each has a CPU of its own, since a profiler that preempts the job finds its frames at rest.
    """
    ours, theirs = (["taskset", "-c", str(cpu)] for cpu in sorted(os.sched_getaffinity(0))[:2])
    command = [*theirs, DEBIANS, str(KNOWN_PROGRAMS / "watched.py"), job, str(SECONDS), size]
    profiler = [*ours, *profiler]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        assert target.stdout
        target.stdout.readline()
        quiet = subprocess.DEVNULL
        with subprocess.Popen([*profiler, "-p", str(target.pid)], stdout=quiet, stderr=quiet):
            time.sleep(0.3)
            spent: dict[str, float] = json.loads(target.communicate(b"\n")[0])
    return spent


def is_impossible(stack: tuple[str, ...]) -> bool:
    own = [frame for frame in plain_names(stack) if frame in CALLERS or frame == "<module>"]
    for caller, callee in zip(own, own[1:]):
        is_across_gap = "[frames omitted]" in stack and callee in ("deflate", "crc32_z")
        allowed = {"<module>", "shares", "timed"} if is_across_gap else set()
        if callee != "<module>" and caller not in CALLERS[callee] | allowed:
            return True
    return False


def errors(stacks: Stacks, spent: dict[str, float]) -> list[str]:
    """The largest error in a step's share of all samples, and the share of impossible stacks."""
    total = sum(stacks.values())
    worst = 0.0
    for step, seconds in spent.items():
        cost = sum(cost for stack, cost in stacks.items() if step in plain_names(stack))
        worst = max(worst, abs(cost / total - seconds / SECONDS))
    impossible = sum(cost for stack, cost in stacks.items() if is_impossible(stack))
    return [f"{worst * 100:.1f}" if spent else "", f"{impossible / total:.2%}"]


def python_attached() -> None:
    """The errors of Python frames under -p, beside py-spy --nonblocking"""
    spy = [PY_SPY, "record", "-f", "raw", "-o", "spy.txt", "--nonblocking", "-r", "1000"]
    rows = []
    for name, job in JOBS.items():
        spent = watch([SONDE, "record", "-q", "-o", "attached.sonde"], *job)
        ours = stacks_in(run([SONDE, "export", "-f", "folded", "attached.sonde"]).output)
        omitted = sum(
            cost for stack, cost in ours.items() if {"[frames omitted]", "[interpreter]"} & {*stack}
        )
        row = [name, f"{omitted / sum(ours.values()):.1%}", *errors(ours, spent)]
        spent = watch(spy, *job)
        rows.append([*row, *errors(stacks_in(pathlib.Path("spy.txt").read_text()), spent)])
    headings = ["", "Left out", "Worst share, points", "Impossible", "py-spy: worst", "Impossible"]
    print_table("Python frames under -p", headings, rows)
