"""Event names, their encodings, and counters for them."""

import ctypes
import itertools
import json
import os
import pathlib
import random

import pytest
from support import Session, build, needs_root, record, require, run, sonde, sonde_path, x86_only


def encode(events, *options, prefix=(), **settings):
    result = run(
        *prefix, sonde_path(), "events", "--json", *options, "--encode", events, **settings
    )
    return json.loads(result.stdout)["events"] if result.returncode == 0 else result.stderr


def listed(*options):
    return {
        event["name"]: event
        for event in json.loads(sonde("events", "--json", *options).stdout)["events"]
    }


@pytest.mark.parametrize(
    "events, codes, counters",
    [
        ("CPU_CLK_UNHALTED", ["0x530079"], [0]),
        ("INST_RETIRED:u", ["0x5100c0"], [0]),
        ("inst_retired:k:e", ["0x5600c0"], [0]),
        ("UOPS_RETIRED:c=1:i", ["0x1d300c2"], [0]),
        ("L2_LD:M:E:S:I", ["0x530f29"], [0]),
        ("l2_ld:m:e:999", ["0x530c29"], [0]),
        ("BUS_TRAN_ANY:ANY", ["0x532070"], [0]),
        ("BUS_TRAN_ANY", ["0x530070"], [0]),
        ("MUL", ["0x530012"], [1]),
        ("INST_RETIRED;FLOPS", ["0x5300c0", "0x5300c1"], [1, 0]),
    ],
)
def test_p6_encodings(events, codes, counters):
    encoded = encode(events, "--pmu", "P6")
    assert [(event["code"], event["counter"]) for event in encoded] == list(zip(codes, counters))


@pytest.mark.parametrize(
    "events, message",
    [
        ("L2_LD", "needs a unit mask; its unit masks are E, I, M, S"),
        ("BUS_TRAN_ANY:SELF:ANY", "do not combine"),
        ("MUL;DIV", "both need counter 1"),
        ("INST_RETIRED UOPS_RETIRED ITLB_MISS", "need 3 counters"),
        ("L2_LD:X", "no unit mask or modifier 'X'"),
        ("UOPS_RETIRED:c=256", "c=256"),
        ("INST_RETIRD", "the nearest are INST_RETIRED"),
    ],
)
def test_p6_errors(events, message):
    assert message in encode(events, "--pmu", "p6", status=1)


def test_each_p6_model_has_its_own_table():
    assert "MMX_ASSIST" not in listed("--pmu", "ppro") and "MMX_ASSIST" in listed("--pmu", "pii")
    assert encode("pm::L2_LINES_IN:M:ONLY_HW_PREFETCH")[0]["code"] == "0x531824"
    masks = listed("--pmu", "p6", "BUS_TRAN_ANY")["BUS_TRAN_ANY"]["unit_masks"]
    assert [(mask["name"], mask["value"], mask["default"]) for mask in masks] == [
        ("ANY", 32, False),
        ("SELF", 0, True),
    ]
    assert (
        encode("MUL", "--event-file", Session.installed("share/sonde/events/p6.json"))[0]["counter"]
        == 1
    )


@pytest.mark.parametrize("seed", range(3))
def test_counters_are_assigned_whenever_there_is_a_way(seed):
    chooser = random.Random(seed)
    allowed = [chooser.sample(range(5), chooser.randint(1, 3)) for _ in range(12)]
    table = [
        {"EventName": f"E{i}", "EventCode": hex(i + 1), "Counter": ",".join(map(str, counters))}
        for i, counters in enumerate(allowed)
    ]
    pathlib.Path("table.json").write_text(json.dumps(table))
    for _ in range(25):
        chosen = chooser.sample(range(12), chooser.randint(2, 5))
        is_possible = any(
            len(set(way)) == len(way) for way in itertools.product(*(allowed[i] for i in chosen))
        )
        encoded = encode(
            ";".join(f"E{i}" for i in chosen),
            "--event-file",
            "table.json",
            status=0 if is_possible else 1,
        )
        if is_possible:
            counters = [event["counter"] for event in encoded]
            assert len(set(counters)) == len(chosen) and all(
                counter in allowed[i] for counter, i in zip(counters, chosen)
            )


PERFMON = {
    "Header": {"Info": "made up, in Intel's layout"},
    "Events": [
        {
            "EventName": "L2_RQSTS.MISS",
            "EventCode": "0x24",
            "UMask": "0x3F",
            "Counter": "0,1,2,3",
            "CounterMask": "0",
            "BriefDescription": "Misses",
        },
        {
            "EventName": "L2_RQSTS.CODE_RD_HIT",
            "EventCode": "0x24",
            "UMask": "0xc4",
            "Counter": "0,1,2,3",
            "BriefDescription": "Hits",
        },
        {
            "EventName": "UOPS_ISSUED.STALL_CYCLES",
            "EventCode": "0x0E",
            "UMask": "0x01",
            "CounterMask": "1",
            "Invert": "1",
        },
        {
            "EventName": "INST_RETIRED.ANY",
            "EventCode": "0x00",
            "UMask": "0x01",
            "Counter": "Fixed counter 0",
        },
        {
            "EventName": "OCR.DEMAND.L3_MISS",
            "EventCode": "0xB7, 0xBB",
            "UMask": "0x01",
            "MSRIndex": "0x1a6,0x1a7",
            "MSRValue": "0x3FBFC00001",
        },
        {"EventName": "ex_ret_fused_instr", "EventCode": "0x1d0", "UMask": "0"},
        {"MetricName": "IPC", "MetricExpr": "a / b"},
    ],
}


