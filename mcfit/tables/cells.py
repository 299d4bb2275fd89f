"""What one cell holds: a number, a missing value or text."""

import re
from functools import lru_cache

from mcfit.tables.times import is_clock, is_date

# One letter for each kind of cell, so that a row's kinds make a short string such as "tnn".
NUMBER = "n"  # dates and times too
MISSING = "m"
EMPTY = "e"
TYPO = "~"  # nearly a number, such as 3.9O1
CODE = "?"  # a name or a mistyped number, such as x1
TEXT = "t"

MISSING_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "<na>", "nan", "-nan", "+nan", "nat"}
    | {"null", "none", "nil", "missing", "\\n"}
    | {"nd", "n.d.", "n/d", "-", "--", "---", "—", ".", "..", "...", "?", "-nan(ind)"}
    | {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#num!", "#null!", "#ref!", "#name?", "#spill!", "#calc!"}
    | {"#wert!", "#zahl!", "#bezug!", "#valeur!", "#nombre!", "#n/d", "#¡valor!", "#¡div/0!", "#¡num!"}
    | {"1.#qnan", "-1.#qnan", "1.#ind", "-1.#ind"}
)
# Marks between thousands that cannot be decimal marks.
SPACERS = " \xa0\u202f\u2009'’"

_EXPONENT = r"(?:[eEdD][-+]?[0-9]+)?"
_PLAIN = re.compile(rf"[-+]?(?:[0-9]+(?:([.,])[0-9]*)?|([.,])[0-9]+){_EXPONENT}")
_GROUPED = rf"[-+]?[1-9][0-9]{{0,2}}([.,{SPACERS}])[0-9]{{3}}(?:\1[0-9]{{3}})*(?:(?!\1)([.,])[0-9]*)?"
_ALL_ONES = str.maketrans("0123456789", "1" * 10)


def shape(text: str) -> str:
    """Make every digit a 1. A million rows have only a few shapes, so each is examined once."""
    return text.translate(_ALL_ONES)


_MISSING_SHAPES = frozenset(map(shape, MISSING_WORDS))


def tidy(text: str) -> str:
    """Replace typographic minus signs."""
    return text.replace("−", "-").replace("–", "-")


def decimal_marks(text: str) -> str:
    """Return the decimal marks with which `text` is a number: ".", ",", both, or none."""
    marks = ""
    if plain := _PLAIN.fullmatch(text):
        marks = plain[1] or plain[2] or ".,"
    if marks != ".," and (grouped := re.fullmatch(_GROUPED, text)):
        marks += grouped[2] or ".,".replace(grouped[1], "")
    return marks


def is_either(text: str) -> bool:
    """Say whether the value depends on the decimal mark, as that of 1,234 does."""
    return ("," in text or "." in text) and len(decimal_marks(text)) == 2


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
