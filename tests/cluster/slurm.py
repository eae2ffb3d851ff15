"""Real launchers on two nodes of Slurm, which `boot` starts in namespaces of their own.

`./dev cluster` runs this, as root. tests/test_launchers.py has the same rules in the usual suite.
"""

import json
import os
import pathlib
import re
import subprocess

import pytest
from support import BUILD, IS_SANITIZED, ROOT, TESTS, UNPRIVILEGED, Profile, Session
from support import build, needs_root, run, sonde, start, tool

pytestmark = needs_root

RECORD = "sonde record"
# The launcher, and the compiler whose programs it can start.
LAUNCHERS = {
    "srun, Open MPI": ("srun --mpi=pmix", "mpicc.openmpi"),
    "srun, MPICH": ("srun --mpi=pmi2", "mpicc.mpich"),
    "Open MPI": ("mpirun.openmpi --map-by node", "mpicc.openmpi"),
    "MPICH": ("mpirun.mpich", "mpicc.mpich"),
    "Open MPI 5": (f"{ROOT}/build/openmpi5/bin/mpirun --map-by node --bind-to none", None),
    "Intel MPI": (f"{ROOT}/build/impi_rt/bin/mpiexec.hydra", None),
}
SETTINGS = {
    # Over TCP, Debian's MPICH now and then hangs in MPI_Finalize, with or without Sonde.
    "UCX_TLS": "self,sysv",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,tcp",
    # The nodes have their few CPUs in common.
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": 1,
    "TMPDIR": "/dev/shm",
    "ASAN_OPTIONS": "detect_leaks=0",
}


class Cluster:
    def __init__(self, state):
        self.state = state
        namespaces = "--pid --fork --kill-child --mount-proc --net --uts --ipc".split()
        boot = [TESTS / "cluster/boot", ROOT / "build/slurm", state]
        self.process = start("unshare", *namespaces, *boot, root=True, stdin=subprocess.PIPE)
        assert self.process.stdout.readline() == "ready\n", self.process.communicate()[1]

    def login(self, script):
        """Runs a script on the login host, as an ordinary user."""
        inside = f"/proc/{self.process.pid}/ns"
        kinds = {"mount": "mnt", "pid": "pid_for_children", "net": "net", "uts": "uts"}
        enter = ["nsenter", *(f"--{option}={inside}/{name}" for option, name in kinds.items())]
        settings = {
            **SETTINGS,
            "HOME": os.getcwd(),
            "PATH": f"{Session.installed('bin')}:/usr/bin",
            "SLURM_CONF": self.state / "slurm.conf",
        }
        words = [f"{name}={value}" for name, value in settings.items()]
        command = [*UNPRIVILEGED, "env", "-i", "-C", os.getcwd(), *words, "bash", "-ec", script]
        return run(*enter, *command, root=True, timeout=40)

    def batch(self, script, options=""):
        """Runs a job of four tasks on both nodes to its end, and gives its output."""
        pathlib.Path("job.sh").write_text(f"#!/bin/bash -e\n{script}\n")
        submit = f"sbatch -N2 --ntasks-per-node=2 -o log --open-mode=append {options} job.sh"
        self.login(f'{submit}; while [ -n "$(squeue -h)" ]; do sleep 0.2; done')
        return pathlib.Path("log").read_text()


@pytest.fixture(scope="module")
def booted(session):
    state = Session.folder / "slurm"
    state.mkdir()
    cluster = Cluster(state)
    yield cluster
    cluster.process.communicate()


@pytest.fixture
def cluster(booted):
    yield booted
    booted.login("scancel --partition=all")


def launcher(name):
    command, compiler = LAUNCHERS[name]
    if command.startswith("/") and not os.path.exists(command.split()[0]):
        pytest.skip(f"{name} comes from conda-forge, and micromamba is not installed")
    if compiler:
        return command, f"{build('uneven.c', compiler=compiler)} 50"
    return command, f"{build('shares.c')} split 50"


def assert_whole_job(folder, log=""):
    files = [pathlib.Path(folder, f"rank-{rank}.sonde") for rank in range(4)]
    assert sorted(pathlib.Path(folder).glob("*.sonde")) == files, log
    assert {Profile(path).info["host"] for path in files} == {"node1", "node2"}
    assert_reads_whole(folder)


def assert_reads_whole(folder):
    result = sonde("info", "--json", folder)
    info = json.loads(result.stdout)
    assert info["ranks"] == 4 and info["finished"] and "missing" not in result.stderr
    return info


def recordings():
    return sorted(pathlib.Path().glob("*.sonde"))


@pytest.mark.parametrize("name", LAUNCHERS)
def test_each_launch_of_a_batch_job_has_one_folder_with_every_rank(cluster, name):
    command, program = launcher(name)
    stale = "PMI_RANK=0 " if "Open MPI" in name else "OMPI_COMM_WORLD_RANK=0 "
    log = cluster.batch(f"{command} {RECORD} -- {program}\n{stale}{command} {RECORD} -- {program}")
    assert len(recordings()) == 2 and log.count("each rank saves") == 2, log
    for folder in recordings():
        assert_whole_job(folder, log)
        assert all(row["total"] for row in Profile(folder).report("--by", "rank")["rows"])