@x86_only
def test_an_event_file_agrees_with_libpfm_on_the_same_events():
    pathlib.Path("new.json").write_bytes(
        b"\xef\xbb\xbf" + json.dumps(PERFMON, indent=1).replace("\n", "\r\n").encode()
    )
    ours = encode(
        "l2_rqsts.miss:u L2_RQSTS:CODE_RD_HIT UOPS_ISSUED.STALL_CYCLES ex_ret_fused_instr",
        "--event-file",
        "new.json",
    )
    theirs = encode(
        "skl::L2_RQSTS:MISS:u skl::L2_RQSTS:CODE_RD_HIT skl::UOPS_ISSUED:STALL_CYCLES "
        "amd64_fam19h_zen3::RETIRED_FUSED_INSTRUCTIONS"
    )
    assert [event["code"] for event in ours] == [event["code"] for event in theirs]
    fixed, offcore = encode("INST_RETIRED.ANY,OCR.DEMAND.L3_MISS", "--event-file", "new.json")
    assert (fixed["fixed"], fixed["counter"]) == (True, 0) and (
        offcore["config"],
        offcore["config1"],
    ) == ("0x1b7", "0x3fbfc00001")


@pytest.mark.parametrize(
    "text, message",
    [
        ("{", "not JSON"),
        ("[]", "has no events"),
        ('[{"EventName": "A", "EventCode": "x"}]', "EventCode of A"),
    ],
)
def test_a_bad_event_file(text, message):
    pathlib.Path("bad.json").write_text(text)
    assert message in sonde("events", "--event-file", "bad.json", status=1).stderr


@x86_only
@pytest.mark.parametrize("pmu", ["skl", "icx", "amd64_fam17h_zen2"])
def test_encodings_for_other_cpus_are_libpfms_own(pmu, monkeypatch):
    monkeypatch.setenv("LIBPFM_ENCODE_INACTIVE", "1")
    library = ctypes.CDLL("libpfm.so.4")
    library.pfm_initialize()
    monkeypatch.delenv("LIBPFM_ENCODE_INACTIVE")
    expected = {}
    for name, event in listed("--pmu", pmu).items():
        typed = (
            f"{pmu}::{name}"
            + "".join(f":{mask['name']}" for mask in event["unit_masks"][-1:])
            + ":u"
        )
        codes, count = ctypes.POINTER(ctypes.c_uint64)(), ctypes.c_int()
        if (
            library.pfm_get_event_encoding(
                typed.encode(), 8, None, None, ctypes.byref(codes), ctypes.byref(count)
            )
            == 0
        ):
            expected[typed] = hex(codes[0])
    assert len(expected) > 40
    assert {event["name"]: event["code"] for event in encode(" ".join(expected))} == expected


def test_the_listing_says_what_works_and_searches():
    require("perf")
    events = listed()
    assert events["page-faults"]["available"] and events["CPUTIME"]["available"]
    assert events["cycles"]["available"] == (
        sonde("stat", "-e", "cycles", "true", status=None).returncode == 0
    )
    assert set(listed("*TLB*misses")) >= {
        "dTLB-load-misses",
        "PAPI_TLB_DM",
    } and "cycles" not in listed("tlb")
    assert not any(event["available"] for event in listed("--pmu", "p6").values())


