"""Python whose profile is known, to be read from outside.

It says "ready", waits for a line, and then repeats one job for so many seconds.
"""

import json
import sys
import threading
import time
import zlib

TEXT = b"".join(b"%d " % (number * number) for number in range(4000))


def spin(count):
    total = 0
    for number in range(count):
        total += number
    return total


def light(count):
    return spin(count)


def heavy(count):
    return spin(3 * count)


def squeeze(count):
    return zlib.compress(TEXT[:count])


def check(count):
    return zlib.crc32(TEXT[:count] * 64)


def called_back(count):
    return spin(count)


def through_c(count):
    return sorted([count], key=called_back)


def timed(step, clock, *arguments):
    began = clock()
    step(*arguments)
    SPENT[step.__name__] = SPENT.get(step.__name__, 0) + clock() - began


def shares(count):
    for step in light, heavy, squeeze, check, through_c:
        timed(step, time.thread_time, count)


def left_leaf():
    return 1


def right_leaf():
    return 2


def left():
    return left_leaf()


def right():
    return right_leaf()


def flicker(count):
    """Calls that last some tens of nanoseconds, so that every copy of the frames is torn."""
    for _ in range(count):
        left()
        right()


def nap():
    time.sleep(0.03)


def long_nap():
    time.sleep(0.09)


def naps(_):
    for step in nap, long_nap:
        timed(step, time.monotonic)


def hog():
    while time.process_time() < END:
        spin(1000)


def starved():
    while time.process_time() < END:
        time.sleep(0.0001)


def contend(_):
    """One thread computes, and so keeps the GIL from another that wants it only for a moment."""
    sys.setswitchinterval(0.05)
    threads = [threading.Thread(target=work) for work in (starved, hog)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


SPENT = {}
print("ready", flush=True)
sys.stdin.readline()
CLOCK = time.monotonic if sys.argv[1] == "naps" else time.process_time
END = CLOCK() + float(sys.argv[2])
while CLOCK() < END:
    globals()[sys.argv[1]](int(sys.argv[3]) if len(sys.argv) > 3 else 20000)
print(json.dumps(SPENT))
