"""Checks that each folder of src includes only those that it may. docs/architecture.md says why."""

import pathlib
import re
import sys

BELOW_RECORD = {"base", "binary", "unwind", "symbols", "events", "target", "sources", "profile"}
MAY_INCLUDE: dict[str, set[str]] = {
    "base": set(),
    "binary": {"base"},
    "unwind": {"base", "binary"},
    "symbols": {"base", "binary"},
    "events": {"base"},
    "target": {"base", "events"},
    "sources": {"base", "events", "target"},
    "profile": {"base"},
    "record": BELOW_RECORD,
    "analysis": {"base", "binary", "symbols", "profile"},
    "formats": {"base", "profile", "analysis"},
    "cli": BELOW_RECORD | {"record", "analysis", "formats"},
    "mpi": {"base", "profile", "analysis", "cli"},
    "preload": {"sources/channel.h", "sonde.h"},
}


def faults() -> list[str]:
    found = []
    for path in sorted(pathlib.Path("src").glob("*/*.[ch]")):
        allowed = MAY_INCLUDE[path.parent.name] | {path.parent.name}
        for header in re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE):
            if header not in allowed and header.split("/")[0] not in allowed:
                found.append(f"{path}: may not include {header}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
