"""Old kernels, mocked, and what CMake says about old or missing libraries.

`./dev systems` tries real ones; see systems/trial.py.
"""

import os
import pathlib
import platform
import subprocess

import pytest
from support import IS_SANITIZED, ROOT, Profile, build, run, sonde_path, start, tool

# The sanitizer's runtime would have to come before the mock, and would take its calls.
mocks_kernel = pytest.mark.skipif(IS_SANITIZED, reason="a sanitized build takes no preloaded mock")
configures = pytest.mark.skipif(IS_SANITIZED, reason="it would only repeat the plain run")


def on_old_kernel():
    mock = build("old_kernel.c", "-shared", "-fPIC", f"-I{ROOT}/src", name="old_kernel.so")
    return ["env", f"LD_PRELOAD={mock}", sonde_path()]


@mocks_kernel
@pytest.mark.parametrize("engine", ["perf", "hybrid"])
def test_no_children_keeps_threads_and_drops_children_before_linux_5_13(perf, engine):
    shares = build("shares.c")
    script = f"{shares} split 1000; exec {shares} threads"
    run(
        *on_old_kernel(), "record", "--engine", engine, "--no-children", "-oout", "sh", "-c", script
    )
    profile = Profile("out")
    assert profile.info["processes"] == 1
    assert profile.cost("worker") > 0 and profile.cost("split") == 0
    # The threads spin for 400 ms by their own clocks. The child would add 1,000.
    assert 300000 < profile.total() < 1300000


@mocks_kernel
def test_counts_never_include_unwanted_children_before_linux_5_13(perf):
    assert "Linux 5.13" in run(*on_old_kernel(), "stat", "--no-children", "true", status=125).stderr
    run(*on_old_kernel(), "stat", "true")


@mocks_kernel
def test_an_attached_process_is_seen_to_end_before_linux_5_3(perf):
    """Its parent does not wait for it until Sonde has ended."""
    target = start("sh", "-c", "echo ready; read line", stdin=subprocess.PIPE)
    assert target.stdout.readline() == "ready\n"
    recorder = start(*on_old_kernel(), "record", "-o", "out", "-p", target.pid)
    try:
        assert any("press Ctrl-C" in line for line in recorder.stderr)
        target.stdin.close()
        assert recorder.wait(timeout=60) == 0, recorder.stderr.read()
    finally:
        recorder.kill()
        target.wait()
    assert Profile("out").info["processes"] == 1


@mocks_kernel
@pytest.mark.parametrize("engine", ["preload", "hybrid"])
def test_no_timer_is_due_in_a_system_call_where_it_would_cut_that_short(perf, engine):
    command = [build("shares.c"), "threads_in_the_kernel"]
    run(*on_old_kernel(), "record", "--engine", engine, "-o", "out", *command)
    profile = Profile("out")
    assert not [stack for stack in profile.stacks() if "[kernel]" in stack[1:]]
    # This thread is in the kernel for nearly all of 400 ms, which stay in the total.
    assert profile.cost("only_reads") < 200000 and profile.total() > 550000


def write(path, text):
    pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(path).write_text(text)


@configures
def test_cmake_names_all_that_is_too_old_at_once(folder):
    write("lib/pkgconfig/libxxhash.pc", "Name: xxhash\nDescription: old\nVersion: 0.7.3\n")
    write("include/libiberty/demangle.h", "char *cplus_demangle(const char *, int);\n")
    write("include/Zydis/Decoder.h", "int ZydisDecoderDecodeBuffer(void);\n")
    options = ["-S", ROOT, "-B", "build", f"-DCMAKE_PREFIX_PATH={folder}"]
    said = run("cmake", *options, status=1, root=True).stderr
    assert "xxHash is 0.7.3, but must be 0.8.0 or later (Debian: libxxhash-dev" in said
    assert "libiberty of binutils 2.35 is needed" in said and "binutils-devel" in said
    assert ("Zydis 4 is needed" in said) == (platform.machine() == "x86_64")
    assert "libdw" not in said


@configures
def test_red_hats_place_for_demangle_h_is_found_and_a_missing_package_is_named(folder):
    headers = folder / "usr/include"
    headers.mkdir(parents=True)
    for name in set(os.listdir("/usr/include")) - {"libiberty", "jansson.h"}:
        (headers / name).symlink_to(f"/usr/include/{name}")
    for name in ("demangle.h", "libiberty.h", "ansidecl.h"):
        (headers / name).unlink(missing_ok=True)
        (headers / name).symlink_to(f"/usr/include/libiberty/{name}")
    options = [f"-DCMAKE_FIND_ROOT_PATH={folder}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    said = run("cmake", "-S", ROOT, "-B", "build", *options, status=1, root=True).stderr
    assert "Jansson is missing (Debian: libjansson-dev, Red Hat: jansson-devel)" in said
    assert "libiberty" not in said
    source = ROOT / "src/symbols/demangle.c"
    tool("gcc", f"--sysroot={folder}", "-D_GNU_SOURCE", f"-I{ROOT}/src", "-fsyntax-only", source)
