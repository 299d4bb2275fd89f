"""Read the table that a config's `data` describes: its files, then `columns`, `stack` and `join`."""

import re
from collections.abc import Collection, Hashable, Mapping
from pathlib import Path
from typing import TypeVar

from mcfit.arrays import FloatArray
from mcfit.config.settings import DataSource
from mcfit.config.values import InMemory
from mcfit.errors import InputError, listing, suggestion
from mcfit.files.reading import decode, display_name, drop_zero_width, read_bytes, unpack
from mcfit.tables.layout.delimiters import grid_text
from mcfit.tables.layout.page import Search
from mcfit.tables.table import Columns, Table, folded, repeated_header
from mcfit.tables.text import NotHereError, read_text

Key = TypeVar("Key", bound=Hashable)

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # zip (.xlsx, .ods) and OLE (.xls)
_OTHER_FORMATS = {
    b"PAR1": "a Parquet",
    b"ARROW1": "a Feather",
    b"\x89HDF": "an HDF5",
    b"CDF\x01": "a netCDF",
    b"CDF\x02": "a netCDF",
    b"SIMPLE  =": "a FITS",
    b"MATLAB ": "a MATLAB",
    b"SQLite format": "an SQLite",
    b"%PDF-": "a PDF",
}


def read_table(source: DataSource, needed: Collection[str] = (), content: bytes | None = None) -> Table:
    """`needed` are names that it probably has, which help to find it. `content` is the file, if read."""
    table = _read_source(source, needed, content)
    if source.join:
        from mcfit.tables.combine import join

        for other in source.join:
            table = join(table, _read_source(other, other.by, has_keys=True), other)
    return table.with_errors()


def read_tables(sources: Mapping[Key, tuple[DataSource, Collection[str]]]) -> dict[Key, Table]:
    """Read several tables, each with the names that it needs. Those that differ only in `where` are one."""
    tables: dict[Key, Table] = {}
    known: list[tuple[DataSource, set[str], Table]] = []
    for key, (source, needed) in sources.items():
        plain = source._replace(place="", where=None)
        for other, names, table in known:
            # Other names could lead to another table of the file, unless it has only the one.
            if other == plain and (names == set(needed) or (table.is_alone and all(map(table.find, needed)))):
                break
        else:
            table = read_table(source, needed)
            known.append((plain, set(needed), table))
        tables[key] = table
    return tables


def read_matrix(file: str, place: str, content: bytes | None = None) -> FloatArray:
    """Read a square matrix, written as it stands or as N and then N² values."""
    from mcfit.tables import matrix

    name = display_name(file)
    if isinstance(file, InMemory):
        return matrix.from_array(file.value, name)
    content = unpack(read_bytes(file, place) if content is None else content, name)
    if content.startswith(b"\x93NUMPY"):
        from mcfit.tables.containers import load_arrays

        return matrix.from_array(load_arrays(content, name), name)
    if content.startswith(_WORKBOOK_SIGNATURES):
        from mcfit.tables.workbook import read_sheets

        return matrix.from_text(
            next((grid_text(rows) for _, rows in read_sheets(content, name, None)), ""), name
        )
    return matrix.from_text(drop_zero_width(decode(content, name)), name)


def files_of(source: DataSource) -> list[str]:
    """List the files on disk that a table is read from."""
    files = [file for each in (source, *source.join) for file in _files(each)]
    return [file for file in files if file not in ("", "-") and not isinstance(file, InMemory)]


def _files(source: DataSource) -> list[str]:
    names = source.file if isinstance(source.file, tuple) else [source.file]
    return [file for name in names for file in _matching(name) or [name]]


def _matching(name: str) -> list[str]:
    """Return the files that a glob matches, with run2 before run10."""
    path = Path(name)
    if isinstance(name, InMemory) or not re.search(r"[*?[]", name) or path.exists():
        return []
    folder = next((parent for parent in path.parents if parent.exists()), Path())  # which may have a [ too
    try:
        files = [str(file) for file in folder.glob(str(path.relative_to(folder))) if file.is_file()]
    except (OSError, ValueError):
        return []
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.casefold()))


