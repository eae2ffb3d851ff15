"""What it costs to run Sonde from the archive."""

import pathlib
import platform

from harness import BUILD, SONDE, medians, print_table, run, seconds_of

CHILDREN = ["sh", "-c", "for i in $(seq 100); do /bin/true; done"]
COMMANDS = {
    "`--version`": ["--version"],
    "`record true`": ["record", "-o", "out.sonde", "true"],
    "`record --engine preload true`": ["record", "--engine", "preload", "-o", "out.sonde", "true"],
    "The same on 100 children": ["record", "--engine", "preload", "-o", "out.sonde", *CHILDREN],
}


def archive() -> None:
    """Starting from the archive, beside the ordinary build. It needs `./dev archive` first."""
    made = sorted(BUILD.glob(f"sonde-*-linux-{platform.machine()}.tar.gz"))
    if not made:
        print("\nThere is no archive to measure; `./dev archive` makes one.")
        return
    run(["tar", "-xf", made[-1]])
    unpacked = pathlib.Path(made[-1].name.removesuffix(".tar.gz"), "bin/sonde")
    rows = []
    for name, words in COMMANDS.items():
        trials = {"build": seconds_of(SONDE, *words), "archive": seconds_of(unpacked, *words)}
        rows.append([name, *(seconds * 1000 for seconds in medians(trials, 31).values())])
    print_table("Starting from the archive", ["ms", "Ordinary build", "Archive"], rows)
