"""A state of a system as an operator in a tree. Each row names its own trajectory and time.

A call's arguments are the system's inputs, the schedule of events, and then one or more times.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.formula.derivative import is_opaque
from mcfit.formula.operator import Operator, SlopeOf
from mcfit.formula.tree import ZERO, Node, add_all, call, output, substitute, walk
from mcfit.odes.solve import solve
from mcfit.odes.switches import TIME
from mcfit.odes.system import System

_COMPLEX_STEP = 1e-25  # relative to the input; its square is lost in rounding
_TYPICAL_RATES = 250  # evaluations of them in a solve
_CALL_COST = 3000  # of calling NumPy, in additions
_MOST_REMEMBERED = 200_000  # values

_Solved = dict[int | None, FloatArray]
_LATEST: dict[str, tuple[object, _Solved]] = {}


class Reading(NamedTuple):
    """One output: a state at one of the call's times, or its derivative by an input."""

    state: int
    time: int = 0
    by_input: int | None = None


class Solution(Operator):
    def __init__(
        self, system: System, readings: Sequence[Reading], refinement: int, trajectories: int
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
        self.cost = (per_rate + 5 * len(system.rates)) * (3 * len(self._varied) or 1)
        self.call_cost = _TYPICAL_RATES * per_rate * _CALL_COST // (4 if system.recorded.linear else 1)
        self.kinks = bool(system.events or system.recorded.switch_times)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Solution) and (self._shared, self.readings) == (
            other._shared,
            other.readings,
        )

    def __hash__(self) -> int:
        return hash((self._shared, self.readings))

    @property
    def _shared(self) -> tuple[System, int]:
        return self.system, self.refinement

    def _reading(self, *readings: Reading) -> "Solution":
        return Solution(self.system, readings, self.refinement, self.trajectories)

    @property
    def has_derivatives(self) -> bool:
        """Where only the solution shows when a rate jumps, how that moment moves is not known."""
        recorded = self.system.recorded
        return not (self._varied or recorded.has_hidden_jumps or is_opaque(*recorded.rates.trees))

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
            values[leaf] = output(call(self._reading(Reading(position)), *arguments))
        has_begun = call(">=", time, substitute(system.start, values))
        return call("where", has_begun, substitute(system.rates[state], values), ZERO)

    @classmethod
    def merged(cls, calls: Sequence[Node]) -> dict[Node, Node]:
        """Let one solve serve every state, time and derivative of the same trajectories."""
        alike: dict[object, list[Node]] = defaultdict(list)
        for node in calls:
            depth = sum(
                isinstance(part.label, Solution) for part in walk(node.arguments[-1])
            )  # as in C(C(1))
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
        layout = _Layout(arguments[:count], arguments[count:])
        found = np.empty((len(self.readings), *layout.times.shape[1:]))
        for settings, times, rows, ranks, members in layout.batches():
            values = self._remembered(settings.reshape(count, -1), times.reshape(-1, settings[0].size))
            for result, (state, time, by_input) in zip(found, self.readings, strict=True):
                result[rows] = values[by_input][state - self._wanted.start].reshape(times.shape)[
                    time, ranks, members
                ]
        return [layout.restored(result) for result in found]

    def _remembered(self, settings: FloatArray, times: FloatArray) -> _Solved:
        """A search asks for the gradient and then for the curvature, which need the very same solve."""
        if settings.size + times.size > _MOST_REMEMBERED:
            return self._solved(settings, times)
        key = (self._shared, self._wanted, self._varied, settings.tobytes(), times.tobytes())
        if (found := _LATEST.get("solve")) is None or found[0] != key:
            found = _LATEST["solve"] = key, self._solved(settings, times)
        return found[1]

    def _solved(self, settings: FloatArray, times: FloatArray) -> _Solved:
        """Return (state, time, lane) values: the states under None, and the slopes under each input."""
        inputs, schedules = settings[:-1], np.nan_to_num(settings[-1]).astype(np.intp)
        if not self._varied:
            return {
                None: solve(self.system.recorded, inputs, schedules, times, self._wanted, self.refinement)
            }
        copies = len(self._varied)
        steps = _COMPLEX_STEP * np.where(inputs[self._varied] == 0, 1, np.abs(inputs[self._varied]))
        moved = np.repeat(inputs[:, None], copies, axis=1).astype(complex)
        moved.imag[self._varied, range(copies)] = steps
        values = solve(
            self.system.recorded,
            moved.reshape(len(inputs), -1),
            np.tile(schedules, copies),
            np.tile(times, copies),
            self._wanted,
            self.refinement,
        ).reshape(-1, len(times), copies, len(schedules))
        found: _Solved = {None: values.real[:, :, 0]}
        for at, position in enumerate(self._varied):
            found[position] = values.imag[:, :, at] / steps[at]
        return found


