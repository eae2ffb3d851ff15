"""Right names, from whatever a binary has, and never from a file that does not match."""

import functools
import http.server
import json
import os
import pathlib
import random
import re
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import (
    BUILD,
    PROGRAMS,
    Profile,
    build,
    has_run,
    needs_root,
    plugin,
    record,
    run,
    sonde,
    sonde_path,
    start,
    statistical,
    tool,
)

CHAIN = [
    "main",
    "chain(char**)",
    "shapes::outer(long)",
    "shapes::Middle::pass(long)",
    "shapes::innermost<long>(long)",
]


def inlines(*flags, compiler=None):
    return build("inlines.cpp", "twin.cpp", *flags, compiler=compiler)


def copy_of(program, name="inlines"):
    return pathlib.Path(shutil.copy(program, name)).resolve()


def build_id(path):
    return re.search(r"Build ID: (\w+)", tool("readelf", "-n", path))[1]


def assert_chain(profile):
    """The hottest stack has the inlined frames, each at its marked line."""
    lines = (PROGRAMS / "inlines.cpp").read_text().splitlines()
    marks = {
        line.split("mark: ")[1]: number
        for number, line in enumerate(lines, 1)
        if "// mark: " in line
    }
    rows = profile.report("--view", "hot-path", "--by", "line", "--focus", "innermost")["rows"]
    path = [row for row in rows if row["module"]][-4:]
    names = [re.search(r"(\w+)(<long( int)?>)?(\(.*\))?$", row["name"])[1] for row in path]
    assert names == ["chain", "outer", "pass", "innermost"]
    assert [(row["file"], row["line"]) for row in path] == [
        ("inlines.cpp", marks[name]) for name in names
    ]
    assert [row["inlined"] for row in path] == [False, False, True, True]
    # Before main and after it, a sample may find no stack, or one with untouched pages.
    cut = {stack: cost for stack, cost in profile.stacks().items() if stack[0] == "[truncated]"}
    assert not any("shapes::" in frame for stack in cut for frame in stack), cut
    assert sum(cut.values()) < 0.05 * profile.total()


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
@pytest.mark.parametrize("pie", ["-pie", "-no-pie"])
def test_every_linker(engine, linker, pie):
    profile = record(inlines(f"-fuse-ld={linker}", pie), "chain", engine=engine)
    profile.assert_rooted(*CHAIN)
    assert_chain(profile)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize(
    "flags", ["-gdwarf-4", "-gdwarf-5", "-flto", "-gsplit-dwarf", "-gdwarf-4 -gsplit-dwarf", "-gz"]
)
def test_every_compiler_and_format(engine, compiler, flags):
    linker = ["-fuse-ld=lld"] if compiler == "clang++" else []
    assert_chain(
        record(inlines(*flags.split(), *linker, compiler=compiler), "chain", engine=engine)
    )


def test_a_program_run_through_the_loader(engine):
    loader = re.search(r"interpreter: (.*)\]", tool("readelf", "-l", inlines()))[1]
    assert_chain(record(loader, inlines(), "chain", engine=engine))


@pytest.mark.parametrize("method", ["zstd", "zlib-gnu"])
def test_compressed_sections(engine, method):
    tool("objcopy", f"--compress-debug-sections={method}", inlines(), "inlines")
    assert_chain(record("./inlines", "chain", engine=engine))


def test_dwz(engine):
    first, second = copy_of(inlines()), copy_of(inlines("-O1"), "other")
    tool("dwz", "-m", "shared.debug", "-M", "shared.debug", first, second)
    assert_chain(record(first, "chain", engine=engine))
    os.remove("shared.debug")
    assert record(first, "chain", engine=engine).cost("shapes::outer(long)") > 150000


def split_off(program, debug_path):
    debug_path.parent.mkdir(parents=True, exist_ok=True)
    tool("objcopy", "--only-keep-debug", program, debug_path)


