"""How much slower a program runs under each profiler."""

import contextlib
import functools
import glob
import os
import pathlib
import re
import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import workloads
from harness import BUILD, ROUNDS, alternate, print_table, run
from profilers import expert_perf, perf, samply, sonde
from recording import UNPRIVILEGED

LOAD_SECONDS = 2
START_PATIENCE_SECONDS = 20

# Runs a workload behind a profiler's words, and gives the seconds that a unit of its work took.
Workload = Callable[[Sequence[str]], float]


@dataclass
class Server:
    """Only the server is profiled. `rate` finds the requests a second in the client's output."""

    command: Sequence[object]
    probe: Sequence[object]
    client: Sequence[object]
    rate: str
    stop: Sequence[object]


def succeeds(command: Sequence[object]) -> bool:
    try:
        run(command)
    except subprocess.CalledProcessError:
        return False
    return True


@contextlib.contextmanager
def serving(server: Server, prefix: Sequence[str]) -> Iterator[None]:
    words = [str(word) for word in (*prefix, *server.command)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        try:
            deadline = time.monotonic() + START_PATIENCE_SECONDS
            while not succeeds(server.probe):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"{words} does not answer")
                time.sleep(0.05)
            time.sleep(0.3)  # for the profiler to read the server's files
            yield
        finally:
            succeeds(server.stop)


def under_load(server: Server) -> Workload:
    def seconds_a_request(prefix: Sequence[str]) -> float:
        with serving(server, prefix):
            return 1 / float(re.findall(server.rate, run(server.client).output)[-1])

    return seconds_a_request


def postgresql() -> Workload:
    programs = pathlib.Path(glob.glob("/usr/lib/postgresql/*/bin")[0])
    here = os.getcwd()
    where = ["-h", here, "-U", "bench"]
    run([*UNPRIVILEGED, programs / "initdb", "-N", "-A", "trust", "-U", "bench", "database"])
    settings = ["-D", "database", "-k", here, "-c", "listen_addresses=", "-c", "fsync=off"]
    server = Server(
        command=[*UNPRIVILEGED, programs / "postgres", *settings],
        probe=[programs / "pg_isready", *where, "-d", "postgres"],
        client=[programs / "pgbench", *where, "-S", "-c", 4, "-T", LOAD_SECONDS, "postgres"],
        rate=r"tps = ([\d.]+)",
        stop=[*UNPRIVILEGED, programs / "pg_ctl", "stop", "-W", "-D", "database"],
    )
    with serving(server, []):
        run([programs / "pgbench", *where, "-i", "postgres"])
    return under_load(server)


def redis() -> Workload:
    where = ["-s", "redis.socket"]
    return under_load(
        Server(
            command=["redis-server", "--port", 0, "--unixsocket", where[1], "--save", ""],
            probe=["redis-cli", *where, "ping"],
            client=["redis-benchmark", *where, "-q", "-c", 4, "-n", 200000, "-t", "set"],
            rate=r"([\d.]+) requests per second",
            stop=["redis-cli", *where, "shutdown"],
        )
    )


def nginx() -> Workload:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    here = pathlib.Path.cwd()
    (here / "index.html").write_text("x" * 1000)
    (here / "nginx.conf").write_text(
        "daemon off; pid nginx.pid; error_log stderr; events {}\n"
        f"http {{ access_log off; server {{ listen {address}; root {here}; }} }}\n"
    )
    command = ["nginx", "-p", here, "-c", "nginx.conf"]
    return under_load(
        Server(
            command=command,
            probe=["test", "-e", "nginx.pid"],
            client=["wrk", "-t", 1, "-c", 4, "-d", LOAD_SECONDS, f"http://{address}/"],
            rate=r"Requests/sec: +([\d.]+)",
            stop=[*command, "-s", "stop"],
        )
    )


def elapsed(command: Sequence[object]) -> Workload:
    def seconds(prefix: Sequence[str]) -> float:
        run([*prefix, BUILD / "bench/timed", "timed.txt", *command])
        _, end, start = map(float, pathlib.Path("timed.txt").read_text().split())
        return end - start

    return seconds


def all_workloads() -> dict[str, Callable[[], Workload]]:
    source = workloads.PROGRAMS / "busy_kernel.c"
    run(["gcc", "-O2", "-D_GNU_SOURCE", "-pthread", source, "-o", "busy_kernel"])
    return {
        "PostgreSQL": postgresql,
        "Redis": redis,
        "nginx": nginx,
        **{
            name: functools.partial(elapsed, command)
            for name, command in {
                "Context switches": ["./busy_kernel", "switches"],
                "Starting threads": ["./busy_kernel", "threads"],
                "Starting processes": ["./busy_kernel", "processes"],
                "g++": workloads.compiler("g++"),
                "clang++": workloads.compiler("clang++"),
            }.items()
        },
    }


def slowdown() -> None:
    """How much longer a program, or a server's request, takes. SONDE_ONLY picks programs."""
    prefixes: dict[str, Callable[[], list[str]]] = {
        "alone": list,
        "Sonde": sonde().prefix,
        "perf": perf().prefix,
        "perf, 64 KiB of stack": expert_perf().prefix,
        "samply": samply().prefix,
    }

    def trial(workload: Workload, prefix: Callable[[], list[str]]) -> Callable[[], float]:
        return lambda: workload(prefix())

    rows = []
    for program, prepare in all_workloads().items():
        if not re.search(os.environ.get("SONDE_ONLY", ""), program):
            continue
        workload = prepare()
        trials = {name: trial(workload, prefix) for name, prefix in prefixes.items()}
        results = alternate(trials, ROUNDS + 2)
        alone = results.pop("alone")
        # Against the same round's run alone, since the machine's speed drifts.
        ratios = [
            statistics.median(one / base for one, base in zip(seconds, alone))
            for seconds in results.values()
        ]
        rows.append([program, *(f"{ratio - 1:+.1%}" for ratio in ratios)])
    print_table("The program's slowdown", ["", *list(prefixes)[1:]], rows)
