"""A reader and a writer of HPCToolkit's database, made from its specification alone."""

import dataclasses
import pathlib
import random
import struct

FUNCTION, LOOP, LINE, INSTRUCTION, ENTRY = range(5)
NESTED, CALL, INLINED = range(3)
KINDS = ["SUMMARY", "NODE", "RANK", "THREAD", "GPUDEVICE", "GPUCONTEXT", "GPUSTREAM", "CORE"]
MARKS = {
    "meta.db": (b"meta", b"_meta.db"),
    "profile.db": (b"prof", b"_prof.db"),
    "cct.db": (b"ctxt", b"__ctx.db"),
    "trace.db": (b"trce", b"trace.db"),
}
MODULE = "/made/up/libapp.so"
START = 1_700_000_000 * 10**9


@dataclasses.dataclass(frozen=True, order=True)
class Step:
    """One context. A path is a tuple of them, from an entry down."""

    type: int
    relation: int = NESTED
    name: str = ""
    file: str = ""
    line: int = 0


@dataclasses.dataclass
class Database:
    metrics: list
    costs: dict  # a context's own, by (rank, thread), then by (path, metric)
    traces: dict = dataclasses.field(default_factory=dict)  # by thread: [(ns, path)]


ENTRIES = [
    Step(ENTRY, name=name) for name in ("unknown entry", "main thread", "application thread")
]
UNKNOWN, MAIN, OTHER = ENTRIES


def call(name, relation=CALL):
    return Step(FUNCTION, relation, name, f"/made/up/{name}.c", 1)


def line(function, number, type=LINE):
    return Step(type, file=function.file, line=number)


