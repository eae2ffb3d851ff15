"""noise.py SEED: a neighbour that, in random bursts, takes a CPU and sweeps the caches."""

import random
import sys
import time

chooser = random.Random(sys.argv[1])
memory = bytearray(64 * 2**20)
while True:
    end = time.monotonic() + chooser.expovariate(1)
    while time.monotonic() < end:
        memory.reverse()
    time.sleep(chooser.expovariate(1))
