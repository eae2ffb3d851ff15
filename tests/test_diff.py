"""Comparing profiles. The verdicts are tested on made-up runs, so that the machine has no say."""

import json
import os
import pathlib
import random
import re
import shutil
import statistics

import mpmath
import pytest
from support import Profile, build, record, sonde, statistical, tool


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


def test_a_reference_function_cancels_the_speed_of_the_machine():
    series("fast", {"same": 100000, "also": 200000, "worse": 300000}, noise=0)
    series("slow", {"same": 200000, "also": 400000, "worse": 900000}, noise=0)
    rows = rows_of("--relative-to", "same", "fast", "slow")
    assert rows["also"]["after"] == pytest.approx(rows["also"]["before"])
    assert rows["worse"]["after"] == pytest.approx(rows["worse"]["before"] * 1.5)


@statistical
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


@statistical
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


def welch_margin(before, after, risk, least_deviation=0):
    """Half the width of Welch's interval, with Student's distribution from mpmath."""
    parts = [
        (max(statistics.variance(runs), least_deviation**2) / len(runs), len(runs) - 1)
        for runs in (before, after)
    ]
    variance = sum(part for part, _ in parts)
    freedom = variance**2 / sum(part**2 / own for part, own in parts)

    def beyond(t):
        return mpmath.betainc(freedom / 2, 0.5, 0, freedom / (freedom + t * t), regularized=True)

    quantile = mpmath.findroot(lambda t: beyond(t) - risk, (1, 1e4), solver="bisect", verify=False)
    return float(quantile) * variance**0.5


def margin_of(change):
    return (change["interval"][1] - change["interval"][0]) / 2


def runs_in(folder):
    return [Profile(path) for path in sorted(pathlib.Path(folder).iterdir())]


@pytest.mark.parametrize("runs", [(2, 2), (3, 9), (8, 8)])
def test_margins_are_welch_intervals_that_share_the_risk(runs):
    series("a", {"f": 500000, "g": 300000}, runs=runs[0])
    series("b", {"f": 550000, "g": 300000}, runs=runs[1], noise=0.05)
    costs = [[run.rows()["f"]["self"] for run in runs_in(side)] for side in "ab"]
    expected = welch_margin(*costs, 0.05 / len(["f", "g", "the total"]))
    assert margin_of(rows_of("a", "b")["f"]) == pytest.approx(expected, rel=0.015)


def test_time_of_no_known_thread_belongs_to_its_run(engine):
    """Each run has more work than the last, so that the spread is known to be wide."""
    script = f"echo >>count; {build('shares.c')} split $(wc -l <count)0; seq 30 | xargs -n1 true"
    for side in "ab":
        record("sh", "-c", script, engine=engine, options=["--repeat", 3], name=side)
    sonde("merge", "-o", "merged.sonde", "b")
    totals = [[run.total() for run in runs_in(side)] for side in "ab"]
    for after in ("b", "merged.sonde"):
        result = json.loads(sonde("diff", "--json", "a", after).stdout)
        assert result["total"]["after"] == pytest.approx(statistics.mean(totals[1]), abs=1)
        expected = welch_margin(*totals, 0.05 / (len(result["rows"]) + 1))
        assert margin_of(result["total"]) == pytest.approx(expected, rel=0.015)
    split = rows_of("--total", "--relative-to", "split", "a", "b")["split"]
    assert split["after"] == pytest.approx(split["before"], abs=1)


def test_a_second_metric_has_a_sampling_error_too():
    for name in ("a.sonde", "b.sonde"):
        record(build("shares.c"), "split", 200, options=["--wall"], name=name)
    for metric in ("wall-time", "cpu-time"):
        heavy = rows_of("--metric", metric, "a.sonde", "b.sonde")["three_quarters"]
        assert margin_of(heavy) > 20000


def run_ending_with(name, ending, milliseconds=100, **settings):
    script = f"{build('shares.c')} split {milliseconds}; {ending}"
    return record("sh", "-c", script, name=name, status=None, **settings).path


def assert_is_judged(*words):
    """Runs of a few dozen samples can get any verdict by chance, but they must get one."""
    result = sonde("diff", "--fail-above", 200, *words, status=None)
    assert result.returncode in (0, 3, 4), result.stderr


def refusal(before, after, *options):
    return sonde("diff", "--fail-above", 200, *options, before, after, status=5).stderr


def test_the_gate_passes_no_broken_run_on_either_side():
    good = run_ending_with("good.sonde", "true")
    assert_is_judged(good, good)
    pathlib.Path("cut.sonde").write_bytes(pathlib.Path(good).read_bytes()[:-1])
    broken = {
        run_ending_with("failed.sonde", "exit 1"): "the run exited 1",
        run_ending_with("killed.sonde", "kill -9 $$"): "the run was killed by SIGKILL",
        "cut.sonde": "the run is unfinished",
        run_ending_with("timed.sonde", "sleep 0.2", options=["--duration", 0.1]): "to its end",
        run_ending_with("paused.sonde", "true", options=["--paused"]): "the run ",
        run_ending_with("wall.sonde", "true", options=["--wall"]): "give --metric cpu-time",
    }
    for path, cause in broken.items():
        for said in (refusal(good, path), refusal(path, good)):
            assert re.search(f"{path} cannot be judged: .*{cause}", said)
            assert f"{good} cannot" not in said
    assert_is_judged("--metric", "cpu-time", good, "wall.sonde")
    assert "keep nothing" in refusal(good, good, "--focus", "no_such_function")
    assert "may mislead: the run exited 1" in sonde("diff", good, "failed.sonde").stderr


