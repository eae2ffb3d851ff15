"""Runs a script in an AArch64 guest, which has a real PMU driver, and brings back its files."""

import base64
import io
import os
import pathlib
import re
import shutil
import tarfile
import tempfile

from support import BUILD, PROGRAMS, Session, tool

FOLDER = BUILD / "arm64"
SYSROOT = FOLDER / "sysroot"
LIBRARY_FOLDERS = [SYSROOT / "lib/aarch64-linux-gnu", SYSROOT / "usr/lib/aarch64-linux-gnu"]
# A folder with a kernel in boot/.
KERNEL = pathlib.Path(os.environ.get("SONDE_GUEST_KERNEL", SYSROOT))
MARK = "-----files-----"

INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
mount -t cgroup2 none /sys/fs/cgroup; mount -t tracefs none /sys/kernel/tracing
export PATH=/sonde/bin:/bin XDG_CACHE_HOME=/cache
cd /out; chmod 777 .; sh /script > log 2>&1
echo {MARK}; tar cz . | base64; echo {MARK}
poweroff -f
"""


def library_samples_system_time():
    """See "Old systems" in docs/install.md."""
    return "CPU_TIMERS_TASK_WORK=y" in max((KERNEL / "boot").glob("config-*")).read_text()


def add_libraries(root, binary):
    for name in re.findall(r"NEEDED.*\[(.*)\]", tool("readelf", "-d", binary)):
        if not (root / "lib" / name).exists():
            shutil.copy(
                next(path for folder in LIBRARY_FOLDERS if (path := folder / name).exists()),
                root / "lib",
            )
            add_libraries(root, root / "lib" / name)


def make_root(root, programs, script, sonde):
    for name in ("bin", "lib", "proc", "sys", "dev", "out", "tmp", "etc"):
        (root / name).mkdir(parents=True)
    if sonde:
        shutil.copytree(sonde, root / "sonde", symlinks=True)
    else:
        tool("cmake", "--install", FOLDER / "build", "--prefix", root / "sonde")
        add_libraries(root, root / "sonde/bin/sonde")
    shutil.copy(SYSROOT / "bin/busybox", root / "bin")
    shutil.copy(SYSROOT / "usr/bin/python3.11", root / "bin")
    shutil.copytree(SYSROOT / "usr/lib/python3.11", root / "usr/lib/python3.11", symlinks=True)
    for name, (source, *flags) in programs.items():
        usual = ["-O2", "-g", "-pthread", "-D_GNU_SOURCE", "-fno-optimize-sibling-calls"]
        tool(
            "aarch64-linux-gnu-gcc",
            *usual,
            PROGRAMS / source,
            *flags,
            "-o",
            root / "bin" / name,
            cwd=PROGRAMS,
        )
    for binary in (root / "bin").iterdir():
        add_libraries(root, binary)
    shutil.copy(LIBRARY_FOLDERS[1] / "libpfm.so.4", root / "lib")
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/:/bin/sh\n")
    (root / "script").write_text(script)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)


def run_in_guest(programs, script, kernel=KERNEL, sonde=None, folders=None, cpu="cortex-a72"):
    """`programs` maps a name to its source and flags, and `folders` a place to more to copy there.
    `sonde` is an installed tree, if not the cross build. Gives the folder that the script filled.
    """
    top = pathlib.Path(tempfile.mkdtemp(dir=Session.folder))
    top.chmod(0o755)
    root = top / "root"
    make_root(root, programs, script, sonde)
    for place, folder in (folders or {}).items():
        shutil.copytree(folder, root / place, symlinks=True)
    tool("sh", "-c", "find . | cpio --quiet -o -H newc > ../initramfs", cwd=root)
    console = tool(
        *f"qemu-system-aarch64 -M virt -cpu {cpu}".split(),
        *"-icount shift=0,sleep=off -nic none -m 1024 -nographic -no-reboot".split(),
        *[
            "-kernel",
            max((kernel / "boot").glob("vmlinuz-*")),
            "-initrd",
            top / "initramfs",
        ],
        *["-append", "console=ttyAMA0 loglevel=1 panic=-1"],
        timeout=900,
    )
    assert console.count(MARK) == 2, console
    results = top / "results"
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(console.split(MARK)[1]))) as archive:
        archive.extractall(results)
    return results
