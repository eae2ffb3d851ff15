"""Runs libFuzzer on each parser, from seeds made here. `./dev fuzz` runs this file."""

import gzip
import json
import os
import pathlib
import re
import shutil
import struct

import hpctoolkit
import pytest
from perf_file import BRANCHES, CALL_STACK, READ, PerfFile, words
from support import PROGRAMS, ROOT, TESTS, build, record, require, run, sonde, tool

FUZZ_BUILD = ROOT / "build/fuzz"
SECONDS = os.environ.get("SONDE_FUZZ_SECONDS")
SMALL_BINARY = ["-shared", "-fPIC", "-nostdlib", "-Wl,-Bsymbolic,-z,noseparate-code,-z,norelro"]


def short_recording(*options):
    return record(build("loops.c"), 20000, options=["-F", "100", *options])


def contents(*paths):
    return [pathlib.Path(path).read_bytes() for path in paths]


def sonde_files():
    short_recording("--wall", "-e", "CPUTIME,page-faults@50")
    sonde("record", "-o", "job", "true", env={"SLURM_PROCID": 1, "SLURM_STEP_NUM_TASKS": 2})
    return contents("out.sonde", TESTS / "stored/version-1.profile", *pathlib.Path().glob("job/*"))


def perf_files():
    require("perf")
    styles = [["-g"], ["--call-graph", "dwarf,256", "-z"], ["-e", "page-faults", "--switch-events"]]
    for number, style in enumerate(styles):
        perf = ["perf", "record", "--no-bpf-event", "-N", "-e", "cpu-clock:u", "-F", "100", *style]
        tool(*perf, "-o", f"{number}.data", "--", build("loops.c"), 2000)
    made = PerfFile("a", "b", fields=READ | BRANCHES, read_format=12, branches=CALL_STACK)
    made.map_kernel("[kernel.kallsyms]_text", 2**63, 4096, 2**63)
    made.map_kernel("/a.ko", 2**63 + 4096, 4096)
    made.map("/gone", 4096, 4096)
    made.list_build_id("/gone", "12" * 16)
    made.add(13, words(2))
    parts = {"counts": words(2, 5, 1, 6, 2), "rest": words(1, 4100, 4200, 0)}
    made.sample(4200, kernel=[2**63 + 4100, 2**63 + 8], pid=0, **parts)
    return [*contents(*pathlib.Path().glob("*.data")), made.as_file(), made.as_pipe()]


def perf_texts():
    perf_files()
    styles = ["0.data --header", "1.data -F +pid,+srcline", "2.data -G --show-switch-events"]
    styles += ["0.data -F ip,sym", "0.data -F comm,tid,period,event,ip,sym,dso"]
    return [tool("perf", "script", "-i", *style.split()).encode()[:4000] for style in styles]


def pprof_files():
    short_recording().read("export", "-f", "pprof", "--by", "thread", "-o", "packed")
    return [*contents("packed"), gzip.decompress(*contents("packed"))]


def folded_files():
    stacks = short_recording().read("export", "-f", "folded").encode()
    return [stacks, b"\xef\xbb\xbf# note\r\nmain;std::map<int, f(a)>::at(int) const 1.5e3\r\n"]


def flat_files():
    short_recording("--wall").read("export", "-f", "hpcrun-flat", "-o", "flat")
    return contents(*pathlib.Path("flat").iterdir())


def databases():
    """Each is its files, joined."""
    hpctoolkit.write("made-up", hpctoolkit.made_up(1, contexts=25))
    short_recording("--wall").read("export", "-f", "hpctoolkit", "-o", "exported")
    names = ["meta.db", "profile.db", "trace.db"]
    return [
        b"".join(contents(*(f"{at}/{name}" for name in names))) for at in ("made-up", "exported")
    ]


def unwind_tables():
    frames = PROGRAMS / f"frames_{os.uname().machine}.S"
    realigned = ["-mstackrealign"] if "x86" in frames.name else []
    return contents(
        build(frames.name, *SMALL_BINARY, "-g0", compiler="gcc"),
        build("loops.c", *SMALL_BINARY, "-g0", "-O0", *realigned),
        build("loops.c", *SMALL_BINARY, "-g1", "-fno-asynchronous-unwind-tables"),
        build("exceptions.cpp", *SMALL_BINARY, "-g0", "-Wl,--no-eh-frame-hdr"),
    )


def expressions():
    """A PLT's CFA, a realigned frame's, and a loop."""
    return [bytes.fromhex(text) for text in ("770880003f1a3b2a332422", "767806", "35311c1228faff")]


def debug_files():
    return contents(
        build("loops.c", *SMALL_BINARY),
        build("loops.c", *SMALL_BINARY, "-gdwarf-4", "-gz"),
        build("twin.cpp", *SMALL_BINARY, compiler="clang++"),
    )


