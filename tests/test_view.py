"""The viewer's tables, details and source, in a real browser."""

import base64
import gzip
import json
import os
import pathlib
import re
import shutil

from support import BUILD, PROGRAMS, ROOT, TESTS, Profile, build, record, sonde, tool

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


def go_to(address):
    return f"""await page.goto("about:blank");
        await page.goto("file://{os.getcwd()}/{address}"); {READY}"""


def test_the_tables_show_the_reports_figures():
    profile = Profile(shutil.copy(TESTS / "stored/two-metrics.profile", "two"))
    view("--metric", "page-faults", "--derive", "x=2000 - page-faults", "two")
    flat, by_time, by_formula, texts, base, name_width = browse(
        f"""{READY} await page.click("#view-flat"); const seen = [await {TABLE}];
        await page.click("th >> text=cpu-time"); seen.push(await {TABLE});
        await page.click("th >> text=x"); seen.push(await {TABLE});
        seen.push(await page.locator("#table tbody td:nth-child(4)").allTextContents());
        seen.push(await page.textContent("#table th small"));
        await page.click("#table tbody tr");
        await page.setViewportSize({{width: 800, height: 700}});
        // Resizing draws the rows anew, so the cell is found and measured in one step.
        await page.waitForFunction(() => innerWidth === 800);
        return [...seen, await page.evaluate("document.querySelector('td.name').offsetWidth")];"""
    )
    report = profile.report("--metric", "page-faults")
    assert sorted(flat) == sorted(
        [r["name"], r["self"], r["total"], 2000 - r["self"], r["metrics"]["cpu-time"]["self"]]
        for r in report["rows"]
    )
    assert by_time[0][:3] == ["stir", 0, 0], "it has none of the chosen metric"
    assert by_formula[-1][0] == "touch" and (texts[0], texts[-1]) == ("2000", "-1000")
    assert base == f"% of {report['total']:,}" and name_width > 300


def test_a_table_by_keys_and_its_filters():
    stacks = ["main;sort;merge 10", "main;sort;sort;merge 20", "main;sort;sort;sort;merge 30"]
    pathlib.Path("stacks").write_text("\n".join([*stacks, "main;emit;merge 40"]))
    view("stacks")
    closed, opened, zoomed, callers, hidden, nothing, again = browse(
        f"""{READY} const press = async (...keys) => {{
            for (const key of keys) await page.keyboard.press(key);
            return {TABLE};
        }};
        await page.click("#table >> text=sort");
        const seen = [await press(), await press("ArrowRight"), await press("Enter")];
        await press("ArrowDown");
        seen.push(await page.locator(".neighbour").allTextContents());
        await page.click(".way-back button"); await page.click("#table >> text=sort");
        await page.click("#details >> text=Hide"); seen.push(await press());
        {go_to("page.html#view=flat&focus=emit&ignore=merge")}
        seen.push(await page.textContent("#filters .warning"));
        await page.click(".chip >> text=ignore");
        return [...seen, await press()];""",
        "page.html#view=top-down",
    )
    assert opened == [["main", 100, 0], ["sort", 60, 0], ["merge", 60, 60], ["emit", 40, 0]]
    assert closed == [*opened[:2], opened[3]]
    assert zoomed == opened[1:3] and callers == ["60.0%sort", "40.0%emit"]
    assert hidden == [["main", 100, 0], ["merge", 60, 60], ["emit", 40, 0]]
    assert nothing == "The filters keep nothing." and again[0] == ["merge", 40, 40]


def test_a_filter_that_keeps_nothing_writes_no_page():
    pathlib.Path("stacks").write_text("main 1\n")
    for words in ["stacks"], ["--diff", "stacks", "stacks"]:
        result = sonde("view", "-o", "page.html", "--focus", "other", *words, status=None)
        assert result.returncode and "keep nothing" in result.stderr
        assert not os.path.exists("page.html")


