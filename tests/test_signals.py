"""Signals and job control: the command gets what it would get alone, and Sonde outlasts it."""

import collections
import ctypes
import os
import pathlib
import shutil
import signal
import subprocess
import threading
import time

import pytest
from support import IS_SANITIZED, Profile, build, require, run, sonde_path, start

# Longer than the time for which Sonde holds a signal back.
SETTLING = 0.35
CRASHES = {signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT}
STOPS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
# SIGCONT and the stop signals discard each other, so it is tried apart.
CATCHABLE = {*range(1, 32), signal.SIGRTMIN + 1} - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT}


@pytest.fixture(params=["perf", "preload", "stat"])
def measuring(request):
    """The words before a command."""
    if request.param == "stat":
        return [sonde_path(), "stat"]
    require(request.param)
    return [sonde_path(), "record", "--engine", request.param, "-o", "out.sonde"]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def is_stopped(pid):
    return pathlib.Path(f"/proc/{pid}/stat").read_text().rsplit(") ")[-1][0] == "T"


def take_default_actions():
    for number in CATCHABLE:
        signal.signal(number, signal.SIG_DFL)


class Job:
    """signal_log under some words, in a process group of its own."""

    def __init__(self, *words, arguments=()):
        self.process = start(
            *words,
            build("signal_log.c"),
            *arguments,
            stdin=subprocess.PIPE,
            process_group=0,
            preexec_fn=take_default_actions,
        )
        self.pid = self.process.pid
        self.command = int(self.process.stdout.readline())

    def children(self):
        text = pathlib.Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text()
        return [int(pid) for pid in text.split()]

    def signals(self, at_least, status=0):
        """Ends the command once it has had so many signals, and time to get any repeats."""
        watchdog = threading.Timer(30, self.process.stdin.close)
        watchdog.start()
        lines = [self.process.stdout.readline() for _ in range(at_least)]
        watchdog.cancel()
        time.sleep(SETTLING)
        self.process.stdin.close()
        lines += self.process.stdout.readlines()
        self.messages = self.process.stderr.read()
        assert self.process.wait(timeout=60) == status, self.messages
        self.process.stdout.close()
        self.process.stderr.close()
        lines = list(filter(None, lines))
        self.values = [int(line.split()[1]) for line in lines]
        return collections.Counter(int(line.split()[0]) for line in lines)


def to_sonde(job, number):
    os.kill(job.pid, number)


def to_group(job, number):
    os.killpg(job.pid, number)


def to_each_process(job, number):
    """As systemd goes through a cgroup: the main process first."""
    for pid in [job.pid, *job.children()]:
        os.kill(pid, number)


def as_timeout(job, number):
    to_sonde(job, number)
    to_group(job, number)


@pytest.mark.parametrize("send", [to_sonde, to_group, to_each_process, as_timeout])
def test_every_signal_arrives_once(measuring, send):
    # Those that mean a crash go on at once, and a sanitizer takes them for its own.
    numbers = CATCHABLE - (CRASHES if IS_SANITIZED or send != to_sonde else set())
    numbers -= {signal.SIGRTMIN + 1} if send == as_timeout else set()  # both would queue
    job = Job(*measuring)
    for number in numbers:
        send(job, number)
    assert job.signals(len(numbers)) == collections.Counter(numbers)


def test_a_signal_to_sonde_is_not_taken_for_an_earlier_one_to_the_group(measuring):
    job = Job(*measuring)
    to_group(job, signal.SIGTERM)
    time.sleep(2 * SETTLING)
    to_sonde(job, signal.SIGTERM)
    to_sonde(job, signal.SIGCONT)
    assert job.signals(3) == {signal.SIGTERM: 2, signal.SIGCONT: 1}


def test_queued_signals_keep_their_number_order_and_values():
    job = Job(sonde_path(), "record")
    for value in range(1, 21):
        assert ctypes.CDLL(None).sigqueue(job.pid, signal.SIGRTMIN, ctypes.c_void_p(value)) == 0
    assert job.signals(20) == {signal.SIGRTMIN: 20} and job.values == [*range(1, 21)]


def test_a_command_with_a_group_of_its_own_gets_sondes_groups_signals():
    job = Job(sonde_path(), "record", arguments=["own group"])
    to_group(job, signal.SIGINT)
    time.sleep(2 * SETTLING)
    to_each_process(job, signal.SIGTERM)
    assert job.signals(2) == {signal.SIGINT: 1, signal.SIGTERM: 1}


def test_killing_by_name_reaches_the_command_once():
    job = Job(sonde_path(), "record")
    wait_until(lambda: run("pgrep", "-g", job.pid, "signal-relay", status=None).stdout)
    run("pkill", "-g", job.pid, "-INT", "sonde")
    run("pkill", "-g", job.pid, "-HUP", "-f", "bin/sonde record")
    run("pkill", "-g", job.pid, "-TERM", "-f", "signal_log")
    assert job.signals(3) == {signal.SIGINT: 1, signal.SIGHUP: 1, signal.SIGTERM: 1}


def test_signals_are_passed_on_after_the_duration(measuring):
    job = Job(*measuring, "--duration", "0.05")
    assert job.process.stderr.readline()
    to_sonde(job, signal.SIGTERM)
    assert job.signals(1) == {signal.SIGTERM: 1}


def test_an_ignored_signal_ends_no_series_and_still_reaches_a_handler():
    job = Job("nohup", sonde_path(), "record", "--repeat", 2, "-o", "runs")
    to_sonde(job, signal.SIGHUP)
    assert job.process.stdout.readline() == f"{signal.SIGHUP:d} 0\n"
    job.process.communicate(timeout=60)
    assert sorted(os.listdir("runs")) == ["run-001.sonde", "run-002.sonde"]


