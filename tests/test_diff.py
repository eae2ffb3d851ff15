"""Comparing profiles. The verdicts are tested on made-up runs, so that the machine has no say."""

import json
import os
import pathlib
import random
import re
import shutil

import pytest
from support import build, record, sonde, tool


def series(folder, costs, noise=0.02, runs=8, seed=0):
    chooser = random.Random(f"{folder}{seed}")
    pathlib.Path(folder).mkdir(exist_ok=True)
    os.chmod(folder, 0o777)
    for run in range(runs):
        lines = [
            f"main;{name} {round(chooser.gauss(cost, cost * noise))}\n"
            for name, cost in costs.items()
        ]
        pathlib.Path("run.txt").write_text("".join(lines))
        sonde("merge", "-o", f"{folder}/{run}.sonde", "run.txt")
    return folder


def rows_of(*words):
    return {row["name"]: row for row in json.loads(sonde("diff", "--json", *words).stdout)["rows"]}


def test_the_gate_passes_fails_or_says_that_it_cannot_tell():
    costs = {"hot": 500000, "warm": 300000, "cool": 200000}
    series("before", costs)
    sonde("diff", "--fail-above", 10, "before", series("same", costs))
    slower = series("slower", {**costs, "warm": 375000})
    assert "warm is 2" in sonde("diff", "--fail-above", 10, "before", slower, status=3).stderr
    sonde("diff", "--fail-above", 40, "before", slower)
    sonde("diff", "--fail-above", 10, slower, "before")
    noisy = series("noisy", costs, noise=0.3)
    assert "too noisy" in sonde("diff", "--fail-above", 10, "before", noisy, status=4).stderr


def test_costs_are_absolute_so_a_speed_up_slows_nothing_else():
    rows = rows_of(series("a", {"f": 800000, "g": 200000}), series("b", {"f": 100000, "g": 200000}))
    assert rows["f"]["significant"] and not rows["g"]["significant"]
    assert rows["f"]["interval"][0] < -700000 < rows["f"]["interval"][1]


def test_a_yardstick_cancels_the_speed_of_the_machine():
    series("fast", {"same": 100000, "also": 200000, "worse": 300000}, noise=0)
    series("slow", {"same": 200000, "also": 400000, "worse": 900000}, noise=0)
    rows = rows_of("--relative-to", "same", "fast", "slow")
    assert rows["also"]["after"] == pytest.approx(rows["also"]["before"])
    assert rows["worse"]["after"] == pytest.approx(rows["worse"]["before"] * 1.5)


def test_static_namesakes_are_told_apart_by_their_files():
    for name in "pq":
        pathlib.Path(f"{name}.c").write_text(
            "static void work(long n) { for (volatile long i = 0; i < n; i++); }\n"
            f"void {name}(long n) {{ work(n); }}\n"
        )
    pathlib.Path("main.c").write_text(
        "void p(long), q(long);\n"
        "int main(int n) { p(n > 1 ? 3e7 : 3e8); q(n > 1 ? 3e8 : 3e7); }\n"
    )
    tool("gcc", "-g", "-o", "app", "main.c", "p.c", "q.c")
    record("./app", name="a.sonde")
    record("./app", "q", name="b.sonde")
    text = sonde("diff", "a.sonde", "b.sonde").stdout
    assert re.search(r"faster +work \(p\.c\)", text) and re.search(r"slower +work \(q\.c\)", text)


def test_functions_match_across_rebuilt_and_renamed_binaries():
    shutil.copy(build("shares.c"), "old")
    shutil.copy(build("shares.c", "-O1", "-fPIE"), "new")
    record("./old", "split", 200, name="a.sonde")
    record("./new", "split", 400, name="b.sonde")
    heavy = rows_of("--view", "top-down", "a.sonde", "b.sonde")["heavy"]
    assert (heavy["before"], heavy["after"]) == pytest.approx((150000, 300000), rel=0.15)
    text = sonde("diff", "a.sonde", "b.sonde").stdout
    assert text.index("elapsed time") < text.index("CPU time") < text.index("three_quarters")
    assert "sampling error only" in text


def test_repeat_makes_a_folder_and_replaces_an_earlier_series():
    record(build("shares.c"), "split", 20, options=["--repeat", 4], name="runs")
    pathlib.Path("runs/run-009.sonde").write_text("notes")
    record(build("shares.c"), "split", 20, options=["--repeat", 2], name="runs")
    assert sorted(os.listdir("runs")) == ["run-001.sonde", "run-002.sonde", "run-009.sonde"]
    assert json.loads(sonde("diff", "--json", "runs", "runs").stdout)["runs"] == [2, 2]


def test_repeat_stops_at_a_failure():
    result = sonde("record", "--repeat", 3, "-o", "runs", "--", "false", status=1)
    assert "stopped after run 1" in result.stderr and os.listdir("runs") == ["run-001.sonde"]


def test_profiles_are_compared_in_a_metric_that_both_have(perf):
    record(build("shares.c"), "split", 20, options=["--wall"], name="wall.sonde")
    record(build("shares.c"), "split", 20, name="cpu.sonde")
    record(build("shares.c"), "split", 20, options=["-e", "page-faults"], name="faults.sonde")
    result = sonde("diff", "--json", "wall.sonde", "cpu.sonde")
    assert json.loads(result.stdout)["metric"] == "cpu-time"
    refusal = sonde("diff", "cpu.sonde", "faults.sonde", status=1).stderr
    assert "faults.sonde: the profile has no metric 'cpu-time'" in refusal
