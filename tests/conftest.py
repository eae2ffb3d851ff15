import os
import pathlib
import resource
import shutil
import signal
import tempfile

import pytest

pytest.register_assert_rewrite("support")

from support import BUILD, Session, require, tool  # noqa: E402
from terminal import Terminal  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def session():
    """Every test uses an installed tree that has since been moved."""
    os.umask(0o022)
    # A shell starts its background jobs with these ignored, and Sonde would leave them so.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    Session.folder = pathlib.Path(tempfile.mkdtemp(prefix="sonde-tests-"))
    Session.folder.chmod(0o755)
    tool("cmake", "--install", BUILD, "--prefix", Session.folder / "installed")
    (Session.folder / "installed").rename(Session.installed(""))
    for name in ("DEBUGINFOD_URLS", "LD_PRELOAD", "DISPLAY", "WAYLAND_DISPLAY"):
        os.environ.pop(name, None)
    os.environ["TSAN_OPTIONS"] = "halt_on_error=1"
    cache = Session.folder / "cache"
    cache.mkdir()
    cache.chmod(0o777)
    os.environ["XDG_CACHE_HOME"] = str(cache)
    yield
    shutil.rmtree(Session.folder)


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    path = pathlib.Path(tempfile.mkdtemp(dir=Session.folder))
    path.chmod(0o777)
    monkeypatch.chdir(path)
    return path


@pytest.fixture(params=["perf", "preload"])
def engine(request):
    require(request.param)
    return request.param


@pytest.fixture
def perf():
    require("perf")


@pytest.fixture
def own_clocks(monkeypatch):
    """A function that gives the microseconds of CPU time that each test program has measured for
    itself and the children that it waited for, in the order in which they ended."""
    handle, name = tempfile.mkstemp(dir=Session.folder)
    os.fchmod(handle, 0o666)
    os.close(handle)
    monkeypatch.setenv("OWN_CLOCK_FILE", name)
    return lambda: [int(line) for line in pathlib.Path(name).read_text().split()]


@pytest.fixture
def terminal(folder):
    terminal = Terminal(folder)
    yield terminal
    terminal.tmux("kill-server")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("statistical"):
            item.add_marker(pytest.mark.flaky(reruns=1))


def pytest_unconfigure(config):
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (
        len(stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped")
    )
    print(
        f"{passed} passed, {failed + errors} failed" + (f", {skipped} skipped" if skipped else "")
    )
