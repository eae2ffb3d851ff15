"""The viewer, in a real browser."""

import base64
import gzip
import json
import os
import pathlib
import re
import shutil

import pytest
from support import BUILD, PROGRAMS, ROOT, TESTS, build, record, sonde, statistical, tool

READY = 'await page.waitForSelector("[data-ready]");'
TABLE = """page.$$eval("#table tbody tr", (rows) => rows.map((row) => [
    row.querySelector(".name").title,
    ...[...row.querySelectorAll(".figure")].map((cell) => +cell.dataset.value)]))"""


def browse(script, page="page.html"):
    seen = json.loads(tool("node", TESTS / "browser.js", page, script))
    assert seen["errors"] == [] and seen["requests"] == []
    return seen.get("result")


def view(*words):
    return sonde("view", "-o", "page.html", *words).stderr


def unpacked(data):
    return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data


def payload():
    text = re.search(r'id="payload"[^>]*>([^<]*)', pathlib.Path("page.html").read_text())[1]
    return gzip.decompress(base64.b64decode(text))


def record_copy():
    for name in ("loops.c", "common.h"):
        shutil.copy(PROGRAMS / name, name)
    tool("gcc", "-O2", "-g", "-D_GNU_SOURCE", os.path.abspath("loops.c"), "-o", "app")
    return record("./app")


def test_its_numbers_are_those_of_the_report():
    profile = record(build("shares.c"), "recursion", options=["--wall"])
    view(profile.path)
    flat, bottom_up, hot = browse(
        f"""{READY} await page.click("#view-flat"); const flat = await {TABLE};
        await page.keyboard.press("4"); const up = await {TABLE};
        await page.keyboard.press("3"); await page.click("#hot");
        return [flat, up, await page.textContent("#about h2")];"""
    )
    rows = [row for row in profile.report()["rows"] if row["total"]]
    assert sorted(flat) == sorted(
        [row["name"], row["self"], row["total"]]
        + [cost for name in ("cpu-time", "caused-wait") for cost in row["metrics"][name].values()]
        for row in rows
    )
    assert sorted(row[:2] for row in bottom_up) == sorted(
        [row["name"], row["self"]] for row in rows if row["self"]
    )
    assert hot == profile.report("--view", "hot-path")["rows"][-1]["name"]


def test_it_agrees_with_the_commands_on_every_stored_profile():
    names = ["perf", "preload", "wall", "two-metrics", "ranks", "unfinished"]
    for name in names:
        shutil.copy(TESTS / f"stored/{name}.profile", name)
    # The options, the fragment of the page's address, and the filter that does the same.
    cases = [([name], "", []) for name in names] + [
        (["perf", "preload", "ranks"], "", []),
        (["--loops", "--hide", "^mix$", "preload"], "", []),
        (["--no-inline", "--focus", "worker", "wall"], "", []),
        (["--metric", "page-faults", "two-metrics"], "", []),
        (["--time", "0.03:0.09", "wall"], "", []),
        (["wall"], "&range=10.20", ["--time", "0.04:0.08"]),
        (["ranks"], "&range=2.9", ["--time", "0.008:0.036"]),
    ]
    pages, expected = [], []
    for number, (words, fragment, same_filter) in enumerate(cases):
        sonde("view", "-o", f"{number}.html", *words)
        pages.append(f"{number}.html#view=flat{fragment}")
        rows = json.loads(sonde("report", "--json", *same_filter, *words).stdout)["rows"]
        expected.append(sorted([r["name"], r["self"], r["total"]] for r in rows if r["total"]))
    view("--diff", "perf", "preload")
    *tables, compared = browse(
        f"""const tables = [];
        for (const name of {json.dumps([*pages, "page.html#view=flat"])}) {{
            await page.goto(new URL(name, page.url()).href); {READY} tables.push(await {TABLE});
        }}
        return tables;"""
    )
    for case, table, rows in zip(cases, tables, expected, strict=True):
        assert sorted(row[:3] for row in table) == rows, case
    rows = json.loads(sonde("diff", "--json", "--min-share", 0, "perf", "preload").stdout)["rows"]
    assert sorted([row[0], *row[2:]] for row in compared if any(row[2:])) == sorted(
        [row["name"], row["before"], row["after"]] for row in rows if row["before"] or row["after"]
    )


def test_zoom_search_keys_and_history():
    pathlib.Path("stacks").write_text("main;parse;lex 60\nmain;parse 15\nmain;emit;lex 25\n")
    view("stacks")
    selected, zoomed, back, by_keys, matched, callers = browse(
        f"""{READY} const position = {{x: 100, y: 2.5 * 19}};
        await page.dblclick("#flame", {{position}});
        const seen = [await page.textContent("#about h2"), await page.evaluate("location.hash")];
        await page.goBack();
        seen.push(await page.evaluate("location.hash"));
        await page.focus("#flame-scroll"); await page.keyboard.press("ArrowRight");
        seen.push(await page.textContent("#about h2"));
        await page.keyboard.press("/"); await page.keyboard.type("LEX");
        seen.push(await page.textContent("#matched"));
        await page.click(".neighbour >> text=lex");
        await page.click("#view-inverted"); await page.click("#theme");
        await page.setViewportSize({{width: 400, height: 700}});
        return [...seen, await page.locator(".neighbour").allTextContents()];"""
    )
    assert (selected, by_keys, matched) == ("parse", "emit", "85.0% matched")
    assert "zoom=" in zoomed and "zoom=" not in back
    assert callers == ["70.6%parse", "29.4%emit"]


