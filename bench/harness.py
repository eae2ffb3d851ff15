"""Running and timing commands, and printing the results as Markdown tables."""

import os
import pathlib
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

ROOT = pathlib.Path(__file__).resolve().parent.parent
BUILD = pathlib.Path(os.environ.get("SONDE_BUILD", ROOT / "build")).resolve()
PEERS = pathlib.Path(os.environ.get("SONDE_PEERS", BUILD / "peers"))
SONDE = str(BUILD / "bin/sonde")
ROUNDS = int(os.environ.get("SONDE_ROUNDS", "3"))

Result = TypeVar("Result")


@dataclass
class Run:
    """What a command cost, with all that it started."""

    seconds: float
    cpu: float
    ended: float
    peak_megabytes: float
    output: str


def run(command: Sequence[object], given: str = "", **settings: str) -> Run:
    pathlib.Path("input").write_text(given)
    with open("input") as source, open("output", "w+", errors="replace") as output:
        start = time.monotonic()
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=source,
            stdout=output,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **settings},
        )
        _, status, usage = os.wait4(process.pid, 0)
        end = time.monotonic()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        output.seek(0)
        cpu = usage.ru_utime + usage.ru_stime
        return Run(end - start, cpu, end, usage.ru_maxrss / 1024, output.read())


def alternate(
    trials: Mapping[str, Callable[[], Result]], rounds: int = ROUNDS
) -> dict[str, list[Result]]:
    """Takes turns, so that the machine's noise falls on every trial alike."""
    results: dict[str, list[Result]] = {name: [] for name in trials}
    for _ in range(rounds):
        for name, trial in trials.items():
            results[name].append(trial())
    return results


def medians(trials: Mapping[str, Callable[[], float]], rounds: int = ROUNDS) -> dict[str, float]:
    return {name: statistics.median(values) for name, values in alternate(trials, rounds).items()}


def seconds_of(*command: object) -> Callable[[], float]:
    return lambda: run(command).seconds


def print_table(title: str, headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        return str(value)

    print(f"\n### {title}\n")
    for row in [headings, ["---"] * len(headings), *rows]:
        print("| " + " | ".join(cell(value) for value in row) + " |", flush=True)


def print_figures(title: str, unit: str, figures: Mapping[str, float], scale: float = 1) -> None:
    print_table(title, ["", unit], [[name, value * scale] for name, value in figures.items()])
