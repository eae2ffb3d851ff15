"""Every reading command, on Python functions."""

import gzip
import pathlib
import re

import pytest
from support import Profile, record, sonde
from test_view import READY, browse, view

SCRIPT = """\
import time, zlib
class Parser:
    def parse(self, seconds):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            sum(range(20000))  # the hot line
def pack():
    end = time.thread_time() + 0.08
    while time.thread_time() < end:
        zlib.compress(str(list(range(3000))).encode())
Parser().parse(SECONDS)
pack()
"""
HOT_LINE = 6


def record_script(seconds=0.25, name="out.sonde", before=""):
    pathlib.Path("app.py").write_text(before + SCRIPT.replace("SECONDS", str(seconds)))
    return record("/usr/bin/python3", "app.py", name=name)


def test_reports_and_exports_show_python_and_hide_the_interpreter():
    profile = record_script()
    assert "Next: sonde annotate Parser.parse" in profile.result.stderr
    top = profile.report("--by", "line")["rows"][0]
    assert (top["name"], top["file"], top["line"]) == ("Parser.parse", "app.py", HOT_LINE)
    assert max(profile.stacks(), key=profile.stacks().get) == ("<module>", "Parser.parse")
    assert all("pack" in stack for stack in profile.through("deflate"))
    assert "_PyEval_EvalFrameDefault" not in profile.rows()
    assert profile.through("_PyEval_EvalFrameDefault", "--native")
    assert "ceval.c" in profile.read("annotate", "_PyEval_EvalFrameDefault")
    assert profile.total("--native") == profile.total("--keep", "pack") == profile.total()
    assert profile.stacks("--keep", "^pack$")[("pack",)] == profile.cost("pack")
    assert re.search(rf"%  +{HOT_LINE} .*# the hot line", profile.read("annotate", "parse"))

    for name in ["pprof", "firefox", "callgrind", "perf-script", "svg", "csv", "pmcstat-callgraph"]:
        sonde("export", "-f", name, "-o", name, profile.path)
        data = pathlib.Path(name).read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        assert b"Parser.parse" in data and b"EvalFrame" not in data, name
    assert Profile("pprof").stacks() == profile.stacks()
    sonde("export", "-f", "gmon", "-o", "histograms", profile.path)
    assert pathlib.Path("histograms/python3.11.cpu-time.gmon").exists()
    sonde("merge", "-o", "merged.sonde", profile.path)
    assert Profile("merged.sonde").stacks() == profile.stacks()

    view(profile.path)
    pane = browse(
        f"""{READY} await page.click("#hot"); return await page.textContent("#details");"""
    )
    assert "# the hot line" in pane

    pathlib.Path("app.py").write_text("other\n" * 20)
    assert "has changed since the recording" in profile.read("annotate", "parse")


def test_diff_follows_a_function_that_has_moved():
    before = record_script(0.3, "before.sonde")
    after = record_script(0.1, "after.sonde", before="# Two\n# lines\n")
    rows = Profile(after.path).read("diff", before.path).split("arises in")[0].splitlines()
    (row,) = (row for row in rows if "Parser.parse" in row)
    old, new = (float(cost) for cost in re.findall(r"([\d.]+) ms", row)[:2])
    assert old == pytest.approx(before.rows()["Parser.parse"]["self"] / 1000, abs=1)
    assert new == pytest.approx(after.rows()["Parser.parse"]["self"] / 1000, abs=1)
