"""A reading that may be of the wrong rows or columns is refused, with the key that settles it."""

import re

import pytest

from tests.support.read_tables import POSITIONS, message, read

X = [0.5 * step for step in range(1, 13)]
Y = [2.6, 3.1, 3.4, 4.2, 4.5, 4.9, 5.6, 6.1, 6.4, 7.2, 7.5, 7.9]


def rows(form, start=0, stop=None):
    return "".join(form.format(n=n, x=X[n], y=Y[n]) + "\n" for n in range(len(X))[start:stop])


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (
            "\\origin = here\n|  id |   x   |   y   |\n| char| real | real |\n"
            + rows("  s{n:<3} {x:7} {y:7}"),
            {},
        ),
        ("| a | b |\n|:--|--:|\n" + rows("| {x} | {y} |"), POSITIONS),
        ("| a | b |\n|:--|--:|\n" + rows("| {x} | {y} |"), {"delimiter": "|", **POSITIONS}),
        ("note|x|y\nfirst|0.5|2.6\n" + rows("|{x}|{y}", 1), {}),
        ("Data:  x  y\n" + rows("{x} {y}"), {}),
        ('VARIABLES = "x", "y"\n' + rows("{x} {y}"), {}),
        ("x, y\n" + rows("{x}; {y}").replace(".", ",").replace(";", ","), {}),
        ("Axis,y\nStep,0.5\nx,y\n" + rows("{x},{y}"), {}),
        ("Log 2\tx\ty\nRun name=\t0.5\t2.6\t9\n" + rows(" \t{x}\t{y}\t{n}", 1), {}),
        (rows("{x} {y}\t3"), POSITIONS),
        ("x\ty\nnm\tV\n\tsample 3\n" + rows("{x}\t{y}"), {}),
        ("#S 1\n#L x  y  z\n" + rows("{x} {y} 0"), {}),
        ("id,x,y\n" + rows("s{n},{x},{y}", 0, 11) + rows("control,{x},{y}", 11), {}),
        ("".join(f"LOG 2024-03-04 PAGE {at}\nx y\n" + rows("{x} {y}", at, at + 4) for at in (0, 4, 8)), {}),
        (f"x,{str(X)[1:-1]}\nA1\nA2,,\ny,{str(Y)[1:-1]}\n", {"transpose": True}),
        ("".join(f"Page {at}\nx y\n" + rows("{x} {y}", at, at + 4) for at in (0, 4, 8)), {}),
        ("x,y\n" + rows("{x},{y}", 0, 6) + "# lamp changed\n" + rows("{x},{y}", 6), {}),
        (
            "Steps: Blue, Green\n\nGreen\nx,y\n" + rows("{x},{y}") + "\nBlue\nx,y\n1,1\n2,2",
            {"after": "Green"},
        ),
    ],
)
def test_reads(text, keys):
    table = read(text, **keys)
    assert (table.numbers("x").tolist(), table.numbers("y").tolist()) == (X, Y)


@pytest.mark.parametrize(
    ("text", "keys", "cause"),
    [
        ("x,y\n" + rows("{x},{y}") + "# narrow scan\n" + rows("{x},1{y}", 3, 8), {}, "start again"),
        ("z,x,y\n" + rows("0,{x},{y}") + "Scan 2\n" + rows("0,{x},1{y}"), {}, "start again"),
        ("x,y\n" + rows("{x},{y}") + "\nRaw\nx,y,z\n" + rows("{x},1,2") * 2, {}, "leave out 24"),
        ("Read A\nx,y\n" + rows("{x},{y}") + "\nRead B\nx,y\n" + rows("{x},1"), {"after": "Read"}, "several"),
        ("n,x,y\n" + rows("{n},{x},{y}") + "Window,25,30\nRange,1,2\n", {}, "or a setting"),
        ("id,x,y,z\n" + rows("s{n},{x},{y},0") + "Window,25,30\nRange,1,2\n", {}, "or a setting"),
        ("id,x,y\n" + rows("s{n},{x},{y}") + "Window,25,30\nRange,1,2\n", {}, "or a setting"),
        ("id,x,y\n" + rows("s{n},{x},{y}") + ",39,63\n", {}, "or a setting"),
        ("x,y\n" + rows("{x},{y}") + "\n25,30\n", {}, "or a setting"),
        ("x,y\n" + rows("{x},{y}") + "\n\n" + rows("{x},1{y}"), {}, "start again"),
        ("x,y\n" + rows("{x},{y}") + "# back\n6,1\n5,1\n4,1\n", {}, "start again"),
        ("x,y\n" + rows("{x},{y}") + "# region 2\n# dwell 1\n500,1\n501,1\n", {}, "start again"),
        ("x,y\n" + rows("{x},{y}") + "\nx,y,z\n6.5,1,1\n7,1,1\n", {}, "another table"),
        ("x,y\n" + rows("{x},{y}") + "\nx,y\n7,1\n6.9,1\n8,1\n", {}, "another table"),
        ("x,y\n" + rows("{x},{y}") + "y,x\n8,6.5\n9,7\n", {}, "another table"),
        ("x,y\n" + rows("{x},{y}") + "Temperature,25\n", {}, "is not a number"),
        ("x\ty\n14n\t14n\n" + rows("{x}\t{y}"), {}, "is not a number"),
    ],
)
def test_the_first_range_in_a_refusal_gives_the_table(text, keys, cause):
    refusal = message(text, **keys)
    assert cause in refusal
    table = read(text, lines=tuple(map(int, re.search(r'"lines: (\d+)-(\d+)"', refusal).groups())))
    assert (table.numbers("x").tolist(), table.numbers("y").tolist()) == (X, Y)


