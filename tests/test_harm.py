"""A program runs under Sonde as it does alone: the same exit status, output and signals.

Each of PROGRAMS runs alone and with each of RECORDINGS. A new engine or option is a line of the one
table, and a new program is a line of the other.
"""

import concurrent.futures
import dataclasses
import functools
import glob
import pathlib
import re
import shutil
from collections.abc import Callable

import foreign
import pytest
from support import PROGRAMS as SOURCES
from support import Profile, Session, build, permits, plugin, run, sonde_path, tool

# What `sonde doctor` must permit, and the options of `sonde record`.
RECORDINGS = {
    "perf": ("perf", ["--engine", "perf"]),
    "perf, wall": ("perf", ["--engine", "perf", "--wall"]),
    "hybrid": ("perf", ["--engine", "hybrid"]),
    "preload": ("preload", ["--engine", "preload"]),
    "preload, wall": ("preload", ["--engine", "preload", "--wall"]),
    "memory, io": ("preload", ["--memory", "--io"]),
}


@dataclasses.dataclass
class Program:
    command: Callable[[], list]
    # What it prints alone, which shows that it did its work.
    prints: str = ""
    # Where its output differs from run to run: the parts that do not.
    steady: str = r"(?s).+"
    # Under a parent that prints its wait status and the signals that came. Otherwise it is the
    # command itself.
    is_watched: bool = True
    # So it is also recorded with the default engine, which enters no other program.
    has_python: bool = False


