"""Python frames from inside the process: they are right, and Sonde gets there without a trace."""

import json
import math
import pathlib
import re
import shlex

import pytest
from pythons import PYTHONS, python_of
from support import PROGRAMS, Profile, build, has_run, record, require, run, sonde_path
from support import statistical, tool

PYTHON = "/usr/bin/python3"
# Several ticks of the slowest kernel's timer, in one function.
WORK = """
import time
def marked():
    end = time.thread_time() + 0.06
    while time.thread_time() < end:
        for _ in range(5000):
            pass
"""
APP = WORK + "marked()\n"
HANDLES_SIGURG = "import signal; signal.signal(signal.SIGURG, print)"
LOOK = """
import os, signal, sys
print(sys.path, sys.argv, sys.flags, sys.executable, open("/proc/self/comm").read())
print(sorted(sys.modules), sys.modules["encodings"].__file__, sorted(sys.path_importer_cache))
print([signal.getsignal(number) for number in range(1, 65)], signal.pthread_sigmask(0, []))
print(sorted(item for item in os.environ.items() if item[0] != "SONDE_SAMPLING"))
print(os.listdir("/proc/self/fd"), sys.stdin.read())
"""


def write(name, text):
    path = pathlib.Path(name).resolve()
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def names_of(stack):
    return [frame.rpartition(".")[2] for frame in stack]


@statistical
@pytest.mark.parametrize("name", PYTHONS)
def test_shares_are_what_the_program_measured(name, perf):
    profile = record(python_of(name), PROGRAMS / "known_shares.py", "0.6", root=True)
    spent = json.loads(profile.result.stdout)
    for function, seconds in spent.items():
        profile.assert_share(function, seconds / sum(spent.values()), of=list(spent), slack=0.04)
    assert any(has_run(stack, ["compresses", ..., "deflate"]) for stack in profile.stacks())
    natives = profile.through("sorts", "--native")
    wanted = ["Py_BytesMain", ..., "measure", ..., "sorts", ..., "<lambda>"]
    assert any(has_run(tuple(names_of(stack)), wanted) for stack in natives)


@pytest.mark.parametrize("name", PYTHONS)
def test_no_stack_is_impossible(name, perf):
    command = [python_of(name), PROGRAMS / "call_graph.py"]
    calls = json.loads(tool(*command, "graph"))
    functions = set(calls).union(*calls.values())
    profile = record(*command, "0.4", options=["-F", "9973"], root=True)
    seen = set()
    for stack in profile.stacks():
        own = [frame for frame in names_of(stack) if frame in functions]
        if "run" in own:
            assert all(callee in calls.get(caller, []) for caller, callee in zip(own, own[1:])), own
            seen.update(own)
    assert {"even", "odd", "inner_generator", "inner_coroutine", "key", "recurses"} <= seen


def from_python(statement):
    return [PYTHON, "-c", f"import os, subprocess, sys, threading; {statement}"]


def in_virtual_environment():
    run(PYTHON, "-m", "venv", "--without-pip", "venv")
    return ["sh", "-c", ". venv/bin/activate; python app.py"]


def with_multiprocessing(method):
    start = f"p = m.get_context({method!r}).Process(target=marked); p.start(); p.join()"
    write("pool.py", f"{WORK}import multiprocessing as m\nif __name__ == '__main__': {start}")
    return [PYTHON, "pool.py"]


def embedding():
    library = next(pathlib.Path("/usr/lib").glob("*/libpython3.11.so.1"), None)
    return build("embeds_python.c", str(library or pytest.skip("libpython is not installed")))