def made_up(seed, contexts=120):
    """Whole numbers of microseconds and events on a random tree, with a trace as hpcrun's."""
    chance = random.Random(seed)
    lines = []
    while sum(len(path) for path in lines) < contexts:
        path = chance.choice([(MAIN,), *lines])
        function = call(
            f"f{chance.randrange(6)}", chance.choice([CALL, INLINED]) if path[1:] else CALL
        )
        loops = [line(function, 10 + depth, LOOP) for depth in range(chance.choice([0, 0, 1, 3]))]
        lines += [
            (*path, function, *loops[:depth], line(function, chance.randrange(20, 23)))
            for depth in {0, len(loops)}
        ]
    database = Database(["CPUTIME (sec)", "cycles", "read (B)"], {})
    for thread in [(0, 0), (0, 1), (2, 0), (1, 0)]:
        paths = chance.sample(lines, len(lines) // 2 + 1)
        paths = [(OTHER if thread[1] else MAIN, *path[1:]) for path in paths]
        costs = {(path, "CPUTIME (sec)"): chance.randrange(1, 9999) for path in paths}
        costs |= {
            (chance.choice(paths), name): chance.randrange(1, 10**11)
            for name in database.metrics[1:] * 3
        }
        database.costs[thread] = costs
        database.traces[thread] = [
            (START + 10**7 * at, path) for at, path in enumerate([(), *paths])
        ]
    return database


def scopes(costs):
    """The values that follow from a thread's own costs, by (path, metric, scope)."""
    values = {}
    for (path, metric), cost in costs.items():
        for depth in range(len(path) + 1):
            below = path[depth:]
            is_within = all(step.relation == NESTED and step.type != ENTRY for step in below)
            has_inner_loop = (
                depth and path[depth - 1].type == LOOP and any(step.type == LOOP for step in below)
            )
            counts = {
                "point": not below,
                "function": is_within,
                "lex_aware": is_within and not has_inner_loop,
                "execution": True,
            }
            for key in ((path[:depth], metric, scope) for scope in counts if counts[scope]):
                values[key] = values.get(key, 0) + cost
    return values


def scale(metric):
    return 1e6 if metric.endswith(" (sec)") else 1


class Output(bytearray):
    """A file whose parts are added after those that they point to."""

    def __init__(self, name, sections):
        super().__init__(b"HPCTOOLKIT" + MARKS[name][0] + b"\4\1" + bytes(16 * sections))
        self.name = name

    def add(self, *parts):
        self += bytes(-len(self) % 8)
        at = len(self)
        self += b"".join(parts)
        return at

    def text(self, text):
        return self.add(text.encode() + b"\0") if text else 0

    def section(self, number, layout, *fields):
        at = self.add(pack(layout, *fields))
        struct.pack_into("<QQ", self, 16 + 16 * number, len(self) - at, at)

    def store(self, folder):
        (folder / self.name).write_bytes(self + MARKS[self.name][1])


def pack(layout, *fields):
    return struct.pack("<" + layout, *fields)


def write_meta(database, ids):
    """As a later minor version might, with longer records than 4.0's."""
    out = Output("meta.db", 8)
    out.section(0, "QQ", out.text("app"), out.text("made up"))
    out.section(1, "QB", out.add(*[pack("Q", out.text(kind)) for kind in KINDS]), len(KINDS))
    scope = out.add(pack("QBB6x", out.text("execution"), 2, 255))
    metrics = [
        pack("QQQHH12x", out.text(name), out.add(pack("QH14x", scope, 7 * at)), 0, 1, 0)
        for at, name in enumerate(database.metrics)
    ]
    out.section(2, "QIBBBxQHB", out.add(*metrics), len(metrics), 40, 24, 24, scope, 1, 16)

    def table(number, size, records):
        at = out.add(*records.values())
        out.section(number, "QIH", at, len(records), size)
        return {key: at + size * index for index, key in enumerate(records)}

    steps = sorted({path[-1] for path in ids if path})
    module = table(5, 16, {MODULE: pack("I4xQ", 0, out.text(MODULE))})[MODULE]
    files = table(
        6,
        24,
        {
            s.file: pack("I4xQ8x", s.file.startswith("src/"), out.text(s.file))
            for s in steps
            if s.file
        },
    )
    functions = table(
        7,
        40,
        {
            s: pack("QQQQII", out.text(s.name), module, 0x40, files.get(s.file, 0), s.line, 0)
            for s in steps
            if s.type == FUNCTION
        },
    )
    children = {path: [] for path in ids}
    for path in sorted(filter(None, ids), key=len, reverse=True):
        step, below = path[-1], b"".join(children[path])
        head = pack("QQI", len(below), out.add(below) if below else 0, ids[path])
        if step.type == ENTRY:
            rest = pack("H2xQ", ENTRIES.index(step), out.text(step.name))
        else:
            flags, *words = (
                (1, functions[step])
                if step.type == FUNCTION
                else (4, module, step.line)
                if step.type == INSTRUCTION
                else (2, files[step.file], step.line)
            )
            rest = pack(
                f"4BH6x{len(words)}Q8x",
                flags,
                step.relation,
                step.type,
                len(words) + 1,
                step.relation == NESTED,
                *words,
            )
        children[path[:-1]].append(head + rest)
    out.section(3, "QHB", out.add(*children[()]), len(children[()]), 32)
    return out


def write_profiles(database, ids):
    out = Output("profile.db", 2)
    profiles = [pack("40xI4x", 1)]
    for (rank, thread), costs in database.costs.items():
        values, rows = [], {}
        for context, metric, value in sorted(
            (ids[path], database.metrics.index(metric), value / scale(metric))
            for (path, metric, scope), value in scopes(costs).items()
            if scope == "execution"
        ):
            rows.setdefault(context, len(values))
            values.append(pack("Hd", 7 * metric, value))
        # hpcprof also has values for instructions that it leaves out of the tree.
        rows[max(ids.values()) + 1] = len(values)
        values.append(pack("Hd", 0, 5))
        parts = [("NODE", 0), ("RANK", rank), ("THREAD", thread)]
        named = [pack("B3xIQ", KINDS.index(kind), id, id) for kind, id in parts if id is not None]
        block = (
            len(values),
            out.add(*values),
            len(rows),
            out.add(*[pack("IQ", *row) for row in rows.items()]),
        )
        profiles.append(pack("QQI4xQQI4x", *block, out.add(pack("H6x", len(named)), *named), 0))
    out.section(0, "QIB", out.add(*profiles), len(profiles), 48)
    return out


def write_traces(database, ids):
    out = Output("trace.db", 1)
    traces = []
    for thread, events in database.traces.items():
        at = out.add(*[pack("QI", time, ids[path]) for time, path in events])
        traces.append(pack("I4xQQ", list(database.costs).index(thread) + 1, at, len(out)))
    times = [time for events in database.traces.values() for time, _ in events]
    out.section(0, "QIB3xQQ", out.add(*traces), len(traces), 24, min(times), max(times))
    return out


def write(folder, database):
    """Leaves out cct.db and the summary, which say nothing more."""
    folder = pathlib.Path(folder)
    folder.mkdir(exist_ok=True)
    ends = [path for costs in database.costs.values() for path, _ in costs]
    ends += [path for events in database.traces.values() for _, path in events]
    paths = sorted({path[:depth] for path in ends for depth in range(1, len(path) + 1)})
    random.Random(0).shuffle(paths)
    ids = {path: 2 * index for index, path in enumerate([(), *paths])}
    for make in [write_meta, write_profiles] + [write_traces] * bool(database.traces):
        make(database, ids).store(folder)


class Input:
    def __init__(self, folder, name):
        self.data = pathlib.Path(folder, name).read_bytes()
        assert self.data[:16] == b"HPCTOOLKIT" + MARKS[name][0] + b"\4\0"
        assert self.data.endswith(MARKS[name][1])

    def read(self, layout, at):
        return struct.unpack_from("<" + layout, self.data, at)

    def within(self, section, at, size=1):
        """Readers map one section at a time."""
        length, start = self.read("QQ", 16 + 16 * section)
        assert start <= at and at + size <= start + length or not size
        return at

    def head(self, section, layout):
        return self.array(layout, self.read("QQ", 16 + 16 * section)[1], 1, 0, section)[0]

    def array(self, layout, at, count, stride, section=None):
        assert at % 8 == 0
        if section is not None:
            self.within(section, at, count * stride)
        return [self.read(layout, at + index * stride) for index in range(count)]

    def text(self, section, at):
        end = self.data.index(0, at)
        return self.data[self.within(section, at, end + 1 - at) : end].decode("ascii")

    def block(self, head, row_layout, value_layout):
        """A sparse matrix, by (row, column)."""
        count, values_at, row_count, rows_at = head
        values = self.array(value_layout, values_at, count, struct.calcsize("<" + value_layout))
        rows = self.array(row_layout, rows_at, row_count, struct.calcsize("<" + row_layout))
        ends = [first for _, first in rows[1:]] + [count]
        cells = [
            ((row, column), value)
            for (row, first), end in zip(rows, ends)
            for column, value in values[first:end]
        ]
        assert cells == sorted(cells) and len(dict(cells)) == count and all(dict(cells).values())
        return dict(cells)


class Exported:
    """Reads a database, and checks what the specification demands of it."""

    def __init__(self, folder):
        self.meta = Input(folder, "meta.db")
        self.title, self.description = (self.meta.text(0, at) for at in self.meta.head(0, "QQ"))
        self.read_metrics()
        self.read_tree()
        self.read_values(Input(folder, "profile.db"), Input(folder, "cct.db"))
        self.traces = {}
        if pathlib.Path(folder, "trace.db").exists():
            self.read_traces(Input(folder, "trace.db"))

    def read_metrics(self):
        meta = self.meta
        at, count, size, instance_size, summary_size, *_ = meta.head(2, "QIBBBxQHB")
        self.metrics, self.instances, self.summaries = [], {}, {}

        def scope(at):
            name, type, bit = meta.read("QBB", meta.within(2, at))
            known = {"point": 1, "execution": 2, "function": 3, "lex_aware": 0}
            assert type == known[meta.text(2, name)] and (type != 3 or bit == 0)
            return meta.text(2, name)

        for name, instances, summaries, *counts in meta.array("QQQHH", at, count, size, 2):
            self.metrics.append(meta.text(2, name))
            for at, id in meta.array("QH", instances, counts[0], instance_size, 2):
                self.instances[id] = self.metrics[-1], scope(at)
            for at, formula, combine, id in meta.array(
                "QQBxH", summaries, counts[1], summary_size, 2
            ):
                assert (meta.text(2, formula), combine) == ("$$", 0)
                self.summaries[id] = self.metrics[-1], scope(at)

    def path_in(self, section, at):
        return (
            self.meta.text(4, self.meta.read("8xQ", self.meta.within(section, at))[0]) if at else ""
        )

    def read_step(self, at):
        meta = self.meta
        flags, relation, type, count, propagation = meta.read("20x4BH", at)
        words = meta.read(f"{count}Q", at + 32)
        assert propagation == (relation == NESTED)
        assert (flags, count) in {FUNCTION: [(1, 1)], LINE: [(2, 2)], LOOP: [(2, 2), (6, 4)]}[type]
        if type != FUNCTION:
            return Step(type, relation, "", self.path_in(6, words[0]), words[1]), 32 + 8 * count
        name, module, _, file, number = meta.read("QQQQI", meta.within(7, words[0]))
        self.modules.add(self.path_in(5, module))
        return Step(type, relation, meta.text(4, name), self.path_in(6, file), number), 40

    def read_tree(self):
        meta = self.meta
        self.paths, self.modules, pending = {0: ()}, set(), []
        for size, at, id, type, name in meta.array("QQIH2xQ", *meta.head(3, "QHB"), 3):
            assert meta.text(4, name) == ENTRIES[type].name
            self.paths[id] = (ENTRIES[type],)
            pending.append((id, size, at))
        for parent, size, at in pending:
            end = meta.within(3, at, size) + size
            assert bool(size) == bool(at)
            while at < end:
                children_size, children_at, id = meta.read("QQI", at)
                step, length = self.read_step(at)
                assert id not in self.paths
                self.paths[id] = (*self.paths[parent], step)
                pending.append((id, children_size, children_at))
                at += length

    def named(self, cells, names):
        values = {}
        for (context, id), value in cells.items():
            key = (self.paths[context], *names[id])
            values[key] = values.get(key, 0) + round(value * scale(names[id][0]))
        return values

    def read_values(self, profiles, contexts):
        at, count = self.meta.head(1, "QB")
        kinds = [self.meta.text(1, name) for name, in self.meta.array("Q", at, count, 8, 1)]
        assert kinds == KINDS
        summary, *others = profiles.array("QQI4xQQI", *profiles.head(0, "QIB"), 0)
        assert summary[4:] == (0, 1)
        self.summary = self.named(profiles.block(summary[:4], "IQ", "Hd"), self.summaries)
        self.values, everything = {}, {}
        for index, (*block, at, flags) in enumerate(others, 1):
            ids = profiles.array("BxHIQ", at + 8, *profiles.read("H", at), 16, 1)
            assert all(
                is_physical or logical == physical for _, is_physical, logical, physical in ids
            )
            parts = {kinds[kind]: logical for kind, _, logical, _ in ids}
            thread = parts.get("RANK"), parts["THREAD"]
            assert not flags and "NODE" in parts and thread not in self.values
            cells = profiles.block(block, "IQ", "Hd")
            self.values[thread] = self.named(cells, self.instances)
            everything |= {(*key, index): value for key, value in cells.items()}
        blocks = contexts.array("QQH6xQ", *contexts.head(0, "QIB"), 0)
        assert len(blocks) > max(self.paths)
        assert everything == {
            (context, *key): value
            for context, block in enumerate(blocks)
            for key, value in contexts.block(block, "HQ", "Id").items()
        }

    def read_traces(self, file):
        *traces, self.first_ns, last_ns = file.head(0, "QIB3xQQ")
        for index, begin, end in file.array("I4xQQ", *traces, 0):
            events = file.array("QI", begin, (end - begin) // 12, 12)
            assert all(self.first_ns <= time <= last_ns for time, _ in events)
            assert all(a[0] < b[0] and (a[1] or b[1]) for a, b in zip(events, events[1:]))
            self.traces[list(self.values)[index - 1]] = [
                (time, self.paths[id]) for time, id in events
            ]

    def costs(self, thread):
        return {key[:2]: value for key, value in self.values[thread].items() if key[2] == "point"}
