"""Hardware counters, whole-machine targets and AArch64.

Each command runs in the AArch64 guest, which `./dev test --arm64` sets up. Those on counters also
run on the host if it has a PMU.
"""

import functools
import json
import os
import pathlib
import re
import shlex
import tempfile

import guest
import pytest
from support import ROOT, Profile, Session, build, has_run, require, run, statistical

INSTRUCTIONS = 400000000
TWELVE = ",".join(["instructions:u"] * 12)
TWELVE_NAMES = ",".join(f"cycles:{'u' * (i + 1)}@4000037" for i in range(12))
ENGINES = ["perf", "preload"]

PROGRAMS = {
    "counted": ["counted.c", "-static"],
    "dynamic": ["counted.c"],
    "shares": ["shares.c"],
    "waits": ["waits.c"],
    "heap": ["heap.c"],
    "transfers": ["transfers.c", f"-I{ROOT}/include"],
    "harm": ["harm.c", "-Wl,-z,now"],
    "stacks": ["stacks.c", "frames_aarch64.S", "-fno-builtin-labs", "-fomit-frame-pointer"],
    "signed": ["stacks.c", "frames_aarch64.S", "-mbranch-protection=standard"],
    "tableless": [
        "stacks.c",
        "frames_aarch64.S",
        "-g0",
        "-fno-asynchronous-unwind-tables",
        "-fno-unwind-tables",
        "-fomit-frame-pointer",
    ],
}

ON_COUNTERS = {
    "count": (
        f"sonde stat --json -o count -e '{{instructions:u,cycles:u}}' "
        f"counted loops {INSTRUCTIONS}"
    ),
    "multiplexed": f"sonde stat --json -o multiplexed -e {TWELVE} counted loops {INSTRUCTIONS * 3}",
    "usual": f"sonde stat -d -o usual counted loops {INSTRUCTIONS // 10}",
    "ipc": f"sonde stat --json -o ipc -e {TWELVE} -M ipc,cpi counted loops {INSTRUCTIONS}",
    "by-cpu": f"sonde stat --json -o by-cpu --by cpu -e {TWELVE} counted loops {INSTRUCTIONS}",
    "derived": (
        f"sonde record -o derived -e cycles:u@199999,instructions:u@200003 "
        f"dynamic loops {INSTRUCTIONS // 2}"
    ),
    "scaled": f"sonde record -o scaled -e {TWELVE_NAMES} dynamic loops {INSTRUCTIONS * 3}",
    **{
        f"cycles-{engine}": (
            f"sonde record --engine {engine} -o cycles-{engine} "
            f"-e CPUTIME,PAPI_TOT_CYC:u:999983 dynamic loops {INSTRUCTIONS}"
        )
        for engine in ENGINES
    },
}

STACKS = {
    "stacks recursion 100": ["main", "recursion", *["recurse"] * 100, "spin"],
    "signed recursion 3": ["main", "recursion", "recurse", "recurse", "recurse", "spin"],
    "tableless recursion 3": ["main", "recursion", "recurse", "recurse", "recurse", "spin"],
    "stacks nested_handlers": ["interrupted", ..., "outer_handler", ..., "inner_handler", "spin"],
    "stacks first_byte": ["main", "first_byte", "traps_at_once", ..., "ends_program", "spin"],
    "stacks no_return": ["main", "no_return", "ends_in_call", "ends_program", "spin"],
    "stacks realigned": ["main", "realigned", "aligned_beside_array", "spin"],
    "stacks calls_through_stub": ["main", "calls_through_stub", "labs@plt"],
}
HARMLESS = [
    "waits",
    "uses_every_signal",
    "small_alternate_stack",
    "own_environments",
    "blocks_signals",
]


PYTHON_SCRIPT = """
import time
def inner(n): return sum(range(n))
def outer(): return sorted([100000] * 30, key=inner)
def naps(): time.sleep(0.1)
outer(); naps()
"""


