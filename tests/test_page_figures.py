"""Every figure of the page, against `report`, `annotate` and `diff` on the same file."""

import collections
import dataclasses
import itertools
import json
import os
import pathlib
import re
import shutil

import pytest
from support import TESTS, Profile, record, sonde, tool
from test_view import payload

# Recursion through two calls on one line and through an inlined call, mutual recursion, a function
# that is inlined in two places, static namesakes, and a long function that is hottest at its end.
TANGLED = """\
#define BURN(n) for (long left = (n); left > 0; left--) __asm__ volatile("" : "+r"(left))
#define KEPT __attribute__((noipa))
#define INLINED static inline __attribute__((always_inline))
void other(void);
static volatile long sink;
KEPT static void helper(void) { BURN(20000000); }
KEPT static void leaf(long n) { BURN(n); }
INLINED void stir(long n) {
    BURN(8 * n);
    leaf(n);
}
KEPT static long halves(int n) { stir(40); return n < 2 ? n : halves(n - 1) + halves(n - 2); }
KEPT static void odd(int n);
INLINED void again(int n) { odd(n); sink++; }
KEPT static void even(int n) { BURN(1000000); if (n) again(n - 1); }
KEPT static void odd(int n) { stir(200000); if (n) even(n - 1); sink++; }
KEPT static void lengthy(void) {
LINES
    BURN(30000000); /* the hottest */
}
int main(void) { helper(); other(); sink = halves(27); even(20); lengthy(); leaf(10000000); }
"""
OTHER = """\
__attribute__((noipa)) static void helper(void) {
    for (long left = 40000000; left > 0; left--) __asm__ volatile("" : "+r"(left));
}
void other(void) { helper(); __asm__ volatile(""); }
"""
ROLES = ("focus", "ignore", "hide", "collapse", "keep")


def record_tangled(name):
    os.mkdir(f"{name}.d")
    text = TANGLED.replace("LINES", "    BURN(100000);\n" * 600)
    pathlib.Path(f"{name}.d/tangled.c").write_text(text)
    pathlib.Path(f"{name}.d/other.c").write_text(OTHER)
    sources = [os.path.abspath(f"{name}.d/{file}.c") for file in ("tangled", "other")]
    tool("gcc", "-O2", "-g", *sources, "-o", f"{name}.d/app")
    return record(f"{name}.d/app", name=name).path


def stored(name):
    return shutil.copy(TESTS / f"stored/{name}.profile", name)


@dataclasses.dataclass
class Case:
    """The words that write a page, what is then chosen in it, and the options that choose the same
    but for the patterns and the metric, whose options follow from the state."""

    words: list
    state: dict = dataclasses.field(default_factory=dict)
    same: tuple = ()

    def options(self):
        chosen = [(role, pattern) for role in ROLES for pattern in self.state.get(role, [])]
        chosen += [("metric", self.state["metric"])] if "metric" in self.state else []
        return [*(f"--{name}={value}" for name, value in chosen), *self.same, *self.words]

    def read(self, command, *words):
        return json.loads(sonde(command, "--json", *words, *self.options()).stdout)


def figures_of(cases, *more_words):
    pages = {}
    for case in cases:
        if tuple(case.words) not in pages:
            pages[tuple(case.words)] = f"{len(pages)}.html"
            sonde("view", "-o", pages[tuple(case.words)], *more_words, *case.words)
    questions = json.dumps([[pages[tuple(case.words)], case.state] for case in cases])
    return json.loads(tool("node", TESTS / "page_figures.js", input=questions))


def bag(rows):
    return collections.Counter(rows)


def identity(row):
    return f"{row['name']}|{row['module'] or ''}|{row['path'] or ''}|{row['line'] or 0}"


def with_paths(rows, name_of=identity):
    """Each row of a tree, with the names that lead to it."""
    path = []
    for row in rows:
        path[row["depth"] :] = [name_of(row)]
        yield tuple(path), row


def costs_by_path(rows):
    return bag((tuple(row["path"]), row["self"], row["total"]) for row in rows if row["total"])


def summed(pairs):
    sums = collections.Counter()
    for key, cost in pairs:
        sums[key] += cost
    return +sums


def folded(path):
    return tuple(name for name, _ in itertools.groupby(path))