def jit_files():
    header = struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 1, 0, 0)
    load = struct.pack("<2IQ2I4Q", 0, 60, 5, 1, 1, 4096, 4096, 64, 0) + b"one\0"
    move = struct.pack("<2IQ2I5Q", 1, 64, 9, 1, 1, 0, 4096, 8192, 64, 0)
    return [header + load + move, b"7f001000 40 JS:*parse a.js:1\r\n0x7f001020 0x2000 py::f\n"]


def event_lists():
    return [
        b"cycles:u@1000, {instructions,branch-misses:pp};CPUTIME@f500 WALLCLOCK:5",
        b"PAPI_TOT_CYC:999999\r\nL1-dcache-load-misses,r01c2:k,mem:0x1000/4:w",
        b"software/config=2,period=10/,sched:sched_switch,page-faults@100",
        b"L2_LD:M:E:c=2:i,BUS_TRANS_MEM.ANY,pii::FLOPS,MUL,ix86arch::LLC_MISSES",
    ]


def event_files():
    table = json.loads((ROOT / "data/events/pii.json").read_text())
    odd = {"EventName": "OCR.MISS", "EventCode": "0xB7, 0xBB", "MSRValue": "0x3F", "Invert": "1"}
    unit = {"EventName": "UNC_X", "EventCode": 1, "Unit": "iMC", "Counter": "Fixed counter 0"}
    parts = [{"Events": table["Events"][at : at + 6]} for at in range(0, 60, 12)]
    return [json.dumps(part).encode() for part in [*parts, [odd, unit]]]


def metric_files():
    texts = [
        r"d_ratio(faults, cs:u) if #SMT_on | has_event(x) else max(m1, 1e3) % duration_time",
        r"software@config\=2@k / source_count(faults) ^ (m2 >= strcmp_cpuid_str(0x41))",
        r"min(minor\-faults, NaN) * -event_scale(cs) - ipc",
    ]
    perfs = [
        {"MetricName": f"m{i}", "MetricExpr": text, "MetricGroup": "g", "ScaleUnit": "100%"}
        for i, text in enumerate(texts)
    ]
    perfmons = {
        "MetricName": "M",
        "Formula": "a / b if c > 0 else DURATIONTIMEINSECONDS",
        "Events": [{"Name": "cs:c1:SUP", "Alias": "a"}, {"Name": "faults:one_unit", "Alias": "b"}],
        "Constants": [{"Name": "SOCKET_COUNT", "Alias": "c"}],
    }
    referring = {"ArchStdEvent": "m1", "MetricName": "n", "Unit": "cpu_atom"}
    return [json.dumps(file).encode() for file in ([*perfs, referring], {"Metrics": [perfmons]})]


def formulas():
    return [
        b"cpi = cycles / instructions",
        b"x=-(cpu-time - 1.5e3) * cpu/event=1/ + (((2)))",
        b"x=max(ipc, 1) if cycles >= 2 | 0 else d_ratio(1, instructions % 3)",
        b"cpi,TopdownL1",
    ]


# Each has its parser, its seeds, and the number of runs in a short pass.
CAMPAIGNS = {
    "sonde": ("profile", sonde_files, 3000),
    "perf-data": ("profile", perf_files, 300),
    "perf-script": ("profile", perf_texts, 3000),
    "pprof": ("profile", pprof_files, 5000),
    "folded": ("profile", folded_files, 2000),
    "flat": ("profile", flat_files, 300),
    "hpctoolkit": ("database", databases, 3000),
    "cfi": ("unwinding", unwind_tables, 2000),
    "expression": ("expression", expressions, 50000),
    "dwarf": ("symbols", debug_files, 2000),
    "jit": ("jit-names", jit_files, 10000),
    "event-list": ("event-list", event_lists, 1000),
    "event-file": ("event-file", event_files, 5000),
    "metric-file": ("event-file", metric_files, 5000),
    "formula": ("formula", formulas, 20000),
}


@pytest.mark.parametrize("name", CAMPAIGNS)
def test_parser_survives(name):
    parser, make_seeds, runs = CAMPAIGNS[name]
    seeds = make_seeds()
    assert seeds
    run("mkdir", "corpus")
    for number, seed in enumerate(seeds):
        pathlib.Path(f"corpus/{number}").write_bytes(seed)
    shutil.copy(FUZZ_BUILD / "tests/fuzz", "fuzz")
    shutil.copytree(ROOT / "data/events", "tables")
    length = [f"-max_total_time={SECONDS}"] if SECONDS else [f"-runs={runs}", "-seed=1"]
    limits = ["-timeout=20", "-rss_limit_mb=2048", "-close_fd_mask=3", "-artifact_prefix=finding-"]
    settings = {"SONDE_FUZZ": parser, "UBSAN_OPTIONS": "print_stacktrace=1"}
    result = run("./fuzz", *length, *limits, "corpus", env=settings, status=None, timeout=None)
    for finding in pathlib.Path().glob("finding-*"):
        shutil.copy(finding, FUZZ_BUILD / f"{name}-{finding.name}")
    print(*re.findall(r"^#\d+\sDONE.*", result.stderr, re.MULTILINE))
    assert result.returncode == 0, f"the input is in {FUZZ_BUILD}\n{result.stderr[-6000:]}"
