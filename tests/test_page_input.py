"""The viewer's pictures, driven by real mouse and key events on large made-up profiles."""

import json
import pathlib
import random
import re

import pytest
from support import BUILD, ROOT, TESTS, sonde, tool
from test_view import browse, view

DEPTH = 60


def use(script):
    """Runs a script that has `user`, and gives what it put in `seen`."""
    return browse(
        f"""const {{ User }} = await import({json.dumps((TESTS / "page_user.js").as_uri())});
        const [user, seen, {{ mouse, keyboard }}] = [new User(page), {{}}, page];
        await user.ready(); {script}
        return seen;"""
    )


def make_timeline(name, rows, *event):
    """Each row is pid, tid, thread's name, beginning and length in ms, period in ms, and stack."""
    lines = [
        f"{pid} {tid} {thread} {begin * 1000} {length // period} {period * 1000} {stack}\n"
        for pid, tid, thread, begin, length, period, stack in rows
    ]
    tool(BUILD / "tests/make_timeline", name, *event, input="".join(lines))
    pathlib.Path(name).chmod(0o644)


def write_compiler(name, extra=""):
    """One deep, hot path beside eight passes, whose 2,400 callees all allocate or spin."""
    deep = ";".join(f"level{depth}" for depth in range(DEPTH))
    lines = [extra, f"main;{deep} 4800\n"]
    for helper in range(2400):
        stack = f"main;pass{helper % 8};stage{helper % 8};helper{helper}"
        lines.append(f"{stack} 2\n{stack};allocate;grow 1\n")
    pathlib.Path(name).write_text("".join(lines))


def test_a_double_click_zooms_to_what_was_under_the_pointer():
    write_compiler("stacks")
    view("stacks")
    chooser = random.Random(1)
    # When the details open, the third is under a scrollbar, and the last two are under the details.
    spots = [[0.2, 5]] + [[across, chooser.choice((2, 3))] for across in (0.44, 0.612, 0.74, 0.96)]
    seen = use(
        f"""seen.tries = [];
        for (const [across, row] of {spots}) {{
            const point = await user.frame(across, row), [name] = await user.tip(point);
            await user.doubleClick(point);
            seen.tries.push([name, await user.selected(), await user.trail()]);
            await user.press("Escape");
        }}
        await user.open("page.html");
        await mouse.click(...await user.frame(0.2, 3)); await user.press("ArrowDown", "ArrowDown");
        seen.moved = await user.selected();
        await user.press("Enter"); seen.zoomed = await user.trail();
        await user.travel(() => user.press("u")); seen.undone = await user.trail();
        await user.travel(() => page.evaluate("history.back()"));
        await user.press("u", "ArrowDown", "ArrowDown"); seen.again = await user.selected();
        await user.press("Escape", "2");
        seen.slivers = await user.tip(await user.frame(0.9, 1));"""
    )
    assert len({name for name, _, _ in seen["tries"]}) == len(spots)
    for name, selected, trail in seen["tries"]:
        assert (selected, trail) == (name, [f"zoom {name}"])
    assert (seen["moved"], seen["zoomed"], seen["undone"]) == ("level3", ["zoom level3"], [])
    assert seen["again"] == "main"
    assert seen["slivers"][0] == "2400 smaller functions, 4,800 (40.0% of all)"


def test_a_link_shows_its_frame_in_its_colour_in_a_rewritten_page():
    write_compiler("stacks")
    write_compiler("more", "other;first;second 20000\n")
    view("stacks")
    sonde("view", "-o", "more.html", "more")
    seen = use(
        """const look = async () => [await user.selected(), await user.trail(),
            await user.seesCursor(), await user.colour("#flame", await user.frame(0.9, 2))];
        await user.press("h"); seen.hot = await look();
        const fragment = await page.evaluate("location.hash");
        await user.open(`page.html${fragment}`); seen.reloaded = await look();
        await user.open(`more.html${fragment}`); seen.rewritten = await look();
        await user.open("page.html#func=level50"); seen.selected = await user.seesCursor();
        await user.open("page.html#view=no&func=gone&zoom=main,gone&time=x:&depth=-1&search=(");
        seen.stale = [await user.selected(), await user.trail(), await user.seesCursor()];"""
    )
    last = f"level{DEPTH - 1}"
    assert seen["hot"][:3] == [last, [f"zoom {last}"], True]
    assert seen["hot"] == seen["reloaded"] == seen["rewritten"] and seen["selected"]
    assert seen["stale"] == [None, ["zoom main"], False]