def by_build_id(program):
    name = build_id(program)
    return pathlib.Path(f"root/usr/lib/debug/.build-id/{name[:2]}/{name[2:]}.debug")


def has_no_names(profile):
    return not any("shapes" in name for name in profile.rows())


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)], ids=["build_id", "crc"])
def test_a_debug_link_is_followed_past_a_decoy(engine, flags):
    split_off(inlines(*flags), pathlib.Path(".debug/inlines.debug"))
    tool(
        "objcopy",
        "--strip-all",
        "--add-gnu-debuglink=.debug/inlines.debug",
        inlines(*flags),
        "inlines",
    )
    split_off(inlines("-O1", *flags), pathlib.Path("inlines.debug"))
    assert_chain(record("./inlines", "chain", engine=engine))
    os.remove(".debug/inlines.debug")
    assert has_no_names(record("./inlines", "chain", engine=engine))


def test_a_debug_file_by_build_id_under_a_sysroot(engine):
    tool("strip", "-o", "inlines", inlines())
    split_off(inlines("-O1"), by_build_id("inlines"))
    assert has_no_names(record("./inlines", "chain", engine=engine, options=["--sysroot", "root"]))
    split_off(inlines(), by_build_id("inlines"))
    assert_chain(record("./inlines", "chain", engine=engine, options=["--sysroot", "root"]))


def test_mini_debug_info(engine):
    tool("objcopy", "--only-keep-debug", inlines(), "mini")
    tool("strip", "--strip-debug", "mini")
    tool("xz", "mini")
    tool("objcopy", "--strip-all", "--add-section", ".gnu_debugdata=mini.xz", inlines(), "inlines")
    record("./inlines", "chain", engine=engine).assert_rooted(*CHAIN[:3])


def debuginfod_settings(folder, port):
    return {
        "DEBUGINFOD_URLS": f"http://127.0.0.1:{port}",
        "DEBUGINFOD_CACHE_PATH": folder / "downloads",
        "no_proxy": "127.0.0.1",
    }


@pytest.mark.threaded
def test_debuginfod(folder):
    tool("strip", "-o", "inlines", inlines())
    split_off(inlines(), pathlib.Path(f"served/buildid/{build_id('inlines')}/debuginfo"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        profile = record("./inlines", "chain", env=debuginfod_settings(folder, server.server_port))
        server.shutdown()
    assert_chain(profile)


def test_a_silent_debuginfod_server_is_given_up_on(folder):
    tool("strip", "-o", "inlines", inlines())
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = {
            **debuginfod_settings(folder, silent.getsockname()[1]),
            "DEBUGINFOD_TIMEOUT": 1000,
        }
        profile = record("./inlines", "chain", env=settings)
    assert profile.info["finished"] and has_no_names(profile)


def test_a_stripped_function_never_takes_an_exports_name(engine):
    symbols = dict(
        line.split()[::-2] for line in tool("nm", "--defined-only", plugin()).splitlines()
    )
    assert (
        int(symbols["innocent_export"], 16)
        < int(symbols["hidden_worker"], 16)
        < int(symbols["plugin_a"], 16)
    )
    tool("strip", "-o", "libplugin.so", plugin())
    profile = record(
        build("shares.c"), "two_plugins", "./libplugin.so", plugin("plugin_b"), engine=engine
    )
    profile.assert_rooted("plugin_a", f"libplugin.so+{int(symbols['hidden_worker'], 16):#x}")
    assert profile.cost("innocent_export") < 10000
    assert re.search(r"libplugin.so has no symbols.*DEBUGINFOD_URLS", profile.result.stderr)


@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_lookalikes(engine, debug):
    program = inlines(debug)
    assert "with_cold_part.cold" in tool("nm", program)
    rows = record(program, "lookalikes", engine=engine).report()["rows"]
    names = [row["name"] for row in rows]
    assert names.count("same_name") == 2 and names.count("with_cold_part") == 1
    assert {"shapes::overloaded(int)", "shapes::overloaded(double)", "a", "i", "f"} <= set(names)
    assert not any("cold" in name for name in names if name != "with_cold_part")


@statistical
def test_folded_functions_keep_their_cost_and_their_caller(engine):
    source = pathlib.Path("folded.c").resolve()
    twins = "".join(f"KEPT void twin{i}(void) {{ BURN(200000); }}\n" for i in (1, 2))
    source.write_text(
        f'#include "common.h"\n{twins}'
        "int main(void) { FOR_MILLISECONDS(200) { twin1(); twin2(); } }"
    )
    program = build(source, f"-I{PROGRAMS}", "-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all")
    profile = record(program, engine=engine)
    (name,) = {"twin1", "twin2"} & set(profile.rows())
    profile.assert_rooted("main", name)
    assert profile.cost(name) > 150000


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)], ids=["build_id", "no_build_id"])
@pytest.mark.parametrize("change", ["rm inlines", "mv other inlines"])
@pytest.mark.threaded
def test_a_binary_that_goes_during_the_run(engine, flags, change):
    copy_of(inlines(*flags))
    copy_of(build("shares.c", *flags), "other")
    started = "while test /proc/$!/exe -ef /proc/$$/exe; do :; done"
    script = f"./inlines chain & {started}; sleep 0.08; {change}; wait"
    assert_chain(record("sh", "-c", script, engine=engine))


