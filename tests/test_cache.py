"""The cache of names, as the nodes of a job share it."""

import fcntl
from concurrent.futures import ThreadPoolExecutor

from test_names import look_up_in_libc


def cache_file(folder):
    (path,) = (folder / "sonde").iterdir()
    return path


def test_cold_ranks_write_each_entry_once(folder):
    look_up_in_libc(1, folder / "alone")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(look_up_in_libc, [1] * 4, [folder / "shared"] * 4))
    sizes = [cache_file(folder / name).stat().st_size for name in ("alone", "shared")]
    assert sizes[0] == sizes[1]


def test_an_entry_that_is_half_written_is_left_to_its_writer_and_mended_after_it(folder):
    names = look_up_in_libc(100, folder)
    path = cache_file(folder)
    half = path.read_bytes()[: path.stat().st_size // 2]
    path.write_bytes(half)
    with path.open("r+b") as writer:
        fcntl.lockf(writer, fcntl.LOCK_EX)
        assert look_up_in_libc(100, folder) == names
    assert path.read_bytes() == half

    assert look_up_in_libc(100, folder) == names
    mended = path.stat()
    assert mended.st_size > len(half)
    assert look_up_in_libc(100, folder) == names
    assert (path.stat().st_size, path.stat().st_mtime_ns) == (mended.st_size, mended.st_mtime_ns)