def check_functions(case, page):
    report = case.read("report")
    assert page["kept"] == report["kept"]

    # In a span of time the page has the peak of one of its slices, which may be another moment of
    # the same plateau, and its margins allow for the largest sample of the whole recording.
    is_span = "range" in case.state
    names = [name for name in page["metrics"] if not (is_span and name == "peak-bytes")]
    parts = ("self", "total")

    def expected(row):
        metrics = row.get("metrics", {report["metric"]: row})
        costs = tuple(metrics[name][part] for part in parts for name in names)
        margins = tuple(row.get(f"{part}_margin", 0) for part in parts)
        return identity(row), costs, () if is_span else margins

    def shown(row):
        costs = tuple(row[part][page["metrics"].index(name)] for part in parts for name in names)
        return row["identity"], costs, () if is_span else tuple(m or 0 for m in row["margins"])

    assert bag(row for row in map(shown, page["functions"]) if any(row[1])) == bag(
        row for row in map(expected, report["rows"]) if any(row[1])
    )


def check_trees(case, page):
    rows = list(with_paths(case.read("report", "--view", "top-down")["rows"]))
    assert costs_by_path(page["flame"]) == costs_by_path({**row, "path": at} for at, row in rows)
    up = with_paths(case.read("report", "--view", "bottom-up", "--min-share", 0)["rows"])
    assert costs_by_path(page["inverted"]) == costs_by_path({**row, "path": at} for at, row in up)

    # The tables fold recursion, as the reports' text does and their JSON does not.
    stacks = summed((folded(path), row["self"]) for path, row in rows)
    for view, step in ("topDown", 1), ("bottomUp", -1):
        assert summed((tuple(row["path"]), row["total"]) for row in page[view]) == summed(
            (stack[::step][: depth + 1], cost)
            for stack, cost in stacks.items()
            for depth in range(len(stack))
        )
    for side, step in ("callers", -1), ("callees", 1):
        assert summed(
            ((row["identity"], name), cost) for row in page["functions"] for name, cost in row[side]
        ) == summed(
            ((name, stack[stack.index(name) + step]), cost)
            for stack, cost in stacks.items()
            for name in set(stack)
            if 0 <= stack.index(name) + step < len(stack)
        )


def check_lines(case, page):
    assert bag(
        (row["name"], line["path"], line["line"], *line["self"], *line["total"])
        for row in page["functions"]
        for line in row["lines"]
        if row["name"] != "[hidden]"
    ) == bag(
        (row["name"], row["path"] or "", row["line"] or 0, row["self"], row["total"])
        for row in case.read("report", "--by", "line")["rows"]
        if row["total"] and row["name"] != "[hidden]"
    )


def check_reports(*cases):
    pages = figures_of(cases)
    for case, page in zip(cases, pages, strict=True):
        print(case)
        check_functions(case, page)
        check_trees(case, page)
        check_lines(case, page)
    return pages


def share(part, whole):
    return f"{min(100 * part / whole, 99.9 if part < whole else 100):.1f}%" if part else ""


def check_annotation(case, row):
    """Gives the instructions' costs, which must add up to the function's."""
    whole = case.read("report")["total"]
    text = sonde("annotate", "--asm", "--all", row["name"], *case.options()).stdout
    source, _, text = text.partition("loops  ")
    # Where the function's own listing ends, that of one inlined into it may begin.
    source = source.partition("as inlined into")[0]
    assert bag(re.findall(r"([\d.]+%) +↳ (\S+)", source)) == bag(
        (share(cost, whole), name.split()[0])
        for line in row["lines"]
        for name, cost in line["callees"]
    )
    listed = re.findall(r"^ *(?:([\d.]+%) +)?([\d.]+%) +[│↻→ ]*([0-9a-f]+)      \w", text, re.M)
    assert bag(listed) == bag(
        (share(*each["self"], whole), share(*each["total"], whole), each["address"])
        for each in row["instructions"]
    )
    assert all(each["self"] <= each["total"] <= row["total"] for each in row["instructions"])
    return [sum(each[part][0] for each in row["instructions"]) for part in ("self", "total")]


def test_stored_profiles():
    names = ["perf", "preload", "wall", "two-metrics", "ranks", "unfinished"]
    for name in names:
        stored(name)
    threads = Profile("wall").report("--by", "thread")["rows"]
    tid = str(max(row["tid"] for row in threads))
    pages = check_reports(
        *(Case([name]) for name in names),
        Case(["perf", "preload", "ranks"]),
        Case(["--loops", "--hide", "^mix$", "preload"], {"collapse": ["loop in"]}),
        Case(["--no-inline", "--focus", "worker", "wall"]),
        Case(["--time", "0.03:0.09", "wall"]),
        Case(["two-metrics"], {"metric": "page-faults"}),
        Case(["wall"], {"range": [10, 20]}, ("--time", "0.04:0.08")),
        Case(["wall"], {"tracks": [tid]}, ("--thread", tid)),
        Case(["ranks"], {"range": [2, 9]}, ("--time", "0.008:0.036")),
    )
    assert all(page["kept"] for page in pages)


