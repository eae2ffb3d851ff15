"""Resident memory and I/O in every recording."""

import json
import re
import signal
import subprocess
import time

import pytest
from support import Profile, build, record, sonde, sonde_path, start
from test_view import READY, browse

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


def test_the_commands_own_bytes_count_once_whenever_it_ends(engine):
    for milliseconds in range(10, 60, 5):
        script = f"head -c 5000000 /dev/zero >/dev/null; sleep {milliseconds / 1000}"
        read = record("sh", "-c", script, engine=engine).info["usage"]["read"]
        assert 5 * MILLION <= read < 6 * MILLION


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


def test_the_viewer_draws_the_spread_of_ranks_after_merging_and_filters():
    ranks = [
        start(
            *["env", f"PMI_RANK={rank}", "PMI_SIZE=3", sonde_path(), "record", "-o", "job"],
            *[build("resources.c"), "plateau", 20],
        )
        for rank in range(3)
    ]
    for rank in ranks:
        rank.communicate()
    sonde("merge", "-o", "job.sonde", "job")
    sonde("view", "-o", "page.html", "job.sonde")
    sonde("view", "-o", "rank.html", "--rank", 1, "--time", "0.3:", "job.sonde")
    # What the first two gauges say as the pointer moves along them.
    (memory, reading), (one_memory, *_) = browse(
        f"""const pages = [];
        for (const name of ["page.html", "rank.html"]) {{
            await page.goto(new URL(name, page.url()).href); {READY}
            pages.push(await page.$eval("#overview", (canvas) => [30, 52].map((down) =>
                Array.from({{length: canvas.clientWidth - 266}}, (_, x) => {{
                    const {{left, top}} = canvas.getBoundingClientRect();
                    canvas.onmousemove({{clientX: left + 250 + x, clientY: top + down}});
                    return document.getElementById("tip").textContent;
                }}))));
        }}
        return pages;"""
    )
    spread = (
        r"resident memory of 3 ranks: least 2\d\.\d MB, mean 4\d\.\d MB, most 6\d\.\d MB in rank 2"
    )
    assert any(re.fullmatch(spread, text) for text in memory), set(memory)
    assert any(re.match(r"read .*[1-9].* [MG]B/s", text) for text in reading), set(reading)
    assert one_memory[0] == "resident memory"
    assert any(re.fullmatch(r"resident memory 4\d\.\d MB in rank 1", text) for text in one_memory)