def test_search_leads_to_its_matches_and_to_filters():
    write_compiler("stacks")
    view("stacks")
    seen = use(
        """const search = async (text) => { await user.press("/"); await keyboard.type(text); };
        await search("^(alloc|grow|helper7$)");
        seen.all = [await user.text("#matched"), await user.texts("#match-rows td")];
        await user.press("ArrowDown", "ArrowDown", "Enter");
        seen.picked = [await user.selected(), await user.trail(), await user.seesCursor()];
        seen.zoomed = await user.text("#matched");
        await user.press("Escape"); seen.cleared = await user.text("#matched");
        await search("GROW"); seen.capitals = await user.text("#match-count");
        await search("x"); await user.press("Escape");
        await search("alloc"); await user.press("Shift+Enter");
        seen.graph = [await user.text("#caption"), await user.column(0.5, [0, 1, 2])];
        await user.press("Escape", "1");
        await search("pass[01]"); await page.click("#match-actions >> text=Focus");
        seen.focused = await user.text("#selection");
        await mouse.click(...await user.frame(0.2, 2), { button: "right" });
        await page.click("#menu >> text=Hide");
        await user.press("ArrowDown", "ArrowDown", "ArrowDown", "c");
        seen.filtered = [await user.texts(".chip"), await user.column(0.2, [1, 2, 3])];
        await user.travel(() => page.click("#undo"));
        await page.click(".chip >> text=focus"); seen.left = await user.texts(".chip");"""
    )
    rows = json.loads(
        sonde("report", "--json", "--focus", "^(alloc|grow|helper7$)", "stacks").stdout
    )
    assert sum(row["self"] for row in rows["rows"]) == 2402
    assert seen["all"] == [
        "Matches: 20.0% of all",
        ["20.0%", "2,400", "", "allocate "]
        + ["20.0%", "2,400", "2,400", "grow "]
        + ["0.0%", "3", "2", "helper7 "],
    ]
    assert seen["picked"] == ["helper7", ["zoom helper7"], True]
    assert (seen["zoomed"], seen["cleared"]) == ("Matches: 100.0% of the zoom", "")
    assert seen["capitals"] == "matches only with other capitals"
    assert seen["graph"][0].startswith("allocate: 2,400 (20.0% of all)")
    assert seen["graph"][1] == ["2400 smaller functions, 2,400 (20.0% of all)", "allocate", "grow"]
    assert seen["focused"] == "1,800"
    chips, column = seen["filtered"]
    assert [chip.split()[0] for chip in chips] == ["focuspass[01]", "hidepass0", "collapsestage0"]
    assert column == ["main", "stage0", None]
    assert [chip.split()[0] for chip in seen["left"]] == ["hidepass0"]


