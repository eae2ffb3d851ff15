"""Counting, and targets other than a command."""

import contextlib
import csv
import errno
import io
import json
import os
import pathlib
import re
import signal
import time

import pytest
from support import Profile, build, needs_root, run, sonde, sonde_path, start, statistical, tool

pytestmark = pytest.mark.usefixtures("perf")


def counts(*words, **options):
    return {
        event["name"]: event
        for event in json.loads(sonde("stat", "--json", *words, **options).stderr)["events"]
    }


def counted():
    return build("counted.c", "-no-pie")


def test_defaults_and_exit_status():
    result = sonde("stat", "sh", "-c", f"{build('shares.c')} split; echo out; exit 5", status=5)
    assert result.stdout == "out\n"
    assert re.search(r"4\d\d ms +cpu-time .* CPUs in use", result.stderr)
    assert "page-faults" in result.stderr and "context-switches" in result.stderr


def test_counts_agree_with_the_program_and_with_perf():
    ours = counts("-e", "page-faults:u", build("shares.c"), "faults")["page-faults:u"]
    assert 100000 <= ours["count"] < 100300 and ours["running"] == 1.0
    tool("perf", "stat", "-x,", "-o", "theirs", "-e", "page-faults:u", build("shares.c"), "faults")
    assert ours["count"] == pytest.approx(
        int(pathlib.Path("theirs").read_text().splitlines()[-1].split(",")[0]), abs=20
    )


def test_a_breakpoint_counts_each_write():
    address = re.search(r"(\w+) B watched", tool("nm", counted()))[1]
    name = f"mem:0x{address}/8:w"
    assert counts("-e", name, counted(), "writes")[name]["count"] == 1234


def test_by_thread_keeps_each_threads_own_count():
    events = json.loads(
        sonde(
            "stat",
            "--json",
            "--by",
            "thread",
            "-e",
            "minor-faults,CPUTIME",
            counted(),
            "fault_in_threads",
        ).stderr
    )["events"]
    faults = {
        event["thread"]: event["count"] for event in events if event["name"] == "minor-faults"
    }
    assert faults == {
        "counted": pytest.approx(60, abs=59),
        "1000": pytest.approx(1010, abs=10),
        "3000": pytest.approx(3010, abs=10),
    }


def test_by_cpu_as_csv():
    cpu = max(os.sched_getaffinity(0))
    run(
        "taskset",
        "-c",
        cpu,
        sonde_path(),
        "stat",
        "--csv",
        "-o",
        "out.csv",
        "--by",
        "cpu",
        "-e",
        "page-faults",
        build("shares.c"),
        "faults",
    )
    rows = {
        int(row["cpu"]): int(row["count"])
        for row in csv.DictReader(io.StringIO(pathlib.Path("out.csv").read_text()))
    }
    assert rows.pop(cpu) > 100000 and not any(rows.values())


def test_intervals_add_up_to_the_total():
    def series(*options):
        lines = sonde(
            "stat",
            "--json",
            "--interval",
            "0.1",
            *options,
            "-e",
            "page-faults",
            build("shares.c"),
            "faults",
        ).stderr.splitlines()
        return [json.loads(line)["events"][0]["count"] for line in lines]

    parts, running = series(), series("--cumulative")
    assert len(parts) >= 3 and sum(parts) == pytest.approx(100100, abs=100)
    assert running == sorted(running) and running[-1] == pytest.approx(100100, abs=100)


def test_repeat_gives_the_mean_and_the_spread():
    script = f"echo >> runs; exec {counted()} fault $(($(wc -l < runs) * 10000))"
    event = counts("--repeat", 3, "-e", "page-faults", "sh", "-c", script)["page-faults"]
    assert event["count"] == pytest.approx(20300, abs=300) and event["deviation"] == pytest.approx(
        10000, rel=0.01
    )


def test_a_mean_that_rounds_to_zero_still_has_its_spread():
    address = re.search(r"(\w+) [tT] writes\n", tool("nm", counted()))[1]
    script = f"[ -e once ] || {{ touch once; exec {counted()} writes; }}"
    result = sonde("stat", "--repeat", 4, "-e", f"mem:0x{address}:x", "sh", "-c", script)
    assert re.search(r" 0 +± 200.0% +mem:", result.stderr)


