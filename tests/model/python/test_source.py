"""A Python model is also the files that it imports from beside it."""

import pickle
import shutil
import sys

import pytest

from mcfit.errors import InputError
from mcfit.model.python.source import module_of, read_source

FILES = {
    "model.py": "import math, helper, lib.units\ndef f():\n    from loose import late\n"
    "    return helper.SCALE * lib.units.KILO * late.N * math.floor(1.5)\n",
    "helper.py": "from lib import base\nSCALE = base.TWO\n",
    "lib/__init__.py": "",
    "lib/base.py": "TWO = 2\n",
    "lib/units.py": "from .inner.ten import TEN\nKILO = TEN**3\n",
    "lib/inner/__init__.py": "from .. import base\n",
    "lib/inner/ten.py": "from ..base import TWO\nTEN = 5 * TWO\n",
    "loose/late.py": "N = 3\n",
    "math.py": "raise RuntimeError('the installed module comes first')\n",
    "unused.py": "",
}


@pytest.fixture(autouse=True)
def _own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())


def source_in(folder, **edits):
    for name, text in (FILES | {f"{name}.py": text for name, text in edits.items()}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return read_source(folder / "model.py", "fit.yaml")


def test_it_runs_where_its_files_are_not(tmp_path):
    sent = pickle.dumps(source_in(tmp_path / "home"))
    shutil.rmtree(tmp_path / "home")
    assert module_of(pickle.loads(sent)).f() == 6000


def test_only_an_edit_to_an_imported_file_changes_it(tmp_path):
    first = source_in(tmp_path)
    assert module_of(first).f() == 6000
    assert source_in(tmp_path, unused="N = 1").checksum() == first.checksum()
    edited = source_in(tmp_path, helper="SCALE = 1")
    assert edited.checksum() != first.checksum()
    assert (module_of(edited).f(), module_of(first).f()) == (3000, 6000)


@pytest.mark.parametrize(
    ("text", "problem"), [("\nSCALE = 1 / 0", "ZeroDivision"), ("\nSCALE = (", "Syntax")]
)
def test_a_failure_names_the_imported_file(tmp_path, text, problem):
    with pytest.raises(InputError, match=rf"helper.py, line 2: {problem}Error.*\n  SCALE"):
        module_of(source_in(tmp_path, helper=text))
