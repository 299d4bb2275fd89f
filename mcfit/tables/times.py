"""Clock times as seconds, and dates as Unix seconds. Each reader returns a number, or what is wrong."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import numpy as np

from mcfit.arrays import FloatArray

# Patterns stay text until used: most files have no times, and compiling takes a millisecond.
_CLOCK = r"\d{1,9}:\d\d(?::\d\d)?(?:[.,]\d+)?(?:\s?[ap]m)?"
_DAYS = r"(\d{1,6}) days?,? "  # as Python and pandas write durations
_ISO_DURATION = r"P(?:(\d+)D)?T(\d+)H(\d+)M(\d+(?:\.\d+)?)S"  # as OpenDocument does
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_THREE_NUMBERS = r"(\d\d?)[-/.](\d\d?)[-/.](\d\d(?:\d\d)?)"
_DATES = (
    rf"\d{{4}}[-/.](?:\d\d?|{_MONTH})[-/.]\d\d?",
    r"\d{4}-\d\d",
    _THREE_NUMBERS,
    rf"\d\d?(?:st|nd|rd|th|\.)?[- ]?{_MONTH},?[- ]?\d\d(?:\d\d)?",
    rf"{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}}",
)
_DATE_TIME = (
    rf"(?i)(?P<date>{'|'.join(_DATES)})"
    rf"(?:(?:T|,?\s+)(?P<clock>{_CLOCK})\s?(?:Z|UTC|GMT)?(?P<zone>[-+]\d\d(?::?\d\d)?)?)?"
)

NO_SUCH_TIME = "is not a valid date or time. Correct it."
DAY_OR_MONTH = 'can be read day first or month first. Under "data", set "dates" to day_first or month_first.'
HOURS_OR_MINUTES = "can be hours and minutes, or minutes and seconds. Write it as h:mm:ss."
PAST_MIDNIGHT = "seems to be on the next day. Add the dates, or count the hours on from 24:00:00."


def is_clock(text: str) -> bool:
    if ":" in text:
        return bool(re.fullmatch(rf"(?i)(?:{_DAYS}|[-+])?{_CLOCK}", text))
    return text[:1] == "P" and text[-1] == "S" and bool(re.fullmatch(_ISO_DURATION, text))


def is_date(text: str) -> bool:
    return len(text) > 5 and text[-1] != "." and bool(re.fullmatch(_DATE_TIME, text))


def clock_text(duration: timedelta) -> str:
    minutes, seconds = divmod(abs(duration.total_seconds()), 60)
    return f"{'-' * (duration.days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"


def clock_seconds(text: str, minutes_first: bool = False) -> float | str:
    """Read h:mm:ss. With two parts, only `minutes_first` or a fraction, which seconds take, says m:ss."""
    if not is_clock(text):
        return NO_SUCH_TIME
    if parts := re.fullmatch(_ISO_DURATION, text):
        return float(np.dot([float(part or 0) for part in parts.groups()], [86400, 3600, 60, 1]))
    if days := re.match(rf"(?i){_DAYS}", text):
        rest = clock_seconds(text[days.end() :])
        return rest if isinstance(rest, str) else 86400 * int(days[1]) + rest
    clock = text.lstrip("+-")
    if clock.count(":") == 1 and clock[-1] not in "mM":
        if not (minutes_first or re.search("[.,]", clock)):
            return HOURS_OR_MINUTES
        clock = f"0:{clock}"
    try:
        return _seconds(clock) * (-1 if text[0] == "-" else 1)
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


def has_minutes_first(texts: Sequence[str]) -> bool:
    """Say whether times go from m:ss to h:mm:ss: read as hours and minutes, they would fall more often."""
    if {text.count(":") for text in texts} != {1, 2}:
        return False
    clocks = [[*map(int, text.split(":"))] for text in texts if re.fullmatch(r"\d{1,9}(:\d\d){1,2}", text)]
    as_minutes = np.diff([np.dot([0, *clock][-3:], [3600, 60, 1]) for clock in clocks])
    as_hours = np.diff([np.dot([*clock, 0][:3], [3600, 60, 1]) for clock in clocks])
    return bool((as_minutes < 0).sum() < (as_hours < 0).sum())


def first_after_midnight(seconds: FloatArray) -> int | None:
    """Return the row at which a rising time of day wraps around, if it does."""
    rows = np.flatnonzero(~np.isnan(seconds))
    clock = seconds[rows]
    steps = np.diff(clock)
    last = int(np.argmax(steps < 0)) if steps.size else 0
    # The times of a second series fall too, but back to where the first began.
    if last == 0 or clock.max() >= 86400 or not 0 <= clock[last + 1] < clock[0] - 3600:
        return None
    return int(rows[last + 1]) if steps[last] + 86400 <= 2 * steps[:last].max() else None


def date_order(texts: Sequence[str]) -> str | None:
    """Return the order that a day above 12 gives away, if all such days agree."""
    dates = {match.groups() for text in texts if (match := re.match(_THREE_NUMBERS, text))}
    first, second, third = ({int(date[part]) for date in dates} for part in range(3))
    if not dates or (max(first) > 12) == (max(second) > 12):
        return None
    if max(second) > 12:
        return "month_first"
    # 24/03/04 may have its year first, unless that part changes more often than the last.
    return "day_first" if max(third) > 31 or len(first) > len(third) else None


def date_seconds(text: str, order: str | None) -> float | str:
    """With no zone given, the time is UTC."""
    match = re.fullmatch(_DATE_TIME, text)
    if not match:
        return NO_SUCH_TIME
    if order is None and re.fullmatch(_THREE_NUMBERS, match["date"]):
        return DAY_OR_MONTH
    try:
        midnight = _midnight(match["date"], order).replace(tzinfo=UTC).timestamp()
        time = _seconds(match["clock"]) if match["clock"] else 0.0
    except (ValueError, OverflowError):
        return NO_SUCH_TIME
    zone = (match["zone"] or "+00").replace(":", "")
    offset = int(f"{zone[0]}1") * (3600 * int(zone[1:3]) + 60 * int(zone[3:] or 0))
    return midnight + time - offset if time <= 86400 else NO_SUCH_TIME


@lru_cache(maxsize=1024)  # a logger's rows share their day, and dateutil takes 50 µs
def _midnight(date: str, order: str | None) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(date)
    if numbers := re.fullmatch(_THREE_NUMBERS, date):
        # Told an order that a date does not fit, dateutil would take another in silence.
        year = "%Y" if len(numbers[3]) > 2 else "%y"
        form = {"day_first": f"%d %m {year}", "month_first": f"%m %d {year}"}.get(order or "", "%y %m %d")
        return datetime.strptime(" ".join(numbers.groups()), form)
    from dateutil.parser import parse

    day = parse(date, default=datetime(2000, 1, 1), dayfirst=not date[:4].isdecimal())
    # Its guess at a century changes with the calendar, where POSIX's does not.
    return day if re.search(r"\d{4}", date) else day.replace(year=1969 + (day.year - 1969) % 100)
