"""What the preloaded library samples, and what it stays out of. test_harm.py shows that it does no
harm."""

import os
import pathlib
import re
import shutil
import urllib.request

import foreign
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
    statistical,
    tool,
)


def harm(*arguments, flags=(), **options):
    return record(build("harm.c", *flags), *arguments, engine="preload", **options)


def births(*arguments):
    return record(build("births.c"), *arguments, engine="preload")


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


def test_1000_execs_in_a_row(own_clocks):
    profile = harm("execs", 1000)
    assert profile.info["processes"] == 1 and profile.info["unsampled_programs"] == 0
    # Nearly all of the time is in the kernel and the loader, before the library starts.
    profile.assert_accounts_for(own_clocks()[-1], sampled=0.0001)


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
        ("handlers_on_own_stack", ["handlers_on_own_stack", ..., "spinning_handler"], 100),
        ("restores_masks", ["restores_masks"], 200),
        ("reads_sigurg_from_descriptor", ["reads_sigurg_from_descriptor"], 200),
    ],
)
@statistical
def test_the_program_runs_as_it_does_alone_and_is_sampled(
    scenario, chain, milliseconds, own_clocks
):
    flags = ("-Wl,-z,now",)
    run(build("harm.c", *flags), scenario)
    profile = harm(scenario, flags=flags)
    profile.assert_rooted(*chain, "spin")
    assert profile.cost("spin") > 850 * milliseconds
    if scenario != "own_environments":  # which hides the file for its clock
        profile.assert_accounts_for(own_clocks()[-1], sampled=0.6)


@pytest.mark.parametrize("scenario", ["strict", "with_threads", "with_children"])
def test_a_program_that_confines_itself_is_left_alone_from_then_on(scenario):
    run(build("confined.c"), scenario)
    profile = record(build("confined.c"), scenario, engine="preload")
    assert "sandboxed" in profile.result.stderr
    assert profile.cost("spin") > 80000 and profile.cost("[unsampled]") > 10000


def test_a_filter_that_allows_our_calls_stops_no_sampling():
    command = [build("launcher.c"), "deny_perf", 1, build("confined.c"), "only_asks"]
    profile = record(*command, engine="preload")
    assert profile.info["unsampled_programs"] == 0 and profile.cost("spin") > 170000


def unsampled(profile):
    return {row["name"]: row["reason"] for row in profile.info.get("unsampled", [])}


@pytest.mark.parametrize(
    "make, reason",
    [
        (foreign.static, "statically linked"),
        (foreign.musl, "musl"),
        (foreign.old_glibc, "older glibc"),
        (foreign.of_32_bits, "another ABI"),
    ],
)
def test_a_foreign_child_is_reported_and_a_foreign_command_refused(make, reason):
    program = make()
    profile = record("sh", "-c", f"{program}; exec {program}", engine="preload")
    assert [(row["name"], row["count"]) for row in profile.info["unsampled"]] == [(program.name, 2)]
    assert re.search(f"could not be sampled.*{program.name}.*{reason}", profile.result.stderr, re.S)
    assert profile.cost("[unsampled]") > 95000 * profile.result.stdout.count("ran")
    assert reason in record(program, engine="preload", status=125).result.stderr


def test_a_program_that_is_started_behind_the_librarys_back_is_found():
    profile = births("execs_directly", build("births.c", name="hidden"), "spins", 600)
    assert "cannot see" in unsampled(profile)["hidden"] and profile.info["unsampled_programs"] == 2
    assert profile.cost("[unsampled]", "--process", "hidden") > 300000


def test_a_program_under_a_tracer_is_left_alone():
    tool("strace", "-V")
    profile = record("strace", "-o", "log", build("births.c"), "spins", 100, engine="preload")
    assert not re.search("SIGURG|libsonde", pathlib.Path("log").read_text())
    assert "tracer" in unsampled(profile)["births"]


@statistical
def test_children_that_run_none_of_forks_handlers_are_sampled():
    profile = births("copies_itself")
    assert profile.info["processes"] == 4 and profile.cost("spin") > 260000


