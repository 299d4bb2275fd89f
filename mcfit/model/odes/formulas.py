"""Binds the formulas of differential equations, in which the states and the time have no values yet."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from mcfit.config.settings import Entry
from mcfit.errors import InputError
from mcfit.formula.parser import quoted
from mcfit.formula.tree import Node, substitute, walk
from mcfit.model.binding.names import Names
from mcfit.model.odes.equations import equations_of
from mcfit.odes.switches import TIME
from mcfit.odes.system import state_leaf
from mcfit.tables.table import Table, find_column


class Context(NamedTuple):
    """What the equations need of the model around them."""

    names: Names
    bind: Callable[[Entry, Sequence[Table], Mapping[str, Node]], Node]  # on these tables, with further names
    whole_tables: Mapping[Table, Table]
    events: Table | None  # whose rows list them, in place of the fitted data's
    refinement: int
    is_draft: bool


class Formulas:
    def __init__(self, context: Context, tables: Iterable[Table]) -> None:
        self.context, self.equations = context, equations_of(context.names.config)
        self.states = {name: state_leaf(position) for position, name in enumerate(self.equations.rates)}
        # Several responses each have a copy of one table.
        self.tables = list({(table.source, table.lines.tobytes()): table for table in tables}.values())
        self._time = find_column(self.tables, self.equations.time)

    def time_column(self) -> str:
        time, place, tables = self.equations.time, self.equations.place, self.tables
        if not (column := self._time):
            missing = tables[0].missing(time) if tables else f'there is no column "{time}".'
            raise InputError(f"{place}: {missing} A key names the time column, as in dC/dCOLUMN.")
        if not self.equations.start and any(column in each.names and each.is_date(column) for each in tables):
            raise InputError(
                f'{place}: column "{column}" holds dates, so 0 is in 1970. Give the start under initial, '
                f'as in "{quoted(time)}: min({quoted(time)})". Rates are then per second.'
            )
        return column

    def of_rows(self, formula: Entry) -> Node:
        """The time is its column here. It need be none if no row's own time is ever asked for."""
        time = {} if self._time else {self.equations.time: TIME}
        return self.context.bind(formula, self.tables, self.states | time)

    def evolving(self, formula: Entry) -> Node:
        tree = substitute(self.of_rows(formula), {Node("column", self._time): TIME})
        for node in walk(tree):
            if (node.function.runs_code or node.function.couples_rows) and self._evolves(node):
                raise InputError(
                    f"{formula.place}: {node.function.name} works on a table's rows, so it cannot follow the "
                    "states or the time between them. Write it as a formula, or as a table under tables."
                )
        return tree

    def moment(self, formula: Entry, row_time: Node = TIME) -> Node:
        """Bind a time that is known before solving. `row_time` is that of an event's own row."""
        tree = substitute(self.evolving(formula), {TIME: row_time})
        if self._evolves(tree):
            raise InputError(
                f"{formula.place}: this time cannot depend on a state, or on {self.equations.time} itself. "
                "Use numbers, parameters and columns that are constant along a trajectory."
            )
        return tree

    def _evolves(self, tree: Node) -> bool:
        return not {*self.states.values(), TIME}.isdisjoint(walk(tree))


def before_start(place: str, time: str, value: float) -> InputError:
    return InputError(
        f"{place}: {time} = {value:g} is before the differential equations start. They start at 0 unless "
        f'initial says otherwise, as in "{quoted(time)}: {value:g}".'
    )
