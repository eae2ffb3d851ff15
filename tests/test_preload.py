"""The preloaded library never harms the program."""

import os
import pathlib
import re
import shutil
import urllib.request

import pytest
from support import (
    Profile,
    Session,
    build,
    needs_root,
    plugin,
    record,
    run,
    sonde_path,
    start,
    tool,
)


def harm(*arguments, flags=(), **options):
    return record(build("harm.c", *flags), *arguments, engine="preload", **options)


@pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2"])
def test_no_deadlock_in_100_runs(allocator):
    script = (
        f"for i in $(seq 100); do LD_PRELOAD=$LD_PRELOAD:{allocator} {build('harm.c')} "
        f"locks {plugin()} || exit; done"
    )
    profile = record("sh", "-c", script, engine="preload")
    assert "ld.so" not in profile.result.stderr
    assert profile.cost("take_locks") > profile.total() / 2
    assert profile.info["stacks"]["truncated"] < profile.info["samples"] / 50


@pytest.mark.parametrize(
    "options", [[], ["--wall"], ["-e", "CPUTIME,page-faults@1"]], ids=["cpu", "wall", "counter"]
)
def test_no_wait_is_interrupted(engine, options):
    assert record(build("harm.c"), "waits", engine=engine, options=options).cost("spin") > 50000


def test_1000_execs_in_a_row():
    profile = harm("execs", 1000)
    assert profile.info["processes"] == 1 and profile.info["unsampled_programs"] == 0
    profile.assert_total_matches_kernel()


@pytest.mark.parametrize(
    "scenario, chain, milliseconds",
    [
        ("failed_exec", ["failed_exec"], 200),
        ("own_environments", ["counts_environment"], 300),
        ("resets_handlers", ["resets_handlers"], 200),
        ("own_timer", ["own_timer"], 300),
        ("uses_every_signal", ["uses_every_signal"], 480),
        ("small_alternate_stack", ["small_alternate_stack", ...], 200),
        ("full_stack", ["fill_stack"], 200),
        ("blocks_signals", ["start_thread", ...], 400),
        ("reuses_descriptors", [], 200),
        ("waits_for_all", ["waits_for_all"], 100),
    ],
)
def test_the_program_runs_as_it_does_alone_and_is_sampled(scenario, chain, milliseconds):
    flags = ("-Wl,-z,now",)
    run(build("harm.c", *flags), scenario)
    profile = harm(scenario, flags=flags)
    profile.assert_rooted(*chain, "spin")
    assert profile.cost("spin") > 850 * milliseconds
    profile.assert_total_matches_kernel()


@pytest.mark.parametrize("scenario", ["strict", "with_threads", "with_children"])
def test_a_program_that_confines_itself_is_left_alone_from_then_on(scenario):
    run(build("confined.c"), scenario)
    profile = record(build("confined.c"), scenario, engine="preload")
    assert "sandboxed" in profile.result.stderr
    assert profile.cost("spin") > 80000 and profile.cost("[unsampled]") > 10000
    profile.assert_total_matches_kernel()


def test_a_filter_that_allows_our_calls_stops_no_sampling():
    command = [build("launcher.c"), "deny_perf", 1, build("confined.c"), "only_asks"]
    profile = record(*command, engine="preload")
    assert profile.info["unsampled_programs"] == 0 and profile.cost("spin") > 170000


def test_a_static_child_runs_and_is_reported():
    profile = record("sh", "-c", f"exec {build('shares.c', '-static')} split", engine="preload")
    assert "could not be sampled" in profile.result.stderr
    assert profile.cost("[unsampled]") > 380000


def test_a_script_with_a_static_interpreter_is_refused():
    pathlib.Path("script").write_text(f"#!{build('shares.c', '-static')} split\n")
    os.chmod("script", 0o755)
    assert "statically linked" in record("./script", engine="preload", status=125).result.stderr


@needs_root
def test_a_setuid_program_is_refused():
    shutil.copy("/bin/true", "setuid")
    os.chmod("setuid", 0o4755)
    if os.statvfs(".").f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder is mounted nosuid")
    assert "setuid" in record("./setuid", engine="preload", status=125).result.stderr


