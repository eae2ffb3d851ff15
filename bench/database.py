"""HPCToolkit's database, in both directions."""

import pathlib

from harness import SONDE, medians, print_table, seconds_of
from reading import make_profile


def database() -> None:
    """Writing and reading HPCToolkit's database, at three sizes."""
    rows = []
    for samples, stacks in ((10**4, 500), (10**5, 5000), (10**6, 50000)):
        profile = make_profile(f"{samples}.sonde", samples, stacks)
        folder = f"{samples}.db"
        times = medians(
            {
                "export": seconds_of(SONDE, "export", "-f", "hpctoolkit", "-o", folder, profile),
                "report": seconds_of(SONDE, "report", folder),
                "report --time": seconds_of(SONDE, "report", "--time", "0.5:", folder),
            }
        )
        size = sum(path.stat().st_size for path in pathlib.Path(folder).glob("*.db"))
        rows.append([samples, stacks, size / 1e6, *(seconds * 1000 for seconds in times.values())])
    print_table("HPCToolkit's database, in ms", ["samples", "stacks", "MB", *times], rows)
