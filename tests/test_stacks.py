"""Whole stacks where they are hard to get, and no wrong frame where they cannot be had."""

import json
import pathlib

import pytest
from support import BUILD, ROOT, build, has_run, record, run, statistical, x86_only

pytestmark = x86_only


def stacks(*flags, compiler=None):
    return build("stacks.c", "frames_x86_64.S", "-fno-builtin-labs", *flags, compiler=compiler)


def rooted_share(profile):
    counts = profile.info["stacks"]
    return 1 - counts["truncated"] / sum(counts.values())


@pytest.mark.parametrize("depth", [100, 1000, 20000])
@statistical
def test_recursion_has_every_frame_or_says_that_it_has_not(engine, depth):
    profile = record(stacks(), "recursion", depth, engine=engine)
    if engine == "preload" or depth < 20000:
        profile.assert_rooted("main", "recursion", *["recurse"] * depth, "spin")
        return
    assert rooted_share(profile) < 0.1 and "--engine hybrid" in profile.result.stderr
    for stack in profile.through("spin"):
        assert stack[:2] == ("[truncated]", "recurse") or has_run(
            stack, ["main", "[frames omitted]", "recurse"]
        )
    assert profile.cost("[frames omitted]") > profile.cost("[truncated]")


def test_a_chain_of_300_functions(engine):
    links = "".join(
        f"KEPT void link{i}(void) {{ link{i + 1}(); STAY(); }}\n" for i in reversed(range(300))
    )
    source = pathlib.Path("chain.c").resolve()
    source.write_text(
        f'#include "common.h"\nSPINNER(spin)\n#define link300() spin(200)\n{links}'
        "int main(void) { link0(); return 0; }"
    )
    profile = record(build(source, f"-I{ROOT}/tests/programs"), engine=engine)
    profile.assert_rooted("main", *(f"link{i}" for i in range(300)), "spin")


@pytest.mark.parametrize(
    "size, touched, rounds, ratio",
    [
        (131072, 1, 500000, 1),
        (1048576, 1, 100000000, 1),
        (40960, 0, 5000000, 1),
        (131072, 1, 5000000, 60),
    ],
)
def test_no_leaf_appears_under_the_others_caller(engine, size, touched, rounds, ratio):
    profile = record(stacks(), "two_callers", size, touched, rounds, ratio, engine=engine)
    for leaf, other in ("ab", "ba"):
        assert not any(
            f"leaf_{leaf}" in stack and f"caller_{other}" in stack for stack in profile.stacks()
        )
    if engine == "preload":
        profile.assert_rooted("main", "two_callers", "caller_a", "big_frame", "leaf_a")
    else:
        assert all(
            {"[truncated]", "[frames omitted]"} & set(stack) for stack in profile.through("leaf_a")
        )


def test_nested_signal_handlers(engine):
    profile = record(stacks(), "nested_handlers", engine=engine)
    profile.assert_rooted(
        "nested_handlers", "interrupted", ..., "outer_handler", ..., "inner_handler", "spin"
    )
    assert not any("[truncated]" in stack for stack in profile.through("__restore_rt"))


@pytest.mark.parametrize("size", [16384, 262144])
@statistical
def test_a_handler_on_an_alternate_stack(engine, size):
    profile = record(stacks(), "alternate_stack", size, engine=engine)
    if engine == "preload":
        profile.assert_rooted(
            "main", "alternate_stack", "interrupted", ..., "inner_handler", "spin"
        )
        return
    # The kernel copies the alternate stack alone, with the interrupted function but no caller.
    for stack in profile.through("spin"):
        assert {"[truncated]", "[frames omitted]"} & set(stack)
        assert has_run(stack, ["__restore_rt", "inner_handler", "spin"]) and any(
            "kill" in name for name in stack
        )
    assert profile.cost("main") > profile.total() / 2


@pytest.mark.parametrize(
    "scenario, chain",
    [("first_byte", ["traps_at_once", "__restore_rt"]), ("no_return", ["ends_in_call"])],
)
def test_a_frame_at_the_edge_of_a_function_is_not_its_neighbours(engine, scenario, chain):
    profile = record(stacks(), scenario, engine=engine)
    profile.assert_rooted("main", scenario, *chain, "ends_program", "spin")


