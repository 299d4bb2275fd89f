"""A state of a system as an operator in a tree. Each row names its own trajectory and time.

A call's arguments are the system's inputs, the schedule of events, and then one or more times.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.formula.derivative import is_opaque
from mcfit.formula.functions import Function
from mcfit.formula.operator import SlopeOf
from mcfit.formula.operators.breaks import Evolving, breaks_of, holding
from mcfit.formula.parser import expand
from mcfit.formula.tree import ZERO, Node, add_all, call, number, output, substitute, value_at, walk
from mcfit.odes.layout import Layout
from mcfit.odes.solve import solve_states
from mcfit.odes.switches import TIME
from mcfit.odes.system import System, cell_leaf, state_leaf

# Shares of an input. The first one's square is lost in rounding, and the second outweighs a solve's error.
_COMPLEX_STEP, _DIFFERENCE = 1e-25, 2e-3
_TYPICAL_RATES = 250  # evaluations of them in a solve
_CALL_COST, _VALUE_COST = 3000, 7  # in additions: of calling NumPy, and of each value in a step
_MOST_REMEMBERED = 200_000  # values
_FEW_TIMES = 400

_NEVER = number(math.inf)  # a time at which no state has a value
_FOR_EVER = number(1e12), number(1e14)  # an area without end must be the same at both

_Solved = dict[int | None, FloatArray]
_LATEST: dict[str, tuple[object, _Solved]] = {}


class StateOutput(NamedTuple):
    """One output: a state at one of the call's times, or its derivative by an input."""

    state: int
    time: int = 0
    by_input: int | None = None