# Twelve different events, for a PMU with seven counters. Each cycle is one instruction there.
COUNTS = [
    f"{name}{level}"
    for name in ("instructions", "r8", "inst_retired", "cycles", "r11", "cpu_cycles")
    for level in ("", ":u")
]
METRICS = [
    *({"MetricName": f"m{i}", "MetricExpr": f"{COUNTS[i]} / {COUNTS[i + 6]}"} for i in range(6)),
    {"MetricName": "all", "MetricExpr": f"({' + '.join(COUNTS)}) / 12"},
]
# Two memory channels that are really the kernel's CPU clock.
CHANNELS = [
    *(
        f"mkdir -p /tmp/pmus/uncore_imc_{i}/events; (cd /tmp/pmus/uncore_imc_{i}; echo 1 > type; "
        "echo 0 > cpumask; cd events; echo config=0 > cas_count_read; "
        "echo 1e-9 > cas_count_read.scale; echo MiB > cas_count_read.unit)"
        for i in range(2)
    ),
    "mount --bind /tmp/pmus /sys/bus/event_source/devices",
    "sonde stat --json -o channels -a -e cas_count_read --duration 0.1",
    "umount /sys/bus/event_source/devices",
]


def recording(engine, command, options=""):
    name = f"{engine}-{command.replace(' ', '-')}"
    return f"sonde record -q --engine {engine} {options} -o {name} {command} > {name}.out"


SCRIPT = [
    "su user -c 'sonde record -o denied shares split 100' 2> denied.out",
    *ON_COUNTERS.values(),
    *(
        recording(engine, command, "-e CPUTIME:u")
        for engine in ENGINES
        for command in [*STACKS, "stacks without_tables", "stacks wrong_tables", "stacks fibers"]
    ),
    *(recording(engine, "waits spin_sleep_lock 20", "--wall") for engine in ENGINES),
    *(recording(engine, "waits holds_a_lock", "--wall") for engine in ENGINES),
    *(recording("preload", f"harm {scenario}") for scenario in HARMLESS),
    recording("hybrid", "shares half_in_the_kernel", "-e CPUTIME:u"),
    recording("auto", "heap small", "--memory"),
    recording("auto", "transfers system_calls", "--io"),
    recording("auto", "transfers streams", "--io"),
    f"echo '{PYTHON_SCRIPT}' > script.py",
    recording("auto", "python3.11 script.py", "--wall"),
    "sonde events --json > events",
    f"echo '{json.dumps(METRICS)}' > metrics.json",
    "sonde stat --json -o grouped --metric-file metrics.json -M m0,m1,m2,m3,m4,m5,all "
    f"counted loops {INSTRUCTIONS}",
    *CHANNELS,
    "LD_PRELOAD=/sonde/lib/libhpcrun-flat.so HPCRUN_OUTPUT_PATH=flat dynamic loops 100000000",
    "echo +cpu > /sys/fs/cgroup/cgroup.subtree_control; mkdir /sys/fs/cgroup/box",
    "sh -c 'echo $$ > /sys/fs/cgroup/box/cgroup.procs; exec shares split 100000' &",
    "dynamic loops 100000000000 &",
    "sleep 0.1",
    "sonde record -o machine -a -e cycles@999983 --duration 0.3",
    "sonde record -o cgroup --cgroup box --duration 0.3",
    "sonde stat --json -o cpus -C 0 --by cpu -e cycles,CPUTIME,sched:sched_switch --duration 0.2",
    "kill %1 %2 || killall shares dynamic",
]


@functools.cache
def from_guest():
    if not os.environ.get("SONDE_ARM64"):
        pytest.skip("the AArch64 guest runs under ./dev test --arm64")
    return guest.run_in_guest(PROGRAMS, "set -x\n" + "\n".join(SCRIPT) + "\n")


@functools.cache
def from_host():
    require("counters")
    folder = pathlib.Path(tempfile.mkdtemp(dir=Session.folder))
    folder.chmod(0o777)
    paths = {
        "sonde": Session.installed("bin/sonde"),
        "counted": build("counted.c", "-static"),
        "dynamic": build("counted.c"),
    }
    for command in ON_COUNTERS.values():
        run(*(paths.get(word, word) for word in shlex.split(command)), cwd=folder)
    return folder


@pytest.fixture(params=[from_guest, from_host], ids=["guest", "host"])
def results(request):
    return request.param()


def profile_in(folder, name):
    assert (folder / name).exists(), (folder / "log").read_text()
    return Profile(folder / name, root=True)


def guest_profile(engine, command):
    return profile_in(from_guest(), f"{engine}-{command.replace(' ', '-')}")


def test_a_loop_of_known_length_counts_within_a_thousandth(results):
    instructions, cycles = json.loads((results / "count").read_text())["events"]
    assert instructions["count"] == pytest.approx(INSTRUCTIONS, rel=0.001)
    assert instructions["ipc"] == pytest.approx(instructions["count"] / cycles["count"])


