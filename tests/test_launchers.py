"""Which rank of which job a recording is, and where it goes. The variables and the names of the
daemons are those that real launchers give; tests/cluster runs the launchers themselves."""

import json
import os
import pathlib
import shlex
import signal
import subprocess

import pytest
from support import Profile, run, sonde, sonde_path, start

BATCH = {"SLURM_JOB_ID": 2, "SLURM_NTASKS": 2, "SLURM_PROCID": 0}
STALE = {"PMI_RANK": 0, "PMI_SIZE": 1, "OMPI_COMM_WORLD_RANK": 0, "OMPI_COMM_WORLD_SIZE": 1}
INTEL_PROXY = ("/opt/intel/bin//hydra_pmi_proxy", "--usize", "-1")


def step(rank, count=2, number=0):
    return {**BATCH, "SLURM_PROCID": rank, "SLURM_STEP_ID": number, "SLURM_STEP_NUM_TASKS": count}


def open_mpi(rank, namespace="prterun-node1-362@1"):
    return {"OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_SIZE": 2, "PMIX_NAMESPACE": namespace}


def pmi(rank, **more):
    return {"PMI_RANK": rank, "PMI_SIZE": 2, **more}


def launch(inherited, daemon, given, *options):
    """A shell that bears the daemon's name and arguments starts Sonde through a wrapper."""
    settings = [f"{name}={value}" for name, value in given.items()]
    wrapper = ["sh", "-c", '"$@"; exit $?', "sh"]
    command = ["env", *settings, *wrapper, str(sonde_path()), "record", *options, "--", "true"]
    script = f"{shlex.join(command)}; exit $?"
    renamed = ["bash", "-c", 'exec -a "$0" sh -c "$@"', daemon[0], script, *daemon]
    return run(*renamed, env=inherited)


# For a rank: what its launcher's daemon has inherited, the daemon, and what it gives.
LAUNCHES = {
    "srun": lambda rank: ({}, ["slurmstepd: [2.0]"], step(rank)),
    "srun in another launcher": lambda rank: ({}, ["slurmstepd: [2.0]"], {**STALE, **step(rank)}),
    "Open MPI under Slurm": lambda rank: (step(0, 1) if rank else BATCH, ["orted"], open_mpi(rank)),
    "Open MPI by ssh under PBS": lambda rank: (
        {} if rank else {"PBS_JOBID": "7.server"},
        ["orted"],
        open_mpi(rank),
    ),
    "Open MPI in another launcher": lambda rank: (STALE, ["mpirun"], open_mpi(rank)),
    "MPICH under Slurm": lambda rank: (
        step(0, 1) if rank else BATCH,
        ["/usr/bin/hydra_pmi_proxy", "--control-port", "node1:35505", "--proxy-id", rank],
        pmi(rank),
    ),
    "MPICH with -pmi-port": lambda rank: (
        step(0, 1),
        ["/usr/bin/hydra_pmi_proxy", "--control-port", "node1:35505"],
        {"PMI_ID": rank},
    ),
    "Intel MPI": lambda rank: ({}, INTEL_PROXY, pmi(rank, I_MPI_HYDRA_UUID="39010000-bd70")),
    "Intel MPI in another launcher": lambda rank: (
        {},
        INTEL_PROXY,
        {**STALE, **pmi(rank, I_MPI_HYDRA_UUID="39010000-bd70")},
    ),
    "PALS": lambda rank: (
        {"PBS_JOBID": "7.server"},
        ["palsd"],
        {"PALS_RANKID": rank, "PMI_RANK": rank, "PALS_APID": "0d5c4ab1-6f2a"},
    ),
    "Flux under Slurm": lambda rank: (
        step(0, 1),
        ["/usr/libexec/flux/flux-shell"],
        pmi(rank, FLUX_TASK_RANK=rank, FLUX_JOB_SIZE=2, FLUX_JOB_ID="ƒ2oLkTLb"),
    ),
    "jsrun": lambda rank: (
        {"LSB_JOBID": 7},
        ["jsm"],
        {"JSM_NAMESPACE_RANK": rank, "JSM_NAMESPACE_SIZE": 2, "PMIX_NAMESPACE": 1},
    ),
}


