"""The text of `perf script` is read in each shape that perf's versions and options give it."""

import collections
import pathlib

import pytest
from support import Profile, build, sonde, tool

FLAT = "[truncated]"


def frame(symbol, module="/bin/app", address=0x4005D0):
    return f"\t{address:16x} {symbol} ({module})\n"


STACK = frame("leaf+0x1f") + frame("main+0x5")


def read(text):
    pathlib.Path("out.perf").write_bytes(text.encode())
    return Profile("out.perf")


def totals(profile):
    return {metric["name"]: metric["total"] for metric in profile.info["metrics"]}


def first_line_of_export(profile):
    return profile.read("export", "-f", "perf-script").split("\n")[0]


def test_every_choice_of_fields_agrees_with_the_recording(perf):
    record = ["perf", "record", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-c", 200000]
    program = build("loops.c", "-fno-omit-frame-pointer")
    tool(*record, "--sample-cpu", "-g", "-o", "perf.data", program, 1000)
    symbols = tool("perf", "script", "-G", "-F", "ip,sym").splitlines()
    theirs = collections.Counter(line.split()[-1] for line in symbols)
    for options in [
        "",
        "-G",
        "--header --ns --show-mmap-events --show-task-events -F +pid,+misc",
        "-F comm,tid,event,ip,sym",
        "-F comm,pid,period,ip,sym,dso",
        "-G -F comm,tid,period,ip,sym",
        "-G -F time,ip,sym",
        "-F ip,sym",
        "-G -F ip,sym,dso",
    ]:
        read(tool("perf", "script", "--no-inline", *options.split()))
        result = sonde("export", "-f", "folded", "out.perf")
        assert not result.stderr, options
        ours = collections.Counter()
        for line in result.stdout.splitlines():
            stack, weight = line.rsplit(" ", 1)
            ours[stack.split(";")[-1]] += int(weight)
        period = 200000 if "period" in options else 1 if "ip" in options else 200
        assert ours.total() == theirs.total() * period, options
        assert ours["callee"] == theirs["callee"] * period > 0, options


@pytest.mark.parametrize(
    ("header", "as_exported"),
    [
        ("app 12 5.000001:       1000 cycles:u: ", "app 0/12 0.000000: 1000 cycles:u:"),
        ("app 12 5.000001: 1000 cycles:", "app 0/12 0.000000: 1000 cycles:"),
        ("Thread 2  10/12  [003] K 5.123456789: cycles: ", "Thread 2 10/12 0.000000: 1 samples:"),
        ("tmux: server  12 cpu-clock: ", "tmux: server 0/12 0.000000: 1 samples:"),
        ("worker 3    12 cycles:", "worker 3 0/12 0.000000: 1 samples:"),
        ("dd    12       1000 cycles:", "dd 0/12 0.000000: 1000 cycles:"),
        ("dd 12 5.000001:    2500000 task-clock:ppp:", "dd 0/12 0.000000: 2500 cpu-time:"),
        (":-1 -1 [000] 5.000001: 7 cycles:", f":-1 0/{2**32 - 1} 0.000000: 7 cycles:"),
        ("ab 12 [000] 5.000001: sched:sched_switch: a=b ==> c", "ab 0/12 0.000000: 1 samples:"),
        ("app 10/12 ", "app 10/12 0.000000: 1 samples:"),
        ("app cycles:", "app 0/0 0.000000: 1 samples:"),
    ],
)
def test_headers(header, as_exported):
    profile = read(f"{header}\n{STACK}")
    assert first_line_of_export(profile) == as_exported
    assert list(profile.stacks()) == [("main", "leaf")]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("indent", ["\t", "    ", ""])
def test_text_as_people_save_it(ending, indent):
    text = f"\ufeff# ====\n# hostname : far\napp 1 1.000000: 3 cycles:\n{STACK}\n"
    text += f"app 1 1.500000: 4 cycles:\n{STACK.rstrip()}"
    profile = read(text.replace("\t          ", indent).replace("\n", ending))
    assert profile.stacks() == {("main", "leaf"): 7}
    assert profile.total("--time", "0.25:") == 4
    assert "far" in profile.read("info")


def test_standard_input():
    text = f"app 1 1.000000: 3 cycles:\n{STACK}"
    assert sonde("export", "-f", "folded", "-", input=text).stdout == "main;leaf 3\n"


def test_frames():
    lines = [
        frame("[unknown]", "[kernel.kallsyms]"),
        frame("schedule+0x1", "/lib/modules/6.1/build/vmlinux"),
        frame("[unknown]", "[unknown]"),
        frame("[unknown]", "/lib/libz.so.1"),
        frame("f(int (*)(char)) const+0xa", "/my files/app (deleted)"),
        frame("LazyCompile:~run a.js:1", "/tmp/perf-12.map"),
        frame("_ZN1a1bEv+0x3"),
    ]
    profile = read("app 1 1.000000: 1 cycles:\n" + "".join(lines))
    assert profile.read("export", "-f", "perf-script").split("\n")[1:-2] == [
        frame(*names, address=0).rstrip()
        for names in [
            ("[kernel]", "[kernel]"),
            ("schedule", "[kernel]"),
            ("[unknown]", ""),
            ("libz.so.1", "/lib/libz.so.1"),
            ("f(int (*)(char)) const", "/my files/app (deleted)"),
            ("LazyCompile:~run a.js:1", "[jit]"),
            ("a::b()", "/bin/app"),
        ]
    ]


def test_inlined_frames_and_source_lines():
    plain = frame("small+0x1", "inlined") + frame("big+0x1") + frame("main", address=1)
    with_lines = (
        f"\t{0x10:16x} small+0x1\n  a.h:7 (inlined)\n{frame('big', address=0x10)}  a.c:20\n"
    )
    with_lines += frame("main", address=1) + "  app[1]\n"
    profile = read(f"app 1 1.000000: 2 e:\n{plain}\napp 1 2.000000: 3 e:\n{with_lines}")
    assert profile.stacks() == {("main", "big", "small"): 5}
    assert profile.stacks("--no-inline") == {("main", "big"): 5}
    first = profile.report("--by", "line")["rows"][0]
    assert (first["file"], first["line"], first["self"]) == ("a.h", 7, 3)


def test_samples_with_no_stacks():
    start = f"{'cc1':>16} 12 5.000001:"
    profile = read(
        f"{start}          2 faults: {0x7F00:16x} {0x4005D0:16x} add+0x1 (/bin/cc1)\n"
        f"{start}          3 faults:  {0x123456:16x} main\n"
        f"{start}          4 faults: fd: 3, at {0xFFFF888100000000:x} more\n"
    )
    assert profile.stacks() == {(FLAT, "add"): 2, (FLAT, "main"): 3, (FLAT, "[unknown]"): 4}


def test_each_event_is_a_metric():
    periods = read("".join(f"a 1 1.000000: 333333 {event}:\n" for event in ["cpu-clock", "e"] * 3))
    assert totals(periods) == {"cpu-time": 1000, "e": 999999}
    counts = read("".join(f"a 1 1.000000: {event}:\n" for event in ["e", "f", "f"]))
    assert totals(counts) == {"e-samples": 1, "f-samples": 2}


def test_other_lines_are_left_out_and_said():
    sample = f"app 1 1.000000: 3 cycles:\n{STACK}\n"
    lost = "app 1 1.000000: PERF_RECORD_LOST lost 12\n"
    profile = read(f"{frame('main')}\n{sample}{lost}{sample}Warning:\n1234 out of order events\n")
    assert (profile.stacks(), profile.info["lost"]) == ({("main", "leaf"): 6}, 12)
    assert "left out 3 lines" in sonde("report", "out.perf").stderr
    read(sample + "some other text\n" * 9)
    assert "line 5" in sonde("report", "out.perf", status=1).stderr


def test_an_export_reads_back():
    pathlib.Path("stacks").write_text("[truncated];a b;f(int) 5\nmain;[kernel] 7\n")
    folded = Profile("stacks")
    for _ in range(2):
        folded.read("export", "-f", "perf-script", "-o", "back")
    assert Profile("back").stacks() == folded.stacks()
    read(f"app 1 1.000000: 3 cycles:\n{STACK}")
    sonde("export", "-f", "perf-script", "-o", "out.perf", "stacks", status=1)
