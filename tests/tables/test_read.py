"""Finding the table in a file, and converting its columns."""

import gzip
import pickle
from datetime import UTC, datetime

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mcfit.errors import InputError
from mcfit.files import reading as content
from mcfit.files.reading import read_bytes
from mcfit.limits import MAX_COLUMNS, MAX_LABEL_CHARACTERS
from mcfit.tables.read import read_matrix
from tests.support.read_tables import POSITIONS, ROWS, X, Y, message, read


def column(cells):
    return "x;y\n" + "".join(f"{row};{cell}\n" for row, cell in enumerate(cells))


def rows(delimiter):
    return ROWS.replace(",", delimiter)


@pytest.mark.parametrize(
    ("text", "keys", "reading"),
    [
        ("x,y\n" + ROWS, {}, "commas, header on line 1"),
        ("x;y\n" + rows(";").replace(".", ","), {}, "semicolons, decimal commas, header on line 1"),
        ("x y\n" + rows("   ").replace(".", ","), {}, "spaces, decimal commas, header on line 1"),
        ("x\ty\n" + rows("\t\t"), {}, "spaces, header on line 1"),
        ("|x|y|\n|---|---|\n|1|2.5|\n|2|4.5|\n|3|6.5|", {}, None),
        ("x:y\n" + rows(":"), {"delimiter": ":"}, '":", header on line 1'),
        ("Run 7, 20 °C\n\nx,y\n" + ROWS, {}, "commas, header on line 3; left out: title on line 1"),
        ("x,y\ns,1\n" + ROWS, {}, "commas, header on line 1; left out: units on line 2"),
        ("x,y\n-,-\n" + ROWS, {}, "commas, header on line 1; left out: units on line 2"),
        ("x,y\n1/s,[m2]\n" + ROWS, {}, "commas, header on line 1; left out: units on line 2"),
        ("# x y\n# made today\n" + rows(" "), {}, "spaces, header on line 1"),
        ("# Columns: x, y\n" + rows(" "), {}, "spaces, header on line 1"),
        (
            "x,y\n1,2.5\n\n#9,9\n2,4.5 # odd\n3,6.5",
            {},
            "commas, header on line 1; left out: 1 comment on line 4",
        ),
        (
            "x,y\n1,2.5\n2,4.5\nx,y\n3,6.5",
            {},
            "commas, header on line 1; left out: 1 repeated header on line 4",
        ),
        ("x,y\n" + ROWS + "Total,13.5\n", {}, "commas, header on line 1; left out: footer on line 5"),
        (
            "id,x,y\na,1,2.5\nb,2,4.5\nc,3,6.5\nMean,2,4.5",
            {},
            "commas, header on line 1; left out: footer on line 5",
        ),
        (
            "x,y\n" + ROWS + "\nx,y\n1,8\n2,9",
            {},
            "commas, header on line 1; left out: a further table on lines 6-8",
        ),
        (
            "a,b\n7,8\n9,9\nx,y\n" + ROWS,
            {},
            "commas, header on line 4; left out: an earlier table on lines 1-3",
        ),
        ("Gain,10\n" * 9 + "x,y\n" + ROWS, {}, "commas, header on line 10; left out: title on lines 1-9"),
        ("Gain,10\n" * 9 + "[Data]\n" + ROWS, POSITIONS, "commas, no header; left out: title on lines 1-10"),
        ("Gain 10\n# id x y\na 1 2.5\nb 2 4.5\nc 3 6.5\n\n# id x y\nd 1 8", {}, None),
        ("3\n" + ROWS, POSITIONS, "commas, no header; left out: title on line 1"),
        ("x,y,,Gain,10\n1,2.5,,Range,5\n2,4.5\n3,6.5\n", {}, None),
        ('x,y,note\n1,2.5,"two\nlines"\n2,4.5,"a, b"\n3,6.5,5" pipe', {}, None),
        ('x,y,note\n1,2.5,"\n2,4.5,"\n3,6.5,ok', {}, None),
        ('"x" "y"\n"1" 1 2.5\n"2" 2 4.5\n"3" 3 6.5', {}, None),
        ("sample      x  y\nwild type   1  2.5\nmutant      2  4.5\nwild type   3  6.5", {}, None),
        ("T (s) U (V)\n" + rows(" "), {"columns": {"x": "t (s)", "y": "U (V)"}}, None),
        ("400,450\n" + ROWS, {"columns": {"x": "400", "y": "450"}}, "commas, header on line 1"),
        ("y,x\n" + ROWS, POSITIONS, None),
        ("x,y,z,z\n" + ROWS.replace("\n", ",0,0\n"), {}, None),
        ("x,y\n7,8\n9,9\nRun B\nx,y\n" + ROWS + "Run C\n5,5\n", {"after": "run b"}, None),
        ("# Run A\n7,8\n# Run B\n" + ROWS + "# Run C\n5,5\n", {"after": "Run B", **POSITIONS}, None),
        ("7,8\n9,9\n" + ROWS, {"skip": 2, **POSITIONS}, "commas, no header"),
        (
            "Title\nx,1,2,3\ny,2.5,4.5,6.5\n",
            {"transpose": True},
            "commas, lines 2-3 transposed, header on column 1",
        ),
        (("x,y,温度\n" + ROWS).encode("shift_jis"), {"encoding": "shift_jis"}, None),
        (("x,y\n" + ROWS).encode("utf-16-le"), {"encoding": "utf-16-le"}, None),
        ("x\u200b,y\n" + ROWS, {}, None),
        ("x,y\nRFU,RFU\n" + ROWS + "END,END", {}, None),
        ("id,x,y\na,1,2.5\nb,2,4.5\nSD,3,6.5", {}, "commas, header on line 1"),
        ("id,x,y\na,1,2.5\nb,2,4.5\nc,3,6.5\nMedian,2,4.5\nStd Dev,1,2", {}, None),
        ("id,x,y\na,1,2.5\nb,2,4.5\nc,3,6.5\n\nMin,1,2.5\nMax,3,6.5", {}, None),
        ("n,id,x,y\n1,a,1,2.5\n2,b,2,4.5\n3,c,3,6.5\n,Total,6,13.5", {}, None),
        ("x,y\n#0,0.5\n" + ROWS, {}, "commas, header on line 1; left out: 1 comment on line 2"),
        (gzip.compress(("x,y\n" + ROWS).encode(), mtime=0), {}, "commas, header on line 1"),
    ],
)
def test_finds_the_table(text, keys, reading):
    table = read(text, **keys)
    assert table.numbers("x").tolist() == X
    assert table.numbers("y").tolist() == Y
    assert reading in (None, table.reading)


