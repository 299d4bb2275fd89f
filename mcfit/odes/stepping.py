"""Carries trajectories across a segment, a stretch of time with no event or switch, in steps of their own.

Progress is the fraction of the segment that lies behind. Nothing that decides a lane's steps looks at
another lane, or at the times that are asked for, which are read from each step's polynomial.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray
from mcfit.odes.methods import Explicit, Implicit, Method, flat
from mcfit.odes.system import Recorded
from mcfit.odes.tape import Array, Call

_SAFETY, _MOST_SHRINKING, _MOST_GROWTH = 0.82, 0.2, 6.0
# Steps are rounded down to three binary digits. Nearby points then take the very same steps, so that the
# solution is smooth between them, and its slopes are those of its values.
_ROUNDING = np.array(-1 << 50)
_REVIEW_EVERY = 4  # steps; scales, stiffness and failures are looked at no more often
_STEPS_IN_ROUND = 48  # their polynomials are held, and read all at once
_ROUND_BYTES = 20_000_000
_FEWEST_TO_DROP = 150  # finished lanes; for fewer, laying out the calls again costs more than it saves

# Errors are relative to a state's size, but to no less than this share of its own peak...
_SHARE_OF_PEAK = 1e-3
# ...or, while it has yet to leave 0, this share of the largest state.
_SHARE_OF_LARGEST = 1e-8
_NIL, _HUGE = 1e-30, 1e100

# A lane is stiff once stability holds its steps back at two reviews running, with many still to go.
_STIFF_ABOVE, _FEWEST_STIFF_STEPS = 2.0, 80
# A lane at a steady pace is given up early if it would need this many times the steps that it has left.
_HOPELESS = 8
_FIRST_PACE_SHARE = 1 / 32  # of those steps; the pace is checked after this, and after each doubling


@dataclass
class Trajectories:
    """What each lane carries from one segment to the next. The lane is the last axis of every array."""

    system: Recorded
    tolerance: float
    constants: Array  # the inputs, and then the probe
    states: Array  # NaN once a lane has failed
    steps_left: FloatArray
    longest_step: FloatArray  # in time
    peaks: FloatArray = field(init=False)
    is_stiff: BoolArray = field(init=False)

    def __post_init__(self) -> None:
        self.peaks = np.zeros(self.states.shape)
        self.is_stiff = np.zeros(self.states.shape[1], dtype=bool)


@dataclass
class Segment:
    start: Array
    length: Array
    elapsed: Array  # (time, lane): how long after the start each is asked for; NaN if not in this segment
    wanted: slice  # of the states
    values: Array  # (wanted state, time, lane), to be filled in


def aligned(lanes: IntArray) -> IntArray:
    """Repeat lanes up to a multiple of 8, since vector arithmetic rounds an odd end otherwise than the rest.

    That could tip the choice of a step, and so let a result depend on its place in the batch.
    """
    return lanes[np.arange(len(lanes) + -len(lanes) % 8) % len(lanes)]


def step_across(trajectories: Trajectories, segment: Segment, lanes: IntArray) -> None:
    """Begin with explicit steps, and hand each lane that proves stiff to the implicit method."""
    crossing = _Crossing(trajectories, segment)
    system, read = trajectories.system, len(segment.values)
    per_lane = system.rates.width + system.size * (20 + 4 * system.size) + 5 * _STEPS_IN_ROUND * read
    per_lane = (per_lane + 12 * len(segment.elapsed)) * segment.values.itemsize
    for method in (Explicit, Implicit):
        mine = lanes[trajectories.is_stiff[lanes] == (method is Implicit)]
        while (mine := mine[crossing.progress[mine] < 1]).size:
            # The slow lanes of all the parts go on together in the next round.
            for part in np.array_split(mine, min(len(mine), 1 + len(mine) * per_lane // _ROUND_BYTES)):
                _Round(crossing, method, aligned(part)).run()
            mine = mine[trajectories.is_stiff[mine] == (method is Implicit)]


class _Crossing:
    """How far each lane has come. One that fails is moved to the end."""

    def __init__(self, trajectories: Trajectories, segment: Segment) -> None:
        self.trajectories, self.segment = trajectories, segment
        self.fractions = segment.elapsed / segment.length
        self.asked = np.minimum(segment.elapsed.real / segment.length.real, 1)
        self.progress = np.zeros(len(segment.start))
        self.step: FloatArray = np.full(len(segment.start), np.nan)  # until the first is chosen
        self.seemed_stiff = np.zeros(len(segment.start), dtype=bool)
        self.allowed = trajectories.steps_left.copy()
        self.next_check = _FIRST_PACE_SHARE * self.allowed
        self.checked_progress = np.zeros(len(segment.start))
        peaks = trajectories.peaks
        self.least_scale = _NIL + (peaks == 0) * (_SHARE_OF_LARGEST * np.maximum.reduce(peaks))


class _Round:
    """Some steps of some lanes by one method."""

    def __init__(self, crossing: _Crossing, method: type[Method], lanes: IntArray) -> None:
        self.crossing, self.lanes = crossing, lanes
        self.trajectories = trajectories = crossing.trajectories
        self.start, self.length = crossing.segment.start[lanes], crossing.segment.length[lanes]
        self.progress, self.step = crossing.progress[lanes], crossing.step[lanes]
        self.goal = np.ones(len(lanes))  # a lane is halted by moving this to where it stands
        self.peaks, self.steps_left = trajectories.peaks.take(lanes, 1), trajectories.steps_left[lanes]
        self.least_scale = crossing.least_scale.take(lanes, 1)
        self.seemed_stiff = crossing.seemed_stiff[lanes]
        self.floor, self.scale = np.empty_like(self.peaks), np.empty_like(self.peaks)
        self.method = method(
            trajectories.system,
            trajectories.system.constants(trajectories.constants.take(lanes, 1)),
            trajectories.states.take(lanes, 1),
            self.start + self.progress * self.length,
        )
        self.states = self.method.stages[0]
        self.longest = trajectories.longest_step[lanes] / self.length.real
        self.failed = np.zeros(len(lanes), dtype=bool)
        if np.count_nonzero(is_new := np.isnan(self.step)):
            self._choose_first_step(is_new)
        self._set_floor()

    def _choose_first_step(self, is_new: BoolArray) -> None:
        """Take a fraction of the time in which the fastest state would change by its own size."""
        speeds = np.abs(self.method.rates.real) * self.length.real
        fastest = np.maximum.reduce(np.where(self.peaks > 0, speeds / self.peaks, 10.0 * (speeds > 0)))
        first = np.fmin(0.25 / fastest, np.minimum(self.longest, 1))
        np.bitwise_and(first.view(np.int64), _ROUNDING, out=self.step.view(np.int64), where=is_new)
        self._halt(~np.isfinite(np.add.reduce(speeds)), self.failed)

    def _halt(self, lanes: BoolArray, reason: BoolArray) -> None:
        if np.count_nonzero(lanes):
            reason |= lanes
            self.goal[lanes], self.step[lanes] = self.progress[lanes], 0

    def _set_floor(self) -> None:
        np.maximum(_SHARE_OF_PEAK * self.peaks, self.least_scale, out=self.floor)
        if self.trajectories.system.has_hidden_jumps:
            # No step is short enough to take a state from 0 across a jump with a small relative error.
            self.floor[(self.peaks == 0) & (self.step < 1e-9 * self.progress)] = _HUGE

    def _control(self) -> tuple[list[Call], list[Call]]:
        """Return the calls before a trial step, and those that judge it and choose the next."""
        method, step, scale = self.method, self.step, self.scale
        worst, accepted = np.empty_like(step), np.empty(len(step), dtype=bool)
        margin = _SAFETY**-method.order
        weights = margin * method.error_weights(self.trajectories.tolerance)
        errors = np.empty((len(weights), *scale.shape), self.states.dtype)
        size, shares = np.empty_like(scale), np.empty(errors.shape)
        before: list[Call] = [(np.multiply, (step, self.length, method.duration[0]))]
        before += [(method.duration[1:].__setitem__, (..., method.duration[0]))] if len(scale) > 1 else []
        after: list[Call] = [
            (weights.dot, (flat(method.stages, 1), flat(errors, 1))),
            (np.abs, (self.states.real, scale)),
            (np.abs, (method.trial.real, size)),
            (np.add, (scale, size, scale)),
            (np.add, (scale, self.floor, scale)),
            (np.divide, (errors.real, scale[None], shares)),
            (np.abs, (shares, shares)),
            (np.maximum.reduce, (shares.reshape(-1, len(step)), 0, None, worst)),
            (np.less_equal, (worst, np.array(margin), accepted)),  # a NaN is rejected
            (np.copyto, (method.kept, method.proposed, "no", accepted)),
            (partial(np.add, where=accepted), (self.progress, step, self.progress)),
            (np.power, (worst, np.array(-1 / method.order), worst)),
            (np.fmax, (worst, np.array(_MOST_SHRINKING), worst)),
            (np.fmin, (worst, np.array(_MOST_GROWTH), worst)),
            (np.multiply, (step, worst, step)),
            (np.bitwise_and, (step.view(np.int64), _ROUNDING, step.view(np.int64))),
            (np.subtract, (self.goal, self.progress, worst)),
            (np.fmin, (step, worst, step)),
        ]
        if self.trajectories.system.uses_time:
            before += [
                (np.multiply, (self.progress, self.length, method.time)),
                (np.add, (method.time, self.start, method.time)),
            ]
            after += [(np.fmin, (step, self.longest, step))]
        return before, after

    def _review(self, handed_over: BoolArray) -> None:
        np.fmax(self.peaks, np.abs(self.states.real), out=self.peaks)
        self._set_floor()
        remaining = self.goal - self.progress
        self.steps_left -= _REVIEW_EVERY * (remaining > 0)
        is_slow = remaining > _FEWEST_STIFF_STEPS * self.step
        fails = (self.steps_left < 0) | (np.maximum.reduce(self.peaks) > _HUGE)
        seemed_stiff, self.seemed_stiff = self.seemed_stiff, is_slow
        if np.count_nonzero(is_slow):
            is_stuck = self.step < 1e-13 * self.progress + _NIL / self.length.real
            fails |= is_slow & is_stuck | self._is_hopeless(is_slow)
            if isinstance(self.method, Explicit):
                self.seemed_stiff = is_slow & (self.method.stiffness(self.scale) > _STIFF_ABOVE)
                is_stiff = seemed_stiff & self.seemed_stiff & ~fails
                self.crossing.step[self.lanes[is_stiff]] = self.step[is_stiff]
                self._halt(is_stiff, handed_over)
        self._halt(fails, self.failed)

    def _is_hopeless(self, is_slow: BoolArray) -> BoolArray:
        """The pace is steady if twice the steps have come twice as far, unlike in a transient or a decay."""
        crossing, lanes = self.crossing, self.lanes
        taken = crossing.allowed[lanes] - self.steps_left
        if not np.count_nonzero(is_due := is_slow & (taken >= crossing.next_check[lanes])):
            return is_due
        is_steady = np.abs(self.progress / crossing.checked_progress[lanes] - 2.2) < 0.7
        crossing.next_check[lanes[is_due]] = 2 * taken[is_due]
        crossing.checked_progress[lanes[is_due]] = self.progress[is_due]
        return is_due & is_steady & (taken > _HOPELESS * self.steps_left * self.progress)

    def run(self) -> None:
        method, lanes, step, progress = self.method, len(self.lanes), self.step, self.progress
        before, after = self._control()
        before += method.calls
        wanted = method.stages[:, self.crossing.segment.wanted]
        polynomials = np.empty((_STEPS_IN_ROUND, len(method.dense_weights), *wanted.shape[1:]), wanted.dtype)
        stages, recorded, weights = flat(wanted, 1), flat(polynomials, 2), method.dense_weights
        bounds = np.empty((_STEPS_IN_ROUND + 1, lanes))
        bounds[0] = progress
        handed_over = np.zeros(lanes, dtype=bool)
        for taken in range(1, _STEPS_IN_ROUND + 1):
            for function, arguments in before:
                function(*arguments)
            np.matmul(weights, stages, recorded[taken - 1])
            for function, arguments in after:
                function(*arguments)
            bounds[taken] = progress
            if not (moving := int(np.count_nonzero(step))):
                break
            if taken % _REVIEW_EVERY == 0:
                self._review(handed_over)
                if lanes - moving > max(_FEWEST_TO_DROP, moving):
                    break
        self._read(polynomials, bounds[: taken + 1])
        self._store(handed_over)

    def _read(self, polynomials: Array, bounds: FloatArray) -> None:
        """Evaluate the polynomials at the times that were passed. A rejected step spans none."""
        crossing, lanes = self.crossing, len(self.lanes)
        asked = crossing.asked.take(self.lanes, 1)
        is_passed = (asked > bounds[0]) & (asked <= bounds[-1])
        rows = np.flatnonzero(is_passed.any(axis=1))
        is_before = (bounds[1:-1, None] < asked[rows]).view(np.uint8)
        steps = np.add.reduce(is_before, dtype=np.uint8).astype(np.intp)  # the one that holds each time
        places = steps * lanes + np.arange(lanes)
        low = bounds.take(places)
        cells = rows[:, None] * len(crossing.progress) + self.lanes
        fractions = (crossing.fractions.take(cells) - low) / (bounds[1:].take(places) - low)
        places += steps * (polynomials[0].size - lanes)
        coefficients, stride, is_passed = polynomials.ravel(), polynomials[0, 0].size, is_passed[rows]
        cells = cells[is_passed]
        for state, values in enumerate(crossing.segment.values):
            total = coefficients[(polynomials.shape[1] - 1) * stride + state * lanes :].take(places)
            for power in reversed(range(polynomials.shape[1] - 1)):
                total *= fractions
                total += coefficients[power * stride + state * lanes :].take(places)
            values.ravel()[cells] = total[is_passed]

    def _store(self, handed_over: BoolArray) -> None:
        crossing, trajectories, lanes = self.crossing, self.trajectories, self.lanes
        failed = self.failed | ((self.step <= 0) & (self.progress < self.goal))
        trajectories.states[:, lanes] = np.where(failed, np.nan, self.states)
        trajectories.peaks[:, lanes], trajectories.steps_left[lanes] = self.peaks, self.steps_left
        trajectories.is_stiff[lanes] |= handed_over
        crossing.progress[lanes] = np.where(failed, 1, self.progress)
        crossing.step[lanes] = np.where(handed_over, crossing.step[lanes], self.step)
        crossing.seemed_stiff[lanes] = self.seemed_stiff
