"""A system of differential equations with its events, and the tapes that the solvers play."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from mcfit.arrays import FloatArray
from mcfit.formula.derivative import derivatives
from mcfit.formula.structure import linear_parameters
from mcfit.formula.tree import ZERO, Node, number, substitute, walk
from mcfit.limits import MAX_ODE_STEPS
from mcfit.odes.simplify import for_stepping
from mcfit.odes.switches import PROBE, TIME, Switches
from mcfit.odes.tape import Array, Tape


def state_leaf(position: int) -> Node:
    return Node("stand_in", ("state", position))


def cell_leaf(position: int) -> Node:
    """Return the leaf for a value that each occurrence of an event has of its own, such as a dose's size."""
    return Node("stand_in", ("cell", position))


def input_leaf(position: int) -> Node:
    return Node("stand_in", ("input", position))


class Event(NamedTuple):
    """It happens at each of `times`; with `cells`, at each of those for each occurrence."""

    times: tuple[Node, ...]
    states: tuple[Node, ...]  # every state's value just after it
    cells: FloatArray | None = None  # (cell, occurrence, schedule); the first is NaN past a schedule's end

    def mapped(self, change: Callable[[Node], Node]) -> "Event":
        return Event(tuple(map(change, self.times)), tuple(map(change, self.states)), self.cells)


@dataclass(frozen=True, eq=False)
class System:
    """Its trees may hold states, `TIME` and cells. All else in them is constant along a trajectory."""

    rates: tuple[Node, ...]
    initial: tuple[Node, ...]
    start: Node = ZERO
    events: tuple[Event, ...] = ()
    draft_steps: int | None = None  # the most for a solve, while priors are drafted for a possible oscillator

    def __eq__(self, other: object) -> bool:
        """Equal systems share a solve, wherever they were bound."""
        return type(other) is type(self) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @cached_property
    def _identity(self) -> tuple[object, ...]:
        cells = (event.cells for event in self.events if event.cells is not None)
        return (self.draft_steps, *self.trees, *((each.shape, each.tobytes()) for each in cells))

    @property
    def trees(self) -> list[Node]:
        of_events = [tree for event in self.events for tree in (*event.times, *event.states)]
        return [*self.rates, *self.initial, self.start, *of_events]

    def mapped(self, change: Callable[[Node], Node]) -> "System":
        rates, initial = tuple(map(change, self.rates)), tuple(map(change, self.initial))
        events = tuple(event.mapped(change) for event in self.events)
        return replace(self, rates=rates, initial=initial, start=change(self.start), events=events)

    @property
    def has_feedback(self) -> bool:
        """Whether some states drive each other in a circle, without which nothing oscillates by itself."""
        pairs = zip(self.states, self.rates, strict=True)
        try:
            TopologicalSorter({state: set(walk(rate)) - {state} for state, rate in pairs}).prepare()
        except CycleError:
            return True
        return False

    @cached_property
    def states(self) -> list[Node]:
        return [state_leaf(position) for position in range(len(self.rates))]

    @cached_property
    def evolving(self) -> set[Node]:
        """The nodes that change along a trajectory."""
        cells = max((len(event.cells) for event in self.events if event.cells is not None), default=0)
        found = {TIME, *self.states, *map(cell_leaf, range(cells))}
        for node in walk(*self.trees):
            if not found.isdisjoint(node.arguments):
                found.add(node)
        return found

    @cached_property
    def inputs(self) -> list[Node]:
        """The trees that set a trajectory. Each fitted one costs a solve for its slope, so few are best."""

        def constants(is_opened: Callable[[Node], bool]) -> list[Node]:
            def enter(node: Node) -> bool:
                return (
                    node in self.evolving or bool(node.variables) or node.kind == "inner" or is_opened(node)
                )

            found = walk(*self.trees, enter=enter)
            return [node for node in found if not enter(node) and node.kind != "number"]

        largest = constants(lambda _: False)
        smallest = constants(lambda node: bool(node.function.partials) and node.by_point)
        return min(largest, smallest, key=lambda trees: sum(tree.by_point for tree in trees))

    def with_area(self, rate: Node, initial: Node = ZERO) -> "System":
        """Add a last state, which no event changes."""
        area = state_leaf(len(self.rates))
        events = tuple(event._replace(states=(*event.states, area)) for event in self.events)
        return replace(self, rates=(*self.rates, rate), initial=(*self.initial, initial), events=events)

    @cached_property
    def _numbered(self) -> "tuple[System, list[Node]]":
        leaves = {tree: input_leaf(position) for position, tree in enumerate(self.inputs)}
        return self.mapped(lambda tree: substitute(tree, leaves)), list(leaves.values())

    @cached_property
    def recorded(self) -> "Recorded":
        return Recorded(*self._numbered)

    @cached_property
    def watched(self) -> "Recorded":
        """With one more state, whose error makes the steps close in on any pulse. Refined solves use it."""
        system, inputs = self._numbered
        sentinel = Switches(system.rates, system.states).sentinel
        if sentinel is ZERO:
            return self.recorded
        # Too small to set the scale of any other state, but never 0, from where no jump is accurate.
        return Recorded(system.with_area(number(1e-15) * sentinel, number(1e-24)), inputs)


