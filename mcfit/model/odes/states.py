"""Binds a config's differential equations, so that a state is a tree like any other."""

from collections.abc import Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import numpy as np

from mcfit.errors import InputError
from mcfit.formula.tree import ZERO, Node, parameters_in, substitute, walk
from mcfit.model.frame import Frame, columns_of
from mcfit.model.odes.events import with_events
from mcfit.model.odes.formulas import Context, Formulas, before_start
from mcfit.odes.operator import Solution, state_at
from mcfit.odes.system import System
from mcfit.tables.table import Table

# Enough for any oscillation that the rows can follow. Faster ones are slow to solve, and only give aliases.
_DRAFT_STEPS, _DRAFT_STEPS_PER_ROW = 200, 4


class States:
    def __init__(self, context: Context, tables: Sequence[Table]) -> None:
        # Responses that lack different rows must still agree on min(t) and the like.
        self._formulas = formulas = Formulas(
            context, (context.whole_tables.get(each, each) for each in tables)
        )
        equations = formulas.equations
        rates = tuple(map(formulas.evolving, equations.rates.values()))
        start = formulas.moment(equations.start) if equations.start else ZERO
        self._system, self._schedule = with_events(System(rates, _initial_values(formulas), start), formulas)
        if context.is_draft and self._system.has_feedback:
            steps = _DRAFT_STEPS + _DRAFT_STEPS_PER_ROW * max(map(len, formulas.tables))
            self._system = replace(self._system, draft_steps=steps)
        self._trajectories = _about_how_many(self._system, formulas.tables)

    def at(self, name: str, time: Node | None) -> Node:
        """With no `time`, it is the row's own."""
        time = time or Node("column", self._formulas.time_column())
        position, refinement = (
            list(self._formulas.states).index(name),
            self._formulas.context.refinement,
        )
        return state_at(self._system, position, self._schedule, time, refinement, self._trajectories)


def _initial_values(formulas: Formulas) -> tuple[Node, ...]:
    """One may use another, as in S: N - I."""
    entries = {formulas.states[name]: formula for name, formula in formulas.equations.initial.items()}
    trees = {leaf: formulas.evolving(formula) for leaf, formula in entries.items()}
    uses = {leaf: trees.keys() & walk(tree) for leaf, tree in trees.items()}
    try:
        for leaf in TopologicalSorter(uses).static_order():
            trees[leaf] = substitute(trees[leaf], {other: trees[other] for other in uses[leaf]})
    except CycleError as error:
        raise InputError(
            f"{entries[error.args[1][0]].place}: this initial value depends on itself. To fit it, use a "
            "parameter with a name of its own, such as C0."
        ) from None
    return tuple(trees[leaf] for leaf in formulas.states.values())


def _about_how_many(system: System, tables: Sequence[Table]) -> int:
    """Count the trajectories by whichever tells most apart: a family, a column or the events."""
    counts = [len(leaf.label.labels) for leaf in parameters_in(*system.trees) if leaf.kind == "grouped"]
    for name in columns_of(*system.trees)[0]:
        counts += [len(np.unique(table.numbers(name))) for table in tables if name in table.names]
    return max([1, *counts, *(event.cells.shape[2] for event in system.events if event.cells is not None)])


def check_times(trees: Sequence[Node], frame: Frame, time: str) -> None:
    """Refuse rows that need a state before the start."""
    for node in walk(*trees, enter=lambda node: node.kind != "inner"):
        if isinstance(node.label, Solution) and not (asked := node.arguments[-1]).by_point:
            times = frame.constant(node.label.time_of(node))
            if (is_early := np.isinf(frame.constant(asked)) & np.isfinite(times)).any():
                raise before_start(frame.table.places(is_early), time, times[is_early].min())
