"""The commands that read profiles."""

import collections
import os
import random
import subprocess
import sys

import workloads
from harness import BUILD, ROOT, SONDE, medians, print_figures, print_table, run, seconds_of
from profilers import PERF, RATE

PPROF = ["go", "tool", "pprof", "-symbolize=none"]
WRITTEN_FORMATS = {"pprof", "folded", "gmon", "hpcrun-flat", "hpctoolkit"}


def make_profile(path: str, samples: int, stacks: int, *rank: int) -> str:
    run([BUILD / "tests/make_profile", path, samples, stacks, *rank])
    return path


def distinct_copies(paths: list[str], count: int, option: str = "--again") -> list[str]:
    """So many copies of each profile, each a run of its own, since a run is merged only once."""
    copies = []
    for path in paths:
        names = [f"{path}.copy-{number}" for number in range(count)]
        run([BUILD / "tests/make_profile", option, path, *names])
        copies += names
    return copies


def reports() -> None:
    """A flat report of 10 million samples beside pprof, and annotate on CPython."""
    large = make_profile("large.sonde", 10**7, 200000)
    run([SONDE, "export", "-f", "pprof", "-o", "large.pb.gz", large])
    run([SONDE, "record", "-o", "python.sonde", "--", *workloads.main_programs()["CPython"]])
    times = {
        "sonde report, 10 million samples": seconds_of(SONDE, "report", large),
        "pprof -top, the same": seconds_of(*PPROF, "-top", "large.pb.gz"),
        "sonde annotate --asm _PyEval_EvalFrameDefault": seconds_of(
            SONDE, "annotate", "--asm", "_PyEval_EvalFrameDefault", "python.sonde"
        ),
    }
    print_figures("Reports", "ms", medians(times), 1000)


def time_commands(profile: str, function: str, has_binaries: bool) -> dict[str, float]:
    """Each command that reads a profile, in milliseconds."""
    trials = {
        command: seconds_of(SONDE, *command.split(), profile)
        for command in (
            "info",
            "report",
            "report --view top-down",
            "report --view bottom-up",
            "report --view ranks",
            "report --by thread,line",
            "report --by loop",
        )
    }
    trials["annotate"] = seconds_of(SONDE, "annotate", function, profile)
    trials["diff"] = seconds_of(SONDE, "diff", profile, profile)
    trials["view"] = seconds_of(SONDE, "view", "--no-open", "-o", "/dev/null", profile)
    trials["merge"] = seconds_of(SONDE, "merge", "-o", "/dev/null", *distinct_copies([profile], 2))
    for name in run([SONDE, "export", "-f", "help"]).output.split():
        target = f"{profile}.{name}" if name in WRITTEN_FORMATS else "/dev/null"
        if has_binaries or name != "pmcstat-annotate":
            trials[f"export -f {name}"] = seconds_of(
                SONDE, "export", "-f", name, "-o", target, profile
            )
    for name in ("pprof", "folded"):
        trials[f"report, from {name}"] = seconds_of(SONDE, "report", f"{profile}.{name}")
    return {name: seconds * 1000 for name, seconds in medians(trials).items()}


