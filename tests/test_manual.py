"""The manual is true: its walk-through runs as printed, its links lead somewhere, and it names each
JSON key."""

import json
import os
import re
import shutil

import pytest
from support import ROOT, TESTS, run, sonde, sonde_path

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def test_the_walk_through_runs_as_printed_and_shows_what_it_says():
    shutil.copytree(ROOT / "examples", "examples")
    settings = {"PATH": f"{sonde_path().parent}:{os.environ['PATH']}"}
    said = {}
    for line in re.findall(r"(?m)^    \$ (.*)", (ROOT / "docs/tutorial.md").read_text()):
        result = run("sh", "-c", line, env=settings, status=None)
        # The gate's verdict depends on how steady the machine is.
        assert result.returncode in ((0, 3, 4) if "--fail-above" in line else (0,)), result.stderr
        said.setdefault(" ".join(line.split()[:2]), result.stdout + result.stderr)
    assert "from Tally<…>::add" in said["sonde record"]
    assert "std::map<…>::operator[] (inlined)" in said["sonde report"]
    assert re.search(r"\d% +\d+ +counts\[key\]\+\+;", said["sonde annotate"])
    assert "before (5 runs) against after (5 runs)" in said["sonde diff"]


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_one_leads_here(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), (name, anchor)
    assert page.name == "README.md" or f"{page.name})" in (ROOT / "README.md").read_text()


# The keys of these are names of metrics, formulas or causes.
KEYED_BY_NAME = {"derived", "truncation", "lost"}


def keys_in(value, parent=None):
    if isinstance(value, list):
        return {key for item in value for key in keys_in(item)}
    if not isinstance(value, dict):
        return set()
    own = set() if parent in (*KEYED_BY_NAME, "metrics") else set(value)
    return own.union(*(keys_in(item, key) for key, item in value.items()))


@pytest.mark.parametrize(
    "command",
    [
        "report --by thread,function --derive x=1 wall",
        "report --view top-down --by rank ranks",
        "report --view ranks ranks",
        "report --view ranks wall",
        "diff perf preload",
        "diff --view top-down --scaling strong perf ranks",
        "info wall",
        "stat --repeat 2 true",
        "events --pmu p6",
        "events --metrics",
        "events --pmu p6 --encode MUL",
        "doctor",
    ],
)
def test_each_json_key_is_described(command):
    for name in ("perf", "preload", "wall", "ranks"):
        shutil.copy(TESTS / f"stored/{name}.profile", name)
    first, *rest = command.split()
    result = sonde(first, "--json", *rest)
    keys = keys_in(json.loads(result.stdout or result.stderr))
    described = set(re.findall(r"`(\w+)`", (ROOT / "docs/scripting.md").read_text()))
    assert len(keys) > 3 and keys - described == set()
