"""Metrics in `stat -M` and `--derive`, and the output that perf's users expect of `stat`."""

import csv
import io
import json
import pathlib
import re

import pytest
from support import build, record, sonde, tool

pytestmark = pytest.mark.usefixtures("perf")

PERFS_LAYOUT = [
    {
        "MetricName": "minor_share",
        "MetricExpr": r"minor\-faults / page\-faults",
        "MetricGroup": "Faults;Other",
        "ScaleUnit": "100%",
    },
    {
        "MetricName": "fault_rate",
        "MetricExpr": "software@config\\=2@ / duration_time",
        "MetricGroup": "Faults",
    },
    {"MetricName": "elsewhere", "MetricExpr": "NO_SUCH.EVENT", "MetricGroup": "Faults"},
    {"MetricName": "=never\x1b[2J", "MetricExpr": r"1 / alignment\-faults"},
    {"MetricName": "wide", "MetricExpr": r"page\-faults * #width"},
]
PERFMONS_LAYOUT = {
    "Metrics": [
        {
            "MetricName": "Touched",
            "Events": [{"Name": "page-faults:USER", "Alias": "a"}],
            "Constants": [{"Name": "4096", "Alias": "b"}],
            "Formula": "a * b / 1000000 if a > 0 else 0",
            "UnitOfMeasure": "MB",
        }
    ]
}
FILES = ["--metric-file", "metrics"]


@pytest.fixture(autouse=True)
def metric_files():
    pathlib.Path("metrics").mkdir()
    pathlib.Path("metrics/perf.json").write_text(json.dumps(PERFS_LAYOUT))
    pathlib.Path("metrics/perfmon.json").write_text(
        "\ufeff" + json.dumps(PERFMONS_LAYOUT, indent=1), newline="\r\n"
    )


def stat(*options):
    return sonde("stat", *options, build("counted.c"), "fault", 2000).stderr


def test_metrics_of_both_layouts_follow_from_the_counts():
    result = json.loads(stat("--json", *FILES, "-M", "faults, touched"))
    counts = {event["name"]: event["count"] for event in result["events"]}
    assert list(counts) == ["minor-faults", "page-faults", "page-faults:u"]
    assert {metric["name"]: (metric["value"], metric["unit"]) for metric in result["metrics"]} == {
        "minor_share": (pytest.approx(100 * counts["minor-faults"] / counts["page-faults"]), "%"),
        "fault_rate": (pytest.approx(counts["page-faults"] / result["elapsed"]), ""),
        "Touched": (pytest.approx(counts["page-faults:u"] * 4096 / 1e6), "MB"),
    }
    assert counts["page-faults"] > 2000 and "Not countable here: elsewhere" in result["note"]


def test_each_style_shows_metrics_and_keeps_their_names_as_text():
    options = [*FILES, "-M", "Touched,=never\x1b[2J"]
    text = stat(*options)
    assert re.search(r" 8\.\d+ +Touched +MB\n +- +=never\\x1b", text)
    rows = list(csv.DictReader(io.StringIO(stat("--csv", *options))))
    assert (rows[-2]["event"], rows[-2]["unit"]) == ("Touched", "MB")
    assert (rows[-1]["event"], rows[-1]["count"]) == ("'=never\\x1b[2J", "")
    touched, never = stat("-x;", *options).splitlines()[-2:]
    assert re.fullmatch(r";;;;100.00;8\.\d+;MB  Touched", touched)
    assert never == ';;;;100.00;;"\'=never\\x1b[2J"'


def test_each_thread_has_its_own_metric():
    words = ["--json", "--by", "thread", *FILES, "-M", "Touched", build("counted.c")]
    metrics = json.loads(sonde("stat", *words, "fault_in_threads").stderr)["metrics"]
    values = {metric["thread"]: metric["value"] for metric in metrics}
    assert [values["1000"], values["3000"]] == pytest.approx([4.1, 12.3], abs=0.3)


@pytest.mark.parametrize(
    "name, message",
    [
        ("elsewhere", "needs NO_SUCH.EVENT (there is no event named"),
        ("wide", "no value for #width"),
        ("minor", "the nearest are minor_share"),
        (",", "takes names of metrics"),
    ],
)
def test_a_metric_that_cannot_be_had_stops_the_command_before_it_starts(name, message):
    result = sonde("stat", *FILES, "-M", name, "echo", "ran", status=125)
    assert message in result.stderr and not result.stdout


def test_the_listing_says_which_metrics_work():
    listing = json.loads(sonde("events", "--metrics", "--json", *FILES).stdout)["metrics"]
    metrics = {metric["name"]: metric for metric in listing}
    assert metrics["minor_share"]["events"] == ["minor-faults", "page-faults"]
    assert not metrics["elsewhere"]["available"] and "NO_SUCH" in metrics["elsewhere"]["cause"]
    works = sonde("stat", "-M", "ipc", "true", status=None).returncode == 0
    assert metrics["ipc"]["available"] == works


@pytest.mark.parametrize("options", [[], ["-r", "2"]], ids=["once", "repeated"])
def test_separated_fields_stand_where_perfs_do(options):
    words = ["-x,", *options, "-e", "task-clock:u,page-faults:u"]
    tool("perf", "stat", "-o", "theirs", *words, build("counted.c"), "fault", "2000")
    theirs = [line.split(",") for line in pathlib.Path("theirs").read_text().splitlines()[-2:]]
    ours = [line.split(",") for line in stat(*words).splitlines()]
    assert [(len(line), line[1:3]) for line in ours] == [(len(line), line[1:3]) for line in theirs]
    assert ours[0][-1] == theirs[0][-1] == "CPUs utilized" and ours[1][-3] == theirs[1][-3]
    assert int(ours[1][0]) == pytest.approx(int(theirs[1][0]), abs=50)


def test_details_are_counted_or_said_to_be_unsupported():
    names = [line.split(",")[2] for line in stat("-x,", "-dd").splitlines()]
    assert names[0] == "task-clock" and len(names) == 18
    assert {"cycles", "LLC-load-misses", "iTLB-loads"} < set(names)


@pytest.mark.parametrize("by", ["function", "loop"])
def test_the_same_names_are_columns_of_a_report(by):
    events = "faults:u@10,minor-faults:u@20"
    profile = record(build("counted.c"), "fault", 5000, engine="perf", options=["-e", events])
    formulas = ["minor_share,Touched", "width=3", "wide", "x=min(minor_share, width) + wide"]
    options = [word for formula in formulas for word in ("--derive", formula)]
    row = profile.report("--by", by, *FILES, *options)["rows"][0]
    faults, minor = (row["metrics"][name]["self"] for name in ("faults:u", "minor-faults:u"))
    assert {name: values["self"] for name, values in row["derived"].items()} == pytest.approx(
        {
            "minor_share": 100 * minor / faults,
            "Touched": faults * 4096 / 1e6,
            "width": 3,
            "wide": 3 * faults,
            "x": min(100 * minor / faults, 3) + 3 * faults,
        }
    )
    refusal = sonde("report", "--derive", "ipc", profile.path, status=1).stderr
    assert "needs instructions,cycles" in refusal


def test_a_rate_above_the_kernels_limit_is_named():
    refusal = sonde("record", "-e", "software/config=2,freq=2000000000/", "true", status=125)
    assert "perf_event_max_sample_rate" in refusal.stderr
