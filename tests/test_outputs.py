"""Nothing that the user has is lost: not the profile, an input, a log or a baseline."""

import os
import pathlib
import signal
import subprocess
import time

import pytest
from support import Profile, Session, build, record, run, sonde, sonde_path, start, tool


def work(milliseconds=60):
    return f"{build('shares.c')} split {milliseconds}"


def contents(folder="."):
    files = (path for path in pathlib.Path(folder).iterdir() if path.is_file())
    return {path.name: path.read_bytes() for path in files}


def assert_whole(path):
    profile = Profile(path)
    assert profile.info["finished"] and profile.cost("split") > 0


@pytest.mark.parametrize(
    "mischief",
    [
        "git init -q . && git clean -qfdx",
        "rm -rf out",
        "rm -rf out; mkdir out",
        'rm -rf "$PWD/../here"',
        "mv out elsewhere",
        "mv out/p.sonde moved",
        "mv out/p.sonde moved; cp moved out/p.sonde",
        ": >out/p.sonde",
        "truncate -s 30 out/p.sonde",
        "echo more >>out/p.sonde",
        "printf spoilt | dd of=out/p.sonde bs=1 seek=40 conv=notrunc",
    ],
)
def test_the_profile_survives_the_command(engine, mischief):
    run("mkdir", "-p", "here/out")
    script = f"until test -s out/p.sonde; do :; done; {work()}; {mischief}"
    result = record("sh", "-c", script, engine=engine, name="out/p.sonde", cwd="here").result
    assert "p.sonde (" in result.stderr and "sonde:" not in result.stderr
    assert_whole("here/out/p.sonde")
    assert "p-1.sonde" not in os.listdir("here/out")


def test_the_profile_does_not_come_back_into_a_folder_that_is_being_removed():
    run("mkdir", "out")
    # Work that ends by the clock, so that it spans one write of the profile on any machine.
    script = f"rm out/p.sonde; timeout 1.3 {work(9000)}; rmdir out"
    record("sh", "-c", script, name="out/p.sonde")
    assert_whole("out/p.sonde")


def test_a_file_that_the_command_puts_in_the_profiles_place_stays():
    result = record("sh", "-c", f"{work()}; echo mine >out.sonde").result
    assert pathlib.Path("out.sonde").read_text() == "mine\n"
    assert "Saved out-1.sonde" in result.stderr
    assert_whole("out-1.sonde")


def test_a_folder_that_cannot_be_made_again_sends_the_profile_elsewhere(folder):
    run("mkdir", "out", "spare")
    script = f"{work()}; rm -r out; touch out"
    result = record("sh", "-c", script, name="out/p", env={"TMPDIR": "spare"}, status=125).result
    assert "saved as spare/p" in result.stderr
    assert_whole("spare/p")


def test_a_recorder_that_is_killed_after_a_cleaning_leaves_a_profile():
    script = f"rm out.sonde; echo cleaned; {work()}; read line"
    recorder = start(
        sonde_path(), "record", "-o", "out.sonde", "sh", "-c", script, stdin=subprocess.PIPE
    )
    assert recorder.stdout.readline() == "cleaned\n"
    for _ in range(300):
        if "split" in sonde("export", "-f", "folded", "out.sonde", status=None).stdout:
            break
        time.sleep(0.1)
    recorder.kill()
    recorder.communicate(timeout=60)
    assert Profile("out.sonde").cost("split") > 0


@pytest.mark.parametrize("options", [[], ["-o", "out.sonde"]])
def test_the_folder_does_not_change_under_the_command(options):
    look = "ls -A; stat -c %z ."
    seen = sonde("record", *options, "sh", "-c", look).stdout
    assert seen == run("sh", "-c", look).stdout and len(os.listdir()) == 1


def test_every_kind_of_recording_survives_a_cleaning():
    script = f"rm -r d; {work()}"
    record("sh", "-c", script, name="d", env={"PMI_RANK": 0, "PMI_SIZE": 1})
    assert_whole("d/rank-0.sonde")
    record("sh", "-c", script, name="d", options=["--repeat", 3])
    for number in (1, 2, 3):
        assert_whole(f"d/run-00{number}.sonde")
    for interval in ([], ["-I", 0.02]):
        sonde("stat", *interval, "-o", "d/counts", "sh", "-c", f"{work()}; {script}")
        assert "cpu-time" in pathlib.Path("d/counts").read_text()
    run(sonde_path().with_name("hpcrun-flat"), "-e", "CPUTIME", "-o", "d", "bash", "-c", script)
    assert_whole("d")
    assert any(".hpcrun-flat." in name for name in os.listdir("d"))


@pytest.mark.parametrize("command, status", [("false", 1), ("true", 0)])
def test_a_failed_or_empty_run_keeps_the_earlier_profile_beside_it(command, status):
    record("sh", "-c", work(300))
    good = contents()["out.sonde"]
    assert "kept as out.sonde.old" in record(command, status=status).result.stderr
    assert record(command, status=status).info["command"] == command
    assert contents().keys() == {"out.sonde", "out.sonde.old"}
    assert contents()["out.sonde.old"] == good


def test_a_full_run_replaces_the_earlier_profile_whatever_its_status():
    for _ in range(2):
        record("sh", "-c", f"{work(200)}; exit 1", status=1)
    assert os.listdir() == ["out.sonde"]


