"""Long runs, and machines on which things go wrong."""

import os
import pathlib
import re
import shlex
import shutil
import subprocess
import time

import pytest
from support import (
    IS_SANITIZED,
    PROGRAMS,
    Profile,
    Session,
    build,
    command_line,
    needs_root,
    plugin,
    record,
    run,
    sonde,
    sonde_path,
    start,
    tool,
)

CHURN_SECONDS = 8


def use_of(pid):
    """Megabytes of private memory, and open descriptors."""
    status = pathlib.Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1024, len(os.listdir(f"/proc/{pid}/fd"))


@pytest.mark.threaded
def test_churn_leaves_memory_and_descriptors_flat(engine):
    command = [build("churn.c"), CHURN_SECONDS, plugin()]
    recorder = start(sonde_path(), "record", "--engine", engine, "-o", "out.sonde", *command)
    uses = []
    for _ in range(7):
        time.sleep(CHURN_SECONDS / 8)
        uses.append(use_of(recorder.pid))
    output, summary = recorder.communicate(timeout=CHURN_SECONDS + 60)
    profile = Profile("out.sonde")
    info = profile.info
    print(engine, uses, info["threads"], info["processes"], profile.total(), output)
    assert recorder.returncode == 0, summary
    assert f"{info['threads']:,} threads" in summary and info["threads"] > 100 * CHURN_SECONDS
    assert profile.total() == pytest.approx(int(output), rel=0.02)
    profile.assert_rooted("main", "churn_library", "plugin_a", "hidden_worker")
    assert uses[-1][1] <= uses[1][1] + 4
    assert IS_SANITIZED or uses[-1][0] <= uses[1][0] + 5


def on_small_disk(script):
    """Runs a script as root with a file system of 256 KiB at ./disk."""
    os.mkdir("disk")
    if run("unshare", "-m", "true", root=True, status=None).returncode:
        pytest.skip("a mount namespace cannot be made here")
    script = f"mount -t tmpfs -o size=256k none disk && sonde={sonde_path()} && {script}"
    return run("unshare", "-m", "sh", "-c", script, root=True, status=None)


FILL = "cat /dev/zero >disk/filler 2>/dev/null"


@needs_root
def test_a_disk_that_is_full_for_a_while_loses_nothing(engine):
    work = f"{FILL}; {build('churn.c')} 2.5 {plugin()}; rm disk/filler"
    result = on_small_disk(
        f"$sonde record --engine {engine} -o disk/p -- sh -c '{work}' && cp disk/p out.sonde"
    )
    assert result.returncode == 0, result.stderr
    profile = Profile("out.sonde", root=True)
    assert profile.info["finished"]
    profile.assert_accounts_for(int(result.stdout), sampled=0.05)


@needs_root
def test_a_disk_that_stays_full_lets_the_program_finish(engine):
    work = f"{FILL}; {build('churn.c')} 1.5 {plugin()} && echo ended"
    result = on_small_disk(
        f"TMPDIR=. $sonde record --engine {engine} -o disk/p -- sh -c '{work}'; echo $?;"
        "cp disk/p out.sonde"
    )
    assert result.stdout.endswith("ended\n125\n") and "No space left" in result.stderr
    assert not Profile("out.sonde", root=True).info["finished"]
    assert "saved as ./p" in result.stderr and Profile("p", root=True).info["finished"]


@needs_root
def test_a_disk_that_is_full_at_the_start_is_refused():
    result = on_small_disk(f"{FILL}; $sonde record -o disk/p echo started; echo $?; ls -A disk")
    assert result.stdout == "125\nfiller\n" and "No space left" in result.stderr


@needs_root
@pytest.mark.parametrize("command", ["view --no-open", "export -f callgrind", "merge"])
def test_a_full_disk_keeps_the_file_that_was_to_be_replaced(command):
    record(build("loops.c"))
    result = on_small_disk(
        f"$sonde {command} -o disk/old out.sonde && cp disk/old before; {FILL};"
        f"$sonde {command} -o disk/old out.sonde; echo $?; cmp before disk/old; ls -A disk"
    )
    assert result.stdout == "1\nfiller\nold\n" and "No space left" in result.stderr


@pytest.mark.parametrize("home", ["missing", "read-only", "a file", "unset", "odd cache"])
def test_any_home_folder_will_do(engine, folder, home):
    settings = ["-u", "XDG_CACHE_HOME", *(["-u", "HOME"] if home == "unset" else [])]
    settings += [] if home == "unset" else [f"HOME={folder}/home"]
    command = ["env", *settings, sonde_path(), "record", "--engine", engine, "-o", "out.sonde"]
    if home == "read-only":
        os.mkdir("home", 0o555)
    elif home == "a file":
        pathlib.Path("home").touch()
    elif home == "missing":
        command[3] = "HOME=/nonexistent/home"
    elif home == "odd cache":
        run(*command, build("loops.c"))
        for entry in pathlib.Path("home/.cache/sonde").iterdir():
            entry.unlink()
            run("mkfifo", entry)
    assert "sonde:" not in run(*command, build("loops.c")).stderr
    Profile("out.sonde").assert_rooted("__libc_start_call_main", "main", "nest", "stir")


