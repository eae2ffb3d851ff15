"""The library preloaded by hand, the launcher, and the flat files."""

import collections
import pathlib
import re
import socket
import struct
import time

import pytest
from support import BUILD, Profile, Session, build, require, run, sonde, statistical, tool

Event = collections.namedtuple("Event", "description period buckets")


def read_flat(path):
    """A second reader, from the format's description: {module: (load address, {name: Event})}."""
    data = path.read_bytes()
    assert data[:24] == b"HPCRUN-FLAT_______01.00l"
    at = 24

    def take(layout):
        nonlocal at
        values = struct.unpack_from(f"<{layout}", data, at)
        at += struct.calcsize(f"<{layout}")
        return values if len(values) > 1 else values[0]

    def text():
        return take(f"{take('I')}s").decode()

    modules = {}
    for _ in range(take("I")):
        name, address, events = text(), take("Q"), {}
        for _ in range(take("I")):
            event, description, period = text(), text(), take("Q")
            buckets = [take("IQ") for _ in range(take("Q"))]
            offsets = [offset for _, offset in buckets]
            assert offsets == sorted(set(offsets)) and all(
                count and offset % 4 == 0 for count, offset in buckets
            )
            events[event] = Event(description, period, buckets)
        modules[name] = (address, events)
    assert at == len(data) and len({tuple(events) for _, events in modules.values()}) <= 1
    return modules


def flat_files(folder="."):
    return sorted(pathlib.Path(folder).glob("*.hpcrun-flat.*"))


def flat_total(name, folder="."):
    events = [events[name] for path in flat_files(folder) for _, events in read_flat(path).values()]
    return sum(count * event.period for event in events for count, _ in event.buckets)


def preloaded(*command, library="libhpcrun-flat.so", status=0, **settings):
    return run(
        *command, env={"LD_PRELOAD": Session.installed(f"lib/{library}"), **settings}, status=status
    )


def launcher(*words, **options):
    return run(Session.installed("bin/hpcrun-flat"), *words, **options)


def the_profile(folder="."):
    (path,) = pathlib.Path(folder).glob("*.sonde")
    return Profile(path)


@statistical
def test_the_histogram_points_at_the_hot_functions(own_clocks):
    program = build("shares.c", "-no-pie")
    assert not preloaded(program, "split", HPCRUN_EVENT_LIST="CPUTIME:2000").stderr
    (path,) = flat_files()
    pid, tid = re.fullmatch(
        rf"shares\.hpcrun-flat\.{socket.gethostname()}\.(\d+)\.0x(\w+)", path.name
    ).groups()
    assert int(pid) == int(tid, 16)
    address, events = read_flat(path)[str(program)]
    period = events["CPUTIME"].period
    assert 2 <= period <= 10  # no shorter than the kernel's tick
    addresses = "".join(
        f"{address + offset + 3:#x}\n" * count for count, offset in events["CPUTIME"].buckets
    )
    functions = collections.Counter(
        tool("addr2line", "-f", "-e", program, input=addresses).split()[::2]
    )
    assert functions["three_quarters"] * period == pytest.approx(300, rel=0.12)
    assert functions["one_quarter"] * period == pytest.approx(100, rel=0.2)
    assert Profile(path).rows()["three_quarters"]["self"] == pytest.approx(300000, rel=0.12)
    the_profile().assert_rooted("split", "heavy", "three_quarters")
    the_profile().assert_accounts_for(own_clocks()[-1], sampled=0.9)


def test_as_libsonde_it_writes_the_profile_alone():
    assert not preloaded(build("harm.c"), "waits_for_all", library="libsonde.so").stderr
    assert not flat_files() and the_profile().info["processes"] == 2


@statistical
def test_the_default_event_is_cycles_or_says_that_it_is_not():
    result = preloaded(build("shares.c"), "split")
    if "CPUTIME" in result.stderr:
        assert flat_total("CPUTIME") == pytest.approx(400, rel=0.1)
    else:
        assert flat_total("PAPI_TOT_CYC") > 1e8


@pytest.mark.parametrize("setting, files", [("0", 3), (" 1 ", 1)])
@statistical
def test_a_file_for_each_thread_or_for_all(setting, files):
    preloaded(
        build("shares.c"),
        "threads",
        HPCRUN_EVENT_LIST="cputime",
        HPCRUN_THREAD=setting,
        HPCRUN_OUTPUT_PATH="new/folder",
    )
    assert len(flat_files("new/folder")) == files
    assert flat_total("CPUTIME", "new/folder") == pytest.approx(400, rel=0.1)


@pytest.mark.parametrize("setting, expected", [("1", 400), ("0", 0)])
@statistical
def test_recursive(setting, expected):
    preloaded(
        "bash",
        "-c",
        f"{build('shares.c')} split; true",
        HPCRUN_EVENT_LIST="CPUTIME",
        HPCRUN_RECURSIVE=setting,
        HPCRUN_OUTPUT="late",
        HPCRUN_OPTIONS="DIR",
    )
    assert flat_total("CPUTIME", "late") == pytest.approx(expected, abs=40)
    assert the_profile("late").info["finished"]


