"""`sonde record --memory`, on programs whose use of the heap is known."""

import glob
import json
import mmap
import os
import pathlib
import re
import subprocess
import time

import pytest
from support import PROGRAMS, Profile, build, record, run, sonde, sonde_path, start, tool
from test_view import READY, TABLE, browse, go_to, view

METRICS = ["allocated-bytes", "allocations", "peak-bytes", "unfreed-bytes"]
ALLOCATORS = {
    "glibc": None,
    "jemalloc": "libjemalloc.so.2",
    "tcmalloc": "libtcmalloc_minimal.so.4",
    "mimalloc": "libmimalloc.so.2",
}


def heap():
    return build("heap.c")


def measure(*command, options=(), **settings):
    return record(*command, options=["--memory", *options], **settings)


def costs(profile, name, *options):
    """Bytes and calls allocated, bytes at the peak and bytes unfreed, with the callees'."""
    metrics = profile.rows(*options)[name]["metrics"]
    return [metrics[metric]["total"] for metric in METRICS]


def library(allocator):
    found = glob.glob(f"/usr/lib/*/{ALLOCATORS[allocator]}")
    return found[0] if found else pytest.skip(f"{allocator} is not installed")


def preloading(allocator):
    return ["env", f"LD_PRELOAD={library(allocator)}"] if ALLOCATORS[allocator] else []


@pytest.mark.parametrize("chosen", ["auto", "preload"])
def test_a_small_program_is_exact_by_function_and_line(chosen):
    profile = measure(heap(), "small", engine=chosen)
    assert costs(profile, "leak") == [100333, 101, 100333, 100333]
    assert costs(profile, "spike") == [5000000, 2, 5000000, 0]
    assert costs(profile, "churn") == [20000, 500, 0, 0]
    report = profile.report("--metric", "unfreed-bytes", "--by", "line")
    row = next(row for row in report["rows"] if row["name"] == "inlined_leak")
    source = (PROGRAMS / "heap.c").read_text().splitlines()
    assert "the inlined leak" in source[row["line"] - 1]
    assert (row["self"], row["self_margin"], report["margin"]) == (333, 0, 0)
    profile.assert_rooted("main", ..., "spike", options=("--metric", "peak-bytes"))
    assert profile.report("--metric", "cpu-time")["unit"] == "us"

    summary = profile.result.stderr
    assert re.search(r"(?m)^Peak +5.1 MB +exact .*\n +3.0 MB +exact +58.8% +spike +heap.c", summary)
    assert re.search(r"(?m)^Allocated +5.1 MB +exact +in 603 calls", summary)
    assert re.search(r"(?m)^Never freed +100 KB +exact\n +100 KB +exact +99.7% +leak", summary)
    assert len(summary.splitlines()) <= 30


def test_the_summary_compares_the_heap_with_resident_memory():
    summary = measure("dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1").result.stderr
    assert re.search(r"peak is 9\d\.\d% of the peak resident memory", summary), summary


def test_the_event_memleak_is_the_option_and_only_record_takes_it():
    profile = record(heap(), "small", options=["-e", "memleak"])
    assert costs(profile, "spike")[0] == 5000000
    assert "sonde record" in sonde("stat", "-e", "MEMLEAK", "true", status=125).stderr
    assert "--engine perf" in measure("true", engine="perf", status=125).result.stderr