@statistical
def test_twelve_multiplexed_events_scale_within_two_percent(results):
    events = json.loads((results / "multiplexed").read_text())["events"]
    assert [event["count"] for event in events] == [pytest.approx(INSTRUCTIONS * 3, rel=0.02)] * 12
    assert any(event["running"] < 0.9 for event in events)


@statistical
def test_multiplexed_samples_are_scaled_and_shown_as_such(results):
    profile = profile_in(results, "scaled")
    totals = [metric["total"] for metric in profile.info["metrics"]]
    assert totals == [pytest.approx(totals[0], rel=0.05)] * 12
    assert "scaled up" in profile.read("info")


@statistical
@pytest.mark.parametrize("engine", ENGINES)
def test_cycle_samples_split_three_to_one(results, engine):
    profile = profile_in(results, f"cycles-{engine}")
    metric = ("--metric", "PAPI_TOT_CYC:u")
    assert profile.cost("longer", *metric) / profile.total(*metric) == pytest.approx(0.75, abs=0.04)
    profile.assert_rooted("main", "loops", "longer", options=metric)


def test_the_usual_counts_have_their_ratios(results):
    text = (results / "usual").read_text()
    assert re.search(r"cycles .* GHz.*\n.*instructions .*\d instructions a cycle", text)


def test_a_metrics_events_take_their_turns_together(results):
    result = json.loads((results / "ipc").read_text())
    (instructions, cycles), (ipc, cpi) = result["events"][12:], result["metrics"]
    assert ipc["value"] == pytest.approx(instructions["count"] / cycles["count"])
    assert ipc["value"] * cpi["value"] == pytest.approx(1)
    assert ipc["together"] and 0 < ipc["running"] < 0.95


@statistical
def test_counts_by_cpu_are_scaled_for_multiplexing_too(results):
    events = json.loads((results / "by-cpu").read_text())["events"]
    assert sum(event["count"] for event in events) == pytest.approx(INSTRUCTIONS * 12, rel=0.02)
    assert any(event["running"] < 0.9 for event in events)


@statistical
def test_metrics_get_groups_that_the_driver_runs():
    result = json.loads((from_guest() / "grouped").read_text())
    *ratios, mean = result["metrics"]
    assert len(result["events"]) == 12
    assert all(ratio["together"] and 0 < ratio["running"] < 1 for ratio in ratios)
    assert [ratio["value"] for ratio in ratios] == [pytest.approx(1, rel=0.001)] * 6
    assert not mean["together"] and mean["value"] == pytest.approx(INSTRUCTIONS, rel=0.03)


@statistical
@pytest.mark.parametrize("by", ["function", "loop"])
def test_ipc_by_function_and_loop(by):
    row = profile_in(from_guest(), "derived").report("--by", by, "--derive", "ipc")["rows"][0]
    assert row["derived"]["ipc"]["self"] == pytest.approx(1, rel=0.02)


def test_memory_channels_are_added_up_and_scaled():
    result = json.loads((from_guest() / "channels").read_text())
    (event,) = result["events"]
    assert event["unit"] == "MiB"
    assert event["count"] == pytest.approx(2 * result["elapsed"], rel=0.05)


def test_frames_with_sve_vectors():
    if not os.environ.get("SONDE_ARM64"):
        pytest.skip("the AArch64 guest runs under ./dev test --arm64")
    folder = guest.run_in_guest(
        {"vectors": ["vectors.c", "-march=armv8.2-a+sve", "-fomit-frame-pointer"]},
        "\n".join(recording(engine, "vectors holds_vector", "-e CPUTIME:u") for engine in ENGINES),
        cpu="max,pauth=off",
    )
    for engine in ENGINES:
        profile = profile_in(folder, f"{engine}-vectors-holds_vector")
        profile.assert_rooted("main", "holds_vector", "uses_vector", "spin")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("command", STACKS)
def test_stacks_on_aarch64(engine, command):
    guest_profile(engine, command).assert_rooted(*STACKS[command])


