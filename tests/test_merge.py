"""A run counts once, however it is brought in, and merging replaces no recording."""

import os
import pathlib
import random
import shutil

import pytest
from support import TESTS, Profile, Session, build, record, run, sonde
from test_parallel import launch

STORED = ["perf", "preload", "wall", "two-metrics"]


def stored_folder(names=STORED):
    os.mkdir("d")
    os.chmod("d", 0o777)
    for name in names:
        shutil.copy(TESTS / f"stored/{name}.profile", f"d/{name}.sonde")
    return [f"d/{name}.sonde" for name in names]


def stacks(*paths, by=()):
    text = sonde("export", "-f", "folded", "--metric", "cpu-time", *by, *paths).stdout
    return sorted(text.splitlines())


@pytest.mark.threaded
def test_merging_a_folder_into_itself_changes_nothing():
    stored_folder()
    record(build("loops.c"), 1000, name="d/new.sonde")
    expected = stacks("d")
    for _ in range(3):
        sonde("merge", "-o", "d/all.sonde", "d")
        assert stacks("d/all.sonde") == stacks("d") == stacks("d", "d/") == expected


def test_a_merge_keeps_the_runs_that_only_its_last_output_has():
    first, *others = stored_folder()
    expected = stacks("d")
    os.rename(first, "aside")
    sonde("merge", "-o", "d/all.sonde", "d")
    os.rename("aside", first)
    os.remove(others[0])
    sonde("merge", "-o", "d/all.sonde", "d")
    assert stacks("d/all.sonde") == expected


@pytest.mark.threaded
def test_overlapping_merges_give_each_run_once():
    paths = stored_folder([*STORED, "ranks"])
    chooser = random.Random(1)
    for _ in range(4):
        parts = [chooser.sample(paths, 3) for _ in range(3)]
        for number, part in enumerate(parts[:2]):
            sonde("merge", "-o", f"{number}.sonde", *part)
        given, distinct = ["0.sonde", *parts[2], "1.sonde"], sorted(set(sum(parts, [])))
        for by in ([], ["--by", "thread"]):
            assert stacks(*given, by=by) == stacks(*distinct, by=by)


def test_copies_links_and_pipes_count_once():
    (path,) = stored_folder(["perf"])
    shutil.copy(path, "copy")
    os.symlink(path, "link")
    result = sonde("export", "-f", "folded", path, "copy", "link", path)
    assert sorted(result.stdout.splitlines()) == stacks(path) and "3 repeats" in result.stderr
    piped = run("bash", "-c", f"{Session.installed('bin/sonde')} export -f folded <(cat copy) link")
    assert piped.stdout == result.stdout


@pytest.mark.parametrize("order", [1, -1])
def test_the_most_complete_copy_is_the_one_that_counts(order):
    (path,) = stored_folder(["unfinished"])
    whole = pathlib.Path(path).read_bytes()
    pathlib.Path("early").write_bytes(whole[: len(whole) // 2])
    sonde("merge", "-o", "merged", "early")
    assert stacks("early") != stacks(path)
    assert stacks(*["early", "merged", path][::order]) == stacks(path)


def test_an_import_and_its_conversion_are_one_run():
    for name in ("a.txt", "b.txt"):
        pathlib.Path(name).write_text("main;f 3\n")
    sonde("merge", "-o", "a.sonde", "a.txt")
    assert sonde("export", "-f", "folded", "a.txt", "a.sonde", "a.txt").stdout == "main;f 3\n"
    # Folded text has no date, so two files may be two runs that came out the same.
    assert sonde("export", "-f", "folded", "a.txt", "b.txt").stdout == "main;f 6\n"


@pytest.mark.parametrize("inputs", [["d"], ["d/wall.sonde"], ["d/perf.sonde", "d/wall.sonde"]])
def test_merge_replaces_no_recording(inputs):
    path = pathlib.Path(stored_folder()[0])
    before = path.read_bytes()
    assert "is a recording" in sonde("merge", "-o", path, *inputs, status=1).stderr
    assert path.read_bytes() == before


def test_a_damaged_merge_does_not_hide_the_recordings_beside_it():
    stored_folder()
    sonde("merge", "-o", "d/all.sonde", "d")
    data = bytearray(pathlib.Path("d/all.sonde").read_bytes())
    samples_chunk = data.rindex(b"\x28\xb5\x2f\xfd", 0, data.rindex(b"\x28\xb5\x2f\xfd"))
    data[samples_chunk + 8] ^= 1
    pathlib.Path("d/all.sonde").write_bytes(data)
    assert "all.sonde is damaged" in sonde("report", "d", status=1).stderr


def test_merging_over_mpi_counts_a_run_once():
    first, second, *_ = stored_folder()
    expected = stacks("d")
    sonde("merge", "-o", "d/some.sonde", first, second)
    merger = Session.installed("bin/sonde-merge-mpi")
    mpi = "mpich" if "libmpich" in run("ldd", merger).stdout else "openmpi"
    for _ in range(2):
        launch(mpi, 3, merger, "-o", "d/all.sonde", "d", first, ASAN_OPTIONS="detect_leaks=0")
        assert stacks("d/all.sonde") == expected
    assert Profile("d/all.sonde").info["samples"] == Profile("d").info["samples"]
