"""How each profiler is run, and how its samples and rooted stacks are counted."""

import functools
import gzip
import json
import os
import pathlib
import re
import shlex
import shutil
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness import BUILD, PEERS, SONDE, run

RATE = "1000"
PARANOID = "/proc/sys/kernel/perf_event_paranoid"
PERF = ["perf", "record", "--no-bpf-event", "-e", "cpu-clock:u", "-F", RATE]
ENTRY_NAMES = re.compile(
    r"^_*(start|clone3?|dl_start_user)$|^__libc_start_"
    r"|^runtime\.(goexit|mstart|mcall|rt0_go|morestack)"
)
ENTRY_CODE_SIZE = 64


@dataclass
class Profiler:
    prefix: Callable[[], list[str]]
    files: list[str]
    count_samples: Callable[[], int]
    count_rooted: Callable[[], int]
    report: Sequence[str] = ()


@dataclass
class Cost:
    """Microseconds and bytes a sample, and seconds from the program's exit to a report."""

    cpu: float
    size: float
    wait: float


def sonde_info() -> dict[str, object]:
    info: dict[str, object] = json.loads(run([SONDE, "info", "--json", "out.sonde"]).output)
    return info


def sonde_count(group: str, *keys: str) -> int:
    counts = sonde_info()[group]
    assert isinstance(counts, dict)
    return sum(counts[key] for key in keys)


def sonde(*options: str, cold: bool = False) -> Profiler:
    def prefix() -> list[str]:
        if cold:
            shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)
        return [SONDE, "record", "-e", "CPUTIME:u", "-F", RATE, "-o", "out.sonde", *options, "--"]

    return Profiler(
        prefix,
        ["out.sonde"],
        lambda: sonde_count("stacks", "complete", "inferred", "truncated"),
        lambda: sonde_count("stacks", "complete", "inferred"),
    )


@functools.cache
def entry_addresses(path: str) -> list[int]:
    """An ELF file's entry as a link address, and as an offset from its first segment."""
    try:
        with open(path, "rb") as file:
            header = file.read(4096)
        entry, table = struct.unpack_from("<QQ", header, 24)
        segments = [struct.unpack_from("<IIQQ", header, table + 56 * i) for i in range(header[56])]
        return [entry, entry - min(segment[3] for segment in segments if segment[0] == 1)]
    except (OSError, struct.error, ValueError):
        return []


def is_entry(name: str, path: str, address: int) -> bool:
    near_entry = any(
        0 <= address - entry < ENTRY_CODE_SIZE for entry in entry_addresses(path) if entry
    )
    return near_entry or bool(ENTRY_NAMES.match(name))


def perf_rooted() -> int:
    script = ["perf", "script", "--no-inline", "--max-stack", "100000", "-F", "ip,sym,dso"]
    rooted = 0
    for stack in run([*script, "-i", "out.data"]).output.split("\n\n"):
        frames = re.findall(r"^\s*([0-9a-f]+) (.*) \((/.*)\)$", stack, re.MULTILINE)
        rooted += bool(frames) and is_entry(frames[-1][1], frames[-1][2], int(frames[-1][0], 16))
    return rooted


def perf(*options: str, call_graph: str = "dwarf") -> Profiler:
    return Profiler(
        lambda: [*PERF, "--call-graph", call_graph, "-o", "out.data", *options, "--"],
        ["out.data"],
        lambda: run(["perf", "script", "-G", "-F", "tid", "-i", "out.data"]).output.count("\n"),
        perf_rooted,
        ["perf", "report", "--stdio", "--no-inline", "-i", "out.data"],
    )


def expert_perf() -> Profiler:
    """perf with its largest stack copy, and a ring that has room for such samples."""
    return perf("--mmap-pages", "8M", call_graph="dwarf,65528")


def samply_roots() -> list[tuple[str, int]]:
    """The library and address of the outermost frame of each sample that used CPU time."""
    profile = json.load(gzip.open("out.json.gz"))
    roots = []
    for thread in profile["threads"]:
        stacks, frames, samples = thread["stackTable"], thread["frameTable"], thread["samples"]
        outermost: list[int] = []
        for prefix, frame in zip(stacks["prefix"], stacks["frame"]):
            outermost.append(frame if prefix is None else outermost[prefix])
        for stack, used in zip(samples["stack"], samples["threadCPUDelta"]):
            if stack is not None and used:
                resource = thread["funcTable"]["resource"][frames["func"][outermost[stack]]]
                library = thread["resourceTable"]["lib"][resource] if resource >= 0 else None
                path = "" if library is None else profile["libs"][library]["path"]
                roots.append((path, frames["address"][outermost[stack]]))
    return roots


def samply_rooted() -> int:
    roots = samply_roots()
    entries = set()
    for path, address in set(roots):
        if os.path.isfile(path):
            link_address = address + entry_addresses(path)[0] - entry_addresses(path)[1]
            names = run([BUILD / "tests/symbolize", path], f"{link_address:x}\n").output.split("\t")
            if is_entry(names[-4], path, address):
                entries.add((path, address))
    return sum(root in entries for root in roots)


def with_samply_permitted(command: Sequence[str]) -> list[str]:
    """samply declines to start if the setting reads above 1, so root shows it a private copy."""
    if int(pathlib.Path(PARANOID).read_text()) <= 1:
        return list(command)
    pathlib.Path("paranoid").write_text("1\n")
    script = f'mount --bind paranoid {PARANOID} && exec {shlex.join(command)} "$@"'
    return ["unshare", "-m", "sh", "-c", script, "sh"]


def samply(*options: str) -> Profiler:
    command = [
        str(PEERS / "bin/samply"),
        "record",
        "-s",
        "-r",
        RATE,
        "-o",
        "out.json.gz",
        *options,
        "--",
    ]
    return Profiler(
        lambda: with_samply_permitted(command),
        ["out.json.gz", "out.json.syms.json"] if options else ["out.json.gz"],
        lambda: len(samply_roots()),
        samply_rooted,
    )


def measure(profiler: Profiler, program: Sequence[str]) -> Cost:
    for name in profiler.files:
        pathlib.Path(name).unlink(missing_ok=True)
    whole = run([*profiler.prefix(), BUILD / "bench/timed", "timed.txt", *program])
    own_cpu, program_end, _ = map(float, pathlib.Path("timed.txt").read_text().split())
    wait = whole.ended - program_end + (run(profiler.report).seconds if profiler.report else 0)
    samples = profiler.count_samples()
    size = sum(os.path.getsize(name) for name in profiler.files)
    return Cost((whole.cpu - own_cpu) / samples * 1e6, size / samples, wait)
