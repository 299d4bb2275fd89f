"""Binds a config's differential equations, so that a state is a tree like any other."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

import numpy as np

from mcfit.arrays import BoolArray
from mcfit.config.settings import Entry, EventSettings
from mcfit.errors import InputError
from mcfit.formula.parser import quoted
from mcfit.formula.tree import ZERO, Node, parameters_in, substitute, walk
from mcfit.limits import MAX_ODE_SEGMENTS
from mcfit.model.frame import Frame, columns_of
from mcfit.model.odes.equations import equations_of
from mcfit.model.odes.schedules import Key, RowEvent, find_schedules, rows_meeting
from mcfit.odes.operator import Solution, state_at
from mcfit.odes.switches import TIME
from mcfit.odes.system import Event, System, cell_leaf, state_leaf
from mcfit.tables.table import Table, find_column

if TYPE_CHECKING:
    from mcfit.model.binding.scope import Scope


class BoundEquations:
    def __init__(self, scope: "Scope") -> None:
        self._equations = equations = equations_of(scope.symbols.names.config)
        self._states = {name: state_leaf(position) for position, name in enumerate(equations.rates)}
        # Responses that lack different rows must still agree on min(t) and the like.
        whole = scope.symbols.whole_tables
        self._scope = self._within(scope, _distinct(whole.get(table, table) for table in scope.tables))
        self._schedule = ZERO
        rates = tuple(map(self._bind, equations.rates.values()))
        start = self._constant(equations.start, "the start") if equations.start else ZERO
        self._system = System(rates, self._initial_values(), start)
        if equations.events:
            self._add_events()

    def _within(self, scope: "Scope", tables: Sequence[Table]) -> "Scope":
        """Return the scope of the equations' own formulas, where the time need be no column."""
        time = {} if find_column(tables, self._equations.time) else {self._equations.time: TIME}
        return scope.on(tables).knowing(self._states | time)

    def state(self, name: str, time: Node) -> Node:
        position, refinement = list(self._states).index(name), self._scope.symbols.runtime.refinement
        return state_at(self._system, position, self._schedule, time, refinement, self._trajectories)

    def time_column(self, state: str) -> Node:
        time, tables = self._equations.time, self._scope.tables
        if not (column := find_column(tables, time)):
            missing = tables[0].missing(time) if tables else f'there is no column "{time}".'
            raise InputError(
                f"{self._equations.place}: {missing} The key names the time column: d{state}/dCOLUMN."
            )
        if not self._equations.start and any(
            column in each.names and each.is_date(column) for each in tables
        ):
            raise InputError(
                f'{self._equations.place}: column "{column}" holds dates, so 0 is in 1970. Give the start '
                f'under initial, as in "{quoted(time)}: min({quoted(time)})". Rates are then per second.'
            )
        return Node("column", column)

    @cached_property
    def _trajectories(self) -> int:
        families = [leaf.label for leaf in parameters_in(*self._system.trees) if leaf.kind == "grouped"]
        numbers = columns_of(*self._system.trees)[0]
        values = [
            len(set(each.numbers(name))) for each in self._scope.tables for name in numbers & {*each.names}
        ]
        schedules = [event.cells.shape[2] for event in self._system.events if event.cells is not None]
        return max([1, *(len(family.labels) for family in families), *values, *schedules])

    def _bind(self, formula: Entry, scope: "Scope | None" = None) -> Node:
        scope = scope or self._scope
        tree = scope.formula(formula)
        if column := find_column(scope.tables, self._equations.time):
            tree = substitute(tree, {Node("column", column): TIME})
        for node in walk(tree):
            if (node.function.runs_code or node.function.couples_rows) and self._evolves(node):
                raise InputError(
                    f"{formula.place}: {node.function.name} works on a table's rows, so it cannot follow the "
                    "states or the time between them. Write it as a formula, or as a table under tables."
                )
        return tree

    def _evolves(self, tree: Node) -> bool:
        return not {TIME, *self._states.values()}.isdisjoint(walk(tree))

    def _constant(self, formula: Entry, what: str) -> Node:
        """Bind a time that is known before solving."""
        tree = self._bind(formula)
        if self._evolves(tree):
            raise InputError(
                f"{formula.place}: {what} cannot depend on a state, or on {self._equations.time} itself. Use "
                "numbers, parameters and columns that are constant along a trajectory."
            )
        return tree

    def _initial_values(self) -> tuple[Node, ...]:
        """One may use another, as in S: N - I."""
        formulas = {self._states[name]: formula for name, formula in self._equations.initial.items()}
        trees = {leaf: self._bind(formula) for leaf, formula in formulas.items()}
        uses = {leaf: trees.keys() & walk(tree) for leaf, tree in trees.items()}
        try:
            for leaf in TopologicalSorter(uses).static_order():
                trees[leaf] = substitute(trees[leaf], {other: trees[other] for other in uses[leaf]})
        except CycleError as error:
            raise InputError(
                f"{formulas[error.args[1][0]].place}: this initial value depends on itself. To fit it, use a "
                "parameter with a name of its own, such as C0."
            ) from None
        return tuple(trees[leaf] for leaf in self._states.values())

    def _add_events(self) -> None:
        system, settings = self._system, self._equations.events
        events = {at: self._timed_event(each) for at, each in enumerate(settings) if not each.when}
        if listed := {at: each for at, each in enumerate(settings) if each.when}:
            table = self._table_of_events(list(listed.values()))
            others = System(system.rates, system.initial, system.start, tuple(events.values()))
            events |= zip(listed, self._row_events(list(listed.values()), table, others), strict=True)
        self._system = System(
            system.rates, system.initial, system.start, tuple(events[at] for at in sorted(events))
        )

    def _after(self, event: EventSettings, scope: "Scope") -> tuple[Node, ...]:
        after = {name: self._states[name] + self._bind(formula, scope) for name, formula in event.add.items()}
        after |= {name: self._bind(formula, scope) for name, formula in event.set.items()}
        return tuple((self._states | after).values())

    def _timed_event(self, event: EventSettings) -> Event:
        if len(event.at) >= MAX_ODE_SEGMENTS:
            raise InputError(f"{event.place}: this lists more than the limit of {MAX_ODE_SEGMENTS:,} events.")
        times, start = tuple(self._constant(time, "an event's time") for time in event.at), self._system.start
        for time, formula in zip(times, event.at, strict=True):
            if time.kind == start.kind == "number" and time.label < start.label:
                raise _before_start(formula.place, self._equations.time, time.label)
        return Event(times, self._after(event, self._scope))

    def _table_of_events(self, events: Sequence[EventSettings]) -> Table:
        """Return the table that lists them: a dataset's own, or else the only one with their columns."""
        symbols, first = self._scope.symbols, events[0].when
        assert first
        needed = symbols.names.uses_of(*(event.when for event in events)).columns
        if symbols.runtime.events:
            return symbols.runtime.events
        known = list(symbols.whole_tables.values())
        for tables in ([table for table in self._scope.tables if table in known], known):
            found = _distinct(table for table in tables if all(map(table.find, needed)))
            if len(found) == 1:
                return found[0]
            if found:
                raise InputError(
                    f"{first.place}: several datasets have rows for this event, and a formula outside them "
                    "uses a state. Put the data in one table, with a column that names the experiment."
                )
        self._bind_conditions(events, self._scope)  # says which column is missing
        raise InputError(f'{first.place}: "when" picks rows of a dataset, and there is none. Use "at".')

    def _bind_conditions(self, events: Sequence[EventSettings], scope: "Scope") -> list[Node]:
        conditions = []
        for when in filter(None, (event.when for event in events)):
            conditions.append(scope.formula(when))
            if conditions[-1].by_point or not conditions[-1].by_row:
                raise InputError(
                    f'{when.place}: "when" picks rows before the fit, by their columns alone, as in amt > 0. '
                    'Use "at" for a fitted time. To switch a rate by a state, put where(...) in the rate.'
                )
        return conditions

    def _row_events(self, settings: Sequence[EventSettings], table: Table, others: System) -> list[Event]:
        scope = self._within(self._scope, [table])
        time = scope.label_column(self._equations.time, self._equations.place)
        events, row_events = [], []
        for event, condition in zip(settings, self._bind_conditions(settings, scope), strict=True):
            times = [self._bind(formula, scope) for formula in event.at] or [TIME]
            if any(leaf in walk(*times) for leaf in self._states.values()):
                raise InputError(f"{event.place}: an event's time cannot depend on a state.")
            times = [substitute(tree, {TIME: cell_leaf(0)}) for tree in times]
            after = self._after(event, scope)
            cells = [
                node for node in walk(*times, *after, enter=_is_fitted) if node.by_row and not node.by_point
            ]
            leaves = {tree: cell_leaf(position) for position, tree in enumerate(cells, 1)}
            events.append(Event(tuple(times), after).mapped(partial(substitute, replacements=leaves)))
            row_events.append(RowEvent(condition, cells, event.place))
        self._check_rows(row_events, table, time, has_others=bool(others.events))
        by = [scope.label_column(name, place) for name, place in self._equations.by.items()]
        key = self._key(
            table, by, [*others.trees, *(tree for each in events for tree in (*each.times, *each.states))]
        )
        self._schedule, cells_of = find_schedules(row_events, table, time, key, by)
        return [event._replace(cells=cells) for event, cells in zip(events, cells_of, strict=True)]

    def _check_rows(self, events: Sequence[RowEvent], table: Table, time: str, has_others: bool) -> None:
        is_event = np.any([rows_meeting(event.condition, table) for event in events], axis=0)
        if not (is_event.any() or has_others):
            raise InputError(
                f'{events[0].place}: no row of {table.source} meets "when". Check the condition.'
            )
        if not (start := self._system.start).by_point:
            times = table.numbers(time)
            if (is_early := is_event & (times < Frame(table).constant(start))).any():
                raise _before_start(table.places(is_early), self._equations.time, times[is_early].min())

    def _key(self, table: Table, by: Sequence[str], trees: Sequence[Node]) -> Key:
        names = self._scope.symbols.names
        declared = (names.declared[name] for each in names.datasets.values() for name in each.curve.declared)
        groups = [table.find(each.column) for each in declared if each.role == "parameter" and each.column]
        numbers, labels = columns_of(*trees)
        for name in sorted((numbers | labels) - set(table.names)):
            raise InputError(f"{self._equations.place}: {table.missing(name)} Its events need it.")
        return Key(list(dict.fromkeys([*by, *filter(None, groups), *sorted(labels)])), sorted(numbers))


