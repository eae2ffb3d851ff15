"""Work for CPython: parses and compiles its own standard library."""

import ast
import pathlib
import sysconfig

for _ in range(2):
    for path in sorted(pathlib.Path(sysconfig.get_path("stdlib")).glob("*.py")):
        compile(ast.parse(path.read_bytes()), str(path), "exec")
