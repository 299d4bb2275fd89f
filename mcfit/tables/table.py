"""A table of named columns, whatever it was read from."""

import copy
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcfit.errors import InputError
from mcfit.tables.columns import Conventions, convert


class Table(ABC):
    """Columns are converted when first asked for, so only those in use must be numeric."""

    source: str  # what messages call it, such as "decay.csv"
    names: tuple[str, ...]  # as formulas see them; includes "row"
    lines: NDArray[np.int64]  # each row's line in the file, from 1
    reading: str  # how the file was understood, such as "semicolons, decimal commas, header on line 3"

    def __len__(self) -> int:
        return len(self.lines)

    @abstractmethod
    def numbers(self, name: str) -> NDArray[np.float64]:
        """Return a column with NaN for missing values; anything else that is no number is an error."""

    @abstractmethod
    def labels(self, name: str) -> NDArray[np.str_]:
        """Return a column as it was typed; an empty label is missing."""

    @abstractmethod
    def take(self, rows: NDArray[np.intp]) -> "Table":
        """Return the table of these rows, which keep their lines and `row` numbers."""


class ArrayTable(Table):
    """Columns that are already in memory: a mapping of arrays or lists, or a DataFrame.

    A column of `numbers` that holds text is kept as labels, and converted if it is used as numbers.
    """

    def __init__(
        self,
        source: str,
        numbers: Mapping[str, ArrayLike],
        labels: Mapping[str, ArrayLike] | None = None,
        lines: ArrayLike | None = None,
    ) -> None:
        self.source, self.reading = source, ""
        columns = [(str(name), _array(column, str(name), source)) for name, column in numbers.items()]
        self._numbers = {name: _floats(column) for name, column in columns if column.dtype.kind in "biufmM"}
        self._labels = {name: _texts(column) for name, column in columns if column.dtype.kind not in "iufmM"}
        self._labels |= {
            name: _texts(_array(column, name, source)) for name, column in (labels or {}).items()
        }
        rows = _common_length([*columns, *self._labels.items()], source) if lines is None else np.size(lines)
        self.lines = np.arange(1, rows + 1) if lines is None else np.asarray(lines, dtype=np.int64)
        self.names = tuple(dict.fromkeys([*(name for name, _ in columns), *self._labels, "row"]))
        if "row" not in self._labels:
            self._numbers.setdefault("row", np.arange(rows, dtype=np.float64))
        self._repeated = {name for name, count in Counter(name for name, _ in columns).items() if count > 1}

    def numbers(self, name: str) -> NDArray[np.float64]:
        self._check_unique(name)
        if name not in self._numbers:
            column = convert(self._labels[name].tolist(), Conventions(decimal="."))
            if fault := column.first_fault():
                raise self._not_a_number(name, fault[0])
            self._numbers[name] = column.values
        infinite = np.isinf(self._numbers[name])
        if infinite.any():
            raise self._not_a_number(name, int(infinite.argmax()))
        return self._numbers[name]

    def labels(self, name: str) -> NDArray[np.str_]:
        self._check_unique(name)
        if name in self._labels:
            return self._labels[name]
        texts = [
            "" if math.isnan(value) else repr(value).removesuffix(".0")
            for value in self._numbers[name].tolist()
        ]
        return np.array(texts, dtype=np.str_)

    def take(self, rows: NDArray[np.intp]) -> "ArrayTable":
        table = copy.copy(self)
        table._numbers = {name: column[rows] for name, column in self._numbers.items()}
        table._labels = {name: column[rows] for name, column in self._labels.items()}
        table.lines = self.lines[rows]
        return table

    def _check_unique(self, name: str) -> None:
        if name in self._repeated:
            raise InputError(f'{self.source}: several columns are called "{name}". Rename all but one.')

    def _not_a_number(self, name: str, row: int) -> InputError:
        return InputError(
            f'{self.source}, row {self.lines[row]}: "{self.labels(name)[row]}" in column "{name}" '
            "is not a finite number. Correct it, or use NaN to skip the row."
        )


def _array(column: ArrayLike, name: str, source: str) -> NDArray[Any]:
    try:
        array = np.asarray(column)
    except ValueError:  # nested lists of unequal lengths
        array = np.empty(())
    if array.ndim != 1:
        raise InputError(f'{source}: column "{name}" must be a list or a one-dimensional array.')
    if hasattr(column, "recordmask"):  # a masked array; asking numpy.ma would import it
        return np.where(np.ma.getmaskarray(np.ma.asarray(column)), np.array(None), array.astype(object))
    return array


def _floats(column: NDArray[Any]) -> NDArray[np.float64]:
    if column.dtype.kind == "M":
        column = column - np.datetime64(0, "s")
    return (
        column / np.timedelta64(1, "s") if column.dtype.kind == "m" else np.asarray(column, dtype=np.float64)
    )


def _texts(column: NDArray[Any]) -> NDArray[np.str_]:
    if column.dtype != object:
        return column.astype(np.str_)
    # None, NaN and pandas' own gaps are missing; the text "nan" is a label like any other.
    gaps = ("None", "nan", "<NA>", "NaT")
    return np.array(
        [str(item) if isinstance(item, str) or str(item) not in gaps else "" for item in column], np.str_
    )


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
