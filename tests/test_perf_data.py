"""perf.data gives perf's samples and totals, whoever wrote it, and only names that are certain."""

import collections
import os
import pathlib
import random
import re
import shutil
import struct
import subprocess

import perf_file
import pytest
from perf_file import PerfFile, raw_record, string, words
from support import Profile, build, sonde, sonde_path, tool

CODE = 0x5500_0000_0000
KERNEL_START = 0xFFFF_FFFF_9000_0000
MODULE_START = 0xFFFF_FFFF_C000_0000
SOME_ID = "12" * 20
FLAT = "[truncated]"
RECORD = ["perf", "record", "-q", "-N", "--no-bpf-event"]
either_layout = pytest.mark.parametrize("piped", [False, True], ids=["file", "pipe"])


def totals(profile):
    return {metric["name"]: metric["total"] for metric in profile.info["metrics"]}


def refusal(path, *options):
    return sonde("report", *options, path, status=1).stderr


def perfs_own_reading(path):
    """The count of samples, and each event's total."""
    lines = tool("perf", "script", "-i", path, "-G", "-F", "period,event").splitlines()
    sums = collections.Counter()
    for line in lines:
        period, event = line.split()
        sums[event.removesuffix(":")] += int(period)
    return len(lines), sums


@pytest.mark.parametrize("options", [[], ["-z", "--call-graph", "dwarf,1024"]], ids=["", "zstd"])
@pytest.mark.parametrize("layout", ["pipe", "threads"])
def test_pipes_and_folders_give_perfs_totals(perf, layout, options):
    command = ["-e", "cpu-clock:u", "-c", "100001", *options, build("loops.c"), "2000"]
    if layout == "pipe":
        with open("perf.data", "wb") as output:
            subprocess.run([*RECORD, "-o", "-", *command], stdout=output, check=True)
    else:
        tool(*RECORD, "--threads", "-o", "perf.data", *command)
    count, sums = perfs_own_reading("perf.data")
    profile = Profile("perf.data", root=True)
    assert profile.info["samples"] == count
    assert totals(profile) == {"cpu-time": (sums["cpu-clock:u"] + 500) // 1000}
    assert profile.cost("callee")
    if layout == "pipe":
        piped = tool("sh", "-c", f"cat perf.data | {sonde_path()} export -f folded -")
        assert piped == profile.read("export", "-f", "folded")


def test_a_group_gives_perfs_totals(perf):
    events = "{page-faults:u,minor-faults:u}:S"
    tool(*RECORD, "-e", events, "-c", 5, "-o", "perf.data", build("loops.c"), 1)
    _, sums = perfs_own_reading("perf.data")
    assert len(sums) == 2
    assert totals(Profile("perf.data", root=True)) == sums


def test_an_inherited_group_counts_each_thread_apart():
    group_with_ids = 8 | 4
    made = PerfFile(
        "cycles",
        "misses",
        fields=perf_file.READ,
        read_format=group_with_ids,
        flags=perf_file.INHERIT,
    )
    for tid, cycles, misses in [(1, 100, 5), (2, 70, 1), (1, 250, 5), (2, 90, 4)]:
        made.sample(CODE, tid=tid, counts=words(2, cycles, 1, misses, 2))
    assert totals(Profile(made.write())) == {"cycles": 340, "misses": 9}


def test_the_idle_task_reaped_tasks_and_guests_count():
    made = PerfFile()
    for pid, period in [(0, 20), (5, 10), (0, 20)]:
        made.sample(kernel=[KERNEL_START], pid=pid, tid=0, period=period)
    made.sample(kernel=[KERNEL_START], pid=perf_file.NO_PID, period=3)
    made.sample(CODE, mode=perf_file.GUEST_KERNEL, period=4)
    profile = Profile(made.write())
    assert profile.total() == 57
    assert profile.total("--thread", "swapper") == 50


def test_a_process_that_was_running_keeps_its_own_name():
    made = PerfFile()
    made.name("init", pid=1)
    made.add(7, struct.pack("<4IQ", 77, 1, 77, 1, 0))
    made.name("server")
    made.sample(CODE)
    assert list(Profile(made.write()).rows("--by", "command")) == ["server"]


def test_many_short_processes_all_count():
    made = PerfFile()
    made.name("make")
    made.map("/gone/app", CODE, 0x1000)
    for pid in range(100, 17100):
        made.time += 10**5
        family = struct.pack("<4IQ", pid, perf_file.PID, pid, perf_file.PID, made.time)
        made.add(7, family)
        made.sample(CODE, pid=pid, period=1)
        made.add(4, family)
    assert Profile(made.write()).stacks("--thread", "make") == {(FLAT, "app+0x0"): 17000}


@pytest.mark.parametrize("on_small_cores", [0, 1])
def test_a_hybrid_cpu_is_ranked_by_its_busier_cores(on_small_cores):
    made = PerfFile("cpu_atom/cycles/", "faults", "cpu_core/cycles/", "faults")
    for event in [1] * on_small_cores + [3, 3] + [4] * (3 * on_small_cores):
        made.sample(CODE, event=event, period=event)
    assert list(totals(Profile(made.write())).items()) == [
        ("cpu_core/cycles/", 6),
        ("cpu_atom/cycles/", on_small_cores),
        ("faults", 0),
        ("faults#2", 12 * on_small_cores),
    ]


def test_lost_samples_are_counted_once():
    made = PerfFile()
    made.sample(CODE)
    made.add(2, words(1, 30))
    made.add(13, words(2))
    made.add(13, words(30), time=0)
    made.add(13, words(500), misc=1 << 15, time=0)
    profile = Profile(made.write())
    assert (profile.info["lost"], profile.total()) == (32, 1000)


class Binary:
    """Its code is at the same offset in its file as in its addresses."""

    def __init__(self, build_id=SOME_ID, *flags):
        shutil.copy(build("loops.c", f"-Wl,--build-id=0x{build_id}", *flags), "app")
        self.path = pathlib.Path("app").resolve()
        lines = (line.split() for line in tool("nm", "app").splitlines())
        self.symbols = {line[2]: int(line[0], 16) for line in lines if len(line) == 3}

    def mapped_in(self, made, path=None, inode=0):
        made.map(path or self.path, CODE, 0x2000, inode=inode)
        return made

    def __getitem__(self, name):
        return CODE + self.symbols[name]


def leaves(path, *options, **settings):
    lines = Profile(path).read("export", "-f", "folded", "--no-inline", *options, **settings)
    return [line.rsplit(" ", 1)[0].split(";")[-1] for line in lines.splitlines()]


@either_layout
@pytest.mark.parametrize("size", [8, 16, 20])
def test_a_padded_build_id_finds_its_file(size, piped):
    binary = Binary("ab" * size)
    made = binary.mapped_in(PerfFile())
    made.list_build_id(binary.path, "ab" * size)
    made.sample(binary["callee"])
    assert leaves(made.write(piped=piped)) == ["callee"]


@pytest.mark.parametrize("doubt", ["other ID", "two IDs", "no ID", "other inode", "newer", None])
def test_only_the_recorded_file_names_code(doubt):
    binary = Binary()
    inode = {"other inode": 1, "newer": 0, None: 0}.get(doubt)
    made = binary.mapped_in(PerfFile(), inode=0 if inode is None else os.stat("app").st_ino + inode)
    for build_id in {"other ID": ["34" * 20], "two IDs": ["34" * 20, SOME_ID]}.get(doubt, []):
        made.list_build_id(binary.path, build_id)
    made.sample(binary["callee"])
    made.write()
    os.utime("app", (0, os.stat("perf.data").st_mtime + (5 if doubt == "newer" else -5)))
    os.mkdir("empty")
    expected = f"app+{binary.symbols['callee']:#x}" if doubt else "callee"
    assert leaves("perf.data") == leaves("perf.data", "--sysroot", "empty") == [expected]


def kept_by_perf(name):
    folder = pathlib.Path(f".debug/.build-id/{SOME_ID[:2]}/{SOME_ID[2:]}")
    folder.mkdir(parents=True)
    return folder / name


def test_binaries_are_found_in_perfs_cache():
    binary = Binary()
    made = binary.mapped_in(PerfFile(), "/gone/app")
    made.list_build_id("/gone/app", SOME_ID)
    made.sample(binary["callee"])
    binary.path.rename(kept_by_perf("elf"))
    assert leaves(made.write(), env={"HOME": os.getcwd()}) == ["callee"]


def test_last_branch_records_give_the_callers():
    binary = Binary()
    made = binary.mapped_in(PerfFile(fields=perf_file.BRANCHES, branches=perf_file.CALL_STACK))
    made.list_build_id(binary.path, SOME_ID)
    calls = words(2, binary["nest"], binary["callee"], 0, binary["main"], binary["nest"], 0)
    made.sample(binary["callee"], rest=calls, period=2)
    made.sample(kernel=[KERNEL_START], rest=calls, period=3)
    assert Profile(made.write()).stacks("--no-inline") == {
        (FLAT, "main", "nest", "callee"): 2,
        (FLAT, "main", "nest", "callee", "[kernel]"): 3,
    }


def test_another_cpus_chains_are_whole_and_its_registers_unused():
    made = PerfFile(fields=perf_file.REGISTERS | perf_file.STACK, registers=2**33 - 1)
    made.features[perf_file.ARCHITECTURE] = string("riscv64")
    made.map("/gone/app", CODE, 0x1000)
    copy = words(2, *[CODE + 0x500] * 33) + words(8, 0, 8)
    made.sample(CODE + 0x10, CODE + 0x21, CODE + 0x31, rest=copy)
    result = sonde("export", "-f", "folded", made.write())
    assert result.stdout == f"{FLAT};app+0x30;app+0x20;app+0x10 1000\n"
    assert "only riscv64 can unwind" in result.stderr


def kernel_recording(*chains):
    made = PerfFile()
    made.map_kernel("[kernel.kallsyms]_text", KERNEL_START, 0x10000, KERNEL_START)
    made.map_kernel("/lib/modules/6.1/snd-hda.ko.xz", MODULE_START, 0x1000)
    made.add(17, struct.pack("<QIHH16s", MODULE_START + 0x2000, 64, 1, 0, b"bpf_prog_x"), time=0)
    made.list_build_id("[kernel.kallsyms]", SOME_ID, perf_file.KERNEL)
    for chain in chains:
        made.sample(kernel=chain)
    return made.write()


def kallsyms(path, start, module_start):
    symbols = [(start, "T _text"), (start + 0x100, "T outer"), (start + 0x200, "t inner.isra.0")]
    symbols += [(start + 0x300, "T _etext"), (module_start, "t play\t[snd_hda]")]
    lines = "".join(f"{address:016x} {rest}\r\n" for address, rest in symbols)
    pathlib.Path(path).write_text(f"\ufeff{lines}")
    return path


KERNEL_CHAIN = [MODULE_START + 0x2001, MODULE_START + 8, KERNEL_START + 0x210, KERNEL_START + 0x200]


@pytest.mark.parametrize("shift", [0, 0x200000], ids=["same boot", "another boot"])
def test_kallsyms_names_the_kernel(shift):
    """A return address at a function's end belongs to it. A module that has moved has no names."""
    path = kallsyms(kept_by_perf("kallsyms"), KERNEL_START - shift, MODULE_START + shift // 4096)
    profile = Profile(kernel_recording(KERNEL_CHAIN))
    stack = ("outer", "inner", "[snd_hda]" if shift else "play", "bpf_prog_x")
    assert profile.stacks("--kallsyms", path) == {stack: 1000}
    sonde("merge", "-o", "named.sonde", "perf.data", env={"HOME": os.getcwd()})
    assert Profile("named.sonde").stacks() == {stack: 1000}


def test_a_kernel_with_no_symbols_says_what_would_name_it():
    result = sonde("export", "-f", "folded", kernel_recording(KERNEL_CHAIN))
    assert result.stdout == "[kernel];[snd_hda];bpf_prog_x 1000\n"
    assert "--kallsyms or --vmlinux" in result.stderr


def test_vmlinux_names_the_kernel_with_lines():
    binary = Binary(SOME_ID, "-Wl,--defsym=_text=_start")
    callee = KERNEL_START + binary["callee"] - binary["_text"]
    rows = Profile(kernel_recording([callee])).rows("--vmlinux", "app", "--no-inline")
    assert rows["callee"]["self"] == 1000
    assert rows["callee"]["file"].endswith("loops.c")


def test_the_wrong_kernel_is_refused():
    path = kernel_recording(KERNEL_CHAIN)
    assert f"whose build ID is {SOME_ID}" in refusal(path, "--vmlinux", Binary("34" * 20).path)
    assert "not an ELF file" in refusal(path, "--vmlinux", path)
    assert "No such file" in refusal(path, "--kallsyms", "missing")
    assert "as root" in refusal(path, "--kallsyms", kallsyms("hidden", 0, 0))
    assert "another kernel" in refusal(path, "--kallsyms", kallsyms("other", KERNEL_START + 8, 0))


def test_a_folder_is_read_in_order_of_time_and_only_whole():
    made = PerfFile()
    made.features[perf_file.FOLDER] = words(1)
    made.name("first")
    made.map("/gone/app", CODE, 0x1000)
    made.sample(CODE + 1)
    os.mkdir("folder")
    for number, part in enumerate([made.records.pop(), b"", made.records.pop()]):
        pathlib.Path(f"folder/data.{number}").write_bytes(part)
    made.write("folder/data")
    assert leaves("folder") == leaves("folder/data") == ["app+0x1"]
    os.remove("folder/data.1")
    assert "folder/data.1 cannot be read" in refusal("folder")


@pytest.mark.parametrize("how", ["killed", "cut", "cut pipe"])
def test_an_unfinished_file_gives_what_it_has(how):
    made = PerfFile()
    for _ in range(3):
        made.sample(CODE)
    whole = made.as_pipe() if how == "cut pipe" else made.as_file()
    data = bytearray(whole[: whole.index(made.records[2]) + 20])
    if how == "killed":
        data[48:56] = words(0)
    pathlib.Path("perf.data").write_bytes(data)
    assert totals(Profile("perf.data")) == {"cycles": 2000}
    assert "is unfinished" in sonde("report", "perf.data").stderr


def test_what_cannot_be_read_is_refused_with_the_cause():
    for feature, cause in [
        (perf_file.HARDWARE_TRACE, "instruction trace"),
        (perf_file.COUNTS, "perf stat"),
    ]:
        made = PerfFile()
        made.features[feature] = b""
        assert cause in refusal(made.write())
    for kind, cause in [(70, "instruction trace"), (75, "perf stat")]:
        made = PerfFile()
        made.records.append(raw_record(kind, words(1)))
        assert cause in refusal(made.write(piped=True))
    for magic, cause in [(b"PERFFILE", "first format"), (b"2ELIFREP", "big-endian")]:
        pathlib.Path("perf.data").write_bytes(magic + bytes(200))
        assert cause in refusal("perf.data")
    assert "more than 1024 events" in refusal(PerfFile(*["e"] * 1025).write())


@either_layout
def test_damage_is_an_error_or_harmless(piped):
    made = PerfFile("a", "b", fields=perf_file.READ, read_format=12)
    made.map_kernel("[kernel.kallsyms]_text", KERNEL_START, 0x10000, KERNEL_START)
    made.map("/gone/app", CODE, 0x1000)
    made.sample(CODE, CODE + 9, kernel=KERNEL_CHAIN, counts=words(2, 5, 1, 6, 2))
    chooser = random.Random(1)
    for attempt in range(20):
        data = bytearray(made.as_pipe() if piped else made.as_file())
        for _ in range(6):
            data[chooser.randrange(8, len(data))] = chooser.choice([0, 1, 9, 255])
        pathlib.Path("damaged").write_bytes(data)
        result = sonde("report", "damaged", status=None)
        assert result.returncode in (0, 1), attempt
        assert re.fullmatch(r"(sonde: .*\n)*", result.stderr), attempt
