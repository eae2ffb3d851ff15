"""Writes perf.data, for what the machine that runs the tests cannot record."""

import os
import pathlib
import struct

IP, TID, TIME, READ, CALLCHAIN, PERIOD = 1, 2, 4, 0x10, 0x20, 0x100
BRANCHES, REGISTERS, STACK, IDENTIFIER = 0x800, 0x1000, 0x2000, 0x10000
USUAL_FIELDS = IP | TID | TIME | CALLCHAIN | PERIOD | IDENTIFIER
KERNEL, USER, GUEST_KERNEL = 1, 2, 4
KERNEL_CONTEXT, USER_CONTEXT = 2**64 - 128, 2**64 - 512
INHERIT, SAMPLE_ID_ALL = 1 << 1, 1 << 18
CALL_STACK = 1 << 11
BUILD_IDS, RELEASE, ARCHITECTURE, EVENT_NAMES, HARDWARE_TRACE, COUNTS, FOLDER = (
    2, 4, 6, 12, 18, 19, 24
)  # fmt: skip
NO_PID = 2**32 - 1
PID = 77


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def padded(text):
    return text.encode().ljust(len(text) // 8 * 8 + 8, b"\0")


def string(text):
    return struct.pack("<I", len(padded(text))) + padded(text)


def raw_record(kind, body=b"", misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def attribute(config, fields=0, read_format=0, flags=0, branches=0, registers=0):
    start = struct.pack("<II", 0, 128)
    rest = words(config, 1000, USUAL_FIELDS | fields, read_format, SAMPLE_ID_ALL | flags)
    return (start + rest + words(0, 0, 0, branches, registers)).ljust(128, b"\0")


class PerfFile:
    """Its events are of hardware, and have the IDs 1, 2 and so on."""

    def __init__(self, *names, **settings):
        self.names = names or ["cycles"]
        self.attributes = [attribute(config, **settings) for config in range(len(self.names))]
        self.features = {ARCHITECTURE: string(os.uname().machine), BUILD_IDS: b""}
        self.features[EVENT_NAMES] = struct.pack("<II", len(self.names), 128) + b"".join(
            layout + struct.pack("<I", 0) + string(name)
            for layout, name in zip(self.attributes, self.names)
        )
        self.records = []
        self.time = 10**9

    def add(self, kind, body, misc=0, time=None):
        self.time += 1000
        trailer = struct.pack("<IIQQ", PID, PID, self.time if time is None else time, 1)
        self.records.append(raw_record(kind, body + trailer, misc))

    def name(self, name, pid=PID):
        self.add(3, struct.pack("<II", pid, pid) + padded(name))

    def map(self, path, start, size, offset=0, inode=0):
        place = struct.pack("<II", PID, PID) + words(start, size, offset, 0, inode, 0, 0)
        self.add(10, place + padded(str(path)), USER)

    def map_kernel(self, name, start, size, offset=0):
        place = struct.pack("<II", NO_PID, 0) + words(start, size, offset)
        self.add(1, place + padded(name), KERNEL, time=0)

    def list_build_id(self, path, build_id, mode=USER):
        """In the old way, with no size."""
        entry = struct.pack("<I24s", NO_PID, bytes.fromhex(build_id)) + padded(str(path))
        self.features[BUILD_IDS] += raw_record(67, entry, mode)

    def sample(self, *user, kernel=(), event=1, period=1000, pid=PID, tid=None, **parts):
        """Addresses are innermost first."""
        self.time += 1000
        chain = [*([KERNEL_CONTEXT, *kernel] if kernel else []), USER_CONTEXT, *user]
        task = struct.pack("<II", pid, pid if tid is None else tid)
        body = words(event, [*kernel, *user][0]) + task + words(self.time, period)
        body += parts.get("counts", b"") + words(len(chain), *chain) + parts.get("rest", b"")
        self.records.append(raw_record(9, body, parts.get("mode", KERNEL if kernel else USER)))

    def as_file(self):
        count = len(self.attributes)
        table_at = 104 + 8 * count
        table = b"".join(
            layout + words(104 + 8 * at, 8) for at, layout in enumerate(self.attributes)
        )
        records = b"".join(self.records)
        records_at = table_at + len(table)
        extents, contents = b"", b""
        contents_at = records_at + len(records) + 16 * len(self.features)
        for _, feature in sorted(self.features.items()):
            extents += words(contents_at + len(contents), len(feature))
            contents += feature
        places = words(104, 144, table_at, len(table), records_at, len(records), 0, 0)
        bits = words(sum(1 << feature for feature in self.features), 0, 0, 0)
        ids = words(*range(1, count + 1))
        return b"PERFILE2" + places + bits + ids + table + records + extents + contents

    def as_pipe(self):
        """The build IDs come last, as from `perf inject`."""
        features = dict(self.features)
        build_ids = features.pop(BUILD_IDS)
        head = [raw_record(64, layout + words(at + 1)) for at, layout in enumerate(self.attributes)]
        head += [raw_record(80, words(bit) + contents) for bit, contents in features.items()]
        return b"PERFILE2" + words(16) + b"".join(head + self.records) + build_ids

    def write(self, path="perf.data", piped=False):
        pathlib.Path(path).write_bytes(self.as_pipe() if piped else self.as_file())
        return path