def test_the_timeline_narrows_the_other_views():
    profile = record(build("shares.c"), "threads")
    view(profile.path)
    (tid,) = [
        row["tid"] for row in profile.report("--by", "thread")["rows"] if row["name"] == "calm"
    ]
    of_thread, address, of_range = browse(
        f"""{READY} await page.click("#view-flat");
        const box = await page.locator("#timeline").boundingBox();
        await page.mouse.click(box.x + 20, box.y + box.height - 7); const rows = await {TABLE};
        await page.click("#reset");
        await page.mouse.move(box.x + 400, box.y + 20); await page.mouse.down();
        await page.mouse.move(box.x + 800, box.y + 20); await page.mouse.up();
        return [rows, await page.evaluate("location.hash"), await {TABLE}];"""
    )
    assert sum(row[1] for row in of_thread) == profile.total("--thread", tid)
    span = int(re.search(rb'"bucketSpan":(\d+)', payload())[1])
    first, last = (
        int(bucket) * span for bucket in re.search(r"range=(\d+)\.(\d+)", address).groups()
    )
    expected = profile.cost("spin", "--time", f"{first}us:{last}us")
    assert next(row[2] for row in of_range if row[0] == "spin") == expected


@statistical
def test_source_and_instructions_have_heat():
    profile = record_copy()
    assert "loops.c" in view(profile.path)
    rows = browse(
        f"""{READY} await page.click("#view-flat"); await page.click("#table >> text=nest");
        return page.locator("#code tr").allTextContents();"""
    )
    expected = 100 * profile.cost("callee") / profile.total()
    for text in ("/* real call */", "call callee"):
        (row,) = [row for row in rows if text in row]
        assert float(re.findall(r"([\d.]+)%", row)[-1]) == pytest.approx(expected, abs=1), row


def test_only_source_that_the_recording_saw_goes_in():
    profile = record_copy()
    view(profile.path)
    assert b"/* body */" in payload()
    view("--no-source", profile.path)
    assert b"/* body */" not in payload() and b"imul" not in payload()
    # A file from elsewhere may name any path, and has no fingerprint to show for it.
    profile.read("export", "-f", "pprof", "-o", "theirs")
    view("theirs")
    assert b"/* body */" not in payload() and b"imul" not in payload()
    pathlib.Path("loops.c").write_text("secret\n" * 100)
    os.utime("loops.c", (0, 0))
    view(profile.path)
    assert b"secret" not in payload()


def test_names_stay_text():
    name = "</script><img src=x onerror=alert(1)>"
    pathlib.Path("<b>stacks").write_text(f"main;{name} 1\n")
    view("<b>stacks")
    assert (
        browse(
            f"""{READY} await page.click("#view-flat"); await page.click("#table tbody tr");
        return [await page.textContent("#about h2"), await page.locator("img, h1 b").count()];"""
        )
        == [name, 0]
    )


def test_a_comparison():
    pathlib.Path("a").write_text("main;gone 30\nmain;kept 50\n")
    pathlib.Path("b").write_text("main;new 10\nmain;kept 90\n")
    view("--diff", "a", "b")
    rows = browse(f"""{READY} await page.click("#view-flat"); return {TABLE};""")
    assert rows[:3] == [["kept", 40, 50, 90], ["gone", -30, 30, 0], ["new", 10, 0, 10]]


def test_more_ranks_than_pixels():
    os.mkdir("job")
    tool(
        "sh",
        "-c",
        f"for r in $(seq 0 199); do {BUILD}/tests/make_profile job/$r.sonde 40 10 $r; done",
    )
    sonde("view", "-o", "page.html", "job", root=True)
    text = browse(f"""{READY} await page.click("#hot"); return page.textContent("#spread-text");""")
    assert re.fullmatch(r"min .* max .* on rank \d+", text)


def test_speedscope_reads_folded_and_perf_script():
    profile = record(build("loops.c"))
    for name in ("folded", "perf-script"):
        profile.read("export", "-f", name, "-o", f"{name}.txt")
        script = f"""await page.setInputFiles("input[type=file]", "{name}.txt");
            await page.waitForFunction(() => document.title !== "speedscope");
            const saved = page.waitForEvent("download"); await page.click("text=Export");
            await (await saved).saveAs("seen.json");"""
        tool(
            "node",
            TESTS / "browser.js",
            ROOT / "node_modules/speedscope/dist/release/index.html",
            script,
        )
        seen = json.loads(pathlib.Path("seen.json").read_text())
        (thread,) = seen["profiles"]
        assert {"main", "nest", "stir", "callee"} <= {
            frame["name"] for frame in seen["shared"]["frames"]
        }
        if name == "folded":
            assert thread["endValue"] - thread["startValue"] == profile.total()


def test_derived_columns():
    pathlib.Path("stacks").write_text("main 6\n")
    name = json.loads(sonde("report", "--json", "stacks").stdout)["metric"]
    view("--derive", f"x=-({name} - 11) * 3 / (1 + 1)", "stacks")
    assert browse(f"""{READY} await page.click("#view-flat"); return {TABLE};""") == [
        ["main", 6, 6, 7.5]
    ]