def installed(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def scenario(name, *arguments, **options):
    def command():
        return [build("harm.c", "-Wl,-z,now"), name, *(make() for make in arguments)]

    return Program(command, prints="wait status 0\n", **options)


def shell(script, prints, **options):
    return Program(lambda: ["bash", "-c", script], prints, **options)


def cpython(module, *parts):
    """Runs the tests whose class or name has one of the parts in it."""
    names = [f"test.{module}", *(f"-k{part}" for part in parts)]
    return Program(
        lambda: ["/usr/bin/python3", "-m", "unittest", *names],
        prints=r"Ran (\d\d+|[5-9]) tests",
        steady=r"(?m)^(?:FAIL|ERROR): .*|^Ran \d+|^OK.*|^FAILED.*|^wait status.*|^signal .*",
        has_python=True,
    )


def sanitized(compiler, sanitizer, *prefix, flags=(), finds=None, **options):
    def command():
        program = build("sanitized.c", f"-fsanitize={sanitizer}", *flags, compiler=compiler)
        return [*prefix, program, *(["faulty"] if finds else [])]

    steady = r"SUMMARY: \w+: [a-z -]+|runtime error.*|from a child|wait status.*|signal \d.*"
    return Program(command, finds or "from a child", steady if finds else r"(?s).+", **options)


def in_every_way(make):
    """Starts a program from a shell, a script, `system` and `popen`, and has it start others."""

    def command():
        script = (
            'printf "#!$0 echo\\n" >script; chmod +x script; "$0"; env -i "$0"; ./script;'
            '"$0" "$0" sh -c "$0; env | grep -c SONDE_CHANNEL"; "$1" uses_shell "$0"; echo $?'
        )
        return ["sh", "-c", script, make(), build("births.c")]

    return Program(command, prints="0\nwait status 0\n")


@functools.cache
def java():
    classes = Session.folder / "classes"
    tool("javac", "-Xlint", "-Werror", "-d", classes, SOURCES / "Threads.java")
    return [installed("java"), "-XX:-UsePerfData", "-cp", classes, "Threads"]


def node():
    script = """
        const { Worker } = require("worker_threads");
        const sum = "let s = 0; for (let i = 0; i < 1e8; i++) s += i % 7; console.log(s)";
        process.on("SIGUSR2", () => new Worker(sum, { eval: true }).on("exit", () => {
            console.log(require("child_process").execSync("echo child").toString());
            process.exit(4);
        }));
        process.kill(process.pid, "SIGUSR2");
        setTimeout(() => {}, 100000);
    """
    return [installed("node"), "-e", script]


@functools.cache
def postgresql():
    """The server listens on a Unix socket in the test's folder, and nowhere else."""
    folders = glob.glob("/usr/lib/postgresql/*/bin") or pytest.skip("PostgreSQL is not installed")
    template = pathlib.Path("database").resolve()
    run(f"{folders[0]}/initdb", "-N", "--wal-segsize=1", "-A", "trust", "-U", "tester", template)
    script = """
        export PATH=$0:$PATH PGHOST=$PWD PGUSER=tester PGDATABASE=postgres
        cp -a "$1" data
        postgres -D data -k "$PWD" -c listen_addresses= -c fsync=off 2>log &
        until pg_isready -q; do kill -0 $! || exit; sleep 0.1; done
        pgbench -q -i 2>/dev/null
        pgbench -c 4 -t 200 2>&1 | grep -E 'processed|failed|error'
        psql -Atc 'select count(*) from pgbench_history'
        kill -INT $!; wait $!; echo "server: $?"; grep -cE 'PANIC|terminated' log; rm -r data
    """
    return ["sh", "-c", script, folders[0], template]


def gdb(make):
    words = ["-q", "-nx", "-batch", "-iex", "set auto-load off", "-ex", "run"]
    return Program(
        lambda: [installed("gdb"), *words, make()],
        prints="exited normally",
        steady=r"exited \w+|received signal \w+|wait status.*",
        has_python=True,
    )


SHELL_SCRIPT = (
    "trap 'echo trapped' USR1; kill -USR1 $$; seq 200000 | sort -r | (sleep 0.1 & wait; md5sum);"
    "env -i env; (exit 3); echo $?; trap -l | wc; grep -E 'Sig(Blk|Ign)' /proc/self/status"
)
FINDINGS = {
    "address": "heap-buffer-overflow",
    "undefined": "signed integer overflow",
    "thread": "data race",
    "leak": "LeakSanitizer",
    "memory": "use-of-uninitialized-value",
}
SANITIZERS = [
    (compiler, sanitizer)
    for compiler in ("gcc", "clang")
    for sanitizer in FINDINGS
    if (compiler, sanitizer) != ("gcc", "memory")
]

PROGRAMS = {
    "shell": shell(SHELL_SCRIPT, "trapped"),
    "environment": shell("env | grep -vE '^(SONDE_SAMPLING|PWD|HOME)=' | sort", "PATH="),
    "own preloads": shell(
        "LD_PRELOAD= printenv LD_PRELOAD; LD_PRELOAD=libm.so.6 env -0 |" "grep -z LD_PRELOAD",
        "\nLD_PRELOAD=libm.so.6\0",
    ),
    "ldd": shell("ldd /bin/sh | cut -d'(' -f1", "libc.so"),
    "killed": shell("echo dying; kill -SEGV $$", "dying", is_watched=False),
    "signals its parent": shell("for n in URG USR1 TERM 61; do kill -$n $PPID; done", "61 came 1"),
    "handlers on own stack": scenario("handlers_on_own_stack"),
    "restores masks": scenario("restores_masks"),
    "waits with open masks": scenario("waits_with_open_masks"),
    "signalfd": scenario("reads_sigurg_from_descriptor"),
    "1,000 threads": scenario("counts_mappings_of_threads"),
    "dlclose": scenario("unloads_among_many_mappings", plugin),
    "posix_spawn's versions": scenario("spawns_plain_text"),
    "system": Program(
        lambda: [build("births.c"), "uses_shell", "echo \"$0\" 'a  b' \\' $#; nothing_; true"],
        prints="sh a  b ' 0",
    ),
    "static": in_every_way(foreign.static),
    "musl": in_every_way(foreign.musl),
    "glibc 2.28": in_every_way(foreign.old_glibc),
    "32 bits": in_every_way(foreign.of_32_bits),
    "CPython's signals": cpython(
        "test_signal",
        *["PosixTests", "WakeupFDTests", "WakeupSignalTests", "PendingSignalsTests"],
        *["RaiseSignalTest", "PidfdSignalTest"],
    ),
    "CPython's threads": cpython(
        "test_threading", "ThreadJoinOnShutdown", "InterruptMainTests", "ThreadingExceptionTests"
    ),
    "CPython's subprocess": cpython("test_subprocess", "POSIXProcessTestCase"),
    "CPython's spawn": cpython("test_posix", "TestPosixSpawn", "TestPosixSpawnP"),
    "CPython's asyncio": cpython("test_asyncio.test_subprocess", "SubprocessThreadedWatcherTests"),
    "CPython's multiprocessing": cpython(
        "test_multiprocessing_forkserver", "WithProcessesTestSubclassingProcess", "TestStartMethod"
    ),
    "CPython's select": cpython("test_select"),
    "CPython's faulthandler": cpython("test_faulthandler", "register", "overflow", "sigsegv"),
    "Java": Program(java, prints="child\nwait status 0x300"),
    "Go with cgo": Program(lambda: [build("with_cgo.go")], prints="wait status 0\n"),
    "Node": Program(node, prints="child\n\nwait status 0x400"),
    "PostgreSQL": Program(postgresql, prints="800/800"),
    "gdb on C": gdb(lambda: build("foreign.c")),
    "gdb on Go with cgo": gdb(lambda: build("with_cgo.go")),
    **{" ".join(kind): sanitized(*kind, is_watched=False) for kind in SANITIZERS},
    **{
        " ".join([*kind, "fault"]): sanitized(*kind, finds=FINDINGS[kind[1]]) for kind in SANITIZERS
    },
    "address, no environment": sanitized("gcc", "address", "env", "-i"),
    "address, own options": sanitized("gcc", "address", "env", "ASAN_OPTIONS=detect_leaks=1"),
    "address, preloaded": shell(
        "LD_PRELOAD=$(gcc -print-file-name=libasan.so) /bin/echo started", "started"
    ),
}


def outcome(program, command, folder, options=None):
    """The exit status and the output, from a run in a new folder."""
    folder.mkdir()
    folder.chmod(0o777)
    recorder = (
        [sonde_path(), "record", "-q", "-o", f"{folder}.sonde", *options, "--"] if options else []
    )
    result = run(
        *recorder, *command, status=None, cwd=folder, env={"HOME": folder}, start_new_session=True
    )
    if options:
        assert Profile(f"{folder}.sonde").info["finished"], result.stderr
    streams = [re.findall(program.steady, text) for text in (result.stdout, result.stderr)]
    return (result.returncode, *streams), result.stdout + result.stderr


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_program_runs_as_it_does_alone(name, folder):
    program = PROGRAMS[name]
    watcher = [build("harm.c", "-Wl,-z,now"), "watches"] if program.is_watched else []
    command = [*watcher, *program.command()]
    ways = {way: options for way, (check, options) in RECORDINGS.items() if permits(check)["ok"]}
    if program.has_python and permits("perf")["ok"]:
        ways["default"] = ["--engine", "auto"]
    assert ways

    with concurrent.futures.ThreadPoolExecutor(len(ways) + 1) as pool:
        runs = {
            way: pool.submit(outcome, program, command, folder / str(number), options)
            for number, (way, options) in enumerate({"alone": None, **ways}.items())
        }
    alone, output = runs["alone"].result()
    assert re.search(program.prints, output), output
    for way in ways:
        recorded, output = runs[way].result()
        assert recorded == alone, f"with {way}: {output}"
