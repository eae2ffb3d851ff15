"""Jobs of many ranks, and their imbalance."""

import base64
import gzip
import json
import os
import pathlib
import re
import signal
import time

import pytest
from support import (
    BUILD,
    Profile,
    Session,
    build,
    record,
    run,
    sonde,
    sonde_path,
    start,
    statistical,
    tool,
)

# Shared memory alone, so that nothing leaves the machine.
LAUNCHERS = {
    "openmpi": "mpirun.openmpi --oversubscribe --mca btl self,vader".split()
    + "--mca pml ob1 --mca plm isolated".split(),
    "mpich": "mpirun.mpich -hosts 127.0.0.1 -launcher fork -genv UCX_TLS self,posix".split(),
}


def launch(mpi, count, *command, **settings):
    return run(*LAUNCHERS[mpi], "-n", count, *command, env={"HOME": os.getcwd(), **settings})


def as_rank(rank, count=3, job=1):
    return {"SLURM_PROCID": rank, "SLURM_STEP_NUM_TASKS": count, "SLURM_JOB_ID": job}


def record_ranks(ranks, milliseconds=30, name="job", options=(), **job):
    for rank in ranks:
        record(
            build("shares.c"),
            "split",
            milliseconds,
            name=name,
            options=options,
            env=as_rank(rank, **job),
        )
    return Profile(name)


@pytest.mark.parametrize("mpi", LAUNCHERS)
@statistical
def test_waiting_in_mpi_is_told_from_computing(mpi):
    program = build("uneven.c", compiler=f"mpicc.{mpi}")
    result = launch(mpi, 2, sonde_path(), "record", "--wall", "--", program, 300)
    assert result.stderr.count("sonde: each rank") == 1
    (folder,) = pathlib.Path().glob("uneven-job-*.sonde")
    report = Profile(folder).report("--view", "ranks")
    compute = next(row for row in report["rows"] if row["name"] == "compute")
    assert compute["max_rank"] == 1 and compute["min"] < compute["mean"] < compute["max"]
    assert report["ranks"][0]["mpi"] > report["ranks"][1]["mpi"]
    barrier = next(site for site in report["sites"] if site["call"] == "MPI_Barrier")
    assert (barrier["caller"], barrier["file"], barrier["max_rank"]) == ("main", "uneven.c", 0)
    on_cpu = Profile(folder).rows("--view", "ranks", "--metric", "cpu-time")["compute"]
    assert (on_cpu["min"], on_cpu["max"]) == pytest.approx((300000, 600000), rel=0.15)
    assert "MPI_Barrier" in sonde("report", "--view", "ranks").stdout


@pytest.mark.parametrize("mpi", LAUNCHERS)
@pytest.mark.parametrize("scripts", [0, 1, 2])
def test_each_launch_has_its_own_folder_even_through_scripts(mpi, scripts):
    wrappers = ["sh", "-c", '"$@"; exit $?', "sh"] * scripts
    for _ in range(2):
        launch(mpi, 2, *wrappers, sonde_path(), "record", "--", "true")
    folders = list(pathlib.Path().glob("true-job-*.sonde"))
    assert [sorted(os.listdir(path)) for path in folders] == [["rank-0.sonde", "rank-1.sonde"]] * 2


@statistical
def test_threads_waiting_at_an_openmp_barrier():
    profile = record(
        build("uneven.c", "-fopenmp"), env={"OMP_WAIT_POLICY": "active"}, options=["--wall"]
    )
    slow, quick = profile.report("--view", "ranks")["threads"]
    assert quick["openmp"] > 50000 and quick["openmp"] > slow["openmp"]
    assert slow["computing"] > 1.5 * quick["computing"]


@statistical
def test_64_ranks_on_one_machine():
    command = [
        sonde_path(),
        "record",
        "--no-symbols",
        "-o",
        "job",
        "--",
        build("shares.c"),
        "split",
        30,
    ]
    assert launch("mpich", 64, *command).stderr.count("each rank") == 1
    profile = Profile("job")
    assert profile.info["ranks"] == 64 and profile.info["lost"] == 0
    assert profile.total() == pytest.approx(64 * 30000, rel=0.3) and profile.cost("heavy") > 0


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="binding needs a second CPU")
@statistical
def test_a_bound_rank_short_of_ring_memory_watches_its_own_cpus(perf):
    bound = ["prlimit", "--memlock=0", "taskset", "-c", min(os.sched_getaffinity(0)), sonde_path()]
    command = ["record", "-o", "job", "--", build("shares.c"), "split", 300]
    run(*bound, *command, env=as_rank(0, count=1))
    assert Profile("job").info["engine"] == "perf"
    Profile("job").assert_share("three_quarters", 0.75)


@pytest.mark.threaded
def test_what_is_amiss_in_a_folder_is_named_and_the_rest_is_read():
    record_ranks(range(6), count=6, job=1)
    profile = record_ranks([0, 1, 4], count=5, job=2)
    pathlib.Path("job/rank-1.sonde").write_text("damaged")
    said = sonde("info", "job").stderr
    assert (
        "3 files of an earlier job" in said
        and "rank-1.sonde is not" in said
        and "missing: 1-3\n" in said
    )
    assert [row["rank"] for row in profile.report("--view", "ranks")["ranks"]] == [0, 4]