@pytest.mark.parametrize("text", ["12 2\n" + rows("{x} {y}"), "Sample 400 450\n" + rows("s{n} {x} {y}")])
def test_a_heading_of_numbers_is_no_row(text):
    assert '"lines: 2-13"' in message(text, **POSITIONS)


def test_the_last_group_is_no_setting():
    assert len(read("id,x,y\n" + rows("wild,{x},{y}") + "mutant,1,2\nmutant,2,3\n")) == 14


@pytest.mark.parametrize(
    "ending", ["blank,0,0\n", "blank,0,0.052\n", "007,100.0,1.5\n", "blank,0,0.1\ncontrol,0,9.5\n"]
)
@pytest.mark.parametrize(("header", "keys"), [("id,x,y\n", {}), ("", {"columns": {"x": 2, "y": 3}})])
def test_a_table_may_close_with_blanks_and_controls(ending, header, keys):
    assert len(read(header + rows("std{n},{x},{y}") + ending, **keys)) == 12 + ending.count("\n")


def test_settings_and_headings_on_a_short_table_of_groups():
    body = "".join(rows(name + ",{x},{y}", at, at + 1) for at, name in enumerate("abc" * 3))
    assert '"lines: 1-10"' in message("id,x,y\n" + body + "Window,25,30\nRange,1,2\n")
    assert '"lines: 2-10"' in message("Sample,400,450\n" + body, columns={"x": 2, "y": 3})


@pytest.mark.parametrize("delimiter", [" ", "\t"])
def test_a_commented_header_tells_decimal_commas_from_separators(delimiter):
    text = "x y id\n" + "1,5 NA wild\n2,5 NA 007\n" * 3 + "0,5 0,25 wild\n"
    assert read("# " + text.replace(" ", delimiter)).numbers("x").tolist() == [1.5, 2.5] * 3 + [0.5]


@pytest.mark.parametrize("delimiter", [",", ", "])
def test_a_commented_header_may_lack_the_commas_of_its_rows(delimiter):
    table = read("# id x y\n" + rows("a,{x},{y}").replace(",", delimiter))
    assert (set(table.labels("id")), table.numbers("y").tolist()) == ({"a"}, Y)


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_a_comment_mark_in_a_cell_of_its_own_shifts_no_names(delimiter):
    text = ("#,x,y,z\n" + rows("{x},{y},7")).replace(",", delimiter)
    assert "may name the first column" in message(text)
    assert read(text, **POSITIONS).numbers("y").tolist() == Y
    assert read(("#,x,y\n" + rows("{n},{x},{y}")).replace(",", delimiter)).numbers("y").tolist() == Y


def test_a_blank_below_labels_that_look_like_numbers():
    assert len(read("id,x,y\n" + rows("007,{x},{y}") + "blank,0,0\n")) == 13


def test_decimal_commas_with_no_header():
    cells = ["2,378", "2,047", "3,912", "3,105", "4,660", "4,031"]
    text = "".join(f"{at},{cell}\n" for at, cell in enumerate(cells))
    assert "column 3 seems to be the decimals of column 2" in message(text, **POSITIONS)
    assert read(text, lines=(1, 6), **POSITIONS).numbers("y").tolist() == [2, 2, 3, 3, 4, 4]
    column, keys = "\n".join(cells), {"columns": {"x": 1, "y": 1}}
    assert '"decimal: comma"' in message(column, **keys)
    assert read(column, decimal=",", **keys).numbers("y")[1] == 2.047


@pytest.mark.parametrize("codes", [range(95, 107), [7, 120, 31] * 4])
def test_padded_days_and_codes_are_no_decimals(codes):
    assert (
        len(read("".join(f"{at},{at % 5},{code:03}\n" for at, code in enumerate(codes)), **POSITIONS)) == 12
    )