@statistical
def test_a_wall_clock_includes_sleep_and_mixes_with_counters():
    require("perf")
    preloaded(
        "sh",
        "-c",
        f"sleep 0.5; exec {build('shares.c')} faults",
        HPCRUN_EVENT_LIST="WALLCLOCK;page-faults:100",
    )
    assert flat_total("WALLCLOCK") > 1100
    assert flat_total("page-faults") == pytest.approx(100000, rel=0.05)


@pytest.mark.parametrize(
    "flags, low, high",
    [
        ("PAPI_PROFIL_RANDOM:PAPI_PROFIL_BUCKET_32", 250, 345),
        ("papi_profil_weighted", 2000, 102000),
        ("PAPI_PROFIL_COMPRESS,PAPI_PROFIL_POSIX", 370, 420),
    ],
)
@statistical
def test_flags_shape_the_histogram_and_not_the_profile(flags, low, high):
    preloaded(build("shares.c"), "split", HPCRUN_EVENT_LIST="CPUTIME", HPCRUN_EVENT_FLAG=flags)
    assert low < flat_total("CPUTIME") < high
    assert the_profile().total() == pytest.approx(400000, rel=0.05)


@pytest.mark.parametrize(
    "name, value",
    [
        ("HPCRUN_EVENT_LIST", "CPUTIME:0"),
        ("HPCRUN_EVENT_LIST", "nonsense"),
        ("HPCRUN_EVENT_LIST", "context-switches"),
        ("HPCRUN_RECURSIVE", "2"),
        ("HPCRUN_THREAD", "each"),
        ("HPCRUN_DEBUG", "9"),
        ("HPCRUN_EVENT_FLAG", "PAPI_PROFIL_BUCKET_64"),
        ("HPCRUN_OUTPUT_PATH", "/proc/nowhere"),
    ],
)
def test_a_bad_variable_is_named_once_and_the_program_runs(folder, name, value):
    result = preloaded(
        "sh",
        "-c",
        "/bin/echo ran; exit 3",
        status=3,
        **{"HPCRUN_EVENT_LIST": "CPUTIME", name: value},
    )
    assert (
        result.stdout == "ran\n"
        and result.stderr.count(name) == 1
        and "unprofiled" in result.stderr
    )
    assert not list(folder.iterdir())


@statistical
def test_a_killed_program_still_gets_its_files():
    preloaded(build("shares.c"), "ends_by", 9, 300, status=-9, HPCRUN_EVENT_LIST="CPUTIME")
    for _ in range(100):
        if not flat_files():
            time.sleep(0.1)
    assert flat_total("CPUTIME") == pytest.approx(300, rel=0.1)


def test_the_launcher_has_an_option_for_each_variable():
    words = [
        "-e",
        "CPUTIME",
        "-e",
        "REALTIME:4000",
        "-t",
        "all",
        "-r",
        "no",
        "-f",
        "PAPI_PROFIL_POSIX",
        "-o",
        "results",
        "--debug",
        1,
    ]
    assert "saved results/shares-" in launcher(*words, "--", build("shares.c"), "threads").stderr
    (path,) = flat_files("results")
    assert all(list(events) == ["REALTIME", "CPUTIME"] for _, events in read_flat(path).values())
    assert "PAPI_TOT_CYC" in launcher("-l").stdout and "Page faults" in launcher("-L").stdout
    assert "statically linked" in launcher(build("shares.c", "-static"), status=125).stderr
    launcher("no-such-command", status=127)


def test_ranks_with_one_host_name_and_process_id_each_get_a_file():
    preloaded(build("shares.c"), "split", 100, library="libsonde.so")
    ranks = [f"rank-{number}" for number in range(3)]
    tool(BUILD / "tests/make_profile", "--again-as-ranks", the_profile().path, *ranks)
    sonde("export", "-f", "hpcrun-flat", "-o", "flat", *ranks, root=True)
    first, *others = flat_files("flat")
    assert [path.name for path in others] == [first.name + ".1", first.name + ".2"]
    assert all(path.stat().st_size == first.stat().st_size for path in others)


def test_an_export_never_replaces_a_flat_file_and_a_damaged_one_is_named():
    preloaded(build("shares.c"), "split", 100, library="libsonde.so")
    for _ in range(2):
        the_profile().read("export", "-f", "hpcrun-flat", "-o", "flat")
    first, second = flat_files("flat")
    assert second.name == first.name + ".1"
    assert Profile("flat").total() == 2 * Profile(first).total()
    pathlib.Path("cut").write_bytes(first.read_bytes()[:-5])
    assert "damaged hpcrun-flat" in sonde("report", "cut", status=1).stderr