@pytest.mark.parametrize(
    "events, message",
    [
        ("page-fault", "the nearest are page-faults"),
        ("page-faults:0", "period must be"),
        ("p6::FLOPS", "another CPU's"),
        ("p6::L2_LD", "needs a unit mask"),
        ("nopmu/event=1/", "no PMU named 'nopmu'"),
        ("mem:nowhere", "a breakpoint is"),
        ("page-faults;" * 513, "at most 512"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_event_stops_the_command_before_it_starts(events, message):
    for command in ("record", "stat"):
        result = sonde(command, "-e", events, "echo", "ran", status=125)
        assert message in result.stderr and not result.stdout


def test_an_event_that_the_machine_lacks_is_refused(perf):
    name = next(
        (name for name, event in listed("--pmu", "cache").items() if not event["available"]), None
    )
    if not name:
        pytest.skip("this machine counts every cache event")
    assert "cannot count" in sonde("record", "-e", name, "true", status=125).stderr


def test_256_events_at_once(perf):
    events = json.loads(sonde("stat", "--json", "-e", "minor-faults," * 256, "true").stderr)[
        "events"
    ]
    assert len(events) == 256 and len({event["count"] for event in events}) == 1


def test_a_group_with_the_best_precision(perf):
    profile = record(
        build("shares.c"),
        "faults",
        engine="perf",
        options=["-e", "{page-faults@50,minor-faults@70}:P"],
    )
    assert [metric["name"] for metric in profile.info["metrics"]] == [
        "page-faults:P",
        "minor-faults:P",
    ]
    row = profile.report()["rows"][0]
    assert row["name"] == "touch_pages" and row["metrics"]["minor-faults:P"][
        "self"
    ] == pytest.approx(100000, rel=0.01)
    assert "minor-faults:P" in profile.read("report").splitlines()[4]


TRACING = "/sys/kernel/tracing"


def with_mounts(script):
    return ["unshare", "-m", "sh", "-c", f'{script} && exec "$@"', "sh"]


@needs_root
def test_a_tracepoint_is_counted_and_sampled():
    mounted = with_mounts(f"mountpoint -q {TRACING} || mount -t tracefs none {TRACING}")
    program = [build("shares.c"), "half_in_the_kernel"]
    result = run(
        *mounted,
        sonde_path(),
        "stat",
        "--json",
        "-e",
        "SCHED:sched_process_exec",
        *program,
        root=True,
    )
    assert json.loads(result.stderr)["events"][0]["count"] == 1
    run(
        *mounted,
        sonde_path(),
        "record",
        "-o",
        "out.sonde",
        "-e",
        "raw_syscalls:sys_enter@10",
        *program,
        root=True,
    )
    assert "read_zeroes" in sonde("report", "out.sonde", root=True).stdout


def make_hybrid_tree():
    """Two types of core that are really the kernel's software PMU, so that they can count."""
    files = {
        "type": "1",
        "format/event": "config:0-7,32-35",
        "format/umask": "config:8-15",
        "format/edge": "config:18",
        "format/ldlat": "config1:0-15",
        "events/touches": "event=0x2",
    }
    cpus = sorted(os.sched_getaffinity(0))
    for pmu, kind, served in (("cpu_core", "4", cpus[:1]), ("cpu_atom", "10", cpus[1:])):
        for tree, own in (("real", {"type": kind}), ("soft", {})):
            for name, text in {**files, **own, "cpus": ",".join(map(str, served))}.items():
                path = pathlib.Path(tree, pmu, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text + "\n")


@needs_root
def test_a_hybrid_cpu_has_each_event_on_every_type_of_core():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("it takes two CPUs")
    make_hybrid_tree()
    real = with_mounts("mount --bind real /sys/bus/event_source/devices")
    cycles, raw, terms = encode(
        "instructions r1c2 CPU_CORE/event=0x1c2, umask=3,edge,ldlat=30/u", prefix=real, root=True
    )
    assert [(code["type"], code["config"]) for code in cycles["codes"]] == [
        (0, "0xa00000001"),
        (0, "0x400000001"),
    ]
    assert [(code["type"], code["config"]) for code in raw["codes"]] == [
        (10, "0x1c2"),
        (4, "0x1c2"),
    ]
    assert (terms["type"], terms["config"], terms["config1"]) == (4, "0x1000403c2", "0x1e")
    assert "does not fit" in encode("cpu_core/umask=256/", prefix=real, root=True, status=1)

    soft = with_mounts("mount --bind soft /sys/bus/event_source/devices")
    both = [
        "sh",
        "-c",
        "; ".join(
            f"taskset -c {cpu} {build('shares.c')} faults"
            for cpu in sorted(os.sched_getaffinity(0))[:2]
        ),
    ]
    run(
        *soft,
        sonde_path(),
        "record",
        "-o",
        "out.sonde",
        "-e",
        "touches@100,cpu_atom/touches/@100",
        *both,
        root=True,
    )
    totals = [
        metric["total"]
        for metric in json.loads(sonde("info", "--json", "out.sonde", root=True).stdout)["metrics"]
    ]
    assert totals == [pytest.approx(200000, rel=0.01), pytest.approx(100000, rel=0.01)]


@needs_root
@x86_only
def test_libpfms_uncore_events_are_counted_on_their_pmus_cpus():
    for channel in range(2):
        folder = pathlib.Path(f"pmus/uncore_imc_{channel}")
        folder.mkdir(parents=True)
        (folder / "type").write_text(f"{20 + channel}\n")
        (folder / "cpumask").write_text("0,28\n")
    every, first = encode(
        "UNC_M_CAS_COUNT:RD skx_unc_imc0::UNC_M_CAS_COUNT:RD",
        prefix=with_mounts(
            "mount --bind pmus /sys/bus/event_source/devices && mount --bind pmus /sys/devices"
        ),
        env={"LIBPFM_FORCE_PMU": "skx_unc_imc0"},
        root=True,
    )
    codes = [{"type": kind, "config": "0x304", "cpus": "0,28"} for kind in (20, 21)]
    assert (every["codes"], first["codes"]) == (codes, codes[:1])