def _distinct(tables: Iterable[Table]) -> list[Table]:
    """Several responses each have a copy of one table."""
    return list({(table.source, table.lines.tobytes()): table for table in tables}.values())


def _is_fitted(node: Node) -> bool:
    return node.by_point or bool(node.variables) or node.kind == "inner"


def _before_start(place: str, time: str, value: float) -> InputError:
    return InputError(
        f"{place}: {time} = {value:g} is before the differential equations start. They start at 0 unless "
        f'initial says otherwise, as in "{quoted(time)}: {value:g}".'
    )


def event_rows(scope: "Scope", table: Table) -> BoolArray:
    """Mark the rows that meet an event's `when`."""
    names, found = scope.symbols.names, np.zeros(len(table), dtype=bool)
    for when in filter(None, (event.when for event in names.config.events)):
        if all(map(table.find, names.uses_of(when).columns)):
            found |= rows_meeting(scope.on([table]).formula(when), table)
    return found


def check_times(trees: Sequence[Node], frame: Frame, time: str) -> None:
    """Refuse rows that need a state before the start."""
    for node in walk(*trees, enter=lambda node: node.kind != "inner"):
        if isinstance(node.label, Solution) and not (asked := node.arguments[-1]).by_point:
            times = frame.constant(node.label.time_of(node))
            if (is_early := np.isinf(frame.constant(asked)) & np.isfinite(times)).any():
                raise _before_start(frame.table.places(is_early), time, times[is_early].min())
