"""The command's life under `sonde record`, and the profile's."""

import os
import pathlib
import pty
import re
import shutil
import signal
import subprocess
import time

import pytest
from support import (
    Profile,
    build,
    command_line,
    needs_root,
    record,
    run,
    sonde,
    sonde_path,
    start,
    statistical,
)


def start_recording(engine, *command, **options):
    process = start(
        sonde_path(), "record", "--engine", engine, "-o", "out.sonde", "--", *command, **options
    )
    assert process.stdout.readline() == "begun\n"
    return process


@pytest.mark.threaded
def test_a_deleted_program_is_let_go_and_keeps_its_names(engine):
    def is_held():
        entries = pathlib.Path(f"/proc/{recorder.pid}")
        return "/gone" in run("ls", "-l", entries / "fd", entries / "map_files", status=None).stdout

    shutil.copy(build("shares.c"), "gone")
    os.truncate("gone", 1 << 20)  # a small file is copied, and never held
    script = "./gone split 200; echo begun; read a; rm -f gone; read b"
    recorder = start_recording(engine, "sh", "-c", script, stdin=subprocess.PIPE)
    assert is_held()
    print(file=recorder.stdin, flush=True)
    for _ in range(200):
        if is_held():
            time.sleep(0.05)
    assert not is_held()
    recorder.communicate("\n", timeout=60)
    Profile("out.sonde").assert_rooted("main", "split", "heavy", "three_quarters")


@pytest.mark.threaded
def test_the_summary_answers_the_first_question(engine, folder):
    summary = sonde("record", "--engine", engine, build("shares.c"), "split").stderr
    (path,) = folder.glob("*.sonde")
    assert re.fullmatch(r"shares-\d{8}-\d{6}\.sonde", path.name)
    assert path.stat().st_mode & 0o777 == 0o600
    assert re.search(r"CPU .*\(user .*, system .*\) +blocked .* waiting for a CPU", summary)
    assert re.search(r"samples, none lost, [\d.]+% complete stacks", summary)
    assert re.search(r"function +where\n.* three_quarters +shares.c:\d+\n.* one_quarter ", summary)
    assert re.search(r"Hot path: .*heavy \d+% > three_quarters", summary)
    assert f"Saved {path.name}" in summary
    assert len(summary.splitlines()) <= 22


def test_stdio_and_status_are_the_commands(engine):
    script = "read line; echo $line; echo err >&2; exit 42"
    result = record(
        "sh", "-c", script, engine=engine, options=["-q"], input="in\n", status=42
    ).result
    assert (result.stdout, result.stderr) == ("in\n", "err\n")


