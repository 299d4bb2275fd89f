"""A table of named columns, whatever it was read from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcfit.arrays import FloatArray, IntArray
from mcfit.errors import InputError, listing, suggestion
from mcfit.files.reading import drop_zero_width
from mcfit.tables.cells import NOT_A_NUMBER, Conventions, Numbers, array_numbers, as_labels, has_error

Labels = NDArray[np.str_]


class Source(NamedTuple):
    name: str  # such as "decay.csv"
    unit: str = "line"  # what it counts in: lines, rows or, once transposed, columns
    header: str = ""  # of the column, where that is not the name that it now has


class Origin(NamedTuple):
    """Where each row came from."""

    sources: tuple[Source, ...]
    lines: IntArray  # from 1
    source_of_row: IntArray | None = None  # None if there is only one

    def take(self, rows: IntArray) -> "Origin":
        which = self.source_of_row
        return Origin(self.sources, self.lines[rows], None if which is None else which[rows])

    def source(self, row: int) -> Source:
        return self.sources[0 if self.source_of_row is None else self.source_of_row[row]]

    def places(self, rows: IntArray) -> str:
        """Word some rows' places, to begin a message: "a.csv, lines 3 and 4"."""
        lines: dict[tuple[str, str], dict[int, None]] = {}
        for row, line in zip(rows.tolist(), self.lines[rows].tolist(), strict=True):
            lines.setdefault(self.source(row)[:2], {})[line] = None
        return listing(
            (
                f"{name}, {unit}{'s' * (len(found) > 1)} {listing(found)}"
                for (name, unit), found in lines.items()
            ),
            most=3,
        )


class Cells:
    """One column. Each view of it is worked out when first used, so only columns in use must be numeric."""

    def __init__(
        self,
        numbers: Callable[[], Numbers],
        labels: Callable[[], Labels] | None,
        origin: Callable[[], Origin],
        has_errors: bool = False,
    ) -> None:
        """With no `labels`, the numbers are their own. `has_errors` says that it may hold 1.2 ± 0.1."""
        self._numbers, self._labels, self._origin = numbers, labels, origin
        self.has_text, self.has_errors = labels is not None, has_errors

    @cached_property
    def numbers(self) -> Numbers:
        return self._numbers()

    @cached_property
    def labels(self) -> Labels:
        return self._labels() if self.has_text and self._labels else as_labels(self.numbers.values.tolist())

    @cached_property
    def origin(self) -> Origin:
        return self._origin()

    def take(self, rows: IntArray) -> "Cells":
        labels = (lambda: self.labels[rows]) if self.has_text else None
        return Cells(lambda: self.numbers.take(rows), labels, lambda: self.origin.take(rows), self.has_errors)

    def headed(self, header: str) -> "Cells":
        """Return the same cells, with messages that keep to this header whatever they are called later."""

        def origin() -> Origin:
            sources = (each._replace(header=each.header or header) for each in self.origin.sources)
            return self.origin._replace(sources=tuple(sources))

        return Cells(
            lambda: self.numbers, (lambda: self.labels) if self.has_text else None, origin, self.has_errors
        )

    def errors(self) -> "Cells":
        return Cells(lambda: self.numbers.errors or self.numbers, lambda: self.labels, lambda: self.origin)

    def complaint(self, name: str) -> InputError:
        """Word the first cell that is no number."""
        assert self.numbers.faults is not None
        origin, faulty = self.origin, self.numbers.faulty_rows()
        row, edges = faulty[:1], np.concatenate([[-1], faulty, [len(origin.lines)]])
        # Settings and headings that touch a table are taken for its first or last rows.
        longest = int(np.diff(edges).argmax())
        good = origin.lines[edges[longest] + 1 : edges[longest + 1]]
        is_plain = len(origin.sources) == 1 and origin.sources[0].unit != "column"
        is_most = 2 * len(good) > len(origin.lines)
        advice = lines_advice(f"{good.min()}-{good.max()}") if is_plain and is_most else ""
        if origin.source(row[0]).unit == "line" and self.numbers.faults[row[0]] == NOT_A_NUMBER:
            advice = f" To leave the line out, start it with #.{advice}"
        cell = f'"{self.labels[row[0]][:80]}" in column "{origin.source(row[0]).header or name}"'
        return InputError(f"{origin.places(row)}: {cell} {self.numbers.faults[row[0]]}{advice}")

    def __getstate__(self) -> dict[str, Any]:
        """Rows that go to another process leave the rest of their file behind."""
        views = ("has_text", "has_errors", "numbers", "origin", *["labels"] * self.has_text)
        return {view: getattr(self, view) for view in views}


