"""Root recording a process of another user's, which names files and shares memory with Sonde."""

import contextlib
import ctypes
import os
import pathlib
import shutil
import stat

import pytest
from support import (
    PROGRAMS,
    ROOT,
    UNPRIVILEGED,
    Profile,
    build,
    needs_root,
    record,
    run,
    sonde,
    start,
    tool,
)

OPENED = 0x20


def forger():
    return build("forger.c", f"-I{ROOT}/src")


@contextlib.contextmanager
def never_opened(path):
    libc = ctypes.CDLL(None)
    watch = libc.inotify_init1(os.O_NONBLOCK)
    assert libc.inotify_add_watch(watch, os.fsencode(path), OPENED) > 0
    yield
    with pytest.raises(BlockingIOError):
        os.read(watch, 4096)
    os.close(watch)


@pytest.fixture(params=["link", "linked folder", "fifo", "device"])
def trap(request, folder):
    """Gives a function that sets a trap at bait/NAME, and the file that it leads to."""

    def lay(name, contents):
        hidden = folder / "roots" / name
        hidden.parent.mkdir(mode=0o700)
        shutil.copy(contents, hidden)
        os.utime(hidden, (0, 0))
        if request.param == "linked folder":
            run("ln", "-s", hidden.parent, "bait")
            return hidden
        run("mkdir", "bait")
        if request.param == "link":
            run("ln", "-s", hidden, f"bait/{name}")
            return hidden
        kind = stat.S_IFIFO if request.param == "fifo" else stat.S_IFCHR
        os.mknod(f"bait/{name}", kind | 0o666, os.stat("/dev/zero").st_rdev)
        return f"bait/{name}"

    return lay


def compile_as_stranger(*flags):
    for name in ("loops.c", "common.h"):
        run("cp", PROGRAMS / name, name, root=True)
        os.chown(name, 65534, 65534)
    run("gcc", "-O2", "-g", "-D_GNU_SOURCE", *flags, os.path.abspath("loops.c"), "-o", "app")


def record_stranger(*command):
    return record(*UNPRIVILEGED, *command, engine="perf", root=True)


@needs_root
def test_a_debug_link_leads_nowhere(perf, trap):
    compile_as_stranger()
    run("objcopy", "--only-keep-debug", "app", "app.debug")
    run("objcopy", "--strip-debug", "--add-gnu-debuglink=app.debug", "app")
    target = trap("app.debug", "app.debug")
    os.unlink("app.debug")
    os.rename("bait", ".debug")
    with never_opened(str(target).replace("bait", ".debug")):
        profile = record_stranger("./app")
    assert profile.cost("nest") > 0 and profile.cost("stir") == 0


@needs_root
def test_split_dwarf_leads_nowhere(perf, trap, folder):
    compile_as_stranger("-gsplit-dwarf", f"-fdebug-prefix-map={folder}={folder}/bait")
    (split,) = folder.glob("*.dwo")
    with never_opened(trap(split.name, split)):
        assert record_stranger("./app").cost("nest") > 0


@needs_root
def test_a_source_path_leads_nowhere(perf, trap, folder):
    compile_as_stranger(f"-fdebug-prefix-map={folder}={folder}/bait")
    with never_opened(trap("loops.c", "loops.c")):
        profile = record_stranger("./app")
        assert "/* outer */" not in profile.read("annotate", "nest")


@needs_root
def test_a_jit_map_leads_nowhere(perf, trap, folder):
    target = trap("map", PROGRAMS / "jit.c")
    script = f'ln -s {folder}/bait/map /tmp/perf-$$.map; echo $$; exec {build("jit.c")} unnamed'
    with never_opened(target):
        profile = record_stranger("sh", "-c", script)
    os.unlink(f"/tmp/perf-{int(profile.result.stdout)}.map")
    assert profile.cost("[jit]") > 0


@needs_root
def test_a_page_gets_the_strangers_source_and_none_of_roots(perf, folder):
    def embedded():
        return sonde("view", "--no-open", record_stranger("./app").path, root=True).stderr

    compile_as_stranger()
    assert f"{folder}/loops.c" in embedded()
    os.mkdir("roots")
    shutil.copy("loops.c", "roots")
    compile_as_stranger(f"-fdebug-prefix-map={folder}={folder}/roots")
    assert "roots/loops.c" in embedded()
    for folder_mode, file_mode in ((0o700, 0o644), (0o755, 0o600)):
        os.chmod("roots", folder_mode)
        os.chmod("roots/loops.c", file_mode)
        assert "loops.c" not in embedded()


@needs_root
def test_forged_mappings_lead_nowhere(trap, folder):
    target = trap("jit-1.dump", tool("which", "true").strip())
    with never_opened(target):
        record(forger(), 1, folder / "bait/jit-1.dump", engine="preload", root=True)


@pytest.mark.parametrize("seed", range(4))
def test_forged_messages_leave_a_readable_profile(seed):
    root = os.geteuid() == 0
    paths = [pathlib.Path("/bin/true").resolve(), "[vdso]", "//anon", "/proc/self/maps", "/"]
    options = ["--wall"] if seed % 2 else []
    profile = record(forger(), seed, *paths, options=options, engine="preload", root=root)
    assert profile.result.stdout == "ended\n"
    assert Profile(profile.path, root=root).info["finished"]
    profile.read("view", "--no-open")


def test_forged_messages_lead_to_no_other_process():
    root = os.geteuid() == 0
    with start("sleep", "98765", root=root) as bystander:
        try:
            profile = record(
                forger(),
                1,
                "/",
                options=["--wall"],
                engine="preload",
                root=root,
                env={"BYSTANDER": bystander.pid},
            )
        finally:
            bystander.kill()
    assert profile.info["processes"] > 4, "the forgeries did not arrive"
    listing = profile.read("report", "--json", "--by", "process,thread")
    assert "sleep 98765" not in listing and f": {bystander.pid}," not in listing
