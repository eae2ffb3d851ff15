"""Shares and totals, on programs whose true profile is known."""

import errno
import json
import os
import pathlib
import shutil
import signal
import subprocess

import pytest
from support import (
    Profile,
    build,
    needs_root,
    plugin,
    record,
    run,
    sonde,
    sonde_path,
    start,
    statistical,
    tool,
)


def shares():
    return build("shares.c")


@statistical
def test_shares_are_three_to_one(engine):
    profile = record(shares(), "split", 800, engine=engine)
    profile.assert_share("three_quarters", 0.75)
    profile.assert_rooted("main", "split", "heavy", "three_quarters")
    assert profile.info["engine"] == engine
    assert profile.info["metrics"][0]["total"] == pytest.approx(800000, rel=0.05)


def test_the_total_is_what_the_command_measures_for_itself(engine):
    profile = record(
        "bash", "-c", f"{shares()} half_in_the_kernel; {shares()} threads; times", engine=engine
    )
    seconds = sum(float(word[2:-1]) for word in profile.result.stdout.split())
    assert profile.total() == pytest.approx(seconds * 1e6, rel=0.02)


@statistical
def test_unseen_system_time_is_not_charged_to_a_neighbour(engine):
    profile = record(shares(), "half_in_the_kernel", engine=engine, options=["-e", "CPUTIME:u"])
    profile.assert_share("spin", 0.5)
    profile.assert_share("[kernel]", 0.5, slack=0.05)
    if engine == "perf":
        assert set(profile.through("[kernel]")) == {("[kernel]",)}
        assert "--engine hybrid" in profile.result.stderr
    else:
        profile.assert_share("read_zeroes", 0.5)


@statistical
@pytest.mark.parametrize(
    "scenario, threads, sampled",
    [("short_children", 2001, 0.4), ("short_threads", 2001, 0.25), ("main_leaves_first", 2, 0.9)],
)
def test_all_of_the_time_is_accounted_for(engine, own_clocks, scenario, threads, sampled):
    profile = record(shares(), scenario, engine=engine)
    profile.assert_accounts_for(own_clocks()[-1], sampled=sampled)
    assert profile.info["threads"] == threads and profile.info["lost"] == 0


@statistical
def test_brief_threads_that_wait_for_a_cpu_are_not_taken_for_system_time(perf):
    """Each computes for less than a period, and some live for many."""
    rival = "timeout 0.5 sh -c 'while :; do :; done' &"
    script = f"{rival} {build('advised.c')} brief_threads; wait"
    pinned = ["taskset", "-c", min(os.sched_getaffinity(0)), "sh", "-c", script]
    profile = record(*pinned, engine="perf", options=["-e", "CPUTIME:u"])
    own = ["--process", "^[^ ]*advised"]
    assert profile.cost("[kernel]", *own) < 0.25 * profile.total(*own)


@statistical
def test_children_that_nobody_waits_for_count_in_the_totals(engine, own_clocks):
    profile = record(shares(), "never_waits", engine=engine)
    times = profile.info["times"]
    assert times["user"] + times["system"] == pytest.approx(sum(own_clocks()), rel=0.03)
    profile.assert_accounts_for(sum(own_clocks()), sampled=0.85)


@statistical
def test_a_thread_that_execs_keeps_its_time(engine, own_clocks):
    profile = record(shares(), "a_thread_execs", engine=engine)
    profile.assert_accounts_for(own_clocks()[-1], sampled=0.9)
    assert profile.cost("split") == pytest.approx(200000, rel=0.1)


@statistical
@pytest.mark.parametrize("options", [[], ["--wall"]], ids=["cpu", "wall"])
def test_each_sample_has_the_name_that_its_thread_had_then(engine, options):
    profile = record(shares(), "renames", engine=engine, options=options)
    cpu_of = {
        name: profile.total("--metric", "cpu-time", "--thread", name) for name in ("parse", "load")
    }
    assert cpu_of == pytest.approx({"parse": 300000, "load": 100000}, abs=10000)
    assert profile.cost("parse", "--thread", "parse") == profile.cost("parse")
    assert profile.info["threads"] == 2
    if options:
        assert profile.cost("usleep", "--thread", "idle") == profile.cost("usleep") > 90000


@statistical
def test_each_thread_has_its_own_system_time(engine):
    options = ["-e", "CPUTIME:u"]
    profile = record(shares(), "threads_in_the_kernel", engine=engine, options=options)
    cpu_of = {name: profile.total("--thread", name) for name in ("reads", "mixed")}
    assert cpu_of == pytest.approx({"reads": 400000, "mixed": 200000}, abs=25000)
    assert profile.total() - sum(cpu_of.values()) < 25000


@pytest.mark.parametrize("options", [[], ["--wall"]], ids=["cpu", "wall"])
def test_only_wall_time_pays_for_records_of_context_switches(perf, monkeypatch, options):
    tool("strace", "-V")
    # LeakSanitizer cannot work in a process that is being traced.
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    words = [sonde_path(), "record", "--engine", "perf", *options, "true"]
    run("strace", "-v", "-o", "log", "-e", "perf_event_open", *words)
    log = pathlib.Path("log").read_text()
    assert "PERF_SAMPLE_STACK_USER" in log
    assert ("context_switch=1" in log) == bool(options)


