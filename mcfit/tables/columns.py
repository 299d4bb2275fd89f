"""A column of text, converted to numbers."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcfit.tables import times
from mcfit.tables.cells import MISSING_WORDS, SPACERS, decimal_marks, is_either, shape, tidy

_NOT_A_NUMBER = "is not a number. Correct it, leave it empty, or start the line with # to leave it out."
_INFINITE = "is infinite. Correct it, or leave it empty to skip the row."
_TWO_WAYS = (
    "can be read two ways: the mark may be decimal, or separate thousands. "
    'Under "data", set "decimal" to point or comma.'
)
_OTHER_MARK = 'does not go with the decimal {} of this column. Correct it or, under "data", change "decimal".'
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_TO_PYTHON = {
    mark: str.maketrans(f"dD{mark}", "ee.", SPACERS + other) for mark, other in ((".", ","), (",", "."))
}

Reader = Callable[[str], float | str]  # returns the number, or why there is none


class Conventions(NamedTuple):
    decimal: str | None = None  # as set by the user
    dates: str | None = None
    usual_decimal: str | None = None  # as seen in the table at large


class Column(NamedTuple):
    values: NDArray[np.float64]
    faults: NDArray[np.object_] | None = None  # for each row, why it is no number, or ""

    def take(self, rows: NDArray[np.intp]) -> "Column":
        return Column(self.values[rows], None if self.faults is None else self.faults[rows])

    def first_fault(self) -> tuple[int, str] | None:
        if self.faults is None or not (rows := np.flatnonzero(self.faults)).size:
            return None
        return int(rows[0]), self.faults[rows[0]]


def evident_decimal(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of most of the cells that can be read in only one way."""
    votes = Counter(decimal_marks(tidy(cell.strip())) for cell in cells if "," in cell or "." in cell)
    return None if not votes["."] + votes[","] else "," if votes[","] > votes["."] else "."


def convert(cells: Sequence[str], conventions: Conventions) -> Column:
    values = _convert_at_once(cells, conventions)
    if values is not None:
        return Column(values)
    texts = [tidy(cell.strip()) for cell in cells]
    present = [text for text in texts if text.lower() not in MISSING_WORDS]
    read = _reader(present, conventions)
    results = {text: read(text) for text in set(present)}
    outcomes = [results.get(text, math.nan) for text in texts]
    values = np.array(
        [math.nan if isinstance(outcome, str) else outcome for outcome in outcomes], dtype=np.float64
    )
    faults = [outcome if isinstance(outcome, str) else "" for outcome in outcomes]
    if read is _read_clock and (row := times.first_after_midnight(values)) is not None:
        faults[row] = times.PAST_MIDNIGHT
    return Column(values, np.array(faults, dtype=object) if any(faults) else None)


def _convert_at_once(cells: Sequence[str], conventions: Conventions) -> NDArray[np.float64] | None:
    """Convert a column with one decimal mark, no thousands and nothing to ask about."""
    mark = conventions.decimal or conventions.usual_decimal or "."
    text = tidy("\n".join(cells))
    if "_" in text or ("," if mark == "." else ".") in text or not text.isascii():
        return None
    gaps = {
        cell for cell in {cell for cell in cells if len(cell) < 10} if cell.strip().lower() in MISSING_WORDS
    }
    if gaps:
        text = tidy("\n".join(["nan" if cell in gaps else cell for cell in cells]))
    try:
        values = np.array(
            text.replace(",", ".").replace("D", "e").replace("d", "e").split("\n"), dtype=np.float64
        )
    except ValueError:
        return None
    return values if len(values) == len(cells) and not np.isinf(values).any() else None


def _reader(texts: list[str], conventions: Conventions) -> Reader:
    """Choose by the majority, so that a slip such as 3:10 among numbers is an error."""
    if all(text.lower() in _TRUTH for text in texts):
        return lambda text: _TRUTH[text.lower()]
    shapes = Counter(map(shape, texts))
    numbers, clocks, dates = (
        sum(count for text, count in shapes.items() if test(text))
        for test in (decimal_marks, times.is_clock, times.is_date)
    )
    if dates > max(numbers, clocks):
        order = conventions.dates or times.date_order(texts)
        return lambda text: times.date_seconds(text, order) if times.is_date(text) else times.NO_SUCH_TIME
    if clocks > numbers:
        return _read_clock
    return _number_reader(texts, shapes, conventions)


def _read_clock(text: str) -> float | str:
    return times.clock_seconds(text) if times.is_clock(text) else times.NO_SUCH_TIME


def _number_reader(texts: list[str], shapes: Iterable[str], conventions: Conventions) -> Reader:
    evident = conventions.decimal or evident_decimal(texts)
    mark = evident or conventions.usual_decimal or "."
    numbers = [text for text in shapes if mark in decimal_marks(text)]
    # 3,901 among decimal points is as likely a slip as thousands, unless the column plainly has those.
    has_thousands = conventions.decimal or any(re.search(r"\d\D\d{3}[^\deEdD]", text) for text in numbers)
    has_fractions = any(mark in text for text in numbers)

    def read(text: str) -> float | str:
        marks = decimal_marks(text)
        if not marks:
            return _INFINITE if text.lower().lstrip("+-") in ("inf", "infinity") else _NOT_A_NUMBER
        if mark not in marks:
            return _OTHER_MARK.format("point" if mark == "." else "comma")
        if not has_thousands and mark not in text and is_either(text):
            return _TWO_WAYS
        if not has_thousands and has_fractions and " " in text:
            return _NOT_A_NUMBER
        number = float(text.translate(_TO_PYTHON[mark]))
        return number if math.isfinite(number) else _INFINITE

    return read
