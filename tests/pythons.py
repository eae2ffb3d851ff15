"""The interpreters that the tests of Python frames run."""

import pathlib

import pytest
from support import BUILD, ROOT

FROM_CONDA = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.14t"]
FROM_DEBIAN = {"Debian": "/usr/bin/python3", "Debian debug": "/usr/bin/python3.11-dbg"}
PYTHONS = [*FROM_CONDA, *FROM_DEBIAN]


def python_of(name):
    """Also "3.8", which Sonde does not know."""
    folder = "python" if name == "3.12" else f"python{name}"
    places = [top / folder / "bin/python3" for top in (BUILD, ROOT / "build")]
    for path in [pathlib.Path(FROM_DEBIAN[name])] if name in FROM_DEBIAN else places:
        if path.exists():
            return path
    pytest.skip(f"Python {name} is not installed; ./dev takes it from Debian or conda-forge")
