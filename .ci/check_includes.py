"""Checks that each folder of src includes only those that it may. docs/architecture.md says why."""

import pathlib
import re
import sys

# A folder may also include whatever the folders listed for it may.
BUILDS_ON: dict[str, set[str]] = {
    "base": set(),
    "channel": set(),
    "binary": {"base"},
    "unwind": {"binary"},
    "symbols": {"binary"},
    "events": {"base"},
    "target": {"events"},
    "sources": {"target", "channel"},
    "profile": {"base"},
    "runtimes": {"unwind", "symbols", "sources", "profile"},
    "record": {"runtimes"},
    "analysis": {"symbols", "profile", "events"},
    "formats": {"analysis", "record"},
    "report": {"formats"},
    "session": {"report"},
    "cli": {"session"},
    "mpi": {"cli"},
    "preload": {"channel", "sonde.h"},
}
FOR_EVERY_FOLDER = "base/old_systems.h"


def may_include(folder: str) -> set[str]:
    return {folder}.union(*map(may_include, BUILDS_ON.get(folder, set())))


def faults() -> list[str]:
    found = []
    for path in sorted(pathlib.Path("src").rglob("*.[ch]")):
        allowed = may_include(path.parts[1])
        for header in re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE):
            if header.split("/")[0] not in allowed and header != FOR_EVERY_FOLDER:
                found.append(f"{path}: may not include {header}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