def test_the_gate_passes_no_run_that_was_mostly_not_sampled():
    good = record(build("shares.c"), "split", 100, engine="preload", name="good.sonde")
    unseen = record("env", build("shares.c", "-static"), "split", 100, engine="preload")
    assert "of the run is [lost] or [unsampled]" in refusal(good.path, unseen.path)


def test_the_gate_passes_no_series_with_a_missing_or_broken_run():
    for side in ("good", "mixed"):
        record(build("shares.c"), "split", 30, options=["--repeat", 3], name=side)
    assert_is_judged("good/run-001.sonde", "mixed/run-003.sonde")
    os.remove("mixed/run-002.sonde")
    assert "only 2 of the series' 3 runs" in refusal("mixed", "good")
    run_ending_with("mixed/run-002.sonde", "true", 30)
    pathlib.Path("mixed/run-004.sonde").write_text("damaged")
    assert "1 file could not be read" in refusal("good", "mixed")
    run_ending_with("mixed/run-002.sonde", "exit 2", 30)
    assert "mixed cannot be judged: run 2 exited 2" in refusal("good", "mixed")


def test_the_gate_passes_no_job_that_lacks_a_rank():
    for job, ranks in (("whole", [0, 1]), ("partial", [1])):
        for rank in ranks:
            place = {"PMI_RANK": rank, "PMI_SIZE": 2}
            record(build("shares.c"), "split", 50, name=job, env=place)
    assert_is_judged("whole", "whole")
    assert "only 1 of the job's 2 ranks" in refusal("whole", "partial")


@statistical
def test_a_program_that_always_fails_is_judged_unless_it_may_have_stopped_early():
    usual = run_ending_with("usual.sonde", "exit 1", 300)
    sonde("diff", "--fail-above", 50, usual, run_ending_with("same.sonde", "exit 1", 300))
    early = run_ending_with("early.sonde", "exit 1", 30)
    sonde("diff", "--fail-above", 50, usual, early, status=5)
    sonde("diff", "--fail-above", 50, early, usual, status=3)
    assert "exited 2" in refusal(usual, run_ending_with("other.sonde", "exit 2"))
    missing = run_ending_with("missing.sonde", "no-such-command")
    assert "exited 127" in refusal(missing, missing)


def origins_of(*words):
    origins = json.loads(sonde("diff", "--json", *words).stdout)["origins"]
    return {";".join(origin["path"][1:]): origin["change"] for origin in origins}


def test_a_change_is_traced_to_the_call_path_where_it_arises():
    costs = {"serve;browse;check;mix": 300000, "serve;pay;check;mix": 100000, "log": 200000}
    series("a", costs, noise=0, runs=2)
    series("b", {**costs, "serve;pay;check;mix": 400000, "log": 50000}, noise=0, runs=2)
    assert origins_of("a", "b") == {"serve;pay;check;mix": 300000, "log": -150000}
    assert re.search(r"\+300,000 +serve > pay > check > mix\n", sonde("diff", "a", "b").stdout)
    assert origins_of("a", "a") == {}


def test_callees_that_changed_alike_point_to_their_caller():
    def costs(times):
        return {"idle": 500000, **{f"run;pass;{name}": 100000 * times for name in "abc"}}

    series("a", costs(1), noise=0, runs=2)
    assert origins_of("a", series("b", costs(2), noise=0, runs=2)) == {"run;pass": 300000}
    series("c", {**costs(1), "run;new;x": 90000, "run;new;y": 10000}, noise=0, runs=2)
    assert origins_of("a", "c") == {"run;new": 100000}


def test_changes_that_cancel_out_are_both_found():
    series("a", {"top;one;work": 100000, "top;two;work": 300000}, noise=0, runs=2)
    series("b", {"top;one;work": 300000, "top;two;work": 100000}, noise=0, runs=2)
    assert origins_of("a", "b") == {"top;one;work": 200000, "top;two;work": -200000}


def test_a_chain_of_callers_is_one_row_and_one_complaint():
    chain = ";".join(f"link{number}" for number in range(17))
    series("a", {f"{chain};work": 100000}, noise=0, runs=2)
    series("b", {f"{chain};work": 200000}, noise=0, runs=2)
    result = sonde("diff", "--total", "--fail-above", 10, "a", "b", status=3)
    assert "work (and 18 callers)" in result.stdout and "link3" not in result.stdout
    assert "work is 100.0% slower" in result.stderr and "link" not in result.stderr
    assert "link3" in sonde("diff", "--total", "-n", 0, "a", "b").stdout


def test_fragments_that_a_large_gain_leaves_do_not_hold_up_the_gate():
    fragments = "".join(f"main;part{number} 25\n" for number in range(6))
    pathlib.Path("a").write_text(f"main;slow 850\n{fragments}main;least 1\n")
    pathlib.Path("b").write_text(f"main;slow 20\n{fragments}main;least 1\n")
    sonde("diff", "--fail-above", 10, "a", "b")
    sonde("diff", "--fail-above", 10, "b", "b", status=4)