class Solution(Evolving):
    failure = "a rate or an initial value is undefined, or a state blows up. Check them, and the priors."

    def __init__(
        self, system: System, readings: Sequence[StateOutput], refinement: int, trajectories: int
    ) -> None:
        """`trajectories` is about how many the rows hold, for the cost."""
        self.system, self.readings, self.trajectories = system, tuple(readings), trajectories
        times = 1 + max(reading.time for reading in readings)
        names = [f"input{at}" for at in range(len(system.inputs))] + ["schedule"] + ["time"] * times
        self.signature = f"differential equations({', '.join(names)})"
        super().__init__(refinement)
        self._varied = sorted({each.by_input for each in readings if each.by_input is not None})
        self._wanted = slice(min(each.state for each in readings), max(each.state for each in readings) + 1)
        per_rate = system.recorded.rates.calls + 5
        self.cost = _VALUE_COST * (per_rate + 5 * len(system.rates)) * (3 * len(self._varied) or 1)
        self.call_cost = _TYPICAL_RATES * per_rate * _CALL_COST // (4 if system.recorded.linear else 1)
        self.oscillates = bool(system.draft_steps)  # so that the slowest of several aliases is taken
        self.kinks = bool(system.events or system.recorded.switch_times)
        timings = {leaf for event in system.events for leaf in walk(*event.times)} - system.evolving
        self.jumps = any(tree.by_point for tree in timings.intersection(system.inputs))  # past a row's time

    @property
    def settings(self) -> tuple[System, tuple[StateOutput, ...]]:
        return self.system, self.readings

    @property
    def _shared(self) -> tuple[System, int]:
        return self.system, self.refinement

    def _reading(self, *readings: StateOutput) -> "Solution":
        return Solution(self.system, readings, self.refinement, self.trajectories)

    @property
    def has_derivatives(self) -> bool:
        return not (self._varied or is_opaque(*self.system.recorded.rates.trees))

    def evaluations(self, rows: int) -> int:
        return _TYPICAL_RATES * min(rows, self.trajectories) + rows

    def slopes(self, node: Node, leaves: Sequence[Node], slope_of: SlopeOf) -> Sequence[Sequence[Node]]:
        (reading,) = self.readings  # calls are merged only as they are compiled
        *inputs, _, time = node.arguments
        partials = {
            position: output(call(self._reading(reading._replace(by_input=position)), *node.arguments))
            for position, tree in enumerate(inputs)
            if any(slope_of(tree, leaf) is not ZERO for leaf in leaves)
        }
        if any(slope_of(time, leaf) is not ZERO for leaf in leaves):
            partials[len(inputs) + 1] = self._rate(reading.state, node.arguments)
        return [
            [add_all(partial * slope_of(node.arguments[at], leaf) for at, partial in partials.items())]
            for leaf in leaves
        ]

    def _rate(self, state: int, arguments: Sequence[Node]) -> Node:
        """Return the tree of a state's rate of change, which is 0 before the start."""
        system, time = self.system, arguments[-1]
        values = dict(zip(system.inputs, arguments, strict=False)) | {TIME: time}
        for position, leaf in enumerate(system.states):
            values[leaf] = output(call(self._reading(StateOutput(position)), *arguments))
        has_begun = call(">=", time, substitute(system.start, values))
        return call("where", has_begun, substitute(system.rates[state], values), ZERO)

    def _as_called(self, node: Node) -> System:
        """An enclosing formula may have put other trees in the place of the inputs."""
        inputs = dict(zip(self.system.inputs, node.arguments, strict=False))
        return self.system.mapped(lambda tree: substitute(tree, inputs))

    def time_of(self, node: Node) -> Node:
        time = node.arguments[-1]
        return time.arguments[2] if time.operation == "where" and time.arguments[1] is _NEVER else time

    def turns(self, node: Node, index: Node) -> dict[Node, int]:
        system, schedule = self._as_called(node), node.arguments[-2]
        switches = breaks_of(TIME, *system.rates)
        found = dict(zip(value_at(switches.formula, index), switches.counts, strict=True))
        for times, _, cells in system.events:
            leaves = {
                cell_leaf(position): call(_cell_of(values), index, schedule)
                for position, values in enumerate(() if cells is None else cells)
            }
            found |= {substitute(time, leaves): 1 if cells is None else cells.shape[1] for time in times}
        return {time: count for time, count in found.items() if set(system.states).isdisjoint(walk(time))}

    def integral(self, node: Node, f: Node, variable: Node, low: Node, high: Node) -> Node | None:
        """An area is one more state. Only a polynomial is sure to have a value all the way from the start."""
        settings, system = node.arguments[:-1], self._as_called(node)
        leaves = {variable: TIME}
        for each in walk(f):
            is_ours = isinstance(each.label, Solution) and each.label._shared == self._shared
            if is_ours and each.arguments[:-1] == settings and self.time_of(each) is variable:
                (reading,) = each.label.readings
                leaves |= {output(each): state_leaf(reading.state)} if reading.by_input is None else {}
        rate = substitute(f, leaves)
        varying = set().union(*(holding(leaf, rate) for leaf in leaves.values()))
        # A fitted limit could lie before the start, where the area would not grow.
        is_fixed = not any(end.by_point for end in (low, high, system.start)) and variable not in walk(
            *settings
        )
        if not (is_fixed and all(_is_polynomial(each, varying) for each in varying)):
            return None
        area, system = len(system.rates), system.with_area(rate)

        def until(time: Node) -> Node:
            if time is _NEVER:
                late, last = map(until, _FOR_EVER)
                return expand(
                    "where(abs(last - late) <= 1e-4 * abs(last), last, inf - inf)", late=late, last=last
                )
            return state_at(system, area, settings[-1], time, self.refinement, self.trajectories)

        return until(high) if low is system.start else until(high) - until(low)

    @classmethod
    def merged(cls, calls: Sequence[Node]) -> dict[Node, Node]:
        """Let one solve serve every state, time and derivative of the same trajectories."""
        alike: dict[object, list[Node]] = defaultdict(list)
        for node in calls:
            # A time may itself need a solve, as in C(C(1)).
            depth = sum(isinstance(part.label, Solution) for part in walk(node.arguments[-1]))
            alike[node.label._shared, node.arguments[:-1], node.by_row, node.by_point, depth].append(node)
        found: dict[Node, Node] = {}
        for group in alike.values():
            times = list(dict.fromkeys(node.arguments[-1] for node in group))
            readings = [
                each.label.readings[0]._replace(time=times.index(each.arguments[-1])) for each in group
            ]
            one = call(group[0].label._reading(*readings), *group[0].arguments[:-1], *times)
            found |= {output(node): output(one, at) for at, node in enumerate(group) if node is not one}
        return found

    def outputs(self, *arguments: Any) -> list[FloatArray]:
        count = len(self.system.inputs) + 1
        layout = Layout(arguments[:count], arguments[count:])
        found = np.empty((len(self.readings), *layout.times.shape[1:]))
        # In a small batch every state is read, at no cost, in case the next call wants another.
        wanted = self._wanted if layout.times.size > _FEW_TIMES else slice(0, len(self.system.rates))
        for settings, times, rows, ranks, members in layout.batches():
            flat = settings.reshape(count, -1), times.reshape(-1, settings[0].size)
            solved = self._remembered(*flat, wanted)
            for result, (state, time, by_input) in zip(found, self.readings, strict=True):
                values = solved[by_input][state - wanted.start].reshape(times.shape)
                result[rows] = values[time, ranks, members]
        return [layout.restored(result) for result in found]

    def _remembered(self, settings: FloatArray, times: FloatArray, wanted: slice) -> _Solved:
        """A search asks for the gradient and then for the curvature, which need the very same solve."""
        if settings.size + times.size > _MOST_REMEMBERED:
            return self._solved(settings, times, wanted)
        key = (self._shared, wanted, self._varied, settings.tobytes(), times.tobytes())
        if (found := _LATEST.get("solve")) is None or found[0] != key:
            found = _LATEST["solve"] = key, self._solved(settings, times, wanted)
        return found[1]

    def _solved(self, settings: FloatArray, times: FloatArray, wanted: slice) -> _Solved:
        """Return (state, time, lane) values: the states under None, and the slopes under each input."""
        inputs, schedules = settings[:-1], np.nan_to_num(settings[-1]).astype(np.intp)
        recorded, count = self.system.watched if self.refinement else self.system.recorded, len(self._varied)
        sizes = np.where(inputs[self._varied] == 0, 1, np.abs(inputs[self._varied]))

        def moved_by(step: complex, refinement: int) -> FloatArray:
            """Return (varied input, state, time, lane) values, with each such input moved in turn."""
            moved = np.repeat(inputs[:, None], count, axis=1).astype(type(step))
            moved[self._varied, range(count)] += step * sizes
            copies = moved.reshape(len(inputs), -1), np.tile(schedules, count), np.tile(times, count)
            values = solve_states(recorded, *copies, wanted, refinement)
            return np.moveaxis(values.reshape(-1, len(times), count, len(schedules)), 2, 0)

        if count and not recorded.has_hidden_jumps:
            moved = moved_by(1j * _COMPLEX_STEP, self.refinement)
            values, changes = moved.real[0], moved.imag / _COMPLEX_STEP
        else:
            values = changes = solve_states(recorded, inputs, schedules, times, wanted, self.refinement)
        if count and recorded.has_hidden_jumps:  # a complex step would not move the jump
            above, below = (moved_by(sign * _DIFFERENCE, self.refinement + 1) for sign in (1, -1))
            changes = (above - below) / (2 * _DIFFERENCE)
        found: _Solved = {position: changes[at] / sizes[at] for at, position in enumerate(self._varied)}
        return found | {None: values}


def state_at(
    system: System, state: int, schedule: Node, time: Node, refinement: int = 0, trajectories: int = 1
) -> Node:
    """Before the start, a state has no value. But if either time is fitted, it has its initial one."""
    if not (time.by_point or system.start.by_point):
        time = call("where", call("<", time, system.start), _NEVER, time)
    solution = Solution(system, [StateOutput(state)], refinement, trajectories)
    return output(call(solution, *system.inputs, schedule, time))


def _is_polynomial(node: Node, varying: set[Node]) -> bool:
    is_scaled = node.operation == "/" and node.arguments[1] not in varying
    return not node.arguments or is_scaled or node.operation in ("+", "-", "*", "unary -", "square")


def _cell_of(values: FloatArray) -> Function:
    """Return the function that looks up one of an event's (occurrence, schedule) cells."""

    def evaluate(occurrence: FloatArray, schedule: FloatArray) -> FloatArray:
        rows = np.minimum(occurrence, len(values) - 1).astype(np.intp)
        return values[rows, np.nan_to_num(schedule).astype(np.intp)]

    return Function("cell(occurrence, schedule)", evaluate, "0", "0")