STARTS = {
    "isolated": lambda: [PYTHON, "-I", "-S", "app.py"],
    "#!": lambda: [write("tool", f"#!{PYTHON} -E\n{APP}")],
    "#! env": lambda: [write("tool", f"#!/usr/bin/env {PYTHON}\n{APP}")],
    "shell": lambda: ["sh", "-c", f"{PYTHON} -S app.py; true"],
    "#! from a shell": lambda: ["sh", "-c", write("tool", f"#!{PYTHON} -u\n{APP}")],
    "shim": lambda: [write("python", f'#!/bin/bash\nexec {PYTHON} "$@"'), "app.py"],
    "longer path": lambda: ["env", "sh", "-c", f"PYTHONPATH=/a:$PYTHONPATH:/b {PYTHON} app.py"],
    "new path": lambda: ["sh", "-c", f"PYTHONPATH=/ {PYTHON} app.py"],
    "virtual environment": in_virtual_environment,
    "subprocess": lambda: from_python("subprocess.run([sys.executable, '-I', 'app.py'], env={})"),
    "subprocess's shell": lambda: from_python(f"subprocess.run('{PYTHON} app.py', shell=True)"),
    "system": lambda: from_python(f"os.system('{PYTHON} app.py')"),
    "system in a thread": lambda: from_python(
        f"threading.Thread(target=os.system, args=['{PYTHON} app.py']).start()"
    ),
    "fork": lambda: with_multiprocessing("fork"),
    "spawn": lambda: with_multiprocessing("spawn"),
    "forkserver": lambda: with_multiprocessing("forkserver"),
    "mpirun": lambda: [tool("which", "mpirun.mpich").strip(), "-n", "2", PYTHON, "app.py"],
    "embedded": lambda: [embedding(), APP],
    "killed": lambda: from_python(f"exec({APP!r}); os._exit(0)"),
}


@pytest.mark.parametrize("way", STARTS)
def test_python_is_entered_however_it_starts(way, perf):
    write("app.py", APP)
    profile = record(*STARTS[way]())
    assert profile.through("marked")
    assert "No Python frames" not in profile.result.stderr


@pytest.mark.parametrize("engine", ["hybrid", "preload", "denied"])
def test_the_other_engines_give_python_frames(engine):
    require("perf" if engine == "hybrid" else "preload")
    command = ["sh", "-c", f"PYTHONPATH= {PYTHON} -I {write('app.py', APP)}"]
    if engine == "denied":
        profile = Profile("out.sonde")
        denying = [build("launcher.c"), "deny_perf", 1]
        run(*denying, sonde_path(), "record", "-o", profile.path, "--", *command)
    else:
        profile = record(*command, engine=engine)
    assert profile.through("marked")


def test_nothing_else_is_entered_and_nothing_under_the_perf_engine(perf):
    count = "grep -c -e libsonde -e memfd:sonde /proc/self/maps /proc/$$/maps"
    inside = f"import os; os.system({count!r})"
    script = f"{count}; {PYTHON} -c {shlex.quote(inside)}"
    assert re.findall(r":(\d+)", record("sh", "-c", script).result.stdout) == ["0"] * 4
    write("Makefile", "all:\n\t@find . -name none; grep -c libsonde /proc/$$PPID/maps; true\n")
    assert record("make").result.stdout == "0\n"
    look = "print('libsonde' in open('/proc/self/maps').read())"
    assert record(PYTHON, "-c", look).result.stdout == "True\n"
    assert record(PYTHON, "-c", look, engine="perf").result.stdout == "False\n"


@pytest.mark.parametrize("own_path", [False, True])
@pytest.mark.parametrize("starter", [[], ["env"]])
def test_python_sees_what_it_would_alone(starter, own_path, perf):
    """In the C locale, for which Python changes its environment as it starts."""
    site = write("mine/sitecustomize.py", "print('my sitecustomize')").parent
    settings = {"env": {"LC_ALL": "", "LC_CTYPE": "C"}, "input": "my input"}
    settings["env"].update({"PYTHONPATH": site} if own_path else {})
    command = [*starter, write("looks", f"#!{PYTHON} -B\n{LOOK}"), "an argument"]
    alone = run(*command, **settings).stdout
    assert alone.count("my sitecustomize") == own_path and "utf8_mode=1" in alone
    assert record(*command, **settings).result.stdout == alone


SCRIPT_STARTS = {
    "sh -c": lambda script: ["sh", "-ec", script],
    "bash FILE": lambda script: ["bash", write("run", script)],
    "#! env": lambda script: [write("run", f"#!/usr/bin/env bash\n#{'-' * 3000}\n{script}")],
    "from Python": lambda script: from_python(f"os.system({script!r})"),
    "source": lambda script: ["bash", write("run", f"set -e\n  source {write('env', script)}")],
    "then .": lambda script: ["sh", "-c", f"if true; then . {write('env', script)}; fi"],
}


@pytest.mark.parametrize("way", SCRIPT_STARTS)
def test_a_script_that_extends_the_path_does_as_it_would_alone(way, perf):
    """The first of these puts the current folder on the path, and the second takes care not to."""
    write("app.py", APP)
    look = f"{PYTHON} -P -c 'import os, sys; print(sys.path, os.environ[\"PYTHONPATH\"])'"
    script = (
        f'echo "${{PYTHONPATH-unset}}"; PYTHONPATH=$PYTHONPATH:x {look};'
        f"PYTHONPATH=${{PYTHONPATH:+$PYTHONPATH:}}x {look}; {PYTHON} app.py; true"
    )
    command = SCRIPT_STARTS[way](script)
    alone = run(*command).stdout
    assert re.fullmatch(r"unset\n.* :x\n.* x\n", alone)
    profile = record(*command)
    assert profile.result.stdout == alone and profile.through("marked")
    assert "No Python frames" not in profile.result.stderr


