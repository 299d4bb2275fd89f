"""A column's cells as numbers, however they are spelled, or as labels."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from mcfit.arrays import FloatArray, IntArray
from mcfit.files.reading import drop_zero_width
from mcfit.limits import MAX_LABEL_CHARACTERS
from mcfit.tables import times

MISSING_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "<na>", "nan", "-nan", "+nan", "nat"}
    | {"null", "none", "nil", "missing", "\\n"}
    | {"nd", "n.d.", "n/d", "-", "--", "---", "—", ".", "..", "...", "?", "-nan(ind)"}
    | {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#num!", "#null!", "#ref!", "#name?", "#spill!", "#calc!"}
    | {"#wert!", "#zahl!", "#bezug!", "#valeur!", "#nombre!", "#n/d", "#¡valor!", "#¡div/0!", "#¡num!"}
    | {"1.#qnan", "-1.#qnan", "1.#ind", "-1.#ind"}
)
# The commonest of those, as they are typed, for looking up without folding each cell's case.
_GAPS = {spell(word): "nan" for word in MISSING_WORDS for spell in (str.lower, str.upper, str.title)}
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}

_SPACERS = " \xa0\u202f\u2009'’"  # marks between thousands that cannot be decimal marks
_PLAIN = re.compile(r"[-+]?(?:[0-9]+(?:([.,])[0-9]*)?|([.,])[0-9]+)(?:[eEdD][-+]?[0-9]+)?")
# These stay text until used, since most files need none of them.
_GROUPED = rf"[-+]?[1-9][0-9]{{0,2}}([.,{_SPACERS}])[0-9]{{3}}(?:\1[0-9]{{3}})*(?:(?!\1)([.,])[0-9]*)?"
_DIGITS = rf"[-+]?[.,]?[0-9](?:[0-9.,]|[{_SPACERS}](?=[0-9]{{3}}))*(?:[eEdD][-+]?[0-9]+)?"
_QUANTITY = (
    rf"(?P<open>\()?(?P<value>{_DIGITS})"
    rf"(?:\s*(?:±|\+/?-)\s*(?P<error>{_DIGITS})(?!\s*%)|\((?P<digits>[0-9]+(?:[.,][0-9]+)?)\))?"
    r"(?(open)(?(error)\)|(?!)))(?P<power>(?<=\))[eE][-+]?[0-9]{1,3})?"
    r"\s*(?P<unit>(?:[^\W\d_]|[%‰°€$£])(?:[^\W\d_]|[/·°^-])*(?:[2-4]|(?<=-)1)?)?"
)
_ALL_ONES = str.maketrans("0123456789", "1" * 10)
_TO_ASCII = str.maketrans("−–－．０１２３４５６７８９", "---.0123456789")
_TO_PYTHON = {
    mark: str.maketrans(f"dD{mark}", "ee.", _SPACERS + other) for mark, other in ((".", ","), (",", "."))
}

NOT_A_NUMBER = "is not a number. Correct it, or leave it empty to skip the row."
_INFINITE = "is infinite. Correct it, or leave it empty to skip the row."
_TWO_WAYS = (
    "can be read two ways: the mark may be decimal, or separate thousands. "
    'Under "data", set "decimal" to point or comma.'
)
_OTHER_MARK = 'does not go with the decimal {} of this column. Correct it or, under "data", change "decimal".'
_CENSORED = (
    "is a limit, and leaving such rows out would bias the fit. Write the limit as a plain number, mark "
    'these rows with 1 in another column, and name that column as "{}_limit" under "noise".'
)
_MIXED_UNITS = (
    "is not a number, unless every cell of the column has the same unit. Correct it, or convert the column "
    "to one unit."
)
_UNCALCULATED = (
    "is a formula that was never calculated. Open the file in a spreadsheet program, recalculate it "
    "and save it."
)


class Conventions(NamedTuple):
    decimal: str | None = None  # as set by the user
    dates: str | None = None
    usual_decimal: str | None = None  # as seen in the table at large


class Numbers(NamedTuple):
    values: FloatArray  # NaN where missing or faulty
    faults: NDArray[np.object_] | None = None  # for each row, why it is no number, or ""
    errors: "Numbers | None" = None  # from cells such as 1.2 ± 0.1
    unit: str = ""  # that followed every number
    is_date: bool = False

    def take(self, rows: IntArray) -> "Numbers":
        faults = None if self.faults is None else self.faults[rows]
        errors = self.errors and self.errors.take(rows)
        return Numbers(self.values[rows], faults, errors, self.unit, self.is_date)

    def faulty_rows(self) -> IntArray:
        return np.arange(0) if self.faults is None else np.flatnonzero(self.faults)


def shape(text: str) -> str:
    """Make every digit a 1. A million cells have only a few shapes, so each is examined once."""
    return text.translate(_ALL_ONES)


def tidy(text: str) -> str:
    """Replace typographic minus signs, and the wide digits of East Asian keyboards."""
    return text if text.isascii() else text.translate(_TO_ASCII)


def decimal_marks(text: str) -> str:
    """Return the decimal marks with which `text` is a number: ".", ",", both, or none."""
    marks = ""
    if plain := _PLAIN.fullmatch(text):
        marks = plain[1] or plain[2] or ".,"
    if marks != ".," and (grouped := re.fullmatch(_GROUPED, text)):
        marks += grouped[2] or ".,".replace(grouped[1], "")
    return marks


def evident_decimal(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of most of the cells that can be read in only one way."""
    votes = Counter(decimal_marks(tidy(cell.strip())) for cell in cells if "," in cell or "." in cell)
    return None if not votes["."] + votes[","] else "," if votes[","] > votes["."] else "."