def test_a_baseline_stays_until_the_new_series_is_whole():
    def repeat(count, *command, **settings):
        return record(*command, name="base", options=["--repeat", count], **settings).result

    repeat(4, "true")
    baseline = contents("base")
    assert "still holds the earlier series" in repeat(4, "false", status=1).stderr
    repeat(4, "no-such-command", status=127)
    repeat(3, "sh", "-c", "test ! -e ran && touch ran", status=1)
    assert contents("base") == baseline and len(contents("base/partial")) == 2

    script = "trap 'exit 0' TERM; echo begun; read line"
    words = ["record", "--repeat", 1, "-o", "base", "sh", "-c", script]
    recorder = start(sonde_path(), *words, stdin=subprocess.PIPE, process_group=0)
    assert recorder.stdout.readline() == "begun\n"
    os.killpg(recorder.pid, signal.SIGTERM)
    recorder.communicate(timeout=60)
    assert contents("base") == baseline

    repeat(2, "echo")
    assert sorted(os.listdir("base")) == ["run-001.sonde", "run-002.sonde"]
    assert Profile("base/run-002.sonde").info["command"] == "echo"


def test_a_series_goes_on_after_each_duration():
    record("sleep", 0.2, name="base", options=["--repeat", 2, "--duration", 0.05])
    assert len(os.listdir("base")) == 2


WRITERS = ["export -f folded", "export -f svg", "view --no-open"]


@pytest.mark.parametrize("writer", WRITERS)
def test_no_output_replaces_its_input(writer):
    pathlib.Path("in").write_text("main;a 1\n")
    os.symlink("in", "soft")
    os.link("in", "hard")
    for output in ("in", "./soft", "hard"):
        assert "also an input" in sonde(*writer.split(), "-o", output, "in", status=1).stderr
    assert pathlib.Path("in").read_text() == "main;a 1\n"


@pytest.mark.parametrize("command", ["stat", "record"])
def test_no_output_replaces_a_file_that_the_command_is_given(command):
    record("true")
    name = "out.sonde" if command == "record" else "data"
    pathlib.Path("data").write_text("precious")
    before = contents()
    assert "also an input" in sonde(command, "-o", name, "cat", name, status=125).stderr
    assert contents() == before


def test_no_output_replaces_a_recording_of_any_format(perf):
    record("sh", "-c", work())
    tool("perf", "record", "--no-bpf-event", "-N", "-e", "cpu-clock:u", "-o", "perf.data", "true")
    os.chmod("perf.data", 0o644)
    sonde("export", "-f", "pprof", "-o", "cpu.pprof", "out.sonde")
    sonde("export", "-f", "hpcrun-flat", "out.sonde")
    pathlib.Path("stacks").write_text("main;a 1\n")
    before = contents()
    for name in before:
        for words in (["export", "-f", "svg"], ["view", "--no-open"]):
            sonde(*words, "-o", name, "-", input="main;b 1\n", status=1)
        assert "is a profile" in sonde("stat", "-o", name, "true", status=125).stderr
    assert contents() == before


def test_another_tools_pprof_file_is_not_taken_for_an_earlier_export():
    pathlib.Path("in").write_text("main;a 1\n")
    tool("go", "version")
    settings = {"GOCACHE": Session.folder / "go"}
    pathlib.Path("main.go").write_text(
        'package main\nimport ("os"; "runtime/pprof")\n'
        'func main() { pprof.Lookup("goroutine").WriteTo(os.Stdout, 0) }\n'
    )
    tool("sh", "-c", "go run main.go >theirs", env=settings)
    before = contents()
    assert "is a profile" in sonde("export", "-f", "pprof", "-o", "theirs", "in", status=1).stderr
    assert contents() == before


def test_each_output_replaces_an_earlier_one():
    record("sh", "-c", work())
    formats = set(sonde("export", "-f", "help").stdout.split()) - {
        "gmon",
        "hpcrun-flat",
        "hpctoolkit",
    }
    writers = [["export", "-f", name, "out.sonde"] for name in formats]
    writers += [["view", "--no-open", "out.sonde"]]
    writers += [["stat", *style, "sh", "-c", ":; : 1"] for style in ([], ["--csv"], ["--json"])]
    for number, (command, *rest) in enumerate(writers):
        sonde(command, "-o", number, *rest)
        os.chmod(str(number), 0o600)
        sonde(command, "-o", number, *rest)
        assert os.stat(str(number)).st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "output",
    ["/dev/stdout", "/dev/fd/1", "/dev/fd/3 3>&1", "/proc/self/fd/1", "link", "log"],
)
def test_an_open_file_keeps_its_lines(output):
    pathlib.Path("in").write_text("main;a 1\n")
    os.symlink("/dev/stdout", "link")
    export = f"{sonde_path()} export -f folded in -o {output}"
    stat = f"{sonde_path()} stat --csv -e WALLCLOCK -o {output} echo program"
    run("sh", "-c", f"{{ echo first; {export}; {stat}; echo last; }} >log")
    lines = pathlib.Path("log").read_text().splitlines()
    assert lines[:3] == ["first", "main;a 1", "program"] and lines[-1] == "last"
    assert "wall-time" in lines[-2]


def test_a_profile_goes_through_a_pipe_and_never_among_the_commands_output():
    run("sh", "-c", f"{sonde_path()} record -o /dev/fd/3 {work()} 3>&1 >/dev/null | cat >piped")
    assert_whole("piped")
    assert "writes to" in record("echo", name="/dev/stdout", status=125).result.stderr
