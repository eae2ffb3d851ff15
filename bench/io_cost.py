"""What --io costs the program."""

import functools
import statistics

import slowdown
import workloads
from harness import ROUNDS, alternate, print_table
from profilers import sonde
from slowdown import Workload

# The nearest peer that needs no root. With -k, for stacks, it is slower still.
STRACE = "strace -f --seccomp-bpf -e trace=read,write,pread64,pwrite64 -o /dev/null".split()
TOO_MANY_CALLS_FOR_STRACE = "byte at a time"
HEADINGS = ["", "alone, ms", "Sonde", "Sonde --io", "strace"]
SMALL_WRITES = "import os\nfor _ in range(600000): os.write(2, b'x')"


def commands() -> dict[str, list[str]]:
    on_disk = f"pragma synchronous = off; pragma cache_size = 50; {workloads.SQL}"
    return {
        "dd, a byte at a time": ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=1000000"],
        "Python, a byte at a time": ["/usr/bin/python3", "-c", SMALL_WRITES],
        "grep over small files": ["grep", "-rc", "sqlite3_open", workloads.SOURCES],
        "awk through stdio": ["awk", 'BEGIN { while (i++ < 3e6) print i > "/dev/null" }'],
        "SQLite with a small cache": ["sqlite3", "", on_disk.replace("700000", "200000")],
    }


def slowdowns(workload: Workload, has_peer: bool) -> list[str]:
    prefixes = {"alone": [], "default": sonde().prefix(), "io": sonde("--io").prefix()}
    trials = {name: functools.partial(workload, prefix) for name, prefix in prefixes.items()}
    results = alternate(trials, ROUNDS + 2)
    alone = results.pop("alone")
    ratios = [
        statistics.median(one / base for one, base in zip(seconds, alone))
        for seconds in results.values()
    ]
    if has_peer:
        ratios.append(workload(STRACE) / statistics.median(alone))
    cells = [f"{ratio - 1:+.1%}" for ratio in ratios]
    return [f"{statistics.median(alone) * 1e3:.3g}", *cells, *[""] * (not has_peer)]


def io() -> None:
    """How much longer a program takes under --io."""
    rows = [
        [name, *slowdowns(slowdown.elapsed(command), TOO_MANY_CALLS_FOR_STRACE not in name)]
        for name, command in commands().items()
    ]
    print_table("The slowdown under --io", HEADINGS, rows)


def io_server() -> None:
    """How much longer a request takes under --io, where each opens a file."""
    row = ["nginx", *slowdowns(slowdown.nginx(), has_peer=False)]
    print_table("A server's slowdown under --io", HEADINGS, [row])