class Recorded:
    """A system over numbered inputs, as tapes."""

    def __init__(self, system: System, inputs: Sequence[Node]) -> None:
        self.states, self.size = system.states, len(system.states)
        self.most_steps = min(system.draft_steps or MAX_ODE_STEPS, MAX_ODE_STEPS)
        self._constants = [*inputs, PROBE]
        self._varying = [*self.states, TIME]
        switches = Switches(system.rates, self.states)
        self._rates = for_stepping(switches.rates, self._varying)
        self.rates = Tape(self._rates, self._varying)
        self.has_hidden_jumps = switches.remain
        self.uses_time = TIME in walk(*self._rates)
        self.switch_times = Tape(switches.times) if switches.times else None
        start = {TIME: system.start}
        self.initial = Tape([system.start, *(substitute(tree, start) for tree in system.initial)])
        self.events = [(Tape(event.times), Tape(event.states), event.cells) for event in system.events]

    def constants(self, values: Array) -> dict[Node, Array]:
        """Name the rows of (input and then probe, lane) values."""
        return dict(zip(self._constants, values, strict=True))

    @cached_property
    def _slopes(self) -> list[list[Node]]:
        found = [derivatives(rate, self._varying) for rate in self._rates]
        return [[slopes.get(leaf, ZERO) for leaf in self._varying] for slopes in found]

    @cached_property
    def jacobian(self) -> tuple[Tape, list[tuple[int, int]]]:
        """The slopes of the rates that are not zero, and their places: by each state, and then by time."""
        entries = {
            (row, column): slope
            for row, slopes in enumerate(self._slopes)
            for column, slope in enumerate(slopes)
            if slope is not ZERO or row == column
        }
        return Tape(list(entries.values()), self._varying), list(entries)

    @cached_property
    def linear(self) -> "RateMatrix | None":
        """The rates as a matrix, if they are linear in the states and hold still between switches."""
        used = set(self.states).intersection(walk(*self._rates))
        if self.uses_time or len(linear_parameters(self._rates, self.states)) < len(used):
            return None
        sources = [substitute(rate, dict.fromkeys(self.states, ZERO)) for rate in self._rates]
        entries = {
            (row, column): slope
            for row, slopes in enumerate(self._slopes)
            for column, slope in enumerate([*slopes[:-1], sources[row]])
            if slope is not ZERO or row == column
        }
        size = self.size + any(source is not ZERO for source in sources)
        rows, columns = map(list, zip(*entries, strict=True))
        return RateMatrix(Tape(list(entries.values())), rows, columns, size, PROBE in walk(*entries.values()))


class RateMatrix(NamedTuple):
    """A matrix by its entries. Sources are a last column, which multiplies a further state that stays 1."""

    entries: Tape
    rows: list[int]
    columns: list[int]
    size: int
    switches: bool  # whether it changes from one segment to the next