def test_where_perf_is_denied_getrusage_still_counts():
    denied = [build("launcher.c"), "deny_perf", errno.EPERM, sonde_path(), "stat"]
    result = json.loads(run(*denied, "--json", counted(), "fault", 5000).stderr)
    assert {event["name"]: event["count"] for event in result["events"]}[
        "page-faults"
    ] == pytest.approx(5100, abs=100)
    assert (
        "getrusage" in result["note"]
        and "seccomp" in run(*denied, "-e", "cycles", "true", status=125).stderr
    )


@contextlib.contextmanager
def running(scenario):
    with start(counted(), scenario) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield process
        finally:
            process.kill()


@pytest.fixture
def crowd():
    """600 threads that wake when told to, while more are being born."""
    with running("crowd") as process:
        yield process


def attach(program, command, *words):
    """Measures into the file `out`, whose first bytes show that measuring has begun."""
    out = pathlib.Path("out")
    out.unlink(missing_ok=True)
    limited = ["prlimit", "--nofile=256:", sonde_path()]
    recorder = start(*limited, command, "-o", out, *words, "-p", program.pid)
    while not (out.exists() and out.stat().st_size):
        assert recorder.poll() is None, recorder.stderr.read()
        time.sleep(0.005)
    program.send_signal(signal.SIGUSR1)
    assert program.stdout.readline() == "done\n"
    recorder.send_signal(signal.SIGINT)
    complaint = recorder.communicate(timeout=60)[1]
    assert recorder.returncode == 0, complaint
    assert program.poll() is None
    return out


def faults_after_attaching(program):
    out = attach(program, "stat", "--json", "-I", 0.01, "--cumulative", "-e", "minor-faults")
    return json.loads(out.read_text().splitlines()[-1])["events"][0]["count"]


def test_attaching_samples_every_thread_once(crowd):
    profile = Profile(attach(crowd, "record", "-e", "minor-faults@10"))
    assert profile.info["lost"] == 0 and profile.info["threads"] > 600
    costs = [
        row["total"]
        for row in profile.report("--by", "thread,function")["rows"]
        if row["name"] == "member"
    ]
    assert (
        len(costs) > 600
        and max(costs) < 160
        and sum(costs) == pytest.approx(100 * len(costs), rel=0.15)
    )
    profile.assert_rooted("start_thread", "member")


def test_attaching_counts_present_and_future_threads(crowd):
    assert faults_after_attaching(crowd) == pytest.approx(800 * 100.5, rel=0.02)


def test_attaching_to_a_thread_as_it_starts_others_loses_none_of_its_count():
    """Events that are enabled after they were opened lose it all, one time in twenty."""
    for _ in range(30):
        with running("breeds") as program:
            assert faults_after_attaching(program) >= 1000


def test_attaching_under_a_low_limit_names_it(crowd):
    result = run(
        "prlimit",
        "--nofile=256",
        sonde_path(),
        "record",
        "--duration",
        1,
        "-p",
        crowd.pid,
        status=125,
    )
    assert "limit of 256 open files" in result.stderr and not list(pathlib.Path().glob("*.sonde"))


@statistical
def test_attaching_ends_with_the_process_and_sees_its_waits():
    program = start("sh", "-c", f"sleep 0.7; exec {build('shares.c')} split")
    while pathlib.Path(f"/proc/{program.pid}/comm").read_text() != "sh\n":
        time.sleep(0.005)
    summary = sonde("record", "--wall", "-o", "out.sonde", "-p", program.pid).stderr
    assert program.wait() == 0 and re.search(r"CPU .* blocked", summary)
    profile = Profile("out.sonde")
    profile.assert_rooted("main", "split", "heavy", "three_quarters")
    assert profile.cost("[off-cpu: join]") > 300000 and profile.total(
        "--metric", "cpu-time"
    ) == pytest.approx(400000, rel=0.1)


def test_what_cannot_be_attached_to_says_why():
    assert "no process" in sonde("record", "-p", 4194303, status=125).stderr
    assert (
        "preload engine can only"
        in sonde("record", "--engine", "preload", "-p", os.getpid(), status=125).stderr
    )


@needs_root
def test_another_users_process_is_refused():
    assert "not permitted" in sonde("stat", "-p", os.getpid(), status=125).stderr
