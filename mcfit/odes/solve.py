"""Solves a system along many trajectories, from each event or switch to the next."""

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray
from mcfit.limits import MAX_ODE_SEGMENTS
from mcfit.odes.linear import MOST_SQUARINGS, Propagator
from mcfit.odes.stepping import Segment, Trajectories, aligned, step_across
from mcfit.odes.switches import TIME
from mcfit.odes.system import Recorded, cell_leaf
from mcfit.odes.tape import Array

_TOLERANCE, _TIGHTENING = 2e-5, 30  # the relative error of a step, and by how much each refinement cuts it
_LEAST_TOLERANCE = 1e-13
_STEPS_PER_SEGMENT = 50  # on top of MAX_ODE_STEPS
_FEWEST_STEPS = 16  # if the rates follow time itself, as they may then change with no warning
_MOST_BYTES = 16_000_000  # for the lanes that are solved at once


def solve_states(
    system: Recorded,
    inputs: Array,
    schedules: IntArray,
    times: FloatArray,
    wanted: slice,
    refinement: int = 0,
) -> Array:
    """Return the (wanted state, time, lane) values at (time, lane) times, for (input, lane) inputs.

    `schedules` picks each lane's occurrences of events. Up to the start, the states have their initial
    values, and at an event's own time those before it. From where a solution fails, it is NaN.
    """
    size, count = system.size, wanted.stop - wanted.start
    values = np.empty((count, *times.shape), inputs.dtype)
    events = sum(
        len(tape.trees) * (1 if cells is None else cells.shape[1]) for tape, _, cells in system.events
    )
    per_lane = 10 + len(inputs) + 4 * size + 3 * events + (3 + 2 * count) * len(times)
    per_lane += size * (MOST_SQUARINGS * size + 3 * len(times)) if system.linear else 0
    parts = min(len(schedules), 1 + len(schedules) * per_lane * inputs.itemsize // _MOST_BYTES)
    with np.errstate(all="ignore"):
        for part in np.array_split(np.arange(len(schedules)), parts):
            lanes = aligned(part)
            solver = _Solver(
                system, inputs.take(lanes, 1), schedules[lanes], times.take(lanes, 1), refinement
            )
            values[..., part[0] : part[-1] + 1] = solver.values(wanted)[..., : len(part)]
    return values


class _Timetable:
    """Each lane's events in the order of their times, and of their listing where those are equal."""

    def __init__(self, system: Recorded, constants: Array, schedules: IntArray) -> None:
        self._system, self._constants, self._schedules = system, constants, schedules
        self._lanes = np.arange(len(schedules))
        times = [np.full((1, len(schedules)), np.inf, constants.dtype)]
        kinds, occurrences = [-1], [0]
        for kind, (tape, _, cells) in enumerate(system.events):
            own = np.zeros((1, 1, 1)) if cells is None else cells.take(schedules, axis=2)
            leaves = {cell_leaf(position): cell.astype(constants.dtype) for position, cell in enumerate(own)}
            found = tape(
                system.constants(constants) | leaves, (own.shape[1], len(schedules)), constants.dtype
            )
            times += list(np.where(np.isnan(own[0]), np.inf, found))
            kinds += [kind] * (len(found) * own.shape[1])
            occurrences += list(range(own.shape[1])) * len(found)
        self._times, self._kinds, self._occurrences = np.vstack(times), np.array(kinds), np.array(occurrences)
        self.is_undefined: BoolArray = np.isnan(self._times).any(axis=0)
        self._order = np.argsort(self._times.real, axis=0, kind="stable")
        self._passed = np.zeros(len(schedules), dtype=np.intp)
        self._look_ahead()

    def _look_ahead(self) -> None:
        self._next = self._order[self._passed, self._lanes]
        self.next_time: Array = self._times[self._next, self._lanes]

    def apply(self, now: Array, states: Array) -> None:
        """Change the states by every event that is due."""
        while np.count_nonzero(due := self.next_time.real <= now.real):
            leaves = self._system.constants(self._constants) | {TIME: now}
            leaves |= dict(zip(self._system.states, states, strict=True))
            for kind, (_, tape, cells) in enumerate(self._system.events):
                if not np.count_nonzero(mine := due & (self._kinds[self._next] == kind)):
                    continue
                if cells is not None:
                    own = cells[:, self._occurrences[self._next] * mine, self._schedules].astype(states.dtype)
                    leaves |= {cell_leaf(position): cell for position, cell in enumerate(own)}
                np.copyto(states, tape(leaves, now.shape, states.dtype), where=mine)
            self._passed += due
            self._look_ahead()


class _Solver:
    def __init__(
        self, system: Recorded, inputs: Array, schedules: IntArray, times: FloatArray, refinement: int
    ) -> None:
        self.system, self.times = system, np.where(times < np.inf, times, np.nan)
        self.constants = np.zeros((len(inputs) + 1, len(schedules)), inputs.dtype)
        self.constants[:-1] = inputs
        self.leaves = system.constants(self.constants)
        initial = system.initial(self.leaves, schedules.shape, inputs.dtype)
        self.now, self.states = initial[0], initial[1:]
        self.end = np.fmax.reduce(self.times)
        self.span = self.end - self.now.real
        self.timetable = _Timetable(system, self.constants, schedules) if system.events else None
        if self.timetable:
            self.states[:, self.timetable.is_undefined] = np.nan
        tolerance = max(_TOLERANCE / _TIGHTENING**refinement, _LEAST_TOLERANCE)
        self.effort = (_TOLERANCE / tolerance) ** 0.25  # how many times more steps that takes
        steps = np.full(len(schedules), system.most_steps * self.effort)
        longest = self.span / (_FEWEST_STEPS * self.effort) if system.uses_time else self.span
        self.trajectories = Trajectories(system, tolerance, self.constants, self.states, steps, longest)
        self.propagator: Propagator | None = None

    def values(self, wanted: slice) -> Array:
        values = np.where(self.times <= self.now.real, self.states[wanted, None], np.nan)
        for _ in range(MAX_ODE_SEGMENTS):
            if self.timetable:
                self.timetable.apply(self.now, self.states)
            stop = self._next_stop()
            is_live = (self.now.real < stop.real) & np.isfinite(self.states).all(axis=0)
            is_asked = (self.times > self.now.real) & (self.times <= stop.real) & is_live
            rows = np.flatnonzero(is_asked.any(axis=1))
            elapsed = np.where(is_asked[rows], self.times[rows] - self.now, np.nan)
            found = np.full((len(values), *elapsed.shape), np.nan, values.dtype)
            self._cross(Segment(self.now, stop - self.now, elapsed, wanted, found), is_live)
            values[:, rows] = np.where(is_asked[rows], found, values[:, rows])
            if not np.count_nonzero(is_live & (stop.real < self.end)):
                break
            self.now = np.where(is_live, stop, self.now)
        return values

    def _next_stop(self) -> Array:
        """Complex numbers are ordered by their real part first, so a stop keeps its derivative."""
        stop = self.end.astype(self.now.dtype)
        if self.timetable:
            stop = np.minimum(stop, self.timetable.next_time)
        if self.system.switch_times:
            self.constants[-1] = self.now.real + (
                1e-12 * np.abs(self.now.real) + 1e-15 * np.minimum(self.span, 1e4)
            )
            stop = np.minimum(stop, self.system.switch_times(self.leaves, stop.shape, stop.dtype).min(axis=0))
        return stop

    def _cross(self, segment: Segment, is_live: BoolArray) -> None:
        self.trajectories.steps_left += _STEPS_PER_SEGMENT * self.effort
        np.fmax(self.trajectories.peaks, np.abs(self.states.real), out=self.trajectories.peaks)
        if linear := self.system.linear:
            if linear.switches or not self.propagator:
                self.propagator = Propagator(linear, self.leaves, self.system.size, self.span)
            found = self.propagator(self.states, np.vstack([segment.elapsed, segment.length]))
            is_solved = is_live & (segment.length.real < self.propagator.reach)
            np.copyto(segment.values, found[segment.wanted, :-1], where=is_solved)
            np.copyto(self.states, found[:, -1], where=is_solved)
            is_live = is_live & ~is_solved
        if np.count_nonzero(is_live):
            step_across(self.trajectories, segment, np.flatnonzero(is_live))
