"""Folded stacks are read as they were meant, and other text is refused by name and line."""

import pathlib

import pytest
from support import Profile, sonde


def read(text):
    pathlib.Path("stacks").write_bytes(text.encode())
    return Profile("stacks")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_lines_end_in_any_way(ending):
    assert read(f"\ufeffa;b 2{ending}{ending}a 1").stacks() == {("a", "b"): 2, ("a",): 1}


@pytest.mark.parametrize(
    "weights",
    [["0.4", "0.4", "0.6", "1.49"], ["2e-9", ".000000006", "1e-8"], ["1e9", "0.5"], ["3.0", "1."]],
)
def test_fractions_keep_their_shares(weights):
    profile = read("".join(f"main;f{at} {weight}\n" for at, weight in enumerate(weights)))
    for at, weight in enumerate(weights):
        share = float(weight) / sum(map(float, weights))
        assert profile.cost(f"f{at}") / profile.total() == pytest.approx(share, rel=1e-6)


def test_the_metric_says_what_fractions_are_counted_in():
    report = read("a;b 1.5\n").report()
    assert (report["metric"], report["total"]) == ("microsamples", 1500000)


def test_no_line_with_a_weight_is_dropped():
    text = "# interval: 100\n#<Class:A>;run 5\nmain;worker 2 7\n 3\nmain;f(int, char) 1\nmain 4\n"
    rows = {name: row["self"] for name, row in read(text).rows().items() if row["self"]}
    assert rows == {"run": 5, "worker 2": 7, "[unknown]": 3, "f(int, char)": 1, "main": 4}


def test_a_flat_list_of_functions_is_stacks_of_one_frame():
    names = ["void ns::f<int>(int)", "<module> (a.py:1)", "-[View draw:]", "run (a.py:9)"]
    assert set(read("".join(f"{name} 2\n" for name in names)).rows()) == set(names)


@pytest.mark.parametrize(
    "text, words",
    [
        ("main;a 100 10\nmain;b 0 5\n", "two counts on line 1"),
        ("main;a\t100\t10\n", "two counts on line 1"),
        ("function,self\nmain,5\n", "line 1 is not"),
        ("main;a, 5\nmain;b, 6\n", "Line 1 ends in a number"),
        ("2026-01-31 12:00:00 GET /; status 200\n", "Line 1 ends in a number"),
        ("\nserved requests in 35\ncache hits so far 12\n", "Line 2 ends in a number"),
        ("threads: 4\nsize = 9\n", "Line 1 ends in a number"),
        ("1 2\n3 4\n", "Line 1 ends in a number"),
        ("main;a 5\nmain;b 0x10\n", "line 2 is not"),
        ("main;a 5\nmain;b 1,234\n", "line 2 is not"),
        ("main;a 5\nmain;b -2\n", "line 2 is not"),
        ("main;a 5\n6\n", "line 2 is not"),
        ("main;a 1e30\n", "too much"),
        ("# nothing\n", "only comments"),
    ],
)
def test_other_text_is_refused(text, words):
    read(text)
    message = sonde("report", "stacks", status=1).stderr
    assert message.startswith("sonde: stacks ") and words in message
