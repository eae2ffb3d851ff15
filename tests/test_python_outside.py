"""Python frames that are read from outside: of sleeping threads, and of running ones under -p."""

import json
import os
import pathlib
import shutil
import subprocess
import time

import pytest
from pythons import PYTHONS, python_of
from support import PROGRAMS, Profile, has_run, record, sonde_path, start, statistical

CALLS = {
    "<module>": {"shares", "flicker"},
    "shares": {"timed"},
    "timed": {"light", "heavy", "squeeze", "check", "through_c"},
    "light": {"spin"},
    "heavy": {"spin"},
    "through_c": {"called_back"},
    "called_back": {"spin"},
    "flicker": {"left", "right"},
    "left": {"left_leaf"},
    "right": {"right_leaf"},
}
FUNCTIONS = set(CALLS).union(*CALLS.values())
OF_EACH_LAYOUT = ["3.9", "3.10", "Debian", "3.12", "3.13", "3.14", "3.14t"]


def attach(python, *job, options=(), root=True, pause=0, meanwhile=lambda: None):
    """Gives the profile of a whole job, and the seconds that the job measured for its steps."""
    program = shutil.copy(PROGRAMS / "watched.py", os.getcwd())
    target = start(python, program, *job, root=root, stdin=subprocess.PIPE)
    try:
        assert target.stdout.readline() == "ready\n"
        meanwhile()
        words = ["record", "-o", "out.sonde", *options, "-p", target.pid]
        recorder = start(sonde_path(), *words, root=root)
        while not (os.path.exists("out.sonde") and os.path.getsize("out.sonde")):
            assert recorder.poll() is None, recorder.stderr.read()
            time.sleep(0.005)
        time.sleep(pause)
        assert "libsonde" not in pathlib.Path(f"/proc/{target.pid}/maps").read_text()
        spent = json.loads(target.communicate("go\n", timeout=60)[0])
    finally:
        target.kill()
    said = recorder.communicate(timeout=60)[1]
    assert recorder.returncode == 0, said
    return Profile("out.sonde", said, root), spent


def impossible_share(profile):
    impossible = 0
    for stack, cost in profile.stacks().items():
        own = [frame for frame in stack if frame in FUNCTIONS]
        if any(callee not in CALLS.get(caller, ()) for caller, callee in zip(own, own[1:])):
            impossible += cost
    return impossible / profile.total()


@statistical
@pytest.mark.parametrize("name", OF_EACH_LAYOUT)
def test_attaching_gives_the_shares_that_the_program_measured(name, perf):
    profile, spent = attach(python_of(name), "shares", 0.4, 2_000_000)
    long_steps = ["light", "heavy", "through_c"]
    for step in long_steps:
        share = spent[step] / sum(spent[other] for other in long_steps)
        # A recorder that is kept from the CPU cannot verify the start of each step.
        profile.assert_share(step, share, of=long_steps, slack=0.1)
    assert impossible_share(profile) == 0
    assert profile.info["stacks"]["inferred"] > profile.info["samples"] / 2
    wanted = ["Py_BytesMain", ..., "through_c", ..., "called_back", ..., "spin"]
    assert any(has_run(stack, wanted) for stack in profile.stacks("--native"))


@statistical
@pytest.mark.parametrize("name", ["3.9", "Debian", "3.14"])
def test_frames_that_change_as_they_are_read_are_left_out(name, perf):
    profile, _ = attach(python_of(name), "flicker", 0.4, 10**6)
    assert impossible_share(profile) < 0.01
    assert profile.cost("flicker") > profile.total() / 2


@statistical
def test_native_code_is_not_put_under_a_line_that_did_not_call_it(perf):
    profile, _ = attach(python_of("Debian"), "shares", 0.8, 10_000, root=False)
    compressing = profile.through("deflate")
    wrong = [cost for stack, cost in compressing.items() if {"spin", "check"} & set(stack)]
    assert sum(wrong) < 0.1 * sum(compressing.values())


def test_a_thread_that_was_asleep_before_the_recording_has_its_python_line(perf):
    profile, _ = attach(python_of("Debian"), "naps", 0, options=["--wall"], pause=0.3)
    lines = (PROGRAMS / "watched.py").read_text().splitlines()
    top = profile.report("--by", "line", "--keep", "<module>", "--focus", "off-cpu: io")["rows"][0]
    assert lines[top["line"] - 1] == "sys.stdin.readline()"


def test_source_that_was_saved_after_the_process_began_is_not_shown(perf):
    def edit():
        time.sleep(0.03)
        pathlib.Path("watched.py").write_text("edited\n" * 200)

    profile, _ = attach(python_of("Debian"), "shares", 0.1, 2_000_000, meanwhile=edit)
    text = profile.read("annotate", "spin")
    assert "may have changed since Python read it" in text and "edited" not in text


def test_attaching_to_an_unknown_version_says_so(perf):
    profile, _ = attach(python_of("3.8"), "shares", 0.1)
    assert "No Python frames: python3.8" in profile.result
    assert profile.through("_PyEval_EvalFrameDefault")


@statistical
@pytest.mark.parametrize("engine", ["auto", "preload"])
def test_each_sleep_is_under_its_own_function(engine, perf):
    command = [python_of("Debian"), PROGRAMS / "watched.py", "naps", 0.6]
    profile = record(*command, options=["--wall"], engine=engine, root=True)
    for step, seconds in json.loads(profile.result.stdout.splitlines()[-1]).items():
        assert profile.cost(step) == pytest.approx(seconds * 1e6, rel=0.25)
        assert profile.through(step, "--focus", "off-cpu: sleep")


@statistical
@pytest.mark.parametrize("name", [name for name in PYTHONS if name != "3.11"])
def test_waiting_for_the_gil_is_a_kind_of_its_own(name, perf):
    command = [python_of(name), PROGRAMS / "watched.py", "contend", 0.3]
    settings = {"PYTHON_GIL": 1}
    profile = record(*command, options=["--wall"], root=True, env=settings)
    starved = profile.through("starved")
    blocked = {stack: cost for stack, cost in starved.items() if "runnable" not in stack[-1]}
    for_gil = sum(cost for stack, cost in blocked.items() if stack[-1] == "[off-cpu: gil]")
    assert for_gil > 0.7 * sum(blocked.values())
    assert any(stack[-1] == "[off-cpu: lock]" for stack in profile.through("contend"))
    assert profile.cost("hog", "--metric", "caused-wait") > 0.7 * for_gil
