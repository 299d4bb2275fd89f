"""What every change of coordinates offers, and the plainest two."""

from typing import NamedTuple, Protocol

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray
from mcfit.inference.costs import value_seconds
from mcfit.target import Cost, LogDensity, Target, defined


class Evaluated(NamedTuple):
    points: FloatArray
    values: FloatArray  # the log density in the points' coordinates, Jacobian included
    user: FloatArray  # the same points in the user's units
    log_posterior: FloatArray  # the log density there

    def take(self, rows: IntArray | BoolArray | slice) -> "Evaluated":
        rows = np.arange(len(self.points))[rows]  # `take` is several times as fast as a mask
        return Evaluated(*(array.take(rows, axis=0) for array in self))

    def updated(self, proposed: "Evaluated", moved: BoolArray) -> "Evaluated":
        return Evaluated(*(np.where(moved, new.T, old.T).T for new, old in zip(proposed, self, strict=True)))


class Coordinates(Protocol):
    cost: Cost

    def evaluate(self, points: FloatArray, rng: np.random.Generator, /) -> Evaluated:
        """The values may be random, if their exponentials are unbiased."""

    def from_user(self, user: FloatArray, /) -> FloatArray: ...


class Natural:
    """The user's own coordinates, with scales as logarithms. Logits would bend straight ridges."""

    def __init__(
        self, target: Target, restriction: LogDensity | None = None, *, jacobian: bool = True
    ) -> None:
        """`restriction` is added to the log density. Without `jacobian`, maxima are those of the target."""
        self.target, self.restriction, self.jacobian = target, restriction, jacobian
        self.logarithmic = np.flatnonzero(target.space.log_scale)
        self._signs = np.where(target.space.upper[self.logarithmic] > 0, 1.0, -1.0)
        self.lower, self.upper = self.from_user(np.array([target.space.lower, target.space.upper]))
        self._log_bounds = [
            (logs[self.logarithmic], values[self.logarithmic])
            for logs, values in ((self.lower, target.space.lower), (self.upper, target.space.upper))
            if np.isfinite(logs[self.logarithmic]).any()
        ]
        self._log_slopes = self.jacobian * self._signs
        self.cost = target.structure.cost.times(1, value_seconds(len(self.lower)))

    def to_user(self, points: FloatArray) -> FloatArray:
        user = points.copy()
        if self.logarithmic.size:
            logs = points[:, self.logarithmic]
            values = self._signs * np.exp(self._signs * logs)
            for log_bounds, bounds in self._log_bounds:  # exp(log(bound)) may round to just outside it
                np.copyto(values, bounds, where=logs == log_bounds)
            user[:, self.logarithmic] = values
        return user

    def from_user(self, user: FloatArray) -> FloatArray:
        points = user.copy()
        points[:, self.logarithmic] = self._signs * np.log(self._signs * user[:, self.logarithmic])
        return points

    def slopes(self, user: FloatArray) -> FloatArray:
        """Return the derivatives of the user's values by these coordinates."""
        return np.where(self.target.space.log_scale, np.abs(user), 1)

    def log_slopes(self, points: FloatArray) -> FloatArray:
        """Return each parameter's share of the log Jacobian."""
        logs = np.zeros(points.shape)
        logs[:, self.logarithmic] = self._log_slopes * points[:, self.logarithmic]
        return logs

    def completed(self, points: FloatArray, user: FloatArray, log_posterior: FloatArray) -> FloatArray:
        """Turn the target's log density into the one in these coordinates."""
        values = log_posterior + points[:, self.logarithmic].dot(self._log_slopes)
        return defined(values + self.restriction(user) if self.restriction else values)

    def evaluate(self, points: FloatArray, _: object = None) -> Evaluated:
        user = self.to_user(points)
        log_posterior = self.target(user)
        return Evaluated(points, self.completed(points, user, log_posterior), user, log_posterior)

    def __call__(self, points: FloatArray) -> FloatArray:
        return self.evaluate(points).values

    def gradient(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        user = self.to_user(points)
        values, gradients = self.target.gradient(user)
        gradients = gradients * self.slopes(user)
        gradients[:, self.logarithmic] += self._log_slopes
        return self.completed(points, user, values), gradients


class Unchanged:
    """The user's units as they are."""

    def __init__(self, target: Target) -> None:
        self._target, self.cost = target, target.structure.cost

    def from_user(self, user: FloatArray) -> FloatArray:
        return user

    def evaluate(self, points: FloatArray, _: object = None) -> Evaluated:
        values = self._target(points)
        return Evaluated(points, values, points, values)
