"""Counts a target's evaluations, and stops them at a deadline, so that every stage honours a time limit."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from mcfit.arrays import Arrays, FloatArray, in_chunks
from mcfit.target import LinearStructure, LinearSystem, Structure, Target

# The clock is read after this many batches, or after this many points if their cost is unknown.
_BATCHES, _UNBATCHED_CHUNK = 10, 64


class OutOfTimeError(Exception):
    pass


class Meter:
    """The count of points evaluated, and the time at which to stop."""

    def __init__(self, deadline: float = np.inf) -> None:
        """`deadline` is a reading of `time.perf_counter`."""
        self.deadline, self.evaluations = deadline, 0

    def check(self) -> None:
        if time.perf_counter() > self.deadline:
            raise OutOfTimeError


class Metered:
    """Implements `Target`, around another."""

    def __init__(self, target: Target, meter: Meter) -> None:
        self._meter, inner = meter, target.structure
        self._chunk = (
            _UNBATCHED_CHUNK if inner.is_unbatched else max(_BATCHES * inner.cost.batch(), _UNBATCHED_CHUNK)
        )
        self._values, self._gradient = self.counted(target), self.counted(target.gradient)
        self._target, self.space = target, target.space

        def subsample(rng: np.random.Generator, rows: int) -> Target | None:
            smaller = inner.subsample(rng, rows) if inner.subsample else None
            return smaller and Metered(smaller, meter)

        def condensed() -> Iterator[Target]:
            return (Metered(each, meter) for each in (inner.condensed() if inner.condensed else ()))

        groups = inner.groups and inner.groups._replace(
            values=self.counted(inner.groups.values), information=self.counted(inner.groups.information)
        )
        self.structure: Structure = inner._replace(
            curvature=inner.curvature and self.counted(inner.curvature),
            linear=inner.linear and _MeteredLinear(inner.linear, self),
            groups=groups,
            subsample=subsample,
            condensed=condensed,
        )

    def counted(self, function: Callable[[FloatArray], Arrays]) -> Callable[[FloatArray], Arrays]:
        def one_chunk(points: FloatArray) -> Arrays:
            self._meter.check()
            self._meter.evaluations += len(points)
            return function(points)

        return lambda points: in_chunks(one_chunk, points, self._chunk)

    def __call__(self, points: FloatArray) -> FloatArray:
        return self._values(points)

    def gradient(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self._gradient(points)

    def log_prior(self, points: FloatArray) -> FloatArray:
        return self._target.log_prior(points)

    def guess(self, rng: np.random.Generator, count: int) -> FloatArray:
        return self._target.guess(rng, count)


class _MeteredLinear:
    def __init__(self, linear: LinearStructure, owner: Metered) -> None:
        self._linear, self._owner = linear, owner
        self.indices, self.scale, self.rows = linear.indices, linear.scale, linear.rows
        self.exact, self.constant, self.waves = linear.exact, linear.constant, linear.waves
        self._system = owner.counted(linear.system)

    def system(self, points: FloatArray) -> LinearSystem:
        return self._system(points)

    def around(self, point: FloatArray) -> LinearStructure:
        return _MeteredLinear(self._linear.around(point), self._owner)