def with_closed_pipe(*words):
    """Runs Sonde with nobody reading its output or its messages, and gives its exit status."""
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        command = command_line(sonde_path(), *words)
        return subprocess.run(command, stdout=pipe, stderr=pipe, timeout=60).returncode


def test_a_closed_pipe_loses_no_profile(engine):
    command = ["sh", "-c", f"{build('loops.c')} && touch ended"]
    assert with_closed_pipe("record", "--engine", engine, "-o", "out.sonde", *command) == 0
    assert Profile("out.sonde").info["finished"] and os.path.exists("ended")
    assert with_closed_pipe("stat", "sh", "-c", "exit 7") == 7


@pytest.mark.parametrize("command", ["report", "info", "export -f firefox", "annotate nest"])
def test_a_reader_that_stops_early_ends_a_report_quietly(command):
    record(build("loops.c"))
    result = run("sh", "-c", f"(sleep 0.1; {sonde_path()} {command} out.sonde) | true")
    assert result.stderr == ""


@pytest.mark.parametrize("command", ["view --no-open", "merge"])
def test_a_closed_pipe_costs_no_output_file(command):
    record(build("loops.c"))
    with_closed_pipe(*command.split(), "-o", "written", "out.sonde")
    assert sorted(os.listdir()) == ["out.sonde", "written"]


def test_spaces_and_other_scripts_in_every_path(engine, folder):
    place = folder / "мои файлы: 測定 é"
    shutil.copytree(Session.installed(""), place / "my tools", symlinks=True)
    place.chmod(0o777)
    for name in ("loops.c", "common.h"):
        shutil.copy(PROGRAMS / name, place)
    tool("gcc", "-O2", "-g", "-D_GNU_SOURCE", place / "loops.c", "-o", place / "мой app")
    installed, path = place / "my tools/bin", place / "結果 1.sonde"
    command = ["sh", "-c", 'env -i "$0"', place / "мой app"]
    summary = run(installed / "sonde", "record", "--engine", engine, "-o", path, *command).stderr
    assert f"Saved {shlex.quote(str(path))}" in summary and "ld.so" not in summary
    Profile(path).assert_rooted("main", "nest", "stir")
    assert "/* inlined call */" in sonde("annotate", "nest", path).stdout
    assert f"{place}/loops.c" in sonde("view", "--no-open", path).stderr
    run(installed / "hpcrun-flat", "-e", "CPUTIME", "-o", place / "flat é", place / "мой app")
    assert Profile(place / "flat é").cost("stir") > 0
    for link in pathlib.Path("/tmp").glob("sonde-*-*"):
        if link.is_symlink() and link.resolve().is_relative_to(place):
            link.unlink()


NEW_PIDS = ["unshare", "--pid", "--fork"]


def in_pid_namespace(script, **options):
    """Runs a script where every process is the test's own."""
    words = [*NEW_PIDS, "--mount-proc", "sh", "-c"]
    if run(*words, "true", root=True, status=None).returncode:
        pytest.skip("a PID namespace cannot be made here")
    return run(*words, f"{script}; exit $?", root=True, **options)


@needs_root
@pytest.mark.parametrize("proc", ["", "--mount-proc"])
def test_children_that_are_all_pid_1_are_taken_for_no_other(engine, proc, own_clocks):
    child = f"{' '.join(NEW_PIDS)} {proc} {build('shares.c')} split"
    record = f"{sonde_path()} record --wall --engine {engine} -o out.sonde"
    result = in_pid_namespace(f"{record} sh -c '{child} & {child}; wait'")
    profile = Profile("out.sonde", root=True)
    assert 1 not in [row.get("pid") for row in profile.report("--by", "process")["rows"]]
    where = "split" if engine == "perf" else "[unsampled]"
    assert profile.cost(where, "--metric", "cpu-time") > 700000
    assert ("2 programs or threads could not" in result.stderr) == (engine == "preload")
    assert profile.total("--metric", "cpu-time") == pytest.approx(sum(own_clocks()), rel=0.03)


@needs_root
def test_another_namespaces_proc_is_refused():
    result = in_pid_namespace(f"{' '.join(NEW_PIDS)} {sonde_path()} record true", status=125)
    assert "/proc shows another PID namespace" in result.stderr
