"""What recording costs, and how many of its stacks are whole."""

import functools
import os
import pathlib
import re
import shutil
import statistics
import subprocess

import workloads
from harness import (
    BUILD,
    PEERS,
    SONDE,
    alternate,
    medians,
    print_figures,
    print_table,
    run,
    seconds_of,
)
from profilers import (
    PERF,
    RATE,
    Profiler,
    expert_perf,
    measure,
    perf,
    samply,
    sonde,
    sonde_count,
    sonde_info,
)

UNPRIVILEGED = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def cost() -> None:
    """Recorder CPU, the wait for a report and the file's size."""
    print_costs(workloads.main_programs())


def untuned() -> None:
    """The same on programs whose cost nothing was tuned on."""
    print_costs(workloads.untuned_programs())


def print_costs(programs: dict[str, list[str]]) -> None:
    profilers = {
        "Sonde, --no-symbols": sonde("--no-symbols"),
        "Sonde, empty cache": sonde(cold=True),
        "Sonde": sonde(),
        "perf": perf(),
        "perf, 64 KiB of stack": expert_perf(),
        "samply": samply(),
        "samply with names": samply("--unstable-presymbolicate"),
    }
    costs = {
        program: alternate(
            {name: functools.partial(measure, tool, command) for name, tool in profilers.items()}
        )
        for program, command in programs.items()
    }
    for title, field, scale in (
        ("Recorder CPU, µs a sample", "cpu", 1),
        ("Program's exit to first report, ms", "wait", 1000),
        ("Bytes a sample", "size", 1),
    ):
        rows = [
            [
                name,
                *(
                    statistics.median(getattr(one, field) for one in costs[program][name]) * scale
                    for program in programs
                ),
            ]
            for name in profilers
        ]
        print_table(title, ["", *programs], rows)


def rooted_share(profiler: Profiler, command: list[str]) -> str:
    run([*profiler.prefix(), *command])
    return f"{100 * profiler.count_rooted() / profiler.count_samples():.2f}%"


def stacks() -> None:
    """The share of stacks that reach the thread's entry."""
    rows = []
    for program, command in {**workloads.main_programs(), **workloads.more_programs()}.items():
        of_all = rooted_share(sonde("--engine", "perf"), command)
        rooted = sonde_count("stacks", "complete", "inferred")
        copied = (
            rooted + sonde_count("stacks", "truncated") - sonde_count("truncation", "stack_cut")
        )
        preloaded = (
            "static" if "Go" in program else rooted_share(sonde("--engine", "preload"), command)
        )
        peers = [rooted_share(peer, command) for peer in (perf(), expert_perf(), samply())]
        rows.append([program, of_all, f"{100 * rooted / copied:.2f}%", preloaded, *peers])
    headings = [
        "",
        "Sonde, perf engine",
        "of those copied whole",
        "Sonde, preload engine",
        "perf",
        "perf, 64 KiB of stack",
        "samply",
    ]
    print_table("Stacks that reach the entry", headings, rows)


def startup() -> None:
    """Profiling `true`, and what the preloaded library adds to each child."""
    tools = {
        "Sonde": sonde(),
        "Sonde, preload engine": sonde("--engine", "preload"),
        "perf": perf(),
        "samply": samply(),
    }
    trials = {name: seconds_of(*tool.prefix(), "true") for name, tool in tools.items()}
    trials["Sonde, with kernel frames"] = seconds_of(SONDE, "record", "-o", "out.sonde", "true")
    print_figures("Profiling `true`", "ms", medians(trials, 15), 1000)

    children = ["sh", "-c", "for i in $(seq 1000); do /bin/true; done"]
    trials = {
        "alone": seconds_of(*children),
        "preload engine": seconds_of(*tools["Sonde, preload engine"].prefix(), *children),
    }
    print_figures("Starting a child process", "ms", medians(trials, 5))


def median_pause(prefix: list[str], depth: int, rate: str, **settings: str) -> float:
    return float(run([*prefix, BUILD / "bench/pause", depth, rate], **settings).output)


