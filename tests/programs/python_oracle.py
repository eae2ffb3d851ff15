"""Runs Sonde's reader of CPython's memory on this interpreter, and compares with what that says."""

import asyncio
import ctypes as c
import dis
import sys
import threading
import types

VIEW = c.CFUNCTYPE(c.c_uint64, c.c_void_p, c.c_uint64, c.c_size_t)
ROOM = 200


def structure(**fields):
    return type("Structure", (c.Structure,), {"_fields_": list(fields.items())})


Reader = structure(layout=c.c_void_p, code_type=c.c_uint64, view=VIEW, context=c.c_void_p)
Text = structure(data=c.c_void_p, size=c.c_uint32, width=c.c_uint32)
Code = structure(name=Text, file=Text, table=Text, first_line=c.c_uint32, minor=c.c_uint32)
Frame = structure(
    address=c.c_uint64, code=c.c_uint64, on_stack=c.c_uint64, offset=c.c_int32, is_entry=c.c_uint32
)
Stack = structure(frames=c.POINTER(Frame), capacity=c.c_size_t, count=c.c_size_t)

library = c.PyDLL(sys.argv[1])
library.cpython_layout_of.restype = c.c_void_p
library.cpython_read_code.restype = c.c_bool
c.pythonapi.PyThreadState_Get.restype = c.c_uint64
version = library.cpython_parse_version(sys.version.encode())
assert version >> 4 == sys.hexversion >> 4
layout = library.cpython_layout_of(version, "t" in sys.abiflags)
reader = Reader(layout, id(types.CodeType), VIEW(lambda _, address, size: address))
checked = {"instructions": 0, "stacks": 0}


def string_of(text):
    encoding = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}[text.width]
    return c.string_at(text.data, text.size).decode(encoding)


def read_code(address):
    code = Code()
    assert library.cpython_read_code(c.byref(reader), c.c_uint64(address), c.byref(code))
    return code


def ranges_of(code):
    if hasattr(code, "co_lines"):
        return code.co_lines()
    starts = [*dis.findlinestarts(code), (len(code.co_code), None)]
    return [(start, end, line) for (start, line), (end, _) in zip(starts, starts[1:])]


def check_code(code):
    read = read_code(id(code))
    assert string_of(read.name) == getattr(code, "co_qualname", code.co_name)
    assert (string_of(read.file), read.first_line) == (code.co_filename, code.co_firstlineno)
    for start, end, line in ranges_of(code):
        for offset in {start, end - 2} if end > start else ():
            assert library.cpython_line_at(c.byref(read), offset) == (line or 0), (code, offset)
            checked["instructions"] += 1
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            check_code(constant)


def check_stack(*_):
    stack = Stack((Frame * ROOM)(), ROOM)
    state = c.c_uint64(c.pythonapi.PyThreadState_Get())
    assert library.cpython_walk(c.byref(reader), state, c.byref(stack)) == 0
    found = [
        (frame.code, library.cpython_line_at(c.byref(read_code(frame.code)), frame.offset))
        for frame in stack.frames[1 : stack.count]  # noqa: E203
    ]
    expected, frame = [], sys._getframe(1)
    while frame:
        expected.append((id(frame.f_code), frame.f_lineno))
        frame = frame.f_back
    assert found == expected
    assert stack.frames[stack.count - 1].is_entry
    checked["stacks"] += 1


def generator():
    yield check_stack()


def delegating():
    yield from generator()


async def coroutine():
    await asyncio.sleep(0)
    check_stack()


class Made:
    def __init__(self):
        check_stack()


class Name(str):
    """Its text is not stored inside it."""


for module in dis, threading, asyncio.base_events:
    with open(module.__file__) as source:
        check_code(compile(source.read(), module.__file__, "exec"))
far_apart = "def größe(关, 𠮷):\n" + "\n" * 70000 + " return (关 +\n\n" + "𠮷 + " * 200 + "1)"
for file in "é.py", "关.py", "𠮷.py", "":
    check_code(compile(far_apart, file, "exec"))
check_code(generator.__code__.replace(co_filename=Name("subclass.py")))

check_stack()
sorted([1], key=check_stack)
list(delegating())
asyncio.run(coroutine())
Made()
thread = threading.Thread(target=lambda: list(generator()))
thread.start()
thread.join()
print(checked["instructions"], checked["stacks"])