def record_lengthy(name, hot_line):
    """A function of 900 lines that each have some cost, and one that has most."""
    lines = ["    BURN(200000);"] * 900
    lines[
        hot_line
    ] = "for (long t = clock(); clock() < t + 300000;) BURN(3000000); /* the hottest */"
    source = ['#include "common.h"', "int main(void) {", *lines, "}", ""]
    pathlib.Path(f"{name}.c").write_text("\n".join(source))
    tool("gcc", "-O1", "-g", f"-I{PROGRAMS}", os.path.abspath(f"{name}.c"), "-o", name)
    return record(f"./{name}", name=f"{name}.sonde").path


def test_code_opens_at_its_hottest_row():
    before, after = record_lengthy("old", 700), record_lengthy("new", 800)
    assert "old.c" in view(before)
    sonde("view", "-o", "apart.html", "--diff", before, after)
    sonde("view", "-o", "same.html", "--diff", before, before)
    in_sight = """page.$$eval("#code section", (panes) => panes.map((pane) => {
        const row = pane.querySelector(".hottest");
        const [outer, inner] = [pane, row].map((each) => each.getBoundingClientRect());
        return inner.top > outer.top && inner.bottom < outer.bottom &&
            [...row.cells].map((cell) => cell.textContent);
    }))"""
    preview, (line, instruction), apart, same = browse(
        f"""{READY} const seen = [await page.textContent("#details .hottest")];
        await page.click("#details >> text=Source"); seen.push(await {in_sight});
        {go_to("apart.html#view=source&func=main")} seen.push(await {in_sight});
        {go_to("same.html#view=source&func=main")} return [...seen, await {in_sight}];""",
        "page.html#func=main",
    )
    assert "the hottest" in preview and "the hottest" in line[-1] and line[2] == "703"
    assert instruction[1].endswith("%")
    assert [row[1] for row in apart] == ["703", "803"]
    assert all(row[0].endswith(" ms") for row in apart)
    assert same[0][0] == same[0][1] and same[0][2:4] == ["", "703"]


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
        return [await page.textContent("#details h2"), await page.locator("img, h1 b").count()];"""
        )
        == [name, 0]
    )


def test_a_comparison():
    pathlib.Path("a").write_text("main;gone 30\nmain;kept 50\n")
    pathlib.Path("b").write_text("main;new 10\nmain;kept 90\n")
    view("--diff", "--derive", f"x=2 * {Profile('a').report()['metric']}", "a", "b")
    by_size, by_slowdown, colours, costs = browse(
        f"""{READY} await page.click("#view-flat"); const seen = [await {TABLE}];
        await page.click("th >> text=change"); seen.push(await {TABLE});
        seen.push(await page.locator("td:first-child:is(.rose, .fell)").allTextContents());
        await page.click("#table >> text=kept");
        return [...seen, await page.locator(".costs tr").nth(1).locator("td").allTextContents()];"""
    )
    assert by_size[:2] == [
        ["kept", 40, 50, 90, 40, 50, 90, 100, 180],
        ["gone", -30, 30, 0, -30, 30, 0, 60, 0],
    ]
    assert [row[0] for row in by_slowdown] == ["kept", "new", "main", "gone"]
    assert colours == ["+40", "+10", "-30"] and costs == ["total", "50", "90", "+40"]


def test_a_large_job_with_ranks_missing_and_unfinished():
    os.mkdir("job")
    ranks = "$(seq 0 6) $(seq 9 199)"
    tool("sh", "-c", f"for r in {ranks}; do {BUILD}/tests/make_profile job/$r.sonde 40 10 $r; done")
    os.truncate("job/5.sonde", os.path.getsize("job/5.sonde") - 1)
    sonde("view", "-o", "page.html", "job", root=True)
    spread, headings, warnings = browse(
        f"""{READY} await page.click("#hot");
        return Promise.all([".spread", "#details h3", "#filters .warning"].map(
            (name) => page.locator(name).allTextContents()));"""
    )
    assert re.fullmatch(r"min .* max .* on rank \d+", *spread)
    assert "Across 198 ranks" in "".join(headings)
    assert warnings == [
        "Ranks that are missing: 7-8.",
        "Ranks that are unfinished, so that their costs are too low: 5.",
    ]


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
