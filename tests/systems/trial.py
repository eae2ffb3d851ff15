"""The archive and the source on other systems, which `./dev systems` fetches. It needs root."""

import functools
import pathlib
import shlex
import shutil
import tempfile

import guest
import pytest
from support import BUILD, ROOT, Profile, Session, build, has_run, run, tool

SYSTEMS = BUILD / "systems"
HOME = "/opt/read only"
SONDE = f"{HOME}/bin/sonde"
KERNELS = ["5.10", "6.12"]

PYTHON_SCRIPT = """
import time
def inner(n): return sum(range(n))
def outer():
    while time.process_time() < 0.7:
        sorted([100000] * 10, key=inner)
outer()
"""
CPU_ENGINES = ["perf", "preload", "hybrid"]


def glibc_2_28(cpu):
    folder = "glibc-2.28" if cpu == "x86_64" else f"glibc-2.28-{cpu}"
    return BUILD / folder / f"{cpu}-conda-linux-gnu/sysroot"


def for_glibc_2_28(cpu):
    sysroot = glibc_2_28(cpu)
    folders = [f"-B{sysroot}/usr/lib64", f"-L{sysroot}/usr/lib64", f"-I{sysroot}/usr/include"]
    return [f"--sysroot={sysroot}", *folders, f"-I{ROOT}/include", "-ldl", "-lrt"]


@functools.cache
def unpacked(cpu):
    archive = max(BUILD.glob(f"sonde-*-linux-{cpu}.tar.gz"), key=lambda path: path.stat().st_mtime)
    folder = pathlib.Path(tempfile.mkdtemp(dir=Session.folder))
    tool("tar", "-xf", archive, "-C", folder)
    (top,) = folder.iterdir()
    return top


def run_in(root, mounts, *words, user="65534", **options):
    """`mounts` maps places in the root to folders, which it may only read. Its /tmp is the
    current folder."""
    places = {
        "/proc": "/proc",
        "/sys": "/sys",
        "/dev": "/dev",
        "/tmp": pathlib.Path.cwd(),
        **mounts,
    }
    script = []
    for place, folder in places.items():
        pathlib.Path(f"{root}{place}").mkdir(parents=True, exist_ok=True)
        how = ["-o", "bind,ro"] if place in mounts else ["--rbind"]
        script.append(["mount", *how, folder, f"{root}{place}"])
    settings = ["env", "-i", "PATH=/usr/bin:/bin:/programs", "HOME=/tmp"]
    confined = [shutil.which("unshare"), f"--root={root}", "--wd=/tmp", f"-S{user}", f"-G{user}"]
    script.append(["exec", *settings, *confined, *words])
    text = " && ".join(shlex.join(map(str, line)) for line in script)
    return run("unshare", "--mount", "sh", "-c", text, root=True, **options)


@functools.cache
def programs():
    folder = Session.folder / "portable"
    folder.mkdir()
    for source in ("shares.c", "heap.c", "transfers.c", "newer_functions.c"):
        shutil.copy(build(source, *for_glibc_2_28("x86_64")), folder)
    return folder


@functools.cache
def root_of(name):
    if name != "glibc 2.28":
        return SYSTEMS / name.lower().replace(" ", "")
    shutil.copytree(glibc_2_28("x86_64") / "lib64", Session.folder / "bare/lib64", symlinks=True)
    return Session.folder / "bare"


class System:
    """Nothing of the archive's is used from outside the root, but the profiles are read there."""

    def __init__(self, name, sonde):
        self.name = name
        self.root = root_of(name)
        self.mounts = {HOME: sonde, "/programs": programs(), "/python": BUILD / "python"}

    def run(self, *words, **options):
        return run_in(self.root, self.mounts, *words, **options)

    def record(self, *words):
        result = self.run(SONDE, "record", "-o", "out.sonde", *words)
        return Profile("out.sonde", result, root=True)


@pytest.fixture(params=["Debian 11", "Debian 13", "glibc 2.28"])
def system(request):
    return System(request.param, unpacked("x86_64"))


def check_shares(profile, engine):
    assert profile.info["engine"] == engine
    profile.assert_rooted("main", "split", "heavy", "three_quarters")
    profile.assert_share("three_quarters", 0.75, of=["split"])


def check_heap(profile):
    assert profile.cost("leak", "--metric", "unfreed-bytes") == 100333
    assert profile.cost("spike", "--metric", "peak-bytes") == 5000000


@pytest.mark.parametrize("engine", CPU_ENGINES)
def test_engines(system, engine):
    check_shares(system.record("--engine", engine, "shares", "split", 600), engine)


@pytest.mark.parametrize("engine", ["auto", "preload"])
def test_memory_and_io(system, engine):
    check_heap(system.record("--engine", engine, "--memory", "heap", "small"))
    streams = system.record("--engine", engine, "--io", "transfers", "streams")
    assert streams.cost("by_putc", "--metric", "written-bytes") == 50000


