"""How well caused-wait finds the guilty function, and what it costs to read."""

import bisect
import contextlib
import glob
import itertools
import os
import pathlib
import shutil
import subprocess
from collections.abc import Iterator

import workloads
from harness import BUILD, ROOT, SONDE, medians, print_table, run, seconds_of

MPIRUN = "mpirun.openmpi --allow-run-as-root --oversubscribe --mca btl self,vader -n 2".split()
COMPILERS = {
    "threads": ["gcc"],
    "libgomp": ["gcc", "-fopenmp"],
    "libomp": ["clang", "-fopenmp"],
    "MPI": ["mpicc.openmpi", "-DWITH_MPI"],
}
CASES = [
    *(("threads", name, "") for name in ("mutex", "crowd", "chain", "spin", "join", "child")),
    *itertools.product(
        ("libgomp", "libomp"), ("serial", "uneven", "critical"), ("active", "passive")
    ),
    ("MPI", "uneven", ""),
    ("MPI", "alternating", ""),
]
GUILTY_MS = 600


def compile_programs() -> None:
    source = ROOT / "tests/programs/causes.c"
    for name, compiler in COMPILERS.items():
        run([*compiler, "-O2", "-g", "-pthread", "-D_GNU_SOURCE", source, "-o", f"on-{name}"])


def timed_spans() -> list[tuple[str, int, int]]:
    lines = [
        line.split()
        for path in glob.glob("spans-*.txt")
        for line in pathlib.Path(path).read_text().splitlines()
    ]
    return [(name, int(begin), int(end)) for name, _, begin, end in lines]


def timed_waiting(scenario: str) -> int:
    """By the program's clock. A team's is the time in `guilty` while no other thread worked."""
    if scenario not in ("serial", "uneven", "alternating"):
        return sum(end - begin for name, begin, end in timed_spans() if name == "wait")
    work = [span for span in timed_spans() if span[0] != "wait"]
    begins = sorted(begin for _, begin, _ in work)
    ends = sorted(end for _, _, end in work)
    edges = sorted(begins + ends)
    return sum(
        later - earlier
        for name, begin, end in work
        if name == "guilty"
        for earlier, later in itertools.pairwise(
            edges[bisect.bisect_left(edges, begin) : bisect.bisect_right(edges, end)]
        )
        if bisect.bisect_right(begins, earlier) - bisect.bisect_right(ends, earlier) == 1
    )


def judge(program: str, scenario: str, policy: str, step_ms: float) -> list[object]:
    """Shares of the waiting for other threads, in percent."""
    for old in glob.glob("spans-*.txt"):
        os.remove(old)
    shutil.rmtree("ranks", ignore_errors=True)
    launcher, output = (MPIRUN, "ranks") if program == "MPI" else ([], "causes.sonde")
    # In these, each of two threads is guilty twice a step.
    steps = GUILTY_MS / step_ms / (4 if scenario in ("mutex", "spin", "critical") else 1)
    command = [f"./on-{program}", scenario, step_ms, int(steps)]
    run(
        [*launcher, SONDE, "record", "--wall", "-o", output, "--", *command],
        OMP_NUM_THREADS="2",
        OMP_WAIT_POLICY=policy or "active",
    )
    folded = run([SONDE, "export", "-f", "folded", "--metric", "caused-wait", output]).output
    stacks = [line.rsplit(" ", 1) for line in folded.splitlines()]
    guilty, innocent, whole = (
        sum(int(cost) for stack, cost in stacks if word in stack)
        for word in (";guilty", ";innocent", "")
    )
    timed = timed_waiting(scenario)
    return [100 * guilty / timed, 100 * guilty / max(whole, 1), 100 * innocent / max(whole, 1)]


@contextlib.contextmanager
def busy_machine() -> Iterator[None]:
    loops = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def print_verdicts(step_ms: float, machine: str, cases: list[tuple[str, str, str]] = CASES) -> None:
    compile_programs()
    print_table(
        f"Steps of {step_ms} ms on a {machine} machine",
        ["", "guilty, % of the timed waiting", "guilty, % of caused-wait", "innocent, %"],
        [[" ".join(case), *judge(*case, step_ms)] for case in cases],
    )


def blame() -> None:
    """caused-wait on programs that time their own waits."""
    print_verdicts(50, "quiet")


def brief_blame() -> None:
    """The same with waits that are shorter than a sample, and then with steps of one period."""
    print_verdicts(0.37, "quiet")
    print_verdicts(0.5, "quiet", [case for case in CASES if case[::2] == ("libgomp", "active")])


def busy_blame() -> None:
    """The same as blame, with a busy loop for each CPU."""
    with busy_machine():
        print_verdicts(50, "busy")


def blamed_ranks() -> None:
    """Reading 1,000 ranks of LAMMPS under --wall, with caused-wait and without."""
    run([*MPIRUN, SONDE, "record", "--wall", "-o", "pair", "--", *workloads.lammps()])
    for folder, option in (("with", "--again"), ("without", "--again-unblamed")):
        os.mkdir(folder)
        for rank, path in enumerate(sorted(glob.glob("pair/*"))):
            copies = [f"{folder}/{rank}-{number}.sonde" for number in range(500)]
            run([BUILD / "tests/make_profile", option, path, *copies])
    rows: list[list[object]] = []
    for command in ("report", "report --by rank", "report --view ranks"):
        times = medians(
            {folder: seconds_of(SONDE, *command.split(), folder) for folder in ("with", "without")}
        )
        rows.append([command, times["with"], times["without"], times["with"] / times["without"]])
    print_table("Reading 1,000 ranks", ["", "with caused-wait, s", "without, s", "ratio"], rows)
