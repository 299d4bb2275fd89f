"""Skimming a long file gives just what examining every line gives."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mcfit.config.settings import DataSource
from mcfit.errors import InputError
from mcfit.tables.layout import skim
from mcfit.tables.layout.page import Search
from mcfit.tables.read import read_table

ODD_LINES = [
    *("", ",", ",,", "# note", "#1,2,3", "x,y", "id,x,y", "\nx,y", "\nRun 2\nid,x,y", "\nEnd of export"),
    *(
        "5,NA",
        "a,5,",
        "NA,NA",
        "a,NA,NA",
        "5",
        "5,6,7,8",
        "ERR,ERR",
        "5,3.9O1",
        "a,5,1_0",
        "5,inf",
        "5,1e999",
    ),
    *("Total,1", "Total,1,2", "Mean,1,2\nSD,1,2", '"a\nb",1,2', '5,"6', '5,"1,234"', "5,−1", "5,1D2"),
]


def outcome(text):
    try:
        table = read_table(DataSource("d"), ["x", "y"], text.encode())
        numbers = [repr(table.numbers(name).tolist()) for name in table.names if name in ("x", "y")]
        return table.reading, table.lines.tolist(), numbers, table.labels(table.names[0]).tolist()
    except InputError as error:
        return str(error)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.booleans(),
    st.sampled_from(["", "Title\n\n", "Setting: on\n" * 30]),
    st.sampled_from([{}, {",": "\t"}, {",": " "}, {",": ";", ".": ","}]),
    st.lists(st.tuples(st.integers(0, 300) | st.just(300), st.sampled_from(ODD_LINES)), max_size=3),
    st.sampled_from([200, 400]),
)
@example(True, "", {}, [(100, "Mean,1,2"), (301, "Mean,1,2")], 400)
@example(True, "", {}, [(300, "Mean,1,2\nSD,1,2")], 200)
@example(False, "", {}, [(300, '5,"6')], 400)
def test_skimming_changes_nothing(has_labels, preamble, marks, odd_lines, piece):
    lines = [f"{'a,' * has_labels}{row},{row}.5" for row in range(300)]
    for position, line in odd_lines:
        lines.insert(position, line)
    text = preamble + "\n".join(["id," * has_labels + "x,y", *lines]).translate(str.maketrans(marks))
    with patch.object(skim, "_MARGIN", piece), patch("mcfit.tables.text._SAMPLE_CHARACTERS", 400):
        skimmed = outcome(text)
    with (
        patch.object(skim, "_stretches", return_value=[]),
        patch("mcfit.tables.text._SAMPLE_CHARACTERS", 400),
    ):
        assert skimmed == outcome(text)


@pytest.mark.parametrize("preamble", ["", "Setting: on\n" * 100])
def test_gaps_comments_and_a_footer_leave_most_lines_unexamined(preamble):
    rows = "1,2.5\n" * 40_000
    text = f"{preamble}x,y\n{rows}3,NA\n{rows}# note\n{rows}\nEnd of export\n"
    parser = skim.row_parser(["1,2.5"], ",", ".")
    page = skim.skim(text, ",", Search("d"), parser, {})
    assert len(page.texts) < 4000
    table = read_table(DataSource("d"), ["x", "y"], text.encode())
    assert_array_equal(table.numbers("y"), np.insert(np.full(120_000, 2.5), 40_000, np.nan))


@pytest.mark.parametrize("form", ["{!r}", "{:+.16E}"])
@pytest.mark.parametrize("marks", [{}, {",": ";", ".": ","}])
def test_long_files_keep_every_digit_and_every_gap(form, marks):
    random = np.random.default_rng(0)
    values = random.normal(size=(9000, 3)) * 10.0 ** random.integers(-300, 300, (9000, 3))
    values[::97, 1:] = np.nan
    rows = (",".join("" if cell != cell else form.format(cell) for cell in row) for row in values.tolist())
    text = "\n".join(["x,y,z", *rows]).translate(str.maketrans(marks))
    table = read_table(DataSource("d"), ["x", "y"], text.encode())
    assert_array_equal(np.transpose([table.numbers(name) for name in "xyz"]), values)