def test_filters_follow_the_command_lines_rules():
    stacks = [
        "main;parse;lex;[kernel] 1",
        "main;parse;parse;lex 2",
        "main;parse;eval;parse;operator() 4",
        "main;parser;operator[] 8",
        "main;emit;std::map<int, int>::find(int) const;lex 16",
        "main;emit;c++filt;a|b 32",
        "idle 64",
        "main;kernel;v8 128",
    ]
    pathlib.Path("stacks").write_text("\n".join(stacks))
    patterns = ["parse", "^parse$", "[kernel]", "[kernel]|lex", "operator()", "operator[]", "c++"]
    patterns += ["std::map<…>::find", "a|b", "[[:digit:]]", r"\<parse\>", "[]x]", "^[^e]*$"]
    states = [{role: ["^parse$"]} for role in ROLES] + [{"focus": [text]} for text in patterns]
    states += [
        {"hide": ["eval", "main"], "focus": ["eval", "idle"]},
        {"hide": ["emit|idle"], "collapse": ["emit"], "ignore": ["[kernel]"]},
        {"keep": ["lex", "pars"], "collapse": ["eval"], "hide": ["parser"]},
        {"focus": ["nothing"]},
    ]
    cases = [Case(["stacks"], state) for state in states]
    pages = figures_of(cases)
    for case, page in zip(cases, pages, strict=True):
        print(case)
        rows = with_paths(case.read("report", "--view", "top-down")["rows"])
        assert costs_by_path(page["flame"]) == costs_by_path({**r, "path": at} for at, r in rows)
    assert [page["kept"] for page in pages[5:10]] == [15, 7, 1, 19, 4]


def test_recursion_namesakes_inlines_and_a_long_function():
    path = record_tangled("tangled")
    cases = [
        Case([path]),
        Case([path], {"hide": ["^leaf$"], "ignore": ["lengthy"]}),
        Case([path], {"keep": ["/tangled.c"], "collapse": ["^odd$"]}),
    ]
    whole, hidden, _ = check_reports(*cases)
    for case, page in (cases[0], whole), (cases[1], hidden):
        rows = {row["name"]: row for row in page["functions"]}
        costs = {
            name: check_annotation(case, rows[name])
            for name in ("halves", "even", "again", "stir", "lengthy", "main")
            if name in rows
        }
        # Nothing is inlined into these, and they do not recur, so each sample is at one place.
        for name in costs.keys() & {"stir", "lengthy"}:
            assert costs[name] == [*rows[name]["self"], *rows[name]["total"]]
        assert costs["halves"][0] > rows["halves"]["self"][0], "what is inlined counts too"


def test_python():
    path = stored("python")
    pages = check_reports(
        Case([path]),
        Case([path], {"focus": ["^pack$", "^fib$"], "collapse": ["^dumps$"]}),
        Case(["--native", "--hide", "^_PyEval", path]),
    )
    assert "fib" in [row["name"] for row in pages[0]["functions"]]


def test_memory_and_io():
    path = stored("memory-io")
    sonde("view", "-o", "page.html", path)
    span = int(re.search(rb'"bucketSpan":(\d+)', payload())[1])
    metrics = ["allocated-bytes", "allocations", "peak-bytes", "written-bytes"]
    early = ("--time", f"{span}us:{3 * span}us")
    pages = check_reports(
        *(Case([path], {"metric": metric}) for metric in metrics),
        Case([path], {"metric": "unfreed-bytes", "range": [1, 3]}, early),
    )
    assert any(row["margins"][1] for row in pages[0]["functions"])
    check_comparisons(Case([path, path], {"metric": "peak-bytes"}))


def test_the_spread_over_ranks():
    cases = [
        Case([stored("ranks")]),
        Case(["--by", "rank", "ranks"]),
        Case(["ranks"], {"hide": ["stir"]}),
    ]
    for case, page in zip(cases, figures_of(cases), strict=True):
        shown = {}
        for row in page["functions"]:
            assert [member["name"] for member in row["members"]] == ["rank 0", "rank 1", "rank 2"]
            costs = [member["cost"] for member in row["members"]]
            shown[row["name"], row["module"] or None] = (min(costs), sum(costs) / 3, max(costs))
        rows = Case(["ranks"], case.state).read("report", "--view", "ranks")["rows"]
        assert rows
        for row in rows:
            expected = pytest.approx((row["min"], row["mean"], row["max"]), abs=1)
            assert shown[row["name"], row["module"]] == expected


