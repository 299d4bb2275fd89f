"""The events that a table's rows list, such as doses, sorted into the trajectories that they belong to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray
from mcfit.errors import InputError, listing
from mcfit.formula.parser import quoted
from mcfit.formula.tree import ZERO, Node
from mcfit.limits import MAX_ODE_SEGMENTS
from mcfit.model.frame import Frame, Lookup, columns_of
from mcfit.tables.table import Table


class RowEvent(NamedTuple):
    condition: Node
    cells: Sequence[Node]  # formulas of the columns, which each occurrence takes from its own row
    place: str


class Schedules(NamedTuple):
    of_row: Node  # which of them a row's trajectory has
    cells: list[FloatArray]  # for each event, (cell, occurrence, schedule), with the row's time first


class ScheduleKey(NamedTuple):
    """The columns in which the rows of a trajectory agree."""

    labels: Sequence[str]
    numbers: Sequence[str]
    required: Sequence[str] = ()  # those that no row with a time may leave empty


def rows_meeting(condition: Node, table: Table) -> BoolArray:
    """An empty cell makes a comparison false, even one by != or under `not`."""
    if condition.operation in ("and", "or"):
        first, second = (rows_meeting(part, table) for part in condition.arguments)
        return first & second if condition.operation == "and" else first | second
    is_met = np.abs(Frame(table).constant(condition)) > 0
    numbers, labels = columns_of(condition)
    for is_present in _presence(table, ScheduleKey(sorted(labels), sorted(numbers))).values():
        is_met &= is_present
    return is_met


def _presence(table: Table, key: ScheduleKey) -> dict[str, BoolArray]:
    present = {name: table.labels(name) != "" for name in key.labels}
    return present | {name: ~np.isnan(table.numbers(name)) for name in key.numbers}


def find_schedules(events: Sequence[RowEvent], table: Table, time: str, key: ScheduleKey) -> Schedules:
    are_events = [rows_meeting(event.condition, table) for event in events]
    present = _presence(table, ScheduleKey(key.labels, [time, *key.numbers]))
    for name, is_present in present.items():
        is_needed = present[time] if name in key.required else np.zeros(len(table), dtype=bool)
        if (is_empty := np.any([is_needed, *are_events], axis=0) & ~is_present).any():
            raise InputError(
                f'{table.places(is_empty)}: column "{name}" is empty, so it is not known when or to which '
                "trajectory the events happen. Fill it in."
            )
    kept = np.flatnonzero(np.all(list(present.values()), axis=0))
    table, are_events = table.take(kept), [is_event[kept] for is_event in are_events]
    firsts, trajectories = _numbered(_columns(table, key), len(table))
    order = np.argsort(trajectories, kind="stable")
    _check_order(table, time, order, trajectories, events[0].place, key)
    cells = [
        _cells(event, table, time, order[is_event[order]], trajectories, key)
        for event, is_event in zip(events, are_events, strict=True)
    ]
    # Trajectories with the same events share a schedule, so that a row need not say which it is on.
    flat = np.vstack([np.nan_to_num(each, nan=np.inf).reshape(-1, len(firsts)) for each in cells])
    examples, schedules = _numbered(list(flat), len(firsts))
    return Schedules(_lookup(table.take(firsts), key, schedules), [each[..., examples] for each in cells])


def _columns(table: Table, key: ScheduleKey) -> list[np.ndarray]:
    return [*map(table.labels, key.labels), *map(table.numbers, key.numbers)]


def _numbered(columns: Sequence[np.ndarray], rows: int) -> tuple[IntArray, IntArray]:
    """Number the distinct rows. Return each number's first row, and each row's number."""
    firsts, numbers = np.zeros(min(rows, 1), dtype=np.intp), np.zeros(rows, dtype=np.intp)
    for column in columns:
        pairs = numbers * rows + np.unique(column, return_inverse=True)[1]
        _, firsts, numbers = np.unique(pairs, return_index=True, return_inverse=True)
    return firsts, numbers


def _naming_by(table: Table, key: ScheduleKey) -> str:
    """Advise on `by`, with the first column that is not already in the key as its example."""
    spare = [name for name in table.names if name not in (*key.labels, *key.numbers)]
    return f'For several subjects, name their column in the event, as in "by: {quoted(spare[0])}".'


def _check_order(
    table: Table, time: str, order: IntArray, trajectories: IntArray, place: str, key: ScheduleKey
) -> None:
    times = table.numbers(time)[order]
    if (is_backwards := (np.diff(times) < 0) & (np.diff(trajectories[order]) == 0)).any():
        at = np.flatnonzero(is_backwards)[0]
        raise InputError(
            f"{table.place(order[at + 1])}: {time} runs backwards, from {times[at]:g} to {times[at + 1]:g}, "
            f"among rows that share the event at {place}. {_naming_by(table, key)} For one, sort the rows."
        )


def _cells(
    event: RowEvent, table: Table, time: str, rows: IntArray, trajectories: IntArray, key: ScheduleKey
) -> FloatArray:
    """Return an event's (cell, occurrence, trajectory) values. Its `rows` are in order of trajectory."""
    frame, owners = Frame(table), trajectories[rows]
    values = np.array([frame.constant(tree)[rows] for tree in (Node("column", time), *event.cells)])
    for tree, is_undefined in zip(event.cells, np.isnan(values[1:]), strict=True):
        if is_undefined.any():
            columns = listing(f'"{name}"' for name in sorted(columns_of(tree)[0]))
            raise InputError(
                f"{table.origin.places(rows[is_undefined])}: the event at {event.place} needs a value from "
                f'{columns}. Fill one in, or give such rows an event with a "when" of its own.'
            )
    if (is_repeated := (np.diff(values[0]) == 0) & (np.diff(owners) == 0)).any():
        at = np.flatnonzero(is_repeated)[0]
        raise InputError(
            f"{table.origin.places(rows[at : at + 2])}: the event at {event.place} happens twice at {time} = "
            f"{values[0, at]:g}. {_naming_by(table, key)} For one, merge the two rows."
        )
    occurrences = np.arange(len(rows)) - owners.searchsorted(owners)
    if (count := occurrences.max(initial=0) + 1) >= MAX_ODE_SEGMENTS:
        raise InputError(
            f"{event.place}: this happens {count:,} times along one trajectory, and the limit is "
            f"{MAX_ODE_SEGMENTS:,} events. Put a steady rate in the equations in their place."
        )
    cells = np.full((len(values), count, trajectories.max() + 1), np.nan)
    cells[:, occurrences, owners] = values
    return cells


def _lookup(examples: Table, key: ScheduleKey, schedules: IntArray) -> Node:
    """Return the tree that gives a row's schedule from as few columns as can tell it.

    A prediction can then change the others, such as a subject's weight, and keep the subject's doses.
    """
    for name in reversed([*key.labels, *key.numbers]):
        fewer = ScheduleKey(*([other for other in names if other != name] for names in key[:2]))
        firsts, groups = _numbered(_columns(examples, fewer), len(examples))
        if (schedules[firsts][groups] == schedules).all():
            key = fewer
    if not (columns := _columns(examples, key)):
        return ZERO
    entries = zip(zip(*(column.tolist() for column in columns), strict=True), schedules.tolist(), strict=True)
    return Node("column", Lookup(tuple(key.labels), tuple(key.numbers), tuple(entries), "events"))
