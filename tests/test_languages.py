"""Whole, named stacks from other languages' toolchains and runtimes."""

import pytest
from support import PROGRAMS, ROOT, Session, record, tool, x86_only

pytestmark = x86_only


def hottest(profile, *options):
    stacks = profile.stacks(*options)
    return max(stacks, key=stacks.get)


@pytest.mark.parametrize("version", ["1.24", "1.26"])
@pytest.mark.parametrize(
    "link_flags", ["", "-s -w", "-s -w -extldflags=-fuse-ld=lld"], ids=["plain", "stripped", "lld"]
)
def test_go_linked_with_c(perf, version, link_flags):
    settings = {"GOCACHE": Session.folder / "go", "CGO_ENABLED": 1, "CC": "gcc"}
    flags = ["-buildvcs=false", "-buildmode=pie", f"-ldflags={link_flags}"]
    go = ROOT / f"build/go{version}/bin/go"
    tool(go, "build", *flags, "-o", "app", PROGRAMS / "beside_c.go", env=settings, timeout=600)
    profile = record("./app", engine="perf")
    whole = ("runtime.goexit", "runtime.main", "main.main", "main.middle", "main.spin")
    assert hottest(profile) == whole
