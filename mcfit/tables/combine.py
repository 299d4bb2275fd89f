"""Tables made from tables: several files end to end, columns stacked into rows, and joins."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

import numpy as np

from mcfit.arrays import IntArray
from mcfit.config.settings import DataSource, StackSettings
from mcfit.errors import InputError, listing
from mcfit.tables.cells import Conventions, Numbers, as_labels, decimal_marks, evident_decimal, text_numbers
from mcfit.tables.table import Cells, Columns, Origin, Table, folded


def concatenate(tables: Sequence[Table], files: Sequence[str], needed: Collection[str]) -> Table:
    """Put files' tables end to end, with the columns that all of them have, and `file`."""
    for name in sorted(needed):
        lacking = [table for table in tables if not table.find(name)]
        if 0 < len(lacking) < len(tables):
            raise InputError(f"{lacking[0].missing(name)} Give all the files the same columns.")
    keyed = [_by_header(table.columns) for table in tables]
    shared = [(key, name) for key, (name, _) in keyed[0].items() if all(key in each for each in keyed)]
    columns = [(name, _end_to_end([each[key][1] for each in keyed])) for key, name in shared]
    paths = [os.path.abspath(file) for file in files]  # noqa: PTH100
    folder = os.path.commonpath([os.path.dirname(path) for path in paths])  # noqa: PTH120
    names = [os.path.relpath(path, folder).replace(os.sep, "/") for path in paths]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{repeated[0]} is named twice. Name each file once.")
    origin = _joined_origin([table.origin for table in tables])
    if "file" not in dict(columns):
        columns.append(("file", _repeated(names, [len(table) for table in tables], origin)))
    readings = Counter(table.reading for table in tables)
    reading = "; ".join(
        f"{next(name for name, table in zip(names, tables, strict=True) if table.reading == text)}"
        f"{f' and {count - 1:,} more' * (count > 1)}: {text}"
        for text, count in list(readings.items())[:3]
    )
    reading = tables[0].reading if len(readings) == 1 else reading + "; ..." * (len(readings) > 3)
    return Table(listing(names, 3), columns, origin, reading, _end_to_end([table.count for table in tables]))


def _by_header(columns: Columns) -> dict[tuple[str, int], tuple[str, Cells]]:
    """Key columns so that they match between files, in any order and letter case."""
    counts, keyed = Counter(folded(name) for name, _ in columns), {}
    seen: Counter[str] = Counter()
    for name, cells in columns:
        header = folded(name) if counts[folded(name)] == 1 else name  # t and T stay apart
        seen[header] += 1
        keyed[header, seen[header]] = name, cells
    return keyed


def stack(table: Table, settings: StackSettings, needed: Collection[str]) -> Table:
    """Turn some columns into one, each below the last. The others are repeated beside it."""
    # A glob leaves alone the columns that the formulas use, so "*" is all the others.
    own = {table.find(name) for name in (*needed, "file") if name not in (settings.names, settings.values)}
    positions: dict[int, None] = {}
    for pattern in settings.columns:
        exact = table.find(pattern)
        names = {exact} if exact else {name for name in table.names if fnmatchcase(name, pattern)} - own
        found = [at for at, (name, _) in enumerate(table.columns) if name in names]
        if not found:
            raise InputError(f"{settings.place}: {table.missing(pattern)}")
        for at in found if not exact and len(found) > 1 else ():
            _check_is_no_counter(table, *table.columns[at], settings.place)
        positions |= dict.fromkeys(found)
    others = [column for at, column in enumerate(table.columns) if at not in positions]
    for name in (name for name, _ in others if name in (settings.names, settings.values)):
        raise InputError(
            f'{settings.place}: {table.source} has a column "{name}" already. Choose another name.'
        )
    chosen = [table.columns[at] for at in positions]
    # The wells that were not read need no place in a map.
    filled = [(name, cells) for name, cells in chosen if not _is_empty(cells.numbers)] or chosen
    rows = np.tile(np.arange(len(table)), len(filled))
    origin = table.origin.take(rows)
    columns = [(name, cells.take(rows)) for name, cells in others]
    if settings.names:
        headers = [name for name, _ in filled]
        columns.append((settings.names, _repeated(headers, len(table), origin, filled[0][1])))
    columns.append((settings.values, _end_to_end([cells.headed(name) for name, cells in filled])))
    empty = f" and {len(chosen) - len(filled):,} empty" * (len(filled) < len(chosen))
    done = f"stacked {len(filled):,} column{'s' * (len(filled) > 1)}{empty}: {listing(dict(filled), 3)}"
    return Table(table.source, columns, origin, _then(table, done), table.count.take(rows))


