"""Decays laid out as a batch finds them."""

import csv
import io
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from mcfit.cli import main

CONFIG = """\
data: long.csv
model: y = A * exp(-t / tau)
priors:
  A: uniform(0, 2 * max(y))
  tau: uniform(1, 100)
derived:
  rate: 1 / tau
ess: 1000
"""
TIMES = np.linspace(0, 100, 40)
LIFETIMES = {"007": 30.0, "B2": 10.0, "NA": 20.0}


def decay(tau):
    return 3 * np.exp(-TIMES / tau) + np.random.default_rng(int(tau)).normal(0, 0.05, len(TIMES))


def write_rows(path, header, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def write_long(lifetimes):
    rows = [
        (well, tau / 10, t, y)
        for well, tau in lifetimes.items()
        for t, y in zip(TIMES, decay(tau), strict=True)
    ]
    write_rows("long.csv", ["well", "dose", "t", "y"], rows)


def batch(*arguments, seed=1, input=None):
    options = ["--jobs=1", "--format=csv", *([] if seed is None else [f"--seed={seed}"])]
    return CliRunner().invoke(
        main, ["batch", "fit.yaml", *options, *arguments], input, catch_exceptions=False
    )


def rows_of(result):
    return {row["label"]: row for row in csv.DictReader(io.StringIO(result.stdout))}