Columns = list[tuple[str, Cells]]  # in order; a header may be repeated


class Table:
    def __init__(
        self, source: str, columns: Columns, origin: Origin, reading: str = "", count: Cells | None = None
    ) -> None:
        self.source = source  # what messages call it, such as "decay.csv"
        self.columns, self.origin = columns, origin
        self.reading = reading  # how the file was understood, such as "semicolons, header on line 3"
        self.is_alone = False  # whether its file is known to have no other table
        # The rows' numbers from 0, as read. They are the column "row", unless the table has its own.
        self.count = count or Cells(
            lambda: Numbers(np.arange(float(len(origin.lines)))), None, lambda: origin
        )
        self._positions: dict[str, list[int]] = {}
        for position, (name, _) in enumerate(columns):
            self._positions.setdefault(name, []).append(position)
        self.names = tuple(dict.fromkeys([*self._positions, "row"]))  # as formulas see them

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def lines(self) -> IntArray:
        return self.origin.lines

    def find(self, name: str) -> str | None:
        return find_column([self], name)

    def missing(self, name: str) -> str:
        """Say that there is no such column, and what there is."""
        names = [name for name in self.names if name != "row"]
        advice = suggestion(name, names) or f" Its columns are {listing(names, 20)}."
        return f'{self.source} has no column "{name}".{advice}'

    def cells(self, name: str) -> Cells:
        if name == "row" and name not in self._positions:
            return self.count
        found = [self.columns[position][1] for position in self._positions[name]]
        if len(found) == 1:
            return found[0]
        if len(files := dict.fromkeys(cells.origin.sources[0].name for cells in found)) > 1:
            raise InputError(f'{listing(files)} each have a column "{name}". Rename one with "columns".')
        raise InputError(f"{self.source}: {repeated_header(name, self._positions[name])}")

    def numbers(self, name: str) -> FloatArray:
        """Return a column with NaN for missing values; anything else that is no number is an error."""
        cells = self.cells(name)
        if cells.numbers.faulty_rows().size:
            raise cells.complaint(name)
        return cells.numbers.values

    def labels(self, name: str) -> Labels:
        """Return a column as it was typed; an empty label is missing."""
        return self.cells(name).labels

    def is_date(self, name: str) -> bool:
        """Say whether a column's numbers are the Unix seconds of dates."""
        return self.cells(name).numbers.is_date

    def place(self, row: int) -> str:
        return self.origin.places(np.array([row]))

    def places(self, mask: NDArray[np.bool_]) -> str:
        return self.origin.places(np.flatnonzero(mask))

    def take(self, rows: IntArray) -> "Table":
        """Return the table of these rows, which keep their lines and `row` numbers."""
        columns = [(name, cells.take(rows)) for name, cells in self.columns]
        return Table(self.source, columns, self.origin.take(rows), self.reading, self.count.take(rows))

    def with_cells(self, columns: Columns) -> "Table":
        """Return the same rows with other columns."""
        table = Table(self.source, columns, self.origin, self.reading, self.count)
        table.is_alone = self.is_alone
        return table

    def select(self, names: Mapping[str, str]) -> "Table":
        """Return only some columns, and `row`. Each key is the new name of the column that it maps to."""
        pairs = ((new, at) for new, old in names.items() for at in self._positions.get(old, ()))
        return self.with_cells([(new, self.columns[at][1].headed(self.columns[at][0])) for new, at in pairs])

    def with_columns(self, arrays: Mapping[str, ArrayLike]) -> "Table":
        """Return the table with some columns added or replaced."""
        new = {name: _array_cells(np.asarray(array), self.origin) for name, array in arrays.items()}
        return self.with_cells(
            [(name, new.pop(name, cells)) for name, cells in self.columns] + [*new.items()]
        )

    def with_errors(self) -> "Table":
        """Add the column NAME_error for each column of values such as 1.2 ± 0.1."""
        errors = [
            (f"{name}_error", cells.errors())
            for name, cells in self.columns
            if cells.has_errors and cells.numbers.errors and f"{name}_error" not in self.names
        ]
        return self.with_cells(self.columns + errors)