def _check_is_no_counter(table: Table, name: str, cells: Cells, place: str) -> None:
    """A glob for wells, such as [A-H]*, also matches Cycle."""
    values = cells.numbers.values
    if len(values) > 4 and values[0] in (0, 1) and (np.diff(values) == 1).all():
        raise InputError(
            f'{place}: the column "{name}" of {table.source} only counts its rows, but would be stacked too. '
            "Narrow the glob, as in '[A-H][0-9]*', or list the columns."
        )


def join(table: Table, other: Table, settings: DataSource) -> Table:
    """Add the columns of the row of `other` that has the same keys. A row with no key gets missing values."""
    for side, name in ((side, name) for side in (table, other) for name in settings.by):
        if not side.find(name):
            raise InputError(f"{settings.place}: {side.missing(name)}")
    ours, theirs = ([side.find(name) or name for name in settings.by] for side in (table, other))
    our_keys, their_keys = _keys(table, ours, other, theirs)

    def key(side: Table, names: list[str], row: int) -> str:
        return listing(f'{name} "{side.labels(name)[row]}"' for name in names)

    distinct, first_rows, counts = np.unique(their_keys, return_index=True, return_counts=True)
    for repeated in distinct[(counts > 1) & (distinct >= 0)]:
        rows = their_keys == repeated
        problem = f"{key(other, theirs, int(rows.argmax()))} is repeated. Keep one row for each."
        raise InputError(f"{other.places(rows)}: {problem}")
    found = np.searchsorted(distinct, our_keys).clip(max=len(distinct) - 1)
    if (unmatched := np.flatnonzero((distinct[found] != our_keys) & (our_keys >= 0))).size:
        rows = np.sort(unmatched[np.unique(our_keys[unmatched], return_index=True)[1]])
        more = f" Nor have {len(rows) - 1:,} other keys, such as {key(table, ours, rows[-1])}." * (
            len(rows) > 1
        )
        raise InputError(
            f"{table.place(rows[0])}: {key(table, ours, rows[0])} has no row in {other.source}."
            f"{more} Add the missing rows there."
        )
    partners, has_key = first_rows[found], our_keys >= 0
    added = [
        (name, _partnered(cells, partners, has_key)) for name, cells in other.columns if name not in theirs
    ]
    reading = _then(table, f"joined with {other.source} by {listing(ours)}")
    return Table(table.source, [*table.columns, *added], table.origin, reading, table.count)


def _keys(table: Table, ours: list[str], other: Table, theirs: list[str]) -> tuple[IntArray, IntArray]:
    """Number the keys of both tables alike; -1 is a key with an empty part."""
    keys = np.zeros(len(table) + len(other), dtype=np.intp)
    for our_name, their_name in zip(ours, theirs, strict=True):
        sides = other.cells(their_name), table.cells(our_name)
        # Numbers match by value, so that 1.0 finds 1, unless that would make two of the labels one.
        is_numeric = all(side.numbers.faults is None for side in sides) and (
            len(set(map(repr, sides[0].numbers.values.tolist()))) == len(set(sides[0].labels.tolist()))
        )
        known, values = (side.numbers.values if is_numeric else side.labels for side in sides)
        distinct = np.unique(known)
        codes = np.concatenate([_codes(values, distinct), _codes(known, distinct)])
        keys = np.where((keys < 0) | (codes < 0), -1, keys * (codes.max() + 1) + codes)
        if len(ours) > 1:  # numbered anew, so that they cannot overflow
            keys = np.where(keys < 0, -1, np.unique(keys, return_inverse=True)[1])
    return keys[: len(table)], keys[len(table) :]