def test_each_process_with_a_reused_id_has_its_own_time():
    namespaces = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if run(*namespaces, "true", status=None).returncode:
        pytest.skip("a user may not make a PID namespace here")
    options = ["record", "--engine", "preload", "-o", "out.sonde"]
    run(*namespaces, sonde_path(), *options, build("births.c"), "reuses_pid")
    profile = Profile("out.sonde")
    assert profile.info["processes"] == 4
    assert profile.cost("before") > 170000 and profile.cost("spin") > 170000


@statistical
def test_a_thread_that_execs_keeps_its_clock():
    profile = births("execs_from_thread")
    assert profile.cost("before") == pytest.approx(400000, rel=0.15)
    assert profile.cost("spin") == pytest.approx(200000, rel=0.15)
    assert profile.info["processes"] == 1


def test_a_thread_that_bypasses_the_wrappers_is_found_and_sampled():
    profile = births("starts_thread_directly")
    profile.assert_rooted("hidden_worker", "spin")
    assert profile.info["threads"] == 2 and profile.cost("spin") > 300000


@statistical
def test_system_and_popen_are_followed_from_an_empty_environment():
    program = build("births.c")
    profile = record("env", "-i", program, "uses_shell", f"{program} spins 100", engine="preload")
    assert profile.cost("spin") > 340000 and not unsampled(profile)


def test_each_sample_has_the_name_of_its_time(engine):
    profile = record(build("births.c"), "renames", engine=engine)
    for name, function in [("first", "before"), ("second", "after"), ("third", "spin")]:
        assert profile.cost(function, "--thread", name) == profile.cost(function) > 0


@statistical
def test_a_deep_stack_is_sampled_less_often_and_not_lost():
    profile = births("goes_6_megabytes_deep")
    profile.assert_rooted("goes_6_megabytes_deep", ..., "descend", "spin")
    assert profile.cost("spin") > 750000 and not profile.cost("[lost]")


def test_time_with_the_signal_blocked_is_not_charged_to_the_call_that_unblocks_it():
    profile = harm("waits_with_open_masks")
    waits = ["ppoll", "pselect", "epoll_pwait", "sigsuspend"]
    assert sum(profile.cost(name) for name in waits) < profile.total() / 4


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


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
@statistical
def test_a_program_under_a_sanitizer_is_sampled(compiler, sanitizer):
    program = build("sanitized.c", f"-fsanitize={sanitizer}", compiler=compiler)
    profile = record(program, engine="preload")
    profile.assert_rooted("worker", "spin")
    assert profile.cost("spin") > 170000


@statistical
def test_cgo():
    profile = record(build("with_cgo.go"), engine="preload")
    assert profile.cost("main.goSpin") > 100000 and profile.cost("c_spin") > 0


@statistical
def test_gos_preemption_takes_no_samples_from_the_preempted():
    busy = "for i in $(seq $(nproc)); do timeout 0.8 sh -c 'while :; do :; done' & done"
    profile = record("sh", "-c", f"{busy}; {build('with_cgo.go')}; wait", engine="preload")
    assert profile.cost("runtime.asyncPreempt") < 0.1 * profile.cost("main.goSpin")


def test_the_library_needs_only_libc_and_exports_only_what_it_means_to():
    library = Session.installed("lib/libsonde.so")
    assert set(re.findall(r"NEEDED.*\[(.*?)[.-]", tool("readelf", "-d", library))) <= {"libc", "ld"}
    imports = tool("nm", "-D", "-u", library)
    assert not re.search(r" (malloc|calloc|dlopen|pthread_mutex_lock|mem\w+|strlen)@", imports)
    # channel/loadable.c lets it into any glibc from this version on.
    assert max(map(int, re.findall(r"@GLIBC_2\.(\d+)", imports))) <= 34
    assert not re.search(
        r" (self|process|snapshot|dlopen)$",
        tool("nm", "-D", "--defined-only", library),
        re.MULTILINE,
    )


def test_threads_that_come_and_go_in_thousands_are_each_seen_once():
    assert harm("counts_mappings_of_threads").info["threads"] == 1001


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