@pytest.mark.parametrize("cause", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_rank_leaves_its_profile(cause):
    command = [sonde_path(), "record", "-o", "job", "--", build("shares.c"), "split", 60000]
    rank = start("env", "PMI_RANK=0", *command, start_new_session=True)
    while not json.loads(sonde("info", "--json", "job", status=None).stdout or "{}").get("samples"):
        time.sleep(0.2)
    os.killpg(rank.pid, cause)
    rank.communicate()
    assert Profile("job").cost("heavy") > 0
    assert Profile("job").info["finished"] == (cause == signal.SIGTERM)


def test_ranks_can_be_picked():
    job = record_ranks(range(3))
    every = {row["rank"]: row["total"] for row in job.report("--by", "rank")["rows"]}
    picked = job.report("--by", "rank", "--rank", "0,2")["rows"]
    assert {row["rank"]: row["total"] for row in picked} == {0: every[0], 2: every[2]}


@statistical
def test_scaling_loss():
    record_ranks(range(1), 200, "small", count=1)
    record_ranks(range(2), 200, "large", count=2)
    for kind, loss in (("strong", 0.5), ("weak", 0)):
        result = json.loads(sonde("diff", "--json", "--scaling", kind, "small", "large").stdout)
        assert result["total"]["scaling_loss"] == pytest.approx(loss, abs=0.06)


def merge_over_mpi(count):
    merger = Session.installed("bin/sonde-merge-mpi")
    mpi = "mpich" if "libmpich" in run("ldd", merger).stdout else "openmpi"
    # The MPI libraries do not free all that they allocate.
    launch(mpi, count, merger, "-o", f"{count}.sonde", "job", ASAN_OPTIONS="detect_leaks=0")
    return Profile(f"{count}.sonde")


def made_up_job(ranks, samples):
    os.mkdir("job")
    for rank in range(ranks):
        tool(BUILD / "tests/make_profile", f"job/{rank}.sonde", samples, 200, rank)
        os.chmod(f"job/{rank}.sonde", 0o644)


def test_merging_gives_one_result_in_any_order_and_over_mpi():
    folder = record_ranks(range(5), count=5, options=["--no-symbols"])
    files = sorted(pathlib.Path("job").iterdir())
    sonde("merge", "-o", "a.sonde", *files)
    sonde("merge", "-o", "b.sonde", *reversed(files))
    assert pathlib.Path("a.sonde").read_bytes() == pathlib.Path("b.sonde").read_bytes()
    assert Profile("a.sonde").stacks("--by", "rank") == folder.stacks("--by", "rank")
    assert "mpi" not in run("ldd", sonde_path()).stdout.replace(str(Session.folder), "")

    for count in (3, 7):
        assert merge_over_mpi(count).stacks("--by", "rank") == folder.stacks("--by", "rank")


def test_merging_over_mpi_in_batches_gives_the_same_profile():
    made_up_job(ranks=12, samples=400000)
    sonde("merge", "-o", "plain.sonde", "job")
    plain, merged = Profile("plain.sonde"), merge_over_mpi(4)
    assert merged.info["samples"] == 12 * 400000 and merged.info["finished"]
    for options in (["--by", "rank"], ["--time", "1:2"]):
        assert merged.stacks(*options) == plain.stacks(*options)


def test_a_merged_file_that_is_cut_short_says_so():
    made_up_job(ranks=4, samples=20000)
    sonde("merge", "-o", "all.sonde", "job")
    whole = pathlib.Path("all.sonde").read_bytes()
    assert Profile("all.sonde").info["finished"]
    for size in (len(whole) // 2, len(whole) * 9 // 10, len(whole) - 1):
        pathlib.Path("cut.sonde").write_bytes(whole[:size])
        assert "cut short" in sonde("report", "cut.sonde").stderr
        assert not Profile("cut.sonde").info["finished"]


@statistical
def test_a_job_of_mpi_and_openmp_and_one_rank_of_it():
    program = build("uneven.c", "-fopenmp", "-DWITH_MPI", compiler="mpicc.mpich")
    command = [sonde_path(), "record", "--wall", "-o", "job", "--", program, 100]
    launch("mpich", 2, *command, OMP_WAIT_POLICY="passive")
    job = Profile("job")
    efficiency = job.report("--view", "ranks")["efficiency"]
    lost = {(row["loss"], row["name"]): row["lost"] for row in efficiency["causes"]}
    assert efficiency["threads"] == 4 and lost["other_ranks", "compute"] > 50000
    one = job.report("--view", "ranks", "--rank", 1)
    assert one["efficiency"]["threads"] == 2 and "ranks" not in one
    most = sorted(thread["computing"] for thread in one["threads"])[-2:]
    assert most[1] - most[0] == pytest.approx(200000, rel=0.5)

    (figure,) = re.findall(r"efficiency is ([\d.]+%)", job.read("report", "--view", "ranks"))
    job.read("view", "--no-open", "-o", "page.html")
    payload = re.search(r'type="text/plain">([^<]*)<', pathlib.Path("page.html").read_text())[1]
    assert f"Parallel efficiency {figure}".encode() in gzip.decompress(base64.b64decode(payload))
