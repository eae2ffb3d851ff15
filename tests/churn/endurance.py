"""Churn under every engine and option. `./dev churn SECONDS` shares the time among the cases.

The programs check what each thread, process, library and signal does, and say what they have used.
"""

import collections
import json
import math
import os
import pathlib
import shutil
import statistics
import subprocess
import time

import pytest
from support import IS_SANITIZED, PROGRAMS, Profile, build, plugin, require, sonde_path, start
from test_sturdiness import use_of

SECONDS = float(os.environ.get("SONDE_CHURN_SECONDS", 120))
SERIES_LENGTH = 4
ENDS_US = 50000  # of CPU time, as a program starts and ends, that it may not count itself
LONGEST_PERIOD_US = 5025
LEVEL_MEGABYTES = 5
LEVEL_DESCRIPTORS = 4

C_CASES = [
    *(f"--engine {engine}" for engine in ("perf", "preload", "hybrid")),
    *(f"--engine {engine} --wall" for engine in ("perf", "preload", "hybrid")),
    *(f"--engine {engine} --paused" for engine in ("perf", "preload", "hybrid")),
    "--memory",
    "--io",
    "--engine preload --memory --io --wall",
    "-p",
    "--wall -p",
    f"--repeat {SERIES_LENGTH}",
    f"--memory --repeat {SERIES_LENGTH}",
]
PYTHON_CASES = ["--engine auto", "--engine preload", "--memory --io --wall", "-p"]
CASES = [("c", case) for case in C_CASES] + [("python", case) for case in PYTHON_CASES]


def program_in(language, seconds):
    if language == "c":
        words = [build("checked_churn.c")]
    else:
        words = ["/usr/bin/python3", shutil.copy(PROGRAMS / "checked_churn.py", os.getcwd())]
    return [*words, seconds, plugin("plugin_a"), plugin("plugin_b")]


def start_both(options, command):
    """The recorder, and the process whose output and status are the program's."""
    record = [sonde_path(), "record", "-o", "out", *options]
    if "-p" not in options:
        recorder = start(*record, "--", *command, stdin=subprocess.DEVNULL)
        return recorder, recorder
    program = start(*command, stdin=subprocess.PIPE)
    # Until it has become the program, it may not be the same user.
    while not pathlib.Path(f"/proc/{program.pid}/comm").read_text().startswith(("check", "python")):
        time.sleep(0.01)
    recorder = start(*record, program.pid)
    assert "recording" in recorder.stderr.readline()
    print(file=program.stdin, flush=True)
    return recorder, program


def watch(recorder, seconds):
    """The recorder's megabytes and descriptors in the second and last quarters of the time."""
    quarters = collections.defaultdict(list)
    started = time.monotonic()
    while (passed := time.monotonic() - started) < seconds:
        assert recorder.poll() is None, recorder.communicate()
        quarters[int(4 * passed / seconds)].append(use_of(recorder.pid))
        time.sleep(0.1)
    return [[statistics.median(part) for part in zip(*quarters[number])] for number in (1, 3)]


def programs_totals():
    totals = collections.Counter()
    for line in pathlib.Path("totals").read_text().splitlines():
        totals.update(json.loads(line))
    return totals


def assert_totals_agree(profile, options, language):
    own = programs_totals()
    recorded = {metric["name"]: metric["total"] for metric in profile.info["metrics"]}
    # An attached recorder has no getrusage, and perf stops counting a task before its exit is over.
    below, above = (0.15, 0.02) if "-p" in options else (0.02, 0.02)
    if "--paused" in options:
        below = above = 0.05
    error_us = recorded["cpu-time"] - own["cpu-time"]
    assert -below * own["cpu-time"] - ENDS_US < error_us < above * own["cpu-time"] + ENDS_US
    if "--wall" in options:
        threads = profile.report("--metric", "wall-time", "--by", "thread")["rows"]
        main_us = max(row["total"] for row in threads)
        assert 0.98 * own["elapsed"] < main_us < 1.02 * profile.info["elapsed"]
    if "--io" in options:
        assert recorded["written-bytes"] == pytest.approx(own["written-bytes"], abs=1000)
    if "--memory" in options and language == "c":
        assert recorded["allocated-bytes"] == pytest.approx(own["allocated-bytes"], rel=0.1)
    return recorded["cpu-time"] / own["cpu-time"] - 1


def assert_libraries_are_told_apart(profile):
    """They take turns at one address, and do equal work."""
    cpu_time = ("--metric", "cpu-time")
    first, second = (profile.cost(name, *cpu_time) for name in ("plugin_a", "plugin_b"))
    assert abs(first - second) <= 5 * math.sqrt((first + second) * LONGEST_PERIOD_US)
    for stack in profile.stacks(*cpu_time):
        if "hidden_worker" in stack:
            assert stack[stack.index("hidden_worker") - 1] in ("plugin_a", "plugin_b")


@pytest.mark.parametrize("language, case", CASES)
def test_churn(language, case, request, monkeypatch, capsys):
    require("preload" if "preload" in case else "perf")
    options = case.split()
    seconds = SECONDS / len(request.session.items)
    runs = SERIES_LENGTH if "--repeat" in options else 1
    status = 7 if runs == 1 else 0  # a series stops at a failure
    monkeypatch.setenv("CHURN_STATUS", str(status))

    recorder, program = start_both(options, program_in(language, seconds / runs))
    early, late = watch(recorder, seconds * 0.95)
    output, errors = program.communicate(timeout=120)
    assert (output, program.returncode) == ("every check held\n" * runs, status), errors
    if recorder is not program:
        errors = recorder.communicate(timeout=120)[1]
        assert recorder.returncode == 0, errors

    profile = Profile("out")
    info = profile.info
    with capsys.disabled():
        print(
            f"\n{language:6} {case:38} {info['threads']:7} threads {info['lost']:5} lost  "
            f"{early[0]:5.1f} to {late[0]:5.1f} MB  {early[1]:.0f} to {late[1]:.0f} descriptors",
            end="  ",
        )
        print(f"CPU time {assert_totals_agree(profile, options, language):+.2%}", end=" ")
    assert info["finished"] and info["runs"] == runs
    assert info["samples"] and info["lost"] <= info["samples"] / 100
    assert_libraries_are_told_apart(profile)
    if language == "python":
        assert profile.through("churn_threads_and_signals")
    assert late[1] <= early[1] + LEVEL_DESCRIPTORS
    assert late[0] <= early[0] + LEVEL_MEGABYTES or IS_SANITIZED