def _read_source(
    source: DataSource, needed: Collection[str], content: bytes | None = None, has_keys: bool = False
) -> Table:
    files = _files(source)
    if files == [source.file] or content is not None:
        table = _read_file(files[0], source, needed, content, has_keys)
    else:
        from mcfit.tables.combine import concatenate

        table = concatenate(
            [_read_file(file, source, needed, None, has_keys) for file in files], files, needed
        )
    asked = set(map(folded, needed))
    is_pair = set(table.names) - {"file", "row"} == {"column1", "column2"}
    if is_pair and asked & {"x", "y"} and not asked & {"column1", "column2"}:
        table = table.select({"x": "column1", "y": "column2", "file": "file"})
    if source.stack:
        from mcfit.tables.combine import stack

        table = stack(table, source.stack, needed)
    return table


def _read_file(
    file: str, source: DataSource, needed: Collection[str], content: bytes | None, has_keys: bool
) -> Table:
    name = display_name(file)
    if isinstance(file, InMemory):
        from mcfit.tables.containers import from_value

        return _named(from_value(file.value, name, source), source, needed, is_in_memory=True)
    content = unpack(read_bytes(file, source.place) if content is None else content, name)
    for signature in (each for each in _OTHER_FORMATS if content.startswith(each)):
        raise _other_format(name, _OTHER_FORMATS[signature])
    if content.startswith(b"\x93NUMPY") or (content.startswith(b"PK") and b".npyPK" in content[-500:]):
        from mcfit.tables.containers import from_value, load_arrays

        return _named(from_value(load_arrays(content, name), name, source), source, needed)
    search = _search(name, source, needed, has_keys)
    if content.startswith(_WORKBOOK_SIGNATURES):
        return _read_workbook(content, source, needed, search)
    if source.sheet is not None:
        raise InputError(f'{name} is not a workbook, so it has no sheets. Remove "sheet".')
    text = drop_zero_width(decode(content, name, source.encoding))
    del content
    if text[:200].lstrip().startswith(("[", "{")):
        from mcfit.tables.containers import from_value, load_json

        if (value := load_json(text, name)) is not None:
            return _named(from_value(value, name, source), source, needed)
    if text[:200].lstrip().startswith("<?xml") and not (source.lines or source.after or source.skip):
        raise _other_format(name, "an XML")
    return _named(read_text(_unquoted(text), source, search), source, needed)


def _unquoted(text: str) -> str:
    """A spreadsheet that opened a CSV file as one column saves each line as a quoted cell."""
    if not re.match(r'"[^"\n]*[^\W\d][^"\n]*[,;][^"\n]*"\n"', text) or re.search(
        r'(?m)^(?!"[^"\n]*"$).', text
    ):
        return text
    return text.replace('"', "")


def _other_format(name: str, kind: str) -> InputError:
    return InputError(
        f"{name} is {kind} file, which mcfit does not read. Save its table as CSV, .npy or JSON or, in "
        "Python, give mcfit.run its columns."
    )


def _search(name: str, source: DataSource, needed: Collection[str], has_keys: bool) -> Search:
    chosen, stack = source.columns.values(), source.stack
    made = {"row", *source.columns, *([stack.names, stack.values] if stack else [])}
    headers = [column for column in chosen if isinstance(column, str)]
    headers += [each for each in needed if each not in made]
    headers += [each for each in (stack.columns if stack else ()) if not re.search(r"[*?[]", each)]
    numbered = [int(each[6:]) for each in headers if re.fullmatch(r"column[1-9][0-9]{0,8}", each)]
    positions = frozenset(column - 1 for column in (*chosen, *numbered) if isinstance(column, int))
    return Search(
        name, "line", frozenset(map(folded, headers)), positions, has_keys=has_keys and bool(headers)
    )


