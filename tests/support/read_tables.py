"""Read a table from text, as a config's `data` would."""

import pytest

from mcfit.config.settings import DataSource
from mcfit.errors import InputError
from mcfit.tables.read import read_table

ROWS = "1,2.5\n2,4.5\n3,6.5\n"
X, Y = [1, 2, 3], [2.5, 4.5, 6.5]
POSITIONS = {"columns": {"x": 1, "y": 2}}


def read(text, needed=("x", "y"), **keys):
    return read_table(DataSource("d.csv", **keys), needed, text.encode() if isinstance(text, str) else text)


def message(text, **keys):
    with pytest.raises(InputError) as caught:
        table = read(text, **keys)
        table.numbers("x"), table.numbers("y")
    return str(caught.value)
