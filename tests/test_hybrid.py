"""The library beside perf: who samples which thread, and the callers of system time. test_harm.py
shows that it does no harm."""

import os
import pathlib
import re

import pytest
from support import Profile, build, record, run, sonde, sonde_path, statistical

pytestmark = pytest.mark.usefixtures("perf")

# Hides the kernel from perf, whatever this user may see.
USER_ONLY = ["-e", "CPUTIME:u"]
SUGGESTION = "--engine hybrid"


def hybrid(*command, options=(), **settings):
    return record(*command, engine="hybrid", options=[*USER_ONLY, *options], **settings)


def assert_spun(profile, function, milliseconds, *, missed=0):
    """Neither short nor counted twice. The timers also count what a hypervisor takes."""
    assert 0.85 * (milliseconds - missed) < profile.cost(function) / 1000 < 1.25 * milliseconds


@statistical
def test_a_program_that_alternates_each_millisecond_has_its_own_clocks_shares(own_clocks):
    profile = hybrid(build("hybrid.c"), "alternates", 4000)
    clocks = {name: int(time) for name, time in map(str.split, profile.result.stdout.splitlines())}
    assert profile.info["engine"] == "hybrid" and profile.info["stacks"]["truncated"] <= 4
    profile.assert_accounts_for(own_clocks()[-1], sampled=0.95)
    # If its 670 ticks in the kernel fell at random, five sigma would be 6.5 points.
    for name, time in clocks.items():
        assert profile.cost(name) / profile.total() == pytest.approx(
            time / sum(clocks.values()), abs=0.065
        )
    assert profile.info["samples"] > 0.8 * clocks["spin"] / 1000

    calls = {(c["call"], c["caller"]): c["self"] for c in profile.rows()["[kernel]"]["calls"]}
    assert sum(calls.values()) == profile.rows()["[kernel]"]["self"]
    assert calls["read", "load_table"] > 0.2 * profile.total()
    assert calls[None, "touch_pages"] > 0.08 * profile.total()
    for text in (profile.result.stderr, profile.read("report")):
        assert re.search(r"\[kernel\]\n.*% +├─ (read from load_table|in touch_pages itself)", text)
        assert re.search(r"% +├─ read from load_table +hybrid\.c:\d+", text)
    assert SUGGESTION not in profile.result.stderr


@statistical
def test_stacks_of_any_depth_are_whole():
    profile = hybrid(build("births.c"), "goes_6_megabytes_deep")
    profile.assert_rooted("main", "goes_6_megabytes_deep", *["descend"] * 6001, "spin")
    assert profile.cost("goes_6_megabytes_deep") > 750000 and not profile.cost("[lost]")


@statistical
def test_perf_samples_the_programs_that_the_library_stays_out_of():
    static = build("hybrid.c", "-static", name="static")
    script = f"{build('births.c')} starts_thread_directly; {static} handles_sigurg"
    profile = hybrid("sh", "-c", script)
    assert_spun(profile, "hidden_worker", 600, missed=100)
    assert_spun(profile, "before", 200, missed=50)
    assert re.search(r"stayed out of 1 program.*static.*statically", profile.result.stderr, re.S)

    profile = hybrid(static, "reads_then_computes", 0, 200)
    assert_spun(profile, "spin", 200)
    assert profile.info["engine"] == "hybrid" and profile.info["unsampled_programs"] == 1


@statistical
def test_perf_takes_over_a_thread_that_blocks_signals_behind_libcs_back(own_clocks):
    profile = hybrid(build("hybrid.c"), "blocks_signals_directly")
    assert_spun(profile, "before", 200)
    assert_spun(profile, "spin", 800, missed=350)
    assert_spun(profile, "after", 200)
    assert profile.cost("syscall") < 20000
    profile.assert_accounts_for(own_clocks()[-1], sampled=0.65)


@statistical
def test_a_program_with_its_own_use_for_the_signal_keeps_callers_of_system_time(own_clocks):
    profile = hybrid(build("hybrid.c"), "handles_sigurg")
    assert_spun(profile, "before", 200)
    assert_spun(profile, "spin", 300, missed=100)
    assert profile.cost("load_table") > 220000
    profile.assert_accounts_for(own_clocks()[-1], sampled=0.8)


