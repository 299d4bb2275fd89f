"""A table of named columns, whatever it was read from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray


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
    """Columns that are already in memory."""

    def __init__(
        self,
        source: str,
        numbers: Mapping[str, ArrayLike],
        labels: Mapping[str, ArrayLike] | None = None,
        lines: ArrayLike | None = None,
    ) -> None:
        self._numbers = {name: np.asarray(column, dtype=np.float64) for name, column in numbers.items()}
        self._labels = {name: np.asarray(column, dtype=np.str_) for name, column in (labels or {}).items()}
        rows = (
            len(next(iter({**self._numbers, **self._labels}.values()))) if lines is None else np.size(lines)
        )
        self.source, self.reading = source, ""
        self.lines = np.arange(1, rows + 1) if lines is None else np.asarray(lines, dtype=np.int64)
        self._numbers.setdefault("row", np.arange(rows, dtype=np.float64))
        self.names = tuple(dict.fromkeys([*self._numbers, *self._labels]))

    def numbers(self, name: str) -> NDArray[np.float64]:
        return self._numbers[name]

    def labels(self, name: str) -> NDArray[np.str_]:
        return self._labels[name] if name in self._labels else np.char.mod("%.15g", self._numbers[name])

    def take(self, rows: NDArray[np.intp]) -> "ArrayTable":
        numbers = {name: column[rows] for name, column in self._numbers.items()}
        labels = {name: column[rows] for name, column in self._labels.items()}
        return ArrayTable(self.source, numbers, labels, self.lines[rows])
