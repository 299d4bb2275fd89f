"""What one cell holds: a number, a missing value or text."""

import re
from functools import lru_cache

from mcfit.tables.cells import MISSING_WORDS, decimal_marks, shape, tidy
from mcfit.tables.times import is_clock, is_date

# One letter for each kind of cell, so that a row's kinds make a short string such as "tnn".
NUMBER = "n"  # dates and times too
MISSING = "m"
EMPTY = "e"
TYPO = "~"  # nearly a number, such as 3.9O1
CODE = "?"  # a name or a mistyped number, such as x1
TEXT = "t"

_MISSING_SHAPES = frozenset(map(shape, MISSING_WORDS))


@lru_cache(maxsize=1 << 14)
def kind(cell: str) -> str:
    text = tidy(cell.strip())
    if not text:
        return EMPTY
    if shape(text.lower()) in _MISSING_SHAPES:
        return MISSING
    if not any(character.isdigit() for character in text):
        return TYPO if text.lower().lstrip("+-") in ("inf", "infinity") else CODE if text in "OolI" else TEXT
    if decimal_marks(text) or is_clock(text) or is_date(text):
        return NUMBER
    letters = sum(character.isalpha() for character in text)
    is_wordy = letters > 2 and (text[0].isalpha() or letters >= sum(map(str.isdigit, text)))
    if is_wordy or re.match(r"[(\[]|1/[^\d]", text):  # units such as [m2] and 1/s
        return TEXT
    return CODE if text[0].isalpha() and not re.search(r"[.,]\d", text) else TYPO