def _read_workbook(content: bytes, source: DataSource, needed: Collection[str], search: Search) -> Table:
    """Return the table of the first sheet that has the most of the names needed."""
    from mcfit.tables.workbook import read_sheets

    tables: dict[str, Table] = {}
    errors: list[InputError] = []
    for title, grid in read_sheets(content, search.name, source.sheet):
        sheet = search._replace(name=f'{search.name}, sheet "{title}"', unit="row")
        try:
            tables[title] = _named(
                read_text(grid_text(grid), source._replace(delimiter="\t"), sheet, grid), source, needed
            )
        except InputError as error:
            # Trouble on another sheet matters only if that may be the one meant.
            words = {folded(cell) for row in grid[:200] for cell in row if isinstance(cell, str)}
            if not isinstance(error, NotHereError) and search.wanted and search.wanted <= words:
                raise
            errors.append(error)
    if not tables:
        errors.sort(key=lambda error: isinstance(error, NotHereError))
        raise (
            errors[0] if errors else InputError(f'{search.name} has no visible sheet. Name one with "sheet".')
        )
    matches = {title: sum(table.find(name) is not None for name in needed) for title, table in tables.items()}
    title, *rivals = (title for title in tables if matches[title] == max(matches.values()))
    table, unused = tables[title], sum(len(tables[rival]) for rival in rivals)
    if unused > len(table):
        raise InputError(
            f'{search.name}: reading the {len(table):,} rows of sheet "{title}" would leave out '
            f'{unused:,} on {listing(rivals)}. Under "data", say which to read, as in "sheet: {title}".'
        )
    others = f" of {len(tables)} with tables" if len(tables) > 1 else ""
    table.reading, table.is_alone = f'sheet "{title}"{others}, {table.reading}', table.is_alone and not others
    return table


def _named(table: Table, source: DataSource, needed: Collection[str], is_in_memory: bool = False) -> Table:
    """Apply `columns`, and name the columns that have no header."""
    headers = [name for name, _ in table.columns]
    is_lying_down = not any(headers) and 1 < len(table) < min(5, len(headers) / 2)
    if is_lying_down and not (source.lines or source.transpose or source.stack):
        span = f"{table.lines[0]}-{table.lines[-1]}"
        raise InputError(
            f'{table.source} has only {len(table)} rows, of {len(headers):,} columns. Under "data", set '
            f'"transpose: true" if each row is one variable, or else "lines: {span}".'
        )
    given = {
        name: _position(column, headers, source, table.source)
        for name, column in source.columns.items()
        # Columns from Python may come with the formula's names, in place of a file that had others.
        if not (is_in_memory and name in headers and column not in headers)
    }
    named: Columns = []
    for position, (header, cells) in enumerate(table.columns):
        numbered = f"column{position + 1}"
        names = [name for name, found in given.items() if found == position]
        is_unnamed = not header or header in given or (numbered in needed and numbered not in headers)
        own = numbered if is_unnamed else header
        cells = cells.headed(header) if header and names else cells
        named += [(name, cells) for name in names or [own] * (own not in given)]
    return table.with_cells(named)


def _position(column: str | int, headers: list[str], source: DataSource, file: str) -> int:
    start = f"{source.place}: {file}" if source.place else file
    if isinstance(column, int):
        if column > len(headers):
            advice = f' For the column headed {column}, write "{column}" in quotes.' * (
                str(column) in headers
            )
            raise NotHereError(f"{start} has {len(headers)} columns, so there is no column {column}.{advice}")
        return column - 1
    names = [header or f"column{position + 1}" for position, header in enumerate(headers)]
    for spelling in (str, folded):
        found = [position for position, name in enumerate(names) if spelling(name) == spelling(column)]
        if len(found) > 1:
            raise InputError(f"{start}: {repeated_header(column, found)}")
        if found:
            return found[0]
    if (numbered := re.fullmatch(r"column([1-9][0-9]{0,8})", column)) and int(numbered[1]) <= len(headers):
        return int(numbered[1]) - 1
    advice = suggestion(column, names) or f" Its columns are {listing(names)}."
    raise NotHereError(f'{start} has no column "{column}".{advice}')
