"""Spreadsheets, as tab-separated text with a line for each row."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from datetime import timedelta

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from mcfit.errors import InputError, listing, suggestion
from mcfit.files.reading import check_unpacked_size
from mcfit.limits import MAX_SHEET_CELLS
from mcfit.tables.layout.dialect import join_cells


def read_sheets(content: bytes, name: str, sheet: str | None) -> Iterator[tuple[str, str]]:
    """Yield the name and text of the sheet asked for, or else of every visible one."""
    try:
        if content.startswith(b"PK"):
            check_unpacked_size(
                sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()), name
            )
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        visible = [each.name for each in workbook.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        for title in visible if sheet is None else [_find(sheet, workbook.sheet_names, name)]:
            rows = _rows(workbook.get_sheet_by_name(title, load_merged_cells=False), name)
            yield title, "\n".join(join_cells(map(_text, row)) for row in rows)
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        is_vast = "limit exceeded" in str(error)  # calamine's own limit, which is higher than ours
        advice = "Delete any stray cell far from the table." if is_vast else "Save it as .xlsx, .ods or CSV."
        raise InputError(f"{name} is not a workbook that can be read ({error}). {advice}") from None


def _rows(sheet: CalamineSheet, name: str) -> Iterable[Iterable[object]]:
    height, width = (index + 1 for index in sheet.end or (0, 0))
    if height * width > MAX_SHEET_CELLS:
        raise InputError(
            f'{name}, sheet "{sheet.name}" reaches row {height:,} and column {width:,}, which is over the '
            f"limit of {MAX_SHEET_CELLS:,} cells. Delete any stray cell far from the table, "
            "or save it as CSV."
        )
    return sheet.to_python(skip_empty_area=False)


def _find(sheet: str, titles: list[str], name: str) -> str:
    by_position = {str(position): title for position, title in enumerate(titles, 1)}
    known = by_position | {title.strip().casefold(): title for title in titles}
    if sheet.casefold() not in known:
        advice = suggestion(sheet, titles) or f" Its sheets are {listing(titles)}."
        raise InputError(f'{name} has no sheet "{sheet}".{advice}')
    return known[sheet.casefold()]


def _text(value: object) -> str:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    # Whole numbers arrive as floats, yet the label 7 is not 7.0.
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
