"""Clock times as seconds, and dates as Unix seconds."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_CLOCK = r"\d{1,9}:\d\d(?::\d\d)?(?:[.,]\d+)?(?:\s?[ap]m)?"
_DAYS = r"(\d{1,6}) days?,? "  # as Python and pandas write durations
_DATES = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d{4}-\d\d",
    r"\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?",
    rf"\d\d?(?:st|nd|rd|th|\.)?[- ]?{_MONTH},?[- ]?\d\d(?:\d\d)?",
    rf"{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}}",
)
# Patterns stay text until used: most files have no times, and compiling takes a millisecond.
_DATE_TIME = (
    rf"(?i)(?P<date>{'|'.join(_DATES)})"
    rf"(?:(?:T|,?\s+)(?P<clock>{_CLOCK})\s?(?:Z|UTC|GMT)?(?P<zone>[-+]\d\d(?::?\d\d)?)?)?"
)

NO_SUCH_TIME = "is not a valid date or time. Correct it."
DAY_OR_MONTH = 'can be read day first or month first. Under "data", set "dates" to day_first or month_first.'
HOURS_OR_MINUTES = "can be hours and minutes, or minutes and seconds. Write it as h:mm:ss."
PAST_MIDNIGHT = "seems to be on the next day. Add the dates, or count the hours on from 24:00:00."


def is_clock(text: str) -> bool:
    return ":" in text and bool(re.fullmatch(rf"(?i)(?:{_DAYS}|[-+])?{_CLOCK}", text))


def is_date(text: str) -> bool:
    return len(text) > 5 and text[-1] != "." and bool(re.fullmatch(_DATE_TIME, text))


def clock_seconds(text: str) -> float | str:
    """Return the seconds in h:mm:ss, or what is wrong with it."""
    if days := re.match(rf"(?i){_DAYS}", text):
        rest = clock_seconds(text[days.end() :])
        return rest if isinstance(rest, str) else 86400 * int(days[1]) + rest
    if text.count(":") == 1 and not text.lower().endswith("m"):
        # Only seconds take a fraction.
        return (
            clock_seconds(re.sub(r"^[-+]?", r"\g<0>0:", text))
            if re.search("[.,]", text)
            else HOURS_OR_MINUTES
        )
    try:
        return _seconds(text.lstrip("+-")) * (-1 if text[0] == "-" else 1)
    except ValueError:
        return NO_SUCH_TIME


def _seconds(clock: str) -> float:
    parts = [float(part) for part in clock.lower().rstrip("apm").replace(",", ".").split(":")]
    hours, minutes, seconds = [*parts, 0.0][:3]
    twelve_hour = clock[-1] in "mM"
    if minutes >= 60 or seconds >= 61 or (twelve_hour and hours > 12):  # 60 is a leap second
        raise ValueError(clock)
    if twelve_hour:
        hours = hours % 12 + (12 if clock[-2] in "pP" else 0)
    return 3600 * hours + 60 * minutes + seconds


def first_after_midnight(seconds: NDArray[np.float64]) -> int | None:
    """Return the row at which a rising time of day wraps around, if it does."""
    rows = np.flatnonzero(~np.isnan(seconds))
    clock = seconds[rows]
    steps = np.diff(clock)
    last = int(np.argmax(steps < 0)) if steps.size else 0
    # The times of a second series fall too, but back to where the first began.
    if last == 0 or clock.max() >= 86400 or not 0 <= clock[last + 1] < clock[0] - 3600:
        return None
    return int(rows[last + 1]) if steps[last] + 86400 <= 2 * steps[:last].max() else None


def date_order(texts: Iterable[str]) -> str | None:
    """Return the order that a day above 12 gives away, if all such days agree."""
    orders = set()
    for text in texts:
        # With a two-digit year, 24/03/04 could also be year first.
        if match := re.match(r"(\d\d?)[-/.](\d\d?)[-/.]\d{4}", text):
            orders |= {
                order
                for order, day in zip(("day_first", "month_first"), match.groups(), strict=True)
                if int(day) > 12
            }
    return orders.pop() if len(orders) == 1 else None


def date_seconds(text: str, order: str | None) -> float | str:
    """Return a date's Unix seconds, or what is wrong with it. With no zone given it is UTC."""
    match = re.fullmatch(_DATE_TIME, text)
    assert match is not None
    day = _year_month_day(match["date"], order)
    if day is None:
        return DAY_OR_MONTH
    try:
        midnight = datetime(*day, tzinfo=UTC).timestamp()
        time = _seconds(match["clock"]) if match["clock"] else 0.0
    except ValueError:
        return NO_SUCH_TIME
    return midnight + time - _zone_seconds(match["zone"]) if time <= 86400 else NO_SUCH_TIME


def _year_month_day(date: str, order: str | None) -> tuple[int, int, int] | None:
    digits = re.findall(r"\d+", date)
    numbers = [int(part) for part in digits]
    if name := re.search("|".join(_MONTHS), date.casefold()):
        day, month = numbers[0], _MONTHS.index(name[0]) + 1
    elif len(digits[0]) == 4:
        return numbers[0], numbers[1], numbers[2] if len(numbers) > 2 else 1
    elif order is None:
        return None
    else:
        day, month = numbers[:2] if order == "day_first" else numbers[1::-1]
    century = 0 if len(digits[-1]) > 2 else 2000 if numbers[-1] < 69 else 1900  # as POSIX has it
    return century + numbers[-1], month, day


def _zone_seconds(zone: str | None) -> int:
    if not zone:
        return 0
    minutes = 60 * int(zone[1:3]) + int(zone[3:].lstrip(":") or 0)
    return 60 * minutes * (-1 if zone[0] == "-" else 1)
