"""record --io, on programs that move known amounts."""

import json
import os
import pathlib
import re

import pytest
from support import (
    ROOT,
    Profile,
    Session,
    build,
    record,
    run,
    sonde,
    sonde_path,
    statistical,
    tool,
)

READ = ("--metric", "read-bytes")
WRITTEN = ("--metric", "written-bytes")
UNSEEN = "[unseen I/O]"


def transfers(*flags):
    return build("transfers.c", f"-I{ROOT}/include", *flags)


def record_io(*command, options=(), **settings):
    return record(*command, options=["--io", *options], **settings)


def by_file(profile, *options):
    rows = profile.rows("--by", "io-file", *options)
    return {
        name.removeprefix(f"{os.getcwd()}/"): row["self"]
        for name, row in rows.items()
        if row["self"]
    }


def by_mover(profile, metric):
    rows = profile.rows("--metric", metric)
    return {n[3:]: row["total"] for n, row in rows.items() if n.startswith("by_") and row["total"]}


def thousands(**amounts):
    return {name: 1000 * amount for name, amount in amounts.items()}


@pytest.mark.parametrize("flags", [[], ["-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64"]])
def test_each_system_call_is_counted_exactly(flags):
    profile = record_io(transfers(*flags), "system_calls")
    copies = dict(sendfile=12, copy_file_range=13)
    assert by_mover(profile, "written-bytes") == thousands(
        write=101, pwrite=2, writev=3, pwritev=4, pwritev2=5, write_number=6, **copies
    )
    assert by_mover(profile, "read-bytes") == thousands(
        read=7, pread=8, readv=9, preadv=10, preadv2=11, **copies
    )
    assert by_mover(profile, "sent-bytes") == thousands(send=1, sendto=2, sendmsg=3, sendmmsg=4)
    assert by_mover(profile, "received-bytes") == thousands(
        recv=1, recvfrom=2, recvmsg=3, recvmmsg=4
    )
    assert by_file(profile, *WRITTEN) == thousands(data=121, copy=25)
    assert by_file(profile, "--metric", "sent-bytes") == {"[socket]": 10_000}
    ranked = list(profile.rows("--by", "io-file", "--metric", "sent-bytes"))
    assert [os.path.basename(name) for name in ranked[:3]] == ["[socket]", "data", "copy"]
    profile.assert_rooted("main", ..., "by_pread", options=READ)


def test_stdio_is_counted_as_the_kernel_sees_it():
    profile = record_io(transfers(), "streams")
    assert len(profile.result.stdout) == 123
    assert by_mover(profile, "written-bytes") == dict(putc=50_000, fprintf=30_000, fwprintf=700)
    assert by_mover(profile, "read-bytes") == dict(fgets=80_000)
    assert by_file(profile, *WRITTEN) == {"text": 80_000, "wide": 700, "[pipe]": 123}
    assert re.search(r"read +written +function +where +file\n", profile.result.stderr)
    assert re.search(r"\n *80 KB +by_fgets +transfers.c:\d+ +\S*text\n", profile.result.stderr)


@pytest.mark.parametrize(
    "source, flags, suffix", [("streams.cpp", [], ""), ("units.f90", ["-fno-inline"], "_")]
)
def test_iostreams_and_fortran_units(source, flags, suffix):
    profile = record_io(build(source, *flags))
    assert by_file(profile, *WRITTEN) == {"records": 100_000, "[pipe]": 5}
    assert by_file(profile, *WRITTEN, "--focus", f"^save{suffix}?$") == {"records": 100_000}
    assert by_file(profile, *READ, "--focus", f"^load{suffix}?$") == {"records": 100_000}


def test_a_descriptor_that_is_used_again_is_another_file():
    profile = record_io(transfers(), "reused_descriptor")
    assert by_file(profile, *WRITTEN) == {str(way): 10_000 * (way + 1) for way in range(7)}


@statistical
def test_the_wrappers_own_time_is_not_shown_as_the_programs(perf):
    profile = record_io("dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=2000000")
    rows = profile.rows("--metric", "cpu-time")
    assert rows["[sonde]"]["self"] > 0
    assert not any("libsonde" in (row.get("module") or "") for row in rows.values())
    assert not profile.cost("[sonde]", *WRITTEN)


def test_millions_of_calls_have_exact_totals_and_few_samples():
    profile = record_io(transfers(), "many_calls")
    rounds = 400_000
    assert profile.cost("header", *WRITTEN) == rounds
    assert profile.cost("body", *WRITTEN) == rounds * 4000
    assert profile.cost("often", *WRITTEN) + profile.cost("seldom", *WRITTEN) == rounds * 32
    # Of at least 150 samples with uneven weights, a share of a quarter has a deviation of 0.05.
    assert profile.cost("seldom", *WRITTEN) / (rounds * 32) == pytest.approx(0.25, abs=0.2)
    assert profile.info["samples"] < rounds / 10