@statistical
def test_the_vdso_is_unwound_and_named(engine):
    profile = record(stacks(), "reads_the_clock", engine=engine)
    inside = [row["name"] for row in profile.report()["rows"] if row["module"] == "[vdso]"]
    assert "clock_gettime" in " ".join(inside)
    profile.assert_rooted("main", "reads_the_clock", "milliseconds_on", "clock_gettime")
    assert rooted_share(profile) > 0.99


@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
@pytest.mark.parametrize(
    "flags",
    [("-Wl,-z,lazy",), ("-Wl,-z,now",), ("-fcf-protection", "-Wl,-z,ibtplt")],
    ids=["lazy", "now", "ibt"],
)
@statistical
def test_plt_stubs_are_unwound_and_named(engine, linker, flags):
    if linker == "lld":
        flags = tuple(flag.replace("ibtplt", "force-ibt") for flag in flags)
    profile = record(stacks(f"-fuse-ld={linker}", *flags), "calls_through_stub", engine=engine)
    profile.assert_rooted("main", "calls_through_stub", "labs@plt")


@pytest.mark.parametrize("flags", [(), ("-fno-omit-frame-pointer",)])
@statistical
def test_assembly_with_no_tables_skips_no_caller(engine, flags):
    profile = record(stacks(*flags), "without_tables", engine=engine)
    for chain in (["bare_leaf"], ["pushing_leaf"], ["bare_caller", "spin"]):
        profile.assert_rooted("main", "without_tables", *chain)
    assert profile.info["stacks"]["inferred"] > 0.9 * profile.info["samples"]


@x86_only
def test_code_with_neither_tables_nor_symbols_that_pops_its_arguments(engine):
    for stack in record(stacks(), "without_symbols", engine=engine).through("spin"):
        assert stack[0] == "_start" and stack.index("spin") - stack.index("without_symbols") == 4


@statistical
def test_gmp_is_rooted_by_following_its_instructions(engine):
    profile = record(build(ROOT / "bench/programs/primes.c", "-lgmp"), engine=engine)
    assert profile.info["stacks"]["inferred"] > profile.info["samples"] / 2
    assert profile.info["truncation"]["no_rule"] + profile.info["truncation"]["bad_frame"] <= 2
    profile.assert_rooted("main", "__gmpz_nextprime")


@statistical
def test_wrong_tables_truncate(engine):
    profile = record(stacks(), "wrong_tables", engine=engine)
    assert profile.through("lies_about_frame")[("[truncated]", "lies_about_frame")] > 150000
    assert profile.cost("innocent_neighbour") == 0


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_realigned_stack(engine, compiler):
    profile = record(stacks(compiler=compiler), "realigned", engine=engine)
    profile.assert_rooted("main", "realigned", "aligned_beside_array", "spin")


@statistical
def test_fibers_end_at_their_entry(engine):
    profile = record(stacks(), "fibers", engine=engine)
    assert {stack[:3] for stack in profile.through("spin")} == {
        ("__start_context", "fiber", "spin")
    }
    assert rooted_share(profile) > 0.97


@pytest.mark.parametrize(
    "scenario, chain", [("long_jumps", ["jump_once", "jump_from"]), ("vforks", ["spin"])]
)
@statistical
def test_irregular_control_flow(engine, scenario, chain):
    profile = record(stacks(), scenario, engine=engine)
    for stack in profile.through(chain[-1]):
        assert stack[0] == "[truncated]" or has_run(stack, ["main", scenario, *chain])
    assert rooted_share(profile) > 0.9


@statistical
def test_exceptions_through_20_frames(engine):
    rate = ["-F", "10000"] if engine == "perf" else []
    profile = record(build("exceptions.cpp"), engine=engine, options=rate)
    # On its way into a handler, the runtime has overwritten its own return address.
    entering = [("[truncated]", name) for name in ("_Unwind_Resume", "_Unwind_RaiseException")]
    cut = [stack for stack in profile.stacks() if stack[0] == "[truncated]"]
    unexplained = sum(profile.stacks()[stack] for stack in cut if stack[:2] not in entering)
    assert unexplained < 0.03 * profile.total() and rooted_share(profile) > 0.75
    for stack in profile.through("descend(int)"):
        assert stack[0] == "[truncated]" or has_run(stack, ["main", "descend(int)"])
        assert not has_run(stack, ["descend(int)", "_Unwind_RaiseException"])
    assert max(stack.count("descend(int)") for stack in profile.stacks()) == 21