@pytest.mark.threaded
def test_a_binary_written_over_between_two_runs(engine):
    script = (
        f"cp {inlines('-Wl,--build-id=none')} app; ./app chain; sleep 0.1; "
        f"cp {build('shares.c', '-Wl,--build-id=none')} app; ./app split"
    )
    profile = record("sh", "-c", script, engine=engine)
    profile.assert_rooted(*CHAIN)
    profile.assert_rooted("split", "heavy", "three_quarters")


def test_a_profile_outlives_its_binary(engine):
    profile = record(copy_of(inlines()), "chain", engine=engine)
    before = profile.read("report", "--by", "line")
    copy_of(build("shares.c"))
    assert profile.read("report", "--by", "line") == before


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)], ids=["build_id", "no_build_id"])
def test_no_symbols_names_at_reading_time_or_states_the_mismatch(engine, folder, flags):
    profile = record(copy_of(inlines(*flags)), "chain", engine=engine, options=["--no-symbols"])
    assert_chain(profile)
    moved = pathlib.Path(f"root{folder}")
    moved.mkdir(parents=True)
    os.rename("inlines", moved / "inlines")
    copy_of(build("shares.c", *flags))
    assert has_no_names(profile) and "three_quarters" not in profile.rows()
    assert "does not match" in profile.read("info")
    assert CHAIN[-1] in profile.rows("--sysroot", "root")


def test_a_program_that_runs_from_memory(engine):
    assert_chain(record(build("launcher.c"), "from_memory", inlines(), "chain", engine=engine))


@needs_root
def test_a_program_in_another_mount_namespace(engine):
    os.mkdir("box")
    copy_of(build("shares.c"), "box/app")
    script = f"mount -t tmpfs none box && cp {inlines()} box/app && exec box/app chain"
    assert_chain(record("unshare", "-m", "sh", "-c", script, engine=engine, root=True))


