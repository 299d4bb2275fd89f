"""A small decay to fit, and two ways to run the command on it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from mcfit.cli import main

CONFIG = """\
data: decay.csv
model: y = A * exp(-t / tau)
priors:
  A: uniform(0, 10)
  tau: uniform(1, 100)
  sigma: loguniform(0.001, 1)
"""
TIMES = np.linspace(0, 100, 80)
COMMAND = [sys.executable, "-m", "mcfit"]
# Lets a shell find the command that belongs to this interpreter.
SHELL_ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def write_table(path, columns):
    rows = (",".join(map(str, row)) for row in zip(*columns.values(), strict=True))
    Path(path).write_text("\n".join([",".join(columns), *rows, ""]), encoding="utf-8")


def noisy(values, sd=0.05, seed=0):
    return values + np.random.default_rng(seed).normal(0, sd, len(values))


def decay(tau=20.0, seed=0):
    return noisy(3 * np.exp(-TIMES / tau), seed=seed)


def mcfit(*arguments, input=None):
    return CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)


def shell(script, **environment):
    return subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", script],
        capture_output=True,
        text=True,
        timeout=120,
        env=SHELL_ENVIRONMENT | environment,
    )


def files_here():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