def state_at(
    system: System, state: int, schedule: Node, time: Node, refinement: int = 0, trajectories: int = 1
) -> Node:
    return output(
        call(Solution(system, [Reading(state)], refinement, trajectories), *system.inputs, schedule, time)
    )


class _Layout:
    """Sorts elements into trajectories: those along the last axis whose settings are equal share one.

    The other axes along which settings vary, such as that of the points, become the `points` here. All the
    rest become `rows`.
    """

    def __init__(self, settings: Sequence[Any], times: Sequence[Any]) -> None:
        self._shape = np.broadcast_shapes(*map(np.shape, (*settings, *times)))
        shape = self._shape or (1,)
        varied = np.broadcast_shapes((1,) * len(shape), *map(np.shape, settings))
        self._axes = sorted(range(len(shape)), key=lambda axis: varied[axis] != 1 and axis < len(shape) - 1)
        self._sorted_shape = [shape[axis] for axis in self._axes]
        points = math.prod(varied[:-1])
        self.times = np.empty((len(times), math.prod(shape) // max(points, 1), points))  # (time, row, point)
        for row, values in zip(self.times, times, strict=True):
            row.reshape(self._sorted_shape).transpose(np.argsort(self._axes))[...] = values
        firsts, trajectories = _distinct([each for each in settings if np.shape(each)[-1:] > (1,)], varied)
        self._settings = np.empty((len(settings), len(firsts), points))
        for row, values in zip(self._settings, settings, strict=True):
            own = np.take(values, firsts, axis=-1) if np.shape(values)[-1:] > (1,) else values
            row.T.reshape(*varied[:-1], len(firsts))[...] = own
        self._trajectories = np.resize(trajectories, self.times.shape[1])

    def batches(self) -> Iterator[tuple[FloatArray, FloatArray, IntArray, IntArray, IntArray]]:
        """Yield (setting, trajectory, point) and (time, rank, trajectory, point) arrays, padded with NaN.

        With them come the rows that they hold, and each one's rank and trajectory. A trajectory with far more
        rows than most comes in another batch, or its padding would fill the memory.
        """
        if not self.times.size:
            return
        counts = np.bincount(self._trajectories)
        order = np.argsort(self._trajectories, kind="stable")
        ranks = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
        sizes = np.log2(np.maximum(counts * len(counts) / len(order), 1)) // 2
        for size in sorted(set(sizes.tolist())):
            chosen = np.flatnonzero(sizes == size)
            mine = sizes[self._trajectories[order]] == size
            rows, members = order[mine], chosen.searchsorted(self._trajectories[order[mine]])
            times = np.full((len(self.times), counts[chosen].max(), len(chosen), self.times.shape[2]), np.nan)
            times[:, ranks[mine], members] = self.times[:, rows]
            yield self._settings[:, chosen], times, rows, ranks[mine], members

    def restored(self, values: FloatArray) -> FloatArray:
        """Put (row, point) values back into the shape of the arguments."""
        ordered = values.reshape(self._sorted_shape).transpose(np.argsort(self._axes))
        return np.ascontiguousarray(ordered).reshape(self._shape)


def _distinct(settings: Sequence[FloatArray], shape: tuple[int, ...]) -> tuple[IntArray, IntArray]:
    """Number the places along the last axis by their settings. Return each number's first place, and all."""
    if not settings or not math.prod(shape):
        return np.zeros(min(shape[-1], 1), dtype=np.intp), np.zeros(shape[-1], dtype=np.intp)
    stacked = np.vstack([np.reshape(each, (-1, shape[-1])) for each in settings], dtype=np.float64)
    as_bytes = np.ascontiguousarray(stacked.T).view(f"V{8 * len(stacked)}").ravel()
    _, firsts, numbers = np.unique(as_bytes, return_index=True, return_inverse=True)
    return firsts, numbers