def test_columns_without_a_header_are_numbered():
    table = read(ROWS, ())
    assert table.names == ("column1", "column2", "row")
    assert table.numbers("row").tolist() == [0, 1, 2]


def test_a_spreadsheet_error_is_no_comment():
    assert_array_equal(read("x,y\n#DIV/0!,1\n2,3\n").numbers("x"), [np.nan, 2])


def test_long_transposed_lines():
    assert len(read("x" + ",1.2345678901234" * 9000 + "\ny" + ",2" * 9000, transpose=True)) == 9000


def test_one_column_with_decimal_commas():
    assert read("y\n2,5\n4,5\n6,5\n", ["y"]).numbers("y").tolist() == Y


def seconds(*fields):
    return datetime(*fields, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("cells", "keys", "expected"),
    [
        (["1.5D+02", "−2", "+.5", "1e-3"], {}, [150, -2, 0.5, 0.001]),
        (["1", "", "NA", "n/a", "-", "#N/A", "NaN", "2"], {}, [1, *[np.nan] * 6, 2]),
        (["1,234", "0,5"], {}, [1.234, 0.5]),
        (["1,234", "2,345"], {"decimal": ","}, [1.234, 2.345]),
        (["1,234", "2,345"], {"decimal": "."}, [1234, 2345]),
        (["1,234", "2,345.5"], {}, [1234, 2345.5]),
        (["1.234", "2.345,5", "1 000,5"], {}, [1234, 2345.5, 1000.5]),
        (["0:00:30", "26:01:00.5", "1:00:00 PM"], {}, [30, 93660.5, 46800]),
        (["2024-03-04", "2024-03-04T12:00:00+01:00"], {}, [seconds(2024, 3, 4), seconds(2024, 3, 4, 11)]),
        (["03/04/2024", "13/04/2024 06:30"], {}, [seconds(2024, 4, 3), seconds(2024, 4, 13, 6, 30)]),
        (["03/04/2024", "03/05/24"], {"dates": "month_first"}, [seconds(2024, 3, 4), seconds(2024, 3, 5)]),
        (["4 Mar 2024", "March 5, 2024"], {}, [seconds(2024, 3, 4), seconds(2024, 3, 5)]),
        (["0 days 00:00:30", "1 day, 2:00:00"], {}, [30, 93600]),
        (["0:00:00", "23:00:00", "23:30:00", "0:00:00"], {}, [0, 82800, 84600, 0]),
        (["1", "#WERT!", "-1.#IND", "#SPILL!"], {}, [1, *[np.nan] * 3]),
        (["TRUE", "false"], {}, [1, 0]),
        (["１．５", "－２"], {}, [1.5, -2]),
        (["600s", "900s", "NA"], {}, [600, 900, np.nan]),
        (["12%", "7.5 %"], {}, [12, 7.5]),
        (["50:00", "55:00", "1:00:00"], {}, [3000, 3300, 3600]),
        (["30-Jun-24", "1-Jul-24"], {}, [seconds(2024, 6, 30), seconds(2024, 7, 1)]),
    ],
)
def test_spellings(cells, keys, expected):
    assert_array_equal(read(column(cells), **keys).numbers("y"), expected)


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        (
            ["3.9O1", "1"],
            "is not a number. Correct it, or leave it empty to skip the row. To leave the line out, start",
        ),
        (["5 mV", "2 V"], "is not a number, unless every cell of the column has the same unit."),
        (["<2.0", "3"], "is a limit, and leaving such rows out would bias the fit."),
        (["inf", "1"], "is infinite. Correct it, or leave it empty to skip the row."),
        (
            ["1,234", "2,345"],
            "can be read two ways: the mark may be decimal, or separate thousands. "
            'Under "data", set "decimal" to point or comma.',
        ),
        (
            ["3,9", "1.5", "2.5"],
            "does not go with the decimal point of this column. "
            'Correct it or, under "data", change "decimal".',
        ),
        (
            ["03/04/2024", "04/04/2024"],
            'can be read day first or month first. Under "data", set "dates" to day_first or month_first.',
        ),
        (["2024-02-30", "2024-03-01"], "is not a valid date or time. Correct it."),
        (["12:30", "12:45"], "can be hours and minutes, or minutes and seconds. Write it as h:mm:ss."),
    ],
)
def test_messages_name_line_text_and_remedy(cells, problem):
    assert message(column(cells)).startswith(f'd.csv, line 2: "{cells[0]}" in column "y" {problem}')