@statistical
def test_perf_takes_over_a_program_that_confines_itself():
    profile = hybrid(build("confined.c"), "with_threads")
    alone = record(build("confined.c"), "with_threads", engine="perf", name="perf.sonde")
    assert "sandboxed" in profile.result.stderr
    assert profile.cost("spin") > 0.6 * alone.cost("spin")


@statistical
def test_threads_that_switch_often_keep_their_time_and_get_the_full_rate_back(own_clocks):
    profile = hybrid(build("hybrid.c"), "switches_often")
    profile.assert_accounts_for(own_clocks()[-1], sampled=0.85)
    assert_spun(profile, "spin", 500)
    # At the ticks alone, there would be a sample for every 4 ms.
    assert profile.info["samples"] > 300 + profile.cost("exchange") / 8000


def test_no_wait_is_interrupted():
    assert hybrid(build("harm.c"), "waits").cost("spin") > 50000


@statistical
def test_a_thread_in_a_crowd_has_whole_stacks():
    profile = hybrid(build("hybrid.c"), "works_in_a_crowd")
    assert_spun(profile, "spin", 300, missed=30)
    assert profile.info["stacks"]["truncated"] < profile.info["samples"] / 4


@statistical
def test_wall_time_has_waits_and_the_callers_of_system_time():
    script = f"{build('hybrid.c')} reads_then_computes 300 100; exec sleep 0.3"
    profile = hybrid("sh", "-c", script, options=["--wall"])
    assert profile.cost("[off-cpu: sleep]") > 250000
    assert profile.cost("load_table") >= profile.cost("load_table", "--metric", "cpu-time") > 220000


@statistical
def test_other_events_stay_with_perf():
    options = ["-e", "page-faults@16"]
    profile = hybrid(build("hybrid.c"), "alternates", 600, options=options)
    faults = ["--metric", "page-faults"]
    assert profile.cost("touch_pages", *faults) > 0.9 * profile.total(*faults)
    assert profile.cost("load_table") > 0.15 * profile.total()


@statistical
def test_each_rank_of_a_job_has_its_system_time():
    pathlib.Path("job").mkdir()
    os.chmod("job", 0o777)
    for rank in range(2):
        command = [build("hybrid.c"), "reads_then_computes", 200, 0]
        place = {"OMPI_COMM_WORLD_RANK": str(rank), "OMPI_COMM_WORLD_SIZE": "2"}
        sonde("record", "--engine", "hybrid", *USER_ONLY, "-o", "job", *command, env=place)
    for rank in range(2):
        assert Profile("job").cost("load_table", "--rank", rank) > 140000


@statistical
def test_top_shows_the_call_that_is_in_the_kernel(terminal):
    program = f"{build('hybrid.c')} reads_then_computes 20000 0"
    terminal.type(f"{sonde_path()} top --engine hybrid {program}; echo status $?", "Enter")
    terminal.wait_for(r"\[kernel\] +read \d\d")
    terminal.type("q")
    terminal.wait_for(r"status \d")


@pytest.mark.parametrize("read_milliseconds, is_suggested", [(12, False), (80, True)])
@statistical
def test_it_is_suggested_where_it_would_place_a_twentieth_more(read_milliseconds, is_suggested):
    command = [build("hybrid.c"), "reads_then_computes", read_milliseconds, 700]
    assert (SUGGESTION in record(*command, options=USER_ONLY).result.stderr) == is_suggested


def test_it_is_not_suggested_for_a_loop_of_short_processes():
    script = "for i in $(seq 400); do /bin/true; done"
    assert "--engine" not in record("sh", "-c", script, options=USER_ONLY).result.stderr


def test_it_is_suggested_for_what_the_library_alone_missed_if_perf_is_allowed():
    static = build("hybrid.c", "-static", name="static")
    words = ["record", "--engine", "preload", "env", static, "reads_then_computes", 0, 200]
    assert SUGGESTION in sonde(*words).stderr
    denied = [build("launcher.c"), "deny_perf", 1, sonde_path()]
    assert SUGGESTION not in run(*denied, *words).stderr
    refusal = run(*denied, "record", "--engine", "hybrid", "true", status=125).stderr
    assert "seccomp" in refusal and "--engine preload" in refusal


def test_a_running_process_is_refused():
    refusal = sonde("record", "--engine", "hybrid", "-p", os.getpid(), status=125).stderr
    assert "can only follow a command" in refusal
