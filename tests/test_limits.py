"""Input past a stated limit is refused, within a cap on memory and CPU time."""

import gzip
import json
import os
import pathlib
import re
import struct

import pytest
from support import BUILD, IS_SANITIZED, Profile, build, run, sonde_path, tool

MIB = 2**20
CAPS = ["prlimit", "--cpu=20"] if IS_SANITIZED else ["prlimit", "--cpu=5", f"--as={1536 * MIB}"]
under_a_cap = pytest.mark.skipif(
    IS_SANITIZED, reason="a sanitizer cannot start under a cap on memory"
)


def refusal(*words, source=None):
    command = [*CAPS, sonde_path(), *words]
    if source:
        command = ["sh", "-c", f'{source} | "$@"', "sh", *command]
    result = run(*command, status=None)
    assert result.returncode in (1, 2) and result.stdout == "", result.stderr
    return result.stderr


def refusal_of(contents):
    pathlib.Path("input").write_bytes(contents)
    return refusal("report", "input")


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, contents):
    return varint(number << 3 | 2) + varint(len(contents)) + contents


PPROF_HEAD = field(1, b"\x08\x01\x10\x01") + field(6, b"") + field(6, b"count")


def test_a_gzip_bomb():
    assert "inflates to over" in refusal_of(gzip.compress(bytes(64 * MIB), 9) * 64)


def test_a_pprof_file_of_millions_of_empty_samples():
    bomb = gzip.compress(PPROF_HEAD + field(2, b"") * 24 * MIB, 9)
    assert "expands to over 256 MiB" in refusal_of(bomb)


def inlined_stack(depth, frames):
    location = field(4, b"\x08\x01" + field(4, b"\x08\x01") * depth)
    sample = field(2, field(1, b"\x01" * frames) + b"\x10\x01")
    return PPROF_HEAD + field(5, b"\x08\x01\x10\x01") + location + sample


def test_endless_inlining():
    assert "inlining over 1024 deep" in refusal_of(inlined_stack(1025, 1))
    assert "try --no-inline" in refusal_of(inlined_stack(1000, 200000))
    run(*CAPS, sonde_path(), "report", "--no-inline", "input")


