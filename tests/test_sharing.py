"""What pages and exports hold: no arguments, a wait where it was, and each thread once."""

import json
import os
import pathlib
import re
import shutil

import pytest
from support import TESTS, Profile, build, record, sonde
from test_view import payload, unpacked

SECRET = b"hunter2"


def everything_shared(*options):
    """The bytes of the page and of each export, with the names of their files."""
    found = {}
    for name in sonde("export", "-f", "help").stdout.split():
        sonde("export", "-f", name, "--by", "process", "-o", name, *options, "out.sonde")
        paths = filter(os.path.isfile, [pathlib.Path(name), *pathlib.Path(name).rglob("*")])
        found[name] = b"".join(bytes(path) + unpacked(path.read_bytes()) for path in paths)
    sonde("export", "-f", "folded", "--by", "thread", "-o", "threads", *options, "out.sonde")
    found["threads"] = pathlib.Path("threads").read_bytes()
    for name, words in {
        "page": ["--by", "process"],
        "tracks": [],
        "comparison": ["--diff", "out.sonde"],
    }.items():
        sonde("view", "-o", "page.html", *options, *words, "out.sonde")
        found[name] = payload()
    return found


def test_arguments_are_shared_only_on_request():
    script = f'{build("loops.c")} 20000 "$0"; {build("renamed.c")} "$0"'
    record("sh", "-c", script, "-p=" + SECRET.decode())
    shared = everything_shared("--process", SECRET.decode())
    assert [name for name, data in shared.items() if SECRET in data] == []
    assert b"loops" in shared["page"] and b"cmd: sh\n" in shared["callgrind"]
    asked = everything_shared("--arguments")
    assert all(SECRET in asked[name] for name in ("page", "firefox", "folded", "pprof", "threads"))


def test_a_renamed_thread_is_one_thread():
    profile = record(build("renamed.c"), "first", "second")
    assert {"first", "second"} <= set(profile.rows("--by", "thread"))
    threads = json.loads(profile.read("export", "-f", "firefox"))["threads"]
    assert [thread["name"] for thread in threads if thread["isMainThread"]].count("second") == 1
    assert "first" not in [thread["name"] for thread in threads]
    profile.read("view", "-o", "page.html")
    tracks = re.search(rb'"tracks":(\[.*?\]),"', payload())[1]
    assert b"second" in tracks and b"first" not in tracks
    for options in ([], ["--by", "thread"]):
        profile.read("export", "-f", "hpcrun-flat", "-o", f"flat{len(options)}", *options)
    assert len(os.listdir("flat2")) == len(os.listdir("flat0"))


def moments_of_firefox(profile, *options):
    threads = json.loads(profile.read("export", "-f", "firefox", *options))["threads"]
    return [
        (time * 1000, weight * 1000)
        for thread in threads
        for time, weight in zip(thread["samples"]["time"], thread["samples"]["weight"])
    ]


def moments_of_perf_script(profile, *options):
    text = profile.read("export", "-f", "perf-script", *options)
    rows = re.findall(r"(?m) ([\d.]+): (\d+) wall-time:$", text)
    return [(float(time) * 1e6, int(weight)) for time, weight in rows]


@pytest.mark.parametrize("read", [moments_of_firefox, moments_of_perf_script])
def test_a_wait_is_spread_over_its_span(read):
    profile = Profile(shutil.copy(TESTS / "stored/wall.profile", "wall"))
    moments = read(profile)
    assert sum(weight for _, weight in moments) == pytest.approx(profile.total(), abs=1)
    # Both threads live, and mostly wait, from 50 ms to 100 ms. A slice is 12 ms long.
    inside = sum(weight for time, weight in moments if 50000 < time <= 100000)
    assert inside == pytest.approx(2 * 50000, abs=2 * 12000)
    filtered = read(profile, "--time", "0.05:0.1")
    assert all(50000 <= round(time) <= 100000 for time, _ in filtered)
    total = profile.total("--time", "0.05:0.1")
    assert sum(weight for _, weight in filtered) == pytest.approx(total, abs=1)
