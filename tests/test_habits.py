"""What people type: names as they are printed, perf's options and commands, and slips."""

import pathlib
import re
import shlex

import pytest
from support import Profile, build, sonde

NAMES = [
    "[kernel]",
    "[off-cpu: lock]",
    "app+0x1a40",
    "Grid::operator[]",
    "Grid::operator()",
    "Bits::operator|",
    "Big::operator*",
    "main.(*Server).Serve",
    "words::count::{{closure}}",
    "run::{lambda#1}",
    "Words.lambda$count$0",
]


@pytest.fixture
def named():
    lines = [f"start;{name} {2**at}\n" for at, name in enumerate([*NAMES, "Tally<int>::add(int)"])]
    pathlib.Path("named.folded").write_text("".join(lines))
    return Profile("named.folded")


def test_a_name_as_printed_matches_itself(named):
    for at, name in enumerate(NAMES):
        assert named.report("--focus", name)["kept"] == 2**at, name
    for spelling in ("Tally<int>::add(int)", "Tally<…>::add", "Tally::add", "^Tally::add$"):
        assert named.report("--focus", spelling)["kept"] == 2 ** len(NAMES), spelling


def test_a_marker_is_no_class_of_characters_even_where_it_is_absent(named):
    report = named.report("--ignore", "[unsampled]")
    assert report["kept"] == report["total"]
    assert named.report("--focus", "[lost]|[kernel]|^app")["kept"] == 1 + 4
    assert named.report("--focus", "^[ab]pp")["kept"] == 4


def test_a_pattern_that_fits_nothing_is_pointed_out(named):
    assert "No function matches 'strat'" in named.read("report", "--hide", "strat")
    assert "No function matches" not in named.read("report", "--hide", "start")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("recrod", "record"),
        ("Report", "report"),
        ("anno", "annotate"),
        ("stats", "stat"),
        ("script", "export -f perf-script"),
        ("list", "events"),
        ("./app", "record -- ./app"),
        ("make", "record -- make"),
        ("ls", "record -- ls"),
    ],
)
def test_an_unknown_command_gets_the_one_that_was_meant(typed, meant):
    assert sonde(typed, status=2).stderr.endswith(f": sonde {meant}\n")


def test_short_help():
    for command in ("record", "report", "stat"):
        assert sonde(command, "-h").stdout == sonde(command, "--help").stdout


def test_perfs_options_for_what_is_done_anyway_are_accepted():
    habits = ["-g", "--call-graph", "dwarf,16384", "-m", "512", "-z", "--freq", "499"]
    sonde("record", *habits, "-o", "out.sonde", build("shares.c"), "split", 1)
    assert Profile("out.sonde").info["metrics"][0]["period"] == pytest.approx(2004, abs=1)


def test_perfs_report_options_give_the_same_report(named):
    for theirs, ours in [
        ("--stdio --no-children", ""),
        ("--sort comm,dso,sym", "--by command,module,function"),
        ("-s overhead,srcline", "--by line"),
        ("--children --percent-limit 5", "--total --min-share 5"),
    ]:
        expected = named.read("report", *ours.split())
        assert sonde("report", "-i", named.path, *theirs.split()).stdout == expected
    assert named.report("--children")["rows"][0]["name"] == "start"


@pytest.mark.parametrize(
    ("words", "status", "advice"),
    [
        ("record -c 1000 true", 125, "-e cycles@100000"),
        ("record -t 1", 125, "--thread TID"),
        ("record --delay=5 true", 125, "--time"),
        ("record --off-cpu true", 125, "--wall"),
        ("report -g graph,0.5,caller", 2, "--view top-down"),
        ("report --header-only", 2, "sonde info"),
    ],
)
def test_perfs_other_options_are_translated(words, status, advice):
    said = sonde(*shlex.split(words), status=status).stderr
    assert re.match(f"sonde: in place of perf's .*{advice}", said)
