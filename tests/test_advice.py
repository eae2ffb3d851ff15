"""Each hint is taken from the output and followed, and must help. None is given where it cannot."""

import os
import pathlib
import re
import shlex
import subprocess

import pytest
from support import Profile, build, record, run, sonde, start, statistical, tool

BUSY_JAVA = """
public class Busy {
    static long churn(long x) {
        for (int i = 0; i < 1000000; i++) x = x * 31 + (x >> 7);
        return x;
    }
    static long churnFor(long milliseconds) {
        long x = 1;
        long end = System.currentTimeMillis() + milliseconds;
        while (System.currentTimeMillis() < end) x = churn(x);
        return x;
    }
    public static void main(String[] words) {
        churnFor(500);
        System.out.println(ProcessHandle.current().pid());
        churnFor(Long.parseLong(words[0]));
    }
}
"""


def advised():
    return build("advised.c")


def remedy(said, subject):
    """The words after the last colon of the line that is about a subject."""
    (line,) = (line for line in said.splitlines() if re.search(subject, line))
    return shlex.split(line.rsplit(": ", 1)[1])


def before_and_after(subject, *command, options=(), **settings):
    """Records a command, and records it again with the options that a hint adds."""
    before = record(*command, options=options, name="before.sonde", **settings)
    added = remedy(before.result.stderr, subject)
    if not subject.startswith("No samples"):
        assert remedy(before.read("info"), subject) == added
    return before, record(*command, options=[*options, *added], name="after.sonde", **settings)


def own_share(profile, name):
    report = profile.report()
    own = sum(row["self"] for row in report["rows"] if name in row["name"])
    return own / report["total"]


def forget_map(pid):
    pathlib.Path(f"/tmp/perf-{int(pid)}.map").unlink(missing_ok=True)


@pytest.fixture
def busy_java():
    pathlib.Path("Busy.java").write_text(BUSY_JAVA)
    tool("javac", "Busy.java")


@statistical
def test_javas_flags_name_its_code(busy_java):
    before = record("java", "Busy", 0, name="before.sonde")
    assert "node" not in before.result.stderr
    after = record(*remedy(before.result.stderr, "JIT code"), "Busy", 0)
    forget_map(after.result.stdout.split()[-1])
    assert own_share(before, "churn") == 0 and own_share(after, "churn") > 0.3
    assert "JIT code" not in after.result.stderr


@statistical
def test_jcmd_names_the_code_of_a_running_jvm(perf, busy_java):
    java = start("java", "Busy", 60000)
    try:
        java.stdout.readline()
        attach = ["record", "-o", "out.sonde", "-p", java.pid, "--duration", 0.5]
        words = remedy(sonde(*attach).stderr, "JIT code")
        run(*(java.pid if word == "PID" else word for word in words))
        assert "JIT code" not in sonde(*attach).stderr
    finally:
        java.terminate()
        java.communicate()
        forget_map(java.pid)
    assert own_share(Profile("out.sonde"), "churn") > 0.3


@statistical
def test_nodes_flag_names_its_code():
    tool("node", "--version")
    script = (
        "function churn(x) { for (let i = 0; i < 1e6; i++) x = (x * 31 + i) | 0; return x; }"
        "for (let end = Date.now() + 500; Date.now() < end;) churn(1); console.log(process.pid);"
    )
    before = record("node", "-e", script, name="before.sonde")
    assert "java" not in before.result.stderr
    after = record(*remedy(before.result.stderr, "JIT code"), "-e", script)
    forget_map(after.result.stdout)
    assert own_share(after, "[jit]") < 0.1 < own_share(before, "[jit]")


def test_an_unstripped_build_has_the_names():
    before = record(build("shares.c", "-s"), "split", 100, name="before.sonde")
    flag = re.search(r"Build it with (\S+) and do not strip", before.result.stderr)[1]
    after = record(build("shares.c", flag), "split", 100)
    assert before.cost("heavy") == 0 < after.cost("heavy") and "symbols" not in after.result.stderr


@statistical
def test_the_other_engine_puts_system_time_under_its_callers(perf):
    before, after = before_and_after(
        r"^\[kernel\] is", build("shares.c"), "half_in_the_kernel", options=["-e", "CPUTIME:u"]
    )
    assert before.cost("read_zeroes") < 0.1 * before.total()
    assert after.cost("read_zeroes") > 0.3 * after.total()


@statistical
def test_the_other_engine_has_whole_deep_stacks(perf):
    before, after = before_and_after("For whole stacks", advised(), "deep")
    assert before.info["stacks"]["truncated"] > 0.9 * before.info["samples"]
    assert after.info["stacks"]["complete"] > 0.9 * after.info["samples"]


@pytest.mark.parametrize("kind", ["threads", "processes"])
@statistical
def test_a_higher_rate_sees_more_of_short_tasks(perf, kind):
    loop = ["sh", "-c", "for i in $(seq 300); do /bin/true; done"]
    command = [advised(), "brief_threads"] if kind == "threads" else loop
    before, after = before_and_after("too short for a sample", *command)
    assert own_share(after, "[unsampled]") < 0.8 * own_share(before, "[unsampled]")
    assert "--engine" not in before.result.stderr
    assert "too short" not in after.result.stderr


