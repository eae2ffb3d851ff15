"""Runs the cmocka tests, so that each counts as one."""

import functools
import re

import pytest
from support import BUILD, TESTS, run

CASES = [
    (source.stem, case)
    for source in sorted((TESTS / "unit").glob("test_*.c"))
    for case in re.findall(r"^TEST\((\w+)\)", source.read_text(), re.MULTILINE)
]


@functools.cache
def results(program):
    return run(BUILD / "tests" / program, root=True, status=None)


@pytest.mark.parametrize("program, case", CASES)
def test_case(program, case):
    result = results(program)
    assert f"[       OK ] {case}\n" in result.stdout, result.stderr
    assert "Sanitizer" not in result.stderr
