"""Lines of text, split into cells, and the kind of each cell."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.errors import InputError
from mcfit.tables.cells import MISSING_WORDS, Conventions, decimal_marks, quantity, shape, text_numbers, tidy
from mcfit.tables.layout.delimiters import split
from mcfit.tables.times import is_clock, is_date

# One letter for each kind of cell. A line's pattern is its cells' kinds, such as "tnn", BLANK or COMMENT.
NUMBER = "n"  # dates, times and numbers with units too
ABSENT = "m"
EMPTY = "e"
FAULTY = "~"  # stands where a number was meant, as 3.9O1 and ERR do
TEXT = "t"
BLANK = ""
COMMENT = "#"

_MISSING_SHAPES = frozenset(map(shape, MISSING_WORDS))
# What instruments write in place of a reading.
_FAILURES = frozenset(
    {"err", "error", "fail", "failed", "fault", "invalid", "bad", "timeout", "no data", "saturated", "ol"}
    | {"ovf", "ovrflw", "over", "overflow", "overload", "overrange", "under", "underflow", "underrange"}
    | {"inf", "+inf", "-inf", "infinity", "-infinity", "bdl", "<lod", "<loq"}
)
# Lines drawn across a table; "---" alone is a missing value.
_RULES = ("----", "====", "____", "****", "|---", "| ---", "|:--")
_PAGE_NUMBER = r"(?i)\D*(?:1+[-/.]1+[-/.]1+\D*)?\bpage:? +1+(?: of 1+)?\W*"  # perhaps after a date


class Search(NamedTuple):
    """What is known of the table before looking for it."""

    name: str  # of the file, for messages
    unit: str = "line"  # what messages call a line
    wanted: frozenset[str] = frozenset()  # names of its columns, folded
    positions: frozenset[int] = frozenset()  # of the columns chosen by position, from 0
    start: int = 1  # the first line that may be a row
    lines: tuple[int, int | None] | None = None  # the user's choice, all of which is one table
    markers: tuple[int, ...] = ()  # the lines that hold the text of `after`
    has_keys: bool = False  # whether it is a table to join, which may have no numbers at all


class Stretch(NamedTuple):
    """Lines that were skimmed, since they are all rows."""

    source: str
    span: slice
    values: FloatArray  # (row, column); only the columns of plain numbers mean anything


class Page(NamedTuple):
    """A file as one delimiter reads it. All else refers to a line by its index here."""

    texts: list[str]
    numbers: Sequence[int]  # of the lines in the file, from 1
    patterns: list[str]
    delimiter: str
    search: Search
    stretches: Mapping[int, Stretch] = {}  # each is here as its first row

    def cells(self, index: int, width: int = 0) -> list[str]:
        """Return a line's cells, padded to `width`."""
        cells = split(self.texts[index], self.delimiter)
        return cells + [""] * (width - len(cells))

    def values(self, indices: Sequence[int], columns: Sequence[int]) -> FloatArray:
        """Return some cells as (row, column), with NaN for all that are no numbers."""
        rows = [self.cells(index, max(columns) + 1) for index in indices]
        return np.array([text_numbers([row[at] for row in rows], Conventions()).values for at in columns]).T

    def text(self, index: int) -> str:
        """Return a line, or all the lines that it stands for."""
        stretch = self.stretches.get(index)
        return stretch.source[stretch.span] if stretch else self.texts[index]

    def filled(self, start: int, stop: int) -> list[int]:
        return [index for index in range(start, stop) if self.patterns[index] != BLANK]

    def size(self, indices: Sequence[int]) -> int:
        skimmed = self.stretches.keys() & indices
        return len(indices) + sum(len(self.stretches[index].values) - 1 for index in skimmed)

    def span(self, indices: Sequence[int]) -> str:
        first, last = self.numbers[indices[0]], self.numbers[indices[-1]] + self.size(indices[-1:]) - 1
        return str(first) if first == last else f"{first}-{last}"

    def where(self, indices: Sequence[int]) -> str:
        return f"{self.search.unit}{'s' * ('-' in self.span(indices))} {self.span(indices)}"

    def error(self, index: int, problem: str) -> InputError:
        return InputError(f"{self.search.name}, {self.search.unit} {self.numbers[index]}: {problem}")


@lru_cache(maxsize=1 << 14)
def kind(cell: str) -> str:
    text = tidy(cell.strip())
    if not text:
        return EMPTY
    if shape(text.lower()) in _MISSING_SHAPES:
        return ABSENT
    if text.lower() in _FAILURES or text == "O" or text[0] == "=":
        return FAULTY
    if not any(map(str.isdigit, text)):
        return TEXT
    if decimal_marks(text) or is_clock(text) or is_date(text):
        return NUMBER
    if (match := quantity(text)) and not re.search(r"[a-z]{4}", match["unit"] or ""):  # not "30 rows"
        return NUMBER
    letters = sum(map(str.isalpha, text))
    is_name = text[0].isalpha() and (letters > 1 or not re.search(r"[.,]\d", text))  # not l.5
    is_unit = text[0] in "([" or re.match(r"1/\D", text)
    return TEXT if is_name or is_unit or letters >= max(3, sum(map(str.isdigit, text))) else FAULTY


def patterns_of(texts: Iterable[str], delimiter: str) -> list[str]:
    shapes = list(map(shape, texts))
    known = {text: _pattern(text, delimiter) for text in set(shapes)}
    return [known[text] for text in shapes]


def _pattern(text: str, delimiter: str) -> str:
    kinds = "".join(map(kind, split(text, delimiter)))
    if not kinds.strip(EMPTY):
        return BLANK
    start = text.lstrip(" ")
    is_marked = start.startswith(("#", "%", "!", "//", '"# ')) or (start[0] == ";" != delimiter)
    is_rule = not text.strip("-=_*+:|,; \t") and any(run in text for run in _RULES)
    is_page_number = "page" in text.lower() and re.fullmatch(_PAGE_NUMBER, text)
    return COMMENT if is_rule or is_page_number or (is_marked and kinds[0] != ABSENT) else kinds