@statistical
def test_a_lower_rate_loses_less(perf):
    before, after = before_and_after(r"are \[lost\]", advised(), "stalls_the_recorder", 400, 0)
    assert own_share(after, "[lost]") < 0.5 * own_share(before, "[lost]")


@statistical
def test_wall_time_shows_where_threads_were_blocked():
    before = record("sleep", 0.3, name="before.sonde")
    words = remedy(before.result.stderr, "were blocked")
    assert words[0] == "sonde"
    assert re.search(r"9\d\.\d% +\[off-cpu: sleep\]", sonde(*words[1:]).stderr)


@statistical
def test_wall_time_is_added_to_a_command_that_is_too_long_to_repeat():
    before, after = before_and_after("were blocked", "env", "A=" + "a" * 80, "sleep", 0.5)
    assert before.cost("[off-cpu: sleep]") == 0 < after.cost("[off-cpu: sleep]")


def test_a_package_is_not_to_be_rebuilt():
    pathlib.Path("noise").write_bytes(os.urandom(10**7))
    said = record("/bin/gzip", "-k", "noise").result.stderr
    assert re.search("gzip has no symbols.*Install its debug package", said) and "Build" not in said


def test_a_shorter_period_samples_a_rare_event(perf):
    before = record(build("shares.c"), "split", 1, options=["-e", "page-faults@2000"])
    after = record(
        build("shares.c"), "split", 1, options=remedy(before.result.stderr, "No samples")
    )
    assert after.info["samples"] > 0


def test_a_higher_rate_samples_a_short_run(perf):
    before, after = before_and_after(
        "No samples", build("shares.c"), "split", 10, options=["-F", 5]
    )
    assert after.cost("split") > 0


@pytest.mark.parametrize("name", ["out.sonde", "else where/out.sonde", "-profile"])
def test_the_next_step_reads_the_profile_that_was_saved(name):
    pathlib.Path("else where").mkdir()
    os.chmod("else where", 0o777)
    said = record(build("shares.c"), "split", 100, name=name).result.stderr
    annotate, view = re.search(r"Next: sonde (.*), or sonde (.*)", said).groups()
    assert "SPINNER(three_quarters)" in sonde(*shlex.split(annotate)).stdout
    assert "wrote" in sonde(*shlex.split(view)).stderr


def test_the_other_engine_is_not_advised_where_it_cannot_go(perf):
    pathlib.Path("zeroes.go").write_text(
        'package main\nimport "os"\nfunc main() {\n zeroes, _ := os.Open("/dev/zero")\n'
        " buffer := make([]byte, 1<<20)\n for i := 0; i < 8000; i++ { zeroes.Read(buffer) }\n}\n"
    )
    user_only = ["-e", "CPUTIME:u"]
    static = [build("shares.c", "-static"), "half_in_the_kernel"]
    summaries = [
        record(*command, options=user_only).result.stderr
        for command in ([build(str(pathlib.Path("zeroes.go").resolve()))], ["env", *static])
    ]
    copier = start("dd", "if=/dev/zero", "of=/dev/null", "bs=1M", stdin=subprocess.DEVNULL)
    try:
        summaries.append(sonde("record", *user_only, "-p", copier.pid, "--duration", 0.4).stderr)
    finally:
        copier.kill()
        copier.communicate()
    for said in summaries:
        assert "[kernel] is system time" in said and "--engine" not in said


def test_threads_that_only_wait_for_the_work_call_for_no_hint(engine):
    script = f"for i in 1 2 3 4 5; do sh -c '{build('shares.c')} split 40; true'; done"
    for command in ([advised(), "idle_helpers"], ["sh", "-c", script]):
        assert "were blocked" not in record(*command, engine=engine).result.stderr


def test_a_pipeline_is_not_taken_for_a_setuid_program(perf):
    script = "find /usr/include/linux /usr/lib/gcc -type f -print0 | xargs -0 cat >/dev/null"
    assert "setuid" not in record("sh", "-c", script).result.stderr


@statistical
def test_a_few_lost_samples_call_for_no_hint(perf):
    ring_size = record("true").info["ring_size"]
    profile = record(advised(), "stalls_the_recorder", ring_size // 65536 + 10, 1000)
    assert profile.info["lost"] > 0 and "are [lost]" not in profile.result.stderr


def test_the_summary_gives_a_callers_own_share(engine):
    profile = record(advised(), "two_callers", engine=engine)
    share = re.search(r"strlen.* libc.so.6, from often +\(([\d.]+)%\)", profile.result.stderr)[1]
    through_often = sum(
        cost for stack, cost in profile.through("often").items() if "strlen" in stack[-1]
    )
    assert float(share) == pytest.approx(100 * through_often / profile.total(), abs=0.06)


def test_a_program_that_the_library_stayed_out_of_is_named_with_the_reason():
    profile = record("env", build("shares.c", "-static"), "split", 100, engine="preload")
    assert re.search(r"could not be sampled \(shares \(pid \d+\): static", profile.result.stderr)
    (entry,) = profile.info["unsampled"]
    assert (entry["name"], entry["count"]) == ("shares", 1)
    assert f"unsampled  shares (pid {entry['pid']}): {entry['reason']}" in profile.read("info")
