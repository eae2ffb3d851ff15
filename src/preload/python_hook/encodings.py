"""Sonde's hook, for a Python that a shell or another program starts during a recording.

The interpreter imports `encodings` from PYTHONPATH before anything else, and before any effect that
could be seen. libsonde.so then starts the same command again, with itself preloaded and without
this hook. If it will not, the hook takes itself off the path and makes way for the real module.

Any version of Python may read this, and only its built-in modules can be imported yet.
"""

import sys

FOLDER = __file__.rpartition("/")[0]


class Library:
    name = "sonde"
    origin = FOLDER[: -len("sonde/python")] + "libsonde.so"


def enter():  # type: () -> None
    try:
        if sys.implementation.name == "cpython":
            __import__("_imp").create_dynamic(Library)
    except Exception:  # It returns only by failing.
        pass


def make_way():  # type: () -> None
    while FOLDER in sys.path:
        at = sys.path.index(FOLDER)
        has_channel = "".join(sys.path[at:][1:2]).startswith("/dev/null/")
        for _ in range(1 + has_channel):
            sys.path_importer_cache.pop(sys.path.pop(at), None)
    hook = sys.modules.pop(__name__)  # Python 2 empties a module that nothing holds.
    __import__(hook.__name__)


enter()
make_way()