@pytest.mark.parametrize("kind", LAUNCHES)
def test_a_launch_gives_one_folder_with_every_rank(kind):
    for rank in range(2):
        launch(*LAUNCHES[kind](rank))
    (folder,) = os.listdir()
    assert sorted(os.listdir(folder)) == ["rank-0.sonde", "rank-1.sonde"]
    result = sonde("info", "--json", folder)
    assert json.loads(result.stdout)["ranks"] == 2 and result.stderr == ""


@pytest.mark.parametrize("given", [BATCH, {**STALE, **step(1)}], ids=["plain", "sent by a rank"])
def test_a_command_in_a_batch_script_is_no_rank(given):
    said = launch({}, ["slurmstepd: [2.batch]"], given).stderr
    (path,) = pathlib.Path().iterdir()
    assert path.is_file() and "each rank" not in said and path.name in said


@pytest.mark.parametrize("shell, is_rank", [("sh -ic", False), ("exec sh -c", True)])
def test_a_command_that_is_typed_under_srun_pty_is_no_rank(shell, is_rank):
    command = f"{shell} '{sonde_path()} record -o out -- true; exit $?'"
    run(
        "script",
        "-qec",
        command,
        "/dev/null",
        env={**step(0), "SLURM_PTY_PORT": 1, "SHELL": "/bin/sh"},
    )
    assert pathlib.Path("out").is_dir() == is_rank and pathlib.Path("out").exists()


def test_each_step_has_a_folder_and_a_step_may_record_twice():
    for number in (0, 1, 1):
        sonde("record", "--", "true", env=step(0, 1, number))
    assert sorted(os.listdir()) == ["true-2.0.sonde", "true-2.1-2.sonde", "true-2.1.sonde"]


def record_rank(rank, count, number, word):
    return sonde("record", "-o", "out", "--", "true", word, env=step(rank, count, number))


def job_in(folder):
    info = Profile(folder).info
    return info["command"].split()[-1], info["ranks"]


def test_a_job_keeps_those_that_had_its_folder():
    for number, (word, count) in enumerate([("first", 3), ("second", 2), ("third", 2)]):
        said = [record_rank(rank, count, number, word).stderr for rank in range(count)]
    assert "the earlier job is kept in out/2.1\n" in said[0] and said[1] == ""
    found = [job_in(folder) for folder in ("out", "out/2.1", "out/2.0/")]
    assert found == [("third", 2), ("second", 2), ("first", 3)]


def test_a_rank_that_records_again_counts_once_and_loses_nothing():
    for word in ("first", "second", "third"):
        record_rank(0, 1, 0, word)
    found = [job_in(folder) for folder in ("out", "out/2.0-2", "out/2.0")]
    assert found == [("third", 1), ("second", 1), ("first", 1)]


def start_rank(rank, count, number, word):
    """It has begun when this returns, and goes on until its input ends."""
    settings = [f"{name}={value}" for name, value in step(rank, count, number).items()]
    command = [sonde_path(), "record", "-o", "out", "--", "sh", "-c", "echo; read line; true", word]
    process = start("env", *settings, *command, stdin=subprocess.PIPE, start_new_session=True)
    assert process.stdout.readline() == "\n"
    return process


def test_jobs_that_share_a_folder_at_the_same_time_are_both_whole():
    order = [(0, 0, "early"), (1, 1, "late"), (1, 0, "early"), (0, 1, "late")]
    ranks = [start_rank(rank, 2, number, word) for rank, number, word in order]
    said = [rank.communicate()[1] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0] * 4
    assert "saves its profile in out/2.1." in said[3]
    found = [job_in(folder) for folder in ("out", "out/2.0", "out/2.1")]
    assert found == [("late", 2), ("early", 2), ("late", 2)]


def test_a_killed_job_makes_way_and_is_kept():
    killed = start_rank(0, 1, 0, "killed")
    while not os.path.getsize("out/rank-0.sonde"):
        assert killed.poll() is None
    os.killpg(killed.pid, signal.SIGKILL)
    killed.communicate()
    record_rank(0, 1, 1, "again")
    assert job_in("out/rank-0.sonde") == ("again", 1) and job_in("out/2.0") == ("killed", 1)


def test_a_command_that_cannot_start_leaves_no_rank():
    sonde("record", "-o", "out", "--", "./missing", env=step(0), status=127)
    assert os.listdir("out") == []
