"""The programs that are profiled. None has frame pointers, unless its language has them."""

import pathlib
import re
import shutil

from harness import ROOT, run

PROGRAMS = ROOT / "bench/programs"
SOURCES = "/usr/include"

SQL = """
create table t as with recursive n(i) as (select 1 union all select i + 1 from n where i < 700000)
select i, hex(i * 2654435761 % 1000003) as word from n;
create index words on t(word);
select count(*) from t a join t b on a.word = b.word;
"""


def compiler(name: str) -> list[str]:
    return [name, "-O2", "-c", str(PROGRAMS / "regex.cpp"), "-o", "/dev/null"]


def lammps(steps: int = 1500) -> list[str]:
    melt = pathlib.Path("/usr/share/lammps/examples/melt/in.melt").read_text()
    pathlib.Path("in.melt").write_text(re.sub(r"(?m)^run.*$", f"run {steps}", melt))
    return ["lmp", "-in", "in.melt", "-screen", "none", "-log", "none"]


def gmp() -> list[str]:
    run(["gcc", "-O2", "-g", PROGRAMS / "primes.c", "-o", "primes", "-lgmp"])
    return ["./primes"]


def xtb() -> list[str]:
    atoms = [
        f"{element} {3.0 * (i % 4) + dx} {3.0 * (i // 4 % 4) + dy} {3.0 * (i // 16)}"
        for i in range(64)
        for element, dx, dy in (("O", 0, 0), ("H", 0.96, 0), ("H", -0.24, 0.93))
    ]
    pathlib.Path("water.xyz").write_text(f"{len(atoms)}\n\n" + "\n".join(atoms) + "\n")
    return ["xtb", "water.xyz", "--norestart", "--parallel", "2"]


def xz() -> list[str]:
    return ["xz", "-6", "-c", str(shutil.which("gdb") or "/usr/bin/python3")]


def main_programs() -> dict[str, list[str]]:
    return {
        "CPython": ["/usr/bin/python3", str(PROGRAMS / "compile_library.py")],
        "g++": compiler("g++"),
        "clang++": compiler("clang++"),
        "LAMMPS": lammps(),
    }


def more_programs() -> dict[str, list[str]]:
    go_root = run(["go", "env", "GOROOT"]).output.strip()
    return {
        "Node": ["node", str(PROGRAMS / "parse.js")],
        "ripgrep (Rust)": ["rg", "-c", r"\w{3}\s+\w+\d[^;]{40}", *[SOURCES] * 6],
        "gofmt (Go)": ["gofmt", "-l", *(f"{go_root}/src/{part}/" for part in ("net", "crypto"))],
        "xtb (Fortran, OpenMP)": xtb(),
        "SQLite": ["sqlite3", ":memory:", SQL],
        "OpenSSL": ["openssl", "speed", "-seconds", "1", "-bytes", "4096", "rsa2048", "sha256"],
        "GMP": gmp(),
        "xz": xz(),
    }


def untuned_programs() -> dict[str, list[str]]:
    words = 'for (1..9) { my %h; $h{$_ * 7919 % 100003} .= "x" for 1..900000; @a = sort keys %h }'
    return {
        "Perl": ["perl", "-e", words],
        "SQLite": more_programs()["SQLite"],
        "clang-format": ["clang-format", *map(str, sorted(ROOT.glob("src/*/*.c")))],
        "gdb": ["gdb", "-batch", "-nx", "-readnow", "/usr/bin/python3.11"],
    }
