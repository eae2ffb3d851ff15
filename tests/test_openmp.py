"""OpenMP with GCC's runtime and LLVM's, both stripped: workers' callers, waits and efficiency."""

import json
import pathlib

import pytest
from support import PROGRAMS, build, has_run, record, sonde, sonde_path, statistical

TEAM = "[openmp: workers inferred]"
NO_CALLER = "[openmp: unknown caller]"
COMPILERS = {"libgomp": "gcc", "libomp": "clang"}
# A test that many threads share few CPUs with would take long if they spun.
SLEEPING = {"OMP_WAIT_POLICY": "passive"}
CPU = ("--metric", "cpu-time")


@pytest.fixture(params=COMPILERS)
def compiler(request):
    return COMPILERS[request.param]


def program(compiler, *flags):
    return build("regions.c", "-fopenmp", "-foptimize-sibling-calls", *flags, compiler=compiler)


def waiting(policy):
    """A thread that spins by yielding gets no samples while it shares a CPU."""
    return {"OMP_WAIT_POLICY": policy, "KMP_USE_YIELD": 0}


def place(label, source="regions.c"):
    lines = (PROGRAMS / source).read_text().splitlines()
    return f"{source}:{1 + next(i for i, line in enumerate(lines) if f'/* {label} */' in line)}"


def region(parent):
    return f"region in {parent} at {place(parent)}"


def cost_of(profile, *chain, options=CPU):
    return sum(cost for stack, cost in profile.stacks(*options).items() if has_run(stack, chain))


def assert_under(profile, function, *chain, share):
    """So much of a function's time is under the chain, and the rest is marked as unknown."""
    stacks = profile.through(function, *CPU)
    for stack in stacks:
        assert has_run(stack, [*chain, function]) or NO_CALLER in stack, stack
    assert cost_of(profile, *chain, function) >= share * sum(stacks.values())


@pytest.mark.parametrize("policy", ["active", "passive"])
@statistical
def test_regions_and_waits_read_as_they_were_written(compiler, policy):
    profile = record(program(compiler), "phases", options=["--wall"], env=waiting(policy))
    wall = ("--metric", "wall-time")
    for chain, work in (
        (["phases", TEAM, region("lopsided"), ..., "compute"], 240000),
        (["phases", "meeting", TEAM, region("meeting"), ..., "compute"], 140000),
        (["phases", "contended", TEAM, region("contended"), "guarded"], 80000),
    ):
        assert cost_of(profile, *chain) == pytest.approx(work, rel=0.2)
    # A wait lasts at least as long as the work that it waits for; on a busy machine, longer.
    assert cost_of(profile, region("lopsided"), "[openmp: barrier]", options=wall) > 80000
    assert cost_of(profile, region("meeting"), "[openmp: barrier]", options=wall) > 50000
    assert cost_of(profile, region("contended"), "[openmp: lock]", options=wall) > 40000
    assert cost_of(profile, "[openmp: idle]", options=wall) > 30000

    efficiency = profile.report("--view", "ranks", *wall)["efficiency"]
    assert efficiency["threads"] == 2
    assert efficiency["computing"] + sum(efficiency["lost"].values()) == pytest.approx(
        efficiency["capacity"], rel=0.001
    )
    lost = {(row["loss"], row["name"]): row["lost"] for row in efficiency["causes"]}
    assert lost["serial", "prepare"] > 30000 and lost["locks", region("contended")] > 40000
    assert lost["uneven", region("lopsided")] > 80000 and lost["uneven", region("meeting")] > 50000
    assert not {name for _, name in lost} & {"_start", "clone3", "start_thread"}


@pytest.mark.parametrize("policy", ["active", "passive"])
@statistical
def test_waits_agree_with_ompt(policy):
    traced = program("clang", "ompt_clock.c", "-rdynamic")
    profile = record(traced, "phases", options=["--wall"], env=waiting(policy))
    told = json.loads(profile.result.stdout)
    # Each end of a wait is known to within the time between two samples of its thread, which
    # waiting for a CPU draws out. Time with no stack may be anyone's.
    stacks = profile.stacks("--metric", "wall-time")
    slack = 0.03 * sum(stacks.values())
    slack += sum(cost for stack, cost in stacks.items() if stack[0] in ("[kernel]", "[unsampled]"))
    slack += sum(cost for stack, cost in stacks.items() if stack[-1] == "[off-cpu: runnable]") / 4
    for kind, microseconds in told.items():
        seen = profile.cost(f"[openmp: {kind}]", "--metric", "wall-time")
        assert seen == pytest.approx(microseconds, abs=slack), kind


