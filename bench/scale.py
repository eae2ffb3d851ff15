"""A whole node: many busy threads, many ranks, many stacks and much debug info."""

import json
import os
import pathlib
import re
import shutil
import subprocess
import time
from collections.abc import Sequence

from harness import BUILD, SONDE, print_table, run
from workloads import PROGRAMS

RECORD = [SONDE, "record", "-o", "out.sonde"]


def own_peak(command: Sequence[object], **settings: str) -> int:
    """The most bytes that a command has resident, without its children."""
    process = subprocess.Popen(
        [str(word) for word in command], stderr=subprocess.DEVNULL, env={**os.environ, **settings}
    )
    peak = 0
    while process.poll() is None:
        status = pathlib.Path(f"/proc/{process.pid}/status").read_text()
        if match := re.search(r"VmHWM:\s*(\d+)", status):
            peak = int(match[1]) * 1024
        time.sleep(0.001)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return peak


def threads() -> None:
    """Busy threads on many CPUs, as a stream that is replayed in real time."""
    rows = []
    for case in ("16", "64", "256 unthinned", "256", "1024"):
        cpus, *options = case.split()
        due, lost = map(int, run([BUILD / "bench/replay", cpus, 4, *options]).output.split())
        unwound = json.loads(run([SONDE, "info", "--json", "replay.sonde"]).output)["samples"]
        report = json.loads(run([SONDE, "report", "--json", "replay.sonde"]).output)
        quarter = sum(row["total"] for row in report["rows"] if row["name"] == "one_quarter")
        rows.append([case, due, lost, unwound, f"{100 * quarter / report['total']:.1f}%"])
    print_table("Busy threads", ["CPUs", "samples", "lost", "unwound", "a true 25%"], rows)


def rings() -> None:
    """What one bound rank maps for perf, when its launcher says that the node has so many."""
    rows = []
    for ranks in (2, 128, 256):
        bound = ["taskset", "-c", min(os.sched_getaffinity(0))]
        job = {"PMI_RANK": "0", "PMI_SIZE": "1", "MPI_LOCALNRANKS": str(ranks)}
        maps = run([*bound, *RECORD, "sh", "-c", "cat /proc/$PPID/maps"], **job).output
        shutil.rmtree("out.sonde", ignore_errors=True)
        ranges = re.findall(r"(?m)^(\w+)-(\w+) .*perf_event", maps)
        size = sum(int(end, 16) - int(start, 16) for start, end in ranges) / 2**20
        rows.append([ranks, size, size * ranks])
    print_table("Ring memory", ["ranks", "MiB a rank", "MiB a node"], rows)


def count_nodes() -> int:
    nodes: dict[tuple[int, str], int] = {}
    for line in run([SONDE, "export", "-f", "folded", "-o", "-", "out.sonde"]).output.splitlines():
        node = 0
        for frame in line.rpartition(" ")[0].split(";"):
            node = nodes.setdefault((node, frame), len(nodes) + 1)
    return len(nodes)


def nodes() -> None:
    """The recorder's peak memory, summary included, for a program with ever new stacks."""
    run(["gcc", "-O2", "-g", PROGRAMS / "new_stacks.c", "-o", "new_stacks"])
    record = [*RECORD, "-F", 5000, "./new_stacks"]
    run([*record, 0.3, 1])  # fills the cache of names
    base = own_peak([*record, 0.3, 1])
    rows = []
    for depth in (40, 200):
        peak = own_peak([*record, 6, depth])
        count = count_nodes()
        rows.append([depth, count, peak / 1e6, peak / count, (peak - base) / count])
    headings = ["depth", "nodes", "MB", "bytes a node", f"beyond the first {base / 1e6:.0f} MB"]
    print_table("Distinct stacks", headings, rows)


def unpack_ceph() -> pathlib.Path:
    """Debian's ceph-osd, its debug info and the libraries that this machine lacks for it."""
    root = pathlib.Path(os.environ.get("SONDE_CEPH", "ceph")).resolve()
    if not root.exists():
        plan = run(["apt-get", "-s", "install", "--no-install-recommends", "ceph-osd"]).output
        libraries = re.findall(r"(?m)^Inst (lib\S+)", plan)
        run(["apt-get", "download", "ceph-osd", "ceph-osd-dbg", *libraries])
        for package in pathlib.Path().glob("*.deb"):
            run(["dpkg", "-x", package, root])
        for debug_file in root.glob("usr/lib/debug/.build-id/*/*.debug"):
            os.link(debug_file, root / "usr/bin" / debug_file.name)
    return root


def dwarf() -> None:
    """Peak memory for a short run of a program with 380 MB of .debug_info. It fetches 550 MB."""
    root = unpack_ceph()
    program = root / "usr/bin/ceph-osd"
    libraries = ":".join(map(str, [*root.glob("usr/lib/*-gnu"), *root.glob("lib/*-gnu")]))
    options = "--no-mon-config -c /dev/null -i 0 --mkfs --osd-data osd --keyring /dev/null"
    options += " --log-file /dev/null --admin-socket= --fsid 11111111-2222-3333-4444-555555555555"

    def record(store: str) -> float:
        shutil.rmtree("osd", ignore_errors=True)
        os.mkdir("osd")
        command = [program, *options.split(), "--osd-objectstore", store]
        return own_peak([*RECORD, "env", f"LD_LIBRARY_PATH={libraries}", *command]) / 1e6

    shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)
    rows: list[list[object]] = [["Sonde, empty cache", record("bluestore")]]
    script = run([SONDE, "export", "-f", "perf-script", "-o", "-", "out.sonde"]).output
    addresses = sorted(set(re.findall(r"(?m)^\s+(\w+) .*/ceph-osd\)$", script)))
    rows += [[f"Sonde, run {number}", record("bluestore")] for number in (2, 3, 4)]
    rows.append(["Sonde, then on other code", record("memstore")])
    symbolizer = run(["llvm-symbolizer", "-e", program], "".join(f"0x{a}\n" for a in addresses))
    rows.append(["llvm-symbolizer", symbolizer.peak_megabytes * 1.048576])
    print_table("Large debug info", ["", "peak resident MB"], rows)
