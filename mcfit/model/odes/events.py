"""Binds a config's `events`: those at given times, and those that a table's rows list."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mcfit.arrays import BoolArray
from mcfit.config.settings import Entry, EventSettings
from mcfit.errors import InputError
from mcfit.formula.tree import ZERO, Node, substitute, walk
from mcfit.limits import MAX_ODE_SEGMENTS
from mcfit.model.frame import Frame, columns_of
from mcfit.model.odes.formulas import Context, Formulas, before_start
from mcfit.model.odes.schedules import RowEvent, ScheduleKey, find_schedules, rows_meeting
from mcfit.odes.system import Event, System, cell_leaf
from mcfit.tables.table import Table


def with_events(system: System, formulas: Formulas) -> tuple[System, Node]:
    """Return the system with its events, and the tree that says which schedule of them a row has."""
    settings = formulas.equations.events
    events = {
        at: _timed_event(each, formulas, system.start) for at, each in enumerate(settings) if not each.when
    }
    conditions = {at: each.when for at, each in enumerate(settings) if each.when}
    if not conditions:
        return replace(system, events=tuple(events.values())), ZERO
    formulas, listed = _on_table_of(list(conditions.values()), formulas), []
    for at, when in conditions.items():
        events[at], cells = _row_event(settings[at], formulas)
        listed.append(RowEvent(_condition(when, formulas), cells, settings[at].place))
    _check_rows(listed, formulas, system.start, are_all=len(listed) == len(settings))
    key = _key(formulas, replace(system, events=tuple(events.values())).trees)
    schedule, cells_of = find_schedules(listed, formulas.tables[0], formulas.time_column(), key)
    events |= {at: events[at]._replace(cells=each) for at, each in zip(conditions, cells_of, strict=True)}
    return replace(system, events=tuple(events[at] for at in sorted(events))), schedule


def event_rows(context: Context, table: Table) -> BoolArray:
    """Mark the rows that meet an event's `when`."""
    formulas, found = Formulas(context, [table]), np.zeros(len(table), dtype=bool)
    for when in filter(None, (event.when for event in formulas.equations.events)):
        if all(map(table.find, context.names.uses_of(when).columns)):
            found |= rows_meeting(_condition(when, formulas), table)
    return found


def _states_after(event: EventSettings, formulas: Formulas) -> tuple[Node, ...]:
    after = {name: formulas.states[name] + formulas.evolving(formula) for name, formula in event.add.items()}
    after |= {name: formulas.evolving(formula) for name, formula in event.set.items()}
    return tuple((formulas.states | after).values())


def _timed_event(event: EventSettings, formulas: Formulas, start: Node) -> Event:
    if len(event.at) >= MAX_ODE_SEGMENTS:
        raise InputError(f"{event.place}: this lists more than the limit of {MAX_ODE_SEGMENTS:,} events.")
    times = tuple(map(formulas.moment, event.at))
    for time, formula in zip(times, event.at, strict=True):
        if time.kind == start.kind == "number" and time.label < start.label:
            raise before_start(formula.place, formulas.equations.time, time.label)
    return Event(times, _states_after(event, formulas))


def _row_event(event: EventSettings, formulas: Formulas) -> tuple[Event, list[Node]]:
    """Return it in terms of cells, and the formula of the columns behind each cell after the time."""
    times = tuple(formulas.moment(formula, cell_leaf(0)) for formula in event.at) or (cell_leaf(0),)
    after = _states_after(event, formulas)
    parts = walk(
        *times, *after, enter=lambda node: bool(node.by_point or node.variables) or node.kind == "inner"
    )
    cells = [node for node in parts if node.by_row and not node.by_point]
    leaves = {tree: cell_leaf(position) for position, tree in enumerate(cells, 1)}
    return Event(times, after).mapped(partial(substitute, replacements=leaves)), cells


def _condition(when: Entry, formulas: Formulas) -> Node:
    if (condition := formulas.of_rows(when)).by_point or not condition.by_row:
        raise InputError(
            f'{when.place}: "when" picks rows before the fit, by their columns alone, as in amt > 0. '
            'Use "at" for a fitted time. To switch a rate by a state, put where(...) in the rate.'
        )
    return condition


def _on_table_of(conditions: Sequence[Entry], formulas: Formulas) -> Formulas:
    """Move to the table that lists the events: a dataset's own, or else the only one with their columns."""
    context, place = formulas.context, conditions[0].place
    if context.events:
        return Formulas(context, [context.events])
    needed, known = context.names.uses_of(*conditions).columns, list(context.whole_tables.values())
    for tables in ([table for table in formulas.tables if table in known], known):
        found = Formulas(context, (table for table in tables if all(map(table.find, needed))))
        if len(found.tables) > 1:
            raise InputError(
                f"{place}: several datasets have rows for this event, and a state is used outside them. "
                "Put the data in one table, with a column that names the experiment."
            )
        if found.tables:
            return found
    for when in conditions:
        _condition(when, formulas)  # says which column is missing
    raise InputError(f'{place}: no one dataset has the columns of every "when". Put them in one table.')


def _check_rows(events: Sequence[RowEvent], formulas: Formulas, start: Node, are_all: bool) -> None:
    (table,) = formulas.tables
    is_event = np.any([rows_meeting(event.condition, table) for event in events], axis=0)
    if are_all and not is_event.any():
        raise InputError(f'{events[0].place}: no row of {table.source} meets "when". Check the condition.')
    times = table.numbers(formulas.time_column())
    if not start.by_point and (is_early := is_event & (times < Frame(table).constant(start))).any():
        raise before_start(table.places(is_early), formulas.equations.time, times[is_early].min())


def _key(formulas: Formulas, trees: Sequence[Node]) -> ScheduleKey:
    (table,), names, by = formulas.tables, formulas.context.names, formulas.equations.by
    numbers, labels = columns_of(*trees)
    for name in (name for name in (*by, *sorted(numbers | labels)) if not table.find(name)):
        raise InputError(f"{by.get(name, formulas.equations.place)}: {table.missing(name)}")
    declared = (names.declared[name] for each in names.datasets.values() for name in each.curve.declared)
    groups = [each.column for each in declared if each.role == "parameter" and each.column]
    found = dict.fromkeys(filter(None, map(table.find, [*by, *groups, *sorted(labels)])))
    return ScheduleKey(list(found), sorted(numbers), required=list(found)[: len(by)])
