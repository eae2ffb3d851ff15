"""Spends so many seconds in four functions, and prints the CPU time that each measured."""

import json
import sys
import threading
import time
import zlib

DATA = bytes(n * n % 251 for n in range(20000))
spent = {}


def adds():
    return sum(n * n for n in range(30000))


def sorts():
    return sorted(range(6000), key=lambda n: n * 7919 % 10007)


def compresses():
    """Without the GIL, while the other thread has it."""
    for _ in range(4):
        zlib.compress(DATA)


def größe():
    for _ in range(40000):
        pass


def measure(functions, seconds):
    while time.thread_time() < seconds:
        for function in functions:
            start = time.thread_time()
            function()
            name = function.__name__
            spent[name] = spent.get(name, 0) + time.thread_time() - start


seconds = float(sys.argv[1])
thread = threading.Thread(target=measure, args=([compresses], seconds / 4))
thread.start()
measure([adds, sorts, größe], time.thread_time() + seconds * 3 / 4)
thread.join()
print(json.dumps(spent))
