"""The live view, driven in tmux."""

import os
import pathlib
import signal
import time

import pytest
from support import Session, build, sonde, sonde_path, start

pytestmark = pytest.mark.usefixtures("perf")


@pytest.mark.threaded
def test_keys_resizing_and_leaving(terminal):
    program = start(build("shares.c"), "split", 200000)
    try:
        top = f"{sonde_path()} top -I 0.2 -e CPUTIME,page-faults -p {program.pid}"
        terminal.type(
            (
                f'before=$(stty -g); echo kept; {top}; test "$before" = "$(stty -g)" '
                "&& echo restored $?"
            ),
            "Enter",
        )
        terminal.wait_for(
            r"cpu-time: .* in the latest(.|\n)*\d+\.\d% shares +three_quarters +heavy \d+"
        )
        for key, pattern in [
            ("v", r"shares.c:\d+ +three_quarters"),
            ("v", r"% +shares +libc"),
            ("v", r"total +self(.|\n)*heavy\n.* three_quarters"),
            ("v", "callers"),
            ("c", "in all of"),
            ("e", "page-faults: "),
            ("e", "cpu-time: "),
        ]:
            terminal.type(key)
            terminal.wait_for(pattern)
        terminal.type("p")
        paused = terminal.wait_for("PAUSED")
        time.sleep(0.6)
        assert terminal.screen() == paused
        terminal.type("p")
        terminal.tmux("resize-window", "-x", 8, "-y", 2)
        time.sleep(0.5)
        terminal.tmux("resize-window", "-x", 70, "-y", 12)
        terminal.wait_for(r"^cpu-time(.|\n)*three_quarters +heavy")
        terminal.type("q")
        assert "three_quarters" not in terminal.wait_for("restored 0")
        assert program.poll() is None
    finally:
        program.kill()
        program.communicate()


def test_a_command_is_watched_to_its_end(terminal, engine):
    terminal.type(
        f"{sonde_path()} top --engine {engine} {build('shares.c')} split; echo status $?", "Enter"
    )
    terminal.wait_for(r"ENDED(.|\n)*[678]\d\.\d% shares +three_quarters")
    terminal.type("C-c")
    terminal.type("echo back | tr a-z A-Z", "Enter")
    terminal.wait_for("BACK")


def test_the_program_can_turn_sampling_off(terminal, engine):
    program = build("switches.c", f"-I{Session.installed('include')}")
    terminal.type(f"{sonde_path()} top --engine {engine} {program}", "Enter")
    screen = terminal.wait_for(r"ENDED(.|\n)*during")
    assert "before" in screen and "after" not in screen


def test_a_sigterm_that_ends_the_view_reaches_the_command_once(terminal):
    pathlib.Path("script").write_text(
        "trap 'echo got >>log' TERM; echo $PPID >pid\n"
        "until test -s log; do :; done; sleep 0.1; sleep 0.3\n"
    )
    terminal.type(f"{sonde_path()} top sh script; echo status $?", "Enter")
    terminal.wait_for(r"\d% +(dash|libc|\[kernel)")
    os.kill(int(pathlib.Path("pid").read_text()), signal.SIGTERM)
    terminal.wait_for("status 0")
    assert pathlib.Path("log").read_text() == "got\n"


def test_it_needs_a_terminal():
    assert "needs a terminal" in sonde("top", "true", status=1).stderr