@pytest.mark.parametrize("microseconds", [100, 100000])
@statistical
def test_a_region_with_two_callers_is_never_put_under_the_wrong_one(compiler, microseconds):
    profile = record(program(compiler), "two_callers", microseconds, 300, env=SLEEPING)
    whole = profile.cost("for_first") + profile.cost("for_second")
    right = cost_of(profile, "first_caller", ..., "for_first")
    right += cost_of(profile, "second_caller", ..., "for_second")
    wrong = cost_of(profile, "first_caller", ..., "for_second")
    wrong += cost_of(profile, "second_caller", ..., "for_first")
    unknown = cost_of(profile, "two_callers", NO_CALLER, region("shared"))
    # In short regions, going by the nearest sample would get 19% wrong.
    assert wrong < 0.08 * whole
    if microseconds == 100:
        assert unknown > 0.25 * whole
    else:
        assert right > 0.85 * whole


@statistical
def test_workers_of_two_teams_in_one_region_are_left_alone(compiler):
    profile = record(program(compiler), "two_teams", env=SLEEPING)
    assert not cost_of(profile, "first_caller", ..., "for_second")
    assert not cost_of(profile, "second_caller", ..., "for_first")
    assert cost_of(profile, NO_CALLER, region("shared")) > 0.25 * profile.cost(region("shared"))


@statistical
def test_nested_regions(compiler):
    profile = record(program(compiler), "nested", env=SLEEPING)
    chain = ["main", "nested", TEAM, region("nested"), "inner", TEAM, region("inner")]
    assert_under(profile, "compute", *chain, share=0.9)


@statistical
def test_a_task_at_a_barrier_is_work(compiler):
    profile = record(program(compiler), "tasks", env=SLEEPING)
    task = f"task {'in tasks ' if compiler == 'gcc' else ''}at {place('task')}"
    assert_under(profile, "compute", "main", "tasks", TEAM, ..., task, share=0.85)
    assert not cost_of(profile, "[openmp: barrier]", ..., "compute")


@pytest.mark.parametrize("flags", [["-O0"], ["-g0"]])
@statistical
def test_other_builds(compiler, flags):
    profile = record(program(compiler, *flags), "two_callers", 30000, 0, env=SLEEPING)
    for stack in profile.through("for_first"):
        name = stack[stack.index("for_first") - 1]
        assert name.startswith("region in shared at ") and stack.count(name) == 1
        assert "-g0" in flags or name == region("shared")


@statistical
def test_cpp_members_and_templates(compiler):
    built = build("regions.cpp", "-fopenmp", compiler={"gcc": "g++", "clang": "clang++"}[compiler])
    profile = record(built, env=SLEEPING)
    name = "region in grid::Solver<…>::relax at " + place("relax", "regions.cpp")
    assert name in profile.read("report", "--view", "top-down")
    assert profile.total("--focus", "^main$") > 0.9 * profile.total("--focus", "relax")
    assert len(profile.report("--by", "thread", "--focus", "^main$")["rows"]) == 2


@statistical
def test_a_region_is_a_function_to_every_command():
    before = record(program("gcc"), "two_callers", 30000, 0, env=SLEEPING, name="before.sonde")
    assert "work(rounds)" in before.read("annotate", "region in shared")
    assert "call" in before.read("annotate", "--asm", "region in shared")
    # The same source, with every line one further down.
    moved = pathlib.Path("regions.c").resolve()
    moved.write_text("\n" + (PROGRAMS / "regions.c").read_text())
    rebuilt = build(moved, "-fopenmp", f"-I{PROGRAMS}")
    after = record(rebuilt, "two_callers", 30000, 0, env=SLEEPING, name="after.sonde")
    rows = json.loads(sonde("diff", "--json", "--total", before.path, after.path).stdout)["rows"]
    assert len([row for row in rows if row["name"].startswith("region in shared")]) == 1


def test_the_live_view_names_regions(terminal, perf):
    terminal.type(f"{sonde_path()} top {program('gcc')} nested; echo status $?", "Enter")
    terminal.wait_for(rf"ENDED(.|\n)*compute +{region('inner')}")
    terminal.type("q")
    terminal.wait_for("status 0")
