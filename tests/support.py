"""Builds test programs, runs Sonde on them as an ordinary user, and reads the profiles."""

import collections
import functools
import hashlib
import json
import math
import os
import pathlib
import platform
import shutil
import subprocess

import pytest

TESTS = pathlib.Path(__file__).resolve().parent
ROOT = TESTS.parent
PROGRAMS = TESTS / "programs"
BUILD = pathlib.Path(os.environ.get("SONDE_BUILD", ROOT / "build")).resolve()
IS_ROOT = os.geteuid() == 0
UNPRIVILEGED = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if IS_ROOT else []
ENTRIES = {"_start", "clone3", "clone", "_dl_start_user"}
COMPILERS = {".c": "gcc", ".cpp": "g++", ".f90": "gfortran"}
WITHOUT_SAMPLES = {("[kernel]",), ("[lost]",), ("[unsampled]",)}
TIMEOUT = 120
IS_SANITIZED = b"san_init" in (BUILD / "bin/sonde").read_bytes()

statistical = pytest.mark.statistical
needs_root = pytest.mark.skipif(not IS_ROOT, reason="only root may do this")
x86_only = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="the program is x86-64 assembly"
)


class Session:
    """A folder that any user can read, with Sonde installed in it. Set by conftest."""

    folder = pathlib.Path()

    @classmethod
    def installed(cls, name):
        return cls.folder / "moved" / name


def command_line(*words, root=False):
    return [*([] if root else UNPRIVILEGED), *map(str, words)]


def run(*words, status=0, root=False, env=None, **options):
    """Runs a command, and checks its exit status unless that is None."""
    options.setdefault("errors", "surrogateescape")
    options.setdefault("timeout", TIMEOUT)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    settings = [f"{name}={value}" for name, value in (env or {}).items()]
    result = subprocess.run(
        command_line(*(["env", *settings] if settings else []), *words, root=root),
        capture_output=True,
        **options,
    )
    assert status is None or result.returncode == status, f"{words}: {result.stderr}"
    return result


def sonde_path():
    return Session.installed("bin/sonde")


def sonde(*words, **options):
    return run(sonde_path(), *words, **options)


def start(*words, root=False, **options):
    return subprocess.Popen(
        command_line(*words, root=root),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def tool(*words, **options):
    """Runs a tool as the user who runs the tests, and gives its output."""
    if not shutil.which(str(words[0])):
        pytest.skip(f"{words[0]} is not installed")
    return run(*words, root=True, **options).stdout


def node_tool(name):
    return ROOT / "node_modules/.bin" / name


@functools.cache
def build(source, *flags, compiler=None, name=None):
    """Compiles a program once. Flags that name files of tests/programs are more sources."""
    key = hashlib.sha256(repr((source, flags, compiler)).encode()).hexdigest()[:12]
    folder = Session.folder / "programs" / key
    folder.mkdir(parents=True, exist_ok=True)
    path = PROGRAMS / source
    program = folder / (name or path.stem)
    words = [PROGRAMS / flag if (PROGRAMS / flag).is_file() else flag for flag in flags]
    if path.suffix == ".go":
        tool(
            "go",
            "build",
            *words,
            "-o",
            program,
            path,
            env={"GOCACHE": Session.folder / "go", "GOFLAGS": "-buildvcs=false"},
        )
    elif path.suffix == ".rs":
        tool("rustc", "-O", *words, "-o", program, path)
    else:
        usual = ["-O2", "-g", "-pthread", "-D_GNU_SOURCE", "-fno-optimize-sibling-calls"]
        tool(compiler or COMPILERS[path.suffix], *usual, path, *words, "-o", program, cwd=folder)
    return program


def plugin(name="plugin_a", *flags):
    return build(
        "plugin.c",
        "-shared",
        "-fPIC",
        f"-DNAME={name}",
        "-fno-toplevel-reorder",
        *flags,
        name=f"lib{name}.so",
    )


class Profile:
    def __init__(self, path, result=None, root=False):
        self.path = path
        self.result = result
        self.root = root

    def read(self, *words, **options):
        return sonde(*words, self.path, root=self.root, **options).stdout

    @functools.cached_property
    def info(self):
        return json.loads(self.read("info", "--json"))

    def report(self, *options):
        return json.loads(self.read("report", "--json", *options))

    def rows(self, *options):
        """By name, in the report's order. Of namesakes, only the costliest."""
        rows = {}
        for row in self.report(*options)["rows"]:
            rows.setdefault(row["name"], row)
        return rows

    @functools.cache
    def stacks(self, *options):
        stacks = collections.Counter()
        for line in self.read("export", "-f", "folded", *options).splitlines():
            frames, cost = line.rsplit(" ", 1)
            stacks[tuple(frames.split(";"))] += int(cost)
        return stacks

    def through(self, name, *options):
        """The stacks that have a frame of this name. There must be some."""
        stacks = {stack: cost for stack, cost in self.stacks(*options).items() if name in stack}
        assert stacks, f"no sample fell in {name}: {list(self.stacks(*options))}"
        return stacks

    def cost(self, name, *options):
        return sum(cost for stack, cost in self.stacks(*options).items() if name in stack)

    def total(self, *options):
        return sum(self.stacks(*options).values())

    def assert_share(self, name, expected, *options, of=None, slack=0.02):
        """Allows four standard deviations of sampling error, and a little for noise."""
        whole = sum(self.cost(other, *options) for other in of) if of else self.total(*options)
        samples = self.info["samples"] * whole / self.total(*options)
        tolerance = 4 * math.sqrt(expected * (1 - expected) / samples) + slack
        assert tolerance < 0.25, "too few samples to tell"
        assert self.cost(name, *options) / whole == pytest.approx(expected, abs=tolerance)

    def assert_rooted(self, *chain, options=()):
        """Every stack through the chain's last frame reaches an entry by way of the chain."""
        for stack in self.through(chain[-1], *options):
            assert stack[0] in ENTRIES, stack
            assert has_run(stack, chain), stack

    def assert_accounts_for(self, microseconds, *, sampled):
        """The CPU time is what the program measured, and at least a share of it is in samples."""
        stacks = self.stacks("--metric", "cpu-time")
        assert sum(stacks.values()) == pytest.approx(microseconds, rel=0.03, abs=8000)
        in_samples = sum(cost for stack, cost in stacks.items() if stack not in WITHOUT_SAMPLES)
        assert in_samples >= sampled * microseconds > 0


def has_run(stack, chain):
    """Whether the stack has the chain's frames next to each other; ... stands for any frames."""
    if not chain:
        return True
    end = chain.index(...) if ... in chain else len(chain)
    return any(
        stack[at : at + end] == tuple(chain[:end]) and has_run(stack[at + end :], chain[end + 1 :])
        for at in range(len(stack))
    )


def record(*command, options=(), engine=None, name="out.sonde", root=False, **settings):
    chosen = ["--engine", engine] if engine else []
    result = sonde("record", "-o", name, *chosen, *options, "--", *command, root=root, **settings)
    return Profile(name, result, root)


@functools.cache
def permits(check):
    checks = json.loads(sonde("doctor", "--json", status=None).stdout)["checks"]
    return next(entry for entry in checks if entry["name"] == check)


def require(check):
    if not permits(check)["ok"]:
        pytest.skip(f"{check}: {permits(check)['detail']}")
