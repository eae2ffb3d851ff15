"""Code is named by what is mapped, wherever its path leads, and the same code is one row."""

import json
import mmap
import os
import pathlib
import shutil
import struct

import pytest
from support import (
    BUILD,
    Profile,
    build,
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


@pytest.fixture
def maps():
    """A list of recordings whose programs printed the paths of their perf maps, to remove."""
    profiles = []
    yield profiles
    for profile in profiles:
        for path in profile.result.stdout.split():
            os.remove(path)


def rows_named(profile, name):
    return [row for row in profile.report()["rows"] if row["name"] == name]


def assert_one_row(profile, name, module, least):
    (row,) = rows_named(profile, name)
    assert row["module"] == module and profile.cost(name) > least


def without_section_headers(program, name):
    contents = bytearray(program.read_bytes())
    struct.pack_into("<Q", contents, 0x28, 0)
    struct.pack_into("<HH", contents, 0x3C, 0, 0)
    pathlib.Path(name).write_bytes(contents)
    os.chmod(name, 0o755)
    return name


def freestanding(name="first_worker", *flags):
    alone = ["-shared", "-fPIC", "-nostdlib", "-Wl,-Bsymbolic,-e,library_entry"]
    return build("freestanding.c", *alone, f"-DNAME={name}", *flags)


@pytest.mark.parametrize("how", ["deleted", "memfd"])
@pytest.mark.parametrize(
    "flags", [(), ("-Wl,--build-id=none,--hash-style=sysv",)], ids=["usual", "old"]
)
def test_a_library_whose_file_is_out_of_reach(engine, how, flags):
    profile = record(build("remapped.c"), how, plugin("plugin_a", *flags), engine=engine)
    profile.assert_rooted("main", how, ..., "plugin_a")
    assert profile.cost("plugin_a") > 150000
    assert len([name for name in profile.rows() if "unpacked.so+" in name]) <= 3


def test_a_library_unpacked_under_many_names_is_not_many_modules(engine):
    script = f"for run in 1 2 3 4; do {build('remapped.c')} deleted {plugin()} & done; wait"
    profile = record("sh", "-c", script, engine=engine)
    # One is the copy of its memory. The other is its file, if that was caught while it was open.
    assert len(rows_named(profile, "plugin_a")) <= 2 and profile.cost("plugin_a") > 600000


def test_an_unpacked_image(engine):
    profile = record(build("remapped.c"), "packed", freestanding(), engine=engine)
    profile.assert_rooted("packed", ..., "library_entry", "first_worker")
    assert profile.cost("first_worker") > 100000


@pytest.mark.parametrize("options", [[], ["--no-symbols"]], ids=["named", "named_later"])
def test_libraries_inside_an_archive(engine, options):
    contents = b"PK\3\4"
    offsets = []
    for name in ("first_worker", "second_worker"):
        contents += bytes(-len(contents) % mmap.PAGESIZE)
        offsets.append(len(contents))
        contents += freestanding(name, "-Wl,--build-id=none").read_bytes()
    pathlib.Path("app.apk").write_bytes(contents)
    command = [build("remapped.c"), "archive", "app.apk", *offsets]
    profile = record(*command, engine=engine, options=options)
    for name in ("first_worker", "second_worker"):
        profile.assert_rooted("archive", ..., "library_entry", name)
        assert_one_row(profile, name, "app.apk", 100000)
        assert profile.rows()[name]["line"]


LAYOUTS = pytest.mark.parametrize("layout", ["separate-code", "noseparate-code"])


def assert_huge_text(profile):
    profile.assert_rooted("main", "huge_text", "heavy")
    profile.assert_share("heavy", 0.75, of=["heavy", "light"], slack=0.05)
    assert_one_row(profile, "heavy", "remapped", 0)
    assert profile.cost("[jit]") == 0


@LAYOUTS
@statistical
def test_a_programs_code_moved_to_anonymous_memory(engine, layout):
    assert_huge_text(record(build("remapped.c", f"-Wl,-z,{layout}"), "huge_text", engine=engine))


@LAYOUTS
@statistical
def test_code_that_moved_before_attaching(perf, layout):
    with start(build("remapped.c", f"-Wl,-z,{layout}"), "huge_text", "forever") as program:
        try:
            program.stdout.readline()
            sonde("record", "-o", "out.sonde", "-p", program.pid, "--duration", 1)
        finally:
            program.kill()
    assert_huge_text(Profile("out.sonde"))


def test_a_librarys_code_moved_to_anonymous_memory(engine):
    profile = record(build("remapped.c"), "huge_library", plugin(), engine=engine)
    profile.assert_rooted("huge_library", ..., "plugin_a", "hidden_worker")
    assert profile.cost("hidden_worker") > 150000


def perf_record(*command):
    sampling = ["-e", "cpu-clock:u", "-F", 2000, "-k", "mono", "--call-graph", "dwarf,2048"]
    tool("perf", "record", "-N", "--no-bpf-event", *sampling, "-o", "perf.data", *command)
    return Profile("perf.data", root=True)


@statistical
def test_moved_code_in_perf_data(perf):
    assert_huge_text(perf_record(build("remapped.c"), "huge_text"))


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_exports_with_no_section_headers(engine, style):
    program = build("shares.c", "-rdynamic", f"-Wl,--hash-style={style}")
    profile = record(f"./{without_section_headers(program, 'app')}", "split", engine=engine)
    profile.assert_rooted("main", "split", "heavy", "three_quarters")


@pytest.mark.parametrize("library", ["libc.so.6", "libstdc++.so.6"])
def test_every_export_is_found_with_no_section_headers(library):
    path = pathlib.Path(tool("gcc", f"-print-file-name={library}").strip())
    names = {}
    for line in tool("nm", "-D", "--defined-only", path).splitlines():
        address, kind, name = line.split()
        if kind == "T":
            names.setdefault(address, name)
    bare = without_section_headers(path, "bare")
    no_debug_file = bytearray(pathlib.Path(bare).read_bytes().replace(b"GNU\0", b"gnu\0"))
    pathlib.Path(bare).write_bytes(no_debug_file)
    found = tool(BUILD / "tests/symbolize", bare, input="".join(f"0x{at}\n" for at in names))
    assert len(found.splitlines()) == len(names) > 1000 and "bare+0x" not in found


@pytest.mark.parametrize("file", ["memfd", "deleted", "kept"])
def test_jit_code_in_a_file_keeps_its_names(engine, maps, file):
    maps.append(record(build("jit.c"), "double_mapped", file, "compiled", engine=engine))
    maps[0].assert_rooted("double_mapped", "run_code", "compiled")
    assert_one_row(maps[0], "compiled", "[jit]", 150000)


@pytest.mark.parametrize(
    "scenario, name",
    [
        ("double_mapped kept", "code.bin"),
        ("double_mapped deleted", "code.bin"),
        ("double_mapped memfd", "[jit]"),
        ("windows_program", "game.exe"),
    ],
)
def test_code_from_a_file_has_the_files_name(engine, scenario, name):
    profile = record(build("jit.c"), *scenario.split(), engine=engine)
    profile.assert_rooted("main", ..., "run_code", name)
    assert_one_row(profile, name, name, 150000)
    assert ("perf map" in profile.result.stderr) == (name == "[jit]")


def test_jit_names_go_with_the_code_into_forked_processes(engine, maps):
    maps.append(record(build("jit.c"), "forked", 3, engine=engine))
    assert_one_row(maps[0], "inherited", "[jit]", 220000)
    assert maps[0].cost("[jit]") == 0


def test_a_jit_function_is_one_row_over_repeated_runs(engine, maps):
    command = [build("jit.c"), "perf_map", "compiled"]
    maps.append(record(*command, engine=engine, name="runs", options=["--repeat", 3]))
    assert_one_row(maps[0], "compiled", "[jit]", 0)


@statistical
def test_a_jitdump_beside_perf_data_gives_the_name_of_that_time(perf):
    profile = perf_record(build("jit.c"), "jit_dump")
    profile.assert_share("first tenant", 0.75, of=["first tenant", "second tenant"])


def assert_one_module(profile):
    assert_one_row(profile, "hidden_worker", "libplugin.so", 0)
    assert profile.rows()["hidden_worker"]["line"]
    modules = json.loads(profile.read("info", "--json"))["modules"]
    assert len([module for module in modules if "libplugin.so" in module["path"]]) == 1


@needs_root
@pytest.mark.parametrize("enter", ["", "chroot whole"], ids=["namespace", "chroot"])
def test_one_binary_in_three_containers_is_one_module(engine, folder, enter):
    """Each has a new copy of it, and of a debug file that is nowhere else."""
    tool("objcopy", "--only-keep-debug", plugin(), "libplugin.debug")
    tool("objcopy", "-S", "--add-gnu-debuglink=libplugin.debug", plugin(), "libplugin.so")
    os.mkdir("box")
    os.mkdir("whole")
    box = f"{'whole' if enter else ''}{folder}/box"
    inside = (
        f"{'mount --rbind / whole' if enter else 'true'} && mount -t tmpfs none {box} && "
        f"cp libplugin.* {box} && "
        f"exec {enter} {build('remapped.c')} huge_library {folder}/box/libplugin.so"
    )
    script = f"for run in 1 2 3; do unshare -m sh -c '{inside}'; done"
    assert_one_module(record("sh", "-c", script, engine=engine, root=True))


@needs_root
def test_a_perf_map_written_at_exit_in_a_container(engine):
    program = shutil.copy(build("jit.c"), "jit")
    library = sonde_path().parent.parent
    script = (
        f"exec 3<{program} && mkdir keep && mount --bind {library} keep && mount -t tmpfs none /tmp"
        f" && mkdir -p {library} && mount --no-canonicalize --bind keep {library}"
        " && exec /proc/self/fd/3 map_at_exit"
    )
    profile = record("unshare", "-m", "sh", "-c", script, engine=engine, root=True)
    assert_one_row(profile, "named at exit", "[jit]", 150000)


def test_a_low_limit_on_descriptors_costs_no_names(engine):
    libraries = [shutil.copy(plugin(), f"./lib{number}.so") for number in range(60)]
    limit = 32 + 8 * os.cpu_count()
    command = [build("remapped.c"), "many_libraries", *libraries]
    run("prlimit", f"--nofile={limit}", *record_words(engine), *command)
    rows = rows_named(Profile("out.sonde"), "hidden_worker")
    assert len(rows) > 50 and all(row["line"] for row in rows)
    assert not [name for name in Profile("out.sonde").rows() if ".so+0x" in name]


def record_words(engine):
    return [sonde_path(), "record", "-o", "out.sonde", "--engine", engine, "--"]