@pytest.mark.parametrize("count", [6, 60])
@pytest.mark.parametrize("header", ["x,y\n", "Title\n\nx,y\n(s),(V)\n", ""])
@pytest.mark.parametrize("where", [0, 3, -1])
@pytest.mark.parametrize(
    "typo",
    [
        "1,3.9O1",
        "l.5,2",
        "O,2",
        "1,oops",
        "ERR,ERR",
        "Over,timeout",
        "1.O,2.O",
        "1,3,9",
        "1,1_0",
        "1,3:10:00",
        "1;2",
        "1,3..9",
        "1,1e999",
    ],
)
def test_a_typo_is_an_error_on_its_line(count, header, where, typo):
    lines = [f"{row},{row}.5" for row in range(count)]
    lines[where] = typo
    line = header.count("\n") + where % count + 1
    assert message(header + "\n".join(lines), **({} if header else POSITIONS)).startswith(
        f"d.csv, line {line}: "
    )


@pytest.mark.parametrize(
    ("text", "keys", "start"),
    [
        ("", {}, "d.csv is empty."),
        ("x,y\n", {}, 'd.csv has no rows of numbers. It begins "x,y".'),
        (
            "x,y\n1,2\nlamp changed\n3,4\n5,6",
            {},
            'd.csv, line 3: "lamp changed" in column "x" is not a number.',
        ),
        ("x,y\n1,2\n3,4\nabc,def\n5,6", {}, 'd.csv, line 4: "abc"'),
        ("x,y\nabc,2\n3,4\n5,6", {}, 'd.csv, line 2: "abc"'),
        ("x,y\n1,2\n3,4\nabc,6", {}, 'd.csv, line 4: "abc"'),
        ("x,y\n0,25,1,7\n0,5,1,9\n", {}, 'd.csv, line 1: the header "x,y" does not fit the rows below it'),
        ("x y z\n1 2 3\n4 6\n7 8 9\n", {}, 'd.csv, line 3: "4 6" has 2 cells, but the table has 3 columns.'),
        ("x,y,z\n1,2,3\n1,23\n4,5,6", {}, 'd.csv, line 3: "1,23" has 2 cells'),
        ("x,y\n1,2,\n3,4,\n5,6,7", {}, 'd.csv, line 4: "5,6,7" has'),
        ("x,y\n1,2\n3,4\nlost,retry\n5,NA", {}, 'd.csv, line 4: "lost"'),
        ("x,y\n1,2\n3,4\nlost,lost", {}, 'd.csv, line 4: "lost"'),
        ("x,y\n1,2\nERR,ERR\nERR,ERR\n3,4\n5,6", {}, 'd.csv, line 3: "ERR"'),
        ("x,y\n23:58:00,1\n23:59:00,2\n0:00:00,3", {}, 'd.csv, line 4: "0:00:00" in column "x" seems to be'),
        ("x,y\n1,2\n3,\x004\n", {}, "d.csv, line 3: there is a zero byte"),
        ("x,y,y\n1,2,3\n", {}, 'd.csv: columns 2 and 3 are all called "y".'),
        ("x,Volts\n" + ROWS, {"columns": {"y": "Volt"}}, 'd.csv has no column "Volt". Did you mean "Volts"?'),
        ("x,y\n" + ROWS, {"columns": {"y": 3}}, "d.csv has 2 columns, so there is no column 3."),
        ("x,y\n" + ROWS, {"after": "Data"}, 'd.csv has no line containing "Data".'),
        ("x,y\n" + ROWS, {"sheet": "A"}, "d.csv is not a workbook"),
        (b"\x1f\x8b\x08broken", {}, "d.csv is a damaged or incomplete gzip file."),
        (b"PK\x03\x04broken", {}, "d.csv is a damaged or incomplete zip file."),
        (bytes(range(256)), {}, "d.csv is not"),
    ],
)
def test_refusals(text, keys, start):
    assert message(text, **keys).startswith(start)


