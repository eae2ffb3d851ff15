"""However a build stores its debug info, or if it has none, each instruction gets its own names."""

import collections
import os
import pathlib
import random
import re
import shutil

import pytest
from support import BUILD, IS_SANITIZED, PROGRAMS, build, record, run, tool, x86_only

SOURCES = [PROGRAMS / "inlines.cpp", PROGRAMS / "twin.cpp"]
PRINT_PEAK = (
    "import os, sys; command = sys.argv[1:]\n"
    "usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)[2]\n"
    "print(usage.ru_maxrss, file=sys.stderr)"
)


def instructions(program):
    """The address of each instruction in .text but for padding, with its symbol."""
    found = {}
    for line in tool("objdump", "-d", "--no-show-raw-insn", "-j", ".text", program).splitlines():
        if match := re.fullmatch(r"\w+ <(.*)>:", line):
            symbol = match[1]
        elif (match := re.match(r" *(\w+):\t", line)) and not re.search(r"nop|xchg|int3", line):
            found[match[1]] = symbol
    return found


def frames_of(program, addresses):
    """For each address, NAME, FILE and LINE of each frame, innermost first."""
    output = run(BUILD / "tests/symbolize", program, input="\n".join(addresses), root=True).stdout
    return [line.split("\t")[:-1] for line in output.splitlines()]


def frames_with_inlining(program):
    addresses = instructions(program)
    frames = frames_of(program, addresses)
    assert sum(len(chain) > 3 for chain in frames) > 20
    return addresses, frames


@pytest.mark.parametrize(
    "compiler, version, packer",
    [("g++", 4, "dwp"), ("clang++", 4, "llvm-dwp"), ("clang++", 5, "llvm-dwp")],
)
def test_a_dwp_package_gives_what_its_dwo_files_gave(compiler, version, packer):
    sources = [*SOURCES, PROGRAMS / "one_section.cpp"]
    flags = ["-O2", "-gsplit-dwarf", f"-gdwarf-{version}"]
    tool(compiler, *flags, "-c", *sources)
    tool(compiler, *(f"{source.stem}.o" for source in sources), "-o", "app")
    addresses, expected = frames_with_inlining("app")
    parts = list(pathlib.Path().glob("*.dwo"))
    tool(packer, "-o", "aside.dwp", *parts)
    for part in parts:
        part.unlink()
    assert frames_of("app", addresses) != expected
    os.rename("aside.dwp", "app.dwp")
    assert frames_of("app", addresses) == expected


def test_a_supplementary_file_is_used_only_if_its_checksum_matches():
    for name in ("app", "copy"):
        shutil.copy(build("inlines.cpp", "twin.cpp"), name)
        shutil.copy(build("stepped.cpp"), f"other-{name}")
    addresses, expected = frames_with_inlining("app")
    tool("dwz", "-5", "-m", "shared.sup", "app", "copy")
    assert "ref_sup" in tool("readelf", "--debug-dump=abbrev,no-follow-links", "app")
    assert frames_of("app", addresses) == expected
    tool("dwz", "-5", "-m", "shared.sup", "other-app", "other-copy")
    assert all(chain[1:] == ["", "0"] for chain in frames_of("app", addresses))


@pytest.mark.parametrize("version", [4, 5])
def test_a_build_folder_that_is_a_symbolic_link(folder, version):
    for name in ("src", "out"):
        (folder / "disk" / name).mkdir(parents=True)
    source = folder / "disk/src/main.c"
    source.write_text("int main(void) { return 0; }\n")
    link = folder / "build"
    link.symlink_to("disk/out")
    tool("gcc", f"-gdwarf-{version}", "../src/main.c", "-o", "app", cwd=link, env={"PWD": link})
    assert str(link) in tool("readelf", "-wi", link / "app")
    addresses = [at for at, symbol in instructions(link / "app").items() if symbol == "main"]
    assert {chain[1] for chain in frames_of(link / "app", addresses)} == {str(source)}


def without_tables(source, *flags, compiler=None):
    flags = ("-g0", "-fno-asynchronous-unwind-tables", "-fno-exceptions", *flags)
    program = build(source, *flags, compiler=compiler)
    tool("strip", "-o", "bare", program)
    return program


@x86_only
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_functions_with_neither_symbols_nor_tables_stay_apart(compiler, level):
    symbols = instructions(without_tables("stepped.cpp", level, compiler=compiler))
    symbols_by_name = collections.defaultdict(set)
    for symbol, chain in zip(symbols.values(), frames_of("bare", symbols), strict=True):
        if ".cold" not in symbol:
            symbols_by_name[chain[0]].add(symbol)
    assert not [merged for merged in symbols_by_name.values() if len(merged) > 1]
    assert len(symbols_by_name) < 1.5 * len(set(symbols.values()))


@x86_only
def test_a_stripped_program_with_no_tables_has_a_frame_for_each_function(engine):
    program = without_tables("stacks.c", "frames_x86_64.S")
    starts = {line.split()[-1]: line.split()[0] for line in tool("nm", program).splitlines()}
    chain = [f"bare+{int(starts[name], 16):#x}" for name in ("recursion", "recurse", "spin")]
    profile = record("./bare", "recursion", 1, engine=engine)
    assert max(profile.stacks(), key=profile.stacks().get)[-3:] == tuple(chain)


def with_large_compressed_dwarf(program):
    """A copy whose DWARF, with 68 MB of unused strings, is too large to be inflated whole."""
    tool("objcopy", "--dump-section", ".debug_str=strings", program, "large")
    with open("strings", "ab") as strings:  # zeroes alone would shrink beyond belief
        strings.write(random.Random(1).randbytes(100_000) + bytes(68_000_000))
    tool("objcopy", "--update-section", ".debug_str=strings", "large")
    tool("objcopy", "--compress-debug-sections=zlib", "large")
    return "large"


@pytest.mark.parametrize(
    "compiler, flags",
    [("g++", ["-flto"]), ("clang++", ["-gdwarf-4"]), ("clang++", ["-gsplit-dwarf"])],
)
def test_dwarf_that_is_inflated_in_parts_gives_the_same_names(compiler, flags):
    tool(compiler, "-O2", "-g", *flags, *SOURCES, "-o", "app")
    addresses, expected = frames_with_inlining("app")
    os.replace(with_large_compressed_dwarf("app"), "app")
    assert frames_of("app", addresses) == expected


def test_a_unit_that_the_cache_lacks_costs_memory_for_itself_alone(tmp_path):
    shutil.copy("/usr/bin/python3.11-dbg", "python")
    functions = re.findall(r"(?m)^0+(\w+) [tT] ", tool("nm", "-n", "python"))[::97]
    expected = frames_of("python", functions)
    assert len({chain[1] for chain in expected}) > 80
    os.replace(with_large_compressed_dwarf("python"), "python")

    def look_up(part):
        command = [BUILD / "tests/symbolize", "python"]
        measured = ["/usr/bin/python3", "-c", PRINT_PEAK, *command]
        cache = {"XDG_CACHE_HOME": tmp_path / "cache"}
        result = run(*measured, input="\n".join(functions[part]), root=True, env=cache)
        assert [line.split("\t")[:-1] for line in result.stdout.splitlines()] == expected[part]
        return int(result.stderr)

    look_up(slice(0, None, 9))
    assert look_up(slice(None, None, -1)) < 50_000 or IS_SANITIZED
