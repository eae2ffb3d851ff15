"""Pushes and pops Python frames in every way, as fast as it can, for so many seconds of CPU time.

`python call_graph.py graph` prints the calls that can happen, by the plain names of functions.
"""

import json
import sys
import time

CALLS = {
    "<module>": ["run"],
    "run": ["plain", "iterates", "awaits", "calls_back", "makes", "catches", "recurses", "execs"],
    "plain": ["left", "right"],
    "left": ["left_leaf"],
    "right": ["right_leaf"],
    "iterates": ["outer_generator", "other_generator"],
    "outer_generator": ["inner_generator"],
    "inner_generator": ["generators_leaf"],
    "awaits": ["outer_coroutine"],
    "outer_coroutine": ["inner_coroutine"],
    "calls_back": ["key", "mapped"],
    "key": ["keys_leaf"],
    "makes": ["__init__", "size", "__getitem__", "__del__"],
    "catches": ["raises"],
    "recurses": ["recurses"],
    "execs": ["runs_even", "runs_odd"],
    "runs_even": ["even", "renamed"],
    "runs_odd": ["odd", "renamed"],
}


def left_leaf(n):
    return n + 1


def right_leaf(n):
    return n - 1


def left(n):
    return left_leaf(n)


def right(n):
    return right_leaf(n)


def plain():
    for n in range(200):
        left(n)
        right(n)


def generators_leaf(n):
    return n


def inner_generator():
    for n in range(50):
        yield generators_leaf(n)


def outer_generator():
    yield from inner_generator()


def other_generator():
    for n in range(50):
        yield n


def iterates():
    for _ in outer_generator():
        pass
    for _ in other_generator():
        pass
    sum(outer_generator())
    sum(other_generator())


async def inner_coroutine():
    return 1


async def outer_coroutine():
    for _ in range(100):
        await inner_coroutine()


def awaits():
    try:
        outer_coroutine().send(None)
    except StopIteration:
        pass


def keys_leaf(n):
    return -n


def key(n):
    return keys_leaf(n)


def mapped(n):
    return n


def calls_back():
    sorted(range(100), key=key)
    list(map(mapped, range(100)))


class Made:
    def __init__(self):
        self.value = 1

    @property
    def size(self):
        return self.value

    def __getitem__(self, index):
        return index

    def __del__(self):
        self.value = 0


def makes():
    for _ in range(40):
        made = Made()
        made[made.size]
    del made


def raises():
    raise KeyError


def catches():
    for _ in range(40):
        try:
            raises()
        except KeyError:
            pass


def recurses(depth):
    """Deep enough to need another chunk of frames, which is unmapped on the way back."""
    return recurses(depth - 1) if depth else 0


def template():
    for _ in range(300):
        pass


def renamed(name):
    """New code, which takes the place of what was freed just before."""
    names = {"co_name": name, **({"co_qualname": name} if sys.version_info >= (3, 11) else {})}
    return type(template)(template.__code__.replace(**names), globals())


def runs_even():
    renamed("".join(["ev", "en"]))()


def runs_odd():
    renamed("".join(["o", "dd"]))()


def execs():
    runs_even()
    runs_odd()


def run(seconds):
    rounds = 0
    while time.process_time() < seconds:
        plain()
        iterates()
        awaits()
        calls_back()
        makes()
        catches()
        execs()
        rounds += 1
        if rounds % 16 == 0:
            recurses(300)


if sys.argv[1] == "graph":
    print(json.dumps(CALLS))
else:
    run(float(sys.argv[1]))