def folded(name: str) -> str:
    """Spell a header so that letter case, spacing and the form of its characters make no difference."""
    return " ".join(normalize("NFKC", drop_zero_width(name)).casefold().split())


def find_column(tables: Iterable[Table], name: str) -> str | None:
    """Return the header that a name means: itself, or else the only one that is spelled much like it."""
    headers = {header for table in tables for header in table.names}
    if name in headers:
        return name
    wanted = folded(name)
    alike = [header for header in headers if folded(header) == wanted]
    return alike[0] if len(alike) == 1 else None


def lines_advice(span: str) -> str:
    return f' If {span} is the whole table, set "lines: {span}" under "data".'


def repeated_header(name: str, positions: Sequence[int]) -> str:
    return (
        f'columns {listing(position + 1 for position in positions)} are all called "{name}". '
        f'Under "data", pick one by its position, as in "columns: {{y: {positions[0] + 1}}}", '
        'or use them all with "stack".'
    )


# Columns that are already in memory

_POINTS = Conventions(decimal=".")


class ArrayTable(Table):
    def __init__(
        self,
        source: str,
        numbers: Mapping[str, ArrayLike] | Sequence[tuple[str, ArrayLike]],
        labels: Mapping[str, ArrayLike] | None = None,
        lines: ArrayLike | None = None,
        conventions: Conventions = _POINTS,
    ) -> None:
        """A column of `numbers` may also hold dates or text. `labels` are taken as they are."""
        pairs = numbers if isinstance(numbers, Sequence) else numbers.items()
        arrays = [(str(name), _array(column, str(name), source)) for name, column in pairs]
        texts = {name: np.asarray(column, np.str_) for name, column in (labels or {}).items()}
        if lines is None:
            rows = np.arange(1, _common_length([*arrays, *texts.items()], source) + 1)
            origin = Origin((Source(source, "row"),), rows)
        else:
            origin = Origin((Source(source),), np.asarray(lines, dtype=np.intp))
        arrays += [(name, array) for name, array in texts.items() if name not in dict(arrays)]
        columns = [
            (name, _array_cells(array, origin, texts.get(name), conventions)) for name, array in arrays
        ]
        super().__init__(source, columns, origin)


def _array_cells(
    array: NDArray[Any], origin: Origin, labels: Labels | None = None, conventions: Conventions = _POINTS
) -> Cells:
    def texts() -> Labels:
        return as_labels(array if array.dtype.kind == "M" else array.tolist()) if labels is None else labels

    has_text = labels is not None or array.dtype.kind not in "fm"
    has_errors = array.dtype.kind in "OU" and any(has_error(str(cell)) for cell in array[:20])
    return Cells(
        lambda: array_numbers(array, conventions), texts if has_text else None, lambda: origin, has_errors
    )


def _array(column: ArrayLike, name: str, source: str) -> NDArray[Any]:
    try:
        # In a list with some text, NumPy would turn the numbers and NaN into text too.
        has_text = isinstance(column, list | tuple) and str in set(map(type, column))
        array = np.asarray(column, dtype=object if has_text else None)
    except ValueError:  # nested lists of unequal lengths
        array = np.empty(())
    if array.ndim != 1:
        raise InputError(f'{source}: column "{name}" must be a list or a one-dimensional array.')
    if hasattr(column, "recordmask"):  # a masked array; asking numpy.ma would import it
        return np.where(np.ma.getmaskarray(np.ma.asarray(column)), np.array(None), array.astype(object))
    return array


def _common_length(columns: list[tuple[str, NDArray[Any]]], source: str) -> int:
    if not columns:
        raise InputError(f"{source} has no columns.")
    first, length = columns[0][0], len(columns[0][1])
    for name, column in columns:
        if len(column) != length:
            raise InputError(
                f'{source}: column "{name}" has {len(column):,} values but "{first}" has {length:,}. '
                "Give all columns the same length."
            )
    return length
