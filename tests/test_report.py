"""The reading commands, mostly on a small profile whose every figure is known."""

import contextlib
import collections
import os
import pathlib
import pty
import random
import re
import shutil
import subprocess
import time

import pytest
from support import (
    TESTS,
    Profile,
    build,
    command_line,
    record,
    run,
    sonde,
    sonde_path,
    start,
    statistical,
)

STACKS = """\
main;parse;read 10
main;parse;parse;parse;lex 20
main;solve;step;solve;step 30
main;solve 5
main;print;read 35
"""


@pytest.fixture
def known():
    pathlib.Path("known.folded").write_text(STACKS)
    return Profile("known.folded")


def costs(profile, *options):
    return {name: (row["self"], row["total"]) for name, row in profile.rows(*options).items()}


def tree(profile, *options):
    return [(row["depth"], row["name"], row["total"]) for row in profile.report(*options)["rows"]]


def test_flat_counts_recursion_once(known):
    assert list(costs(known).items()) == [
        ("read", (45, 45)),
        ("step", (30, 30)),
        ("lex", (20, 20)),
        ("solve", (5, 35)),
        ("main", (0, 100)),
        ("print", (0, 35)),
        ("parse", (0, 30)),
    ]


def test_top_down_bottom_up_and_hot_path(known):
    assert tree(known, "--view", "top-down")[:5] == [
        (0, "main", 100),
        (1, "solve", 35),
        (2, "step", 30),
        (3, "solve", 30),
        (4, "step", 30),
    ]
    assert tree(known, "--view", "Bottom-Up")[:5] == [
        (0, "read", 45),
        (1, "print", 35),
        (2, "main", 35),
        (1, "parse", 10),
        (2, "main", 10),
    ]
    assert [name for _, name, _ in tree(known, "--view", "hot-path", "--ignore", "solve")] == [
        "main",
        "print",
        "read",
    ]


def test_filters_keep_shares_relative_to_the_whole(known):
    report = known.report("--focus", "^read$")
    assert (report["total"], report["kept"]) == (100, 45)
    assert "kept 45 (45.0%)" in known.read("report", "--focus", "read")
    assert costs(known, "--focus", "read", "--ignore", "print") == {
        "read": (10, 10),
        "parse": (0, 10),
        "main": (0, 10),
    }
    assert costs(known, "--hide", "read|lex")["parse"] == (30, 30)
    assert costs(known, "--collapse", "solve")["solve"] == (35, 35)
    assert costs(known, "--hide", ".") == {"[hidden]": (100, 100)}


@pytest.mark.parametrize("seed", range(5))
def test_random_profiles_agree_with_plain_counting(seed):
    chooser = random.Random(seed)
    stacks = [
        (chooser.choices("abcdef", k=chooser.randint(1, 8)), chooser.randint(1, 99))
        for _ in range(300)
    ]
    pathlib.Path("random").write_text(
        "".join(f"{';'.join(stack)} {cost}\n" for stack, cost in stacks)
    )
    own, total, callers = collections.Counter(), collections.Counter(), collections.Counter()
    for stack, cost in stacks:
        own[stack[-1]] += cost
        total.update(dict.fromkeys(stack, cost))
        callers.update({tuple(stack[::-1][:depth]): cost for depth in range(1, len(stack) + 1)})
    profile = Profile("random")
    assert costs(profile) == {name: (own[name], total[name]) for name in total}
    path, found = [], {}
    for depth, name, cost in tree(profile, "--view", "bottom-up", "--min-share", 0):
        path[depth:] = [name]
        found[tuple(path)] = cost
    assert found == callers


@statistical
def test_grouping_and_task_filters(engine):
    profile = record(build("shares.c"), "threads", engine=engine)
    threads = profile.rows("--by", "thread")
    assert threads["busy"]["self"] == pytest.approx(300000, rel=0.1)
    # A worker may have had time before it took its own name.
    assert sum(row["self"] for row in profile.report("--by", "thread")["rows"]) == profile.total()
    for selector in ("calm", "^c.l", threads["calm"]["tid"]):
        assert profile.report("--thread", selector)["kept"] == threads["calm"]["self"]
    assert profile.report("--process", "threads$")["kept"] == profile.total()
    assert {
        row["thread"]
        for row in profile.report("--by", "Thread, function")["rows"]
        if row["name"] == "spin"
    } == {"busy", "calm"}
    assert profile.report("--by", "module")["rows"][0]["name"] == "shares"
    assert profile.report("--by", "file")["rows"][0]["file"] == "shares.c"
    assert {stack[0] for stack in profile.through("spin", "--by", "thread")} == {"busy", "calm"}
    assert "--by thread" in sonde("report", "--thread", "nobody", profile.path, status=1).stderr


