"""The unwinder and the symbolizer by themselves."""

import random
import re
import statistics

from harness import BUILD, ROUNDS, medians, print_figures, print_table, run


def unwinding() -> None:
    """Warm unwinding beside libunwind."""
    pairs = [run([BUILD / "bench/unwind_speed"]).output.split() for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(float(pair[side]) for pair in pairs) for side in (0, 1))
    print_figures("Unwinding, warm", "ns a frame", {"Sonde": ours, "unw_backtrace": theirs})


def random_addresses(path: str, count: int) -> str:
    text = re.findall(r" \.text +\w+ +(\w+) \w+ (\w+)", run(["readelf", "-SW", path]).output)[0]
    start, size = (int(field, 16) for field in text)
    chooser = random.Random(1)
    return "".join(f"{start + chooser.randrange(size):#x}\n" for _ in range(count))


def symbols() -> None:
    """Inline chains for 10,000 addresses with no cache, beside llvm-symbolizer."""
    rows = []
    for path in (
        "/usr/bin/python3.11",
        "/lib/x86_64-linux-gnu/libc.so.6",
        "/usr/lib/x86_64-linux-gnu/debug/libstdc++.so.6",
    ):
        addresses = random_addresses(path, 10000)
        times = medians(
            {
                "Sonde": lambda: run(
                    [BUILD / "tests/symbolize", path], addresses, HOME="", XDG_CACHE_HOME=""
                ).seconds,
                "llvm": lambda: run(
                    ["llvm-symbolizer", "--inlines", "-e", path], addresses
                ).seconds,
            }
        )
        rows.append([path.split("/")[-1], times["Sonde"] * 1000, times["llvm"] * 1000])
    print_table("Symbols for 10,000 addresses, cold, ms", ["", "Sonde", "llvm-symbolizer"], rows)