def _codes(values: np.ndarray, known: np.ndarray) -> IntArray:
    """Return each value's position among the sorted `known`. Any others are numbered after them."""
    codes = np.searchsorted(known, values).clip(max=len(known) - 1)
    is_other = known[codes] != values
    codes[is_other] = len(known) + np.unique(values[is_other], return_inverse=True)[1]
    return np.where(values == "" if values.dtype.kind == "U" else np.isnan(values), -1, codes)


def _partnered(cells: Cells, partners: IntArray, has_key: np.ndarray) -> Cells:
    if has_key.all():
        return cells.take(partners)
    gap = Cells(lambda: Numbers(np.full(1, np.nan)), None, lambda: cells.origin.take(partners[:1]))
    return _end_to_end([gap, cells]).take(np.where(has_key, partners + 1, 0))


def _then(table: Table, step: str) -> str:
    return f"{table.reading}; {step}" if table.reading else step


def _is_empty(numbers: Numbers) -> bool:
    return numbers.faults is None and bool(np.isnan(numbers.values).all())


def _repeated(texts: list[str], counts: int | list[int], origin: Origin, below: Cells | None = None) -> Cells:
    def rows() -> IntArray:
        return np.repeat(np.arange(len(texts)), counts)

    def numbers() -> Numbers:
        """The header 1.000 is a thousand if the cells `below` have decimal commas."""
        is_unclear = below and any(len(decimal_marks(text)) > 1 and not text.isdigit() for text in texts)
        decimal = evident_decimal(below.labels[:200]) if below and is_unclear else None
        return text_numbers(texts, Conventions(decimal)).take(rows())

    return Cells(numbers, lambda: as_labels(texts)[rows()], lambda: origin)


def _end_to_end(parts: Sequence[Cells]) -> Cells:
    def labels() -> np.ndarray:
        return np.concatenate([part.labels for part in parts])

    return Cells(
        lambda: _joined_numbers([part.numbers for part in parts]),
        labels if any(part.has_text for part in parts) else None,
        lambda: _joined_origin([part.origin for part in parts]),
        any(part.has_errors for part in parts),
    )


def _joined_numbers(parts: Sequence[Numbers]) -> Numbers:
    first = next((part for part in parts if not _is_empty(part)), parts[0])

    def faults(part: Numbers) -> np.ndarray:
        found = np.full(len(part.values), "", dtype=object) if part.faults is None else part.faults
        unlike = "is not in the units of the values that it is stacked with. Convert them to the same."
        is_alike = (part.unit, part.is_date) == (first.unit, first.is_date)
        return found if is_alike else np.where(np.isnan(part.values), found, unlike)

    is_sound = all(part.faults is None and part[-2:] == first[-2:] for part in parts)
    errors = [part.errors or Numbers(np.broadcast_to(np.nan, len(part.values))) for part in parts]
    return first._replace(
        values=np.concatenate([part.values for part in parts]),
        faults=None if is_sound else np.concatenate([faults(part) for part in parts]),
        errors=_joined_numbers(errors) if any(part.errors for part in parts) else None,
    )


def _joined_origin(parts: Sequence[Origin]) -> Origin:
    offsets = np.cumsum([0, *(len(part.sources) for part in parts)])
    which = [
        np.broadcast_to(offset + (0 if part.source_of_row is None else part.source_of_row), len(part.lines))
        for part, offset in zip(parts, offsets, strict=False)
    ]
    sources = tuple(source for part in parts for source in part.sources)
    return Origin(sources, np.concatenate([part.lines for part in parts]), np.concatenate(which))