def test_other_recordings_have_no_allocator_wrappers():
    for folder, is_wrapped in (("", False), ("sonde/io", False), ("sonde/memory", True)):
        symbols = tool("nm", "-D", sonde_path().parent.parent / "lib" / folder / "libsonde.so")
        assert (" T malloc\n" in symbols) == is_wrapped


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_each_kind_of_call_counts_once(allocator):
    profile = measure(*preloading(allocator), heap(), "families")
    assert costs(profile, "aligned")[::3] == [3632, 632]
    assert costs(profile, "copies_text")[::3] == [17, 12]
    assert costs(profile, "reallocates")[::3] == [1000765, 700]
    assert profile.report("--metric", "peak-bytes")["total"] < 1200000

    plugin = build("heap_new.cpp", "-shared", "-fPIC", "-DPLUGIN", name="libnews.so")
    profile = measure(*preloading(allocator), build("heap_new.cpp"), plugin)
    assert costs(profile, "news")[:2] == [8 + 100 + 1280 + 30 + 2560, 5]
    assert profile.rows("--metric", "unfreed-bytes")["news"]["self"] == 30 + 2560
    assert costs(profile, "plugin_starts")[::3] == [5321, 4321]


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])
def test_bad_alloc_passes_and_extensions_are_there_only_with_their_allocator(allocator):
    settings = preloading(allocator)
    thrown = measure(*settings, build("heap_new.cpp"), "libm.so.6", "fail")
    assert thrown.result.stdout == "bad_alloc\n"
    profile = measure(*settings, heap(), "uses_jemalloc")
    assert profile.result.stdout == ("found\n" if settings else "absent\n")
    own = profile.rows("--metric", "allocated-bytes")["uses_jemalloc"]["metrics"]
    assert [own[name]["self"] for name in METRICS[::3]] == ([2110, 2000] if settings else [0, 0])


def test_a_linked_allocator_and_a_constructor_that_runs_before_the_library():
    linked = build("heap_new.cpp", "-Wl,-z,now,--no-as-needed", library("jemalloc"))
    assert costs(measure(linked), "news")[::3] == [3978, 2590]
    plugin = build("heap_new.cpp", "-shared", "-fPIC", "-DPLUGIN", name="libnews.so")
    profile = measure(build("heap_new.cpp", "-Wl,--no-as-needed", plugin))
    assert costs(profile, "plugin_starts")[::3] == [5321, 4321]


def test_an_allocator_that_cannot_be_seen_is_named():
    profile = measure(build("heap.c", "heap_own.c", "-fno-builtin", name="own"), "small")
    warning = "The allocator in own cannot be seen"
    assert warning in profile.result.stderr and "exact" not in profile.result.stderr
    assert warning in profile.read("report", "--metric", "peak-bytes")
    gate = ["diff", "--fail-above", "5", "--metric", "peak-bytes", profile.path, profile.path]
    assert "cannot be seen" in sonde(*gate, status=None).stderr
    assert "in heap cannot be seen" in measure(heap(), "has_prefixed_allocator").result.stderr


def test_a_stopped_recorder_holds_the_program_up_only_briefly():
    script = 'kill -STOP $PPID; "$0" large; echo $?; kill -CONT $PPID'
    assert measure("sh", "-c", script, heap(), engine="preload").result.stdout == "0\n"


def test_fortran_rust_and_python():
    assert costs(measure(build("heap.f90")), "heap", "--ignore", "gfortran")[::3] == [12000, 4000]
    assert costs(measure(build("heap.rs")), "allocates")[::3] == [12000, 4000]
    pathlib.Path("script.py").write_text(
        "def load():\n    return bytes(30_000_000)\ndef main():\n    load()\nmain()\n"
    )
    profile = measure("/usr/bin/python3", "script.py")
    assert costs(profile, "load")[2:] == [pytest.approx(30_000_000, abs=100), 0]
    assert profile.through("load", "--metric", "peak-bytes").popitem()[0][-2:] == ("main", "load")
    assert re.search(r"30.0 MB .* load +script.py:2", profile.result.stderr)


def test_the_programs_own_mappings_with_parts_unmapped_and_moved():
    profile = measure(heap(), "mappings")
    assert costs(profile, "maps") == [100 * mmap.PAGESIZE, 1, *[65 * mmap.PAGESIZE] * 2]
    assert costs(profile, "remaps") == [50 * mmap.PAGESIZE, 1, *[50 * mmap.PAGESIZE] * 2]
    assert "maps_no_memory" not in profile.through("main", "--metric", "allocations").popitem()[0]
    assert profile.report("--metric", "allocations")["total"] == 2


