"""Python as it is used: one of five jobs, so many times. Prints the seconds that the job took."""

import asyncio
import contextlib
import glob
import io
import os
import sys
import time
import tokenize


def tokens() -> None:
    for path in sorted(glob.glob(os.path.dirname(asyncio.__file__) + "/*.py")):
        with open(path, "rb") as source:
            sum(1 for _ in tokenize.tokenize(source.readline))


def arrays() -> None:
    import numpy

    grid = numpy.random.default_rng(1).random((300, 300))
    for _ in range(120):
        grid = (numpy.roll(grid, 1, 0) + numpy.roll(grid, 1, 1) + grid) / 3
        numpy.fft.rfft2(grid)
        numpy.sort(grid[:50], axis=None)


def tables() -> None:
    import pandas

    table = pandas.DataFrame({"key": [f"k{n % 300}" for n in range(30000)], "value": range(30000)})
    for _ in range(3):
        table.groupby("key").apply(lambda group: group.value.describe()["mean"])
        pandas.read_csv(io.StringIO(table.merge(table[:300], on="key").to_csv()))


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while line := await reader.readline():
        writer.write(line.upper())
        await writer.drain()
    writer.close()


async def ask() -> None:
    reader, writer = await asyncio.open_unix_connection("server")
    for number in range(600):
        writer.write(f"request {number}\n".encode())
        await reader.readline()
    writer.close()
    await writer.wait_closed()


async def serve() -> None:
    async with await asyncio.start_unix_server(answer, "server"):
        await asyncio.gather(*(ask() for _ in range(20)))


def tests() -> None:
    import pytest

    names = [f"mpmath.tests.test_{name}" for name in ("matrices", "basic_ops", "summation")]
    with contextlib.redirect_stdout(io.StringIO()):
        assert pytest.main(["-q", "-p", "no:cacheprovider", "--pyargs", *names]) == 0


JOBS = {
    "tokenize": tokens,
    "NumPy": arrays,
    "pandas": tables,
    "asyncio": lambda: asyncio.run(serve()),
    "pytest": tests,
}

start = time.perf_counter()
for _ in range(int(sys.argv[2])):
    JOBS[sys.argv[1]]()
print(f"took {time.perf_counter() - start}")
