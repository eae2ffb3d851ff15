"""What `sonde stat` costs, with and without metrics, beside perf."""

import functools
import json
import pathlib
import statistics

from harness import ROUNDS, SONDE, alternate, print_table, run

EVENT_COUNT = 3000
METRIC_COUNT = 300


def write_large_file() -> None:
    """About the size of a server CPU's events and metrics. Each metric uses the one before it."""
    words = "A description as long as Intel's. " * 10
    events = [
        {"EventName": f"E{i}.ANY", "EventCode": hex(i % 256), "BriefDescription": words}
        for i in range(EVENT_COUNT)
    ]
    metrics = [
        {
            "MetricName": f"m{i}",
            "MetricExpr": rf"max(0, minor\-faults / faults) + {f'm{i - 1}' if i % 20 else 0}",
            "MetricGroup": "all",
            "BriefDescription": words,
        }
        for i in range(METRIC_COUNT)
    ]
    pathlib.Path("large.json").write_text(json.dumps(events + metrics))
    pathlib.Path("small.json").write_text(json.dumps(metrics[:1]))


def metrics() -> None:
    """Counting `true`. perf's metrics are compiled in, so it has no row for a file."""
    write_large_file()
    commands = {
        "perf stat": ["perf", "stat"],
        "sonde stat": [SONDE, "stat"],
        "perf stat -d -x,": ["perf", "stat", "-d", "-x,"],
        "sonde stat -d -x,": [SONDE, "stat", "-d", "-x,"],
        "sonde stat -M, 1 metric": [SONDE, "stat", "--metric-file", "small.json", "-M", "all"],
        f"sonde stat -M, {METRIC_COUNT} metrics beside {EVENT_COUNT} events": [
            *(SONDE, "stat", "--metric-file", "large.json", "-M", "all")
        ],
    }

    def cpu_of(name: str) -> float:
        return run([*commands[name], "true"]).cpu

    results = alternate({name: functools.partial(cpu_of, name) for name in commands}, ROUNDS * 5)
    rows = [[name, statistics.median(seconds) * 1e3] for name, seconds in results.items()]
    print_table("Counting `true`, with metrics", ["", "CPU, ms"], rows)
