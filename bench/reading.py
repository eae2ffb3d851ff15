"""The commands that read profiles."""

import collections
import json
import os
import random
import subprocess

import workloads
from harness import BUILD, ROOT, SONDE, medians, print_figures, print_table, run, seconds_of
from profilers import PERF, RATE

PPROF = ["go", "tool", "pprof", "-symbolize=none"]
FORMATS = "folded pprof firefox callgrind perf-script svg csv gmon pmcstat-callgraph".split()


def make_profile(path: str, samples: int, stacks: int, *rank: int) -> str:
    run([BUILD / "tests/make_profile", path, samples, stacks, *rank])
    return path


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


def exports() -> None:
    """Each export, at one size and at ten times that."""
    profiles = [make_profile(f"{size}.sonde", size, size // 5) for size in (10**5, 10**6)]
    rows = []
    for name in FORMATS:
        target = "gmon" if name == "gmon" else "/dev/null"
        times = medians(
            {path: seconds_of(SONDE, "export", "-f", name, "-o", target, path) for path in profiles}
        )
        small, large = times.values()
        rows.append([name, small * 1000, large * 1000, large / small])
    print_table("Exports, ms", ["", "100,000 samples", "1 million", "ratio"], rows)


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
    """`diff --fail-above 10` with 8 runs a side, each side drawn from a pool of 40 runs."""
    run(["gcc", "-O2", "-g", workloads.PROGRAMS / "gate.c", "-o", "gate"])
    pools: dict[int, list[str]] = {100: [], 125: []}
    for turn in range(40):
        for percent, pool in pools.items():
            pool.append(os.path.abspath(f"{percent}-{turn}.sonde"))
            run([SONDE, "record", "-o", pool[-1], "--", "./gate", percent])
    chooser = random.Random(1)
    rows = []
    for percent, title in ((100, "identical"), (125, "one function 25% slower")):
        verdicts: collections.Counter[int] = collections.Counter()
        for trial in range(100):
            turns = chooser.sample(range(40), 16)
            sides = [f"{side}-{percent}-{trial}" for side in "ab"]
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
        rows.append([title, verdicts[0], verdicts[3], verdicts[4]])
    print_table("The gate, in 100 comparisons", ["", "passed", "failed", "too noisy"], rows)


# Each interaction is timed from the plain view up to the frame that shows it.
TIME_VIEWER = """
await page.waitForSelector("[data-ready]");
return page.evaluate(async () => {
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const go = (fragment) => {
    history.pushState(null, "", `#${fragment}`);
    dispatchEvent(new Event("popstate"));
    return frame();
  };
  await frame();
  const times = { "first picture": performance.now() };
  const steps = { select: "func=5", zoom: "zoom=1", search: "search=step_1",
    "time range": "range=100.300", inverted: "view=inverted", "flat table": "view=flat" };
  for (const [name, fragment] of Object.entries(steps)) {
    const start = performance.now();
    await go(fragment);
    times[name] = performance.now() - start;
    await go("");
  }
  return times;
});
"""

TIME_SPEEDSCOPE = """
const start = Date.now();
await page.setInputFiles("input[type=file]", "stacks.txt");
await page.waitForFunction(() => document.title !== "speedscope");
return { "speedscope's first picture, from folded stacks": Date.now() - start };
"""


def viewer() -> None:
    """The page with 1 million samples and 200,000 stacks, in Chromium, beside speedscope."""
    profile = make_profile("million.sonde", 10**6, 200000)
    times = {"sonde view": run([SONDE, "view", "-o", "page.html", profile]).seconds * 1000}
    run([SONDE, "export", "-f", "folded", "-o", "stacks.txt", profile])
    speedscope = ROOT / "node_modules/speedscope/dist/release/index.html"
    for page, script in (("page.html", TIME_VIEWER), (speedscope, TIME_SPEEDSCOPE)):
        times.update(
            json.loads(run(["node", ROOT / "tests/browser.js", page, script]).output)["result"]
        )
    print_figures("The viewer", "ms", {name: float(time) for name, time in times.items()})


def merging() -> None:
    """Ranks of 10,000 samples on 2,000 shared stacks, beside pprof."""
    rows: list[list[object]] = []
    seeds = [make_profile(f"seed-{rank}.sonde", 10000, 2000, rank) for rank in range(20)]
    for path in seeds:
        run([SONDE, "export", "-f", "pprof", "-o", f"{path}.pb.gz", path])
    for ranks in (100, 1000, 10000):
        files = seeds * (ranks // len(seeds))
        ours = run([SONDE, "merge", "-o", "merged.sonde", *files])
        rows.append([f"Sonde, {ranks}", ours.seconds, ours.peak_megabytes])
    theirs = run(
        [*PPROF, "-proto", "-output=merged.pb.gz", *(f"{path}.pb.gz" for path in seeds * 5)]
    )
    print_table(
        "Merging ranks",
        ["", "s", "MB"],
        [*rows, ["pprof, 100", theirs.seconds, theirs.peak_megabytes]],
    )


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
    """Counting `true`, beside perf stat."""
    times = {
        "sonde stat": seconds_of(SONDE, "stat", "--", "true"),
        "perf stat": seconds_of("perf", "stat", "--", "true"),
    }
    print_figures("Counting `true`", "ms", medians(times, 21), 1000)
