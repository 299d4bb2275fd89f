"""What a config's differential equations say, before any table is looked at."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mcfit.config.settings import Config, Entry, EventSettings
from mcfit.errors import InputError, listing, suggestion
from mcfit.formula.parser import quoted, unquoted
from mcfit.limits import MAX_ODE_STATES

_NAME = r"[^\W\d][\w\u0300-\u036f]*"
_KEY = re.compile(rf"d\s*[(\[]?\s*({_NAME})\s*[)\]]?\s*/\s*d\s*\(?\s*({_NAME}|`(?:[^`]|``)+`)\s*\)?")
_SECOND_ORDER = re.compile(rf"d\s*(?:\^?2|²)\s*({_NAME})\s*/\s*d\s*({_NAME}?)\s*(?:\^?2|²)|({_NAME})''")


class Equations(NamedTuple):
    time: str
    rates: dict[str, Entry]  # by state
    initial: dict[str, Entry]  # likewise
    start: Entry | None
    events: tuple[EventSettings, ...]

    @property
    def place(self) -> str:
        return next(iter(self.rates.values())).place

    @property
    def formulas(self) -> tuple[Entry, ...]:
        found = [*self.rates.values(), *self.initial.values(), self.start]
        for event in self.events:
            found += [event.when, *event.at, *event.add.values(), *event.set.values()]
        return tuple(filter(None, found))

    @property
    def by(self) -> dict[str, str]:
        """The columns that events name to tell trajectories apart, each with its place."""
        return {unquoted(text): place for event in self.events for text, place in event.by}


def equations_of(config: Config) -> Equations:
    time, rates = _read_rates(config.odes)
    initial = {unquoted(key): formula for key, formula in config.initial.items()}
    start = initial.pop(time, None)
    for name, formula in initial.items():
        _check_state(name, rates, formula.place, f' For the time of the start, write "{quoted(time)}".')
    if missing := [state for state in rates if state not in initial]:
        raise InputError(
            f'{rates[missing[0]].place}: the state "{missing[0]}" has no initial value. Add '
            f"{listing(f'{state}: 0' for state in missing)} under initial, or a parameter in place of the 0."
        )
    for event in config.events:
        for name, formula in (event.add | event.set).items():
            _check_state(name, rates, formula.place)
    return Equations(time, rates, initial, start, config.events)


def keys_for(lines: Sequence[str]) -> dict[str, object]:
    """Sort equations into a config's keys: dC/dt = ... is a rate, and C(0) = ... an initial value.

    A state that has no initial value gets a parameter for it, such as C0.
    """
    sides = [[side.strip() for side in line.split("=", 1)] for line in lines]
    rates = {key: pair for key, *rest in sides if rest and (pair := _KEY.fullmatch(key))}
    initial, models = {parts[1]: f"{parts[1]}0" for parts in rates.values()}, []
    for line, (left, *right) in zip(lines, sides, strict=True):
        if (given := re.fullmatch(r"(\w+)\((.+)\)", left)) and right and given[1] in initial:
            time = unquoted(next(iter(rates.values()))[2])
            initial |= {given[1]: right[0]} | ({} if given[2] == "0" else {time: given[2]})
        elif left not in rates:
            models.append(line)
    if not (rates and models):
        return {"model": list(lines) if len(lines) > 1 else lines[0]}
    odes = {left: right[0] for left, *right in sides if left in rates}
    return {"odes": odes, "initial": initial, "model": models if len(models) > 1 else models[0]}


def _read_rates(entries: dict[str, Entry]) -> tuple[str, dict[str, Entry]]:
    time, rates = "", dict[str, Entry]()
    for key, formula in entries.items():
        state, own_time = _read_key(key.strip(), formula.place)
        time = time or own_time
        if own_time != time:
            raise InputError(
                f'{formula.place}: "{key}" has the time {own_time}, but the first equation has {time}. All '
                f"states share one time column: write d{state}/d{quoted(time)}."
            )
        if state == time or rates.setdefault(state, formula) is not formula:
            problem = "is the time, so it cannot be a state" if state == time else "has two equations"
            raise InputError(f'{formula.place}: "{state}" {problem}. Remove this one.')
        if len(rates) > MAX_ODE_STATES:
            raise InputError(
                f"{formula.place}: there are {len(entries):,} states, and the limit is {MAX_ODE_STATES}. "
                "Merge some, or solve the equations in a Python model."
            )
    return time, rates


def _read_key(key: str, place: str) -> tuple[str, str]:
    if second := _SECOND_ORDER.fullmatch(key):
        state, time = second[1] or second[3], second[2] or "t"
        raise InputError(
            f'{place}: "{key}" is of the second order. Write two equations of the first: '
            f'"d{state}/d{time}: speed" and "dspeed/d{time}: ...".'
        )
    if not (parts := _KEY.fullmatch(key)):
        state = word[0] if (word := re.match(_NAME, key)) and "/" not in key else "C"
        raise InputError(
            f'{place}: "{key}" must name a state and the time column, as in d{state}/dt. Put a header with '
            f"spaces in backticks: d{state}/d`Time (h)`."
        )
    return parts[1], unquoted(parts[2])


def _check_state(name: str, rates: dict[str, Entry], place: str, advice: str = "") -> None:
    if name not in rates:
        hint = suggestion(name, rates) or f" The states are {listing(rates)}.{advice}"
        raise InputError(f'{place}: "{name}" is not a state: odes has no equation for it.{hint}')