@pytest.mark.parametrize("setting", ["?= lib", ":= $(PYTHONPATH):lib", "= lib"])
@pytest.mark.parametrize(
    "name, options",
    [("Makefile", []), ("docs/makefile", ["-C", "docs"]), ("docs/a.mk", ["-Cdocs", "--file=a.mk"])],
)
def test_a_makefile_that_sets_the_path_does_as_it_would_alone(name, options, setting, perf):
    look = f"{PYTHON} -P -c 'import sys; print(sys.path)'"
    recipe = f"all:\n\t{look}\n\t{PYTHON} {write('app.py', APP)}\n"
    write(name, f"export PYTHONPATH {setting}\n{recipe}")
    command = ["make", "-s", *options]
    alone = run(*command).stdout
    assert "/lib'" in alone
    profile = record(*command)
    assert profile.result.stdout == alone and profile.through("marked")


@pytest.mark.parametrize("starter", [[], ["env"]])
def test_an_unknown_version_is_left_alone_and_named(starter, perf):
    script = (
        "import subprocess, sys; status = open('/proc/self/status').read();"
        "print(sys.path, status.split('SigCgt:')[1].split()[0], flush=True);"
        f"subprocess.run(['{PYTHON}', '-c', {APP!r}])"
    )
    command = [*starter, python_of("3.8"), "-c", script]
    profile = record(*command, root=True)
    assert profile.result.stdout == tool(*command)
    assert re.search(r"No Python frames: python3 .* is Python 3\.8\.", profile.result.stderr)
    assert profile.through("marked")


def test_a_program_that_embeds_python_is_never_started_twice(perf):
    profile = record("env", embedding(), "import sys; print('sonde/python' in str(sys.path))")
    assert profile.result.stdout == "False\n"
    assert "embedded in a program that only --engine hybrid" in profile.result.stderr


@pytest.mark.parametrize("name", ["3.12", "3.14t"])
def test_a_stack_ten_thousand_deep_is_whole(name, perf):
    script = (
        f"{WORK}import sys; sys.setrecursionlimit(11000)\n"
        "def down(n): return down(n - 1) if n else marked()\ndown(9999)"
    )
    for stack in record(python_of(name), "-c", script, root=True).through("marked"):
        assert stack.count("down") == 10000 and "<module>" in stack


@statistical
def test_time_goes_to_the_line_that_took_it(perf):
    script = write(
        "lines.py",
        "import time\ndef work():\n    start = time.thread_time()\n"
        "    a = sum(range(6000000))\n    middle = time.thread_time()\n"
        "    b = sum(range(18000000))\n"
        "    print((middle - start) / (time.thread_time() - start))\nwork()\n",
    )
    profile = record(PYTHON, script)
    rows = profile.report("--by", "line")["rows"]
    first, second = (
        sum(row["total"] for row in rows if (row["name"], row["line"]) == ("work", line))
        for line in (4, 6)
    )
    share = float(profile.result.stdout)
    error = math.sqrt(share * (1 - share) / ((first + second) / 1003))
    assert first / (first + second) == pytest.approx(share, abs=5 * error + 0.02)


@pytest.mark.parametrize(
    "start, engine",
    [(f"{PYTHON} -E -c '", "hybrid"), (f"{PYTHON} -c '{HANDLES_SIGURG}", "preload")],
)
def test_a_python_that_is_missed_is_named_with_a_remedy_that_works(start, engine, perf):
    command = ["sh", "-c", f"{start}{APP.replace('0.06', '0.25')}'"]
    assert re.search(f"No Python frames: .* --engine {engine}", record(*command).result.stderr)
    assert record(*command, engine=engine).through("marked")


def test_a_limit_that_leaves_no_room_for_the_channel_leaves_perf_to_record(perf):
    limited = ["prlimit", f"--fsize={1 << 20}", sonde_path(), "record", "-o", "out.sonde"]
    run(*limited, "--", PYTHON, "-c", APP)
    assert Profile("out.sonde").through("_PyEval_EvalFrameDefault")
