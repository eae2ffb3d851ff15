"""Resident memory and I/O in every recording."""

import json
import re
import signal
import subprocess
import time

import pytest
from support import Profile, build, record, sonde, sonde_path, start

MILLION = 10**6
# The program's own code, stack and libraries; and what the loader and libsonde.so read.
BASE_MEMORY = 8 * MILLION
BASE_READING = 200_000


def assert_usage(usage, peak, read, written):
    assert 0 <= usage["peak_resident"] - peak * MILLION < BASE_MEMORY
    assert 0 <= usage["read"] - read * MILLION < BASE_READING
    assert usage["written"] == written * MILLION


def has_reading(path):
    return '"usage"' in sonde("info", "--json", path, status=None).stdout


def test_a_brief_peak_and_the_last_bytes_are_counted(engine):
    profile = record(build("resources.c"), "brief_peak", engine=engine)
    assert_usage(profile.info["usage"], peak=60, read=30, written=20)
    line = r"Peak resident memory 6\d\.\d MB +read 30\.\d MB +written 20\.0 MB"
    assert re.search(line, profile.result.stderr) and re.search(line, profile.read("info"))


@pytest.mark.parametrize("words", [[], ["unwaited"]])
def test_each_child_counts_once(engine, words):
    usage = record(build("resources.c"), "children", *words, engine=engine).info["usage"]
    assert_usage(usage, peak=30, read=30, written=15)
    assert 0 <= usage["peak_resident_total"] - 90 * MILLION < 4 * BASE_MEMORY


def test_attaching_counts_only_the_io_that_follows(perf):
    with start(build("resources.c"), "waiting", stdin=subprocess.PIPE) as program:
        program.stdout.readline()
        with start(sonde_path(), "record", "-o", "out.sonde", "-p", program.pid) as recorder:
            while not has_reading("out.sonde"):
                assert recorder.poll() is None
                time.sleep(0.1)
            print(file=program.stdin, flush=True)
            program.stdout.readline()
            recorder.send_signal(signal.SIGINT)
    usage = Profile("out.sonde").info["usage"]
    assert (usage["read"], usage["written"]) == (7 * MILLION + 1, 1)
    assert 0 <= usage["peak_resident"] - 20 * MILLION < BASE_MEMORY


def test_merged_runs_add_their_io_and_not_their_memory():
    for size in (20, 30):
        record(build("resources.c"), "plateau", size, name=f"{size}.sonde")
    sonde("merge", "-o", "both.sonde", "20.sonde", "30.sonde")
    usage = Profile("both.sonde").info["usage"]
    assert_usage(usage, peak=30, read=50, written=0)
    assert usage["peak_resident_total"] < 30 * MILLION + BASE_MEMORY


def test_stat_gives_the_peak():
    command = ["-e", "cpu-time", "--", build("resources.c"), "brief_peak"]
    assert re.search(r"Peak resident memory 6\d\.\d MB", sonde("stat", *command).stderr)
    peak = json.loads(sonde("stat", "--json", *command).stderr)["peak_resident"]
    assert 0 <= peak - 60 * MILLION < BASE_MEMORY


def test_sondes_own_size_is_not_given_as_a_tiny_programs_peak():
    program = build("resources.c", "-static")
    assert "Peak resident memory at most" in sonde("stat", program, status=98).stderr