def quantity(text: str) -> re.Match[str] | None:
    """Match a number with its error or its unit, as in 1.2 ± 0.1, 1.23(4) and 600s."""
    match = re.fullmatch(_QUANTITY, text)
    is_unclear = re.match(r"[^eEdD]+[±-]\s*0[.,]\d+[eEdD]", text)  # 1.2 ± 0.1e3 may share its power
    return match if match and decimal_marks(match["value"]) and not is_unclear else None


def has_error(text: str) -> bool:
    """Say, at a glance, whether a text may hold a value with its error."""
    return "±" in text or "+/-" in text or "+-" in text or ("(" in text and bool(re.search(r"\d\(\d", text)))


def as_text(cell: object) -> str:
    """Spell a cell that came with a type, from a workbook or from Python."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float):  # whole numbers often arrive as floats, yet the label 7 is not 7.0
        return "" if math.isnan(cell) else repr(float(cell)).removesuffix(".0")
    if isinstance(cell, timedelta):
        return times.clock_text(cell)
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    return "" if text in ("None", "<NA>", "NaT") else text


def as_labels(cells: Iterable[object]) -> NDArray[np.str_]:
    """Return cells as text, in which what looks the same is the same."""
    texts = [cell if type(cell) is str else as_text(cell) for cell in cells]
    # Every label takes the room of the longest, so a rare long one is cut, and kept distinct by a checksum.
    room = max(MAX_LABEL_CHARACTERS, 4 * sum(map(len, texts)) // max(len(texts), 1))

    def label(text: str) -> str:
        text = normalize("NFC", drop_zero_width(text).strip().replace("\xa0", " "))
        return text if len(text) <= room else f"{text[: room - 9]}…{zlib.crc32(ascii(text).encode()):08x}"

    labels = {text: label(text) for text in set(texts)}
    return np.array([labels[text] for text in texts], dtype=np.str_)


def array_numbers(array: NDArray[Any], conventions: Conventions) -> Numbers:
    if array.dtype.kind in "mM":
        is_date = array.dtype.kind == "M"
        seconds = (array - np.datetime64(0, "s") if is_date else array) / np.timedelta64(1, "s")
        return Numbers(seconds, is_date=is_date)
    if array.dtype.kind not in "biuf":
        return typed_numbers(array.tolist(), conventions)
    values = np.asarray(array, dtype=np.float64)
    infinite = np.isinf(values)
    return Numbers(values, np.where(infinite, _INFINITE, "").astype(object) if infinite.any() else None)


def typed_numbers(cells: Sequence[object], conventions: Conventions) -> Numbers:
    """Convert cells of any types. Those that are numbers already are never read as text."""
    kinds = [isinstance(cell, float | int) and not isinstance(cell, bool) for cell in cells]
    is_number = np.array(kinds, dtype=bool)
    # A 0 stands in for each, so that they count when the column's kind is chosen.
    texts = [
        as_text(cell) if not known or cell in (math.inf, -math.inf) else "0" if cell == cell else ""
        for cell, known in zip(cells, is_number.tolist(), strict=True)
    ]
    numbers = text_numbers(texts, conventions)
    is_number &= numbers.values == 0
    numbers.values[is_number] = np.array(cells, dtype=object)[is_number]
    return numbers


def text_numbers(cells: Sequence[str], conventions: Conventions) -> Numbers:
    values = plain_numbers(cells, conventions)
    if values is not None:
        return Numbers(values)
    texts = [tidy(cell.strip()) for cell in cells]
    present = [text for text in texts if text.lower() not in MISSING_WORDS]
    if all(text.lower() in _TRUTH for text in present):
        return _read_each(texts, lambda text: _TRUTH[text.lower()])
    # The majority decides, so that a slip such as 3:10 among numbers is an error.
    shapes = Counter(map(shape, present))
    numbers, clocks, dates = (
        sum(count for text, count in shapes.items() if test(text))
        for test in (decimal_marks, times.is_clock, times.is_date)
    )
    if dates > max(numbers, clocks):
        order = conventions.dates or times.date_order(present)
        return _read_each(texts, lambda text: times.date_seconds(text, order))._replace(is_date=True)
    if clocks > numbers:
        return _read_clocks(texts, times.has_minutes_first(present))
    if any(quantity(text) for text in shapes if not decimal_marks(text)):
        return _read_quantities(texts, present, conventions)
    return _read_each(texts, _number_reader(present, conventions))


def plain_numbers(cells: Sequence[str], conventions: Conventions) -> FloatArray | None:
    """Convert, at speed, cells with one decimal mark, no thousands and nothing to ask about."""
    mark = conventions.decimal or conventions.usual_decimal or "."
    text = tidy("\n".join(map(_GAPS.get, map(str.strip, cells), cells)))
    if "_" in text or ("," if mark == "." else ".") in text or not text.isascii():
        return None
    try:
        values = np.array(text.replace(",", ".").replace("D", "e").split("\n"), dtype=np.float64)
    except ValueError:
        return None
    return values if len(values) == len(cells) and not np.isinf(values).any() else None


def _read_each(texts: list[str], read: Callable[[str], float | str]) -> Numbers:
    """`read` returns a cell's number, or why it has none."""
    results = {text: math.nan if text.lower() in MISSING_WORDS else read(text) for text in set(texts)}
    faults = {text: result for text, result in results.items() if isinstance(result, str)}
    results |= dict.fromkeys(faults, math.nan)
    values = np.array([results[text] for text in texts], dtype=np.float64)
    return Numbers(values, np.array([faults.get(text, "") for text in texts], object) if faults else None)