def test_a_replicate_that_is_mostly_missing_is_still_one():
    assert "columns 2, 3 and 4" in message("x,y,,\n0,1,2,3\n" + rows("{x},{y},,{y}"))
    assert read("x,y,,,\n" + rows("{x},{y},,run,{n}")).numbers("y").tolist() == Y


def test_counts_that_wrap_and_leave_one_over():
    text = "31 28 35 30\n29 33 27 31\n30 26 34 32\n28\n"
    assert "several points to each" in message(text, columns={"x": 1, "y": 1})


def test_a_transposed_table_that_goes_on_in_another_block():
    first = "x;1;2;3;4\ny;5;7;6;8\n\n"
    assert '"lines: 1-2" or "lines: 4-5"' in message(first + "x;5;6\ny;9;8\n", transpose=True)
    assert len(read(first + "x;5;6\ny;9;8\n", transpose=True, lines=(1, 2))) == 4
    assert len(read(first + "x;1;2;3\ny;9;8;7\n", transpose=True)) == 4


def test_counts_below_sections_of_pairs():
    text = "<<CALIBRATION>>\n100 5.9\n200 11.8\n<<ROI>>\n10 20\n<<DATA>>\n" + "400\n" * 30 + "<<END>>\n"
    assert read(text, ["y"], columns={"y": 1}).numbers("y").tolist() == [400] * 30


def test_a_range_takes_no_header_from_above_its_own():
    table = read("x,y\n1,2\n\nsignal,time\n" + rows("{y},{x}"), lines=(5, None))
    assert table.names == ("signal", "time", "row")


def test_variables_that_run_along_the_lines_need_transpose():
    text = "\n".join(" ".join(map(str, values)) for values in (X, Y))
    assert '"transpose: true"' in message(text, **POSITIONS)
    assert len(read(text, lines=(1, 2), **POSITIONS)) == 2


def test_decimal_commas_beside_whole_numbers():
    assert read(rows("{x}, {n}").replace(".", ","), **POSITIONS).numbers("x").tolist() == X


def test_the_range_of_channels_is_not_counted_as_one():
    text = "$STARTED:\n03/14/2031 10:00:00\n$DATA:\n0 29\n" + "  400\n" * 30 + "$ROI:\n1\n10 20\n"
    assert '"lines: 5-34"' in message(text, columns={"x": 1, "y": 1})
    assert read(text, ["y"], lines=(5, 34), columns={"y": 1}).numbers("y").tolist() == [400] * 30


@pytest.mark.parametrize(
    "header",
    [
        "#             x       y   no of days",
        "#             x       y   sd of",
        "              x       y  a b c",
    ],
)
def test_names_must_sit_over_their_columns(header):
    text = f"{header}\n" + rows(" 2001 {n:2} {x:7} {y:7}   4")
    assert "do not sit over their columns" in message(text)
    assert read(text, columns={"x": 3, "y": 4}).numbers("y").tolist() == Y


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"{X[at]} {Y[at]} {Y[at + 1]} {Y[at + 2]} {Y[at + 3]}\n" for at in range(0, 12, 4)),
        "".join(f"{X[at]} {Y[at]} {X[at + 1]} {Y[at + 1]}\n" for at in range(0, 12, 2)),
        "Points: 12\n" + "".join(f"{X[at]} {Y[at]} {Y[at + 1]}\n" for at in range(0, 12, 2)),
    ],
)
def test_several_points_on_a_line(text):
    assert "several points to each" in message(text, **POSITIONS)


def test_scans_that_a_column_tells_apart_are_one_table():
    text = "id,x,y\n" + "".join(f"# sample {name}\n" + rows(name + ",{x},{y}") for name in "abc")
    assert len(read(text, ["id", "x", "y"])) == 36


def test_a_range_of_lines_is_one_table():
    text = "x,y\n" + rows("{x},{y}") + "# again\n" + rows("{x},{y}")
    assert read(text, lines=(2, None)).numbers("y").tolist() == Y * 2


@pytest.mark.parametrize("body", ["007,1,2\nNA,3,4\n", "wild,88.5,90.5\nwild,0.5,0.25\n" * 60])
def test_a_last_row_with_a_new_label_is_read_if_it_is_like_any_other(body):
    assert len(read("id,x,y\n" + body + "a,0.5,0.25\n")) == body.count("\n") + 1


def test_a_table_may_open_with_its_stock():
    assert len(read("id,x,y\nstock,100.0,95.5\n" + rows("std{n},{x},{y}"))) == 13
