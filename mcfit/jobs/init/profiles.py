"""Profiles of the likelihood: how good a fit can be with one parameter held at each of many values.

A profile is walked outwards from a best fit, with the other parameters refitted at each step (Bates and
Watts 1988, section 6.1). Steps are factors, so that decades take few of them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.jobs.init.surface import MOST_FOLDS, Surface

# A value whose best fit is this many standard deviations worse than the best of all is ruled out.
RULED_OUT = 3.5
_MOST_STEPS = 40
WIDEST_PLATEAU = 1e65  # as a factor
_MOST_FAILURES = 10
_TRIES_AT_ZERO = 3
_TOLERANCE = 2e-4  # of each refit, in log likelihood: the curve is then right to 0.02 standard deviations
_LEVEL = 0.01  # a change in log likelihood that is no change
_EDGE = 0.2  # and one that ends a plateau
_LONG_STRIDE = 4  # as the logarithm of a step's factor


class ProfileStep(NamedTuple):
    point: FloatArray
    drop: float  # in log likelihood, below the best fit's


class Profile(NamedTuple):
    axis: int
    points: FloatArray  # (step, parameter), in order along the axis
    drops: FloatArray
    start: float
    error: float  # the standard error that the curvature at the start gives

    @property
    def values(self) -> FloatArray:
        return self.points[:, self.axis]


class _Walker:
    """Chooses the values to try on one side of a profile."""

    def __init__(self, axis: int, direction: int, first: ProfileStep, goal: float, bound: float) -> None:
        """`goal` is the number of standard errors at which to stop, and `bound` the last value allowed."""
        self.axis, self.direction, self.goal, self.bound = axis, direction, goal, bound
        self.steps, self.start = [first], first.point[axis]
        self.longest = 0.5  # the next step's limit, as the logarithm of its factor
        self.errors: list[float] = []
        self.failures = 0
        self.tried_zero_from: list[float] = []
        self.is_done = self.value == bound

    @property
    def value(self) -> float:
        return float(self.steps[-1].point[self.axis])

    def next_value(self, error: float) -> float:
        """Aim just past the goal, by the standard `error` at the last step."""
        value, drop = self.value, self.steps[-1].drop
        self.errors.append(error)
        distance = error * (1.15 * self.goal - math.sqrt(2 * max(drop, 0)))
        if not value:
            aim = self.direction * min(distance, 1e100) * min(2 * self.longest, 1)
        elif value * self.direction < 0 and distance > abs(value) and self._may_try_zero():
            # The curve may be undefined there, as for a lifetime, so zero is never stepped over.
            self.tried_zero_from.append(abs(value))
            aim = 0.0
        else:
            self.longest = min(self.longest, max(distance / abs(value), 1e-14))
            aim = value * math.exp(math.copysign(self.longest, value * self.direction))
        return min(aim, self.bound) if self.direction > 0 else max(aim, self.bound)

    def _may_try_zero(self) -> bool:
        tried = self.tried_zero_from
        return not tried or (len(tried) < _TRIES_AT_ZERO and abs(self.value) < tried[-1] / 30)

    def take(self, step: ProfileStep) -> None:
        """Accept a step, unless it went too far, lost the ridge, or leapt over a plateau's edge."""
        aim, last = step.point[self.axis], self.steps[-1]
        is_on_plateau = abs(last.drop - self.steps[0].drop) <= _LEVEL
        has_leapt = is_on_plateau and self.longest >= _LONG_STRIDE and step.drop > last.drop + _EDGE
        if not step.drop < (1.6 * self.goal) ** 2 / 2 or (has_leapt and aim):
            if aim:
                self.longest /= 4
                self.failures += 1
                walked = abs(self.value - self.start)
                is_near = abs(aim - self.value) < 0.01 * min(walked, abs(self.value))
                self.is_done = is_near or self.failures > _MOST_FAILURES
            return
        # A walk that began on a plateau may have far to go to its edge.
        is_far = not 1 / WIDEST_PLATEAU < abs(aim / self.start) < WIDEST_PLATEAU
        is_slowing = not is_on_plateau and self.longest >= _LONG_STRIDE
        is_level = abs(step.drop - last.drop) < _LEVEL and (is_far or is_slowing)
        self.longest = min(2 * self.longest, MOST_FOLDS) if self.value else 0.5
        self.steps.append(step)
        self.is_done = step.drop > self.goal**2 / 2 or aim == self.bound or (is_level and bool(aim))


def profiles(surface: Surface, starts: Sequence[tuple[FloatArray, int]], top: float) -> list[Profile]:
    """Walk both ways from each point, along its axis. `top` is the height of the best fit.

    The noise is held while the curve is walked, and the curve while the noise is.
    """
    walkers = []
    for point, axis in starts:
        first = ProfileStep(point, top - surface.density(point[None])[0])
        goal = surface.errors_for(RULED_OUT) if surface.in_curve[axis] else RULED_OUT
        walkers += [_Walker(axis, -1, first, goal, surface.lower[axis])]
        walkers += [_Walker(axis, 1, first, goal, surface.upper[axis])]
    for _ in range(_MOST_STEPS):
        if walking := [walker for walker in walkers if not walker.is_done]:
            _advance(surface, walking, top)
    return [_joined(down, up) for down, up in zip(walkers[::2], walkers[1::2], strict=True)]


def _joined(down: _Walker, up: _Walker) -> Profile:
    points, drops = map(np.array, zip(*down.steps[:0:-1], *up.steps, strict=True))
    return Profile(up.axis, points, drops, float(up.start), (up.errors or down.errors)[0])


def _scanned_error(surface: Surface, point: FloatArray, along: IntArray) -> float:
    """Find the shortest step that matters, where the curvature cannot tell: at s = 0 in sqrt(dy² + s²)."""
    steps = np.append(0, np.geomspace(1e-100, 1e100, 201))
    heights = surface.density(point + along * steps[:, None])
    return float(steps[(heights < heights[0] - _LEVEL).argmax()] or 1)


def _advance(surface: Surface, walkers: list[_Walker], top: float) -> None:
    axes = np.array([walker.axis for walker in walkers])
    points = np.array([walker.steps[-1].point for walker in walkers])
    own = np.arange(points.shape[1]) == axes[:, None]
    free = (surface.in_curve == surface.in_curve[axes, None]) & ~own
    directions, errors = surface.ridge(points, axes, free)
    for row in np.flatnonzero((points[own] == 0) & ~((errors > 1e-100) & (errors < 1e100))):
        errors[row] = _scanned_error(surface, points[row], own[row] * walkers[row].direction)
    values, aims = points[own], np.array([*map(_Walker.next_value, walkers, errors.tolist())])
    # The others may follow the change itself, or its logarithm, or stay as they are.
    changes = [aims - values, np.nan_to_num(values * np.log(aims / values), posinf=0, neginf=0), 0 * aims]
    points[own] = aims
    guesses, _ = surface.best_of(points, [free * directions * change[:, None] for change in changes])
    points, heights = surface.climb(guesses, free, tolerance=_TOLERANCE)
    for walker, point, height in zip(walkers, points, heights.tolist(), strict=True):
        walker.take(ProfileStep(point, top - height))