def test_a_span_of_time(engine):
    profile = record(build("shares.c"), "split", engine=engine)
    assert "one_quarter" not in profile.rows("--time", ":200ms")
    assert (
        profile.report("--time", ":0.2")["kept"] + profile.report("--time", "0.2:")["kept"]
        == profile.total()
    )


@statistical
def test_a_wait_is_spread_over_its_span(engine):
    profile = record("sleep", 0.9, engine=engine, options=["--wall"])
    for begin in (0.1, 0.23, 0.36, 0.49):
        kept = profile.report("--time", f"{begin}:{begin + 0.2:.2f}")["kept"]
        assert kept == pytest.approx(200000, rel=0.1)


@statistical
def test_a_thread_with_unseen_system_time_fills_no_more_than_a_span(perf):
    """System time is entered 10 ms at a time, so that much may come from a neighbouring span."""
    profile = record(build("shares.c"), "half_in_the_kernel", options=["-e", "CPUTIME:u"])
    costs = [profile.report("--time", f"{at}ms:{at + 50}ms")["kept"] for at in range(0, 700, 50)]
    assert 0 < max(costs) < 65000 and profile.cost("[kernel]") > 250000, costs


def test_summing_while_reading_changes_no_figure(engine):
    profile = record(build("shares.c"), "threads", engine=engine, options=["--wall"])
    others = [record(build("shares.c"), "split", 30, engine=engine, name=name) for name in "ab"]
    sonde("merge", "-o", "two.sonde", profile.path, others[0].path)
    for paths in ([profile.path], ["two.sonde", others[1].path]):
        summed, one_by_one = (
            sonde("report", "-n", "0", "--by", "line", *options, *paths).stdout
            for options in ([], ["--time", ":1000"])
        )
        assert "spin" in summed and summed.split("\n")[:2] == one_by_one.split("\n")[:2]
        assert summed.split("\n\n")[1:] == one_by_one.split("\n\n")[1:]


@statistical
def test_inlines_and_long_names():
    profile = record(build("inlines.cpp", "twin.cpp"), "chain")
    assert profile.report("--no-inline")["rows"][0]["name"] == "shapes::outer(long)"
    assert "shapes::innermost<…> (inlined)" in profile.read("report")
    assert "shapes::innermost<long>(long)" in profile.read("report", "--full-names")
    assert profile.report("--focus", "^shapes::outer$")["kept"] > 150000


@statistical
def test_real_recursion_counts_once(engine):
    profile = record(build("shares.c"), "recursion", engine=engine)
    assert profile.rows()["ping"]["total"] == profile.cost("ping") < 0.6 * profile.total()


@pytest.mark.threaded
def test_the_newest_profile_is_read_and_a_folder_is_one_profile():
    assert "no profile in this folder" in sonde("report", status=1).stderr
    older = record(build("shares.c"), "split", 100, name="b.sonde")
    newer = record(build("shares.c"), "split", 100, name="a.sonde")
    assert "reading a.sonde" in sonde("report").stderr
    pathlib.Path("c.sonde").write_bytes(b"\0junk")
    assert Profile(".").cost("heavy") == older.cost("heavy") + newer.cost("heavy")
    assert "left out: ./c.sonde" in sonde("info", ".").stderr


