"""A whole node. unit/test_scale.c has the machines that are larger than this one."""

import os
import resource

import pytest
from support import Profile, build, needs_root, run, sonde_path, statistical

KIB = 1024
CPUS = sorted(os.sched_getaffinity(0))
needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="binding needs a second CPU")


def record_under(prefix, *command, env=None):
    result = run(*prefix, sonde_path(), "record", "-o", "out", "--", *command, env=env)
    return Profile("out"), result


def one_of(ranks):
    return {"PMI_RANK": 0, "PMI_SIZE": 1, "MPI_LOCALNRANKS": ranks}


@needs_root
def test_perf_fits_the_free_allowance_and_still_follows_children(perf):
    # The allowance is a user's, so this one has no other recording.
    limited = [
        "setpriv",
        "--reuid=65531",
        "--regid=65531",
        "--clear-groups",
        "prlimit",
        "--memlock=0",
    ]
    script = f"{build('shares.c')} split 200; true"
    run(
        *limited,
        sonde_path(),
        "record",
        "-o",
        "out",
        "sh",
        "-c",
        script,
        root=True,
        env={"XDG_CACHE_HOME": os.getcwd()},
    )
    profile = Profile("out", root=True)
    assert (profile.info["engine"], profile.info["ring_size"]) == ("perf", 512 * KIB)
    assert profile.info["processes"] == 2
    profile.assert_rooted("split", "heavy", "three_quarters")


def test_the_soft_limit_is_raised_for_the_rings_and_not_for_the_command(perf):
    hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
    if 0 <= hard < 1200 * KIB * os.cpu_count():
        pytest.skip("the hard limit has no room for larger rings")
    profile, result = record_under(["prlimit", "--memlock=0:"], "sh", "-c", "ulimit -l")
    assert profile.info["ring_size"] > 512 * KIB
    assert result.stdout == "0\n"


@needs_two_cpus
def test_a_bound_rank_takes_its_share_of_a_full_node(perf):
    count_rings = "grep -c perf_event /proc/$PPID/maps"
    profile, result = record_under(
        ["taskset", "-c", CPUS[0]], "sh", "-c", count_rings, env=one_of(256)
    )
    assert profile.info["engine"] == "perf" and int(result.stdout) == 2
    assert 256 * profile.info["ring_size"] <= 256 * KIB * KIB


@needs_two_cpus
@statistical
def test_a_rank_that_leaves_its_cpus_loses_no_time(perf):
    command = ["taskset", "-c", CPUS[1], build("shares.c"), "split", 300]
    profile, _ = record_under(["taskset", "-c", CPUS[0]], *command, env=one_of(256))
    assert profile.info["engine"] == "perf"
    assert profile.total() >= 290000
    assert profile.cost("[unsampled]") >= 280000
