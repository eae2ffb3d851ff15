"""Waiting time, and switching sampling off and on."""

import os
import re

import pytest
from support import (
    Profile,
    Session,
    build,
    has_run,
    record,
    require,
    run,
    sonde_path,
    statistical,
    tool,
)


@pytest.fixture(autouse=True)
def can_read_waits():
    require("wall")


def microseconds_printed(profile):
    return [float(word) * 1000 for word in profile.result.stdout.split()]


@statistical
@pytest.mark.parametrize(
    "flags, unit",
    [
        ("-O2", 20),
        ("-O0", 20),
        ("-fno-omit-frame-pointer", 20),
        ("-O2", 0.015),
        ("-fno-omit-frame-pointer", 0.015),
    ],
)
def test_each_wait_has_its_share_under_the_call_that_waited(engine, flags, unit):
    profile = record(
        build("waits.c", flags), "spin_sleep_lock", unit, engine=engine, options=["--wall"]
    )
    spin, sleep, lock, _, cpu_in_sleep, cpu_in_lock, runnable = microseconds_printed(profile)
    subject = ("--thread", "subject")
    assert profile.total(*subject) == pytest.approx(spin + sleep + lock, rel=0.04)
    error = (0.1 if unit < 1 else 0.04) * (spin + sleep + lock)
    # Waiting for a CPU may go under no function, and never under another. So may the system time of
    # going to sleep and waking, but a timer that expires then can also fire late, in the spinning.
    for name, least, most in (
        ("does_spin", spin, spin + cpu_in_sleep + cpu_in_lock),
        ("does_sleep", sleep - cpu_in_sleep, sleep),
        ("does_lock", lock - cpu_in_lock, lock),
    ):
        assert least - runnable - error < profile.cost(name, *subject) < most + error
    for caller, wait in (("does_sleep", "[off-cpu: sleep]"), ("does_lock", "[off-cpu: lock]")):
        rooted = [
            cost
            for stack, cost in profile.through(wait, *subject).items()
            if has_run(stack, ["start_thread", "subject", caller])
        ]
        assert sum(rooted) > 0.95 * profile.cost(wait, *subject)
    assert profile.cost("idle") > 200 * 1200000


@statistical
@pytest.mark.parametrize(
    "option", [["--wall"], ["-e", "REALTIME"], ["-e", "wallclock:2000"], ["-e", "FWALLCLOCK"]]
)
def test_io_and_join(engine, option):
    profile = record(build("waits.c"), "reads_then_joins", engine=engine, options=option)
    assert [metric["name"] for metric in profile.info["metrics"]] == [
        "wall-time",
        "cpu-time",
        "caused-wait",
    ]
    for wait in ("[off-cpu: io]", "[off-cpu: join]"):
        profile.assert_rooted("main", "reads_then_joins", ..., wait)
        assert profile.cost(wait) == pytest.approx(300000, rel=0.12)
    assert profile.total("--metric", "cpu-time") < 50000


@statistical
def test_waiting_for_a_cpu(engine):
    profile = record(build("waits.c"), "three_on_one_cpu", engine=engine, options=["--wall"])
    assert profile.cost("[off-cpu: runnable]") == pytest.approx(
        profile.info["times"]["runnable"], rel=0.02
    )
    assert (
        sum(
            cost
            for stack, cost in profile.through("[off-cpu: runnable]").items()
            if "spin" in stack
        )
        > 1000000
    )


@statistical
def test_waiting_for_a_cpu_in_the_kernel_is_not_charged_to_the_last_sample(engine):
    options = ["--wall", "-e", "CPUTIME:u"]
    profile = record(build("waits.c"), "shares_its_cpu", engine=engine, options=options)
    in_computing, in_reading = microseconds_printed(profile)
    runnable = profile.through("[off-cpu: runnable]", "--ignore", "^rival$")
    under_computing = sum(cost for stack, cost in runnable.items() if "computes" in stack)
    # A preemption just after the phase may go to its last sample, and the other way round.
    one_turn = max(in_reading / 10, 10000)
    assert in_computing / 3 - one_turn < under_computing < in_computing + one_turn
    assert sum(runnable.values()) > 0.95 * (in_computing + in_reading)


@statistical
def test_short_sleeps_keep_their_share_among_more_threads_than_can_be_polled(engine):
    profile = record(build("waits.c"), "a_herd", engine=engine, options=["--wall"])
    in_naps, in_dozes, runnable = microseconds_printed(profile)
    assert in_naps * 0.88 - runnable < profile.cost("naps") < in_naps * 1.12
    assert in_dozes * 0.98 - runnable < profile.cost("dozes") < in_dozes * 1.02