def damage(path, section, seed):
    start_at, size = (
        int(field, 16)
        for field in re.search(
            rf" {section} +\w+ +\w+ (\w+) (\w+)", tool("readelf", "-SW", path)
        ).groups()
    )
    contents = bytearray(path.read_bytes())
    chooser = random.Random(seed)
    for _ in range(size // 20 + 1):
        contents[start_at + chooser.randrange(size)] = chooser.randrange(256)
    path.write_bytes(contents)


@pytest.mark.parametrize(
    "section",
    [
        ".debug_info",
        ".debug_abbrev",
        ".debug_line",
        ".debug_str",
        ".debug_aranges",
        ".symtab",
        ".strtab",
        ".shstrtab",
        ".eh_frame",
        ".eh_frame_hdr",
    ],
)
def test_a_malformed_module_costs_only_itself(section):
    for seed in range(3):
        damage(copy_of(plugin(), f"lib{seed}.so"), section, seed)
    runs = "; ".join(f"{build('shares.c')} hopping_plugin ./lib{seed}.so" for seed in range(3))
    profile = record("sh", "-c", f"{runs}; {inlines()} chain", options=["-F", 4000])
    profile.assert_rooted(*CHAIN)


def look_up_in_libc(count, cache):
    libc = tool("gcc", "-print-file-name=libc.so.6").strip()
    addresses = random_addresses(libc, count)
    environment = {"XDG_CACHE_HOME": cache}
    return run(BUILD / "tests/symbolize", libc, input=addresses, root=True, env=environment).stdout


def test_compressed_dwarf_is_cached_whole_and_once(folder):
    def size_of(cache):
        return sum(entry.stat().st_size for entry in (cache / "sonde").iterdir())

    look_up_in_libc(1, folder / "alone")
    size = size_of(folder / "alone")
    assert look_up_in_libc(300, folder / "alone") == look_up_in_libc(300, "/dev/null")
    assert size_of(folder / "alone") == size
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(look_up_in_libc, [1] * 6, [folder / "shared"] * 6))
    assert size <= size_of(folder / "shared") < size * 1.5