def _read_clocks(texts: list[str], minutes_first: bool) -> Numbers:
    numbers = _read_each(texts, lambda text: times.clock_seconds(text, minutes_first))
    if numbers.faults is not None or (row := times.first_after_midnight(numbers.values)) is None:
        return numbers
    faults = np.full(len(texts), "", dtype=object)
    faults[row] = times.PAST_MIDNIGHT
    return numbers._replace(faults=faults)


def _read_quantities(texts: list[str], present: list[str], conventions: Conventions) -> Numbers:
    matches = {text: match for text in set(present) if (match := quantity(text))}
    units = {match["unit"] or "" for match in matches.values()}
    if len(units) > 1:  # 5 mV beside 2 V, or beside a bare 7
        matches = {text: match for text, match in matches.items() if not match["unit"]}
    parts = {text: _value_and_error(match) for text, match in matches.items()}
    values = [parts[text][0] if text in parts else text for text in texts]
    errors = [parts[text][1] if text in parts else "" for text in texts]
    read = _number_reader([*values, *errors], conventions)
    numbers = _read_each(values, read)._replace(unit=units.pop() if len(units) == 1 else "")
    return numbers._replace(errors=_read_each(errors, read)) if any(errors) else numbers


def _value_and_error(match: re.Match[str]) -> tuple[str, str]:
    power, digits = match["power"] or "", match["digits"] or ""
    value, error = match["value"] + power, match["error"] or digits
    if digits.isdecimal():  # 1.23(4) is 1.23 ± 4e-2
        mantissa, _, exponent = re.sub("[EdD]", "e", value).partition("e")
        decimals = len(re.split("[.,]", mantissa)[-1]) if re.search("[.,]", mantissa) else 0
        return value, f"{digits}e{int(exponent[:9].partition('e')[0] or 0) - decimals}"
    return value, error and error + power


def _number_reader(texts: list[str], conventions: Conventions) -> Callable[[str], float | str]:
    mark = conventions.decimal or evident_decimal(texts) or conventions.usual_decimal or "."
    numbers = [text for text in set(map(shape, texts)) if mark in decimal_marks(text)]
    # 3,901 among decimal points is as likely a slip as thousands, unless the column plainly has those.
    has_thousands = conventions.decimal or any(re.search(r"\d\D\d{3}[^\deEdD]", text) for text in numbers)
    has_fractions = any(mark in text for text in numbers)

    def read(text: str) -> float | str:
        marks = decimal_marks(text)
        if not marks:
            return _no_number(text)
        if mark not in marks:
            return _OTHER_MARK.format("point" if mark == "." else "comma")
        if not has_thousands and mark not in text and len(marks) == 2 and ("," in text or "." in text):
            return _TWO_WAYS
        if not has_thousands and has_fractions and " " in text:
            return NOT_A_NUMBER
        number = float(text.translate(_TO_PYTHON[mark]))
        return number if math.isfinite(number) else _INFINITE

    return read


def _no_number(text: str) -> str:
    if text[0] == "=":
        return _UNCALCULATED
    if text[0] in "<≤>≥" or text.lower() in ("bdl", "lod", "loq", "blq", "bql"):
        return _CENSORED.format("lower" if text[0] in ">≥" else "upper")
    if (match := quantity(text)) and match["unit"] not in (None, "O", "o", "l", "I"):  # slips for 0 and 1
        return _MIXED_UNITS
    return _INFINITE if text.lower().lstrip("+-") in ("inf", "infinity") else NOT_A_NUMBER
