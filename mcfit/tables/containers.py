"""Tables that come with their structure: Python's values, NumPy's files and JSON."""

import io
import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from mcfit.config.settings import DataSource
from mcfit.errors import InputError, listing
from mcfit.files.reading import check_unpacked_size
from mcfit.limits import MAX_COLUMNS
from mcfit.tables.cells import Conventions, decimal_marks
from mcfit.tables.table import ArrayTable, Table


def load_arrays(content: bytes, name: str) -> Any:
    """Return the array of a .npy file, or those of a .npz file by name. Nothing is unpickled."""
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        check_unpacked_size(sum(part.file_size for part in loaded.zip.infolist()), name)
        return _table_within(dict(loaded), name)
    except InputError:
        raise
    except Exception as error:  # NumPy passes on whatever a damaged header or archive raises
        problem = "Python objects" if "pickle" in str(error) else f"what cannot be read ({error})"
        raise InputError(f"{name} holds {problem}. Save arrays of numbers or text in it.") from None


def load_json(text: str, name: str) -> Any:
    """Return the table in a JSON text, or in one with a record on each line. None if it is not JSON."""
    try:
        try:
            value = json.loads(text, parse_int=_whole)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data" or text.lstrip()[0] != "{":
                raise
            value = [json.loads(line, parse_int=_whole) for line in text.split("\n") if line.strip()]
        return _table_within(value, name)
    except (ValueError, RecursionError) as error:
        if re.match(r'[\s\[]*\{\s*"', text) and text.rstrip()[-1] in '}],"':
            raise InputError(f"{name} is not valid JSON: {error}. Correct it, or save it again.") from None
    return None


def _whole(digits: str) -> float | str:
    return float(digits) if len(digits) < 16 else digits  # a long label keeps every digit


def _table_within(value: Any, name: str) -> Any:
    """Leave out the settings that stand beside a table, or around it."""
    if not isinstance(value, Mapping):
        return value
    if "schema" in value and isinstance(value.get("data"), list):  # pandas' "table"
        return value["data"]
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):  # pandas' "split"
        return [value["columns"], *value["data"]]
    parts = {key: part for key, part in value.items() if isinstance(part, list | dict) or np.ndim(part)}
    parts = {key: part for key, part in parts.items() if len(part)}

    def is_nested(part: Any) -> bool:
        items = part.values() if isinstance(part, dict) else part[:1]
        return any(isinstance(item, list | dict | np.ndarray | np.void) for item in items)

    columns = {key: part for key, part in parts.items() if not is_nested(part)}
    lists = {key: part for key, part in columns.items() if not isinstance(part, dict)}
    tables = [key for key in parts if key not in columns]
    if not lists and not tables and len({tuple(part) for part in columns.values()}) == 1:
        if all(map(str.isdecimal, columns)) and not all(map(str.isdecimal, next(iter(columns.values())))):
            return list(columns.values())  # pandas' {row: {column: value}}
        return {key: list(part.values()) for key, part in columns.items()}  # and its {column: {row: value}}
    lengths = Counter(len(part) for part in lists.values())
    length = max(lengths, key=lambda each: each * lengths[each], default=0)
    # A pair of short lists, such as limits, must not win over the records beside it.
    has_more = any(isinstance(parts[key], list | dict) and _length(parts[key]) > length for key in tables)
    if (lengths[length] > 1 and not has_more) or (lists and not tables):
        return {key: part for key, part in lists.items() if len(part) == length}
    if len(tables) != 1:
        found = f"several, under {listing(tables)}" if tables else "none"
        raise InputError(f"{name} must hold one table, as records or as columns, and it holds {found}.")
    return _table_within(parts[tables[0]], name)


def _length(part: Any) -> int:
    """Count the items of the longest list in a part of a JSON text."""
    if isinstance(part, dict):
        return max(map(_length, part.values()), default=0)
    return len(part) if isinstance(part, list) else 0


def from_value(value: Any, name: str, source: DataSource) -> Table:
    """Take columns by name, records, or an array with a row for each row."""
    if any(getattr(getattr(value, "index", None), "names", ())):  # a DataFrame's named index is a column too
        value = value.reset_index(allow_duplicates=True)
    if hasattr(value, "items"):
        columns = list(value.items())
    elif names := getattr(getattr(value, "dtype", None), "names", None) or getattr(value, "columns", None):
        columns = [(header, value[header]) for header in names]
    elif isinstance(value, list | tuple) and value and all(isinstance(row, Mapping) for row in value):
        headers = dict.fromkeys(header for row in value for header in row)
        _check_width(len(headers), name)
        columns = [(header, [row.get(header) for row in value]) for header in headers]
    else:
        columns = _columns_of_rows(value, name, source.transpose)
    table: Table = ArrayTable(name, columns, conventions=Conventions(source.decimal or ".", source.dates))
    if not len(table):
        raise InputError(f"{name} has no rows.")
    if source.lines:
        rows = np.arange(len(table))[source.lines[0] - 1 : source.lines[1]]
        if not rows.size:
            raise InputError(f'{name} has only {len(table):,} rows. Correct "lines".')
        part = table.take(rows)
        table = Table(name, part.columns, part.origin, f"rows {rows[0] + 1}-{rows[-1] + 1}")
    return table


def _columns_of_rows(value: Any, name: str, is_transposed: bool) -> list[tuple[str, Any]]:
    array = value if isinstance(value, np.ndarray) else np.array(value, dtype=object)
    if array.ndim not in (1, 2) or any(isinstance(item, list | tuple | dict) for item in array.flat[:1]):
        raise InputError(
            f"{name} is no table. Give columns by name, records, or an array with rows of the same length."
        )
    columns = array[None] if array.ndim == 1 else array if is_transposed else array.T
    _check_width(len(columns), name)
    first: Any = columns[:, 0] if columns.dtype == object and columns.size else [0]
    if all(isinstance(cell, str) for cell in first) and not all(map(decimal_marks, first)):
        return [(column[0], column[1:]) for column in columns]
    return [("", column) for column in columns]


def _check_width(width: int, name: str) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{name} has more than the limit of {MAX_COLUMNS:,} columns. "
            'If each row is one variable, set "transpose: true" under "data".'
        )
