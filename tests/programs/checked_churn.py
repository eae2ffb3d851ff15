"""As checked_churn.c, with the same arguments, in Python. It also makes and drops code."""

import _ctypes
import concurrent.futures
import ctypes
import json
import os
import signal
import subprocess
import sys
import time

THREADS_A_ROUND = 4
BLOCK = bytes(4096)
signals = []


def add_up(count):
    return sum(number for number in range(count))


def churn_threads_and_signals():
    signals.clear()
    with concurrent.futures.ThreadPoolExecutor(THREADS_A_ROUND) as pool:
        sums = pool.map(add_up, [10000] * THREADS_A_ROUND)
        signal.raise_signal(signal.SIGUSR1)
        assert list(sums) == [49995000] * THREADS_A_ROUND and signals == [signal.SIGUSR1]


def churn_processes(round_number):
    child = os.fork()
    if not child:
        add_up(10000)
        os._exit(3)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
    assert subprocess.run(["false"]).returncode == 1
    if round_number % 16 == 0:
        assert os.system(f"{sys.executable} -S -c 'raise SystemExit(5)'") == 5 << 8


def churn_library(path, function):
    library = ctypes.CDLL(path)
    library[function](ctypes.c_double(0.5))
    assert library.innocent_export() == 2
    _ctypes.dlclose(library._handle)


def churn_code(round_number):
    name = f"made_{round_number % 50}"
    names = {"add_up": add_up}
    exec(f"def {name}(): return add_up(10000)", names)
    assert names[name]() == 49995000


def churn_pipe():
    ends = os.pipe()
    written = os.write(ends[1], BLOCK)
    assert os.read(ends[0], len(BLOCK)) == BLOCK
    for end in ends:
        os.close(end)
    return written


def main(seconds, *plugins):
    sys.stdin.readline()
    started = time.monotonic()
    signal.signal(signal.SIGUSR1, lambda number, _: signals.append(number))
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.0017, 0.0017)
    rounds = written = 0
    while time.monotonic() < started + float(seconds):
        churn_threads_and_signals()
        churn_processes(rounds)
        # In batches, since starting a task can begin the starter's sampling period anew.
        for _ in range(0 if rounds % 16 else 16):
            churn_library(plugins[0], "plugin_a")
            churn_library(plugins[1], "plugin_b")
        churn_code(rounds)
        written += churn_pipe()
        rounds += 1
    signal.setitimer(signal.ITIMER_REAL, 0)
    totals = {
        "cpu-time": sum(os.times()[:4]) * 1e6,
        "elapsed": (time.monotonic() - started) * 1e6,
        "written-bytes": written,
    }
    with open("totals", "a") as file:
        print(json.dumps(totals), file=file)
    print("every check held")
    return int(os.environ.get("CHURN_STATUS", 0))


sys.exit(main(*sys.argv[1:]))