@pytest.mark.parametrize("chosen", ["auto", "preload"])
def test_threads_forks_and_an_exec(chosen):
    profile = measure(heap(), "tasks", engine=chosen, options=["--io"])
    assert costs(profile, "hands_over")[::3] == [301 * 5000, 5000]
    assert costs(profile, "frees_and_leaks") == [300 * 77, 300, 0, 300 * 77]
    assert costs(profile, "in_child") == [3 * 999, 3, 0, 3 * 999]
    assert costs(profile, "spike")[2] == 5000000
    assert profile.info["threads"] == 304
    rows = profile.report("--by", "process", "--metric", "unfreed-bytes")["rows"]
    child = next(row["pid"] for row in rows if row["self"] == 999)
    assert costs(profile, "in_child", "--process", child)[2] == 999


def test_each_rank_has_its_own_peak():
    for rank, count in enumerate([100, 300]):
        place = {"OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_SIZE": 2}
        measure(heap(), "hoard", count, name="job", env=place)
    sonde("merge", "-o", "merged.sonde", "job")
    for path in ("job", "merged.sonde"):
        rows = Profile(path).report("--metric", "peak-bytes", "--by", "rank")["rows"]
        assert {row["rank"]: row["self"] for row in rows if "rank" in row} == {0: 1e5, 1: 3e5}


def test_a_large_program_is_within_its_margins():
    """Three margins are six deviations."""
    profile = measure(heap(), "large")
    for metric, name, truth in [
        ("allocated-bytes", "queue", 1_500_000_000),
        ("allocated-bytes", "even_calls", 24_000_000),
        ("allocated-bytes", "odd_calls", 3_000_000_000),
        ("allocations", "even_calls", 1_000_000),
        ("peak-bytes", "hoard", 20_000_000),
        ("unfreed-bytes", "hoard", 20_000_000),
    ]:
        row = profile.rows("--metric", metric)[name]
        assert 0 < row["total_margin"] and abs(row["total"] - truth) <= 3 * row["total_margin"]
    assert costs(profile, "queue")[3] == 0
    assert os.path.getsize(profile.path) < 3_000_000


@pytest.mark.parametrize("chosen", ["auto", "preload"])
def test_a_killed_program_shows_what_was_live(chosen):
    profile = measure(heap(), "is_killed", engine=chosen, status=None)
    assert "SIGKILL" in profile.result.stderr
    assert costs(profile, "hoard") == [5000000, 50, 5000000, 5000000]


def test_so_does_one_that_is_killed_with_its_recorder():
    def live_blocks():
        export = ["export", "-f", "folded", "--metric", "unfreed-bytes", "cut.sonde"]
        return sonde(*export, status=None).stdout

    words = [sonde_path(), "record", "--memory", "-o", "cut.sonde", "--", heap(), "waits"]
    with start(*words, stdin=subprocess.PIPE, start_new_session=True) as recorder:
        deadline = time.monotonic() + 60
        while "hoard" not in (live := live_blocks()) or "spike" in live:
            assert time.monotonic() < deadline
            time.sleep(0.3)
        os.killpg(recorder.pid, 9)
    profile = Profile("cut.sonde")
    assert not profile.info["finished"]
    assert costs(profile, "hoard")[2:] == [5000000, 5000000]
    assert costs(profile, "spike")[2:] == [5000000, 0]


def moment_of(profile, name):
    """When a function first allocated, in seconds."""
    script = profile.read("export", "-f", "perf-script", "--metric", "allocations", "--focus", name)
    return float(re.search(r" (\d+\.\d+):", script)[1])