def test_no_file_of_many_gets_anothers_bytes():
    profile = record_io(transfers(), "many_files")
    written = by_file(profile, *WRITTEN)
    others = written.pop("[other files]", 0)
    assert len(written) > 2000 and set(written.values()) == {100}
    assert others + 100 * len(written) == 600_000
    assert 0.9 <= by_file(profile, *READ)[os.path.realpath("/bin/sh")] / (50_000 * 7000) <= 1


def test_threads_forks_and_execs_keep_their_own_bytes(engine):
    options = ["--engine", "preload"] if engine == "preload" else []
    profile = record_io(transfers(), "tasks", options=options)
    assert profile.total(*WRITTEN) == 10_000_000
    for name, millions in dict(in_thread=2, in_child=3, after_exec=4).items():
        assert profile.cost(name, *WRITTEN) == millions * 10**6
    assert profile.total(*WRITTEN, "--thread", "writer") == 2_000_000


def test_what_a_killed_program_had_not_told_is_unseen():
    profile = record_io(transfers(), "killed", status=-9)
    assert profile.total(*WRITTEN) == 10_000_000
    assert profile.cost("killed", *WRITTEN) + profile.cost(UNSEEN, *WRITTEN) == 10_000_000
    assert profile.cost("killed", *WRITTEN) > 8_000_000


def test_nothing_is_counted_during_a_pause():
    assert record_io(transfers(), "paused", options=["--paused"]).total(*WRITTEN) == 2000


def test_totals_are_the_kernels_where_perf_is_denied():
    denied = [build("launcher.c"), "deny_perf", 1, sonde_path()]
    run(*denied, "record", "-e", "io", "-o", "out.sonde", transfers(), "unseen")
    profile = Profile("out.sonde")
    read, written = map(int, next(pathlib.Path().glob("counts *")).name.split()[1:])
    assert profile.total(*WRITTEN) == written == 656_000
    assert profile.cost(UNSEEN, *WRITTEN) == 555_000
    # After the program's look, the library reads its mappings once more.
    assert 0 <= profile.total(*READ) - read < 20_000
    assert profile.total("--metric", "cpu-time") > 0


def test_files_show_only_on_request_in_every_reader():
    name = "a (1); <b>\n"
    pathlib.Path(name).write_bytes(bytes(3000))
    profile = record_io("dd", f"if={name}", "of=secret", "bs=100", "status=none")
    assert by_file(profile, *READ)[name] == 3000
    assert by_file(profile, *READ, "--focus", r"a \(1\)") == {name: 3000}
    assert by_file(profile, *WRITTEN, "--time", "0:100") == {"secret": 3000}
    callers = profile.report("--by", "io-file", "--view", "bottom-up", *WRITTEN)["rows"]
    assert callers[0]["name"].endswith("/secret") and callers[1]["total"] == 3000
    assert "/secret 3000\n" in profile.read("export", "-f", "folded", "--by", "io-file", *WRITTEN)
    for form in ("folded", "csv", "callgrind", "svg", "firefox"):
        assert "secret" not in profile.read("export", "-f", form, *WRITTEN)
    sonde("export", "-f", "pprof", "-o", "out.pb", profile.path)
    assert b"secret" not in run("zcat", "-f", "out.pb", errors=None).stdout
    assert Profile("out.pb").total(*WRITTEN) == 3000

    other = record_io("dd", "if=/dev/zero", "of=secret", "count=8", "status=none", name="b.sonde")
    sonde("merge", "-o", "both.sonde", profile.path, other.path)
    assert by_file(Profile("both.sonde"), *WRITTEN) == {"secret": 3000 + 4096}
    compare = ["diff", "--json", "--by", "io-file", *WRITTEN, profile.path, other.path]
    row = json.loads(sonde(*compare).stdout)["rows"][0]
    assert (row["name"], row["before"], row["after"]) == (os.path.abspath("secret"), 3000, 4096)


def test_the_gate_knows_that_totals_are_exact():
    for count in (8, 9):
        record_io("dd", "if=/dev/zero", "of=out", "bs=64k", f"count={count}", name=f"{count}.sonde")
    for options in (WRITTEN, ["--by", "io-file"]):
        sonde("diff", *options, "--fail-above", 10, "8.sonde", "9.sonde", status=3)
    sonde("diff", "--by", "io-file", "--fail-above", 15, "8.sonde", "9.sonde", status=0)


def test_other_recordings_have_no_io_wrappers():
    assert " T write\n" in tool("nm", "-D", Session.installed("lib/sonde/io/libsonde.so"))
    assert " T write\n" not in tool("nm", "-D", Session.installed("lib/libsonde.so"))
    refusal = sonde("report", "--by", "io-file", record("true").path, status=1).stderr
    assert "record with --io" in refusal