def test_the_deepest_stack_and_one_deeper():
    assert "a stack over 1048576 deep" in refusal_of(b"a;b;" * (MIB // 2) + b"c 1\n")
    pathlib.Path("input").write_bytes(b"a;b;" * (MIB // 2) + b" 1\n")
    for words in (["report", "--view", "bottom-up", "-n", "9"], ["export", "-f", "folded"]):
        run(*CAPS, sonde_path(), *words, "input")


def test_the_longest_name_and_one_longer():
    assert "a name of over 256 KiB" in refusal_of(b"x" * (256 * 1024 + 1) + b" 1\n")
    pathlib.Path("input").write_bytes(b"[abi:" * (256 * 1024 // 5) + b"x 1\n")
    run(*CAPS, sonde_path(), "report", "input")


def repeated_in_zstd(byte, size):
    """A frame of blocks that each repeat one byte."""
    block = struct.pack("<I", 128 * 1024 << 3 | 2)[:3] + byte
    return b"\x28\xb5\x2f\xfd\x00\x38" + block * (size // (128 * 1024)) + b"\x01\x00\x00"


def test_a_perf_data_bomb():
    packed = repeated_in_zstd(b"\x08", 1024 * MIB)
    records = (struct.pack("<IHH", 81, 0, 8 + len(packed)) + packed) * 64
    header = struct.pack("<8s12Q", b"PERFILE2", 104, 144, 104, 144, 248, len(records), *[0] * 6)
    attribute = struct.pack("<II", 1, 128).ljust(144, b"\0")
    assert "expands to over 256 MiB" in refusal_of(header + attribute + records)


def test_endless_input():
    assert "at most 1000 MiB" in refusal("report", "-", source="cat /dev/zero")
    assert "is not a file" in refusal("report", "/dev/zero")
    assert "at most 64 MiB" in refusal("events", "--event-file", "/dev/zero")
    assert "at most 64 MiB" in refusal("events", "--event-file", "/dev/stdin", source="yes")


def test_deep_nesting_in_what_users_type():
    pathlib.Path("deep.json").write_text("[" * 100000)
    assert "is not JSON" in refusal("events", "--event-file", "deep.json")
    pathlib.Path("stacks").write_text("main 1\n")
    assert "more than 64 deep" in refusal("report", "--derive", "x=" + "(" * 4000, "stacks")


@under_a_cap
def test_running_out_of_memory_is_said():
    tool(BUILD / "tests/make_profile", "input", 4000000, 10)
    pathlib.Path("input").chmod(0o644)
    result = run(
        "prlimit", f"--as={64 * MIB}", sonde_path(), "export", "-f", "firefox", "input", status=125
    )
    assert result.stderr == "sonde: out of memory\n"


def test_a_bomb_in_a_debug_section_costs_only_the_modules_lines():
    claim = struct.pack("<IIQQ", 2, 0, 64 * 1024 * MIB, 1)
    bomb = claim + repeated_in_zstd(b"\0", 64 * 1024 * MIB)
    tool("objcopy", "--compress-debug-sections", build("loops.c"), "app")
    place = re.search(r"\.debug_info +\w+ +\w+ (\w+) (\w+)", tool("readelf", "-SW", "app")).groups()
    program = pathlib.Path("app").read_bytes()
    extent = struct.pack("<QQ", *(int(number, 16) for number in place))
    moved = program.replace(extent, struct.pack("<QQ", len(program), len(bomb)))
    pathlib.Path("app").write_bytes(moved + bomb)
    run(*CAPS, sonde_path(), "record", "-o", "out.sonde", "./app")
    assert Profile("out.sonde").cost("nest") > 0 and Profile("out.sonde").cost("stir") == 0


def capped(mebibytes, *words, limit="as", **options):
    """Runs Sonde under a soft limit, and with no cache to spare it the work."""
    cap = f"--{limit}={mebibytes * MIB}:unlimited"
    return run("prlimit", cap, "env", "XDG_CACHE_HOME=/dev/null", sonde_path(), *words, **options)


def with_huge_dwarf(name, *options, compressed):
    """loops.c, with 900 MiB of zeroes after its DWARF's strings."""
    tool("objcopy", *options, "--dump-section", ".debug_str=strings", build("loops.c"), name)
    strings = pathlib.Path("strings").read_bytes()
    size = len(strings) + 900 * MIB
    program = bytearray(pathlib.Path(name).read_bytes())
    place = re.search(r"\.debug_str +\w+ +\w+ (\w+) (\w+)", tool("readelf", "-SW", name)).groups()
    extent_at = program.index(struct.pack("<QQ", *(int(number, 16) for number in place)))
    stored = strings
    if compressed:
        # A skippable frame keeps the section within the most that one may expand.
        filler = struct.pack("<II", 0x184D2A50, MIB) + bytes(MIB)
        stored = struct.pack("<IIQQ", 2, 0, size, 1) + filler + repeated_in_zstd(b"\0", 900 * MIB)
        program[extent_at - 15] |= 0x08  # SHF_COMPRESSED
    stored_size = len(stored) if compressed else size
    struct.pack_into("<QQ", program, extent_at, len(program), stored_size)
    pathlib.Path(name).write_bytes(program + stored)
    os.truncate(name, len(program) + stored_size)


def assert_named_from_symbols(mebibytes, limit="as"):
    rows = json.loads(capped(mebibytes, "report", "--json", "out.sonde", limit=limit).stdout)[
        "rows"
    ]
    names = [row["name"] for row in rows]
    assert "nest" in names and "_start" in names and "stir" not in names
    assert Profile("out.sonde").info["finished"]


@under_a_cap
@pytest.mark.parametrize("options", [[], ["--no-symbols"]], ids=["named", "named_later"])
@pytest.mark.parametrize("where", ["inside", "compressed", "apart"])
def test_dwarf_that_does_not_fit_leaves_the_symbols(engine, options, where):
    if where == "apart":
        with_huge_dwarf("app.debug", "--only-keep-debug", compressed=False)
        pathlib.Path("link").write_bytes(b"app.debug".ljust(16, b"\0"))
        tool("objcopy", "-S", "--add-section", ".gnu_debuglink=link", build("loops.c"), "app")
    else:
        with_huge_dwarf("app", compressed=where == "compressed")
    capped(780, "record", "-o", "out.sonde", "--engine", engine, *options, "./app")
    assert_named_from_symbols(780)


@under_a_cap
def test_a_limit_on_data_leaves_the_symbols_too():
    with_huge_dwarf("app", compressed=True)
    capped(780, "record", "-o", "out.sonde", "./app", limit="data")
    assert_named_from_symbols(780, "data")


@under_a_cap
@pytest.mark.parametrize("room", [24, 48, 72, 96])
def test_pythons_real_dwarf_in_any_room(room):
    script = "import json\nfor i in range(60000): json.dumps([i] * 9)"
    fixed = 4 * os.cpu_count() + 36 + 40  # the rings, the channel for Python's frames, and Sonde
    unlimited = ["prlimit", "--as=unlimited"]
    capped(fixed + room, "record", "-o", "out.sonde", *unlimited, "/usr/bin/python3", "-c", script)
    profile = Profile("out.sonde")
    assert profile.info["finished"]
    assert profile.cost("Py_BytesMain", "--native") > 0.5 * profile.total()


@under_a_cap
def test_a_recorder_that_runs_out_keeps_what_it_has_and_waits(perf):
    cap = f"--as={(4 * os.cpu_count() + 32) * MIB}:unlimited"
    script = f"exec prlimit {cap} {sonde_path()} record -F 4000 -o out.sonde $0 >errors 2>&1"
    run("sh", "-c", script, build("endless_stacks.c"), status=125)
    assert "out of memory" in pathlib.Path("errors").read_text() and os.path.exists("ended")
    assert Profile("out.sonde").cost("steady") > 0