def test_any_moment_can_be_seen_in_reports_and_on_the_timeline():
    profile = measure(heap(), "phases")
    second = moment_of(profile, "second_phase")

    def held(metric, span):
        rows = profile.rows("--metric", metric, "--time", span).values()
        return {row["name"]: row["self"] for row in rows if row["self"]}

    assert held("peak-bytes", "0:") == {"hoard": 1000000, "first_phase": 9000000}
    assert held("peak-bytes", f"{second - 0.1:f}:{second - 0.09:f}") == {"hoard": 1000000}
    assert held("peak-bytes", f"{second - 0.1:f}:") == {"hoard": 1000000, "second_phase": 2000000}
    assert held("unfreed-bytes", f"{second - 0.1:f}:") == {"second_phase": 2000000}
    first = moment_of(profile, "first_phase")
    assert held("unfreed-bytes", f":{first + 0.1:f}") == {"hoard": 1000000, "first_phase": 9000000}

    view("--metric", "peak-bytes", profile.path)
    whole, late = browse(
        f"""{READY} await page.click("#view-flat"); const whole = await {TABLE};
        {go_to(f"page.html#view=flat&time={second - 0.1:f}:9999")}
        return [whole, await {TABLE}];"""
    )
    assert {row[0]: row[1] for row in whole if row[1]} == held("peak-bytes", "0:")
    assert {row[0]: row[1] for row in late if row[1]} == {"hoard": 1e6, "second_phase": 2e6}


def test_the_gate_judges_bytes():
    for count in (0, 100, 104, 120):
        measure(heap(), "hoard", count, name=f"{count}.sonde")
    measure(heap(), "pairs", 10, name="tidy.sonde")

    def gate(before, after, metric="unfreed-bytes"):
        words = ["--fail-above", "10", "--metric", metric, f"{before}.sonde", f"{after}.sonde"]
        return sonde("diff", *words, status=None)

    assert gate(100, 104).returncode == gate(120, 100).returncode == 0
    assert gate("tidy", "tidy").returncode == gate(100, "tidy").returncode == 0
    for metric in METRICS:
        assert "hoard is 20.0% larger" in gate(100, 120, metric).stderr
    assert gate("tidy", 100).returncode == gate(100, 120).returncode != 0
    assert "no allocations" in gate(100, 0).stderr


def test_pprof_reads_a_heap_profile_and_every_export_has_the_metrics():
    profile = measure(heap(), "small")
    sonde("export", "-f", "pprof", "-o", "heap.pb.gz", profile.path)
    for option, name, cost in [
        ("-inuse_space", "leak", "100333B"),
        ("-inuse_objects", "leak", "101"),
        ("-alloc_space", "spike", "5000000B"),
        ("-alloc_objects", "churn", "500"),
    ]:
        words = ["-symbolize=none", "-top", "-unit=B", option, "heap.pb.gz"]
        text = tool("go", "tool", "pprof", *words, env={"HOME": os.getcwd()})
        assert re.search(rf"(?m) {cost}B? +\S+% +{name}$", text), text
    for kind in ("folded", "csv", "callgrind", "firefox", "svg"):
        assert "spike" in profile.read("export", "-f", kind, "--metric", "peak-bytes", "-o", "-")
    assert "calloc(3, 1000000)" in profile.read("annotate", "--metric", "peak-bytes", "spike")


def test_the_heap_leads_what_is_read_and_fits_beside_its_source():
    profile = measure(heap(), "small")
    assert profile.report()["metric"] == "peak-bytes"
    assert profile.report("--view", "ranks")["metric"] == "cpu-time"
    report = profile.read("report")
    assert "spike" in report and "churn" not in report
    assert "churn" in profile.read("report", "-n", "0")
    listing = profile.read("annotate")
    assert re.search(r"(?m)^ *self +total +line$", listing) and "calloc(3, 1000000)" in listing


def test_it_agrees_with_massif():
    run("valgrind", "--tool=massif", "--peak-inaccuracy=0", "--massif-out-file=m", heap(), "small")
    peak = max(map(int, re.findall(r"mem_heap_B=(\d+)", pathlib.Path("m").read_text())))
    report = measure(heap(), "small").read("report", "--json", "--metric", "peak-bytes")
    assert json.loads(report)["total"] == peak