def test_mask_limits_and_descriptors_are_as_without_sonde(engine):
    before = (
        "import os, resource, signal, sys\n"
        "signal.signal(signal.SIGCHLD, signal.SIG_IGN); "
        "signal.signal(signal.SIGINT, signal.SIG_IGN)\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGURG])\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (200, 1000)); os.close(0)\n"
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    look = (
        "import os, signal\n"
        "print(signal.pthread_sigmask(0, []), [signal.getsignal(n) for n in range(1, 32)])\n"
        "print(open('/proc/self/limits').read(), os.listdir('/proc/self/fd'), "
        "os.sched_getaffinity(0))"
    )
    python = "/usr/bin/python3"
    alone = run(python, "-c", before, python, "-c", look).stdout
    assert (
        run(
            python, "-c", before, sonde_path(), "record", "--engine", engine, python, "-c", look
        ).stdout
        == alone
    )


@pytest.mark.parametrize("how, status", [("_exit", 7), ("abort", -6), ("11", -11), ("9", -9)])
def test_sonde_ends_as_the_command_did_and_leaves_a_profile(engine, how, status, own_clocks):
    profile = record(build("shares.c"), "ends_by", how, 200, engine=engine, status=status)
    assert profile.info["finished"]
    profile.assert_rooted("main", "ends_by", "spin")
    profile.assert_accounts_for(own_clocks()[-1], sampled=0.8)


@pytest.mark.threaded
def test_sigterm_reaches_the_command(engine):
    process = start_recording(engine, build("shares.c"), "ends_by", "return", 60000)
    time.sleep(0.3)
    process.terminate()
    assert "killed by SIGTERM" in process.communicate(timeout=30)[1]
    assert process.returncode == -signal.SIGTERM
    assert Profile("out.sonde").cost("spin") > 50000


def test_ctrl_c_on_a_terminal_reaches_the_command_once(engine):
    script = (
        "test -t 0 -a -t 1 || exit 9; n=0; trap 'n=$((n+1))' INT; "
        "echo begun; sleep 5; sleep 0.3; exit $n"
    )
    pid, terminal = pty.fork()
    if pid == 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        words = command_line(
            sonde_path(), "record", "-q", "--engine", engine, "-o", "out.sonde", "sh", "-c", script
        )
        os.execvp(words[0], words)
    assert os.read(terminal, 100).startswith(b"begun")
    time.sleep(0.2)
    os.write(terminal, b"\x03")
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 1
    os.close(terminal)
    assert Profile("out.sonde").info["finished"]


def test_a_killed_recorder_leaves_a_profile_and_a_running_program(engine):
    process = start_recording(engine, build("shares.c"), "ends_by", "return", 2500)
    while "spin" not in sonde("export", "-f", "folded", "out.sonde", status=None).stdout:
        time.sleep(0.1)
    process.kill()
    assert process.communicate(timeout=60)[0] == "ended\n"
    profile = Profile("out.sonde")
    assert not profile.info["finished"]
    assert "unfinished" in sonde("report", "out.sonde").stderr
    profile.assert_rooted("main", "ends_by", "spin")


def test_a_command_that_cannot_run_replaces_nothing(folder):
    record("true")
    before = pathlib.Path("out.sonde").read_bytes()
    pathlib.Path("text").write_text("not a program")
    assert "no such command" in record("no-such-command", status=127).result.stderr
    assert "Permission denied" in record("./text", status=126).result.stderr
    sonde("record", "no-such-command", status=127)
    assert pathlib.Path("out.sonde").read_bytes() == before
    assert sorted(path.name for path in folder.iterdir()) == ["out.sonde", "text"]


@pytest.mark.parametrize(
    "path, cause",
    [
        ("notes", "not a .sonde file"),
        (".", "folder"),
        ("no/such/x", "No such file"),
        ("/usr/x", "denied"),
        ("/dev/full", "No space"),
    ],
)
def test_a_bad_destination_is_refused_before_the_command_starts(path, cause):
    pathlib.Path("notes").write_text("precious")
    result = record("echo", "started", name=path, status=125).result
    assert cause in result.stderr and not result.stdout
    assert pathlib.Path("notes").read_text() == "precious"


def test_profiles_of_the_same_second_do_not_replace_each_other(folder):
    for _ in range(4):
        sonde("record", "true")
    assert len(list(folder.glob("true-*.sonde"))) == 4


def test_a_write_that_fails_later_lets_the_command_finish(engine):
    process = start_recording(engine, build("shares.c"), "ends_by", "return", 1200)
    run("prlimit", "--pid", process.pid, "--fsize=600")
    output, complaint = process.communicate(timeout=60)
    assert (process.returncode, output) == (125, "ended\n") and "File too large" in complaint
    assert not Profile("out.sonde").info["finished"]


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["-F", "0", "true"],
        ["--engine", "x", "true"],
        ["-e", "nonsense", "true"],
        ["--what", "true"],
    ],
)
def test_wrong_usage_is_sondes_own_failure(words):
    assert "--help" in sonde("record", *words, status=125).stderr


def test_a_run_too_short_for_a_sample_says_so():
    profile = record("true", options=["-F", "1"], engine=None)
    if profile.info["samples"] == 0:
        assert "too short" in profile.result.stderr and "too short" in profile.read("report")
    else:
        assert profile.info["engine"] == "preload"


def test_no_secret_reaches_the_file(engine):
    command = ["sh", "-c", f"{build('shares.c')} split 100 hunter2; true"]

    def all_text(profile):
        return profile.read("info", "--json") + profile.read("report", "--json", "--by", "process")

    shown = all_text(record(*command, engine=engine, env={"TOKEN": "swordfish"}))
    assert "hunter2" in shown and "swordfish" not in shown
    assert "hunter2" not in all_text(record(*command, engine=engine, options=["--no-arguments"]))


def test_no_children_leaves_them_out(engine):
    profile = record(
        "sh", "-c", f"{build('shares.c')} split 200; true", engine=engine, options=["--no-children"]
    )
    assert profile.info["processes"] == 1 and profile.total() < 50000


@needs_root
@statistical
def test_kernel_frames_sit_on_the_user_stack():
    profile = record(build("shares.c"), "half_in_the_kernel", engine="perf", root=True)
    profile.assert_rooted("half_in_the_kernel", "read_zeroes", ..., "vfs_read")
    profile.assert_share("vfs_read", 0.5, slack=0.05)
    assert profile.rows()["vfs_read"]["module"] == "[kernel]"