def test_each_of_many_threads_can_be_reached_by_its_name():
    workers = [(1, 100 + n, f"worker-{n}", 0, 100 + n, 1, f"run;serve{n}") for n in range(201)]
    make_timeline("server", workers)
    jobs = [
        (pid, pid + n, f"cc-{pid}", pid // 10, 20 + n, 1, "main;compile")
        for pid in range(100, 500, 10)
        for n in range(2)
    ]
    make_timeline("build", jobs)
    view("server")
    sonde("view", "-o", "build.html", "build")
    seen = use(
        """const chosen = async () => [await user.trail(), await user.text("#selection")];
        const names = () => user.texts(".track .label");
        const row = (at) => user.point("#tracks", 0.05, (at + 0.5) / 7);
        seen.first = (await names()).slice(0, 2);
        await mouse.move(...await row(3)); await mouse.wheel(0, 9000);
        await page.waitForFunction(() => {
            const { scrollTop, scrollHeight, clientHeight } = document.getElementById("tracks");
            const isAtEnd = scrollTop + clientHeight >= scrollHeight;
            return isAtEnd && document.body.innerText.includes("worker-0");
        });
        await mouse.click(...await row(6)); seen.last = await chosen();
        await keyboard.down("Shift"); await mouse.click(...await row(4));
        await keyboard.up("Shift"); seen.two = await chosen();
        await user.press("Escape", "l", "l", "Home", "PageDown", "ArrowDown", "Enter");
        seen.byKeys = await chosen();
        await user.open("page.html#tracks=200");
        seen.linked = await user.texts("[aria-selected=true] .label");
        await user.press("Escape");
        const ends = [await user.point("#tracks", 0.5, 0.5), await user.point("#tracks", 0.9, 0.1)];
        await user.drag(...ends); await user.press("5");
        seen.dragged = await page.evaluate(() =>
            [location.hash, document.querySelector("#table [data-value]").dataset.value]);
        await page.selectOption("#order", "name"); seen.byName = (await names()).slice(0, 3);
        await user.open("build.html#order=start"); seen.groups = (await names()).slice(0, 2);
        await mouse.click(...await row(1)); seen.group = await chosen();
        await user.press("ArrowRight", "ArrowDown", "ArrowDown", "Enter");
        seen.member = await chosen();"""
    )
    assert seen["first"] == ["300 worker-200", "299 worker-199"]
    assert seen["last"] == [["100 worker-0"], "100 ms"]
    assert seen["two"] == [["2 of 201 tracks"], "202 ms"]
    assert seen["byKeys"] == [["292 worker-192"], "292 ms"]
    assert seen["linked"] == ["200 worker-100"]
    address, most = seen["dragged"]
    span = re.search(r"time=([\d.:]+)", address)[1]
    rows = json.loads(sonde("report", "--json", "--time", span, "server").stdout)["rows"]
    assert 100_000 < int(most) == rows[0]["self"] < 200_000
    assert seen["byName"] == ["100 worker-0", "101 worker-1", "102 worker-2"]
    assert seen["groups"] == ["100 cc-100", "110 cc-110"]
    assert seen["group"] == [["110 cc-110"], "41.0 ms"]
    assert seen["member"] == [["110 cc-110 › 111 cc-110"], "21.0 ms"]


def test_a_straggler_shows_among_more_tracks_than_pixels():
    rows = [(1, 100 + n, "worker", 0, 90 if n == 1234 else 10, 5, "solve") for n in range(3000)]
    make_timeline("run", rows)
    view("run")
    seen = use(
        """await user.press("8");
        const [x, top] = await user.point("#trace", 0.8, 0);
        const row = await page.$eval("#trace", (canvas) => {
            const { width, height } = canvas;
            const { data } = canvas.getContext("2d").getImageData(0.8 * width, 0, 1, height);
            return Math.floor(data.findIndex(Boolean) / 4);
        });
        seen.tips = [await user.tip([x, top + row]), await user.tip([x, top + row + 1])];"""
    )
    assert any(tip[0] == "solve" and tip[1].startswith("1334 worker") for tip in seen["tips"])


def stack_at(rows, tid, time_ms):
    """Of the samples that cover a moment, the one that began last."""
    begun = [
        (time_ms - (time_ms - begin) % period, stack)
        for _, thread, _, begin, length, period, stack in rows
        if thread == tid and begin <= time_ms < begin + length
    ]
    return max(begun, key=lambda sample: sample[0], default=(0, None))[1]


@pytest.mark.parametrize("filler_ms", [0, 1_600_000], ids=["exact", "thinned"])
def test_the_order_in_time_is_that_of_the_samples(filler_ms):
    chooser = random.Random(2)
    rows = []
    for number, begin in enumerate(chooser.sample(range(300), 120)):
        length = chooser.choice((10, 10, 30, 200))
        rows.append((1, 1 + number % 3, "worker", 10 * begin, length, length, f"f{number}"))
    rows.sort(key=lambda row: row[1])
    make_timeline("run", [*rows, (1, 4, "filler", 0, filler_ms, 1, "fill")])
    view("run")
    script = f"""import {{ readFileSync }} from "node:fs";
        import {{ loadModel }} from "{ROOT}/web/model.js";
        import {{ probeTrack }} from "{ROOT}/web/stretches.js";
        const page = readFileSync("page.html", "utf8");
        const model = await loadModel(/id="payload"[^>]*>([^<]*)/.exec(page)[1]);
        const name = (node) => (node > 0 ? model.functions[model.nodes.func[node]].name : null);
        const names = (track) =>
            [...probeTrack(model, 0, track, {{ from: 0, to: 3e6 }}, new Int32Array(300))].map(name);
        console.log(JSON.stringify([0, 1, 2].map(names)));"""
    assert json.loads(tool("node", "--input-type=module", "-e", script)) == [
        [stack_at(rows, tid, time_ms) for time_ms in range(5, 3000, 10)] for tid in (1, 2, 3)
    ]


def phases(threads):
    """All read, solve and write. Thread 5 solves for longer, and all pause before they write."""
    for n in range(threads):
        solved = 1700 if n == 5 else 1000
        task = (1, 100 + n, f"worker-{n}")
        yield (*task, 0, 500, 2, "start;main;read;parse")
        yield (*task, 500, solved - 500, 2, "start;main;solve;step")
        yield (*task, 1800, 200, 2, "start;main;write")


@pytest.mark.parametrize("event", [[], ["cycles"]], ids=["time", "events"])
def test_phases_and_a_straggler_are_where_they_were_in_time(event):
    # One long sample lies under a phase, as a sum from the accounting does.
    make_timeline("run", [*phases(8), (1, 100, "worker-0", 900, 400, 400, "late")], *event)
    view("run")
    seen = use(
        """await user.press("8");
        const at = async (seconds, row) => {
            const [left, top] = await user.point("#trace", 0, 0);
            const [right] = await user.point("#trace", 1, 0), start = left + 250;
            return [Math.round(start + (right - start) * seconds / 2), top + 44 * row + 5];
        };
        const read = async (row) => {
            const names = [];
            for (const seconds of [0.25, 0.95, 1.2, 1.9])
                names.push((await user.tip(await at(seconds, row)))[0]);
            return names;
        };
        seen.rows = [await read(0), await read(4), await read(5)];
        seen.key = await user.texts("#trace-key .label");
        seen.colours = [];
        for (const spot of [[0.4, 1], [0.4, 2], [0.9, 1], [1.95, 1]])
            seen.colours.push(await user.colour("#trace", await at(...spot)));
        await user.press("]"); seen.deeper = await read(5); await user.press("[");
        await mouse.click(...await at(0.25, 4)); await user.press("ArrowDown", "ArrowRight");
        seen.byKeys = await user.selected();
        await user.press("Enter"); await page.click("#details .close");
        seen.chart = [await user.trail()];
        for (const across of [0.1, 0.7, 0.875, 0.95])
            seen.chart.push(await user.column(across, [1, 2, 3]));
        await user.doubleClick(await user.frame(0.7, 2));
        seen.zoomed = await page.evaluate("location.hash");
        await user.press("+", ",", ",", ",", ",", ",", ",");
        seen.moved = await user.column(0.1, [2]);"""
    )
    usual = ["read", "solve", "No sample", "write"]
    under = ["read", "solve", "No sample" if event else "late", "write"]
    assert seen["rows"] == [under, usual, ["read", "solve", "solve", "write"]]
    assert seen["key"] == ["solve", "read", "write", "late"]
    assert seen["colours"][0] == seen["colours"][1] and len(set(seen["colours"])) == 3
    assert seen["deeper"] == ["parse", "step", "step", "write"]
    assert seen["byKeys"] == "solve"
    assert seen["chart"] == [
        ["105 worker-5"],
        ["main", "read", "parse"],
        ["main", "solve", "step"],
        [None, None, None],
        ["main", "write", None],
    ]
    span = re.search(r"time=([\d.]+):([\d.]+)", seen["zoomed"]).groups()
    assert [float(edge) for edge in span] == pytest.approx([0.5, 1.7], abs=0.005)
    assert seen["moved"] == ["read"]
