"""HPCToolkit's database, against a reader and a writer that share nothing with Sonde's."""

import collections
import dataclasses
import os
import pathlib
import shutil
import struct

import hpctoolkit as db
import pytest
from hpctoolkit import MAIN, START, Database, Exported, Step, call, line
from support import TESTS, Profile, sonde

CPU = "CPUTIME (sec)"
NAMES = {CPU: "cpu-time", "cycles": "cycles", "read (B)": "read"}
MS = 10**6
F = call("f")


def export(source, *options, folder="out", **settings):
    return sonde("export", "-f", "hpctoolkit", "-o", folder, *options, source, **settings)


def stored(name):
    return Profile(shutil.copy(TESTS / f"stored/{name}.profile", f"{name}.sonde"))


def written(database, folder="in"):
    db.write(folder, database)
    return Profile(folder)


def one_function():
    path = (MAIN, F, line(F, 5))
    return Database([CPU], {(None, 0): {(path, CPU): 1000}}, {(None, 0): [(START, path)]})


def frames(path):
    """As folded stacks name them, with loops."""
    names, function = [], ""
    for step in path:
        if step.type == db.FUNCTION:
            names.append(function := step.name)
        elif step.type == db.LOOP:
            names.append(f"loop in {function} at {os.path.basename(step.file)}:{step.line}")
    return tuple(names)


def add_up(pairs):
    sums = collections.Counter()
    for key, cost in pairs:
        sums[key] += cost
    return sums


