"""What differs on Windows, tried here with the platform's name changed."""

import sys
from pathlib import Path

import pytest

from mcfit import cli
from mcfit.cli.options import expand_patterns
from mcfit.files.writing import Writer, safe_file_name
from mcfit.workers.pool import LocalPool

pytestmark = pytest.mark.usefixtures("decay_project")


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")


def test_only_the_patterns_of_files_are_expanded(windows, monkeypatch):
    monkeypatch.setattr(cli, "_prepare_process", lambda: None)
    monkeypatch.setattr(cli.gc, "freeze", lambda: None)
    monkeypatch.setattr(cli.main, "main", lambda **keywords: keywords)
    assert cli.main() == {"windows_expand_args": False}
    assert expand_patterns(None, None, ["*.csv", "none*"]) == ["decay.csv", "none*"]


@pytest.mark.parametrize("label", ["con", "NUL", "com1", "aux.b"])
def test_no_label_is_a_device(label):
    assert safe_file_name(label).partition(".")[0].lower() not in ("con", "nul", "com1", "aux")


def test_a_pool_has_no_more_processes_than_can_be_waited_for(windows):
    assert LocalPool(128).size <= 61


def test_a_checkpoint_waits_for_a_reader(windows, monkeypatch):
    refusals, replace = [PermissionError()] * 2, Path.replace

    def replace_once_free(path, target):
        if refusals:
            raise refusals.pop()
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_once_free)
    with Writer().open("chain.npz", "chain") as handle:
        handle.write(b"draws")
    assert (refusals, Path("chain.npz").read_bytes()) == ([], b"draws")