@statistical
@pytest.mark.parametrize("engine", ENGINES)
def test_odd_frames_on_aarch64(engine):
    for chain in (["bare_leaf"], ["pushing_leaf"], ["bare_caller", "spin"]):
        guest_profile(engine, "stacks without_tables").assert_rooted(
            "main", "without_tables", *chain
        )
    assert guest_profile(engine, "stacks wrong_tables").cost("innocent_neighbour") == 0
    fibers = guest_profile(engine, "stacks fibers")
    assert {stack[1:3] for stack in fibers.through("spin")} == {("fiber", "spin")}
    # The kernel stops copying a few words short of the guard page.
    assert engine == "perf" or fibers.cost("[truncated]") < 10000


@statistical
@pytest.mark.parametrize("engine", ENGINES)
def test_waits_on_aarch64(engine):
    profile = guest_profile(engine, "waits spin_sleep_lock 20")
    printed = profile.path.with_suffix(".out").read_text().split()
    lengths = [float(word) * 1000 for word in printed[:3]]
    for name, length in zip(["does_spin", "does_sleep", "[off-cpu: lock]"], lengths, strict=True):
        assert profile.cost(name, "--thread", "subject") == pytest.approx(length, rel=0.15)
    held = guest_profile(engine, "waits holds_a_lock")
    assert all(
        has_run(stack, ["wants_the_lock", ..., "[off-cpu: lock]"])
        for stack in held.through("[off-cpu: lock]")
    )


@statistical
@pytest.mark.parametrize("scenario", HARMLESS)
def test_no_harm_on_aarch64(scenario):
    profile = guest_profile("preload", f"harm {scenario}")
    assert profile.info["exit_status"] == 0 and profile.cost("spin") > 50000


def test_debians_default_setting_leads_to_the_preload_engine():
    assert re.search(
        r"perf_event_paranoid is 3.*preload", (from_guest() / "denied.out").read_text()
    )
    profile_in(from_guest(), "denied").assert_rooted("heavy", "three_quarters")


def test_the_guests_events_are_listed_and_hpcrun_flat_takes_cycles():
    events = {
        event["name"]: event["available"]
        for event in json.loads((from_guest() / "events").read_text())["events"]
    }
    assert (
        events["cycles"]
        and events["sched:sched_switch"]
        and any(name.endswith("/inst_retired/") and works for name, works in events.items())
    )
    (flat,) = (from_guest() / "flat").glob("*.hpcrun-flat.*")
    assert b"PAPI_TOT_CYC" in flat.read_bytes()


@statistical
def test_the_whole_machine():
    profile = profile_in(from_guest(), "machine")
    profile.assert_rooted("main", "split", "heavy", "three_quarters")
    profile.assert_rooted("main", "loops", "longer")
    assert profile.rows("--by", "process")["shares split 100000"]["self"] > profile.total() / 4


@statistical
def test_a_cgroup_and_a_cpu_list():
    profile = profile_in(from_guest(), "cgroup")
    assert profile.cost("three_quarters") > 50000 and profile.cost("longer") == 0
    cycles, time, switches = json.loads((from_guest() / "cpus").read_text())["events"]
    assert (
        cycles["cpu"] == 0
        and cycles["count"] == pytest.approx(time["count"] * 1000, rel=0.02)
        and switches["count"] > 5
    )


@statistical
def test_the_hybrid_engine_on_aarch64():
    profile = guest_profile("hybrid", "shares half_in_the_kernel")
    profile.assert_rooted("main", "half_in_the_kernel", "spin")
    system_time = "read_zeroes" if guest.library_samples_system_time() else "[kernel]"
    assert profile.cost(system_time) == pytest.approx(profile.total() / 2, rel=0.15)


def test_memory_and_io_on_aarch64():
    heap = guest_profile("auto", "heap small")
    assert heap.cost("leak", "--metric", "unfreed-bytes") == 100333
    assert heap.cost("spike", "--metric", "peak-bytes") == 5000000
    calls = guest_profile("auto", "transfers system_calls")
    assert calls.cost("by_write", "--metric", "written-bytes") == 101000
    stdio = guest_profile("auto", "transfers streams")
    assert stdio.cost("by_putc", "--metric", "written-bytes") == 50000


def test_python_on_aarch64():
    profile = guest_profile("auto", "python3.11 script.py")
    assert profile.cost("inner") > 0.9 * profile.cost("outer") > 10000
    assert all(
        has_run(stack, ["<module>", "outer", ..., "inner"]) for stack in profile.through("inner")
    )
    assert profile.cost("naps") == pytest.approx(100000, rel=0.1)