@pytest.mark.parametrize(
    "flags",
    [
        ("-fno-asynchronous-unwind-tables",),
        ("-fno-asynchronous-unwind-tables", "-gz"),
        ("-Wl,--no-eh-frame-hdr",),
        ("-static",),
    ],
    ids=["debug_frame", "compressed_debug_frame", "no_eh_frame_hdr", "static"],
)
def test_other_homes_of_the_tables(engine, flags):
    if "-static" in flags and engine == "preload":
        assert (
            "statically linked" in record(stacks(*flags), engine=engine, status=125).result.stderr
        )
        return
    profile = record(stacks(*flags), "recursion", 3, engine=engine)
    profile.assert_rooted("main", "recursion", "recurse", "recurse", "recurse", "spin")
    # Not counted are the loader, and the C library's start and end, which may have no tables.
    assert profile.info["stacks"]["complete"] >= 0.9 * profile.info["samples"]


@pytest.mark.parametrize("flags", [(), ("-ldflags=-s -w",)], ids=["plain", "stripped"])
def test_go(perf, flags):
    profile = record(build("spin.go", *flags), engine="perf")
    assert max(profile.stacks(), key=profile.stacks().get) == (
        "runtime.goexit",
        "runtime.main",
        "main.main",
        "main.middle",
        "main.(*counter).spin",
    )


@pytest.mark.parametrize(
    "flags", [("-g",), ("-Csymbol-mangling-version=v0",)], ids=["debug_info", "v0"]
)
def test_rust(engine, flags):
    profile = record(build("spin.rs", *flags), engine=engine)
    (hot,) = [name for name in profile.rows("--no-inline") if name.endswith("::spin")]
    assert hot in ("spin::engine::Counter<T>::spin", "<spin::engine::Counter<f64>>::spin")
    profile.assert_rooted("spin::main", "spin::middle", hot, options=["--no-inline"])


@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_fortran_with_openmp(engine, debug):
    profile = record(build("relax.f90", "-fopenmp", "-fno-inline", debug), engine=engine)
    region = "region in grid::relax at " + ("relax.f90:8" if debug == "-g" else "_omp_fn.0")
    profile.assert_rooted("grid::relax", "[openmp: workers inferred]", region)
    assert len(profile.report("--by", "thread", "--focus", "grid::relax$")["rows"]) == 2


def step_through(*command, **settings):
    result = run(BUILD / "tests/step_oracle", *command, root=True, env=settings)
    counts = json.loads(result.stdout)
    assert counts["wrong"] == 0 and counts["steps"] > 500, result.stderr
    return counts, result.stderr


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2", "-O3"])
@pytest.mark.parametrize("frames", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_every_instruction_of_compiled_code(compiler, level, frames):
    counts, details = step_through(
        build("stepped.cpp", level, frames, "-foptimize-sibling-calls", compiler=compiler),
        "own_code",
    )
    assert counts["truncated"] == 0, details


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_every_instruction_of_compiled_code_with_no_tables(compiler, level):
    program = build(
        "stepped.cpp",
        level,
        "-g0",
        "-foptimize-sibling-calls",
        "-fno-exceptions",
        "-fno-asynchronous-unwind-tables",
        compiler=compiler,
    )
    counts, details = step_through(program, "own_code")
    assert (
        counts["inferred"] > counts["steps"] * 0.9 and counts["truncated"] < counts["steps"] * 0.1
    ), details


def test_every_instruction_of_the_loader_libc_and_libstdcxx():
    counts, details = step_through(
        "--from-start", build("stepped.cpp", "-static-libstdc++"), "standard_libraries"
    )
    assert counts["truncated"] <= counts["steps"] * 0.001, details


def with_libraries():
    return build("stepped.cpp", "-DWITH_LIBRARIES", "-lgmp", "-lcrypto")


def test_every_instruction_of_gmp():
    counts, details = step_through(with_libraries(), "gmp")
    assert counts["truncated"] == 0 and counts["inferred"] > 10000, details


def test_every_instruction_of_libcrypto():
    """Its SHA-512 keeps the frame's address below sp, where the kernel's copy does not reach."""
    step_through(with_libraries(), "crypto")
    counts, details = step_through(with_libraries(), "crypto", WITH_RED_ZONE=1)
    # One routine keeps its frame's address in a scratch register across a call of its own.
    assert counts["truncated"] < counts["steps"] * 0.05, details


def test_a_gap_is_marked_where_jit_code_may_not_own_the_frame_pointer(engine):
    profile = record(build("frameless.c", "-fno-omit-frame-pointer"), engine=engine)
    profile.assert_rooted("main", "[frames omitted]", "[jit]")
