"""Changes of coordinates. Each is a log density that wraps another, Jacobian included."""

from typing import NamedTuple, Protocol

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.target import LogDensity, Target, defined


class Evaluated(NamedTuple):
    values: FloatArray  # the log density in the new coordinates
    user: FloatArray  # the same points in the user's units
    log_posterior: FloatArray  # the log density there


class Coordinates(LogDensity, Protocol):
    nanoseconds: float  # a rough, fixed estimate per point, by which tuning weighs work

    def evaluate(self, points: FloatArray, /) -> Evaluated: ...

    def to_user(self, points: FloatArray, /) -> FloatArray: ...

    def from_user(self, user: FloatArray, /) -> FloatArray: ...


class Natural:
    """The user's own coordinates, with scales as logarithms. Logits would bend straight ridges."""

    def __init__(
        self, target: Target, restriction: LogDensity | None = None, *, jacobian: bool = True
    ) -> None:
        self.target, self.restriction = target, restriction
        self.logarithmic = np.flatnonzero(target.space.log_scale)
        self._weight = float(jacobian)  # without it, maxima stay where they are in the user's units
        self.lower, self.upper = self.from_user(np.array([target.space.lower, target.space.upper]))
        self.nanoseconds = 0.17 * target.cost + 20 * len(self.lower) + 50

    def to_user(self, points: FloatArray) -> FloatArray:
        user, columns = points.copy(), self.logarithmic
        logs, space = points[:, columns], self.target.space
        values = np.exp(logs)
        # exp(log(bound)) may round to just outside the bound.
        values = np.where(logs == self.lower[columns], space.lower[columns], values)
        user[:, columns] = np.where(logs == self.upper[columns], space.upper[columns], values)
        return user

    def from_user(self, user: FloatArray) -> FloatArray:
        points = user.copy()
        points[:, self.logarithmic] = np.log(user[:, self.logarithmic])
        return points

    def log_jacobian(self, points: FloatArray) -> FloatArray:
        return self._weight * points[:, self.logarithmic].sum(axis=1)

    def restricted(self, user: FloatArray, values: FloatArray) -> FloatArray:
        return defined(values + self.restriction(user) if self.restriction else values)

    def evaluate(self, points: FloatArray) -> Evaluated:
        user = self.to_user(points)
        log_posterior = self.target(user)
        return Evaluated(
            self.restricted(user, log_posterior + self.log_jacobian(points)), user, log_posterior
        )

    def __call__(self, points: FloatArray) -> FloatArray:
        return self.evaluate(points).values

    def gradient(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        user, columns = self.to_user(points), self.logarithmic
        values, gradients = self.target.gradient(user)
        gradients[:, columns] = gradients[:, columns] * user[:, columns] + self._weight
        return self.restricted(user, values + self.log_jacobian(points)), gradients

    def curvature(self, points: FloatArray) -> FloatArray:
        user = self.to_user(points)
        factors = self.target.curvature(user)
        factors[:, :, self.logarithmic] *= user[:, None, self.logarithmic]
        return factors


class Unchanged:
    """The user's units as they are."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.nanoseconds = Natural(target).nanoseconds

    def to_user(self, points: FloatArray) -> FloatArray:
        return points

    from_user = to_user

    def evaluate(self, points: FloatArray) -> Evaluated:
        values = self.target(points)
        return Evaluated(values, points, values)

    def __call__(self, points: FloatArray) -> FloatArray:
        return self.target(points)