def test_another_abi_is_refused():
    pathlib.Path("start.s").write_text(".globl _start\n_start: ret\n")
    tool("as", "--32", "start.s", "-o", "start.o")
    tool("ld", "-m", "elf_i386", "start.o", "-o", "old")
    assert "another ABI" in record("./old", engine="preload", status=125).result.stderr


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_program_under_address_sanitizer(compiler):
    profile = record(
        build("shares.c", "-fsanitize=address", compiler=compiler), "threads", engine="preload"
    )
    profile.assert_rooted("worker", "spin")
    assert "Sanitizer" not in profile.result.stderr and profile.cost("spin") > 350000


def test_cgo():
    profile = record(build("with_cgo.go"), engine="preload")
    assert profile.cost("main.goSpin") > 100000 and profile.cost("c_spin") > 0
    profile.assert_total_matches_kernel()


def test_gos_preemption_takes_no_samples_from_the_preempted():
    busy = "for i in $(seq $(nproc)); do timeout 0.8 sh -c 'while :; do :; done' & done"
    profile = record("sh", "-c", f"{busy}; {build('with_cgo.go')}; wait", engine="preload")
    assert profile.cost("runtime.asyncPreempt") < 0.1 * profile.cost("main.goSpin")


def test_the_library_needs_only_libc_and_exports_only_what_it_means_to():
    library = Session.installed("lib/libsonde.so")
    assert set(re.findall(r"NEEDED.*\[(.*?)[.-]", tool("readelf", "-d", library))) <= {"libc", "ld"}
    assert not re.search(
        r" (malloc|calloc|dlopen|pthread_mutex_lock)@", tool("nm", "-D", "-u", library)
    )
    assert not re.search(
        r" (self|process|snapshot|dlopen)$",
        tool("nm", "-D", "--defined-only", library),
        re.MULTILINE,
    )


@pytest.mark.parametrize(
    "module", ["test_signal", "test_threading", "test_subprocess", "test_select"]
)
def test_cpythons_own_tests_give_the_same_results(module):
    def outcomes(*prefix):
        result = run(
            *prefix,
            "/usr/bin/python3",
            "-m",
            "unittest",
            "-v",
            f"test.{module}",
            status=None,
            env={"HOME": os.getcwd()},
        )
        return result.returncode, re.findall(
            r"^(?:FAIL|ERROR): .*|^Ran \d+|^OK.*|^FAILED.*", result.stderr, re.MULTILINE
        )

    under_sonde = outcomes(sonde_path(), "record", "-q", "--engine", "preload", "-o", "out.sonde")
    assert int(under_sonde[1][-2].split()[1]) > 4, "libpython3.11-testsuite is not installed"
    assert under_sonde[0] == 0 or under_sonde == outcomes()
    assert Profile("out.sonde").info["samples"] > 0


def test_a_shell_script_gives_the_same_output():
    script = (
        "trap 'echo trapped' USR1; kill -USR1 $$; seq 200000 | sort -r | "
        "(sleep 0.1 & wait; md5sum); env -i env; (exit 3); echo $?; trap "
        "-l | wc"
    )
    assert (
        record("bash", "-c", script, engine="preload").result.stdout
        == run("bash", "-c", script).stdout
    )


def test_a_threaded_server_answers_every_request():
    contents = os.urandom(200000)
    pathlib.Path("file").write_bytes(contents)
    server = start(
        sonde_path(),
        "record",
        "--wall",
        "--engine",
        "preload",
        "-o",
        "out.sonde",
        "sh",
        "-c",
        "exec /usr/bin/python3 -um http.server --bind 127.0.0.1 0 2>/dev/null",
    )
    try:
        port = re.search(r"port (\d+)", server.stdout.readline())[1]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for _ in range(200):
            assert direct.open(f"http://127.0.0.1:{port}/file", timeout=30).read() == contents
    finally:
        server.terminate()
        server.communicate(timeout=30)
    assert Profile("out.sonde").info["threads"] > 200