def files_in(folder):
    return {path: path.read_bytes() for path in pathlib.Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("seed", range(6))
def test_a_database_is_read_and_written_back_whole(seed):
    database = db.made_up(seed)
    profile = written(database)
    for metric, name in NAMES.items():
        assert profile.stacks("--loops", "--by", "thread", "--metric", name) == add_up(
            ((f"rank {rank} thread_{thread}", *frames(path)), cost)
            for (rank, thread), costs in database.costs.items()
            for (path, its_metric), cost in costs.items()
            if its_metric == metric
        )
    export("in")
    out = Exported("out")
    assert (out.title, out.metrics, out.modules) == ("app", database.metrics, {db.MODULE})
    assert out.values == {thread: db.scopes(costs) for thread, costs in database.costs.items()}
    assert out.summary == add_up(pair for values in out.values.values() for pair in values.items())


@pytest.mark.parametrize("name", ["perf", "ranks", "two-metrics", "wall"])
def test_a_recording_comes_back_from_its_export(name):
    profile = stored(name)
    export(profile.path)
    out, again = Exported("out"), Profile("out")
    assert out.values == {thread: db.scopes(out.costs(thread)) for thread in out.values}
    assert len(out.metrics) == len(profile.info["metrics"])
    for metric in again.info["metrics"]:
        options = "--loops", "--metric", metric["name"]
        assert again.stacks(*options) == profile.stacks(*options)
    assert again.stacks("--by", "rank").total() == profile.total()
    for grouping in ("line", "loop", "module"):
        costs = [
            add_up(
                ((row["name"], row["file"], row["line"]), row["self"])
                for row in side.report("--by", grouping, "-n", 0)["rows"]
            )
            for side in (profile, again)
        ]
        assert costs[0] == costs[1]


def test_ranks_and_named_threads_come_back():
    profile = stored("ranks")
    export(profile.path)
    assert {rank for rank, _ in Exported("out").values} == {0, 1, 2}
    for task in ("rank", "thread"):
        assert Profile("out").stacks("--by", task) == profile.stacks("--by", task)


def test_filters_apply_and_the_chosen_metric_is_first():
    database = db.made_up(1)
    written(database)
    export("in", "--rank", "2", "--metric", "cycles")
    out = Exported("out")
    assert out.metrics == ["cycles", CPU, "read (B)"]
    assert {thread: out.costs(thread) for thread in out.values} == {(2, 0): database.costs[2, 0]}
    assert (
        "metric: 'read (B)', scope: lex_aware"
        in pathlib.Path("out/metrics/default.yaml").read_text()
    )


def test_a_trace_by_function_gives_the_costs_of_its_lines_their_times():
    first, second = (MAIN, F), (MAIN, call("g"))
    costs = {
        ((*first, line(F, 5)), CPU): 75000,
        ((*first, line(F, 6)), CPU): 25000,
        (second, CPU): 50000,
    }
    events = [(START, ())] + [(START + at * MS, (*first, line(F, 1))) for at in range(1, 101)]
    events += [(START + at * MS, second) for at in range(201, 251)]
    profile = written(Database([CPU], {(None, 0): costs}, {(None, 0): events}))
    export("in")
    for side in (profile, Profile("out")):
        assert side.stacks("--time", ":0.1") == {("f",): 100000}
        assert side.stacks("--time", "0.1:0.21") == {("g",): 10000}
        early = {
            row["line"]: row["self"]
            for row in side.report("--by", "line", "--time", ":0.02")["rows"]
        }
        assert abs(early[5] - 15000) <= 2000 and early[5] + early[6] == 20000

    trace = Exported("out").traces[None, 0]
    changes = [((time - START) // MS, frames(path)) for time, path in trace]
    changes = [now for before, now in zip([(0, None), *changes], changes) if before[1] != now[1]]
    assert changes == [(0, ("f",)), (100, ()), (200, ("g",)), (250, ())]


def test_costs_that_no_trace_places_are_not_given_times():
    database = db.made_up(2)
    written(database)
    written(dataclasses.replace(database, traces={}), "untraced")
    written(dataclasses.replace(database, traces={(0, 0): database.traces[0, 0]}), "partly")
    for words in (["in", "--metric", "cycles"], ["untraced"], ["partly"]):
        assert "stored without times" in sonde("report", "--time", "0:1", *words, status=1).stderr
    export("in")
    export("untraced")
    assert not os.path.exists("out/trace.db")


def test_hpcprofs_names_become_sondes():
    named = Step(db.FUNCTION, db.CALL, "solve [libapp.so]", "[libapp.so]")
    costs = {
        (MAIN, named, line(named, 0)): 1,
        (MAIN, Step(db.FUNCTION, db.CALL, "<unknown procedure> 0x40 [libapp.so]")): 2,
        (MAIN, Step(db.INSTRUCTION, db.CALL, line=0x123), F): 3,
        (db.UNKNOWN, F): 4,
    }
    profile = written(
        Database(
            ["GKER (sec)"],
            {(None, 0): {(path, "GKER (sec)"): cost for path, cost in costs.items()}},
        )
    )
    assert profile.stacks("--metric", "GKER") == {
        ("solve",): 1,
        ("libapp.so+0x40",): 2,
        ("libapp.so+0x123", "f"): 3,
        ("[truncated]", "f"): 4,
    }
    assert profile.rows()["solve"]["file"] is None


def test_fractions_add_up_and_empty_metrics_are_left_out():
    costs = {((MAIN, call(f"f{number}")), "GKER (sec)"): 0.25 for number in range(400)}
    profile = written(Database(["GMEM (B)", "GKER (sec)"], {(None, 0): costs}))
    assert [metric["name"] for metric in profile.info["metrics"]] == ["GKER"]
    assert profile.total() == 100


def test_only_sources_that_were_copied_into_the_database_are_shown():
    functions = [Step(db.FUNCTION, db.CALL, name, f"src/{name}.c", 1) for name in ("copy", "link")]
    profile = written(
        Database([CPU], {(None, 0): {((MAIN, f, line(f, 1)), CPU): 9 for f in functions}})
    )
    os.mkdir("in/src")
    pathlib.Path("in/src/copy.c").write_text("the copied text\n")
    pathlib.Path("private").write_text("the private text\n")
    os.symlink("../../private", "in/src/link.c")
    assert "the copied text" in profile.read("annotate", "copy")
    assert "private text" not in profile.read("annotate", "link")


def test_names_of_any_bytes_are_written_as_ascii():
    pathlib.Path("stacks").write_text("main;größe 5\n")
    export("stacks")
    assert Profile("out").stacks() == {("main", r"gr\xc3\xb6\xc3\x9fe"): 5}
    assert Exported("out").metrics == ["samples"]


def test_a_deep_tree_needs_no_deep_stack():
    pathlib.Path("stacks").write_text("f;" * 100000 + "leaf 7\n")
    export("stacks")
    assert Profile("out").stacks() == {("f",) * 100000 + ("leaf",): 7}


def test_an_export_replaces_only_an_earlier_export():
    profile = stored("perf")
    export(profile.path, folder=".")
    pathlib.Path("metrics/mine.yaml").write_text("kept")
    export(".", folder=".")
    assert pathlib.Path("metrics/mine.yaml").read_text() == "kept"
    assert Profile(".").info["engine"] == "perf"

    export(profile.path)
    written(one_function())
    for name in ("cct.db", "metrics/default.yaml"):
        os.makedirs(f"with-{name[0]}/metrics", 0o777)
        pathlib.Path(f"with-{name[0]}/{name}").write_text("the user's")
    before = files_in(".")
    for source in ("out", "out/meta.db"):
        assert "is also an input" in export(source, status=1).stderr
    for folder in ("in", "with-c", "with-m"):
        assert (
            "will not be replaced"
            in export(profile.path, folder=folder, status=1, root=True).stderr
        )
    assert files_in(".") == before


def test_every_command_opens_a_database():
    profile = written(db.made_up(3))
    written(db.made_up(4), "other")
    assert "on 3 ranks" in profile.read("report", "--view", "ranks")
    assert "f1" in profile.read("diff", "other")
    profile.read("view", "--no-open", "-o", "page.html")
    sonde("merge", "-o", "all.sonde", "in", "other", "in/meta.db")
    assert Profile("all.sonde").stacks("--loops") == profile.stacks("--loops") + Profile(
        "other"
    ).stacks("--loops")


def head(data, section):
    return struct.unpack_from("<Q", data, 24 + 16 * section)[0]


def follow(data, at):
    return struct.unpack_from("<Q", data, at)[0]


def function_context(data):
    return follow(data, follow(data, head(data, 3)) + 8)


def thread_block(data):
    return follow(data, head(data, 0)) + 48


# The file, where to change it, the new bytes, and what the error says.
DAMAGE = {
    "version": ("meta.db", lambda d: (14, "B", 5), "not of version 4"),
    "footer": ("profile.db", lambda d: (len(d) - 1, "B", 0), "profile.db that is cut short"),
    "cycle": (
        "meta.db",
        lambda d: (function_context(d), "QQ", 48, function_context(d)),
        "not form a tree",
    ),
    "children": ("meta.db", lambda d: (function_context(d), "Q", 2**63), "past its end"),
    "function": (
        "meta.db",
        lambda d: (function_context(d) + 32, "Q", 24),
        "no record of the right kind",
    ),
    "words": (
        "meta.db",
        lambda d: (function_context(d) + 23, "B", 200),
        "context that is too short",
    ),
    "stride": ("meta.db", lambda d: (head(d, 7) + 12, "H", 0), "records that are too short"),
    "count": ("profile.db", lambda d: (thread_block(d), "Q", 2**64 // 10 + 1), "past its end"),
    "overlap": ("profile.db", lambda d: (thread_block(d), "QQ", len(d) // 10, 0), "overlap"),
    "order": (
        "profile.db",
        lambda d: (follow(d, thread_block(d) + 24) + 4, "Q", 3),
        "out of order",
    ),
    "nan": (
        "profile.db",
        lambda d: (follow(d, thread_block(d) + 8) + 2, "d", float("nan")),
        "no number",
    ),
    "trace": (
        "trace.db",
        lambda d: (follow(d, head(d, 0)) + 16, "Q", 0),
        "trace.db that has an offset",
    ),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_damage_is_named(name):
    file, change, words = DAMAGE[name]
    written(one_function())
    data = bytearray(pathlib.Path("in", file).read_bytes())
    at, layout, *fields = change(data)
    struct.pack_into("<" + layout, data, at, *fields)
    pathlib.Path("in", file).write_bytes(data)
    assert words in sonde("report", "in", status=1).stderr


def test_a_missing_file_is_named():
    written(one_function())
    os.remove("in/profile.db")
    assert "needs the profile.db beside it" in sonde("report", "in", status=1).stderr