@pytest.mark.parametrize("engine", ["auto", "preload", "hybrid"])
def test_python(system, engine):
    profile = system.record("--engine", engine, "/python/bin/python3", "-c", PYTHON_SCRIPT)
    assert profile.cost("inner") > profile.total() / 2
    assert any(has_run(stack, ["<module>", "outer", ..., "inner"]) for stack in profile.stacks())


def test_python_from_outside(system):
    script = "import time\ndef naps(): time.sleep(1)\nnaps()"
    profile = system.record("--engine", "perf", "--wall", "/python/bin/python3", "-c", script)
    assert profile.cost("naps") > 500000


def test_waits(system):
    profile = system.record("--wall", "shares", "threads")
    assert profile.cost("[off-cpu: join]") > 200000
    profile.assert_rooted("main", "threads", ..., "[off-cpu: join]")


def test_the_program_sees_no_library_path_and_no_failed_lookup(system):
    result = system.record("--engine", "preload", "--memory", "--io", "newer_functions").result
    assert result.stdout == "fine\n"


def test_reading_commands_and_event_tables(system):
    system.record("shares", "split")
    assert "three_quarters" in system.run(SONDE, "report", "out.sonde").stdout
    assert "ret" in system.run(SONDE, "annotate", "--asm", "three_quarters", "out.sonde").stdout
    system.run(SONDE, "view", "-o", "page.html", "out.sonde")
    system.run(SONDE, "export", "-f", "pprof", "-o", "out.pb.gz", "out.sonde")
    assert "L2_LD" in system.run(SONDE, "events", "--pmu", "p6").stdout
    assert "UOPS_ISSUED" in system.run(SONDE, "events", "--pmu", "skl").stdout


@pytest.mark.parametrize("name", ["Debian 11", "Debian 13"])
def test_the_systems_libdebuginfod_can_be_loaded_but_is_not_at_the_start(name):
    loading = ["env", "LD_BIND_NOW=1", "LD_PRELOAD=libdebuginfod.so.1"]
    system = System(name, unpacked("x86_64"))
    assert system.run(*loading, SONDE, "--version").stderr == ""
    assert "libcurl" not in system.run("env", "LD_DEBUG=libs", SONDE, "--version").stderr


@pytest.mark.parametrize("name", ["Debian 11", "Debian 13"])
def test_the_source_builds_without_a_warning(name):
    # Debian 11 has no Zydis, so it gets that of the archive.
    zydis = BUILD / "archive/x86_64/debian12/usr"
    pathlib.Path("zydis/include").mkdir(parents=True)
    for part in ("Zydis", "Zycore") if name == "Debian 11" else ():
        shutil.copytree(zydis / "include" / part, f"zydis/include/{part}")
    for library in zydis.glob("lib/*/libZydis*") if name == "Debian 11" else ():
        tool("install", "-D", library, f"zydis/lib/{library.name}")
    script = (
        "cmake -S /source -B build -G Ninja -DCMAKE_C_COMPILER=gcc -DSONDE_WERROR=ON "
        "-DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-O2 -DCMAKE_PREFIX_PATH=/tmp/zydis "
        "&& cmake --build build -- -k0 >&2"
    )
    run_in(root_of(name), {"/source": ROOT}, "sh", "-c", script, timeout=1200)
    system = System(name, pathlib.Path.cwd() / "build")
    for engine in CPU_ENGINES:
        check_shares(system.record("--engine", engine, "shares", "split", 600), engine)
    check_heap(system.record("--memory", "heap", "small"))


GUEST_SCRIPT = f"""
set -x
mkdir -p /old/proc /old/sys /old/dev /old/tmp /old/out /old/bin '/old{HOME}'
for place in proc sys dev out bin; do mount --bind /$place /old/$place; done
mount --bind /sonde '/old{HOME}'; mount -o remount,bind,ro '/old{HOME}'
old() {{ chroot /old /bin/sh -c 'cd /out; exec "$@"' sh '{SONDE}' "$@"; }}
uname -r > kernel
for engine in {" ".join(CPU_ENGINES)}; do
    old record --engine $engine -o $engine shares split 600
done
old record --memory -o heap heap small
old record --no-children -o alone sh -c 'shares split 200; exec shares threads'
"""


@functools.cache
def from_guest(kernel):
    flags = for_glibc_2_28("aarch64")
    return guest.run_in_guest(
        {"shares": ["shares.c", *flags], "heap": ["heap.c", *flags]},
        GUEST_SCRIPT,
        kernel=SYSTEMS / f"linux-{kernel}",
        sonde=unpacked("aarch64"),
        folders={
            "old/lib64": glibc_2_28("aarch64") / "lib64",
            "old/lib": glibc_2_28("aarch64") / "lib",
        },
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_aarch64_archive_on_glibc_2_28(kernel):
    results = from_guest(kernel)
    assert (results / "kernel").read_text().startswith(kernel)
    assert (results / "alone").exists(), (results / "log").read_text()
    for engine in CPU_ENGINES:
        check_shares(Profile(results / engine, root=True), engine)
    check_heap(Profile(results / "heap", root=True))
    alone = Profile(results / "alone", root=True)
    assert alone.cost("split") == 0 and alone.total() == pytest.approx(400000, rel=0.1)