@statistical
def test_the_rate_is_the_one_that_samples_came_at(engine):
    profile = record(shares(), "split", engine=engine)
    (metric,) = profile.info["metrics"]
    assert metric["period"] == pytest.approx(metric["total"] / profile.info["samples"], rel=0.3)


@statistical
def test_a_command_that_outlasts_the_recording_keeps_its_system_time(engine):
    copy = "dd if=/dev/zero of=/dev/null bs=1M"
    script = f"timeout 0.2 {copy}; timeout 0.6 {copy}; true"
    profile = record("sh", "-c", script, engine=engine, options=["--duration", 0.5])
    times = profile.info["times"]
    assert times["system"] > 5 * times["user"]
    assert times["user"] + times["system"] == pytest.approx(profile.total(), rel=0.03, abs=25000)


@pytest.fixture
def server():
    process = start(shares(), "has_workers", stdin=subprocess.PIPE)
    assert process.stdout.readline() == "ready\n"
    yield process
    process.communicate()


def test_attaching_takes_in_the_workers_that_are_there(perf, server):
    sonde("record", "-o", "out.sonde", "-p", server.pid, "--duration", 0.4)
    profile = Profile("out.sonde")
    assert profile.info["processes"] == 3
    profile.assert_rooted("has_workers", ..., "three_quarters")
    profile.assert_rooted("has_workers", ..., "one_quarter")
    sonde("record", "-o", "out.sonde", "-p", server.pid, "--duration", 0.2, "--no-children")
    assert Profile("out.sonde").info["processes"] == 1


def descendants_of(pid):
    children = pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [task for child in children for task in (child, *descendants_of(child))]


def test_a_worker_that_is_named_as_well_counts_once(perf, server):
    workers = descendants_of(server.pid)

    def nanoseconds():
        files = (pathlib.Path(f"/proc/{pid}/schedstat") for pid in workers)
        return sum(int(file.read_text().split()[0]) for file in files)

    before = nanoseconds()
    pids = f"{workers[0]},{server.pid}"
    counts = sonde("stat", "--json", "-e", "task-clock", "-p", pids, "--duration", 0.4).stderr
    (clock,) = json.loads(counts)["events"]
    assert 0.5 < clock["count"] / (nanoseconds() - before) < 1.1


def test_attaching_to_its_own_shell_leaves_sonde_out(perf):
    attach = f"{sonde_path()} record -o out.sonde -p $$ -- sleep 0.3"
    run("sh", "-c", f"{shares()} split 60000 & {attach}; kill $!")
    rows = Profile("out.sonde").report("--by", "command")["rows"]
    assert {row["name"] for row in rows} - {"sh"} == {"shares"}


@statistical
def test_c11_threads_are_sampled(engine):
    profile = record(shares(), "c11_thread", engine=engine)
    profile.assert_rooted("start_thread", "c11_worker", "spin")
    assert profile.cost("spin") > 170000


def test_a_thread_that_the_preload_engine_misses_is_explained():
    profile = record(shares(), "libcs_own_thread", engine="preload")
    assert "as in libc's own threads" in profile.result.stderr
    assert profile.cost("[unsampled]") > 280000


@needs_root
def test_a_setuid_program_that_perf_lets_go_of_is_explained(perf):
    if os.statvfs(".").f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder is mounted nosuid")
    shutil.copy(shares(), "setuid")
    os.chown("setuid", 65533, 65533)
    os.chmod("setuid", 0o4755)
    profile = record("./setuid", "split", engine="perf")
    assert "as in setuid programs" in profile.result.stderr and "short" not in profile.result.stderr
    assert profile.cost("[unsampled]") > 380000


@statistical
@needs_root
@pytest.mark.parametrize("offset", [-5, 1000])
def test_a_recording_in_a_time_namespace_has_the_right_times(engine, offset):
    shifted = ["unshare", "--time", "--fork", "--monotonic", offset]
    if run(*shifted, "true", root=True, status=None).returncode:
        pytest.skip("a time namespace cannot be made here")
    script = f"sleep 0.3; exec {shares()} split"
    words = ["record", "--engine", engine, "-o", "out.sonde", "sh", "-c", script]
    run(*shifted, sonde_path(), *words, root=True)
    profile = Profile("out.sonde", root=True)
    assert profile.cost("split", "--time", "0.3:60") == profile.cost("split") > 350000


@statistical
def test_the_preload_engine_samples_short_threads_fairly():
    profile = record(shares(), "short_threads", engine="preload")
    profile.assert_share("short_work", 0.5, of=["short_work", "long_work"], slack=0.04)
    profile.assert_rooted("start_thread", "short_work")