def test_the_cache_changes_nothing_even_when_damaged(folder):
    cold = look_up_in_libc(300, folder)
    (entry,) = (folder / "sonde").iterdir()
    size = entry.stat().st_size
    assert look_up_in_libc(300, folder) == cold and entry.stat().st_size == size
    contents = bytearray(entry.read_bytes())
    contents[size // 3 : size // 3 + 200] = bytes(range(200))
    for damaged in (contents, contents[: size // 2], b"\xff" * 100):
        entry.write_bytes(damaged)
        assert look_up_in_libc(300, folder) == cold


def random_addresses(path, count):
    start_at, size = (
        int(field, 16)
        for field in re.search(
            r" \.text +\w+ +(\w+) \w+ (\w+)", tool("readelf", "-SW", path)
        ).groups()
    )
    chooser = random.Random(1)
    return "".join(f"{start_at + chooser.randrange(size):#x}\n" for _ in range(count))


@pytest.mark.parametrize("binary", ["libc", "libstdc++", "python", "rust", "clang"])
def test_inline_chains_and_lines_match_llvm_symbolizer(binary):
    path = {
        "libc": lambda: tool("gcc", "-print-file-name=libc.so.6").strip(),
        "libstdc++": lambda: tool("gcc", "-print-file-name=debug/libstdc++.so.6").strip(),
        "python": lambda: "/usr/bin/python3",
        "rust": lambda: build("spin.rs", "-g"),
        "clang": lambda: build(
            PROGRAMS.parent.parent / "bench/programs/regex.cpp", "-O1", compiler="clang++"
        ),
    }[binary]()
    addresses = random_addresses(path, 3000)
    ours = tool(BUILD / "tests/symbolize", path, input=addresses).splitlines()
    theirs = tool(
        "llvm-symbolizer", "--inlines", "--output-style=JSON", "-e", path, input=addresses
    ).splitlines()
    compared = 0
    for our_line, their_line in zip(ours, theirs, strict=True):
        fields = our_line.split("\t")
        frames = json.loads(their_line)["Symbol"]
        if not frames[0]["Line"]:
            continue
        compared += 1
        places = [
            (os.path.basename(name), int(line)) for name, line in zip(fields[1::3], fields[2::3])
        ]
        assert places == [
            (os.path.basename(frame["FileName"]), frame["Line"]) for frame in frames
        ], their_line
        for name, frame in zip(fields[::3], frames[:-1]):
            assert (
                not frame["FunctionName"].isidentifier()
                or frame["FunctionName"].removeprefix("__GI_").strip("_") in name
                or binary == "libc"
            )
    assert compared > 1500, "the binary's debug package is not installed"


def forget_map(profile):
    os.remove(profile.result.stdout.strip())


@statistical
def test_jitdump_tells_apart_two_tenants_of_one_address(engine):
    profile = record(build("jit.c"), "jit_dump", engine=engine)
    profile.assert_share("first tenant", 0.75, of=["first tenant", "second tenant"])
    assert profile.cost("run_code") > 0.9 * profile.total()
    profile.assert_rooted("main", "jit_dump", "run_code", "second tenant")


def test_unnamed_jit_code_says_how_to_name_it(engine):
    profile = record(build("jit.c"), "unnamed", engine=engine)
    profile.assert_rooted("main", ..., "run_code", "[jit]")
    assert "perf map" in profile.result.stderr


def test_hostile_names_stay_text(engine):
    names = [
        "with space",
        "semi;colon",
        "\"quote'",
        "</script>",
        "\x1b[2J\x07",
        "bad\udcff",
        "ends in 12",
        "=1+1",
    ]
    profile = record(build("jit.c"), "perf_map", *names, engine=engine)
    forget_map(profile)
    assert set(names) - {"bad\udcff"} | {"bad\\xff"} <= set(profile.rows())
    outputs = [profile.read("report", "--view", view) for view in ("flat", "top-down")]
    for output in [
        profile.result.stderr,
        profile.read("info"),
        profile.read("export", "-f", "folded"),
        *outputs,
    ]:
        assert not re.search("[\x00-\x09\x0b-\x1f\udc80-\udcff]", output)
    assert {stack[-1] for stack in profile.stacks()} >= {"semi:colon", "ends in_12", "with space"}


@pytest.mark.parametrize("option", ["--perf-basic-prof", "--perf-prof"])
def test_node(engine, option):
    script = (
        "function inner(n) { let x = 0; for (let i = 0; i < n; i++) x = "
        "(x * 31 + i) | 0; return x; }"
        "function outer() { const end = Date.now() + 700; while (Date.now() < end) inner(1e6); }"
        "outer(); console.log(`/tmp/perf-${process.pid}.map`);"
    )
    tool("node", "--version")
    profile = record("node", option, "--no-turbo-inlining", "-e", script, engine=engine)
    if option == "--perf-basic-prof":
        forget_map(profile)
    hottest = max(profile.stacks(), key=profile.stacks().get)
    assert hottest[0].startswith(("_start", "node+")) and "inner" in hottest[-1]
    assert any("node::Start" in name for name in hottest)


@statistical
def test_python_functions_appear_between_the_c_frames(engine):
    python = pathlib.Path(os.environ.get("SONDE_PYTHON", BUILD / "python/bin/python3"))
    if not python.exists():
        pytest.skip("Python 3.12 comes from conda-forge, and micromamba is not installed")
    script = (
        "import os\ndef leaf():\n sum(i for i in range(9000000))\ndef branch():\n leaf()\n"
        "branch()\nprint(f'/tmp/perf-{os.getpid()}.map')"
    )
    profile = record(python, "-X", "perf", "-c", script, engine=engine, root=True)
    forget_map(profile)
    wanted = ["py::branch:<string>", ..., "_PyEval_EvalFrameDefault", ..., "py::leaf:<string>"]
    assert (
        sum(
            cost
            for stack, cost in profile.stacks("--native").items()
            if "Py_BytesMain" in stack and has_run(stack, wanted)
        )
        > 0.7 * profile.total()
    )


@pytest.mark.threaded
def test_concurrent_recordings_share_the_cache(folder):
    record_to = ["env", f"XDG_CACHE_HOME={folder}", sonde_path(), "record", "-q", "-o"]
    processes = [start(*record_to, f"{i}.sonde", inlines(), "chain") for i in range(4)]
    for i, process in enumerate(processes):
        assert process.wait(timeout=60) == 0
        assert Profile(f"{i}.sonde").rows()["__libc_start_call_main"]["line"]
    assert sonde("info", ".").stdout.count("debug info") >= 2