def test_each_kind_of_bad_file_has_its_message():
    contents = bytearray(pathlib.Path(record(build("shares.c"), "split", 100).path).read_bytes())
    contents[len(contents) // 2] ^= 1
    files = {
        "empty": b"",
        "foreign": b"%PDF-1.7\n\0\1",
        "damaged": contents,
        "newer": contents[:8] + b"\x63\0\0\0",
    }
    for name, data in files.items():
        pathlib.Path(name).write_bytes(data)
    shutil.copy("/bin/true", "program")
    messages = {
        "missing": "does not exist",
        "empty": "is empty",
        "foreign": "not a profile",
        "damaged": "is damaged",
        "newer": "version 99",
        "program": "is a program",
    }
    for name, message in messages.items():
        for command in (["report"], ["info"], ["export", "-f", "folded"]):
            assert message in sonde(*command, name, status=1).stderr


@pytest.mark.parametrize(
    "words",
    [
        ["report", "--view", "x"],
        ["report", "--by", "x"],
        ["report", "--focus", "("],
        ["report", "--time", "3:1"],
        ["export"],
        ["export", "-f", "x"],
        ["nonsense"],
        [],
    ],
)
def test_wrong_usage_exits_2(words):
    assert "--help" in sonde(*words, status=2).stderr


def test_an_export_replaces_no_profile_and_reports_a_full_disk(known):
    profile = record("true")
    assert (
        "is a profile"
        in sonde("export", "-f", "folded", "-o", profile.path, known.path, status=1).stderr
    )
    assert (
        "No space"
        in sonde("export", "-f", "folded", "-o", "/dev/full", known.path, status=1).stderr
    )
    assert (
        "No space"
        in run("sh", "-c", f"{sonde_path()} report {known.path} >/dev/full", status=1).stderr
    )


def on_terminal(*words, **settings):
    ours, theirs = pty.openpty()
    subprocess.run(
        command_line(sonde_path(), *words),
        stdout=theirs,
        env={**os.environ, "TERM": "xterm", "NO_COLOR": "", **settings},
        check=True,
    )
    os.close(theirs)
    shown = b""
    # A terminal passes its text on in parts, and gives an error at the end.
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while part := terminal.read(65536):
            shown += part
    return shown


def test_colour_is_only_for_a_terminal_that_wants_it(known):
    assert b"\x1b[" in on_terminal("report", known.path)
    assert b"\x1b" not in on_terminal("report", known.path, NO_COLOR="1")
    assert "\x1b" not in known.read("report")


def folded(name, stacks):
    pathlib.Path(name).write_text("".join(f"{stack} {cost}\n" for stack, cost in stacks.items()))
    return Profile(name)


def table_of(text):
    """A report's rows, as their cost and their name."""
    rows = [re.match(r" *([\d,]+) .*?([a-z]\w*)$", line) for line in text.splitlines()[4:]]
    return [(int(row[1].replace(",", "")), row[2]) for row in rows if row]


@pytest.mark.parametrize("seed", range(3))
def test_a_large_tree_fits_a_screen_and_keeps_true_costs(seed):
    chooser = random.Random(seed)
    stacks = {}
    for _ in range(400):
        path = "".join(chooser.choices("abc", weights=(5, 3, 1), k=5))
        chains = [f"{path[:fork]}_{link}" for fork in range(1, 6) for link in range(6)]
        stacks[";".join(["main", *chains])] = chooser.randint(1, 99)
    profile = folded("large", stacks)
    for view in ("top-down", "bottom-up"):
        shown = table_of(profile.read("report", "--view", view))
        whole = table_of(profile.read("report", "--view", view, "--min-share", 1))
        assert 20 <= len(shown) <= 40 < len(whole)
        remaining = iter(whole)
        assert all(row in remaining for row in shown)
    names = [name for _, name in table_of(profile.read("report", "--view", "top-down"))]
    assert {"main", "a_0", "b_0", "c_0"} <= set(names) and "a_2" not in names


def test_many_equal_branches_are_not_all_left_out():
    profile = folded("wide", {f"main;f{number};g": 10 for number in range(60)})
    assert len(table_of(profile.read("report", "--view", "top-down"))) == 40


def test_callers_end_at_main():
    profile = folded("rooted", {"entry;start;main;work": 10})
    text = profile.read("report", "--view", "bottom-up")
    assert table_of(text) == [(10, "work"), (10, "main")] and "left out" not in text


def test_a_wait_is_listed_with_its_calls_and_threads_with_their_ranks():
    for name in ("wall", "ranks"):
        shutil.copy(TESTS / f"stored/{name}.profile", name)
    assert re.search(r"off-cpu: sleep\]\n.* └─ usleep from threads", Profile("wall").read("report"))
    ranks = Profile("ranks")
    text = ranks.read("report", "--by", "rank,thread")
    assert re.search(r"rank +tid +thread", text)
    for row in ranks.report("--by", "rank,thread")["rows"]:
        assert not row["tid"] or re.search(rf" {row['rank']} +{row['tid']} ", text)


def test_long_command_lines_are_told_apart_by_what_differs():
    common = " ".join(f"-I/some/long/folder/{number}" for number in range(9))
    script = "; ".join(f"{build('shares.c')} split 30 {common} {name}.c" for name in "abc")
    profile = record("sh", "-c", script, engine="preload")
    text = profile.read("report", "--by", "process")
    assert all(f"  shares … {name}.c\n" in text for name in "abc")
    assert common in profile.read("report", "--by", "process", "--full-names")


def test_a_servers_child_goes_by_its_title_which_exports_cut_short(engine):
    command = ["record", "--engine", engine, "--wall", "-o", "out.sonde", build("titled.c"), "-v"]
    listing = ["report", "--by", "process", "out.sonde"]
    with start(sonde_path(), *command, "x" * 40, stdin=subprocess.PIPE) as recorder:
        deadline = time.monotonic() + 60
        while "titled: writer for alice\n" not in sonde(*listing, status=None).stdout:
            assert recorder.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)
        recorder.communicate()
    exported = sonde("export", "-f", "folded", "--by", "process", "out.sonde").stdout
    assert "titled:" in exported and "alice" not in exported


def test_a_rank_of_which_a_filter_keeps_nothing_is_the_one_with_least():
    job = Profile(shutil.copy(TESTS / "stored/ranks.profile", "ranks"))
    costs = [job.cost("a", "--rank", rank) for rank in range(3)]
    row = job.rows("--view", "ranks", "--focus", "^a$")["a"]
    assert (row["min"], row["max"]) == (0, max(costs))
    assert row["mean"] == pytest.approx(sum(costs) / 3, abs=1)