@statistical
def test_recording_ends_with_the_command_and_counts_its_daemon(engine, own_clocks):
    profile = record(shares(), "leaves_a_daemon", engine=engine)
    os.kill(int(profile.result.stdout), signal.SIGKILL)
    assert profile.info["elapsed"] < 10e6 and profile.info["processes"] == 2
    profile.assert_accounts_for(sum(own_clocks()), sampled=0.9)


@statistical
@pytest.mark.parametrize("milliseconds", [1, 10])
def test_work_locked_to_the_clock_is_sampled_fairly(perf, milliseconds):
    profile = record(shares(), "locked_to_the_clock", milliseconds, engine="perf")
    profile.assert_share("tenth", 0.1, of=["tenth", "nine_tenths"], slack=0.01)


@statistical
def test_two_libraries_at_one_address_keep_their_own_names(engine):
    profile = record(shares(), "two_plugins", plugin("plugin_a"), plugin("plugin_b"), engine=engine)
    profile.assert_share("plugin_a", 0.75, of=["plugin_a", "plugin_b"])
    profile.assert_rooted("two_plugins", "run_plugin", "plugin_b")
    workers = {
        row["module"]: row["self"]
        for row in profile.report()["rows"]
        if row["name"] == "hidden_worker"
    }
    assert workers["libplugin_a.so"] <= profile.cost("plugin_a")
    assert workers["libplugin_b.so"] <= profile.cost("plugin_b")


@statistical
def test_records_are_applied_in_time_order_across_cpus(engine):
    profile = record(shares(), "hopping", plugin(), engine=engine)
    profile.assert_rooted("hopping_plugin", "plugin_a", "hidden_worker")
    assert profile.cost("[unknown]") == 0 and profile.cost("plugin_a") > 40000


@statistical
def test_a_stopped_recorder_counts_its_loss_and_recovers_the_mappings(perf, own_clocks):
    profile = record(shares(), "stops_the_recorder", plugin(), engine="perf")
    assert profile.info["lost"] > 100 and profile.cost("[lost]") > 200000
    assert "[lost]" in profile.result.stderr
    profile.assert_rooted("late_plugin", "run_plugin", "plugin_a", "hidden_worker")
    # The plugin has about 400 ms left when the recorder goes on; the rest is lost by design.
    own = own_clocks()[-1]
    profile.assert_accounts_for(own, sampled=200000 / own)


def test_totals_hold_at_the_highest_rate(perf, own_clocks):
    profile = record(shares(), "split", 200, engine="perf", options=["-F", 100000])
    profile.assert_accounts_for(own_clocks()[-1], sampled=0.02)
    assert profile.info["samples"] > 500


@statistical
@pytest.mark.parametrize("event", ["page-faults@97", "page-faults@f2000"])
def test_each_sample_of_an_event_has_its_own_weight(engine, event):
    profile = record(shares(), "faults", engine=engine, options=["-e", f"CPUTIME,{event}"])
    metric = ("--metric", "page-faults")
    assert [entry["name"] for entry in profile.info["metrics"]] == ["cpu-time", "page-faults"]
    assert profile.total(*metric) == pytest.approx(100000, rel=0.05)
    profile.assert_share("many_faults", 0.75, *metric, slack=0.08)


@pytest.mark.parametrize("refusal", [errno.EPERM, errno.EACCES, errno.ENOSYS])
def test_the_preload_engine_takes_over_where_perf_is_denied(refusal):
    denied = [build("launcher.c"), "deny_perf", refusal, sonde_path()]
    result = run(*denied, "record", "-o", "out.sonde", shares(), "split")
    (notice,) = [line for line in result.stderr.splitlines() if line.startswith("sonde:")]
    assert "seccomp" in notice and errno.errorcode[refusal] in notice and "preload" in notice
    Profile("out.sonde").assert_rooted("split", "heavy", "three_quarters")
    assert "seccomp" in run(*denied, "record", "--engine", "perf", "true", status=125).stderr
    assert "--cap-add PERFMON" in run(*denied, "doctor").stdout


def test_recordings_share_what_little_locked_memory_there_is():
    names = [f"{index}.sonde" for index in range(5)]
    limited = ["prlimit", "--memlock=0", sonde_path(), "record", "-o"]
    processes = [start(*limited, name, shares(), "split", 200) for name in names]
    for name, process in zip(names, processes):
        assert process.wait(timeout=60) == 0, process.stderr.read()
        Profile(name).assert_rooted("split", "heavy", "three_quarters")


def test_make_shows_which_source_file_was_slow(engine):
    slow = "".join(
        f"int f{i}(int x) {{ for (int i = 0; i < {i}; i++) x = x * x + i; return x; }}\n"
        for i in range(400)
    )
    pathlib.Path("slow.c").write_text(slow)
    pathlib.Path("quick.c").write_text("int x;\n")
    profile = record("make", "-j2", "CFLAGS=-O2", "quick.o", "slow.o", engine=engine)
    heaviest = profile.report("--by", "process")["rows"][0]
    assert "cc1" in heaviest["name"] and "slow.c" in heaviest["name"]
    assert profile.report("--by", "command")["rows"][0]["name"] == "cc1"
