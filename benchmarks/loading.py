"""Time reading a large table, against numpy.loadtxt on the same numbers as clean CSV, and stacking a plate.

usage: python benchmarks/loading.py [ROWS]
"""

import gzip
import re
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from mcfit.config.settings import DataSource, StackSettings
from mcfit.tables.read import read_table

# Times numpy.loadtxt.
TARGETS = {"clean CSV": 1.5, "1% missing values": 2.5}
PLATE_SECONDS, PLATE_MEGABYTES = 1.0, 200
WELLS = [f"{row}{column}" for row in "ABCDEFGHIJKLMNOP" for column in range(1, 25)]


def clean_csv(rows: int, digits: int = 9) -> str:
    t = np.linspace(0, 100, rows)
    y = 0.03 * np.exp(-t / 20) + np.random.default_rng(1).normal(0, 0.002, rows)
    return "t,y\n" + "".join(f"{a:.{digits}g},{b:.{digits}g}\n" for a, b in zip(t, y, strict=True))


def dialects(clean: str) -> dict[str, Callable[[], bytes]]:
    middle = clean.index("\n", len(clean) // 2)
    return {
        "clean CSV": clean.encode,
        "title, spaces, CRLF": lambda: (
            ("Run 7\n\n" + clean.replace(",", "  ")).replace("\n", "\r\n").encode()
        ),
        "semicolons, decimal commas": lambda: clean.replace(",", ";").replace(".", ",").encode(),
        "a column of labels": lambda: clean.replace("\n", ",wild type\n").encode(),
        "gzip": lambda: gzip.compress(clean.encode(), 1),
        "UTF-16": lambda: clean.encode("utf-16"),
        "a missing value": lambda: (clean[:middle] + "\n50,NA" + clean[middle:]).encode(),
        "1% missing values": lambda: re.sub(r"(?m),.*11$", ",NA", clean).encode(),
        "a long preamble": lambda: ("Setting: on\n" * 100 + clean).encode(),
        "a footer": lambda: (clean + "\nEnd of export\n").encode(),
    }


def load(path: Path) -> None:
    table = read_table(DataSource(str(path)), ["t", "y"])
    table.numbers("t")
    table.numbers("y")


def write_plate(folder: Path, cells: int) -> None:
    times = np.arange(cells // len(WELLS) + 1)
    readings = np.random.default_rng(1).uniform(0, 2, (len(times), len(WELLS)))
    header = ",".join(["t", *WELLS])
    np.savetxt(
        folder / "plate.csv", np.column_stack([times, readings]), "%.4f", ",", header=header, comments=""
    )
    (folder / "map.csv").write_text(
        "well,strain\n" + "".join(f"{well},strain {well[1:]}\n" for well in WELLS)
    )


def load_plate(folder: Path) -> None:
    stack = StackSettings("", ("[A-P]*",), "well", "od")
    join = DataSource(str(folder / "map.csv"), by=("well",))
    table = read_table(
        DataSource(str(folder / "plate.csv"), stack=stack, join=(join,)), ["t", "od", "strain"]
    )
    table.numbers("t")
    table.numbers("od")
    table.labels("strain")


def best_seconds(jobs: list[Callable[[], object]], repeats: int) -> list[float]:
    """The jobs take turns, so that a busy spell on the machine slows them alike."""
    seconds = np.empty((repeats, len(jobs)))
    for repeat, index in np.ndindex(seconds.shape):
        start = time.process_time()
        jobs[index]()
        seconds[repeat, index] = time.process_time() - start
    return seconds.min(axis=0).tolist()


def peak_megabytes(job: Callable[[], object]) -> float:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main(rows: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        reference, path = Path(folder, "clean.csv"), Path(folder, "data")
        path.write_text(clean_csv(1000))
        print(f"1,000 clean rows: {1000 * best_seconds([partial(load, path)], 20)[0]:.2f} ms")

        write_plate(Path(folder), rows)
        plate = partial(load_plate, Path(folder))
        seconds, megabytes = best_seconds([plate], 3)[0], peak_megabytes(plate)
        print(
            f"{rows:,} cells of a plate, stacked and joined: {seconds:.2f} s, {megabytes:.0f} MB at the peak"
        )

        clean = clean_csv(rows)
        reference.write_text(clean)
        peak = peak_megabytes(partial(load, reference))
        print(f"{rows:,} clean rows: {len(clean) / 1e6:.0f} MB on disk, {peak:.0f} MB at the peak")
        loadtxt = partial(np.loadtxt, reference, delimiter=",", skiprows=1)
        ratios = {}
        for name, content in dialects(clean).items():
            path.write_bytes(content())
            ours, theirs = best_seconds([partial(load, path), loadtxt], 5 if name in TARGETS else 2)
            ratios[name] = ours / theirs
            print(f"{name:28} {ours:5.2f} s {ratios[name]:5.2f} × loadtxt ({theirs:.2f} s)")
    is_met = all(ratios[name] <= target for name, target in TARGETS.items())
    return 0 if is_met and seconds < PLATE_SECONDS and megabytes < PLATE_MEGABYTES else 1


if __name__ == "__main__":
    sys.exit(main(int(float(sys.argv[1])) if len(sys.argv) > 1 else 1_000_000))
