"""Any table in any dialect reads back equal, and no text gives anything but a clean error."""

import gzip
import json
import math
import os
from random import Random
from unittest.mock import patch

from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mcfit.config.read import KEYS, read_config
from mcfit.config.settings import DataSource, NoiseSettings
from mcfit.config.values import keys_of
from mcfit.errors import InputError
from mcfit.tables.read import read_matrix, read_table
from tests.support.layouts import plain_layout, random_layout

# For a long run as a fuzzer, set MCFIT_FUZZ to the number of times as many examples.
SCALE = int(os.environ.get("MCFIT_FUZZ", "1"))
LAYOUTS = 200 * SCALE
seeded = settings(
    derandomize=True, deadline=None, max_examples=150 * SCALE, database=None, phases=[Phase.generate]
)
numbers = st.floats(-1e300, 1e300) | st.integers(-9999, 9999).map(float)
labels = st.sampled_from(["a", "007", "NA", "wild type", "µ, 2;b", 'say "x"', "1.50"])
rows = st.lists(st.tuples(numbers, numbers | st.just(math.nan), labels), min_size=1, max_size=8)


@seeded
@given(rows, st.sampled_from([1, 30]), st.data())
def test_any_dialect_reads_back_equal(rows, repeats, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    # Whole rows, whose decimal mark is plain to see. One alone, unlike all the rest, could be a setting.
    rows = rows * repeats + [(0.5, 0.25, "a")] * 2
    delimiter, decimal, gap = pick(",", ";", "\t", " ", "   "), pick(".", ","), pick("NA", "nan", "#N/A", "-")
    spelling, exponent, minus = pick("{!r}", "{:.17e}", "{:+.17e}"), pick("e", "E", "D"), pick("-", "−")
    encoding = pick("utf-8", "utf-8-sig", "utf-16", *["cp1252"] * (minus == "-"))
    always_quoted, order = pick(False, True), pick((0, 1, 2), (2, 0, 1), (0, 1))

    def cell(value):
        if isinstance(value, float):
            text = spelling.format(value).replace(".", decimal).replace("e", exponent).replace("-", minus)
            value = gap if math.isnan(value) else text
        is_quoted = always_quoted or delimiter[0] in value or '"' in value
        return '"' + value.replace('"', '""') + '"' if is_quoted else value

    def line(row):
        return delimiter.join(cell(row[index]) for index in order)

    lines = [
        *pick([], ["Export of run 7", ""], ["# gain: 10", "# by hand"], [f"Gain{delimiter}10"]),
        pick("", "# ") + line(["x", "y", "id"]),
        *pick([], [""], [line(["(s)", "(V)", "(-)"])]),
        *map(line, rows),
        *pick([], [""], ["", "End of export"], ["", "Results", f"a{delimiter}b", f"1{delimiter}2"]),
    ]
    content = pick(bytes, gzip.compress)(pick("\n", "\r\n", "\r").join(lines).encode(encoding))
    table = read_table(DataSource("d", decimal=pick(None, decimal)), ["x", "y"], content)
    x, y, ids = zip(*rows, strict=True)
    assert_array_equal([table.numbers("x"), table.numbers("y")], [x, y])
    if 2 in order:
        assert table.labels("id").tolist() == list(ids)


def complete_rows(x, y, lines):
    return [row for row in zip(x, y, lines, strict=True) if not math.isnan(row[0] + row[1])]


def reading_of(layout, **keys):
    """Return the rows that a fit would use, or None if the file is refused."""
    try:
        table = read_table(layout.source._replace(**keys), ["x", "y"], layout.text.encode())
        if table.find("x") and table.find("y"):
            return complete_rows(table.numbers("x"), table.numbers("y"), table.lines)
    except InputError:
        pass
    return None


def test_a_table_in_any_layout_is_read_or_refused_but_never_misread():
    refused = unsettled = 0
    for seed in range(LAYOUTS):
        layout = random_layout(Random(seed))
        expected = complete_rows(layout.x, layout.y, layout.lines)
        if (found := reading_of(layout)) is None:
            found = reading_of(layout, lines=(layout.lines[0], layout.lines[-1]))
            refused, unsettled = refused + 1, unsettled + (found is None)
        assert found in (expected, None), f"layout {seed}:\n{layout.text[:2000]}"
    # Refusing everything would be no answer.
    assert refused < 0.3 * LAYOUTS
    assert unsettled < 0.03 * LAYOUTS


def test_a_clean_table_is_never_refused():
    for seed in range(LAYOUTS):
        layout = plain_layout(Random(seed))
        if len(set(layout.y)) > 1:  # a y that never changes may be the whole part of the next column
            assert reading_of(layout) == complete_rows(layout.x, layout.y, layout.lines), layout.text


def jumbles(*pieces):
    return st.lists(st.sampled_from(pieces) | st.characters(codec="utf-8"), max_size=25).map("".join)


@seeded
@given(
    jumbles(*'\n\n\n,,;\t "#.-:', "1", "2.5", "x", "y", "NA", "1,2\n", "x,y\n", "2024-01-02"), st.booleans()
)
def test_any_text_is_a_table_or_a_clean_error(text, transpose):
    try:
        table = read_table(DataSource("d.csv", transpose=transpose), ["x", "y"], text.encode())
        assert all(len(table.labels(name)) == len(table.numbers(name)) == len(table) for name in table.names)
        assert read_matrix("d.csv", "", text.encode()).ndim == 2
    except InputError as error:
        assert str(error).startswith("d.csv")


values = jumbles(
    *"{}[](),:-\"'`\\#&*!|>%\t\n ",
    ": ",
    "\n  ",
    "1",
    "1e5",
    "inf",
    "a",
    "<<",
    *keys_of(DataSource),
    *keys_of(NoiseSettings),
)


@seeded
@given(st.lists(st.tuples(st.sampled_from(KEYS), values).map(": ".join) | values, max_size=3))
def test_any_text_is_a_config_or_a_clean_error(lines):
    with patch("mcfit.config.read.read_bytes", return_value="\n".join(["model: line", *lines]).encode()):
        try:
            config = read_config("fit.yaml")
        except InputError as error:
            assert str(error).startswith("fit.yaml")
            return
    assert read_config(json.loads(json.dumps(config.plain))).plain == config.plain
