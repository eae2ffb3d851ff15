"""Programs that the preloaded library cannot enter, built from programs/foreign.c."""

import functools
import os
import shutil

import pytest
from support import ROOT, Session, build, tool

OLD_SYSROOT = ROOT / "build/glibc-2.28/x86_64-conda-linux-gnu/sysroot"
LIBC_32 = "/lib32/libc.so.6"


def static():
    return build("foreign.c", "-static", name="static")


def musl():
    return build("foreign.c", compiler="musl-gcc", name="musl")


@functools.cache
def old_glibc():
    if not OLD_SYSROOT.exists():
        pytest.skip("conda-forge's glibc 2.28 is not installed")
    libraries = Session.folder / "glibc-2.28"
    libraries.mkdir()
    for name in ("ld-linux-x86-64.so.2", "libc.so.6", "libpthread.so.0"):
        shutil.copy(OLD_SYSROOT / "lib64" / name, libraries)
    return build(
        "foreign.c",
        f"--sysroot={OLD_SYSROOT}",
        f"-B{OLD_SYSROOT}/usr/lib64",
        f"-L{OLD_SYSROOT}/usr/lib64",
        f"-Wl,--dynamic-linker={libraries}/ld-linux-x86-64.so.2,-rpath,{libraries}",
        name="old_glibc",
    )


@functools.cache
def of_32_bits():
    """It only exits, but through the dynamic loader."""
    if not os.path.exists(LIBC_32):
        pytest.skip("libc6-i386 is not installed")
    program = Session.folder / "of_32_bits"
    tool("as", "--32", "-o", f"{program}.o", input=".globl _start\n_start: push $0\ncall exit\n")
    loader = ["-dynamic-linker", "/lib32/ld-linux.so.2"]
    tool("ld", "-m", "elf_i386", *loader, f"{program}.o", LIBC_32, "-o", program)
    return program