def test_derived_values():
    pathlib.Path("stacks").write_text("a 1\nb 2\nc 3\nd 2002\ne 123456\n")
    name = Profile("stacks").report()["metric"]
    formulas = ["N - 2", "-1 / (N - 2)", "N * 1e13 / 7", "max(0, 1 / (N - 2))", "min(N % 3, 1)"]
    formulas += ["d_ratio(5, N - 3)", "1 / N if N > 2 else 7", "(N < 3) ^ ((N > 1) & (N | 0))"]
    options = [f"--derive=x{at}={text.replace('N', name)}" for at, text in enumerate(formulas)]
    case = Case([*options, "stacks"])
    (page,) = figures_of([case])
    lines = sonde("report", *case.options()).stdout.splitlines()
    assert {row["name"]: [text for *_, text in row["cells"][2:]] for row in page["functions"]} == {
        words[-1]: words[-1 - len(formulas) : -1]
        for words in map(str.split, lines)
        if words and len(words[-1]) == 1
    }


def folded_totals(rows):
    """Namesakes that call each other may pair up as one function, which the page then folds."""
    return summed(
        (folded(path), cost) for path, cost in rows if len(set(path[-2:])) == len(path[-2:])
    )


def check_comparisons(*cases):
    def sides(before, after):
        return (round(before + 1e-6), round(after + 1e-6))

    pages = figures_of(cases, "--diff")
    for case, page in zip(cases, pages, strict=True):
        print(case)

        def rows(*words):
            found = case.read("diff", "--min-share", 0, *words)["rows"]
            return [row for row in found if row["before"] or row["after"]]

        assert bag(
            (row["name"], *sides(*row["self"][:2]))
            for row in page["functions"]
            if any(row["self"][:2])
        ) == bag((row["name"], row["before"], row["after"]) for row in rows())
        paths = list(with_paths(rows("--view", "top-down"), lambda row: row["name"]))
        for side, name in enumerate(("before", "after")):
            shown = folded_totals((row["path"], row["total"][side]) for row in page["topDown"])
            expected = folded_totals((path, row[name]) for path, row in paths)
            # The means of several runs are printed as whole numbers.
            assert shown == pytest.approx(
                expected, abs=0 if os.path.isfile(case.words[side]) else 2
            )
        for side in (0, 1) if os.path.isfile(case.words[0]) else ():
            alone = Case(
                [case.words[side]], {"metric": page["metrics"][page["metric"]], **case.state}
            )
            assert summed(
                ((row["name"], line["line"]), line["total"][side])
                for row in page["functions"]
                for line in row["lines"]
                if line["line"]
            ) == summed(
                ((row["name"], row["line"]), row["total"])
                for row in alone.read("report", "--by", "line")["rows"]
                if row["line"]
            )
    return pages


def test_comparisons():
    """Of the tangled program. One `helper` grew and the other shrank."""
    before, after, *others = map(stored, ["before", "after", "stripped-before", "stripped-after"])
    os.mkdir("series")
    for name in (before, after, *others[:1]):
        shutil.copy(name, f"series/{name}.sonde")
    namesakes, _, stripped, one_sided, *_ = check_comparisons(
        Case([before, after]),
        Case([before, after], {"focus": ["even"], "hide": ["^odd$"]}),
        Case(["stripped-before", "stripped-after"]),
        Case([stored("wall"), stored("two-metrics")]),
        Case([stored("ranks"), stored("perf")]),
        Case(["series", stored("preload")]),
    )
    helpers = [row["path"] for row in namesakes["functions"] if row["name"] == "helper"]
    assert sorted(map(os.path.basename, helpers)) == ["other.c", "tangled.c"]
    names = [row["name"] for row in stripped["functions"] if row["module"] == "app"]
    assert "[unnamed in app]" in names and "+0x" not in "".join(names)
    assert one_sided["metrics"] == ["cpu-time"]


def test_keys_outlast_a_new_profile():
    pathlib.Path("a").write_text("main;parse 1\nmain;emit 2\n")
    pathlib.Path("b").write_text("start;emit 5\nstart;main;parse 1\n")
    first, second = (
        {row["name"]: row["key"] for row in page["functions"]}
        for page in figures_of([Case(["a"]), Case(["b"])])
    )
    assert first.items() < second.items() and len(set(second.values())) == 4