def commands() -> None:
    """Every reading command on a real profile, and on ten times the samples or the stacks."""
    run([SONDE, "record", "-o", "1.sonde", "--", *workloads.more_programs()["SQLite"]])
    for copies in (10, 100):
        run([SONDE, "merge", "-o", f"{copies}.sonde", *distinct_copies(["1.sonde"], copies)])
    real = [time_commands(f"{copies}.sonde", "sqlite3VdbeExec", True) for copies in (1, 10, 100)]
    made_up = [
        time_commands(make_profile(f"{size}.sonde", size, size // 5), "step_7", False)
        for size in (10**5, 10**6)
    ]
    rows: list[list[object]] = []
    for name, once in real[0].items():
        rows.append([name, once, real[2][name], real[2][name] / real[1][name], "", ""])
        if name in made_up[0]:
            rows[-1][-2:] = [made_up[1][name], made_up[1][name] / made_up[0][name]]
    headings = ["", "SQLite", "100 copies", "over 10 copies", "200,000 stacks", "over 20,000"]
    print_table("Reading commands, ms", headings, rows)
    feature_commands()


def feature_commands() -> None:
    """The same on recordings of each feature: 10 and 100 runs, or 100 and 1,000 ranks."""
    python = workloads.main_programs()["CPython"]
    uneven = ROOT / "tests/programs/uneven.c"
    run(["gcc", "-O2", "-g", "-fopenmp", "-o", "uneven", uneven])
    archive = ["tar", "czf", "headers.tgz", "-C", "/usr/include", "linux"]
    features = {
        "Python, --memory": (["--memory", "--", *python], "<module>", "--again", 10),
        "tar, --io": (["--io", "--", *archive], "write", "--again", 10),
        "OpenMP, --wall": (["--wall", "--", "./uneven"], "compute", "--again", 10),
        "ranks": (["--wall", "--", "./uneven"], "compute", "--again-as-ranks", 100),
    }
    columns = []
    for number, (words, function, option, count) in enumerate(features.values()):
        run([SONDE, "record", "-o", f"feature-{number}.sonde", *words])
        sizes = []
        for copies in (count, count * 10):
            merged = f"feature-{number}-{copies}.sonde"
            parts = distinct_copies([f"feature-{number}.sonde"], copies, option)
            run([SONDE, "merge", "-o", merged, *parts])
            sizes.append(time_commands(merged, function, True))
        small, large = sizes
        columns.append({name: f"{ms:,.0f} ({ms / small[name]:.1f})" for name, ms in large.items()})
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print_table("The larger in ms, and over the smaller", ["", *features], rows)


def imports() -> None:
    """A report from perf's DWARF recording of clang++, beside perf report."""
    run([*PERF, "--call-graph", "dwarf", "-o", "clang.data", "--", *workloads.compiler("clang++")])
    report = ["perf", "report", "--stdio", "-i", "clang.data"]
    times = medians(
        {
            "sonde report, with inlines": seconds_of(SONDE, "report", "clang.data"),
            "perf report --no-inline": seconds_of(*report, "--no-inline"),
        }
    )
    patience = 110 * times["sonde report, with inlines"]
    try:
        times["perf report"] = run(["timeout", patience, *report]).seconds
    except subprocess.CalledProcessError:
        times["perf report, stopped unfinished"] = patience
    print_figures("Reading perf.data", "s", times)


def gate() -> None:
    """`diff --fail-above 10` with 8 runs a side, on a quiet machine and on a noisy one."""
    run(["gcc", "-O2", "-g", workloads.PROGRAMS / "gate.c", "-o", "gate"])
    rows = judge_builds("quiet")
    noise = [sys.executable, str(workloads.PROGRAMS / "noise.py")]
    neighbours = [subprocess.Popen([*noise, str(seed)]) for seed in range(os.cpu_count() or 1)]
    try:
        rows += judge_builds("noisy")
    finally:
        for neighbour in neighbours:
            neighbour.kill()
    print_table("The gate, in 100 comparisons", ["", "passed", "failed", "too noisy"], rows)


def judge_builds(machine: str) -> list[list[object]]:
    """Each side is drawn from a pool of 40 runs."""
    pools: dict[int, list[str]] = {100: [], 125: []}
    for turn in range(40):
        for percent, pool in pools.items():
            pool.append(os.path.abspath(f"{percent}-{turn}.sonde"))
            run([SONDE, "record", "-o", pool[-1], "--", "./gate", percent])
    chooser = random.Random(1)
    rows: list[list[object]] = []
    for percent, title in ((100, "identical"), (125, "one function 25% slower")):
        verdicts: collections.Counter[int] = collections.Counter()
        for trial in range(100):
            turns = chooser.sample(range(40), 16)
            sides = [f"{machine}-{side}-{percent}-{trial}" for side in "ab"]
            for side, pool, chosen in zip(
                sides, (pools[100], pools[percent]), (turns[:8], turns[8:])
            ):
                os.mkdir(side)
                for turn in chosen:
                    os.symlink(pool[turn], f"{side}/{turn}.sonde")
            verdicts[
                subprocess.run(
                    [SONDE, "diff", "--fail-above", "10", *sides], capture_output=True
                ).returncode
            ] += 1
        rows.append([f"{machine}, {title}", verdicts[0], verdicts[3], verdicts[4]])
    return rows


def merging() -> None:
    """Made-up ranks of 10,000 samples on 2,000 shared stacks, and real profiles, beside pprof."""
    made_up = [make_profile(f"seed-{rank}.sonde", 10000, 2000, rank) for rank in range(20)]
    real = [f"real-{number}.sonde" for number in range(5)]
    for path in real:
        run([SONDE, "record", "-o", path, "--", *workloads.main_programs()["CPython"]])
    for path in made_up + real:
        run([SONDE, "export", "--native", "-f", "pprof", "-o", f"{path}.pb.gz", path])
    rows: list[list[object]] = []
    for title, files, count in (
        ("100 ranks", made_up, 5),
        ("1,000 ranks", made_up, 50),
        ("200 runs of CPython", real, 40),
    ):
        ours = run([SONDE, "merge", "-o", "merged.sonde", *distinct_copies(files, count)])
        theirs = run(
            [*PPROF, "-proto", "-output=out.pb.gz", *(f"{path}.pb.gz" for path in files * count)]
        )
        rows.append(
            [title, ours.seconds, ours.peak_megabytes, theirs.seconds, theirs.peak_megabytes]
        )
    ours = run([SONDE, "merge", "-o", "merged.sonde", *distinct_copies(made_up, 500)])
    rows.append(["10,000 ranks", ours.seconds, ours.peak_megabytes, "", ""])
    print_table("Merging", ["", "Sonde, s", "MB", "pprof, s", "MB"], rows)


def job() -> None:
    """LAMMPS on 2 ranks: alone, under perf with no stacks, and under Sonde."""
    mpirun = ["mpirun.openmpi", "--allow-run-as-root", "--mca", "btl", "self,vader", "-n", "2"]
    under_perf = [
        "sh",
        "-c",
        'exec "$@" -o perf-$$.data -- $0',
        " ".join(workloads.lammps()),
        *PERF,
    ]
    times = {
        "alone": seconds_of(*mpirun, *workloads.lammps()),
        f"perf record, {RATE} Hz, no stacks": seconds_of(*mpirun, *under_perf),
        "sonde record": seconds_of(
            *mpirun, SONDE, "record", "-o", "job", "--", *workloads.lammps()
        ),
    }
    print_figures("LAMMPS on 2 ranks", "s", medians(times, 5))


def counting() -> None:
    """Counting `true` and listing events, beside perf."""
    times = {
        "sonde stat": seconds_of(SONDE, "stat", "--", "true"),
        "sonde stat -e page-faults": seconds_of(SONDE, "stat", "-e", "page-faults", "--", "true"),
        "perf stat": seconds_of("perf", "stat", "--", "true"),
        "sonde events": seconds_of(SONDE, "events"),
        # perf mounts tracefs, and would leave it mounted.
        "perf list": seconds_of("unshare", "-m", "perf", "list"),
        "sonde doctor": seconds_of(SONDE, "doctor"),
    }
    print_figures("Counting `true`, and listing events", "ms", medians(times, 21), 1000)
