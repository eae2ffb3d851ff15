"""Reading what perf recorded, beside perf itself."""

import pathlib
import shutil
from collections.abc import Callable

import workloads
from harness import SONDE, medians, print_table, run

RECORD = ["perf", "record", "-N", "--no-bpf-event", "-e", "cpu-clock"]
# As an expert sets it: with no inlined functions, for which perf starts addr2line.
REPORT = ["perf", "report", "--stdio", "--no-inline", "--no-children", "-g", "none", "-i"]
SCRIPT = ["perf", "script", "--no-inline", "-i"]
COLLAPSER = "stackcollapse-perf.pl"
RECORDINGS = {
    "frame pointers, small": ["-g", "-F", "100"],
    "frame pointers, large": ["-g", "-F", "25000"],
    "DWARF": ["--call-graph", "dwarf", "-F", "1000"],
    "DWARF, compressed, --threads": ["--call-graph", "dwarf", "-F", "1000", "-z", "--threads"],
}


def cpu_of(*command: object) -> Callable[[], float]:
    return lambda: run(command).cpu * 1000


def perf_files() -> None:
    """CPU time to read recordings of g++. FlameGraph's script is timed if it is on the PATH."""
    rows: list[list[object]] = []
    for number, (name, options) in enumerate(RECORDINGS.items()):
        data, text = f"{number}.data", pathlib.Path(f"{number}.txt")
        run([*RECORD, *options, "-o", data, "--", *workloads.compiler("g++")])
        text.write_text(run([*SCRIPT, data]).output)
        samples = text.read_text().count("cpu-clock:")
        trials = {
            "sonde report": cpu_of(SONDE, "report", data),
            "perf report": cpu_of(*REPORT, data),
            "perf script": cpu_of(*SCRIPT, data),
            "sonde, text to folded": cpu_of(SONDE, "export", "-f", "folded", text),
        }
        if shutil.which(COLLAPSER):
            trials[COLLAPSER] = cpu_of(COLLAPSER, text)
        rows.append([name, f"{samples:,}", *medians(trials, 3).values()])
    print_table("Reading perf's recordings, ms of CPU", ["", "samples", *trials], rows)
