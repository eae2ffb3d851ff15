"""caused-wait: the code that others waited for."""

import collections
import json
import pathlib
import re
import sys

import pytest
from support import (
    ROOT,
    Profile,
    build,
    needs_root,
    record,
    require,
    run,
    sonde,
    sonde_path,
    statistical,
)
from test_parallel import launch

CAUSED = ("--metric", "caused-wait")
STEP_MS, STEPS = 50, 4
Span = collections.namedtuple("Span", "name thread begin end")


@pytest.fixture(autouse=True)
def can_read_waits():
    require("wall")


def record_causes(scenario, *flags, compiler=None, step=STEP_MS, steps=STEPS, **settings):
    program = build("causes.c", *flags, compiler=compiler)
    return record(program, scenario, step, steps, options=["--wall"], **settings)


def spans(name):
    """What the program timed for itself."""
    lines = [
        line.split()
        for path in pathlib.Path().glob("spans-*.txt")
        for line in path.read_text().splitlines()
    ]
    return [Span(line[0], *map(int, line[1:])) for line in lines if line[0] == name]


def overlap(ones, others):
    return sum(
        max(min(one.end, other.end) - max(one.begin, other.begin), 0)
        for one in ones
        for other in others
        if one.thread != other.thread
    )


def time_alone_in(name):
    """In a team of two: the time in a function while the other thread had nothing to do."""
    own = spans(name)
    return sum(span.end - span.begin for span in own) - overlap(
        own, spans("guilty") + spans("innocent")
    )


def waits_for_a_cpu(profile):
    """A thread that is free to go on but has no CPU waits for no code, though its clock runs."""
    return profile.cost("[off-cpu: runnable]")


def assert_blames(profile, truth, guilty="guilty", innocent_truth=0):
    """Each of a wait's two ends may be out by a sample, which is 4 ms at the kernel's ticks."""
    blamed = profile.cost(guilty, *CAUSED)
    error = 0.1 * truth + 4000 * STEPS
    assert truth - error - waits_for_a_cpu(profile) < blamed
    assert 0 < blamed < profile.total(*CAUSED) + 1 and blamed < truth + 2 * error + innocent_truth
    # Where a member was held up in `innocent`, that real wait has the same error.
    innocent_error = min(0.1 * innocent_truth + 4000 * STEPS, innocent_truth)
    assert profile.cost("innocent", *CAUSED) < 0.02 * truth + innocent_truth + innocent_error


@statistical
@pytest.mark.parametrize("scenario", ["mutex", "spin", "sleeper", "chain", "join", "child"])
def test_a_wait_is_charged_to_the_code_that_was_waited_for(engine, scenario):
    profile = record_causes(scenario, engine=engine)
    guilty = "guilty_sleep" if scenario == "sleeper" else "guilty"
    assert_blames(profile, overlap(spans("wait"), spans("guilty")), guilty)


@statistical
def test_holds_that_are_shorter_than_a_sample(engine):
    profile = record_causes("mutex", step=0.2, steps=600, engine=engine)
    whole = profile.total(*CAUSED)
    assert profile.cost("innocent", *CAUSED) <= 0.02 * whole
    assert profile.cost("guilty", *CAUSED) >= 0.8 * whole
    assert whole >= 0.5 * profile.cost("[off-cpu: lock]")


@statistical
@pytest.mark.parametrize(
    "compiler, policy, scenario",
    [
        ("gcc", "active", "serial"),
        ("gcc", "passive", "alternating"),
        ("clang", "passive", "serial"),
        ("clang", "active", "uneven"),
    ],
)
def test_a_team_waits_for_its_serial_or_slow_part(compiler, policy, scenario):
    settings = {"OMP_NUM_THREADS": 2, "OMP_WAIT_POLICY": policy, "KMP_USE_YIELD": 0}
    profile = record_causes(scenario, "-fopenmp", compiler=compiler, env=settings)
    assert_blames(profile, time_alone_in("guilty"), innocent_truth=time_alone_in("innocent"))