def pause() -> None:
    """How long the program stands still for a sample."""
    gperftools = {
        "LD_PRELOAD": str(PEERS / "lib/libprofiler.so"),
        "CPUPROFILE": "out.prof",
        "CPUPROFILE_FREQUENCY": RATE,
    }
    tick_rate = re.findall(r"up to (\d+)", run([SONDE, "doctor"]).output)[0]
    tools: dict[str, tuple[list[str], str, dict[str, str]]] = {
        "perf, no stack": ([*PERF, "-o", "out.data", "--"], RATE, {}),
        "Sonde, perf engine": (sonde().prefix(), RATE, {}),
        "Sonde, preload engine": (sonde("--engine", "preload").prefix(), tick_rate, {}),
        "gperftools with libunwind": (
            [],
            tick_rate,
            {**gperftools, "TCMALLOC_STACKTRACE_METHOD": "libunwind"},
        ),
    }
    columns = [
        medians(
            {
                name: functools.partial(median_pause, prefix, depth, rate, **settings)
                for name, (prefix, rate, settings) in tools.items()
            }
        )
        for depth in (30, 1000)
    ]
    rows = [[name, *(column[name] for column in columns)] for name in tools]
    print_table("The program's pause, µs a sample", ["", "30 frames", "1,000 frames"], rows)


def loss() -> None:
    """Lost samples, unprivileged, with a compiler busy on every core."""
    compile_once = " ".join(workloads.compiler("clang++"))
    busy = ["sh", "-c", f"for i in $(seq $(nproc)); do {compile_once} & done; wait"]
    pathlib.Path("out.sonde").unlink(missing_ok=True)
    rows = []
    for rate in (997, 10000):
        run([*UNPRIVILEGED, SONDE, "record", "-F", rate, "-o", "out.sonde", "--", *busy])
        info = sonde_info()
        rows.append(
            [rate, *(info[key] for key in ("samples", "lost", "ring_size", "stack_copy_size"))]
        )
    print_table(
        "Samples lost with every core busy",
        ["Hz", "samples", "lost", "ring bytes", "stack bytes"],
        rows,
    )


def memory() -> None:
    """The recorder's peak of private memory."""
    watch = (
        'while grep RssAnon "/proc/$PPID/status"; do sleep 0.05; done & "$@" >/dev/null; kill $!'
    )
    rows = []
    for program, command in workloads.main_programs().items():
        peaks = [
            max(
                map(
                    int,
                    re.findall(
                        r"(\d+) kB", run([*tool.prefix(), "sh", "-c", watch, "sh", *command]).output
                    ),
                )
            )
            / 1024
            for tool in (sonde("--no-symbols"), sonde(cold=True), sonde())
        ]
        rows.append([program, *peaks])
    print_table("Recorder memory, MB", ["", "--no-symbols", "empty cache", "warm cache"], rows)


def live() -> None:
    """The live view's own CPU time over ten seconds, beside perf top."""
    compiling = "while True: compile(open(__import__('os').__file__).read(), '', 'exec')"
    counting = (
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
        "SELECT max(hex(i * i)) FROM n"
    )
    columns = {
        "SQLite": watching_seconds(["sqlite3", ":memory:", counting]),
        "CPython": watching_seconds(["/usr/bin/python3", "-c", compiling]),
    }
    rows = [
        [name, *(times[name] * 1000 for times in columns.values())] for name in columns["SQLite"]
    ]
    print_table("The live view, ms of CPU in 10 s", ["", *columns], rows)


def watching_seconds(busy: list[str]) -> dict[str, float]:
    shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)
    with subprocess.Popen(busy) as program:
        tools = {
            "sonde top, empty cache": f"{SONDE} top -e CPUTIME:u -p {program.pid}",
            "sonde top": f"{SONDE} top -e CPUTIME:u -p {program.pid}",
            "perf top -g": f"perf top -g -d 1 -e cpu-clock:u -F {RATE} -p {program.pid}",
        }
        try:
            return {
                name: run(
                    [
                        "script",
                        "-qc",
                        f"stty rows 40 cols 120; timeout --foreground 10 {command} </dev/tty; true",
                        "/dev/null",
                    ],
                    TERM="xterm",
                ).cpu
                for name, command in tools.items()
            }
        finally:
            program.kill()
