"""Profiles that a release recorded still open, and give the output that is stored beside them.

The programs that they were recorded from exist nowhere, so the output depends on no machine. After
a change that is meant to alter it, run these tests with SONDE_ACCEPT=1 and read the difference.
"""

import gzip
import hashlib
import os
import pathlib
import re
import shutil

import pytest
from support import TESTS, Profile, sonde

STORED = TESTS / "stored"
FOR_ALL = [
    "info",
    "report",
    "report --view top-down --by thread,line --min-share 0",
    "report --view bottom-up",
    "export -f folded --loops",
]
EXPORTS = "pprof firefox callgrind perf-script svg csv hpcrun-flat pmcstat-callgraph".split()
FOR_EACH = {
    "perf": ["report --by module", "report --by loop", "report --by process", "export -f csv"],
    "preload": ["report --by command", "report --thread worker", "export -f callgrind"],
    "wall": ["report --metric cpu-time", "report --view ranks", "report --time 0.05:0.1"],
    "two-metrics": ["report --metric page-faults", "report --by file", "info --json"],
    "ranks": ["report --view ranks", "report --by rank", "report --rank 1"],
    "unfinished": ["report --no-inline"],
}
# These are binary or long, so only a digest of each is stored.
DIGESTED = ["report --json", *(f"export -f {name} -o out" for name in EXPORTS)]


def as_if_by_the_first_release(text):
    """A callgrind file names the release that wrote it."""
    return re.sub(r"(?m)^creator: Sonde \S+", "creator: Sonde 0.1.0", text)


def output_of(command, name):
    words = command.split() + ["--arguments"] * command.startswith("export")
    result = sonde(*words, name, env={"TZ": "UTC", "LC_ALL": "C.UTF-8"})
    return as_if_by_the_first_release(result.stderr + result.stdout)


def digest_of(command, name):
    data = output_of(command, name).encode()
    out = pathlib.Path("out")
    for path in sorted(out.iterdir()) if out.is_dir() else [out] * out.exists():
        written = path.read_bytes()
        if "callgrind" in command:
            written = as_if_by_the_first_release(written.decode()).encode()
        data += gzip.decompress(written) if written.startswith(b"\x1f\x8b") else written
        path.unlink()
    if out.is_dir():
        out.rmdir()
    return f"{len(data)} bytes, SHA-256 {hashlib.sha256(data).hexdigest()[:16]}\n"


@pytest.mark.parametrize("name", FOR_EACH)
def test_a_stored_profile_gives_the_stored_output(name):
    shutil.copy(STORED / f"{name}.profile", name)
    text = "".join(f"$ {line}\n{output_of(line, name)}\n" for line in FOR_ALL + FOR_EACH[name])
    text += "".join(f"$ {line}: {digest_of(line, name)}" for line in DIGESTED)
    if os.environ.get("SONDE_ACCEPT"):
        (STORED / f"{name}.txt").write_text(text)
    assert text == (STORED / f"{name}.txt").read_text()


def test_a_stored_profile_with_cpp_names_and_loops_reads_whole():
    stored = Profile(STORED / "version-1.profile", root=True)
    text = stored.read("report", "--view", "top-down", "--by", "thread,line", "--min-share", 0)
    assert text == (STORED / "version-1.txt").read_text()
    assert stored.rows("--by", "loop")["loop in count_words at words.cpp:56"]["total"] > 1000000


def test_stored_python_heap_and_io_profiles_read_whole():
    """The script made 60,000 blocks of 600 + n % 3000 bytes, and wrote every other one of 200."""
    python, heap = (
        Profile(STORED / f"{name}.profile", root=True) for name in ("python", "memory-io")
    )
    assert python.rows()["fib"]["line"] == 2 and python.cost("fib") > python.total() / 3
    assert heap.total("--metric", "written-bytes") == sum(600 + n for n in range(1, 200, 2))
    peak = heap.report("--metric", "peak-bytes")
    assert peak["total"] == pytest.approx(60000 * (600 + 1500 + 33), abs=peak["margin"] + 4e6)
