"""Workbooks, whose cells keep their types."""

import io
from datetime import UTC, datetime, time, timedelta

import pytest
from odf import opendocument, text
from odf import table as ods_table
from openpyxl import Workbook

from tests.support.read_tables import X, Y, message, read


def xlsx(rows, merged=(), formats=None):
    book, stream = Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for column, number_format in (formats or {}).items():
        for cell in book.active[column]:
            cell.number_format = number_format
    book.save(stream)
    return stream.getvalue()


def ods(rows):
    """A cell is a value, or the attributes of its element."""
    book, sheet, stream = opendocument.OpenDocumentSpreadsheet(), ods_table.Table(name="Run"), io.BytesIO()
    for values in rows:
        sheet.addElement(row := ods_table.TableRow())
        for value in values:
            if value is None:
                cell = ods_table.CoveredTableCell()
            elif isinstance(value, str):
                cell = ods_table.TableCell(valuetype="string")
                cell.addElement(text.P(text=value))
            else:
                keys = value if isinstance(value, dict) else {"valuetype": "float", "value": value}
                cell = ods_table.TableCell(**keys)
            row.addElement(cell)
    book.spreadsheet.addElement(sheet)
    book.write(stream)
    return stream.getvalue()


def test_xlsx():
    book, stream = Workbook(), io.BytesIO()
    book.active.append([1, 2])
    sheet = book.create_sheet("Run")
    for row in [[], [None, "x", "y", "id", "at", "lap"]]:
        sheet.append(row)
    for x, y in zip(X, Y, strict=True):
        sheet.append([None, x, y, 7, datetime(2024, 3, x, 6), time(1, x) if x < 3 else timedelta(hours=30)])
    book.save(stream)
    table = read(stream.getvalue())
    assert table.reading == 'sheet "Run" of 2 with tables, header on row 2'
    assert (table.numbers("y").tolist(), table.lines.tolist(), table.labels("id")[0]) == (Y, [3, 4, 5], "7")
    assert table.numbers("at")[0] == datetime(2024, 3, 1, 6, tzinfo=UTC).timestamp()
    assert table.numbers("lap").tolist() == [3660, 3720, 108000]
    assert len(read(stream.getvalue(), sheet="1")) == 1
    assert message(stream.getvalue(), sheet="Rnu") == 'd.csv has no sheet "Rnu". Did you mean "Run"?'


@pytest.mark.parametrize("cells", [["XFD2000"], ["A1", "XFD1048576"]])
def test_a_distant_cell_is_refused(cells):
    book, stream = Workbook(), io.BytesIO()
    for cell in cells:
        book.active[cell] = "stray"
    book.save(stream)
    assert "Delete any stray cell far from the table" in message(stream.getvalue())


@pytest.mark.parametrize("workbook", [xlsx, ods])
def test_numbers_are_not_read_again_as_text(workbook):
    rows = [("x", "y", "remark"), (1, 1.234, "0,5 ml"), (2, 2.345, "1,5"), (3, 0.1 + 0.2, "2,5")]
    assert read(workbook(rows), decimal=",").numbers("y").tolist() == pytest.approx([1.234, 2.345, 0.3])


def test_merged_cells_fill_their_range():
    rows = [("Dilution series",), ("x", "y"), (1, 2), (None, 3), (2, 4), (None, 5)]
    assert read(xlsx(rows, ["A1:B1", "A3:A4", "A5:A6"])).numbers("x").tolist() == [1, 1, 2, 2]
    tall = {"valuetype": "float", "value": 1, "numberrowsspanned": 2}
    assert read(ods([("x", "y"), (tall, 2), (None, 3), (2, 4)])).numbers("x").tolist() == [1, 1, 2]


def test_a_merged_header_does_not_pass_for_one_replicate():
    book = xlsx([("x", "y", None), (1, 2, 3), (2, 4, 5)], ["B1:C1"])
    assert 'columns 2 and 3 are all called "y"' in message(book)


@pytest.mark.parametrize("number_format", ["h:mm:ss", "[h]:mm:ss"])
def test_elapsed_times_go_past_a_day(number_format):
    book = xlsx([("x", "y"), (0.5, 1), (1, 2), (1.25, 3), (70, 4)], formats={"A": number_format})
    assert read(book).numbers("x").tolist() == [43200, 86400, 108000, 70 * 86400]


def test_ods_durations_of_a_day_or_more():
    times = [{"valuetype": "time", "timevalue": f"PT{hours}H30M00S"} for hours in (23, 24, 100)]
    table = read(ods([("x", "y"), *zip(times, Y, strict=True)]))
    assert table.numbers("x").tolist() == [84600, 88200, 361800]


@pytest.mark.parametrize(("workbook", "cell"), [(xlsx, "=A2*2"), (ods, {"formula": "of:=A2*2"})])
def test_formulas_that_were_never_calculated_are_named(workbook, cell):
    problem = message(workbook([("x", "y"), *((x, cell) for x in X)]))
    assert 'row 2: "=A2*2" in column "y" is a formula that was never calculated' in problem


def test_a_longer_sheet_is_not_left_out_in_silence():
    book, stream = Workbook(), io.BytesIO()
    for sheet, count in ((book.active, 3), (book.create_sheet("Long"), 9)):
        for row in [("x", "y"), *((x, 2 * x) for x in range(count))]:
            sheet.append(row)
    book.save(stream)
    assert 'would leave out 9 on Long. Under "data", say which to read' in message(stream.getvalue())
    assert len(read(stream.getvalue(), sheet="Long")) == 9


def test_a_truth_value_among_numbers_is_no_number():
    assert '"True" in column "y"' in message(xlsx([["x", "y"], [1, 2.5], [2, True], [3, 6.5]]))