@pytest.mark.parametrize(
    ("ending", "count"), [("", 50), ("Total,1,2\n", 50), ("#s,1,2\n", 50), ("\ns,1,2\n", 51)]
)
def test_long_files_are_held_to_the_same_rules(ending, count):
    assert len(read("id,x,y\n" + "s,1,2\n" * 50 + ending)) == count


@pytest.mark.parametrize("counts", [(1, 9), (2, 9), (60, 200), (200, 60)])
@pytest.mark.parametrize("labels", [("blank", "7"), ("7", "blank")])
@pytest.mark.parametrize("gap", ["", "\n"])
@pytest.mark.parametrize(("header", "row"), [("id,x,y", "{},1,2"), ("x,y,id", "1,2,{}")])
def test_labels_may_be_partly_numbers(counts, labels, gap, header, row):
    parts = [f"{row.format(label)}\n" * count for label, count in zip(labels, counts, strict=True)]
    assert read(f"{header}\n{gap.join(parts)}").numbers("y").tolist() == [2] * sum(counts)


@pytest.mark.parametrize(
    ("cell", "value", "error"),
    [
        ("1.2 ± 0.1", 1.2, 0.1),
        ("1,2 +/- 0,1", 1.2, 0.1),
        ("1.234(12)", 1.234, 0.012),
        ("12.3(1.5)", 12.3, 1.5),
        ("6.67(2)e-11", 6.67e-11, 2e-13),
        ("(1.5 ± 0.2)e3 mV", 1500, 200),
    ],
)
def test_values_with_their_errors(cell, value, error):
    table = read(column([cell] * 3))
    assert (table.numbers("y")[0], table.numbers("y_error")[0]) == (value, error)


def test_labels_in_two_unicode_forms_are_one():
    assert set(read("id,x,y\nFor\u00eat,1,2\nFore\u0302t,3,4\n").labels("id")) == {"For\u00eat"}


