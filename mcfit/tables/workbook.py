"""The sheets of a workbook, as rows of cells that keep their types."""

import io
import re
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from mcfit.errors import InputError, listing, suggestion
from mcfit.files.reading import check_unpacked_size, unpacking
from mcfit.limits import MAX_SHEET_CELLS
from mcfit.tables.table import folded

Range = tuple[tuple[int, int], tuple[int, int]]  # the first and the last (row, column)

# Spreadsheets count a 29 February 1900, which never was.
_LEAP = datetime(1900, 3, 1)
# A cell with a formula, in .xlsx and in .ods.
_XLSX_FORMULA = rb"<c\b([^<>]*)>\s*<f\b[^<>]*?(?:/>|>([^<]*)</f>)\s*(?:<v\s*/>|<v>([^<]*)</v>)?\s*</c>"
_ODS_FORMULA = (
    rb'<table:table-cell\b([^<>]*?) table:formula="(?:\w+:)?=?([^"]*)"([^<>]*?)(?:/>|>\s*</table:table-cell>)'
)


def read_sheets(content: bytes, name: str, sheet: str | None) -> Iterator[tuple[str, list[list[Any]]]]:
    """Yield the name and the rows of the sheet asked for, or else of every visible one."""
    try:
        parts = _parts(content, name) if content.startswith(b"PK") else {}
        has_ranges = "content.xml" not in parts  # calamine gives no merged ranges for .ods
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(_with_formulas_shown(parts) or content))
        merged = {} if has_ranges else _ods_ranges(parts["content.xml"])
        del parts
        visible = [each.name for each in workbook.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        for title in visible if sheet is None else [_find(sheet, workbook.sheet_names, name)]:
            found = workbook.get_sheet_by_name(title, load_merged_cells=has_ranges)
            rows = _rows(found, name)
            _fill_merged(rows, found.merged_cell_ranges or [] if has_ranges else merged.get(title, []))
            _restore_durations(rows)
            yield title, rows
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, ValueError, SyntaxError) as error:
        is_vast = "limit exceeded" in str(error)  # calamine's own limit, which is higher than ours
        advice = "Delete any stray cell far from the table." if is_vast else "Save it as .xlsx, .ods or CSV."
        raise InputError(f"{name} is not a workbook that can be read ({error}). {advice}") from None


def _parts(content: bytes, name: str) -> dict[str, bytes]:
    archive = zipfile.ZipFile(io.BytesIO(content))
    check_unpacked_size(sum(part.file_size for part in archive.infolist()), name)
    with unpacking(name, "zip"):
        return {part: archive.read(part) for part in archive.namelist()}


def _with_formulas_shown(parts: dict[str, bytes]) -> bytes | None:
    """Return the workbook with each formula that was never calculated as text, if it has any.

    Programs that write formulas store no result, or store 0 for all and ask for a calculation on opening.
    """
    sheets = {part: xml for part, xml in parts.items() if part.startswith("xl/worksheets/") and b"<f" in xml}
    is_stale = b"fullCalcOnLoad" in parts.get("xl/workbook.xml", b"") and all(
        found[3] in (None, b"", b"0") for xml in sheets.values() for found in re.finditer(_XLSX_FORMULA, xml)
    )

    def xlsx(found: re.Match[bytes]) -> bytes:
        if (found[3] or b't="str"' in found[1]) and not is_stale:
            return found[0]
        attributes = re.sub(rb' t="\w*"', b"", found[1])
        return b'<c%s t="inlineStr"><is><t>=%s</t></is></c>' % (attributes, found[2] or b"...")

    def ods(found: re.Match[bytes]) -> bytes:
        attributes = found[1] + found[3]
        if re.search(rb"office:[\w-]*value=", attributes):
            return found[0]
        attributes = re.sub(rb' office:value-type="\w*"', b"", attributes) + b' office:value-type="string"'
        return b"<table:table-cell%s><text:p>=%s</text:p></table:table-cell>" % (attributes, found[2])

    changed = {part: re.sub(_XLSX_FORMULA, xlsx, xml) for part, xml in sheets.items()}
    if b"table:formula" in parts.get("content.xml", b""):
        changed["content.xml"] = re.sub(_ODS_FORMULA, ods, parts["content.xml"])
    if all(parts[part] == xml for part, xml in changed.items()):
        return None
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for part, xml in (parts | changed).items():
            archive.writestr(part, xml)
    return stream.getvalue()


def _ods_ranges(xml: bytes) -> dict[str, list[Range]]:
    if b"-spanned=" not in xml:
        return {}
    from xml.etree.ElementTree import fromstring

    space = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
    ranges: dict[str, list[Range]] = {}
    for sheet in fromstring(xml).iter(f"{space}table"):
        top, found = 0, ranges.setdefault(sheet.get(f"{space}name", ""), [])
        for row in sheet.iter(f"{space}table-row"):
            left = 0
            for cell in row:
                height, width = (
                    int(cell.get(f"{space}number-{each}-spanned", 1)) for each in ("rows", "columns")
                )
                found += [((top, left), (top + height - 1, left + width - 1))] * (height * width > 1)
                left += int(cell.get(f"{space}number-columns-repeated", 1))
            top += int(row.get(f"{space}number-rows-repeated", 1))
    return ranges


def _rows(sheet: CalamineSheet, name: str) -> list[list[Any]]:
    height, width = (index + 1 for index in sheet.end or (0, 0))
    if height * width > MAX_SHEET_CELLS:
        raise InputError(
            f'{name}, sheet "{sheet.name}" reaches row {height:,} and column {width:,}, which is over the '
            f"limit of {MAX_SHEET_CELLS:,} cells. Delete any stray cell far from the table, "
            "or save it as CSV."
        )
    return sheet.to_python(skip_empty_area=False)


def _fill_merged(rows: list[list[Any]], ranges: list[Range]) -> None:
    for (top, left), (bottom, right) in ranges:
        if top >= len(rows) or left >= len(rows[top]):
            continue
        is_title = rows[top].count("") >= len(rows[top]) - 1 and right > left  # alone in its row
        for row in [] if is_title else rows[top : bottom + 1]:
            row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])


def _restore_durations(rows: list[list[Any]]) -> None:
    """An elapsed time of a day or more that is shown as h:mm:ss arrives as a date in 1900, or in 1904."""
    if not any(date in kind.__mro__ for kind in {type(cell) for row in rows for cell in row}):
        return
    for column in range(len(rows[0])):
        cells = [row[column] for row in rows]
        dates = {
            at: cell if isinstance(cell, datetime) else datetime.combine(cell, time())
            for at, cell in enumerate(cells)
            if isinstance(cell, date)
        }
        has_times = any(isinstance(cell, time) for cell in cells)
        if not dates or max(dates.values()) >= (datetime(1905, 1, 1) if has_times else _LEAP):
            continue
        for at, cell in dates.items():
            zero = datetime(1904, 1, 1) if cell.year == 1904 else datetime(1899, 12, 31)
            rows[at][column] = cell - zero + timedelta(days=_LEAP <= cell < datetime(1904, 1, 1))


def _find(sheet: str, titles: list[str], name: str) -> str:
    by_position = {str(position): title for position, title in enumerate(titles, 1)}
    known = by_position | {folded(title): title for title in titles}
    if folded(sheet) not in known:
        advice = suggestion(sheet, titles) or f" Its sheets are {listing(titles)}."
        raise InputError(f'{name} has no sheet "{sheet}".{advice}')
    return known[folded(sheet)]