@statistical
def test_threads_may_outnumber_the_descriptors(engine):
    script = f"{build('waits.c')} a_crowd; {build('shares.c')} split 100"
    words = ["record", "--wall", "--engine", engine, "-o", "out.sonde", "sh", "-c", script]
    profile = Profile("out.sonde", run("prlimit", "--nofile=200", sonde_path(), *words))
    asleep, _, _ = microseconds_printed(profile)
    assert profile.cost("sleeps_once") == pytest.approx(asleep, rel=0.04)
    profile.assert_rooted("split", "heavy", "three_quarters")


@statistical
def test_no_span_holds_more_of_a_thread_than_its_length(engine):
    profile = record(build("shares.c"), "renames", engine=engine, options=["--wall"])
    tid = profile.report("--by", "thread", "--thread", "parse")["rows"][0]["tid"]
    for start in range(5, 40, 5):
        span = f"{start / 100}:{start / 100 + 0.1}"
        assert profile.total("--thread", tid, "--time", span) == pytest.approx(100000, abs=30000)


@statistical
def test_every_summary_divides_the_threads_time(engine):
    times = record(build("waits.c"), "three_on_one_cpu", engine=engine).info["times"]
    assert times["runnable"] > 1000000 and times["blocked"] > 550000
    profile = record(build("waits.c"), "reads_then_joins", engine=engine)
    assert profile.info["times"]["blocked"] == pytest.approx(1200000, rel=0.1)


def test_a_sync_under_a_lock_is_understood_from_two_summaries(engine):
    assert (
        "add: --wall" in record(build("waits.c"), "syncs_under_a_lock", engine=engine).result.stderr
    )
    summary = record(
        build("waits.c"), "syncs_under_a_lock", engine=engine, options=["--wall"]
    ).result.stderr
    assert re.search(r"\[off-cpu: lock\] +in \w*mutex_lock, from commit", summary)
    assert re.search(r"\[off-cpu: io\] +in \w*(fdatasync|read), from commit", summary), summary


def switches(*flags, compiler=None):
    include = tool(
        "pkg-config",
        "--cflags",
        "sonde",
        env={"PKG_CONFIG_PATH": Session.installed("lib/pkgconfig")},
    )
    return build(
        "switches.c", *include.split(), "-Wall", "-Wextra", "-Werror", *flags, compiler=compiler
    )


@statistical
@pytest.mark.parametrize("flags", [(), ("-DHPCTOOLKIT",)], ids=["sonde", "hpctoolkit"])
@pytest.mark.parametrize("wall", [[], ["--wall"]], ids=["cpu", "wall"])
def test_only_what_is_between_start_and_stop_is_recorded(engine, flags, wall):
    profile = record(switches(*flags), engine=engine, options=["--paused", *wall])
    assert profile.result.stdout == "010\n"
    assert profile.cost("before") == profile.cost("after") == profile.cost("[off-cpu: sleep]") == 0
    assert profile.total("--metric", "cpu-time") == pytest.approx(200000, rel=0.1)
    assert profile.info["times"]["paused"] == pytest.approx(350000, rel=0.1)


@statistical
def test_sampling_is_on_from_the_start_by_default(engine):
    profile = record(switches(), engine=engine)
    assert (
        profile.result.stdout == "110\n"
        and profile.cost("before") > 100000
        and profile.cost("after") == 0
    )


def test_the_calls_do_nothing_unprofiled():
    library = Session.installed("lib")
    assert run(switches()).stdout == "000\n"
    assert (
        run(
            switches(
                "-DHPCTOOLKIT",
                f"-L{library}",
                "-Wl,--no-as-needed",
                "-lsonde",
                f"-Wl,-rpath,{library}",
            )
        ).stdout
        == "000\n"
    )
    assert os.listdir() == []


@pytest.mark.parametrize("language", [["gcc", "-std=c99", "-xc"], ["g++", "-std=c++11", "-xc++"]])
def test_the_header_stands_alone_in_strict_c_and_cpp(language):
    source = (
        "#include <sonde.h>\n"
        "int main(void) { sonde_start(); sonde_stop(); return sonde_is_active(); }\n"
    )
    tool(
        *language,
        "-pedantic",
        "-Wall",
        "-Wextra",
        "-Werror",
        f"-I{Session.installed('include')}",
        "-",
        "-o",
        "strict",
        input=source,
    )
    run("./strict")