def test_one_long_label_does_not_widen_them_all():
    labels = read("id,x,y\n" + "a" * 3000 + ",1,2\n" + "a" * 3001 + ",1,2\n" + "ok,1,2\n" * 500).labels("id")
    assert (labels.itemsize, len(set(labels))) == (4 * MAX_LABEL_CHARACTERS, 3)


def test_labels_stay_as_typed():
    table = read("id,x,y\n007,1,2\nNA,3,4\n,5,6\n1.50,7,8\n")
    assert table.labels("id").tolist() == ["007", "NA", "", "1.50"]


def test_taken_rows_keep_their_lines_and_meet_only_their_own_typos():
    table = read("x,y\n1,2\n\n3,4x\n5,6\n")
    good = table.take(np.array([0, 2])).take(np.array([1]))
    for part in (good, pickle.loads(pickle.dumps(good))):
        assert (part.lines.tolist(), part.numbers("y").tolist(), part.numbers("row").tolist()) == (
            [5],
            [6],
            [2],
        )
    with pytest.raises(InputError, match='line 4: "4x"'):
        pickle.loads(pickle.dumps(table.take(np.array([1])))).numbers("y")


def test_a_pickled_group_leaves_the_file_behind():
    table = read("x,y\n" + ROWS * 3000)
    assert len(pickle.dumps(table.take(np.arange(3)))) < 2000
    assert pickle.loads(pickle.dumps(table)).labels("y")[-1] == "6.5"


@pytest.mark.parametrize("start", ["", "# ", "°C ", "ÄÖÜ ", "€ "])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("count", [1, 3000])
def test_encodings(start, encoding, count):
    text = start + "x,y\n" + "1,2\n" * count + ("µ" if encoding == "cp1252" else "−0.7 µ Δτ")
    assert content.decode(text.encode(encoding), "d.csv") == text


def test_limits(monkeypatch, tmp_path):
    monkeypatch.setattr(content, "MAX_FILE_BYTES", 100)
    monkeypatch.setattr(content, "MAX_UNPACKED_BYTES", 100)
    (tmp_path / "big").write_text(ROWS * 10)
    with pytest.raises(InputError, match="larger than the limit of 100 bytes"):
        read_bytes(str(tmp_path / "big"), "")
    assert message(gzip.compress(b"1,2\n" * 100)) == "d.csv unpacks to more than the limit of 100 bytes."
    assert "limit of 20,000 columns" in message("1," * MAX_COLUMNS + "1")


def test_unreadable_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "decay.csv").touch()
    for file, expected in [
        ("decy.csv", 'here: there is no file decy.csv. Did you mean "decay.csv"?'),
        (".", "here: . is a folder. Name a file in it."),
        ("", 'here: no data file is named. Add "data: FILE" or give `data`.'),
    ]:
        with pytest.raises(InputError) as caught:
            read_bytes(file, "here")
        assert str(caught.value) == expected


@pytest.mark.parametrize(
    "text",
    [
        "4,1.5\n1.5,9\n",
        "# covariance\n4 1.5\n1.5 9",
        "4;1,5\n1,5;9",
        "2\n4\n1.5\n1.5\n9",
        "2 4 1.5 1.5 9",
        ",a,b\na,4,1.5\nb,1.5,9",
        ",0,1\n0,4,1.5\n1,1.5,9",
    ],
)
def test_matrices(text):
    assert read_matrix("c", "", text.encode()).tolist() == [[4, 1.5], [1.5, 9]]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("1,2\n3,4\n5,6", "6 numbers on 3 lines, which is no square"),
        ("1,2\n3,4O", 'line 2: "4O" is not a number'),
    ],
)
def test_bad_matrices(text, problem):
    with pytest.raises(InputError, match=problem):
        read_matrix("c", "", text.encode())


def test_a_power_of_ten_that_may_be_the_value_s_too():
    assert "is not a number" in message("x,y\n1,1.2 ± 0.1e3\n2,1.3 ± 0.1e3\n")
    assert read("x,y\n1,1.2 ± 1e-3\n2,1.3e3 ± 0.1e3\n").numbers("y_error").tolist() == [0.001, 100]
