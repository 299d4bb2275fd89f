"""Tables made from arrays, lists and data frames."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mcfit.errors import InputError
from mcfit.tables.table import ArrayTable


def test_numbers_text_and_gaps():
    table = ArrayTable("data", {"x": [1, 2, 3], "y": [0.5, None, "2"], "id": ["007", "NA", None]})
    assert table.names == ("x", "y", "id", "row")
    assert_array_equal(table.numbers("y"), [0.5, np.nan, 2])
    assert table.labels("id").tolist() == ["007", "NA", ""]
    part = table.take(np.array([2]))
    assert (part.labels("x").tolist(), part.numbers("row").tolist(), part.lines.tolist()) == (["3"], [2], [3])


def test_masked_values_are_missing():
    table = ArrayTable("data", {"y": np.ma.array([1.5, 2.5], mask=[False, True])})
    assert_array_equal(table.numbers("y"), [1.5, np.nan])


def test_data_frame():
    import pandas as pd

    frame = pd.DataFrame({"at": pd.to_datetime(["1970-01-02", None]), "id": ["a", None], 450: [1, 2]})
    table = ArrayTable("data", frame)
    assert_array_equal(table.numbers("at"), [86400, np.nan])
    assert (table.labels("id").tolist(), table.numbers("450").tolist()) == (["a", ""], [1, 2])


@pytest.mark.parametrize(
    ("columns", "problem"),
    [
        ({"x": [1, 2], "y": [1]}, 'column "y" has 1 values but "x" has 2'),
        ({"y": [1, "two"]}, 'row 2: "two" in column "y" is not a number'),
        ({"y": [1, np.inf]}, 'row 2: "inf" in column "y" is infinite'),
        ({"y": [[1, 2], [3, 4]]}, "must be a list or a one-dimensional array"),
        ({}, "data has no columns"),
    ],
)
def test_refusals(columns, problem):
    with pytest.raises(InputError, match=problem):
        ArrayTable("data", columns).numbers("y")
