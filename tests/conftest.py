"""Fixtures that tests of any part use."""

import signal
from pathlib import Path

import numpy as np
import pytest

from tests.support import command_line, plates


@pytest.fixture
def decay_project(tmp_path, monkeypatch):
    """Work in a folder that holds fit.yaml and decay.csv."""
    monkeypatch.chdir(tmp_path)
    Path("fit.yaml").write_text(command_line.CONFIG)
    command_line.write_table("decay.csv", {"t": command_line.TIMES, "y": command_line.decay()})


@pytest.fixture
def plate_project(tmp_path, monkeypatch):
    """Work in a folder that holds fit.yaml and long.csv."""
    monkeypatch.chdir(tmp_path)
    Path("fit.yaml").write_text(plates.CONFIG)
    plates.write_long(plates.LIFETIMES)


@pytest.fixture
def ctrl_c_heard():
    """A shell's background job ignores SIGINT, and so would every process that a test starts."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def infinities_allowed():
    """The inner pieces rely on their callers to silence NumPy's warnings."""
    with np.errstate(all="ignore"):
        yield