@pytest.mark.parametrize("name", ["srun, Open MPI", "Open MPI", "MPICH"])
def test_a_launch_from_an_allocation_on_the_login_host(cluster, name):
    command, program = launcher(name)
    log = cluster.login(f"salloc -N2 --ntasks-per-node=2 {command} {RECORD} -- {program}").stderr
    (folder,) = recordings()
    assert_whole_job(folder, log)
    assert Profile(folder).rows("--view", "ranks")["compute"]["max_rank"] == 3


@pytest.mark.parametrize("submit", ["", "srun -n1 "], ids=["from the login host", "from a task"])
def test_a_serial_command_in_a_batch_script_is_a_plain_recording(cluster, submit):
    command = f"{RECORD} -- {build('shares.c')} split 200"
    cluster.login(f"{submit}sbatch --wait -N2 -n4 -o log --wrap '{command}'")
    (path,) = recordings()
    assert path.is_file() and "three_quarters" in pathlib.Path("log").read_text()


@pytest.mark.parametrize("shell", ["salloc -N2 -n4", "srun -N2 -n4 --pty sh"])
def test_an_interactive_shell_records_plainly_and_launches_jobs(cluster, shell):
    typed = f"{RECORD} -o plain true; srun --overlap {RECORD} -o job true; exit"
    pathlib.Path("typed").write_text(f"{typed}\n")
    # `script` ends the input as soon as its own has ended.
    typing = "cat typed; until [ -e done ]; do sleep 0.2; done"
    log = cluster.login(f"({typing}) | SHELL=/bin/sh script -qc '{shell}; touch done' /dev/null")
    assert pathlib.Path("plain").is_file(), log
    assert_whole_job("job", log)


def jobs_in(folder):
    """The last word of each job's command, by the folders that stand for whole jobs."""
    places = [folder, *(path for path in pathlib.Path(folder).iterdir() if path.is_dir())]
    return [assert_reads_whole(place)["command"].split()[-1] for place in places]


def test_later_runs_into_one_place_keep_the_earlier(cluster):
    launches = {"one": "srun", "two": "mpirun.openmpi", "three": "srun"}
    lines = (f"{command} {RECORD} -o out true {word}" for word, command in launches.items())
    cluster.batch("\n".join(lines))
    assert_whole_job("out")
    found = jobs_in("out")
    assert found[0] == "three" and sorted(found[1:]) == ["one", "two"]


@pytest.mark.parametrize("output", ["", "-o out"])
def test_the_tasks_of_a_job_array_lose_nothing(cluster, output):
    # Each rank goes on until all twelve have begun.
    wait = "mktemp begun.XXXXXX; until [ $(ls begun.* | wc -l) = 12 ]; do sleep 0.2; done"
    cluster.batch(f"srun {RECORD} {output} -- sh -c '{wait}' $SLURM_ARRAY_TASK_ID", "--array=1-3")
    found = jobs_in("out") if output else [jobs_in(folder)[0] for folder in recordings()]
    assert set(found) == {"1", "2", "3"}


@pytest.mark.parametrize("name", ["srun, MPICH", "Open MPI", "MPICH"])
@pytest.mark.parametrize("how", ["", "--signal=KILL --full"], ids=["cancelled", "killed"])
def test_a_job_that_is_ended_leaves_every_rank(cluster, name, how):
    command = f"{LAUNCHERS[name][0]} {RECORD} -o out -- {build('shares.c')} split 600000"
    saved = "sonde report --by rank --json out 2>/dev/null | grep -c '\"rank\"'"
    cluster.batch(
        f'{command} &\nuntil [ "$({saved})" = 4 ]; do sleep 0.5; done\n'
        f"scancel {how} $SLURM_JOB_ID; wait"
    )
    rows = Profile("out").report("--by", "rank")["rows"]
    assert sorted(row["rank"] for row in rows if row["total"]) == [0, 1, 2, 3]


PRINT_PEAK = """import os, socket, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"peak on {socket.gethostname()}: {usage.ru_maxrss // 1024} MiB")
sys.exit(status != 0)
"""


def test_merging_across_both_nodes_in_memory_that_grows_slowly(cluster, capsys):
    is_mpich = "libmpich" in run("ldd", Session.installed("bin/sonde-merge-mpi")).stdout
    command = LAUNCHERS["MPICH" if is_mpich else "Open MPI"][0]
    pathlib.Path("peak.py").write_text(PRINT_PEAK)
    most = {}
    for ranks in (16, 160):
        os.mkdir(f"{ranks}")
        for rank in range(ranks):
            tool(BUILD / "tests/make_profile", f"{ranks}/{rank}.sonde", 250000, 200, rank)
            os.chmod(f"{ranks}/{rank}.sonde", 0o644)
        merge = f"python3 peak.py sonde-merge-mpi -o all-{ranks} {ranks}"
        log = cluster.batch(f"{command} {merge}", "--open-mode=truncate")
        peaks = re.findall(r"peak on (\w+): (\d+)", log)
        assert sorted(host for host, _ in peaks) == ["node1", "node1", "node2", "node2"], log
        assert Profile(f"all-{ranks}").info["samples"] == ranks * 250000
        most[ranks] = max(int(size) for _, size in peaks)
        with capsys.disabled():
            print(f"\n{ranks // 4} million samples, MiB:", *map(" ".join, sorted(peaks)), sep="  ")
    assert Profile("all-16").stacks("--by", "rank") == Profile("16").stacks("--by", "rank")
    assert most[160] < 3 * most[16] or IS_SANITIZED