@pytest.mark.usefixtures("perf")
@pytest.mark.parametrize("command", ["record", "stat -I 0.05 -o out"])
def test_an_ignored_signal_ends_no_attached_recording(command):
    with start("cat", stdin=subprocess.PIPE) as target:
        script = f"trap '' HUP INT; exec {sonde_path()} {command} -p {target.pid}"
        recorder = start("sh", "-c", script)
        wait_until(lambda: any(path.stat().st_size for path in pathlib.Path().glob("[oc]*")))
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGWINCH, signal.SIGCONT):
            recorder.send_signal(number)
        time.sleep(SETTLING)
        assert recorder.poll() is None
        recorder.send_signal(signal.SIGALRM)
        recorder.communicate(timeout=60)
        assert recorder.returncode == 0


@pytest.mark.parametrize("stop", [signal.SIGSTOP, *STOPS])
def test_sonde_stops_and_continues_with_the_command(measuring, stop):
    script = f"echo $$; for turn in 1 2 3; do kill -{stop:d} $$; done; exit 7"
    job = start(*measuring, "sh", "-c", script, process_group=0, preexec_fn=take_default_actions)
    command = int(job.stdout.readline())
    for continued in (-job.pid, job.pid, command):
        change = wait_until(lambda: os.waitid(os.P_PID, job.pid, os.WSTOPPED | os.WNOHANG))
        assert change.si_status == stop
        os.kill(continued, signal.SIGCONT)
    job.communicate(timeout=60)
    assert job.returncode == 7


def test_a_command_that_stops_again_at_once_gets_one_sigcont_for_each_stop():
    script = "while :; do echo >>turns; kill -TTIN 0; done"
    words = [sonde_path(), "stat", "sh", "-c", script]
    job = start(*words, process_group=0, preexec_fn=take_default_actions)
    for turn in range(1, 31):
        wait_until(lambda: os.path.exists("turns") and os.path.getsize("turns") >= turn)
        wait_until(lambda: is_stopped(job.pid))
        time.sleep(SETTLING if turn % 10 == 0 else 0.01)
        assert os.path.getsize("turns") == turn
        os.killpg(job.pid, signal.SIGCONT)
    os.killpg(job.pid, signal.SIGKILL)
    job.communicate(timeout=60)


def test_a_group_that_was_stopped_goes_on(measuring):
    job = Job(*measuring)
    to_group(job, signal.SIGSTOP)
    wait_until(lambda: all(map(is_stopped, [job.pid, *job.children()])))
    to_group(job, signal.SIGCONT)
    assert job.signals(1) == {signal.SIGCONT: 1}


@pytest.fixture
def shell(terminal):
    terminal.type("PS1='ready> ' exec bash --norc -b", "Enter")
    terminal.wait_for(r"(?m)ready>$")
    return terminal


def test_ctrl_z_and_fg_in_a_program_that_reads_the_key_itself(shell, engine):
    if not shutil.which("node"):
        pytest.skip("node is not installed")
    shell.type(f"NODE_REPL_HISTORY= {sonde_path()} record -q --engine {engine} -- node", "Enter")
    shell.wait_for(r"(?m)^>$")
    shell.type("C-z")
    shell.wait_for(r"Stopped(.|\n)*ready>")
    shell.type("fg", "Enter")
    shell.wait_for(r"fg\n(.|\n)*\n>")
    shell.type("process.exit(6 * 7)", "Enter")
    shell.wait_for(r"6 \* 7(.|\n)*ready>")
    shell.type("echo status $?", "Enter")
    shell.wait_for("status 42")


def test_ctrl_z_bg_and_reading_from_the_background(shell, measuring):
    pathlib.Path("script").write_text("echo begun; read line; echo $line | tr a-z A-Z")
    shell.type(" ".join(map(str, measuring)) + " sh script 2>messages", "Enter")
    shell.wait_for("begun")
    shell.type("C-z")
    shell.wait_for(r"Stopped(.|\n)*ready>")
    shell.type("bg", "Enter")
    shell.wait_for(r"bg\n(.|\n)*Stopped")
    shell.type("fg; echo status $?", "Enter")
    shell.wait_for(r"status \$\?\n.")
    shell.type("typed", "Enter")
    shell.wait_for(r"TYPED\nstatus 0")


def test_ctrl_c_reaches_a_command_that_made_its_own_group(shell):
    pathlib.Path("script").write_text("echo begun; sleep 100")
    shell.type(f"{sonde_path()} record -q timeout 100 sh script", "Enter")
    shell.wait_for("begun")
    shell.type("C-c")
    shell.wait_for(r"begun(.|\n)*ready>")


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizer takes the signal for its own")
def test_sonde_outlasts_the_command_even_if_it_crashes(engine):
    job = Job(sonde_path(), "record", "--engine", engine, "-o", "out.sonde")
    # A signal that names Sonde as its sender is one that it raised itself, as abort() does.
    details = (ctypes.c_int * 32)(signal.SIGABRT, 0, -1, 0, job.pid)
    rt_sigqueueinfo = {"x86_64": 129, "aarch64": 138}[os.uname().machine]
    wait_until(lambda: os.path.getsize("out.sonde"))
    assert ctypes.CDLL(None).syscall(rt_sigqueueinfo, job.pid, signal.SIGABRT, details) == 0
    assert "waiting for the command" in job.process.stderr.readline()
    to_sonde(job, signal.SIGTERM)
    assert job.signals(1, status=125) == {signal.SIGTERM: 1}
    assert not Profile("out.sonde").info["finished"]
