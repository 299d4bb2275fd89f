"""Coordinates in which one curved ridge is straight."""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.inference.coordinates.natural import Coordinates, Evaluated

_DEGREE = 5


class Bend(NamedTuple):
    """A ridge's crest as a polynomial in one axis, between two ends."""

    axis: int
    ends: FloatArray
    coefficients: FloatArray  # (power, parameter), and zero for the axis itself

    def powers(self, points: FloatArray) -> FloatArray:
        low, high = self.ends
        scaled = np.clip((2 * points[:, self.axis] - low - high) / (high - low), -1, 1)
        return np.vander(scaled, len(self.coefficients))

    def offsets(self, points: FloatArray) -> FloatArray:
        return self.powers(points) @ self.coefficients

    def to_array(self) -> FloatArray:
        return np.concatenate([[self.axis], self.ends, self.coefficients.ravel()])


def bend_from_array(array: FloatArray, size: int) -> Bend:
    return Bend(int(array[0]), array[1:3], array[3:].reshape(-1, size))


def bend_through(crest: FloatArray, axis: int) -> Bend:
    """Fit (point, parameter) places along a ridge, and carry it a little past them."""
    low, high = crest[:, axis].min(), crest[:, axis].max()
    ends = np.array([low, high]) + np.array([-0.1, 0.1]) * (high - low)
    bend = Bend(axis, ends, np.zeros((min(_DEGREE + 1, len(crest) - 1), crest.shape[1])))
    coefficients = np.linalg.lstsq(bend.powers(crest), crest - crest[0])[0]
    return bend._replace(coefficients=np.where(np.arange(crest.shape[1]) == axis, 0, coefficients))


class Straightened:
    """Measures the other parameters from the crest. That is a shear, so its Jacobian is 1."""

    def __init__(self, inner: Coordinates, bend: Bend) -> None:
        self.inner, self.bend = inner, bend
        self.nanoseconds = inner.nanoseconds + 30

    def evaluate(self, points: FloatArray) -> Evaluated:
        return self.inner.evaluate(points + self.bend.offsets(points))

    def __call__(self, points: FloatArray) -> FloatArray:
        return self.evaluate(points).values

    def to_user(self, points: FloatArray) -> FloatArray:
        return self.inner.to_user(points + self.bend.offsets(points))

    def from_user(self, user: FloatArray) -> FloatArray:
        points = self.inner.from_user(user)
        return points - self.bend.offsets(points)
