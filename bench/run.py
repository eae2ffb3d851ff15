"""Runs the named benchmarks, or all of them, in a scratch folder, and prints Markdown."""

import os
import sys
import tempfile

import archive
import blame
import database
import hybrid
import io_cost
import memory
import metrics
import openmp
import parts
import perf_files
import python
import python_outside
import reading
import recording
import scale
import slowdown
import viewer

BENCHMARKS = [
    slowdown.slowdown,
    io_cost.io,
    io_cost.io_server,
    recording.cost,
    recording.untuned,
    recording.stacks,
    hybrid.hybrid,
    hybrid.hybrid_cost,
    recording.startup,
    metrics.metrics,
    archive.archive,
    recording.pause,
    recording.loss,
    recording.memory,
    recording.live,
    python.python_slowdown,
    python.python_merging,
    python.python_shares,
    python.python_call_graph,
    python_outside.python_attached,
    scale.threads,
    scale.rings,
    scale.nodes,
    scale.dwarf,
    memory.heap_cost,
    memory.heap_python,
    memory.heap_agreement,
    memory.heap_margins,
    parts.unwinding,
    parts.symbols,
    reading.reports,
    reading.commands,
    reading.imports,
    perf_files.perf_files,
    database.database,
    reading.gate,
    viewer.viewer,
    reading.merging,
    reading.job,
    openmp.openmp_callers,
    openmp.openmp_waits,
    reading.counting,
    blame.blame,
    blame.brief_blame,
    blame.busy_blame,
    blame.blamed_ranks,
]


def main(names: list[str]) -> int:
    known = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    if not set(names) <= set(known):
        for name, benchmark in known.items():
            print(f"{name:18}{benchmark.__doc__}", file=sys.stderr)
        return 2
    with tempfile.TemporaryDirectory(prefix="sonde-bench-") as folder:
        os.chmod(folder, 0o777)  # for the runs as another user
        os.chdir(folder)
        os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
        os.environ.pop("DEBUGINFOD_URLS", None)
        for name in names or known:
            known[name]()
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