@statistical
@pytest.mark.parametrize("compiler, policy", [("gcc", "active"), ("clang", "passive")])
def test_a_brief_critical_section_is_told_from_the_code_around_it(compiler, policy):
    settings = {"OMP_NUM_THREADS": 2, "OMP_WAIT_POLICY": policy}
    profile = record_causes(
        "critical", "-fopenmp", compiler=compiler, step=0.2, steps=600, env=settings
    )
    guilty = profile.cost("guilty", *CAUSED)
    assert guilty > 0.8 * profile.cost("[openmp: lock]") > 0
    # At the region's end one thread may wait for the other's last step.
    assert profile.cost("innocent", *CAUSED) < 0.02 * guilty + profile.cost("[openmp: barrier]")


@statistical
def test_ranks_wait_for_the_one_that_still_computes():
    program = build("causes.c", "-DWITH_MPI", compiler="mpicc.openmpi")
    command = [program, "alternating", STEP_MS, STEPS]
    launch("openmpi", 2, sonde_path(), "record", "--wall", "-o", "job", "--", *command)
    profile = Profile("job")
    assert_blames(profile, time_alone_in("guilty"), innocent_truth=time_alone_in("innocent"))
    sonde("merge", "-o", "merged.sonde", "job")
    assert Profile("merged.sonde").stacks(*CAUSED) == profile.stacks(*CAUSED)


@statistical
def test_the_gil_is_waited_for_where_it_is_held():
    script = """
import threading, time
def guilty():
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        for _ in range(20000): pass
def innocent():
    while holder.is_alive(): time.sleep(0.001)
holder = threading.Thread(target=guilty)
holder.start()
innocent()
"""
    profile = record(sys.executable, "-c", script, options=["--wall"])
    waited = profile.cost("[off-cpu: gil]")
    assert profile.cost("guilty", *CAUSED) > 0.85 * waited > 0
    assert profile.cost("innocent", *CAUSED) < 0.1 * waited


@needs_root
@statistical
def test_a_holder_is_found_in_another_pid_namespace(perf):
    command = ["unshare", "--pid", "--fork", build("causes.c"), "mutex", STEP_MS, STEPS]
    if run(*command[:3], "true", root=True, status=None).returncode:
        pytest.skip("this machine allows no PID namespace")
    profile = record(*command, options=["--wall"], root=True)
    # Only the main thread is joined, so the other is waited for only as a holder.
    others = [cost for stack, cost in profile.stacks(*CAUSED).items() if "start_thread" in stack]
    assert sum(others) > 0.2 * profile.cost("[off-cpu: lock]") > 0


def test_the_summary_leaves_an_idle_pool_out_and_names_the_cause(engine):
    profile = record_causes("pool", engine=engine)
    summary = profile.result.stderr
    assert re.search(r"Idle threads waited .* for work", summary)
    assert re.search(r"Busy threads waited .* locks \d", summary)
    assert re.search(
        r"has no known cause\.\n\ncaused-wait .*inferred cause.*\n.* guilty\n", summary
    )
    assert re.search(r"\[off-cpu: lock\] +in \w*mutex_lock, from take_turns", summary)
    assert profile.cost("await_work") > 10 * profile.cost("guilty")
    assert profile.cost("await_work", *CAUSED) < 0.02 * profile.total(*CAUSED)


def test_it_is_a_metric_in_every_reading_command():
    profile = record_causes("mutex")
    total = profile.total(*CAUSED)
    assert re.search(r"caused-wait: .*, inferred\n", profile.read("report", *CAUSED))
    assert profile.rows()["guilty"]["metrics"]["caused-wait"]["total"] == profile.cost(
        "guilty", *CAUSED
    )
    parts = [profile.report(*CAUSED, "--time", span)["kept"] for span in (":0.1", "0.1:")]
    assert sum(parts) == total and parts[1]
    assert "BURN" in profile.read("annotate", *CAUSED, "work")
    profile.read("export", "-f", "pprof", "-o", "out.pb.gz")
    assert Profile("out.pb.gz").total(*CAUSED) == total
    record_causes("join", name="other.sonde")
    difference = json.loads(sonde("diff", "--json", *CAUSED, profile.path, "other.sonde").stdout)
    assert difference["metric"] == "caused-wait"


def test_a_profile_of_the_first_release_has_it_on_request():
    stored = Profile(ROOT / "tests/stored/wall.profile")
    assert "caused-wait" not in stored.read("report")
    assert "has no known cause" in stored.read("report", *CAUSED)
