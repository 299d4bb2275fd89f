import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from mcfit.errors import InputError
from mcfit.output.text.escaping import visible
from mcfit.output.text.tables import (
    FORMATS,
    number_column,
    render_table,
    text_column,
    write_columns,
    write_table,
)

COLUMNS = [text_column("label"), number_column("mean", within="sd"), number_column("sd", within="sd")]
ROWS = [
    {"label": "tau", "mean": 19.7517454, "sd": 0.26919},
    {"label": "試料", "mean": -1.380649e-23, "sd": 2.4e-27},
    {"label": "failed", "mean": np.nan},
]


def test_aligned_table():
    assert render_table(COLUMNS, ROWS, "table").splitlines() == [
        "label           mean       sd",
        "tau            19.75     0.27",
        "試料    -1.38065e-23  2.4e-27",
        "failed             -        -",
    ]


def test_json_and_csv_keep_every_digit():
    records = json.loads(render_table(COLUMNS, ROWS, "json"))
    assert records == [*ROWS[:2], {"label": "failed", "mean": None, "sd": None}]
    assert render_table(COLUMNS, ROWS, "csv").splitlines()[1:] == [
        "tau,19.7517454,0.26919",
        "試料,-1.380649e-23,2.4e-27",
        "failed,,",
    ]
    assert json.loads(render_table(COLUMNS, [], "json")) == []


def test_latex_escapes_text_and_sets_numbers():
    row = {**ROWS[1], "label": r"[a]_$\%&τ"}
    assert render_table(COLUMNS, [row], "latex").splitlines()[4] == (
        r"{[}a]\_\$\textbackslash{}\%\&$\tau$ & $-1.38065\times10^{-23}$ & $2.4\times10^{-27}$ \\"
    )


TEXT = st.text(st.sampled_from("ab_ |\\*`[]()<>&;#!=+-@,\"'$~\n\r\t\x1b\x9b") | st.characters(), min_size=1)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(TEXT)
def test_any_label_stays_text(label):
    rows = [{"label": label, "mean": 1.0, "sd": 0.1}]
    _, (cell, *numbers) = csv.reader(io.StringIO(render_table(COLUMNS, rows, "csv")))
    assert numbers == ["1.0", "0.1"]
    assert cell in (visible(label), "'" + visible(label))
    assert not cell.lstrip().startswith(tuple("=+-@"))

    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(render_table(COLUMNS, rows, "markdown"))
    cells = [token.children for token in tokens if token.type == "inline"]
    assert all(part.type == "text" for cell in cells for part in cell)
    assert ["".join(part.content for part in cell) for cell in cells[3:]] == [
        visible(label).strip(),
        "1.00",
        "0.10",
    ]

    shown = render_table(COLUMNS, rows, "table")
    assert len(shown.splitlines()) == 2 and not set(shown) & set("\x1b\x9b\r")


@pytest.mark.parametrize("format", FORMATS)
def test_streamed_rows_go_out_before_the_next_is_asked_for(format):
    stream = io.StringIO()

    def rows():
        yield ROWS[0]
        assert "tau" in stream.getvalue()
        yield ROWS[2]

    write_table(COLUMNS, rows(), format, stream)
    assert stream.getvalue().split() == render_table(COLUMNS, ROWS[::2], format).split()


def test_an_unknown_format_is_refused():
    with pytest.raises(InputError, match="markdown and latex"):
        render_table(COLUMNS, ROWS, "html")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.floats(), st.floats(), st.integers(-9, 9), st.floats()), min_size=1))
def test_columns_of_numbers_keep_every_digit_beside_text(rows):
    numbers = dict(zip("abcd", np.array(rows).T, strict=True))
    handle = io.BytesIO()
    write_columns({"label": np.full(len(rows), "null,],["), **numbers}, handle)
    written = list(csv.DictReader(io.StringIO(handle.getvalue().decode())))
    assert {row["label"] for row in written} == {"null,],["}
    assert [int(row["c"]) for row in written] == numbers["c"].tolist()
    for name, values in numbers.items():
        np.testing.assert_array_equal([float(row[name] or "nan") for row in written], values)
